"""Cells with their scores: each run's mean over checkpoints, and the mean of those over seeds."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from structgen import files, tasks
from structgen.eval.results import MEASURED_KINDS, long_table
from structgen.eval.runs import Run
from structgen.eval.scores import is_by_split
from structgen.reporting.cells import MEASURE, Cell, Measure, group_by
from structgen.reporting.statistics import UNBOUNDED, Estimate, estimate
from structgen.reporting.variants import into_cells

_SCORED_ON = {"finetune": "task", "evaluate": "suite"}
# The range of each metric that is no share, although its values may all lie between 0 and 1.
_RANGES = {
    **dict.fromkeys(("loss", "perplexity", "depth", "leaves", "branching"), (0.0, math.inf)),
    "tree_score": UNBOUNDED,
}
_CORRELATED = "cola"  # The part of GLUE whose score is a correlation.

_Estimates = dict[Cell, dict[Any, Estimate]]


def build_cells(runs: Sequence[Run]) -> list[Cell]:
    """In the order of the plan."""
    measured = [run for run in runs if run.kind in MEASURED_KINDS]
    cells = into_cells(measured)
    _set_tasks(cells, measured)  # A cell's marks, which its estimates copy, depend on its task.
    table = long_table(run for cell in cells for run in cell.runs)
    places = table.groupby(_cell_numbers(table, cells)).indices
    scores = per_run(table, cells)
    estimates = over_seeds(scores, cells, MEASURE)
    homes = {run.name: cell for cell in cells for run in cell.runs}
    for run, *measure, value in scores[["run", *MEASURE, "value"]].itertuples(index=False):
        homes[run].scores.setdefault(Measure(*measure), {})[run] = value
    for number, cell in enumerate(cells):
        cell.rows = table.take(places.get(number, []))
        # Dev is no part of an identity, so the runs of a cell may differ in it.
        devs = {files.digest(run.record.data.get("dev")) for run in cell.runs if run.record}
        for key, found in estimates[cell].items():
            if (measure := Measure(*key)).split != "dev" or len(devs) == 1:
                marks = (*cell.failure(measure), *found.marks)
                cell.estimates[measure] = dataclasses.replace(found, marks=marks)
    _name_own_data(cells)
    return cells


def _set_tasks(cells: Sequence[Cell], measured: Sequence[Run]) -> None:
    # A cell that has not started has no record, and only names its task.
    built_in = {r.labels.get("task"): False for r in measured} | dict.fromkeys(tasks.BUILT_IN, True)
    built_in |= dict(run.record.task for run in measured if run.record and run.record.task)
    for cell in cells:
        name = cell.labels.get(_SCORED_ON.get(cell.kind, ""))
        planned = (name, built_in[name]) if name and name in built_in else None
        if task := _task_of(cell) if cell.runs else planned:
            cell.task = tasks.recorded_task(*task)


def _task_of(cell: Cell) -> tuple[str, bool] | None:
    """The task whose splits its runs wrote outputs for, trained on it or prompted."""
    rule = cell.record.rule
    if "task" in rule and is_by_split(cell.results):
        return rule["task"], rule["task"] in tasks.BUILT_IN and not rule.get("own_task")
    return cell.record.task


def _name_own_data(cells: Sequence[Cell]) -> None:
    """A cell without a finished run is taken to be on the data of all its task's other cells."""
    scored = (cell for cell in cells if cell.kind in _SCORED_ON)
    for own in group_by(scored, lambda cell: cell.label(_SCORED_ON[cell.kind])).values():
        names = {cell: cell.results.get("data_name") for cell in own if cell.runs}
        shared, *others = {*names.values()} or {None}
        for cell in own:
            if name := names.get(cell, None if others else shared):
                # A measure that is taken on a task keeps its own name.
                label = "scored_on" if "task" in cell.record.rule else _SCORED_ON[cell.kind]
                cell.data_name = cell.labels[label] = name
                cell.task = cell.task and dataclasses.replace(cell.task, title=name)


def per_run(rows: pd.DataFrame, cells: Iterable[Cell]) -> pd.DataFrame:
    """Each run's mean over its cell's checkpoints, for the measures that all of those have."""
    steps = {run.name: run.steps for cell in cells for run in cell.runs}
    pairs = zip(rows["run"].tolist(), rows["step"].tolist(), strict=True)
    averaged = rows.loc[[not steps[run] or step in steps[run] for run, step in pairs]]
    groups = averaged.groupby(["run", *MEASURE], sort=False)["value"]
    means = groups.agg(value=statistics.fmean, steps="size").reset_index()
    return means[means["steps"] >= [len(steps[run]) for run in means["run"]]]


def over_seeds(rows: pd.DataFrame, cells: Sequence[Cell], by: list[str]) -> _Estimates:
    """For each cell, an estimate for each group of `rows` in which all its runs have a value."""
    found: _Estimates = {cell: {} for cell in cells}
    units = {run: unit for cell in cells for run, unit in cell.units.items()}
    groups = rows.groupby([_cell_numbers(rows, cells), *by], sort=False)
    columns = {"runs": ("run", list), "values": ("value", list)}
    table = groups.agg(**columns, part=("slice", "first"), name=("metric", "first"))
    for (number, *key), runs, values, part, metric in table.itertuples():
        if len(runs) == len((cell := cells[number]).runs):
            mean = estimate(values, [units[run] for run in runs], _range(part, metric, values))
            found[cell][tuple(key)] = dataclasses.replace(mean, marks=tuple(cell.reasons))
    return found


def _range(part: str, metric: str, values: Sequence[float]) -> tuple[float, float]:
    """Where a measure can lie. A suite does not say which of its metrics are shares."""
    if metric in _RANGES:
        return _RANGES[metric]
    if part == _CORRELATED and metric != "accuracy":
        return -1.0, 1.0
    return (0.0, 1.0) if all(0 <= value <= 1 for value in values) else UNBOUNDED


def _cell_numbers(rows: pd.DataFrame, cells: Sequence[Cell]) -> pd.Series:
    numbers = {run.name: number for number, cell in enumerate(cells) for run in cell.runs}
    return rows["run"].map(numbers).rename("cell")
