"""Which tokens are partners, and the ids that they get, drawn from the seed alone."""

import dataclasses
import enum
import math

import numpy as np

_CELLS = 2**14

ID_COUNT = 500
LINE_LENGTH = 512
ZIPF_OFFSET = 2.7
UNCLOSED = np.iinfo(np.int32).max


class Purpose(enum.IntEnum):
    """Each has its own stream, read in token order, so the size of a block changes nothing."""

    IDS = 0
    OPENING = 1
    FREE_START = 2
    FREE_DISTANCE = 3


class Draws:
    """Built on PCG64's raw output, which NumPy keeps fixed; `Generator`'s methods may change."""

    def __init__(self, seed: int, purpose: Purpose) -> None:
        self._bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(int(purpose),)))

    def uniform(self, shape: int | tuple[int, int]) -> np.ndarray:
        """The next numbers in [0, 1)."""
        bits = self._bits.random_raw(shape)
        bits >>= 11
        return bits.view(np.int64) * 2.0**-53

    def coins(self, probability: float, shape: int | tuple[int, int]) -> np.ndarray:
        """The same as `uniform(shape) < probability`, but faster."""
        return self._bits.random_raw(shape) < math.ceil(probability * 2**53) << 11

    def weighted(self, weights: np.ndarray, count: int) -> np.ndarray:
        """The next `count` indices, each drawn in proportion to its weight."""
        bounds = np.cumsum(weights)
        bounds /= bounds[-1]
        numbers = self.uniform(count)
        # A table of equal cells settles most draws, several times faster than a search of each.
        table = np.searchsorted(bounds, np.arange(_CELLS) / _CELLS, side="right")
        indices = table[(numbers * _CELLS).astype(np.intp)]
        unsettled = np.flatnonzero(numbers >= bounds[indices])
        indices[unsettled] = np.searchsorted(bounds, numbers[unsettled], side="right")
        return indices


@dataclasses.dataclass(frozen=True)
class Pairing:
    """Sequences laid end to end, with the true partner of every token.

    `reach` is the partner's position minus the token's own: positive where a pair opens, negative
    where it closes, `UNCLOSED` if it never does, and 0 for a token that is in no pair.
    `ids` is set only by a language whose ids are part of its structure.
    """

    reach: np.ndarray
    lengths: np.ndarray
    ids: np.ndarray | None = None
    free_pairs: int = 0


def draw_ids(
    reach: np.ndarray, draws: Draws, *, zipf: bool, distinct_closing_ids: bool
) -> np.ndarray:
    """An id for each token: drawn with replacement, or taken from the opener that it closes."""
    fresh, closers = np.flatnonzero(reach >= 0), np.flatnonzero(reach < 0)
    ids = np.empty(len(reach), np.int32)
    if zipf:
        ids[fresh] = draws.weighted(1 / (np.arange(ID_COUNT) + ZIPF_OFFSET), len(fresh))
    else:
        ids[fresh] = draws.uniform(len(fresh)) * ID_COUNT
    ids[closers] = ids[closers + reach[closers]] + (ID_COUNT if distinct_closing_ids else 0)
    return ids
