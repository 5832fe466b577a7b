"""One file of a split: a table, JSON lines, or SCAN's lines."""

import dataclasses
import io
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from structgen import files, tables
from structgen.errors import InputError
from structgen.tables.columns import positions
from structgen.tasks import layouts
from structgen.tasks.columns import (
    CATEGORY,
    COLUMNS,
    LINEAR,
    SOURCE,
    TAG,
    TARGET,
    ColumnChoice,
    is_tagged_source,
)
from structgen.tasks.examples import JSON_FORM, STOPS, bounded
from structgen.tasks.layouts import Entry

logger = logging.getLogger(__name__)

# A sentence may open with a bracket too, but it is followed by a tab.
_JSON_LINE = re.compile(r'[\[{\s]+("[^\t]*)?|\{.*"translation"\s*:.*')
_SCAN_LINE = re.compile(r"IN:\s(.*?)\sOUT:\s(.*)")
_JSON_KEYS = (
    "translation",
    "src",
    "tgt",
    "prefix",
    "linear",
    "tree",
    "constructions",
    "categories",
    "seen_in_training",
)
_REMEDY = "Head them source and target, or name them with --columns, as in source=NAME,target=NAME."

_Lines = dict[int, str]  # Those that are not blank, by their numbers.


class SplitFile(NamedTuple):
    entries: list[Entry]
    is_named: bool  # Whether a header or the user has said what its columns are.
    absent: frozenset[str] = frozenset()  # The roles that were chosen, and that it lacks.


def read_entries(path: files.PathLike, choice: ColumnChoice) -> SplitFile:
    name, content, lines = os.fspath(path), tables.content_of(path), _Lines()
    if not content.startswith(tables.SIGNATURES):
        numbered = bounded(files.decode_lines(io.BytesIO(content), name), name)
        lines = {number: line.strip() for number, line in numbered if line.strip()}
    if any(map(_JSON_LINE.fullmatch, lines.values())):
        read = _json_lines(name, lines, choice)
    elif _SCAN_LINE.fullmatch(next(iter(lines.values()), "")):
        read = SplitFile([_scan_entry(f"{name}:{n}", line) for n, line in lines.items()], True)
    else:
        read = _table(name, content, lines, choice)
    if not read.entries:
        raise InputError(f"{path}: has no examples. Give a file with one on each line.")
    return read


def _scan_entry(place: str, line: str) -> Entry:
    if not (match := _SCAN_LINE.fullmatch(line)):
        raise InputError(f"{place}: is not like the first line. Write IN: SOURCE OUT: TARGET.")
    return Entry(place, match[1], match[2], tag="")


def _table(name: str, content: bytes, lines: _Lines, choice: ColumnChoice) -> SplitFile:
    def read(chosen: tables.Choice) -> tables.Table:
        options: dict[str, Any] = {"needs_header": False, "remedy": _REMEDY, "content": content}
        return tables.read(name, COLUMNS, chosen, **options)

    table, absent = _with_chosen_columns(read, choice)
    if not table.rows:
        return SplitFile([], is_named=False)
    if table.positions:
        return _named_entries(table, choice)._replace(absent=absent)
    if table.separator is None and any("\t" in line for line in lines.values()):
        cells = [(f"{name}:{number}", line.split("\t")) for number, line in lines.items()]
        return SplitFile(layouts.unnamed_entries(cells), is_named=False)  # It names the odd line.
    margin = min(next(at for at, cell in enumerate(row.cells) if cell) for row in table.rows)
    rows = [(table.place(row), _as_typed(row, lines)[margin : row.width]) for row in table.rows]
    return SplitFile(layouts.unnamed_entries(rows), is_named=False)


def _with_chosen_columns(
    read: Callable[[tables.Choice], tables.Table], choice: ColumnChoice
) -> tuple[tables.Table, frozenset[str]]:
    """Only some of a folder's files need have a linear column, or categories."""
    chosen = choice.for_reader()
    if choice.is_by_order and (headed := _if_headed(read)):
        places = [headed.positions.get(role, -1) for role in chosen]
        if min(places) < 0 or (places != sorted(places) and list(chosen) != ["source", "target"]):
            raise InputError(
                f"{headed.name}: its header does not have the columns that --columns lists, in that"
                " order. Drop --columns, or correct the header."
            )
        return headed, frozenset()
    try:
        return read(chosen), frozenset()
    except InputError:
        if not (optional := frozenset(chosen.keys() & {LINEAR.name, CATEGORY.name})):
            raise
    return read(choice.for_reader(*optional)), optional


def _if_headed(read: Callable[[tables.Choice], tables.Table]) -> tables.Table | None:
    try:
        table = read({})
    except InputError:
        return None
    return table if table.header else None


def _as_typed(row: tables.Row, lines: _Lines) -> list[str]:
    """A target may be a quotation. A spreadsheet would have had no reason for those quotes."""
    typed = lines.get(row.line, "").split("\t")
    if len(typed) != row.width or typed[0].endswith('"'):
        return row.cells
    return [
        raw if raw == f'"{cell}"' and "," not in cell else cell
        for raw, cell in zip(typed, row.cells, strict=False)
    ]


