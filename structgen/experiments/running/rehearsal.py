"""Finding the faults of later runs before the runs that they wait for have trained.

Each run's own function is called, up to the point where it would begin to write. A run that has no
weights yet stands in by its record and its vocabulary, which are all that those checks look at.
"""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from structgen import files, hosts
from structgen.errors import InputError
from structgen.experiments import remedies
from structgen.experiments.machines import machine
from structgen.experiments.machines.worker import Worker, can_be_sent
from structgen.experiments.plan import Stage
from structgen.experiments.running.ledger import Ledger
from structgen.experiments.running.pool import Pool
from structgen.records import RunRecord
from structgen.stages.counting import run_counting
from structgen.stages.evaluation import run_evaluation
from structgen.stages.finetuning import run_finetuning
from structgen.stages.pretraining import run_pretraining
from structgen.tokens.vocabularies import is_vocabulary, load_vocabulary
from structgen.tokens.vocabulary import Vocabulary
from structgen.training.run_folder import RunFolder
from structgen.training.supervision import PlannedRun, Supervision

logger = logging.getLogger(__name__)

# They write nothing before they say so.
_STOP_WHEN_READY = (run_pretraining, run_counting, run_finetuning, run_evaluation)
_MOST_SHOWN = 8


class _Ready(Exception):
    """Ends a run that has checked all its input."""

    def __init__(self, record: RunRecord, vocabulary: Vocabulary | None) -> None:
        self.planned = PlannedRun(record, vocabulary) if vocabulary else None


class _Check(NamedTuple):
    """All that any process needs to rehearse a run."""

    run: Stage
    ledger: Ledger
    starts: Mapping[str, PlannedRun]  # By their paths.


def is_needed(stages: Sequence[Stage], ledger: Ledger) -> bool:
    """Whether a run that has yet to begin waits for another. Any other meets its faults at once."""
    due = {s for s in stages if s.function in _STOP_WHEN_READY and not ledger.is_done(s)}
    waiting = (stage for stage in due if not due.isdisjoint(stage.needs))
    return not all(RunFolder(ledger.folder / stage.name).exists() for stage in waiting)


def rehearse(
    stages: Sequence[Stage], ledger: Ledger, pool: Pool | None = None
) -> dict[str, Callable[[], None]]:
    """Refuses the experiment if one of its runs would. It follows the stages that prepare data.

    The jobs of `pool` share the work. For each cell that no other starts from, it returns a call
    that has a process prepare and compile for it.
    """
    logger.info("\nChecking the input of every run, before any trains.")
    checks: list[_Check] = []
    if machine.would_take_chips() and not (pool and pool.size):  # Jobs could not then have them.
        with Worker(environment={"STRUCTGEN_PLATFORM": "cpu"}) as worker:
            faults, _ = worker.call(_faults, list(filter(can_be_sent, stages)), ledger)
    else:
        faults, checks = _faults(stages, ledger, pool)
    first_runs: dict[str, str] = {}
    for name, fault in faults.items():
        first_runs.setdefault(fault, name)
    lines = [f"  {name}: {fault}" for fault, name in first_runs.items()][:_MOST_SHOWN]
    if len(lines) > 1 and (flags := remedies.highest_limits(first_runs)):
        lines.append(f"This is enough for all of them: {' '.join(flags)}")
    if lines:
        raise InputError("\n".join(["These runs would fail, so none was begun.", *lines]))
    return {check.run.cell: functools.partial(_warm_up, check) for check in checks}


def _faults(
    stages: Sequence[Stage], ledger: Ledger, pool: Pool | None = None
) -> tuple[dict[str, str], list[_Check]]:
    """By the name of a run. The seeds of a cell have the same input, so one stands for all.

    Also gives the checks that no other waits for, which are those that jobs may make.
    """
    runs = [stage for stage in stages if stage.function in _STOP_WHEN_READY]
    begun = {run.cell: run for run in runs if RunFolder(ledger.folder / run.name).exists()}
    started_from = {need.cell for run in runs if run.cell not in begun for need in run.needs}
    planned = {
        cell: _stored(RunFolder(ledger.folder / run.name)) if cell in started_from else None
        for cell, run in begun.items()
    }
    faults, last = dict[Stage, str | None](), list[_Check]()
    for run in runs:
        if run.cell in planned:
            continue
        planned[run.cell] = None
        if all(planned.get(n.cell) if n.is_run else ledger.is_done(n) for n in run.needs):
            check = _Check(run, Ledger(ledger.folder), _starts(run, ledger, planned))
            if pool and run.cell not in started_from and can_be_sent(check):
                last.append(check)
            else:
                planned[run.cell], faults[run] = _judge(check)
    if pool and len(last) > 1:
        faults |= pool.call_each({check.run: functools.partial(_fault, check) for check in last})
    faults |= {check.run: _fault(check) for check in last if check.run not in faults}
    return {run.name: fault for run in runs if (fault := faults.get(run))}, last


def _stored(run: RunFolder) -> PlannedRun | None:
    if not is_vocabulary(run.vocabulary):
        return None
    record = dataclasses.replace(run.record(), environments=[])
    return PlannedRun(record, load_vocabulary(run.vocabulary))


def _starts(
    run: Stage, ledger: Ledger, planned: Mapping[str, PlannedRun | None]
) -> dict[str, PlannedRun]:
    starts: dict[str, PlannedRun] = {}
    for need, step in run.checkpoints:
        folder = RunFolder(files.absolute(ledger.folder) / need.name)
        if start := planned[need.cell]:
            starts |= dict.fromkeys(map(str, (folder.path, folder.checkpoints / str(step))), start)
    return starts


def _fault(check: _Check) -> str | None:
    return _judge(check)[1]


def _judge(check: _Check) -> tuple[PlannedRun | None, str | None]:
    """What stands in for the run, or else its fault."""
    run, ledger, _ = check
    logger.info(f"Checking {run.name}")
    try:
        planned = _rehearse(check)
    except InputError as error:
        fault = remedies.for_experiment(str(error), run.group)
        if hosts.is_primary():
            ledger.fail(run.name, InputError(fault))
        return None, fault
    except Exception as error:  # It need not be the run's. If so, the run will report it.
        logger.warning(f"{run.name} could not be checked ahead of its turn: {error!r}")
        return None, None
    if hosts.is_primary():
        ledger.forget_failure(run.name)
    return planned, None


def _warm_up(check: _Check) -> None:
    with contextlib.suppress(Exception):  # The run will report it.
        _rehearse(check._replace(run=check.ledger.in_its_precision(check.run)), compiles=True)


def _rehearse(check: _Check, *, compiles: bool = False) -> PlannedRun | None:
    def stop(record: RunRecord, vocabulary: Vocabulary | None) -> None:
        raise _Ready(record, vocabulary)

    run, ledger, starts = check
    supervision = Supervision(
        on_ready=stop, is_rehearsal=True, planned_runs=starts, compiles_ahead=compiles
    )
    try:
        # The run will say it all again, except of a corpus, which the cache spares it from reading.
        with quieted("structgen", logging.ERROR), quieted("structgen.corpora", logging.WARNING):
            run.call(ledger.folder, ledger.folder / run.name, supervision)
    except _Ready as ready:
        return ready.planned
    return None


@contextlib.contextmanager
def quieted(name: str, least_level: int) -> Iterator[None]:
    log = logging.getLogger(name)
    usual = log.level
    log.setLevel(max(usual, least_level))
    try:
        yield
    finally:
        log.setLevel(usual)
