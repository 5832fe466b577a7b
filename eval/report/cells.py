"""Cells: the runs that differ in nothing but seeds, and their means over the long table."""

import dataclasses
import functools
import logging
import math
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from structgen import files, tasks
from structgen.eval.report import lineage
from structgen.eval.report.document import WORDING, Entry, Value, short_count
from structgen.eval.report.statistics import UNBOUNDED, Estimate, estimate
from structgen.eval.results import MEASURED_KINDS, long_table
from structgen.eval.runs import Pretraining, Run
from structgen.eval.scores import is_by_split
from structgen.records import RunRecord, default_of

logger = logging.getLogger(__name__)

MEASURE = ["split", "slice", "metric"]
SEQUENCE = "sequence_accuracy"
LEARNED = 0.9  # With less sequence accuracy on test, a run has not learned its task.

_SEED_LABELS = ("pretraining_seed", "seed")
_HEADERS = {"pretraining": "pre-training", "vocab_size": "vocabulary", "scored_on": "scored on"}
_SCORED_ON = {"finetune": "task", "evaluate": "suite"}
_SHOWN_DIFFERENCES = 2
# The range of each metric that is no share, although its values may all lie between 0 and 1.
_RANGES = {
    **dict.fromkeys(("loss", "perplexity", "depth", "leaves", "branching"), (0.0, math.inf)),
    "tree_score": UNBOUNDED,
}
_CORRELATED = "cola"  # The part of GLUE whose score is a correlation.
_SECTION = re.compile(r"\b(Training|TrainingSet|Optimizer)\.")

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")
_Estimates = dict["Cell", dict[Any, Estimate]]


class Measure(NamedTuple):
    """What a row of the long table is a number of."""

    split: str
    slice: str
    metric: str

    @property
    def key(self) -> str:
        """Its name in JSON and CSV."""
        parts = filter(None, (self.split, self.metric, self.slice))
        return ("_" if self.split else ": ").join(parts)

    @property
    def title(self) -> str:
        metric = WORDING["metrics"].get(self.metric, tasks.metric_title(self.metric))
        return f"{self.split} {metric}".strip()

    @property
    def sequence(self) -> "Measure":
        return Measure(self.split, "", SEQUENCE)

    @property
    def test(self) -> "Measure":
        """What says whether its task was learned. Another task's splits start with its name."""
        task, dot, _ = self.split.rpartition(".")
        return Measure(f"{task}{dot}test", "", SEQUENCE)


