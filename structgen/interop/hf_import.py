"""A Hugging Face model as one of ours."""

import json
import re
from typing import Any

from structgen.errors import InputError
from structgen.families import FAMILIES
from structgen.families.sizes import MAX_LAYERS
from structgen.interop import weight_table
from structgen.interop.hf_vocabulary import read_vocabulary
from structgen.interop.model import Model, check_fit
from structgen.interop.repository import CONFIG, Repository
from structgen.interop.weight_files import read_tensors
from structgen.models.architecture import Architecture, Tensors
from structgen.settings import schema

# Keys that change what transformers computes in any family, and the values that match us.
_IMPLEMENTED: dict[str, list[Any]] = {
    "auto_map": [None, {}],
    "pruned_heads": [{}, None],
    "quantization_config": [None],
}


def load_huggingface(repository: Repository) -> Model:
    # The small files come first, so that a refusal costs no large download.
    name, architecture = repository.name, read_architecture(repository)
    if vocabulary := read_vocabulary(repository):
        check_fit(architecture, vocabulary, name, is_its_own=True)
    tensors = _as_in_table(read_tensors(repository), architecture)
    tensors = architecture.complete_tensors(tensors, repository.read_json(CONFIG), name)
    params = weight_table.to_params(tensors, architecture.weight_table(), architecture, name)
    hub = {"repository": name, "revision": repository.revision} if repository.revision else {}
    return Model(name, architecture, params, vocabulary, {"kind": "huggingface", **hub})


def read_architecture(repository: Repository) -> Architecture:
    if CONFIG not in repository:
        raise InputError(
            f"{repository.name}: is not a model. Name a run folder (with run.json), a Hugging Face"
            f" model (with {CONFIG}) or a T5X checkpoint."
        )
    config, place = repository.read_json(CONFIG), repository.place(CONFIG)
    if (kind := config.get("model_type")) not in list(FAMILIES):
        raise InputError(
            f"{place}: model_type is {json.dumps(kind)}, which is not implemented. Use a model of"
            f" one of the types {', '.join(FAMILIES)}, or add a family (docs/extending.md)."
        )
    family = FAMILIES[kind]
    try:
        architecture = schema.build(family, family.read_config(config))
    except InputError as error:
        raise InputError(f"{place}: {_in_their_words(str(error), family)}") from None
    if any(name.endswith("layers") and n > MAX_LAYERS for name, n in vars(architecture).items()):
        raise InputError(f"{place}: has over {MAX_LAYERS:,} layers. Use a smaller model.")
    for key, allowed in (architecture.implemented() | _IMPLEMENTED).items():
        if key in config and config[key] not in allowed:
            raise InputError(
                f"{place}: {key} = {json.dumps(config[key])} is not implemented. Use a model"
                f" with {json.dumps(allowed[0])}."
            )
    return architecture


def _in_their_words(message: str, family: type[Architecture]) -> str:
    for ours, (theirs, _) in family.config_keys.items():
        message = message.replace(f"{family.__name__}.{ours} ", f"{theirs} ")
    return message


def _as_in_table(tensors: Tensors, architecture: Architecture) -> Tensors:
    """Without the names that torch.compile and DistributedDataParallel wrap a module in."""
    named = {re.sub(r"\b(_orig_mod|module)\.", "", name): array for name, array in tensors.items()}
    if not any(name.startswith(architecture.body_prefix) for name in named):
        named = {architecture.body_prefix + name: array for name, array in named.items()}
    return {
        n: array for n, array in named.items() if not re.fullmatch(architecture.unused_tensors, n)
    }
