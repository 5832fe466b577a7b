"""The contrast that a user names: folders in, and a row for each value against its baseline out."""

import dataclasses
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.contrasts import ContrastSpec, Label
from structgen.errors import InputError, unknown
from structgen.eval.stored.run_results import RunResults
from structgen.eval.stored.run_sets import find_runs
from structgen.eval.stored.runs import Run
from structgen.reporting import differences, document, verdicts
from structgen.reporting.averaging import build_cells
from structgen.reporting.cells import header, spoken
from structgen.reporting.comparisons import Comparison
from structgen.reporting.document import NOTES, Entry, Row, Table, counted, listed
from structgen.reporting.groups import Group
from structgen.reporting.pairing import Contrast, Family, Pairing, pair_up
from structgen.reporting.statements import ContrastRow, ContrastTable
from structgen.reporting.statistics import Estimate

logger = logging.getLogger(__name__)


def compare(
    folders: files.Paths,
    *,
    by: str,
    baseline: Label | None = None,
    suite: str | None = None,
    metric: str | None = None,
    subtask: str | None = None,
    where: Mapping[str, Label] | None = None,
    checkpoint: int | str | None = None,
) -> dict[str, Any]:
    """Each value of the label `by` minus its `baseline`, within each level of the other labels.

    The baseline is by default the control, or else the lowest or first value. `suite` (or task),
    `metric` and `subtask` choose the score, and `where` the levels of other labels. Among edits,
    `subtask` may be "targeted" or "others". `checkpoint` is a step or "last", whose score then
    stands for each run. Returns `contrasts`, each with its `metric`, `value`, `baseline`,
    `difference`, `interval`, `p`, `test`, `unit` and `n`. Where the design allows no test,
    `interval`, `p` and `test` are None.
    """
    if not (given := files.as_paths(folders)):
        raise InputError("Name at least one folder of runs.")
    run_sets = find_runs(given)
    runs = [run for run_set in run_sets for run in run_set.runs]
    cells = build_cells(runs if checkpoint is None else _at_checkpoint(runs, str(checkpoint)))
    smoke = {folder for each in run_sets if each.scale == "smoke" for folder in each.folders}
    pairing = pair_up(cells, ContrastSpec(by, baseline, suite, metric, subtask, where or {}))
    if absent := sum(len(cell.absent) for cell in cells):
        lacking = "" if checkpoint is None else ", or have no score at that checkpoint"
        logger.warning(f"Left out: {counted(absent, 'run')} that did not finish{lacking}.")
    table = ContrastTable(
        by=pairing.by,
        baseline=pairing.baseline,
        correction=NOTES["family"],
        contrasts=[
            _row(family.group, contrast, pairing, smoke)
            for family in pairing.families
            for contrast in family.contrasts
        ],
        unmatched=pairing.unmatched,
    )
    return table.model_dump(mode="json")


def _at_checkpoint(runs: Sequence[Run], checkpoint: str) -> list[Run]:
    """A run that was not scored there counts as absent, so that its cell is marked."""
    steps = {str(step): step for run in runs for step in run.scored_steps}
    if checkpoint not in ("last", *steps):
        raise unknown("checkpoint", checkpoint, ["last", *steps])

    def chosen(run: Run) -> Run:
        if checkpoint == "last" and not run.scored_steps:
            return run
        step = run.scored_steps[-1] if checkpoint == "last" else steps[checkpoint]
        lacking = dataclasses.replace(run, status="missing", results=RunResults(), conditions={})
        return run.at_step(step) or lacking

    return [chosen(run) if run.done else run for run in runs]


def declared_table(pairing: Pairing) -> Table:
    """For the report."""
    rows = [row for family in pairing.families for row in _table_rows(family, pairing)]
    words = {"label": pairing.by, "setting": spoken(pairing.by), "baseline": pairing.baseline}
    return document.table("declared", rows, **words)


def _table_rows(family: Family, pairing: Pairing) -> Iterator[Row]:
    group = family.group
    for contrast in family.contrasts:
        row, measure = _row(group, contrast, pairing, ()), contrast.comparison.measure
        gap = None if row.difference is None else Estimate(row.difference, interval=row.interval)
        judged = group.judged_by(measure)
        levels = {pairing.by: row.value, **row.within}
        yield {header(name): str(value) for name, value in levels.items()} | {
            "measure": f"{judged.title}, {measure.title}",
            "mean": Entry(Estimate(row.means[0]), tuple(row.marks), judged.style),
            "baseline's": Entry(Estimate(row.means[1]), tuple(row.marks), judged.style),
            "difference": Entry(gap, tuple(row.marks), judged.style),
            "p": document.p_value(row.p),
            "n": verdicts.sample(contrast.comparison.sides[::-1]),
            "differs in": ", ".join(difference.title for difference in row.differences),
            "no test": "not scored alike"
            if contrast.obstacles
            else verdicts.obstacle(contrast.comparison),
        }


def _row(
    group: Group, contrast: Contrast, pairing: Pairing, smoke: Collection[epath.Path]
) -> ContrastRow:
    comparison, measure = contrast.comparison, contrast.comparison.measure
    (theirs, ours), test = comparison.cells, comparison.test
    evidence = verdicts.evidence(comparison, contrast.obstacles).with_pairs_reversed()
    our_marks, their_marks = ([*cell.failure(measure), *cell.marks] for cell in (ours, theirs))
    marks = [*our_marks, *(f"baseline: {mark}" for mark in their_marks if mark not in our_marks)]
    folders = (run.folder for cell in (ours, theirs) for run in cell.runs)
    if any(parent in smoke for folder in folders for parent in folder.parents):
        marks.insert(0, document.SMOKE)
    return ContrastRow(
        **dict(evidence),
        suite=group.name,
        value=contrast.value,
        baseline=contrast.baseline,
        within=dict(contrast.within),
        means=(ours.estimates[measure].mean, theirs.estimates[measure].mean),
        steps=(ours.steps, theirs.steps),
        unit=" against ".join(dict.fromkeys(map(verdicts.unit, comparison.sides[::-1]))),
        exceeds_spread=test.exceeds_spread if test and not contrast.obstacles else None,
        marks=marks,
        remarks=list(_remarks(contrast, pairing.by)),
    )


def _is_recorded(by: str, comparison: Comparison) -> bool:
    """Whether `by` is a label of the plan, or names one of the differences."""
    return by in comparison.second.labels or any(by in d.labels for d in comparison.differences)


def _remarks(contrast: Contrast, by: str) -> Iterator[str]:
    comparison = contrast.comparison
    ways = listed([str(d.swapped()) for d in (*contrast.obstacles, *comparison.differences)])
    if contrast.obstacles:
        yield f"Not compared: the two were not scored alike. They differ in {ways}."
        return
    if differences.are_reordered(*comparison.cells):
        yield NOTES["reordered"]
    if comparison.is_confounded:
        yield f"The two differ in {ways}. No one of these can be credited."
    elif contrast.unequal_labels:
        labels = listed([spoken(name) for name in contrast.unequal_labels])
        yield f"No baseline has the same {labels}. The two differ in {ways or 'no setting'}."
    elif not _is_recorded(by, comparison):
        yield f"The {spoken(by)} merely goes with the difference in {ways}."
    if comparison.test and (models := comparison.shared_models):
        earlier = counted(models, "earlier model")
        yield f"Seeds are swapped within {earlier}, so the result holds for no others."
    if remedy := verdicts.remedy(comparison):
        yield remedy
