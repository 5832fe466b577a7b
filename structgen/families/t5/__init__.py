"""T5 1.0 and 1.1 (Raffel et al. 2020): the encoder-decoder."""

import logging
import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat

from structgen.models.architecture import TANH_GELU, Config, Shape, Tensors, Transformer, Weight
from structgen.settings import limits, schema

logger = logging.getLogger(__name__)

START_ID = 0  # The decoder's first input.
_TABLE, _HEAD = "shared.weight", "lm_head.weight"


@schema.section
class T5(Transformer):
    """T5 1.0 is ReLU with a tied output; 1.1 is gated and untied."""

    family = "t5"
    title = "T5"
    network_class = f"{__name__}.network:T5Network"
    tokenizer_class = "T5Tokenizer"
    objective = schema.SpanCorruption
    auto_class = "AutoModelForSeq2SeqLM"
    vocabulary_kind = "unigram"
    published_vocab_size = 32_128
    # The abbreviations of the t5-efficient checkpoints.
    suffixes: ClassVar = {
        "nl": ("encoder_layers", "decoder_layers"),
        "el": ("encoder_layers",),
        "dl": ("decoder_layers",),
        "dm": ("model_dim",),
        "ff": ("feed_forward_dim",),
        "kv": ("head_dim",),
        "nh": ("heads",),
    }
    config_keys: ClassVar = {
        "vocab_size": ("vocab_size", 32128),
        "encoder_layers": ("num_layers", 6),
        "decoder_layers": ("num_decoder_layers", None),
        "model_dim": ("d_model", 512),
        "feed_forward_dim": ("d_ff", 2048),
        "heads": ("num_heads", 8),
        "head_dim": ("d_kv", 64),
        "activation": ("feed_forward_proj", "relu"),
        "tied_output": ("tie_word_embeddings", True),
        "position_buckets": ("relative_attention_num_buckets", 32),
        "max_distance": ("relative_attention_max_distance", 128),
        "norm_epsilon": ("layer_norm_epsilon", 1e-6),
    }
    unused_tensors = r"decoder\.block\.0\.layer\.1\.\w+\.relative_attention_bias\.weight"

    vocab_size: limits.Embeddings
    encoder_layers: limits.Layers
    decoder_layers: limits.Layers
    model_dim: limits.Width
    feed_forward_dim: limits.Width
    heads: limits.Heads
    head_dim: limits.Width
    activation: Literal["relu", "gated-gelu"]
    tied_output: bool
    position_buckets: Annotated[limits.Context, Field(ge=4)] = 32
    max_distance: limits.Context = 128
    norm_epsilon: PositiveFloat = 1e-6

    def __post_init__(self) -> None:
        if self.max_distance <= self.position_buckets // 2:
            raise ValueError("max_distance must be over half of position_buckets")
        limits.WIDTH.check("heads * head_dim", self.heads * self.head_dim)
        limits.PARAMETERS.check("its size", self.count_parameters())

    @classmethod
    def variant_file(cls, size: str) -> str:
        return f"t5x_configs/models/{'t5_1_1' if 'v1_1' in size else 't5_1_0'}.gin"

    @classmethod
    def recipe(cls, on_structure: bool) -> str:
        return "pretrain"

    @property
    def depths(self) -> dict[str, int]:
        return {"encoder": self.encoder_layers, "decoder": self.decoder_layers}

    @property
    def head_width(self) -> int:
        return self.head_dim

    @property
    def cache_width(self) -> int:
        return self.decoder_layers * self.heads * self.head_dim

    def count_parameters(self) -> int:
        """In closed form, because tracing every network of a grid would take a minute."""
        norms = (2 * self.encoder_layers + 3 * self.decoder_layers + 2) * self.model_dim
        positions = 2 * self.position_buckets * self.heads
        inputs = 0 if self.tied_output else self.vocab_size * self.model_dim
        return sum(self.weights_per_token()) + norms + positions + inputs

    def weights_per_token(self) -> tuple[int, int]:
        width = self.model_dim
        attention = 4 * width * self.heads * self.head_dim
        feed_forward = (2 if self.activation == "relu" else 3) * width * self.feed_forward_dim
        decoder = self.decoder_layers * (2 * attention + feed_forward) + self.vocab_size * width
        return self.encoder_layers * (attention + feed_forward), decoder

    def layers_per_token(self) -> tuple[int, int]:
        return self.encoder_layers, self.decoder_layers

    @classmethod
    def read_config(cls, config: Config) -> dict[str, Any]:
        values = super().read_config(config)
        if values["decoder_layers"] is None:
            values["decoder_layers"] = values["encoder_layers"]
        # transformers 5 saves every T5 as tied, and keeps the difference under this key.
        if config.get("scale_decoder_outputs") is False:
            values["tied_output"] = False
        return values

    def implemented(self) -> dict[str, list[Any]]:
        is_gated = self.activation == "gated-gelu"
        return {
            # transformers takes these four as other names for settings, and they prevail.
            "head_dim": [self.head_dim],
            "hidden_size": [self.model_dim],
            "num_attention_heads": [self.heads],
            "num_hidden_layers": [self.encoder_layers],
            "dense_act_fn": TANH_GELU if is_gated else ["relu"],
            "is_gated_act": [is_gated],
            "scale_decoder_outputs": [self.tied_output],
            "decoder_start_token_id": [START_ID, None],
        }

    def write_config(self, dropout: float) -> dict[str, Any]:
        return super().write_config(dropout) | {
            "architectures": ["T5ForConditionalGeneration"],
            "is_encoder_decoder": True,
            "dropout_rate": dropout,
            # Without this, transformers 5 gives the decoder's cache the encoder's depth.
            "decoder_layers": self.decoder_layers,
        }

    def part_shapes(self) -> dict[str, Shape]:
        return super().part_shapes() | {"position_bias": (self.position_buckets, self.heads)}

    def weight_table(self) -> Iterator[Weight]:
        copies = tuple(f"{stack}.embed_tokens.weight" for stack in self.depths)
        yield Weight("embedding", _TABLE, copies=(*copies, _HEAD) if self.tied_output else copies)
        if not self.tied_output:
            yield Weight("output_embedding", _HEAD)
        for stack, depth in self.depths.items():
            bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
            yield Weight(f"{stack}/position_bias", bias)
            yield Weight(f"{stack}/final_norm/scale", f"{stack}.final_layer_norm.weight")
            for index in range(depth):
                yield from self._layer_weights(stack, index)

    def _layer_weights(self, stack: str, index: int) -> Iterator[Weight]:
        attention = {"query": "q", "key": "k", "value": "v", "output": "o"}
        inputs = {"input": "wi"} if self.activation == "relu" else {"gate": "wi_0", "input": "wi_1"}
        parts = [
            ("attention", "SelfAttention", attention),
            *([("cross_attention", "EncDecAttention", attention)] if stack == "decoder" else []),
            ("feed_forward", "DenseReluDense", inputs | {"output": "wo"}),
        ]
        for number, (part, module, projections) in enumerate(parts):
            ours, theirs = f"{stack}/layer_{index}/{part}", f"{stack}.block.{index}.layer.{number}"
            yield Weight(f"{ours}_norm/scale", f"{theirs}.layer_norm.weight")
            for name, short in projections.items():
                yield Weight(f"{ours}/{name}/kernel", f"{theirs}.{module}.{short}.weight", True)

    def complete_tensors(self, tensors: Tensors, config: Config, source: str) -> Tensors:
        """transformers 5 can tie an output without scaling it, a form that we have only untied."""
        is_unscaled_and_tied = not self.tied_output and config.get("tie_word_embeddings", True)
        if not is_unscaled_and_tied or _HEAD in tensors or _TABLE not in tensors:
            return tensors
        logger.warning(
            f"{source} has an unscaled output that shares the input's table. It gets a copy of that"
            " table: the logits are the same, and training here moves the two apart."
        )
        return tensors | {_HEAD: tensors[_TABLE]}


def model_key(name: str) -> str:
    """One spelling for google/t5-efficient-base-nl8, T5 base NL8, t5-base-nl8 and NL8."""
    name = re.sub(r"\b(nl|el|dl|dm|ff|kv|nh)[\s_-]+(?=\d)", r"\1", name.lower().rpartition("/")[2])
    parts = [part for part in re.split(r"[\s_-]+", name) if part not in ("", "t5", "efficient")]
    if parts and re.fullmatch(r"[a-z][a-z]\d+k?", parts[0]):
        parts.insert(0, "base")
    # The public checkpoints' names round these two widths.
    widths = {"ff1000": "ff1024", "ff1k": "ff1024", "ff2000": "ff2048", "ff2k": "ff2048"}
    return "-".join(["t5", *(widths.get(part, part) for part in parts)])


FAMILY = T5
