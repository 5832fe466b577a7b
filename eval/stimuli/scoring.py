"""Texts in parts as a model reads them, and the surprisal of each part."""

import collections
import logging
from collections.abc import Sequence

from structgen.errors import InputError
from structgen.eval.stimuli.results import ScoredText
from structgen.eval.stimuli.texts import Stimulus
from structgen.eval.words.word_surprisal import Flag, Tokenized, surprisals, tokenize
from structgen.eval.writing.writer import Writer
from structgen.inference.language_model import Causal
from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_CAUSES = {
    Flag.LOST: "the tokenizer loses some of its characters",
    Flag.UNKNOWN: "the vocabulary lacks it, and the model reads the unknown token",
    Flag.SHARED: "one token spans it and its neighbour",
    Flag.NO_TOKEN: "no token starts in it",
}


def window_size(model: Causal, window: int | None) -> int:
    context = model.context
    if window is not None and not 2 <= window <= context:
        raise InputError(
            f"--window must be from 2 to {context:,} tokens, the model's context, not {window:,}."
        )
    return window or context


def read(
    vocabulary: Vocabulary, texts: Sequence[Stimulus], writer: Writer, space_first: bool
) -> list[Tokenized]:
    written = [writer.write(text.spelling, text.place) for text in texts]
    tokenized = tokenize(vocabulary, written, [text.place for text in texts], space_first)
    writer.log_notes()
    return tokenized


def warn_of_limits(texts: Sequence[Stimulus], tokenized: Sequence[Tokenized], window: int) -> None:
    """Of texts that are longer than the window, and of parts that get no surprisal."""
    if any(len(text.ids) > window for text in tokenized):
        logger.info(f"Long texts are read in windows of {window:,} tokens, which overlap by half.")
    flagged = collections.defaultdict(list)
    for text, tokens in zip(texts, tokenized, strict=True):
        for part, flag in zip(text.parts, tokens.flags, strict=True):
            if flag:
                flagged[flag].append(part)
    for flag, (first, *others) in flagged.items():
        more = f", as are {len(others):,} more" if others else ""
        logger.warning(
            f"{first.place}: {first.text!r} has no surprisal, as {_CAUSES[flag]}. It is flagged"
            f" {flag}{more}."
        )


def score(
    model: Causal, texts: Sequence[Stimulus], tokenized: Sequence[Tokenized], window: int
) -> list[ScoredText]:
    scores = surprisals(model, tokenized, window) if texts else []
    return [
        {
            **({"label": text.label} if text.label else {}),
            "text": tokens.text,
            "words": [part.text for part in text.parts],
            "bits": of_parts.bits,
            "word_bits": of_parts.word_bits,
            "flags": [flag and flag.value for flag in tokens.flags],
        }
        for text, tokens, of_parts in zip(texts, tokenized, scores, strict=True)
    ]
