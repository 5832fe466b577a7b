"""Folders of runs in; one long table of their results out."""

import collections
import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import pandas as pd
import pydantic
from etils import epath

from structgen import files, upgrades
from structgen.contrasts import ContrastSpec
from structgen.errors import InputError
from structgen.eval import marks
from structgen.eval.earlier_results import Upgrader
from structgen.eval.runs import Pretraining, Run, holds_run, read_run
from structgen.eval.scores import Score
from structgen.records import flatten, identity

MAX_FOLDERS = 50_000
COLUMNS = ("run", *Score._fields)
MEASURED_KINDS = ("pretrain", "finetune", "evaluate", "structures")

_PLAN = "experiment.json"
_INPUTS = "inputs"  # An experiment's copies of what it started from, which may be runs.
# What a run keeps beside any measures of its checkpoints.
_RUN_FOLDERS = {
    "checkpoints",
    "items",
    "predictions",
    "subtasks",
    "tensorboard",
    "texts",
    "vocabulary",
}


@dataclasses.dataclass
class RunSet:
    """The runs of one experiment, from all its folders that differ in nothing but seeds."""

    name: str
    scale: str = "custom"
    layout: str = "general"
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    contrasts: list[ContrastSpec] = dataclasses.field(default_factory=list)
    folders: list[epath.Path] = dataclasses.field(default_factory=list)
    runs: list[Run] = dataclasses.field(default_factory=list)


def long_table(runs: Iterable[Run]) -> pd.DataFrame:
    """A row for each number that finished runs measured. Its `run` is a `Run`'s name.

    `split` and `slice` are empty for a score that is not by split, or is of the whole.
    """
    rows = [(run.name, *row) for run in runs for row in run.rows]
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    return table.astype({"step": "Int64", "value": float, "count": "Int64"})


def find_runs(folders: Sequence[str]) -> list[RunSet]:
    """A set for each experiment in or under `folders`, then one for the runs outside any."""
    finder = _Finder()
    for folder in folders:
        finder.search(folder)
    found = list(finder.sets.values())
    for run_set in found:
        run_set.runs = _with_their_stages(_as_series(run_set.runs))
    bare = _with_controls(_with_their_stages(_as_series(finder.bare)))
    if not found and all(run.status == "unreadable" for run in bare):
        raise InputError(bare[0].reason if bare else "There is no run to report.")
    known = {_evidence(run) for run_set in found for run in run_set.runs if run.done}
    bare = [run for run in bare if _evidence(run) not in known]
    return [*found, RunSet("runs", runs=bare)] if bare else found


def _evidence(run: Run) -> str:
    """Equal for copies, and for repeats with the same seeds."""
    return files.digest([run.conditions, run.seeds, run.steps])


def _as_series(runs: Sequence[Run]) -> list[Run]:
    """One measure of a run's checkpoints, in a folder for each step, becomes one run.

    Its score is that of the last step.
    """
    series: dict[Any, list[Run]] = {}
    for run in runs:
        key: Any = run
        if run.done and run.kind == "evaluate" and [run.folder.name] == list(map(str, run.steps)):
            shared = [run.labels, {**run.conditions, "start.step": None}, run.seeds]
            key = run.folder.parent, files.digest(shared)
        series.setdefault(key, []).append(run)
    neighbours = collections.Counter(own[0].folder.parent for own in series.values() if own[0].done)
    joined = []
    for members in series.values():
        *earlier, last = ordered = sorted(members, key=lambda run: run.steps)
        if earlier:
            folder = last.folder.parent if neighbours[last.folder.parent] == 1 else last.folder
            rows = [row for run in ordered for row in run.rows]
            last = dataclasses.replace(last, rows=rows, folder=folder, series=ordered)
        joined.append(last)
    return joined


def _with_their_stages(runs: Sequence[Run]) -> list[Run]:
    """A stage that only holds evaluations gives way to them. Others pass on being unfinished."""
    holders = {run.host for run in runs if run.host and run.host.status == "not started"}
    found = []
    for run in (run for run in runs if run not in holders):
        host = run.host
        if host and not host.done and host not in holders:
            # It has the conditions of no finished measure, whose steps go further.
            changes: Any = {"status": host.status, "reason": host.reason, "conditions": {}}
            found.append(dataclasses.replace(run, rows=(), **changes))
        else:
            found.append(run)
    return found


def _with_controls(runs: Sequence[Run]) -> list[Run]:
    """Runs that no plan has labelled are labelled by their controls on training data."""
    has_share = any("disambiguating" in run.controls for run in runs)
    labelled = []
    for run in runs:
        is_tuned = run.training is not None and run.training.kind == "finetune"
        share = {"disambiguating": 0.0} if has_share and is_tuned else {}
        labelled.append(dataclasses.replace(run, labels={**run.labels, **share, **run.controls}))
    return labelled


