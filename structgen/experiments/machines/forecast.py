"""What a dry run says of a machine: how long the stages may take there, and which will not fit."""

import dataclasses
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rich import filesize

from structgen.experiments.machines import estimates, schedule
from structgen.experiments.machines.machine import Machine
from structgen.experiments.plan import Stage
from structgen.specs import EvaluateSpec
from structgen.training import chips

logger = logging.getLogger(__name__)

METHOD = (
    "Hours and peak memory are estimates from the settings, and not measurements. Time is each"
    " run's FLOPs at {rate}, plus its updates and its start, with runs side by side as they would"
    " be. Memory is the weights, optimizer, gradients and kept activations, or the cache for"
    " decoding. Preparing data is left out. docs/experiments.md gives the known errors."
)
_RATES = {False: "a fixed rate for a core", True: "a third of the chip's peak"}


class Estimate(NamedTuple):
    """Preparing data is left out, and so has the defaults."""

    hours: float = 0.0
    peak_bytes: int = 0
    fits: bool = True
    remedy: str | None = None


class Forecast(NamedTuple):
    stages: list[Estimate]
    hours: float  # Of what is left.
    at_once: int
    memory_bytes: float
    method: str


def predict(
    stages: Sequence[Stage], done: Collection[Stage], machine: Machine, jobs: int | None
) -> Forecast:
    left = [stage for stage in stages if stage.is_run and stage not in done]
    rounds = schedule.arrange(schedule.movable(left), machine, jobs)
    units = {run: machine.units_per_job(each.jobs) for each in rounds for run in each.runs}
    rounds += schedule.arrange([run for run in left if run not in units], machine, 1)
    seconds = schedule.seconds(rounds)
    if not (jobs or machine.chip):  # A long run does not stay on a small share of the cores.
        seconds = min(seconds, schedule.seconds(schedule.arrange(left, machine, 1)))
    by_stage = {s: _estimate(s, machine, units.get(s, machine.size)) for s in stages}
    _warn({run.name: by_stage[run] for run in left})
    return Forecast(
        list(by_stage.values()),
        hours=seconds / 3600,
        at_once=max(each.at_once for each in rounds),
        memory_bytes=machine.memory_bytes,
        method=METHOD.format(rate=_RATES[bool(machine.chip)]),
    )


def _estimate(stage: Stage, machine: Machine, units: int) -> Estimate:
    if not stage.is_run:
        return Estimate()
    hours, fits = estimates.seconds(stage, machine, units) / 3600, _fits(stage, machine, units)
    remedy = None if fits else _remedy(stage, machine, units)
    return Estimate(hours, estimates.peak_bytes(stage, machine, units), fits, remedy)


def _fits(run: Stage, machine: Machine, units: int) -> bool:
    return estimates.peak_bytes(run, machine, units) <= machine.memory_bytes


def _remedy(run: Stage, machine: Machine, units: int) -> str:
    """A change of layout, and on a GPU a larger share of its memory. Neither changes a result."""
    flags, least = _fitting_layout(run, machine, units)
    remedies = [f"It should fit with {flags}."] if flags else []
    if machine.chip and machine.platform == "gpu":
        most = int(chips.MOST_GPU_SHARE * machine.chip.memory_bytes)
        roomier = dataclasses.replace(machine, chip_bytes=most)
        if _fits(run, roomier, units):
            remedies.append(f"It should fit as it is if you {chips.MORE_GPU_MEMORY}.")
        elif not flags and (flags := _fitting_layout(run, roomier, units)[0]):
            remedies.append(f"It should fit with {flags}, if you {chips.MORE_GPU_MEMORY}.")
    more = ", or more chips with Layout.model_parallelism" if machine.chip and run.settings else ""
    none = f"No layout makes it fit: it needs a device with {filesize.decimal(least)}{more}."
    return " ".join(remedies) or none


def _fitting_layout(run: Stage, machine: Machine, units: int) -> tuple[str | None, int]:
    """The flags of the first layout that has room, and the bytes of the last that was tried."""
    flags, least, devices = None, run, units if machine.chip else 1
    for changes in _leaner_layouts(run, devices):
        least = _with_layout(run, changes)
        if _fits(least, machine, units):
            flags = " ".join(f"--set Layout.{name}={value}" for name, value in changes.items())
            break
    return flags, estimates.peak_bytes(least, machine, units)


def _with_layout(run: Stage, changes: dict[str, Any]) -> Stage:
    if isinstance(spec := run.spec, EvaluateSpec):
        bindings = [f"Layout.{name} = {value!r}" for name, value in changes.items()]
        scoring = dataclasses.replace(spec.scoring, gin=(*spec.scoring.gin, *bindings))
        return dataclasses.replace(run, spec=dataclasses.replace(spec, scoring=scoring))
    layout = dataclasses.replace(run.training.layout, **changes)
    return dataclasses.replace(run, spec=dataclasses.replace(run.training, layout=layout))


def _leaner_layouts(run: Stage, devices: int) -> Iterator[dict[str, Any]]:
    if run.settings is None:
        return
    examples = estimates.examples_at_once(run, devices)
    spread: list[dict[str, Any]] = [{}]
    if devices > 1:
        spread += [{"shard_parameters": True}, {"model_parallelism": devices}]
    for changes in spread:
        for lean in (changes, changes | {"rematerialize": True}):
            yield lean
            halved = (examples >> times for times in range(1, examples.bit_length()))
            yield from (lean | {"microbatch_size": size} for size in halved)


def _warn(by_run: Mapping[str, Estimate]) -> None:
    """Once for the seeds and tasks that share a need."""
    alike: dict[tuple[int, str | None], list[str]] = {}
    for name, estimate in by_run.items():
        if not estimate.fits:
            alike.setdefault((estimate.peak_bytes, estimate.remedy), []).append(name)
    for (peak, remedy), (name, *others) in alike.items():
        like = f" (and {len(others):,} like it)" if others else ""
        logger.warning(f"{name}{like} will not fit, at about {filesize.decimal(peak)}. {remedy}")
