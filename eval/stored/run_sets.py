"""Finding the runs in some folders, and the experiments that they belong to."""

import collections
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from etils import epath

from structgen import files
from structgen.conditions import EDITS, UNEDITED, Condition
from structgen.contrasts import ContrastSpec
from structgen.errors import InputError
from structgen.eval.stored.earlier_results import Upgrader
from structgen.eval.stored.plan_records import PLAN, PlanRecord
from structgen.eval.stored.plans import holds_plan, read_runs
from structgen.eval.stored.run_results import RunResults
from structgen.eval.stored.runs import SEED_LABELS, Run, holds_run, read_run
from structgen.records import Tree, flatten, identity

MAX_FOLDERS = 50_000
MEASURED_KINDS = ("pretrain", "finetune", "evaluate", "structures")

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


@dataclasses.dataclass(eq=False)
class RunSet:
    """The runs of one experiment, from all its folders that differ in nothing but seeds."""

    name: str
    scale: str = "custom"
    layout: str = "general"
    settings: Tree = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    contrasts: list[ContrastSpec] = dataclasses.field(default_factory=list)
    folders: list[epath.Path] = dataclasses.field(default_factory=list)
    runs: list[Run] = dataclasses.field(default_factory=list)


def find_runs(folders: Sequence[str]) -> list[RunSet]:
    """A set for each experiment in or under `folders`, then one for the runs outside any."""
    finder = _Finder()
    for folder in folders:
        finder.search(folder)
    experiments = list(finder.sets.values())
    for experiment in experiments:
        # Measures were found by their folders' names, and take the order of the plan.
        places = {run: place for place, run in enumerate(experiment.runs)}
        ordered = sorted(experiment.runs, key=lambda run: places[run.host] if run.host else -1)
        experiment.runs = _with_measures_to_come(_with_their_stages(_as_series(ordered)))
    bare = _with_edits(_with_controls(_with_their_stages(_as_series(finder.bare))))
    if not experiments and all(run.status == "unreadable" for run in bare):
        raise InputError(bare[0].reason if bare else "There is no run to report.")
    if not bare:
        return experiments
    known = {_evidence(run) for experiment in experiments for run in experiment.runs if run.done}
    bare = [run for run in bare if _evidence(run) not in known]
    return [*experiments, RunSet("runs", runs=bare)] if bare else experiments


def _evidence(run: Run) -> str:
    """Equal for copies, and for repeats with the same seeds."""
    return files.digest([run.conditions, run.seeds, run.steps])


def _as_series(runs: Sequence[Run]) -> list[Run]:
    """One measure of a run's checkpoints, in a folder for each step, becomes one run.

    Its score is that of the last step.
    """
    series: dict[object, list[Run]] = {}
    for run in runs:
        series.setdefault(_series_of(run), []).append(run)
    firsts = (members[0] for members in series.values())
    neighbours = collections.Counter(first.folder.parent for first in firsts if first.done)
    joined = []
    for members in series.values():
        by_step = {run.steps: run for run in members}  # A copy counts once.
        *earlier, last = ordered = [by_step[steps] for steps in sorted(by_step)]
        if earlier:
            folder = last.folder.parent if neighbours[last.folder.parent] == 1 else last.folder
            scores = [score for run in ordered for score in run.results.scores]
            results = last.results.model_copy(update={"scores": scores})
            last = dataclasses.replace(last, results=results, folder=folder, series=ordered)
        joined.append(last)
    return joined


def _series_of(run: Run) -> object:
    """Equal for the evaluations that are steps of one measure."""
    if run.done and run.imported_series:
        # No record of its training can stand for its weights, which differ at each step.
        conditions = {**run.conditions, "start.step": None, "start.weights": None}
        return run.imported_series, files.digest([run.labels, conditions, run.seeds])
    is_named_by_step = [run.folder.name] == [str(step) for step in run.steps]
    if not (run.done and run.kind == "evaluate" and is_named_by_step):
        return run
    shared = [run.labels, {**run.conditions, "start.step": None}, run.seeds]
    return run.folder.parent, files.digest(shared)


def _with_their_stages(runs: Sequence[Run]) -> list[Run]:
    """A stage that only holds evaluations gives way to them. Others pass on being unfinished."""
    holders = {run.host for run in runs if run.host and run.host.status == "not started"}
    kept = []
    for run in (run for run in runs if run not in holders):
        host = run.host
        if host and not host.done and host not in holders:
            # It has the conditions of no finished measure, whose steps go further.
            unscored = dataclasses.replace(run, results=RunResults(), conditions={})
            kept.append(dataclasses.replace(unscored, status=host.status, reason=host.reason))
        else:
            kept.append(run)
    return kept


