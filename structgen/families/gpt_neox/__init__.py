"""GPT-NeoX (Black et al. 2022), the network of Pythia: parallel layers, partly rotary heads."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat

from structgen.models.architecture import TANH_GELU, Config, Decoder, Weight, read_rotary
from structgen.settings import schema

_NORMS = {"attention_norm": "input_layernorm", "feed_forward_norm": "post_attention_layernorm"}
_PROJECTIONS = {
    **{f"attention/{name}": "attention.query_key_value" for name in ("query", "key", "value")},
    "attention/output": "attention.dense",
    "feed_forward_input": "mlp.dense_h_to_4h",
    "feed_forward_output": "mlp.dense_4h_to_h",
}


@schema.section
class GPTNeoX(Decoder):
    family = "gpt_neox"
    title = "GPT-NeoX"
    network_class = f"{__name__}.network:GPTNeoXNetwork"
    tokenizer_class = "GPTNeoXTokenizer"
    published_vocab_size = 50_304
    config_keys: ClassVar = {
        "vocab_size": ("vocab_size", 50432),
        "layers": ("num_hidden_layers", 44),
        "model_dim": ("hidden_size", 6144),
        "feed_forward_dim": ("intermediate_size", 24576),
        "heads": ("num_attention_heads", 64),
        "context_length": ("max_position_embeddings", 2048),
        "activation": ("hidden_act", "gelu"),
        "parallel_residual": ("use_parallel_residual", True),
        "tied_output": ("tie_word_embeddings", False),
        "attention_bias": ("attention_bias", True),
        "norm_epsilon": ("layer_norm_eps", 1e-5),
        "rotary_base": ("rotary_emb_base", 10_000.0),
        "rotary_share": ("rotary_pct", 0.25),
    }
    body_prefix = "gpt_neox."
    unused_tensors = r".*\.(attention\.(masked_)?bias|rotary_emb\.inv_freq)"

    activation: Literal["gelu", "gelu_new"] = "gelu"  # The second is the tanh approximation.
    parallel_residual: bool = True
    tied_output: bool = False
    attention_bias: bool = True
    norm_epsilon: PositiveFloat = 1e-5
    rotary_base: PositiveFloat = 10_000.0
    rotary_share: Annotated[float, Field(gt=0, le=1)] = 0.25  # Of each head's dimensions.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rotary_dim % 2 or not self.rotary_dim:
            raise ValueError(
                f"rotary positions need an even number of a head's dimensions, and a share of"
                f" {self.rotary_share} gives {self.rotary_dim}"
            )

    @property
    def rotary_dim(self) -> int:
        return int(self.model_dim // self.heads * self.rotary_share)

    @classmethod
    def read_config(cls, config: Config) -> dict[str, Any]:
        values, rotary = super().read_config(config), read_rotary(config)
        if values["activation"] in TANH_GELU:
            values["activation"] = "gelu_new"
        # transformers 5 has moved these two.
        moved = {"rotary_base": "rope_theta", "rotary_share": "partial_rotary_factor"}
        return values | {ours: rotary[theirs] for ours, theirs in moved.items() if theirs in rotary}

    def implemented(self) -> dict[str, list[Any]]:
        return {"head_dim": [self.head_width, None]}

    def write_config(self, dropout: float) -> dict[str, Any]:
        return super().write_config(dropout) | {
            "architectures": ["GPTNeoXForCausalLM"],
            **dict.fromkeys(("attention_dropout", "hidden_dropout"), dropout),
        }

    def weight_table(self) -> Iterator[Weight]:
        yield from self.token_tables(
            "gpt_neox.embed_in.weight", "embed_out.weight", "lm_head.weight"
        )
        yield from _norm("final_norm", "gpt_neox.final_layer_norm")
        for index in range(self.layers):
            ours, theirs = f"layer_{index}", f"gpt_neox.layers.{index}"
            for name, module in _NORMS.items():
                yield from _norm(f"{ours}/{name}", f"{theirs}.{module}")
            for name, module in _PROJECTIONS.items():
                path, stored = f"{ours}/{name}", f"{theirs}.{module}"
                # One tensor holds the first head's query, key and value, then the second head's.
                blocks = self.heads if module.endswith("query_key_value") else 1
                yield Weight(f"{path}/kernel", f"{stored}.weight", transposed=True, blocks=blocks)
                if self.attention_bias or not name.startswith("attention"):
                    yield Weight(f"{path}/bias", f"{stored}.bias", blocks=blocks)


def _norm(ours: str, theirs: str) -> list[Weight]:
    return [Weight(f"{ours}/scale", f"{theirs}.weight"), Weight(f"{ours}/bias", f"{theirs}.bias")]


FAMILY = GPTNeoX
