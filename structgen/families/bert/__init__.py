"""BERT (Devlin et al. 2019): an encoder that predicts masked tokens from both sides."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveFloat

from structgen.models.architecture import Shape, Stack, Weight
from structgen.settings import schema

_LAYER = {
    **{f"attention/{name}": f"attention.self.{name}" for name in ("query", "key", "value")},
    "attention/output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "feed_forward_input": "intermediate.dense",
    "feed_forward_output": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}

TextTypes = Annotated[int, Field(ge=1, le=256)]


@schema.section
class BERT(Stack):
    family = "bert"
    title = "BERT"
    network_class = f"{__name__}.network:BERTNetwork"
    objective = schema.MaskedModeling
    vocabulary_kind = "masked"
    auto_class = "AutoModelForMaskedLM"
    tokenizer_class = "BertTokenizer"
    published_vocab_size = 30_522
    config_keys: ClassVar[Mapping[str, tuple[str, Any]]] = {
        "vocab_size": ("vocab_size", 30522),
        "layers": ("num_hidden_layers", 12),
        "model_dim": ("hidden_size", 768),
        "feed_forward_dim": ("intermediate_size", 3072),
        "heads": ("num_attention_heads", 12),
        "context_length": ("max_position_embeddings", 512),
        "norm_epsilon": ("layer_norm_eps", 1e-12),
        "text_types": ("type_vocab_size", 2),
    }
    body_prefix = "bert."
    # The first two served to predict the next sentence.
    unused_tensors = r"\w+\.pooler\..*|cls\.seq_relationship\..*|.*\.(position|token_type)_ids"
    saved_class: ClassVar[str] = "BertForMaskedLM"
    # transformers' names for the head, and within it for the projection and the norm.
    head_modules: ClassVar = ("cls.predictions", "transform.dense", "transform.LayerNorm")

    norm_epsilon: PositiveFloat = 1e-12
    text_types: TextTypes = 2

    @classmethod
    def recipe(cls, on_structure: bool) -> str:
        return "masked"

    @property
    def position_rows(self) -> int:
        return self.context_length

    def weights_per_token(self) -> tuple[int, int]:
        head = (self.model_dim + self.vocab_size) * self.model_dim
        return self._count("/kernel") - self.model_dim**2, head

    def layers_per_token(self) -> tuple[int, int]:
        return self.layers, 0

    def implemented(self) -> dict[str, list[Any]]:
        return {
            "hidden_act": ["gelu", "gelu_python"],
            "position_embedding_type": ["absolute"],
            "is_decoder": [False],
            "add_cross_attention": [False],
            "tie_word_embeddings": [True],
        }

    def write_config(self, dropout: float) -> dict[str, Any]:
        return super().write_config(dropout) | {
            "architectures": [self.saved_class],
            "hidden_act": "gelu",
            **dict.fromkeys(("attention_probs_dropout_prob", "hidden_dropout_prob"), dropout),
        }

    def part_shapes(self) -> dict[str, Shape]:
        return super().part_shapes() | {
            "position_embedding": (self.position_rows, self.model_dim),
            "type_embedding": (self.text_types, self.model_dim),
            "head": (self.model_dim, self.model_dim),
        }

    def weight_table(self) -> Iterator[Weight]:
        inputs, (head, projection, norm) = f"{self.body_prefix}embeddings", self.head_modules
        yield from self.token_tables(f"{inputs}.word_embeddings.weight", f"{head}.decoder.weight")
        yield Weight("position_embedding", f"{inputs}.position_embeddings.weight")
        yield Weight("type_embedding", f"{inputs}.token_type_embeddings.weight")
        yield Weight("output_bias", f"{head}.bias", copies=(f"{head}.decoder.bias",))
        yield from _module("input_norm", f"{inputs}.LayerNorm")
        yield from _module("head", f"{head}.{projection}")
        yield from _module("head_norm", f"{head}.{norm}")
        for index in range(self.layers):
            layer = "last_layer" if index == self.layers - 1 else f"layer_{index}"
            stored = f"{self.body_prefix}encoder.layer.{index}"
            for ours, theirs in _LAYER.items():
                yield from _module(f"{layer}/{ours}", f"{stored}.{theirs}")


def _module(ours: str, theirs: str) -> Iterator[Weight]:
    if ours.endswith("norm"):  # The first checkpoints keep TensorFlow's names.
        yield Weight(f"{ours}/scale", f"{theirs}.weight", copies=(f"{theirs}.gamma",))
        yield Weight(f"{ours}/bias", f"{theirs}.bias", copies=(f"{theirs}.beta",))
    else:
        yield Weight(f"{ours}/kernel", f"{theirs}.weight", transposed=True)
        yield Weight(f"{ours}/bias", f"{theirs}.bias")


FAMILY = BERT
