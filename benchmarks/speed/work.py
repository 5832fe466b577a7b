"""What an engine is given and what it gives back. It imports no framework."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

CHILDES = "childes/aochildes_approx.txt.xz"
WIKIPEDIA = "wikipedia/enwiki_10m.txt.xz"
GEN = "transformations/question_have.gen"
BLIMP = "babylm_eval/blimp_filtered"
DATA_FILES = {
    "pretrain": [CHILDES],
    "finetune": [CHILDES],
    "decode": [CHILDES, GEN],
    "blimp": [WIKIPEDIA, BLIMP],
    "gpt2": [WIKIPEDIA, CHILDES],
}
WITNESSED_SEQUENCES = 64


@dataclasses.dataclass(frozen=True)
class Work:
    kind: str  # The function of each engine that does it: train, decode or score.
    description: str
    model: str  # A Hugging Face folder, so that all engines start from the same weights.
    dtype: str
    on_gpu: bool
    unit: str
    flops_per_unit: float  # In products with weights, over real tokens alone.
    # To train: the settings, our own input pipeline, and its first batches padded to their longest.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    stream: Callable[[], Any] | None = None
    batches: list[dict[str, np.ndarray]] = dataclasses.field(default_factory=list)
    steps_per_turn: int = 1
    # To decode or score: token ids, and the length of each gold output.
    sequences: list[list[int]] = dataclasses.field(default_factory=list)
    gold_lengths: list[int] = dataclasses.field(default_factory=list)

    def steps(self, turn: int) -> range:
        """The same for every engine: a step that follows a pause is slower than the next ones."""
        last = turn * self.steps_per_turn
        return range(max(last + 1 - self.steps_per_turn, 0), last + 1)

    def shortest_first(self, turn: int) -> list[int]:
        """The sequences of a peer's turn. A few are enough to warm it up."""
        count = len(self.sequences) if turn else WITNESSED_SEQUENCES
        return sorted(range(count), key=lambda index: len(self.sequences[index]))


class Done(NamedTuple):
    units: int
    # Shows that the engines do the same work: the first loss, or a mean over the first sequences.
    witness: float | None
    input_seconds: float | None = None


# Does turn number N, and returns when the device has finished.
Turn = Callable[[int], Done]
