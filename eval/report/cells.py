"""Cells: the runs that differ in nothing but seeds, and so may be averaged."""

import dataclasses
import functools
import itertools
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from structgen import files
from structgen.eval.report import lineage, statistics
from structgen.eval.report.runs import Run
from structgen.eval.report.statistics import Estimate
from structgen.eval.report.studies import MEASURED_KINDS
from structgen.transformations import TASKS

logger = logging.getLogger(__name__)

SEED_LABELS = ("pretraining_seed", "seed")
_SHOWN_DIFFERENCES = 2
_SECTION = re.compile(r"\b(Training|Optimizer)\.")


@dataclasses.dataclass
class Cell:
    kind: str
    labels: dict[str, Any]
    runs: list[Run]  # Finished ones.
    absent: list[Run] = dataclasses.field(default_factory=list)

    @property
    def task(self) -> str | None:
        """The transformation that it was scored on, if any."""
        name = self.labels.get("suite" if self.kind == "evaluate" else "task")
        return name if name in TASKS and self.kind in ("finetune", "evaluate") else None

    @property
    def metrics(self) -> list[str]:
        """Those that every run has."""
        first = self.runs[0].scores if self.runs else {}
        return [name for name in first if all(name in run.scores for run in self.runs)]

    @property
    def parameters(self) -> int | None:
        return self.runs[0].record.get("parameters") if self.runs else None

    @property
    def architecture(self) -> Mapping[str, Any]:
        return lineage.architecture(self.runs[0].record) if self.runs else {}

    @property
    def layers(self) -> int:
        """In all: an encoder's and a decoder's together."""
        return sum(size for name, size in self.architecture.items() if name.endswith("layers"))

    @functools.cached_property
    def _level(self) -> int:
        """The earliest run in the history whose seed varies. What follows it is nested in it."""
        stages = list(zip(*(run.seeds for run in self.runs), strict=True))
        return next((at for at, seeds in enumerate(stages) if len(set(seeds)) > 1), -1)

    @property
    def over(self) -> str | None:
        """The seeds that its deviations and intervals are over."""
        if len(self.runs) < 2:
            return None
        kind = lineage.history(self.runs[0].record)[self._level]["kind"]
        return {"pretrain": "pre-training", "structures": "corpus"}.get(kind, "fine-tuning")

    def unit(self, run: Run) -> int | None:
        """The seed that `run` shares with the runs that it is not independent of."""
        return run.seeds[self._level]

    def summarize(self, values: Sequence[float]) -> Estimate:
        """From one value for each run."""
        return statistics.estimate(values, list(map(self.unit, self.runs)))

    def estimate(self, metric: str) -> Estimate | None:
        if metric not in self.metrics:
            return None
        return self.summarize([run.scores[metric] for run in self.runs])

    @property
    def partial(self) -> bool:
        """Whether only some of the items were scored."""
        return any(run.results.get("partial") for run in self.runs)

    @property
    def marks(self) -> tuple[str, ...]:
        """All that sets it apart from a complete cell."""
        states = list(dict.fromkeys(run.status for run in self.absent))
        if self.runs and self.absent:
            planned = len(self.runs) + len(self.absent)
            states = [f"{len(self.runs)} of {planned} runs"]
        if self.partial:
            states.append("partial")
        elif any(run.results.get("standard_size") is False for run in self.runs):
            states.append("nonstandard size")
        return tuple(states)


def build_cells(runs: Iterable[Run]) -> list[Cell]:
    """In the order of the plan."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        if run.kind in MEASURED_KINDS:
            groups.setdefault(files.digest([run.kind, _factors(run)]), []).append(run)
    return [cell for group in groups.values() for cell in _split(group)]


def _factors(run: Run) -> dict[str, Any]:
    return {name: value for name, value in run.labels.items() if name not in SEED_LABELS}


def _split(group: Sequence[Run]) -> list[Cell]:
    """The cells of runs whose labels agree: one for each set of conditions."""
    kind, labels = group[0].kind, _factors(group[0])
    cells: dict[str, Cell] = {}
    for run in (run for run in group if run.done):
        key = files.digest([run.conditions, run.steps])
        _add_once(cells.setdefault(key, Cell(kind, dict(labels), [])), run)
    found = list(cells.values())
    for run in (run for run in group if not run.done):
        homes = [cell for cell in found if _may_join(cell, run)]
        if not homes:
            found.append(Cell(kind, dict(labels), [], [run]))
        for cell in homes:
            if not any(_is_same(run, other) for other in (*cell.runs, *cell.absent)):
                cell.absent.append(run)
    if len(found) > 1:
        for cell, name in zip(found, _variant_names(found), strict=True):
            cell.labels["variant"] = name
    return found


def _add_once(cell: Cell, run: Run) -> None:
    twin = next((other for other in cell.runs if other.seeds == run.seeds), None)
    if twin is None:
        cell.runs.append(run)
    elif twin.scores != run.scores:
        logger.warning(
            f"{run.folder} repeats {twin.folder}, seeds included, with other results."
            " Only the latter is counted."
        )


def _may_join(cell: Cell, run: Run) -> bool:
    """A run that has not started has no conditions yet."""
    theirs = _conditions(cell)
    return not run.conditions or not theirs or run.conditions == theirs


def _is_same(run: Run, other: Run) -> bool:
    if run.seeds and other.seeds:
        return run.seeds == other.seeds
    return run.labels == other.labels


def _conditions(cell: Cell) -> Mapping[str, Any]:
    return next((run.conditions for run in (*cell.runs, *cell.absent) if run.conditions), {})


def differences(cells: Sequence[Cell]) -> list[dict[str, Any]]:
    """For each cell, its values of the conditions on which the cells disagree."""
    described = [dict(_conditions(cell)) for cell in cells]
    if len({cell.runs[0].steps for cell in cells if cell.runs}) > 1:
        for cell, conditions in zip(cells, described, strict=True):
            conditions["checkpoints"] = list(cell.runs[0].steps) if cell.runs else None
    names = dict.fromkeys(itertools.chain.from_iterable(described))
    varying = [n for n in names if any(d.get(n) != described[0].get(n) for d in described)]
    return [{name: conditions.get(name) for name in varying} for conditions in described]


def _variant_names(cells: Sequence[Cell]) -> list[str]:
    """The first short differences, and a fingerprint of all if those do not tell cells apart."""
    varying = differences(cells)
    short = [name for name in varying[0] if all(len(str(v[name])) <= 20 for v in varying)]
    names = short[:_SHOWN_DIFFERENCES]
    shown = [[f"{_SECTION.sub('', name)}={values[name]}" for name in names] for values in varying]
    if len(set(map(tuple, shown))) < len(cells):
        shown = [[*parts, files.digest(v)[:6]] for parts, v in zip(shown, varying, strict=True)]
    return [", ".join(parts) for parts in shown]
