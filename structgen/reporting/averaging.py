"""Cells with their scores: each run's mean over checkpoints, and the mean of those over seeds."""

import dataclasses
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from structgen import files, tasks
from structgen.eval.scores import DELTA, Score
from structgen.eval.stored.run_sets import MEASURED_KINDS
from structgen.eval.stored.runs import Curve, Run
from structgen.reporting.cells import Cell, Measure, group_by
from structgen.reporting.statistics import UNBOUNDED, Estimate, estimate
from structgen.reporting.variants import into_cells

TARGETED, OTHERS = POOLS = ("targeted", "others")  # Of a suite's paradigms.

_SCORED_ON = {"finetune": "task", "evaluate": "suite"}
# The range of each metric that is no share, although its values may all lie between 0 and 1.
_RANGES = {
    **dict.fromkeys(("loss", "perplexity", "depth", "leaves", "branching"), (0.0, math.inf)),
    **dict.fromkeys(("tree_score", DELTA), UNBOUNDED),
}
_CORRELATED = "cola"  # The part of GLUE whose score is a correlation.


def build_cells(runs: Sequence[Run]) -> list[Cell]:
    """In the order of the plan."""
    measured = [run for run in runs if run.kind in MEASURED_KINDS]
    cells = into_cells(measured)
    _set_tasks(cells, measured)  # A cell's marks, which its estimates copy, depend on its task.
    for cell in cells:
        _average(cell)
    _name_own_data(cells)
    return cells


def pooled(cell: Cell, targets: frozenset[str]) -> Cell:
    """The cell with two parts for its subtasks: the mean of `targets`, and that of the others."""
    if targets not in cell.pools:
        runs = [
            dataclasses.replace(
                run, results=run.results.model_copy(update={"scores": list(_pools(run, targets))})
            )
            for run in cell.runs
        ]
        view = dataclasses.replace(cell, runs=runs, scores={}, estimates={}, pools={})
        _average(view)
        cell.pools[targets] = view
    return cell.pools[targets]


def _pools(run: Run, targets: frozenset[str]) -> Iterator[Score]:
    """Its scores of the whole come first. Without a target among its subtasks, they are all."""
    yield from (score for score in run.results.scores if score.level == "whole")
    if targets.isdisjoint(run.results.subtasks):
        return
    parts = (score for score in run.results.scores if score.level == "subtask")
    for (_, _, is_target), scores in group_by(
        parts, lambda score: (score.step, score.metric, score.slice in targets)
    ).items():
        yield scores[0]._replace(
            slice=TARGETED if is_target else OTHERS,
            value=statistics.fmean(score.value for score in scores),
            count=sum(score.count or 0 for score in scores),
            level="phenomenon",
        )


def _average(cell: Cell) -> None:
    for run in cell.runs:
        for key, curve in run.curves.items():
            if (mean := _over_checkpoints(run, curve)) is not None:
                cell.scores.setdefault(Measure(*key), {})[run.name] = mean
    # Dev is no part of an identity, so the runs of a cell may differ in it.
    devs = {files.digest(run.record.data.get("dev")) for run in cell.runs if run.record}
    for measure, by_run in cell.scores.items():
        if len(by_run) == len(cell.runs) and (measure.split != "dev" or len(devs) == 1):
            mean_of_runs = over_seeds(cell, measure, by_run)
            marks = (*cell.failure(measure), *mean_of_runs.marks)
            cell.estimates[measure] = dataclasses.replace(mean_of_runs, marks=marks)


def _over_checkpoints(run: Run, curve: Curve) -> float | None:
    """None unless each checkpoint of the run's mean has a score."""
    values = [value for step, value in curve.items() if run.is_in_mean(step)]
    return statistics.fmean(values) if values and len(values) >= len(run.steps) else None


def over_seeds(cell: Cell, measure: Measure, by_run: Mapping[str, float]) -> Estimate:
    values, units = list(by_run.values()), cell.units
    mean = estimate(values, [units[run] for run in by_run], _range(measure, values))
    return dataclasses.replace(mean, marks=tuple(cell.reasons))


def over_steps(cell: Cell, measure: Measure) -> dict[int, Estimate]:
    """For a line, whose name has the cell's marks."""
    return {
        step: dataclasses.replace(over_seeds(cell, measure, by_run), marks=())
        for step, by_run in cell.curve(measure).items()
    }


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
    if "task" in rule and cell.runs[0].scores_outputs:
        return rule["task"], rule["task"] in tasks.BUILT_IN and not rule.get("own_task")
    return cell.record.task


def _name_own_data(cells: Sequence[Cell]) -> None:
    """A cell without a finished run is taken to be on the data of all its task's other cells."""
    scored = (cell for cell in cells if cell.kind in _SCORED_ON)
    for alike in group_by(scored, lambda cell: cell.label(_SCORED_ON[cell.kind])).values():
        names = {cell: cell.results.data_name for cell in alike if cell.runs}
        shared, *others = {*names.values()} or {None}
        for cell in alike:
            if name := names.get(cell, None if others else shared):
                # A measure that is taken on a task keeps its own name.
                label = "scored_on" if "task" in cell.record.rule else _SCORED_ON[cell.kind]
                cell.data_name = cell.labels[label] = name
                cell.task = cell.task and dataclasses.replace(cell.task, title=name)


def _range(measure: Measure, values: Sequence[float]) -> tuple[float, float]:
    """Where a measure can lie. A suite does not say which of its metrics are shares."""
    if measure.metric in _RANGES:
        return _RANGES[measure.metric]
    if measure.slice == _CORRELATED and measure.metric != "accuracy":
        return -1.0, 1.0
    return (0.0, 1.0) if all(0 <= value <= 1 for value in values) else UNBOUNDED
