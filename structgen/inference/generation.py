"""Text from a model: greedy decoding over any number of prompts.

A batch runs until its slowest row ends, and each step reads the whole cache. So prompts are sorted
by length and first get little more room than they take themselves. The few outputs that need more
are decoded again, together.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from structgen.inference.batching import next_power_of_two
from structgen.models.networks import Network, Params, greedy_decode
from structgen.settings.schema import Decoding
from structgen.tokens import batches
from structgen.training import sharding

# Prompts are padded to a multiple of one of these, so that few shapes are compiled.
_FINE_STEP, _COARSE_STEP = 2, 16
_SPARE_ROOM = 2
# A CPU gains nothing from more rows, and loses by the wider range of lengths in a batch.
_CPU_ROWS = 128
_CACHE_BYTES_PER_DEVICE = 2**32


def generate(
    network: Network,
    params: Params,
    prompts: Sequence[Sequence[int] | np.ndarray],
    eos_id: int,
    settings: Decoding,
    mesh: Mesh,
    limits: Sequence[int] | None = None,
) -> list[list[int]]:
    """The ids that follow each prompt, in the prompts' order, without the end token.

    `limits` holds each output to fewer tokens than `settings.max_length`.
    """
    allowed = np.full(len(prompts), settings.max_length) if limits is None else np.array(limits)
    decoder = _Decoder(network, params, prompts, allowed, eos_id, settings, mesh)
    waiting = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    outputs: dict[int, list[int]] = {}
    longest = len(prompts[waiting[-1]])
    rows = decoder.rows(2 * longest + _SPARE_ROOM)
    if len(prompts) > rows:
        outputs.update(decoder.in_little_room(waiting, rows))
        # Fewer rows, since few are left of a trained model's, and each now has a long cache.
        waiting, rows = [index for index in waiting if index not in outputs], -(-rows // 4)
    needed = min(next_power_of_two(len(prompts)), len(prompts) + -len(prompts) % _COARSE_STEP)
    rows = min(rows, needed, decoder.rows(longest + settings.max_length))
    outputs.update(decoder.in_full_room(waiting, rows))
    return [outputs[index] for index in range(len(prompts))]


def most_rows(network: Network, slots: int, mesh: Mesh) -> int:
    """The prompts to decode at once, so that what is kept of `slots` tokens stays within bounds."""
    per_prompt = network.config.decoding_numbers(slots) * np.float32().nbytes
    fitting = _CACHE_BYTES_PER_DEVICE // per_prompt
    per_device = 2 ** max(fitting.bit_length() - 1, 0)
    if jax.default_backend() == "cpu":
        per_device = min(per_device, _CPU_ROWS)
    return per_device * mesh.shape["data"]


@dataclasses.dataclass(frozen=True)
class _Decoder:
    network: Network
    params: Params
    prompts: Sequence[Sequence[int] | np.ndarray]
    limits: np.ndarray
    eos_id: int
    settings: Decoding
    mesh: Mesh

    def rows(self, slots: int) -> int:
        return min(self.settings.batch_size, most_rows(self.network, slots, self.mesh))

    def in_little_room(self, indices: list[int], rows: int) -> Iterator[tuple[int, list[int]]]:
        """The outputs that end in time."""
        for start in range(0, len(indices), rows):
            part = indices[start : start + rows]
            width = self._padded(len(self.prompts[part[-1]]), _FINE_STEP)
            room = min(width + _SPARE_ROOM, self.settings.max_length)
            for index, ids in self._decode(part, rows, width, room):
                if len(ids) < room or room >= self.limits[index]:
                    yield index, ids

    def in_full_room(self, indices: list[int], rows: int) -> Iterator[tuple[int, list[int]]]:
        width = self._padded(max(map(len, self.prompts)), _COARSE_STEP)
        for start in range(0, len(indices), rows):
            part = indices[start : start + rows]
            yield from self._decode(part, rows, width, self.settings.max_length)

    def _padded(self, length: int, step: int) -> int:
        padded = length + -length % step
        return min(padded, self.network.config.context or padded)

    def _decode(
        self, indices: list[int], rows: int, width: int, room: int
    ) -> Iterator[tuple[int, list[int]]]:
        inputs, mask = batches.pad([self.prompts[index] for index in indices], width)
        batch = {"inputs": inputs, "input_mask": mask, "limits": self.limits[indices]}
        filled = batches.fill_rows(batch, sharding.round_up(rows, self.mesh))
        placed = sharding.place_batch(filled, self.mesh)
        ids = greedy_decode(
            self.network, self.params, **placed, eos_id=self.eos_id, max_length=room
        )
        for index, row in zip(indices, sharding.fetch(ids), strict=False):
            yield index, row[row != self.eos_id].tolist()
