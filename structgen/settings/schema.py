"""Every setting that gin can bind. The papers' values are in `t5x_configs/`, not here."""

import dataclasses
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from structgen.errors import InputError

Share = Annotated[float, Field(ge=0, lt=1)]
Section = TypeVar("Section")

_STRICT = pydantic.ConfigDict(strict=True, allow_inf_nan=False, extra="forbid")


@dataclass(frozen=True, config=_STRICT)
class T5:
    """An encoder-decoder. T5 1.0 is ReLU with a tied output; 1.1 is gated and untied."""

    family: ClassVar[str] = "t5"

    vocab_size: PositiveInt  # Rows of the embedding table, which may outnumber the tokens.
    encoder_layers: PositiveInt
    decoder_layers: PositiveInt
    model_dim: PositiveInt
    feed_forward_dim: PositiveInt
    heads: PositiveInt
    head_dim: PositiveInt
    activation: Literal["relu", "gated-gelu"]
    tied_output: bool
    position_buckets: Annotated[int, Field(ge=4)] = 32
    max_distance: PositiveInt = 128
    norm_epsilon: PositiveFloat = 1e-6

    def __post_init__(self) -> None:
        if self.max_distance <= self.position_buckets // 2:
            raise ValueError("max_distance must be over half of position_buckets")


@dataclass(frozen=True, config=_STRICT)
class GPT2:
    """A decoder with learned positions and a tied output."""

    family: ClassVar[str] = "gpt2"

    vocab_size: PositiveInt
    layers: PositiveInt
    model_dim: PositiveInt
    feed_forward_dim: PositiveInt
    heads: PositiveInt
    context_length: PositiveInt
    scale_attention_by_layer: bool
    norm_epsilon: PositiveFloat = 1e-5

    def __post_init__(self) -> None:
        if self.model_dim % self.heads:
            raise ValueError(f"{self.heads} heads do not divide the width {self.model_dim}")


Architecture = T5 | GPT2
FAMILIES: dict[str, type[Architecture]] = {T5.family: T5, GPT2.family: GPT2}


@dataclass(frozen=True, config=_STRICT)
class Training:
    steps: PositiveInt
    batch_size: PositiveInt  # Examples per update, over all devices.
    checkpoint_every: PositiveInt
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    dropout: Share
    dtype: Literal["float32", "bfloat16"] = "float32"  # Of activations; weights stay float32.


@dataclass(frozen=True, config=_STRICT)
class Optimizer:
    algorithm: Literal["adafactor", "adamw"]
    learning_rate: PositiveFloat
    warmup_steps: NonNegativeInt
    decay: Literal["linear", "cosine", "inverse_sqrt", "constant"]
    clip_norm: PositiveFloat | None = None
    # The rest are AdamW's.
    weight_decay: NonNegativeFloat = 0.0
    beta1: Share = 0.9
    beta2: Share = 0.999
    epsilon: PositiveFloat = 1e-8

    def __post_init__(self) -> None:
        for name in ("weight_decay", "beta1", "beta2", "epsilon"):
            default = self.__dataclass_fields__[name].default
            if self.algorithm == "adafactor" and getattr(self, name) != default:
                raise ValueError(f"{name} has no effect on Adafactor; remove it or choose 'adamw'")


@dataclass(frozen=True, config=_STRICT)
class Layout:
    """How the work is spread over devices. It changes no result, so a resumed run may change it."""

    microbatch_size: PositiveInt | None = None  # Most examples on a device at once.
    model_parallelism: PositiveInt = 1
    shard_parameters: bool = False  # Weights and optimizer state, over the data axis too.
    rematerialize: bool = False  # Recompute each layer in the backward pass, to save memory.
    examples_per_row: PositiveInt = 4  # The most, when fine-tuning T5. 1 pads and does not pack.
    steps_per_dispatch: Annotated[int, Field(ge=1, le=1000)] = 4  # A signal waits for these.


@dataclass(frozen=True, config=_STRICT)
class Packing:
    """How the lines of a corpus become chunks of equal length."""

    held_out_share: Share
    held_out_chunks: PositiveInt  # The most that are scored at a checkpoint.
    end_lines: bool
    lines_per_group: PositiveInt | None  # Chunks never cross groups.


@dataclass(frozen=True, config=_STRICT)
class SpanCorruption:
    input_length: Annotated[int, Field(ge=3, le=2**16)]
    noise_density: Annotated[float, Field(gt=0, lt=1)]
    mean_span_length: Annotated[float, Field(ge=1)]


@dataclass(frozen=True, config=_STRICT)
class CausalModeling:
    length: Annotated[int, Field(ge=2)]


@dataclass(frozen=True, config=_STRICT)
class Examples:
    """Limits on fine-tuning examples, in tokens. Longer ones are refused."""

    max_input_length: PositiveInt
    max_target_length: PositiveInt


@dataclass(frozen=True, config=_STRICT)
class Decoding:
    max_length: PositiveInt
    batch_size: PositiveInt  # The most. A CPU, a large model or long prompts get fewer.


@dataclass(frozen=True, config=_STRICT)
class Classification:
    """Fine-tuning with a classification head, by epochs."""

    epochs: PositiveInt
    batch_size: PositiveInt
    length: Annotated[int, Field(ge=4, le=2**13)]  # Longer texts are cut, and counted.
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    dropout: Share
    patience: PositiveInt  # Training stops after this many epochs without `min_improvement`.
    min_improvement: NonNegativeFloat
    held_out_share: Annotated[float, Field(gt=0, lt=1)]  # Of train, to choose the epoch on.
    max_held_out: PositiveInt


SECTIONS: tuple[type, ...] = (
    T5,
    GPT2,
    Training,
    Optimizer,
    Layout,
    Packing,
    SpanCorruption,
    CausalModeling,
    Examples,
    Decoding,
    Classification,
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
        raise InputError(
            f"{setting}{given}: {problem['msg'].removeprefix('Value error, ')}."
        ) from None


def architecture_record(architecture: Architecture) -> dict[str, Any]:
    return {"family": architecture.family, **dataclasses.asdict(architecture)}


def architecture_from_record(record: dict[str, Any]) -> Architecture:
    values = dict(record)
    return build(FAMILIES[values.pop("family")], values)
