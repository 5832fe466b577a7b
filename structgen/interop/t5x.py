"""T5X checkpoints in both directions. Neither needs T5X.

T5X stores weights as `checkpoint_N/state` in Orbax, or as the older `checkpoint_N/checkpoint`.
"""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from etils import epath, epy

from structgen import files
from structgen.errors import InputError
from structgen.families.t5 import T5
from structgen.families.t5 import t5x as t5x_architecture
from structgen.interop import notes, weight_table
from structgen.interop.model import Model, check_fit
from structgen.models.architecture import Tensors
from structgen.models.host_weights import Params, as_tree, by_path
from structgen.tokens import vocabularies
from structgen.tokens.vocabulary import Vocabulary

with epy.lazy_imports():
    import jax
    import orbax.checkpoint as ocp
    import tensorstore
    from flax import serialization

    from structgen.training import sharding, stored_arrays

logger = logging.getLogger(__name__)

# Both lie in a model dir, beside its checkpoints. T5X writes its own `config.gin` there.
CONFIG = "config.gin"
VOCABULARY = "vocabulary"
NOTES = "structgen.json"  # Beside them, in an export and in what T5X trains from one.
FORMAT_VERSION = 1

_PREFIX = "checkpoint"
_STATE = "state"
_INDEX = "checkpoint"  # The older layout's msgpack file.


def is_t5x_checkpoint(path: files.PathLike) -> bool:
    """Whether `path` is a `checkpoint_N` folder, or a model dir that holds one."""
    return find_checkpoint(path) is not None


def load_t5x(name: files.PathLike) -> Model:
    """The checkpoint that `name` is, or the last one that it holds."""
    checkpoint = find_checkpoint(name)
    if checkpoint is None:
        raise InputError(f"{name}: holds no T5X checkpoint. Name a checkpoint_N or a model dir.")
    tensors, step = _read_checkpoint(checkpoint)
    source = str(checkpoint)
    architecture = t5x_architecture.infer_architecture(tensors, checkpoint.parent / CONFIG, source)
    params = weight_table.to_params(
        tensors, t5x_architecture.weight_table(architecture), architecture, source
    )
    if vocabulary := stored_vocabulary(checkpoint.parent):
        check_fit(architecture, vocabulary, str(name))
    record, place = _read_record(checkpoint.parent), str(checkpoint.parent / NOTES)
    origin = {"kind": "t5x", "step": step, **notes.read_notes(record, place)}
    sentences = notes.read_sentences(checkpoint.parent / notes.EXPORTED_SENTENCES)
    # A later checkpoint that is being copied counts once its state has some more files.
    states = checkpoint.parent.glob(f"*/{_STATE}")
    sources = [checkpoint.parent, *states, *files.files_under(checkpoint)]
    sources += [checkpoint.parent / VOCABULARY] if vocabulary else []
    model = Model(str(name), architecture, params, vocabulary, origin, sentences, sources)
    if step == 0 and "weights" in record and record["weights"] != model.fingerprint():
        raise InputError(
            f"{checkpoint}: its weights have changed since structgen exported them. Get a whole"
            " copy, or export again."
        )
    return model


def stored_architecture(checkpoint: epath.Path) -> T5:
    """From the shapes alone where they are listed, which starts no device."""
    with _reading(checkpoint):
        is_orbax = (checkpoint / _STATE).is_dir()
        tensors = (
            _orbax_shapes(checkpoint / _STATE) if is_orbax else _read_checkpoint(checkpoint)[0]
        )
    return t5x_architecture.infer_architecture(tensors, checkpoint.parent / CONFIG, str(checkpoint))


def pass_on_notes(start: epath.Path, model_dir: epath.Path) -> None:
    """Gives what T5X trains from the model dir `start` the marks of that model's past."""
    record = _read_record(start)
    if past := {key: record[key] for key in notes.OF_THE_PAST if key in record}:
        files.write_record(model_dir / NOTES, past, FORMAT_VERSION)


def _read_record(model_dir: epath.Path) -> dict[str, Any]:
    path = model_dir / NOTES
    return files.read_record(path, FORMAT_VERSION) if path.is_file() else {}


