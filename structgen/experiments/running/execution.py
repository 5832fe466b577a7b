"""Running this machine's share of the stages. One that fails is recorded, and the others go on."""

import contextlib
import functools
import logging
import re
import traceback
from collections.abc import Sequence
from typing import NamedTuple

from etils import epy

from structgen import files, hosts
from structgen.errors import InputError, TrainingError
from structgen.experiments import costs, remedies
from structgen.experiments.plan import Stage, with_needs
from structgen.experiments.running.ledger import Ledger
from structgen.settings.schema import Layout, Training
from structgen.specs import TrainSpec
from structgen.stages import job
from structgen.training import checkpoints, chips
from structgen.training.run_folder import BusyError, RunFolder, TakenOverError
from structgen.training.supervision import Supervision

with epy.lazy_imports():
    from structgen.training import sharding

logger = logging.getLogger(__name__)


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise InputError(f"--shard takes I/N with I from 1 to N, as in 2/4; not {text!r}.")
    return int(match[1]), int(match[2])


def share(stages: Sequence[Stage], index: int, count: int) -> list[Stage]:
    """The runs of shard `index`, counted from 1, and the data that they need.

    A run stays with the one that it starts from, so no machine waits for another's runs. The split
    depends on the plan alone, and not on what is done or missing, so machines that share a folder
    and start at different times agree on it.
    """
    families: dict[Stage, list[Stage]] = {}
    for stage in stages:
        if stage.is_run:
            first = next(run for run in with_needs([stage]) if run.is_run)
            families.setdefault(first, []).append(stage)
    work = {first: sum(map(costs.flops, family)) for first, family in families.items()}
    loads, taken = [0] * count, []
    for first in sorted(families, key=lambda first: -work[first]):
        lightest = loads.index(min(loads))
        loads[lightest] += work[first]
        if lightest == index - 1:
            taken += families[first]
    needed = set(with_needs(taken))
    return [stage for stage in stages if stage in needed]


class RunLayout(NamedTuple):
    """All that `check_devices` needs of a run, in a form that any process can be sent."""

    group: str | None
    training: Training
    layout: Layout


def layouts(stages: Sequence[Stage]) -> list[RunLayout]:
    specs = ((stage.group, stage.spec) for stage in stages)
    return [
        RunLayout(group, s.training, s.layout) for group, s in specs if isinstance(s, TrainSpec)
    ]


def check_devices(runs: Sequence[RunLayout]) -> None:
    sharding.start_devices()
    for group, training, layout in runs:
        try:
            job.check_devices(training, layout)
        except InputError as error:
            raise remedies.reworded(error, group) from None


def run_stages(stages: Sequence[Stage], ledger: Ledger) -> None:
    """Runs those that are not done, in turn."""
    for number, stage in enumerate(failures_last(stages, ledger), 1):
        run_stage(stage, ledger, f"\n[{number}/{len(stages)}] ")


def failures_last(stages: Sequence[Stage], ledger: Ledger) -> list[Stage]:
    """Any that failed before, and what needs them, wait for the others."""
    failed = {stage for stage in stages if ledger.failure(stage.name)}
    return sorted(stages, key=lambda stage: not failed.isdisjoint(with_needs([stage])))


def run_stage(stage: Stage, ledger: Ledger, heading: str = "") -> bool:
    """Runs it unless it is done, or lacks what it needs. False if it met more than a mistake."""
    is_sound = True
    # Another command may be at work in the folder. Once it lets go, the stage may be done.
    takes_turn = hosts.is_primary() and _is_due(stage, ledger)
    with ledger.turn(stage.name) if takes_turn else contextlib.nullcontext():
        if hosts.as_the_primary_finds(functools.partial(_is_ready, stage, ledger)):
            logger.info(f"{heading}{stage.kind}: {ledger.folder / stage.name}")
            if stage.is_run or hosts.is_primary():
                is_sound = _attempt(stage, ledger)
        hosts.wait_for_all(f"after {stage.name}")
    return is_sound


def _is_due(stage: Stage, ledger: Ledger) -> bool:
    return stage.is_rechecked or not ledger.is_done(stage)


def _is_ready(stage: Stage, ledger: Ledger) -> bool:
    if not _is_due(stage, ledger):
        return False
    if waiting := [need.name for need in stage.needs if not ledger.is_done(need)]:
        logger.warning(f"Skipping {stage.name}, which needs {waiting[0]}.")
    return not waiting


