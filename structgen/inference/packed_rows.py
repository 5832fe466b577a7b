"""Texts of any family several to a row, so that one compiled shape serves with little padding.

A row has `width` columns for inputs, and `slots` for targets. The head works at those alone.
"""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from structgen.inference import batching, head
from structgen.inference.batching import PlacedNetwork
from structgen.inference.language_model import Ids, TokenRow
from structgen.models.networks import Arrays, CausalNetwork, Network, Params
from structgen.tokens.batches import Batch
from structgen.tokens.packing import PADDING, rounded_up

_SLOT_STEP = 8
_SPARE_SLOTS = 1.05  # Over the mean, since a row of short texts has more targets.


def log_probabilities(placed: PlacedNetwork, texts: Sequence[TokenRow]) -> list[np.ndarray]:
    """Those of each text's targets. Only an encoder-decoder's need no `places`."""
    sizes, by_index = [(len(text.inputs), len(text.targets)) for text in texts], {}
    context = placed.network.config.context
    for width, indices in batching.by_width(list(map(max, sizes)), context).items():
        tokens, counts = np.array([sizes[index] for index in indices]).T
        usual = min(width, round(_SPARE_SLOTS * width * counts.sum() / max(tokens.sum(), 1)))
        slots = int(rounded_up(counts.max(initial=max(usual, 1)), _SLOT_STEP))
        rows = list(_packed(sizes, indices, width, slots))
        as_batch = functools.partial(_as_batch, texts=texts, width=width, slots=slots)
        for row, joined in batching.run(placed, _of_batch, rows, as_batch, width):
            start = 0
            for index in row:
                by_index[index] = joined[start : start + sizes[index][1]]
                start += sizes[index][1]
    return [by_index[index] for index in range(len(texts))]


@functools.partial(jax.jit, static_argnums=0)
def _of_batch(network: Network, params: Params, batch: Arrays) -> jax.Array:
    x: Any = network.apply({"params": params}, batch, method="features")
    if isinstance(network, CausalNetwork):  # It has features at every column.
        x = jnp.take_along_axis(x, batch["places"][..., None], axis=1)
    slots = jnp.indices(batch["targets"].shape)[1]
    return head.log_probabilities(network, params, x, slots, batch["targets"])


def _packed(
    sizes: Sequence[tuple[int, int]], indices: Sequence[int], width: int, slots: int
) -> Iterator[list[int]]:
    """Each row takes the longest texts that fit, at first only those that leave a useful gap."""
    waiting = collections.defaultdict(list)
    for index in sorted(indices, key=sizes.__getitem__, reverse=True):
        waiting[sizes[index]].append(index)
    while waiting:
        row, room, free_slots, (shortest, _) = list[int](), width, slots, min(waiting)
        for wasted in (range(1, shortest), ()):
            for (length, count), alike in list(waiting.items()):
                while alike and length <= room and count <= free_slots:
                    if room - length in wasted:
                        break
                    row.append(alike.pop())
                    room, free_slots = room - length, free_slots - count
                if not alike:
                    del waiting[length, count]
        assert row, "A text is longer than the model's context."
        yield row


def _as_batch(
    rows: Sequence[Sequence[int]], texts: Sequence[TokenRow], width: int, slots: int
) -> Batch:
    members = [[texts[index] for index in row] for row in rows]
    batch = _side("input", [[text.inputs for text in row] for row in members], width)
    batch |= _side("target", [[text.targets for text in row] for row in members], slots)
    batch["places"] = np.zeros((len(rows), slots), np.int32)
    for places, row in zip(batch["places"], members, strict=True):
        starts = itertools.accumulate((len(text.inputs) for text in row), initial=0)
        joined = [
            start + at for text, start in zip(row, starts, strict=False) for at in text.places
        ]
        places[: len(joined)] = joined
    return batch


def _side(name: str, rows: Sequence[Sequence[Ids]], width: int) -> Batch:
    ids, positions = np.zeros((2, len(rows), width), np.int32)
    examples, counting = np.full(ids.shape, PADDING, np.int32), np.arange(width)
    for at, row in enumerate(rows):
        column = 0
        for number, text in enumerate(row):
            its = at, slice(column, column + len(text))
            ids[its], examples[its], positions[its] = text, number, counting[: len(text)]
            column += len(text)
    return {f"{name}s": ids, f"{name}_examples": examples, f"{name}_positions": positions}
