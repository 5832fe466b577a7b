"""Folders of runs in; one long table of their results out."""

import dataclasses
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

import pandas as pd
import pydantic
from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval import marks
from structgen.records import RunRecord, flatten, identity
from structgen.training import metrics

FORMAT_VERSION = 1
MAX_FOLDERS = 50_000
COLUMNS = ("run", "step", "evaluator", "split", "slice", "metric", "value", "count")
MEASURED_KINDS = ("pretrain", "finetune", "evaluate", "structures")

_PLAN = "experiment.json"


class Pretraining(NamedTuple):
    """What a run's weights had learned from, as far as that decides its controls."""

    corpora: tuple[str, ...] = ()
    control: str | None = None  # "none" or "shuffled".
    mixing: str = "joined"  # Or "at rates", or "in turn".


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    folder: epath.Path
    kind: str
    labels: Mapping[str, Any]
    status: str  # done, unfinished, failed, missing, unreadable or not started.
    reason: str = ""  # Why it is not done; or, if it is, any damage that leaves its results whole.
    pretraining: Pretraining = dataclasses.field(default_factory=Pretraining)
    record: RunRecord | None = None
    conditions: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Its identity.
    seeds: tuple[int | None, ...] = ()
    results: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    rows: Sequence[tuple[Any, ...]] = ()  # Of the long table, from `step` on.
    steps: tuple[int, ...] = ()  # The checkpoints that its score is the mean of.
    marks: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Each with its reason.

    @property
    def name(self) -> str:
        return os.fspath(self.folder)

    @property
    def done(self) -> bool:
        return self.status == "done"


@dataclasses.dataclass
class RunSet:
    """The runs of one experiment, from all its folders that differ in nothing but seeds."""

    name: str
    scale: str = "custom"
    layout: str = "general"
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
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
    found, bare = list(finder.sets.values()), finder.bare
    if not found and all(run.status == "unreadable" for run in bare):
        raise InputError(bare[0].reason if bare else "There is no run to report.")
    known = {_evidence(run) for run_set in found for run in run_set.runs if run.done}
    bare = [run for run in bare if _evidence(run) not in known]
    return [*found, RunSet("runs", runs=bare)] if bare else found


def _evidence(run: Run) -> str:
    """Equal for copies, and for repeats with the same seeds."""
    return files.digest([run.conditions, run.seeds, run.steps])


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


class _Finder:
    def __init__(self) -> None:
        self.sets: dict[str, RunSet] = {}
        self.bare: list[Run] = []
        self._read: set[epath.Path] = set()
        self._auditor = marks.Auditor()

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
                run = _read_run(place, self._auditor)
                (self._unplanned(owner) if owner else self.bare).append(run)
        if not found and not any(folder in (stage, *stage.parents) for stage in self._read):
            raise InputError(
                f"{given}: holds no experiment and no run. Name the --out folder of `structgen"
                " run`, `pretrain`, `finetune` or `evaluate`, or a folder above it."
            )

    def _add_planned(self, home: epath.Path, within: epath.Path) -> None:
        plan, earlier = _read_plan(home), dict[str, Run]()
        sources = (stage for stage in plan.stages if stage.kind == "corpus" and not stage.needs)
        texts = [stage.labels.get("pretraining") for stage in sources]
        runs = self._set(plan, home).runs
        for stage in plan.stages:
            folder = files.absolute(home / stage.name)
            if within in (home, folder, *folder.parents) and folder not in self._read:
                self._read.add(folder)
                run = earlier[stage.name] = _read_stage(home, stage, earlier, texts, self._auditor)
                if run.kind in MEASURED_KINDS or run.status in ("failed", "missing"):
                    runs.append(run)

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
        return found


def _walk(
    folder: epath.Path, home: epath.Path | None, seen: set[epath.Path]
) -> Iterator[tuple[epath.Path, epath.Path | None]]:
    """Each experiment and run in or under `folder`, with the experiment that it belongs to."""
    if folder in seen:
        return
    seen.add(folder)
    if len(seen) > MAX_FOLDERS:
        raise InputError(f"{folder}: lies among over {MAX_FOLDERS:,} folders. Name a smaller tree.")
    if _holds_run(folder):
        yield folder, home
        return
    if _holds_plan(folder):
        home = folder
        yield folder, home
    for entry in files.contents(folder):
        if entry.is_dir():
            yield from _walk(files.absolute(entry), home, seen)


def _holds_run(folder: epath.Path) -> bool:
    return (folder / "run.json").is_file() or (folder / "structures.json").is_file()


def _holds_plan(folder: epath.Path) -> bool:
    """Other tools name their files experiment.json too. If ours is damaged, its receipts show."""
    return (folder / _PLAN).is_file() and (
        b'"format_version"' in (folder / _PLAN).read_bytes()
        or any("--" in receipt.name for receipt in files.contents(folder / "stages"))
    )


def _read_plan(home: epath.Path) -> _Plan:
    try:
        return _with_shortfalls(_Plan(**files.read_record(home / _PLAN, FORMAT_VERSION)))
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
    auditor: marks.Auditor,
) -> Run:
    folder = home / stage.name
    labels = {name: value for name, value in stage.labels.items() if value is not None}
    labels |= {name: str(value) for name, value in labels.items() if isinstance(value, list | dict)}
    run = Run(folder, stage.kind, labels, "not started")
    if _holds_run(folder):
        run = _read_run(folder, auditor, labels, [dict(found) for found in stage.undersized or ()])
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
        error = files.read_record(failure, FORMAT_VERSION).get("error", "")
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


