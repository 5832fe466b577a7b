"""GPT-2's network."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from structgen.families.gpt2 import GPT2
from structgen.models import layers
from structgen.models.decoder import INITIAL_STD, DecoderLayer, DecoderNetwork

_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu_new": nn.gelu,
    "gelu": functools.partial(nn.gelu, approximate=False),
    "relu": nn.relu,
    "silu": nn.silu,
}


class Layer(DecoderLayer):
    config: GPT2

    def setup(self) -> None:
        config = self.config
        self.attention_norm = layers.layer_norm(config.norm_epsilon, self.dtype)
        self.attention = self.new_attention(
            bias=True, damping=self.number if config.scale_attention_by_layer else 1
        )
        self.feed_forward_norm = layers.layer_norm(config.norm_epsilon, self.dtype)
        self.feed_forward_input = self.new_widening(bias=True)
        self.feed_forward_output = self.new_narrowing(bias=True)

    def feed_forward(self, x: jax.Array) -> jax.Array:
        activation = _ACTIVATIONS[self.config.activation]
        return self.feed_forward_output(activation(self.feed_forward_input(x)))


class GPT2Network(DecoderNetwork):
    layer_class = Layer

    def setup(self) -> None:
        super().setup()
        self.position_embedding = self.param(
            "position_embedding",
            layers.normal(INITIAL_STD, None, "embed"),
            (self.config.context_length, self.config.model_dim),
        )
        self.final_norm = layers.layer_norm(self.config.norm_epsilon, self.dtype)

    def embed(self, ids: jax.Array, positions: jax.Array) -> jax.Array:
        return super().embed(ids, positions) + jnp.take(self.position_embedding, positions, axis=0)
