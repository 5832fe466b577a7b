"""GPT-NeoX's network."""

import flax.linen as nn
import jax

from structgen.families.gpt_neox import GPTNeoX
from structgen.models import layers
from structgen.models.decoder import DecoderLayer, DecoderNetwork


class Layer(DecoderLayer):
    config: GPTNeoX

    def setup(self) -> None:
        config = self.config
        frequencies = layers.rotary_frequencies(config.rotary_dim, config.rotary_base)
        self.attention_norm = layers.layer_norm(config.norm_epsilon, self.dtype)
        self.attention = self.new_attention(
            bias=config.attention_bias, frequencies=tuple(frequencies.tolist())
        )
        self.feed_forward_norm = layers.layer_norm(config.norm_epsilon, self.dtype)
        self.feed_forward_input = self.new_widening(bias=True)
        self.feed_forward_output = self.new_narrowing(bias=True)

    @property
    def is_parallel(self) -> bool:
        return self.config.parallel_residual

    def feed_forward(self, x: jax.Array) -> jax.Array:
        hidden = nn.gelu(self.feed_forward_input(x), approximate=self.config.activation != "gelu")
        return self.feed_forward_output(hidden)


class GPTNeoXNetwork(DecoderNetwork):
    layer_class = Layer

    def setup(self) -> None:
        super().setup()
        self.final_norm = layers.layer_norm(self.config.norm_epsilon, self.dtype)
