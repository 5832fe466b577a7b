"""Which example stands at each position of the endless training stream.

The answer is computed from the position alone. There is no iterator to save, so a resumed run, or
one on another number of hosts, sees the same examples.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

# Streams of randomness drawn from one seed.
SHUFFLING, NOISE, DROPOUT, HELD_OUT_NOISE, EMBEDDING_TRANSFER = range(5)


def generator(seed: int, stream: int, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


@dataclasses.dataclass(frozen=True)
class Phase:
    """From position `start` on, source `i` gets examples in proportion to `rates[i]`."""

    start: int
    rates: Sequence[float]


class Order:
    """Interleaves sources at exact rates, and shuffles each one anew for every pass over it."""

    def __init__(self, sizes: Sequence[int], seed: int, phases: Sequence[Phase] = ()) -> None:
        self.sizes, self.seed = list(sizes), seed
        self.phases = list(phases) or [Phase(0, self.sizes)]
        # Batches can span the end of one pass and the start of the next. Each source keeps its own,
        # so that the many passes over a small one do not make a large one shuffle again.
        self._shuffled = [
            functools.lru_cache(2)(functools.partial(self._shuffle, source))
            for source in range(len(sizes))
        ]

    def drawn_before(self, positions: np.ndarray) -> np.ndarray:
        """(positions, sources): how many examples each source has given before each position."""
        drawn = np.zeros((len(positions), len(self.sizes)), np.int64)
        ends = [phase.start for phase in self.phases[1:]] + [None]
        for phase, end in zip(self.phases, ends, strict=True):
            remaining = np.clip(positions, phase.start, end) - phase.start
            for source, rate in enumerate(phase.rates):
                # Each source takes its share of the positions that the earlier ones left.
                share = rate / sum(phase.rates[source:]) if rate else 0.0
                taken = np.floor(remaining * share).astype(np.int64)
                drawn[:, source] += taken
                remaining = remaining - taken
        return drawn

    def locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The source, and the index within it, of the example at each position."""
        before = self.drawn_before(positions)
        sources = (self.drawn_before(positions + 1) - before).argmax(axis=1)
        draws = before[np.arange(len(positions)), sources]
        indices = np.empty_like(draws)
        for source, size in enumerate(self.sizes):
            (own,) = np.nonzero(sources == source)
            passes, places = np.divmod(draws[own], size)
            for number in np.unique(passes).tolist():
                in_pass = passes == number
                indices[own[in_pass]] = self._shuffled[source](number)[places[in_pass]]
        return sources, indices

    def total(self, source: int, draws: int, amounts: np.ndarray) -> int:
        """The sum of `amounts`, which are by example, over a source's first `draws`."""
        passes, rest = divmod(draws, self.sizes[source])
        return int(passes * amounts.sum() + amounts[self._shuffled[source](passes)[:rest]].sum())

    def _shuffle(self, source: int, pass_number: int) -> np.ndarray:
        return generator(self.seed, SHUFFLING, source, pass_number).permutation(self.sizes[source])
