"""An experiment's plan, as far as its results need it: each stage's labels and fate."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Literal

import pydantic
from etils import epath

from structgen import files, upgrades
from structgen.conditions import Condition
from structgen.contrasts import ContrastSpec
from structgen.errors import InputError
from structgen.eval import marks
from structgen.eval.stored.earlier_results import Upgrader
from structgen.eval.stored.runs import Pretraining, Run, holds_run, read_run

_FILE = "experiment.json"
_UNSTRUCTURED = "random"  # The kind of structural corpus that is the others' control.


class Stage(pydantic.BaseModel):
    kind: str
    name: str
    needs: list[str] = []
    labels: dict[str, Any] = {}
    missing: str | None = None
    corpora: tuple[str, ...] | None = None
    control: Literal["none", "shuffled"] | None = None
    condition: Condition | None = None
    undersized: list[marks.Shortfall] | None = None


class Plan(pydantic.BaseModel):
    experiment: str
    settings: dict[str, Any] = {}
    scale: Literal["full", "smoke", "custom"] = "custom"
    notes: list[str] = []
    layout: str = "general"
    stages: list[Stage] = []
    contrasts: list[ContrastSpec] = []

    def run_of(
        self, stage: Stage, home: epath.Path, earlier: Mapping[str, Run], upgrader: Upgrader
    ) -> Run:
        """`earlier` has the runs of the stages before it, by name."""
        folder = home / stage.name
        labels = {
            name: str(value) if isinstance(value, list | dict) else value
            for name, value in stage.labels.items()
            if value is not None
        }
        run = Run(folder, stage.kind, labels, "not started")
        if holds_run(folder):
            run = read_run(folder, upgrader, labels)
        run = dataclasses.replace(
            run,
            kind=stage.kind,
            pretraining=self._with_structure(self._pretraining(stage, run.pretraining)),
            condition=stage.condition,
            home=home,
            marks={**run.marks, **marks.of_corpora(stage.undersized or ())},
        )
        is_settled = run.status in ("done", "unreadable")
        return run if is_settled else _with_cause(run, stage, home, earlier)

    def _pretraining(self, stage: Stage, recorded: Pretraining) -> Pretraining:
        if stage.corpora is not None:
            return recorded._replace(corpora=stage.corpora, control=stage.control)
        label = stage.labels.get("pretraining")
        return recorded if label is None else _pretraining_in_first_release(str(label), self)

    def _with_structure(self, pretraining: Pretraining) -> Pretraining:
        made = (s.labels.get("pretraining") for s in self.stages if s.kind == "structures")
        if not pretraining.corpora or pretraining.corpora[0] not in made:
            return pretraining
        return pretraining._replace(unstructured=(_UNSTRUCTURED, *pretraining.corpora[1:]))


def holds_plan(folder: epath.Path) -> bool:
    """Other tools name their files experiment.json too. If ours is damaged, its receipts show."""
    return (folder / _FILE).is_file() and (
        b'"format_version"' in (folder / _FILE).read_bytes()
        or any("--" in receipt.name for receipt in files.contents(folder / "stages"))
    )


def read_plan(home: epath.Path) -> Plan:
    try:
        plan = Plan(**upgrades.EXPERIMENT.read(home / _FILE))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{home / _FILE}: {place}: {first['msg']}. Restore the file.") from None
    _add_shortfalls_of_first_release(plan)
    return plan


def _with_cause(run: Run, stage: Stage, home: epath.Path, earlier: Mapping[str, Run]) -> Run:
    """A run that has not finished may lack its data, have failed, or need one that did."""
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


def _add_shortfalls_of_first_release(plan: Plan) -> None:
    """Its plans lack `undersized`, but the label of a whole corpus still gives its words."""
    by_stage: dict[str, list[marks.Shortfall]] = {}
    for stage in (stage for stage in plan.stages if stage.undersized is None):
        by_corpus = {each.corpus: each for need in stage.needs for each in by_stage.get(need, ())}
        name, words = str(stage.labels.get("pretraining")), stage.labels.get("words")
        is_whole = stage.name == f"corpus/{name}-all.txt" and name in plan.settings
        expected = marks.WHOLE_CORPORA.get(name, 0) if is_whole and plan.scale != "smoke" else 0
        if isinstance(words, int) and words < marks.FAR_SMALLER * expected:
            by_corpus[name] = marks.Shortfall(name, words, expected)
            plan.scale = "custom"
        stage.undersized = by_stage[stage.name] = list(by_corpus.values())


def _pretraining_in_first_release(label: str, plan: Plan) -> Pretraining:
    """Its plans lack `corpora`, so nothing but this label says that a stage is a control."""
    if label == "none":
        return Pretraining(control="none")
    # The names of the plan's own corpora are never taken apart.
    sources = (stage for stage in plan.stages if stage.kind == "corpus" and not stage.needs)
    names = [stage.labels.get("pretraining") for stage in sources]
    name = label if label in names else label.removesuffix(" shuffled")
    first, *rest = [name] if name in names else re.split(r"( then | mixed with |\+)", name)
    mixing = "joined"
    if " then " in rest:
        mixing = "in turn"
    elif " mixed with " in rest:
        mixing = "at rates"
    return Pretraining((first, *rest[1::2]), None if name == label else "shuffled", mixing)
