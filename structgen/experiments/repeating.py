"""Planning an experiment again from its folder, and holding it to the same inputs and stages."""

import dataclasses
import logging
import re
from collections.abc import Iterable, Mapping, Sequence

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.experiments import catalogue, planner
from structgen.experiments.pinning import manifest, sightings
from structgen.experiments.pinning.locator import Locator, corpus_name
from structgen.experiments.pinning.manifest import (
    CODE_KINDS,
    CORPUS_KINDS,
    Manifest,
    Roots,
    StoredInput,
)
from structgen.experiments.pinning.sightings import Sighting
from structgen.experiments.plan import Plan, Stage
from structgen.experiments.planning import grid
from structgen.experiments.planning.experiment import Experiment
from structgen.experiments.planning.paths import fixed_by, flatten
from structgen.experiments.planning.values import as_text
from structgen.experiments.running.ledger import Ledger
from structgen.experiments.running.rehearsal import quieted
from structgen.experiments.stored import ExperimentRecord
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

Changes = Mapping[str, object]


class Repeat:
    """`corpora` and `settings` are what the command adds. With `redo`, inputs may have changed."""

    def __init__(
        self, folder: files.PathLike, corpora: Mapping[str, str], settings: Changes, *, redo: bool
    ) -> None:
        self.original, self._settings, self._redo = Ledger(folder), settings, redo
        self._folder, self._record = self.original.folder, self.original.record()
        self._manifest = self._record.manifest
        self.experiment = self._manifest.experiment if self._manifest else self._built_in()
        inputs = [stored for stored in self._record.inputs if not _is_named_in(settings, stored)]
        self._sightings = sightings.find(inputs, self._folder, corpora)
        places = {sighting.stored: sighting.location for sighting in self._sightings}
        self.locator = Locator(places, self._manifest.roots if self._manifest else None)
        known = {corpus_name(stored.name) for stored in inputs}
        self._new_corpora = {n: path for n, path in corpora.items() if corpus_name(n) not in known}

    def plan(
        self, out: files.PathLike, *, may_lack_data: bool, use_network: bool
    ) -> tuple[Manifest, Plan]:
        """What the folder's command and this one ask for together, and the plan for that."""
        self._check_destination(out)
        self._warn_of_versions()
        self._warn_of_dropped_runs()
        faulty = self._faulty(self._sightings)
        if any(sighting.stored.kind in CODE_KINDS for sighting in faulty):
            sightings.refuse(faulty, self._folder)
        try:
            experiment = catalogue.find(self.experiment, self.locator)
            asked = self._with_additions(experiment)
            plan = planner.plan(
                experiment,
                asked.corpora,
                asked.settings,
                out,
                use_network=use_network,
                locator=self.locator,
            )
        except InputError as error:  # Most likely for lack of an input, and there may be more.
            sightings.refuse(faulty, self._folder, f"\nPlanning ended with: {error}")
            raise
        self._check_inputs(plan.stages, may_lack_data=may_lack_data)
        if not self._redo:
            self._refuse_other_stages(plan.record)
            if not self._manifest:
                self._refuse_other_data(experiment, asked)
        return self._without_unused_corpora(asked), plan

    def lacked(self, stages: Sequence[Stage]) -> bool:
        """Whether all of `stages` that lack data were left out of the original too."""
        left_out = {stage.name for stage in self._record.stages if stage.missing}
        return all(stage.name in left_out for stage in stages if stage.missing)

    def _built_in(self) -> str:
        """The experiment of a folder that has no manifest."""
        if (name := self._record.experiment) in catalogue.EXPERIMENTS:
            return name
        settled = grid.settled_by(self._record)
        flags = [f"--corpus {corpus}=PATH" for corpus in self._record.corpora]
        flags += [f"--set {key}={as_text(value)}" for key, value in settled.items()]
        raise InputError(
            f"{self._folder}: an earlier release made it, and kept no copy of {name}.py. Name that"
            f" file, as in `structgen run {name}.py --out DIR {' '.join(flags)}`, with any other"
            " --set that it had. The folder's experiment.json lists its settings."
        )

    def _with_additions(self, experiment: Experiment) -> Manifest:
        kept = self._manifest or _inferred_manifest(experiment, self._record)
        earlier = grid.settled_by(self._record) | kept.settings
        settings = _overruled(experiment, earlier, self._settings)
        paths = {**kept.corpora, **self.locator.corpora(), **self._new_corpora}
        # Of two spellings of one name, the first stays, since labels have it, with the last path.
        names = {corpus_name(name): name for name in reversed(paths)}
        corpora = {names[corpus_name(name)]: path for name, path in paths.items()}
        return Manifest(kept.experiment, settings, corpora, kept.roots)

    def _without_unused_corpora(self, asked: Manifest) -> Manifest:
        unused = set(map(corpus_name, self.locator.corpora()))
        unused -= {corpus_name(stored.name) for stored in self.locator.asked_for}
        corpora = {n: path for n, path in asked.corpora.items() if corpus_name(n) not in unused}
        return dataclasses.replace(asked, corpora=corpora)

    def _faulty(self, seen: Iterable[Sighting]) -> list[Sighting]:
        return [s for s in seen if s.sha256 is None or (s.is_changed and not self._redo)]

    def _check_destination(self, out: files.PathLike) -> None:
        if files.absolute(self._folder) in files.absolute(out).parents:
            raise InputError(
                f"{out}: lies within {self._folder}, whose report would take in its runs. Choose"
                " an --out elsewhere."
            )

    def _check_inputs(self, stages: Sequence[Stage], *, may_lack_data: bool) -> None:
        used = [s for s in self._sightings if s.stored in self.locator.asked_for]
        faulty = [s for s in self._faulty(used) if s.is_changed or not may_lack_data]
        sightings.refuse(faulty, self._folder)
        sightings.warn_of_replaced_corpora(used, self._folder)
        if self._manifest:
            known = {stored.sha256 for stored in self._manifest.inputs}
            others = (p.location for stage in stages for p in stage.pins if p.sha256 not in known)
            for location in dict.fromkeys(others):
                logger.warning(f"{location} is not among the inputs that {self._folder} had.")

    def _refuse_other_stages(self, record: ExperimentRecord) -> None:
        """A plan is code, which may look at more than its settings."""
        if self._settings or (self._manifest and self._new_corpora):
            return
        then, now = self._record.fingerprints, record.fingerprints
        changed = {name for name in then if then[name] and now.get(name) not in (None, then[name])}
        if differing := sorted(changed | (then.keys() ^ now.keys())):
            raise InputError(
                f"{self._folder}: its plan no longer gives the same stages: {len(differing):,}"
                f" differ, such as {differing[0]}. Restore any file or variable that the plan's own"
                " code reads, and the versions that made the folder; or add --redo to run the plan"
                " as it is now."
            )

    def _refuse_other_data(self, experiment: Experiment, asked: Manifest) -> None:
        """Without a manifest, only the receipts know the data, by the rules of their release."""
        with quieted("structgen", logging.ERROR):  # What it says is of going on in that folder.
            plan = planner.plan(experiment, asked.corpora, asked.settings, self._folder)
        for stage in plan.stages:
            if stage.missing or (stage.is_run and self._settings):
                continue
            if changes := self.original.changes(stage):
                paths = ", ".join(dict.fromkeys(pin.path for pin in stage.pins)) or "its input"
                raise InputError(
                    f"{self._folder / stage.name}: was made with other data than {paths}:"
                    f" {changes}. Give what it had, or add --redo to use this."
                )

    def _warn_of_versions(self) -> None:
        if not self._manifest:
            logger.warning(
                f"An earlier release made {self._folder}. A new folder has this release's readers"
                " and scoring, so its scores may differ."
            )
            return
        present = manifest.versions()
        differences = dict.fromkeys(
            f"{package} was {version} and is {present[package]}"
            for command in self._manifest.commands
            for package, version in command.versions.items()
            if present.get(package, version) != version
        )
        if differences:
            logger.warning(f"{self._folder} had other versions: {'; '.join(differences)}.")

    def _warn_of_dropped_runs(self) -> None:
        begun = {receipt.stage for receipt in self.original.receipts()}
        dropped = sorted(begun - self._record.fingerprints.keys())
        if runs := [name for name in dropped if RunFolder(self._folder / name).exists()]:
            logger.warning(
                f"{len(runs):,} runs, such as {runs[0]}, are not in the plan of the folder's latest"
                " command, so they are left out. Add their seeds or other settings with --set."
            )


