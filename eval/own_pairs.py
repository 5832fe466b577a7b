"""A user's own minimal pairs, as JSON lines or as a table with a header."""

import csv
import functools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence

from etils import epath

from structgen.corpora import csv_table
from structgen.corpora.sources import Source
from structgen.errors import InputError
from structgen.eval import evaluator, suite_files
from structgen.eval.evaluator import Request
from structgen.eval.minimal_pairs import Located, MinimalPairs, Pair
from structgen.eval.suite_files import Line, PairSuite
from structgen.tasks.examples import read_bounded

logger = logging.getLogger(__name__)

_NO_SUITE = PairSuite("", 0, ())
_EXTENSIONS = (".jsonl", ".csv", ".tsv")
_ROLES = {
    **dict.fromkeys(("good", "grammatical", "acceptable"), "good"),
    **dict.fromkeys(("bad", "ungrammatical", "unacceptable"), "bad"),
    "context": "context",
    "subtask": "subtask",
}
_JSON = re.compile(r'\s*(\{|\[\s*([{"]|$))')
_DELIMITERS = ",;\t|"
_NO_VALUE = ("NA", "NULL", "#N/A")  # As R, databases and spreadsheets write an empty cell.
# Results are saved in a file of this name.
_SUBTASK = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*")
_LONGEST_SUBTASK = 200
_NAMES = "Call them good and bad, or sentence_good and sentence_bad."


class OwnPairs(MinimalPairs):
    @classmethod
    def locate(cls, request: Request) -> Located:
        if request.data is None:
            raise InputError(
                "--suite pairs scores your own sentences. Give --data: a CSV, TSV or JSON-lines"
                " file with the columns good and bad, or a folder of such files."
            )
        path = epath.Path(request.data)
        paths = suite_files.files_by_stem(path, _EXTENSIONS)
        return Located(_NO_SUITE, paths, suite_files.data_name(path, request.suite))

    def read(self, located: Located, request: Request) -> dict[str, list[Pair]]:
        found: dict[str, list[Pair]] = {}
        firsts: dict[str, tuple[str, Line]] = {}
        for stem, path in located.paths.items():
            for line in _read(path):
                name = _subtask(line) or stem
                name, first = firsts.setdefault(name.lower(), (name, line))
                if first.path != path:
                    raise InputError(
                        f"{line.place}: the subtask {name!r} is also in {first.path}. Rename one."
                    )
                found.setdefault(name, []).append(_pair(line))
        self.whole_suite = list(found)
        return {name: found[name] for name in evaluator.select(found, request.subtasks, (), "")}


def _read(path: epath.Path) -> list[Line]:
    """Each item, with its fields under the names of their roles."""
    if suite_files.has_extension(path, (".xlsx", ".xls", ".ods", ".numbers")):
        raise InputError(f"{path}: is a workbook. Save its sheet as CSV, in UTF-8.")
    filled = [(number, text) for number, text in read_bounded(path) if text.strip()]
    if filled and not _JSON.match(filled[0][1]):
        return _read_table(path, filled)
    return [_by_role(line, line.fields.items()) for line in suite_files.read_items(path)]


@functools.lru_cache
def _role(name: str) -> str | None:
    """`Good`, `sentence_good` and `good sentence` are one name."""
    return _ROLES.get(re.sub(r"sentences?|[\W_]", "", name.lower()))


def _by_role(line: Line, fields: Iterable[tuple[str, object]]) -> Line:
    by_role, names = dict[str, object](), dict[str, str]()
    for name, value in fields:
        if role := _role(name):
            if role in names:
                raise InputError(f"{line.place}: has both {names[role]!r} and {name!r}. Keep one.")
            by_role[role], names[role] = value, name
    if not {"good", "bad"} <= by_role.keys():
        raise InputError(
            f"{line.place}: lacks a good or a bad sentence among its fields,"
            f" {list(line.fields)[:12]}. {_NAMES}"
        )
    return Line(line.path, line.number, by_role)


def _read_table(path: epath.Path, filled: Sequence[tuple[int, str]]) -> list[Line]:
    header = _header(path, filled[: csv_table.HEAD_LINES])
    if header.line_number != filled[0][0]:
        logger.info(f"{path}:{header.line_number}: is the header. The lines above it are left out.")
    _by_role(Line(path, header.line_number, {}), zip(header.columns, header.columns, strict=True))
    lines = [
        _by_role(Line(path, number, {}), zip(header.columns, cells, strict=False))
        for number, cells in _rows(path, header)
    ]
    if not lines:
        raise InputError(f"{path}: has no pairs below its header. Write one in each row.")
    return lines


def _header(path: epath.Path, head: Sequence[tuple[int, str]]) -> csv_table.Header:
    for number, line in head:
        for delimiter in _DELIMITERS:
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if {"good", "bad"} <= set(map(_role, names)):
                return csv_table.Header(number, line, delimiter, names)
    raise InputError(
        f"{path}:{head[0][0]}: no header says which column is good and which bad; the file starts"
        f" with {head[0][1][:80]!r}. {_NAMES} For pairs of lines, use --suite zorro."
    )


def _rows(path: epath.Path, header: csv_table.Header) -> Iterator[tuple[int, list[str]]]:
    rows = [
        (number, cells)
        for number, cells in csv_table.rows(Source(str(path), lambda: path.open("rb")), header)
        if any(map(str.strip, cells)) and not _repeats(header, cells, f"{path}:{number}")
    ]
    # Some programs end every row with a delimiter. Otherwise one has split a sentence.
    width = len(header.columns)
    usual = max(width, min((len(cells) for _, cells in rows), default=0))
    for number, cells in rows:
        if len(cells) > usual or any(map(str.strip, cells[width:])):
            raise InputError(
                f"{path}:{number}: has {len(cells)} cells, and the header {width}. Put a sentence"
                f" that holds {header.delimiter!r} in double quotes, and name every column."
            )
        yield number, ["" if c in _NO_VALUE else c for c in cells] + [""] * (width - len(cells))


def _repeats(header: csv_table.Header, cells: Sequence[str], place: str) -> bool:
    """Files that were joined end to end have their header again."""
    first, again = (
        {_role(n): at for at, n in enumerate(row) if _role(n)} for row in (header.columns, cells)
    )
    if first.keys() <= again.keys() and first != again:
        raise InputError(f"{place}: is a second header, with other columns. Split the file there.")
    return first == again


def _optional(line: Line, role: str) -> str:
    return "" if line.fields.get(role) is None else line.text(role, may_be_empty=True).strip()


def _subtask(line: Line) -> str:
    name = _optional(line, "subtask")
    if name and (not _SUBTASK.fullmatch(name) or len(name.encode()) > _LONGEST_SUBTASK):
        raise InputError(
            f"{line.place}: the subtask {name[:60]!r} cannot name a file. Choose a short name with"
            " no slash, and no full stop at its start."
        )
    return name


def _pair(line: Line) -> Pair:
    return Pair(
        line, _optional(line, "context"), line.text("good").strip(), line.text("bad").strip()
    )
