"""Orbax checkpoints: `STEP/params` and `STEP/optimizer`, readable on any set of devices."""

from __future__ import annotations

import bisect
import contextlib
import functools
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath, epy

from structgen import files, hosts
from structgen.checksums import LARGEST_WEIGHT, Checksums
from structgen.errors import DamageError, InputError, TrainingError
from structgen.models import host_weights
from structgen.models.architecture import Shape
from structgen.settings.schema import Training

with epy.lazy_imports():
    import jax
    import orbax.checkpoint as ocp
    import tensorstore

    from structgen.training import stored_arrays, trainer

_CHECKPOINT = re.compile(r"\d+(\.orbax-checkpoint-tmp.*)?")
# Orbax compresses its arrays, so no whole file has a disk sector's worth of zeros in a row.
_ZEROED_SECTOR = bytes(512)
# An optimizer keeps counts of steps, and squares of gradients.
_LARGEST = {"params": LARGEST_WEIGHT, "optimizer": LARGEST_WEIGHT**3}
# A folder that cannot be made fails at once, and slow storage gets more than Orbax's minutes.
_IN_BACKGROUND = {"timeout_secs": 6 * 3600, "create_directories_asynchronously": False}


def saved_steps(folder: epath.Path) -> list[int]:
    """The steps whose checkpoints were written to the end. On a disk, only those have a number."""
    if files.is_remote(folder) and folder.is_dir():
        return sorted(ocp.utils.checkpoint_steps(folder))
    numbered = (path for path in files.contents(folder) if path.name.isdecimal())
    return sorted(int(path.name) for path in numbered if path.is_dir())


def begin_save(folder: epath.Path, step: int, state: trainer.State) -> Callable[[], None]:
    """Takes `state` off the devices. What it returns waits for the writing, on any thread.

    It replaces any checkpoint of `step`, which the run has stepped back from.
    """
    path = folder / str(step)
    items = {name: ocp.args.StandardSave(tree) for name, tree in state._asdict().items()}
    if hosts.is_primary():
        _remove_torn(files.make_folder(folder))
        remove(folder, step)
    _report_a_failed_write_once()
    options = ocp.AsyncOptions(**_IN_BACKGROUND)
    writer = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler(), async_options=options)
    with _explaining(folder, step):
        writer.save(files.absolute(path), args=ocp.args.Composite(**items), force=True)

    def finish() -> None:
        with _explaining(folder, step):
            writer.close()
        if hosts.is_primary():
            Checksums(folder.parent).record(path)

    return finish


@functools.cache
def _report_a_failed_write_once() -> None:
    """It is raised, but Orbax's threads also log its stack, and each abandoned write prints one."""
    usual_hook = sys.unraisablehook

    def is_worth_logging(record: logging.LogRecord) -> bool:
        is_in_background = record.threadName != "MainThread" and "orbax" in record.pathname
        return not (record.exc_info and is_in_background)

    def unless_abandoned(fault: sys.UnraisableHookArgs) -> None:
        # TensorStore calls back into the event loop that Orbax closed at the first failure.
        if fault.object is not None or str(fault.exc_value) != "Event loop is closed":
            usual_hook(fault)

    logging.getLogger("absl").addFilter(is_worth_logging)
    sys.unraisablehook = unless_abandoned


@contextlib.contextmanager
def _explaining(folder: epath.Path, step: int) -> Iterator[None]:
    try:
        with files.naming(folder / str(step)):
            yield
    # TensorStore reports a failed write as a ValueError.
    except (OSError, ValueError) as error:
        if hosts.is_primary():
            with contextlib.suppress(OSError):  # Other writes may still be under way.
                _remove_torn(folder)
        raise TrainingError(
            f"{folder}: step {step:,} could not be saved ({_cause(error)})."
            " Make room, then repeat the command to resume from the checkpoint before it."
        ) from error


def remove(folder: epath.Path, step: int) -> None:
    Checksums(folder.parent).remove(folder / str(step))


def _remove_torn(folder: epath.Path) -> None:
    whole = set(map(str, saved_steps(folder)))
    for path in files.contents(folder):
        if _CHECKPOINT.fullmatch(path.name) and path.name not in whole:
            path.rmtree()


def damage(folder: epath.Path, step: int, *, weights_only: bool = False) -> str | None:
    """What is wrong with a checkpoint. Only training goes on to need more than its weights."""
    checksums, path = Checksums(folder.parent), folder / str(step)
    part = "params" if weights_only else ""
    if files.is_remote(path) or checksums.covers(path):
        return checksums.damage(path, part)
    zeroed = filter(_is_zeroed, files.files_under(path / part) if (path / part).is_dir() else ())
    return next((f"{file} is partly zeroed" for file in zeroed), None)


