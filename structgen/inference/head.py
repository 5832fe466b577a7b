"""Log-probabilities from a network's last states, without holding all of their logits at once."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from structgen.inference import bounds
from structgen.inference.batching import next_power_of_two
from structgen.models.networks import Network, Params

# Memory that is used again need not be mapped, which takes a CPU a third as long as the product.
# An accelerator only loses by small pieces, as each reads the whole table of tokens.
_POSITIONS_AT_ONCE = {"cpu": 256, "default": bounds.SCORED_POSITIONS}


def log_probabilities(
    network: Network,
    params: Params,
    x: jax.Array,
    columns: jax.Array,
    targets: jax.Array,
    classes: jax.Array | None = None,
) -> jax.Array:
    """Those of (rows, slots) `targets`, each predicted at one of the `columns` of its row of `x`.

    With (classes, vocabulary) `classes`, a last axis has the target's and then each class's.
    """
    rows, width, _ = x.shape
    # On a CPU, adding these is quicker than choosing among the logits.
    exclusions = [] if classes is None else list(jnp.where(classes, 0, -jnp.inf))

    def of_row(logits: jax.Array, at: jax.Array, tokens: jax.Array) -> jax.Array:
        of_classes = [jax.nn.logsumexp(logits + each, axis=-1)[at] for each in exclusions]
        totals = jax.nn.logsumexp(logits, axis=-1)[at]
        # A target outside the vocabulary gets NaN, and not the score of another token.
        of_targets = logits.at[at, tokens].get(mode="fill", wrap_negative_indices=False)
        return jnp.stack([of_targets, *of_classes], axis=-1) - totals[:, None]

    def in_pieces(positions: int) -> jax.Array:
        wanted = -(-rows * width // (positions * jax.device_count()))
        # Rows lie on different devices, so a piece has some columns of every row.
        size = width // math.gcd(width, next_power_of_two(wanted))
        piece_of, within = jnp.divmod(columns, size)

        def of_piece(start: jax.Array) -> jax.Array:
            piece = jax.lax.dynamic_slice_in_dim(x, start, size, axis=1)
            logits: Any = network.apply({"params": params}, piece, method="logits")
            return jax.vmap(of_row)(logits, within, targets)

        by_piece = jax.lax.map(of_piece, jnp.arange(0, width, size))
        return jnp.take_along_axis(by_piece, piece_of[None, ..., None], axis=0)[0]

    ways = {name: functools.partial(in_pieces, most) for name, most in _POSITIONS_AT_ONCE.items()}
    scores = jax.lax.platform_dependent(**ways)
    return scores[..., 0] if classes is None else scores
