"""Every number, a row each: as a DataFrame, and as a report's CSV files."""

from __future__ import annotations

import collections
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epy

from structgen import files
from structgen.errors import InputError
from structgen.eval.scores import Score
from structgen.eval.stored.run_sets import RunSet, find_runs
from structgen.eval.stored.runs import Run
from structgen.records import Tree, default_of
from structgen.reporting import provenance
from structgen.reporting.averaging import build_cells
from structgen.reporting.cells import Cell, Measure
from structgen.reporting.document import counted, to_csv

with epy.lazy_imports():
    import pandas as pd

logger = logging.getLogger(__name__)

_OF_SCORES = ("run", *Score._fields[:-1], "in_mean", "level")
_OF_RUNS = ("experiment", "scale", "kind", "cell", "seed", "marks")
_TYPES = {"step": "Int64", "value": float, "count": "Int64", "seed": "Int64", "in_mean": bool}


class Placed(NamedTuple):
    """A finished run, with the experiment and the cell that it is in."""

    run: Run
    experiment: RunSet
    cell: Cell
    cell_number: int

    @property
    def labels(self) -> dict[str, Any]:
        """Without its seed, which its record gives."""
        labels = {**self.run.labels, **self.cell.labels}
        return {name: value for name, value in labels.items() if name != "seed"}


def results(folders: files.Paths) -> pd.DataFrame:
    """The long table of the finished runs in or under `folders`: a row for each measured number.

    Its columns are `run`, `step`, `evaluator`, `split`, `slice`, `metric`, `value`, `count`,
    `in_mean` and `level`; then the run's `experiment`, `scale`, `kind`, `cell`, `seed`, `marks` and
    labels; then its settings, as in `Training.steps`. The runs of one `cell` differ in seeds alone.
    """
    placed = finished_runs(folders)
    runs = [each.run for each in placed]
    heads = pd.DataFrame(map(_described, placed), columns=None if runs else ["run", *_OF_RUNS])
    settings = pd.DataFrame(list(_settings(runs)))
    # A structural corpus has a `kind` and a `seed` among its settings.
    heads = heads.join(settings.rename(columns={name: f"{name}_setting" for name in heads}))
    rows = [
        (run.name, *score[:-1], run.is_in_mean(score.step), score.level)
        for run in runs
        for score in run.results.scores
    ]
    table = pd.DataFrame(rows, columns=list(_OF_SCORES)).merge(heads, on="run", how="left")
    return table.astype(_TYPES)


def finished_runs(folders: files.Paths) -> list[Placed]:
    if not (given := files.as_paths(folders)):
        raise InputError("Name at least one folder of runs.")
    cells = [(each, cell) for each in find_runs(given) for cell in build_cells(each.runs)]
    if absent := sum(len(cell.absent) for _, cell in cells):
        logger.warning(f"Left out: {counted(absent, 'run')} that did not finish.")
    begun = [(experiment, cell) for experiment, cell in cells if cell.runs]
    return [
        Placed(run, experiment, cell, number)
        for number, (experiment, cell) in enumerate(begun)
        for run in cell.runs
    ]


def _described(placed: Placed) -> dict[str, Any]:
    run, experiment = placed.run, placed.experiment
    values = (experiment.name, experiment.scale, run.kind, placed.cell_number, run.seed)
    described = dict(zip(_OF_RUNS, (*values, ", ".join(run.marks)), strict=True))
    taken = {*_OF_SCORES, *_OF_RUNS, "parameters"}
    labels = {
        f"label.{name}" if name in taken or "." in name else name: value
        for name, value in placed.labels.items()
    }
    return {"run": run.name, **described, **labels}


def _settings(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    """A record from before a setting existed has its default, if that kind of run has it now."""
    kinds = [
        (run.training and run.training.kind, run.settings.get("architecture.family"))
        for run in runs
    ]
    names = collections.defaultdict[Any, dict[str, Any]](dict)
    for run, (kind, family) in zip(runs, kinds, strict=True):
        new = (n for n in run.settings if n not in names[kind, family] and "before." not in n)
        names[kind, family] |= {name: default_of(name, family) for name in new}
    for run, key in zip(runs, kinds, strict=True):
        yield names[key] | run.settings


def csv_files(summaries: Mapping[Cell, Tree]) -> dict[str, bytes]:
    """The files with a row for each cell's metric, run's metric and checkpoint."""
    cells, runs, curves = list[Tree](), list[Tree](), list[Tree]()
    for cell, summary in summaries.items():
        head = {key: summary[key] for key in ("experiment", "scale", "kind", "scoring", "engine")}
        head |= {f"label.{name}": value for name, value in cell.labels.items()}  # Of any name.
        counts = {key: summary[key] for key in ("runs", "planned", "over")}
        steps = " ".join(map(str, cell.steps))
        row = head | counts | {"marks": ", ".join(summary["marks"]), "steps": steps}
        cells += [row | mean for mean in _means(cell)] or [row]
        for run in (*cell.runs, *cell.absent):
            place = head | {"folder": run.name, "marks": ", ".join(run.marks)}
            row = place | {"seeds": provenance.seeds(run, " "), "status": run.status}
            runs += [row | score for score in _scores(cell, run)] or [row]
            for step, values in _by_step(run).items():
                curves.append(place | {"step": step, "in_mean": step in run.steps} | values)
    return {"cells.csv": to_csv(cells), "runs.csv": to_csv(runs), "curves.csv": to_csv(curves)}


def _means(cell: Cell) -> Iterator[dict[str, object]]:
    for measure, estimate in cell.estimates.items():
        mean = {"metric": measure.key, "mean": estimate.mean, **estimate.spread}
        yield mean | {"unlearned": len(cell.unlearned(measure))}


def _scores(cell: Cell, run: Run) -> Iterator[dict[str, object]]:
    for measure, by_run in cell.scores.items():
        if run.name in by_run:
            yield {"metric": measure.key, "value": by_run[run.name]}


def _by_step(run: Run) -> dict[int | None, dict[str, float]]:
    """Empty for a run that is neither trained nor measured at several checkpoints."""
    by_step = collections.defaultdict[int | None, dict[str, float]](dict)
    for score in run.results.scores:
        by_step[score.step][Measure(score.split, score.slice, score.metric).key] = score.value
    return by_step if run.kind in ("pretrain", "finetune") or len(by_step) > 1 else {}
