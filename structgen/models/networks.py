"""What every network offers, its weights, and greedy decoding."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util
from jax.interpreters import partial_eval
from jax.typing import DTypeLike

from structgen.models.dropout import NO_DROPOUT, Dropout
from structgen.models.segments import Segments

Params = dict[str, Any]
Arrays = Mapping[str, jax.Array]


class Network(nn.Module):
    """Its token tables are the weights `embedding` and, unless tied, `output_embedding`."""

    config: Any  # Its architecture.
    dtype: DTypeLike
    rematerialize: bool = False

    def __call__(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """The logits of each of `targets`, given `inputs`, `input_mask` and the targets before."""
        return self.logits(self.features(batch, dropout))

    def features(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """(batch, targets, width): the last layer's states, from which the logits are made."""
        raise NotImplementedError

    def logits(self, x: jax.Array) -> jax.Array:
        """From the last layer's (batch, length, width) states."""
        raise NotImplementedError

    def summary(self, batch: Arrays, dropout: Dropout) -> jax.Array:
        """(batch, 1, width): the features that a classifier takes for each whole input."""
        raise NotImplementedError

    def hidden_states(self, x: jax.Array, tokens: Segments, depths: range) -> jax.Array:
        """What some of the layers that read an input make of `x`, each example by itself.

        `x` is ids if `depths` starts at 0, and otherwise the states of the layer before. The last
        layer's states have been through the final norm. Positions may have gaps.
        """
        raise NotImplementedError

    def start_decoding(
        self, inputs: jax.Array, input_mask: jax.Array, max_length: int
    ) -> tuple[jax.Array, Any]:
        """The token to feed first, and the state for `decode_step`."""
        raise NotImplementedError

    def read_begun(self, begun: jax.Array, state: Any) -> tuple[jax.Array, Any]:
        """Like `start_decoding`, which it follows, for outputs that have begun with these ids.

        PADDING comes before them, and counts as steps. A causal network has no need of this, as it
        reads them as more of its prompt.
        """
        raise NotImplementedError

    def decode_step(self, token: jax.Array, state: Any, step: jax.Array) -> tuple[jax.Array, Any]:
        """The logits of the token after `token`, and the state that has read `token`."""
        raise NotImplementedError

    @nn.nowrap
    def weight_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        """By path, as in "layer_0/attention/query/kernel"."""
        return traverse_util.flatten_dict(param_shapes(self), sep="/")


class CausalNetwork(Network):
    """It predicts each token from those before it. Padding goes at the end of a row, unmasked.

    What it keeps of an opening or of a prompt is any tree of arrays, which only it looks into.
    """

    def read_opening(self, ids: jax.Array, length: jax.Array) -> Any:
        """What it keeps of the first `length` of (1, width) ids, for all that follows them."""
        raise NotImplementedError

    def tree_features(
        self, ids: jax.Array, depths: jax.Array, ends: jax.Array, opening: Any = None
    ) -> jax.Array:
        """The features of each node of prefix trees, given `opening` and the path from its root.

        A row lists nodes depth first, and a node's descendants stop before its column in `ends`.
        """
        raise NotImplementedError

    def start_branches(self, opening: Any, rows: int, branches: int, steps: int) -> Any:
        """The state of (rows, branches) texts that each follow `opening` for up to `steps`."""
        raise NotImplementedError

    def extend_branches(self, ids: jax.Array, state: Any, step: jax.Array) -> tuple[jax.Array, Any]:
        """The last layer's states of one more token of each text, and the state after those."""
        raise NotImplementedError


class _Initializer(NamedTuple):
    """What is left of a traced pass once all is cut that no weight depends on."""

    fill: Callable[[jax.Array], Sequence[jax.Array]]  # From a key to the leaves of `shapes`.
    shapes: Params  # Annotated with logical axes.


@functools.lru_cache(maxsize=8)
def _initializer(network: nn.Module) -> _Initializer:
    def initialize(key: jax.Array) -> Params:
        ids, mask = jnp.zeros((1, 1), jnp.int32), jnp.ones((1, 1), bool)
        batch = {"inputs": ids, "input_mask": mask, "targets": ids}
        return dict(network.init(key, batch)["params"])

    traced, shapes = jax.make_jaxpr(initialize, return_shape=True)(
        jax.eval_shape(jax.random.key, 0)
    )
    needed, _ = partial_eval.dce_jaxpr(
        traced.jaxpr, [True] * len(traced.out_avals), instantiate=True
    )
    return _Initializer(functools.partial(jax.core.eval_jaxpr, needed, traced.consts), shapes)


def random_params(network: nn.Module, seed: int) -> Params:
    # Not under jit: one program for all arrays takes far longer to compile than they take to fill.
    fill, shapes = _initializer(network)
    return nn.unbox(jax.tree.unflatten(jax.tree.structure(shapes), fill(jax.random.key(seed))))


def param_shapes(network: nn.Module) -> Params:
    """The weights' shapes and types, without making them."""
    return nn.unbox(_initializer(network).shapes)


def logical_axes(network: nn.Module) -> Params:
    """A PartitionSpec of logical axis names for each weight."""
    return nn.get_partition_spec(_initializer(network).shapes)


def likeliest(logits: jax.Array) -> jax.Array:
    """The first token with the highest logit. `argmax` takes five times as long on a CPU."""
    tokens = jnp.arange(logits.shape[-1], dtype=jnp.float32)
    is_beaten = logits < logits.max(axis=-1, keepdims=True)
    return jnp.where(is_beaten, jnp.inf, tokens).min(axis=-1).astype(jnp.int32)


@functools.partial(jax.jit, static_argnames=("network", "eos_id", "max_length"))
def greedy_decode(
    network: Network,
    params: Params,
    inputs: jax.Array,
    input_mask: jax.Array,
    limits: jax.Array,
    eos_id: int,
    max_length: int,
    begun: jax.Array | None = None,
) -> jax.Array:
    """(batch, max_length) ids, which follow any that `Network.read_begun` is given.

    A row holds only `eos_id` after its first one, or its limit.
    """
    apply: Any = functools.partial(network.apply, {"params": params})
    taken = 0 if begun is None else begun.shape[1]

    def unfinished(carry: tuple[Any, ...]) -> jax.Array:
        step, _, _, _, ended = carry
        return (step < max_length) & ~ended.all()

    def extend(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        step, token, state, outputs, ended = carry
        logits, state = apply(token, state, taken + step, method="decode_step")
        token = jnp.where(ended, eos_id, likeliest(logits)).astype(inputs.dtype)
        ended = (token == eos_id) | (step + 1 >= limits)
        return step + 1, token, state, outputs.at[:, step].set(token), ended

    first, state = apply(inputs, input_mask, taken + max_length, method="start_decoding")
    if begun is not None:
        first, state = apply(begun, state, method="read_begun")
    outputs = jnp.full((len(inputs), max_length), eos_id, inputs.dtype)
    start = (jnp.int32(0), first, state, outputs, jnp.zeros(len(inputs), bool))
    return jax.lax.while_loop(unfinished, extend, start)[3]
