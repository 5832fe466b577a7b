"""T5 as T5X has it: the names of its weights, and its settings in shapes and `config.gin`."""

import logging
import re
from collections.abc import Iterator
from typing import Any

from etils import epath
from gin import config_parser

from structgen import files
from structgen.errors import InputError
from structgen.families.t5 import T5
from structgen.models.architecture import Architecture, Tensors, Weight
from structgen.settings import bindings, schema

logger = logging.getLogger(__name__)

# Our name for each activation, and T5X's `mlp_activations`.
ACTIVATIONS = {"relu": ("relu",), "gated-gelu": ("gelu", "linear")}
# What T5X's network offers no setting for.
FIXED = {"position_buckets": 32, "max_distance": 128, "norm_epsilon": 1e-6}
# Where a gin file says what shapes cannot: for T5X's network, for Flaxformer's, and in our files.
_BINDINGS = {
    "activation": ("T5Config.mlp_activations", "MlpBlock.activations", "T5.activation"),
    "max_distance": ("RelativePositionBiases.max_distance",),
    "norm_epsilon": ("T5LayerNorm.epsilon",),
}


def infer_architecture(tensors: Tensors, config: epath.Path, source: str) -> T5:
    """Errors cite `source`. `config` need not exist."""
    gated = "encoder/layers_0/mlp/wi_0/kernel" in tensors
    assumed = FIXED | {"activation": "gated-gelu" if gated else "relu"}
    stated = _stated(config) if config.is_file() else {}
    if "activation" not in stated:
        logger.warning(
            f"{source}: no {config.name} names its activation. Assuming {assumed['activation']},"
            f" and a maximum distance of {stated.get('max_distance', FIXED['max_distance'])}."
        )
    return schema.build(T5, assumed | stated | _dimensions(tensors, source))


def expressible(architecture: Architecture, model: str) -> T5:
    """`architecture`, if T5X's network can be given it."""
    if not isinstance(architecture, T5):
        raise InputError(f"{model} is not a T5, so T5X cannot run it. Choose another format.")
    for name, fixed in FIXED.items():
        if (value := getattr(architecture, name)) != fixed:
            raise InputError(
                f"T5.{name} is {value}, and T5X's network has it fixed at {fixed}."
                " Train this model with structgen's own engine."
            )
    return architecture


def as_gin(architecture: T5) -> str:
    """Takes the place of a size file, for the files in `t5x_configs/t5x/`."""
    sizes = ("encoder_layers", "decoder_layers", "model_dim", "feed_forward_dim", "heads")
    lines = [
        *(f"{name.upper()} = {getattr(architecture, name)}" for name in (*sizes, "head_dim")),
        f"EMBEDDING_ROWS = {architecture.vocab_size}",
        f"T5.activation = {architecture.activation!r}",
        f"T5.tied_output = {architecture.tied_output}",
    ]
    return "\n".join(lines) + "\n"


def _dimensions(tensors: Tensors, source: str) -> dict[str, Any]:
    def shape(name: str) -> tuple[int, ...]:
        if name not in tensors or tensors[name].ndim != 2 or not tensors[name].size:
            raise InputError(
                f"{source}: has no matrix {name}, so it is not a T5 1.0 or 1.1 with separate"
                " layers. No other T5X network can be read."
            )
        return tensors[name].shape

    def depth(stack: str) -> int:
        return len({m[0] for name in tensors if (m := re.match(rf"{stack}/layers_\d+/", name))})

    rows, width = shape("token_embedder/embedding")
    heads, buckets = shape("encoder/relpos_bias/rel_embedding")
    return {
        "vocab_size": rows,
        "encoder_layers": depth("encoder"),
        "decoder_layers": depth("decoder"),
        "model_dim": width,
        "feed_forward_dim": shape("decoder/layers_0/mlp/wo/kernel")[0],
        "heads": heads,
        "head_dim": shape("encoder/layers_0/attention/query/kernel")[1] // heads,
        "position_buckets": buckets,
        "tied_output": "decoder/logits_dense/kernel" not in tensors,
    }


def _stated(config: epath.Path) -> dict[str, Any]:
    bound, stated = _literal_bindings(config), {}
    for setting, endings in _BINDINGS.items():
        values = (v for end in endings for name, v in bound.items() if name.endswith(f".{end}"))
        if (value := next(values, None)) is not None:
            stated[setting] = _activation(value, config) if setting == "activation" else value
    return stated


def _activation(value: Any, config: epath.Path) -> str:
    for ours, theirs in ACTIVATIONS.items():
        if value in (ours, theirs, list(theirs)):
            return ours
    raise InputError(
        f"{config}: the activation is {value!r}. Only T5 1.0's ('relu',) and T5 1.1's"
        " ('gelu', 'linear') can be read."
    )


def _literal_bindings(config: epath.Path) -> dict[str, Any]:
    """Each `.selector.parameter` with its value. Macros are followed; references left out."""
    parsed = bindings.statements(
        "\n".join(line for _, line in files.read_lines(config)), str(config)
    )
    statements = [s for s in parsed if isinstance(s, config_parser.BindingStatement)]
    macros = {s.selector: s.value for s in statements if not s.arg_name}

    def followed(value: Any) -> Any:
        for _ in macros:  # No chain of macros is longer, unless it is a circle.
            value = macros.get(value.name) if isinstance(value, bindings.Macro) else value
        return None if isinstance(value, bindings.Reference) else value

    bound = {f".{s.selector}.{s.arg_name}": followed(s.value) for s in statements if s.arg_name}
    return {name: value for name, value in bound.items() if value is not None}


def weight_table(architecture: T5) -> Iterator[Weight]:
    yield Weight("embedding", "token_embedder/embedding")
    if not architecture.tied_output:
        yield Weight("output_embedding", "decoder/logits_dense/kernel", transposed=True)
    for stack, depth in architecture.depths.items():
        yield Weight(
            f"{stack}/position_bias", f"{stack}/relpos_bias/rel_embedding", transposed=True
        )
        yield Weight(f"{stack}/final_norm/scale", f"{stack}/{stack}_norm/scale")
        for index in range(depth):
            for ours, theirs in _layer_names(stack, architecture.activation):
                yield Weight(f"{stack}/layer_{index}/{ours}", f"{stack}/layers_{index}/{theirs}")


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
