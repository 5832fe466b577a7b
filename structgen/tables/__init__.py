"""The one reader of tables that people type or publish: delimited text, and spreadsheets.

`read` holds a table in memory. A corpus is streamed, from `sheets_of` through `layout_of`.
"""

from structgen.tables.choices import Listed, listed_items, parse_choice
from structgen.tables.columns import (
    NO_VALUE,
    Choice,
    Column,
    are_names,
    column_key,
    further_columns,
    is_number,
)
from structgen.tables.headers import find_header, layout_of, opens_with_names
from structgen.tables.json_rows import from_objects, further_fields, opens_json
from structgen.tables.layout import TableLayout
from structgen.tables.margins import below_titles
from structgen.tables.rows import Row, Sheet
from structgen.tables.sheets import likeliest, sheets_of
from structgen.tables.table import Table, content_of, from_spaced, is_table, read
from structgen.tables.workbooks import SIGNATURES, WORKBOOK_EXTENSIONS

EXTENSIONS = (".csv", ".tsv", *WORKBOOK_EXTENSIONS)

__all__ = [
    "EXTENSIONS",
    "NO_VALUE",
    "SIGNATURES",
    "WORKBOOK_EXTENSIONS",
    "Choice",
    "Column",
    "Listed",
    "Row",
    "Sheet",
    "Table",
    "TableLayout",
    "are_names",
    "below_titles",
    "column_key",
    "content_of",
    "find_header",
    "from_objects",
    "from_spaced",
    "further_columns",
    "further_fields",
    "is_number",
    "is_table",
    "layout_of",
    "likeliest",
    "listed_items",
    "opens_json",
    "opens_with_names",
    "parse_choice",
    "read",
    "sheets_of",
]
