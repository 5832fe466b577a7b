"""The architecture in a `config.json`, if we compute what transformers would."""

import json
from typing import Any

from structgen.errors import InputError
from structgen.families import FAMILIES
from structgen.interop.repository import CONFIG, Repository
from structgen.models.architecture import Architecture
from structgen.settings import schema

_ADAPTER = "adapter_config.json"


def read_architecture(repository: Repository) -> Architecture:
    if _ADAPTER in repository:
        raise InputError(
            f"{repository.place(_ADAPTER)}: adapters are not implemented. Merge it into the model"
            " with PEFT's merge_and_unload, and save that in a new folder."
        )
    if CONFIG not in repository:
        raise InputError(
            f"{repository.name}: is not a model. Name a run folder (with run.json), a Hugging Face"
            f" model (with {CONFIG}) or a T5X checkpoint."
        )
    config, place = repository.read_json(CONFIG), repository.place(CONFIG)
    known = [name for name, family in FAMILIES.items() if family.is_in_transformers]
    if (kind := config.get("model_type")) not in known:
        raise InputError(
            f"{place}: model_type is {json.dumps(kind)}, which is not implemented. Use a model of"
            f" one of the types {', '.join(known)}, or add a family (docs/python.md)."
        )
    family = FAMILIES[kind]
    try:
        architecture = schema.build(family, family.read_config(config))
    except InputError as error:
        raise InputError(f"{place}: {_in_their_words(str(error), family)}") from None
    window = config.get("sliding_window")
    if isinstance(window, int) and architecture.context and window >= architecture.context:
        del config["sliding_window"]  # No text is long enough for it to slide.
    for key, allowed in implemented(architecture).items():
        if key in config and config[key] not in allowed:
            wanted = f"with {json.dumps(allowed[0])}" if allowed else "without that key"
            raise InputError(
                f"{place}: {key} = {json.dumps(config[key])} is not implemented. Use a model"
                f" {wanted}."
            )
    return architecture


def implemented(architecture: Architecture) -> dict[str, list[Any]]:
    """The keys that change what transformers computes and are no setting here, with our values.

    Those listed here are read by code that all families share. A test tries every key that
    transformers' source reads, and fails on one that changes the logits and is ignored.
    """
    layers = architecture.layers_per_token()[1]
    return architecture.implemented() | {
        "auto_map": [None, {}],
        "transformers_weights": [None, "model.safetensors", "model.safetensors.index.json"],
        "pruned_heads": [{}, None],
        "quantization_config": [None],
        "fusion_config": [None, {}],
        "per_layer_config": [None, {}],
        # In an encoder-decoder, either value would apply to both stacks.
        "is_causal": [True] if architecture.is_causal else [],
        "is_encoder_decoder": [architecture.is_encoder_decoder],
        # These decide how much of a text the cache keeps for decoding.
        "sliding_window": [None],
        "attention_chunk_size": [None],
        "layer_types": [None, ["full_attention"] * layers],
        "kv_sharing_modes": [None],
    }


def _in_their_words(message: str, family: type[Architecture]) -> str:
    for ours, (theirs, _) in family.config_keys.items():
        message = message.replace(f"{family.__name__}.{ours} ", f"{theirs} ")
    return message
