"""Results on standard output: as tables for people, or as one JSON object."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Results = Mapping[str, Any]


def print_results(results: Results, as_json: bool, plain: str | Callable[[Results], None]) -> None:
    """Prints one JSON object, or else `plain`: a text, or a function that prints the results."""
    if as_json:
        print(json.dumps(results, indent=2))
    elif isinstance(plain, str):
        print(plain)
    else:
        plain(results)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints rows under a header: shares to three places, counts with thousands separators."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, name in enumerate(header):
        numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)
