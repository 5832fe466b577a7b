"""What a finished run's results.json says, as a type."""

from collections.abc import Mapping
from typing import Any, Self

import pydantic

from structgen.eval.scores import Score, of_run
from structgen.records import RunRecord

_OF_TRAINING = ("examples", "training_set", "tokens", "corpora")


class Overlap(pydantic.BaseModel, frozen=True):
    """Of a held-out text's long lines, those that were also trained on."""

    repeated: int
    long_lines: int


class CorpusUse(pydantic.BaseModel, frozen=True):
    name: str
    passes: float


class Writing(pydantic.BaseModel, frozen=True):
    notes: list[str] = []


class RunResults(pydantic.BaseModel, frozen=True):
    """Its scores, and what is needed to read them. A kind of run has only some of the fields."""

    scores: list[Score] = []
    caveats: list[str] = []
    data_name: str | None = None  # Of the user's data, or of another edition of a suite.
    partial: bool = False

    # Of a task, by split.
    examples: dict[str, int] = {}  # Those that a fine-tuning scored.
    left_out: dict[str, int] = {}  # Those that are in no share.
    withheld: dict[str, list[str]] = {}
    contaminated: dict[str, int] = {}
    scoring_version: int | None = None  # Of the rule by which its outputs were judged.
    copies_count: bool = False
    training_set: dict[str, Any] = {}

    # Of a suite.
    subtasks: dict[str, object] = {}
    missing: list[str] = []
    limited: list[str] = []
    standard_size: bool | None = None
    interval: tuple[float, float] | None = None  # Of its main score, over its items.
    one_answer: list[str] = []
    unequal_lengths: float = 0.0  # Of a preference's items, those with a shorter output.
    writing: Writing = Writing()

    # Of pre-training.
    tokens: int = 0
    corpora: list[CorpusUse] = []
    held_out_overlap: list[Overlap] = []

    @classmethod
    def of(cls, record: RunRecord, stored: Mapping[str, Any]) -> Self:
        """A user's evaluator may mean something else by the name of a field of training."""
        ignored = _OF_TRAINING if record.kind == "evaluate" else ()
        fields = {key: stored[key] for key in stored if key not in ignored}
        return cls.model_validate(fields | {"scores": list(of_run(record, stored))})
