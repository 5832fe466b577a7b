"""How a sentence is scored: left to right by a decoder, and word by word by T5."""

import itertools
from collections.abc import Iterator

from structgen.inference.language_model import EncodedSentence, TokenRow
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


def space_before_word(vocabulary: Vocabulary) -> str:
    """A space, unless the tokenizer would add a second one of its own."""
    if vocabulary.whole_words:
        return " "
    bare, spaced, both = vocabulary.encode(["a", " a", "a a"])
    return "" if spaced != bare and both == bare + bare else " "
