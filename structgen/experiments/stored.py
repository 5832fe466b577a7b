"""The records by which an experiment is resumed and repeated."""

import fcntl
from typing import Any, TypedDict

import pydantic
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval.stored.plan_records import (
    PLAN,
    RECEIPTS,
    Failure,
    PlanRecord,
    Stored,
    failure_of,
    file_of,
)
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


class ExperimentFolder:
    """Reads those records. It needs no plan, and so none of the code that makes or runs one."""

    def __init__(self, folder: files.PathLike) -> None:
        self.folder = epath.Path(folder)
        self._record = self.folder / PLAN

    def exists(self) -> bool:
        return self._record.is_file()

    def record(self) -> ExperimentRecord:
        if not self.exists():
            raise InputError(f"{self.folder}: is not an experiment. Name the --out of `run`.")
        return ExperimentRecord.read(self._record)

    def receipts(self) -> list[Receipt]:
        return list(map(Receipt.read, files.contents(self.folder / RECEIPTS)))

    def receipt(self, name: str) -> Receipt | None:
        return (
            Receipt.read(path)
            if (path := file_of(self.folder / RECEIPTS, name)).is_file()
            else None
        )

    def failure(self, name: str) -> Failure | None:
        return failure_of(self.folder, name)

    def is_taken(self, name: str) -> bool:
        """Whether a process has its turn. In a bucket, whether one has begun and not failed."""
        if files.is_remote(self.folder):
            return bool(self.receipt(name)) and not self.failure(name)
        # Unlike `filelock`, this needs no right to write.
        try:
            with open(self._lock_file(name)) as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            is_soft = bool(files.stale_lock_advice(self._lock_file(name)))
            return is_soft or isinstance(error, BlockingIOError)
        return False

    def _lock_file(self, name: str) -> epath.Path:
        return file_of(self.folder / ".locks", name, suffix="")
