"""Examples, and when two sentences count as the same."""

import dataclasses
import functools
import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence

from structgen import files
from structgen.errors import InputError
from structgen.settings import limits

logger = logging.getLogger(__name__)

JSON_FORM = '{"translation": {"src": SOURCE, "prefix": "TAG: ", "tgt": TARGET}}'
LINE_FORMS = "Give every example a source and a target, and give all of them a tag or none."

Tree = str | tuple["Tree", ...]  # A word, or a phrase of two or more parts.
STOPS = (".", "?", "!")  # What ends a sentence, and is no part of its tree.
_IN_BRACKETS = re.compile(r"[()]|[^()\s]+")


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """A sentence, the tag that says what to do with it, the right output, and the linear rule's."""

    tag: str  # Empty in a task that has none.
    source: str
    target: str
    place: str = dataclasses.field(default="", compare=False)
    linear: str | None = None
    # An example that a grammar file gave has these. `Task.tree` reads the brackets.
    brackets: str | None = dataclasses.field(default=None, compare=False, repr=False)
    constructions: frozenset[str] | None = dataclasses.field(
        default=None, compare=False, repr=False
    )
    # Whether the model that is scored on it was trained to give this target for this source.
    is_seen: bool = dataclasses.field(default=False, compare=False, repr=False)
    # The further columns of its file, each with its name.
    columns: tuple[tuple[str, str], ...] = dataclasses.field(default=(), compare=False, repr=False)

    @property
    def prompt(self) -> str:
        """What the model reads."""
        return f"{self.tag}: {self.source}" if self.tag else self.source

    @property
    def is_formal(self) -> bool:
        """Whether its target is a program or a formula, as in SCAN and COGS, and no sentence."""
        return not (self.tag or self.linear or self.target.endswith(STOPS))

    def is_target(self, output: str) -> bool:
        """Letter case matters only in a formal target."""
        form = in_normal_spacing if self.is_formal else normalize
        return output == self.target or form(output) == form(self.target)


@functools.lru_cache(maxsize=16)  # Scoring asks for the texts of one example many times over.
def normalize(text: str) -> str:
    """`text` in lower case and NFC, with straight apostrophes, single spaces, one before `?.,`."""
    return in_normal_spacing(text.lower())


def in_normal_spacing(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", spaced(text)).replace("\u2019", "'").split())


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
    prefix = f"{example.tag}: " if example.tag else ""
    fields = {"src": example.source, "prefix": prefix, "tgt": example.target}
    if example.linear is not None:
        fields["linear"] = example.linear
    record: dict[str, object] = {"translation": fields}
    if example.brackets is not None:
        record |= {"tree": example.brackets, "constructions": sorted(example.constructions or ())}
    elif example.constructions:
        record["categories"] = sorted(example.constructions)
    if example.is_seen:
        record["seen_in_training"] = True
    return json.dumps(record) + "\n"


def read_bounded(path: files.PathLike) -> list[tuple[int, str]]:
    """The numbered lines of a file of items, which are all held in memory."""
    return bounded(files.read_lines(path), path)


def bounded(numbered: Iterable[tuple[int, str]], path: files.PathLike) -> list[tuple[int, str]]:
    lines, characters = [], 0
    for number, line in numbered:
        characters += len(line)
        is_long = len(line) > limits.ITEM_LENGTH.most
        if is_long or number > limits.ITEMS.most or characters > limits.ITEM_FILE.most:
            whole = limits.ITEMS if number > limits.ITEMS.most else limits.ITEM_FILE
            limit, what = (limits.ITEM_LENGTH, "the line") if is_long else (whole, "the file")
            raise limit.exceeded(f"{path}:{number}", what)
        lines.append((number, line))
    return lines
