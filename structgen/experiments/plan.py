"""A plan is a graph of stages, each a call that fills one folder or file and can be repeated."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from etils import epath

from structgen import files
from structgen.conditions import Condition
from structgen.contrasts import Label
from structgen.edits import Edit
from structgen.eval.stored.plan_records import Shortfall
from structgen.experiments.pinning.pins import Pin
from structgen.experiments.stored import Deciding, ExperimentRecord
from structgen.models.architecture import Architecture
from structgen.records import RunRecord, identity
from structgen.settings.bindings import Settings
from structgen.settings.schema import Precision
from structgen.specs import (
    CorpusPart,
    EvaluateSpec,
    NGramSpec,
    Spec,
    SuiteSpec,
    TaskData,
    TextData,
    TrainSpec,
)
from structgen.training.supervision import Supervision, supervised


@dataclasses.dataclass(frozen=True)
class Given:
    """Data from outside the experiment. It counts by its content, wherever it lies."""

    path: str
    fingerprint: str | None = None
    missing: str | None = None  # Why it cannot be used.
    pin: Pin | None = None  # Its files as they were planned, unless it is on the hub.


class Plan(NamedTuple):
    record: ExperimentRecord
    stages: list["Stage"]  # Each after those that it needs.


class Earlier(NamedTuple):
    """What an experiment's folder holds from earlier commands. It is empty until a stage begins."""

    folder: epath.Path
    record: ExperimentRecord | None
    inputs: Mapping[str, Mapping[str, Any]]  # What each stage that has begun was given, by name.


class Lineage(NamedTuple):
    """What a stage's weights were pre-trained on."""

    corpora: tuple[str, ...] = ()  # A shuffled control has those of its original.
    control: str | None = None
    condition: Condition | None = None  # That of the last corpus which the experiment edits.


