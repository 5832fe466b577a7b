"""An experiment's plan and failures as its folder has them, and what they mean for each stage."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic
from etils import epath

from structgen import upgrades
from structgen.conditions import Condition
from structgen.contrasts import ContrastSpec
from structgen.errors import InputError

PLAN, RECEIPTS, FAILURES = "experiment.json", "stages", "failures"
DOWNSTREAM = "downstream.csv"  # The copy of a user's table of scores.

Scale = Literal["full", "smoke", "custom"]


class Stored(pydantic.BaseModel, frozen=True):
    format: ClassVar[upgrades.Format] = upgrades.RECEIPT

    @classmethod
    def read(cls, path: epath.Path) -> Self:
        try:
            return cls.model_validate(cls.format.read(path))
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise InputError(f"{path}: {place}: {fault['msg']}. Restore the file.") from None

    def write(self, path: epath.Path) -> None:
        self.format.write(path, self.model_dump())


class Shortfall(NamedTuple):
    """A corpus that is far smaller than the paper's, as an experiment's plan says."""

    corpus: str
    words: int
    expected_words: int


class PlannedStage(pydantic.BaseModel, frozen=True):
    kind: str
    name: str
    needs: list[str] = []
    labels: dict[str, Any] = {}
    corpora: list[str] | None = None  # Those that it was pre-trained on, if the plan says.
    control: str | None = None
    condition: Condition | None = None
    missing: str | None = None  # Why it cannot run.
    undersized: list[Annotated[Shortfall, pydantic.PlainSerializer(Shortfall._asdict)]] = []
    flops: int = 0
    fingerprint: str | None = None  # Unknown while it lacks data.


class PlanRecord(Stored, frozen=True):
    """The plan of the latest command, as far as its results need it."""

    format = upgrades.EXPERIMENT

    experiment: str
    settings: dict[str, Any] = {}  # As they were resolved, in their groups.
    scale: Scale = "custom"
    notes: list[str] = []
    layout: str = "general"
    contrasts: list[ContrastSpec] = []  # Those that the plan declares for the report.
    stages: list[PlannedStage] = []  # Each after those that it needs.


class Failure(Stored, frozen=True):
    stage: str
    type: str  # The name of the error's class.
    error: str


class Setback(NamedTuple):
    """Why a stage that is not done will not simply run in its turn."""

    status: Literal["missing", "failed", "skipped"]
    reason: str
    failure: Failure | None = None  # Its own.


def setbacks(unfinished: Iterable[PlannedStage], home: epath.Path) -> dict[str, Setback]:
    """By name, for those that lack their data, have failed, or need one that has."""
    by_stage: dict[str, Setback] = {}
    for stage in unfinished:
        if stage.missing:
            by_stage[stage.name] = Setback("missing", stage.missing)
        elif failure := failure_of(home, stage.name):
            by_stage[stage.name] = Setback("failed", failure.error, failure)
        elif need := next((need for need in stage.needs if need in by_stage), None):
            cause = by_stage[need]
            reason = cause.reason if cause.status == "skipped" else f"needs {need}: {cause.reason}"
            by_stage[stage.name] = Setback("skipped", reason)
    return by_stage


def failure_of(home: epath.Path, name: str) -> Failure | None:
    return Failure.read(path) if (path := file_of(home / FAILURES, name)).is_file() else None


def file_of(shelf: epath.Path, stage: str, suffix: str = ".json") -> epath.Path:
    """Receipts, failures and locks each have one flat folder."""
    return shelf / (stage.replace("/", "--") + suffix)
