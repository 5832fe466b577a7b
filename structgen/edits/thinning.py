"""Removing a number of words, in whole sentences that are chosen at random."""

import abc
import bisect
import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterable

from structgen.edits.choosing import Chooser
from structgen.edits.edit import Change, Context, Edit, Editor, check_count
from structgen.errors import InputError
from structgen.trees import Batch

_EXCHANGES = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Thinning(Edit):
    words: int

    def __post_init__(self) -> None:
        check_count("words", self.words, 0)

    @abc.abstractmethod
    def _to_drop(self, held: int) -> int: ...

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        available = Counter(size for batch in corpus for size in batch.words.tolist())
        words = self._to_drop(_words(available))
        wanted = _adding_up_to(words, available, context.random("sizes"))
        chooser = Chooser(wanted, available, context.random())
        return lambda batch: Change(keep=~chooser.choose(batch.words))


@dataclasses.dataclass(frozen=True)
class DropRandom(Thinning):
    """A filter's control."""

    verb, usage = "drop-random", "drop-random words=N"

    def _to_drop(self, held: int) -> int:
        if self.words > held:
            raise InputError(f"the corpus has only {held:,} words. Drop fewer.")
        return self.words


@dataclasses.dataclass(frozen=True)
class KeepRandom(Thinning):
    """Cuts a corpus down to a size, after the edits that change its size."""

    verb, usage = "keep-random", "keep-random words=N"

    is_neutral = True

    def _to_drop(self, held: int) -> int:
        return max(held - self.words, 0)


def _adding_up_to(words: int, available: Counter[int], random: Callable[[], float]) -> Counter[int]:
    """The same share of the sentences of each size, give or take the few that make it exact."""
    share = words / _words(available)
    taken = Counter({size: int(share * available[size] + random()) for size in sorted(available)})
    nearest = taken.copy()
    for _ in range(_EXCHANGES):
        if not (lacking := words - _words(taken)):
            return taken
        if abs(lacking) < abs(words - _words(nearest)):
            nearest = taken.copy()
        pool, step = (available - taken, 1) if lacking > 0 else (taken, -1)
        taken[abs(lacking) if pool[abs(lacking)] else _random_size(pool, random)] += step
    return nearest


def _random_size(sentences: Counter[int], random: Callable[[], float]) -> int:
    sizes = sorted(sentences)
    ends = list(itertools.accumulate(sentences[size] for size in sizes))
    return sizes[bisect.bisect(ends, random() * ends[-1])]


def _words(sentences: Counter[int]) -> int:
    return sum(size * count for size, count in sentences.items())
