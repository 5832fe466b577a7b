"""The utterance table of childes-db, as CSV."""

import csv
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from structgen.corpora.sources import Skips, Source
from structgen.corpora.transcripts import DAYS_IN, Speaker, Transcript, Utterance
from structgen.errors import InputError

_REQUIRED = ("gloss", "type", "speaker_role", "target_child_age", "transcript_id")
_MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "\\n"})
_NUMBER = re.compile(r"\d+([.,]\d+)?(e[+-]?\d{1,2})?", re.IGNORECASE)
# The database counts days and its R and Python clients count months. No child is 300 months old.
_SURELY_DAYS = 300


class _Row(NamedTuple):
    order: float
    age: float | None
    utterance: Utterance


def delimiter_of_header(line: str) -> str | None:
    """The delimiter, if `line` is the header of a childes-db table."""
    for delimiter in ",;\t|":
        columns = set(map(_column_name, line[:10_000].split(delimiter)))
        if "gloss" in columns and not columns.isdisjoint({*_REQUIRED[2:], "speaker_code"}):
            return delimiter
    return None


def read_childes_db(source: Source, age_unit: str | None, skips: Skips) -> Iterator[Transcript]:
    """The table's transcripts by id, each in the order in which it was spoken."""
    transcripts: dict[tuple[str, float | None], list[_Row]] = {}
    for number, cells in _records(source, skips):
        try:
            row = _row(number, cells)
        except ValueError:
            skips.warn("malformed utterance", f"{source.name}:{number}")
        else:
            transcripts.setdefault((cells["transcript_id"], row.age), []).append(row)
    ages = [age for _, age in transcripts if age]
    if age_unit == "months" and max(ages, default=0) >= _SURELY_DAYS:
        raise InputError(
            f"{source.name}: an age of {max(ages):g} must be in days. Drop --age-unit."
        )
    days = DAYS_IN[age_unit or _evident_unit(source.name, ages)]
    for key in sorted(transcripts, key=lambda key: (len(key[0]), key[0])):
        rows = sorted(transcripts.pop(key), key=lambda row: row.order)
        age = None if key[1] is None else key[1] * days
        spoken = [row.utterance for row in rows]
        if age and age < 10 and age % 1 and days == 1:
            raise InputError(
                f"{source.name}:{spoken[0].line_number}: the age reads as {age:g} days. "
                "Save the table without thousands separators."
            )
        yield Transcript(source.name, spoken[0].line_number, age, spoken)


def _records(source: Source, skips: Skips) -> Iterator[tuple[int, dict[str, str]]]:
    lines = source.lines()
    delimiter, columns = _header(source.name, lines)
    for number, line in lines:
        if not line.strip(f'{delimiter} \t"') or ("gloss" in line and delimiter_of_header(line)):
            continue
        cells = _cells(line, delimiter)
        if len(cells) < len(columns) or any(cells[len(columns) :]):
            skips.warn("malformed utterance", f"{source.name}:{number}")
        else:
            yield number, dict(zip(columns, cells, strict=False))


def _header(file: str, lines: Iterator[tuple[int, str]]) -> tuple[str, list[str]]:
    """Consumes `lines` up to the header, which may stand under a title."""
    needed = f"It needs the columns {', '.join(_REQUIRED)}"
    for number, line in lines:
        if not (delimiter := delimiter_of_header(line)):
            continue
        columns = [_column_name(cell) for cell in _cells(line, delimiter)]
        if "token_order" in columns:
            raise InputError(f"{file}:{number}: is a table of tokens. Export the utterances.")
        for name in _REQUIRED:
            if columns.count(name) != 1:
                fault = "more than one" if name in columns else "no"
                raise InputError(f"{file}:{number}: the header has {fault} {name!r}. {needed}.")
        while not columns[-1]:
            columns.pop()
        return delimiter, columns
    raise InputError(
        f"{file}:1: is not a childes-db table. {needed}; for plain text give --format text."
    )


def _column_name(cell: str) -> str:
    return re.sub(r"[ .-]", "_", cell.strip().strip('\ufeff"').strip().lower())


def _cells(line: str, delimiter: str) -> list[str]:
    # A row is a line. Parsing each by itself keeps a stray quote from swallowing those after it.
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _row(number: int, cells: dict[str, str]) -> _Row:
    speaker = Speaker(
        sys.intern(cells.get("speaker_code", "")),
        sys.intern(cells["speaker_role"].replace(" ", "_")),
    )
    gloss = "" if cells["gloss"] in ("NA", "NULL", "\\N") else cells["gloss"]
    order = _number(cells.get("utterance_order", ""))
    utterance = Utterance(number, speaker, f"{gloss} {_final_mark(cells['type'].lower())}")
    return _Row(number if order is None else order, _number(cells["target_child_age"]), utterance)


def _final_mark(utterance_type: str) -> str:
    if "question" in utterance_type:
        return "?"
    return "!" if "emphatic" in utterance_type else "."


def _number(cell: str) -> float | None:
    if cell.lower() in _MISSING:
        return None
    if not _NUMBER.fullmatch(cell):
        raise ValueError(cell)
    return float(cell.replace(",", "."))


def _evident_unit(file: str, ages: list[float]) -> str:
    if ages and max(ages) < _SURELY_DAYS:
        raise InputError(
            f"{file}: target_child_age is at most {max(ages):g}, which could be months (from "
            "childesr) or days (from the database). Run `structgen corpus` with --age-unit."
        )
    return "days"