def _named_entries(table: tables.Table, choice: ColumnChoice) -> SplitFile:
    header, rows = table.header, table.rows
    if not header and tables.column_key(table.cell(rows[0], SOURCE.name)) in SOURCE.keys:
        header, *rows = rows  # Columns that are chosen by number may have names too.
    names = header.cells if header else []
    tag_ends_source = choice.tag_ends_source or (
        bool(names) and is_tagged_source(names[table.positions[SOURCE.name]])
    )
    used = [at for role, at in table.positions.items() if role != CATEGORY.name]
    further = tables.further_columns(names, table.width, used)
    entries = []
    for row in rows:
        cells = (unicodedata.normalize("NFC", table.cell(row, column.name)) for column in COLUMNS)
        source, target, tag, linear, category = ("" if c in tables.NO_VALUE else c for c in cells)
        constructions = frozenset([category]) if category else None
        others = tuple((name, row.cells[at]) for name, at in further.items())
        place = table.place(row)
        entry = Entry(place, source, target, None, linear, None, constructions, columns=others)
        if TAG.name in table.positions:
            entry = entry._replace(tag=unicodedata.normalize("NFKC", tag))
        elif tag_ends_source:
            entry = entry._replace(source=entry.parts[0], tag=entry.parts[1])
        entries.append(entry)
    if entries and not choice.columns:
        _check_other_columns(table, names, entries)
    return SplitFile(entries, is_named=True)


def _check_other_columns(table: tables.Table, names: list[str], entries: Sequence[Entry]) -> None:
    """Without a tag that goes by an unknown name, a model could not know what is asked."""
    used = {at for role, at in table.positions.items() if role != CATEGORY.name}
    others = {name: at for at, name in enumerate(names) if at not in used}
    for name, at in others.items() if entries[0].tag is None else ():
        if layouts.asks_for_copies([row.cells[at] for row in table.rows], entries):
            raise InputError(
                f"{table.name}: the column {name!r} seems to say what to do with each source."
                f" Head it tag, or give --columns tag={at + 1}."
            )
    if unread := [name for name, at in others.items() if at not in table.positions.values()]:
        logger.info(f"{table.name}: the model does not see the columns {unread}.")


def _json_lines(name: str, lines: _Lines, choice: ColumnChoice) -> SplitFile:
    """Files that were joined end to end may have lines of tab-separated cells among them."""
    number, first = next(iter(lines.items()))
    if _JSON_LINE.fullmatch(first) and "translation" not in _record(first, f"{name}:{number}"):
        return _named_entries(_flat_records(name, lines, choice), choice)
    entries = []
    for number, line in lines.items():
        place = f"{name}:{number}"
        if _JSON_LINE.fullmatch(line):
            entries.append(_json_entry(_record(line, place), place))
        elif "\t" in line:
            entries += layouts.unnamed_entries([(place, line.split("\t"))])
        else:
            raise InputError(f"{place}: {line[:40]!r} is not JSON, as other lines are. Remove it.")
    return SplitFile(entries, is_named=True)


def _flat_records(name: str, lines: _Lines, choice: ColumnChoice) -> tables.Table:
    """Objects such as {"input": ..., "output": ...}, whose keys are a table's header."""
    records = [(number, _record(line, f"{name}:{number}")) for number, line in lines.items()]
    table = tables.from_objects(name, records)
    assert table.header
    keys = table.header.cells
    named = positions(keys, COLUMNS, choice.for_reader(), table.place(table.header))
    for number, record in records:
        is_text = all(isinstance(record.get(keys[at]), str | None) for at in named.values())
        if not (is_text and named.keys() >= {SOURCE.name, TARGET.name}):
            raise _not_text(f"{name}:{number}")
    return dataclasses.replace(table, positions=named)


def _record(line: str, place: str) -> dict[str, Any]:
    if line.startswith("[") or line == "{":
        raise InputError(f"{place}: expected one JSON object a line, as {JSON_FORM}.")
    return files.parse_json_object(line, place)


def _json_entry(record: dict[str, Any], place: str) -> Entry:
    match record:
        case {"translation": {"src": str(source), "tgt": str(target), **rest}}:
            tag, linear = rest.get("prefix", ""), rest.get("linear", record.get("linear"))
            if isinstance(tag, str) and isinstance(linear, str | None):
                known = (*_structure(record, source), record.get("seen_in_training") is True)
                others = tables.further_fields(record | record["translation"], _JSON_KEYS)
                return Entry(place, source, target, tag, linear or "", *known, (*others.items(),))
    raise _not_text(place)


def _not_text(place: str) -> InputError:
    return InputError(
        f"{place}: a field is missing or is not text. Write each line as {JSON_FORM}."
    )


def _structure(record: object, source: str) -> tuple[str | None, frozenset[str] | None]:
    """A line's tree and constructions, unless its source has been edited since."""
    match record:
        case {"tree": str(brackets), "constructions": list(names)}:
            leaves = " ".join(brackets.replace("(", " ").replace(")", " ").split())
            words = " ".join(source.split())
            if words.startswith(leaves) and words[len(leaves) :].lstrip() in ("", *STOPS):
                return brackets, frozenset(map(str, names))
        case {"categories": list(names)}:
            return None, frozenset(map(str, names))
    return None, None
