"""Llama's network."""

import flax.linen as nn
import jax
import numpy as np

from structgen.families.llama import Llama
from structgen.models.decoder import DecoderLayer, DecoderNetwork
from structgen.models.layers import rotary_frequencies


def _frequencies(config: Llama) -> tuple[float, ...]:
    plain = rotary_frequencies(config.head_width, config.rotary_base)
    kept = np.zeros_like(plain)
    if config.unstretched_context:
        turns = config.unstretched_context * plain / (2 * np.pi)
        kept = np.interp(turns, [config.slow_turns, config.fast_turns], [0, 1])
    return tuple((plain * (kept + (1 - kept) / config.stretch)).tolist())


class Layer(DecoderLayer):
    config: Llama

    def setup(self) -> None:
        config = self.config
        self.attention_norm = nn.RMSNorm(config.norm_epsilon, self.dtype)
        self.attention = self.new_attention(
            config.head_width,
            bias=config.attention_bias,
            group=config.heads // (config.key_value_heads or config.heads),
            frequencies=_frequencies(config),
        )
        self.feed_forward_norm = nn.RMSNorm(config.norm_epsilon, self.dtype)
        self.feed_forward_gate = self.new_widening(config.feed_forward_bias)
        self.feed_forward_input = self.new_widening(config.feed_forward_bias)
        self.feed_forward_output = self.new_narrowing(config.feed_forward_bias)

    def feed_forward(self, x: jax.Array) -> jax.Array:
        gate = nn.silu(self.feed_forward_gate(x))
        return self.feed_forward_output(gate * self.feed_forward_input(x))


class LlamaNetwork(DecoderNetwork):
    layer_class = Layer

    def setup(self) -> None:
        super().setup()
        self.final_norm = nn.RMSNorm(self.config.norm_epsilon, self.dtype)
