"""A run's batches on the devices, prepared a block of steps ahead."""

import concurrent.futures
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structgen.models.networks import Arrays
from structgen.tokens.batches import Batches
from structgen.training.trainer import Trainer

# Making and placing a block takes some 60 bytes for each of its tokens.
_BLOCK_TOKENS = 2**21


class Block(NamedTuple):
    steps: range
    tokens: dict[int, int]  # By step.
    shapes: dict[int, int]  # By step: which of `placed` holds its batch.
    placed: list[Arrays]

    def dispatches(self, steps: range) -> Iterator[tuple[Arrays, range]]:
        """Cuts some of its steps wherever the shape of their batches changes."""
        for shape, alike in itertools.groupby(steps, self.shapes.__getitem__):
            part = list(alike)
            yield self.placed[shape], range(part[0], part[-1] + 1)


def blocks(trainer: Trainer, batches: Batches, steps: range) -> Iterator[Block]:
    """A thread prepares the next block, since a dispatch may not return until its work is done."""
    fitting = max(_BLOCK_TOKENS // batches.room(), trainer.steps_per_dispatch)
    length = min(fitting, trainer.steps_per_block)

    def prepare(start: int) -> Block:
        of_block = range(start, min(start + length, steps.stop))
        stacks = list(batches.stacks(np.array(of_block), trainer.own_rows))
        tokens = dict(zip(of_block, batches.count_tokens(np.array(of_block)).tolist(), strict=True))
        shapes = {step: at for at, stack in enumerate(stacks) for step in stack.steps.tolist()}
        return Block(of_block, tokens, shapes, [trainer.place(stack, length) for stack in stacks])

    with concurrent.futures.ThreadPoolExecutor(1, "batches") as thread:
        begun = (thread.submit(prepare, start) for start in steps[::length])
        ahead = next(begun, None)
        while current := ahead:
            ahead = next(begun, None)
            yield current.result()
