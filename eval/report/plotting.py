"""The figures' common look, and saving them."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from structgen.eval.report import naming
from structgen.eval.report.document import SMOKE, Entry, Figure, printable
from structgen.eval.report.statistics import Estimate

WIDTH = 7.0  # Inches: two columns of a paper.
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A5195", "#000000")
MARKERS = "os^Dv<>PX"
GREY = "#6e7781"
SHARE_LIMITS = (-0.03, 1.03)
PUBLISHED: dict[str, Any] = {"linestyle": "none", "markerfacecolor": "white"}

_RED = "#b3261e"
_ROW_NAME_WIDTH = 48
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
    "text.parse_math": False,  # A name with dollar signs is a name.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.hashsalt": "structgen",
}


def save(figure: Figure, scale: str) -> tuple[bytes, bytes]:
    """The figure as SVG and as PDF, the same bytes every time."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawn = figure.draw()
        _warn(drawn, figure.warning, smoke=scale == "smoke")
        drawn.savefig(svg, format="svg", metadata={"Date": None})
        drawn.set_layout_engine("none")
        drawn.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def panels(
    count: int, columns: int, height: float, *, sharex: bool = False, sharey: bool = False
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """`count` panels, in rows of `height` inches."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = matplotlib.figure.Figure((WIDTH, rows * height + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey)
    axes = list(grid.flat)
    for at in range(count, len(axes)):
        axes[at].remove()
        axes[at - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def look(index: int) -> dict[str, Any]:
    """The colour and marker of a series. Their cycles differ in length, so pairs stay distinct."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def means(axes: Axes, x: Sequence[float], estimates: Sequence[Estimate], **style: Any) -> Artist:
    """Points, with bars of one standard deviation."""
    (line,) = axes.plot(x, [found.mean for found in estimates], **style)
    for at, found in zip(x, estimates, strict=True):
        if found.sd:
            ends = (found.mean - found.sd, found.mean + found.sd)
            axes.plot((at, at), ends, color=line.get_color(), linewidth=0.8, zorder=1.8)
    return line


def entries(axes: Axes, points: Mapping[Any, Entry], **style: Any) -> Artist:
    found = {x: entry.estimate for x, entry in points.items() if entry.estimate}
    return means(axes, list(found), list(found.values()), **style)


def band(axes: Axes, points: Mapping[int, Estimate | None], **style: Any) -> Artist:
    """A line in a band of one standard deviation. It breaks where a point is missing."""
    x = sorted(points)
    found = [points[at] or Estimate(math.nan) for at in x]
    mean, sd = np.array([e.mean for e in found]), np.array([e.sd or 0.0 for e in found])
    (line,) = axes.plot(x, mean, **style)
    axes.fill_between(x, mean - sd, mean + sd, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


def chance(axes: Axes, metric: str, *, vertical: bool = False) -> dict[str, Artist]:
    """Draws the chance level if the metric has one, and returns its entry for the legend."""
    if metric != naming.targeted("question"):
        return {}
    draw = axes.axvline if vertical else axes.axhline
    return {"guessing polarity": draw(0.5, color="#333333", linestyle=":", linewidth=1, zorder=1.5)}


def accuracy_axes(axes: Axes, task: str, metric: str) -> dict[str, Artist]:
    """Sets up a panel with `metric` on its y axis, and returns entries for the legend."""
    axes.set(ylim=SHARE_LIMITS, ylabel=naming.metric_name(metric), title=naming.TASK_NAMES[task])
    axes.tick_params(labelleft=True)
    axes.grid(axis="y")
    return chance(axes, metric)


def rows_height(names: Sequence[str]) -> float:
    lines = max(wrapped(name, _ROW_NAME_WIDTH).count("\n") + 1 for name in names)
    return len(names) * (0.12 + 0.13 * lines) + 0.15


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [wrapped(name, _ROW_NAME_WIDTH) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)


def name_points(axes: Axes, points: Sequence[tuple[str, float, float, str]]) -> None:
    """Writes each (name, x, y, colour) on whichever side of its point is farthest from the rest."""
    axes.autoscale_view()
    to_panel = axes.transScale + axes.transLimits
    taken = [to_panel.transform(point[1:3]) for point in points]
    for index, (name, x, y, colour) in enumerate(points):
        others = np.array([*taken[:index], *taken[index + 1 :], (9, 9)])
        places = {side: taken[index] + (0, 0.045 * side) for side in (1, -1)}
        room = {side: np.hypot(*(others - at).T).min() for side, at in places.items()}
        side = max(places, key=lambda side: min(room[side], 0.06) if 0 < places[side][1] < 1 else 0)
        taken.append(places[side])
        style: dict[str, Any] = {"color": colour, "fontsize": 6.5, "ha": "center", "va": "center"}
        axes.annotate(printable(name), (x, y), (0, 7.5 * side), textcoords="offset points", **style)


def legend(figure: matplotlib.figure.Figure, handles: Mapping[str, Artist]) -> None:
    names = [wrapped(name, 60) for name in handles]
    if names:
        longest = max(len(line) for name in names for line in name.splitlines() or [""])
        columns = max(1, min(len(names), 110 // (longest + 8)))
        figure.legend(list(handles.values()), names, loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(names) / columns))


def count_axis(axes: Axes, values: Sequence[int]) -> None:
    """A logarithmic x axis that reads 10M, 100M, 1B, with a tick at each of a few `values`."""
    axes.set_xscale("log")
    ticks = sorted(set(values))
    if 0 < len(ticks) <= 8 and all(b > 1.2 * a for a, b in itertools.pairwise(ticks)):
        axes.set_xticks(ticks)
    else:
        _log_ticks(axes.xaxis, ticks)
    axes.xaxis.set_major_formatter(lambda value, _: naming.short_count(value))
    axes.xaxis.set_minor_locator(NullLocator())


def log_y_axis(axes: Axes) -> None:
    axes.set_yscale("log")
    _log_ticks(axes.yaxis, axes.get_ylim())
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_locator(NullLocator())


def step_axis(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")


def _log_ticks(axis: Axis, values: Sequence[float]) -> None:
    span = max(values, default=1) / min(values, default=1)
    subs = (1,) if span > 300 else (1, 2, 5) if span > 8 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=subs) if span > 2.5 else MaxNLocator(5))


def wrapped(text: object, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="\u2026")


def _warn(figure: matplotlib.figure.Figure, warning: str, *, smoke: bool) -> None:
    """A heading, and on a smoke test also a watermark that survives cropping."""
    if smoke or warning.strip():
        text = SMOKE if smoke else wrapped(warning, 130)
        colour, size = (_RED, 11) if smoke else (GREY, 7)
        figure.suptitle(text, color=colour, fontsize=size)
        figure.set_figheight(figure.get_figheight() + 0.2)
    if smoke:
        style = {"color": _RED, "alpha": 0.13, "fontsize": 40, "rotation": 12}
        figure.text(0.5, 0.5, "SMOKE TEST", style, ha="center", va="center", in_layout=False)
