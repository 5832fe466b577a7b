"""The architecture in a `config.json`, if we compute what transformers would."""

import json
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.families import FAMILIES
from structgen.interop.repository import ADAPTER_CONFIG, CONFIG, TRAINER_CHECKPOINT, Repository
from structgen.models.architecture import Architecture
from structgen.settings import limits, schema


class NoFamilyError(InputError):
    """A model that no family here computes as transformers would."""

    def __init__(self, reason: str) -> None:
        self.reason = reason.partition(". Use ")[0].rstrip(".")

    def __str__(self) -> str:
        return (
            f"{self.reason}. Such a model can be scored through transformers, as by `structgen"
            " evaluate`, but not trained or exported. For that, use one of the families that"
            " `structgen models` lists."
        )


def read_architecture(repository: Repository) -> Architecture:
    if ADAPTER_CONFIG in repository:
        raise NoFamilyError(
            f"{repository.name}: is an adapter, and PEFT's merge_and_unload has not merged it"
        )
    if CONFIG not in repository:
        raise InputError(f"{repository.name}: {_why_no_model(repository)}")
    config, place = repository.read_json(CONFIG), repository.place(CONFIG)
    known = [name for name, family in FAMILIES.items() if family.is_in_transformers]
    if (kind := config.get("model_type")) not in known:
        raise NoFamilyError(f"{place}: model_type is {json.dumps(kind)}, which has no family here")
    family = FAMILIES[kind]
    try:
        architecture = schema.build(family, family.read_config(config))
    except InputError as error:
        # transformers would only try to allocate what is over a limit.
        refusal = InputError if limits.IS_OVER in str(error) else NoFamilyError
        raise refusal(f"{place}: {_in_their_words(str(error), family)}") from None
    window = config.get("sliding_window")
    if isinstance(window, int) and architecture.context and window >= architecture.context:
        del config["sliding_window"]  # No text is long enough for it to slide.
    for key, allowed in implemented(architecture).items():
        if key in config and config[key] not in allowed:
            raise NoFamilyError(
                f"{place}: {key} = {json.dumps(config[key])} is not implemented here"
            )
    return architecture


def _why_no_model(repository: Repository) -> str:
    entries = files.contents(repository.folder) if repository.folder else []
    if saved := [path for path in entries if TRAINER_CHECKPOINT.fullmatch(path.name)]:
        return (
            f"holds a Trainer's checkpoints, and no final model. Name one, such as {saved[0]}, or"
            " score them all with --checkpoints all."
        )
    return (
        f"is not a model. Name a run folder (with run.json), a Hugging Face model (with {CONFIG})"
        " or a T5X checkpoint."
    )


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
