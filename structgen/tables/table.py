"""A table of items, which is read whole into memory."""

import dataclasses
import io
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from structgen import files
from structgen.errors import InputError
from structgen.settings import limits
from structgen.tables.columns import Choice, Column, Positions
from structgen.tables.headers import layout_of
from structgen.tables.layout import TableLayout
from structgen.tables.rows import Row
from structgen.tables.sheets import likeliest, sheets_of

logger = logging.getLogger(__name__)

_TABLE_NAME = re.compile(r".*\.[ct]sv(\.\w+)?", re.IGNORECASE)
_SPREADSHEET_ERRORS = frozenset({"#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"})


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    header: Row | None
    width: int
    positions: Positions
    rows: list[Row]  # Each has `width` cells.
    separator: str | None

    def cell(self, row: Row, column: str) -> str:
        """Empty if the table lacks that column."""
        return row.cells[self.positions[column]] if column in self.positions else ""

    def place(self, row: Row) -> str:
        return f"{self.name}:{row.line}"

    def check_as_typed(self, index: int) -> None:
        """For a column of words. A spreadsheet keeps no trace of how true or 50% was typed."""
        for row in self.rows:
            if index in row.converted:
                raise InputError(
                    f"{self.place(row)}: the spreadsheet has made {row.cells[index]} of what was"
                    " typed there. Type it again after an apostrophe, which keeps it text."
                )


def read(
    path: files.PathLike,
    columns: Sequence[Column],
    chosen: Choice | None = None,
    *,
    needs_header: bool = True,
    has_notes: bool = False,
    remedy: str = "Name them with --columns, or in a header.",
    content: bytes | None = None,
) -> Table:
    """The table in `path`, and where it has `columns`. It may have no rows.

    A column is found by its name in the header or through `chosen`, and never by its place.
    Without `needs_header`, a table may lack both, and its caller must then judge by the content.
    With `has_notes`, rows of one cell are left out. `remedy` ends the error for a missing column.
    A caller that has read the file already gives its `content`, as a pipe can be read only once.
    """
    name, chosen = os.fspath(path), chosen or {}
    stored = content_of(path) if content is None else content
    sheets = sheets_of(name, lambda: io.BytesIO(stored))
    if not any(sheet.head for sheet in sheets):
        return Table(name, None, 0, {}, [], None)
    layout = layout_of(sheets, columns, chosen, needs_header=needs_header, remedy=remedy)
    left_out = layout.titles
    rows = list(_checked(layout.rows(left_out.append, has_notes=has_notes), layout))
    if left_out:
        numbers = ", ".join(str(row.line) for row in left_out)
        logger.info(f"{name}: leaving out the titles and footnotes on these lines: {numbers}.")
    width = max((len(row.cells) for row in rows), default=layout.width)
    rows = [row if len(row.cells) == width else row.fitted(width) for row in rows]
    header = layout.header and layout.header.fitted(width)
    return Table(name, header, width, layout.positions, rows, layout.sheet.separator)


def from_spaced(name: str, lines: Iterable[tuple[int, str]]) -> Table:
    """Bare cells that spaces part, as in the Dundee corpus. The caller tells it from prose."""
    header, *rows = (Row(number, text.split()) for number, text in lines)
    for row in rows:
        if len(row.cells) != len(header.cells):
            raise InputError(
                f"{name}:{row.line}: spaces part it into {len(row.cells)} cells, and the header"
                f" into {len(header.cells)}. Put tabs between the columns."
            )
    return Table(name, header, len(header.cells), {}, rows, " ")


def is_table(path: files.PathLike) -> bool:
    """Whether the file is a spreadsheet, is named as a table, or has several cells in its lines."""
    if _TABLE_NAME.fullmatch(name := os.fspath(path)):
        return True
    sheets = sheets_of(name, lambda: files.open_bytes(path))
    return not sheets or sheets[0].title is not None or likeliest(sheets).separator is not None


def content_of(path: files.PathLike) -> bytes:
    """The whole of a file of items, decompressed."""
    with files.open_bytes(path) as stream:
        try:
            content = stream.read(limits.ITEM_FILE.most + 1)
        except files.DAMAGED_STREAM_ERRORS as error:
            raise InputError(f"{path}: damaged or cut short ({error}). Get a whole copy.") from None
    if len(content) > limits.ITEM_FILE.most:
        raise limits.ITEM_FILE.exceeded(os.fspath(path), "the file")
    return content


def _checked(rows: Iterable[Row], layout: TableLayout) -> Iterator[Row]:
    for row in rows:
        if row.line > limits.ITEMS.most:
            raise limits.ITEMS.exceeded(layout.place(row), "the file")
        if sum(map(len, row.cells)) > limits.ITEM_LENGTH.most:
            raise limits.ITEM_LENGTH.exceeded(layout.place(row), "the line")
        if not _SPREADSHEET_ERRORS.isdisjoint(row.cells):
            for index in layout.positions.values() or range(layout.width):
                if (cell := row.cells[index]) in _SPREADSHEET_ERRORS:
                    raise InputError(
                        f"{layout.place(row)}: {cell} is a spreadsheet's error, and what was typed"
                        " there is lost. Type it again."
                    )
        yield row
