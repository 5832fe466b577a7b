"""T5X checkpoints in both directions. Neither needs T5X."""

from collections.abc import Iterator

import numpy as np
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.interop import t5x_architecture, t5x_checkpoints, weight_table
from structgen.interop.model import Model
from structgen.interop.weight_table import Row
from structgen.models.networks import Params
from structgen.settings.schema import T5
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
    params = weight_table.to_params(tensors, _table(architecture), architecture, source)
    vocabulary = stored_vocabulary(checkpoint.parent)
    return Model(str(name), architecture, params, vocabulary, {"kind": "t5x", "step": step})


def write_t5x(model: Model, folder: files.PathLike) -> None:
    """Writes a model dir for T5X to start from: `checkpoint_0`, `config.gin` and `vocabulary`."""
    architecture = model.architecture
    if not isinstance(architecture, T5):
        raise InputError(f"{model.name} is not a T5, so T5X cannot run it. Choose another format.")
    t5x_architecture.check_expressible(architecture)
    vocabulary = model.require_vocabulary()
    if _already_written(model, epath.Path(folder)):
        return
    with files.building_folder(folder) as partial:
        t5x_checkpoints.write_checkpoint(partial, as_tensors(model.params, architecture))
        files.write_text(partial / CONFIG, t5x_architecture.as_gin(architecture))
        vocabulary.save(partial / VOCABULARY)


def as_tensors(params: Params, architecture: T5) -> dict[str, np.ndarray]:
    """The weights under T5X's names."""
    return weight_table.to_tensors(params, _table(architecture))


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


def _table(architecture: T5) -> Iterator[Row]:
    yield Row("embedding", "token_embedder/embedding")
    if not architecture.tied_output:
        yield Row("output_embedding", "decoder/logits_dense/kernel", transposed=True)
    depths = {"encoder": architecture.encoder_layers, "decoder": architecture.decoder_layers}
    for stack, depth in depths.items():
        yield Row(f"{stack}/position_bias", f"{stack}/relpos_bias/rel_embedding", transposed=True)
        yield Row(f"{stack}/final_norm/scale", f"{stack}/{stack}_norm/scale")
        for index in range(depth):
            for ours, theirs in _layer_names(stack, architecture.activation):
                yield Row(f"{stack}/layer_{index}/{ours}", f"{stack}/layers_{index}/{theirs}")


# For each stack: our name of an attention block, T5X's, and T5X's name of its norm.
_ATTENTION = {
    "encoder": [("attention", "attention", "pre_attention_layer_norm")],
    "decoder": [
        ("attention", "self_attention", "pre_self_attention_layer_norm"),
        ("cross_attention", "encoder_decoder_attention", "pre_cross_attention_layer_norm"),
    ],
}
_PROJECTIONS = {"query": "query", "key": "key", "value": "value", "output": "out"}
_FEED_FORWARD = {
    "relu": {"input": "wi", "output": "wo"},
    "gated-gelu": {"gate": "wi_0", "input": "wi_1", "output": "wo"},
}


def _layer_names(stack: str, activation: str) -> Iterator[tuple[str, str]]:
    for our_block, their_block, their_norm in _ATTENTION[stack]:
        yield f"{our_block}_norm/scale", f"{their_norm}/scale"
        for ours, theirs in _PROJECTIONS.items():
            yield f"{our_block}/{ours}/kernel", f"{their_block}/{theirs}/kernel"
    yield "feed_forward_norm/scale", "pre_mlp_layer_norm/scale"
    for ours, theirs in _FEED_FORWARD[activation].items():
        yield f"feed_forward/{ours}/kernel", f"mlp/{theirs}/kernel"
