"""Every cell of a transformation: accuracies, the rule followed, and curves over checkpoints."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from structgen.eval.report import grids, naming, plotting
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Figure, Row, Table
from structgen.eval.report.naming import SEQUENCE
from structgen.eval.transformations import CLASSES

CELLS_PER_FIGURE = 24
_TEST = "test_sequence_accuracy"
_CLASS_COLOURS = dict(zip(CLASSES, (*plotting.COLOURS[:2], "#c4c9cf"), strict=True))
_LINEAR_RULE = {"question": "first auxiliary", "passivization": "second noun"}


class Group(NamedTuple):
    """The cells of one task, as fine-tuning scored them or as `evaluate` did."""

    task: str
    slug: str
    title: str
    cells: Sequence[Cell]
    names: Sequence[str]  # The labels that tell the cells apart.

    def chunks(self) -> Iterator[tuple[str, str, "Group"]]:
        """Parts that fit a page as one figure, with endings for its name and title."""
        starts = range(0, len(self.cells), CELLS_PER_FIGURE)
        for part, start in enumerate(starts, 1):
            ends = (f"-{part}", f" ({part} of {len(starts)})") if len(starts) > 1 else ("", "")
            chunk = self._replace(cells=self.cells[start : start + CELLS_PER_FIGURE])
            if any(cell.runs for cell in chunk.cells):
                yield self.slug + ends[0], self.title + ends[1], chunk

    def cell_names(self) -> list[str]:
        return [naming.marked_name(cell, self.names) for cell in self.cells]


def groups(cells: Sequence[Cell]) -> Iterator[Group]:
    for task, found in grids.by_task(cells).items():
        for kind, own in grids.group(found, lambda cell: cell.kind).items():
            slug, title = task, naming.TASK_NAMES[task].capitalize()
            if kind == "evaluate":
                slug, title = f"{slug}-evaluated", f"{title} by structgen evaluate"
            yield Group(task, slug, title, own, naming.factors(own))


def accuracies(group: Group, *, drawn: bool) -> Iterator[Block]:
    metrics, basis = (_TEST, SEQUENCE, naming.targeted(group.task)), naming.basis(group.cells)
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
    caption = f"Means with 95% intervals; small dots are the independent seeds. {basis}"
    for slug, title, chunk in group.chunks():
        draw = functools.partial(_draw_accuracies, chunk, metrics)
        yield Figure(slug, f"{title}, drawn", caption, draw)
    if len({_layers(cell) for cell in group.cells if cell.runs}) > 1:
        caption = f"Bars are standard deviations. {basis} {naming.gaps(group.cells)}"
        draw = functools.partial(_draw_depth, group)
        yield Figure(f"{group.slug}-depth", f"{group.title} against depth", caption, draw)


def rules(group: Group) -> Iterator[Block]:
    if not any("gen_linear" in cell.metrics for cell in group.cells):
        return
    caption = (
        "Shares of gen outputs. Hierarchical: the word that the structure calls for was moved."
        f" Linear: the {_LINEAR_RULE[group.task]} was. Other: neither. {naming.basis(group.cells)}"
    )
    for slug, title, chunk in group.chunks():
        yield Figure(f"{slug}-rules", title, caption, functools.partial(_draw_rules, chunk))
    rows = [
        {**naming.key_columns(c, group.names), **{n: naming.entry(c, f"gen_{n}") for n in CLASSES}}
        for c in group.cells
    ]
    yield Table(f"{group.slug}-rules", f"{group.title}, in numbers", caption, rows, folded=True)


def curves(group: Group) -> Iterator[Block]:
    if all(len(run.curve) < 2 for cell in group.cells for run in cell.runs):
        return
    caption = (
        f"One line for each run: {naming.metric_name(naming.targeted(group.task))} in colour, and"
        " test sequence accuracy in grey. Checkpoints on shaded ground are left out of the means."
    )
    for slug, title, chunk in group.chunks():
        yield Figure(f"{slug}-curves", title, caption, functools.partial(_draw_curves, chunk))


def _layers(cell: Cell) -> int:
    return sum(size for name, size in cell.architecture.items() if name.endswith("layers"))


def _shape(cell: Cell) -> Row:
    return {
        "layers in all": _layers(cell) or None,
        "model width": cell.architecture.get("model_dim"),
        "parameters": cell.parameters,
    }


def _unlearned(group: Group) -> str:
    low = sum(found.mean < 0.9 for cell in group.cells if (found := cell.estimate(_TEST)))
    return (
        f" Test accuracy is under 0.9 in {naming.counted(low, 'cell')}: there the task was not"
        " learned well, and gen says less about a bias."
    ) * bool(low)


def _draw_accuracies(group: Group, metrics: Sequence[str]) -> matplotlib.figure.Figure:
    names, handles = group.cell_names(), dict[str, Artist]()
    figure, panels = plotting.panels(3, 3, plotting.rows_height(names), sharey=True)
    for axes, metric in zip(panels, metrics, strict=True):
        for row, cell in enumerate(group.cells):
            if found := cell.estimate(metric):
                axes.plot(
                    found.units,
                    [row + 0.22] * len(found.units),
                    ".",
                    color=plotting.GREY,
                    markersize=3,
                )
                axes.plot(
                    found.interval or (),
                    [row] * len(found.interval or ()),
                    color=plotting.COLOURS[0],
                )
                axes.plot(found.mean, row, "o", color=plotting.COLOURS[0])
        axes.set(xlim=plotting.SHARE_LIMITS, xticks=(0, 0.5, 1), xlabel="accuracy")
        axes.set_title(naming.metric_name(metric).removesuffix(" accuracy"))
        axes.grid(axis="y")
        handles |= plotting.chance(axes, metric, vertical=True)
    plotting.name_rows(panels[0], names)
    plotting.legend(figure, handles)
    return figure


def _draw_depth(group: Group) -> matplotlib.figure.Figure:
    figure, panels = plotting.panels(2, 2, 2.4, sharex=True, sharey=True)
    cells = [cell for cell in group.cells if cell.runs]
    others = naming.varying_within(cells, "architecture")
    handles, marks = dict[str, Artist](), dict[str, Artist]()
    for axes, metric in zip(panels, (SEQUENCE, naming.targeted(group.task)), strict=True):
        for index, own in enumerate(grids.by_labels(cells, others).values()):
            points = [
                (_layers(c), e) for c in sorted(own, key=_layers) if (e := c.estimate(metric))
            ]
            depths, estimates = [x for x, _ in points], [e for _, e in points]
            line = "-" if len(set(depths)) == len(depths) else "none"
            handle = plotting.means(axes, depths, estimates, linestyle=line, **plotting.look(index))
            handles |= {naming.cell_name(own[0], others): handle} if others else {}
        marks |= plotting.accuracy_axes(axes, group.task, metric)
        axes.set_xlabel("layers in all (log scale)")
    plotting.count_axis(panels[0], [_layers(cell) for cell in cells])
    plotting.legend(figure, handles | marks)
    return figure


def _draw_rules(group: Group) -> matplotlib.figure.Figure:
    names, handles = group.cell_names(), dict[str, Artist]()
    figure, (axes,) = plotting.panels(1, 1, plotting.rows_height(names))
    left = [0.0] * len(names)
    for name, colour in _CLASS_COLOURS.items():
        shares = [e.mean if (e := c.estimate(f"gen_{name}")) else 0.0 for c in group.cells]
        bars = axes.barh(range(len(names)), shares, 0.75, left, color=colour)
        texts = [f"{share:.2f}" if share >= 0.07 else "" for share in shares]
        axes.bar_label(
            bars,
            texts,
            label_type="center",
            fontsize=7,
            color="black" if name == "other" else "white",
        )
        handles[name], left = bars[0], [a + b for a, b in zip(left, shares, strict=True)]
    axes.set(xlim=(0, 1), xlabel="share of gen outputs")
    plotting.name_rows(axes, names)
    plotting.legend(
        figure, handles | plotting.chance(axes, naming.targeted(group.task), vertical=True)
    )
    return figure


def _draw_curves(group: Group) -> matplotlib.figure.Figure:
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
        test, gen = ([scores[m] for scores in run.curve.values()] for m in (_TEST, metric))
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
