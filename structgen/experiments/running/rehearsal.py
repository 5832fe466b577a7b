"""Finding the faults of later runs before the runs that they wait for have trained.

Each run's own function is called, up to the point where it would begin to write. A run that has no
weights yet stands in by its record and its vocabulary, which are all that those checks look at.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence

from structgen import files, hosts
from structgen.errors import InputError
from structgen.experiments import remedies
from structgen.experiments.machines import machine
from structgen.experiments.machines.worker import Worker, can_be_sent
from structgen.experiments.plan import Stage
from structgen.experiments.running.ledger import Ledger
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


def is_needed(stages: Sequence[Stage], ledger: Ledger) -> bool:
    """Whether a run that has yet to begin waits for another. Any other meets its faults at once."""
    due = {s for s in stages if s.function in _STOP_WHEN_READY and not ledger.is_done(s)}
    waiting = (stage for stage in due if not due.isdisjoint(stage.needs))
    return not all(RunFolder(ledger.folder / stage.name).exists() for stage in waiting)


def rehearse(stages: Sequence[Stage], ledger: Ledger) -> None:
    """Refuses the experiment if one of its runs would. It follows the stages that prepare data."""
    logger.info("\nChecking the input of every run, before any trains.")
    if machine.would_take_chips():  # The jobs could not then have them.
        with Worker(environment={"STRUCTGEN_PLATFORM": "cpu"}) as worker:
            faults = worker.call(_faults, list(filter(can_be_sent, stages)), ledger)
    else:
        faults = _faults(stages, ledger)
    first_runs: dict[str, str] = {}
    for name, fault in faults.items():
        first_runs.setdefault(fault, name)
    lines = [f"  {name}: {fault}" for fault, name in first_runs.items()][:_MOST_SHOWN]
    if len(lines) > 1 and (flags := remedies.highest_limits(first_runs)):
        lines.append(f"This is enough for all of them: {' '.join(flags)}")
    if lines:
        raise InputError("\n".join(["These runs would fail, so none was begun.", *lines]))


def _faults(stages: Sequence[Stage], ledger: Ledger) -> dict[str, str]:
    """By the name of a run. The seeds of a cell have the same input, so one stands for all."""
    runs = [stage for stage in stages if stage.function in _STOP_WHEN_READY]
    begun = {run.cell: run for run in runs if RunFolder(ledger.folder / run.name).exists()}
    started_from = {need.cell for run in runs if run.cell not in begun for need in run.needs}
    planned = {
        cell: _stored(RunFolder(ledger.folder / run.name)) if cell in started_from else None
        for cell, run in begun.items()
    }
    faults = {}
    for run in runs:
        if run.cell in planned:
            continue
        planned[run.cell] = None
        if all(planned.get(n.cell) if n.is_run else ledger.is_done(n) for n in run.needs):
            try:
                planned[run.cell] = _rehearse(run, ledger, planned)
                if hosts.is_primary():
                    ledger.forget_failure(run.name)
            except InputError as error:
                faults[run.name] = remedies.for_experiment(str(error), run.group)
                if hosts.is_primary():
                    ledger.fail(run.name, InputError(faults[run.name]))
            except Exception as error:  # It need not be the run's. If so, the run will report it.
                logger.warning(f"{run.name} could not be checked ahead of its turn: {error!r}")
    return faults


def _stored(run: RunFolder) -> PlannedRun | None:
    if not is_vocabulary(run.vocabulary):
        return None
    record = dataclasses.replace(run.record(), environments=[])
    return PlannedRun(record, load_vocabulary(run.vocabulary))


def _rehearse(
    run: Stage, ledger: Ledger, planned: Mapping[str, PlannedRun | None]
) -> PlannedRun | None:
    def stop(record: RunRecord, vocabulary: Vocabulary | None) -> None:
        raise _Ready(record, vocabulary)

    logger.info(f"Checking {run.name}")
    starts: dict[str, PlannedRun] = {}
    for need, step in run.checkpoints:
        folder = RunFolder(files.absolute(ledger.folder) / need.name)
        if start := planned[need.cell]:
            starts |= dict.fromkeys(map(str, (folder.path, folder.checkpoints / str(step))), start)
    supervision = Supervision(on_ready=stop, is_rehearsal=True, planned_runs=starts)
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
