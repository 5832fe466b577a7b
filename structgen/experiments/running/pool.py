"""Processes that each keep some cores or a chip, and what they have compiled, for many stages."""

import dataclasses
import datetime
import enum
import logging
import multiprocessing.connection
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from etils import epy

from structgen.errors import Interrupted, TrainingError
from structgen.experiments.machines.machine import Share
from structgen.experiments.machines.worker import EndedError, Reply, Worker
from structgen.experiments.plan import Stage
from structgen.experiments.running import execution
from structgen.experiments.running.ledger import Ledger
from structgen.specs import TrainSpec
from structgen.training.signals import listening

with epy.lazy_imports():
    import jax

    from structgen.experiments.machines import compiling
    from structgen.training import sharding

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

_SECONDS_BETWEEN_LOOKS = 0.2
# Moving runs to larger shares takes seconds, so cores must have been idle for much longer.
IDLE_SECONDS = 60


@dataclasses.dataclass(eq=False)
class _Job:
    share: Share
    worker: Worker
    is_second_try: bool
    preparations: int = 1  # The calls that it must answer before it takes a stage.
    stage: Stage | None = None
    since: float = 0.0
    program: object = None  # Of its last stage.

    @property
    def is_free(self) -> bool:
        return not (self.preparations or self.stage)


