"""Llama (Touvron et al. 2023): rotary positions, shared keys, RMS norms and gated layers."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from pydantic import PositiveFloat

from structgen.errors import InputError
from structgen.models.architecture import Config, Decoder, Shape, Weight, read_rotary
from structgen.settings import limits, schema

_NORMS = {"attention_norm": "input_layernorm", "feed_forward_norm": "post_attention_layernorm"}
_ATTENTION = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "o_proj"}
_FEED_FORWARD = {"gate": "gate_proj", "input": "up_proj", "output": "down_proj"}
# Llama 3's way to stretch its context: our field, and transformers' key.
_STRETCHING = {
    "unstretched_context": "original_max_position_embeddings",
    "slow_turns": "low_freq_factor",
    "fast_turns": "high_freq_factor",
}


@schema.section
class Llama(Decoder):
    family = "llama"
    title = "Llama"
    network_class = f"{__name__}.network:LlamaNetwork"
    published_vocab_size = 49_152  # SmolLM2's, whose dimensions llama-135m has.
    suffixes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **Decoder.suffixes,
        "kh": ("key_value_heads",),
        "kv": ("head_dim",),
    }
    config_keys: ClassVar = {
        "vocab_size": ("vocab_size", 32000),
        "layers": ("num_hidden_layers", 32),
        "model_dim": ("hidden_size", 4096),
        "feed_forward_dim": ("intermediate_size", 11008),
        "heads": ("num_attention_heads", 32),
        "context_length": ("max_position_embeddings", 2048),
        "key_value_heads": ("num_key_value_heads", None),
        "head_dim": ("head_dim", None),
        "tied_output": ("tie_word_embeddings", False),
        "attention_bias": ("attention_bias", False),
        "feed_forward_bias": ("mlp_bias", False),
        "norm_epsilon": ("rms_norm_eps", 1e-6),
        "rotary_base": ("rope_theta", 10_000.0),
    }
    body_prefix = "model."
    unused_tensors = r".*\.rotary_emb\.inv_freq"

    key_value_heads: limits.Heads | None = None  # By default, each head has its own.
    head_dim: limits.Width | None = None  # By default, the heads share out the model's width.
    tied_output: bool = True
    attention_bias: bool = False
    feed_forward_bias: bool = False
    norm_epsilon: PositiveFloat = 1e-5
    rotary_base: PositiveFloat = 10_000.0
    # Frequencies are divided by `stretch`. With an `unstretched_context`, that holds only for those
    # that make under `slow_turns` turns in it. Those over `fast_turns` stay; the rest lie between.
    stretch: PositiveFloat = 1.0
    unstretched_context: limits.Context | None = None
    slow_turns: PositiveFloat = 1.0
    fast_turns: PositiveFloat = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key_value_heads and self.heads % self.key_value_heads:
            raise ValueError(
                f"{self.key_value_heads} key-value heads do not divide {self.heads} heads"
            )
        if self.head_width % 2:
            raise ValueError(f"rotary positions need heads of even width, not {self.head_width}")
        if self.slow_turns >= self.fast_turns:
            raise ValueError("slow_turns must be below fast_turns")

    @property
    def head_width(self) -> int:
        return self.head_dim or super().head_width

    @classmethod
    def read_config(cls, config: Config) -> dict[str, Any]:
        values, rotary = super().read_config(config), read_rotary(config, ("linear", "llama3"))
        values["rotary_base"] = rotary.get("rope_theta", values["rotary_base"])
        if (share := rotary.get("partial_rotary_factor")) not in (None, 1):
            raise InputError(f"partial_rotary_factor = {share} is not implemented. Use 1.")
        if rotary["rope_type"] != "default":
            values["stretch"] = rotary.get("factor")
        if rotary["rope_type"] == "llama3":
            key = _STRETCHING["unstretched_context"]  # At the top level, it prevails.
            stated = rotary | {key: config.get(key, rotary.get(key, values["context_length"]))}
            values |= {ours: stated.get(theirs) for ours, theirs in _STRETCHING.items()}
        return values

    def implemented(self) -> dict[str, list[Any]]:
        return {"hidden_act": ["silu", "swish"], "partial_rotary_factor": [1.0, None]}

    def write_config(self, dropout: float) -> dict[str, Any]:
        scaling = None if self.stretch == 1 else {"rope_type": "linear", "factor": self.stretch}
        if self.unstretched_context:
            scaling = {theirs: getattr(self, ours) for ours, theirs in _STRETCHING.items()}
            scaling |= {"rope_type": "llama3", "factor": self.stretch}
        return super().write_config(dropout) | {
            "architectures": ["LlamaForCausalLM"],
            "hidden_act": "silu",
            "attention_dropout": dropout,
            "rope_scaling": scaling,
        }

    def part_shapes(self) -> dict[str, Shape]:
        shared = (self.model_dim, (self.key_value_heads or self.heads) * self.head_width)
        return super().part_shapes() | {"key": shared, "value": shared}

    def weight_table(self) -> Iterator[Weight]:
        yield from self.token_tables("model.embed_tokens.weight", "lm_head.weight")
        yield Weight("final_norm/scale", "model.norm.weight")
        for index in range(self.layers):
            ours, theirs = f"layer_{index}", f"model.layers.{index}"
            for name, module in _NORMS.items():
                yield Weight(f"{ours}/{name}/scale", f"{theirs}.{module}.weight")
            for here, there, modules, has_bias in (
                ("attention/", "self_attn", _ATTENTION, self.attention_bias),
                ("feed_forward_", "mlp", _FEED_FORWARD, self.feed_forward_bias),
            ):
                for name, module in modules.items():
                    path, stored = f"{ours}/{here}{name}", f"{theirs}.{there}.{module}"
                    yield Weight(f"{path}/kernel", f"{stored}.weight", transposed=True)
                    if has_bias:
                        yield Weight(f"{path}/bias", f"{stored}.bias")


FAMILY = Llama
