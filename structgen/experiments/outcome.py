"""What an experiment has come to: each stage's status and cost, and the runs' scores."""

from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.experiments import costs
from structgen.experiments.ledger import Ledger
from structgen.experiments.plan import Stage, with_needs
from structgen.tasks import recorded_task
from structgen.training import run_folder


def missing(stages: Sequence[Stage]) -> list[str]:
    return list(dict.fromkeys(reason for stage in stages for reason in stage.missing))


def summarize(record: Mapping[str, Any], stages: Sequence[Stage], ledger: Ledger) -> dict[str, Any]:
    done = {stage for stage in stages if ledger.is_done(stage)}
    tried = (stage for stage in stages if stage not in done and not stage.missing)
    failures = {stage: failure for stage in tried if (failure := ledger.failure(stage.name))}

    def status(stage: Stage) -> str:
        if stage in done or stage.missing:
            return "done" if stage in done else "missing"
        if stage in failures:
            return "failed"
        return "skipped" if failures.keys() & with_needs([stage]) else "pending"

    first_readers = {pin: stage for stage in reversed(stages) for pin in stage.pins if pin.layout}

    def disk(stage: Stage) -> int:
        folder = run_folder.RunFolder(ledger.folder / stage.name)
        saved = len(files.contents(folder.checkpoints)) if stage in done and stage.is_run else None
        copies = sum(pin.size for pin in stage.pins if first_readers.get(pin) is stage)
        return copies + costs.disk(stage, saved)

    described = [
        {**stage.labels, **stage.describe(), "status": status(stage)}
        | {"flops": costs.flops(stage), "bytes": disk(stage)}
        | {"arguments": stage.resolve(ledger.folder)}
        for stage in stages
    ]
    return {
        **record,
        "out": str(ledger.folder),
        "stages": described,
        "missing": missing(stages),
        "failures": [{k: f[k] for k in ("stage", "type", "error")} for f in failures.values()],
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
