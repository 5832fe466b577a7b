"""Where a plan's files lie: at the paths that it names or, in a repeat, where they were found."""

import dataclasses
import itertools
import os
import re
from collections.abc import Collection, Mapping, Sequence

from etils import epath

from structgen import files
from structgen.experiments.pinning.manifest import CORPUS_KINDS, InputKind, Roots, StoredInput
from structgen.experiments.pinning.pins import Pin, from_root
from structgen.mixtures import data_folder

_EXTENSIONS = r"(\.(txt|conllu|ptb))?(\.(gz|bz2|xz|zip))?$"


class Locator:
    """`places` has the present location of each input of the experiment that is being repeated."""

    def __init__(
        self, places: Mapping[StoredInput, str] | None = None, roots: Roots | None = None
    ) -> None:
        self.places, self._roots, self.is_repeat = dict(places or {}), roots, places is not None
        self.asked_for: set[StoredInput] = set()
        self.read_by_plan: list[Pin] = []  # The files that no stage is given, such as its own.

    def locate(self, path: files.PathLike, role: str = "") -> str:
        """Where to read `path`. A path that has been located already stays as it is."""
        path = os.fspath(path)
        namesakes = self._stored_as(path)
        if stored := next((stored for stored in namesakes if stored.role == role), None):
            self.asked_for.add(stored)
            return self.places[stored]
        # A changed setting puts it to a new use, for which the copy of a folder may lack files.
        whole_copies = (self.places[stored] for stored in namesakes if stored.files == (".",))
        candidates = (*whole_copies, *(stored.location for stored in namesakes))
        if not namesakes or epath.Path(path).exists():
            return path
        return next((place for place in candidates if epath.Path(place).exists()), path)

    def default_suite(self, role: str) -> str | None:
        """The data that an evaluation took from the data folder."""
        stored = (s for s in self._of_kind("default suite") if s.role == role)
        return next((self.locate(each.path, role) for each in stored), None)

    def corpus(self, name: str) -> str | None:
        stored = [stored for stored in self._of_kind(*CORPUS_KINDS) if stored.role == name]
        self.asked_for.update(stored)
        return self.places[stored[0]] if stored else None

    def corpora(self) -> dict[str, str]:
        return {stored.name: self.places[stored] for stored in self._of_kind(*CORPUS_KINDS)}

    def modules(self) -> dict[str, str]:
        return {stored.role: self.places[stored] for stored in self._of_kind("module")}

    def _origin(self, pin: Pin) -> StoredInput | None:
        """The input of the repeated experiment that `pin` was read from, if any."""
        located = [stored for stored, place in self.places.items() if place == pin.location]
        return min(located, key=lambda stored: stored.role != pin.role, default=None)

    def named(self, pin: Pin) -> Pin:
        """`pin` under the path that the plan knows."""
        stored = self._origin(pin)
        return dataclasses.replace(pin, path=stored.path) if stored else pin

    def keep(self, pin: Pin) -> None:
        self.read_by_plan.append(self.named(pin))

    def stored(self, pins: Sequence[Pin]) -> tuple[StoredInput, ...]:
        """The record of `pins`. Those of one path share a name, which no other has."""
        names = {pin.path: pin.role for pin in pins if pin.kind in CORPUS_KINDS}
        taken = {corpus_name(pin.role) for pin in pins if pin.kind in CORPUS_KINDS}
        records = []
        for pin in pins:
            if pin.path not in names:
                names[pin.path] = _free_name(pin.path, taken)
                taken.add(corpus_name(names[pin.path]))
            record = pin.stored(pin.role if pin.kind in CORPUS_KINDS else names[pin.path])
            if (origin := self._origin(pin)) and origin.has_copy_at(pin.location):
                record = dataclasses.replace(record, location=origin.location)
            records.append(record)
        return tuple(dict.fromkeys(records))

    def _of_kind(self, *kinds: InputKind) -> list[StoredInput]:
        return [stored for stored in self.places if stored.kind in kinds]

    def _stored_as(self, path: str) -> Sequence[StoredInput]:
        spellings = {path}
        if self._roots:
            here, there = Roots.here(), self._roots
            for now, then in ((here.working, there.working), (here.home, there.home)):
                if path.startswith(now + os.sep):
                    spellings.add(then + path.removeprefix(now))
        return [s for s, place in self.places.items() if s.path in spellings or place == path]


def corpus_name(name: str) -> str:
    """In the one spelling by which the names of --corpus are compared."""
    return name.lower().replace("_", "-")


def is_same_corpus(first: str, second: str) -> bool:
    return corpus_name(first) == corpus_name(second)


def in_data_folder(name: str) -> list[str]:
    return [
        str(path)
        for path in files.contents(data_folder())
        if is_same_corpus(re.sub(_EXTENSIONS, "", path.name.lower()), name)
    ]


def _free_name(path: str, taken: Collection[str]) -> str:
    name = re.sub(r"[^\w.+-]+", "-", from_root(path).name)
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(n for n in itertools.chain([name], numbered) if corpus_name(n) not in taken)
