"""A smoothed n-gram model as sorted arrays, and the probabilities that they give.

    P(token | context) = share(context, token) + backoff(context) * P(token | shorter context)

Below the unigrams lies the uniform distribution. The end token also stands for the start of a
sentence: it is that as an n-gram's first token, and no n-gram has it in the middle.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

ABSENT = -1  # In place of the index of an n-gram that the text did not have.


class Level(NamedTuple):
    """The n-grams of one length. A context is the index of an n-gram in the level below."""

    keys: np.ndarray  # Sorted: context * vocabulary size + last token. Unigrams have the context 0.
    shares: np.ndarray  # For each key, its discounted count over the total of its context.
    backoffs: np.ndarray  # For each context, what its n-grams leave over.


@dataclasses.dataclass(frozen=True)
class Tables:
    levels: Sequence[Level]  # From the unigrams, which are all the tokens of the vocabulary.

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        orders = range(1, len(arrays) // len(Level._fields) + 1)
        return cls([Level(*(arrays[f"{name}_{n}"] for name in Level._fields)) for n in orders])

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{name}_{n}": array
            for n, level in enumerate(self.levels, 1)
            for name, array in level._asdict().items()
        }

    @property
    def size(self) -> int:
        """Of the vocabulary."""
        return len(self.levels[0].keys)

    def find(self, level: Level, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The index of each context with its token. An absent context has a negative key."""
        keys = contexts.astype(np.int64) * self.size + tokens
        if not len(level.keys):
            return np.full(len(keys), ABSENT)
        places = np.searchsorted(level.keys, keys)
        return np.where(level.keys.take(places, mode="clip") == keys, places, ABSENT)

    def contexts(self, tokens: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """(levels, tokens): those that end with each token, in texts that begin at `starts`."""
        contexts = np.zeros((len(self.levels), len(tokens)), np.int64)
        for length, level in enumerate(self.levels[:-1], 1):
            before = np.roll(contexts[length - 1], 1)
            before[starts] = ABSENT if length > 1 else 0
            contexts[length] = self.find(level, before, tokens)
        return contexts

    def probabilities(self, contexts: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of each target, after its column of `contexts`."""
        chances = np.full(len(targets), 1 / self.size)
        for level, of_level in zip(self.levels, contexts, strict=True):
            is_known, ngrams = of_level != ABSENT, self.find(level, of_level, targets)
            chances[is_known] *= level.backoffs[of_level[is_known]]
            chances[ngrams != ABSENT] += level.shares[ngrams[ngrams != ABSENT]]
        return chances

    def class_probabilities(self, contexts: np.ndarray, is_member: np.ndarray) -> np.ndarray:
        """After each column of `contexts`, that of any of the tokens that `is_member` marks."""
        chances = np.full(contexts.shape[1], is_member.mean())
        for level, of_level in zip(self.levels, contexts, strict=True):
            is_known = of_level != ABSENT
            distinct, which = np.unique(of_level[is_known], return_inverse=True)
            owners, ngrams = self._after(level, distinct)
            shares = level.shares[ngrams] * is_member[level.keys[ngrams] % self.size]
            chances[is_known] *= level.backoffs[distinct][which]
            chances[is_known] += np.bincount(owners, shares, len(distinct))[which]
        return chances

    def distribution(self, contexts: np.ndarray) -> np.ndarray:
        """That of every token, after one column of `contexts`."""
        chances = np.full(self.size, 1 / self.size)
        for level, context in zip(self.levels, contexts, strict=True):
            if context != ABSENT:
                _, ngrams = self._after(level, np.array([context]))
                chances *= level.backoffs[context]
                chances[level.keys[ngrams] % self.size] += level.shares[ngrams]
        return chances

    def _after(self, level: Level, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All n-grams that continue `contexts`: which of those each continues, and its index."""
        firsts, stops = np.searchsorted(level.keys, np.stack([contexts, contexts + 1]) * self.size)
        owners = np.repeat(np.arange(len(contexts)), stops - firsts)
        return owners, np.arange(len(owners)) + (stops - np.cumsum(stops - firsts))[owners]
