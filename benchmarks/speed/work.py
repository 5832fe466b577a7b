"""What an engine is given and what it gives back. It imports no framework."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

CHILDES = "childes/aochildes_approx.txt.xz"
WIKIPEDIA = "wikipedia/enwiki_10m.txt.xz"
QUESTIONS = {split: f"transformations/question_have.{split}" for split in ("test", "gen")}
BLIMP = "babylm_eval/blimp_filtered"
DATA_FILES = {
    "pretrain": [CHILDES],
    "finetune": [CHILDES],
    "decode": [CHILDES, *QUESTIONS.values()],
    "blimp": [WIKIPEDIA, BLIMP],
    "gpt2": [WIKIPEDIA, CHILDES],
    "small-gpt2": [CHILDES],
    "pll-word": [WIKIPEDIA, BLIMP],
    "further-call": [WIKIPEDIA, BLIMP],
}


class Part(NamedTuple):
    """The items of one turn."""

    texts: list[str]
    data: str = ""  # The file or folder from which `structgen evaluate` reads them.


@dataclasses.dataclass(frozen=True)
class Work:
    kind: str  # The function of each engine that does it: train, decode, score or surprisal.
    description: str
    model: str  # A Hugging Face folder, so that all engines start from the same weights.
    dtype: str
    on_gpu: bool
    unit: str
    turns: int  # Those that are timed. Turn 0 comes before them, and warms up.
    # To train: the settings, our own input pipeline, and its first batches padded to their longest.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    stream: Callable[[], Any] | None = None
    batches: list[dict[str, np.ndarray]] = dataclasses.field(default_factory=list)
    steps_per_turn: int = 1
    flops_per_step: float | None = None  # In products with weights, over real tokens alone.
    # For the other kinds.
    parts: list[Part] = dataclasses.field(default_factory=list)

    def steps(self, turn: int) -> range:
        """The same for every engine: a step that follows a pause is slower than the next ones."""
        last = turn * self.steps_per_turn
        return range(max(last + 1 - self.steps_per_turn, 0), last + 1)


class Done(NamedTuple):
    units: int
    # Shows that the engines do the same work: the first loss, or each text's score or output.
    witness: Sequence[float] | Sequence[str] | None = None
    arrangement: str = ""  # What a peer has found to be its fastest.


# Does turn number N, and returns when the device has finished.
Turn = Callable[[int], Done]
