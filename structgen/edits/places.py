"""Places in a batch's sentences, counted as if those were joined by line breaks."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from structgen.trees import Batch, Trees
from structgen.trees.batch import offsets_of

_LAST_SPACE = 0x3000


def code_points(texts: Sequence[str]) -> np.ndarray:
    return np.frombuffer("\n".join(texts).encode("utf-32-le"), "<u4")


def is_space(characters: np.ndarray) -> np.ndarray:
    return _spaces().take(characters, mode="clip")


def token_places(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Where each token starts, and where it ends."""
    assert batch.trees
    before = _sentence_starts(batch.texts)[batch.trees.sentence]
    return before + batch.trees.start, before + batch.trees.end


def with_places(trees: Trees, texts: Sequence[str], start: np.ndarray, end: np.ndarray) -> Trees:
    """The same trees, with their tokens at these places in `texts`."""
    before = _sentence_starts(texts)[trees.sentence]
    start = np.maximum(start - before, 0)
    return dataclasses.replace(trees, start=start, end=np.maximum(end - before, start))


def _sentence_starts(texts: Sequence[str]) -> np.ndarray:
    return offsets_of(np.fromiter(map(len, texts), np.int64) + 1)


@functools.cache
def _spaces() -> np.ndarray:
    return np.array([chr(code).isspace() for code in range(_LAST_SPACE + 2)])
