"""Which row of a table is its header, if any is."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from structgen.errors import InputError
from structgen.tables import columns as naming
from structgen.tables import margins
from structgen.tables.columns import Choice, Column
from structgen.tables.layout import TableLayout
from structgen.tables.rows import Row, Sheet
from structgen.tables.sheets import likeliest, the_only

_SENTENCE_WORDS = 4
_STOPS = (".", "?", "!", "。")


class Header(NamedTuple):
    sheet: Sheet
    row: Row


def find_header(
    sheets: Sequence[Sheet], columns: Sequence[Column], chosen: Choice
) -> Header | None:
    """The row that names every column which is required or chosen, if there is one."""
    headers = [Header(sheet, row) for sheet in sheets if (row := _header(sheet, columns, chosen))]
    if headers and sheets[0].title is not None:
        the_only([header.sheet for header in headers])

    def merit(header: Header) -> tuple[int, int, bool]:
        named = naming.matches(header.row.cells, columns, chosen)
        # A single column's commas are often left unquoted.
        return len(named), header.row.width, header.sheet.separator in (None, " ")

    return max(headers, key=merit, default=None)


def layout_of(
    sheets: Sequence[Sheet],
    columns: Sequence[Column],
    chosen: Choice,
    *,
    needs_header: bool,
    remedy: str,
) -> TableLayout:
    """`remedy` ends the error for a column that is not found."""
    header = find_header(sheets, columns, chosen)
    if header and (needs_header or not _is_by_chance(header)):
        return _with_header(header, columns, chosen)
    sheet = likeliest(sheets)
    if not sheet.head:
        raise InputError(f"{sheet.name}: has no rows. Check that this is the right file.")
    first = margins.below_titles(sheet)[0]
    numbered = naming.numbered(chosen)
    named = naming.matches(first.cells, columns, chosen) if naming.are_names(first.cells) else {}
    wanted = [column.name for column in columns if column.required or column.name in chosen]
    missing = [chosen.get(name, name) for name in wanted if name not in {*numbered, *named}]
    if numbered and not missing:
        if opens_with_names(sheet):
            return _with_header(Header(sheet, first), columns, chosen)
        _refuse_likely_header(sheet, list(numbered.values()))
    elif needs_header or chosen or named:
        names = map(repr, missing or [column.name for column in columns])
        shown = ", ".join(repr(cell[:40]) for cell in first.cells[:12])
        raise InputError(
            f"{sheet.name}:{first.line}: no header says which column is"
            f" {(' and which ' if missing else ' or ').join(names)}; the table starts with"
            f" {shown}. {remedy}"
        )
    # A stray cell beside the table does not widen it.
    rows = (row for row in sheet.rows(first.line) if row.filled >= min(first.filled, 2))
    width = max((row.width for row in rows), default=first.width)
    positions = naming.positions([""] * width, (), chosen, f"{sheet.name}:{first.line}")
    reach = max([min(width, 2), *(index + 1 for index in positions.values())])
    return TableLayout(sheet, None, first.line, width, positions, reach)


def opens_with_names(sheet: Sheet) -> bool:
    """Whether the first row has names where all the others have sentences or numbers."""
    first, *below = margins.below_titles(sheet)
    if not below or not naming.are_names(first.cells):
        return False
    columns = zip(*(row.cells for row in below), strict=False)
    return any(
        name and not any(naming.are_names([cell]) for cell in cells)
        for name, cells in zip(first.cells, columns, strict=False)
    )


def _refuse_likely_header(sheet: Sheet, indices: Sequence[int]) -> None:
    """Columns that are chosen by number may have names which no rule can tell from short texts."""
    first, *below = margins.below_titles(sheet)
    columns = list(zip(*(row.cells for row in (first, *below)), strict=False))

    def stands_out(name: str, *cells: str) -> bool:
        lacks_stop = not name.endswith(_STOPS) and all(cell.endswith(_STOPS) for cell in cells)
        is_one_word = " " not in name and all(" " in cell for cell in cells)
        return lacks_stop or (is_one_word and naming.are_names(first.cells))

    if len(below) > 1 and all(0 <= i < len(columns) and stands_out(*columns[i]) for i in indices):
        raise InputError(
            f"{sheet.name}:{first.line}: {first.text[:60]!r} may be a header, or a row. If it is a"
            " header, give --columns its names. If not, add a header."
        )


def _is_by_chance(header: Header) -> bool:
    """In a list of words, one may be "word". A real header has a blank line under its titles."""
    titles = [row for row in header.sheet.head if row.line < header.row.line]
    if header.row.width > 1 or not titles:
        return False
    is_set_apart = header.row.is_apart_from(titles[-1])
    return not is_set_apart or len(titles) > margins.MOST_TITLES


def _with_header(header: Header, columns: Sequence[Column], chosen: Choice) -> TableLayout:
    sheet, names = header
    place = f"{sheet.name}:{names.line}"
    knows_first_name = bool(naming.matches(names.cells[:1], columns, chosen))
    names = margins.with_row_names(sheet, names, knows_first_name=knows_first_name)
    positions = naming.positions(names.cells[: names.width], columns, chosen, place)
    required = [positions[column.name] for column in columns if column.required]
    reach = max(required or positions.values(), default=0) + 1
    layout = TableLayout(sheet, names, names.line, names.width, positions, reach)
    if len(required) < 2:
        return layout
    for row in layout.titles:
        if len(row.cells) >= reach and all(_is_sentence(row.cells[index]) for index in required):
            raise InputError(
                f"{layout.place(row)}: looks like a row of the table, but the header is on line"
                f" {names.line}. Put the header first."
            )
    return layout


def _header(sheet: Sheet, columns: Sequence[Column], chosen: Choice) -> Row | None:
    """It may stand under titles. One may be the word "Text", and so may a cell of the data."""
    needed = {column.name for column in columns if column.required} | set(chosen)
    needed -= set(naming.numbered(chosen))
    header, widest_above = None, 0
    for above, row in itertools.pairwise([*sheet.head[:1], *sheet.head]):
        named = naming.matches(row.cells, columns, chosen)
        if named and needed <= named.keys():
            is_under_titles = widest_above < max(row.filled, 2) or len(named) > 1
            if row.filled > 1 and naming.are_names(row.cells):
                is_under_titles = is_under_titles or row.is_apart_from(above)
            is_better = not header or (row.filled > header.filled and naming.are_names(row.cells))
            if is_under_titles and is_better:
                header = row
        if not row.cells[0].startswith("#"):
            widest_above = max(widest_above, row.filled)
    return header


def _is_sentence(cell: str) -> bool:
    return cell.endswith(_STOPS) or len(cell.split()) >= _SENTENCE_WORDS
