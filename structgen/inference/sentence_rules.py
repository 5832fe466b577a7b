"""How a sentence is scored: left to right, word by word by T5, or by a masked model."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from structgen.inference.language_model import EncodedSentence, Masked, TokenRow
from structgen.tokens.vocabulary import Vocabulary

# T5 has no context limit, but a sentence costs one pass for each of its words.
MAX_T5_TOKENS = 512
_PREFIX_NOTE = " A context follows the tokens that the tokenizer puts before a text."


class LeftToRight:
    """BabyLM's pipeline puts a space before a sentence. One that is read `as_written` has none."""

    def __init__(
        self, vocabulary: Vocabulary, context_length: int, as_written: bool = False
    ) -> None:
        # The last token is never an input.
        self.vocabulary, self.max_tokens = vocabulary, context_length + 1
        self._space, self.lead = space_before_word(vocabulary), "" if as_written else " "
        scored = "the sentence" if as_written else "a space and the sentence"
        start = "end-of-text" if vocabulary.start_id == vocabulary.eos_id else "tokenizer's start"
        self.description = (
            f"The sum of the log-probabilities of {scored}, after its context or"
            f" else the {start} token. No end token is scored, and length is not normalized."
        ) + (_PREFIX_NOTE if vocabulary.prefix else "")

    def encode(self, context: str, text: str) -> EncodedSentence:
        # Byte pairs attach a space to what follows it.
        kept = context.rstrip()
        gap = context[len(kept) :] + (self._space if kept else self.lead)
        before, ids = self.vocabulary.encode([kept, gap + text])
        read = (*self.vocabulary.prefix, *before) if before else (self.vocabulary.start_id,)
        return EncodedSentence(read, (tuple(ids),))

    def rows(self, sentence: EncodedSentence) -> Iterator[TokenRow]:
        ids = sentence.context + sentence.tokens
        yield TokenRow(ids[:-1], ids[1:])

    def token_scores(self, sentence: EncodedSentence, by_row: Sequence[np.ndarray]) -> np.ndarray:
        return by_row[0][-len(sentence.tokens) :]


