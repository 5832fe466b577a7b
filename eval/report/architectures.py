"""Mueller and Linzen's section 5 and appendices B and C: which dimension of T5 matters."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import matplotlib.figure
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from structgen.eval.report import controls, grids, naming, plotting, published, statistics
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Entry, Figure, Row, Table
from structgen.eval.report.downstream import model_key
from structgen.eval.report.naming import SEQUENCE
from structgen.eval.report.statistics import Estimate

COMPONENTS = {
    "nl": "layers (NL)",
    "dm": "model width (DM)",
    "ff": "feed-forward width (FF)",
    "el": "encoder layers (EL)",
    "dl": "decoder layers (DL)",
    "kv": "key/value size (KV)",
    "nh": "heads (NH)",
}
_SWEEPS = {
    "4": ("Depth against width", ("nl", "dm", "ff")),
    "6": ("Encoder against decoder depth", ("el", "dl")),
    "7": ("Every dimension", tuple(COMPONENTS)),
}


class _Point(NamedTuple):
    name: str
    component: str
    parameters: int
    accuracy: Estimate


def blocks(cells: Sequence[Cell], downstream: pd.DataFrame | None) -> Iterator[Block]:
    models = [cell for cell in cells if cell.task and not controls.is_control(cell)]
    build = functools.partial(_blocks, downstream=downstream)
    return grids.for_each_facet(models, ("architecture", "task"), build)


def _blocks(cells: list[Cell], downstream: pd.DataFrame | None) -> Iterator[Block]:
    note = f"{naming.basis(cells)} {naming.gaps(cells)}"
    if any(cell.runs for cell in cells):
        caption = f"Every model, coloured by the dimension in which it differs from base. {note}"
        title = "Figure 3: generalization against parameter count"
        yield Figure("figure-3", title, caption, lambda: _draw_sizes(cells))
    yield _size_correlations(cells)
    for figure, (title, components) in _SWEEPS.items():
        if any(cell.runs and cell.labels.get("component") in components for cell in cells):
            draw = functools.partial(_draw_sweeps, cells, components)
            caption = f"Sequence accuracy on gen, as one dimension of base is changed. {note}"
            yield Figure(f"figure-{figure}", f"Figure {figure}: {title.lower()}", caption, draw)
    yield _slopes(cells)
    if downstream is None:
        yield "Section 5.3 is missing: it needs a table of downstream scores. Give --downstream FILE."
    else:
        yield _downstream(grids.by_task(cells).get("question", []), downstream)


def _points(cells: Sequence[Cell], metric: str) -> list[_Point]:
    points = [
        _Point(
            str(c.labels.get("architecture")),
            c.labels.get("component", "size"),
            c.parameters,
            found,
        )
        for c in cells
        if c.parameters and (found := c.estimate(metric))
    ]
    return sorted(points, key=lambda point: point.parameters)


def _correlation(x: Sequence[float], points: Sequence[_Point], planned: int) -> Row:
    trend = statistics.spearman(x, [point.accuracy.mean for point in points])
    marks = (f"{len(points)} of {planned} models",) if len(points) < planned else ()
    return {
        "models": len(points),
        "Spearman correlation": Entry(
            trend and Estimate(trend.value), marks + (() if trend else ("undefined",)), ".2f"
        ),
        "p": naming.p_value(trend and trend.p),
    }


def _size_correlations(cells: Sequence[Cell]) -> Table:
    rows: list[Row] = []
    for task, found in grids.by_task(cells).items():
        for metric in (SEQUENCE, naming.targeted(task)):
            points = _points(found, metric)
            theirs, p = published.SIZE_CORRELATIONS[task, metric]
            ours = _correlation([point.parameters for point in points], points, len(found))
            head = {"task": naming.TASK_NAMES[task], "metric": naming.metric_name(metric)}
            rows.append({**head, **ours, "published correlation": theirs, "published p": p})
    caption = (
        "Each model counts once, with its mean over seeds. The two-sided p is from Student's t, and"
        " is rough for few models. A correlation needs three models, and accuracies that differ."
    )
    source = f"{published.PAPER}, section 5.2."
    return Table("correlations", "Correlation with parameter count", caption, rows, 2, source)


def _slopes(cells: Sequence[Cell]) -> Table:
    present = {cell.labels.get("component") for cell in cells}
    rows = {
        component: {
            "dimension": name,
            **{
                column: value
                for task, found in grids.by_task(cells).items()
                for column, value in _slope(task, found, component).items()
            },
            "published slope": published.SLOPES.get(component),
        }
        for component, name in COMPONENTS.items()
        if component in present
    }
    caption = (
        "Least squares of sequence accuracy on parameter count, over base and its variants in one"
        " dimension, with a 95% interval from the residuals. For the rescaled slope, the counts of"
        " base and all its variants are stretched to the range of their accuracies, once for all"
        " dimensions. The paper rescales too, but does not say over which models."
    )
    source = f"{published.PAPER}, section 5.2, which names no task for its slopes."
    return Table("slopes", "Slope for each dimension", caption, list(rows.values()), 1, source)


def _slope(task: str, cells: Sequence[Cell], component: str) -> dict[str, Entry]:
    family = [p for p in _points(cells, SEQUENCE) if p.component in ("base", *COMPONENTS)]
    counts, scores = [p.parameters / 1e8 for p in family], [p.accuracy.mean for p in family]
    used = [at for at, point in enumerate(family) if point.component in ("base", component)]
    planned = sum(cell.labels.get("component") in ("base", component) for cell in cells)
    marks = (f"{len(used)} of {planned} models",) if len(used) < planned else ()
    scales = {"rescaled": family and statistics.rescaled(counts, scores), "per 100M": counts}
    entries = {}
    for name, x in scales.items():
        found = statistics.slope([x[at] for at in used], [scores[at] for at in used])
        entries[f"{task}, {name}"] = Entry(found, marks + (() if found else ("undefined",)), ".2f")
    return entries


def _downstream(cells: Sequence[Cell], table: pd.DataFrame) -> Table:
    points = _points(cells, naming.targeted("question"))
    rows: list[Row] = []
    for column, given in table.items():
        name, scores = _oriented(str(column), given.dropna())
        paired = [point for point in points if model_key(point.name) in scores.index]
        ours = _correlation([scores[model_key(p.name)] for p in paired], paired, len(cells))
        theirs, p = published.DOWNSTREAM_CORRELATIONS.get(_benchmark(name), (None, None))
        rows.append({"score": name, **ours, "published correlation": theirs, "published p": p})
    known = {model_key(str(cell.labels.get("architecture"))) for cell in cells}
    caption = (
        "Main auxiliary accuracy on gen against the scores in the given table. A perplexity or loss"
        " is negated, unless it is negative already."
    )
    if unknown := [name for name in table.index if name not in known]:
        caption += f" Rows that match no model here are left out: {', '.join(unknown)}."
    title = "Correlation with downstream scores"
    return Table("downstream", title, caption, rows, 1, f"{published.PAPER}, section 5.3.")


def _oriented(name: str, scores: pd.Series) -> tuple[str, pd.Series]:
    """So that higher is better."""
    is_cost = re.search(r"perplexity|(?<![a-z])(ppl|loss)(?![a-z])", name.lower())
    return (f"negative {name}", -scores) if is_cost and (scores > 0).all() else (name, scores)


def _benchmark(name: str) -> str:
    letters = (
        re.sub("[^a-z]", "", name.lower())
        .replace("ppl", "perplexity")
        .replace("sglue", "superglue")
    )
    return next((known for known in published.DOWNSTREAM_CORRELATIONS if known in letters), "")


def _look(component: str) -> dict[str, str]:
    if component in COMPONENTS:
        return plotting.look(list(COMPONENTS).index(component))
    return {"color": "black", "marker": "*" if component == "base" else "x"}


def _plot(axes: Axes, points: Sequence[_Point], component: str, line: str = "none") -> Artist:
    x, estimates = [point.parameters for point in points], [point.accuracy for point in points]
    size = {"markersize": 9, "zorder": 4} if component == "base" else {}
    return plotting.means(axes, x, estimates, linestyle=line, **_look(component), **size)


def _draw_sizes(cells: Sequence[Cell]) -> matplotlib.figure.Figure:
    tasks = grids.by_task(cells)
    figure, panels = plotting.panels(2 * len(tasks), 2, 2.2, sharex=True, sharey=True)
    names, handles = COMPONENTS | {"size": "other sizes", "base": "base"}, {}
    shown = [(task, metric) for task in tasks for metric in (SEQUENCE, naming.targeted(task))]
    for axes, (task, metric) in zip(panels, shown, strict=True):
        points = _points(tasks[task], metric)
        for component, name in names.items():
            if own := [point for point in points if point.component == component]:
                handles[name] = _plot(axes, own, component)
        handles |= plotting.accuracy_axes(axes, task, metric)
    plotting.count_axis(panels[0], [cell.parameters for cell in cells if cell.parameters])
    for axes in panels[-2:]:
        axes.set_xlabel("parameters")
    plotting.legend(figure, handles)
    return figure


def _draw_sweeps(cells: Sequence[Cell], components: Sequence[str]) -> matplotlib.figure.Figure:
    tasks = grids.by_task(cells)
    figure, panels = plotting.panels(len(tasks), 2, 2.7, sharex=True, sharey=True)
    handles = {}
    for axes, (task, found) in zip(panels, tasks.items(), strict=True):
        points = [p for p in _points(found, SEQUENCE) if p.component in ("base", *components)]
        for component in (name for name in components if any(p.component == name for p in points)):
            line = [point for point in points if point.component in ("base", component)]
            handles[COMPONENTS[component]] = _plot(axes, line, component, "-")
        if base := [point for point in points if point.component == "base"]:
            handles["base"] = _plot(axes, base, "base")
        plotting.accuracy_axes(axes, task, SEQUENCE)
        axes.set_xlabel("parameters")
        plotting.count_axis(
            axes,
            [
                c.parameters
                for c in cells
                if c.parameters and c.labels.get("component") in ("base", *components)
            ],
        )
        if len(components) <= 3:
            names = {p.name.rpartition("-")[2].upper(): p for p in points if p.component != "base"}
            plotting.name_points(
                axes,
                [
                    (name, p.parameters, p.accuracy.mean, _look(p.component)["color"])
                    for name, p in names.items()
                ],
            )
    plotting.legend(figure, handles)
    return figure
