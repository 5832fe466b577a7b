"""JSON objects as the rows of a table, whose columns are their keys."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from structgen.errors import InputError
from structgen.settings import limits
from structgen.tables.rows import Row
from structgen.tables.table import Table

# A sentence may open with a bracket too.
_START = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*([{\["]|$))')


def opens_json(line: str) -> bool:
    return bool(_START.match(line))


def from_objects(name: str, objects: Sequence[tuple[int, Mapping[str, Any]]]) -> Table:
    """Each of `objects` comes after the number of its line."""
    keys = list(dict.fromkeys(key for _, each in objects for key in each))
    limits.ITEM_FILE.check(f"{name}: a table", max(1, len(keys) * len(objects)))
    rows = [Row(number, [_as_cell(each.get(key)) for key in keys]) for number, each in objects]
    for row in rows:
        if (text := "".join((*keys, *row.cells))).encode(errors="replace").decode() != text:
            raise InputError(f"{name}:{row.line}: holds half of a surrogate pair. Repair it.")
    return Table(name, Row(rows[0].line if rows else 1, keys), len(keys), {}, rows, None)


def further_fields(fields: Mapping[str, Any], used: Collection[str]) -> dict[str, str]:
    """The fields that are not `used`, as the cells of a table."""
    return {name: _as_cell(value) for name, value in fields.items() if name not in used}


def _as_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)