class _Shortfall(pydantic.BaseModel):
    corpus: str
    words: int
    expected_words: int


class _Stage(pydantic.BaseModel):
    kind: str
    name: str
    needs: list[str] = []
    labels: dict[str, Any] = {}
    missing: str | None = None
    corpora: tuple[str, ...] | None = None
    control: Literal["none", "shuffled"] | None = None
    undersized: list[_Shortfall] | None = None


class _Plan(pydantic.BaseModel):
    experiment: str
    settings: dict[str, Any] = {}
    scale: Literal["full", "smoke", "custom"] = "custom"
    notes: list[str] = []
    layout: str = "general"
    stages: list[_Stage] = []
    contrasts: list[ContrastSpec] = []


class _Finder:
    def __init__(self) -> None:
        self.sets: dict[str, RunSet] = {}
        self.bare: list[Run] = []
        self._read: set[epath.Path] = set()
        self._hosts: dict[epath.Path, tuple[Run, list[Run]]] = {}  # Each with the list it is in.
        self._upgrader = Upgrader()

    def search(self, given: str) -> None:
        folder = files.absolute(given)
        if not folder.is_dir():
            raise InputError(f"{given}: is not a folder. Name an experiment's or a run's folder.")
        # A part of an experiment keeps its labels, and above all its mark as a smoke test.
        top = 3 if files.is_remote(folder) else 1  # A bucket has no folder above it.
        above = (parent for parent in folder.parents if len(parent.parts) >= top)
        if home := next(filter(_holds_plan, (folder, *above)), None):
            self._add_planned(home, within=folder)
        found = list(_walk(folder, home, set()))
        for place, owner in found:
            if place == owner:
                self._add_planned(owner, within=owner)
            elif place not in self._read:
                self._read.add(place)
                self._add_found(place, owner)
        if not found and not any(folder in (stage, *stage.parents) for stage in self._read):
            raise InputError(
                f"{given}: holds no experiment and no run. Name the --out folder of `structgen"
                " run`, `pretrain`, `finetune` or `evaluate`, or a folder above it."
            )

    def _add_found(self, folder: epath.Path, home: epath.Path | None) -> None:
        """A measure of the run or stage whose folder it lies in gets the labels of that."""
        run = read_run(folder, self._upgrader)
        host, runs = next((self._hosts[p] for p in folder.parents if p in self._hosts), (None, []))
        if host and _is_measure_of(host, run):
            run = run.as_measure_of(host)
        else:
            runs = self._unplanned(home) if home else self.bare
            self._hosts[folder] = run, runs
        runs.append(run)

    def _add_planned(self, home: epath.Path, within: epath.Path) -> None:
        plan, earlier = _read_plan(home), dict[str, Run]()
        sources = (stage for stage in plan.stages if stage.kind == "corpus" and not stage.needs)
        texts = [stage.labels.get("pretraining") for stage in sources]
        runs = self._set(plan, home).runs
        for stage in plan.stages:
            folder = files.absolute(home / stage.name)
            if within in (home, folder, *folder.parents) and folder not in self._read:
                self._read.add(folder)
                run = earlier[stage.name] = _read_stage(home, stage, earlier, texts, self._upgrader)
                if run.kind in MEASURED_KINDS or run.status in ("failed", "missing"):
                    runs.append(run)
                    self._hosts[folder] = run, runs

    def _unplanned(self, home: epath.Path) -> list[Run]:
        """What an earlier plan left in an experiment's folder is shown apart from it."""
        plan = _read_plan(home)
        if plan.stages:
            name = f"{plan.experiment}, outside its plan"
            scale = "custom" if plan.scale == "full" else plan.scale
            plan = _Plan(experiment=name, scale=scale, notes=plan.notes)
        return self._set(plan, home).runs

    def _set(self, plan: _Plan, home: epath.Path) -> RunSet:
        settings = dict(flatten(plan.settings))
        # Other seeds alone make a full scale custom, so only a smoke test is kept apart.
        deciding = {name: value for name, value in settings.items() if "seed" not in name}
        key = files.digest([plan.experiment, plan.scale == "smoke", plan.layout, deciding])
        found = self.sets.setdefault(
            key, RunSet(plan.experiment, plan.scale, plan.layout, settings)
        )
        if found.scale != plan.scale:
            found.scale = "custom"
        if home not in found.folders:
            found.folders.append(home)
            found.notes += [note for note in plan.notes if note not in found.notes]
            found.contrasts += [each for each in plan.contrasts if each not in found.contrasts]
        return found


