"""The records by which an experiment is resumed and repeated."""

from typing import Any, TypedDict

import pydantic

from structgen.eval.stored.plan_records import PlanRecord, Stored
from structgen.experiments.pinning.manifest import Manifest, StoredInput


class ExperimentRecord(PlanRecord, frozen=True):
    """All of `experiment.json`."""

    corpora: list[str]
    replaced: list[str] | None = None
    unused_settings: list[str] = pydantic.Field([], exclude=True)  # Only a dry run needs them.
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


class Deciding(TypedDict):
    """All that decides a stage's output. The receipts of later stages hold its digest."""

    settings: dict[str, dict[str, Any]]  # Those of gin, by section.
    input: dict[str, Any]  # The rest of its spec, with a fingerprint for each source.


class Receipt(Stored, frozen=True):
    """What a stage was begun with."""

    stage: str
    done: bool
    settings: dict[str, dict[str, Any]]
    input: dict[str, Any]

    @property
    def deciding(self) -> Deciding:
        return Deciding(settings=self.settings, input=self.input)
