"""Corpora that are tables: which column holds the text, and the rows that have some."""

from collections.abc import Iterator, Sequence

from structgen import tables
from structgen.corpora.foreign import IF_PLAIN_TEXT
from structgen.corpora.sources import Skips, Source
from structgen.errors import InputError

NO_VALUE = frozenset({"NA", "NULL", "\\N"})  # As R and databases write an empty cell.
NAME_THE_COLUMN = (
    "Run `structgen corpus` with --columns and the name or number of the text's column."
)

_TEXT = tables.Column("text")
_OTHER_NAMES = tables.Column("text", ("sentence", "utterance"))
_OF_ARTICLES = [tables.Column("title", required=False), tables.Column("url", required=False)]
_PROSE_ROWS = 8  # In a file that is not named as a table, a header stands among these.


def has_text_column(sheets: Sequence[tables.Sheet]) -> bool:
    return tables.find_header(sheets, [_TEXT], {}) is not None


def has_header_unlike_prose(sheets: Sequence[tables.Sheet]) -> bool:
    if not (header := tables.find_header(sheets, [_TEXT], {})):
        return False
    sheet, row = header
    is_unlike_prose = len(row.cells) > 1 and tables.are_names(row.cells) and not row.continuations
    return (is_unlike_prose or sheet.separator == " ") and row in sheet.head[:_PROSE_ROWS]


def refuse_table(source: Source) -> None:
    """Read as plain text, a table's header, numbers and labels would be trained on."""
    sheet = tables.likeliest(source.sheets())
    head = tables.below_titles(sheet)
    widths = {len(row.cells) for row in head[1:]}
    if len(widths) != 1 or (width := widths.pop()) < 2:
        return
    columns = zip(*(row.cells for row in head), strict=False)
    has_column_of_numbers = any(all(map(tables.is_number, column)) for column in columns)
    has_numbers = len(head[0].cells) == width and has_column_of_numbers
    # R gives the column of row names no cell in the header.
    has_header = len(head[0].cells) in (width, max(width - 1, 2)) and tables.opens_with_names(sheet)
    if has_numbers or has_header or sheet.separator == " ":
        raise InputError(
            f"{source.name}:{head[0].line}: looks like a table of {width} columns."
            f" {NAME_THE_COLUMN} {IF_PLAIN_TEXT}"
        )


def records(
    source: Source, column: str | None, skips: Skips
) -> Iterator[tuple[str, dict[str, str]]]:
    """The place of each row, and its text, with its title and url if it has them."""
    sheets, chosen = source.sheets(), tables.parse_choice(column, ["text"], ["text"])
    columns = [_TEXT if has_text_column(sheets) else _OTHER_NAMES, *_OF_ARTICLES]
    remedy = f"{NAME_THE_COLUMN} {IF_PLAIN_TEXT}"
    layout = tables.layout_of(sheets, columns, chosen, needs_header=True, remedy=remedy)
    count_titles(layout, skips)
    positions = layout.positions.items()
    for row in layout.rows(lambda note: skips.add("footnote", layout.place(note), note.text)):
        place, record = layout.place(row), {name: row.cells[index] for name, index in positions}
        if record["text"] in NO_VALUE:
            skips.add("record without text", place, record["text"])
        else:
            yield place, record


def count_titles(layout: tables.TableLayout, skips: Skips) -> None:
    for row in layout.titles:
        skips.add("title above the header", layout.place(row), row.text)