def _with_measures_to_come(runs: Sequence[Run]) -> list[Run]:
    """An unfinished run may have no folder yet for the measures that its other seeds have."""

    def cell(run: Run) -> str:
        labels = {name: v for name, v in run.labels.items() if name not in SEED_LABELS}
        return files.digest([run.kind, labels])

    measures: dict[str, dict[str, Run]] = {}
    for run in runs:
        if run.done and run.host and run.host.done:
            measures.setdefault(cell(run.host), {})[cell(run)] = run
    hosts = {run.host for run in runs}
    to_come = [
        Run(
            run.folder / "measures" / measure.evaluator,
            measure.kind,
            {**measure.labels, **run.labels},
            run.status,
            run.reason,
            pretraining=run.pretraining,
            condition=run.condition,
            home=run.home,
            host=run,
        )
        for run in runs
        if not (run.done or run.host or run in hosts)
        for measure in measures.get(cell(run), {}).values()
    ]
    return [*runs, *to_come]


def _with_controls(runs: Sequence[Run]) -> list[Run]:
    """Runs that no plan has labelled are labelled by their controls on training data."""
    has_share = any("disambiguating" in run.controls for run in runs)
    labelled = []
    for run in runs:
        is_tuned = run.training is not None and run.training.kind == "finetune"
        share = {"disambiguating": 0.0} if has_share and is_tuned else {}
        labelled.append(dataclasses.replace(run, labels={**run.labels, **share, **run.controls}))
    return labelled


def _with_edits(runs: Sequence[Run]) -> list[Run]:
    """If `pretrain --edit` made some of them, each is a condition whose control is no edit."""
    if not any(run.edits for run in runs):
        return list(runs)
    plain = {EDITS: UNEDITED}
    labelled = []
    for run in runs:
        texts = tuple(dict.fromkeys(edit["edit"] for edit in run.edits))
        targets = tuple(target for edit in run.edits for target in edit["targets"])
        labels, control = ({EDITS: "; ".join(texts)}, plain) if texts else (plain, None)
        role: Literal["edited", "baseline"] = "edited" if texts else "baseline"
        condition = Condition(role, texts, labels, control, control, targets, (), None)
        labelled.append(
            dataclasses.replace(run, labels={**run.labels, **labels}, condition=condition)
        )
    return labelled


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
        if home := next(filter(holds_plan, (folder, *above)), None):
            self._add_planned(home, within=folder)
        places = list(_walk(folder, home, set()))
        for place, owner in places:
            if place == owner:
                self._add_planned(owner, within=owner)
            elif place not in self._read:
                self._read.add(place)
                self._add_unplanned(place, owner)
        if not places and not any(folder in (stage, *stage.parents) for stage in self._read):
            raise InputError(
                f"{given}: holds no experiment and no run. Name the --out folder of `structgen"
                " run`, `pretrain`, `finetune` or `evaluate`, or a folder above it."
            )

    def _add_unplanned(self, folder: epath.Path, home: epath.Path | None) -> None:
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
        plan = PlanRecord.read(home / PLAN)
        runs, unread = self._set(plan, home).runs, {}
        for stage in plan.stages:
            folder = files.absolute(home / stage.name)
            if within in (home, folder, *folder.parents) and folder not in self._read:
                unread[folder] = stage
        self._read.update(unread)
        planned = read_runs(plan, list(unread.values()), home, self._upgrader)
        for folder, run in zip(unread, planned, strict=True):
            if run.kind in MEASURED_KINDS or run.status in ("failed", "missing"):
                runs.append(run)
                self._hosts[folder] = run, runs

    def _unplanned(self, home: epath.Path) -> list[Run]:
        """What an earlier plan left in an experiment's folder is shown apart from it."""
        plan = PlanRecord.read(home / PLAN)
        if plan.stages:
            name = f"{plan.experiment}, outside its plan"
            scale = "custom" if plan.scale == "full" else plan.scale
            plan = PlanRecord(experiment=name, scale=scale, notes=plan.notes)
        return self._set(plan, home).runs

    def _set(self, plan: PlanRecord, home: epath.Path) -> RunSet:
        settings = dict(flatten(plan.settings))
        # Other seeds alone make a full scale custom, so only a smoke test is kept apart.
        deciding = {name: value for name, value in settings.items() if "seed" not in name}
        key = files.digest([plan.experiment, plan.scale == "smoke", plan.layout, deciding])
        run_set = self.sets.setdefault(
            key, RunSet(plan.experiment, plan.scale, plan.layout, settings)
        )
        if run_set.scale != plan.scale:
            run_set.scale = "custom"
        if home not in run_set.folders:
            run_set.folders.append(home)
            run_set.notes += [note for note in plan.notes if note not in run_set.notes]
            run_set.contrasts += [each for each in plan.contrasts if each not in run_set.contrasts]
        return run_set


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
    elif holds_plan(folder):
        home, skipped = folder, [_INPUTS]
        yield folder, home
    for entry in files.contents(folder):
        if entry.name not in skipped and entry.is_dir():
            yield from _walk(files.absolute(entry), home, seen)