@dataclasses.dataclass(eq=False)
class Cell:
    kind: str
    labels: dict[str, Any]
    runs: list[Run] = dataclasses.field(default_factory=list)  # Finished ones.
    absent: list[Run] = dataclasses.field(default_factory=list)
    task: tasks.Task | None = None
    rows: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)  # Of the long table.
    scores: dict[Measure, dict[str, float]] = dataclasses.field(default_factory=dict)  # By run.
    estimates: dict[Measure, Estimate] = dataclasses.field(default_factory=dict)
    data_name: str | None = None  # Of the user's data, where a built-in task or suite scored it.
    remarks: tuple[str, ...] = ()  # Further marks, in one table.

    @property
    def record(self) -> RunRecord:
        """Of its first run. It is empty until one has finished."""
        return next((run.record for run in self.runs if run.record), RunRecord(self.kind))

    @property
    def results(self) -> Mapping[str, Any]:
        """Of its first run, likewise."""
        return self.runs[0].results if self.runs else {}

    @property
    def pretraining(self) -> Pretraining:
        return (self.runs or self.absent)[0].pretraining

    @property
    def conditions(self) -> Mapping[str, Any]:
        return next((run.conditions for run in (*self.runs, *self.absent) if run.conditions), {})

    @property
    def steps(self) -> tuple[int, ...]:
        return self.runs[0].steps if self.runs else ()

    @functools.cached_property
    def stages(self) -> list[lineage.Stage]:
        return lineage.stages(self.record, self.steps)

    def seeds_of(self, run: Run) -> tuple[int | None, ...]:
        """A seed for each of `stages`. An import has none."""
        return (None, *run.seeds)[-len(self.stages) :]

    @property
    def scoring_version(self) -> int | None:
        """Of the rule by which a task's outputs were judged."""
        return self.results.get("scoring_version")

    @functools.cached_property
    def scored_parts(self) -> set[str]:
        """The splits or subtasks. Dev is left out, as no other score depends on it."""
        if self.kind == "finetune":
            return self.results["examples"].keys() - {"dev"}
        parts = {name for name, sizes in self.record.data.items() if isinstance(sizes, dict)}
        return parts - {"dev"} if self.task else parts

    def items(self, part: str) -> int:
        """How many were read of a split or subtask."""
        if self.kind == "finetune":
            return self.results["examples"][part]
        return self.record.data.get(part, {}).get("items", 0)

    def left_out(self, split: str) -> int:
        """How many of a task's `items` count in no share."""
        return self.results.get("left_out", {}).get(split, 0) if self.task else 0

    @functools.cached_property
    def sentence_digests(self) -> dict[str, str]:
        """Of the splits that a fine-tuning has kept. Unlike its record's, they are of the text."""
        folder = self.runs[0].folder / "predictions"
        paths = {split: folder / f"{split}.jsonl" for split in self.scored_parts}
        return {split: files.file_digest(path) for split, path in paths.items() if path.is_file()}

    @property
    def layers(self) -> int:
        """In all: an encoder's and a decoder's together."""
        return sum(n for name, n in self.record.architecture.items() if name.endswith("layers"))

    @property
    def _level(self) -> int:
        """The earliest run in the history whose seed varies. What follows it is nested in it."""
        stages = zip(*(run.seeds for run in self.runs), strict=True)
        return next((at for at, seeds in enumerate(stages) if len(set(seeds)) > 1), -1)

    @property
    def units(self) -> dict[str, int | None]:
        """For each run, the seed that it shares with the runs that it is not independent of."""
        level = self._level
        return {run.name: run.seeds[level] for run in self.runs}

    @property
    def over(self) -> str | None:
        """The seeds that its deviations and intervals are over."""
        names = {"pretrain": "pre-training", "structures": "corpus"}
        if len(self.runs) < 2:
            return None
        varied = self.record.history[self._level]
        if varied.kind == "evaluate" and "settings" not in varied.rule:  # It trains nothing.
            return "evaluation"
        return names.get(varied.kind, "fine-tuning")

    @property
    def reasons(self) -> dict[str, str]:
        """The marks of its finished runs, each with the reason of the first that has it."""
        found: dict[str, str] = {}
        for mark, reason in (pair for run in self.runs for pair in run.marks.items()):
            found.setdefault(mark, reason)
        # The first sentences of a split are a fair sample of it, and captions give their number.
        # Any other subtask of a task's measure has a score of its own, which is then not shown.
        missing = self.results.get("missing", ())
        lacks_split = any(name in tasks.SPLITS or tasks.is_generalization(name) for name in missing)
        if (self.task or "task" in self.record.rule) and not lacks_split:
            found.pop("partial", None)
        return found

    @property
    def states(self) -> list[str]:
        """What became of its runs, unless all have finished."""
        if self.runs and self.absent:
            return [f"{len(self.runs)} of {len(self.runs) + len(self.absent)} runs"]
        return list(dict.fromkeys(run.status for run in self.absent))

    @property
    def marks(self) -> tuple[str, ...]:
        """All that sets it apart from a complete and sound cell."""
        return (*self.states, *self.reasons, *self.remarks)

    def unlearned(self, measure: Measure) -> list[str]:
        """The runs that have not learned the task which `measure` is of."""
        # Without gen, test is the result itself, and no condition for reading another.
        has_gen = any(tasks.is_generalization(m.split.rpartition(".")[2]) for m in self.scores)
        tested = self.scores.get(measure.test, {}) if measure.split and has_gen else {}
        return [run for run, accuracy in tested.items() if accuracy < LEARNED]

    def failure(self, measure: Measure) -> tuple[str, ...]:
        """The mark for `unlearned`, if there are any."""
        if not (count := len(self.unlearned(measure))):
            return ()
        some = f" in {count} of {len(self.runs)}" if count < len(self.runs) else ""
        return (f"task not learned{some}",)

    @property
    def based_on(self) -> str | None:
        """How many runs it has, and what its intervals are over."""
        runs, units = len(self.runs), len(set(self.units.values()))
        if runs < 2:
            return "1 run" if runs else None
        seeds = f"{units} {self.over} seeds"
        return f"{seeds}, {runs} runs" if units < runs else seeds

    def entry(self, measure: Measure, style: str = ".3f") -> Entry:
        if (found := self.estimates.get(measure)) or not self.runs:
            return Entry(found, (*self.failure(measure), *self.marks), style)
        withheld = self.results.get("withheld", {}).get(measure.split, ())
        return Entry(None, ("withheld" if measure.metric in withheld else "not scored",), style)

    def label(self, name: str) -> str | None:
        value = self.labels.get(name)
        if name == "words" and isinstance(value, int):
            return short_count(value) if float(f"{value:.3g}") == value else f"{value:,}"
        if name == "disambiguating" and isinstance(value, int | float):
            return f"{value * 100:g}%"
        if name == "train_size" and isinstance(value, int):
            return f"{value:,}"
        return None if value is None else str(value)

    def columns(self, names: Sequence[str]) -> dict[str, Value]:
        """The columns that name its row."""
        return {header(name): self.label(name) for name in names}

    def name(self, names: Sequence[str]) -> str:
        """The cell in a few words."""
        return ", ".join(self.phrase(name) for name in names if name in self.labels) or "other runs"

    def phrase(self, name: str) -> str:
        if name == "pretraining" and self.pretraining.control == "none":
            return "no pre-training"
        form = WORDING["labels"].get(name, "{name} {value}")
        return form.format(name=header(name), value=self.label(name))


