"""The layers of a network as one loop, so that compiling takes no longer for a deeper one.

Weights are stored and exchanged a layer at a time, as `layer_0`, `layer_1` and so on. `stack` gives
another form of any tree that holds them, in which each array has a first axis over the layers.
A network takes either form for a whole pass; decoding needs the stored one.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from structgen.models.dropout import TokenDropout

STACKED = "stacked_layers"

Path = tuple[str, ...]
# Takes a layer, its input and its dropout.
Pass = Callable[[Any, jax.Array, TokenDropout], jax.Array]


def through_layers(
    owner: nn.Module, apply: Pass, x: jax.Array, dropout: TokenDropout, rematerialize: bool
) -> jax.Array:
    """Applies each of `owner.layer` in turn. In a loop, only weights and `number` may differ."""
    if not owner.has_variable("params", STACKED):
        for layer in owner.layer:
            x = (nn.remat(apply) if rematerialize else apply)(layer, x, dropout)
        return x

    first, paths = owner.layer[0], tuple(layer.path for layer in owner.layer)

    def one(x: jax.Array, numbered: tuple[jax.Array, Any]) -> tuple[jax.Array, None]:
        index, weights = numbered
        layer = first.clone(number=index + 1).bind({"params": weights})
        return apply(layer, x, dropout.in_layer(paths, index)), None

    # A loop would keep every intermediate value, where the compiler recomputes the cheap ones.
    kept = None if rematerialize else jax.checkpoint_policies.dots_saveable
    body = jax.checkpoint(one, prevent_cse=False, policy=kept)
    return jax.lax.scan(body, x, (jnp.arange(len(paths)), owner.get_variable("params", STACKED)))[0]


def is_weights(node: Any) -> bool:
    """Whether a node of a tree is laid out as the weights are, as an optimizer's moments are."""
    return isinstance(node, Mapping)


def stack(tree: Any, join: Callable[..., Any]) -> Any:
    """`join` is given the corresponding leaf of every layer."""

    def within(node: Any) -> Any:
        if not is_weights(node):
            return node
        names = list(itertools.takewhile(node.__contains__, map(_name, itertools.count())))
        rest = {name: within(child) for name, child in node.items() if name not in names}
        return rest | {STACKED: jax.tree.map(join, *map(node.get, names))} if names else rest

    return jax.tree.map(within, tree, is_leaf=is_weights)


def unstack(tree: Any, split: Callable[[Any], Sequence[Any]]) -> Any:
    """The inverse of `stack`, if `split` is that of `join`."""

    def within(node: Any) -> Any:
        if not is_weights(node):
            return node
        leaves, layout = jax.tree.flatten(node.get(STACKED))
        layers = [
            jax.tree.unflatten(layout, of_layer)
            for of_layer in zip(*map(split, leaves), strict=True)
        ]
        rest = {name: within(child) for name, child in node.items() if name != STACKED}
        return rest | {_name(index): layer for index, layer in enumerate(layers)}

    return jax.tree.map(within, tree, is_leaf=is_weights)


def stack_of(path: Path) -> Path:
    """The path of the stack that a weight is in, which is empty if it is in none."""
    return path[: path.index(STACKED) + 1] if STACKED in path else ()


def is_stacked(weights: Any) -> bool:
    return is_weights(weights) and (STACKED in weights or any(map(is_stacked, weights.values())))


def _name(index: int) -> str:
    return f"layer_{index}"
