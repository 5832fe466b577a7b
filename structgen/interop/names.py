"""Tells a folder from a hub name, and explains a name that is neither."""

import difflib
import re
from typing import Literal

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.families.sizes import sizes
from structgen.interop.hf_vocabulary import VOCABULARY_FILES
from structgen.interop.repository import Repository, open_folder, open_hub
from structgen.interop.weight_files import WEIGHT_FILES

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w-]*/\w[\w.-]*", re.ASCII)
# The owners of the public models that are often called by their bare names.
_OWNERS = {
    r"t5-(small|base|large|3b|11b)": "google-t5",
    r"(t5-efficient|flan-t5)-[\w-]+|t5-v1_1-(small|base|large|xl|xxl)": "google",
    r"gpt2(-medium|-large|-xl)?": "openai-community",
    r"distilgpt2": "distilbert",
    r"pythia-[\w.-]+": "EleutherAI",
}


def open_repository(name: str, what: Literal["model", "vocabulary"]) -> Repository:
    """The folder or hub model `name`. Only OWNER/MODEL, with no folder OWNER here, goes online."""
    path = epath.Path(name)
    if name and path.is_dir():
        return open_folder(name, path)
    if path.is_file():
        raise InputError(f"{name}: is a file. Name the folder that holds the {what}.")
    if "/" not in name:
        raise InputError(f"Unknown {what} {name!r}: {_bare_name_advice(name, what)}")
    is_hub_name = _HUB_NAME.fullmatch(name)
    if is_hub_name and not path.parent.is_dir():
        return open_hub(name, WEIGHT_FILES if what == "model" else VOCABULARY_FILES)
    advice = _nearest_path(path) or "Check the path."
    if is_hub_name:
        advice += f" For a model on the hub, work in a folder that has no {path.parent}/."
    raise InputError(f"{name}: no such folder. {advice}")


def public_name(name: str) -> str | None:
    """The hub name of the well-known model that `name` abbreviates."""
    owners = (owner for pattern, owner in _OWNERS.items() if re.fullmatch(pattern, name.lower()))
    return next((f"{owner}/{name.lower()}" for owner in owners), None)


def _bare_name_advice(name: str, what: str) -> str:
    if public := public_name(name):
        return f"a Hugging Face name needs its owner. Write {public}."
    nearest = _nearest_path(epath.Path(name))
    if what != "model":
        return "no such folder. " + (nearest or "Make one with `structgen vocab`, or name a model.")
    size, *modifiers = re.split(r"(?=-[a-z][a-z]\d)", name.lower(), maxsplit=1)
    if close := difflib.get_close_matches(size, sizes(), n=1, cutoff=0.7):
        nearest = f"Did you mean {close[0] + ''.join(modifiers)!r}?"
    return "no such architecture or folder. " + (
        nearest or "`structgen models` lists the architectures; a hub name is OWNER/MODEL."
    )


def _nearest_path(path: epath.Path) -> str | None:
    folders = [entry.name for entry in files.contents(path.parent) if entry.is_dir()]
    close = difflib.get_close_matches(path.name, folders, n=1)
    return f"Did you mean {str(path.parent / close[0])!r}?" if close else None