def write_t5x(model: Model, folder: files.PathLike) -> None:
    """Writes a model dir for T5X to start from: `checkpoint_0`, `config.gin` and `vocabulary`."""
    architecture = t5x_architecture.expressible(model.architecture, model.name)
    vocabulary = model.require_vocabulary()
    if _already_written(model, epath.Path(folder)):
        if notes.notes_of(model) and not _read_record(epath.Path(folder)):
            logger.warning(
                f"{folder}: holds this model, without the {NOTES} that would be written now. It is"
                " left alone. For a fresh export, choose a new --out."
            )
        return
    with files.building_folder(folder) as partial:
        _write_checkpoint(partial, as_tensors(model.params, architecture))
        files.write_text(partial / CONFIG, t5x_architecture.as_gin(architecture))
        vocabulary.save(partial / VOCABULARY)
        record = notes.notes_of(model) | {"weights": model.fingerprint()}
        files.write_record(partial / NOTES, record, FORMAT_VERSION)
        for name, content in notes.sentence_files(model).items():
            (partial / name).write_bytes(content)


def as_tensors(params: Params, architecture: T5) -> dict[str, np.ndarray]:
    """The weights under T5X's names."""
    return weight_table.to_tensors(params, t5x_architecture.weight_table(architecture))


def stored_vocabulary(model_dir: epath.Path) -> Vocabulary | None:
    folder = model_dir / VOCABULARY
    return vocabularies.load_vocabulary(folder) if vocabularies.is_vocabulary(folder) else None


def find_checkpoint(name: files.PathLike) -> epath.Path | None:
    path = epath.Path(name).resolve()
    if _is_checkpoint(path):
        return path
    saved = saved_checkpoints(path)
    return saved[max(saved)] if saved else None


def _already_written(model: Model, folder: epath.Path) -> bool:
    def identity(model: Model) -> tuple[object, ...]:
        vocabulary = model.vocabulary and model.vocabulary.fingerprint
        return model.architecture, model.fingerprint(), vocabulary

    is_export = list(saved_checkpoints(folder)) == [0]
    return is_export and identity(load_t5x(folder)) == identity(model)


def _is_checkpoint(path: epath.Path) -> bool:
    return (path / _STATE / "_METADATA").is_file() or (
        _step_in_name(path) is not None and (path / _INDEX).is_file()
    )


def saved_checkpoints(folder: epath.Path) -> dict[int, epath.Path]:
    """The checkpoints in a model dir, by step. An interrupted one has a suffix, and is left out."""
    steps = ((_step_in_name(path), path) for path in files.contents(folder))
    return {step: path for step, path in steps if step is not None and _is_checkpoint(path)}


def _read_checkpoint(path: epath.Path) -> tuple[Tensors, int]:
    """The weights, by their names under `target/`, and the step."""
    with _reading(path):
        state = _read_orbax(path / _STATE) if (path / _STATE).is_dir() else _read_msgpack(path)
        return by_path(state["target"]), int(state["state"]["step"])


@contextlib.contextmanager
def _reading(path: epath.Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # Orbax reports an unreadable array with a bare Exception.
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        raise InputError(
            f"{path}: cannot be read as a T5X checkpoint ({cause}). Get a whole copy."
        ) from error


def _write_checkpoint(folder: epath.Path, tensors: Tensors) -> None:
    """Writes `checkpoint_0`, which holds no optimizer state."""
    state = {
        "target": as_tree(tensors),
        "state": {"step": np.zeros((), np.int32)},
    }
    sharding.start_devices()
    options = ocp.CheckpointManagerOptions(step_prefix=_PREFIX, enable_async_checkpointing=False)
    with ocp.CheckpointManager(folder.resolve(), options=options) as manager:
        manager.save(0, args=ocp.args.Composite(**{_STATE: ocp.args.PyTreeSave(state)}))


def _step_in_name(path: epath.Path) -> int | None:
    match = re.fullmatch(rf"{_PREFIX}_([0-9]+)", path.name)
    return int(match[1]) if match else None


def _read_orbax(path: epath.Path) -> dict[str, Any]:
    sharding.start_devices()
    with ocp.PyTreeCheckpointer() as checkpointer:
        stored = checkpointer.handler.metadata(path.resolve()).tree
        wanted = {"target": stored["target"], "state": {"step": stored["state"]["step"]}}
        # As NumPy arrays, the weights need none of the devices that they were saved from.
        arguments = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
        restore = ocp.args.PyTreeRestore(wanted, restore_args=arguments, partial_restore=True)
        return checkpointer.restore(path.resolve(), restore)


def _orbax_shapes(path: epath.Path) -> Tensors:
    """Arrays that take no memory."""
    arrays = stored_arrays.open_arrays(path, "target/").items()
    return {name: np.broadcast_to(np.float32(0), array.shape) for name, array in arrays}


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
    store = stored_arrays.location(checkpoint.resolve() / epath.Path(stored_path).name)
    # T5X writes every chunk, so an absent one was lost, and must not be read as zeros.
    spec = {"driver": "zarr", "kvstore": store, "fill_missing_data_reads": False}
    return tensorstore.open(spec, read=True).result().read().result()
