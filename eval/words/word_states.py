"""Each layer's hidden state for each word of a text."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from structgen.errors import InputError, unknown
from structgen.eval.stimuli.texts import Stimulus
from structgen.eval.words.word_surprisal import Tokenized
from structgen.inference.language_model import Layered, Tokens

logger = logging.getLogger(__name__)

Pooling = Literal["mean", "sum", "first", "last"]
# From (layers, a word's tokens, width) to (layers, width).
_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=1),
    "sum": lambda states: states.sum(axis=1),
    "first": lambda states: states[:, 0],
    "last": lambda states: states[:, -1],
}
_LONGEST = 4096  # For a model with no context limit. Attention's memory grows with the square.


@dataclasses.dataclass(frozen=True, eq=False)
class WordStates:
    """The states of one text. `numpy.asarray` of it is `vectors`."""

    words: list[str]  # As they were given.
    vectors: np.ndarray  # (layers, words, width) in float32, and NaN where a word has no token.
    layers: list[int]  # 0 is the input of the first layer.
    flags: list[str | None]  # For each word, why its tokens do not spell it, if they do not.
    text: str  # As the model read it.
    ids: Tokens  # All that it read, with any start or end token.

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self.vectors.astype(dtype or self.vectors.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        layers, words, width = self.vectors.shape
        return f"<WordStates of {self.text!r:.60}: {layers} layers x {words} words x {width}>"


def chosen_layers(model: Layered, wanted: int | Sequence[int] | None) -> list[int]:
    """All by default. A negative number counts from the last."""
    every = range(model.depth + 1)
    try:
        numbers = every if wanted is None else np.atleast_1d(wanted).tolist()
        return [every[number] for number in numbers]
    except (IndexError, TypeError):
        raise InputError(
            f"layers takes whole numbers from 0, the embeddings, to {model.depth}, the last layer"
            f" of {model.name}; not {wanted!r}."
        ) from None


def word_states(
    model: Layered,
    texts: Sequence[Stimulus],
    tokenized: Sequence[Tokenized],
    pooling: Pooling,
    layers: list[int],
) -> list[WordStates]:
    """A token belongs to the word that it starts in. A start or end token belongs to none."""
    if pooling not in _POOLINGS:
        raise unknown("pooling", pooling, _POOLINGS)
    before, after = model.frame(is_tagged=any(model.tags or ()))
    framed = [(*before, *tokens.ids[1:], *after) for tokens in tokenized]
    for text, ids in zip(texts, framed, strict=True):
        if len(ids) > (room := model.context or _LONGEST):
            raise InputError(
                f"{text.place}: has {len(ids):,} tokens, and {model.name} has room for {room:,}."
                " Nothing is cut: shorten it, or give it in parts."
            )
    _warn_of_flagged(texts, tokenized)
    vectors = {
        index: _pooled(states[layers], len(before) + tokenized[index].edges, pooling)
        for index, states in model.states(framed)
    }
    return [
        WordStates(
            words=[part.text for part in text.parts],
            vectors=vectors[index],
            layers=layers,
            flags=[flag and flag.value for flag in tokens.flags],
            text=tokens.text,
            ids=framed[index],
        )
        for index, (text, tokens) in enumerate(zip(texts, tokenized, strict=True))
    ]


def _pooled(states: np.ndarray, edges: np.ndarray, pooling: Pooling) -> np.ndarray:
    layers, _, width = states.shape
    vectors = np.full((layers, len(edges) - 1, width), np.nan, np.float32)
    for word, (start, stop) in enumerate(itertools.pairwise(edges)):
        if stop > start:
            vectors[:, word] = _POOLINGS[pooling](states[:, start:stop])
    return vectors


def _warn_of_flagged(texts: Sequence[Stimulus], tokenized: Sequence[Tokenized]) -> None:
    flagged = [
        (part, flag)
        for text, tokens in zip(texts, tokenized, strict=True)
        for part, flag in zip(text.parts, tokens.flags, strict=True)
        if flag
    ]
    if flagged:
        part, flag = flagged[0]
        logger.warning(
            f"{part.place}: the tokens of {part.text!r} do not spell it ({flag}). `flags` marks"
            f" every such word, {len(flagged):,} in all."
        )
