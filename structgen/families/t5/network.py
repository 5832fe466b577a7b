"""T5's network."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from structgen.families.t5 import START_ID, T5
from structgen.models import layers, segments, stacking
from structgen.models.dropout import NO_DROPOUT, Dropout, TokenDropout
from structgen.models.fusion import computed_once
from structgen.models.layers import Attention, Memory
from structgen.models.networks import Arrays, Network
from structgen.models.segments import Segments
from structgen.tokens.packing import PADDING


def position_buckets(offset: np.ndarray, config: T5, bidirectional: bool) -> np.ndarray:
    """The bucket of a key this far past its query: exact for near ones, logarithmic for far."""
    count = config.position_buckets // 2 if bidirectional else config.position_buckets
    distance = np.abs(offset) if bidirectional else np.maximum(-offset, 0)
    exact = count // 2
    growth = np.log2(np.maximum(distance, exact) / exact) / np.log2(config.max_distance / exact)
    far = np.minimum(exact + (growth * (count - exact)).astype(int), count - 1)
    return np.where(distance < exact, distance, far) + count * (bidirectional & (offset > 0))


class EncoderOutput(NamedTuple):
    """The encoder's output, and what each of the decoder's tokens sees of it."""

    features: jax.Array
    bias: jax.Array
    segments: Segments


class Cache(NamedTuple):
    """What a decoder layer attends to."""

    earlier: Memory
    source: Memory


class _Part(nn.Module):
    config: T5
    dtype: DTypeLike

    @nn.nowrap
    def new_norm(self) -> nn.RMSNorm:
        return nn.RMSNorm(self.config.norm_epsilon, self.dtype)

    @nn.nowrap
    def new_attention(self) -> Attention:
        config = self.config
        std = (config.heads * config.head_dim) ** -0.5
        # T5 does not scale attention scores; the query's initial size takes that factor's place.
        query_std = std * config.head_dim**-0.5
        return Attention(
            config.model_dim, config.heads, config.head_dim, query_std, std, std, self.dtype
        )


class FeedForward(_Part):
    def setup(self) -> None:
        width, hidden = self.config.model_dim, self.config.feed_forward_dim
        self.input = layers.projection(hidden, width**-0.5, ("embed", "mlp"), self.dtype)
        if self.config.activation == "gated-gelu":
            self.gate = layers.projection(hidden, width**-0.5, ("embed", "mlp"), self.dtype)
        self.output = layers.projection(width, hidden**-0.5, ("mlp", "embed"), self.dtype)

    def __call__(self, x: jax.Array, dropout: TokenDropout) -> jax.Array:
        if self.config.activation == "gated-gelu":
            hidden = nn.gelu(self.gate(x)) * self.input(x)
        else:
            hidden = nn.relu(self.input(x))
        return self.output(dropout(hidden, *self.path))


class Layer(_Part):
    writes_output: bool
    number: Any

    def setup(self) -> None:
        self.attention_norm, self.attention = self.new_norm(), self.new_attention()
        if self.writes_output:
            self.cross_attention_norm, self.cross_attention = self.new_norm(), self.new_attention()
        self.feed_forward_norm = self.new_norm()
        self.feed_forward = FeedForward(self.config, self.dtype)

    def __call__(
        self,
        x: jax.Array,
        bias: jax.Array,
        dropout: TokenDropout,
        source: EncoderOutput | None,
        cache: Cache | None = None,
        position: jax.Array | int = 0,
    ) -> tuple[jax.Array, Memory]:
        normed, earlier = self.attention_norm(x), cache.earlier if cache else None
        update, memory = self.attention.attend_to_self(normed, bias, dropout, earlier, position)
        x = computed_once(x + dropout(update, *self.path, "after attention"))
        if source is not None:
            normed, across = self.cross_attention_norm(x), dropout.towards(source.segments)
            seen = cache.source if cache else self.cross_attention.remember(source.features)
            update = self.cross_attention(normed, seen, source.bias, across)
            x = computed_once(x + dropout(update, *self.path, "after cross-attention"))
        update = self.feed_forward(self.feed_forward_norm(x), dropout)
        return computed_once(x + dropout(update, *self.path, "after feed-forward")), memory


class Stack(_Part):
    writes_output: bool  # Whether it is the decoder, and not the encoder.
    rematerialize: bool

    def setup(self) -> None:
        config = self.config
        depth = config.decoder_layers if self.writes_output else config.encoder_layers
        self.position_bias = self.param(
            "position_bias",
            layers.normal((config.heads * config.head_dim) ** -0.5, None, None),
            (config.position_buckets, config.heads),
        )
        self.layer = [Layer(config, self.dtype, self.writes_output, n + 1) for n in range(depth)]
        self.final_norm = self.new_norm()

    def relative_bias(self, length: int) -> jax.Array:
        """(heads, length, length), shared by all layers; causal in the decoder."""
        # Unlike a look-up, this has a gradient that needs no scatter.
        offsets = np.arange(1 - length, length + 1)
        buckets = position_buckets(offsets, self.config, bidirectional=not self.writes_output)
        in_bucket = jax.nn.one_hot(buckets, self.config.position_buckets)
        by_offset = computed_once((in_bucket * self.position_bias.T[:, None, :]).sum(axis=-1))
        # Copies laid end to end, and cut into rows that are one shorter, each start one earlier.
        skewed = jnp.tile(by_offset, length)[:, :-length].reshape(-1, length, 2 * length - 1)
        bias = computed_once(skewed[:, :, length - 1 :])
        return layers.hide(layers.causal(length), bias) if self.writes_output else bias

    def __call__(
        self,
        x: jax.Array,
        bias: jax.Array,
        dropout: TokenDropout,
        source: EncoderOutput | None = None,
    ) -> jax.Array:
        def apply(layer: Layer, x: jax.Array, dropout: TokenDropout) -> jax.Array:
            return layer(x, bias, dropout, source)[0]

        x = dropout(x, *self.path, "input")
        x = stacking.through_layers(self, apply, x, dropout, self.rematerialize)
        return dropout(self.final_norm(x), *self.path, "output")

    def extend(
        self, x: jax.Array, state: "DecodingState", step: jax.Array
    ) -> tuple[jax.Array, list[Cache]]:
        """The pass of more tokens, of which the first is at `step`, and the caches with them."""
        bias = jax.lax.dynamic_slice_in_dim(state.bias, step, x.shape[1], axis=1)
        bias, caches = layers.hide(state.is_output[:, None, None, :], bias), []
        for layer, cache in zip(self.layer, state.caches, strict=True):
            x, earlier = layer(x, bias, TokenDropout(), state.source, cache, step)
            caches.append(cache._replace(earlier=earlier))
        return self.final_norm(x), caches


class DecodingState(NamedTuple):
    source: EncoderOutput
    caches: list[Cache]
    bias: jax.Array
    is_output: jax.Array  # (batch or 1, slots). The others are padding before an output.


class T5Network(Network):
    def setup(self) -> None:
        config = self.config
        shape = (config.vocab_size, config.model_dim)
        self.embedding = self.param("embedding", layers.normal(1.0, "vocab", "embed"), shape)
        self.encoder = Stack(
            config, self.dtype, writes_output=False, rematerialize=self.rematerialize
        )
        self.decoder = Stack(
            config, self.dtype, writes_output=True, rematerialize=self.rematerialize
        )
        if not config.tied_output:
            initializer = layers.normal(config.model_dim**-0.5, "vocab", "embed")
            self.output_embedding = self.param("output_embedding", initializer, shape)

    def summary(self, batch: Arrays, dropout: Dropout) -> jax.Array:
        """The decoder's first step."""
        return self.features({**batch, "targets": jnp.zeros_like(batch["inputs"][:, :1])}, dropout)

    def features(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """The decoder's output at each target position."""
        inputs, targets = segments.of_pairs(batch)
        source = self._encode(batch["inputs"], inputs, targets, dropout)
        previous = jnp.where(targets.positions == 0, START_ID, jnp.roll(batch["targets"], 1, 1))
        # An example is unbroken, so its tokens are as far apart in the row as they are in it.
        bias = layers.hide(targets.sees(targets), self.decoder.relative_bias(previous.shape[1]))
        return self.decoder(self._embed(previous), bias, dropout.over(targets), source)

    def hidden_states(self, x: jax.Array, tokens: Segments, depths: range) -> jax.Array:
        """The encoder's. No position may lie past the width of a row."""
        encoder, at = self.encoder, tokens.positions
        by_head = encoder.relative_bias(x.shape[1])[:, at[:, :, None], at[:, None, :]]
        bias = layers.hide(tokens.sees(tokens), by_head.swapaxes(0, 1))
        x = x.astype(self.dtype) if depths.start else self._embed(x)
        for depth in depths:
            x, _ = encoder.layer[depth](x, bias, TokenDropout(), None)
        return encoder.final_norm(x) if depths.stop == len(encoder.layer) else x

    def start_decoding(
        self, inputs: jax.Array, input_mask: jax.Array, max_length: int
    ) -> tuple[jax.Array, DecodingState]:
        batch = len(inputs)
        source = self._encode(inputs, segments.padded_rows(input_mask), segments.whole_rows(1))
        caches = [
            Cache(
                layer.attention.blank_memory(batch, max_length),
                layer.cross_attention.remember(source.features),
            )
            for layer in self.decoder.layer
        ]
        bias = self.decoder.relative_bias(max_length)
        state = DecodingState(source, caches, bias, jnp.ones((1, max_length), bool))
        return jnp.full(batch, START_ID, inputs.dtype), state

    def read_begun(self, begun: jax.Array, state: DecodingState) -> tuple[jax.Array, DecodingState]:
        """Positions are relative, so the padding before an output only has to be hidden."""
        is_output = jnp.ones((len(begun), state.is_output.shape[1]), bool)
        state = state._replace(is_output=is_output.at[:, : begun.shape[1]].set(begun != PADDING))
        ids = jnp.pad(begun, ((0, 0), (1, 0)), constant_values=PADDING)
        ids = jnp.where(ids == PADDING, START_ID, ids)
        _, caches = self.decoder.extend(self._embed(ids[:, :-1]), state, jnp.int32(0))
        return ids[:, -1], state._replace(caches=caches)

    def decode_step(
        self, token: jax.Array, state: DecodingState, step: jax.Array
    ) -> tuple[jax.Array, DecodingState]:
        x, caches = self.decoder.extend(self._embed(token[:, None]), state, step)
        return self.logits(x)[:, 0], state._replace(caches=caches)

    def _encode(
        self, ids: jax.Array, inputs: Segments, targets: Segments, dropout: Dropout = NO_DROPOUT
    ) -> EncoderOutput:
        bias = layers.hide(inputs.sees(inputs), self.encoder.relative_bias(ids.shape[1]))
        features = self.encoder(self._embed(ids), bias, dropout.over(inputs))
        return EncoderOutput(features, layers.hide(targets.sees(inputs)), inputs)

    def _embed(self, ids: jax.Array) -> jax.Array:
        return jnp.take(self.embedding, ids, axis=0).astype(self.dtype)

    def logits(self, x: jax.Array) -> jax.Array:
        if not self.config.tied_output:
            return layers.token_logits(x, self.output_embedding)
        # The shared table has unit variance, which is too large for an output layer.
        return layers.token_logits(x * self.config.model_dim**-0.5, self.embedding)
