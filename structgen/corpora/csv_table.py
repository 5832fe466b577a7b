"""The `text` column of a CSV or TSV file, as spreadsheets, R and pandas save one."""

import csv
import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from structgen import files
from structgen.corpora.foreign import IF_PLAIN_TEXT
from structgen.corpora.sources import Skips, Source
from structgen.errors import InputError

logger = logging.getLogger(__name__)

HEAD_LINES = 50

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # A single column's commas are often left unquoted.
_MAX_HEADER_CHARACTERS = 100_000
_COLUMN_NAME = re.compile(r"([\w.#-]+(:? [\w.#-]+){0,2})?")
_NO_VALUE = frozenset({"NA", "NULL", "\\N"})

_Row = tuple[int, list[str]]


class Header(NamedTuple):
    line_number: int
    line: str
    delimiter: str
    columns: list[str]

    @property
    def is_unlike_prose(self) -> bool:
        cells = [cell.strip('"') for cell in self.line.split(self.delimiter)]
        return len(cells) > 1 and all(map(_COLUMN_NAME.fullmatch, cells))


def find_header(head: Iterable[tuple[int, str]]) -> Header | None:
    """The line that names a `text` column. It may stand under titles, which are narrower."""
    found, lines_above = None, list[str]()
    for number, line in head:
        header = _as_header(number, line)
        # A title may be the one word "Text", and a row of prose may hold that word too.
        if header and (not found or header.is_unlike_prose):
            widths = (_width(_names(above, header.delimiter)) for above in lines_above)
            if max(widths, default=0) < max(_width(header.columns), 2):
                found = header
        if not line.startswith("#"):
            lines_above.append(line)
    return found


def _as_header(number: int, line: str) -> Header | None:
    delimiters = (_NO_DELIMITER, *_DELIMITERS) if "text" in line.lower() else ()
    readings = (Header(number, line, one, _names(line, one)) for one in delimiters)
    headers = (header for header in readings if "text" in header.columns)
    return max(headers, key=lambda header: len(header.columns), default=None)


def _width(names: list[str]) -> int:
    return sum(map(bool, names))


def _names(line: str, delimiter: str) -> list[str]:
    start = line[:_MAX_HEADER_CHARACTERS]
    return _as_names(next(csv.reader([start], delimiter=delimiter, skipinitialspace=True)))


def _as_names(cells: list[str]) -> list[str]:
    return [cell.strip('\ufeff" ').strip().lower() for cell in cells]


def records(source: Source, skips: Skips) -> Iterator[tuple[str, dict[str, str]]]:
    """The place of each row, and its cells by the lower-case names of their columns."""
    header = _header(source)
    for number, line in itertools.islice(source.lines(), header.line_number - 1):
        if title := line.replace(header.delimiter, " ").strip('" '):
            skips.add("title above the header", f"{source.name}:{number}", title)
    width, text_column, has_warned = len(header.columns), header.columns.index("text"), False
    for number, cells in rows(source, header):
        place = f"{source.name}:{number}"
        if not any(map(str.strip, cells)):
            continue
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"{place}: has {len(cells)} cells, and the header {width}. Put a text that holds"
                f" {header.delimiter!r} in double quotes, and name every column in the header."
            )
        if len(cells) <= text_column:
            skips.warn("row that ends before the text column", place, " ".join(cells))
        elif (text := cells[text_column]) in _NO_VALUE:
            skips.add("record without text", place, text)
        elif len(text) < 20 and width > 1 and _as_names(cells) == header.columns:
            skips.add("repeated header", place)
        else:
            if len(cells) < width and not has_warned:
                has_warned = True
                logger.warning(
                    f"{place}: has fewer cells than the header, so its last ones are taken to be"
                    " empty. If a text goes on in the next line, put it in double quotes."
                )
            yield place, dict(zip(header.columns, cells, strict=False))


def _header(source: Source) -> Header:
    filled = ((number, line) for number, line in source.lines() if line.strip())
    head = list(itertools.islice(filled, HEAD_LINES))
    header = find_header(head)
    if not header:
        number, line = head[0]
        raise InputError(
            f"{source.name}:{number}: has no `text` column in its header, {line[:200]!r}. Rename"
            f" the one with the text, and remove any rows above the header. {IF_PLAIN_TEXT}"
        )
    if header.columns.count("text") > 1:
        raise InputError(
            f"{source.name}:{header.line_number}: has more than one `text` column. Keep one."
        )
    return header


def rows(source: Source, header: Header) -> Iterator[_Row]:
    """The cells of each row below `header`, with the number of its first line."""
    if header.delimiter in ("\t", _NO_DELIMITER) and _has_literal_quotes(source, header):
        return ((number, line.split(header.delimiter)) for number, line in _body(source, header))
    return _quoted_rows(source, header)


def _has_literal_quotes(source: Source, header: Header) -> bool:
    """TSV is written both with CSV's quoting and with none, and only the whole file says which."""
    breaks = len(header.columns) - 1
    lines = (line for _, line in _body(source, header) if line.strip())
    if any(line.count(header.delimiter) != breaks for line in lines):
        return False
    try:
        # Where each line is a whole row, a cell that spans lines has swallowed some.
        return any(breaks and "\n" in "".join(cells) for _, cells in _quoted_rows(source, header))
    except _BrokenQuotes:
        return True


def _body(source: Source, header: Header) -> Iterator[tuple[int, str]]:
    return itertools.islice(source.lines(), header.line_number, None)


class _BrokenQuotes(InputError):
    pass


def _quoted_rows(source: Source, header: Header) -> Iterator[_Row]:
    # The limit is the process's own, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), files.MAX_LINE_CHARACTERS))
    lines = (f"{line}\n" for _, line in _body(source, header))
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    number = header.line_number + 1
    try:
        for cells in reader:
            yield number, cells
            number = header.line_number + reader.line_num + 1
    except csv.Error as error:
        raise _BrokenQuotes(
            f"{source.name}:{number}: broken quotes ({error}). Put the whole text in double"
            ' quotes, and write each of its own as "".'
        ) from None
