"""Lines of text as rows of cells."""

import collections
import csv
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from structgen import files
from structgen.tables.columns import NO_VALUE, are_names, is_number
from structgen.tables.rows import HEAD_ROWS, Row

# In the order of how seldom a sentence holds one. None reads each line as one cell.
SEPARATORS = ("\t", "|", ";", ",", None)
PUNCTUATION = (";", ",")

_NO_SEPARATOR = "\x1f"  # The csv module needs one.
_HEAD_CHARACTERS = 100_000
_QUOTED = re.compile(r'"[^"]*"')
_NEEDLESSLY_QUOTED = re.compile(r'"[^\s",;]([^",;]*[^\s",;])?"')
# R's write.table parts quoted cells by spaces unless it is told otherwise, and writes \" in them.
_SPACED_HEADER = re.compile(r'"[^"]*"(( "[^"]*")+ *\n.*|\n"\d+" ".*")')
_WITH_BACKSLASHES = re.compile(r'(?:[^"]|(?<![^\s,;|])"(?:\\"|[^"])*+"(?![^\s,;|]))*+')
# A code fence, or the rule under the header of a Markdown table.
_MARKDOWN = re.compile(r"```\w*\s*|\|? ?:?-+:? ?(\| ?:?-+:? ?)+\|?\s*")

Lines = Iterable[tuple[int, str]]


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
            cells = next(self._reader([start], strict=False))
            is_quoted = start.startswith('"') and start.rstrip().endswith('"')
            rows.append(self._row(number, cells, start)._replace(is_quoted=is_quoted))
        return [row for row in rows if any(row.cells)]

    def rows(self, start: int) -> Iterator[Row]:
        if self._has_literal_quotes(start):
            lines = self._body(start)
            records = ((number, line.split(self._delimiter), line) for number, line in lines)
            rows = itertools.starmap(self._row, records)
        else:
            rows = itertools.starmap(self._row, self._parsed(start))
        return (row for row in rows if any(row.cells))

    @property
    def _delimiter(self) -> str:
        return self.separator or _NO_SEPARATOR

    def _row(self, number: int, cells: list[str] | None, text: str) -> Row:
        if cells is None:
            return Row(number, [text], has_broken_quotes=True)
        if text[:1] in "`|:-" and _MARKDOWN.fullmatch(text):
            return Row(number, [])
        stripped, breaks = list(map(str.strip, cells)), text.count("\n")
        if self.separator not in (*PUNCTUATION, "\t") or f"{self.separator} " not in text:
            return Row(number, stripped, breaks=breaks)
        parts = _QUOTED.sub('""', text).rstrip("\n").split(self.separator)
        continuations = tuple(
            index
            for index, (before, part) in enumerate(itertools.pairwise(parts), 1)
            if _goes_on_as_prose(before, part)
        )
        return Row(number, stripped, continuations, breaks=breaks)

    def _body(self, start: int) -> Iterator[tuple[int, str]]:
        # Files that were joined end to end each bring their byte-order mark.
        lines = itertools.islice(self.lines(), start - 1, None)
        return ((number, line.removeprefix("\ufeff")) for number, line in lines)

    def _parsed(self, start: int) -> Iterator[tuple[int, list[str] | None, str]]:
        """The first line, the cells and the text of each row, by the quoting of CSV.

        A line whose quotes are broken has no cells, and reading goes on at the next.
        """
        # The limit is the process's own, so it is never lowered.
        csv.field_size_limit(max(csv.field_size_limit(), files.MAX_LINE_CHARACTERS))
        lines = (line for _, line in self._body(start))
        taken, put_back = list[str](), collections.deque[str]()

        def feed() -> Iterator[str]:
            while (line := put_back.popleft() if put_back else next(lines, None)) is not None:
                taken.append(line)
                yield f"{line}\n"

        number = start
        while True:
            try:
                for cells in self._reader(feed(), strict=True):
                    yield number, cells, "\n".join(taken)
                    number += len(taken)
                    taken.clear()
                return
            except csv.Error:
                yield number, None, taken[0]
                number += 1
                put_back.extendleft(reversed(taken[1:]))
                taken.clear()

    def _reader(self, lines: Iterable[str], *, strict: bool) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=strict)

    def _has_literal_quotes(self, start: int) -> bool:
        """TSV is written both with CSV's quoting and with none, and only the whole file tells."""
        if self.separator not in ("\t", "|", None):
            return False
        counts, has_quotes = set(), False
        for _, line in self._body(start):
            if line.strip():
                counts.add(line.count(self._delimiter))
                has_quotes = has_quotes or '"' in line
        if not has_quotes:
            return True
        _, first = next(self._body(start))
        opens_quoted = all(_QUOTED.fullmatch(cell) for cell in first.split(self._delimiter))
        for _, cells, text in self._parsed(start):
            # Where each line is a whole row, a cell that spans lines has swallowed some.
            if self.separator and len(counts) == 1 and self._are_alike_rows(text):
                return True
            if cells is None or any(_has_bare_quote(cell, text) for cell in cells):
                # A line with no separator may be a piece of a cell.
                return not opens_quoted and (self.separator is None or 0 not in counts)
        return bool(self.separator) and not opens_quoted and self._has_quoted_words(start)

    def _are_alike_rows(self, text: str) -> bool:
        """Whether `text` has several lines, with their numbers in the same columns."""
        lines = [line.split(self._delimiter) for line in text.split("\n") if line]
        return len(lines) > 1 and all(
            all(map(is_number, column))
            for column in zip(*lines, strict=False)
            if is_number(column[0])
        )

    def _has_quoted_words(self, start: int) -> bool:
        """Whatever quotes cells quotes all the texts of a column, or only those that need it."""
        quoted, bare = set[int](), set[int]()
        for _, line in itertools.islice(self._body(start), 1, None):
            if '""' in line:
                return False
            for index, cell in enumerate(map(str.strip, line.split(self._delimiter))):
                if _NEEDLESSLY_QUOTED.fullmatch(cell):
                    quoted.add(index)
                elif index not in bare and _is_bare_text(cell):
                    bare.add(index)
        return bool(quoted & bare)


