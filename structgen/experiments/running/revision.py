"""A plan that disagrees with what its folder holds: refusing it, or with --redo, making way."""

import logging
import time
from collections.abc import Iterator, Sequence

from structgen import files
from structgen.errors import InputError
from structgen.experiments.plan import Stage, with_needs
from structgen.experiments.running.ledger import Ledger
from structgen.specs import NGramSpec
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_REPLACED = ".replaced"  # It is hidden, so that no report reads it.


def refuse_changes(stages: Sequence[Stage], ledger: Ledger, *, is_shard: bool) -> None:
    """A shard is also held to the stages that have not begun, since other shards may have them."""
    if not ledger.has_begun():
        return
    changed = {stage: changes for stage in stages if (changes := ledger.changes(stage))}
    if changed:
        stage, changes = next(iter(changed.items()))
        raise InputError(
            f"{ledger.folder / stage.name}: was made with other settings or data: {changes}."
            f"{_edited_files(stage, ledger)} Repeat the earlier ones, choose a new --out, or add"
            f" --redo to make the stages that differ again ({len(changed):,} in all)."
        )
    if is_shard and (replanned := ledger.planned_otherwise(stages)):
        stage = replanned[0]
        raise InputError(
            f"{ledger.folder / stage.name}: was planned with other settings or data."
            f"{_edited_files(stage, ledger)} Give every shard the same, or add --redo to change the"
            " plan for all."
        )
    if lack := next(_lacking_checkpoints(stages, ledger), None):
        stage, run, step = lack
        raise InputError(
            f"{stage.name} needs {RunFolder(ledger.folder / run.name).checkpoints / str(step)},"
            " which was not kept. Add --redo to train that run again."
        )


def make_way(stages: Sequence[Stage], ledger: Ledger) -> None:
    """Sets aside what `refuse_changes` objects to. It deletes nothing."""
    shelf = ledger.folder / _REPLACED / time.strftime("%Y-%m-%dT%H%M%S")
    for stage in filter(ledger.changes, stages):
        with ledger.turn(stage.name):
            if ledger.changes(stage):  # Another shard may have come first.
                logger.warning(f"{stage.name} is made again. The earlier one is in {shelf}.")
                files.make_folder((shelf / stage.name).parent)
                (ledger.folder / stage.name).rename(shelf / stage.name)
                ledger.checksums.remove(ledger.folder / stage.name)
    for _, run, _ in _lacking_checkpoints(stages, ledger):
        with ledger.turn(run.name):
            ledger.begin(run)  # It is done no longer, and goes back for the checkpoint by itself.


def _lacking_checkpoints(
    stages: Sequence[Stage], ledger: Ledger
) -> Iterator[tuple[Stage, Stage, int]]:
    """A run that is done has kept only those that were needed then."""
    for stage in stages:
        for run, step in stage.checkpoints:
            if isinstance(run.spec, NGramSpec):  # Its tables are no checkpoint, and always stay.
                continue
            kept = RunFolder(ledger.folder / run.name).checkpoints / str(step)
            if not ledger.is_done(stage) and ledger.is_done(run) and not kept.is_dir():
                yield stage, run, step


def _edited_files(stage: Stage, ledger: Ledger) -> str:
    """A sentence for each of the user's files behind `stage` that is not as it was."""
    planned = ledger.record().inputs
    unchanged = {(stored.path, stored.sha256) for stored in planned}
    pins = (pin for earlier in with_needs([stage]) for pin in earlier.pins)
    edited = {pin.path for pin in pins if (pin.path, pin.sha256) not in unchanged}
    sentences = (
        f" {stored.path} has changed since"
        + (f"; the earlier one is {ledger.folder / stored.copy}." if stored.copy else ".")
        for stored in planned
        if stored.path in edited
    )
    return "".join(dict.fromkeys(sentences))
