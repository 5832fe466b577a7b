"""The utterance table of childes-db, as CSV."""

import csv
import functools
import itertools
import logging
import re
import statistics
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from structgen.corpora.notation import MALFORMED
from structgen.corpora.sources import Skips, Source
from structgen.corpora.speakers import DAYS_IN, Speaker
from structgen.corpora.spool import sorted_on_disk
from structgen.corpora.transcripts import Transcript, Utterance, final_mark, within_limits
from structgen.errors import InputError

logger = logging.getLogger(__name__)

_REQUIRED = ("gloss", "type", "speaker_role", "target_child_age", "transcript_id")
_MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "\\n"})
_NUMBER = re.compile(r"\d{1,15}([.,]\d+)?(e[+-]?\d{1,2})?", re.IGNORECASE)
# The separators that cannot be decimal marks: those of 1 240, 1,240.5 and 1.240,5.
_THOUSANDS = re.compile(r"[ '](?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},)")
# The database counts days, and its R and Python clients count months. As months, these ages would
# be a teenager's, an adult's and a grandparent's.
_SELDOM_MONTHS, _LIKELY_DAYS, _SURELY_DAYS = 150, 300, 600
_MAX_LINES_IN_ROW = 20

_Lines = Iterator[tuple[int, str]]


class _Row(NamedTuple):
    """The first four fields give the order. A shorter id comes first, as a number would."""

    id_length: int
    transcript_id: str
    age: float | None
    position: float
    line_number: int
    code: str
    role: str
    language: str
    text: str


def delimiter_of_header(line: str) -> str | None:
    """The delimiter, if `line` is the header of a childes-db table."""
    for delimiter in ",;\t|" if "gloss" in line.lower() else "":
        columns = set(map(_column_name, line[:10_000].split(delimiter)))
        if "gloss" in columns and not columns.isdisjoint({*_REQUIRED[2:], "speaker_code"}):
            return delimiter
    return None


def read_childes_db(source: Source, age_unit: str | None, skips: Skips) -> Iterator[Transcript]:
    """The table's transcripts by id, each in the order in which it was spoken."""
    first_lines: dict[float, int] = {}
    speaker = functools.cache(Speaker)
    with sorted_on_disk(_rows(source, first_lines, skips), len(_Row._fields), keys=4) as cells:
        days = DAYS_IN[_unit(source.name, first_lines, age_unit)]
        for _, group in itertools.groupby(cells, lambda row: row[:3]):
            rows = within_limits(source.name, map(_Row._make, group))
            spoken = [Utterance(r.line_number, speaker(r.code, r.role), r.text) for r in rows]
            first = rows[0]
            age = first.age * days if first.age else None
            yield Transcript(source.name, first.line_number, age, first.language, spoken)


def _rows(source: Source, first_lines: dict[float, int], skips: Skips) -> Iterator[_Row]:
    """Also notes in `first_lines` where each age first stands."""
    lines = source.lines()
    delimiter, columns = _header(source.name, lines, skips)
    for number, line in _whole_rows(lines, delimiter, len(columns)):
        if not line.strip(f'{delimiter} \t"') or ("gloss" in line and delimiter_of_header(line)):
            continue
        cells = _cells(line, delimiter)
        if len(cells) < len(columns) or any(cells[len(columns) :]):
            # There is no telling which cell holds the speech.
            skips.warn(MALFORMED, f"{source.name}:{number}", line)
            continue
        record = dict(zip(columns, cells, strict=False))
        try:
            row = _row(number, record)
        except ValueError:
            skips.warn(MALFORMED, f"{source.name}:{number}", record["gloss"])
            continue
        if row.age:
            first_lines.setdefault(row.age, number)
        yield row


def _whole_rows(lines: _Lines, delimiter: str, width: int) -> _Lines:
    """Joins the lines that a quoted cell spans. A stray quote never swallows another row."""
    held: list[tuple[int, str]] = []
    for number, line in lines:
        if not held and line.count('"') % 2 == 0:
            yield number, line
            continue
        held.append((number, line))
        texts = [text for _, text in held]
        full_rows = sum(text.count(delimiter) >= width - 1 for text in texts)
        if full_rows > 1 or len(held) > _MAX_LINES_IN_ROW:
            yield from held
            held = []
        elif (row := " ".join(texts)).count('"') % 2 == 0:
            yield held[0][0], row
            held = []
    yield from held


def _header(file: str, lines: _Lines, skips: Skips) -> tuple[str, list[str]]:
    """Consumes `lines` up to the header, which may stand under a title."""
    needed = f"It needs the columns {', '.join(_REQUIRED)}"
    for number, line in lines:
        if not (delimiter := delimiter_of_header(line)):
            if title := re.sub('[,;|"]', " ", line).strip():
                skips.add("title above the header", f"{file}:{number}", title)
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
    if '"' not in line:
        return list(map(str.strip, line.split(delimiter)))
    reader = csv.reader([line, ""], delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return []
    # The reader goes on to the second line only if a quote was left open.
    return list(map(str.strip, cells)) if reader.line_num == 1 else []


def _row(number: int, record: dict[str, str]) -> _Row:
    gloss = "" if record["gloss"] in ("NA", "NULL", "\\N") else record["gloss"]
    position = _number(record.get("utterance_order", ""))
    return _Row(
        len(record["transcript_id"]),
        record["transcript_id"],
        _number(record["target_child_age"]),
        number if position is None else position,
        number,
        record.get("speaker_code", ""),
        record["speaker_role"].replace(" ", "_"),
        record.get("language", ""),
        f"{gloss} {final_mark(record['type'].lower())}",
    )


@functools.lru_cache(1024)
def _number(cell: str) -> float | None:
    if cell.lower() in _MISSING:
        return None
    number = _THOUSANDS.sub("", unicodedata.normalize("NFKC", cell))
    if not _NUMBER.fullmatch(number):
        raise ValueError(cell)
    return float(number.replace(",", "."))


def _unit(file: str, first_lines: dict[float, int], stated: str | None) -> str:
    """Goes by the median of the distinct ages, which one mistyped age cannot move far."""
    if not first_lines:
        return "days"
    least, median, most = min(first_lines), statistics.median_low(first_lines), max(first_lines)
    if stated == "days" or (not stated and most >= _LIKELY_DAYS):
        _refuse_thousands_separators(file, first_lines)
    ages = f"{file}: target_child_age runs from {least:g} to {most:g}, with a median of {median:g}"
    if stated == "months" and median >= _SURELY_DAYS:
        logger.warning("%s, which looks like days. Check --age-unit.", ages)
    if stated == "days" and median < _SELDOM_MONTHS:
        logger.warning("%s, which looks like months. Check --age-unit.", ages)
    if stated or median >= _SURELY_DAYS or (median >= _LIKELY_DAYS and least >= _SELDOM_MONTHS):
        return stated or "days"
    raise InputError(
        f"{ages}, which could be months (from childesr) or days (from the database). Run "
        "`structgen corpus` with --age-unit."
    )


def _refuse_thousands_separators(file: str, first_lines: dict[float, int]) -> None:
    for age, number in first_lines.items():
        if 1 < age < 10 and age % 1 and round(age, 3) == age:
            raise InputError(
                f"{file}:{number}: the age reads as {age:g} days. Save the table without "
                "thousands separators or, if its ages are months, give --age-unit months."
            )
