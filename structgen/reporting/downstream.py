"""A user's table of downstream scores: a row for each model, and a column for each score."""

from __future__ import annotations

import contextlib
import re
import unicodedata
from collections.abc import Iterator, Sequence

from etils import epy

from structgen import files, tables
from structgen.errors import InputError
from structgen.families.t5 import model_key

with epy.lazy_imports():
    import pandas as pd

# Of those that a table has, the first names its models.
_MODEL_COLUMNS = [
    tables.Column(name, required=False)
    for name in ("model", "model name", "architecture", "checkpoint", "name")
]
_EXAMPLE = "Start the table like this: model,SuperGLUE,SQuAD,perplexity"
_BLANKS = ("", "-", "--", "\u2013", "\u2014", "none", *map(str.lower, tables.NO_VALUE))
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}", re.ASCII)
# As in 1 204 and 1.204,5. Without its decimals, the second would be ambiguous.
_GROUPED = re.compile(
    r"""[-+]?[1-9]\d{0,2}
    (?: (?:(?P<space>[ ])\d{3})+ (?:[.,]\d+)?
      | (?P<mark>[.,])\d{3} (?:(?P=mark)\d{3})* (?!(?P=mark))[.,]\d+ )""",
    re.ASCII | re.VERBOSE,
)


def read_downstream(path: files.PathLike) -> pd.DataFrame:
    """The scores, indexed by `model_key`, with NaN where a model has none."""
    table = _read_table(path)
    if table.header is None:
        raise InputError(f"{path}: is empty. {_EXAMPLE}")
    model = next(column.name for column in _MODEL_COLUMNS if column.name in table.positions)
    rows = [row for row in table.rows if not row.cells[0].startswith("#")]
    columns = _score_columns(table, table.header, rows, table.positions[model])
    _check_commas(table, rows, list(columns.values()))
    scores = pd.DataFrame(
        {name: dict(_numbers(table, rows, name, position)) for name, position in columns.items()}
    )
    first_lines: dict[str, int] = {}
    for row in (row for row in rows if row.line in scores.index):
        if not (name := " ".join(table.cell(row, model).split())):
            raise InputError(
                f"{table.place(row)}: has scores but no model. Name it, or delete the row."
            )
        first = first_lines.setdefault(model_key(name), row.line)
        if not scores.loc[row.line].equals(scores.loc[first]):
            raise InputError(
                f"{table.place(row)}: {name!r} has other scores on line {first}. Keep one row."
            )
    return scores.loc[list(first_lines.values())].set_axis(list(first_lines))


def _read_table(path: files.PathLike) -> tables.Table:
    """R and pandas write the names of rows in a first column that has no name itself."""
    try:
        return tables.read(path, _MODEL_COLUMNS, has_notes=True, remedy=_EXAMPLE)
    except InputError:
        with contextlib.suppress(InputError):
            table = tables.read(path, _MODEL_COLUMNS, {"model": "1"}, has_notes=True)
            has_names = not any(tables.is_number(row.cells[0]) for row in table.rows)
            if table.header and not table.header.cells[0] and has_names:
                return table
        raise


def _score_columns(
    table: tables.Table, header: tables.Row, rows: Sequence[tables.Row], model_position: int
) -> dict[str, int]:
    """The place of each named column that holds a number."""
    columns: dict[str, int] = {}
    for position, written in enumerate(header.cells):
        name = " ".join(written.split())
        has_numbers = any(_NUMBER.fullmatch(_bare(row.cells[position])) for row in rows)
        if name and has_numbers and position != model_position:
            if name.lower() in map(str.lower, columns):
                raise InputError(
                    f"{table.place(header)}: two columns are named {name!r}. Rename one."
                )
            columns[name] = position
    if not columns:
        raise InputError(
            f"{table.place(header)}: no column under this header holds numbers. Add scores."
        )
    return columns


def _check_commas(table: tables.Table, rows: Sequence[tables.Row], columns: Sequence[int]) -> None:
    """A comma marks decimals if it cannot mark thousands somewhere, and no number has a point."""
    texts = ((row, _bare(row.cells[position])) for row in rows for position in columns)
    numbers = [(row, text) for row, text in texts if _NUMBER.fullmatch(text)]
    with_comma = [(row, text) for row, text in numbers if "," in text]
    is_unsure = all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in with_comma)
    if with_comma and (is_unsure or any("." in text for _, text in numbers)):
        row, text = with_comma[0]
        raise InputError(
            f"{table.place(row)}: the comma in {text!r} may mark decimals or thousands. Write"
            " every number with a decimal point and no other mark."
        )


def _numbers(
    table: tables.Table, rows: Sequence[tables.Row], name: str, position: int
) -> Iterator[tuple[int, float]]:
    """A column's numbers, each after its line."""
    filled = [row for row in rows if _bare(row.cells[position]) not in _BLANKS]
    for row in filled:
        text, place = row.cells[position], table.place(row)
        if not _NUMBER.fullmatch(_bare(text)):
            raise InputError(f"{place}: {name} is {text!r}. Give a number, or leave it empty.")
        if text.endswith("%") != filled[0].cells[position].endswith("%"):
            raise InputError(f"{place}: {name} mixes percentages and plain numbers. Use one.")
        yield row.line, float(_bare(text).replace(",", "."))


def _bare(text: str) -> str:
    """Without a percent sign, or marks that can only be between thousands."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("\u2212", "-")
    plain = plain.lstrip("'").removesuffix("%").strip()
    grouped = _GROUPED.fullmatch(plain)
    return plain.replace(grouped["space"] or grouped["mark"], "") if grouped else plain
