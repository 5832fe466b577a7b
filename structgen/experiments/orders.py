"""From what a command names, be it a built-in, a file or a folder, to a plan and its manifest."""

import contextlib
import dataclasses
import logging
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from structgen import files
from structgen.experiments import catalogue, planner
from structgen.experiments.pinning import manifest, pins, plan_code
from structgen.experiments.pinning.locator import Locator
from structgen.experiments.pinning.manifest import Command, Manifest, Roots
from structgen.experiments.pinning.pins import Pin
from structgen.experiments.plan import Stage
from structgen.experiments.repeating import Repeat
from structgen.experiments.running.ledger import Ledger
from structgen.experiments.stored import ExperimentRecord
from structgen.settings.schema import Precision

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Order:
    """The arguments of `run` that decide a plan. Those of Slurm, which may hold keys, do not."""

    experiment: str
    corpora: Mapping[str, str]
    settings: Mapping[str, object]
    out: str | None

    @classmethod
    def of(
        cls,
        experiment: files.PathLike,
        corpora: Mapping[str, files.PathLike],
        settings: Mapping[str, object],
        out: files.PathLike | None,
    ) -> Self:
        paths = {name: os.fspath(path) for name, path in corpora.items()}
        return cls(os.fspath(experiment), paths, settings, None if out is None else os.fspath(out))

    def command_line(self) -> str:
        words = ["structgen", "run", self.experiment, *(["--out", self.out] if self.out else [])]
        for name, path in self.corpora.items():
            words += ["--corpus", f"{name}={path}"]
        for key, value in manifest.as_json(self.settings).items():
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            words += ["--set", f"{key}={text}"]
        return shlex.join(words)


@dataclasses.dataclass(frozen=True)
class Planned:
    record: ExperimentRecord
    stages: Sequence[Stage]
    ledger: Ledger  # Of the folder that they run in.
    pins: Sequence[Pin]
    skips_missing: bool
    precision: Precision | None  # That of the experiment which it repeats.


@contextlib.contextmanager
def ordered(order: Order, *, redo: bool, dry_run: bool, skip_missing: bool) -> Iterator[Planned]:
    """Plans, and writes nothing. Until the block ends, the plan's code can import its modules."""
    repeat, out = None, order.out
    if _names_folder(order):
        repeat = Repeat(order.experiment, order.corpora, order.settings, redo=redo)
        out = order.experiment if out is None else out
    name, locator = (repeat.experiment, repeat.locator) if repeat else (order.experiment, Locator())
    with plan_code.importing(name, locator) if name.endswith(".py") else contextlib.nullcontext():
        if repeat:
            asked, (record, stages) = repeat.plan(
                str(out), may_lack_data=dry_run or skip_missing, use_network=not dry_run
            )
            skip_missing |= repeat.lacked(stages)
        else:
            record, stages = planner.plan(
                name, order.corpora, order.settings, out, use_network=not dry_run, locator=locator
            )
            asked = Manifest(name, dict(order.settings), dict(order.corpora), Roots.here())
        ledger = planner.open_ledger(out, record.experiment, record.scale)
        pinned = _pins(locator, stages, ledger)
        completed = dataclasses.replace(
            asked,
            settings=manifest.as_json(asked.settings),
            inputs=locator.stored(pinned),
            commands=_commands(order, ledger),
        )
        record = record.model_copy(update={"manifest": completed})
        precision = repeat.original.precision() if repeat else None
        yield Planned(record, stages, ledger, pinned, skip_missing, precision)


def _names_folder(order: Order) -> bool:
    name = order.experiment
    if not Ledger(name).exists():
        return False
    is_resumed = order.out is not None and files.absolute(order.out) == files.absolute(name)
    if name in catalogue.EXPERIMENTS and not is_resumed:
        logger.warning(f"{name} is a built-in. To repeat the folder of that name, write ./{name}.")
    return name not in catalogue.EXPERIMENTS


def _commands(order: Order, ledger: Ledger) -> tuple[Command, ...]:
    """Those that have worked on the folder, with this one last."""
    command = Command(order.command_line(), manifest.versions())
    kept = ledger.record().manifest if ledger.exists() else None
    earlier = kept.commands if kept else ()
    return (*(other for other in earlier if other != command), command)


def _pins(locator: Locator, stages: Sequence[Stage], ledger: Ledger) -> list[Pin]:
    of_stages = (pin for stage in stages for pin in stage.pins)
    pinned = list(dict.fromkeys([*locator.read_by_plan, *of_stages]))
    if (ledger.folder / pins.FOLDER).exists() or not all(map(ledger.is_done, stages)):
        return pinned
    # An experiment that was finished without copies is left as it is.
    return [dataclasses.replace(pin, layout=None) for pin in pinned]