def _is_zeroed(file: epath.Path) -> bool:
    with file.open("rb") as stream:
        return any(_ZEROED_SECTOR in block for block in iter(lambda: stream.read(2**20), b""))


def is_scheduled(step: int, training: Training) -> bool:
    """Whether the checkpoint of `step` is part of the run, and not just a pause in it."""
    return step in training.scheduled_steps


def scheduled(step: int, training: Training) -> list[int]:
    """The steps of the scheduled checkpoints up to and including `step`."""
    steps = training.scheduled_steps
    return list(steps[: bisect.bisect(steps, step)])


def next_scheduled(step: int, training: Training) -> int:
    steps = training.scheduled_steps
    return steps[bisect.bisect(steps, step)]


def prune(folder: epath.Path, training: Training, keep: int | None, reached: int) -> None:
    """Leaves that of step `reached` and the last `keep` scheduled ones, which are all by default.

    Any later ones stay too: the run has stepped back from them, and replaces them as it goes.
    """
    if hosts.is_primary():
        saved = [step for step in saved_steps(folder) if step <= reached]
        scheduled = [step for step in saved if is_scheduled(step, training)]
        for step in set(saved[:-1]) - set(scheduled[-keep:] if keep else scheduled):
            remove(folder, step)


def restore(folder: epath.Path, step: int, abstract: trainer.State) -> trainer.State:
    """Without checksums, some damage shows only in the attempt."""
    path, items = folder / str(step), abstract._asdict().items()
    state = trainer.State(*(_restore(path / name, tree) for name, tree in items))
    if not Checksums(folder.parent).covers(path):
        for name, tree in state._asdict().items():
            _refuse_absurd(path / name, jax.jit(_largest_of_each)(tree))
    return state


def _largest(array: Any) -> Any:
    return abs(array).max(initial=0)


def _largest_of_each(tree: Any) -> list[Any]:
    """Under `jit`, it takes arrays that lie on several hosts."""
    return list(map(_largest, jax.tree.leaves(tree)))


def _refuse_absurd(path: epath.Path, largest_of_each: Iterable[Any]) -> None:
    largest = np.max([0.0, *map(float, largest_of_each)])
    if largest <= _LARGEST[path.name]:
        return
    finding, checkpoint = f"{path}: holds a number as large as {largest:.1e}", path.parent
    if Checksums(checkpoint.parent.parent).covers(checkpoint):
        raise InputError(f"{finding}, so its training diverged. Use an earlier checkpoint.")
    raise DamageError(f"{finding}, so it is damaged", _remedy(checkpoint))


def read_params(folder: epath.Path, step: int, shapes: Mapping[str, Shape]) -> host_weights.Params:
    """The weights alone, as NumPy arrays."""
    path = folder / str(step)
    if finding := damage(folder, step, weights_only=True):
        raise DamageError(f"{path / 'params'}: cannot be restored ({finding})", _remedy(path))
    params = host_weights.allocate(shapes)
    with _restoring(path / "params"):
        stored = stored_arrays.open_arrays(path / "params")
        if {name: array.shape for name, array in stored.items()} != shapes:
            raise ValueError("its arrays are not those of the run's architecture")
        targets = {name: tensorstore.array(array, copy=False) for name, array in params.items()}
        for copying in [targets[name].write(array) for name, array in stored.items()]:
            copying.result()
    _refuse_absurd(path / "params", map(_largest, params.values()))
    return host_weights.as_tree(params)


def _restore(path: epath.Path, abstract: Any) -> Any:
    with _restoring(path), ocp.StandardCheckpointer() as checkpointer:
        return checkpointer.restore(files.absolute(path), abstract)


@contextlib.contextmanager
def _restoring(path: epath.Path) -> Iterator[None]:
    try:
        yield
    # Orbax reports an unreadable array with a bare Exception.
    except Exception as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            raise
        # Its own message for an array is a dump of TensorStore's settings.
        cause = _cause(error.__cause__ or error)
        finding, checkpoint = f"{path}: cannot be restored ({cause})", path.parent
        # Files that match their checksums are whole, and a bucket may only be out of reach.
        if files.is_remote(path) or Checksums(checkpoint.parent.parent).covers(checkpoint):
            raise InputError(f"{finding}. {_remedy(checkpoint)}") from error
        raise DamageError(finding, _remedy(checkpoint)) from error


def _remedy(checkpoint: epath.Path) -> str:
    return (
        f"Get a whole copy, or delete {checkpoint} and any later checkpoints, and repeat the"
        " command that trained it."
    )


def _cause(error: BaseException) -> str:
    """The library's message, without its stack of source locations."""
    return getattr(error, "strerror", None) or re.split(r"\n| \[\w+=", str(error))[0]
