"""The folder that holds everything about one run. It needs no outside file, so it can be moved."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
from etils import epath

from structgen import files, hosts
from structgen.errors import InputError
from structgen.records import RunRecord, describe_changes
from structgen.training.ownership import owning

FORMAT_VERSION = 1

_PACKAGES = (
    "structgen",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "numpy",
    "sentencepiece",
    "tokenizers",
)


class RunFolder:
    def __init__(self, path: files.PathLike) -> None:
        self.path = epath.Path(path)
        self.record_file = self.path / "run.json"
        self.gin_file = self.path / "config.gin"
        self.metrics_file = self.path / "metrics.jsonl"
        self.results_file = self.path / "results.json"
        self.vocabulary = self.path / "vocabulary"
        self.checkpoints = self.path / "checkpoints"
        self.predictions = self.path / "predictions"
        self.tensorboard = self.path / "tensorboard"
        self.confirm_ownership: Callable[[], None] = lambda: None

    def exists(self) -> bool:
        return self.record_file.is_file()

    def record(self) -> RunRecord:
        return RunRecord.from_json(files.read_record(self.record_file, FORMAT_VERSION))

    def begun_with(self) -> list[str] | None:
        """The names of the data in its record, if it has begun."""
        return list(self.record().data) if self.exists() else None

    def is_finished(self) -> bool:
        results = self.results_file
        return results.is_file() and files.read_record(results, FORMAT_VERSION)["finished"]

    def check(self, **fields: Any) -> None:
        """Refuses a folder that holds anything but a run whose record agrees with `fields`."""
        if not self.exists():
            if self.path.is_file() or files.contents(self.path):
                raise InputError(f"{self.path}: exists and is not a run. Choose a new --out.")
            return
        stored = self.record()
        if changes := describe_changes(stored, dataclasses.replace(stored, **fields)):
            raise InputError(
                f"{self.path}: holds a different run: {changes}."
                " Repeat its command to resume it, or choose a new --out."
            )

    @contextlib.contextmanager
    def claimed(self, record: RunRecord) -> Iterator[None]:
        """Starts the run of `record`, or rejoins it."""
        self.check(**vars(record))
        hosts.wait_for_all("checked")
        with contextlib.ExitStack() as stack:
            if hosts.is_primary():
                self.confirm_ownership = stack.enter_context(owning(files.make_folder(self.path)))
                self._enter(record)
            hosts.wait_for_all("claimed")
            if not self.exists():
                raise InputError(f"{self.path}: only the first host sees it. Use shared storage.")
            # This also shows that all hosts have the same data and settings.
            self.check(**vars(record))
            yield

    def _enter(self, record: RunRecord) -> None:
        self.check(**vars(record))
        # What is stored stays as it is: it may have keys that only a later release knows.
        stored = (
            files.read_record(self.record_file, FORMAT_VERSION)
            if self.exists()
            else record.to_json()
        )
        if (environment := _environment()) not in (known := stored["environments"]):
            self.write_record(self.record_file, stored | {"environments": [*known, environment]})

    def write_text(self, path: epath.Path, text: str) -> None:
        if hosts.is_primary():
            self.confirm_ownership()
            files.write_text(path, text)

    def write_record(self, path: epath.Path, record: Mapping[str, Any]) -> None:
        if hosts.is_primary():
            self.confirm_ownership()
            files.write_record(path, record, FORMAT_VERSION)


def _environment() -> dict[str, Any]:
    return {
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "hosts": jax.process_count(),
        "python": platform.python_version(),
        "packages": {name: importlib.metadata.version(name) for name in _PACKAGES},
    }
