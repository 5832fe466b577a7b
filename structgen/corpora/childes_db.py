"""The utterance table of childes-db, as CSV or a spreadsheet."""

import functools
import itertools
import logging
import operator
import re
import statistics
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structgen import tables
from structgen.corpora.notation import MALFORMED
from structgen.corpora.sources import Skips, Source
from structgen.corpora.speakers import DAYS_IN, Speaker
from structgen.corpora.spool import sorted_on_disk
from structgen.corpora.text_tables import NO_VALUE, count_titles
from structgen.corpora.transcripts import Transcript, Utterance, final_mark, within_limits
from structgen.errors import InputError

logger = logging.getLogger(__name__)

_REQUIRED = ("gloss", "type", "speaker_role", "target_child_age", "transcript_id")
_OPTIONAL = ("speaker_code", "utterance_order", "language", "token_order")
_COLUMNS = [tables.Column(name, required=name in _REQUIRED) for name in (*_REQUIRED, *_OPTIONAL)]
_MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "\\n"})
_NUMBER = re.compile(r"\d{1,15}([.,]\d+)?(e[+-]?\d{1,2})?", re.IGNORECASE)
# The separators that cannot be decimal marks: those of 1 240, 1,240.5 and 1.240,5.
_THOUSANDS = re.compile(r"[ '](?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},)")
# The database counts days, and its R and Python clients count months. As months, these ages would
# be a teenager's, an adult's and a grandparent's.
_SELDOM_MONTHS, _LIKELY_DAYS, _SURELY_DAYS = 150, 300, 600


class _UtteranceRow(NamedTuple):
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


def is_childes_db(sheets: Sequence[tables.Sheet]) -> bool:
    """Whether a header has the speech and one other column of childes-db, if not all."""
    others = ["speaker_role", "target_child_age", "transcript_id", "speaker_code"]
    return any(
        "gloss" in keys and not keys.isdisjoint(map(tables.column_key, others))
        for sheet in sheets
        for row in sheet.head
        if (keys := set(map(tables.column_key, row.cells)))
    )


def read_childes_db(source: Source, age_unit: str | None, skips: Skips) -> Iterator[Transcript]:
    """The table's transcripts by id, each in the order in which it was spoken."""
    first_lines: dict[float, int] = {}
    speaker = functools.cache(Speaker)
    by_transcript = operator.attrgetter("transcript_id", "age")
    unsorted = _rows(source, first_lines, skips)
    with sorted_on_disk(unsorted, len(_UtteranceRow._fields), keys=4) as cells:
        days = DAYS_IN[_unit(source.name, first_lines, age_unit)]
        for _, group in itertools.groupby(map(_UtteranceRow._make, cells), by_transcript):
            rows = within_limits(source.name, group)
            spoken = [
                Utterance(row.line_number, speaker(row.code, row.role), row.text) for row in rows
            ]
            first = rows[0]
            age = first.age * days if first.age else None
            yield Transcript(source.name, first.line_number, age, first.language, spoken)


def _rows(source: Source, first_lines: dict[float, int], skips: Skips) -> Iterator[_UtteranceRow]:
    """Also notes in `first_lines` where each age first stands."""
    remedy = f"It needs the columns {', '.join(_REQUIRED)}; for plain text give --format text."
    layout = tables.layout_of(source.sheets(), _COLUMNS, {}, needs_header=True, remedy=remedy)
    if layout.header and "token_order" in layout.positions:
        raise InputError(
            f"{layout.place(layout.header)}: is a table of tokens. Export the utterances."
        )
    count_titles(layout, skips)
    positions = layout.positions.items()
    separator = layout.sheet.separator or "\t"
    for raw in layout.unchecked_rows():
        if not _is_whole(raw, layout.width, separator):
            # There is no telling which cell holds the speech.
            skips.warn(MALFORMED, layout.place(raw), separator.join(raw.cells))
            continue
        record = {name: raw.cells[index] for name, index in positions}
        try:
            row = _row(raw.line, record)
        except ValueError:
            skips.warn(MALFORMED, layout.place(raw), record["gloss"])
            continue
        if row.age:
            first_lines.setdefault(row.age, raw.line)
        yield row


def _is_whole(row: tables.Row, width: int, separator: str) -> bool:
    """Two stray quotes make one cell of all the cells between them."""
    text = "".join(row.cells)
    has_swallowed = "\n" in text and text.count(separator) >= width - 1
    fits = len(row.cells) == width or len(row.cells) > width >= row.width
    return fits and not has_swallowed


def _row(number: int, record: dict[str, str]) -> _UtteranceRow:
    gloss = "" if record["gloss"] in NO_VALUE else record["gloss"].replace("\n", " ")
    position = _number(record.get("utterance_order", ""))
    return _UtteranceRow(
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
