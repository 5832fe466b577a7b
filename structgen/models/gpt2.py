"""GPT-2 (Radford et al. 2019)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from structgen.models import layers, places
from structgen.models.dropout import NO_DROPOUT, Dropout, TokenDropout
from structgen.models.layers import Attention, Memory
from structgen.settings.schema import GPT2

INITIAL_STD = 0.02


def _norm(config: GPT2, dtype: DTypeLike) -> nn.LayerNorm:
    # The one-pass variance loses digits on the very large activations of trained GPT-2.
    return nn.LayerNorm(config.norm_epsilon, dtype, use_fast_variance=False)


class Layer(nn.Module):
    config: GPT2
    dtype: DTypeLike
    number: int  # From 1.

    def setup(self) -> None:
        config, dtype = self.config, self.dtype
        head_dim = config.model_dim // config.heads
        # Outputs start smaller, so that the residual stream's variance does not grow with depth.
        output_std = INITIAL_STD / (2 * config.layers) ** 0.5
        self.attention_norm, self.feed_forward_norm = _norm(config, dtype), _norm(config, dtype)
        self.attention = Attention(
            config.model_dim,
            config.heads,
            head_dim,
            query_std=INITIAL_STD,
            memory_std=INITIAL_STD,
            output_std=output_std,
            dtype=dtype,
            scale=head_dim**-0.5 / (self.number if config.scale_attention_by_layer else 1),
            bias=True,
        )
        self.feed_forward_input = layers.projection(
            config.feed_forward_dim, INITIAL_STD, ("embed", "mlp"), dtype, bias=True
        )
        self.feed_forward_output = layers.projection(
            config.model_dim, output_std, ("mlp", "embed"), dtype, bias=True
        )

    def __call__(
        self,
        x: jax.Array,
        bias: jax.Array,
        dropout: TokenDropout,
        cache: Memory | None,
        position: jax.Array | int,
    ) -> tuple[jax.Array, Memory]:
        normed = self.attention_norm(x)
        update, memory = self.attention.attend_to_self(normed, bias, dropout, cache, position)
        x += dropout(update, *self.path, "after attention")
        hidden = nn.gelu(self.feed_forward_input(self.feed_forward_norm(x)))
        update = self.feed_forward_output(hidden)
        return x + dropout(update, *self.path, "after feed-forward"), memory


class DecodingState(NamedTuple):
    caches: list[Memory]
    prompt_mask: jax.Array  # Over the cache's first slots: all of the prompt but its last token.


class GPT2Network(nn.Module):
    config: GPT2
    dtype: DTypeLike
    rematerialize: bool = False

    def setup(self) -> None:
        config = self.config
        self.embedding = self.param(
            "embedding",
            layers.normal(INITIAL_STD, "vocab", "embed"),
            (config.vocab_size, config.model_dim),
        )
        self.position_embedding = self.param(
            "position_embedding",
            layers.normal(INITIAL_STD, None, "embed"),
            (config.context_length, config.model_dim),
        )
        layer = nn.remat(Layer) if self.rematerialize else Layer
        self.layer = [layer(config, self.dtype, index + 1) for index in range(config.layers)]
        self.final_norm = _norm(config, self.dtype)

    def __call__(self, batch: Mapping[str, jax.Array], dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """The logits of the token after each of `inputs`. Padding goes at the end, unmasked."""
        return layers.token_logits(self.features(batch, dropout), self.embedding)

    def features(self, batch: Mapping[str, jax.Array], dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """The last layer's output at each input position."""
        length = batch["inputs"].shape[1]
        rows, bias = places.whole_rows(length), layers.hide(layers.causal(length))
        return self._transform(batch["inputs"], rows.positions, bias, dropout.over(rows))[0]

    def tree_logits(self, ids: jax.Array, depths: jax.Array, ends: jax.Array) -> jax.Array:
        """The logits after each node of prefix trees, given the path from its root.

        A row lists nodes depth first, and a node's descendants stop before its column in `ends`.
        """
        columns = jnp.arange(ids.shape[1])
        is_ancestor = layers.causal(len(columns)) & (columns[:, None] < ends[:, None, None, :])
        x, _ = self._transform(ids, depths, layers.hide(is_ancestor), TokenDropout())
        return layers.token_logits(x, self.embedding)

    def start_decoding(
        self, inputs: jax.Array, input_mask: jax.Array, max_length: int
    ) -> tuple[jax.Array, DecodingState]:
        """The token to feed first, which is the prompt's last, and the state for `decode_step`."""
        batch, length = inputs.shape
        last = input_mask.sum(axis=1) - 1
        bias = layers.hide(layers.causal(length))
        _, memories = self._transform(inputs, jnp.arange(length), bias, TokenDropout())
        caches = [
            layer.attention.blank_memory(batch, length + max_length).write(memory, 0)
            for layer, memory in zip(self.layer, memories, strict=True)
        ]
        state = DecodingState(caches, jnp.arange(length) < last[:, None])
        return inputs[jnp.arange(batch), last], state

    def decode_step(
        self, token: jax.Array, state: DecodingState, step: jax.Array
    ) -> tuple[jax.Array, DecodingState]:
        batch, prompt_length = state.prompt_mask.shape
        written = jnp.arange(state.caches[0].keys.shape[2] - prompt_length) <= step
        visible = jnp.concatenate([state.prompt_mask, jnp.tile(written, (batch, 1))], axis=1)
        positions = state.prompt_mask.sum(axis=1, keepdims=True) + step
        bias = layers.hide(visible[:, None, None, :])
        x, caches = self._transform(
            token[:, None], positions, bias, TokenDropout(), state.caches, prompt_length + step
        )
        return layers.token_logits(x, self.embedding)[:, 0], state._replace(caches=caches)

    def _transform(
        self,
        ids: jax.Array,
        positions: jax.Array,
        bias: jax.Array,
        dropout: TokenDropout,
        caches: Sequence[Memory] | None = None,
        slot: jax.Array | int = 0,
    ) -> tuple[jax.Array, list[Memory]]:
        x = jnp.take(self.embedding, ids, axis=0)
        x += jnp.take(self.position_embedding, positions, axis=0)
        x, memories = dropout(x.astype(self.dtype), "input"), []
        for index, layer in enumerate(self.layer):
            x, memory = layer(x, bias, dropout, caches[index] if caches else None, slot)
            memories.append(memory)
        return self.final_norm(x), memories
