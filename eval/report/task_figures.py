"""The figures that every transformation gets."""

from collections.abc import Sequence

import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from structgen.eval.report import grids, naming, plotting
from structgen.eval.report.cells import Cell
from structgen.eval.report.naming import SEQUENCE, TEST
from structgen.eval.report.statistics import Estimate
from structgen.eval.report.task_groups import Group
from structgen.eval.transformations import CLASSES

_CLASS_COLOURS = dict(zip(CLASSES, (*plotting.COLOURS[:2], "#c4c9cf"), strict=True))


def draw_accuracies(group: Group, metrics: Sequence[str]) -> matplotlib.figure.Figure:
    names, handles = group.cell_names(), dict[str, Artist]()
    figure, panels = plotting.panels(3, 3, plotting.rows_height(names), sharey=True)
    for axes, metric in zip(panels, metrics, strict=True):
        for row, cell in enumerate(group.cells):
            if found := cell.estimate(metric):
                _draw_estimate(axes, row, found)
        axes.set(xlim=plotting.SHARE_LIMITS, xticks=(0, 0.5, 1), xlabel="accuracy")
        axes.set_title(naming.metric_name(metric).removesuffix(" accuracy"))
        axes.grid(axis="y")
        handles |= plotting.chance(axes, metric, vertical=True)
    plotting.name_rows(panels[0], names)
    plotting.legend(figure, handles)
    return figure


def _draw_estimate(axes: Axes, row: int, found: Estimate) -> None:
    if found.interval:
        axes.plot(found.interval, (row, row), color=plotting.COLOURS[0])
        axes.plot(found.units, [row + 0.25] * len(found.units), ".", color=plotting.GREY, ms=3)
    axes.plot(found.mean, row, "o", color=plotting.COLOURS[0])


def depth_lines(group: Group) -> dict[str, list[Cell]]:
    """The cells that differ in architecture alone, from the shallowest."""
    others = [name for name in group.names if name != "architecture"]
    cells = sorted((cell for cell in group.cells if cell.runs), key=lambda cell: cell.layers)
    lines = grids.by_labels(cells, others).values()
    return {naming.cell_name(line[0], others or ["pretraining"]): line for line in lines}


def draw_depth(group: Group) -> matplotlib.figure.Figure:
    figure, panels = plotting.panels(2, 2, 2.4, sharex=True, sharey=True)
    handles, marks = dict[str, Artist](), dict[str, Artist]()
    for axes, metric in zip(panels, (SEQUENCE, naming.targeted(group.task)), strict=True):
        for index, (name, cells) in enumerate(depth_lines(group).items()):
            found = [(cell.layers, e) for cell in cells if (e := cell.estimate(metric))]
            depths, estimates = [x for x, _ in found], [e for _, e in found]
            line = "-" if len(set(depths)) == len(depths) else "none"
            style = plotting.look(index)
            handles[name] = plotting.means(axes, depths, estimates, linestyle=line, **style)
        marks |= plotting.accuracy_axes(axes, group.task, metric)
        axes.set_xlabel("layers in all (log scale)")
    plotting.count_axis(panels[0], [cell.layers for cell in group.cells if cell.runs])
    plotting.legend(figure, handles | marks)
    return figure


def draw_rules(group: Group) -> matplotlib.figure.Figure:
    names, handles = group.cell_names(), dict[str, Artist]()
    figure, (axes,) = plotting.panels(1, 1, plotting.rows_height(names))
    left = [0.0] * len(names)
    for name, colour in _CLASS_COLOURS.items():
        shares = [e.mean if (e := c.estimate(f"gen_{name}")) else 0.0 for c in group.cells]
        bars = axes.barh(range(len(names)), shares, 0.75, left, color=colour)
        texts = [f"{share:.2f}" if share >= 0.07 else "" for share in shares]
        ink = "black" if name == "other" else "white"
        ground = {"facecolor": colour, "linewidth": 0, "pad": 0.5}  # Hides the line for chance.
        axes.bar_label(bars, texts, label_type="center", fontsize=7, color=ink, bbox=ground)
        handles[name], left = bars[0], [a + b for a, b in zip(left, shares, strict=True)]
    axes.set(xlim=(0, 1), xlabel="share of gen outputs")
    plotting.name_rows(axes, names)
    plotting.legend(
        figure, handles | plotting.chance(axes, naming.targeted(group.task), vertical=True)
    )
    return figure


def draw_curves(group: Group) -> matplotlib.figure.Figure:
    columns = 4 if len(group.cells) > 6 else 3 if len(group.cells) != 4 else 2
    height = 1.35 if columns == 4 else 1.8
    same_steps = len({max(run.curve) for cell in group.cells for run in cell.runs}) == 1
    figure, panels = plotting.panels(
        len(group.cells), columns, height, sharex=same_steps, sharey=True
    )
    metric, seeds, marks = naming.targeted(group.task), dict[str, Artist](), dict[str, Artist]()
    for axes, cell, name in zip(panels, group.cells, group.cell_names(), strict=True):
        marks |= _draw_runs(axes, cell, metric, seeds) | plotting.chance(axes, metric)
        axes.set(ylim=plotting.SHARE_LIMITS, yticks=(0, 0.5, 1))
        axes.set_title(plotting.wrapped(name, 108 // min(columns, len(panels))), fontsize=7.5)
        plotting.step_axis(axes)
    figure.supylabel(naming.metric_name(metric), fontsize=8)
    for axes in panels[-columns:]:
        axes.set_xlabel("fine-tuning step")
    plotting.legend(figure, (seeds if len(seeds) <= len(plotting.COLOURS) else {}) | marks)
    return figure


def _draw_runs(axes: Axes, cell: Cell, metric: str, seeds: dict[str, Artist]) -> dict[str, Artist]:
    """A seed has one colour in all panels: `seeds` gains a line for each new one."""
    marks: dict[str, Artist] = {}
    for run in cell.runs:
        name = f"{cell.over or 'fine-tuning'} seed {cell.unit(run)}"
        colour = plotting.look(list(seeds).index(name) if name in seeds else len(seeds))["color"]
        steps, dot = list(run.curve), "." if len(run.curve) < 8 else ""
        test, gen = ([scores[m] for scores in run.curve.values()] for m in (TEST, metric))
        (marks["test sequence accuracy"],) = axes.plot(
            steps, test, f"{dot}-", color="#b6bcc4", linewidth=0.8
        )
        (seeds[name],) = axes.plot(steps, gen, f"{dot}-", color=colour, linewidth=0.9, zorder=3)
    if cell.runs and (
        before := [step for step in cell.runs[0].curve if step < cell.runs[0].steps[0]]
    ):
        edge = (before[-1] + cell.runs[0].steps[0]) / 2
        marks["not in the mean"] = axes.axvspan(0, edge, color="#eceef1", linewidth=0, zorder=0)
    return marks
