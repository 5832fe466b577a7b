"""The settings of runs. The papers' values are in `t5x_configs/`, and models' are in `families`."""

import dataclasses
import functools
from typing import Annotated, Any, Literal, TypeVar, cast, dataclass_transform

import pydantic
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)
from pydantic.dataclasses import dataclass

from structgen.counts import parse_count
from structgen.errors import InputError
from structgen.settings import limits
from structgen.settings.limits import Batch, Ceiling, Length, Steps

Share = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["float32", "bfloat16"]  # Of products and activations. Weights stay float32.
Section = TypeVar("Section")


@dataclass_transform(frozen_default=True)
def section(cls: type[Section]) -> type[Section]:
    """Makes a frozen dataclass that checks its values. A released default must never change."""
    strict = pydantic.ConfigDict(strict=True, allow_inf_nan=False, extra="forbid")
    return cast(type[Section], dataclass(cls, frozen=True, config=strict))


@section
class Training:
    steps: Steps
    batch_size: Batch  # Examples per update, over all devices.
    checkpoint_every: Ceiling
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    dropout: Share
    dtype: Precision = "float32"  # Unless it is bound, `training.precision` decides.
    # Before the first regular checkpoint, there is one at each power of this: 1, 2, 4, 8 and so on.
    checkpoint_ratio: Annotated[float, Field(ge=1.1)] | None = None

    def __post_init__(self) -> None:
        limits.CHECKPOINTS.check(
            "steps / checkpoint_every", -(-self.steps // self.checkpoint_every)
        )

    @property
    def regular_steps(self) -> list[int]:
        """Those of the evenly spaced checkpoints, and the last."""
        return [*range(self.checkpoint_every, self.steps, self.checkpoint_every), self.steps]

    @property
    def scheduled_steps(self) -> tuple[int, ...]:
        """All at which the run is evaluated and saved, in order."""
        return _scheduled_steps(self)


@functools.lru_cache(maxsize=64)  # The loop asks at every dispatch.
def _scheduled_steps(training: Training) -> tuple[int, ...]:
    regular, early, power = training.regular_steps, set[int](), 1.0
    while training.checkpoint_ratio and power < regular[0]:
        early.add(round(power))
        power *= training.checkpoint_ratio
    return tuple(sorted(early.union(regular)))


@section
class Optimizer:
    algorithm: Literal["adafactor", "adamw"]
    learning_rate: PositiveFloat
    warmup_steps: Annotated[int, Field(ge=0), AfterValidator(limits.STEPS)]
    decay: Literal["linear", "cosine", "inverse_sqrt", "constant"]
    clip_norm: PositiveFloat | None = None
    # The rest are AdamW's.
    weight_decay: NonNegativeFloat = 0.0
    beta1: Share = 0.9
    beta2: Share = 0.999
    epsilon: PositiveFloat = 1e-8
    # For either. With it, a shorter run is the start of a longer one.
    decay_until: Steps | None = None  # The step at which the schedule ends, if not the run's last.
    bias_correction: bool = True  # AdamW's, of its two moments.

    def __post_init__(self) -> None:
        for name in ("weight_decay", "beta1", "beta2", "epsilon", "bias_correction"):
            if self.algorithm == "adafactor" and getattr(self, name) != defaults(Optimizer)[name]:
                raise ValueError(f"{name} has no effect on Adafactor; remove it or choose 'adamw'")


@section
class Layout:
    """How the work is spread over devices. It changes no result, so a resumed run may change it."""

    microbatch_size: Ceiling | None = None  # Most examples on a device at once.
    model_parallelism: Ceiling = 1
    shard_parameters: bool = False  # Weights and optimizer state, over the data axis too.
    rematerialize: bool = False  # Recompute each layer in the backward pass, to save memory.
    examples_per_row: Ceiling = 4  # The most, where lengths vary. 1 pads and does not pack.
    # The least, and a signal waits for these. Quick steps are taken more at a time.
    steps_per_dispatch: Annotated[PositiveInt, AfterValidator(limits.DISPATCH)] = 4
    # How a step holds and runs the network's layers. By default, the devices decide.
    layers: Literal["separate", "stacked", "looped"] | None = None


@section
class Packing:
    """How the lines of a corpus become chunks."""

    held_out_share: Share
    held_out_chunks: Ceiling  # The most that are scored at a checkpoint.
    end_lines: bool
    lines_per_group: Ceiling | None  # Chunks never cross groups.


@section
class SpanCorruption:
    input_length: Annotated[int, Field(ge=3), AfterValidator(limits.CORRUPTED_LENGTH)]
    noise_density: Annotated[float, Field(gt=0, lt=1)]
    mean_span_length: Annotated[float, Field(ge=1)]

    def __post_init__(self) -> None:
        chunk = int(self.input_length / (1 - self.noise_density))
        limits.LENGTH.check("input_length / (1 - noise_density)", chunk)


@section
class CausalModeling:
    length: Annotated[Length, Field(ge=2)]


@section
class MaskedModeling:
    """An example is a chunk between a start token and an end token. It may be a short one."""

    length: Annotated[Length, Field(ge=3)]  # The most, with those two.
    rate: Annotated[float, Field(ge=0.01, lt=1)]  # The chance that a token is to be predicted.
    # Of such tokens, the shares that are not replaced by the mask.
    random_share: Share
    unchanged_share: Share

    def __post_init__(self) -> None:
        if self.random_share + self.unchanged_share >= 1:
            raise ValueError("random_share and unchanged_share leave no token to mask; lower one")


@section
class Examples:
    """Fine-tuning examples. One with more tokens than the limits allow is refused."""

    max_input_length: Ceiling
    max_target_length: Ceiling
    loss: Literal["target", "all"] = "target"  # Whether a decoder learns its prompts too.
    whole_words: bool = False  # Whether a new vocabulary has a token for each word of the task.


def _as_count(value: object) -> object:
    return parse_count(value) if isinstance(value, str) else value


def _as_list(value: object) -> object:
    """One spelling for each list, so that equal ones give a run one identity."""
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        value = ",".join(value)
    if not isinstance(value, str):
        return value
    return ",".join(sorted({item.strip() for item in value.split(",")} - {""})) or None


Count = Annotated[PositiveInt, BeforeValidator(_as_count), AfterValidator(limits.TRAINING_SET)]
Listed = Annotated[str | None, BeforeValidator(_as_list)]  # Items with commas between them.


@section
class TrainingSet:
    """What a task's training set holds. By default, it is the train split as it stands."""

    train_size: Count | None = None  # Of all the tasks together.
    disambiguating: Annotated[float, Field(ge=0, le=1)] = 0.0  # A share of one task's examples.
    only: Listed = None  # Kinds of example, as in "copy:centre-embedded".
    reweight: Listed = None  # As in "copy:centre-embedded=3".
    with_tasks: Listed = None
    as_copies: Listed = None  # The tasks that are never seen transformed.
    disambiguated: str | None = None  # The task that has the share, if not the run's own.


@section
class Decoding:
    max_length: Length
    batch_size: Ceiling  # The most. A CPU, a large model or long prompts get fewer.


@section
class Classification:
    """Fine-tuning with a classification head, by epochs."""

    epochs: Annotated[PositiveInt, AfterValidator(limits.EPOCHS)]
    batch_size: Batch
    # Longer texts are cut, and counted.
    length: Annotated[int, Field(ge=4), AfterValidator(limits.CLASSIFIED_LENGTH)]
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    dropout: Share
    patience: Ceiling  # Training stops after this many epochs without `min_improvement`.
    min_improvement: NonNegativeFloat
    held_out_share: Annotated[float, Field(gt=0, lt=1)]  # Of train, to choose the epoch on.
    max_held_out: Ceiling
    dtype: Precision = "float32"

    def __post_init__(self) -> None:
        limits.BATCH_TOKENS.check("batch_size * length", self.batch_size * self.length)


@section
class Scoring:
    """Running a model that is not being trained."""

    dtype: Precision = "float32"


TextObjective = SpanCorruption | CausalModeling | MaskedModeling

SECTIONS: tuple[type, ...] = (
    Training,
    Optimizer,
    Layout,
    Packing,
    SpanCorruption,
    CausalModeling,
    MaskedModeling,
    Examples,
    TrainingSet,
    Decoding,
    Classification,
    Scoring,
)


def build(section: type[Section], values: dict[str, Any]) -> Section:
    """Fills a section, or names the first setting that is wrong."""
    try:
        return section(**values)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        setting = ".".join([section.__name__, *map(str, problem["loc"][:1])])
        given = (
            f" = {problem['input']!r}" if problem["loc"] and problem["type"] != "missing" else ""
        )
        cause = problem["msg"].removeprefix("Value error, ").removesuffix(".")
        raise InputError(f"{setting}{given}: {cause}.") from None


def checked_precision(dtype: object) -> Precision:
    """That of scoring, from an argument that may be None."""
    return build(Scoring, {} if dtype is None else {"dtype": dtype}).dtype


def build_bound(section: type[Section], values: dict[str, Any]) -> Section:
    """Like `build`, from `bindable` settings. An architecture gets 1 embedding row."""
    return build(section, values if section in SECTIONS else values | {"vocab_size": 1})


def bindable(section: type) -> list[str]:
    return [field.name for field in dataclasses.fields(section) if field.name != "vocab_size"]


def defaults(section: type) -> dict[str, Any]:
    fields = dataclasses.fields(section)
    return {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}


def values(filled: Any) -> dict[str, Any]:
    return dataclasses.asdict(filled)
