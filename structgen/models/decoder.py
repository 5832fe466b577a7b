"""What the networks of all decoders share. A family adds its layer, and its final norm."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from structgen.models import layers, segments, stacking
from structgen.models.dropout import NO_DROPOUT, Dropout, TokenDropout
from structgen.models.fusion import computed_once
from structgen.models.layers import Attention, Memory
from structgen.models.networks import Arrays, CausalNetwork

INITIAL_STD = 0.02


class View(NamedTuple):
    """Where the tokens of one pass stand, and what they see. It is the same in every layer."""

    positions: jax.Array  # (batch or 1, length).
    bias: jax.Array
    dropout: TokenDropout = TokenDropout()
    slot: jax.Array | int = 0  # Where in a cache they go.


def _in_order(length: int, dropout: Dropout = NO_DROPOUT) -> View:
    rows = segments.whole_rows(length)
    return View(rows.positions, layers.hide(layers.causal(length)), dropout.over(rows))


def _ancestors(ends: jax.Array) -> jax.Array:
    """(batch, 1, queries, keys): whether a key is on the path to a query, in prefix trees."""
    columns = jnp.arange(ends.shape[1])
    return layers.causal(len(columns)) & (columns[:, None] < ends[:, None, None, :])


class DecoderLayer(nn.Module):
    """A subclass's `setup` makes `attention_norm`, `attention` and `feed_forward_norm`."""

    config: Any  # Its architecture.
    dtype: DTypeLike
    number: Any  # From 1. It is a traced array where layers are stacked.

    def __call__(self, x: jax.Array, view: View, cache: Memory | None) -> tuple[jax.Array, Memory]:
        update, memory = self.attention.attend_to_self(
            self.attention_norm(x), view.bias, view.dropout, cache, view.slot, view.positions
        )
        attended = computed_once(x + view.dropout(update, *self.path, "after attention"))
        update = self.feed_forward(self.feed_forward_norm(x if self.is_parallel else attended))
        return computed_once(
            attended + view.dropout(update, *self.path, "after feed-forward")
        ), memory

    def feed_forward(self, x: jax.Array) -> jax.Array:
        raise NotImplementedError

    @property
    def is_parallel(self) -> bool:
        """Whether the feed-forward part reads the layer's input, beside attention and not after."""
        return False

    @nn.nowrap
    def new_attention(self, head_dim: int = 0, damping: int = 1, **options: Any) -> Attention:
        """By default, the heads share out the model's width. `options` are `Attention`'s."""
        width, heads = self.config.model_dim, self.config.heads
        head_dim = head_dim or width // heads
        stds, scale = (INITIAL_STD, INITIAL_STD, self._output_std), head_dim**-0.5 / damping
        return Attention(width, heads, head_dim, *stds, self.dtype, scale, **options)

    @nn.nowrap
    def new_widening(self, bias: bool) -> nn.Dense:
        width = self.config.feed_forward_dim
        return layers.projection(width, INITIAL_STD, ("embed", "mlp"), self.dtype, bias)

    @nn.nowrap
    def new_narrowing(self, bias: bool) -> nn.Dense:
        width = self.config.model_dim
        return layers.projection(width, self._output_std, ("mlp", "embed"), self.dtype, bias)

    @property
    def _output_std(self) -> float:
        """Outputs start smaller, lest the residual stream's variance grow with depth."""
        return INITIAL_STD / (2 * self.config.layers) ** 0.5


class DecodingState(NamedTuple):
    caches: list[Memory]
    prompt_mask: jax.Array  # Over the cache's first slots: all of the prompt but its last token.


class PrefixCache(NamedTuple):
    """An opening that has been read."""

    memories: list[Memory]  # Of each layer, in a batch of one.
    length: jax.Array  # Without the padding.

    @property
    def width(self) -> int:
        return self.memories[0].keys.shape[2]

    def caches(self, rows: int, slots: int) -> list[Memory]:
        """A copy for each row, with `slots` to spare."""
        room = ((0, 0), (0, 0), (0, slots), (0, 0))
        return jax.tree.map(lambda array: jnp.pad(array, room).repeat(rows, axis=0), self.memories)

    def view(self, positions: jax.Array, visible: jax.Array, slot: jax.Array | int = 0) -> View:
        """That of tokens which see the opening. The arguments count from its end."""
        shape = (*visible.shape[:-1], self.width)
        opened = jnp.broadcast_to(jnp.arange(self.width) < self.length, shape)
        bias = layers.hide(jnp.concatenate([opened, visible], axis=-1))
        return View(self.length + positions, bias, slot=self.width + slot)


class Branches(NamedTuple):
    """The texts of a row share a copy of the opening, and take turns in the slots after it."""

    opening: PrefixCache
    caches: list[Memory]


