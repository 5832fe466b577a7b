"""Results on standard output: as tables for people, or as one JSON object."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.style import Style
from rich.text import Text

Results = Mapping[str, Any]

_GAP, _WIDTH_IN_FILES = "   ", 200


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
    # rich's own tables take longer to lay out a word than a small model takes to score ten.
    console, columns = Console(), list(itertools.zip_longest(header, *rows))
    texts = [list(map(_cell, column)) for column in columns]
    widths = _widths(texts, console.width if console.is_terminal else _WIDTH_IN_FILES)
    aligned = [
        [_aligned(text, width, is_numeric, console) for text in column]
        for column, width, is_numeric in zip(texts, widths, map(_is_numeric, columns), strict=True)
    ]
    names, *others = zip(*aligned, strict=True)
    # The names stand on the rule, however many lines each has.
    head = "\n".join(_side_by_side([lines[::-1] for lines in names], widths)[::-1])
    rule = ("-" if console.options.ascii_only else "─") * _total_width(widths)
    body = (line for cells in others for line in _side_by_side(cells, widths))
    print(Style(bold=bool(console.color_system)).render(head), rule, *body, sep="\n")


def _is_numeric(column: Sequence[object]) -> bool:
    return any(isinstance(value, int | float) for value in column)


def _widths(columns: Sequence[Sequence[str]], total: int) -> list[int]:
    """The widest columns give way until all fit."""
    widths = [min(total, max(map(cell_len, "\n".join(texts).split("\n")))) for texts in columns]
    while _total_width(widths) > total and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    return widths


def _total_width(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _aligned(text: str, width: int, is_numeric: bool, console: Console) -> list[str]:
    """A cell's lines, each filled up to `width`."""
    if (spare := width - cell_len(text)) >= 0 and text.isprintable():
        return [" " * spare + text if is_numeric else text + " " * spare]
    side: JustifyMethod = "right" if is_numeric else "left"
    return [line.plain for line in Text(text).wrap(console, width, justify=side, overflow="fold")]


def _side_by_side(cells: Sequence[Sequence[str]], widths: Sequence[int]) -> list[str]:
    return [
        _GAP.join(part or " " * width for part, width in zip(parts, widths, strict=True))
        for parts in itertools.zip_longest(*cells)
    ]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)
