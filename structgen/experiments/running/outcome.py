"""What an experiment has come to: each stage's status and cost, and the runs' scores."""

import collections
import dataclasses
from collections.abc import Sequence, Set
from typing import Any

from etils import epath

from structgen import files
from structgen.experiments import costs
from structgen.experiments.plan import Stage, with_needs
from structgen.experiments.running.ledger import Ledger
from structgen.experiments.stored import ExperimentRecord
from structgen.tasks import recorded_task
from structgen.training import run_folder


def missing(stages: Sequence[Stage]) -> list[str]:
    return list(dict.fromkeys(reason for stage in stages for reason in stage.missing))


def summarize(record: ExperimentRecord, stages: Sequence[Stage], ledger: Ledger) -> dict[str, Any]:
    """What `run` returns, short of its results and report."""
    done = {stage for stage in stages if ledger.is_done(stage)}
    tried = (stage for stage in stages if stage not in done and not stage.missing)
    failures = {stage: failure for stage in tried if (failure := ledger.failure(stage.name))}
    copied = _copied_bytes(stages)
    described = [
        {
            **stage.labels,
            **stage.describe(),
            "status": "done" if stage in done else _status(stage, failures.keys()),
            "flops": costs.flops(stage),
            "bytes": copied[stage] + _disk(stage, ledger.folder, is_done=stage in done),
            "arguments": stage.resolve(ledger.folder),
        }
        for stage in stages
    ]
    return {
        **record.model_dump(exclude={"manifest", "stages"}),
        "inputs": list(map(dataclasses.asdict, record.inputs)),
        "out": str(ledger.folder),
        "stages": described,
        "missing": missing(stages),
        "failures": [failure.model_dump() for failure in failures.values()],
        **{key: sum(stage[key] for stage in described) for key in ("flops", "bytes")},
    }


def result(stage: Stage, folder: epath.Path) -> dict[str, Any]:
    """A fine-tuning run's scores at its last checkpoint, and their means over checkpoints."""
    results = run_folder.RunFolder(folder / stage.name).results()
    return {
        **stage.labels,
        "run": stage.name,
        "examples": results["examples"],
        "targeted_metric": recorded_task(results["task"], stage.has_built_in_task).targeted_metric,
        **results["checkpoints"][-1],
        "mean": results["mean"],
        **{key: results[key] for key in ("training_set", "measures") if key in results},
    }


def _status(unfinished: Stage, failed: Set[Stage]) -> str:
    if unfinished.missing:
        return "missing"
    if unfinished in failed:
        return "failed"
    return "pending" if failed.isdisjoint(with_needs([unfinished])) else "skipped"


def _copied_bytes(stages: Sequence[Stage]) -> collections.Counter[Stage]:
    """The copy of an input counts for the first stage that reads it."""
    first_readers = {pin: stage for stage in reversed(stages) for pin in stage.pins if pin.layout}
    sizes = collections.Counter[Stage]()
    for pin, stage in first_readers.items():
        sizes[stage] += pin.size
    return sizes


def _disk(stage: Stage, folder: epath.Path, *, is_done: bool) -> int:
    if not (is_done and stage.is_run):
        return costs.disk(stage, None)
    saved = files.contents(run_folder.RunFolder(folder / stage.name).checkpoints)
    return costs.disk(stage, len(saved))
