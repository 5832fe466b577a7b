"""Differences between each cell and its controls."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from structgen.eval.report import naming, statistics, suites
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Entry, Row, Table

_STRUCTURES = ("nested", "mixed", "constituency", "dependency", "shuffle-dyck")
# What pre-training decides, and so may differ between a cell and its control.
_FROM_PRETRAINING = ("before.", "start.", "vocabulary.", "model.", "architecture.vocab_size")
_CAPTION = (
    "The cell's mean minus its control's, with Welch's 95% interval and two-sided p over seeds."
    " A control has the same architecture, and is fine-tuned or scored in the same way. There is no"
    " interval where a side has one run, or neither varies. Unless both sides have several"
    " pre-training seeds, a difference holds for these pre-trained models alone. No p is corrected"
    " for the number of comparisons."
)


def is_control(cell: Cell) -> bool:
    name = str(cell.labels.get("pretraining"))
    return name == "none" or name.endswith(" shuffled")


def table(cells: Sequence[Cell]) -> Table:
    scored = [cell for cell in (*(c for c in cells if c.task), *suites.scored(cells)) if cell.runs]
    names = naming.factors(scored)
    rows = [
        _row(cell, control, names)
        for cell in scored
        for control in scored
        if _controls(control, cell)
    ]
    return Table(
        "controls", "Differences from the controls", _CAPTION, [row for row in rows if row]
    )


def _control_names(name: str) -> Iterator[str]:
    if name != "none":
        yield from ("none", f"{name} shuffled")
    if name in _STRUCTURES:
        yield "random"
    first, then, last = name.partition(" then ")
    if then:
        yield from (last, f"{first}+{last}", f"{last}+{first}")
        yield f"random then {last}" if first in _STRUCTURES else f"{first} mixed with {last}"


def _parts(name: str) -> list[str]:
    """The corpora of a concatenation. In "A+B shuffled", both are shuffled."""
    corpora, shuffled, _ = name.partition(" shuffled")
    return [part + shuffled for part in corpora.split("+")] if "+" in name else []


def _controls(control: Cell, cell: Cell) -> bool:
    own, theirs = (str(c.labels.get("pretraining")) for c in (cell, control))
    is_part = theirs in _parts(own)
    if own == theirs or not (is_part or theirs in _control_names(own)):
        return False
    free = {"pretraining", "variant"} | ({"words"} if is_part or " then " in own else set())
    shared = (cell.labels.keys() & control.labels.keys()) - free
    agree = all(cell.labels[name] == control.labels[name] for name in shared)
    return agree and _treatment(cell, control) == _treatment(control, cell)


def _treatment(cell: Cell, other: Cell) -> Mapping[str, Any]:
    """What was done after pre-training. Under two vocabularies, splits are known by their names."""
    run = cell.runs[0]
    kept = {k: v for k, v in run.conditions.items() if not k.startswith(_FROM_PRETRAINING)}
    if cell.kind != "finetune":
        sizes = {k: v for k, v in cell.architecture.items() if k != "vocab_size"}
        return kept | sizes
    vocabularies = {c.runs[0].conditions.get("vocabulary.fingerprint") for c in (cell, other)}
    if len(vocabularies) > 1:
        kept = {k: v for k, v in kept.items() if "fingerprint" not in k} | run.record["sources"]
    return kept | {"steps": run.steps}


def _row(cell: Cell, control: Cell, names: Sequence[str]) -> Row:
    metric = naming.targeted(cell.task) if cell.task else suites.metric(cell)
    ours, theirs = cell.estimate(metric), control.estimate(metric)
    if not (ours and theirs):
        return {}
    gap, p = statistics.difference(ours, theirs)
    apart = [n for n in names if control.labels.get(n) != cell.labels.get(n)]
    marks = (*cell.marks, *(f"control: {mark}" for mark in control.marks if mark not in cell.marks))
    measure = naming.metric_name(metric) if cell.task else suites.NAMES[cell.labels["suite"]]
    return {
        **naming.key_columns(cell, names),
        "control": naming.cell_name(control, apart),
        "measure": measure,
        "difference": Entry(gap, marks, ".3f" if cell.task else suites.style(cell)),
        "p": naming.p_value(p),
    }
