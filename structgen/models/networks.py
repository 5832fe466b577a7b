"""What every network offers, and its weights."""

import functools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util
from jax.typing import DTypeLike

from structgen.models.dropout import NO_DROPOUT, Dropout

Params = dict[str, Any]
Arrays = Mapping[str, jax.Array]


class Network(nn.Module):
    """Its token tables are the weights `embedding` and, unless tied, `output_embedding`."""

    config: Any  # Its architecture.
    dtype: DTypeLike
    rematerialize: bool = False

    def __call__(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """The logits of each of `targets`, given `inputs`, `input_mask` and the targets before."""
        raise NotImplementedError

    def summary(self, batch: Arrays, dropout: Dropout) -> jax.Array:
        """(batch, 1, width): the features that a classifier takes for each whole input."""
        raise NotImplementedError

    def start_decoding(
        self, inputs: jax.Array, input_mask: jax.Array, max_length: int
    ) -> tuple[jax.Array, Any]:
        """The token to feed first, and the cache for `decode_step`."""
        raise NotImplementedError

    def decode_step(self, token: jax.Array, state: Any, step: jax.Array) -> tuple[jax.Array, Any]:
        """The logits of the token after `token`, and the cache with `token` in it."""
        raise NotImplementedError

    @nn.nowrap
    def weight_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        """By path, as in "layer_0/attention/query/kernel"."""
        return traverse_util.flatten_dict(param_shapes(self), sep="/")


def _initialize(network: nn.Module, key: jax.Array) -> Params:
    ids = jnp.zeros((1, 1), jnp.int32)
    batch = {"inputs": ids, "input_mask": ids == 0, "targets": ids}
    return dict(network.init(key, batch)["params"])


def random_params(network: nn.Module, seed: int) -> Params:
    # Not under jit: one program for all arrays takes far longer to compile than they take to fill.
    return nn.unbox(_initialize(network, jax.random.key(seed)))


@functools.lru_cache(maxsize=8)
def _annotated_shapes(network: nn.Module) -> Params:
    return jax.eval_shape(lambda: _initialize(network, jax.random.key(0)))


def param_shapes(network: nn.Module) -> Params:
    """The weights' shapes and types, without making them."""
    return nn.unbox(_annotated_shapes(network))


def logical_axes(network: nn.Module) -> Params:
    """A PartitionSpec of logical axis names for each weight."""
    return nn.get_partition_spec(_annotated_shapes(network))
