"""The training loop: for any family, objective and devices."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp

from structgen import hosts
from structgen.errors import DamageError, Interrupted, TrainingError
from structgen.models.networks import Arrays, Params
from structgen.settings.schema import Training
from structgen.tokens.batches import Batches
from structgen.training import checkpoints, feed, metrics, signals, supervision
from structgen.training.journal import Journal, Line, open_journal, progress
from structgen.training.pacing import Pace, StopRequest
from structgen.training.run_folder import RunFolder
from structgen.training.saver import Saver
from structgen.training.trainer import State, Trainer

logger = logging.getLogger(__name__)

Evaluate = Callable[[Params, int], Iterable[Line]]


class _Dispatch(NamedTuple):
    counts: list[Line]  # For each step, what the host knows of it.
    metrics: Arrays


def advance(
    trainer: Trainer,
    batches: Batches,
    state: State,
    steps: range,
    log: Callable[[list[Line]], None],
    tokens: int = 0,
    signalled: Callable[[], int] = lambda: 0,
) -> Iterator[tuple[State, int, int]]:
    """Makes `steps` in rounds, pausing at each scheduled checkpoint, at the end, and on a signal.

    A pause yields the state, the step reached and the signal or 0. Going on consumes that state.
    """
    step, unread = steps.start, list[_Dispatch]()
    pace = Pace(trainer.mesh, trainer.steps_per_dispatch, trainer.steps_per_block)

    def await_and_log(dispatched: list[_Dispatch]) -> None:
        if lines := list(_with_metrics(dispatched)):
            log(lines)
            pace.note_finished(len(lines))

    for block in feed.blocks(trainer, batches, steps):
        while step in block.steps:
            pause = min(checkpoints.next_scheduled(step, trainer.training), steps.stop)
            of_round = range(step, min(step + pace.steps, block.steps.stop, pause))
            state, dispatched = trainer.for_steps(state), []
            for placed, part in block.dispatches(of_round):
                state, measured = trainer.dispatch(state, placed, part)
                counts = list(_counts(batches, block, part, tokens))
                step, tokens = part.stop, counts[-1]["tokens"]
                dispatched.append(_Dispatch(counts, measured))
            # Metrics are read one round late, so that the devices never wait for the host.
            await_and_log(unread)
            unread, received = dispatched, signalled()
            if step == pause or received:
                await_and_log(unread)
                state, unread = trainer.as_stored(state), []
                yield state, step, received


def train(
    trainer: Trainer,
    run: RunFolder,
    batches: Batches,
    initial_params: Callable[[], Params],
    evaluate: Evaluate,
    scores: int,
    stop_after: int | None = None,
    keep_checkpoints: int | None = None,
) -> list[Line]:
    """Trains from the run's last whole checkpoint, and returns the lines that make its results.

    `evaluate` gives `scores` lines each time.
    """
    settings, is_finished = trainer.training, run.is_finished()
    if is_finished and not checkpoints.saved_steps(run.checkpoints):
        logger.warning("%s is finished, and its checkpoints have been deleted.", run.path)
        return _finished_lines(run)
    last_step = settings.steps if is_finished else min(settings.steps, stop_after or settings.steps)
    step, resumed = _resume(trainer, run, scores, last_step)
    if step >= last_step:
        logger.info("%s has already reached step %s", run.path, f"{step:,}")
        checkpoints.prune(run.checkpoints, settings, keep_checkpoints, step)
        return _finished_lines(run) if is_finished else metrics.read(run.metrics_file, step)
    if is_finished and hosts.is_primary():  # It has stepped back from a damaged checkpoint.
        run.add_environment()
    first = resumed or trainer.initial_state(initial_params())

    with (
        open_journal(run, step) as journal,
        progress(last_step) as show,
        signals.listening() as stop_signals,
        Saver(run.checkpoints, settings, keep_checkpoints) as saver,
    ):

        def log(lines: list[Line]) -> None:
            saver.raise_if_failed()
            _log_while_finite(journal, saver, lines)
            show(lines[-1])

        stop = StopRequest(trainer.mesh, stop_signals)
        tokens = max((line.get("tokens", 0) for line in journal.lines), default=0)
        steps = range(step, last_step)
        pauses = advance(trainer, batches, first, steps, log, tokens, stop.agreed_signal)
        for state, step, signalled in pauses:
            if not _all_finite(state.params):
                raise _diverged(saver, step, "a weight")
            # Evaluating first means that a checkpoint's results always exist. A pause is saved
            # but not evaluated, so that it leaves no trace in the results.
            for line in (
                evaluate(state.params, step) if checkpoints.is_scheduled(step, settings) else ()
            ):
                named = supervision.current().with_originals({"step": step} | line)
                _log_while_finite(journal, saver, [named])
            run.confirm_ownership()
            journal.commit()
            received = signalled or stop.latest_signal()
            if received or saver.is_due(step, last_step):
                saver.save(step, state)
            if received:
                break
        saver.wait()
        if received := received or stop.latest_signal():
            raise Interrupted(received, f"{run.path}: stopped and saved at step {step:,}.")
    return journal.lines


def _finished_lines(run: RunFolder) -> list[Line]:
    results = run.results()
    if finding := metrics.damage(run.metrics_file, results):
        logger.warning(finding)
    return metrics.in_results(results)


def _resume(
    trainer: Trainer, run: RunFolder, scores: int, last_step: int
) -> tuple[int, State | None]:
    """The last step that is stored whole, and its state if there are steps left to make."""
    saved = checkpoints.saved_steps(run.checkpoints)
    for step in reversed(saved):
        if not hosts.as_the_primary_finds(
            functools.partial(_is_whole, run, trainer.training, scores, step)
        ):
            continue
        if step >= last_step:
            return step, None
        try:
            state = checkpoints.restore(run.checkpoints, step, trainer.abstract_state())
        except DamageError as error:
            if hosts.are_several():
                raise  # The others may have read their parts, and gone on.
            _step_back(error.finding, step)
        else:
            logger.info("Resuming %s from step %s", run.path, f"{step:,}")
            return step, state
    if saved:
        logger.warning(f"{run.path}: no earlier checkpoint is left, so it trains from the start.")
    return 0, None


def _is_whole(run: RunFolder, settings: Training, scores: int, step: int) -> bool:
    """Whether the checkpoint of `step` is, and the scores up to it: in the log, or the results."""
    is_last, evaluations = step == settings.steps, len(checkpoints.scheduled(step, settings))
    if not (is_last and run.is_finished()):
        logged, written = len(metrics.read(run.metrics_file, step)), step + evaluations * scores
        if logged < written:
            _step_back(f"{run.metrics_file} is damaged or cut short after {logged:,} lines", step)
            return False
    if finding := checkpoints.damage(run.checkpoints, step, weights_only=is_last):
        _step_back(finding, step)
    return not finding


def _step_back(finding: str, step: int) -> None:
    logger.warning(f"{finding}. Stepping back from the checkpoint of step {step:,}.")


def _counts(batches: Batches, block: feed.Block, steps: range, tokens: int) -> Iterator[Line]:
    for step in steps:
        tokens += block.tokens[step]
        yield {"step": step + 1, "tokens": tokens, "passes": batches.passes(step + 1)}


def _with_metrics(dispatches: list[_Dispatch]) -> Iterator[Line]:
    fetched = jax.device_get([dispatch.metrics for dispatch in dispatches])
    for dispatch, measured in zip(dispatches, fetched, strict=True):
        columns = {name: values.tolist() for name, values in measured.items()}
        for index, line in enumerate(dispatch.counts):
            yield line | {name: column[index] for name, column in columns.items()}


def _log_while_finite(journal: Journal, saver: Saver, lines: list[Line]) -> None:
    finite = list(itertools.takewhile(lambda line: not _not_finite(line), lines))
    journal.log(finite)
    if len(finite) < len(lines):
        line = lines[len(finite)]
        name = min(_not_finite(line), key=lambda name: name != "loss")
        raise _diverged(saver, line["step"], f"the {name.replace('_', ' ')}")


def _not_finite(line: Line) -> list[str]:
    return [name for name, x in line.items() if isinstance(x, float) and not math.isfinite(x)]


@jax.jit
def _all_finite(params: Params) -> jax.Array:
    return jnp.stack([jnp.isfinite(array).all() for array in jax.tree.leaves(params)]).all()


def _diverged(saver: Saver, step: int, what: str) -> TrainingError:
    saver.wait()
    saved = checkpoints.saved_steps(saver.folder)
    kept = f"The checkpoint of step {saved[-1]:,} is kept" if saved else "Nothing had been saved"
    return TrainingError(
        f"{saver.folder.parent}: {what} is not finite at step {step:,}. {kept}."
        " Try a lower --learning-rate in a new --out."
    )
