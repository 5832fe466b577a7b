"""The folder that holds everything about one run. It needs no outside file, so it can be moved."""

import contextlib
import dataclasses
import importlib.metadata
import logging
import os
import platform
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import filelock
from etils import epath, epy

from structgen import families, files, hosts, upgrades
from structgen.checksums import Checksums
from structgen.errors import DamageError, InputError, TrainingError
from structgen.families.ngram import NGram
from structgen.records import RunRecord, describe_changes
from structgen.tokens.vocabulary import IdVocabulary, Vocabulary
from structgen.training import metrics, supervision
from structgen.upgrades import Conventions
from structgen.version import VERSION

with epy.lazy_imports():
    import jax

    from structgen.training import sharding

logger = logging.getLogger(__name__)

_PACKAGES = (
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "numpy",
    "sentencepiece",
    "tokenizers",
)
# The compilers' options. They decide a run's rounding, and on a GPU whether it can be repeated.
_COMPILER_VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")


class BusyError(InputError):
    """Another process is writing the run."""


class TakenOverError(TrainingError):
    """A newer job is writing the run."""


class RunFolder:
    def __init__(self, path: files.PathLike) -> None:
        self.path = epath.Path(path)
        self.record_file = self.path / "run.json"
        self.gin_file = self.path / "config.gin"
        self.metrics_file = self.path / metrics.FILE
        self.results_file = self.path / "results.json"
        self.vocabulary = self.path / "vocabulary"
        self.checkpoints = self.path / "checkpoints"
        self.predictions = self.path / "predictions"
        self.measures = self.path / "measures"
        self.tensorboard = self.path / "tensorboard"
        self._checksums = Checksums(self.path)
        self._owner_file, self._token = self.path / ".owner", ""

    def exists(self) -> bool:
        return self.record_file.is_file()

    def record(self) -> RunRecord:
        return RunRecord.from_json(self.stored_record())

    def stored_record(self) -> dict[str, Any]:
        """The record as JSON, with any keys that only a later release knows."""
        return upgrades.RUN.read(self.record_file)

    def fellow_records(self) -> Iterator[RunRecord]:
        """Those of the experiment that it is a stage of, with which it will be compared."""
        # A stage lies in the experiment's folder, or in the folder there for its kind.
        homes = (self.path.parent, self.path.parent.parent)
        for home in (home for home in homes if (home / "experiment.json").is_file()):
            for depth in ("*", "*/*"):
                for path in sorted(home.glob(f"{depth}/{self.record_file.name}")):
                    with contextlib.suppress(DamageError):  # That stage will say so itself.
                        yield RunFolder(path.parent).record()

    def begun_with(self) -> list[str] | None:
        """The names of the data in its record, if it has begun."""
        return list(self.record().data) if self.exists() else None

    def is_finished(self) -> bool:
        # An evaluation writes its results only at the end.
        return self.results_file.is_file() and self.results().get("finished", True)

    def results(self) -> dict[str, Any]:
        return upgrades.RESULTS.read(self.results_file)

    def how_to_get_weights(self) -> str:
        """The remedy for a run that has no checkpoint."""
        experiment = self._experiment()
        if not self.is_finished():
            command = (
                f"the command of the experiment in {experiment}" if experiment else "its command"
            )
            return f"Repeat {command} to train it."
        if experiment is None:
            return "Delete its results.json, then repeat its command to train it again."
        record = self.record()
        group = "finetune"
        if record.kind == "pretrain":
            architecture = families.from_record(record.architecture)
            group = architecture.recipe(record.vocabulary["kind"] == IdVocabulary.kind)
        return (
            f"Repeat the command of the experiment in {experiment} with --set"
            f" {group}.keep_checkpoints=1. It trains the runs that lack their weights again."
        )

    def _experiment(self) -> epath.Path | None:
        """The folder of the experiment that has made this run, if one has."""
        path = files.absolute(self.path)
        for home in path.parents[:2]:
            receipt = "--".join(path.relative_to(home).parts)
            if (home / "stages" / f"{receipt}.json").is_file():
                return home
        return None

    def holds(self, path: epath.Path) -> bool:
        """Whether a file that the run can write again is there, and whole. Damage is named."""
        if not path.is_file():
            return False
        finding = self._checksums.damage(path)
        try:
            if path.suffix == ".json":
                upgrades.RESULTS.read(path)
        except DamageError as error:
            finding = error.finding
        if finding:
            logger.warning(f"{finding}. Making it again.")
        return not finding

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
    def claimed(self, record: RunRecord, vocabulary: Vocabulary | None = None) -> Iterator[None]:
        """Starts the run of `record`, or rejoins it. A run that trains gives its `vocabulary`."""
        supervision.current().announce_ready(record, vocabulary)
        self.check(**vars(record))
        if not self.exists():  # Devices that cannot start must leave no folder behind.
            environment(record.architecture.get("family"))
        hosts.wait_for_all("checked")
        with contextlib.ExitStack() as stack:
            if hosts.is_primary():
                self._own(stack)
                self._enter(record)
            hosts.wait_for_all("claimed")
            if not self.exists():
                raise InputError(f"{self.path}: only the first host sees it. Use shared storage.")
            # This also shows that all hosts have the same data and settings.
            self.check(**vars(record))
            yield

    def _own(self, stack: contextlib.ExitStack) -> None:
        """Keeps two jobs from writing one run.

        On a file system, the first job holds a lock that ends with its process. A bucket has no
        locks, and a preempted job could release none, so there the newest job wins.
        """
        if files.is_remote(files.make_folder(self.path)):
            self._token = uuid.uuid4().hex
            self._owner_file.write_text(self._token)
            return
        lock_file = self.path / ".lock"
        try:
            stack.enter_context(filelock.FileLock(lock_file, timeout=0))
        except filelock.Timeout:
            raise BusyError(
                f"{self.path}: another process is writing this run. Wait for it, or stop it."
                + files.stale_lock_advice(lock_file)
            ) from None

    def confirm_ownership(self) -> None:
        """Precedes writing, so that a job stops once a newer one has taken over."""
        if self._token and self._owner_file.read_text() != self._token:
            raise TakenOverError(
                f"{self.path}: a newer job has taken over this run, so this one stops."
            )

    def _enter(self, record: RunRecord) -> None:
        self.check(**vars(record))
        if not self.holds(self.results_file):
            self.results_file.unlink(missing_ok=True)
        if not self.exists():
            present = environment(record.architecture.get("family"))
            self._store(record.to_json() | {"environments": [present]})
        elif not self.is_finished():
            self.add_environment()

    def add_environment(self) -> None:
        """Notes that this machine and these packages do some of the run's work."""
        stored = self.stored_record()
        present = environment(self.record().architecture.get("family"))
        if present not in stored["environments"]:
            self._store(stored | {"environments": [*stored["environments"], present]})

    def _store(self, record: Mapping[str, Any]) -> None:
        self.write_record(self.record_file, record, upgrades.RUN)

    def write_text(self, path: epath.Path, text: str) -> None:
        if hosts.is_primary():
            self.confirm_ownership()
            files.write_text(path, text)
            self._checksums.record(path)

    def write_record(
        self,
        path: epath.Path,
        record: Mapping[str, Any],
        format: upgrades.Format = upgrades.RESULTS,
    ) -> None:
        if hosts.is_primary():
            self.confirm_ownership()
            format.write(path, supervision.current().with_originals(record))


def conventions_of(run: RunFolder | None) -> Conventions:
    """Those that `run` began with, or else today's."""
    return run.record().conventions if run and run.exists() else Conventions()


def environment(family: str | None = None) -> dict[str, Any]:
    """Where a model of `family` runs. An n-gram model needs no devices, and starts none."""
    devices = {"device": "cpu", "devices": 1, "hosts": 1}
    if family != NGram.family:
        sharding.start_devices()
        kind = jax.devices()[0].device_kind
        devices = {"device": kind, "devices": jax.device_count(), "hosts": jax.process_count()}
    packages = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return devices | {
        "python": platform.python_version(),
        "packages": {"structgen": VERSION, **packages},
        "variables": {name: os.environ[name] for name in _COMPILER_VARIABLES if name in os.environ},
    }
