"""Mueller and Linzen's Figures 3, 4, 6 and 7: accuracy against parameter count."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from structgen.eval.report import grids, naming, plotting
from structgen.eval.report.cells import Cell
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


class Point(NamedTuple):
    name: str
    component: str
    parameters: int
    accuracy: Estimate


def model_points(cells: Sequence[Cell], metric: str) -> list[Point]:
    points = [
        Point(
            str(c.labels.get("architecture")),
            c.labels.get("component", "size"),
            c.parameters,
            found,
        )
        for c in cells
        if c.parameters and (found := c.estimate(metric))
    ]
    return sorted(points, key=lambda point: point.parameters)


def _look(component: str) -> dict[str, Any]:
    if component in COMPONENTS:
        return plotting.look(list(COMPONENTS).index(component))
    return {"color": "black", "marker": "*" if component == "base" else "x"}


def _plot(axes: Axes, points: Sequence[Point], component: str, line: str = "none") -> Artist:
    x, estimates = [point.parameters for point in points], [point.accuracy for point in points]
    size = {"markersize": 9, "zorder": 4} if component == "base" else {}
    return plotting.means(axes, x, estimates, linestyle=line, **_look(component), **size)


def draw_sizes(cells: Sequence[Cell]) -> matplotlib.figure.Figure:
    tasks = grids.by_task(cells)
    figure, panels = plotting.panels(2 * len(tasks), 2, 2.2, sharex=True, sharey=True)
    names, handles = COMPONENTS | {"size": "other sizes", "base": "base"}, {}
    shown = [(task, metric) for task in tasks for metric in (SEQUENCE, naming.targeted(task))]
    for axes, (task, metric) in zip(panels, shown, strict=True):
        points = model_points(tasks[task], metric)
        for component, name in names.items():
            if own := [point for point in points if point.component == component]:
                handles[name] = _plot(axes, own, component)
        handles |= plotting.accuracy_axes(axes, task, metric)
    plotting.count_axis(panels[0], [cell.parameters for cell in cells if cell.parameters])
    for axes in panels[-2:]:
        axes.set_xlabel("parameters (log scale)")
    plotting.legend(figure, handles)
    return figure


def draw_sweeps(cells: Sequence[Cell], components: Sequence[str]) -> matplotlib.figure.Figure:
    tasks = grids.by_task(cells)
    figure, panels = plotting.panels(len(tasks), 1, 2.2, sharex=True)
    handles = {}
    for axes, (task, found) in zip(panels, tasks.items(), strict=True):
        points = [p for p in model_points(found, SEQUENCE) if p.component in ("base", *components)]
        for component in (name for name in components if any(p.component == name for p in points)):
            line = [point for point in points if point.component in ("base", component)]
            handles[COMPONENTS[component]] = _plot(axes, line, component, "-")
        if base := [point for point in points if point.component == "base"]:
            handles["base"] = _plot(axes, base, "base")
        plotting.accuracy_axes(axes, task, SEQUENCE)
        if len(components) < len(COMPONENTS):
            plotting.name_points(axes, [_named(p) for p in points if p.component != "base"])
    panels[-1].set_xlabel("parameters")
    panels[-1].xaxis.set_major_formatter(lambda value, _: naming.short_count(value))
    plotting.legend(figure, handles)
    return figure


def _named(point: Point) -> tuple[str, float, float, str]:
    name = point.name.rpartition("-")[2].upper()
    return name, point.parameters, point.accuracy.mean, _look(point.component)["color"]
