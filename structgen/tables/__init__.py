"""The one reader of tables that people type or publish: delimited text, and spreadsheets."""

from structgen.tables.columns import Choice, Column, column_key
from structgen.tables.layout import Layout, find_layout
from structgen.tables.rows import HEAD_ROWS, Row, Sheet
from structgen.tables.sheets import sheets_of
from structgen.tables.table import Table, is_table, read
from structgen.tables.workbooks import WORKBOOK_EXTENSIONS

EXTENSIONS = (".csv", ".tsv", *WORKBOOK_EXTENSIONS)

__all__ = [
    "EXTENSIONS",
    "HEAD_ROWS",
    "WORKBOOK_EXTENSIONS",
    "Choice",
    "Column",
    "Layout",
    "Row",
    "Sheet",
    "Table",
    "column_key",
    "find_layout",
    "is_table",
    "read",
    "sheets_of",
]
