"""The cells of one transformation, as the general tables and figures take them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structgen.eval.report import grids, naming
from structgen.eval.report.cells import Cell

CELLS_PER_FIGURE = 24


class Group(NamedTuple):
    """The cells of one task, as fine-tuning scored them or as `evaluate` did."""

    task: str
    slug: str
    title: str
    cells: Sequence[Cell]
    names: Sequence[str]  # The labels that tell the cells apart.

    def chunks(self) -> Iterator[tuple[str, str, "Group"]]:
        """Parts that fit a page as one figure, with a name and a title for each."""
        count = math.ceil(len(self.cells) / CELLS_PER_FIGURE)
        size, names = math.ceil(len(self.cells) / count), naming.needed(self.cells)
        for part in range(count):
            ends = (f"-{part + 1}", f" ({part + 1} of {count})") if count > 1 else ("", "")
            chunk = self._replace(cells=self.cells[part * size : (part + 1) * size], names=names)
            if any(cell.runs for cell in chunk.cells):
                yield self.slug + ends[0], self.title + ends[1], chunk

    def cell_names(self) -> list[str]:
        return [naming.marked_name(cell, self.names) for cell in self.cells]


def groups(cells: Sequence[Cell]) -> Iterator[Group]:
    for task, found in grids.by_task(cells).items():
        for kind, own in grids.group(found, lambda cell: cell.kind).items():
            slug, title = task, naming.TASK_NAMES[task].capitalize()
            if kind == "evaluate":
                slug, title = f"{slug}-evaluated", f"{title} by structgen evaluate"
            yield Group(task, slug, title, own, naming.factors(own))
