"""One frozen value for each stage: a command's input, a plan's node, and what its record is of.

A spec names its inputs as a `Source`. That is a path when the stage runs. In a plan, it is the
earlier stage or the user's data that will lie at that path.
"""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, get_args

from structgen.corpora.transcripts import MAX_AGE
from structgen.errors import InputError, unknown
from structgen.settings import schema
from structgen.settings.bindings import FLAGS, Settings, read_settings
from structgen.settings.schema import (
    Decoding,
    Examples,
    Layout,
    Optimizer,
    Packing,
    Precision,
    TextObjective,
    Training,
    TrainingSet,
)

if TYPE_CHECKING:
    from structgen.edits import Edit
    from structgen.models.architecture import Architecture

Source = TypeVar("Source", covariant=True)
Data = TypeVar("Data", bound="TextData[Any] | TaskData[Any]")

CorpusPart = Literal["whole", "train", "held-out"]
Transfer = Literal["sampled", "fresh"]
# What is made of the data: what a family is pre-trained by, or pairs of a source and a target.
Objective = TextObjective | Examples

_GLUE_FLAGS = ("length", "epochs", "batch_size", "learning_rate", "seed", "dtype")


@dataclasses.dataclass(frozen=True)
class Spec:
    """A field at its default is no part of an identity, so a released default must never change."""

    def given(self) -> dict[str, Any]:
        """The fields that are not at their default, by name."""
        defaults = schema.defaults(type(self))
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            name: value
            for name, value in values.items()
            if name not in defaults or value != defaults[name]
        }

    def deciding(self) -> dict[str, Any]:
        """What decides its stage's output, apart from gin settings, under the names of flags."""
        return self.given()

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments with which its command does the same."""
        return self.given()


@dataclasses.dataclass(frozen=True)
class EditSpec(Spec, Generic[Source]):
    edit: "Edit"
    files: tuple[Source, ...] = ()  # One for each that the edit names.

    def located(self: "EditSpec[str]") -> "Edit":
        if self.files == self.edit.files:  # A filter would read its files again.
            return self.edit
        return self.edit.with_files(dict(zip(self.edit.files, self.files, strict=True)))

    @property
    def text(self) -> str:
        """It names files without their folders, since they count by their content."""
        text = self.edit.text
        for path in self.edit.files:
            text = text.replace(path, os.path.basename(path.rstrip("/")))
        return text

    def deciding(self) -> dict[str, Any]:
        is_code = self.edit.verb == "function" and not self.files
        return self.given() | {"edit": self.text, "code": self.edit.digest() if is_code else None}


@dataclasses.dataclass(frozen=True)
class CorpusSpec(Spec, Generic[Source]):
    """Text to be read from some sources, with the options of `write_corpus`."""

    source: Source | tuple[Source, ...]
    format: str | None
    words: int | None
    seed: int = 0
    speakers: tuple[str, ...] = ()
    min_age: float = 0
    max_age: float | None = MAX_AGE
    age_unit: str | None = None
    columns: str | None = None
    edits: tuple[EditSpec[Source], ...] | None = None  # Even none give it an account.
    parser: str | None = None
    is_control: bool = False  # Whether its filters lose their words at random.
    part: CorpusPart = "whole"

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.source if isinstance(self.source, tuple) else (self.source,)

    def reading(self) -> dict[str, Any]:
        """The options of `open_corpus` that decide the lines from which a sample is drawn."""
        others = ("source", "words", "seed", "edits", "parser", "is_control", "part")
        return {name: value for name, value in self.given().items() if name not in others}

    def deciding(self) -> dict[str, Any]:
        edits = {} if self.edits is None else {"edits": [edit.deciding() for edit in self.edits]}
        return self.given() | edits

    def arguments(self) -> dict[str, Any]:
        located: Any = self.edits
        return self.given() | ({"edits": [e.located().text for e in located]} if located else {})


@dataclasses.dataclass(frozen=True)
class StructuresSpec(Spec, Generic[Source]):
    """A structural corpus. The fields are the options of `write_structures`."""

    kind: str
    tokens: int | None = None
    treebank: Source | Sequence[Source] | None = None
    text: Source | Sequence[Source] | None = None
    seed: int | None = None
    crossing_rate: float | None = None
    bracket_types: int | None = None
    zipf: bool | None = None
    distinct_closing_ids: bool | None = None


@dataclasses.dataclass(frozen=True)
class VocabularySpec(Spec, Generic[Source]):
    corpus: tuple[Source, ...]
    size: int
    kind: str = "unigram"
    held_out_share: float = 0.0


@dataclasses.dataclass(frozen=True)
class SuiteSpec(Spec, Generic[Source]):
    """What a model is scored on, and by which rule. `evaluate` describes the fields."""

    suite: Source | str
    data: Source | None = None
    subtasks: Sequence[str] | None = None
    limit: int | None = None
    _: dataclasses.KW_ONLY
    task: Source | str | None = None
    columns: str | Sequence[str] | None = None
    rule: str | None = None
    scoring: str | None = None
    unigrams: Source | None = None
    as_written: bool | None = None
    dtype: Precision | None = None
    length: int | None = None
    shots: int | None = None
    threshold: int | None = None
    seed: int | None = None
    # These are GLUE's alone.
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    match_pipeline: bool | None = None
    gin: Sequence[str] = ()

    def given_options(self) -> dict[str, Any]:
        """Those that only some suites take, and that are in use."""
        names = (field.name for field in dataclasses.fields(SuiteSpec) if field.kw_only)
        values = {name: getattr(self, name) for name in names}
        return {
            name: value
            for name, value in values.items()
            if value is not None and value is not False and value not in ((), [])
        }

    @functools.cached_property
    def classifier_settings(self) -> Settings:
        """For a suite that trains a classifier."""
        flags = {name: getattr(self, name) for name in _GLUE_FLAGS}
        return read_settings("glue", {"gin": self.gin}, flags=flags)


@dataclasses.dataclass(frozen=True)
class EvaluateSpec(Spec, Generic[Source]):
    model: Source | str
    scoring: SuiteSpec[Source]
    vocab: Source | None = None
    trust_remote_code: bool = False

    def deciding(self) -> dict[str, Any]:
        in_settings = ("gin", *FLAGS)
        return {name: value for name, value in self.arguments().items() if name not in in_settings}

    def arguments(self) -> dict[str, Any]:
        trust = {"trust_remote_code": True} if self.trust_remote_code else {}
        return {"model": self.model, "vocab": self.vocab, **self.scoring.given(), **trust}


@dataclasses.dataclass(frozen=True)
class StartSpec(Spec, Generic[Source]):
    """The first weights and the vocabulary of a run."""

    model: Source | str
    vocab: Source | None = None
    vocab_size: int | None = None
    transfer: Transfer | None = None
    # Only for random weights. It has one embedding row until the run has its vocabulary.
    architecture: "Architecture | None" = None

    def __post_init__(self) -> None:
        if self.transfer and self.transfer not in get_args(Transfer):
            raise unknown("transfer", self.transfer, get_args(Transfer))
        if self.vocab is not None and self.vocab_size is not None:
            raise InputError("--vocab has a size already. Give either it or --vocab-size.")


@dataclasses.dataclass(frozen=True)
class TextData(Spec, Generic[Source]):
    """What a model is pre-trained on. `pretrain` describes the fields."""

    packing: Packing
    corpus: Source | tuple[Source, ...] = ()
    task: str | None = None
    rates: Sequence[float] | None = None
    then_corpus: tuple[Source, ...] = ()
    then_task: str | None = None
    switch_step: int | None = None
    held_out: Source | None = None
    # A plan edits its corpora in stages of their own, and leaves these alone.
    edits: tuple["Edit", ...] = ()  # Of the whole text. The run's seed decides their choices.
    parser: str | None = None


@dataclasses.dataclass(frozen=True)
class TaskData(Spec, Generic[Source]):
    """What a model is fine-tuned and scored on. `finetune` describes the fields."""

    training_set: TrainingSet
    decoding: Decoding
    task: Source | str
    mean_from_step: int
    data: Source | None = None
    columns: str | Sequence[str] | None = None
    with_tasks: tuple[Source | str, ...] = ()  # If any, they stand for those of `training_set`.
    eval_limit: int | None = None


@dataclasses.dataclass(frozen=True)
class TrainSpec(Spec, Generic[Source, Data]):
    start: StartSpec[Source]
    data: Data
    objective: Objective
    training: Training
    optimizer: Optimizer
    layout: Layout
    is_precision_open: bool  # Whether the devices are to choose `training.dtype`.
    measures: tuple[SuiteSpec[Source], ...] = ()  # Taken at every checkpoint.
    # These change no result.
    keep_checkpoints: int | None = None
    stop_after: int | None = None

    @classmethod
    def of(cls, start: StartSpec[Source], data: Data, settings: Settings) -> Self:
        return cls(start, data, **_training_fields(settings))

    @functools.cached_property
    def settings(self) -> Settings:
        """Its sections of gin settings, wherever it keeps them, in the order of a record."""
        fields = (
            getattr(part, f.name) for part in (self, self.data) for f in dataclasses.fields(part)
        )
        by_type = {type(value): value for value in fields}
        sections = {kind: by_type[kind] for kind in schema.SECTIONS if kind in by_type}
        if architecture := self.start.architecture:
            sections = {type(architecture): architecture, **sections}
        return Settings(sections, self.is_precision_open)

    def with_settings(self, settings: Settings) -> Self:
        sections = {
            field.name: settings[kind]
            for field in dataclasses.fields(self.data)
            if (kind := type(getattr(self.data, field.name))) in settings
        }
        data = dataclasses.replace(self.data, **sections)
        return dataclasses.replace(self, data=data, **_training_fields(settings))

    def deciding(self) -> dict[str, Any]:
        measures = {"measure": [each.given() for each in self.measures]} if self.measures else {}
        start = self.start.given()
        model = {"model": start.pop("model")}
        fields = self.data.given() | measures | start | model
        return {name: value for name, value in fields.items() if type(value) not in self.settings}

    def arguments(self) -> dict[str, Any]:
        values = vars(self.optimizer) | vars(self.training)
        flags = {name: values[name] for name in FLAGS} | {"keep_checkpoints": self.keep_checkpoints}
        named = self.deciding() | flags
        bindings = self.settings.as_bindings()
        if "with_tasks" in named:
            bindings.remove("TrainingSet.with_tasks = None")
        return named | {"gin": bindings}

    @property
    def scheduled_steps(self) -> list[int]:
        """Those at which it is evaluated and saved."""
        return list(self.training.scheduled_steps)


@dataclasses.dataclass(frozen=True)
class NGramSpec(Spec, Generic[Source]):
    """An n-gram model, which has no training settings. Its run is one step."""

    start: StartSpec[Source]
    data: TextData[Source]
    seed: int = 0  # Only edits of its text have a use for one.

    @functools.cached_property
    def settings(self) -> Settings:
        architecture = self.start.architecture
        return Settings({type(architecture): architecture, Packing: self.data.packing})

    def deciding(self) -> dict[str, Any]:
        """With its few settings, which no group of an experiment has."""
        return self._flags() | self.settings.as_dict()

    def arguments(self) -> dict[str, Any]:
        return self._flags() | {"gin": self.settings.as_bindings()}

    def _flags(self) -> dict[str, Any]:
        fields = self.data.given() | self.start.given() | ({"seed": self.seed} if self.seed else {})
        return {name: value for name, value in fields.items() if type(value) not in self.settings}


def _training_fields(settings: Settings) -> dict[str, Any]:
    return {
        "objective": next(settings[kind] for kind in get_args(Objective) if kind in settings),
        "training": settings[Training],
        "optimizer": settings[Optimizer],
        "layout": settings[Layout],
        "is_precision_open": settings.is_precision_open,
    }
