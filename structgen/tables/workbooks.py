"""Excel and OpenDocument spreadsheets as rows of cells."""

import dataclasses
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import python_calamine as calamine

from structgen.errors import InputError
from structgen.tables.rows import HEAD_ROWS, Row

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclasses.dataclass(frozen=True)
class Worksheet:
    name: str
    title: str
    filled_rows: list[Row]
    separator = None

    @property
    def head(self) -> list[Row]:
        return self.filled_rows[:HEAD_ROWS]

    def rows(self, start: int) -> Iterator[Row]:
        return (row for row in self.filled_rows if row.line >= start)


def worksheets(name: str, content: bytes) -> list[Worksheet]:
    """The sheets that a reader sees, and that hold anything."""
    try:
        workbook = calamine.load_workbook(io.BytesIO(content))
        sheets = [
            Worksheet(name, sheet.name, _rows(workbook, sheet.name))
            for sheet in workbook.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except calamine.CalamineError as error:
        raise InputError(
            f"{name}: cannot be read as an Excel or OpenDocument spreadsheet ({error}). Save the"
            " table as .xlsx or as CSV, with no password and no stray cell far away."
        ) from None
    return [sheet for sheet in sheets if sheet.filled_rows]


def _rows(workbook: calamine.CalamineWorkbook, title: str) -> list[Row]:
    try:
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or []
    except calamine.MergedCellsNotSupported:  # In OpenDocument, they are then empty, as in CSV.
        sheet, merged = workbook.get_sheet_by_name(title, load_merged_cells=False), []
    values: Sequence[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # A cell that is merged downward belongs to each of its rows. Merged sideways, it is a title.
    for (top, left), (bottom, _) in merged:
        for row in values[top + 1 : bottom + 1]:
            if _is_filled(row) and left < len(row):
                row[left] = values[top][left]
    margin = sheet.start[1] if sheet.start else 0
    rows = (_row(number, row[margin:]) for number, row in enumerate(values, 1) if _is_filled(row))
    return [row for row in rows if row.filled]


def _is_filled(values: Sequence[object]) -> bool:
    return values.count("") < len(values)


def _row(number: int, values: Sequence[object]) -> Row:
    cells = list(map(_text, values))
    # A CSV file with a comma outside quotes may have been opened, and saved as a workbook.
    continuations = tuple(
        index
        for index, (before, value) in enumerate(itertools.pairwise(values), 1)
        if isinstance(value, str) and value[:1] == " " and str(before)[-1:].isalnum()
    )
    converted = tuple(
        index
        for index, (value, cell) in enumerate(zip(values, cells, strict=True))
        if not (isinstance(value, str) or cell.isdecimal())
    )
    return Row(number, cells, continuations, converted=converted)


def _text(value: object) -> str:
    """As a spreadsheet shows it: 3, and not 3.0."""
    if isinstance(value, calamine.CellError):
        return value.value
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
