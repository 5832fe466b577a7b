"""The rules that turn a model's log-probabilities into the score of a sentence."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from structgen import files
from structgen.errors import InputError, unknown
from structgen.eval.unigrams import Unigrams, unigrams_of
from structgen.inference.language_model import (
    Causal,
    EncodedSentence,
    LanguageModel,
    Masked,
    SentenceRule,
)
from structgen.inference.sentence_rules import Holistic, TokenByToken

_LEFT_TO_RIGHT, _FROM_BOTH_SIDES = ("sum", "mean", "slor"), ("pll-word", "pll", "holistic")
NAMES = (*_LEFT_TO_RIGHT, *_FROM_BOTH_SIDES)

_KEY = "scoring_name"
_UNNORMALIZED = ", and length is not normalized."  # How the description of a sum ends.
_DIVIDED = {
    "mean": ". The sum is divided by the number of its tokens.",
    "slor": ". The sum, less the tokens' unigram log-probabilities, is divided by their number.",
}


class SentenceScore(NamedTuple):
    value: float  # NaN unless all of its tokens' log-probabilities are finite.
    of_tokens: np.ndarray

    @property
    def finite(self) -> float | None:
        return None if math.isnan(self.value) else self.value


Scores = Mapping[EncodedSentence, SentenceScore]


@dataclasses.dataclass(frozen=True)
class ScoringRule:
    name: str = "sum"
    unigrams: Unigrams | None = None

    @property
    def is_per_token(self) -> bool:
        return self.name in ("mean", "slor", "holistic")

    def reading(self, model: LanguageModel, usual: SentenceRule) -> SentenceRule:
        """How the model is run, which for most rules is its `usual` way."""
        if not isinstance(model, Masked):
            return usual
        if self.name == "holistic":
            return Holistic(model)
        return TokenByToken(model, hides_rest_of_word=self.name == "pll-word")

    def record(self, reading: SentenceRule) -> dict[str, str]:
        """For an evaluation's `rule`. Those that have always been the default go unnamed."""
        description = reading.description
        if self.name in _DIVIDED:
            description = description.replace(_UNNORMALIZED, _DIVIDED[self.name])
        if unigrams := self.unigrams:
            described = f"{description} {unigrams.description}"
            return {"scoring": described, _KEY: self.name, "unigrams": unigrams.fingerprint}
        rule = {"scoring": description}
        return rule if name_of(rule) == self.name else rule | {_KEY: self.name}

    def score(self, sentence: EncodedSentence, of_tokens: np.ndarray) -> SentenceScore:
        """From the log-probabilities of its tokens. An exact sum does not depend on their order."""
        if not np.isfinite(of_tokens).all():
            return SentenceScore(math.nan, of_tokens)
        total = math.fsum(of_tokens)
        if self.unigrams:
            total -= math.fsum(self.unigrams.log_probabilities[list(sentence.tokens)])
        return SentenceScore(total / len(of_tokens) if self.is_per_token else total, of_tokens)

    def scores(self, of_tokens: Mapping[EncodedSentence, np.ndarray]) -> Scores:
        return {sentence: self.score(sentence, its) for sentence, its in of_tokens.items()}


def outcome(good: SentenceScore, bad: SentenceScore) -> str:
    """The result of a pair."""
    if good.finite is None or bad.finite is None:
        return "not_finite"
    both = np.concatenate([good.of_tokens, bad.of_tokens])
    # Under one probability for every token, a margin says nothing of the model.
    if good.value == bad.value or both.min() == both.max():
        return "tie"
    return "correct" if good.value > bad.value else "wrong"


def choose(
    model: LanguageModel, name: str | None = None, corpus: files.PathLike | None = None
) -> ScoringRule:
    """The rule called `name`, or else the model's default. `corpus` gives `slor` its unigrams."""
    check_options(name, corpus)
    suited = _suited(model)
    if name is not None and name not in suited:
        kind = "left-to-right" if name in _LEFT_TO_RIGHT else "masked"
        raise InputError(
            f"{model.name} is a {model.title}, and --scoring {name} is for {kind} models. Use"
            f" one of these: {', '.join(suited)}."
        )
    return ScoringRule(name or suited[0], unigrams_of(model, corpus) if name == "slor" else None)


def check_options(name: str | None, corpus: object) -> None:
    """What can be refused without a model."""
    if name is not None and name not in NAMES:
        raise unknown("scoring rule", name, NAMES)
    if corpus is not None and name != "slor":
        raise InputError("--unigrams serves only slor. Add --scoring slor, or drop it.")


def name_of(rule: Mapping[str, Any]) -> str:
    """That of the scoring rule in the `rule` of an evaluation of pairs or of preference."""
    return rule.get(_KEY, "pll-word" if rule["scoring"].startswith("Pseudo") else "sum")


def _suited(model: LanguageModel) -> tuple[str, ...]:
    """The default comes first. T5 hides a whole word, and then writes it from left to right."""
    if isinstance(model, Masked):
        return _FROM_BOTH_SIDES
    return _LEFT_TO_RIGHT if isinstance(model, Causal) else ("pll-word",)