def _is_measure_of(host: Run, run: Run) -> bool:
    if run.kind != "evaluate":
        return False
    if host.record is None:
        return True
    return run.training is not None and identity(run.training) == identity(host.record)


def _walk(
    folder: epath.Path, home: epath.Path | None, seen: set[epath.Path]
) -> Iterator[tuple[epath.Path, epath.Path | None]]:
    """Each experiment and run in or under `folder`, with the experiment that it belongs to."""
    if folder in seen:
        return
    seen.add(folder)
    if len(seen) > MAX_FOLDERS:
        raise InputError(f"{folder}: lies among over {MAX_FOLDERS:,} folders. Name a smaller tree.")
    skipped: Collection[str] = ()
    if holds_run(folder):
        skipped = _RUN_FOLDERS
        yield folder, home
    elif _holds_plan(folder):
        home, skipped = folder, [_INPUTS]
        yield folder, home
    for entry in files.contents(folder):
        if entry.name not in skipped and entry.is_dir():
            yield from _walk(files.absolute(entry), home, seen)


def _holds_plan(folder: epath.Path) -> bool:
    """Other tools name their files experiment.json too. If ours is damaged, its receipts show."""
    return (folder / _PLAN).is_file() and (
        b'"format_version"' in (folder / _PLAN).read_bytes()
        or any("--" in receipt.name for receipt in files.contents(folder / "stages"))
    )


def _read_plan(home: epath.Path) -> _Plan:
    try:
        return _with_shortfalls(_Plan(**upgrades.EXPERIMENT.read(home / _PLAN)))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{home / _PLAN}: {place}: {first['msg']}. Restore the file.") from None


def _with_shortfalls(plan: _Plan) -> _Plan:
    """For plans without `undersized`, where the label of a whole corpus still gives its words."""
    known: dict[str, list[_Shortfall]] = {}
    for stage in (stage for stage in plan.stages if stage.undersized is None):
        found = [shortfall for need in stage.needs for shortfall in known.get(need, ())]
        name, words = str(stage.labels.get("pretraining")), stage.labels.get("words")
        is_whole = stage.name == f"corpus/{name}-all.txt" and name in plan.settings
        expected = marks.WHOLE_CORPORA.get(name, 0) if is_whole and plan.scale != "smoke" else 0
        if isinstance(words, int) and words < marks.FAR_SMALLER * expected:
            found.append(_Shortfall(corpus=name, words=words, expected_words=expected))
            plan.scale = "custom"
        stage.undersized = known[stage.name] = list({s.corpus: s for s in found}.values())
    return plan


def _read_stage(
    home: epath.Path,
    stage: _Stage,
    earlier: Mapping[str, Run],
    texts: Collection[Any],
    upgrader: Upgrader,
) -> Run:
    folder = home / stage.name
    labels = {name: value for name, value in stage.labels.items() if value is not None}
    labels |= {name: str(value) for name, value in labels.items() if isinstance(value, list | dict)}
    undersized = [dict(found) for found in stage.undersized or ()]
    run = Run(folder, stage.kind, labels, "not started", marks=marks.of_corpora(undersized))
    if holds_run(folder):
        run = read_run(folder, upgrader, labels, undersized)
    pretraining = run.pretraining
    if stage.corpora is not None:
        pretraining = pretraining._replace(corpora=stage.corpora, control=stage.control)
    elif "pretraining" in labels:
        pretraining = _pretraining_of_old_plan(str(labels["pretraining"]), texts)
    run = dataclasses.replace(run, kind=stage.kind, pretraining=pretraining)
    if run.status in ("done", "unreadable"):
        return run
    if stage.missing:
        return dataclasses.replace(run, status="missing", reason=stage.missing)
    if (failure := home / "failures" / f"{stage.name.replace('/', '--')}.json").is_file():
        error = upgrades.RECEIPT.read(failure).get("error", "")
        return dataclasses.replace(run, status="failed", reason=str(error))
    for name in stage.needs:
        if (need := earlier.get(name)) and need.status in ("failed", "missing"):
            cause = "" if need.reason.startswith("needs ") else f"needs {name}: "
            return dataclasses.replace(run, status=need.status, reason=cause + need.reason)
    return run


def _pretraining_of_old_plan(label: str, names: Collection[Any]) -> Pretraining:
    """For plans without `corpora`, where nothing but this label says that a stage is a control.

    `names`, those of the plan's own corpora, are never taken apart.
    """
    if label == "none":
        return Pretraining(control="none")
    name = label if label in names else label.removesuffix(" shuffled")
    first, *rest = [name] if name in names else re.split(r"( then | mixed with |\+)", name)
    mixing = "in turn" if " then " in rest else "at rates" if " mixed with " in rest else "joined"
    return Pretraining((first, *rest[1::2]), None if name == label else "shuffled", mixing)
