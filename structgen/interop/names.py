"""Finds the folder or hub model that a name stands for, or says what may have been meant."""

import difflib
import os
import re
from typing import Literal

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.families import sizes
from structgen.interop.hf_vocabulary import ID_LAYOUT, has_vocabulary, lend_tokenizer
from structgen.interop.repository import (
    HUB_NAME,
    TRAINER_CHECKPOINT,
    Repository,
    is_on_hub,
    open_folder,
    open_hub,
    split_revision,
)
from structgen.interop.weight_files import ADAPTER_WEIGHTS, WEIGHT_FILES

# Without one of these, a cached copy is too partial to stand in for the hub.
_LANDMARKS = {
    "model": [*WEIGHT_FILES, *ADAPTER_WEIGHTS],
    "vocabulary": ["tokenizer.json", "spiece.model", "vocab.json", "vocab.txt", ID_LAYOUT],
}
# The owners of the public models that are often called by their bare names.
_OWNERS = {
    r"t5-(small|base|large|3b|11b)": "google-t5",
    r"(t5-efficient|flan-t5)-[\w-]+|t5-v1_1-(small|base|large|xl|xxl)": "google",
    r"gpt2(-medium|-large|-xl)?": "openai-community",
    r"distilgpt2": "distilbert",
    r"bert-(base|large)-(un)?cased": "google-bert",
    r"roberta-(base|large)": "FacebookAI",
    r"pythia-[\w.-]+": "EleutherAI",
}


def open_repository(
    name: str, what: Literal["model", "vocabulary"], is_trusted: bool = False
) -> Repository:
    """The folder or hub model `name`. Only if it `is_trusted` may its Python files be run."""
    opened = _open(name, what)
    opened.is_trusted = is_trusted
    folder = files.absolute(name)
    if opened.folder and TRAINER_CHECKPOINT.fullmatch(folder.name) and not has_vocabulary(opened):
        lend_tokenizer(open_folder(os.fspath(folder.parent), folder.parent), opened)
    return opened


def _open(name: str, what: Literal["model", "vocabulary"]) -> Repository:
    path = epath.Path(name)
    if name and path.is_dir():
        return open_folder(name, path)
    if path.is_file():
        raise InputError(f"{name}: is a file. Name the folder that holds the {what}.")
    model, revision = split_revision(name)
    if revision and epath.Path(model).is_dir():
        raise InputError(
            f"{name}: only a model on the hub has revisions, and {model} is a folder. Name one of"
            " its checkpoints, or choose some with --checkpoints."
        )
    if "/" not in model:
        raise InputError(f"Unknown {what} {name!r}: {_bare_name_advice(name, what)}")
    if is_on_hub(name):
        return open_hub(name, _LANDMARKS[what])
    advice = _nearest_path(path) or "Check the path."
    if HUB_NAME.fullmatch(name):
        advice += f" For a model on the hub, work in a folder that has no {path.parent}/."
    raise InputError(f"{name}: no such folder. {advice}")


def public_name(name: str) -> str | None:
    """The hub name of the well-known model that `name` abbreviates."""
    owners = (owner for pattern, owner in _OWNERS.items() if re.fullmatch(pattern, name.lower()))
    return next((f"{owner}/{name.lower()}" for owner in owners), None)


def _bare_name_advice(name: str, what: str) -> str:
    model, _ = split_revision(name)
    if public := public_name(model):
        return f"a Hugging Face name needs its owner. Write {public}{name.removeprefix(model)}."
    nearest = _nearest_path(epath.Path(name))
    if what != "model":
        return "no such folder. " + (nearest or "Make one with `structgen vocab`, or name a model.")
    size, *modifiers = re.split(r"(?=-[a-z][a-z]\d)", name.lower(), maxsplit=1)
    if close := difflib.get_close_matches(size, sizes.sizes(), n=1, cutoff=0.7):
        nearest = f"Did you mean {close[0] + ''.join(modifiers)!r}?"
    return "no such architecture or folder. " + (
        nearest or "`structgen models` lists the architectures; a hub name is OWNER/MODEL."
    )


def _nearest_path(path: epath.Path) -> str | None:
    folders = [entry.name for entry in files.contents(path.parent) if entry.is_dir()]
    close = difflib.get_close_matches(path.name, folders, n=1)
    return f"Did you mean {str(path.parent / close[0])!r}?" if close else None
