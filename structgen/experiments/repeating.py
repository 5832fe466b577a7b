"""Planning an experiment again from its folder, and holding it to the same inputs and stages."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.experiments import catalogue, grid, listings, manifest, pins, planning
from structgen.experiments.inputs import in_data_folder
from structgen.experiments.ledger import Ledger
from structgen.experiments.locator import Locator, corpus_name
from structgen.experiments.manifest import CORPUS_KINDS, Manifest, Roots, StoredInput
from structgen.experiments.plan import Stage
from structgen.experiments.study import Experiment
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_CODE = ("plan", "module")


@dataclasses.dataclass(frozen=True)
class _Sighting:
    """The best that there is of an input."""

    location: str
    sha256: str | None  # None if it is absent.


class Repeat:
    """`corpora` and `settings` are what the command adds. With `redo`, inputs may have changed."""

    def __init__(
        self,
        folder: files.PathLike,
        corpora: Mapping[str, str],
        settings: Mapping[str, Any],
        *,
        redo: bool,
    ) -> None:
        self.source, self._settings, self._redo = Ledger(folder), settings, redo
        self._record = self.source.record()
        self._kept = self.source.manifest()
        inputs = self._kept.inputs if self._kept else ()
        given = {corpus_name(name): path for name, path in corpora.items()}
        self._sightings = {
            stored: self._find(stored, given.get(corpus_name(stored.name)))
            for stored in inputs
            if not _is_named_anew(stored, settings)
        }
        places = {stored: sighting.location for stored, sighting in self._sightings.items()}
        self.locator = Locator(places, self._kept.roots if self._kept else None)
        known = {corpus_name(stored.name) for stored in inputs}
        self._new_corpora = {n: path for n, path in corpora.items() if corpus_name(n) not in known}
        self.experiment = self._kept.experiment if self._kept else self._built_in()

    def plan(
        self, out: files.PathLike, *, may_lack_data: bool, use_network: bool
    ) -> tuple[Manifest, dict[str, Any], list[Stage]]:
        """What was asked for in all, and what `planning.plan` makes of it."""
        self._check_destination(out)
        self._say_what_differs()
        if self._faults([stored for stored in self._sightings if stored.kind in _CODE]):
            self._refuse_faults(list(self._sightings))
        try:
            experiment = catalogue.find(self.experiment, self.locator)
            asked = self._combined(experiment)
            record, stages = planning.plan(
                experiment,
                asked.corpora,
                asked.settings,
                out,
                use_network=use_network,
                locator=self.locator,
            )
        except InputError as error:  # Most likely for lack of an input, and there may be more.
            self._refuse_faults(list(self._sightings), f"\nPlanning ended with: {error}")
            raise
        used = [stored for stored in self._sightings if stored in self.locator.asked_for]
        self._refuse_faults([s for s in used if self._sightings[s].sha256 or not may_lack_data])
        self._say_what_is_read(stages)
        if not (self._settings or (self._kept and self._new_corpora)):
            self._refuse_other_stages(record)
        if not self._kept:
            self._refuse_other_data(experiment, asked)
        unused = {corpus_name(name) for name in self.locator.corpora()}
        unused -= {corpus_name(stored.name) for stored in used}
        corpora = {n: path for n, path in asked.corpora.items() if corpus_name(n) not in unused}
        return dataclasses.replace(asked, corpora=corpora), record, stages

    def lacked(self, stages: Sequence[Stage]) -> bool:
        """Whether all of `stages` that lack data were left out of the experiment too."""
        planned = self._record["stages"]
        if all(stage["missing"] for stage in planned):
            return False
        left_out = {stage["name"] for stage in planned if stage["missing"]}
        return all(stage.name in left_out for stage in stages if stage.missing)

    def _find(self, stored: StoredInput, given: str | None) -> _Sighting:
        places = [stored.location, stored.path]
        if stored.copy:
            places.insert(0, str(files.absolute(self.source.folder) / stored.copy))
        if stored.kind in CORPUS_KINDS:
            places += in_data_folder(stored.name)
        seen = []
        for place in dict.fromkeys(places if given is None else [given]):
            seen.append(_Sighting(place, pins.sha256_at(place, listings.of_stored(stored))))
            if seen[-1].sha256 == stored.sha256:
                return seen[-1]
        absent = _Sighting(stored.location if given is None else given, None)
        return next((sighting for sighting in seen if sighting.sha256), absent)

    def _built_in(self) -> str:
        """The experiment of a folder that has no manifest."""
        name = self._record["experiment"]
        if name in catalogue.EXPERIMENTS:
            return name
        corpora = "".join(f" --corpus {corpus}=PATH" for corpus in self._record["corpora"])
        raise InputError(
            f"{self.source.folder}: an earlier release made it, and kept no copy of {name}.py. Name"
            f" that file, as in `structgen run {name}.py --out DIR{corpora}`, with any --set that"
            " it had. The folder's experiment.json lists its settings."
        )

    def _combined(self, experiment: Experiment) -> Manifest:
        """The folder's plan, with this command's settings and corpora on top."""
        kept = self._kept or Manifest(
            self.experiment, planning.departures(experiment, self._record), {}, Roots.here()
        )
        settings = planning.overruled(
            experiment, grid.settled_by(self._record) | kept.settings, self._settings
        )
        paths = {**kept.corpora, **self.locator.corpora(), **self._new_corpora}
        # Of two spellings of one name, the first stays, since labels have it, with the last path.
        names = {corpus_name(name): name for name in reversed(paths)}
        corpora = {names[corpus_name(name)]: path for name, path in paths.items()}
        return Manifest(kept.experiment, settings, corpora, kept.roots)

    def _check_destination(self, out: files.PathLike) -> None:
        if files.absolute(self.source.folder) in files.absolute(out).parents:
            raise InputError(
                f"{out}: lies within {self.source.folder}, whose report would take in its runs."
                " Choose an --out elsewhere."
            )

    def _faults(self, inputs: Sequence[StoredInput]) -> list[str]:
        faults = []
        for stored in inputs:
            location, sha256 = dataclasses.astuple(self._sightings[stored])
            if sha256 == stored.sha256 or (sha256 and self._redo):
                continue
            fault = f"is not at {location}"
            if sha256:
                fault = f"has the SHA-256 {sha256[:12]} at {location}, not {stored.sha256[:12]}"
            faults.append(f"{stored.title} {fault}. Give it with --corpus {stored.name}=PATH.")
        return list(dict.fromkeys(faults))

    def _refuse_faults(self, inputs: Sequence[StoredInput], ending: str = "") -> None:
        if not (faults := self._faults(inputs)):
            return
        listing = "".join(f"\n  {fault}" for fault in faults)
        if any(self._sightings[s].sha256 not in (None, s.sha256) for s in inputs):
            listing += "\nTo use the changed ones as they are, add --redo."
        raise InputError(
            f"{self.source.folder}: its inputs are not all as they were, so nothing was run."
            f"{listing}{ending}"
        )

    def _refuse_other_stages(self, record: Mapping[str, Any]) -> None:
        """A plan is code, which may look at more than its settings."""
        then, now = (
            {stage["name"]: stage.get("fingerprint") for stage in planned["stages"]}
            for planned in (self._record, record)
        )
        # A stage that lacks data has no fingerprint.
        changed = {name for name in then if then[name] and now.get(name) not in (None, then[name])}
        if (differing := sorted(changed | (then.keys() ^ now.keys()))) and not self._redo:
            raise InputError(
                f"{self.source.folder}: its plan no longer gives the same stages:"
                f" {len(differing):,} differ, such as {differing[0]}. Restore any file or variable"
                " that the plan's own code reads, and the versions that made the folder; or add"
                " --redo to run the plan as it is now."
            )

    def _refuse_other_data(self, experiment: Experiment, asked: Manifest) -> None:
        """Without a manifest, only the receipts know the data, by the rules of their release."""
        with _quietly():  # What it says is of going on in that folder.
            _, stages = planning.plan(experiment, asked.corpora, asked.settings, self.source.folder)
        compared = (stage for stage in stages if not (stage.is_run and self._settings))
        for stage in compared if not self._redo else ():
            if not stage.missing and (changes := self.source.changes(stage)):
                paths = ", ".join(dict.fromkeys(pin.path for pin in stage.pins)) or "its input"
                raise InputError(
                    f"{self.source.folder / stage.name}: was made with other data than {paths}:"
                    f" {changes}. Give what it had, or add --redo to use this."
                )

    def _say_what_differs(self) -> None:
        folder = self.source.folder
        if not self._kept:
            logger.warning(
                f"An earlier release made {folder}. Whatever runs now has this release's readers"
                " and defaults, so its scores may differ."
            )
        present = manifest.versions()
        differences = dict.fromkeys(
            f"{package} was {version} and is {present[package]}"
            for command in (self._kept.commands if self._kept else ())
            for package, version in command.versions.items()
            if present.get(package, version) != version
        )
        if differences:
            logger.warning(f"{folder} was made with other versions: {'; '.join(differences)}.")
        planned = {stage["name"] for stage in self._record["stages"]}
        dropped = (name for name in self.source.earlier().inputs if name not in planned)
        if runs := sorted(name for name in dropped if RunFolder(folder / name).exists()):
            logger.warning(
                f"{len(runs):,} runs, such as {runs[0]}, are not in the plan of the folder's latest"
                " command, so they are left out. Add their seeds or other settings with --set."
            )

    def _say_what_is_read(self, stages: Sequence[Stage]) -> None:
        if not self._kept:
            return
        folder, known = self.source.folder, {stored.sha256 for stored in self._kept.inputs}
        for pin in dict.fromkeys(pin for stage in stages for pin in stage.pins):
            stored = self.locator.origin(pin)
            if pin.sha256 not in known:
                logger.warning(f"{pin.location} is not among the inputs that {folder} had.")
            elif stored and stored.kind in CORPUS_KINDS and stored.has_copy_at(pin.location):
                original = pins.sha256_at(stored.location, pin.listing)
                if original != stored.sha256:
                    fate = "has changed" if original else "is absent"
                    logger.warning(
                        f"{stored.location} {fate}, so {stored.title} is read from the folder's"
                        f" copy, {folder / str(stored.copy)}."
                    )


def _is_named_anew(stored: StoredInput, settings: Mapping[str, Any]) -> bool:
    """A file that this command's --set names is meant as it is now, if it is there."""
    values = (v if isinstance(v, list | tuple) else str(v).split(",") for v in settings.values())
    named = {str(item).strip() for items in values for item in items}
    is_of_plan = stored.kind not in (*_CODE, *CORPUS_KINDS)
    return is_of_plan and stored.path in named and epath.Path(stored.path).exists()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    program = logging.getLogger("structgen")
    level = program.level
    program.setLevel(logging.ERROR)
    try:
        yield
    finally:
        program.setLevel(level)
