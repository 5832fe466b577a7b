"""What kind of language model a config.json describes, and its size. No weights are read."""

import os
from typing import Any

import torch
import transformers
from etils import epath

from structgen.errors import InputError
from structgen.families import FAMILIES
from structgen.interop.hf_engine.messages import explaining, needs_trust
from structgen.interop.repository import CONFIG, Repository
from structgen.settings import limits

# For each kind, the class that loads it, and its table of transformers' own models.
_CLASSES = {
    "encoder-decoder": ("AutoModelForSeq2SeqLM", "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING"),
    "masked": ("AutoModelForMaskedLM", "MODEL_FOR_MASKED_LM_MAPPING"),
    "causal": ("AutoModelForCausalLM", "MODEL_FOR_CAUSAL_LM_MAPPING"),
}
_CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "context_length")


def auto_class(kind: str) -> Any:
    return getattr(transformers, _CLASSES[kind][0])


def describe(repository: Repository, folder: epath.Path) -> dict[str, Any]:
    """The fields of a `ForeignArchitecture`."""
    options = {"trust_remote_code": repository.is_trusted}
    if not repository.is_trusted and _has_own_code(repository.read_json(CONFIG)):
        raise needs_trust(repository.name)
    with explaining(repository.name, f"use its {CONFIG}"):
        config = transformers.AutoConfig.from_pretrained(os.fspath(folder), **options)
        kind = _kind(config, repository.name)
        of_text = config if config.is_encoder_decoder else config.get_text_config()
        layers = getattr(getattr(of_text, "encoder", of_text), "num_hidden_layers", 0)
        limits.LAYERS.check(repository.place(CONFIG), layers)
        with torch.device("meta"):
            model = auto_class(kind).from_config(config, **options)
        rows, width = model.get_input_embeddings().weight.shape
        return {
            "model_type": config.model_type,
            "kind": kind,
            "vocab_size": rows,
            "model_dim": getattr(of_text, "hidden_size", width),
            "layers": layers,
            "context_length": _context(of_text, model),
            "parameters": model.num_parameters(),
        }


def _has_own_code(config: dict[str, Any]) -> bool:
    """A model that transformers has since taken in may still ship its first code, and need none.

    But code under the type of one of our families is there to compute something else.
    """
    listed = config.get("auto_map") or {}
    classes = [listed[name].rpartition(".")[2] for name, _ in _CLASSES.values() if name in listed]
    is_taken_in = all(hasattr(transformers, name) for name in classes)
    return bool(classes) and (config.get("model_type") in FAMILIES or not is_taken_in)


def _kind(config: Any, name: str) -> str:
    """BERT's type has both a masked and a causal class, and BART's all three."""
    listed, classes = getattr(config, "auto_map", None) or {}, {}
    for kind, (auto, table) in _CLASSES.items():
        if auto in listed:
            classes[kind] = listed[auto].rpartition(".")[2]
        elif type(config) in (models := getattr(transformers, table)):
            classes[kind] = models[type(config)].__name__
    if not classes:
        raise InputError(
            f"{name}: transformers has no language model of the type {config.model_type!r}. Name a"
            " causal, masked or encoder-decoder model of text."
        )
    saved_as = [kind for kind in classes if classes[kind] in (config.architectures or ())]
    usual = "encoder-decoder" if config.is_encoder_decoder else "masked"
    if getattr(config, "is_decoder", False) or getattr(config, "causal", False):
        usual = "causal"
    candidates = saved_as or list(classes)
    return usual if usual in candidates else candidates[-1]


def _context(config: Any, model: Any) -> int | None:
    stated = (getattr(config, key, None) for key in _CONTEXT_KEYS)
    if (context := next((n for n in stated if isinstance(n, int) and n > 0), None)) is None:
        return None
    # RoBERTa and its kin count positions from just after the id of their padding.
    embeddings = getattr(model.base_model, "embeddings", None)
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    return context if padding is None else context - padding - 1
