"""The runs of an experiment, each with what its plan says of it."""

import dataclasses
from collections.abc import Sequence

from etils import epath

from structgen import files
from structgen.eval import marks
from structgen.eval.stored.earlier_results import Upgrader
from structgen.eval.stored.plan_records import PLAN, RECEIPTS, PlannedStage, PlanRecord, setbacks
from structgen.eval.stored.runs import Pretraining, Run, holds_run, read_run

_UNSTRUCTURED = "random"  # The kind of structural corpus that is the others' control.


def holds_plan(folder: epath.Path) -> bool:
    """Other tools name their files experiment.json too. If ours is damaged, its receipts show."""
    return (folder / PLAN).is_file() and (
        b'"format_version"' in (folder / PLAN).read_bytes()
        or any("--" in receipt.name for receipt in files.contents(folder / RECEIPTS))
    )


def read_runs(
    plan: PlanRecord, stages: Sequence[PlannedStage], home: epath.Path, upgrader: Upgrader
) -> list[Run]:
    """One for each of `stages`, whether or not it has begun."""
    runs = {stage.name: _read(plan, stage, home, upgrader) for stage in stages}
    unfinished = (s for s in stages if runs[s.name].status not in ("done", "unreadable"))
    for name, setback in setbacks(unfinished, home).items():
        status = "failed" if setback.status == "skipped" else setback.status
        runs[name] = dataclasses.replace(runs[name], status=status, reason=setback.reason)
    return list(runs.values())


def _read(plan: PlanRecord, stage: PlannedStage, home: epath.Path, upgrader: Upgrader) -> Run:
    folder = home / stage.name
    labels = {
        name: str(value) if isinstance(value, list | dict) else value
        for name, value in stage.labels.items()
        if value is not None
    }
    run = Run(folder, stage.kind, labels, "not started")
    if holds_run(folder):
        run = read_run(folder, upgrader, labels)
    return dataclasses.replace(
        run,
        kind=stage.kind,
        pretraining=_pretraining(plan, stage, run.pretraining),
        condition=stage.condition,
        home=home,
        marks={**run.marks, **marks.of_corpora(stage.undersized)},
    )


def _pretraining(plan: PlanRecord, stage: PlannedStage, recorded: Pretraining) -> Pretraining:
    if stage.corpora is not None:
        recorded = recorded._replace(corpora=tuple(stage.corpora), control=stage.control)
    made = (s.labels.get("pretraining") for s in plan.stages if s.kind == "structures")
    if not recorded.corpora or recorded.corpora[0] not in made:
        return recorded
    return recorded._replace(unstructured=(_UNSTRUCTURED, *recorded.corpora[1:]))
