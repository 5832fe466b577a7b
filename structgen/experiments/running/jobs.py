"""Stages side by side, in processes that each keep a core or a chip, and what they have compiled.

This process only hands out the stages, so that it holds no accelerator and outlives any of them.
"""

import contextlib
import dataclasses
import datetime
import enum
import logging
import multiprocessing.connection
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax

from structgen import hosts
from structgen.errors import InputError, Interrupted, TrainingError
from structgen.experiments import costs
from structgen.experiments.machines import machine, schedule
from structgen.experiments.machines.machine import Machine, Share
from structgen.experiments.machines.schedule import Round
from structgen.experiments.machines.worker import EndedError, Reply, Worker
from structgen.experiments.plan import Stage, with_needs
from structgen.experiments.running import execution
from structgen.experiments.running.ledger import Ledger
from structgen.training import sharding
from structgen.training.signals import listening

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 0.2
_BYTES_WORTH_JOBS = 10**8


@dataclasses.dataclass(frozen=True)
class Split:
    machine: Machine
    rounds: Sequence[Round]


def check_count(jobs: int | None, *, has_slurm: bool) -> None:
    if jobs is None or jobs == 1:
        return
    if not isinstance(jobs, int) or jobs < 1:
        raise InputError(f"--jobs takes a whole number from 1, not {jobs!r}. Or leave it out.")
    if has_slurm:
        raise InputError("With --slurm, each stage is a job of its own. Drop --jobs.")
    if hosts.is_distributed():
        raise InputError("Several hosts train each run together. Drop --jobs, or use --shard.")


def split(stages: Sequence[Stage], ledger: Ledger, jobs: int | None) -> Split | None:
    """How workers will share this machine, or None if this process is to run the stages.

    With a split, it has checked that the runs suit the devices that they will get.
    """
    if jobs == 1 or hosts.is_distributed():
        return None
    due = [stage for stage in stages if stage.is_run and not ledger.is_done(stage)]
    runs = schedule.movable(due)
    if jobs and (kept := len(due) - len(runs)):
        logger.info(f"{kept:,} runs use code of your own, so this process makes them in turn.")
    if schedule.width(runs) < (1 if jobs else 2):
        return None
    with contextlib.ExitStack() as stack:
        scout = stack.enter_context(Worker()) if machine.would_take_chips() else None
        call: Callable[..., Any] = scout.call if scout else lambda function, *a: function(*a)
        try:
            call(_start, _configuration(Share()))
        except EndedError as error:
            raise TrainingError(f"JAX could not start. {error} Try `structgen check`.") from None
        host = call(machine.survey)
        if host is None or (host.chip and not scout):
            logger.log(
                logging.WARNING if jobs else logging.INFO,
                "The devices are this process's already, so the stages run in turn.",
            )
            return None
        if jobs and jobs > host.size:
            logger.warning(f"--jobs {jobs} is more than the {_units(host, host.size)} here.")
        rounds = schedule.arrange(runs, dataclasses.replace(host, dtype=ledger.precision()), jobs)
        shared = {run for each in rounds if each.jobs > 1 for run in each.runs}
        if not shared:
            return None
        whole = [run for run in due if not (host.chip and run in shared)]
        call(execution.check_devices, execution.layouts(whole))
    return Split(host, rounds)


def run_stages(stages: Sequence[Stage], ledger: Ledger, split: Split) -> list[Stage]:
    """Runs the rounds of `split`, and returns the stages that they leave for this process."""
    numbers = {stage: f"[{number}/{len(stages)}] " for number, stage in enumerate(stages, 1)}
    over = {stage for stage in stages if ledger.is_done(stage)}
    with listening() as signals:
        for each in split.rounds:
            due = [
                stage for stage in with_needs(each.runs) if stage in numbers and stage not in over
            ]
            count = min(each.jobs, schedule.width(each.runs))
            units = _units(split.machine, split.machine.units_per_job(each.jobs))
            logger.info(f"\n{len(due):,} stages, {count} at a time, with {units} for each.")
            pool = _Pool(execution.failures_last(due, ledger), ledger, numbers)
            pool.run(split.machine.shares(each.jobs)[:count], signals)
            over |= set(due) - pool.unfinished
            if signals:
                raise Interrupted(signals[0], f"{ledger.folder}: every job has stopped.")
            if pool.unfinished:
                logger.warning("No job could start, so the stages run in turn.")
                break
    return [stage for stage in stages if stage.is_rechecked or stage not in over]


def prepare(data: Sequence[Stage], ledger: Ledger, split: Split | None) -> None:
    """Runs stages that prepare data: side by side, if there is enough to repay starting jobs."""
    left = list(data)
    if split and sum(costs.disk(s) for s in with_needs(data)) > _BYTES_WORTH_JOBS:
        together = Round(left, max(each.jobs for each in split.rounds), 0)
        left = run_stages(data, ledger, Split(split.machine, [together]))
    execution.run_stages(left, ledger)


def _units(host: Machine, count: int) -> str:
    unit = host.platform.upper() if host.chip else "core"
    return f"{count} {unit}s" if count > 1 else f"1 {unit}"


