"""The keyword arguments that `pretrain` and `finetune` share, and the spec that they make."""

import dataclasses
import os
from collections.abc import Sequence
from typing import TypedDict

from structgen import families, files
from structgen.errors import InputError, unknown
from structgen.families import sizes
from structgen.families.ngram import NGram
from structgen.interop import loading
from structgen.models.architecture import Architecture
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import Precision
from structgen.specs import Data, NGramSpec, StartSpec, TextData, TrainSpec, Transfer
from structgen.stages import measuring
from structgen.training.run_folder import RunFolder


class TrainingOptions(TypedDict, total=False):
    """Gin files apply first, then the named values, then `gin` bindings."""

    steps: int | None
    batch_size: int | None
    learning_rate: float | None
    seed: int | None
    checkpoint_every: int | None
    checkpoint_ratio: float | None
    dtype: Precision | None
    gin_files: files.Paths
    gin: Sequence[str]
    vocab: files.PathLike | None
    vocab_size: int | None
    transfer: Transfer | None
    stop_after: int | None
    keep_checkpoints: int | None


class Command:
    """A call of `pretrain` or `finetune`, on its way to a spec. It loads no weights."""

    def __init__(
        self, model: files.PathLike, measure: measuring.Measures, options: TrainingOptions
    ) -> None:
        _check_options(options)
        self._options, self._measures = options, measuring.read_measures(measure)
        name = os.fspath(model)
        self._start: StartSpec[files.PathLike] = StartSpec(
            name, options.get("vocab"), options.get("vocab_size"), options.get("transfer")
        )
        self._size = sizes.parse_architecture(name) if loading.names_architecture(name) else None
        self.family = self._size.section if self._size else _stored_family(name)

    def settings(self, recipe: str, **flags: object) -> Settings:
        flags |= {name: self._options.get(name) for name in ("dtype", "checkpoint_ratio")}
        # An n-gram model's seed is its edits', and no setting.
        options = {**self._options, "seed": None} if self.family is NGram else self._options
        return read_settings(recipe, options, self._size, flags=flags)

    def spec(self, data: Data, settings: Settings) -> TrainSpec[files.PathLike, Data]:
        architecture = settings[self.family] if self._size else None
        start = dataclasses.replace(self._start, architecture=architecture)
        return dataclasses.replace(
            TrainSpec.of(start, data, settings),
            measures=self._measures,
            keep_checkpoints=self._options.get("keep_checkpoints"),
            stop_after=self._options.get("stop_after"),
        )

    def ngram_spec(
        self, data: TextData[files.PathLike], settings: Settings
    ) -> NGramSpec[files.PathLike]:
        if self._size is None:
            raise InputError(
                f"{self._start.model} is an n-gram model, whose counts cannot be trained further."
                " Name a size such as ngram-5, and give --corpus all of the text."
            )
        start = dataclasses.replace(self._start, architecture=settings[self.family])
        return NGramSpec(start, data, self._options.get("seed") or 0)


def _stored_family(name: str) -> type[Architecture]:
    if (run := RunFolder(name)).exists():  # Loading its weights will say if it is unfinished.
        return type(families.from_record(run.record().architecture))
    return type(loading.stored_architecture(name))


def _check_options(options: TrainingOptions) -> None:
    known = TrainingOptions.__optional_keys__
    for name in sorted(options.keys() - known):
        raise unknown("option", name, known)
    counts = {
        "stop-after": options.get("stop_after"),
        "keep-checkpoints": options.get("keep_checkpoints"),
    }
    for flag, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"--{flag} must be at least 1, not {count}.")
