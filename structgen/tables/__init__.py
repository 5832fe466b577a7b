"""The one reader of tables that people type or publish: delimited text, and spreadsheets.

`read` holds a table in memory. A corpus is streamed, from `sheets_of` through `layout_of`.
"""

from structgen.tables.columns import Choice, Column, are_names, column_key, is_number
from structgen.tables.headers import find_header, layout_of, opens_with_names
from structgen.tables.layout import Layout
from structgen.tables.rows import Row, Sheet
from structgen.tables.sheets import likeliest, sheets_of
from structgen.tables.table import Table, content_of, is_table, read
from structgen.tables.workbooks import SIGNATURES, WORKBOOK_EXTENSIONS

EXTENSIONS = (".csv", ".tsv", *WORKBOOK_EXTENSIONS)

__all__ = [
    "EXTENSIONS",
    "SIGNATURES",
    "WORKBOOK_EXTENSIONS",
    "Choice",
    "Column",
    "Layout",
    "Row",
    "Sheet",
    "Table",
    "are_names",
    "column_key",
    "content_of",
    "find_header",
    "is_number",
    "is_table",
    "layout_of",
    "likeliest",
    "opens_with_names",
    "read",
    "sheets_of",
]
