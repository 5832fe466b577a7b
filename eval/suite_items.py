"""The items in a suite's files: their fields, their places, and what of them may be kept."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from etils import epath

from structgen import files, tables
from structgen.errors import InputError
from structgen.eval.items import Item, id_of
from structgen.tasks.examples import read_bounded

_FORMAT = (
    "Items are JSON lines: one object a line, such as"
    ' {"sentence_good": "Owls hoot.", "sentence_bad": "Owls hoots."} for a pair.'
)
_SIGNS_OF_EWOK = {"contextdiff", "targetdiff"}
_EWOK_KINDS = {"domain", "contexttype", *_SIGNS_OF_EWOK}  # Its fields that hold no item's words.


@dataclasses.dataclass(frozen=True)
class ItemLine:
    path: epath.Path
    number: int
    fields: dict[str, Any]
    # If `fields` are only those that have a role: the others, under the user's names.
    further: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def with_fields(self, fields: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, fields={**self.fields, **fields})

    def without(self, used: Iterable[str]) -> dict[str, str]:
        """Its other fields, whatever the letter case of those that are `used`."""
        lowered = {name.lower() for name in used}
        names = [name for name in self.fields if name.lower() in lowered]
        return tables.further_fields(self.fields, names)

    @property
    def place(self) -> str:
        return f"{self.path}:{self.number}"

    def value(self, name: str) -> Any:
        """A field, whatever the letter case of its name."""
        if name in self.fields:
            return self.fields[name]
        matches = [value for key, value in self.fields.items() if key.lower() == name.lower()]
        if len(matches) != 1:
            raise InputError(
                f"{self.place}: has no field {name!r}, only {list(self.fields)[:12]}."
                " Add it, or check --suite."
            )
        return matches[0]

    def text(self, name: str, *, may_be_empty: bool = False) -> str:
        value = self.value(name)
        if not isinstance(value, str) or not (may_be_empty or value.strip()):
            raise InputError(f"{self.place}: {name} is {value!r:.40}. Give it some text.")
        if value.encode(errors="replace").decode() != value:
            raise InputError(f"{self.place}: {name} holds half of a Unicode escape. Repair it.")
        return value


class Pair(NamedTuple):
    line: ItemLine  # Where it is.
    context: str
    good: str
    bad: str

    def as_item(self, *, is_private: bool) -> Item:
        """EWoK's terms forbid passing on its text, under whichever suite its files are read."""
        text = {"context": self.context, "good_sentence": self.good, "bad_sentence": self.bad}
        further = self.line.further
        if is_private or {name.lower() for name in further} >= _SIGNS_OF_EWOK:
            kinds = {name: cell for name, cell in further.items() if name.lower() in _EWOK_KINDS}
            return Item(id_of(text.values()), {}, kinds)
        return Item.of(text, further)


def read_items(path: epath.Path) -> list[ItemLine]:
    filled = [(number, text) for number, text in read_bounded(path) if text.strip()]
    filled = [(number, text) for number, text in filled if not text.startswith("```")]
    if not filled:
        raise InputError(f"{path}: has no items. Get a whole copy, or remove the file.")
    number, first = filled[0][0], filled[0][1].strip()
    if first == "{" or re.match(r'\[\s*([{"]|$)', first):
        raise InputError(f"{path}:{number}: starts a JSON list or an indented object. {_FORMAT}")
    if not first.startswith("{"):
        raise InputError(
            f"{path}:{number}: is plain text or a table, as Zorro's files are (a bad line, then"
            f" a good one). Use --suite zorro, or --suite pairs for a table. {_FORMAT}"
        )
    return [ItemLine(path, n, files.parse_json_object(text, f"{path}:{n}")) for n, text in filled]
