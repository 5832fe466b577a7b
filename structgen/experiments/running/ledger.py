"""An experiment's folder: what was planned, what each stage was run with, and what failed."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from etils import epath

from structgen import files, upgrades
from structgen.checksums import Checksums
from structgen.errors import InputError
from structgen.eval.stored.plan_records import FAILURES, RECEIPTS, Failure, file_of
from structgen.experiments.pinning import pins
from structgen.experiments.plan import Earlier, Stage, as_record
from structgen.experiments.stored import Deciding, ExperimentFolder, ExperimentRecord, Receipt
from structgen.ngrams import storage
from structgen.records import describe_changes
from structgen.settings.schema import Precision, Training
from structgen.specs import NGramSpec
from structgen.training import checkpoints, precision
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


class Ledger(ExperimentFolder):
    def __init__(self, folder: files.PathLike) -> None:
        super().__init__(folder)
        self.checksums = Checksums(self.folder)
        self._spelled: dict[tuple[str, Precision | None], Deciding] = {}
        self._precision_file = self.folder / "precision.json"
        self._precision: Precision | None = None

    def check(self, record: ExperimentRecord) -> None:
        """Refuses a folder that holds anything but the experiment of `record`."""
        if self.folder.is_file() or (files.contents(self.folder) and not self.exists()):
            raise InputError(f"{self.folder}: exists and is not an experiment. Choose a new --out.")
        if not self.has_begun():  # Until then, any mistake can be corrected.
            return
        earlier = self.record()
        if earlier.title != record.title:
            raise InputError(
                f"{self.folder}: holds {earlier.title}, not {record.title}. Choose a new --out."
            )
        dropped = sorted(earlier.fingerprints.keys() - record.fingerprints.keys())
        if left := [name for name in dropped if RunFolder(self.folder / name).exists()]:
            logger.warning(
                f"{len(left):,} earlier runs, such as {left[0]}, are not in this plan. They are"
                " kept, and the report shows them apart."
            )

    def has_begun(self) -> bool:
        names = {entry.name for entry in files.contents(self.folder)}
        return not names <= {self._record.name, pins.FOLDER}

    def changes(self, stage: Stage) -> str:
        """How `stage` differs from the one that made its output. Empty if it does not."""
        receipt = self.receipt(stage.name)
        if receipt is None or not self._has_output(stage):
            return ""
        known = self._deciding(stage)
        if stage.missing:  # It will not run, but the report would still show it under this plan.
            known = Deciding(settings=known["settings"], input=receipt.input)
        return _changes(receipt, known)

    def planned_otherwise(self, stages: Sequence[Stage]) -> list[Stage]:
        """Those that the folder's latest plan gives other settings or data."""
        fingerprints = self.record().fingerprints if self.exists() else {}
        known = (stage for stage in stages if fingerprints.get(stage.name) and not stage.missing)
        return [stage for stage in known if fingerprints[stage.name] != stage.fingerprint]

    def lost_steps(self, run: Stage) -> set[int]:
        """The checkpoints that it should keep once it is done, and does not have."""
        if isinstance(run.spec, NGramSpec):
            return set()
        wanted = set(run.scheduled_steps) if run.kept_steps is None else run.kept_steps
        return wanted - set(checkpoints.saved_steps(RunFolder(self.folder / run.name).checkpoints))

    def earlier(self) -> Earlier:
        """What the folder holds, for a plan that goes on from there."""
        if not self.exists():
            return Earlier(self.folder, None, {})
        record = self.record()  # A later format is refused here, before anything is planned.
        begun = [r for r in self.receipts() if r.done or (self.folder / r.stage).exists()]
        inputs = {receipt.stage: receipt.input for receipt in begun}
        return Earlier(self.folder, record if begun else None, inputs)

    def lost_files(self) -> str:
        """For an error: a line for each input that is gone, and that the experiment has kept."""
        lines = (
            f"\n{stored.path} is gone. You can restore it from {self.folder / stored.copy}."
            for stored in (self.record().inputs if self.exists() else ())
            if stored.copy and not epath.Path(stored.path).exists()
        )
        return "".join(dict.fromkeys(lines))

    def open(self, record: ExperimentRecord) -> None:
        record.write(self._record)

    def adopt_precision(self, dtype: Precision) -> None:
        """Unless the folder has one already."""
        if self.precision() is None:
            upgrades.RECEIPT.write(self._precision_file, {"dtype": dtype})

    def precision(self) -> Precision | None:
        """Of all the runs whose settings choose none, once a machine has begun to train."""
        if self._precision is None and self._precision_file.is_file():
            self._precision = upgrades.RECEIPT.read(self._precision_file)["dtype"]
        return self._precision

    def settle_precision(self, stage: Stage) -> None:
        """Precedes a stage, on its devices. The first to train decides, so that runs compare."""
        if not (stage.settings and Training in stage.settings):
            return
        if self.precision() is None:
            with self.turn("precision"):
                # Training that has begun without this record is an earlier release's.
                has_begun = any("Training" in receipt.settings for receipt in self.receipts())
                self.adopt_precision(Training.dtype if has_begun else precision.of_devices())
        if stage.settings.is_precision_open:
            precision.note_if_foreign(self.folder, self.precision() or Training.dtype)

    def in_its_precision(self, stage: Stage) -> Stage:
        dtype = self.precision()
        return stage.with_default_precision(dtype) if dtype else stage

    def is_done(self, stage: Stage) -> bool:
        """Reads no weights."""
        receipt = None if stage.missing else self.receipt(stage.name)
        if not (receipt and receipt.done) or _changes(receipt, self._deciding(stage)):
            return False
        if stage.must_keep_checkpoints and self.lost_steps(stage):
            return False
        out = self.folder / stage.name
        return RunFolder(out).results_file.is_file() if stage.is_run else self._has_output(stage)

    def begin(self, stage: Stage) -> None:
        # A job that waited in a queue may find that another command has come first.
        if self.changes(stage) or self.planned_otherwise([stage]):
            raise InputError(
                f"A later command has given {stage.name} other settings or data, so this one leaves"
                " it alone. Repeat the later command to go on."
            )
        self._write_receipt(stage, done=False)

    def succeed(self, stage: Stage) -> None:
        if not stage.is_run:
            self.checksums.record(self.folder / stage.name)
        self._write_receipt(stage, done=True)
        self.forget_failure(stage.name)

    def forget_failure(self, name: str) -> None:
        file_of(self.folder / FAILURES, name).unlink(missing_ok=True)

    def fail(self, name: str, error: Exception) -> None:
        kind = InputError if isinstance(error, InputError) else type(error)
        failure = Failure(stage=name, type=kind.__name__, error=str(error))
        failure.write(file_of(self.folder / FAILURES, name))

    def reopen_damaged(self, stages: Sequence[Stage]) -> None:
        """A stage is done no longer if what it made is damaged, and another has yet to read it."""
        wanted: set[Stage] = set()
        for stage in reversed(stages):
            if stage in wanted and self.is_done(stage):
                with self.turn(stage.name):
                    self._reopen_if_damaged(stage)
            if not self.is_done(stage):
                wanted.update(stage.needs)

    def _reopen_if_damaged(self, stage: Stage) -> None:
        out = self.folder / stage.name
        if isinstance(stage.spec, NGramSpec):
            damage = storage.damage(out)
        elif stage.is_run:
            last = stage.scheduled_steps[-1]
            damage = checkpoints.damage(RunFolder(out).checkpoints, last, weights_only=True)
        else:
            damage = self.checksums.damage(out)
        if damage:
            logger.warning(f"{damage}. Making {stage.name} again.")
            self.begin(stage)
            if not stage.is_run:  # A run steps back by itself.
                self.checksums.remove(out)

    @contextlib.contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Waits for any other process that is making `name`. A bucket has no locks."""
        with contextlib.ExitStack() as stack:
            if not files.is_remote(self.folder):
                files.make_folder(self._lock_file(name).parent)
                stack.enter_context(files.taking_turns(self._lock_file(name), name))
            yield

    def _deciding(self, stage: Stage) -> Deciding:
        """What decides `stage`, in the words of its receipt if that means the same.

        The receipts of later stages hold a digest of those words. They must therefore outlast a
        release that adds a setting.
        """
        if (entry := (stage.name, self.precision())) not in self._spelled:
            wanted = self.in_its_precision(stage).deciding(self._deciding)
            if (receipt := self.receipt(stage.name)) and not _changes(receipt, wanted):
                wanted = receipt.deciding
            self._spelled[entry] = wanted
        return self._spelled[entry]

    def _has_output(self, stage: Stage) -> bool:
        out = self.folder / stage.name
        return out.is_file() or bool(files.contents(out))

    def _write_receipt(self, stage: Stage, *, done: bool) -> None:
        receipt = Receipt(stage=stage.name, done=done, **self._deciding(stage))
        receipt.write(file_of(self.folder / RECEIPTS, stage.name))


def _changes(receipt: Receipt, wanted: Deciding) -> str:
    if receipt.deciding == wanted:  # As for every stage of a repeat, many times over.
        return ""
    return describe_changes(as_record(receipt.deciding), as_record(wanted))
