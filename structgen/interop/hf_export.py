"""One of our models as a folder that transformers loads with no custom code."""

import safetensors.numpy
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.interop import weight_table
from structgen.interop.hf_vocabulary import json_bytes, special_ids, tokenizer_files
from structgen.interop.model import Model
from structgen.interop.model_card import model_card
from structgen.interop.repository import CONFIG
from structgen.interop.weight_files import SAFETENSORS

_DEFAULT_DROPOUT = 0.1  # transformers' own, for a model that was not trained here.


def write_huggingface(model: Model, folder: files.PathLike) -> None:
    """Writes a new folder, or accepts one that holds these very files."""
    contents, path = _contents(model), epath.Path(folder)
    if not files.contents(path):
        with files.building_folder(folder) as partial:
            for name, content in contents.items():
                (partial / name).write_bytes(content)
        return
    for name, content in contents.items():
        if not (path / name).is_file() or (path / name).read_bytes() != content:
            state = "differs" if (path / name).exists() else "is missing"
            raise InputError(
                f"{folder}: holds something other than this export: {name} {state}."
                " Choose a new --out."
            )


def _contents(model: Model) -> dict[str, bytes]:
    architecture, vocabulary = model.architecture, model.require_vocabulary()
    settings = model.run.settings if model.run else {}
    dropout = settings.get("Training", {}).get("dropout", _DEFAULT_DROPOUT)
    tokens = special_ids(vocabulary, architecture.context)
    # Unless told, transformers stops after 20 tokens, which would cut many transformations short.
    limit = {"max_new_tokens": settings["Decoding"]["max_length"]} if "Decoding" in settings else {}
    tensors = weight_table.to_tensors(model.params, architecture.weight_table())
    return {
        SAFETENSORS: safetensors.numpy.save(tensors, metadata={"format": "pt"}),
        CONFIG: json_bytes(architecture.write_config(dropout) | tokens),
        "generation_config.json": json_bytes(tokens | limit),
        "README.md": model_card(model).encode(),
        **tokenizer_files(vocabulary, architecture.context),
    }
