"""How far an experiment has come, from its folder alone. It writes nothing and uses no device."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from structgen import files
from structgen.experiments.running.ledger import Ledger
from structgen.experiments.stored import PlannedStage
from structgen.training import events
from structgen.training.run_folder import RunFolder

Status = Literal["done", "running", "failed", "waiting", "skipped", "missing"]


@dataclasses.dataclass(frozen=True)
class StageProgress:
    kind: str
    name: str
    status: Status
    step: int | None = None
    steps: int | None = None
    seconds_per_step: float | None = None
    seconds_left: float | None = None
    error: str | None = None

    @property
    def share_left(self) -> float:
        return 1 - (self.step or 0) / self.steps if self.steps else 1


def status(folder: files.PathLike) -> dict[str, Any]:
    """The stages of the experiment in `folder`: done, running, failed or waiting, with time left.

    `seconds_left` is an estimate from the pace of the runs that are training, or else None.
    """
    ledger = Ledger(folder)
    record, stages = ledger.record(), dict[str, StageProgress]()
    for planned in record.stages:
        stages[planned.name] = _progress(planned, ledger, stages)
    counts = collections.Counter(stage.status for stage in stages.values())
    flops = {planned.name: planned.flops for planned in record.stages}
    return {
        "experiment": record.experiment,
        "out": str(ledger.folder),
        **{name: counts[name] for name in get_args(Status)},
        "seconds_left": _seconds_left(list(stages.values()), flops),
        "stages": list(map(dataclasses.asdict, stages.values())),
    }


def _progress(
    planned: PlannedStage, ledger: Ledger, earlier: Mapping[str, StageProgress]
) -> StageProgress:
    name = planned.name
    run = RunFolder(ledger.folder / name)
    receipt, failure = ledger.receipt(name), ledger.failure(name)
    stage = StageProgress(planned.kind, name, "waiting")
    if receipt and receipt.done and run.path.exists():
        stage = dataclasses.replace(stage, status="done")
    elif ledger.is_taken(name):
        stage = dataclasses.replace(stage, status="running")
    elif planned.missing:
        stage = dataclasses.replace(stage, status="missing")
    elif failure:
        stage = dataclasses.replace(stage, status="failed", error=failure.error)
    elif any(earlier[need].status in ("failed", "skipped") for need in planned.needs):
        stage = dataclasses.replace(stage, status="skipped")
    steps = receipt.settings.get("Training", {}).get("steps") if receipt else None
    return _with_steps(stage, run, steps) if steps else stage


def _with_steps(stage: StageProgress, run: RunFolder, steps: int) -> StageProgress:
    if stage.status == "done":
        return dataclasses.replace(stage, step=steps, steps=steps)
    step, pace = events.reached(run.tensorboard)
    stage = dataclasses.replace(stage, step=step, steps=steps)
    if stage.status == "running" and pace:
        return dataclasses.replace(stage, seconds_per_step=pace, seconds_left=pace * (steps - step))
    return stage


def _seconds_left(stages: Sequence[StageProgress], flops: Mapping[str, int]) -> float | None:
    """The FLOPs that are left, at the rate of all the runs that are training now."""
    due = [stage for stage in stages if stage.status in ("running", "waiting")]
    flops_left = sum(flops[stage.name] * stage.share_left for stage in due)
    flops_per_second = sum(
        flops[stage.name] / stage.steps / stage.seconds_per_step
        for stage in due
        if stage.steps and stage.seconds_per_step
    )
    if not flops_per_second:
        return None if due else 0.0
    return max(flops_left / flops_per_second, *(stage.seconds_left or 0 for stage in due))
