"""How T5X stores weights: `checkpoint_N/state` in Orbax, or the older `checkpoint_N/checkpoint`."""

import re
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from etils import epath
from flax import serialization, traverse_util

from structgen import files
from structgen.errors import InputError
from structgen.models.architecture import Tensors

_PREFIX = "checkpoint"
_STATE = "state"
_INDEX = "checkpoint"  # The older layout's msgpack file.


def is_checkpoint(path: epath.Path) -> bool:
    return (path / _STATE / "_METADATA").is_file() or (
        _step_in_name(path) is not None and (path / _INDEX).is_file()
    )


def saved_checkpoints(folder: epath.Path) -> dict[int, epath.Path]:
    """The checkpoints in a model dir, by step. An interrupted one has a suffix, and is left out."""
    steps = ((_step_in_name(path), path) for path in files.contents(folder))
    return {step: path for step, path in steps if step is not None and is_checkpoint(path)}


def read_checkpoint(path: epath.Path) -> tuple[Tensors, int]:
    """The weights, by their names under `target/`, and the step."""
    try:
        state = _read_orbax(path / _STATE) if (path / _STATE).is_dir() else _read_msgpack(path)
        return traverse_util.flatten_dict(state["target"], sep="/"), int(state["state"]["step"])
    # Orbax reports an unreadable array with a bare Exception.
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        raise InputError(
            f"{path}: cannot be read as a T5X checkpoint ({cause}). Get a whole copy."
        ) from error


def write_checkpoint(folder: epath.Path, tensors: Tensors) -> None:
    """Writes `checkpoint_0`, which holds no optimizer state."""
    state = {
        "target": traverse_util.unflatten_dict(tensors, sep="/"),
        "state": {"step": np.zeros((), np.int32)},
    }
    options = ocp.CheckpointManagerOptions(step_prefix=_PREFIX, enable_async_checkpointing=False)
    with ocp.CheckpointManager(folder.resolve(), options=options) as manager:
        manager.save(0, args=ocp.args.Composite(**{_STATE: ocp.args.PyTreeSave(state)}))


def _step_in_name(path: epath.Path) -> int | None:
    match = re.fullmatch(rf"{_PREFIX}_([0-9]+)", path.name)
    return int(match[1]) if match else None


def _read_orbax(path: epath.Path) -> dict[str, Any]:
    with ocp.PyTreeCheckpointer() as checkpointer:
        stored = checkpointer.handler.metadata(path.resolve()).tree
        wanted = {"target": stored["target"], "state": {"step": stored["state"]["step"]}}
        # As NumPy arrays, the weights need none of the devices that they were saved from.
        arguments = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
        restore = ocp.args.PyTreeRestore(wanted, restore_args=arguments, partial_restore=True)
        return checkpointer.restore(path.resolve(), restore)


def _read_msgpack(path: epath.Path) -> dict[str, Any]:
    """The file holds small arrays itself, and for each large one the name of a Zarr folder."""
    stored: Any = serialization.msgpack_restore((path / _INDEX).read_bytes())["optimizer"]
    return jax.tree.map(
        lambda leaf: _read_zarr(path, leaf["kvstore"]["path"]) if is_array_spec(leaf) else leaf,
        {"target": stored["target"], "state": {"step": stored["state"]["step"]}},
        is_leaf=is_array_spec,
    )


def is_array_spec(value: Any) -> bool:
    return isinstance(value, dict) and "kvstore" in value


def _read_zarr(checkpoint: epath.Path, stored_path: str) -> np.ndarray:
    # A spec also names the file system or bucket of its day; the array is wherever its folder is.
    folder = str(checkpoint.resolve() / epath.Path(stored_path).name)
    store = folder if "://" in folder else {"driver": "file", "path": folder}
    # T5X writes every chunk, so an absent one was lost, and must not be read as zeros.
    spec = {"driver": "zarr", "kvstore": store, "fill_missing_data_reads": False}
    return tensorstore.open(spec, read=True).result().read().result()
