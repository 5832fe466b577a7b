"""The ways in which a file may be read as rows, and the one that it takes without a header."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO

from structgen import files
from structgen.errors import InputError
from structgen.tables import delimited, workbooks
from structgen.tables.rows import Row, Sheet

_CSV_NAME = re.compile(r".*\.csv(\.\w+)?", re.IGNORECASE)


def sheets_of(
    name: str, open_bytes: Callable[[], AbstractContextManager[IO[bytes]]]
) -> list[Sheet]:
    """The sheets of a workbook, or a text with each separator that it may have."""
    with open_bytes() as stream:
        if (start := stream.read(4)) in workbooks.SIGNATURES:
            return list(workbooks.worksheets(name, start + stream.read()))

    def lines() -> Iterator[tuple[int, str]]:
        with open_bytes() as stream:
            yield from files.decode_lines(stream, name)

    return list(delimited.readings(name, lines))


def likeliest(sheets: Sequence[Sheet]) -> Sheet:
    """The only sheet of a workbook, or the text with the separator that its rows agree on."""
    if sheets[0].title is not None:
        return the_only(sheets)
    *separated, single_column = sheets
    divided = [sheet for sheet in separated if _divides(sheet)]
    even = (sheet for sheet in divided if sheet.separator == "\t" or _has_one_width(sheet))
    return next(even, divided[0] if divided else single_column)


def the_only(sheets: Sequence[Sheet]) -> Sheet:
    first, *others = sheets
    if others:
        raise InputError(
            f"{first.name}: the sheets {first.title!r} and {others[0].title!r} both hold a table."
            " Save each in a file of its own, or hide all but one."
        )
    return first


def _has_one_width(sheet: Sheet) -> bool:
    return len({len(row.cells) for row in sheet.head}) == 1


def _divides(sheet: Sheet) -> bool:
    """Whether the separator stands between cells in most rows, and not within sentences."""
    is_csv = bool(_CSV_NAME.fullmatch(sheet.name))

    def has_cells(row: Row) -> bool:
        if sheet.separator not in delimited.PUNCTUATION:
            return row.filled > 1
        return row.filled > 1 and (is_csv or _has_tight_separator(sheet, row))

    return 2 * sum(map(has_cells, sheet.head)) > len(sheet.head)


def _has_tight_separator(sheet: Sheet, row: Row) -> bool:
    """Prose has a space after each comma, except in a number and in Chinese or Japanese."""
    assert isinstance(sheet, delimited.DelimitedText)
    line = dict(sheet.first_lines)[row.line]
    prose = re.sub(r"(?<=\s)\d+(,\d+)+|^\d{1,3}(,\d{3})+(?=\s)", "", line)
    prose = re.sub(r"(?<=[\u3040-\u9fff])[,;](?=[\u3040-\u9fff])", "", prose)
    return bool(re.search(rf"{sheet.separator}(?![\s\u2019\u201d»]|['\"](\s|$))", prose))
