"""Which rows of a table of words make up each text, and in what order."""

import collections
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from structgen.errors import InputError
from structgen.eval.stimuli import columns as known
from structgen.eval.stimuli.columns import Columns, Indices, as_count

_MOST_CONDITIONS = 4  # Of one item, in a column whose name does not say that it holds conditions.

# For each word of a text, its rows. There are several if each reader has one.
Slots = list[list[int]]


class Grouping(NamedTuple):
    item: Indices  # The columns that tell one text from another.
    position: Indices  # Those that order its words. With none, the file does.
    texts: list[Slots]


class _Misfit(Exception):
    """The rows do not make whole texts in one way of grouping them."""


class _Gap(_Misfit):
    pass


def group(columns: Columns, word: int) -> Grouping:
    """Tries the groupings that the header allows, and takes the first that gives whole texts."""
    rows = _Rows(columns, word)
    misfits = []
    for position in rows.positions():
        for item in rows.items(position):
            try:
                return rows.checked(Grouping(item, position, rows.texts(item, position)))
            except _Misfit as misfit:
                misfits.append((misfit, item, position))
    misfit, item, position = misfits[0]
    raise InputError(f"{misfit} {rows.remedy(misfit, item, position)}")


class _Rows:
    def __init__(self, columns: Columns, word: int) -> None:
        self.columns, self.word, self.words = columns, word, columns.cells[word]
        self.others = [column for column in range(columns.table.width) if column != word]
        self.readers = columns.named(known.READER)
        self.is_item_given = columns.given("item") is not None

    def positions(self) -> list[Indices]:
        if (given := self.columns.given("position")) is not None:
            return [given]
        named = (column for column in self.columns.named(known.POSITION) if column != self.word)
        return [(column,) for column in named if not self.columns.with_text([column])] or [()]

    def items(self, position: Indices) -> list[Indices]:
        if (given := self.columns.given("item")) is not None:
            return [given]

        def named(keys: Sequence[str]) -> Indices:
            return tuple(c for c in self.columns.named(keys) if c not in (self.word, *position))

        item = named(known.ITEM) + named(known.CONDITION)
        # Within an item, a sentence's number may stand for a condition or for the next sentence.
        finer = item if named(known.ITEM) else item + named(known.SENTENCE_NUMBER)
        if not position:
            return [finer + self.readers]
        return list(dict.fromkeys([item, finer, finer + self.readers]))

    def texts(self, item: Indices, position: Indices) -> list[Slots]:
        labels = self._labels(item)
        if not position:
            return self._in_file_order(item, labels)
        counts = list(zip(*map(self._counts, position), strict=True))
        if not item and not self.is_item_given and _restarts_in_order(counts):
            labels = list(itertools.accumulate(count == counts[0] for count in counts))
        by_text: dict[Hashable, dict[Indices, list[int]]] = collections.defaultdict(dict)
        for row, (label, count) in enumerate(zip(labels, counts, strict=True)):
            slot = by_text[label].setdefault(count, [])
            if slot and self.words[slot[0]] != self.words[row]:
                raise _Misfit(
                    f"{self.columns.place(row)}: {self.words[row]!r} has the same"
                    f" {self.columns.shown((*item, *position))} as {self.words[slot[0]]!r} on line"
                    f" {self.columns.table.rows[slot[0]].line}."
                )
            slot.append(row)
        start = min(1, *(count[-1] for count in counts))
        for slots in by_text.values():
            self._check_gaps(slots, position, start)
        return [[slots[count] for count in sorted(slots)] for slots in by_text.values()]

    def checked(self, grouping: Grouping) -> Grouping:
        """Refuses texts that a column of an unknown name would part, or put in another order."""
        item, position, texts = grouping
        unused = [column for column in self.others if column not in (*item, *position)]
        if not position and self.columns.given("position") is None:
            for column in unused:
                if (ordered := self._tried(item, (column,))) and ordered != texts:
                    raise self._doubt(column, "give the order of the words", "position", (), item)
        if self.is_item_given:
            return grouping
        if not (item or position):
            raise InputError(
                f"{self.columns.table.name}: no column says which words make up a text. Add one"
                f" called item. If they are all one text, give {self._option(item=())}. To score"
                f" each word alone, give --columns sentence={self.word + 1}."
            )
        for slots, column in itertools.product(texts, unused):
            if (self._hides_gap if position else self._parts_text)(slots, column):
                raise self._doubt(column, "tell one text from another", "item", item, item)
        return grouping

    def remedy(self, misfit: _Misfit, item: Indices, position: Indices) -> str:
        """Only a `--columns` that has been tried, and that gives whole texts, is spelt out."""
        repair = "Add the rows that are missing" if isinstance(misfit, _Gap) else "Correct the row"
        if whole := list(itertools.islice(self._others(item, position), 2)):
            options = (
                f"{self._option(item=keys, position=order)} (texts: {len(texts):,})"
                for keys, order, texts in whole
            )
            return f"{repair}, or group and order the words with {' or '.join(options)}."
        for keys in (item, item + self.readers):
            if isinstance(misfit, _Gap) and self._ascends(keys, position):
                option = self._option(item=keys, position=())
                return f"{repair}. If no word is, take the order of the file with {option}."
        return f"{repair}, or name other columns with --columns item=A+B,position=C."

    def _others(self, item: Indices, position: Indices) -> Iterator[Grouping]:
        """The groupings that one more column, or another, makes whole."""
        for column in self.others:
            if column in (*item, *position):
                continue
            finer = [((*item, column), position), (item, (column, *position))] if position else []
            for keys, order in (*finer, (item, (column,))):
                if texts := self._tried(keys, order):
                    yield Grouping(keys, order, texts)

    def _ascends(self, item: Indices, position: Indices) -> bool:
        """Whether the file has each text's rows together, and in the order of their positions."""
        counts, texts = list(zip(*map(self._counts, position), strict=True)), self._tried(item, ())
        steps = (step for slots in texts or () for step in itertools.pairwise(slots))
        return bool(texts) and all(
            counts[earlier] < counts[later] for (earlier,), (later,) in steps
        )

    def _tried(self, item: Indices, position: Indices) -> list[Slots] | None:
        try:
            return self.texts(item, position)
        except _Misfit:
            return None

    def _labels(self, item: Indices) -> Sequence[Hashable]:
        of_item = [self.columns.cells[column] for column in item]
        for column, cells in zip(item, of_item, strict=True):
            if self.columns.keys[column] in known.ITEM and "" in cells:
                raise _Misfit(
                    f"{self.columns.place(cells.index(''))}: {self.columns.shown([column])} is"
                    " empty, so this word is of no text."
                )
        return list(zip(*of_item, strict=True)) if item else [()] * len(self.words)

    def _counts(self, column: int) -> Iterator[int]:
        for row, cell in enumerate(self.columns.cells[column]):
            if (count := as_count(cell)) is None:
                raise _Misfit(
                    f"{self.columns.place(row)}: {self.columns.shown([column])} is {cell[:40]!r},"
                    " which is no position."
                )
            yield count

    def _in_file_order(self, item: Indices, labels: Sequence[Hashable]) -> list[Slots]:
        texts: dict[Hashable, Slots] = {}
        for label, run in itertools.groupby(range(len(labels)), labels.__getitem__):
            rows = list(run)
            if label in texts:
                raise _Misfit(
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
                raise _Gap(
                    f"{self.columns.place(row)}: {self.words[row]!r} has"
                    f" {self.columns.shown(position[-1:])} {count[-1]}, but its text has no word at"
                    f" {count[-1] - 1}, so the model would lack part of its context."
                )
            before = count

    def _parts_text(self, slots: Slots, column: int) -> bool:
        """Whether the column changes only between stretches of words, as a condition would."""
        values = (self.columns.cells[column][row] for (row,) in slots)
        lengths = [len(list(run)) for _, run in itertools.groupby(values)]
        return len(lengths) > 1 and min(lengths) > 1

    def _hides_gap(self, slots: Slots, column: int) -> bool:
        """Whether the column may name a condition that lacks a word, which another would lend."""
        if column in self.readers or all(len(a) >= len(b) for a, b in itertools.pairwise(slots)):
            return False
        cells, filled = self.columns.cells[column], collections.defaultdict(set)
        for at, slot in enumerate(slots):
            for row in slot:
                filled[cells[row]].add(at)
            if len(filled) > _MOST_CONDITIONS:
                return False
        if self.readers:
            readers = self.columns.cells[self.readers[0]]
            seen = {(readers[row], cells[row]) for slot in slots for row in slot}
            if len(seen) > len({reader for reader, _ in seen}):
                return False
        return any(len(slots) <= 2 * len(at) and len(at) <= max(at) for at in filled.values())

    def _doubt(self, column: int, may: str, role: str, used: Indices, item: Indices) -> InputError:
        options = [self._option(**{"item": item, role: each}) for each in ((*used, column), used)]
        return InputError(
            f"{self.columns.table.name}: {self.columns.shown([column])} may {may}. If it does, give"
            f" {options[0]}. If not, give {options[1]}."
        )

    def _option(self, **roles: Indices) -> str:
        return self.columns.option(word=[self.word], **roles)


def _restarts_in_order(counts: Sequence[Indices]) -> bool:
    """Whether each row has the next position, or the first one again."""
    steps = itertools.pairwise(counts)
    return all(later in (counts[0], (earlier[-1] + 1,)) for earlier, later in steps)
