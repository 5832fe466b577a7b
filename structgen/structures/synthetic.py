"""Formal languages. Each generator walks along the positions of many lines at once.

`counts` gives the number of lines in each block. Arrays named `*_PL` are position by line.
"""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from structgen.structures.layout import LINE_LENGTH, UNCLOSED, Draws, Pairing, Purpose

OPEN_PROBABILITY = 0.49
SLOT_SHIFTS = (0, -1, 1, -2, 2)
SHUFFLE_OPEN_PROBABILITY = 0.5
SHUFFLE_MAX_DEPTH = 16


def unpaired(counts: Iterable[int]) -> Iterator[Pairing]:
    """Lines with no structure."""
    for count in counts:
        yield Pairing(np.zeros(count * LINE_LENGTH, np.int32), np.full(count, LINE_LENGTH))


def nested(counts: Iterable[int], seed: int, crossing_rate: float) -> Iterator[Pairing]:
    """Nested lines, in which a share `crossing_rate` of positions starts a pair off the stack."""
    opening = Draws(seed, Purpose.OPENING)
    starts, distances = Draws(seed, Purpose.FREE_START), Draws(seed, Purpose.FREE_DISTANCE)
    for count in counts:
        reach_PL = np.zeros((LINE_LENGTH, count), np.int32)
        if crossing_rate:
            _place_free_pairs(reach_PL, _free_distances(starts, distances, count, crossing_rate))
        free_pairs = int(np.count_nonzero(reach_PL < 0))
        _fill_from_stack(reach_PL, _coins(opening, count, OPEN_PROBABILITY))
        yield Pairing(_link_openers(reach_PL), np.full(count, LINE_LENGTH), free_pairs=free_pairs)


def shuffle_dyck(counts: Iterable[int], seed: int, bracket_types: int) -> Iterator[Pairing]:
    """k-shuffle Dyck (Hu et al. 2025): type `t` opens with id `t` and closes with id `t + k`."""
    opening, choosing = Draws(seed, Purpose.OPENING), Draws(seed, Purpose.IDS)
    for count in counts:
        coins_PL = _coins(opening, count, SHUFFLE_OPEN_PROBABILITY)
        choices_PL = _transposed(choosing.uniform((count, LINE_LENGTH)))
        reach_PL, ids_PL = _shuffle(coins_PL, choices_PL, bracket_types)
        yield Pairing(_link_openers(reach_PL), np.full(count, LINE_LENGTH), ids_PL.T.ravel())


@functools.cache
def nested_distance_weights() -> np.ndarray:
    """The expected number of pairs of each distance in a nested line, worked out exactly."""
    up, down = OPEN_PROBABILITY, 1 - OPEN_PROBABILITY
    heights, opening = np.zeros(LINE_LENGTH + 1), []
    heights[0] = 1
    for _ in range(LINE_LENGTH):
        opening.append(up + down * heights[0])
        rising = np.concatenate([[0, heights[0]], up * heights[1:-1]])
        heights = rising + np.append(down * heights[1:], 0)
    weights, closing = np.zeros(LINE_LENGTH), down
    for inside, distance in enumerate(range(1, LINE_LENGTH, 2)):
        weights[distance] = closing * math.fsum(opening[: LINE_LENGTH - distance])
        # The ways to arrange the pairs inside are counted by the Catalan numbers.
        closing *= up * down * (4 * inside + 2) / (inside + 2)
    return weights


def _transposed(lines: np.ndarray) -> np.ndarray:
    """Position by line. Copying a few lines at a time keeps them in the cache."""
    copy_PL = np.empty(lines.shape[::-1], lines.dtype)
    for start in range(0, len(lines), 64):
        copy_PL[:, start : start + 64] = lines[start : start + 64].T
    return copy_PL


def _coins(draws: Draws, count: int, probability: float) -> np.ndarray:
    return _transposed(draws.coins(probability, (count, LINE_LENGTH)))


def _free_distances(starts: Draws, distances: Draws, count: int, rate: float) -> np.ndarray:
    """The distance of the free pair that each position would start, or 0."""
    chosen = np.flatnonzero(starts.coins(rate, count * LINE_LENGTH))
    lines, positions = np.divmod(chosen, LINE_LENGTH)
    distances_PL = np.zeros((LINE_LENGTH, count), np.int32)
    distances_PL[positions, lines] = distances.weighted(nested_distance_weights(), len(chosen))
    return distances_PL