class DecoderNetwork(CausalNetwork):
    """A subclass's `setup` adds `final_norm`."""

    layer_class: ClassVar[type[DecoderLayer]]

    def setup(self) -> None:
        config = self.config
        table = layers.normal(INITIAL_STD, "vocab", "embed"), (config.vocab_size, config.model_dim)
        self.embedding = self.param("embedding", *table)
        if not config.tied_output:
            self.output_embedding = self.param("output_embedding", *table)
        self.layer = [self.layer_class(config, self.dtype, n + 1) for n in range(config.layers)]

    def features(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        if "input_examples" not in batch:
            return self._read(batch["inputs"], dropout)
        packed = segments.Segments(batch["input_examples"], batch["input_positions"])
        bias = layers.hide(layers.causal(batch["inputs"].shape[1]) & packed.sees(packed))
        view = View(packed.positions, bias, dropout.over(packed))
        return self._transform(batch["inputs"], view)

    def summary(self, batch: Arrays, dropout: Dropout) -> jax.Array:
        """The last real token."""
        features, last = self._read(batch["inputs"], dropout), batch["input_mask"].sum(1) - 1
        return jnp.take_along_axis(features, last[:, None, None], axis=1)

    def embed(self, ids: jax.Array, positions: jax.Array) -> jax.Array:
        return jnp.take(self.embedding, ids, axis=0)

    def read_opening(self, ids: jax.Array, length: jax.Array) -> PrefixCache:
        return PrefixCache(self.remember(ids), length)

    def tree_features(
        self, ids: jax.Array, depths: jax.Array, ends: jax.Array, opening: PrefixCache | None = None
    ) -> jax.Array:
        if opening is None:
            return self._transform(ids, View(depths, layers.hide(_ancestors(ends))))
        view = opening.view(depths, _ancestors(ends))
        return self.extend(ids, view, opening.caches(*ids.shape))[0]

    def start_branches(
        self, opening: PrefixCache, rows: int, branches: int, steps: int
    ) -> Branches:
        return Branches(opening, opening.caches(rows, steps * branches))

    def extend_branches(
        self, ids: jax.Array, state: Branches, step: jax.Array
    ) -> tuple[jax.Array, Branches]:
        (opening, caches), branches = state, ids.shape[1]
        slots = jnp.arange(caches[0].keys.shape[2] - opening.width)
        written_at, owner = jnp.divmod(slots, branches)
        visible = (owner == jnp.arange(branches)[:, None]) & (written_at <= step)
        view = opening.view(jnp.full((1, branches), step), visible[None, None], step * branches)
        x, caches = self.extend(ids, view, caches)
        return x, Branches(opening, caches)

    def hidden_states(self, x: jax.Array, tokens: segments.Segments, depths: range) -> jax.Array:
        view = View(tokens.positions, layers.hide(tokens.sees(tokens) & layers.causal(x.shape[1])))
        x = (x if depths.start else self.embed(x, tokens.positions)).astype(self.dtype)
        for depth in depths:
            x, _ = self.layer[depth](x, view, None)
        return self.final_norm(x) if depths.stop == len(self.layer) else x

    def start_decoding(
        self, inputs: jax.Array, input_mask: jax.Array, max_length: int
    ) -> tuple[jax.Array, DecodingState]:
        """The token to feed first is the prompt's last."""
        batch, length = inputs.shape
        last = input_mask.sum(axis=1) - 1
        caches = [
            layer.attention.blank_memory(batch, length + max_length).write(memory, 0)
            for layer, memory in zip(self.layer, self.remember(inputs), strict=True)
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
        view = View(positions, layers.hide(visible[:, None, None, :]), slot=prompt_length + step)
        x, caches = self.extend(token[:, None], view, state.caches)
        return self.logits(x)[:, 0], state._replace(caches=caches)

    def remember(self, ids: jax.Array) -> list[Memory]:
        """What each layer keeps of a text, for the tokens that follow it."""
        return self.extend(ids, _in_order(ids.shape[1]), [None] * len(self.layer))[1]

    def extend(
        self, ids: jax.Array, view: View, caches: Sequence[Memory | None]
    ) -> tuple[jax.Array, list[Memory]]:
        """The last states of `ids`, and the caches with `ids` written into them."""
        x, memories = self.embed(ids, view.positions).astype(self.dtype), []
        for layer, cache in zip(self.layer, caches, strict=True):
            x, memory = layer(x, view, cache)
            memories.append(memory)
        return self.final_norm(x), memories

    def logits(self, x: jax.Array) -> jax.Array:
        is_tied = self.config.tied_output
        return layers.token_logits(x, self.embedding if is_tied else self.output_embedding)

    def _read(self, ids: jax.Array, dropout: Dropout) -> jax.Array:
        return self._transform(ids, _in_order(ids.shape[1], dropout))

    def _transform(self, ids: jax.Array, view: View) -> jax.Array:
        def apply(layer: DecoderLayer, x: jax.Array, dropout: TokenDropout) -> jax.Array:
            return layer(x, view._replace(dropout=dropout), None)[0]

        x = view.dropout(self.embed(ids, view.positions).astype(self.dtype), "input")
        x = stacking.through_layers(self, apply, x, view.dropout, self.rematerialize)
        return self.final_norm(x)
