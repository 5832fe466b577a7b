"""Where each token of a row belongs, when rows hold padding or several examples."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp

from structgen.tokens.packing import PADDING


class Segments(NamedTuple):
    """Both arrays are (batch, length), or (1, length) if all rows agree."""

    examples: jax.Array  # Which of its row's examples a token is part of, from 0, or PADDING.
    positions: jax.Array  # Within that example.

    def sees(self, keys: "Segments") -> jax.Array:
        """(batch, 1, queries, keys): whether the two are of one example."""
        return self.examples[:, None, :, None] == keys.examples[:, None, None, :]


def whole_rows(length: int) -> Segments:
    return Segments(jnp.zeros((1, length), jnp.int32), jnp.arange(length)[None])


def padded_rows(mask: jax.Array) -> Segments:
    return Segments(jnp.where(mask, 0, PADDING), jnp.arange(mask.shape[1])[None])


def of_inputs(batch: Mapping[str, jax.Array]) -> Segments:
    """In a packed or a padded batch."""
    if "input_examples" not in batch:
        return padded_rows(batch["input_mask"])
    return Segments(batch["input_examples"], batch["input_positions"])


def of_pairs(batch: Mapping[str, jax.Array]) -> tuple[Segments, Segments]:
    """The segments of the inputs and of the targets, in a packed or a padded batch."""
    if "input_examples" not in batch:
        return of_inputs(batch), whole_rows(batch["targets"].shape[1])
    return of_inputs(batch), Segments(batch["target_examples"], batch["target_positions"])
