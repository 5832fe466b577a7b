"""How a sentence is scored: left to right by GPT-2, and word by word by T5."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from structgen.errors import InputError
from structgen.eval.likelihood import Row, Runner
from structgen.interop.model import Model
from structgen.models.architecture import Decoder
from structgen.tokens.vocabulary import Vocabulary

# T5 has no context limit, but a sentence costs one pass for each of its words.
MAX_T5_TOKENS = 512
_PREFIX_NOTE = " A context follows the tokens that the tokenizer puts before a text."

Tokens = tuple[int, ...]


class Sentence(NamedTuple):
    context: Tokens  # Read, and not scored.
    spans: tuple[Tokens, ...]  # Each is scored by one row of a batch.

    @property
    def tokens(self) -> Tokens:
        return tuple(itertools.chain(*self.spans))


class LeftToRight:
    def __init__(self, vocabulary: Vocabulary, context_length: int) -> None:
        # The last token is never an input.
        self.vocabulary, self.max_tokens = vocabulary, context_length + 1
        self._space = _space_before_word(vocabulary)
        start = "end-of-text" if vocabulary.start_id == vocabulary.eos_id else "tokenizer's start"
        self.description = (
            "The sum of the log-probabilities of a space and the sentence, after its context or"
            f" else the {start} token. No end token is scored, and length is not normalized."
        ) + (_PREFIX_NOTE if vocabulary.prefix else "")

    def encode(self, context: str, text: str) -> Sentence:
        # Byte pairs attach a space to what follows it.
        kept = context.rstrip()
        gap = context[len(kept) :] + (self._space if kept else " ")
        before, ids = self.vocabulary.encode([kept, gap + text])
        read = (*self.vocabulary.prefix, *before) if before else (self.vocabulary.start_id,)
        return Sentence(read, (tuple(ids),))

    def rows(self, sentence: Sentence) -> Iterator[Row]:
        ids = sentence.context + sentence.tokens
        yield Row(ids[:-1], ids[1:])


class WordByWord:
    max_tokens = MAX_T5_TOKENS

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self._space = vocabulary, _space_before_word(vocabulary)
        self.description = (
            "Pseudo-log-likelihood: each word in turn is replaced by the first sentinel in the"
            " encoder's input (context, sentence, end token), and the log-probabilities of its"
            " tokens after that sentinel in the decoder are summed. Length is not normalized."
        ) + (_PREFIX_NOTE if vocabulary.prefix else "")

    def encode(self, context: str, text: str) -> Sentence:
        before, *words = self.vocabulary.encode([context, *(self._space + w for w in text.split())])
        return Sentence((*self.vocabulary.prefix, *before), tuple(tuple(w) for w in words if w))

    def rows(self, sentence: Sentence) -> Iterator[Row]:
        sentinel, end = (self.vocabulary.sentinel_ids[0],), (self.vocabulary.eos_id,)
        words = sentence.spans
        for at, word in enumerate(words):
            masked = (sentence.context, *words[:at], sentinel, *words[at + 1 :], end)
            yield Row(tuple(itertools.chain(*masked)), sentinel + word)


Rule = LeftToRight | WordByWord


def _space_before_word(vocabulary: Vocabulary) -> str:
    """A space, unless the tokenizer would add a second one of its own."""
    bare, spaced, both = vocabulary.encode(["a", " a", "a a"])
    return "" if spaced != bare and both == bare + bare else " "


def rule_for(model: Model) -> Rule:
    vocabulary = model.require_vocabulary()
    if isinstance(model.architecture, Decoder):
        return LeftToRight(vocabulary, model.architecture.context_length)
    if not vocabulary.sentinels:
        raise InputError(f"{model.name} has no sentinels to mask words with. Use a T5 that has.")
    return WordByWord(vocabulary)


def encode_checked(rule: Rule, context: str, text: str, place: str) -> Sentence:
    sentence = rule.encode(context, text)
    if not sentence.tokens:
        raise InputError(f"{place}: a sentence has no tokens. Give it some words.")
    if (length := len(sentence.context + sentence.tokens)) > rule.max_tokens:
        raise InputError(
            f"{place}: a text has {length:,} tokens, and the model's context has room"
            f" for {rule.max_tokens:,}. Nothing is cut: shorten or remove the item."
        )
    return sentence


def token_scores(
    runner: Runner, rule: Rule, sentences: Sequence[Sentence]
) -> dict[Sentence, np.ndarray]:
    """The log-probability of each of a sentence's tokens. Equal sentences are scored once."""
    distinct = list(dict.fromkeys(sentences))
    scores = iter(runner.log_probabilities([row for s in distinct for row in rule.rows(s)]))
    return {
        sentence: np.concatenate([next(scores)[-len(span) :] for span in sentence.spans])
        for sentence in distinct
    }
