"""What a family of models must say about itself. An instance is one model's dimensions.

Nothing here or in a family's `__init__` loads JAX, since reports and records need none.
"""

import abc
import functools
import math
import pkgutil
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from structgen.errors import InputError
from structgen.settings import limits, schema

if TYPE_CHECKING:
    from structgen.models.networks import Network

# transformers' names for `nn.gelu`, which is the tanh approximation.
TANH_GELU = ["gelu_new", "gelu_pytorch_tanh", "gelu_fast"]

Config = Mapping[str, Any]  # transformers' config.json.
Tensors = dict[str, np.ndarray]
Shape = tuple[int, ...]


class Weight(NamedTuple):
    """One of our weights in another format. Those that share `theirs` lie side by side in it."""

    ours: str  # Such as "encoder/layer_0/attention/query/kernel".
    theirs: str
    transposed: bool = False
    copies: tuple[str, ...] = ()  # Other names that a file may have the same tensor under.
    blocks: int = 1  # Weights that share a tensor take turns in it this many times.


class Architecture(abc.ABC):
    """Subclasses are sections of settings, and their fields are stored with every run."""

    family: ClassVar[str]  # transformers' `model_type`. The names of its size files begin with it.
    title: ClassVar[str]
    network_class: ClassVar["type[Network] | str"]  # Or its "module:Class", loaded when needed.
    objective: ClassVar[type[schema.TextObjective]]  # What it is pre-trained by.
    vocabulary_kind: ClassVar[str]  # What is trained for it when no vocabulary is named.
    task_recipe: ClassVar[str] = "finetune"  # The file in `t5x_configs/runs` for a task.
    text_recipes: ClassVar[Mapping[str, str]] = {}  # Its files there, in place of a `recipe`'s.
    is_in_transformers: ClassVar[bool] = True  # Whether it can be imported and exported.
    published_vocab_size: ClassVar[int]  # The table that published parameter counts include.
    # What each suffix of a name sets: the `nl` of t5-small-nl8.
    suffixes: ClassVar[Mapping[str, tuple[str, ...]]]
    # For each field: transformers' key, and the value that it assumes where a file omits it.
    config_keys: ClassVar[Mapping[str, tuple[str, Any]]] = {}
    auto_class: ClassVar[str] = "AutoModelForCausalLM"  # What loads it in transformers.
    tokenizer_class: ClassVar[str] = "PreTrainedTokenizerFast"  # For a folder that names none.
    body_prefix: ClassVar[str] = ""  # What tensor names lack if the model was saved without a head.
    unused_tensors: ClassVar[str] = ""  # A pattern for those in old files that are no weights.

    vocab_size: int  # Rows of the embedding table, which may outnumber the tokens.
    model_dim: int

    def network(self, dtype: str = "float32", rematerialize: bool = False) -> "Network":
        named = self.network_class
        network_class = pkgutil.resolve_name(named) if isinstance(named, str) else named
        return network_class(self, np.dtype(dtype), rematerialize)

    def record(self) -> dict[str, Any]:
        return {"family": self.family, **schema.values(self)}

    def with_vocab_size(self, vocab_size: int) -> Self:
        return schema.build(type(self), schema.values(self) | {"vocab_size": vocab_size})

    @classmethod
    def variant_file(cls, size: str) -> str | None:
        """A gin file with what a size's dimensions leave open, if defaults do not say it."""
        return None

    @classmethod
    @abc.abstractmethod
    def recipe(cls, on_structure: bool) -> str:
        """The file in `t5x_configs/runs` that it is pre-trained with."""

    @classmethod
    def recipe_file(cls, recipe: str) -> str:
        """The file in `t5x_configs/runs` that it takes for `recipe`, or for "finetune"."""
        return cls.task_recipe if recipe == "finetune" else cls.text_recipes.get(recipe, recipe)

    @property
    def is_causal(self) -> bool:
        """Whether it predicts each token from those before it. Its output continues a prompt."""
        return self.objective is schema.CausalModeling

    @property
    def is_encoder_decoder(self) -> bool:
        """Whether one stack reads an input, and another writes an output."""
        return self.objective is schema.SpanCorruption

    @property
    def can_write(self) -> bool:
        """Whether it gives an output after a prompt, as a task needs."""
        return self.is_causal or self.is_encoder_decoder

    @property
    def context(self) -> int | None:
        """The most tokens that it can read, if there is a limit."""
        return None

    @abc.abstractmethod
    def decoding_numbers(self, tokens: int) -> int:
        """The numbers that decoding keeps for a text of so many `tokens`."""

    @property
    def numbers_per_pair(self) -> int:
        """Those that a layer holds for each pair of tokens, if it compares them."""
        return 0

    @abc.abstractmethod
    def count_parameters(self) -> int: ...

    def least_parameters(self) -> int:
        """A floor that takes no time to find, however large the model."""
        return self.count_parameters()

    @abc.abstractmethod
    def weights_per_token(self) -> tuple[int, int]:
        """The matrix entries that an input token passes through, and those of an output token."""

    @abc.abstractmethod
    def layers_per_token(self) -> tuple[int, int]:
        """The layers that an input token passes through, and those of an output token."""

    @classmethod
    def read_config(cls, config: Config) -> dict[str, Any]:
        """The value of each field."""
        return {ours: config.get(key, default) for ours, (key, default) in cls.config_keys.items()}

    def implemented(self) -> dict[str, list[Any]]:
        """The other keys that change what transformers computes, with the values that match us."""
        return {}

    def write_config(self, dropout: float) -> dict[str, Any]:
        """All of `config.json` but the special tokens. It suits transformers 4 and 5."""
        config = {key: getattr(self, ours) for ours, (key, _) in self.config_keys.items()}
        return config | {"model_type": self.family, "dtype": "float32"}

    def weight_table(self) -> Iterable[Weight]:
        """transformers' name for each weight. It serves import and export."""
        return ()

    def weight_shapes(self) -> Mapping[str, Shape]:
        """By path, as in "layer_0/attention/query/kernel". This traces the network."""
        return {path: array.shape for path, array in self.network().weight_shapes().items()}

    def complete_tensors(self, tensors: Tensors, config: Config, source: str) -> Tensors:
        """Adds any weight that we have and that a model with `config` does not store."""
        return tensors