class WordByWord:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.max_tokens = MAX_T5_TOKENS
        self.vocabulary, self._space = vocabulary, space_before_word(vocabulary)
        self.description = (
            "Pseudo-log-likelihood: each word in turn is replaced by the first sentinel in the"
            " encoder's input (context, sentence, end token), and the log-probabilities of its"
            " tokens after that sentinel in the decoder are summed. Length is not normalized."
        ) + (_PREFIX_NOTE if vocabulary.prefix else "")

    def encode(self, context: str, text: str) -> EncodedSentence:
        before, *words = self.vocabulary.encode([context, *(self._space + w for w in text.split())])
        return EncodedSentence(
            (*self.vocabulary.prefix, *before), tuple(tuple(w) for w in words if w)
        )

    def rows(self, sentence: EncodedSentence) -> Iterator[TokenRow]:
        sentinel, end = (self.vocabulary.sentinel_ids[0],), (self.vocabulary.eos_id,)
        words = sentence.spans
        for at, word in enumerate(words):
            masked = (sentence.context, *words[:at], sentinel, *words[at + 1 :], end)
            yield TokenRow(tuple(itertools.chain(*masked)), sentinel + word)

    def token_scores(self, sentence: EncodedSentence, by_row: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([scores[1:] for scores in by_row])


class Infilling(WordByWord):
    """For a model such as BART, which has one mask and writes the whole text out again."""

    def __init__(self, vocabulary: Vocabulary, mask_id: int, context_length: int) -> None:
        super().__init__(vocabulary)
        self._mask, self.max_tokens = mask_id, context_length - 1
        self.description = (
            "Pseudo-log-likelihood: each word in turn is replaced by one mask in the encoder's"
            " input, and the log-probabilities of its tokens, after the decoder has been given the"
            " text before it, are summed. Length is not normalized."
        )

    def encode(self, context: str, text: str) -> EncodedSentence:
        if context := context.rstrip():
            return super().encode(context, text)
        first, *others = text.split() or [""]
        words = self.vocabulary.encode([first, *(self._space + word for word in others)])
        return EncodedSentence(self.vocabulary.prefix, tuple(tuple(w) for w in words if w))

    def rows(self, sentence: EncodedSentence) -> Iterator[TokenRow]:
        before = sentence.context
        for at, word in enumerate(sentence.spans, 1):
            after = itertools.chain(*sentence.spans[at:])
            yield TokenRow((*before, self._mask, *after, self.vocabulary.eos_id), before + word)
            before += word

    def token_scores(self, sentence: EncodedSentence, by_row: Sequence[np.ndarray]) -> np.ndarray:
        words = zip(by_row, sentence.spans, strict=True)
        return np.concatenate([scores[-len(word) :] for scores, word in words])


class _FromBothSides:
    """A masked model reads any context and the sentence, between its tokenizer's start and end.

    A sentence brings any space that parts it from its context. With no context, it gets none.
    """

    def __init__(self, model: Masked) -> None:
        self.vocabulary, self._mask = model.vocabulary, model.mask_id
        self.max_tokens = model.context - len(self.vocabulary.suffix)
        self._space = space_before_word(self.vocabulary)

    def encode(self, context: str, text: str) -> EncodedSentence:
        kept = context.rstrip()
        gap = self._space if kept and (kept != context or text.startswith(" ")) else ""
        before, words = self.vocabulary.encode_words([kept, gap + text.removeprefix(" ")])
        read = (*self.vocabulary.prefix, *itertools.chain(*before))
        return EncodedSentence(read, tuple(map(tuple, words)))

    def token_scores(self, sentence: EncodedSentence, by_row: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(by_row)

    def _framed(self, sentence: EncodedSentence) -> tuple[int, ...]:
        return (*sentence.context, *sentence.tokens, *self.vocabulary.suffix)


class TokenByToken(_FromBothSides):
    """Salazar et al. (2020), or with `hides_rest_of_word`, Kauf and Ivanova (2023)."""

    def __init__(self, model: Masked, *, hides_rest_of_word: bool = True) -> None:
        super().__init__(model)
        self._hides_rest_of_word = hides_rest_of_word
        rest = ", with the later tokens of its word," if hides_rest_of_word else ""
        self.description = (
            f"Pseudo-log-likelihood: each token of the sentence in turn is masked{rest} and the"
            " log-probabilities are summed. Any context, and the start and end tokens, are read and"
            " not scored. Length is not normalized."
        )

    def rows(self, sentence: EncodedSentence) -> Iterator[TokenRow]:
        ids, word_end = self._framed(sentence), len(sentence.context)
        for word in sentence.spans:
            word_end += len(word)
            for at in range(word_end - len(word), word_end):
                hidden = word_end - at if self._hides_rest_of_word else 1
                masked = (*ids[:at], *[self._mask] * hidden, *ids[at + hidden :])
                yield TokenRow(masked, (ids[at],), (at,))


class Holistic(_FromBothSides):
    """Huebner et al. (2021). It suits a model that never had to predict a token that it saw."""

    description = (
        "The mean log-probability of the sentence's tokens and the start and end tokens, in one"
        " pass with nothing masked. Any context is read and not scored."
    )

    def rows(self, sentence: EncodedSentence) -> Iterator[TokenRow]:
        ids = self._framed(sentence)
        places = (*range(len(self.vocabulary.prefix)), *range(len(sentence.context), len(ids)))
        yield TokenRow(ids, [ids[at] for at in places], places)


def space_before_word(vocabulary: Vocabulary) -> str:
    """A space, unless the tokenizer would add a second one of its own."""
    if vocabulary.whole_words:
        return " "
    bare, spaced, both = vocabulary.encode(["a", " a", "a a"])
    return "" if spaced != bare and both == bare + bare else " "
