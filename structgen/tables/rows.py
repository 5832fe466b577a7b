"""What every kind of file is turned into: sheets, which are rows of cells."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

HEAD_ROWS = 50  # A header stands among these.


class Row(NamedTuple):
    line: int  # Where it starts, from 1.
    cells: list[str]  # Without the space around them.
    # The cells that follow a bare separator and a space, as the rest of a sentence would.
    continuations: tuple[int, ...] = ()
    has_broken_quotes: bool = False  # Its one cell is then the whole line.
    breaks: int = 0  # The further lines that it takes up in a file of text.
    is_quoted: bool = False  # Whether it starts and ends with a quotation mark. Only in a `head`.
    converted: tuple[int, ...] = ()  # What a spreadsheet made a date, a fraction or TRUE or FALSE.

    @property
    def width(self) -> int:
        """Up to its last cell that is not empty."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def text(self) -> str:
        return " ".join(filter(None, self.cells))

    def is_apart_from(self, above: "Row") -> bool:
        """Whether a blank row stands between the two."""
        return self.line > above.line + above.breaks + 1

    def fitted(self, width: int) -> "Row":
        """Cut or padded to that many cells."""
        return self._replace(cells=(self.cells + [""] * width)[:width])


class Sheet(Protocol):
    """One way to read a file as rows: a sheet of a workbook, or text with one separator."""

    @property
    def name(self) -> str:
        """The file's."""

    @property
    def title(self) -> str | None:
        """Only the sheets of a workbook have one."""

    @property
    def separator(self) -> str | None:
        """None in a workbook, and in a single column of text."""

    @property
    def head(self) -> list[Row]:
        """The first rows that are not blank. Nothing in them is an error."""

    def rows(self, start: int) -> Iterator[Row]:
        """The rows that are not blank, from the one on line `start`."""
