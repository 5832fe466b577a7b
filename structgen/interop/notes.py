"""What weights do not show, and scores depend on. Every export carries it, and passes it on."""

from typing import Any, Literal

import numpy as np
import pydantic
from etils import epath

from structgen import files, upgrades
from structgen.errors import DamageError, InputError
from structgen.interop.habits_read import habits_read
from structgen.interop.model import Model
from structgen.records import early_stops
from structgen.settings.schema import CausalModeling, Decoding, Examples, Packing

# Sorted hashes, which say what a model was fine-tuned on and publish none of it.
TRAINED_SENTENCES = "training_set/sentences.u64"  # In a run's folder.
EXPORTED_SENTENCES = "trained_sentences.u64"

# The notes that further training leaves true.
OF_THE_PAST = ("is_fine_tuned", "early_stops", "habits")

_HASH = np.dtype("<u8")
_FOR_SCORING = (CausalModeling, Decoding, Examples, Packing)


class Notes(pydantic.BaseModel):
    """Each field comes back as a key of `Model.origin`."""

    tags: list[str] | None = None
    is_fine_tuned: bool = False
    early_stops: list[tuple[Literal["pretrain", "finetune"], int, int]] = []
    settings: dict[str, dict[str, Any]] = {}
    habits: dict[str, list[float]] | None = None  # Of its training text: see `habits_read`.


def notes_of(model: Model) -> dict[str, Any]:
    names = (section.__name__ for section in _FOR_SCORING)
    notes = {
        "tags": model.tags,
        "is_fine_tuned": model.is_fine_tuned,
        "early_stops": early_stops(model.origin),
        "settings": {name: model.settings[name] for name in names if name in model.settings},
        "habits": habits_read(model),
    }
    return Notes.model_validate(notes).model_dump(mode="json", exclude_defaults=True)


def read_notes(stored: Any, place: str) -> dict[str, Any]:
    try:
        notes = Notes.model_validate(stored).model_dump(exclude_defaults=True)
    except pydantic.ValidationError:
        raise InputError(f"{place} has been changed. Restore it, or export again.") from None
    return upgrades.NOTES.upgraded(notes)


def sentence_files(model: Model) -> dict[str, bytes]:
    """The file for an export, if there is anything to put in it."""
    hashes = model.kept_sentences
    return {} if hashes is None else {EXPORTED_SENTENCES: hashes.astype(_HASH).tobytes()}


def read_sentences(path: epath.Path) -> np.ndarray | None:
    if not path.is_file():
        return None
    with files.open_bytes(path) as stream:
        content = stream.read()
    hashes = np.frombuffer(content, _HASH, len(content) // _HASH.itemsize)
    if not content or hashes.nbytes != len(content) or (hashes[1:] < hashes[:-1]).any():
        raise DamageError(
            f"{path}: is damaged or cut short",
            "Restore it, or delete it and go without the check for sentences that were trained on.",
        )
    return hashes
