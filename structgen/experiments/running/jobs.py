"""Sharing a machine out among an experiment's stages, in rounds of jobs that go side by side.

Where there are accelerators, this process holds none, and only hands out the stages.
"""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from structgen import hosts
from structgen.errors import InputError, TrainingError
from structgen.experiments import costs
from structgen.experiments.machines import estimates, machine, schedule
from structgen.experiments.machines.machine import Machine, Share
from structgen.experiments.machines.schedule import Round
from structgen.experiments.machines.worker import EndedError, Worker
from structgen.experiments.plan import Stage, with_needs
from structgen.experiments.running import execution, rehearsal
from structgen.experiments.running.ledger import Ledger
from structgen.experiments.running.pool import Pool, configuration, start_devices

logger = logging.getLogger(__name__)

_BYTES_WORTH_JOBS = 10**7  # Less text is prepared before a process has started.


@dataclasses.dataclass(frozen=True)
class Split:
    machine: Machine
    rounds: Sequence[Round]
    jobs: int | None  # As the user gave it.
    pool: Pool


def check_count(jobs: int | None, *, has_slurm: bool) -> None:
    if jobs is None or jobs == 1:
        return
    if not isinstance(jobs, int) or jobs < 1:
        raise InputError(f"--jobs takes a whole number from 1, not {jobs!r}. Or leave it out.")
    if has_slurm:
        raise InputError("With --slurm, each stage is a job of its own. Drop --jobs.")
    if hosts.is_distributed():
        raise InputError("Several hosts train each run together. Drop --jobs, or use --shard.")


@contextlib.contextmanager
def split(stages: Sequence[Stage], ledger: Ledger, jobs: int | None) -> Iterator[Split | None]:
    """How jobs will share this machine, or None if this process is to run the stages.

    With a split, it has checked that the runs suit the devices that they will get.
    """
    with Pool(stages, ledger) as pool:
        is_alone = jobs == 1 or hosts.is_distributed()
        yield None if is_alone else _split(stages, ledger, jobs, pool)


def _split(stages: Sequence[Stage], ledger: Ledger, jobs: int | None, pool: Pool) -> Split | None:
    due = [stage for stage in stages if stage.is_run and not ledger.is_done(stage)]
    runs = schedule.movable(due)
    if jobs and (kept := len(due) - len(runs)):
        logger.info(f"{kept:,} runs use code of your own, so this process makes them in turn.")
    if schedule.width(runs) < (1 if jobs else 2):
        return None
    with contextlib.ExitStack() as stack:
        scout = stack.enter_context(_scout()) if machine.would_take_chips() else None
        call: Callable[..., Any] = scout.call if scout else lambda function, *a: function(*a)
        host = call(machine.survey)
        if host is None or (host.chip and not scout):
            logger.log(
                logging.WARNING if jobs else logging.INFO,
                "The devices are this process's already, so the stages run in turn.",
            )
            return None
        if jobs and jobs > host.size:
            logger.warning(f"--jobs {jobs} is more than the {_units(host, host.size)} here.")
        host = dataclasses.replace(host, dtype=ledger.precision())
        rounds = schedule.arrange(runs, host, jobs)
        shared = {run for each in rounds if each.jobs > 1 for run in each.runs}
        if not shared:
            return None
        _staff_ahead(pool, rounds, host)
        whole = [run for run in due if not (host.chip and run in shared)]
        check = functools.partial(execution.check_devices, execution.layouts(whole))
        # If this process has nothing to do but hand out runs, it need not load JAX.
        is_idle = not (scout or rounds[0].jobs == 1 or any(run.needs for run in due))
        if not (is_idle and pool.call_each({runs[0]: check})):
            call(check)
    return Split(host, rounds, jobs, pool)


@contextlib.contextmanager
def _scout() -> Iterator[Worker]:
    """A process that takes the accelerators, and lets go of them when it ends."""
    with Worker() as scout:
        try:
            scout.call(start_devices, configuration(Share()))
        except EndedError as error:
            raise TrainingError(f"JAX could not start. {error} Try `structgen check`.") from None
        yield scout


