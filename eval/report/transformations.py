"""Every cell of a transformation: accuracies, the rule followed, and curves over checkpoints."""

import functools
from collections.abc import Iterator

from structgen.eval.report import naming
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Figure, Row, Table
from structgen.eval.report.naming import SEQUENCE, TEST
from structgen.eval.report.task_figures import (
    depth_lines,
    draw_accuracies,
    draw_curves,
    draw_depth,
    draw_rules,
)
from structgen.eval.report.task_groups import Group
from structgen.eval.transformations import CLASSES

_LINEAR_RULE = {
    "question": "the first auxiliary was. Other: neither",
    "passivization": "the second noun was. Other: neither, or a repeated noun leaves it open",
}


def accuracies(group: Group, *, drawn: bool) -> Iterator[Block]:
    metrics, basis = (TEST, SEQUENCE, naming.targeted(group.task)), naming.basis(group.cells)
    several = len({cell.labels.get("architecture") for cell in group.cells}) > 1
    rows = [
        {
            **naming.key_columns(cell, group.names),
            **(_shape(cell) if several else {}),
            naming.SEEDS: naming.seeds(cell),
            **{naming.metric_name(metric): naming.entry(cell, metric) for metric in metrics},
        }
        for cell in group.cells
    ]
    chance = " Guessing polarity scores 0.5 on the main auxiliary." * (group.task == "question")
    yield Table(group.slug, group.title, f"{basis}{chance}{_unlearned(group)}", rows)
    if not drawn:
        return
    spread = any(cell.over for cell in group.cells)
    caption = "Means with 95% intervals; small dots are the independent seeds. " * spread + basis
    for slug, title, chunk in group.chunks():
        draw = functools.partial(draw_accuracies, chunk, metrics)
        yield Figure(slug, f"{title}, drawn", caption, draw)
    if any(len({cell.layers for cell in line}) > 1 for line in depth_lines(group).values()):
        caption, gaps = f"Bars are standard deviations. {basis}", naming.gaps(group.cells)
        draw = functools.partial(draw_depth, group)
        yield Figure(f"{group.slug}-depth", f"{group.title} against depth", caption, draw, gaps)


def rules(group: Group) -> Iterator[Block]:
    if not any("gen_linear" in cell.metrics for cell in group.cells):
        return
    caption = (
        "Shares of gen outputs. Hierarchical: the word that the structure calls for was moved."
        f" Linear: {_LINEAR_RULE[group.task]}. {naming.basis(group.cells)}"
    )
    for slug, title, chunk in group.chunks():
        yield Figure(f"{slug}-rules", title, caption, functools.partial(draw_rules, chunk))
    rows = [
        {**naming.key_columns(c, group.names), **{n: naming.entry(c, f"gen_{n}") for n in CLASSES}}
        for c in group.cells
    ]
    yield Table(
        f"{group.slug}-rules", f"{group.title}, shares of each rule", caption, rows, folded=True
    )


def curves(group: Group) -> Iterator[Block]:
    if all(len(run.curve) < 2 for cell in group.cells for run in cell.runs):
        return
    caption = (
        f"One line for each run: {naming.metric_name(naming.targeted(group.task))} in colour, and"
        " test sequence accuracy in grey. Any shaded checkpoints are left out of the means."
    )
    finished = group._replace(cells=[cell for cell in group.cells if cell.runs])
    for slug, title, chunk in finished.chunks():
        draw = functools.partial(draw_curves, chunk)
        yield Figure(f"{slug}-curves", title, caption, draw)


def _shape(cell: Cell) -> Row:
    return {
        "layers in all": cell.layers or None,
        "model width": cell.architecture.get("model_dim"),
        "parameters": cell.parameters,
    }


def _unlearned(group: Group) -> str:
    low = sum(found.mean < 0.9 for cell in group.cells if (found := cell.estimate(TEST)))
    return (
        f" Test accuracy is under 0.9 in {naming.counted(low, 'cell')}: there the task was not"
        " learned well, and gen says less about a bias."
    ) * bool(low)
