"""What each column of a table of stimuli holds, by `--columns`, its name and its content."""

import dataclasses
import functools
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence

from structgen import tables
from structgen.errors import InputError
from structgen.tables import Table

# For each role that `--columns` names, its columns: a header's names, or numbers from 1.
Chosen = Mapping[str, Sequence[str]]
Indices = tuple[int, ...]

ROLES = ("sentence", "regions", "word", "item", "position")
EITHER = "text"  # The role of `--columns NAME`, in which the content decides.


def _keys(names: str) -> tuple[str, ...]:
    return tuple(map(tables.column_key, names.split()))


def _numbered(names: str) -> tuple[str, ...]:
    endings = ("", "id", "number", "num", "no", "nr", "index", "idx")
    return tuple(key + ending for key in _keys(names) for ending in endings)


SENTENCE = _keys("sentence sentences sent stimulus stimuli stim sentence_text full_sentence")
WORD = _keys("word words token each_word ia_label ia form word_form region_text")
TEXT = _keys("text content string segment chunk")
ITEM = _numbered("item story text passage paragraph article document doc")
SENTENCE_NUMBER = _numbered("sentence sent stimulus stim")
TRIAL = _numbered("trial")
CONTEXT = _keys("context prefix preamble")
CONDITION = _keys("condition cond condition_name construction version experiment")
READER = (*_numbered("participant subject subj sub worker reader pp"), "recordingsessionlabel")
POSITION = (
    *_keys("zone position pos word_position word_pos wnum ia_id ianum token_position sent_pos"),
    *_keys("word_id_within_trial word_in_sentence_number word_index_in_text"),
    *_numbered("word token region segment"),
)
LABELS = ITEM + TRIAL + SENTENCE_NUMBER + CONDITION + READER
_KNOWN = frozenset(SENTENCE + WORD + TEXT + LABELS + POSITION)
_SENTENCE_END = re.compile(r"(\s.*[.?!]|[\u3002\uff1f\uff01])\W{0,3}$", re.DOTALL)
_COUNT = re.compile(r"[A-Za-z_ ]{0,8}?(\d{1,9})(?:[.,]0+)?")


def parse_chosen(columns: tables.Listed) -> Chosen:
    """From `word=token,item=story+condition`, or from one name alone."""
    choice = tables.parse_choice(columns, ROLES, [EITHER], may_be_empty=True)
    chosen = {r: tuple(filter(None, map(str.strip, c.split("+")))) for r, c in choice.items()}
    for role in ("word", EITHER):
        if len(chosen.get(role, ())) > 1:
            raise InputError(f"--columns: {role} takes one column. Give one, as in {role}=token.")
    return chosen


def for_reader(chosen: Chosen) -> tuple[list[tables.Column], tables.Choice]:
    """The names by which the reader finds a header. Several may suit one role."""
    picked = {f"--columns {name}": name for names in chosen.values() for name in names}
    return [tables.Column(name, required=False) for name in (*sorted(_KNOWN), *picked)], picked


def is_header(line: str) -> bool:
    """Whether a line is mostly the names of columns, and no sentence."""
    cells = re.split(r"[\t,;|]" if re.search(r"[\t,;|]", line) else r"[\s:]+", line.strip())
    names = [name for cell in cells if (name := cell.strip(' "'))]
    keys = set(map(tables.column_key, names))
    is_enough = len(keys & _KNOWN) >= min(3, len(names) // 2 + 1)
    return is_enough and tables.are_names(names) and bool(keys & {*SENTENCE, *WORD, *TEXT})


def as_count(cell: str) -> int | None:
    """The number in "3", "3.0" or "R3"."""
    match = _COUNT.fullmatch(cell)
    return int(match[1]) if match else None


def ends_sentence(cell: str) -> bool:
    return bool(_SENTENCE_END.search(cell[-200:]))


def is_phrase(cell: str) -> bool:
    return len(cell.split(maxsplit=1)) > 1 or ends_sentence(cell)


@dataclasses.dataclass(frozen=True)
class Columns:
    """A table, seen by column."""

    table: Table
    chosen: Chosen

    @functools.cached_property
    def names(self) -> list[str]:
        """As the header has them, or else made from their numbers."""
        if self.table.header:
            return self.table.header.cells
        return [f"column{number}" for number in range(1, self.table.width + 1)]

    @functools.cached_property
    def cells(self) -> list[Sequence[str]]:
        return list(zip(*(row.cells for row in self.table.rows), strict=True))

    @functools.cached_property
    def keys(self) -> list[str]:
        return list(map(tables.column_key, self.names))

    def place(self, row: int) -> str:
        return self.table.place(self.table.rows[row])

    def given(self, role: str) -> Indices | None:
        """None unless `--columns` names the role, which it may leave empty."""
        return tuple(map(self._index, self.chosen[role])) if role in self.chosen else None

    def named(self, keys: Sequence[str]) -> Indices:
        """In the order of `keys`, without those that `--columns` has given a role."""
        taken = {index for role in self.chosen for index in self.given(role) or ()}
        free = [i for i, key in enumerate(self.keys) if key in keys and i not in taken]
        return tuple(sorted(free, key=lambda index: keys.index(self.keys[index])))

    def mostly(self, column: int, test: Callable[[str], object]) -> bool:
        filled = list(filter(None, self.cells[column]))
        return 2 * sum(bool(test(cell)) for cell in filled) > len(filled)

    def with_text(self, columns: Iterable[int]) -> Indices:
        """Those that hold no numbers. A column called "sentence" may count sentences."""
        return tuple(c for c in columns if self.mostly(c, lambda cell: as_count(cell) is None))

    def shown(self, columns: Iterable[int]) -> str:
        return " and ".join(repr(self.names[column]) for column in columns)

    def option(self, **roles: Iterable[int]) -> str:
        """The user's own `--columns`, with `roles` added or changed."""
        kept = {role: self.given(role) or () for role in self.chosen if role != EITHER}
        named = ((r, "+".join(map(self._reference, cs))) for r, cs in (kept | roles).items())
        return "--columns " + shlex.quote(",".join(f"{role}={names}" for role, names in named))

    def _reference(self, column: int) -> str:
        name = self.names[column]
        is_plain = re.fullmatch(r"[^\d,+=][^,+=]*", name) and self.names.count(name) == 1
        return name if self.table.header and is_plain else str(column + 1)

    def _index(self, name: str) -> int:
        if name.isdecimal() and 0 < int(name) <= self.table.width:
            return int(name) - 1
        if name in self.names:
            return self.names.index(name)
        if (key := tables.column_key(name)) in self.keys:
            return self.keys.index(key)
        raise InputError(
            f"{self.table.name}: has no column {name!r}. Give --columns one of"
            f" {', '.join(map(repr, self.names))}, or a number from 1 to {self.table.width}."
        )