class Pool:
    def __init__(self, stages: Sequence[Stage], ledger: Ledger) -> None:
        """`stages` are all that it may be given, in the order in which they are numbered."""
        self.numbers = {stage: f"[{n}/{len(stages)}] " for n, stage in enumerate(stages, 1)}
        self.has_given_up = False  # No job could start.
        self.errands: list[Callable[[], object]] = []  # For this process, while all jobs are busy.
        self._ledger, self._has_devices = ledger, any(stage.is_run for stage in stages)
        self._jobs: list[_Job] = []
        self._waiting: list[Stage] = []
        self._unfinished: set[Stage] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.staff([])

    def staff(self, shares: Sequence[Share]) -> None:
        """Leaves one job on each of `shares`. New ones start in the background."""
        for job in [job for job in self._jobs if job.share not in shares]:
            self._dismiss(job)
        for share in shares:
            if all(job.share != share for job in self._jobs):
                self._start(share)

    @property
    def size(self) -> int:
        return len(self._jobs)

    def warm_up(self, calls: Mapping[Stage, Callable[[], None]]) -> None:
        """Has each new job get ready for one of the stages, in the background."""
        for job, stage in zip(self._jobs, calls, strict=False):
            if job.program is None:
                job.program, job.preparations = _program(stage), job.preparations + 1
                job.worker.send(calls[stage])

    def call_each(self, calls: Mapping[Stage, Callable[[], Value]]) -> dict[Stage, Value]:
        """The values of those calls that a job could make. Nothing is saved on a signal."""
        waiting, values = list(calls), dict[Stage, Value]()
        while self._jobs and (waiting or any(job.stage for job in self._jobs)):
            for job in self._jobs:
                if waiting and job.is_free:
                    job.stage = waiting.pop(0)
                    job.worker.send(calls[job.stage])
            for job, reply in self._replies():
                stage, job.stage = job.stage, None
                if stage and not reply.error:
                    values[stage] = reply.value
                else:
                    self._settle(job, reply)
        return values

    def run(self, stages: Sequence[Stage], *, may_pause: bool = False) -> list[Stage]:
        """Returns those that are left: if it has given up, or has paused since jobs were idle."""
        self._waiting, self._unfinished = execution.failures_last(stages, self._ledger), set(stages)
        with listening() as signals:
            try:
                self._work(signals, may_pause)
            except Exception:
                self._stop()
                raise
            self.has_given_up = bool(self._unfinished and not self._jobs)
            if self._unfinished:
                self._stop()
        if signals:
            raise Interrupted(signals[0], f"{self._ledger.folder}: every job has stopped.")
        return [stage for stage in stages if stage in self._unfinished]

    def _work(self, signals: Sequence[int], may_pause: bool) -> None:
        self._hand_out()
        last_well_used = time.monotonic()
        while self._jobs and self._unfinished and not signals:
            for job, reply in self._replies():
                if not signals:  # One to the whole group has ended workers, and failed nothing.
                    self._settle(job, reply)
                    self._hand_out()
            if self.errands and all(job.stage for job in self._jobs):
                self.errands.pop()()
            if not (may_pause and self._is_half_idle()):
                last_well_used = time.monotonic()
            elif time.monotonic() - last_well_used > IDLE_SECONDS:
                logger.info("Half of the cores are idle, so the runs pause and take them.")
                return

    def _is_half_idle(self) -> bool:
        """While the other jobs train, which is work that a pause does not lose."""
        busy = [job.stage for job in self._jobs if job.stage]
        can_pause = all(isinstance(stage.spec, TrainSpec) for stage in busy)
        is_starting = any(job.preparations for job in self._jobs)
        return 2 * len(busy) <= len(self._jobs) and can_pause and not is_starting

    def _start(self, share: Share, *, is_second_try: bool = False) -> None:
        job = _Job(share, Worker(*share), is_second_try)
        self._jobs.append(job)
        job.worker.send(_start_job, configuration(share), self._has_devices)

    def _hand_out(self) -> None:
        for job in self._jobs:
            if job.is_free and (stage := self._next_for(job)):
                self._waiting.remove(stage)
                job.stage, job.program, job.since = stage, _program(stage), time.monotonic()
                job.worker.send(execution.run_stage, stage, Ledger(self._ledger.folder))

    def _next_for(self, job: _Job) -> Stage | None:
        """The first that is ready; or, as no stage waits for either, one that it has compiled."""
        ready = [stage for stage in self._waiting if self._unfinished.isdisjoint(stage.needs)]
        if not ready or any(ready[0] in stage.needs for stage in self._waiting):
            return next(iter(ready), None)
        return next((stage for stage in ready if _program(stage) == job.program), ready[0])

    def _replies(self) -> Iterator[tuple[_Job, Reply]]:
        connections = [job.worker.connection for job in self._jobs]
        multiprocessing.connection.wait(connections, _SECONDS_BETWEEN_LOOKS)
        for job in list(self._jobs):
            prefix = self.numbers[job.stage] if job.stage else ""
            if job.worker.has_news() and (reply := job.worker.receive(prefix)) is not None:
                yield job, reply

    def _settle(self, job: _Job, reply: Reply) -> None:
        stage, job.stage = job.stage, None
        if job.preparations:
            job.preparations -= 1
            if reply.error:
                self._replace_unstarted(job, reply.error)
            return
        if reply.error and not isinstance(reply.error, EndedError):
            raise reply.error
        if stage:
            self._unfinished.remove(stage)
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
            logger.info(f"{self.numbers[stage]}done in {taken}")
        elif isinstance(reply.error, EndedError):
            remedy = "Repeat the command to resume it."
            if reply.error.signal == signal.SIGKILL:
                remedy = f"That happens when memory runs out. {execution.saving_memory(stage)}"
            error = TrainingError(f"{reply.error} {remedy}")
            self._ledger.fail(stage.name, error)
            logger.warning(f"{self.numbers[stage]}{stage.name} failed: {error}")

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


def configuration(share: Share) -> dict[str, Any]:
    """JAX's options here, some of which decide results. A user's script may have set them."""
    if "jax" not in sys.modules:
        return {}
    return {
        name: value
        for name, value in jax.config.values.items()
        if isinstance(value, str | int | float | enum.Enum)
        and name.upper() not in share.environment
    }


# The rest is called in a worker.


def start_devices(options: Mapping[str, Any]) -> None:
    present = jax.config.values
    for name in options.keys() & present.keys():
        if options[name] != present[name]:
            jax.config.update(name, options[name])
    sharding.start_devices()


def _start_job(options: Mapping[str, Any], has_devices: bool) -> None:
    if has_devices:
        start_devices(options)
        compiling.share_with_other_jobs()
