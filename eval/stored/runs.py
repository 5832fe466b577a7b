"""One run's folder, read: its record, its scores and its marks."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from etils import epath

from structgen import upgrades
from structgen.conditions import Condition
from structgen.errors import InputError
from structgen.eval.marks import UNDERSIZED, Marks, marks_of
from structgen.eval.scores import scores_outputs
from structgen.eval.stored.earlier_results import Upgrader
from structgen.eval.stored.run_results import RunResults
from structgen.records import RunRecord, Tree, flatten, identity
from structgen.training import metrics

SEED_LABELS = ("pretraining_seed", "seed")
_CONTROLS = "TrainingSet."

Curve = dict[int | None, float]  # A score at each step. Weights from elsewhere have no step.


class Pretraining(NamedTuple):
    """What a run's weights had learned from, as far as that decides its controls."""

    corpora: tuple[str, ...] = ()
    control: str | None = None  # "none" or "shuffled".
    mixing: str = "joined"  # Or "at rates", or "in turn".
    # If its plan made its first corpus of structures, the same corpora without any structure.
    unstructured: tuple[str, ...] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    folder: epath.Path
    kind: str
    labels: Tree
    status: str  # done, unfinished, failed, missing, unreadable or not started.
    reason: str = ""  # Why it is not done; or, if it is, any damage that leaves its results whole.
    pretraining: Pretraining = dataclasses.field(default_factory=Pretraining)
    condition: Condition | None = None  # Where its plan edits corpora.
    home: epath.Path | None = None  # The folder of its experiment.
    record: RunRecord | None = None
    conditions: Tree = dataclasses.field(default_factory=dict)  # Its identity.
    seeds: tuple[int | None, ...] = ()
    results: RunResults = dataclasses.field(default_factory=RunResults)
    steps: tuple[int, ...] = ()  # The checkpoints that its score is the mean of.
    marks: Marks = dataclasses.field(default_factory=dict)
    # For a measure that is kept in the folder of the run whose checkpoints it scored, that run.
    host: "Run | None" = None
    series: Sequence["Run"] = ()  # For a measure of several checkpoints, the evaluation of each.
    is_upgraded: bool = False  # Whether its results were completed, from files that may lie apart.

    @functools.cached_property
    def name(self) -> str:
        return os.fspath(self.folder)

    @property
    def done(self) -> bool:
        return self.status == "done"

    @property
    def evaluator(self) -> str:
        """The suite or task that scored it, if one did."""
        record = self.record
        return (record.suite or record.data.get("task", "")) if record else ""

    @property
    def scores_outputs(self) -> bool:
        return self.record is not None and scores_outputs(self.record)

    @property
    def seed(self) -> int | None:
        """The last one in its history."""
        return next((seed for seed in reversed(self.seeds) if seed is not None), None)

    @property
    def pretraining_seed(self) -> int | None:
        history = zip(self.record.history if self.record else (), self.seeds, strict=True)
        seeds = [seed for record, seed in history if record.kind == "pretrain"]
        return seeds[-1] if seeds else None

    @functools.cached_property
    def curves(self) -> dict[tuple[str, str, str], Curve]:
        """Its scores, by their split, slice and metric."""
        curves: dict[tuple[str, str, str], Curve] = {}
        for score in self.results.scores:
            curve = curves.setdefault((score.split, score.slice, score.metric), {})
            curve[score.step] = score.value
        return curves

    @functools.cached_property
    def scored_steps(self) -> list[int]:
        return sorted({score.step for score in self.results.scores if score.step is not None})

    @property
    def imported_series(self) -> str | None:
        """For an evaluation of a step of someone else's training, the name of that model."""
        is_evaluation = self.record and self.kind == "evaluate" and self.steps
        return self.record.origin.get("series") if self.record and is_evaluation else None

    @property
    def edits(self) -> list[Tree]:
        """The account of each edit that `pretrain --edit` made in its history."""
        history = self.record.history if self.record else ()
        pretrainings = (record for record in history if record.kind == "pretrain")
        return [edit for record in pretrainings for edit in record.sources.get("edits", ())]

    def at_step(self, step: int) -> "Run | None":
        """With that checkpoint's score in the place of its own. None if it has none."""
        if self.series:
            members = (member for member in self.series if member.steps == (step,))
            return next((dataclasses.replace(m, labels=self.labels) for m in members), None)
        return dataclasses.replace(self, steps=(step,)) if step in self.scored_steps else None

    def is_in_mean(self, step: int | None) -> bool:
        return not self.steps or step in self.steps

    @property
    def training(self) -> RunRecord | None:
        """Its own record or, for an evaluation, that of the run which trained its model."""
        record = self.record
        return record.parent if record and record.kind == "evaluate" else record

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """Its record under dotted names. An evaluation has the settings of its model's training."""
        if not (record := self.record):
            return {}
        of_training = _settings_of(self.training) if self.training else {}
        if record.kind != "evaluate":
            return of_training
        of_scoring = {"architecture": record.architecture, **record.settings, "rule": record.rule}
        return of_training | dict(flatten(of_scoring))

    @property
    def controls(self) -> dict[str, Any]:
        """The controls on its training data that are in use."""
        used = ((n, value) for n, value in self.settings.items() if n.startswith(_CONTROLS))
        return {name.removeprefix(_CONTROLS): value for name, value in used if value}

    def as_measure_of(self, host: "Run") -> "Run":
        """With the labels of the run or stage in whose folder it lies."""
        inherited = {mark: why for mark, why in host.marks.items() if mark == UNDERSIZED}
        return dataclasses.replace(
            self,
            labels=_labelled(self.record, host.labels) if self.record else host.labels,
            pretraining=host.pretraining,
            condition=host.condition,
            home=host.home,
            marks={**self.marks, **inherited},
            host=host,
        )