def _read_run(
    folder: epath.Path,
    auditor: marks.Auditor,
    labels: Mapping[str, Any] | None = None,
    undersized: Sequence[marks.Tree] = (),
) -> Run:
    """Without `labels`, they are made from the record. One damaged run does not stop a report."""
    try:
        run = _read_whole_run(folder, labels)
        if not (run.done and run.record):
            return run
        results = auditor.completed(folder, run.record, run.results)
        withheld = results.get("withheld", {})
        rows = [row for row in run.rows if row[4] not in withheld.get(row[2], ())]
        found = marks.marks_of(run.record, results, undersized)
        return dataclasses.replace(run, results=results, rows=rows, marks=found)
    except InputError as error:
        reason = str(error)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        reason = f"{folder}: its records are not as structgen writes them ({error!r})."
    return Run(folder, "unknown", labels or {}, "unreadable", reason)


def _read_whole_run(folder: epath.Path, labels: Mapping[str, Any] | None) -> Run:
    if (folder / "run.json").is_file():
        record = RunRecord.from_json(files.read_record(folder / "run.json", FORMAT_VERSION))
        path = folder / "results.json"
        results = files.read_record(path, FORMAT_VERSION) if path.is_file() else {}
        pretraining, own = _origins(record)
        labels = own if labels is None else labels
    else:
        results = files.read_record(folder / "structures.json", FORMAT_VERSION)
        record = RunRecord.from_json({"kind": "structures", "settings": results["settings"]})
        pretraining, labels = Pretraining(), labels or {"pretraining": results["settings"]["kind"]}
    if record.suite or record.task:
        scored = {"suite": record.suite} if record.suite else {"task": record.data["task"]}
        labels = {**labels, **scored}
    shared = identity(record, across_seeds=True)
    run = Run(folder, record.kind, labels, "done", "", pretraining, record, shared, record.seeds)
    if not results or not results.get("finished", True):
        reason = f"stopped at step {results['step']:,}" if results else "running, or interrupted"
        return dataclasses.replace(run, status="unfinished", reason=reason)
    rows = [(*place, float(value), count) for *place, value, count in _rows(record, results)]
    last = results["step"] if record.kind == "pretrain" else record.origin.get("step")
    steps: Any = results["mean"]["steps"] if record.kind == "finetune" else {last} - {None}
    damage = metrics.damage(folder / metrics.FILE, results) or ""
    return dataclasses.replace(run, reason=damage, results=results, rows=rows, steps=tuple(steps))


def _origins(record: RunRecord) -> tuple[Pretraining, dict[str, str]]:
    """What a run's own record says of its pre-training, and labels that say the same."""
    first = record.history[0].origin
    phases, mixing = [["imported"]] * (first["kind"] != "architecture"), "joined"
    for run in record.history if record.kind == "pretrain" else record.history[:-1]:
        if run.kind == "finetune":
            phases.append([f"{run.data['task']} fine-tuning"])
            continue
        names = [PurePath(path).name.partition(".")[0] for path in run.sources["corpora"]]
        sizes = [corpus.get("train_chunks") for corpus in run.data["corpora"]]
        for phase in run.data["phases"]:
            phases.append([name for name, rate in zip(names, phase["rates"], strict=True) if rate])
            mixing = "at rates" if len(names) > 1 and phase["rates"] != sizes else mixing
    corpora = tuple(name for phase in phases for name in phase)
    found = Pretraining(corpora, None if phases else "none", "in turn" if phases[1:] else mixing)
    return found, {
        "architecture": first.get("repository") or PurePath(first["name"]).name,
        "pretraining": " then ".join(map("+".join, phases)) or "none",
    }


def _rows(record: RunRecord, results: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    """The columns of the long table from `step` on."""
    step = record.origin.get("step")
    if record.kind == "finetune":
        for point in results["checkpoints"]:
            for split, count in results["examples"].items():
                for metric, value in point.get(split, {}).items():
                    yield point["step"], record.data["task"], split, "", metric, value, count
    elif record.kind == "pretrain":
        # Corpora are named by position, since their paths may differ between runs.
        for at, lines in itertools.groupby(results["held_out"], lambda line: line["step"]):
            for number, line in enumerate(lines, 1):
                yield at, "loss", "held_out", str(number), "loss", line["held_out_loss"], None
    elif record.kind == "structures":
        measured = results["statistics"].items()
        yield from ((None, "structures", "", "", m, v, None) for m, v in measured if v is not None)
    elif record.task:
        for split, found in results["subtasks"].items():
            for metric in found["intervals"]:
                yield step, record.suite, split, "", metric, found[metric], found["total"]
    else:
        known = [key for key in ("accuracy", "score", "perplexity") if key in results]
        metric, subtasks = results.get("main_metric") or known[0], results["subtasks"]
        total = results.get("total") or sum(part["total"] for part in subtasks.values())
        yield step, record.suite, "", "", metric, results[metric], total
        own = {n: part for n, part in subtasks.items() if n not in results.get("extra", ())}
        parts = results.get("phenomena") or (own or subtasks if len(subtasks) > 1 else {})
        for name, part in parts.items():
            yield step, record.suite, "", name, metric, part[metric], part["total"]
