"""The records in an experiment's folder, as types."""

from typing import Any, ClassVar, Self

import pydantic
from etils import epath

from structgen import upgrades
from structgen.contrasts import ContrastSpec
from structgen.errors import InputError
from structgen.experiments.pinning.manifest import Manifest, StoredInput


class _Stored(pydantic.BaseModel, frozen=True):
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


class PlannedStage(pydantic.BaseModel, frozen=True, extra="allow"):
    """Its labels and whatever else only the report reads are passed on as they are."""

    kind: str
    name: str
    needs: list[str]
    missing: str | None  # Why it cannot run.
    flops: int = 0
    fingerprint: str | None = None  # Unknown while it lacks data.


class ExperimentRecord(_Stored, frozen=True):
    """`experiment.json`: the plan of the latest command."""

    format = upgrades.EXPERIMENT

    experiment: str
    settings: dict[str, Any]  # As they were resolved, in their groups.
    corpora: list[str]
    scale: str  # full, smoke or custom.
    notes: list[str]
    replaced: list[str] | None = None
    layout: str
    contrasts: list[ContrastSpec] = []  # Those that the plan declares for the report.
    stages: list[PlannedStage]
    manifest: Manifest | None = None  # None if an earlier release made the folder.

    @property
    def title(self) -> str:
        smoke = " at smoke scale" if self.scale == "smoke" else ""
        return f"the experiment {self.experiment}{smoke}"

    @property
    def inputs(self) -> tuple[StoredInput, ...]:
        return self.manifest.inputs if self.manifest else ()

    @property
    def fingerprints(self) -> dict[str, str | None]:
        return {stage.name: stage.fingerprint for stage in self.stages}


class Receipt(_Stored, frozen=True):
    """What a stage was begun with. `settings` and `input` are those of `Stage.deciding`."""

    stage: str
    done: bool
    settings: dict[str, dict[str, Any]]
    input: dict[str, Any]

    @property
    def deciding(self) -> dict[str, Any]:
        return {"settings": self.settings, "input": self.input}


class Failure(_Stored, frozen=True):
    stage: str
    type: str  # The name of the error's class.
    error: str