def run_stages(stages: Sequence[Stage], ledger: Ledger, split: Split | None) -> None:
    """Runs those that are not done. The input of runs that wait for others is checked first."""
    needs_rehearsal, warm_ups = rehearsal.is_needed(stages, ledger), {}
    if needs_rehearsal or split:
        data = [stage for stage in stages if not stage.is_run and not ledger.is_done(stage)]
        execution.run_stages(_prepare(data, ledger, split.jobs) if split else data, ledger)
        if needs_rehearsal:
            warm_ups = rehearsal.rehearse(stages, ledger, split.pool if split else None)
        stages = [stage for stage in stages if stage.is_run]
    over = _run_rounds(split, ledger, warm_ups) if split else set()
    execution.run_stages([stage for stage in stages if stage not in over], ledger)


def _prepare(data: Sequence[Stage], ledger: Ledger, jobs: int | None) -> list[Stage]:
    """Prepares much data side by side, and returns the stages that it leaves to this process."""
    if sum(map(costs.disk, with_needs(data))) < _BYTES_WORTH_JOBS:
        return list(data)
    host, left, over = machine.named("cpu"), schedule.movable(data), set[Stage]()
    with Pool(data, ledger) as pool:
        while (ready := schedule.ready(left)) and not pool.has_given_up:
            count = min(jobs or schedule.most_jobs(ready, host), len(ready), host.size)
            over |= set(ready) - set(_run_round(Round(ready, count, 0), host, ledger, pool))
            left = [stage for stage in left if stage not in over]
    return [stage for stage in data if stage not in over]


def _run_rounds(
    split: Split, ledger: Ledger, warm_ups: Mapping[str, Callable[[], None]]
) -> set[Stage]:
    """Returns the runs that are over."""
    host, pool, rounds, over = split.machine, split.pool, list(split.rounds), set[Stage]()
    may_pause = not (split.jobs or host.chip)
    while rounds and not pool.has_given_up:
        if rounds[0].jobs == 1:
            coming = _staff_ahead(pool, rounds, host)
            pool.warm_up({run: warm_ups[run.cell] for run in coming if run.cell in warm_ups})
        each = rounds.pop(0)
        left = _run_round(each, host, ledger, pool, may_pause=may_pause)
        over |= set(each.runs) - set(left)
        ready = schedule.ready(left)  # Those that paused now have the machine to themselves.
        later = [run for run in left if run not in ready]
        rounds[:0] = [*schedule.arrange(ready, host, None), *schedule.arrange(later, host, None)]
    pool.staff([])
    return over


def _run_round(
    each: Round, host: Machine, ledger: Ledger, pool: Pool, *, may_pause: bool = False
) -> list[Stage]:
    """Returns the stages that are left."""
    if each.jobs == 1 and not host.chip:
        for stage in execution.failures_last(each.runs, ledger):
            execution.run_stage(stage, ledger, f"\n{pool.numbers[stage]}")
        return []
    units = _units(host, host.units_per_job(each.jobs))
    logger.info(f"\n{len(each.runs):,} stages, {each.at_once} at a time, with {units} for each.")
    pool.staff(host.shares(each.jobs)[: each.at_once])
    left = pool.run(each.runs, may_pause=may_pause)
    if pool.has_given_up:
        logger.warning("No job could start, so the stages run in turn.")
    return left


def _staff_ahead(pool: Pool, rounds: Sequence[Round], host: Machine) -> list[Stage]:
    """Starts the jobs of the next shared round, if they have room to wait. Returns its runs."""
    before: list[Stage] = []
    for each in () if host.chip else rounds:
        if each.jobs == 1:
            before += each.runs
            continue
        largest = max((estimates.host_bytes(run, host) for run in before), default=0)
        if largest + each.at_once * estimates.PROCESS_BYTES > host.host_bytes:
            break
        pool.staff(host.shares(each.jobs)[: each.at_once])
        return each.runs
    pool.staff([])
    return []


def _units(host: Machine, count: int) -> str:
    unit = host.platform.upper() if host.chip else "core"
    return f"{count} {unit}s" if count > 1 else f"1 {unit}"
