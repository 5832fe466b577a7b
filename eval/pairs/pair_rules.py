"""The rules by which a decoder scores the sentences of a pair. They differ in how one begins."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from structgen.errors import InputError, unknown
from structgen.eval.likelihood import rule_for
from structgen.eval.writing.writer import Writer
from structgen.inference.language_model import (
    Causal,
    EncodedSentence,
    LanguageModel,
    Masked,
    SentenceRule,
    TokenRow,
)
from structgen.inference.sentence_rules import LeftToRight
from structgen.tokens.habits import CLITIC
from structgen.tokens.vocabulary import Vocabulary

# Scripts with no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = re.compile(
    r"[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
_ATTACHED = re.compile(rf"[,.;:?!](\s|$)|{CLITIC}")
_SUMMED = (
    "The sum of the log-probabilities of {}. No end token is scored, and length is not normalized."
)


@dataclasses.dataclass(frozen=True)
class PairRule:
    name: str
    scored: str
    start: Literal["start token", "end token", "none"]  # What precedes a sentence with no context.
    spaces_start: bool
    heeds_script: bool = False  # BabyLM's pipelines are for English, and do not.

    @property
    def description(self) -> str:
        return _SUMMED.format(self.scored)

    def write(
        self, writer: Writer, context: str, sentences: Sequence[str], place: str
    ) -> list[list[str]]:
        """For each of an item's sentences, its context and what is scored after that."""
        cleaned = [text for (text,) in writer.clean([[text] for text in sentences], place)]
        if context:
            [[context]] = writer.clean([[context]], place)
        gap = self.gap(context, cleaned)
        if context:
            return writer.rewrite([[context, gap + text] for text in cleaned], place)
        return [["", gap + text] for (text,) in writer.rewrite([[t] for t in cleaned], place)]

    def gap(self, context: str, sentences: Sequence[str]) -> str:
        """What stands before each sentence of a pair. Both get the same, so it decides nothing."""
        is_attached = context and all(map(_ATTACHED.match, sentences))
        if self.heeds_script and (is_attached or any(map(_is_unspaced, sentences))):
            return ""
        return " " if context or self.spaces_start else ""


_BARE = (
    "the sentence as its tokenizer gives it, after its context if it has one. Where nothing"
    " precedes the first token, that is read and not scored"
)
RULES = {
    rule.name: rule
    for rule in (
        PairRule(
            "space",
            "a space and the sentence, after its context or else the start token. A script that"
            " has no spaces gets none",
            "start token",
            spaces_start=True,
            heeds_script=True,
        ),
        PairRule(
            "no-space",
            "the sentence, after its context or else straight after the start token",
            "start token",
            spaces_start=False,
            heeds_script=True,
        ),
        PairRule(
            "babylm-2023",
            "a space and the sentence, after its context or else the end-of-text token",
            "end token",
            spaces_start=True,
        ),
        PairRule(
            "babylm-2024",
            "a space and the sentence, after its context or else the start token",
            "start token",
            spaces_start=True,
        ),
        PairRule("babylm-2025", _BARE, "none", spaces_start=False),
    )
}
# The pipeline of 2026 has the files and the rule of 2025.
RULES["babylm-2026"] = RULES["babylm-2025"]


def named(name: str) -> PairRule:
    if name not in RULES:
        raise unknown("rule", name, RULES)
    return RULES[name]


def scorer(model: LanguageModel, rule: PairRule, *, is_chosen: bool) -> SentenceRule:
    """It takes each sentence with its `gap`."""
    if isinstance(model, Causal):
        return _ByRule(model.vocabulary, model.context, rule)
    if is_chosen:
        raise InputError(
            f"{model.name} is a {model.title}, which does not read from left to right."
            " Drop --rule, which is for decoders."
        )
    return rule_for(model) if isinstance(model, Masked) else _WithoutGap(rule_for(model))


class _WithoutGap:
    """A model's own rule, which decides for itself what precedes a sentence."""

    def __init__(self, rule: SentenceRule) -> None:
        self.vocabulary, self.description = rule.vocabulary, rule.description
        self.max_tokens, self._rule = rule.max_tokens, rule

    def encode(self, context: str, text: str) -> EncodedSentence:
        return self._rule.encode(context, text.removeprefix(" "))

    def rows(self, sentence: EncodedSentence) -> Iterator[TokenRow]:
        return self._rule.rows(sentence)

    def token_scores(self, sentence: EncodedSentence, by_row: Sequence[np.ndarray]) -> np.ndarray:
        return self._rule.token_scores(sentence, by_row)


class _ByRule(LeftToRight):
    def __init__(self, vocabulary: Vocabulary, context_length: int, rule: PairRule) -> None:
        super().__init__(vocabulary, context_length)
        self.description = rule.description
        starts = {"start token": (vocabulary.start_id,), "end token": (vocabulary.eos_id,)}
        self._start = starts.get(rule.start, vocabulary.prefix)

    def encode(self, context: str, text: str) -> EncodedSentence:
        if context and text.startswith(" "):
            return super().encode(context, text[1:])
        before, ids = self.vocabulary.encode([context, text])
        read = (*self.vocabulary.prefix, *before) if before else self._start
        if not read:
            return EncodedSentence(tuple(ids[:1]), (tuple(ids[1:]),))
        return EncodedSentence(read, (tuple(ids),))


def _is_unspaced(sentence: str) -> bool:
    """It may open with a name in Latin letters, and an English one may quote a Chinese word."""
    return bool(_UNSPACED.search(sentence.split(maxsplit=1)[0] if sentence.strip() else ""))
