"""The rows of a table of words as texts, given the columns that part and order them."""

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Sequence

from structgen.eval.stimuli import columns as known
from structgen.eval.stimuli.columns import Columns, Indices, as_count

# For each word of a text, its rows. There are several if each reader has one.
Slots = list[list[int]]


class Misfit(Exception):
    """The rows do not make whole texts in one way of grouping them."""


class Gap(Misfit):
    pass


@dataclasses.dataclass(frozen=True)
class Assembler:
    columns: Columns
    word: int

    def texts(self, item: Indices, position: Indices) -> list[Slots]:
        """`item` tells one text from another. Without a `position`, the file gives the order."""
        labels = self.labels(item)
        if not position:
            return self._in_file_order(item, labels)
        counts = list(zip(*map(self._counts, position), strict=True))
        is_labelled = item or "item" in self.columns.chosen or self.columns.named(known.LABELS)
        if not is_labelled and _restarts_in_order(counts):
            labels = list(itertools.accumulate(count == counts[0] for count in counts))
        words = self.columns.cells[self.word]
        by_text: dict[Hashable, dict[Indices, list[int]]] = collections.defaultdict(dict)
        for row, (label, count) in enumerate(zip(labels, counts, strict=True)):
            slot = by_text[label].setdefault(count, [])
            if slot and words[slot[0]] != words[row]:
                raise Misfit(
                    f"{self.columns.place(row)}: {words[row]!r} has the same"
                    f" {self.columns.shown((*item, *position))} as {words[slot[0]]!r} on line"
                    f" {self.columns.table.rows[slot[0]].line}."
                )
            slot.append(row)
        start = min(1, *(count[-1] for count in counts))
        for slots in by_text.values():
            self._check_gaps(slots, position, start)
        return [[slots[count] for count in sorted(slots)] for slots in by_text.values()]

    def attempt(self, item: Indices, position: Indices) -> list[Slots]:
        """Like `texts`, but there are none where the rows do not fit."""
        try:
            return self.texts(item, position)
        except Misfit:
            return []

    def labels(self, item: Indices) -> Sequence[Hashable]:
        of_item = [self.columns.cells[column] for column in item]
        for column, cells in zip(item, of_item, strict=True):
            if self.columns.keys[column] in known.ITEM and "" in cells:
                raise Misfit(
                    f"{self.columns.place(cells.index(''))}: {self.columns.shown([column])} is"
                    " empty, so this word is of no text."
                )
            if (row := _below_merged(cells)) is not None:
                raise Misfit(
                    f"{self.columns.place(row)}: {self.columns.shown([column])} is empty, and may"
                    " be that of the row above, as in a merged cell."
                )
        return list(zip(*of_item, strict=True)) if item else [()] * len(self.columns.table.rows)

    def _counts(self, column: int) -> Iterator[int]:
        for row, cell in enumerate(self.columns.cells[column]):
            if (count := as_count(cell)) is None:
                raise Misfit(
                    f"{self.columns.place(row)}: {self.columns.shown([column])} is {cell[:40]!r},"
                    " which is no position."
                )
            yield count

    def _in_file_order(self, item: Indices, labels: Sequence[Hashable]) -> list[Slots]:
        texts: dict[Hashable, Slots] = {}
        for label, run in itertools.groupby(range(len(labels)), labels.__getitem__):
            rows = list(run)
            if label in texts:
                raise Misfit(
                    f"{self.columns.place(rows[0])}: has the same {self.columns.shown(item)} as"
                    " rows further up, and no column gives the order of the words."
                )
            texts[label] = [[row] for row in rows]
        return list(texts.values())

    def _check_gaps(self, slots: dict[Indices, list[int]], position: Indices, start: int) -> None:
        """The last of the columns counts by ones, and may start again where another changes."""
        before: Indices | None = None
        for count in sorted(slots):
            expected = start if before is None else before[-1] + 1
            starts_again = before and before[:-1] != count[:-1] and count[-1] == start
            if count[-1] != expected and not starts_again:
                row = slots[count][0]
                raise Gap(
                    f"{self.columns.place(row)}: {self.columns.cells[self.word][row]!r} has"
                    f" {self.columns.shown(position[-1:])} {count[-1]}, but its text has no word at"
                    f" {count[-1] - 1}, so the model would lack part of its context."
                )
            before = count


def _below_merged(cells: Sequence[str]) -> int | None:
    """The first empty cell under a label, if no label stands on two rows running."""
    steps = list(itertools.pairwise(cells))
    if any(above and above == below for above, below in steps):
        return None
    return next((row for row, (above, below) in enumerate(steps, 1) if above and not below), None)


def _restarts_in_order(counts: Sequence[Indices]) -> bool:
    """Whether each row has the next position, or the first one again."""
    steps = itertools.pairwise(counts)
    return all(later in (counts[0], (earlier[-1] + 1,)) for earlier, later in steps)
