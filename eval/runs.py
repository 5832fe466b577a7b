"""One run's folder, read: its record, its marks and its rows of the long table."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from etils import epath

from structgen import upgrades
from structgen.errors import InputError
from structgen.eval import marks
from structgen.eval.earlier_results import Upgrader
from structgen.eval.scores import Score, scores_of, scores_outputs
from structgen.records import RunRecord, flatten, identity
from structgen.training import metrics

_CONTROLS = "TrainingSet."


class Pretraining(NamedTuple):
    """What a run's weights had learned from, as far as that decides its controls."""

    corpora: tuple[str, ...] = ()
    control: str | None = None  # "none" or "shuffled".
    mixing: str = "joined"  # Or "at rates", or "in turn".


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    folder: epath.Path
    kind: str
    labels: Mapping[str, Any]
    status: str  # done, unfinished, failed, missing, unreadable or not started.
    reason: str = ""  # Why it is not done; or, if it is, any damage that leaves its results whole.
    pretraining: Pretraining = dataclasses.field(default_factory=Pretraining)
    record: RunRecord | None = None
    conditions: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Its identity.
    seeds: tuple[int | None, ...] = ()
    results: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    rows: Sequence[Score] = ()
    steps: tuple[int, ...] = ()  # The checkpoints that its score is the mean of.
    marks: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Each with its reason.
    # For a measure that is kept in the folder of the run whose checkpoints it scored, that run.
    host: "Run | None" = None
    series: Sequence["Run"] = ()  # For a measure of several checkpoints, the evaluation of each.

    @property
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
        found = _settings_of(self.training) if self.training else {}
        if record.kind != "evaluate":
            return found
        own = {"architecture": record.architecture, **record.settings, "rule": record.rule}
        return found | dict(flatten(own))

    @property
    def controls(self) -> dict[str, Any]:
        """The controls on its training data that are in use."""
        used = ((n, value) for n, value in self.settings.items() if n.startswith(_CONTROLS))
        return {name.removeprefix(_CONTROLS): value for name, value in used if value}

    def as_measure_of(self, host: "Run") -> "Run":
        """With the labels of the run or stage in whose folder it lies."""
        inherited = {mark: why for mark, why in host.marks.items() if mark == marks.UNDERSIZED}
        return dataclasses.replace(
            self,
            labels=_labelled(self.record, host.labels) if self.record else host.labels,
            pretraining=host.pretraining,
            marks={**self.marks, **inherited},
            host=host,
        )


def holds_run(folder: epath.Path) -> bool:
    return (folder / "run.json").is_file() or (folder / "structures.json").is_file()


def read_run(
    folder: epath.Path,
    upgrader: Upgrader,
    labels: Mapping[str, Any] | None = None,
    undersized: Sequence[marks.Tree] = (),
) -> Run:
    """Without `labels`, they are made from the record. One damaged run does not stop a report."""
    try:
        run = _read_whole_run(folder, labels)
        if not (run.done and run.record):
            return run
        results = upgrader.upgraded(folder, run.record, run.results)
        return dataclasses.replace(
            run,
            results=results,
            rows=scores_of(run.record, results),
            marks=marks.marks_of(run.record, results, undersized),
        )
    except InputError as error:
        reason = str(error)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        reason = f"{folder}: its records are not as structgen writes them ({error!r})."
    return Run(folder, "unknown", labels or {}, "unreadable", reason)


def _read_whole_run(folder: epath.Path, labels: Mapping[str, Any] | None) -> Run:
    if (folder / "run.json").is_file():
        record = RunRecord.from_json(upgrades.RUN.read(folder / "run.json"))
        path = folder / "results.json"
        results = upgrades.RESULTS.read(path) if path.is_file() else {}
        pretraining, own = _origins(record)
        labels = own if labels is None else labels
    else:
        results = upgrades.STRUCTURES.read(folder / "structures.json")
        record = RunRecord.from_json({"kind": "structures", "settings": results["settings"]})
        pretraining, labels = Pretraining(), labels or {"pretraining": results["settings"]["kind"]}
    labels = _labelled(record, labels)
    shared = identity(record, across_seeds=True)
    run = Run(folder, record.kind, labels, "done", "", pretraining, record, shared, record.seeds)
    if not results or not results.get("finished", True):
        reason = f"stopped at step {results['step']:,}" if results else "running, or interrupted"
        return dataclasses.replace(run, status="unfinished", reason=reason)
    last = results["step"] if record.kind == "pretrain" else record.origin.get("step")
    steps: Any = results["mean"]["steps"] if record.kind == "finetune" else {last} - {None}
    damage = metrics.damage(folder / metrics.FILE, results) or ""
    return dataclasses.replace(run, reason=damage, results=results, steps=tuple(steps))


def _labelled(record: RunRecord, labels: Mapping[str, Any]) -> Mapping[str, Any]:
    """`labels`, with what the run was scored on."""
    if record.suite or record.task:
        scored = {"suite": record.suite} if record.suite else {"task": record.data["task"]}
        labels = {**labels, **scored}
    if (task := record.rule.get("task")) and labels.get("task") != task:
        # The label `task` may already say what the model was trained on.
        labels = {**labels, "scored_on" if "task" in labels else "task": task}
    return labels


def _settings_of(record: RunRecord) -> dict[str, Any]:
    own = {**record.settings, "architecture": record.architecture, "parameters": record.parameters}
    earlier = {"before": _settings_of(parent)} if (parent := record.parent) else {}
    return dict(flatten(own | earlier))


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
    found = Pretraining(corpora, None if phases else "none", "in turn" if phases[1:] else mixing)
    return found, {
        "architecture": first.get("repository") or PurePath(first["name"]).name,
        "pretraining": " then ".join(map("+".join, phases)) or "none",
    }