def _place_free_pairs(reach_PL: np.ndarray, distances_PL: np.ndarray) -> None:
    for position, distances in enumerate(distances_PL):
        lines = np.flatnonzero((distances > 0) & (reach_PL[position] == 0))
        reach_PL[position, lines] = UNCLOSED
        lines = lines[position + distances[lines] < LINE_LENGTH]
        for shift in SLOT_SHIFTS:
            if not lines.size:
                break
            slots = position + distances[lines] + shift
            fits = (position < slots) & (slots < LINE_LENGTH)
            fits[fits] = reach_PL[slots[fits], lines[fits]] == 0
            reach_PL[slots[fits], lines[fits]] = position - slots[fits]
            lines = lines[~fits]


def _fill_from_stack(reach_PL: np.ndarray, coins_PL: np.ndarray) -> None:
    """At each empty position, opens a pair or closes the latest one."""
    count = reach_PL.shape[1]
    # All the stacks in one array, a row of `count` cells for each height. Row 0 means empty.
    stacks, tops = np.zeros((LINE_LENGTH + 1) * count, np.int32), np.arange(count)
    for position, coins in enumerate(coins_PL):
        empty = reach_PL[position] == 0
        opens = empty & (coins | (tops < count))
        closes = empty & ~opens
        reach_PL[position] += closes * (stacks[tops] - position) + opens * np.int32(UNCLOSED)
        # Written above the top of every stack, but kept only by those that grow.
        stacks[tops + count] = position
        tops += count * np.subtract(opens, closes, dtype=np.intp)


def _shuffle(
    coins_PL: np.ndarray, choices_PL: np.ndarray, bracket_types: int
) -> tuple[np.ndarray, np.ndarray]:
    reach_PL = np.full(coins_PL.shape, UNCLOSED, np.int32)
    ids_PL = np.empty(coins_PL.shape, np.int16)
    brackets = _OpenBrackets(coins_PL.shape[1], bracket_types)
    depth = np.zeros(coins_PL.shape[1], np.int8)
    for position, (coins, choices) in enumerate(zip(coins_PL, choices_PL, strict=True)):
        opens = (depth == 0) | (coins & (depth < SHUFFLE_MAX_DEPTH))
        depth += 2 * opens.view(np.int8) - 1
        lines = np.flatnonzero(opens)
        ids_PL[position][lines] = brackets.open(lines, choices[lines], position)
        lines = np.flatnonzero(~opens)
        types, openers = brackets.close(lines, choices[lines])
        ids_PL[position][lines] = types + bracket_types
        reach_PL[position][lines] = openers - position
    return reach_PL, ids_PL


class _OpenBrackets:
    """For each line, a linked stack of openers for every type, and a list of the open types.

    The arrays are flat, with item `i` of a line at `i * count + line`: NumPy indexes these faster.
    """

    def __init__(self, count: int, bracket_types: int) -> None:
        self._count, self._bracket_types = count, bracket_types
        self._latest = np.full(bracket_types * count, -1, np.int16)
        self._previous = np.empty(LINE_LENGTH * count, np.int16)
        self._open_types = np.zeros(SHUFFLE_MAX_DEPTH * count, np.intp)
        self._open_type_count = np.zeros(count, np.intp)

    def open(self, lines: np.ndarray, choices: np.ndarray, position: int) -> np.ndarray:
        """Opens any type in each of `lines`, and returns the types."""
        types = (choices * self._bracket_types).astype(np.intp)
        stacks, listed = types * self._count + lines, self._open_type_count[lines]
        previous = self._latest[stacks]
        self._previous[position * self._count + lines] = previous
        self._latest[stacks] = position
        self._open_types[listed * self._count + lines] = types
        self._open_type_count[lines] = listed + (previous < 0)
        return types

    def close(self, lines: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Closes any open type in each of `lines`, and returns the types and where they opened."""
        listed = self._open_type_count[lines]
        cells = (choices * listed).astype(np.intp) * self._count + lines
        types = self._open_types[cells]
        stacks = types * self._count + lines
        openers = self._latest[stacks].astype(np.intp)
        self._latest[stacks] = previous = self._previous[openers * self._count + lines]
        # A type with no bracket left gives its place in the list to the last one.
        last = self._open_types[(listed - 1) * self._count + lines]
        self._open_types[cells] = np.where(previous < 0, last, types)
        self._open_type_count[lines] = listed - (previous < 0)
        return types, openers


def _link_openers(reach_PL: np.ndarray) -> np.ndarray:
    """Lays the lines end to end, and points each opener at the closer that points at it."""
    reach = reach_PL.T.ravel()
    closers = np.flatnonzero(reach < 0)
    back = reach[closers]
    reach[closers + back] = -back
    return reach