@dataclasses.dataclass(eq=False)
class _Job:
    share: Share
    worker: Worker
    is_second_try: bool
    is_started: bool = False
    stage: Stage | None = None
    since: float = 0.0
    program: object = None  # Of its last stage.


class _Pool:
    def __init__(self, stages: list[Stage], ledger: Ledger, numbers: Mapping[Stage, str]) -> None:
        self.unfinished, self._waiting = set(stages), stages
        self._ledger, self._numbers = ledger, numbers
        self._jobs: list[_Job] = []

    def run(self, shares: Sequence[Share], signals: Sequence[int]) -> None:
        try:
            for share in shares:
                self._start(share)
            while self._jobs and self.unfinished and not signals:
                for job, reply in self._replies():
                    if not signals:  # One to the whole group has ended workers, and failed nothing.
                        self._settle(job, reply)
                        self._hand_out()
            self._stop()
        except Exception:
            self._stop()
            raise
        finally:
            for job in self._jobs:
                job.worker.kill()

    def _start(self, share: Share, *, is_second_try: bool = False) -> None:
        job = _Job(share, Worker(*share), is_second_try)
        self._jobs.append(job)
        job.worker.send(_start, _configuration(share))

    def _hand_out(self) -> None:
        for job in self._jobs:
            if job.is_started and not job.stage and (stage := self._next_for(job)):
                self._waiting.remove(stage)
                job.stage, job.program, job.since = stage, _program(stage), time.monotonic()
                job.worker.send(execution.run_stage, stage, Ledger(self._ledger.folder))

    def _next_for(self, job: _Job) -> Stage | None:
        """The first that is ready; or, as no stage waits for either, one that it has compiled."""
        ready = [stage for stage in self._waiting if self.unfinished.isdisjoint(stage.needs)]
        if not ready or any(ready[0] in stage.needs for stage in self._waiting):
            return next(iter(ready), None)
        return next((stage for stage in ready if _program(stage) == job.program), ready[0])

    def _replies(self) -> Iterator[tuple[_Job, Reply]]:
        connections = [job.worker.connection for job in self._jobs]
        multiprocessing.connection.wait(connections, _SECONDS_BETWEEN_LOOKS)
        for job in list(self._jobs):
            prefix = self._numbers[job.stage] if job.stage else ""
            if job.worker.has_news() and (reply := job.worker.receive(prefix)) is not None:
                yield job, reply

    def _settle(self, job: _Job, reply: Reply) -> None:
        stage, job.stage = job.stage, None
        if not job.is_started:
            job.is_started = True
            if reply.error:
                self._replace_unstarted(job, reply.error)
            return
        if reply.error and not isinstance(reply.error, EndedError):
            raise reply.error
        if stage:
            self.unfinished.remove(stage)
            self._report(stage, reply, time.monotonic() - job.since)
        if not reply.value:  # A fault on a device can spoil all that a process does afterwards.
            self._dismiss(job)
            if self._waiting:
                self._start(job.share)

    def _replace_unstarted(self, job: _Job, error: Exception) -> None:
        """Once, since the process before it may have been slow to let go of the chip."""
        self._dismiss(job)
        if job.is_second_try:
            logger.warning(f"A job could not start, and is left out. {error}")
        else:
            self._start(job.share, is_second_try=True)

    def _report(self, stage: Stage, reply: Reply, seconds: float) -> None:
        if self._ledger.is_done(stage):
            taken = datetime.timedelta(seconds=round(seconds))
            logger.info(f"{self._numbers[stage]}done in {taken}")
        elif isinstance(reply.error, EndedError):
            remedy = "Repeat the command to resume it."
            if reply.error.signal == signal.SIGKILL:
                remedy = f"That happens when memory runs out. {execution.saving_memory(stage)}"
            error = TrainingError(f"{reply.error} {remedy}")
            self._ledger.fail(stage.name, error)
            logger.warning(f"{self._numbers[stage]}{stage.name} failed: {error}")

    def _dismiss(self, job: _Job) -> None:
        job.worker.kill()
        self._jobs.remove(job)

    def _stop(self) -> None:
        """Waits for each run to save."""
        for job in list(self._jobs):
            if job.stage:
                job.worker.ask_to_stop()
            else:
                self._dismiss(job)
        while self._jobs:
            for job, _ in self._replies():
                self._dismiss(job)


def _program(stage: Stage) -> object:
    """Stages that agree in this, such as the seeds of a cell, compile much the same."""
    return stage.kind, stage.architecture


def _configuration(share: Share) -> dict[str, Any]:
    """JAX's options here, some of which decide results. A user's script may have set them."""
    return {
        name: value
        for name, value in jax.config.values.items()
        if isinstance(value, str | int | float | enum.Enum)
        and name.upper() not in share.environment
    }


# The rest is called in a worker.


def _start(configuration: Mapping[str, Any]) -> None:
    present = jax.config.values
    for name in configuration.keys() & present.keys():
        if configuration[name] != present[name]:
            jax.config.update(name, configuration[name])
    sharding.start_devices()
