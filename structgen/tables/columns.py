"""The columns that a caller wants, and where a header or the user says that they are."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from structgen.errors import InputError

# What `--columns` says: for a column of ours, the header's name for it, or its number from 1.
Choice = Mapping[str, str]
Positions = dict[str, int]  # For each column of ours that a table has, its index in a row.

# As R, pandas, databases and spreadsheets write an empty cell.
NO_VALUE = ("NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "\\N")

_LONGEST_NAME = 200
_INVISIBLE = re.compile(r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_NAME = re.compile(r"([\w.#-]+(:? [\w.#-]+){0,2})?")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    aliases: tuple[str, ...] = ()
    required: bool = True

    @functools.cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(column_key, (self.name, *self.aliases)))


def column_key(name: str) -> str:
    """What `Sentence_Good`, `sentence good` and `sentence.good` have in common."""
    folded = unicodedata.normalize("NFKC", name[:_LONGEST_NAME]).casefold()
    return re.sub(r'[\s_.\-:"]', "", _INVISIBLE.sub("", folded))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def are_names(cells: Sequence[str]) -> bool:
    """Whether each cell could name a column, which a sentence or a number does not."""
    shown = (_INVISIBLE.sub("", cell) for cell in cells)
    return all(_NAME.fullmatch(c) and not c.endswith(".") and not is_number(c) for c in shown)


def further_columns(names: Sequence[str], width: int, used: Collection[int]) -> Positions:
    """Where the columns are that are not `used`. One without a name of its own gets its number."""
    further: Positions = {}
    for index in range(width):
        name = names[index] if index < len(names) else ""
        if not name or name in further:
            name = f"{name or 'column'}_{index + 1}"
        if index not in used:
            further[name] = index
    return further


def numbered(chosen: Choice) -> Positions:
    return {ours: int(theirs) - 1 for ours, theirs in chosen.items() if theirs.isdecimal()}


def matches(
    names: Sequence[str], columns: Sequence[Column], chosen: Choice
) -> dict[str, list[int]]:
    """For each of `columns` that `names` has, the cells that name it."""
    keys = list(map(column_key, names))

    def cells_named(wanted: frozenset[str]) -> list[int]:
        return [index for index, key in enumerate(keys) if key and key in wanted]

    named = {}
    for ours, theirs in chosen.items():
        exact = [index for index, name in enumerate(names) if name == theirs]
        named[ours] = exact or cells_named(frozenset([column_key(theirs)]))
        if theirs.isdecimal():  # A number is a position, even where a cell holds it.
            named[ours] = []
    taken = {index for cells in named.values() for index in cells} | {*numbered(chosen).values()}
    for column in columns:
        if column.name not in chosen:
            named[column.name] = [i for i in cells_named(column.keys) if i not in taken]
    return {name: cells for name, cells in named.items() if cells}


def positions(
    names: Sequence[str], columns: Sequence[Column], chosen: Choice, place: str
) -> Positions:
    """Refuses a column that two cells name, and a cell that is chosen twice or does not exist."""
    located = numbered(chosen)
    for ours, index in located.items():
        if not 0 <= index < len(names):
            raise InputError(
                f"{place}: has no column {chosen[ours]}. Give --columns numbers from 1 to"
                f" {len(names)}."
            )
    for ours, (first, *others) in matches(names, columns, chosen).items():
        if others:
            raise InputError(
                f"{place}: has both {names[first]!r} and {names[others[0]]!r} as its {ours}"
                " column. Keep one, and rename the other."
            )
        located[ours] = first
    if len(set(located.values())) < len(located):
        raise InputError(f"{place}: --columns names one column twice. Name different ones.")
    return located
