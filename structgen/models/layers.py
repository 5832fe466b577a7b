"""The layers that families share."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from structgen.models import products
from structgen.models.dropout import TokenDropout

_HIDDEN = -1e30


def normal(std: float, *axes: str | None) -> nn.initializers.Initializer:
    """A normal initializer for an array with these logical axes."""
    return nn.with_logical_partitioning(nn.initializers.normal(std), axes)


def uniform(std: float, *axes: str | None) -> nn.initializers.Initializer:
    """Like `normal`, but even between two bounds."""
    bound = std * 3**0.5

    def draw(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike = "float32") -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nn.with_logical_partitioning(draw, axes)


Distribution = Callable[..., nn.initializers.Initializer]  # `normal` or `uniform`.


def projection(
    width: int,
    std: float,
    axes: tuple[str, str],
    dtype: DTypeLike,
    bias: bool = False,
    distribution: Distribution = normal,
    bias_init: nn.initializers.Initializer = nn.initializers.zeros,
) -> nn.Dense:
    kernel_init = distribution(std, *axes)
    return nn.Dense(
        width, bias, dtype, dot_general=_project, kernel_init=kernel_init, bias_init=bias_init
    )


def _project(x: jax.Array, kernel: jax.Array, *_: object, **__: object) -> jax.Array:
    return products.product(x, kernel)


def layer_norm(epsilon: float, dtype: DTypeLike) -> nn.LayerNorm:
    # The one-pass variance loses digits on the very large activations of trained models.
    return nn.LayerNorm(epsilon, dtype, use_fast_variance=False)


def token_logits(x: jax.Array, table: jax.Array) -> jax.Array:
    """Scores (batch, length, width) against a (vocabulary, width) table, in float32."""
    return products.scores(x, table.astype(x.dtype))


def hide(visible: jax.Array, bias: jax.Array | float = 0.0) -> jax.Array:
    """An attention bias that leaves only the `visible` keys."""
    return jnp.where(visible, bias, _HIDDEN)


def causal(length: int) -> jax.Array:
    return jnp.tri(length, dtype=bool)


def rotary_frequencies(dimensions: int, base: float) -> np.ndarray:
    """In radians a position, one for each two `dimensions`."""
    return base ** -(np.arange(0, dimensions, 2) / dimensions)


def rotate(x: jax.Array, positions: jax.Array, frequencies: tuple[float, ...]) -> jax.Array:
    """Rotary positions, on (batch, heads, length, head_dim).

    With n frequencies, dimension i turns towards dimension i + n, and any past 2n stay as they are.
    """
    count = len(frequencies)
    angles = positions[:, None, :, None] * jnp.array(frequencies, jnp.float32)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    first, second, rest = jnp.split(x, [count, 2 * count], axis=-1)
    turned = [first * cos - second * sin, second * cos + first * sin, rest]
    return jnp.concatenate(turned, axis=-1).astype(x.dtype)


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
    group: int = 1  # How many heads share one key and value.
    frequencies: tuple[float, ...] = ()  # Of rotary positions.
    distribution: Distribution = normal

    def setup(self) -> None:
        inner, inward = self.heads * self.head_dim, ("embed", "heads")
        shared = (self.dtype, self.bias, self.distribution)
        self.query = projection(inner, self.query_std, inward, *shared)
        self.key = projection(inner // self.group, self.memory_std, inward, *shared)
        self.value = projection(inner // self.group, self.memory_std, inward, *shared)
        self.output = projection(self.model_dim, self.output_std, ("heads", "embed"), *shared)

    def remember(self, x: jax.Array, positions: jax.Array | None = None) -> Memory:
        return Memory(self._split_heads(self.key(x), positions), self._split_heads(self.value(x)))

    def blank_memory(self, batch: int, length: int) -> Memory:
        zeros = jnp.zeros((batch, self.heads // self.group, length, self.head_dim), self.dtype)
        return Memory(zeros, zeros)

    def __call__(
        self,
        x: jax.Array,
        memory: Memory,
        bias: jax.Array,
        dropout: TokenDropout,
        positions: jax.Array | None = None,
    ) -> jax.Array:
        batch, length, _ = x.shape
        # The heads of a group count as further queries, so that their keys need no copies.
        grouped = (batch, self.heads // self.group, self.group * length, -1)
        queries = self._split_heads(self.query(x), positions).reshape(grouped)
        scores = products.scores(queries, memory.keys)
        scores = scores.reshape(batch, self.heads, length, -1)
        weights = jax.nn.softmax(scores * self.scale + bias).astype(self.dtype)
        weights = dropout.of_attention(weights, *self.path).reshape(grouped)
        mixed = products.product(weights, memory.values).reshape(batch, self.heads, length, -1)
        return self.output(mixed.swapaxes(1, 2).reshape(batch, length, -1))

    def attend_to_self(
        self,
        x: jax.Array,
        bias: jax.Array,
        dropout: TokenDropout,
        cache: Memory | None,
        slot: jax.Array | int,
        positions: jax.Array | None = None,
    ) -> tuple[jax.Array, Memory]:
        """Self-attention. With a `cache`, `x` is written into it at `slot` first."""
        new = self.remember(x, positions)
        memory = new if cache is None else cache.write(new, slot)
        return self(x, memory, bias, dropout, positions), memory

    def _split_heads(self, x: jax.Array, positions: jax.Array | None = None) -> jax.Array:
        split = x.reshape(*x.shape[:2], -1, self.head_dim).swapaxes(1, 2)
        if positions is None or not self.frequencies:
            return split
        return rotate(split, positions, self.frequencies)
