"""What an experiment has come to: each stage's status and cost, and the runs' scores."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.eval.stored.plan_records import setbacks
from structgen.experiments import costs
from structgen.experiments.machines.forecast import Forecast
from structgen.experiments.plan import Stage
from structgen.experiments.running.ledger import Ledger
from structgen.experiments.stored import ExperimentRecord
from structgen.tasks import recorded_task
from structgen.training import run_folder


def missing(stages: Sequence[Stage]) -> list[str]:
    return list(dict.fromkeys(reason for stage in stages for reason in stage.missing))


def summarize(record: ExperimentRecord, stages: Sequence[Stage], ledger: Ledger) -> dict[str, Any]:
    """What `run` returns, short of its results and report."""
    planned = {stage.name: stage for stage in record.stages}
    done = {stage for stage in stages if ledger.is_done(stage)}
    held_up = setbacks((planned[s.name] for s in stages if s not in done), ledger.folder)
    statuses = {name: setback.status for name, setback in held_up.items()}
    copied = _copied_bytes(stages)
    described = [
        {
            **stage.labels,
            **planned[stage.name].model_dump(exclude={"fingerprint"}),
            "status": "done" if stage in done else statuses.get(stage.name, "pending"),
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
        "failures": [each.failure.model_dump() for each in held_up.values() if each.failure],
        **{key: sum(stage[key] for stage in described) for key in ("flops", "bytes")},
    }


def with_forecast(summary: dict[str, Any], forecast: Forecast) -> dict[str, Any]:
    pairs = zip(summary["stages"], forecast.stages, strict=True)
    described = [stage | estimate._asdict() for stage, estimate in pairs]
    return summary | forecast._asdict() | {"stages": described}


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
