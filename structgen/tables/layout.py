"""Which row of a table is its header, and whether each row below fits it."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from structgen.errors import InputError
from structgen.tables import columns as naming
from structgen.tables.columns import Choice, Column, Positions
from structgen.tables.delimited import PUNCTUATION
from structgen.tables.rows import Row, Sheet
from structgen.tables.sheets import the_only

_SENTENCE_WORDS = 4


@dataclasses.dataclass(frozen=True)
class Layout:
    sheet: Sheet
    header: Row | None
    width: int
    positions: Positions
    required: int  # The cells from the first to the last one that a row cannot do without.

    @property
    def titles(self) -> list[Row]:
        """The rows above the header."""
        return [row for row in self.sheet.head if self.header and row.line < self.header.line]

    def place(self, row: Row) -> str:
        return f"{self.sheet.name}:{row.line}"

    def rows(self, *, has_notes: bool = False) -> Iterator[Row]:
        """The rows of data, each as wide as the table. A note is a row with one cell."""
        rows = self.sheet.rows(self.header.line if self.header else first_line(self.sheet))
        if self.header:
            rows = itertools.filterfalse(self._repeats_header, itertools.islice(rows, 1, None))
        if has_notes:
            rows = (row for row in rows if row.filled > 1)
        if self.sheet.separator in PUNCTUATION:
            rows = self._unshifted(rows)
        for row in rows:
            count = len(row.cells)
            if count < self.required or (count > self.width and row.width > self.width):
                raise self._misfit(row)
            if count != self.width:
                row = Row(row.line, [*row.cells, *[""] * self.width][: self.width])  # noqa: PLW2901
            yield row

    def _repeats_header(self, row: Row) -> bool:
        """Files that were joined end to end have their header again."""
        assert self.header
        if self.width == 1 or len(row.cells[0]) > len(self.header.cells[0]) + 20:
            return False
        names = self.header.cells[: self.width]
        if row.cells[0].casefold() not in map(str.casefold, names) or row.width != self.width:
            return False
        keys, again = (
            [*map(naming.column_key, cells)] for cells in (names, row.cells[: row.width])
        )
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
                raise self._misfit(first if len(uneven.cells) == self.width else uneven)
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
            f" {'header' if self.header else 'table'} {self.width}. Give every row one cell for"
            f" each column{quoting if self.sheet.separator else ''}."
        )


def first_line(sheet: Sheet) -> int:
    """Past the line with which Excel is told the separator."""
    first = sheet.head[0]
    is_hint = first.filled == 1 and first.cells[0].lower() in ("sep=", "sep=\t")
    return sheet.head[1].line if is_hint and len(sheet.head) > 1 else first.line


def find_layout(
    sheets: Sequence[Sheet], columns: Sequence[Column], chosen: Choice
) -> Layout | None:
    """The layout whose header names every column that is required or chosen, if there is one."""
    headers = [(sheet, row) for sheet in sheets if (row := _header(sheet, columns, chosen))]
    if not headers:
        return None
    if sheets[0].title is not None:
        the_only([sheet for sheet, _ in headers])

    def merit(candidate: tuple[Sheet, Row]) -> tuple[int, int, bool]:
        sheet, row = candidate
        # A single column's commas are often left unquoted.
        return len(naming.matches(row.cells, columns, chosen)), row.filled, not sheet.separator

    return with_header(*max(headers, key=merit), columns, chosen)


def with_header(sheet: Sheet, header: Row, columns: Sequence[Column], chosen: Choice) -> Layout:
    place = f"{sheet.name}:{header.line}"
    positions = naming.positions(header.cells[: header.width], columns, chosen, place)
    required = [positions[column.name] for column in columns if column.required]
    reach = max(required or positions.values(), default=0) + 1
    layout = Layout(sheet, header, header.width, positions, reach)
    for row in layout.titles if len(required) > 1 else ():
        cells = row.cells[:reach]
        if len(cells) == reach and all(_is_sentence(cells[index]) for index in required):
            raise InputError(
                f"{layout.place(row)}: looks like a row of the table, but the header is on line"
                f" {header.line}. Put the header first."
            )
    return layout


def _header(sheet: Sheet, columns: Sequence[Column], chosen: Choice) -> Row | None:
    """It may stand under titles. One may be the word "Text", and so may a cell of the data."""
    needed = {column.name for column in columns if column.required} | set(chosen)
    needed -= set(naming.numbered(chosen))
    header, widest_above = None, 0
    for row in sheet.head:
        named = naming.matches(row.cells, columns, chosen)
        if named and needed <= named.keys():
            is_under_titles = widest_above < max(row.filled, 2) or len(named) > 1
            is_better = not header or (row.filled > header.filled and naming.are_names(row.cells))
            if is_under_titles and is_better:
                header = row
        if not row.cells[0].startswith("#"):
            widest_above = max(widest_above, row.filled)
    return header


def _is_sentence(cell: str) -> bool:
    return cell.endswith((".", "?", "!", "。")) or len(cell.split()) >= _SENTENCE_WORDS
