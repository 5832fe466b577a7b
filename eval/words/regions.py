"""The surprisal of each part of a sentence: its words, or SyntaxGym's regions."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from structgen.eval.likelihood import encode_checked, token_scores
from structgen.inference.language_model import EncodedSentence, LanguageModel
from structgen.inference.sentence_rules import LeftToRight


class Divided(NamedTuple):
    """A sentence, tokenized whole, and how its tokens fall into its parts."""

    sentence: EncodedSentence
    sizes: tuple[int, ...]  # In tokens, for each part.

    def split(self, of_tokens: Sequence[float]) -> list[Sequence[float]]:
        bounds = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        return [of_tokens[start:end] for start, end in bounds]

    def sums(self, of_tokens: Sequence[float]) -> list[float]:
        return list(map(math.fsum, self.split(of_tokens)))


def divide_text(rule: LeftToRight, parts: Sequence[str], place: str) -> Divided:
    """`parts` spell the text when they are joined with nothing between them."""
    text = "".join(parts)
    sentence = encode_checked(rule, "", text, place)
    starts = [start - len(rule.lead) for start in rule.vocabulary.token_starts(rule.lead + text)]
    return Divided(sentence, tuple(count_in_parts(starts, parts)))


def count_in_parts(positions: Iterable[int], parts: Sequence[str]) -> list[int]:
    """How many of the `positions` lie in each part, in the text that the parts spell."""
    ends, counts = list(itertools.accumulate(map(len, parts))), [0] * len(parts)
    for position in positions:
        counts[bisect.bisect(ends, min(max(position, 0), ends[-1] - 1))] += 1
    return counts


def token_bits(
    model: LanguageModel, rule: LeftToRight, texts: Sequence[Divided]
) -> list[list[float]]:
    """The surprisal of each token of each text.

    Rounding varies with a row's place in a batch. So that it decides no comparison, texts get
    exactly the same numbers for as long as they have the same tokens.
    """
    scores = token_scores(model, rule, [text.sentence for text in texts])
    # A prefix is its parent's number and its last token.
    prefixes: dict[tuple[int, int], tuple[int, float]] = {}
    bits = []
    for sentence, _ in texts:
        number, of_text = -1, []
        for token, nats in zip(sentence.tokens, scores[sentence].tolist(), strict=True):
            number, first = prefixes.setdefault((number, token), (len(prefixes), nats))
            of_text.append(-first / math.log(2))
        bits.append(of_text)
    return bits


def finite(value: float) -> float | None:
    """For JSON, which has no NaN."""
    return value if math.isfinite(value) else None