def _goes_on_as_prose(before: str, part: str) -> bool:
    """Space on both sides of a cell is padding."""
    is_spaced = part.startswith(" ") and not part.endswith(" ")
    return is_spaced and not part.startswith(' "') and before[-1:].isalnum()


def _is_bare_text(cell: str) -> bool:
    return not (cell.startswith('"') or cell in ("", *NO_VALUE) or is_number(cell))


def _has_bare_quote(cell: str, text: str) -> bool:
    """Whatever quotes cells would have quoted this one, and doubled its quotation marks."""
    return '"' in cell and cell.replace('"', '""') not in text


def readings(name: str, lines: Callable[[], Lines]) -> list[DelimitedText]:
    """The text with each separator that its first lines hold."""
    first_lines = _first_lines(lines)
    first = next((line for _, line in first_lines), "")
    if first.startswith('"'):
        lines = functools.partial(_without_backslashes, lines)
        first_lines = _first_lines(lines)
    opening = "\n".join(line for _, line in first_lines[:2])
    is_spaced = _SPACED_HEADER.fullmatch(opening) and are_names(first.split('"')[1::2])
    held = [
        mark for mark in SEPARATORS if mark is None or any(mark in line for _, line in first_lines)
    ]
    separators = [" ", None] if is_spaced else held
    return [DelimitedText(name, lines, first_lines, separator) for separator in separators]


def _first_lines(lines: Callable[[], Lines]) -> list[tuple[int, str]]:
    filled = ((number, line) for number, line in lines() if line.strip())
    return list(itertools.islice(filled, HEAD_ROWS))


def _without_backslashes(lines: Callable[[], Lines]) -> Lines:
    for number, line in lines():
        is_escaped = '\\"' in line and _WITH_BACKSLASHES.fullmatch(line)
        yield number, line.replace('\\"', '""') if is_escaped else line
