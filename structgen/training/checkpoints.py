"""Orbax checkpoints: `STEP/params` and `STEP/optimizer`, readable on any set of devices."""

import re
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath

from structgen import files, hosts
from structgen.errors import InputError, TrainingError
from structgen.models.networks import Params
from structgen.settings.schema import Training
from structgen.training.trainer import State


def saved_steps(folder: epath.Path) -> list[int]:
    """The steps whose checkpoints are whole."""
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.is_dir() else []


def save(folder: epath.Path, step: int, state: State) -> None:
    items = {name: ocp.args.StandardSave(tree) for name, tree in state._asdict().items()}
    options = ocp.CheckpointManagerOptions(
        enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    try:
        with ocp.CheckpointManager(files.absolute(folder), options=options) as manager:
            manager.save(step, args=ocp.args.Composite(**items), force=True)
    # TensorStore reports a full disk as a ValueError.
    except (OSError, ValueError) as error:
        raise TrainingError(
            f"{folder}: step {step:,} could not be saved ({_cause(error)})."
            " Make room, then repeat the command to resume from the checkpoint before it."
        ) from error


def is_scheduled(step: int, training: Training) -> bool:
    """Whether the checkpoint of `step` is part of the run, and not just a pause in it."""
    return step % training.checkpoint_every == 0 or step == training.steps


def next_scheduled(step: int, training: Training) -> int:
    return min(step - step % training.checkpoint_every + training.checkpoint_every, training.steps)


def prune(folder: epath.Path, training: Training, keep: int | None) -> None:
    """Leaves the newest checkpoint and the last `keep` scheduled ones, which are all by default."""
    if hosts.is_primary():
        saved = saved_steps(folder)
        scheduled = [step for step in saved if is_scheduled(step, training)]
        for step in set(saved[:-1]) - set(scheduled[-keep:] if keep else scheduled):
            (folder / str(step)).rmtree()


def restore(folder: epath.Path, step: int, abstract: State) -> State:
    items = abstract._asdict().items()
    return State(*(_restore(folder / str(step) / name, tree) for name, tree in items))


def read_params(folder: epath.Path, step: int, shapes: Params) -> Params:
    """The weights alone, as NumPy arrays."""
    on_host = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
    abstract = jax.tree.map(
        lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=on_host), shapes
    )
    return jax.device_get(_restore(folder / str(step) / "params", abstract))


def _restore(path: epath.Path, abstract: Any) -> Any:
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            return checkpointer.restore(files.absolute(path), abstract)
    # Orbax reports an unreadable array with a bare Exception.
    except Exception as error:
        raise InputError(
            f"{path}: cannot be restored ({_cause(error)}). Get a whole copy, or delete"
            f" {path.parent} to fall back on the checkpoint before it."
        ) from error


def _cause(error: Exception) -> str:
    """The library's message, without its stack of source locations."""
    return re.split(r"\n| \[\w+=", str(error))[0]
