"""RoBERTa (Liu et al. 2019): BERT's network, with positions that start after the padding id."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveFloat

from structgen.families.bert import BERT, TextTypes
from structgen.models.architecture import Config
from structgen.settings import schema


@schema.section
class RoBERTa(BERT):
    family = "roberta"
    title = "RoBERTa"
    network_class = f"{__name__}.network:RoBERTaNetwork"
    tokenizer_class = "RobertaTokenizer"
    published_vocab_size = 50_265
    config_keys: ClassVar = {
        **BERT.config_keys,
        "vocab_size": ("vocab_size", 50265),
        "padding_id": ("pad_token_id", 1),
    }
    body_prefix = "roberta."
    saved_class = "RobertaForMaskedLM"
    head_modules: ClassVar = ("lm_head", "dense", "layer_norm")

    norm_epsilon: PositiveFloat = 1e-5
    text_types: TextTypes = 1
    padding_id: Annotated[int, Field(ge=0, lt=2**16)] = 1

    @property
    def position_rows(self) -> int:
        return self.padding_id + 1 + self.context_length

    @classmethod
    def read_config(cls, config: Config) -> dict[str, Any]:
        values = super().read_config(config)
        if isinstance(values["context_length"], int) and isinstance(values["padding_id"], int):
            values["context_length"] -= values["padding_id"] + 1
        return values

    def write_config(self, dropout: float) -> dict[str, Any]:
        return super().write_config(dropout) | {"max_position_embeddings": self.position_rows}


FAMILY = RoBERTa
