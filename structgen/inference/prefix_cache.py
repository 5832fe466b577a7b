"""Scoring and writing after an opening that many prompts share, which a decoder reads only once.

A row of a batch holds several prompts, which all follow that row's copy of the opening.
"""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from structgen.inference import generation, scoring
from structgen.inference.batching import PlacedNetwork
from structgen.inference.language_model import Ids, Opening, TokenRow
from structgen.models.networks import Arrays, Network, Params, likeliest
from structgen.tokens import batches
from structgen.training import sharding

# With more, each prompt pays for attention over the others; with fewer, for copies of the opening.
_PROMPTS_PER_ROW = 8


def _read(placed: PlacedNetwork, opening: Opening) -> Any:
    padded, _ = batches.pad([opening.ids], max(opening.width, 1))
    return _read_opening(placed.network, placed.params, padded, np.int32(len(opening.ids)))


def log_probabilities(
    placed: PlacedNetwork, opening: Opening, rows: Sequence[TokenRow]
) -> list[np.ndarray]:
    """For rows that follow `opening`. They share their beginnings too."""
    program = functools.partial(scoring.tree_log_probabilities, opening=_read(placed, opening))
    return scoring.in_forests(placed, program, rows)


def complete(
    placed: PlacedNetwork,
    opening: Opening,
    prompts: Sequence[Ids],
    limits: Sequence[int],
    stops: Collection[int],
    size: tuple[int, int],
) -> list[list[int]]:
    """The greedy output after each prompt, with the stop that ends it. `size` fixes the shape."""
    (network, params, mesh), prefix = placed, _read(placed, opening)
    (count, steps), outputs = size, {}
    is_stop = np.isin(np.arange(network.config.vocab_size), list(stops))
    fitting = generation.most_rows(network, steps + opening.width // _PROMPTS_PER_ROW, mesh)
    rows = sharding.round_up(-(-min(count, fitting) // _PROMPTS_PER_ROW), mesh)
    # A batch runs until its slowest prompt ends, so those of like length go together.
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    for start in range(0, len(order), rows * _PROMPTS_PER_ROW):
        part = order[start : start + rows * _PROMPTS_PER_ROW]
        ids, mask = batches.pad([prompts[index] for index in part], steps)
        lengths = mask.sum(axis=1)
        batch = {"ids": ids, "lengths": lengths, "ends": lengths + [limits[i] for i in part]}
        filled = batches.fill_rows(batch, rows * _PROMPTS_PER_ROW)
        by_row = {k: a.reshape(rows, _PROMPTS_PER_ROW, *a.shape[1:]) for k, a in filled.items()}
        written = _complete(network, params, prefix, sharding.place_batch(by_row, mesh), is_stop)
        lines, ends = map(sharding.fetch, written)
        for index, line, end in zip(part, lines.reshape(-1, steps), ends.flat, strict=False):
            outputs[index] = line[len(prompts[index]) : end].tolist()
    return [outputs[index] for index in range(len(prompts))]


@functools.partial(jax.jit, static_argnums=0)
def _read_opening(network: Network, params: Params, ids: jax.Array, length: jax.Array) -> Any:
    return network.apply({"params": params}, ids, length, method="read_opening")


@functools.partial(jax.jit, static_argnums=0)
def _complete(
    network: Network, params: Params, prefix: Any, batch: Arrays, is_stop: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """(rows, prompts, steps) ids with the outputs filled in, and where each ends.

    Prompts are fed a token at a time too, so no padding is read and the layers compile once.
    """
    apply: Any = functools.partial(network.apply, {"params": params})

    def advance(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        at, ids, ends, state = carry
        features, state = apply(ids[..., at], state, at, method="extend_branches")
        is_writing, given = (batch["lengths"] <= at + 1) & (at + 1 < ends), ids[..., at + 1]
        token = jax.lax.cond(
            is_writing.any(),
            lambda: jnp.where(is_writing, likeliest(apply(features, method="logits")), given),
            lambda: given,
        )
        ends = jnp.where(is_writing & is_stop[token], at + 2, ends)
        return at + 1, ids.at[..., at + 1].set(token), ends, state

    state = apply(prefix, *batch["ids"].shape, method="start_branches")
    start = (jnp.int32(0), batch["ids"], batch["ends"], state)
    return jax.lax.while_loop(lambda carry: carry[0] + 1 < carry[2].max(), advance, start)[1:3]
