"""The user's table of downstream scores: a row for each model, a column for each benchmark."""

import csv
import itertools
import math
import re
from collections.abc import Sequence

import pandas as pd

from structgen import files
from structgen.errors import InputError

MAX_LINES = 10_000
_MODEL_HEADERS = ("model", "model name", "architecture", "checkpoint", "name")
_BLANKS = ("", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "none", "null")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}", re.ASCII)

_Row = tuple[int, list[str]]


def read_downstream(path: files.PathLike) -> pd.DataFrame:
    """Scores indexed by `model_key`, with NaN where a model has none."""
    (line, header), *rows = _read_table(path)
    at = _model_column(header) or 0
    width = max(index for index, name in enumerate(header, 1) if name)
    rows = [_fitted(path, row, width) for row in rows if _is_data(row[1], header)]
    _check_commas(path, [(n, text) for n, row in rows for text in row])
    columns: dict[str, list[float]] = {}
    for index, name in enumerate(header[:width]):
        texts = [(number, row[index]) for number, row in rows]
        if index == at or not name or not any(_NUMBER.fullmatch(_bare(t)) for _, t in texts):
            continue
        if name.lower() in map(str.lower, columns):
            raise InputError(f"{path}:{line}: two columns are named {name!r}. Rename one.")
        columns[name] = _read_column(path, name, texts)
    if not columns:
        raise InputError(f"{path}:{line}: no column under this header holds numbers. Add scores.")
    scores = pd.DataFrame(columns, index=[number for number, _ in rows])
    return _by_model(path, scores.dropna(how="all"), {number: row[at] for number, row in rows})


def model_key(name: str) -> str:
    """One spelling for google/t5-efficient-base-nl8, T5 base NL8, t5-base-nl8 and NL8."""
    name = re.sub(r"\b(nl|el|dl|dm|ff|kv|nh)[\s_-]+(?=\d)", r"\1", name.lower().rpartition("/")[2])
    parts = [part for part in re.split(r"[\s_-]+", name) if part not in ("", "t5", "efficient")]
    if parts and re.fullmatch(r"[a-z][a-z]\d+k?", parts[0]):
        parts.insert(0, "base")
    # The public checkpoints' names round these two widths.
    widths = {"ff1000": "ff1024", "ff1k": "ff1024", "ff2000": "ff2048", "ff2k": "ff2048"}
    return "-".join(["t5", *(widths.get(part, part) for part in parts)])


def _read_table(path: files.PathLike) -> list[_Row]:
    """The header and the rows under it, split at the separator that reveals a header."""
    lines = [f"{line}\n" for _, line in itertools.islice(files.read_lines(path), MAX_LINES + 1)]
    if len(lines) > MAX_LINES:
        raise InputError(f"{path}: has over {MAX_LINES:,} lines. Give one row for each model.")
    for separator in ",;\t|":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [" ".join(text.split()) for text in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}. Save it as CSV.") from None
        for index, (_, row) in enumerate(rows):
            if sum(map(bool, row)) > 1 and _model_column(row) is not None:
                return rows[index:]
    raise InputError(
        f"{path}: has no header with a column named model and a column of scores."
        " Start it like this: model,SuperGLUE,SQuAD,perplexity"
    )


def _model_column(header: Sequence[str]) -> int | None:
    names = [re.sub(r"[\W_]+", " ", name.lower()).strip() for name in header]
    return next((names.index(name) for name in _MODEL_HEADERS if name in names), None)


def _is_data(row: Sequence[str], header: Sequence[str]) -> bool:
    """Blank rows, notes and repeats of the header are not."""
    is_comment = bool(row) and row[0].startswith("#")
    return sum(map(bool, row)) > 1 and list(row) != header and not is_comment


def _fitted(path: files.PathLike, row: _Row, width: int) -> _Row:
    number, texts = row
    if len(texts) < width or any(texts[width:]):
        raise InputError(
            f"{path}:{number}: has {len(texts)} fields, and the header has {width}."
            " Give each column a field, and quote any that holds the separator."
        )
    return number, texts[:width]


def _bare(text: str) -> str:
    return text.lower().replace("\u2212", "-").lstrip("'").removesuffix("%").strip()


def _check_commas(path: files.PathLike, texts: Sequence[tuple[int, str]]) -> None:
    """A comma marks decimals if it cannot mark thousands somewhere, and no number has a point."""
    numbers = [(line, _bare(text)) for line, text in texts if _NUMBER.fullmatch(_bare(text))]
    with_comma = [(line, text) for line, text in numbers if "," in text]
    unsure = all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in with_comma)
    if with_comma and (unsure or any("." in text for _, text in numbers)):
        raise InputError(
            f"{path}:{with_comma[0][0]}: the comma in {with_comma[0][1]!r} may mark decimals or"
            " thousands. Write every number with a decimal point and no other mark."
        )


def _read_column(path: files.PathLike, name: str, texts: Sequence[tuple[int, str]]) -> list[float]:
    filled = [(line, text) for line, text in texts if _bare(text) not in _BLANKS]
    for line, text in filled:
        if not _NUMBER.fullmatch(_bare(text)):
            raise InputError(
                f"{path}:{line}: {name} is {text!r}. Give a number, or leave it empty."
            )
        if text.endswith("%") != filled[0][1].endswith("%"):
            raise InputError(f"{path}:{line}: {name} mixes percentages and plain numbers. Use one.")
    values = {line: float(_bare(text).replace(",", ".")) for line, text in filled}
    return [values.get(line, math.nan) for line, _ in texts]


def _by_model(path: files.PathLike, scores: pd.DataFrame, names: dict[int, str]) -> pd.DataFrame:
    first_line: dict[str, int] = {}
    for line in scores.index:
        if not names[line]:
            raise InputError(f"{path}:{line}: has scores but no model. Name it, or delete the row.")
        first = first_line.setdefault(model_key(names[line]), line)
        if not scores.loc[line].equals(scores.loc[first]):
            raise InputError(
                f"{path}:{line}: {names[line]!r} has other scores on line {first}. Keep one row."
            )
    return scores.loc[list(first_line.values())].set_axis(list(first_line))