def holds_run(folder: epath.Path) -> bool:
    return (folder / "run.json").is_file() or (folder / "structures.json").is_file()


def read_run(folder: epath.Path, upgrader: Upgrader, labels: Tree | None = None) -> Run:
    """Without `labels`, they are made from the record. One damaged run does not stop a report."""
    try:
        return _read_whole_run(folder, upgrader, labels)
    except InputError as error:
        reason = str(error)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        reason = f"{folder}: its records are not as structgen writes them ({error!r})."
    return Run(folder, "unknown", labels or {}, "unreadable", reason)


def _read_whole_run(folder: epath.Path, upgrader: Upgrader, labels: Tree | None) -> Run:
    if (folder / "run.json").is_file():
        record = RunRecord.from_json(upgrades.RUN.read(folder / "run.json"))
        path = folder / "results.json"
        stored = upgrades.RESULTS.read(path) if path.is_file() else {}
        pretraining, recorded_labels = _origins(record)
        labels = recorded_labels if labels is None else labels
    else:
        stored = upgrades.STRUCTURES.read(folder / "structures.json")
        record = RunRecord.from_json({"kind": "structures", "settings": stored["settings"]})
        pretraining, labels = Pretraining(), labels or {"pretraining": stored["settings"]["kind"]}
    run = Run(
        folder,
        record.kind,
        _labelled(record, labels),
        "unfinished",
        pretraining=pretraining,
        record=record,
        conditions=identity(record, across_seeds=True),
        seeds=record.seeds,
    )
    if not stored:
        return dataclasses.replace(run, reason="running, or interrupted")
    if not stored.get("finished", True):
        return dataclasses.replace(run, reason=f"stopped at step {stored['step']:,}")
    upgraded = upgrader.upgraded(folder, record, stored)
    results = RunResults.of(record, upgraded)
    return dataclasses.replace(
        run,
        status="done",
        reason=metrics.damage(folder / metrics.FILE, stored) or "",
        results=results,
        steps=_steps_in_mean(record, stored),
        marks=marks_of(record, results),
        is_upgraded=upgraded != stored,
    )


def _steps_in_mean(record: RunRecord, stored: Tree) -> tuple[int, ...]:
    if record.kind == "finetune":
        return tuple(stored["mean"]["steps"])
    last = stored["step"] if record.kind == "pretrain" else record.origin.get("step")
    return () if last is None else (last,)


def _labelled(record: RunRecord, labels: Tree) -> Tree:
    """`labels`, with what the run was scored on."""
    if record.suite or record.task:
        scored = {"suite": record.suite} if record.suite else {"task": record.data["task"]}
        labels = {**labels, **scored}
    if (task := record.rule.get("task")) and labels.get("task") != task:
        # The label `task` may already say what the model was trained on.
        labels = {**labels, "scored_on" if "task" in labels else "task": task}
    return labels


def _settings_of(record: RunRecord) -> dict[str, Any]:
    model = {"architecture": record.architecture, "parameters": record.parameters}
    earlier = {"before": _settings_of(parent)} if (parent := record.parent) else {}
    return dict(flatten({**record.settings, **model, **earlier}))


def _origins(record: RunRecord) -> tuple[Pretraining, dict[str, str]]:
    """What a run's own record says of its pre-training, and labels that say the same."""
    first = record.history[0].origin
    phases = [] if first["kind"] == "architecture" else [["imported"]]
    mixing = "joined"
    for run in record.history if record.kind == "pretrain" else record.history[:-1]:
        if run.kind == "finetune":
            phases.append([f"{run.data['task']} fine-tuning"])
            continue
        names = [PurePath(path).name.partition(".")[0] for path in run.sources["corpora"]]
        sizes = [corpus.get("train_chunks") for corpus in run.data["corpora"]]
        for phase in run.data["phases"]:
            phases.append([name for name, rate in zip(names, phase["rates"], strict=True) if rate])
            mixing = "at rates" if len(names) > 1 and phase["rates"] != sizes else mixing
    corpora = tuple(name for phase in phases for name in phase)
    mixing = "in turn" if len(phases) > 1 else mixing
    return Pretraining(corpora, None if phases else "none", mixing), {
        "architecture": first.get("repository")
        or PurePath(first.get("series", first["name"])).name,
        "pretraining": " then ".join(map("+".join, phases)) or "none",
    }
