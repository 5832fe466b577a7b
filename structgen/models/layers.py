"""The layers that T5 and GPT-2 share."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from structgen.models.dropout import TokenDropout
from structgen.models.products import PRECISION, project

_HIDDEN = -1e30


def normal(std: float, *axes: str | None) -> nn.initializers.Initializer:
    """A normal initializer for an array with these logical axes."""
    return nn.with_logical_partitioning(nn.initializers.normal(std), axes)


def projection(
    width: int, std: float, axes: tuple[str, str], dtype: DTypeLike, bias: bool = False
) -> nn.Dense:
    return nn.Dense(width, bias, dtype, dot_general=_project, kernel_init=normal(std, *axes))


def _project(x: jax.Array, kernel: jax.Array, *_: object, **__: object) -> jax.Array:
    return project(x, kernel)


def token_logits(x: jax.Array, table: jax.Array) -> jax.Array:
    """Scores (batch, length, width) against a (vocabulary, width) table, in float32."""
    table = table.astype(x.dtype)
    return jnp.einsum(
        "bld,vd->blv", x, table, precision=PRECISION, preferred_element_type=jnp.float32
    )


def hide(visible: jax.Array, bias: jax.Array | float = 0.0) -> jax.Array:
    """An attention bias that leaves only the `visible` keys."""
    return jnp.where(visible, bias, _HIDDEN)


def causal(length: int) -> jax.Array:
    return jnp.tri(length, dtype=bool)


class Memory(NamedTuple):
    """What attention looks at. Both arrays are (batch, heads, length, head_dim)."""

    keys: jax.Array
    values: jax.Array

    def write(self, new: "Memory", position: jax.Array | int) -> "Memory":
        return jax.tree.map(
            lambda old, part: jax.lax.dynamic_update_slice_in_dim(old, part, position, 2), self, new
        )


class Attention(nn.Module):
    model_dim: int
    heads: int
    head_dim: int
    query_std: float
    memory_std: float
    output_std: float
    dtype: DTypeLike
    scale: float = 1.0
    bias: bool = False

    def setup(self) -> None:
        inner, inward = self.heads * self.head_dim, ("embed", "heads")
        self.query = projection(inner, self.query_std, inward, self.dtype, self.bias)
        self.key = projection(inner, self.memory_std, inward, self.dtype, self.bias)
        self.value = projection(inner, self.memory_std, inward, self.dtype, self.bias)
        self.output = projection(
            self.model_dim, self.output_std, ("heads", "embed"), self.dtype, self.bias
        )

    def remember(self, x: jax.Array) -> Memory:
        return Memory(self._split_heads(self.key(x)), self._split_heads(self.value(x)))

    def blank_memory(self, batch: int, length: int) -> Memory:
        zeros = jnp.zeros((batch, self.heads, length, self.head_dim), self.dtype)
        return Memory(zeros, zeros)

    def __call__(
        self, x: jax.Array, memory: Memory, bias: jax.Array, dropout: TokenDropout
    ) -> jax.Array:
        scores = jnp.einsum(
            "bhqd,bhkd->bhqk",
            self._split_heads(self.query(x)),
            memory.keys,
            precision=PRECISION,
            preferred_element_type=jnp.float32,
        )
        weights = jax.nn.softmax(scores * self.scale + bias).astype(self.dtype)
        weights = dropout.of_attention(weights, *self.path)
        mixed = jnp.einsum("bhqk,bhkd->bqhd", weights, memory.values, precision=PRECISION)
        return self.output(mixed.reshape(*x.shape[:2], -1))

    def attend_to_self(
        self,
        x: jax.Array,
        bias: jax.Array,
        dropout: TokenDropout,
        cache: Memory | None,
        position: jax.Array | int,
    ) -> tuple[jax.Array, Memory]:
        """Self-attention. With a `cache`, `x` is written into it at `position` first."""
        memory = self.remember(x) if cache is None else cache.write(self.remember(x), position)
        return self(x, memory, bias, dropout), memory

    def _split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:2], self.heads, self.head_dim).swapaxes(1, 2)