def header(label: str) -> str:
    return _HEADERS.get(label, label)


def group_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def build_cells(runs: Sequence[Run]) -> list[Cell]:
    """In the order of the plan."""
    measured = [run for run in runs if run.kind in MEASURED_KINDS]
    alike = group_by(measured, lambda run: files.digest([run.kind, _factors(run)]))
    cells = [cell for group in alike.values() for cell in _variants(group)]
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


def varying_conditions(cells: Sequence[Cell]) -> list[dict[str, Any]]:
    """For each cell, its values of the conditions on which the cells disagree."""
    described = [dict(cell.conditions) for cell in cells]
    # In the records' order, although each identity leaves out other names.
    places = sorted((at, name) for own in described for at, name in enumerate(own))
    names = list(dict.fromkeys(name for _, name in reversed(places)))[::-1]
    described = [
        {name: own.get(name, default_of(name, own.get("architecture.family"))) for name in names}
        for own in described
    ]
    if len({cell.steps for cell in cells if cell.runs}) > 1:
        for cell, own in zip(cells, described, strict=True):
            own["checkpoints"] = list(cell.steps) if cell.runs else None
    if len({cell.scoring_version for cell in cells if cell.runs}) > 1:
        for cell, own in zip(cells, described, strict=True):
            own["scoring rule"] = cell.scoring_version or 1
    varying = [n for n, value in described[0].items() if any(d[n] != value for d in described)]
    return [{name: own[name] for name in varying} for own in described]


def _cell_numbers(rows: pd.DataFrame, cells: Sequence[Cell]) -> pd.Series:
    numbers = {run.name: number for number, cell in enumerate(cells) for run in cell.runs}
    return rows["run"].map(numbers).rename("cell")


def _factors(run: Run) -> dict[str, Any]:
    return {name: value for name, value in run.labels.items() if name not in _SEED_LABELS}


def _variants(runs: Sequence[Run]) -> list[Cell]:
    """The cells of runs whose labels agree: one for each identity."""
    done = (run for run in runs if run.done)
    alike = group_by(done, _identity).values()
    cells = [Cell(own[0].kind, _factors(runs[0]), _without_repeats(own)) for own in alike]
    for run in (run for run in runs if not run.done):
        # A run that has not started has no conditions yet.
        homes = [c for c in cells if not run.conditions or c.conditions in ({}, run.conditions)]
        if not homes:
            cells.append(Cell(run.kind, _factors(runs[0]), absent=[run]))
        for cell in homes:
            if not any(_is_same(run, other) for other in (*cell.runs, *cell.absent)):
                cell.absent.append(run)
    # Other data has a name of its own, which tells its cells apart already.
    for own in group_by(cells, lambda cell: cell.results.get("data_name")).values():
        if len(own) > 1:
            for cell, name in zip(own, _variant_names(own), strict=True):
                cell.labels["variant"] = name
    return cells


def _identity(run: Run) -> str:
    return files.digest([run.conditions, run.steps, run.results.get("scoring_version")])


def _without_repeats(runs: Sequence[Run]) -> list[Run]:
    twins = group_by(runs, lambda run: run.seeds).values()
    for first, *repeats in twins:
        for run in repeats:
            values = long_table([first, run]).groupby(["step", *MEASURE], dropna=False)["value"]
            if (values.nunique() > 1).any():
                logger.warning(
                    f"{run.folder} repeats {first.folder}, seeds included, with other results."
                    " Only the latter is counted."
                )
    return [first for first, *_ in twins]


def _is_same(run: Run, other: Run) -> bool:
    return run.seeds == other.seeds if run.seeds and other.seeds else run.labels == other.labels


def _variant_names(cells: Sequence[Cell]) -> list[str]:
    """The first short differences, and a fingerprint of all if those do not tell cells apart."""
    varying = varying_conditions(cells)
    short = [name for name in varying[0] if all(len(str(v[name])) <= 20 for v in varying)]
    names = short[:_SHOWN_DIFFERENCES]
    shown = [[f"{_SECTION.sub('', name)}={values[name]}" for name in names] for values in varying]
    if len(set(map(tuple, shown))) < len(cells):
        shown = [[*parts, files.digest(v)[:6]] for parts, v in zip(shown, varying, strict=True)]
    return [", ".join(parts) for parts in shown]
