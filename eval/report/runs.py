"""One stage's folder, read into what the report needs of it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval.report import lineage
from structgen.eval.report.lineage import Record
from structgen.transformations import TASKS

FORMAT_VERSION = 1
RECORDS = ("run.json", "structures.json")
SPLITS = ("test", "gen")
SUITE_METRICS = ("accuracy", "score", "perplexity")

Scores = Mapping[str, float]


@dataclasses.dataclass(frozen=True)
class Run:
    folder: epath.Path
    kind: str
    labels: Mapping[str, Any]
    status: str  # done, unfinished, failed, missing, unreadable or not started.
    reason: str = ""
    record: Record = dataclasses.field(default_factory=dict)
    results: Record = dataclasses.field(default_factory=dict)
    conditions: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    seeds: tuple[int | None, ...] = ()
    scores: Scores = dataclasses.field(default_factory=dict)
    curve: Mapping[int, Scores] = dataclasses.field(default_factory=dict)  # By step.
    steps: tuple[int, ...] = ()  # The checkpoints that `scores` is the mean of.

    @property
    def done(self) -> bool:
        return self.status == "done"

    @property
    def identity(self) -> str:
        """Equal for copies, and for repeats with the same seeds, which are no new evidence."""
        return files.digest([self.conditions, self.seeds])


def holds_run(folder: epath.Path) -> bool:
    return any((folder / name).is_file() for name in RECORDS)


def read_run(folder: epath.Path, labels: Mapping[str, Any] | None = None) -> Run:
    """Without `labels`, they are made from the record. One damaged run does not stop a report."""
    try:
        return _read(folder, labels)
    except InputError as error:
        reason = str(error)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        reason = f"{folder}: its records are not as structgen writes them ({error!r})."
    return Run(folder, "unknown", labels or {}, "unreadable", reason)


def _read(folder: epath.Path, labels: Mapping[str, Any] | None) -> Run:
    if (folder / "run.json").is_file():
        record, path = (
            files.read_record(folder / "run.json", FORMAT_VERSION),
            folder / "results.json",
        )
        results = files.read_record(path, FORMAT_VERSION) if path.is_file() else {}
    else:
        results = files.read_record(folder / "structures.json", FORMAT_VERSION)
        record = {"kind": "structures", "settings": results["settings"]}
    if labels is None or (record["kind"] == "structures" and not labels):
        labels = lineage.labels(record)
    run = Run(
        folder,
        record["kind"],
        {**labels, **lineage.measured(record)},
        "done",
        record=record,
        conditions=lineage.conditions(record),
        seeds=lineage.seeds(record),
    )
    if not results or not results.get("finished", True):
        reason = f"stopped at step {results['step']:,}" if results else "running, or interrupted"
        return dataclasses.replace(run, status="unfinished", reason=reason)
    return dataclasses.replace(run, results=results, **_MEASURES[run.kind](record, results))


def _finetuning(record: Record, results: Record) -> dict[str, Any]:
    return {
        "scores": _by_split(results["mean"]),
        "curve": {point["step"]: _by_split(point) for point in results["checkpoints"]},
        "steps": tuple(results["mean"]["steps"]),
    }


def _pretraining(record: Record, results: Record) -> dict[str, Any]:
    """Held-out losses are named by position, since a corpus's path may differ between runs."""
    curve: dict[int, dict[str, float]] = {}
    for line in results["held_out"]:
        losses = curve.setdefault(line["step"], {})
        losses[f"held_out_loss_{len(losses) + 1}"] = float(line["held_out_loss"])
    return {"scores": curve.get(results["step"], {}), "curve": curve, "steps": (results["step"],)}


def _evaluation(record: Record, results: Record) -> dict[str, Any]:
    step = lineage.origin(record).get("step")
    steps, subtasks = (() if step is None else (step,)), results["subtasks"]
    if record["suite"] in TASKS:
        shares = {split: {m: got[m] for m in got["intervals"]} for split, got in subtasks.items()}
        return {"scores": _by_split(shares), "steps": steps}
    (metric,) = (name for name in SUITE_METRICS if name in results)
    parts = results.get("phenomena") or (subtasks if len(subtasks) > 1 else {})
    scores = {metric: results[metric]} | {f"{metric}: {n}": got[metric] for n, got in parts.items()}
    return {"scores": {name: float(score) for name, score in scores.items()}, "steps": steps}


def _structures(record: Record, results: Record) -> dict[str, Any]:
    return {"scores": {k: float(v) for k, v in results["statistics"].items() if v is not None}}


def _by_split(scores: Record) -> Scores:
    return {
        f"{split}_{metric}": float(share)
        for split in SPLITS
        for metric, share in scores.get(split, {}).items()
    }


_MEASURES = {
    "finetune": _finetuning,
    "pretrain": _pretraining,
    "evaluate": _evaluation,
    "structures": _structures,
}
