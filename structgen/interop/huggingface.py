"""Hugging Face models in both directions. transformers loads ours with no custom code."""

import logging
import os
import re
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.interop import notes, weight_table
from structgen.interop.hf_config import read_architecture
from structgen.interop.hf_tokenizer_files import json_bytes, special_ids, tokenizer_files
from structgen.interop.hf_vocabulary import read_vocabulary
from structgen.interop.model import Model, check_fit
from structgen.interop.model_card import CARD, model_card, read_card
from structgen.interop.repository import CONFIG, Repository, open_folder
from structgen.interop.weight_files import SAFETENSORS, read_tensors, safetensors_bytes
from structgen.models.architecture import Architecture, Tensors
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Decoding

logger = logging.getLogger(__name__)

_DEFAULT_DROPOUT = 0.1  # transformers' own, for a model that was not trained here.
_NOTES = "structgen"  # A key of config.json. transformers keeps it when it saves the model again.


def load_huggingface(repository: Repository) -> Model:
    # The small files come first, so that a refusal costs no large download.
    name, architecture = repository.name, read_architecture(repository)
    if vocabulary := read_vocabulary(repository):
        check_fit(architecture, vocabulary, name, is_its_own=True)
    tensors = _as_in_table(read_tensors(repository), architecture)
    tensors = architecture.complete_tensors(tensors, repository.read_json(CONFIG), name)
    params = weight_table.to_params(tensors, architecture.weight_table(), architecture, name)
    origin = repository.origin() | read_notes(repository)
    sentences = None
    if notes.EXPORTED_SENTENCES in repository:
        sentences = notes.read_sentences(repository.path(notes.EXPORTED_SENTENCES))
    return Model(name, architecture, params, vocabulary, origin, sentences, [repository])


def read_notes(repository: Repository) -> dict[str, Any]:
    stored = repository.read_json(CONFIG).get(_NOTES, {})
    noted = notes.read_notes(stored, f"{repository.place(CONFIG)}: its key {_NOTES}")
    if repository.folder is None or CARD not in repository:
        return noted
    return read_card(repository.read_bytes(CARD).decode(errors="replace")) | noted


def _as_in_table(tensors: Tensors, architecture: Architecture) -> Tensors:
    """Without the names that torch.compile and DistributedDataParallel wrap a module in."""
    named = {re.sub(r"\b(_orig_mod|module)\.", "", name): array for name, array in tensors.items()}
    if not any(name.startswith(architecture.body_prefix) for name in named):
        named = {architecture.body_prefix + name: array for name, array in named.items()}
    return {
        n: array for n, array in named.items() if not re.fullmatch(architecture.unused_tensors, n)
    }


def write_huggingface(model: Model, folder: files.PathLike) -> None:
    """Writes a new folder, or accepts one that holds this very model."""
    if not model.architecture.is_in_transformers:
        raise InputError(
            f"{model.name}: transformers has no {model.architecture.title}, so it cannot be"
            " exported. Share the run's folder, which every command takes as a model, or train"
            " another family, such as gpt2-small with --whole-words."
        )
    contents, path = _contents(model), epath.Path(folder)
    if not files.contents(path):
        with files.building_folder(folder) as partial:
            for name, content in contents.items():
                (partial / name).write_bytes(content)
        return
    if difference := _difference(model, path):
        raise InputError(
            f"{folder}: holds something other than this export: {difference}. Choose a new --out."
        )
    if outdated := [name for name in contents if not _holds(path / name, contents[name])]:
        logger.warning(
            f"{folder}: holds this model, with another {', '.join(outdated)} than would be written"
            " now. It is left alone. For a fresh export, choose a new --out."
        )


def _difference(model: Model, folder: epath.Path) -> str | None:
    """Between the model in `folder` and this one. What is only said about it may differ."""
    for name in (CONFIG, SAFETENSORS):
        if not (folder / name).is_file():
            return f"{name} is missing"
    try:
        there = load_huggingface(open_folder(os.fspath(folder), folder))
    except InputError as error:
        return f"it differs, and does not load ({error})"
    if there.fingerprint() != model.fingerprint():
        return f"{SAFETENSORS} differs"
    if there.architecture.write_config(0) != model.architecture.write_config(0):
        return f"{CONFIG} differs"
    if (
        not there.vocabulary
        or there.vocabulary.fingerprint != model.require_vocabulary().fingerprint
    ):
        return "its tokenizer differs"
    return None


def _holds(path: epath.Path, content: bytes) -> bool:
    """The weights have been compared, and the card is the user's to edit."""
    return path.name in (SAFETENSORS, CARD) or (path.is_file() and path.read_bytes() == content)


def _contents(model: Model) -> dict[str, bytes]:
    architecture, vocabulary = model.architecture, model.require_vocabulary()
    dropout = model.settings.get("Training", {}).get("dropout", _DEFAULT_DROPOUT)
    tokens, noted = special_ids(vocabulary, architecture.context), notes.notes_of(model)
    config = tokens | architecture.write_config(dropout) | ({_NOTES: noted} if noted else {})
    tensors = weight_table.to_tensors(model.params, architecture.weight_table())
    is_masked, decoding = not architecture.can_write, {"max_new_tokens": _longest_output(model)}
    return {
        SAFETENSORS: safetensors_bytes(tensors),
        CONFIG: json_bytes(config),
        **({} if is_masked else {"generation_config.json": json_bytes(tokens | decoding)}),
        CARD: model_card(model).encode(),
        **notes.sentence_files(model),
        **tokenizer_files(vocabulary, architecture.context, model.tags, is_masked=is_masked),
    }


def _longest_output(model: Model) -> int:
    """Unless told, transformers stops after 20 tokens, which would cut many outputs short."""
    longest = model.as_trained(read_settings("finetune")[Decoding]).max_length
    context = model.architecture.context
    # transformers does not stop at the end of the context, so room is left for a prompt.
    return longest if not context or longest < context else max(context // 2, 1)
