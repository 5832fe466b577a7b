"""How far an experiment has come, from its folder alone. It writes nothing and uses no device."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from etils import epath, epy

from structgen import files
from structgen.eval.stored.plan_records import setbacks
from structgen.experiments.stored import ExperimentFolder, Receipt

with epy.lazy_imports():
    from structgen.training import events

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
    stored = ExperimentFolder(folder)
    record, statuses = stored.record(), dict[str, Status]()
    receipts = {receipt.stage: receipt for receipt in stored.receipts()}
    for name in (planned.name for planned in record.stages):
        if name in receipts and receipts[name].done and (stored.folder / name).exists():
            statuses[name] = "done"
        elif stored.is_taken(name):
            statuses[name] = "running"
    held_up = setbacks((s for s in record.stages if s.name not in statuses), stored.folder)
    statuses |= {name: setback.status for name, setback in held_up.items()}
    errors = {name: setback.reason for name, setback in held_up.items() if setback.failure}
    stages = []
    for planned in record.stages:
        name = planned.name
        stage = StageProgress(
            planned.kind, name, statuses.get(name, "waiting"), error=errors.get(name)
        )
        stages.append(_with_steps(stage, stored.folder / name, receipts.get(name)))
    counts = collections.Counter(stage.status for stage in stages)
    flops = {planned.name: planned.flops for planned in record.stages}
    return {
        "experiment": record.experiment,
        "out": str(stored.folder),
        **{name: counts[name] for name in get_args(Status)},
        "seconds_left": _seconds_left(stages, flops),
        "stages": list(map(dataclasses.asdict, stages)),
    }


def _with_steps(stage: StageProgress, run: epath.Path, receipt: Receipt | None) -> StageProgress:
    if not (receipt and (steps := receipt.settings.get("Training", {}).get("steps"))):
        return stage
    if stage.status == "done":
        return dataclasses.replace(stage, step=steps, steps=steps)
    step, pace = events.reached(run / "tensorboard")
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
