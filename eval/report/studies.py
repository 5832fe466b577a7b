"""Finding the experiments and bare runs under the folders that the user names."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import pydantic
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval.report import lineage
from structgen.eval.report.runs import Run, holds_run, read_run

FORMAT_VERSION = 1
RECORD = "experiment.json"
MAX_FOLDERS = 50_000
MEASURED_KINDS = ("pretrain", "finetune", "evaluate", "structures")


class _Stage(pydantic.BaseModel):
    kind: str
    name: str
    needs: list[str] = []
    labels: dict[str, Any] = {}
    missing: str | None = None


class _Experiment(pydantic.BaseModel):
    experiment: str
    settings: dict[str, Any] = {}
    scale: Literal["full", "smoke", "custom"] = "custom"
    notes: list[str] = []
    layout: str = "general"
    stages: list[_Stage] = []


@dataclasses.dataclass
class Study:
    """The runs of one experiment, from all its folders that differ in nothing but seeds."""

    name: str
    scale: str
    layout: str
    settings: Mapping[str, Any]
    notes: list[str] = dataclasses.field(default_factory=list)
    folders: list[epath.Path] = dataclasses.field(default_factory=list)
    runs: list[Run] = dataclasses.field(default_factory=list)


def find_studies(folders: Sequence[str]) -> list[Study]:
    """A study for each experiment, then one for the runs outside any."""
    finder = _Finder()
    for folder in folders:
        finder.search(folder)
    return finder.studies()


class _Finder:
    def __init__(self) -> None:
        self._studies: dict[str, Study] = {}
        self._bare: list[Run] = []
        self._read: set[epath.Path] = set()

    def search(self, given: str) -> None:
        folder = files.absolute(given)
        if not folder.is_dir():
            raise InputError(f"{given}: is not a folder. Name an experiment's or a run's folder.")
        # A part of an experiment keeps its labels, and above all its mark as a smoke test.
        home = next(filter(_holds_experiment, _upward(folder)), None)
        if home is not None:
            self._add_experiment(home, within=folder)
        found = list(_walk(folder, home, set()))
        for place, owner in found:
            if place == owner:
                self._add_experiment(owner, within=owner)
            elif place not in self._read:
                self._add_unplanned(place, owner)
        if not found and not any(folder in (stage, *stage.parents) for stage in self._read):
            raise InputError(
                f"{given}: holds no experiment and no run. Name the --out folder of `structgen"
                " run`, `pretrain`, `finetune` or `evaluate`, or a folder above it."
            )

    def studies(self) -> list[Study]:
        studies = list(self._studies.values())
        if not studies and all(run.status == "unreadable" for run in self._bare):
            raise InputError(self._bare[0].reason if self._bare else "There is no run to report.")
        known = {(run.identity, run.steps) for study in studies for run in study.runs if run.done}
        if bare := [run for run in self._bare if (run.identity, run.steps) not in known]:
            studies.append(Study("runs", "custom", "general", {}, runs=bare))
        return studies

    def _add_experiment(self, home: epath.Path, within: epath.Path) -> None:
        experiment, states = _read_experiment(home), dict[str, Run]()
        if within == home:
            self._study(experiment, home)
        for stage in experiment.stages:
            folder = files.absolute(home / stage.name)
            if within not in (home, folder, *folder.parents) or folder in self._read:
                continue
            self._read.add(folder)
            run = states[stage.name] = _read_stage(home, stage, states)
            if run.kind in MEASURED_KINDS or run.status in ("failed", "missing"):
                self._study(experiment, home).runs.append(run)

    def _add_unplanned(self, folder: epath.Path, home: epath.Path | None) -> None:
        """What an earlier plan left in an experiment's folder is shown apart from it."""
        self._read.add(folder)
        if home is None:
            self._bare.append(read_run(folder))
            return
        experiment = _read_experiment(home)
        if experiment.stages:
            scale = "custom" if experiment.scale == "full" else experiment.scale
            name = f"{experiment.experiment}, outside its plan"
            experiment = _Experiment(experiment=name, scale=scale, notes=experiment.notes)
        self._study(experiment, home).runs.append(read_run(folder))

    def _study(self, experiment: _Experiment, home: epath.Path) -> Study:
        head = (experiment.experiment, experiment.scale, experiment.layout)
        settings = dict(lineage.flatten(experiment.settings))
        # Other seeds alone make a full scale custom, so only a smoke test is kept apart.
        kind = (experiment.experiment, experiment.scale == "smoke", experiment.layout)
        key = files.digest([kind, {k: v for k, v in settings.items() if "seed" not in k}])
        study = self._studies.setdefault(key, Study(*head, settings))
        if study.scale != experiment.scale:
            study.scale = "custom"
        if home not in study.folders:
            study.folders.append(home)
            study.notes += [note for note in experiment.notes if note not in study.notes]
        return study


def _walk(
    folder: epath.Path, home: epath.Path | None, seen: set[epath.Path]
) -> Iterator[tuple[epath.Path, epath.Path | None]]:
    """Each experiment and run in or under `folder`, with the experiment that it belongs to."""
    if folder in seen:
        return
    seen.add(folder)
    if len(seen) > MAX_FOLDERS:
        raise InputError(f"{folder}: lies among over {MAX_FOLDERS:,} folders. Name a smaller tree.")
    if holds_run(folder):
        yield folder, home
        return
    if _holds_experiment(folder):
        home = folder
        yield folder, home
    for entry in files.contents(folder):
        if entry.is_dir():
            yield from _walk(files.absolute(entry), home, seen)


def _upward(folder: epath.Path) -> list[epath.Path]:
    """`folder` and those that hold it, nearest first. A bucket has none above it."""
    least = 3 if files.is_remote(folder) else 1
    return [folder, *(parent for parent in folder.parents if len(parent.parts) >= least)]


def _holds_experiment(folder: epath.Path) -> bool:
    """Other tools name their files experiment.json too."""
    path = folder / RECORD
    return path.is_file() and b'"format_version"' in path.read_bytes()


def _read_experiment(home: epath.Path) -> _Experiment:
    try:
        return _Experiment(**files.read_record(home / RECORD, FORMAT_VERSION))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{home / RECORD}: {place}: {first['msg']}. Restore the file.") from None


def _read_stage(home: epath.Path, stage: _Stage, earlier: Mapping[str, Run]) -> Run:
    folder = home / stage.name
    labels = {
        name: str(value) if isinstance(value, list | dict) else value
        for name, value in stage.labels.items()
        if value is not None
    }
    run = Run(folder, stage.kind, labels, "not started")
    if holds_run(folder):
        run = dataclasses.replace(read_run(folder, labels), kind=stage.kind)
    if run.status in ("done", "unreadable"):
        return run
    failure = home / "failures" / f"{stage.name.replace('/', '--')}.json"
    if stage.missing:
        return dataclasses.replace(run, status="missing", reason=stage.missing)
    if failure.is_file():
        error = files.read_record(failure, FORMAT_VERSION).get("error", "")
        return dataclasses.replace(run, status="failed", reason=str(error))
    for name in stage.needs:
        if (need := earlier.get(name)) and need.status in ("failed", "missing"):
            reason = (
                need.reason if need.reason.startswith("needs ") else f"needs {name}: {need.reason}"
            )
            return dataclasses.replace(run, status=need.status, reason=reason)
    return run
