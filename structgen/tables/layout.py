"""The columns of a table, and whether each of its rows fits them."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator

from structgen.errors import InputError
from structgen.tables import columns as naming
from structgen.tables import margins
from structgen.tables.columns import Positions
from structgen.tables.delimited import PUNCTUATION
from structgen.tables.rows import Row, Sheet

_CUT_NUMBER = re.compile(r"\d,(\d+$|\d{3} )")


@dataclasses.dataclass(frozen=True)
class TableLayout:
    sheet: Sheet
    header: Row | None
    start: int  # The line of the header, or else of the first row.
    width: int
    positions: Positions
    required: int  # The cells from the first to the last one that a row cannot do without.

    @property
    def titles(self) -> list[Row]:
        return [row for row in self.sheet.head if row.line < self.start]

    @property
    def room(self) -> int:
        """With the columns at the end whose cell in the header is empty. They may hold notes."""
        return len(self.header.cells) if self.header else self.width

    def place(self, row: Row) -> str:
        return f"{self.sheet.name}:{row.line}"

    def rows(self, leave_out: Callable[[Row], None], *, has_notes: bool = False) -> Iterator[Row]:
        """The rows of data, each at least as wide as the table. Footnotes go to `leave_out`.

        With `has_notes`, any row of one cell is a note.
        """
        rows = self.unchecked_rows()
        if has_notes:
            rows = (row for row in rows if row.filled > 1 or row.has_broken_quotes)
        elif self.width > 1:
            rows = margins.without_footnotes(self.sheet, rows, self.width, leave_out)
        rows = map(self._checked, rows)
        if self.sheet.separator in PUNCTUATION:
            rows = self._unshifted(rows)
        return (
            row if len(row.cells) == self.width else row.fitted(max(row.width, self.width))
            for row in rows
        )

    def unchecked_rows(self) -> Iterator[Row]:
        """The rows of data as they are, for a caller that can do without those that do not fit."""
        rows = self.sheet.rows(self.start)
        if not self.header:
            return rows
        return itertools.filterfalse(self._repeats_header, itertools.islice(rows, 1, None))

    def _checked(self, row: Row) -> Row:
        if row.has_broken_quotes:
            raise InputError(
                f"{self.place(row)}: broken quotes. Put the whole text in double quotes, and write"
                ' each of its own as "".'
            )
        count = len(row.cells)
        if count < self.required or (count > self.room and row.width > self.room):
            raise self._misfit(row)
        if count > self.width and row.width > self.width and self._may_have_moved(row):
            raise InputError(
                f"{self.place(row)}: {row.cells[row.width - 1][:40]!r} stands under no name, and"
                " may be a note or a cell that was pushed out of place. Put each text in its own"
                " column, or give the last column a name."
            )
        return row

    def _may_have_moved(self, row: Row) -> bool:
        """By a comma in a sentence or a number, or by an empty cell at its start."""
        if row.continuations:
            return True
        if self.sheet.separator == "," and _CUT_NUMBER.search(",".join(row.cells[: row.width])):
            return True
        body = (other for other in self.sheet.head if other.line >= self.start)
        others = (other for other in body if other.line != row.line)
        return not row.cells[0] and all(other.cells[0] for other in others)

    def _repeats_header(self, row: Row) -> bool:
        """Files that were joined end to end have their header again."""
        assert self.header
        if self.width == 1 or len(row.cells[0]) > len(self.header.cells[0]) + 20:
            return False
        names = self.header.cells[: self.width]
        if row.cells[0].casefold() not in map(str.casefold, names) or row.width != self.width:
            return False
        keys = list(map(naming.column_key, names))
        again = list(map(naming.column_key, row.cells[: row.width]))
        if again != keys and sorted(again) == sorted(keys):
            raise InputError(
                f"{self.place(row)}: is a second header, with its columns in another order. Split"
                " the file there."
            )
        return again == keys

    def _unshifted(self, rows: Iterator[Row]) -> Iterator[Row]:
        """A comma without quotes moves the rest of its row into columns that may be left empty."""
        is_spaced = bool(self.header and self.header.continuations)
        has_spare_columns = self.header is not None and self.required < self.width
        wanted = set(self.positions.values())
        first = uneven = reaching = None
        for row in rows:
            if row.continuations and has_spare_columns and not is_spaced:
                for index in row.continuations:
                    if index - 1 in wanted and self.required < row.width <= self.width:
                        raise self._cut(row, index)
            first = first or row
            if not uneven and len(row.cells) != len(first.cells):
                uneven = row
            if not reaching and row.width > self.required:
                reaching = row
            if uneven and reaching:
                raise self._misfit(first if len(uneven.cells) == self.room else uneven)
            yield row

    def _cut(self, row: Row, index: int) -> InputError:
        separator = self.sheet.separator
        text = f"{row.cells[index - 1][-40:]}{separator} {row.cells[index][:40]}"
        return InputError(
            f"{self.place(row)}: {text!r} may be one cell or two. If it is one, put it in double"
            f" quotes, and give the row all {self.width} cells. If two, take out the space after"
            f" {separator!r}."
        )

    def _misfit(self, row: Row) -> InputError:
        holds = f"{self.sheet.separator!r} or a line break"
        quoting = f", and put a text that holds {holds} in double quotes"
        count = max(row.width, 1) if self.sheet.title else len(row.cells)
        return InputError(
            f"{self.place(row)}: has {count} {'cell' if count == 1 else 'cells'}, and the"
            f" {'header' if self.header else 'table'} {self.room}. Give every row one cell for"
            f" each column{quoting if self.sheet.separator else ''}."
        )