def _attempt(stage: Stage, ledger: Ledger) -> bool:
    try:
        _check_shared_data(stage, ledger)
        (_run if stage.is_run else _prepare)(stage, ledger)
    except (BusyError, TakenOverError):
        raise  # The stage has not failed: another command is running it.
    except Exception as raised:
        error = _with_remedy(raised, stage)
        if hosts.is_primary():
            ledger.fail(stage.name, error)
        if stage.is_run and hosts.are_several():
            raise  # The other hosts may still be in the stage, waiting for this one.
        expected = isinstance(error, InputError | TrainingError | OSError)
        logger.warning(f"{stage.name} failed: {error if expected else traceback.format_exc()}")
        return isinstance(error, InputError)
    return True


def _with_remedy(error: Exception, stage: Stage) -> Exception:
    if not (isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)):
        return remedies.reworded(error, stage.group)
    detail = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return TrainingError(f"It ran out of memory ({detail}). {saving_memory(stage)}")


def saving_memory(stage: Stage) -> str:
    if not stage.settings:
        return "Lower --jobs, or use a machine with more memory."
    return (
        f"Lower --jobs, or add --set {stage.group}.Layout.microbatch_size=N or, on an accelerator,"
        f" --set {stage.group}.Layout.rematerialize=True. On a GPU, you can also"
        f" {chips.MORE_GPU_MEMORY}. None of them changes the results."
    )


def _check_shared_data(stage: Stage, ledger: Ledger) -> None:
    for need in stage.needs:
        if not need.is_run and (damage := ledger.checksums.damage(ledger.folder / need.name)):
            raise InputError(f"{damage}. Repeat the command, which makes it again.")


def _confirm_inputs(stage: Stage, ledger: Ledger, *_: object) -> None:
    for pin in stage.pins:
        pin.confirm(ledger.folder)


def _run(stage: Stage, ledger: Ledger) -> None:
    run = RunFolder(ledger.folder / stage.name)
    if hosts.is_primary():
        ledger.settle_precision(stage)
        ledger.begin(stage)
        _step_back_for_checkpoints(stage, ledger)
    hosts.wait_for_all(f"began {stage.name}")
    # Once a run has read its inputs, they may change without harm.
    supervision = Supervision(on_ready=functools.partial(_confirm_inputs, stage, ledger))
    ledger.in_its_precision(stage).call(ledger.folder, run.path, supervision)
    hosts.wait_for_all(f"finished {stage.name}")
    if hosts.is_primary():
        ledger.succeed(stage)
        if stage.kept_steps is not None:
            for step in set(checkpoints.saved_steps(run.checkpoints)) - stage.kept_steps:
                checkpoints.remove(run.checkpoints, step)


def _step_back_for_checkpoints(stage: Stage, ledger: Ledger) -> None:
    """Has a run go back for any checkpoint that it should keep, and has passed without keeping."""
    run = RunFolder(ledger.folder / stage.name)
    if stage.kind == "evaluate" or not (lost := ledger.lost_steps(stage)):
        return
    later = [step for step in checkpoints.saved_steps(run.checkpoints) if step > min(lost)]
    if later or (run.holds(run.results_file) and run.is_finished()):
        logger.info(f"Training it again, since its checkpoint of step {min(lost):,} was not kept.")
        run.results_file.unlink(missing_ok=True)
        for step in later:
            checkpoints.remove(run.checkpoints, step)


def _prepare(stage: Stage, ledger: Ledger) -> None:
    if files.is_remote(out := ledger.folder / stage.name):
        _prepare_for_bucket(stage, ledger)
    else:
        ledger.begin(stage)
        stage.call(ledger.folder, out, Supervision())
        try:
            _confirm_inputs(stage, ledger)
        except InputError:
            ledger.checksums.remove(out)
            raise
    ledger.succeed(stage)


def _prepare_for_bucket(stage: Stage, ledger: Ledger) -> None:
    """Each shard makes its own copy, and uploads it unless another has been quicker."""
    with files.scratch_folder() as scratch:
        stage.call(ledger.folder, scratch / stage.name, Supervision())
        _confirm_inputs(stage, ledger)
        if not ledger.is_done(stage):
            files.copy_folder(scratch, ledger.folder)
