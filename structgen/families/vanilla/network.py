"""The vanilla Transformer's network: a norm after each residual sum, and fixed positions."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from structgen.families.vanilla import Vanilla
from structgen.models import layers
from structgen.models.decoder import DecoderLayer, DecoderNetwork, View
from structgen.models.fusion import computed_once
from structgen.models.layers import Attention, Memory

_POSITION_BASE = 10_000


def _xavier(inputs: int, outputs: int) -> float:
    """The standard deviation of a matrix's first weights (Glorot & Bengio 2010)."""
    return (2 / (inputs + outputs)) ** 0.5


def _bias(inputs: int, axis: str) -> nn.initializers.Initializer:
    """The released code leaves biases as PyTorch draws them, within 1 / sqrt(inputs) of zero."""
    return layers.uniform((3 * inputs) ** -0.5, axis)


class Layer(DecoderLayer):
    config: Vanilla

    def setup(self) -> None:
        config, dtype = self.config, self.dtype
        width, wide, head_dim = config.model_dim, config.feed_forward_dim, config.head_width
        square, std = _xavier(width, width), _xavier(width, wide)
        self.attention = Attention(
            *(width, config.heads, head_dim, square, square, square, dtype),
            scale=head_dim**-0.5,
            distribution=layers.uniform,
        )
        self.attention_norm = layers.layer_norm(config.norm_epsilon, dtype)
        self.feed_forward_input = layers.projection(
            wide, 2**0.5 * std, ("embed", "mlp"), dtype, True, layers.uniform, _bias(width, "mlp")
        )
        self.feed_forward_output = layers.projection(
            width, std, ("mlp", "embed"), dtype, True, layers.uniform, _bias(wide, "embed")
        )
        self.feed_forward_norm = layers.layer_norm(config.norm_epsilon, dtype)

    def __call__(self, x: jax.Array, view: View, cache: Memory | None) -> tuple[jax.Array, Memory]:
        update, memory = self.attention.attend_to_self(x, view.bias, view.dropout, cache, view.slot)
        update = view.dropout(update, *self.path, "after attention")
        x = self.attention_norm(computed_once(x + update))
        hidden = view.dropout(nn.relu(self.feed_forward_input(x)), *self.path, "after activation")
        update = view.dropout(self.feed_forward_output(hidden), *self.path, "after feed-forward")
        return self.feed_forward_norm(computed_once(x + update)), memory


class VanillaNetwork(DecoderNetwork):
    layer_class = Layer

    def setup(self) -> None:
        config = self.config
        shape = (config.vocab_size, config.model_dim)
        table = layers.uniform(_xavier(*shape), "vocab", "embed")
        self.embedding = self.param("embedding", table, shape)
        if not config.tied_output:
            self.output_embedding = self.param("output_embedding", table, shape)
        bias = layers.uniform(0, "vocab") if config.tied_output else _bias(shape[1], "vocab")
        self.output_bias = self.param("output_bias", bias, (config.vocab_size,))
        self.layer = [Layer(config, self.dtype, n + 1) for n in range(config.layers)]

    def embed(self, ids: jax.Array, positions: jax.Array) -> jax.Array:
        width = self.config.model_dim
        frequencies = layers.rotary_frequencies(width, _POSITION_BASE).repeat(2)[:width]
        angles = positions[..., None] * frequencies.astype(np.float32)
        waves = jnp.where(np.arange(width) % 2, jnp.cos(angles), jnp.sin(angles))
        return super().embed(ids, positions) * width**0.5 + waves

    def final_norm(self, x: jax.Array) -> jax.Array:
        """Each layer ends in a norm already."""
        return x

    def logits(self, x: jax.Array) -> jax.Array:
        return super().logits(x) + self.output_bias