@dataclasses.dataclass(eq=False)
class Stage:
    kind: str
    name: str  # Its path within the experiment's folder.
    function: Callable[[Any, epath.Path], object]  # Called with its spec and where to write.
    spec: Spec  # Its sources are of the type `Input`.
    labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Its cell in the grid.
    _: dataclasses.KW_ONLY
    architecture: Architecture | None = None
    lineage: Lineage = dataclasses.field(default_factory=Lineage)
    is_rechecked: bool = False  # Called even when done, since only it knows all that decides it.
    shortfall: Shortfall | None = None  # Of the corpus that it writes.
    # Those of its suites and measures, by name. With a user's, it stays in the user's process.
    evaluators: Mapping[str, type] = dataclasses.field(default_factory=dict)
    group: str | None = None  # Of the experiment's settings, as in `finetune.steps`.
    must_keep_checkpoints: bool = False  # The user has asked for them, so it is not done without.
    waits_for: tuple["Stage", ...] = ()  # Checks that must pass first, and that decide nothing.
    # The checkpoints that later stages start from. Planning those stages fills it.
    used_steps: set[int] = dataclasses.field(default_factory=set)

    @property
    def is_run(self) -> bool:
        """Whether it uses the devices. Other stages prepare data, on the primary host alone."""
        return self.kind in ("pretrain", "finetune", "evaluate")

    @property
    def training(self) -> "TrainSpec[Input, TextData[Input] | TaskData[Input]]":
        assert isinstance(self.spec, TrainSpec)
        return self.spec

    @property
    def text(self) -> "TextData[Input] | None":
        """What it pre-trains on, if it does."""
        data = self.spec.data if isinstance(self.spec, TrainSpec | NGramSpec) else None
        return data if isinstance(data, TextData) else None

    @property
    def scoring(self) -> "SuiteSpec[Input]":
        assert isinstance(self.spec, EvaluateSpec)
        return self.spec.scoring

    @property
    def settings(self) -> Settings | None:
        """Its gin settings, if it trains a model or a classifier."""
        if isinstance(self.spec, TrainSpec):
            return self.spec.settings
        return self.scoring.classifier_settings if self.group else None

    def revise(self, spec: Spec) -> None:
        """For what only the whole plan can tell, before that is finished."""
        self.spec = spec
        vars(self).pop("inputs", None)

    @property
    def needs(self) -> list["Stage"]:
        stages = (
            i.run if isinstance(i, Checkpoint) else i for i in (*self.inputs, *self.waits_for)
        )
        return list(dict.fromkeys(stage for stage in stages if isinstance(stage, Stage)))

    @property
    def checkpoints(self) -> list[tuple["Stage", int]]:
        """The runs that it starts from, each with the step."""
        runs = (i for i in self.inputs if isinstance(i, Stage) and i.is_run)
        named = [(i.run, i.step) for i in self.inputs if isinstance(i, Checkpoint)]
        return named + [(run, run.scheduled_steps[-1]) for run in runs]

    @functools.cached_property
    def missing(self) -> list[str]:
        """What it lacks, itself or through the stages that it needs."""
        reasons = [i.missing for i in self.inputs if isinstance(i, Given) and i.missing]
        reasons += [reason for need in self.needs for reason in need.missing]
        return list(dict.fromkeys(reasons))

    @property
    def scheduled_steps(self) -> list[int]:
        return [1] if isinstance(self.spec, NGramSpec) else self.training.scheduled_steps

    @property
    def kept_steps(self) -> set[int] | None:
        """The checkpoints that stay once it is done, unless all do."""
        if not isinstance(self.spec, TrainSpec) or (count := self.spec.keep_checkpoints) is None:
            return None
        return self.used_steps.union(self.scheduled_steps[-count:] if count else ())

    @property
    def has_built_in_task(self) -> bool:
        return isinstance(self.training.data.task, str)

    def with_default_precision(self, dtype: Precision) -> "Stage":
        """In `dtype`, if it trains and its settings choose no precision."""
        if not isinstance(self.spec, TrainSpec):
            return self
        settings = self.spec.settings.with_default_precision(dtype)
        return dataclasses.replace(self, spec=self.spec.with_settings(settings))

    @property
    def pins(self) -> list[Pin]:
        return list(dict.fromkeys(i.pin for i in self.inputs if isinstance(i, Given) and i.pin))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Of all that decides its output. It is read only once the plan is finished."""
        return files.digest(self._identity(lambda need: need.fingerprint))

    @functools.cached_property
    def cell(self) -> str:
        """Like `fingerprint`, but the same for runs that differ in their seeds alone."""
        values = self._identity(lambda need: need.cell).items()
        return files.digest({name: value for name, value in values if not name.endswith(".seed")})

    def _identity(self, of_need: Callable[["Stage"], Any]) -> dict[str, Any]:
        return identity(as_record(self.deciding(of_need)))

    def deciding(self, of_need: Callable[["Stage"], Any]) -> Deciding:
        """It holds no path. `of_need` stands for an earlier stage."""

        def fingerprint(source: Input) -> str | None:
            if isinstance(source, Checkpoint):
                return files.digest([of_need(source.run), source.step])
            if isinstance(source, Stage):
                return files.digest(of_need(source))
            return source.fingerprint

        return {
            "settings": self.settings.deciding(with_architecture=True) if self.settings else {},
            "input": _replace(self.spec.deciding(), fingerprint),
        }

    def located(self, folder: epath.Path, *, with_copies: bool = False) -> Spec:
        """Its spec with paths as sources, which is how its function takes it."""
        spec = _replace(self.spec, functools.partial(_path, files.absolute(folder), with_copies))
        if (kept := self.kept_steps) is None:
            return spec
        # A run keeps its last few checkpoints, or all. The others go when it is done.
        count = max(spec.keep_checkpoints, 1)
        are_last = kept <= set(self.scheduled_steps[-count:])
        return dataclasses.replace(spec, keep_checkpoints=count if are_last else None)

    def resolve(self, folder: epath.Path) -> dict[str, Any]:
        """The keyword arguments with which a command does the same by hand."""
        return json.loads(json.dumps(self.located(folder).arguments(), default=os.fspath))

    def call(self, folder: epath.Path, out: epath.Path, supervision: Supervision) -> None:
        """Calls its function on the inputs that were planned."""
        originals: dict[str, str] = {}
        for pin in self.pins:
            pin.secure(folder)
            originals |= pin.originals(folder)
        with supervised(dataclasses.replace(supervision, originals=originals)):
            self.function(self.located(folder, with_copies=True), out)

    @functools.cached_property
    def inputs(self) -> list["Input"]:
        sources: list[Input] = []
        _replace(self.spec.deciding(), sources.append)
        return sources


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    run: Stage
    step: int


Input = Stage | Checkpoint | Given


class CorpusRequest(NamedTuple):
    """What a plan asks of a user's corpus."""

    name: str
    words: int | None  # None for all.
    format: str | None
    options: Mapping[str, Any] = {}  # Those that settings give it, as they were written.
    edits: tuple[Edit, ...] | None = None
    part: CorpusPart = "whole"
    is_control: bool = False


@dataclasses.dataclass(frozen=True)
class PlannedCorpus:
    stage: Stage
    name: str
    title: str
    words: int | None  # Unknown for structures, and for the whole of a missing corpus.
    request: CorpusRequest | None = None  # None for structures.
    labels: Mapping[str, Label] = dataclasses.field(default_factory=dict)  # Of its varied options.


def as_record(deciding: Deciding) -> RunRecord:
    """What decides a stage, in the form that `identity` compares."""
    return RunRecord("stage", deciding["settings"], rule={"input": deciding["input"]})


def with_needs(stages: Iterable[Stage]) -> list[Stage]:
    """`stages`, each once, and after all that it needs."""
    ordered: dict[Stage, None] = {}

    def visit(stage: Stage) -> None:
        if stage not in ordered:
            for need in stage.needs:
                visit(need)
            ordered[stage] = None

    for stage in stages:
        visit(stage)
    return list(ordered)


def _replace(value: Any, replacement: Callable[[Input], Any]) -> Any:
    if isinstance(value, Input):
        return replacement(value)
    if isinstance(value, Mapping):
        return {key: _replace(item, replacement) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_replace(item, replacement) for item in value)
    if isinstance(value, Spec):
        return dataclasses.replace(value, **_replace(value.given(), replacement))
    return value


def _path(folder: epath.Path, with_copies: bool, source: Input) -> str:
    if isinstance(source, Checkpoint):
        return str(folder / source.run.name / "checkpoints" / str(source.step))
    if isinstance(source, Stage):
        return str(folder / source.name)
    return source.pin.source(folder) if with_copies and source.pin else source.path