def _inferred_manifest(built_in: Experiment, record: ExperimentRecord) -> Manifest:
    """An earlier release kept only the settings that its command came to."""
    recorded = flatten(record.settings)
    scale = {"scale": recorded["scale"]}
    defaults = manifest.as_json(built_in.configure(scale, ())[0])
    changes = {key: value for key, value in recorded.items() if value != defaults.get(key)}
    return Manifest(built_in.name, scale | changes, {}, Roots.here())


def _overruled(experiment: Experiment, earlier: Changes, later: Changes) -> dict[str, object]:
    """Two commands' changes as one's. A later one holds, however the two are spelled."""
    defaults = {"scale": "", **experiment.defaults}
    replaced = {path for key in later for path in fixed_by(key, defaults)}
    kept = {key: value for key, value in earlier.items() if not fixed_by(key, defaults) <= replaced}
    return kept | dict(later)


def _is_named_in(settings: Changes, stored: StoredInput) -> bool:
    """A file that this command's --set names is meant as it is now, if it is there."""
    values = (v if isinstance(v, list | tuple) else [v] for v in settings.values())
    text = ",".join(str(item) for items in values for item in items)
    # It may stand in a list, or among the words of an edit.
    is_named = re.search(rf"""(^|[\s,;:='"]){re.escape(stored.path)}($|[\s,;:'"])""", text)
    can_be_set = stored.kind not in (*CODE_KINDS, *CORPUS_KINDS)
    return can_be_set and bool(is_named) and epath.Path(stored.path).exists()
