"""The surprisal of each part of a sentence: its words, or SyntaxGym's regions."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from structgen.eval.likelihood import LeftToRight, Runner, Sentence, encode_checked, token_scores


class Divided(NamedTuple):
    """A sentence, tokenized whole, and how its tokens fall into its parts."""

    sentence: Sentence
    sizes: tuple[int, ...]  # In tokens, for each part.

    def split(self, of_tokens: Sequence[float]) -> list[Sequence[float]]:
        bounds = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        return [of_tokens[start:end] for start, end in bounds]

    def sums(self, of_tokens: Sequence[float]) -> list[float]:
        return [math.fsum(own) for own in self.split(of_tokens)]


def divide(rule: LeftToRight, parts: Sequence[str], place: str) -> Divided:
    """Joins the parts that are not empty by a space. A token is of the part where it starts."""
    text = " ".join(filter(None, parts))
    sentence = encode_checked(rule, "", text, place)
    # Each part is counted with one space beside it, and no token starts in a space.
    ends = np.cumsum([len(part) + 1 if part else 0 for part in parts])
    read = rule.lead + text
    starts = np.minimum(rule.vocabulary.token_starts(read), len(read) - 1)
    owners = np.searchsorted(ends, starts, side="right")
    return Divided(sentence, tuple(np.bincount(owners, minlength=len(parts)).tolist()))


def token_bits(runner: Runner, rule: LeftToRight, texts: Sequence[Divided]) -> list[list[float]]:
    """The surprisal of each token of each text.

    Rounding varies with a row's place in a batch. So that it decides no comparison, texts get
    exactly the same numbers for as long as they have the same tokens.
    """
    scores = token_scores(runner, rule, [text.sentence for text in texts])
    # A prefix is its parent's number and its last token.
    prefixes: dict[tuple[int, int], tuple[int, float]] = {}
    found = []
    for sentence, _ in texts:
        number, own = -1, []
        for token, nats in zip(sentence.tokens, scores[sentence].tolist(), strict=True):
            number, first = prefixes.setdefault((number, token), (len(prefixes), nats))
            own.append(-first / math.log(2))
        found.append(own)
    return found


def finite(value: float) -> float | None:
    """For JSON, which has no NaN."""
    return value if math.isfinite(value) else None
