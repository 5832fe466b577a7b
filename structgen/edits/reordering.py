"""Reordering each sentence's words, after Kallini et al. (2024)."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from structgen.edits.edit import Change, Context, Edit, Editor, check_count
from structgen.trees import Batch

_Reorder = Callable[[list[str]], list[str]]


@dataclasses.dataclass(frozen=True)
class Reordering(Edit):
    reorders = True

    @abc.abstractmethod
    def _reorder(self, context: Context) -> _Reorder: ...

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        reorder = self._reorder(context)

        def change(batch: Batch) -> Change:
            sentences = enumerate(map(str.split, batch.texts))
            return Change(
                rewritten={
                    index: " ".join(reordered)
                    for index, words in sentences
                    if (reordered := reorder(words)) != words
                }
            )

        return change


@dataclasses.dataclass(frozen=True)
class Reverse(Reordering):
    verb = usage = "reverse"

    def _reorder(self, context: Context) -> _Reorder:
        return lambda words: words[::-1]


@dataclasses.dataclass(frozen=True)
class EvenOdd(Reordering):
    verb = usage = "even-odd"

    def _reorder(self, context: Context) -> _Reorder:
        return lambda words: words[::2] + words[1::2]


@dataclasses.dataclass(frozen=True)
class Shuffle(Reordering):
    """Shuffles each run of `window` words: anew, or if fixed, in one way for each length."""

    verb, usage = "shuffle", "shuffle [fixed] [window=N]"

    is_fixed: bool = False
    _: dataclasses.KW_ONLY
    window: int | None = None

    def __post_init__(self) -> None:
        check_count("window", self.window, 2)

    @classmethod
    def of(cls, argument: str, **options: Any) -> Self:
        return cls(True, **options) if argument == "fixed" else super().of(argument, **options)

    @property
    def argument(self) -> str:
        return "fixed" if self.is_fixed else ""

    def _reorder(self, context: Context) -> _Reorder:
        window, random = self.window, context.random()

        def fresh_order(length: int) -> Sequence[int]:
            keys = [place // (window or length) + random() for place in range(length)]
            return sorted(range(length), key=keys.__getitem__)

        @functools.cache
        def fixed_order(length: int) -> Sequence[int]:
            size = window or length
            return [
                start + place
                for start in range(0, length, size)
                for place in _permutation(min(size, length - start), context)
            ]

        order = fixed_order if self.is_fixed else fresh_order
        return lambda words: [words[place] for place in order(len(words))]


def _permutation(length: int, context: Context) -> list[int]:
    """Never the order as it was, or one seed in six would leave windows of three unshuffled."""
    random = context.random(f"length {length}")
    order = unmoved = list(range(length))
    while length > 1 and order == unmoved:
        order = sorted(unmoved, key=lambda _: random())
    return order
