"""The style of a model's training text as its weights show it, for when that text is gone."""

import itertools
import logging
import math
from collections.abc import Sequence

from structgen.eval import likelihood
from structgen.inference.language_model import EncodedSentence, LanguageModel
from structgen.tokens.style import FEW_CAPITALS, Style
from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_SEARCHED_TOKENS, _WORDS, _CONTEXTS = 4000, 24, 4
_ENDINGS = {
    "spaced_stops": ([" .", " ?"], [".", "?"]),
    "split_clitics": ([" 's", " n't"], ["'s", "n't"]),
    "curly_apostrophes": (["\u2019s"], ["'s"]),
}
_CLEARLY = 0.55  # A vocabulary that does not tell two forms apart gives each of them half.


def probe_style(model: LanguageModel) -> Style:
    """Compares the chance of each form, after a few of the vocabulary's commonest words."""
    vocabulary = model.vocabulary
    words = _words(vocabulary)
    lower = [word for word in words if word.islower()][:_WORDS]
    titled = [word for word in words if word.istitle()][:_WORDS]
    if vocabulary.whole_words:  # It has the words of its task and no others.
        return {"capital_starts": False} if titled else {"capitals": False}
    if not lower:
        return {}
    logger.info(f"{model.name}: its training text is gone, so its weights must show the style.")
    phrases = [" ".join(lower[at : at + 3]) for at in range(min(_CONTEXTS, len(lower)))]
    ended = [phrase + stop for phrase in phrases for stop in (".", " .")]
    # Lines are joined with nothing between them, so a first word may have no space.
    cases = [
        [space + word for word in dict.fromkeys(cased) for space in ("", " ")]
        for cased in ([*titled, *map(str.title, lower)], lower)
    ]
    probe = _Probe(model)
    # The word is scored too: T5 has learned how a span goes on long before where one starts.
    shares = {
        habit: probe.share(
            phrases, *([f" {w}{end}" for w in lower for end in endings] for endings in forms)
        )
        for habit, forms in _ENDINGS.items()
    }
    style = {
        habit: share > _CLEARLY
        for habit, share in shares.items()
        if max(share, 1 - share) > _CLEARLY
    }
    if "spaced_stops" in style:
        style |= dict.fromkeys(("spaced_commas", "spaced_questions"), style["spaced_stops"])
    if probe.share([*phrases, *ended], *cases) < FEW_CAPITALS:
        return style | {"capitals": False}
    return style | ({"capital_starts": True} if probe.share(ended, *cases) > _CLEARLY else {})


def _words(vocabulary: Vocabulary) -> list[str]:
    """A trained vocabulary lists its commonest pieces first."""
    pieces = (vocabulary.decode([at]).strip() for at in range(vocabulary.size)[:_SEARCHED_TOKENS])
    return list(dict.fromkeys(piece for piece in pieces if piece.isalpha() and len(piece) > 1))


class _Probe:
    def __init__(self, model: LanguageModel) -> None:
        self._model, self._rule = model, likelihood.rule_for(model)

    def share(self, contexts: Sequence[str], forms: Sequence[str], rivals: Sequence[str]) -> float:
        chance, other = (self._chance(contexts, endings) for endings in (forms, rivals))
        return chance / (chance + other) if chance + other > 0 else 0.5

    def _chance(self, contexts: Sequence[str], endings: Sequence[str]) -> float:
        vocabulary, sentences = self._rule.vocabulary, []
        for context, ending in itertools.product(contexts, endings):
            before, whole = vocabulary.encode([context, context + ending])
            if whole[: len(before)] == before and len(whole) > len(before):
                read = (*vocabulary.prefix, *before)
                sentences.append(EncodedSentence(read, (tuple(whole[len(before) :]),)))
        scores = likelihood.token_scores(self._model, self._rule, sentences)
        return sum(math.exp(math.fsum(of_tokens)) for of_tokens in scores.values())
