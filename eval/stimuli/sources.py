"""Whether a file holds sentences or a table. Its content decides, whatever its name."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from structgen import files, tables
from structgen.corpora.sources import extension
from structgen.errors import InputError
from structgen.eval.stimuli import columns
from structgen.eval.stimuli.columns import Chosen
from structgen.tables import Table

PLAIN_REMEDY = "If each line is a sentence, add --plain."

_HEAD_LINES, _HEADER_WITHIN = 50, 3
_SPACED_NAMES = re.compile(r'[^\t,;|"]+ [^\t,;|"]+')
_SCRIPT = re.compile(
    r"""\s*var items\b|.*"\w+",\s*\{\s*["']?s["']?\s*:|# \S+ \d+ \S+\s*$|# Results on """
)
_NUMBERED = re.compile(r"\s*\(?(\d{1,6})[a-z]?(?:[.):,;]?\s+\S|[.):][^\W\d])")
# What every line of a table may look like, if only spaces part its cells.
_LABELLED = (
    re.compile(r"\s*[a-z][\w-]*([,;:] | {2}) *[A-Z]"),
    re.compile(r"\s*[\w-]*\d[\w-]*[.):,;]?( +[a-z\d][\w,-]*){0,3} +[A-Z]"),
    re.compile(r"\s*(\S+|.*[.?!])( +-?\d[\d.]*(?<!\.))+\s*$"),
)


class NumberedLine(NamedTuple):
    number: int
    text: str


def read_source(
    path: files.PathLike, chosen: Chosen, boundary: str | None, plain: bool
) -> Table | list[NumberedLine]:
    name, content = str(path), tables.content_of(path)
    if content[:4] in tables.SIGNATURES:
        return _from_cells(name, content, chosen)
    decoded = files.decode_lines(io.BytesIO(content), name)
    lines = [NumberedLine(number, text) for number, text in decoded if text.strip()]
    if plain or not lines:
        return lines
    _refuse_script(name, lines)
    head = [line.text for line in lines[:_HEAD_LINES]]
    if tables.opens_json(head[0]) or extension(name) in (".json", ".jsonl"):
        return _from_json(name, lines)
    header = _header_at(lines)
    if header is not None and _SPACED_NAMES.fullmatch(head[header].strip()):
        with _or_plain():
            return tables.from_spaced(name, lines[header:])
    if chosen or header is not None or _is_saved_column(name, head):
        return _from_cells(name, content, chosen)
    if not _has_cells(head, boundary):
        _refuse_labelled(name, lines)
        return lines
    with _or_plain():
        table = _from_cells(name, content, chosen)
    if table.width == 1:
        raise InputError(f"{name}: seems a table among comments. Give it a header. {PLAIN_REMEDY}")
    return table


@contextlib.contextmanager
def _or_plain() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} {PLAIN_REMEDY}") from None


def _header_at(lines: Sequence[NumberedLine]) -> int | None:
    """Under a title, one name alone is a header only after a blank line. It may be a word."""
    for index, (number, text) in enumerate(lines[:_HEADER_WITHIN]):
        is_set_apart = not index or lines[index - 1].number < number - 1
        if columns.is_header(text) and (is_set_apart or not text.strip().isalpha()):
            return index
    return None


def _from_cells(name: str, content: bytes, chosen: Chosen) -> Table:
    wanted, picked = columns.for_reader(chosen)
    remedy = "Give --columns the header's names, or numbers from 1."
    return tables.read(name, wanted, picked, needs_header=False, remedy=remedy, content=content)


def _refuse_script(name: str, lines: Sequence[NumberedLine]) -> None:
    for number, text in lines[:_HEAD_LINES]:
        if _SCRIPT.match(text):
            raise InputError(
                f"{name}:{number}: this is a script or a log of Ibex or Linger. Save its"
                f" sentences or words as a table with a header. {PLAIN_REMEDY}"
            )


def _has_cells(head: Iterable[str], boundary: str | None) -> bool:
    """Without its name, a .csv file of plain sentences is not cut at their commas."""
    content = "\n".join(line for line in head if not line.startswith("# ")).encode()
    sheets = tables.sheets_of("", lambda: io.BytesIO(content))
    sheets = [sheet for sheet in sheets if boundary is None or sheet.separator != boundary]
    wanted, _ = columns.for_reader({})
    header = tables.find_header(sheets, wanted, {})
    if header and header.row.filled > 1 and columns.is_header("\t".join(header.row.cells)):
        return True
    return tables.likeliest(sheets).separator is not None


def _is_saved_column(name: str, head: Sequence[str]) -> bool:
    """A spreadsheet saves a sentence with a comma in quotes, and pandas heads a column 0."""
    has_quotes = any(re.fullmatch(r'".*"[,;\t]*', line.strip()) for line in head)
    return extension(name) in tables.EXTENSIONS and (has_quotes or head[0] == "0")


def _refuse_labelled(name: str, lines: Sequence[NumberedLine]) -> None:
    """A number or a label beside each sentence would be scored as one of its words."""
    # The first line may be a header.
    for body in (lines[:_HEAD_LINES], lines[1:_HEAD_LINES]):
        matches = [_NUMBERED.match(line.text) for line in body]
        numbers = [int(match[1]) for match in matches if match]
        steps = {later - earlier for earlier, later in itertools.pairwise(numbers)}
        are_counted = all(matches) and steps <= {0, 1} and min(numbers, default=2) <= 1
        are_labelled = any(all(shape.match(line.text) for line in body) for shape in _LABELLED)
        if len(body) > 1 and (are_counted or are_labelled):
            raise InputError(
                f"{name}:{body[0].number}: every line has a number or a label, as in"
                f" {body[0].text[:40]!r}. If this is a table, put tabs between its columns."
                f" {PLAIN_REMEDY}"
            )


def _from_json(name: str, lines: Sequence[NumberedLine]) -> Table:
    """An object on each line, or one list of them. Its keys are the columns."""
    if lines[0].text.lstrip().startswith("["):
        whole = "\n".join(line.text for line in lines)
        wrapped = files.parse_json_object(f'{{"rows": {whole}}}', name)
        objects = list(enumerate(wrapped["rows"], 1))
    else:
        objects = [(n, files.parse_json_object(text, f"{name}:{n}")) for n, text in lines]
    if not all(isinstance(each, dict) for _, each in objects):
        raise InputError(f'{name}: expected objects, such as {{"sentence": "It rains."}}.')
    return tables.from_objects(name, objects)
