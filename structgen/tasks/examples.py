"""Examples, when two sentences count as the same, and the two file forms."""

import dataclasses
import functools
import json
import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.settings import limits

logger = logging.getLogger(__name__)

_TSV_FORM = "SOURCE TAG<tab>TARGET[<tab>LINEAR]"
_JSON_FORM = '{"translation": {"src": SOURCE, "prefix": "TAG: ", "tgt": TARGET}}'
LINE_FORMS = f"Write each line as {_TSV_FORM}, with no header, or as {_JSON_FORM}."
# A sentence may open with a bracket too, but it is followed by a tab.
_JSON_LINE = re.compile(r'[\[{\s]+("[^\t]*)?|\{.*"translation"\s*:.*')
_HEADER = re.compile(r"(source|src|input)( \w+)?\t(target|tgt|output)(\t.*)?", re.IGNORECASE)

Tree = str | tuple["Tree", ...]  # A word, or a phrase of two or more parts.
STOPS = (".", "?", "!")  # What ends a sentence, and is no part of its tree.
_Fields = tuple[str, str, str, str]  # The tag, source, target and linear output.
_IN_BRACKETS = re.compile(r"[()]|[^()\s]+")


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """A sentence, the tag that says what to do with it, the right output, and the linear rule's."""

    tag: str
    source: str
    target: str
    place: str = dataclasses.field(default="", compare=False)
    linear: str | None = None
    # An example that a grammar file gave has these. `Task.tree` reads the brackets.
    brackets: str | None = dataclasses.field(default=None, compare=False, repr=False)
    constructions: frozenset[str] | None = dataclasses.field(
        default=None, compare=False, repr=False
    )

    @property
    def prompt(self) -> str:
        """What the model reads."""
        return f"{self.tag}: {self.source}"


@functools.lru_cache(maxsize=16)  # Scoring asks for the texts of one example many times over.
def normalize(text: str) -> str:
    """`text` in lower case and NFC, with straight apostrophes, single spaces, one before `?.,`."""
    lower = spaced(text).lower()
    return " ".join(unicodedata.normalize("NFC", lower).replace("\u2019", "'").split())


def spaced(text: str) -> str:
    return text.replace("?", " ?").replace(".", " .").replace(",", " ,")


def words_of(text: str) -> list[str]:
    return normalize(text).split()


def warn_of(examples: Sequence[Example], what: str, consequence: str) -> None:
    """Counts `examples`, if there are any, and says where the first one is."""
    if examples:
        logger.warning(f"{examples[0].place}: the first of {len(examples):,} {what}. {consequence}")


def tree_of(brackets: str, place: str) -> Tree:
    """The tree that is written as `((my yak) (has slept))`."""
    phrases: list[list[Tree]] = [[]]
    for token in _IN_BRACKETS.findall(brackets):
        if token == "(":
            phrases.append([])
        elif token != ")":
            phrases[-1].append(token)
        elif len(phrases) > 1 and len(phrases[-1]) > 1:
            phrase = tuple(phrases.pop())
            phrases[-1].append(phrase)
        else:
            phrases.clear()
            break
    if list(map(len, phrases)) != [1]:
        raise InputError(f"{place}: the tree is broken. Write it as ((my yak) (has slept)).")
    return phrases[0][0]


def to_json_line(example: Example) -> str:
    fields = {"src": example.source, "prefix": f"{example.tag}: ", "tgt": example.target}
    if example.linear is not None:
        fields["linear"] = example.linear
    record: dict[str, object] = {"translation": fields}
    if example.brackets is not None:
        record |= {"tree": example.brackets, "constructions": sorted(example.constructions or ())}
    return json.dumps(record) + "\n"


def read_bounded(path: files.PathLike) -> list[tuple[int, str]]:
    """The numbered lines of a file of items, which are all held in memory."""
    lines, characters = [], 0
    for number, line in files.read_lines(path):
        characters += len(line)
        for count, limit, what in (
            (len(line), limits.ITEM_LENGTH, "the line"),
            (number, limits.ITEMS, "the file"),
            (characters, limits.ITEM_FILE, "the file"),
        ):
            if count > limit.most:
                raise InputError(
                    f"{path}:{number}: {what} has over {limit.most:,} {limit.unit}, the limit."
                    " Shorten it, or check that this is the right file."
                )
        lines.append((number, line))
    return lines


def read_file(path: files.PathLike, check_tag: Callable[[str, str], None]) -> list[Example]:
    """The examples in one TSV or JSON-lines file. `check_tag` gets each tag and its place."""
    lines = ((number, line.strip()) for number, line in read_bounded(path))
    examples = [_example(line, f"{path}:{number}", check_tag) for number, line in lines if line]
    if not examples:
        raise InputError(f"{path}: has no examples. Give a file with one on each line.")
    return examples


def _example(line: str, place: str, check_tag: Callable[[str, str], None]) -> Example:
    record = _json_record(line, place) if _JSON_LINE.fullmatch(line) else None
    fields = _tsv_fields(line, place) if record is None else _json_fields(record, place)
    tag, source, target, linear = (" ".join(field.split()) for field in fields)
    tag = tag.lower().rstrip(": ")
    check_tag(tag, place)
    if not (source and target):
        missing = "target" if source else "source"
        raise InputError(f"{place}: the {missing} is empty. {LINE_FORMS}")
    return Example(tag, source, target, place, linear or None, *_structure(record, source))


def _structure(record: object, source: str) -> tuple[str | None, frozenset[str] | None]:
    """A line's tree and constructions, unless its source has been edited since."""
    match record:
        case {"tree": str(brackets), "constructions": list(names)}:
            leaves = " ".join(brackets.replace("(", " ").replace(")", " ").split())
            if source.startswith(leaves) and source[len(leaves) :].lstrip() in ("", *STOPS):
                return brackets, frozenset(map(str, names))
    return None, None


def _tsv_fields(line: str, place: str) -> _Fields:
    columns = line.split("\t")
    if len(columns) not in (2, 3):
        raise InputError(
            f"{place}: expected 2 or 3 tab-separated columns, found {len(columns)} in "
            f"{line[:60]!r}. {LINE_FORMS}"
        )
    if _HEADER.fullmatch(line):
        raise InputError(f"{place}: {line[:60]!r} is a header. {LINE_FORMS}")
    # A source column ends in its tag, so a quote there can only be a spreadsheet's.
    if columns[0].endswith('"'):
        columns = [_unquoted(column) for column in columns]
    source, _, tag = " ".join(columns[0].split()).rpartition(" ")
    return tag, source, columns[1], "".join(columns[2:])


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') and cell.endswith('"') else cell


def _json_record(line: str, place: str) -> dict[str, Any]:
    if line.startswith("[") or line == "{":
        raise InputError(f"{place}: expected one JSON object a line, as {_JSON_FORM}.")
    return files.parse_json_object(line, place)


def _json_fields(record: dict[str, Any], place: str) -> _Fields:
    match record:
        case {"translation": {"prefix": str(tag), "src": str(source), "tgt": str(target), **rest}}:
            linear = rest.get("linear", record.get("linear"))
            if isinstance(linear, str | None):
                return tag, source, target, linear or ""
    raise InputError(
        f"{place}: a field is missing or is not text. Write each line as {_JSON_FORM}."
    )
