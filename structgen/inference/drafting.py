"""How much of a guessed output a network would write by itself, found in one pass.

A draft is only ever read. Each token that is kept is the network's own choice after the tokens that
it has kept before, and that choice never sees the draft's token at its place.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from structgen.inference import packed_rows
from structgen.inference.batching import PlacedNetwork
from structgen.inference.language_model import Ids, TokenRow
from structgen.models.networks import Arrays, CausalNetwork, Network, Params, likeliest

_UNDECIDED = -1


def confirmed(placed: PlacedNetwork, pairs: Sequence[tuple[Ids, list[int]]]) -> list[list[int]]:
    """For each prompt and draft, the greedy output up to the first token that departs from it.

    It stops sooner at a choice so close that rounding could turn it, and leaves that to the steps.
    """
    rows = [_as_row(placed.network, *pair) for pair in pairs]
    outputs = []
    for row, choices in zip(rows, packed_rows.run(placed, _choices, rows), strict=True):
        output = []
        for choice, guess in zip(choices.tolist(), row.targets, strict=True):
            if choice != _UNDECIDED:
                output.append(choice)
            if choice != guess or choice == _UNDECIDED:
                break
        outputs.append(output)
    return outputs


def _as_row(network: Network, prompt: Ids, draft: list[int]) -> TokenRow:
    """What lies past the network's context is left out."""
    context = network.config.context
    if not isinstance(network, CausalNetwork):
        return TokenRow(prompt, draft[:context])
    line = [*prompt, *draft][:context]
    return TokenRow(line[:-1], line[len(prompt) :], range(len(prompt) - 1, len(line) - 1))


@functools.partial(jax.jit, static_argnums=0)
def _choices(network: Network, params: Params, batch: Arrays) -> jax.Array:
    logits = packed_rows.logits(network, params, batch)
    # A pass and a step round differently, but agree in well over half of their digits.
    margin = 4 * float(jnp.finfo(network.dtype).eps) ** 0.5
    is_close = logits >= logits.max(axis=-1, keepdims=True) - margin
    # None is close if they are NaN, which one text of a row can pass on to the others.
    return jnp.where(jnp.where(is_close, 1.0, 0.0).sum(axis=-1) == 1, likeliest(logits), _UNDECIDED)
