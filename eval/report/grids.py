"""Arranging cells along the labels that a table or figure has axes for."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from structgen.eval.report import naming
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Entry, Row, Table

CHOSEN = "chosen on gen"
CHOICE_NOTE = (
    "Where a cell was run with several vocabularies, the one with the best main auxiliary or object"
    " accuracy on gen is shown, as in the paper. That choice is made on the split that is reported."
)

_Key = TypeVar("_Key")


def group(cells: Iterable[Cell], key: Callable[[Cell], _Key]) -> dict[_Key, list[Cell]]:
    groups: dict[_Key, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(key(cell), []).append(cell)
    return groups


def by_labels(cells: Iterable[Cell], names: Sequence[str]) -> dict[tuple[Any, ...], list[Cell]]:
    return group(cells, lambda cell: tuple(cell.labels.get(name) for name in names))


def by_task(cells: Iterable[Cell]) -> dict[str, list[Cell]]:
    return group((cell for cell in cells if cell.task), lambda cell: str(cell.task))


def for_each_facet(
    cells: Sequence[Cell], axes: Sequence[str], build: Callable[[list[Cell]], Iterable[Block]]
) -> Iterator[Block]:
    """Builds once for each value of any label that `axes` leave open, so no two cells collide."""
    crowded = [found for found in by_labels(cells, axes).values() if len(found) > 1]
    if not crowded:
        yield from build(list(cells)) if cells else ()
        return
    names = list(dict.fromkeys(name for found in crowded for name in naming.varying(found)))
    facets = by_labels((cell for found in crowded for cell in found), names)
    for number, (values, own) in enumerate(facets.items(), 1):
        # A cell that fits no facet, such as a control, is shown in each.
        others = facets.keys() - {values}
        members = [cell for cell in cells if tuple(map(cell.labels.get, names)) not in others]
        name = naming.cell_name(own[0], names)
        for block in build(members):
            if isinstance(block, str):
                yield block
            else:
                title = f"{block.title} ({name})"
                yield dataclasses.replace(block, name=f"{block.name}-{number}", title=title)


@dataclasses.dataclass(frozen=True)
class Choice:
    """Cells that differ in vocabulary alone, and the one that the paper would report."""

    options: Sequence[Cell]

    @property
    def cell(self) -> Cell:
        def accuracy(cell: Cell) -> float:
            found = cell.estimate(naming.targeted(str(cell.task)))
            return found.mean if found else -1.0

        return max(self.options, key=accuracy)

    @property
    def was_made(self) -> bool:
        return sum(bool(option.runs) for option in self.options) > 1

    def entry(self, metric: str) -> Entry:
        found = naming.entry(self.cell, metric)
        marks = [CHOSEN] if self.was_made else []
        if self.cell.runs and any(o.absent for o in self.options if o is not self.cell):
            marks.append("other vocabulary incomplete")
        return dataclasses.replace(found, marks=(*found.marks, *marks))


def choose(cells: Iterable[Cell], axes: Sequence[str]) -> dict[tuple[Any, ...], Choice]:
    return {key: Choice(options) for key, options in by_labels(cells, axes).items()}


def vocabulary_table(choices: Iterable[Choice], axes: Sequence[str]) -> Iterator[Table]:
    rows: list[Row] = []
    for choice in (choice for choice in choices if len(choice.options) > 1):
        metric = naming.targeted(str(choice.cell.task))
        each = {
            f"vocabulary {option.labels.get('vocab_size')}": naming.entry(option, metric)
            for option in choice.options
        }
        chosen = str(choice.cell.labels.get("vocab_size")) if choice.was_made else None
        rows.append({**naming.key_columns(choice.cell, axes), **each, CHOSEN: chosen})
    if rows:
        caption = "Main auxiliary or object accuracy on gen, before any choice is made."
        yield Table("vocabularies", "Each vocabulary", caption, rows)
