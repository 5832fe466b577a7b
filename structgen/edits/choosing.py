"""Choosing an exact number of sentences at random, as they stream by."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np


class Chooser:
    """Takes `wanted[k]` of the `available[k]` sentences of each kind `k`, any set equally likely.

    This is Knuth's Algorithm S. Each sentence uses up one random number, so the choice does not
    depend on the batches, and is part of any larger choice from the same numbers.
    """

    def __init__(
        self, wanted: Mapping[int, int], available: Mapping[int, int], random: Callable[[], float]
    ) -> None:
        self._wanted, self._available, self._random = Counter(wanted), dict(available), random

    def choose(self, kinds: np.ndarray) -> np.ndarray:
        """Which of the next sentences are taken."""
        wanted, available, random = self._wanted, self._available, self._random
        taken = np.zeros(len(kinds), bool)
        for index, kind in enumerate(kinds.tolist()):
            if random() * available[kind] < wanted[kind]:
                taken[index] = True
                wanted[kind] -= 1
            available[kind] -= 1
        return taken
