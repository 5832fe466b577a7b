"""Lines of text as rows of cells."""

import csv
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from structgen import files
from structgen.errors import InputError
from structgen.tables.rows import HEAD_ROWS, Row

# In the order of how seldom a sentence holds one. None reads each line as one cell.
SEPARATORS = ("\t", "|", ";", ",", None)
PUNCTUATION = (";", ",")

_NO_SEPARATOR = "\x1f"  # The csv module needs one.
_HEAD_CHARACTERS = 100_000
_QUOTED = re.compile(r'"[^"]*"')
# A code fence, or the rule under the header of a Markdown table.
_MARKDOWN = re.compile(r"```\w*\s*|\|? ?:?-+:? ?(\| ?:?-+:? ?)+\|?\s*")

Lines = Iterable[tuple[int, str]]


class _BrokenQuotes(InputError):
    pass


@dataclasses.dataclass(frozen=True)
class DelimitedText:
    name: str
    lines: Callable[[], Lines]
    first_lines: Sequence[tuple[int, str]]
    separator: str | None
    title = None

    @functools.cached_property
    def head(self) -> list[Row]:
        rows = []
        for number, line in self.first_lines:
            start = line[:_HEAD_CHARACTERS]
            cells = next(csv.reader([start], delimiter=self._delimiter, skipinitialspace=True))
            rows.append(self._row(number, cells, start))
        return [row for row in rows if any(row.cells)]

    def rows(self, start: int) -> Iterator[Row]:
        if self._has_literal_quotes(start):
            rows = (
                self._row(n, line.split(self._delimiter), line) for n, line in self._body(start)
            )
        else:
            rows = (self._row(*parsed) for parsed in self._parsed(start))
        return (row for row in rows if any(row.cells))

    @property
    def _delimiter(self) -> str:
        return self.separator or _NO_SEPARATOR

    def _row(self, number: int, cells: list[str], text: str) -> Row:
        if text[:1] in "`|:-" and _MARKDOWN.fullmatch(text):
            return Row(number, [])
        stripped = list(map(str.strip, cells))
        if self.separator not in PUNCTUATION or f"{self.separator} " not in text:
            return Row(number, stripped)
        parts = _QUOTED.sub('""', text).rstrip("\n").split(self.separator)
        # Space on both sides of a cell is padding.
        continuations = tuple(
            index
            for index, (before, part) in enumerate(itertools.pairwise(parts), 1)
            if part[:1] == " " and part[-1] != " " and part[1] != '"' and before[-1:].isalnum()
        )
        return Row(number, stripped, continuations)

    def _body(self, start: int) -> Iterator[tuple[int, str]]:
        # Files that were joined end to end each bring their byte-order mark.
        lines = itertools.islice(self.lines(), start - 1, None)
        return ((number, line.removeprefix("\ufeff")) for number, line in lines)

    def _parsed(self, start: int) -> Iterator[tuple[int, list[str], str]]:
        """The first line, the cells and the text of each row, by the quoting of CSV."""
        # The limit is the process's own, so it is never lowered.
        csv.field_size_limit(max(csv.field_size_limit(), files.MAX_LINE_CHARACTERS))
        taken: list[str] = []

        def feed() -> Iterator[str]:
            for _, line in self._body(start):
                taken.append(line)
                yield f"{line}\n"

        reader = csv.reader(feed(), delimiter=self._delimiter, skipinitialspace=True, strict=True)
        number = start
        try:
            for cells in reader:
                yield number, cells, "\n".join(taken)
                number += len(taken)
                taken.clear()
        except csv.Error as error:
            raise _BrokenQuotes(
                f"{self.name}:{number}: broken quotes ({error}). Put the whole text in double"
                ' quotes, and write each of its own as "".'
            ) from None

    def _has_literal_quotes(self, start: int) -> bool:
        """TSV is written both with CSV's quoting and with none, and only the whole file tells."""
        if self.separator not in ("\t", None):
            return False
        counts, has_quotes = set(), False
        for _, line in self._body(start):
            if line.strip():
                counts.add(line.count(self._delimiter))
                has_quotes = has_quotes or '"' in line
        if not has_quotes:
            return True
        try:
            for _, cells, text in self._parsed(start):
                # Where each line is a whole row, a cell that spans lines has swallowed some.
                if self.separator and len(counts) == 1 and "\n" in text:
                    return True
                # Whatever quotes cells would have quoted this one.
                if text.count('"') > 0 and any(self._is_bare(cell, text) for cell in cells):
                    return self._lines_are_rows(counts, start)
        except _BrokenQuotes:
            return self._lines_are_rows(counts, start)
        return False

    def _is_bare(self, cell: str, text: str) -> bool:
        return '"' in cell and cell.replace('"', '""') not in text and '\\"' not in text

    def _lines_are_rows(self, counts: set[int], start: int) -> bool:
        """Whether no line is a piece of a row, and the first row is not all in quotes."""
        _, first = next(self._body(start))
        is_quoted = all(_QUOTED.fullmatch(cell) for cell in first.split(self._delimiter))
        return not is_quoted and (self.separator is None or 0 not in counts)


def readings(name: str, lines: Callable[[], Lines]) -> list[DelimitedText]:
    """The text with each separator that its first lines hold."""
    filled = ((number, line) for number, line in lines() if line.strip())
    first_lines = list(itertools.islice(filled, HEAD_ROWS))
    return [
        DelimitedText(name, lines, first_lines, separator)
        for separator in SEPARATORS
        if separator is None or any(separator in line for _, line in first_lines)
    ]
