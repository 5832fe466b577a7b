"""Text from a model: greedy decoding over any number of prompts.

A batch runs until its slowest row ends, and each step reads the whole cache. So where there is much
to do, a few prompts are tried first, and their outputs choose a way for the others. If they follow
a draft, that is checked in one pass. If they are short, prompts of like length get little more room
than they take themselves. What is then unfinished is decoded together, with all the room allowed.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from structgen.inference import batching, bounds, drafting
from structgen.inference.batching import PlacedNetwork
from structgen.inference.language_model import Ids
from structgen.models.networks import CausalNetwork, Network, Params, greedy_decode
from structgen.settings.schema import Decoding
from structgen.tokens import batches
from structgen.tokens.packing import PADDING, rounded_up
from structgen.training import sharding

# Prompts are padded to a multiple of one of these, so that few shapes are compiled.
_FINE_STEP, _MIDDLE_STEP, _COARSE_STEP = 2, 8, 16
_SPARE_ROOM = 2
# The multiplications that repay the compiling of a few more programs, and of a dozen.
_WORTH_SHORTCUTS, _WORTH_FINE_STEP = 3e10, 5e11
# An output that a shortcut leaves unfinished is paid for twice, so nearly all must suit it.
_SUITED_SHARE = 0.9


def generate(
    network: Network,
    params: Params,
    prompts: Sequence[Ids],
    eos_id: int,
    settings: Decoding,
    mesh: Mesh,
    drafts: Iterable[Sequence[Ids]] = (),
) -> list[list[int]]:
    """The ids that follow each prompt, in the prompts' order, without the end token.

    Each of `drafts` has a guess at every prompt's output. They can save time, and change no output.
    """
    decoder = _Decoder(PlacedNetwork(network, params, mesh), prompts, eos_id, settings)
    waiting = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    rows = decoder.rows(2 * len(prompts[waiting[-1]]) + _SPARE_ROOM)
    written: dict[int, list[int]] = {}  # With the end token, once an output has one.
    if len(prompts) > rows and decoder.work > _WORTH_SHORTCUTS:
        few = -(-rows // 4)
        tried = dict(decoder.in_full_room(waiting[:: -(-len(waiting) // few)], few, {}))
        others = [index for index in waiting if index not in tried]
        written = tried | decoder.by_shortcut(others, rows, tried, drafts)
        waiting = [i for i in waiting if not decoder.is_finished(written.get(i, []))]
        waiting.sort(key=lambda index: len(written.get(index, ())))
        rows = few if len(waiting) < len(others) else rows
    else:
        rows = min(
            rows, batching.next_power_of_two(len(prompts)), rounded_up(len(prompts), _COARSE_STEP)
        )
    written |= dict(decoder.in_full_room(waiting, rows, written))
    return [[token for token in written[i] if token != eos_id] for i in range(len(prompts))]


def most_rows(network: Network, slots: int, mesh: Mesh) -> int:
    """The prompts to decode at once, so that what is kept of `slots` tokens stays within bounds."""
    per_prompt = network.config.decoding_numbers(slots) * np.float32().nbytes
    fitting = bounds.CACHE_BYTES // per_prompt
    per_device = 2 ** max(fitting.bit_length() - 1, 0)
    if jax.default_backend() == "cpu":
        per_device = min(per_device, bounds.DECODED_ROWS_ON_CPU)
    return per_device * mesh.shape["data"]


class _Shape(NamedTuple):
    rows: int
    width: int  # Of the prompts. A causal network reads what has begun as more of them.
    room: int  # For what is still to be written.
    begun: int = 0  # The width of what an encoder-decoder has written.


class _Decoder(NamedTuple):
    placed: PlacedNetwork
    prompts: Sequence[Ids]
    eos_id: int
    settings: Decoding

    @property
    def work(self) -> int:
        """In multiplications, if outputs are as long as their prompts."""
        return sum(map(len, self.prompts)) * sum(self.placed.network.config.weights_per_token())

    def rows(self, slots: int) -> int:
        network, _, mesh = self.placed
        return min(self.settings.batch_size, most_rows(network, slots, mesh))

    def is_finished(self, output: Sequence[int]) -> bool:
        return len(output) >= self.settings.max_length or self.eos_id in output

    def by_shortcut(
        self,
        indices: list[int],
        rows: int,
        tried: Mapping[int, list[int]],
        drafts: Iterable[Sequence[Ids]],
    ) -> dict[int, list[int]]:
        """Outputs or their beginnings, in a way that would have suited the outputs in `tried`."""
        least = _SUITED_SHARE * len(tried)
        for draft in drafts:
            if sum(self._ended(draft[i]) == output for i, output in tried.items()) >= least:
                pairs = [(self.prompts[i], self._ended(draft[i])) for i in indices]
                return dict(zip(indices, drafting.confirmed(self.placed, pairs), strict=True))
        if sum(len(ids) <= len(self.prompts[i]) + _SPARE_ROOM for i, ids in tried.items()) >= least:
            outputs = self._in_little_room(indices, rows)
            return {index: ids for index, ids in outputs if self.is_finished(ids)}
        return {}

    def in_full_room(
        self, indices: list[int], rows: int, begun: Mapping[int, list[int]]
    ) -> Iterator[tuple[int, list[int]]]:
        """Whole outputs. Those that have `begun` go on from there."""
        lengths = [len(prompt) for prompt in self.prompts]
        ahead = max((len(begun.get(index, ())) for index in indices), default=0)
        if isinstance(self.placed.network, CausalNetwork):
            lengths += [lengths[index] + len(begun.get(index, ())) for index in indices]
            ahead = 0
        width, room = self._padded(max(lengths), _COARSE_STEP), self.settings.max_length
        rows = min(rows, self.rows(width + ahead + room))
        shape = _Shape(rows, width, room, rounded_up(ahead, _COARSE_STEP))
        return self._decode([(part, shape) for part in _cut(indices, rows)], begun)

    def _in_little_room(self, indices: list[int], rows: int) -> Iterator[tuple[int, list[int]]]:
        step, planned = _FINE_STEP if self.work > _WORTH_FINE_STEP else _MIDDLE_STEP, []
        # Rows are shared out evenly, lest the last batch be mostly filling.
        rows = min(rows, rounded_up(-(-len(indices) // len(_cut(indices, rows))), _MIDDLE_STEP))
        for part in _cut(indices, rows):
            width = self._padded(len(self.prompts[part[-1]]), step)
            room = min(width + _SPARE_ROOM, self.settings.max_length)
            planned.append((part, _Shape(rows, width, room)))
        return self._decode(planned, {})

    def _decode(
        self, planned: Sequence[tuple[list[int], _Shape]], begun: Mapping[int, list[int]]
    ) -> Iterator[tuple[int, list[int]]]:
        results = batching.fetched(self._start(part, shape, begun) for part, shape in planned)
        for (part, _), rows in zip(planned, results, strict=True):
            for index, row in zip(part, rows.tolist(), strict=False):
                output = begun.get(index, []) + row
                yield index, self._ended(output)[: len(output)]

    def _start(
        self, indices: list[int], shape: _Shape, begun: Mapping[int, list[int]]
    ) -> jax.Array:
        network, params, mesh = self.placed
        prompts, outputs = [self.prompts[i] for i in indices], [begun.get(i, []) for i in indices]
        batch = {"limits": np.array([self.settings.max_length - len(ids) for ids in outputs])}
        if shape.begun:
            padded = [[PADDING] * (shape.begun - len(ids)) + ids for ids in outputs]
            batch["begun"] = np.array(padded, np.int32)
        elif any(outputs):
            prompts = [[*prompt, *ids] for prompt, ids in zip(prompts, outputs, strict=True)]
        batch["inputs"], batch["input_mask"] = batches.pad(prompts, shape.width)
        filled = batches.fill_rows(batch, sharding.round_up(shape.rows, mesh))
        placed = sharding.place_batch(filled, mesh)
        return greedy_decode(network, params, **placed, eos_id=self.eos_id, max_length=shape.room)

    def _ended(self, ids: Ids) -> list[int]:
        """Up to its first end token, which it is given if it has none, or up to the limit."""
        ended = [*map(int, ids), self.eos_id]
        return ended[: min(ended.index(self.eos_id) + 1, self.settings.max_length)]

    def _padded(self, length: int, step: int) -> int:
        padded = rounded_up(length, step)
        return min(padded, self.placed.network.config.context or padded)


def _cut(indices: list[int], rows: int) -> list[list[int]]:
    return [indices[start : start + rows] for start in range(0, len(indices), rows)]
