"""What stands around a table and is no part of it: titles, footnotes and the names of rows."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from structgen.errors import InputError
from structgen.tables.columns import column_key, is_number
from structgen.tables.rows import Row, Sheet

MOST_TITLES = 3  # Where no header says that the table starts below them.

# Excel is told the separator in a line of its own, and Numbers writes the name of the table.
_TITLE = re.compile(r"sep=|#.*|table \d+([.:].*)?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"(notes?|sources?|n\.?b)\s?[.:] |# ", re.IGNORECASE)
_FOOTNOTE_WORDS = 3
_COUNTER = re.compile(r".*(id|item|story|trial|index|idx|number|num|no|nr)|[n#]")


def below_titles(sheet: Sheet) -> list[Row]:
    """The head of a table, less the rows above it that are plainly no data and no names."""
    if _has_numbered_columns(sheet.head):
        return sheet.head[1:]
    titles = list(itertools.takewhile(lambda row: row.filled == 1, sheet.head))
    rows = sheet.head[len(titles) :]
    if not (titles and rows) or any(row.has_broken_quotes for row in titles):
        return sheet.head
    gaps = _gaps([titles[-1], *rows[:2]])
    is_apart = len(titles) <= MOST_TITLES and gaps[0] and not any(gaps[1:])
    return rows if is_apart or all(_TITLE.fullmatch(row.text) for row in titles) else sheet.head


def _gaps(rows: Sequence[Row]) -> list[bool]:
    return [row.is_apart_from(above) for above, row in itertools.pairwise(rows)]


def _has_numbered_columns(head: Sequence[Row]) -> bool:
    """pandas heads columns that have no names 0, 1, 2 and so on."""
    numbers = head[0].text.split() if len(head) > 1 else []
    has_texts = all(any(" " in cell for cell in row.cells) for row in head[1:])
    return bool(numbers) and has_texts and numbers == list(map(str, range(head[0].filled)))


def without_footnotes(
    sheet: Sheet, rows: Iterable[Row], width: int, leave_out: Callable[[Row], None]
) -> Iterator[Row]:
    """Rows of one cell at the end may be footnotes, or rows that lack their other cells."""
    last: Sequence[Row] = ()
    notes: list[Row] = []
    for row in rows:
        is_alone = row.filled == 1 and not row.has_broken_quotes
        if is_alone and row.width > width + 1:
            leave_out(row)  # A stray cell, well to the side.
            continue
        if is_alone and (notes or _may_be_note(last, row)):
            notes.append(row)
            continue
        yield from notes
        yield row
        last, notes = (*last[-1:], row), []
    if notes and not _is_note(last[-1], notes[0], width):
        raise InputError(
            f"{sheet.name}:{notes[0].line}: {notes[0].text[:40]!r} may be a footnote, or a row that"
            " lacks its other cells. Delete it, or fill them in."
        )
    for note in notes:
        leave_out(note)


def _may_be_note(last: Sequence[Row], row: Row) -> bool:
    """A blank row tells nothing where there is one after every row."""
    if not last or last[-1].filled == 1:
        return False
    *earlier, is_apart = _gaps([*last, row])
    return bool(_FOOTNOTE.match(row.text)) or (is_apart and not any(earlier))


def _is_note(above: Row, row: Row, width: int) -> bool:
    """It says so, stands beside the table, or is prose in a column of numbers or labels."""
    if _FOOTNOTE.match(row.text) or row.width > width:
        return True
    under_label = row.width <= above.width and len(above.cells[row.width - 1].split()) == 1
    return under_label and len(row.text.split()) >= _FOOTNOTE_WORDS


def with_row_names(sheet: Sheet, header: Row, *, knows_first_name: bool) -> Row:
    """R's write.table gives the column of row names no cell in the header, which moves the rest."""
    below = [row for row in sheet.head if row.line > header.line]
    longer = [row for row in below if row.width == header.width + 1]
    if not header.cells[0] or 2 * len(longer) <= len(below) or longer[0].continuations:
        return header
    # A spreadsheet pads the header, which then looks as it would above notes with no name.
    is_short = len(header.cells) == header.width and longer == below
    firsts = [row.cells[0] for row in longer]
    is_as_r_quotes = is_short and header.is_quoted
    if len(set(firsts)) < len(firsts) or not (is_as_r_quotes or all(map(str.isdecimal, firsts))):
        return header
    is_counter = bool(_COUNTER.fullmatch(column_key(header.cells[0])))
    is_second_a_number = all(is_number(row.cells[1]) for row in longer)
    suits_second = is_second_a_number if is_counter else knows_first_name
    if is_as_r_quotes or (is_short and suits_second):
        return header._replace(cells=["", *header.cells])
    if is_counter and not is_second_a_number and len(header.cells) > header.width:
        return header
    raise InputError(
        f"{sheet.name}:{header.line}: the header is one name short, of the first column or of the"
        " last. Add that name."
    )
