"""The columns that a split may have, and what `--columns` says of them."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from structgen import tables
from structgen.errors import InputError

_SOURCES = ("source", "src", "input", "sentence", "declarative", "command", "prompt", "original")
# As in "source tag", for a column whose last word is the tag.
_TAGGED_SOURCES = tuple(f"{name}{joint}tag" for name in _SOURCES for joint in ("", "+", "with"))
_TARGETS = ("tgt", "trg", "output", "transformed", "hierarchical", "gold", "action", "logical form")


def _with_variants(*names: str) -> tuple[str, ...]:
    return tuple(
        f"{name}{end}" for name in names for end in ("", "s", "text", "sentence", "output")
    )


SOURCE = tables.Column("source", _with_variants(*_SOURCES) + _TAGGED_SOURCES)
TARGET = tables.Column("target", (*_with_variants("target", *_TARGETS), "lf", "expected"))
TAG = tables.Column("tag", ("prefix", "task", "operation"), required=False)
LINEAR = tables.Column(
    "linear", (*_with_variants("linear"), "linear target", "linear rule"), required=False
)
CATEGORY = tables.Column(
    "category", ("construction", "type", "gen type", "generalization type"), required=False
)
COLUMNS = (SOURCE, TARGET, TAG, LINEAR, CATEGORY)
SKIPPED = "-"

Listed = str | Sequence[str] | None  # What `--columns` or `columns=` gives.


def is_tagged_source(name: str) -> bool:
    return tables.column_key(name) in _TAGGED_SOURCES


@dataclasses.dataclass(frozen=True)
class ColumnChoice:
    """For each role, a header's name or a number from 1. Without any, the files must tell."""

    columns: tuple[tuple[str, str], ...] = ()
    is_by_order: bool = False  # Whether it lists the roles of a file's columns, from the left.

    @classmethod
    def parse(cls, listed: Listed) -> Self:
        """From `ROLE=COLUMN,...`, from roles in the file's order, or from `SOURCE,TARGET`."""
        items, roles = tables.listed_items(listed), [column.name for column in COLUMNS]
        is_by_order = bool(items) and {item.lower() for item in items} <= {*roles, SKIPPED}
        if is_by_order:
            items = [f"{role}={n}" for n, role in enumerate(items, 1) if role != SKIPPED]
        chosen = tables.parse_choice(items, roles, roles[:2])
        if is_by_order and not chosen.keys() >= {SOURCE.name, TARGET.name}:
            raise InputError(
                "--columns does not say which columns are the source and the target. Give both, as"
                " in source=1,tag=2,target=3."
            )
        return cls(tuple(chosen.items()), is_by_order)

    @property
    def tag_ends_source(self) -> bool:
        chosen = dict(self.columns)
        return TAG.name in chosen and chosen[TAG.name] == chosen.get(SOURCE.name)

    def for_reader(self, *without: str) -> tables.Choice:
        left_out = {*without, TAG.name} if self.tag_ends_source else without
        return {role: column for role, column in self.columns if role not in left_out}

    def __str__(self) -> str:
        return ",".join(f"{role}={column}" for role, column in self.columns)
