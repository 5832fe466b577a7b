"""GPT-2 (Radford et al. 2019): a decoder with learned positions and a tied output."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from pydantic import PositiveFloat

from structgen.models.architecture import TANH_GELU, Config, Decoder, Shape, Weight
from structgen.settings import schema

_LAYER = {
    "attention_norm": "ln_1",
    "attention/query": "attn.c_attn",
    "attention/key": "attn.c_attn",
    "attention/value": "attn.c_attn",
    "attention/output": "attn.c_proj",
    "feed_forward_norm": "ln_2",
    "feed_forward_input": "mlp.c_fc",
    "feed_forward_output": "mlp.c_proj",
}


@schema.section
class GPT2(Decoder):
    family = "gpt2"
    title = "GPT-2"
    network_class = f"{__name__}.network:GPT2Network"
    tokenizer_class = "GPT2Tokenizer"
    published_vocab_size = 50_257
    config_keys: ClassVar = {
        "vocab_size": ("vocab_size", 50257),
        "layers": ("n_layer", 12),
        "model_dim": ("n_embd", 768),
        "feed_forward_dim": ("n_inner", None),
        "heads": ("n_head", 12),
        "context_length": ("n_positions", 1024),
        "scale_attention_by_layer": ("scale_attn_by_inverse_layer_idx", False),
        "norm_epsilon": ("layer_norm_epsilon", 1e-5),
        "activation": ("activation_function", "gelu_new"),
    }
    body_prefix = "transformer."
    unused_tensors = r".*\.attn\.(masked_)?bias"  # Causal masks.

    scale_attention_by_layer: bool
    norm_epsilon: PositiveFloat = 1e-5
    activation: Literal["gelu_new", "gelu", "relu", "silu"] = (
        "gelu_new"  # The first is tanh's form.
    )

    def record(self) -> dict[str, Any]:
        """An experiment knows an imported model by this, which was stored without the default."""
        record = super().record()
        if self.activation == "gelu_new":
            del record["activation"]
        return record

    @classmethod
    def variant_file(cls, size: str) -> str:
        return "t5x_configs/models/gpt2.gin"

    @classmethod
    def read_config(cls, config: Config) -> dict[str, Any]:
        values = super().read_config(config)
        if values["feed_forward_dim"] is None and isinstance(values["model_dim"], int):
            values["feed_forward_dim"] = 4 * values["model_dim"]
        if values["activation"] in TANH_GELU:
            values["activation"] = "gelu_new"
        return values

    def implemented(self) -> dict[str, list[Any]]:
        return {
            # transformers takes these four as other names for settings, and they prevail.
            "hidden_size": [self.model_dim],
            "max_position_embeddings": [self.context_length],
            "num_attention_heads": [self.heads],
            "num_hidden_layers": [self.layers],
            "add_cross_attention": [False],
            "scale_attn_weights": [True],
            "tie_word_embeddings": [True],
        }

    def write_config(self, dropout: float) -> dict[str, Any]:
        return super().write_config(dropout) | {
            "architectures": ["GPT2LMHeadModel"],
            **dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), dropout),
        }

    def part_shapes(self) -> dict[str, Shape]:
        return super().part_shapes() | {"position_embedding": (self.context_length, self.model_dim)}

    def weight_table(self) -> Iterator[Weight]:
        yield from self.token_tables("transformer.wte.weight", "lm_head.weight")
        yield Weight("position_embedding", "transformer.wpe.weight")
        modules = {
            f"layer_{index}/{ours}": f"h.{index}.{theirs}"
            for index in range(self.layers)
            for ours, theirs in _LAYER.items()
        }
        for ours, theirs in (modules | {"final_norm": "ln_f"}).items():
            leaf = "scale" if ours.endswith("norm") else "kernel"
            yield Weight(f"{ours}/{leaf}", f"transformer.{theirs}.weight")
            yield Weight(f"{ours}/bias", f"transformer.{theirs}.bias")


FAMILY = GPT2
