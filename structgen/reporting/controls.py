"""Each pre-training condition against its controls."""

from collections.abc import Iterator, Sequence

from structgen.reporting import document, verdicts
from structgen.reporting.cells import VARIANT, Cell
from structgen.reporting.comparisons import Comparison
from structgen.reporting.differences import EARLIER, MODEL, PRETRAINING, TRANSFER, VOCABULARY
from structgen.reporting.document import Entry, Row, Table
from structgen.reporting.grouping import suite_groups, task_groups
from structgen.reporting.groups import Group, factors
from structgen.reporting.statistics import Estimate

# What pre-training decides, and so may differ between a cell and its control.
_FROM_PRETRAINING = (EARLIER, MODEL, PRETRAINING, TRANSFER, VOCABULARY)


def controls_table(cells: Sequence[Cell]) -> Table:
    groups = [*task_groups(cells), *suite_groups(cells)]
    judged = [(c, g) for c in cells for g in groups if c in g.cells and g.measure in c.estimates]
    judged.sort(key=lambda pair: not pair[0].task)
    names = factors([cell for cell, _ in judged])
    rows = [
        _row(group, comparison, names)
        for cell, group in judged
        for comparison in _against_controls(group, cell)
    ]
    return document.table("controls", rows)


def _against_controls(group: Group, cell: Cell) -> Iterator[Comparison]:
    for control in group.cells:
        if group.measure in control.estimates and _is_control(control, cell):
            comparison = Comparison.of(group.measure, control, cell)
            if all(d.setting.startswith(_FROM_PRETRAINING) for d in comparison.differences):
                yield comparison


def _row(group: Group, comparison: Comparison, names: Sequence[str]) -> Row:
    (control, cell), test = comparison.cells, comparison.test
    ours, theirs = group.entry(cell), group.entry(control)
    marks = (*ours.marks, *(f"control: {mark}" for mark in theirs.marks if mark not in ours.marks))
    whole = (
        ours.sequence and theirs.sequence and Estimate(ours.sequence.mean - theirs.sequence.mean)
    )
    gap = Estimate(comparison.gap, interval=test.interval if test else None)
    return {
        **cell.columns(names),
        "control": control.name([n for n in names if control.labels.get(n) != cell.labels.get(n)]),
        "differs in": ", ".join(difference.title for difference in comparison.differences),
        "measure": group.column,
        "difference": Entry(gap, marks, group.style, whole),
        "p": document.p_value(test.p if test else None),
        "n": verdicts.sample(comparison.sides[::-1]),
        "no test": verdicts.obstacle(comparison),
    }


def _is_control(control: Cell, cell: Cell) -> bool:
    ours, theirs = cell.pretraining, control.pretraining
    if ours == theirs or ours.control == "none":
        return False
    in_turn, is_alike = ours.mixing == "in turn", ours.control == theirs.control
    is_part = is_alike and not in_turn and theirs.corpora in [(name,) for name in ours.corpora]
    is_reordered = theirs.mixing != "in turn" and sorted(theirs.corpora) == sorted(ours.corpora)
    if not (
        theirs.control == "none"
        or theirs == ours._replace(control="shuffled")
        or theirs == ours._replace(corpora=ours.unstructured or ours.corpora)
        or (is_alike and in_turn and (is_reordered or theirs.corpora == ours.corpora[1:]))
        or is_part
    ):
        return False
    free = {"pretraining", VARIANT} | ({"words"} if is_part or in_turn else set())
    shared = (cell.labels.keys() & control.labels.keys()) - free
    return all(cell.labels[name] == control.labels[name] for name in shared)
