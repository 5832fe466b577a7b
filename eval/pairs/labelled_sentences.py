"""Pairs from a table with one sentence in each row, and a label that says whether it is good."""

import collections
import itertools
from collections.abc import Collection, Sequence

from etils import epath

from structgen import tables
from structgen.corpora.sources import plain_name
from structgen.errors import InputError
from structgen.eval.suite_items import ItemLine

_WORDS = {
    **dict.fromkeys(("good", "grammatical", "gram", "acceptable", "correct", "ok", "\u2713"), True),
    **dict.fromkeys(
        ("bad", "ungrammatical", "ungram", "unacceptable", "incorrect", "wrong", "*"), False
    ),
}
_ANSWERS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
_DIGITS = {"1": True, "1.0": True, "0": False, "0.0": False}
_LABELS = _WORDS | _ANSWERS | _DIGITS
# CLiMP's header is the one that pandas makes up. One of its files has only sentences, good first.
_CLIMP_HEADER, _CLIMP_LINES = ["", "0", "1", "2", "3"], "ba_construction_1000.csv"
_CLAMS_END = " <eos>"  # Its script can add this, for an LSTM that has such a word.
_SHARED = ("subtask", "context", "prefix")


def read_unheaded(path: epath.Path, sheets: Sequence[tables.Sheet]) -> list[ItemLine]:
    """The rows of a table that names no column, if its content shows which is the label."""
    if plain_name(path) == _CLIMP_LINES:
        rows = enumerate(tables.read(path, (), needs_header=False).rows, 1)
        return [
            ItemLine(path, row.line, {"sentence": row.cells[0], "label": n % 2}) for n, row in rows
        ]
    head = [row.cells for row in tables.likeliest(sheets).head if row.filled > 1]
    if not (places := (3, 4) if head[:1] == [_CLIMP_HEADER] else _sentence_and_label(head)):
        return []
    lines = []
    for row in tables.read(path, (), needs_header=False).rows:
        text, label = (row.cells[at] for at in places)
        if row.cells != _CLIMP_HEADER:
            fields = {"sentence": text.removesuffix(_CLAMS_END), "label": label}
            lines.append(ItemLine(path, row.line, fields))
    return lines


def _sentence_and_label(head: Sequence[Sequence[str]]) -> tuple[int, int] | None:
    """Of two columns. Bare 0 and 1 may number the sentences of a pair as well as judge them."""
    used = {at for cells in head for at, cell in enumerate(cells) if cell}
    labels = _WORDS | _ANSWERS
    for label, sentence in itertools.permutations(sorted(used)) if len(used) == 2 else ():
        if all(cells[label].lower() in labels for cells in head):
            return sentence, label
    return None


def paired(lines: Sequence[ItemLine]) -> list[ItemLine]:
    """A line for each bad sentence, with the good one of its item."""
    if {str(line.fields.get("label")) for line in lines} == {"", "*"}:  # As linguists judge.
        lines = [line.with_fields({"label": not line.fields["label"]}) for line in lines]
    items = _by_column(lines) if "item" in lines[0].fields else _by_order(lines)
    pairs = [pair for item in items for pair in _pairs_of(item)]
    sided = {
        name
        for good, bad in pairs
        for name in {*good.further, *bad.further}
        if good.further.get(name) != bad.further.get(name)
    }
    return [_joined(good, bad, sided) for good, bad in pairs]


def _joined(good: ItemLine, bad: ItemLine, sided: Collection[str]) -> ItemLine:
    """A further column that is `sided` may differ between the sentences, and so is kept twice."""
    fields = {role: good.fields[role] for role in _SHARED if role in good.fields}
    fields |= {"good": good.text("sentence"), "bad": bad.text("sentence")}
    further = {
        f"{name}_{side}" if name in sided else name: cell
        for side, line in (("good", good), ("bad", bad))
        for name, cell in line.further.items()
    }
    return ItemLine(bad.path, bad.number, fields, further)


def _is_good(line: ItemLine) -> bool:
    # That condition 1 is the good one is no convention.
    role, known = ("label", _LABELS) if "label" in line.fields else ("condition", _WORDS)
    if (label := str(line.value(role)).lower()) not in known:
        raise InputError(
            f"{line.place}: the {role} {label[:40]!r} does not say whether the sentence is good."
            " Write good or bad."
        )
    return known[label]


def _by_column(lines: Sequence[ItemLine]) -> list[list[ItemLine]]:
    items = collections.defaultdict(list)
    for line in lines:
        if line.fields.get("item") in ("", None):
            raise InputError(f"{line.place}: has no item. Fill it in.")
        items[str(line.fields.get("subtask")), str(line.fields["item"])].append(line)
    return list(items.values())


def _by_order(lines: Sequence[ItemLine]) -> list[list[ItemLine]]:
    """Two rows at a time; or else each good sentence and the bad ones under it, as in CLAMS."""
    labels = list(map(_is_good, lines))
    if [not label for label in labels[::2]] == labels[1::2]:
        return [list(lines[at : at + 2]) for at in range(0, len(lines), 2)]
    items: list[list[ItemLine]] = []
    for line, is_good in zip(lines, labels, strict=True):
        if is_good or not items:
            items.append([])
        items[-1].append(line)
    return items


def _pairs_of(item: Sequence[ItemLine]) -> list[tuple[ItemLine, ItemLine]]:
    good, bad = ([line for line in item if _is_good(line) is side] for side in (True, False))
    if len(good) != 1 or not bad:
        raise InputError(
            f"{item[0].place}: this item has {len(good)} good and {len(bad)} bad sentences. Give"
            " each item one good sentence and its bad ones, in a row each, and number the items in"
            " a column called item."
        )
    shared = {role: good[0].fields[role] for role in _SHARED if role in good[0].fields}
    for line in bad:
        if differing := [r for r in shared if line.fields.get(r) not in (shared[r], "")]:
            raise InputError(
                f"{line.place}: has another {differing[0]} than line {good[0].number}, its good"
                " sentence. Give both the same."
            )
    return [(good[0], line) for line in bad]
