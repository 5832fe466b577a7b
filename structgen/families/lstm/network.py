"""The LSTM's network. It computes what PyTorch's does, with that one's two biases as their sum."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from structgen.families.lstm import GATES, LSTM, recurrence
from structgen.families.lstm.recurrence import State
from structgen.models import layers, segments, stacking
from structgen.models.dropout import NO_DROPOUT, Dropout, TokenDropout
from structgen.models.networks import Arrays, CausalNetwork
from structgen.models.segments import Segments

States = list[State]  # Of each layer.


def _open_forget_gate(key: jax.Array, shape: tuple[int], dtype: DTypeLike = "float32") -> jax.Array:
    """A new cell keeps most of what it holds, so that gradients reach far back from the start."""
    return jnp.array([0, 1, 0, 0], dtype).repeat(shape[0] // GATES)


class Layer(nn.Module):
    config: LSTM
    dtype: DTypeLike
    number: Any  # From 1. It is a traced array where layers are stacked.

    def setup(self) -> None:
        width, axes = self.config.model_dim, ("embed", "mlp")
        std = (3 * width) ** -0.5  # As in PyTorch, within 1 / sqrt(width) of zero.
        self.input = layers.projection(
            GATES * width, std, axes, self.dtype, True, layers.uniform, _open_forget_gate
        )
        self.recurrent = self.param("recurrent", layers.uniform(std, *axes), (width, GATES * width))

    def __call__(self, x: jax.Array, tokens: Segments, dropout: TokenDropout) -> jax.Array:
        """Each example of a row begins with a blank state."""
        goes_on = tokens.examples == jnp.roll(tokens.examples, 1, axis=1)
        hidden = recurrence.along_rows(self.input(x), self._kernel, goes_on)
        return dropout(hidden, *self.path, "output")

    def along_trees(self, x: jax.Array, depths: jax.Array, root: State) -> State:
        return recurrence.along_trees(self.input(x), self._kernel, depths, root)

    def advance(self, x: jax.Array, state: State) -> State:
        return recurrence.advance(state, self.input(x), self._kernel)

    @property
    def _kernel(self) -> jax.Array:
        return self.recurrent.astype(self.dtype)


class LSTMNetwork(CausalNetwork):
    """Between calls, a layer's state is (batch, texts, width)."""

    config: LSTM

    def setup(self) -> None:
        config = self.config
        shape = (config.vocab_size, config.model_dim)
        output_table = layers.uniform(config.model_dim**-0.5, "vocab", "embed")
        if config.tied_output:
            self.embedding = self.output_embedding = self.param("embedding", output_table, shape)
        else:
            self.embedding = self.param("embedding", layers.normal(1, "vocab", "embed"), shape)
            self.output_embedding = self.param("output_embedding", output_table, shape)
        self.output_bias = self.param("output_bias", layers.uniform(0, "vocab"), shape[:1])
        self.layer = [Layer(config, self.dtype, n + 1) for n in range(config.layers)]

    def logits(self, x: jax.Array) -> jax.Array:
        return layers.token_logits(x.astype(self.dtype), self.output_embedding) + self.output_bias

    def summary(self, batch: Arrays, dropout: Dropout) -> jax.Array:
        """The last real token."""
        return _at(self.features(batch, dropout), batch["input_mask"].sum(axis=1) - 1)

    def hidden_states(self, x: jax.Array, tokens: Segments, depths: range) -> jax.Array:
        x = x.astype(self.dtype) if depths.start else self._embed(x)
        for depth in depths:
            x = self.layer[depth](x, tokens, TokenDropout())
        return x

    def tree_features(
        self, ids: jax.Array, depths: jax.Array, ends: jax.Array, opening: States | None = None
    ) -> jax.Array:
        return self._along_trees(ids, depths, opening)[-1].hidden

    def read_opening(self, ids: jax.Array, length: jax.Array) -> States:
        """Any number of rows may each have a `length`, which may be 0."""
        after_each = self._along_trees(ids, jnp.indices(ids.shape)[1], None)
        lengths = jnp.broadcast_to(length, len(ids))
        has_read = lengths[:, None, None] > 0
        return jax.tree.map(lambda part: jnp.where(has_read, _at(part, lengths - 1), 0), after_each)

    def start_branches(self, opening: States, rows: int, branches: int, steps: int) -> States:
        return jax.tree.map(lambda part: jnp.tile(part, (rows, branches, 1)), opening)

    def extend_branches(
        self, ids: jax.Array, state: States, step: jax.Array
    ) -> tuple[jax.Array, States]:
        x, after = self._embed(ids), States()
        for layer, before in zip(self.layer, state, strict=True):
            after.append(layer.advance(x, before))
            x = after[-1].hidden
        return x, after

    def start_decoding(
        self, inputs: jax.Array, input_mask: jax.Array, max_length: int
    ) -> tuple[jax.Array, States]:
        """The token to feed first is the prompt's last."""
        last = input_mask.sum(axis=1) - 1
        return inputs[jnp.arange(len(inputs)), last], self.read_opening(inputs, last)

    def decode_step(
        self, token: jax.Array, state: States, step: jax.Array
    ) -> tuple[jax.Array, States]:
        x, state = self.extend_branches(token[:, None], state, step)
        return self.logits(x)[:, 0], state

    def _embed(self, ids: jax.Array) -> jax.Array:
        return jnp.take(self.embedding, ids, axis=0).astype(self.dtype)

    def features(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        tokens = segments.whole_rows(batch["inputs"].shape[1])
        if "input_examples" in batch:
            tokens = Segments(batch["input_examples"], batch["input_positions"])

        def apply(layer: Layer, x: jax.Array, dropout: TokenDropout) -> jax.Array:
            return layer(x, tokens, dropout)

        by_token = dropout.over(tokens)
        x = by_token(self._embed(batch["inputs"]), "input")
        return stacking.through_layers(self, apply, x, by_token, self.rematerialize)

    def _along_trees(self, ids: jax.Array, depths: jax.Array, roots: States | None) -> States:
        roots = roots or [State.blank(self.config.model_dim)] * len(self.layer)
        x, states = self._embed(ids), States()
        for layer, root in zip(self.layer, roots, strict=True):
            states.append(layer.along_trees(x, depths, root))
            x = states[-1].hidden
        return states


def _at(states: jax.Array, columns: jax.Array) -> jax.Array:
    """(batch, 1, width): one column of each row."""
    return jnp.take_along_axis(states, columns[:, None, None], axis=1)
