"""Published figures beside ours, for the studies that published.toml lists point by point.

A point names the runs that it may stand beside by what their records hold, never by a label.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from structgen.reporting import departures
from structgen.reporting.averaging import over_seeds
from structgen.reporting.cells import Cell, Measure
from structgen.reporting.document import PUBLISHED, Block, Entry, Row, Table, Value, table
from structgen.reporting.groups import Group, needed
from structgen.reporting.statistics import Estimate

_MAIN = "main"  # In place of a metric: a task's own on its gen split.

_Tree = Mapping[str, Any]


class Studies:
    """Those that go with one layout."""

    def __init__(self, layout: str, scale: str) -> None:
        self._scale = scale
        self._studies = {n: s for n, s in PUBLISHED["studies"].items() if layout in s["layouts"]}
        self.are_over_steps = any(study.get("over_steps") for study in self._studies.values())

    def blocks(self, groups: Sequence[Group]) -> Iterator[Block]:
        for name, study in self._studies.items():
            yield study["claim"]
            if "series" in study:
                yield from self._table(name, study, groups)
            if "rows" in study:
                yield _as_printed(name, study)

    def _table(self, name: str, study: _Tree, groups: Sequence[Group]) -> Iterator[Block]:
        """With ours if some runs are comparable, and otherwise the published figures alone."""
        alone, joined, reasons = list[Row](), list[Row](), list[str]()
        for series in study["series"]:
            candidates = ((g, cell, _match(series, g, cell)) for g in groups for cell in g.cells)
            matched = [(group, cell, measure) for group, cell, measure in candidates if measure]
            ours = [(g, cell, m) for g, cell, m in matched if self._is_comparable(study, cell)]
            cells = (cell for _, cell, _ in matched)
            reasons += filter(None, map(departures.from_the_published_splits, cells))
            names = needed([cell for _, cell, _ in ours]) if ours[1:] else []
            for step, numbers in series["points"].items():
                place: Row = {"task": series["task"], "model": series["model"]}
                theirs: Row = {"step": int(step), "published": Entry.printed(*numbers)}
                alone.append({**place, "measure": series["title"], **theirs})
                at = int(step) if study.get("over_steps") else None
                joined += [
                    {**place, **cell.columns(names), "measure": measure.title, **theirs}
                    | dict(_ours(group, cell, measure, at))
                    for group, cell, measure in ours
                ]
        built = table("study", joined or alone, name=name, study=study)
        yield built if joined else built.apart(reasons=reasons)
        if joined and reasons:
            yield f"Some runs are left out of this table. {' '.join(dict.fromkeys(reasons))}"

    def points(self, group: Group, cell: Cell) -> dict[Measure, dict[int, Estimate]]:
        """The published curves that a cell's own may be drawn with, as far as it was trained."""
        last = max(cell.scored_steps, default=0)
        return {
            measure: {
                int(at): Estimate(*n) for at, n in series["points"].items() if int(at) <= last
            }
            for study in self._studies.values()
            if study.get("over_steps")
            for series in study["series"]
            if (measure := _match(series, group, cell)) and self._is_comparable(study, cell)
        }

    def _is_comparable(self, study: _Tree, cell: Cell) -> bool:
        """A study over steps holds for any run of its protocol, however early that stopped."""
        if departures.from_the_published_splits(cell):
            return False
        if self._scale == "custom" and "protocol" in study:
            settings = cell.runs[0].settings
            return all(settings.get(name) == value for name, value in study["protocol"].items())
        return self._scale == "full"


def _as_printed(name: str, study: _Tree) -> Table:
    """A study's own table, of models and corpora that no run here has."""

    def value(printed: float | str) -> Value:
        if isinstance(printed, str):
            return printed or None
        marks = tuple(study.get("marks", ()))
        return Entry(Estimate(printed), marks, study["style"], is_published=True)

    rows = [dict(zip(study["columns"], map(value, row), strict=True)) for row in study["rows"]]
    return table("study", rows, name=name, study=study).apart(reasons=[study["unlike"]])


def _match(series: _Tree, group: Group, cell: Cell) -> Measure | None:
    """The cell's measure that `series` gives too, if they are of the same condition."""
    if not cell.runs or cell.data_name or cell.runs[0].controls:
        return None
    training, settings = cell.runs[0].training, cell.runs[0].settings
    if not training or training.parent or training.origin.get("kind") != "architecture":
        return None  # All of these studies train from scratch.
    scored_on = cell.record.rule.get("task", series["task"])
    if training.task != (series["task"], True) or scored_on != series["task"]:
        return None
    if any(settings.get(name) != value for name, value in series["settings"].items()):
        return None
    if cell.kind == "finetune":
        return (
            group.measure if _MAIN in series["metrics"] and group.measure.split == "gen" else None
        )
    return next((m for m in group.measures if m.metric in series["metrics"]), None)


def _ours(group: Group, cell: Cell, measure: Measure, step: int | None) -> Row:
    """At `step` if the runs were scored there; without one, their own score."""
    if step is None:
        run: Row = {"our layers": cell.layers, "our step": max(cell.steps)}
        return {"ours": group.entry(cell), **run, "based on": cell.based_on}
    if not (by_run := cell.curve(measure).get(step)):
        return {}
    estimate, whole = over_seeds(cell, measure, by_run), None
    if group.task and (sequences := cell.curve(measure.sequence).get(step)):
        whole = over_seeds(cell, measure.sequence, sequences)
    return {"ours": Entry(estimate, cell.marks, ".2f", whole), "based on": cell.based_on}