class Transformer(Architecture):
    """Its layers attend, and it decodes with a cache of keys and values."""

    heads: int
    feed_forward_dim: int

    @property
    @abc.abstractmethod
    def head_width(self) -> int: ...

    def weight_shapes(self) -> Mapping[str, Shape]:
        """Our own networks name their parts alike, so the names tell, and JAX need not load."""
        if not str(self.network_class).startswith("structgen."):
            return super().weight_shapes()
        parts, shapes = self.part_shapes(), {}
        for path in self.weight_paths():
            module, _, leaf = path.replace("feed_forward/", "feed_forward_").rpartition("/")
            part = leaf if leaf in parts else module.rpartition("/")[2]
            shape = (self.model_dim,) if part.endswith("norm") else parts[part]
            shapes[path] = shape[-1:] if leaf == "bias" else shape
        return shapes

    def weight_paths(self) -> Iterable[str]:
        return (weight.ours for weight in self.weight_table())

    def part_shapes(self) -> dict[str, Shape]:
        """Of each table, and of each projection's kernel."""
        width, inner, wide = self.model_dim, self.heads * self.head_width, self.feed_forward_dim
        return {
            **dict.fromkeys(("embedding", "output_embedding"), (self.vocab_size, width)),
            **dict.fromkeys(("query", "key", "value"), (width, inner)),
            **dict.fromkeys(("feed_forward_gate", "feed_forward_input"), (width, wide)),
            "output": (inner, width),
            "feed_forward_output": (wide, width),
            "output_bias": (self.vocab_size,),
        }

    @property
    @abc.abstractmethod
    def cache_width(self) -> int:
        """The numbers in the keys that decoding keeps for one token."""

    def decoding_numbers(self, tokens: int) -> int:
        return 2 * self.cache_width * tokens

    @property
    def numbers_per_pair(self) -> int:
        return self.heads


@schema.section
class Stack(Transformer):
    """A Transformer with one stack of layers, and a limit to its context."""

    suffixes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "nl": ("layers",),
        "dm": ("model_dim",),
        "ff": ("feed_forward_dim",),
        "nh": ("heads",),
    }
    tied_output = True

    vocab_size: limits.Embeddings
    layers: limits.Layers
    model_dim: limits.Width
    feed_forward_dim: limits.Width
    heads: limits.Heads
    context_length: limits.Context

    def __post_init__(self) -> None:
        if self.model_dim % self.heads:
            raise ValueError(f"{self.heads} heads do not divide the width {self.model_dim}")
        limits.WIDTH.check("heads * head_dim", self.heads * self.head_width)
        limits.PARAMETERS.check("its size", self.least_parameters())

    @property
    def context(self) -> int:
        return self.context_length

    @property
    def head_width(self) -> int:
        return self.model_dim // self.heads

    @property
    def cache_width(self) -> int:
        return self._count("/attention/key/kernel") // self.model_dim

    def count_parameters(self) -> int:
        return self._count("")

    def least_parameters(self) -> int:
        """The largest matrices alone, since an exact count goes through every layer."""
        layer = 2 * (self.heads * self.head_width + self.feed_forward_dim)
        return (self.vocab_size + self.layers * layer) * self.model_dim

    def token_tables(self, embedding: str, output: str, *other_names: str) -> list[Weight]:
        """The rows of `weight_table` for the input's table and the output's."""
        if self.tied_output:
            return [Weight("embedding", embedding, copies=(output, *other_names))]
        return [
            Weight("embedding", embedding),
            Weight("output_embedding", output, copies=other_names),
        ]

    def _count(self, ending: str) -> int:
        return sum(size for name, size in _sizes(self).items() if name.endswith(ending))


@schema.section
class Decoder(Stack):
    """A causal Transformer, whose network is a `DecoderNetwork`."""

    objective = schema.CausalModeling
    vocabulary_kind = "byte-pair"

    @classmethod
    def recipe(cls, on_structure: bool) -> str:
        return "structure" if on_structure else "language"

    def weights_per_token(self) -> tuple[int, int]:
        return 0, self._count("/kernel") + self.vocab_size * self.model_dim

    def layers_per_token(self) -> tuple[int, int]:
        return 0, self.layers


def read_rotary(config: Config, kinds: Collection[str] = ()) -> dict[str, Any]:
    """The settings of rotary positions, with a `rope_type` that is "default" or among `kinds`."""
    # transformers 4 has them under the first key, and 5 under the second.
    key = "rope_scaling" if config.get("rope_scaling") else "rope_parameters"
    rotary = config.get(key) or {}
    kind = (
        rotary.get("rope_type", rotary.get("type", "default")) if isinstance(rotary, dict) else ""
    )
    if kind not in (known := ["default", *kinds]):
        raise InputError(f"{key} = {rotary} is not implemented. Use a rope_type among {known}.")
    if any(isinstance(value, dict) for value in rotary.values()):
        raise InputError(f"{key} by kind of layer is not implemented. Use one for all layers.")
    return rotary | {"rope_type": kind}


@functools.cache
def _sizes(stack: Stack) -> dict[str, int]:
    return {path: math.prod(shape) for path, shape in stack.weight_shapes().items()}
