"""Finding the inputs of an experiment that is to be repeated, and naming those that are amiss."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.experiments.pinning import listings, pins
from structgen.experiments.pinning.locator import corpus_name, in_data_folder
from structgen.experiments.pinning.manifest import CORPUS_KINDS, StoredInput

logger = logging.getLogger(__name__)


class Sighting(NamedTuple):
    """The best that there is of an input."""

    stored: StoredInput
    location: str
    sha256: str | None  # None if it is absent.

    @property
    def is_changed(self) -> bool:
        return self.sha256 not in (None, self.stored.sha256)

    @property
    def fault(self) -> str:
        state = f"is not at {self.location}"
        if self.sha256:
            expected = self.stored.sha256[:12]
            state = f"has the SHA-256 {self.sha256[:12]} at {self.location}, not {expected}"
        return f"{self.stored.title} {state}. Give it with --corpus {self.stored.name}=PATH."


def find(
    inputs: Iterable[StoredInput], folder: epath.Path, corpora: Mapping[str, str]
) -> list[Sighting]:
    """An input that `corpora` names is looked for there alone."""
    given = {corpus_name(name): [path] for name, path in corpora.items()}
    return [
        _best(stored, given.get(corpus_name(stored.name)) or _usual_places(stored, folder))
        for stored in inputs
    ]


def refuse(faulty: Sequence[Sighting], folder: epath.Path, ending: str = "") -> None:
    if not faulty:
        return
    listing = "".join(dict.fromkeys(f"\n  {sighting.fault}" for sighting in faulty))
    if any(sighting.is_changed for sighting in faulty):
        listing += "\nTo use the changed ones as they are, add --redo."
    raise InputError(
        f"{folder}: its inputs are not all as they were, so nothing was run.{listing}{ending}"
    )


def warn_of_replaced_corpora(sightings: Iterable[Sighting], folder: epath.Path) -> None:
    """Whoever has edited a corpus may expect the repeat to read that."""
    for stored, location, _ in sightings:
        if stored.kind in CORPUS_KINDS and stored.has_copy_at(location):
            original = _best(stored, [stored.location])
            if original.sha256 != stored.sha256:
                state = "has changed" if original.is_changed else "is absent"
                logger.warning(
                    f"{stored.location} {state}, so {stored.title} is read from the folder's copy,"
                    f" {folder / str(stored.copy)}."
                )


def _usual_places(stored: StoredInput, folder: epath.Path) -> list[str]:
    places = [str(files.absolute(folder) / stored.copy)] if stored.copy else []
    places += [stored.location, stored.path]
    if stored.kind in CORPUS_KINDS:
        places += in_data_folder(stored.name)
    return places


def _best(stored: StoredInput, places: Sequence[str]) -> Sighting:
    changed = []
    for place in dict.fromkeys(places):
        sighting = Sighting(stored, place, pins.sha256_at(place, listings.of_stored(stored)))
        if sighting.is_changed:
            changed.append(sighting)
        elif sighting.sha256:
            return sighting
    return changed[0] if changed else Sighting(stored, places[0], None)
