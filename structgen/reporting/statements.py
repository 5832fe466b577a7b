"""What a report and `compare` state, as the page, the terminal and JSON get it."""

from typing import Self

import pydantic

from structgen.contrasts import Label

_Level = Label | bool  # Or True would become 1.


class NamedDifference(pydantic.BaseModel, frozen=True):
    setting: str
    title: str
    values: tuple[str, str]


class Evidence(pydantic.BaseModel, frozen=True):
    """A difference between two conditions, and its test. Without a test, most of it is None."""

    metric: str
    difference: float | None
    interval: tuple[float, float] | None = None
    confidence: float | None = None
    test: str | None = None
    p: float | None = None  # Corrected for `comparisons`, as is the interval.
    p_uncorrected: float | None = None
    comparisons: int
    n: tuple[int, int]
    seeds_needed: int | None = None
    differences: list[NamedDifference]

    def with_pairs_reversed(self) -> Self:
        """The difference keeps its sign."""
        differences = [d.model_copy(update={"values": d.values[::-1]}) for d in self.differences]
        return self.model_copy(update={"n": self.n[::-1], "differences": differences})


class ComparedPair(Evidence, frozen=True):
    """The two conditions of a finding. Every pair lists the lower one first."""

    conditions: tuple[str, str]
    units: tuple[str, str]


class ContrastRow(Evidence, frozen=True):
    """A value minus its baseline. Every pair lists the value first."""

    suite: str  # Or task.
    value: _Level
    baseline: _Level
    within: dict[str, _Level]
    means: tuple[float, float]
    steps: tuple[tuple[int, ...], tuple[int, ...]]  # The checkpoints that each mean is over.
    unit: str
    exceeds_spread: bool | None
    marks: list[str]
    remarks: list[str]  # What else differs, or what a test lacks.


class ContrastTable(pydantic.BaseModel, frozen=True):
    by: str
    baseline: _Level
    correction: str
    contrasts: list[ContrastRow]
    unmatched: list[str]


class Spread(pydantic.BaseModel, frozen=True):
    mean: float
    sd: float | None
    seeds: list[float]
    shown: str


class Condition(pydantic.BaseModel, frozen=True):
    name: str
    labels: dict[str, pydantic.JsonValue]
    runs: int
    marks: list[str]
    scores: dict[str, Spread]  # By the measure's title.


class Answer(pydantic.BaseModel, frozen=True):
    name: str  # Of the condition.
    output: str
    rule: str | None
    verdict: str
    fronted: str | None
    deleted: str | None


class Answers(pydantic.BaseModel, frozen=True):
    """Each condition's output for one sentence."""

    split: str
    input: str
    hierarchical: str
    linear: str | None
    outputs: list[Answer]


class Finding(pydantic.BaseModel, frozen=True):
    experiment: str
    scale: str
    subject: str
    declared: bool  # Whether the plan named its contrast.
    cautions: list[str]
    sentence: str
    details: str  # A paragraph on each line.
    exceeds_spread: bool | None
    comparison: ComparedPair | None
    basis: str
    conditions: list[Condition]
    columns: dict[str, str]  # The titles of the scores that a narrow table needs, with their heads.
    answers: Answers | None
