"""The network of BERT and RoBERTa.

Only a few places of a text are predicted, so the last layer and the head work at those alone. That
layer is therefore kept apart from the others, which may be stacked.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from structgen.families.bert import BERT
from structgen.models import layers, segments, stacking
from structgen.models.dropout import NO_DROPOUT, Dropout, TokenDropout
from structgen.models.fusion import computed_once
from structgen.models.networks import Arrays, Network
from structgen.models.segments import Segments

_STD = 0.02


class Layer(nn.Module):
    config: BERT
    dtype: DTypeLike
    number: Any = 0  # Stacking sets it.

    def setup(self) -> None:
        config, dtype = self.config, self.dtype
        width, wide, head_dim = config.model_dim, config.feed_forward_dim, config.head_width
        self.attention = layers.Attention(
            width, config.heads, head_dim, _STD, _STD, _STD, dtype, head_dim**-0.5, bias=True
        )
        self.attention_norm = layers.layer_norm(config.norm_epsilon, dtype)
        self.feed_forward_input = layers.projection(wide, _STD, ("embed", "mlp"), dtype, bias=True)
        self.feed_forward_output = layers.projection(width, _STD, ("mlp", "embed"), dtype, True)
        self.feed_forward_norm = layers.layer_norm(config.norm_epsilon, dtype)

    def __call__(
        self, x: jax.Array, text: jax.Array, bias: jax.Array, dropout: TokenDropout
    ) -> jax.Array:
        """The next states of `x`, which is all of `text` or some places of it."""
        update = self.attention(x, self.attention.remember(text), bias, dropout)
        x = self.attention_norm(computed_once(x + dropout(update, *self.path, "after attention")))
        update = self.feed_forward_output(_gelu(self.feed_forward_input(x)))
        update = dropout(update, *self.path, "after feed-forward")
        return self.feed_forward_norm(computed_once(x + update))


class BERTNetwork(Network):
    config: BERT

    def setup(self) -> None:
        config, dtype, width = self.config, self.dtype, self.config.model_dim
        table = layers.normal(_STD, None, "embed")
        self.embedding = self.param(
            "embedding", layers.normal(_STD, "vocab", "embed"), (config.vocab_size, width)
        )
        self.position_embedding = self.param(
            "position_embedding", table, (config.position_rows, width)
        )
        self.type_embedding = self.param("type_embedding", table, (config.text_types, width))
        self.input_norm = layers.layer_norm(config.norm_epsilon, dtype)
        self.layer = [Layer(config, dtype) for _ in range(config.layers - 1)]
        self.last_layer = Layer(config, dtype)
        self.head = layers.projection(width, _STD, ("embed", "mlp"), dtype, bias=True)
        self.head_norm = layers.layer_norm(config.norm_epsilon, dtype)
        self.output_bias = self.param(
            "output_bias", layers.normal(0, "vocab"), (config.vocab_size,)
        )

    def features(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """Those at the batch's `places`, or without those at every place."""
        ids, tokens = batch["inputs"], segments.of_inputs(batch)
        places = batch.get("places", jnp.arange(ids.shape[1])[None])
        return self._states_at(places, self._embed(ids, tokens), tokens, dropout)

    def logits(self, x: jax.Array) -> jax.Array:
        x = self.head_norm(_gelu(self.head(x)))
        return layers.token_logits(x, self.embedding) + self.output_bias

    def summary(self, batch: Arrays, dropout: Dropout) -> jax.Array:
        """The start token."""
        ids, tokens = batch["inputs"], segments.of_inputs(batch)
        x = self._embed(ids, tokens, self.type_ids(ids, batch["input_mask"]))
        return self._states_at(jnp.zeros((1, 1), jnp.int32), x, tokens, dropout)

    def hidden_states(self, x: jax.Array, tokens: Segments, depths: range) -> jax.Array:
        x = x.astype(self.dtype) if depths.start else self._embed(x, tokens)
        bias = layers.hide(tokens.sees(tokens))
        for layer in [*self.layer, self.last_layer][depths.start : depths.stop]:
            x = layer(x, x, bias, TokenDropout())
        return x

    def position_ids(self, ids: jax.Array, tokens: Segments) -> jax.Array:
        return tokens.positions

    def type_ids(self, ids: jax.Array, mask: jax.Array) -> jax.Array:
        """1 for the second of two texts. The token that ends a row also ends the first text."""
        is_end = ids == _at(mask.sum(axis=1, keepdims=True) - 1, ids)
        return jnp.minimum(is_end.cumsum(axis=1) - is_end, min(self.config.text_types - 1, 1))

    def _embed(self, ids: jax.Array, tokens: Segments, types: jax.Array | int = 0) -> jax.Array:
        positions = self.position_ids(ids, tokens)
        x = jnp.take(self.embedding, ids, axis=0) + jnp.take(self.type_embedding, types, axis=0)
        return self.input_norm(x + jnp.take(self.position_embedding, positions, axis=0))

    def _states_at(
        self, places: jax.Array, x: jax.Array, tokens: Segments, dropout: Dropout
    ) -> jax.Array:
        bias, of_tokens = layers.hide(tokens.sees(tokens)), dropout.over(tokens)

        def apply(layer: Layer, x: jax.Array, dropout: TokenDropout) -> jax.Array:
            return layer(x, x, bias, dropout)

        x = of_tokens(x, "input")
        x = stacking.through_layers(self, apply, x, of_tokens, self.rematerialize)
        chosen = Segments(*(_at(places, array) for array in tokens))
        queries, of_chosen = _at(places[..., None], x), dropout.over(chosen).towards(tokens)
        return self.last_layer(queries, x, layers.hide(chosen.sees(tokens)), of_chosen)


def _at(places: jax.Array, rows: jax.Array) -> jax.Array:
    return jnp.take_along_axis(rows, places, axis=1)


def _gelu(x: jax.Array) -> jax.Array:
    """The exact one. JAX's own goes through erfc, which takes over twice as long on a CPU."""
    return x * (1 + jax.lax.erf(x * 2**-0.5)) / 2
