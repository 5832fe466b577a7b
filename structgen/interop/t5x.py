"""T5X checkpoints in both directions. Neither needs T5X."""

import numpy as np
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.families.t5 import T5
from structgen.families.t5 import t5x as t5x_architecture
from structgen.interop import t5x_checkpoints, weight_table
from structgen.interop.model import Model, check_fit
from structgen.models.networks import Params
from structgen.tokens import vocabularies
from structgen.tokens.vocabulary import Vocabulary

# Both lie in a model dir, beside its checkpoints. T5X writes its own `config.gin` there.
CONFIG = "config.gin"
VOCABULARY = "vocabulary"


def is_t5x_checkpoint(path: files.PathLike) -> bool:
    """Whether `path` is a `checkpoint_N` folder, or a model dir that holds one."""
    return find_checkpoint(path) is not None


def load_t5x(name: files.PathLike) -> Model:
    """The checkpoint that `name` is, or the last one that it holds."""
    checkpoint = find_checkpoint(name)
    if checkpoint is None:
        raise InputError(f"{name}: holds no T5X checkpoint. Name a checkpoint_N or a model dir.")
    tensors, step = t5x_checkpoints.read_checkpoint(checkpoint)
    source = str(checkpoint)
    architecture = t5x_architecture.infer_architecture(tensors, checkpoint.parent / CONFIG, source)
    params = weight_table.to_params(
        tensors, t5x_architecture.weight_table(architecture), architecture, source
    )
    if vocabulary := stored_vocabulary(checkpoint.parent):
        check_fit(architecture, vocabulary, str(name))
    return Model(str(name), architecture, params, vocabulary, {"kind": "t5x", "step": step})


def write_t5x(model: Model, folder: files.PathLike) -> None:
    """Writes a model dir for T5X to start from: `checkpoint_0`, `config.gin` and `vocabulary`."""
    architecture = t5x_architecture.expressible(model.architecture, model.name)
    vocabulary = model.require_vocabulary()
    if _already_written(model, epath.Path(folder)):
        return
    with files.building_folder(folder) as partial:
        t5x_checkpoints.write_checkpoint(partial, as_tensors(model.params, architecture))
        files.write_text(partial / CONFIG, t5x_architecture.as_gin(architecture))
        vocabulary.save(partial / VOCABULARY)


def as_tensors(params: Params, architecture: T5) -> dict[str, np.ndarray]:
    """The weights under T5X's names."""
    return weight_table.to_tensors(params, t5x_architecture.weight_table(architecture))


def stored_vocabulary(model_dir: epath.Path) -> Vocabulary | None:
    folder = model_dir / VOCABULARY
    return vocabularies.load_vocabulary(folder) if vocabularies.is_vocabulary(folder) else None


def find_checkpoint(name: files.PathLike) -> epath.Path | None:
    path = epath.Path(name).resolve()
    if t5x_checkpoints.is_checkpoint(path):
        return path
    saved = t5x_checkpoints.saved_checkpoints(path)
    return saved[max(saved)] if saved else None


def _already_written(model: Model, folder: epath.Path) -> bool:
    def identity(model: Model) -> tuple[object, ...]:
        vocabulary = model.vocabulary and model.vocabulary.fingerprint
        return model.architecture, model.fingerprint(), vocabulary

    is_export = list(t5x_checkpoints.saved_checkpoints(folder)) == [0]
    return is_export and identity(load_t5x(folder)) == identity(model)
