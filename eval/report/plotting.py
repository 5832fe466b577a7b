"""The figures' common look, and saving them."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from structgen.eval.report.cells import Measure
from structgen.eval.report.document import SMOKE, TEMPLATES, Figure, printable, short_count
from structgen.eval.report.groups import Group
from structgen.eval.report.statistics import Estimate

WIDTH = 7.0  # Inches: two columns of a paper.
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A5195", "#000000")
MARKERS = "os^Dv<>PX"
GREY = "#6e7781"
SHARE_LIMITS = (-0.03, 1.03)
BEHIND = 1.9  # Whatever is drawn this far back comes last in a legend.
HOLLOW: dict[str, Any] = {"linestyle": "none", "markerfacecolor": "white", "zorder": BEHIND}

_RED = "#b3261e"
_RING: dict[str, Any] = {
    "marker": "o",
    "ms": 11,
    "mfc": "none",
    "color": _RED,
    "ls": "none",
    "zorder": BEHIND,
}
_ROW_NAME_WIDTH = 48
# The font for characters that DejaVu Sans lacks takes seconds to embed, and shows only boxes.
_NO_FALLBACK = dict.fromkeys(matplotlib.rcParams.find_all("font.enable_last_resort"), False)
_STYLE: Any = ["default", TEMPLATES / "figure.mplstyle", _NO_FALLBACK]

Point = tuple[float, Estimate | None]
_DrawPanel = Callable[[Axes, Group, Measure], None]


def save(figure: Figure, scale: str) -> tuple[bytes, bytes]:
    """The figure as SVG and as PDF, the same bytes every time."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawn = figure.draw()
        _add_legend(drawn)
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


def means(axes: Axes, name: str, points: Iterable[Point], **style: Any) -> None:
    """Points, with bars of one standard deviation."""
    found = [(x, estimate) for x, estimate in points if estimate]
    axes.plot([x for x, _ in found], [e.mean for _, e in found], label=f" {name}", **style)
    for x, e in found:
        if e.sd:
            ends = (e.mean - e.sd, e.mean + e.sd)
            axes.plot((x, x), ends, color=style["color"], linewidth=0.8, zorder=1.8)
    _ring_marked(axes, found)


def band(axes: Axes, name: str, points: Mapping[int, Estimate | None], **style: Any) -> None:
    """A line in a band of one standard deviation. It breaks where a point is missing."""
    x = sorted(points)
    found = [points[at] or Estimate(math.nan) for at in x]
    mean, sd = np.array([e.mean for e in found]), np.array([e.sd or 0.0 for e in found])
    axes.plot(x, mean, label=f" {name}", **style)
    axes.fill_between(x, mean - sd, mean + sd, color=style["color"], alpha=0.15, linewidth=0)
    _ring_marked(axes, zip(x, found, strict=True))


def _ring_marked(axes: Axes, points: Iterable[tuple[float, Estimate]]) -> None:
    for x, found in points:
        if found.marks:
            axes.plot(x, found.mean, label=", ".join(found.marks), **_RING)


def chance(axes: Axes, group: Group, measure: Measure, *, vertical: bool = False) -> None:
    """Draws the chance level, if the measure has one."""
    if measure == group.measure and (level := group.published.get("chance")):
        draw = axes.axvline if vertical else axes.axhline
        draw(level, color="#333333", ls=":", linewidth=1, zorder=1.5, label="guessing polarity")


def accuracy_axes(axes: Axes, group: Group, measure: Measure) -> None:
    """Sets up a panel with `measure` on its y axis."""
    axes.set(ylim=SHARE_LIMITS, ylabel=printable(measure.title), title=wrapped(group.title, 55))
    axes.tick_params(labelleft=True)
    axes.grid(axis="y")
    chance(axes, group, measure)


def against(
    name: str, counts: Sequence[int | None], groups: Sequence[Group], draw: _DrawPanel
) -> matplotlib.figure.Figure:
    """A panel for each measure of each group, on a logarithmic x axis that reads 10M, 100M, 1B."""
    shown = [(group, measure) for group in groups for measure in group.measures]
    figure, grid = panels(len(shown), 2, 2.2, sharex=True, sharey=True)
    for axes, (group, measure) in zip(grid, shown, strict=True):
        draw(axes, group, measure)
        accuracy_axes(axes, group, measure)
    axes.set_xscale("log")
    ticks = sorted(set(filter(None, counts)))
    if 0 < len(ticks) <= 8 and all(b > 1.2 * a for a, b in itertools.pairwise(ticks)):
        axes.set_xticks(ticks)
    else:
        log_ticks(axes.xaxis, ticks)
    axes.xaxis.set_major_formatter(lambda value, _: short_count(value))
    axes.xaxis.set_minor_locator(NullLocator())
    for axes in grid[-2:]:
        axes.set_xlabel(f"{name} (log scale)")
    return figure


def rows(names: Sequence[str], count: int) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """`count` panels side by side, with a row for each name."""
    texts = [wrapped(name, _ROW_NAME_WIDTH) for name in names]
    lines = max(text.count("\n") + 1 for text in texts)
    figure, grid = panels(count, count, len(names) * (0.12 + 0.13 * lines) + 0.15, sharey=True)
    grid[0].set_yticks(range(len(names)), texts)
    grid[0].set_ylim(len(names) - 0.4, -0.6)
    return figure, grid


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


def step_axis(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")


def log_ticks(axis: Axis, values: Sequence[float]) -> None:
    span = max(values, default=1) / min(values, default=1)
    subs = (1,) if span > 300 else (1, 2, 5) if span > 8 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=subs) if span > 2.5 else MaxNLocator(5))
    axis.set_minor_locator(NullLocator())


def wrapped(text: object, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="\u2026")


def _add_legend(figure: matplotlib.figure.Figure) -> None:
    """Users' names are labelled with a space first, as matplotlib hides any that starts with _."""
    drawn = [artist for axes in figure.axes for artist in axes.get_legend_handles_labels()[0]]
    drawn.sort(key=lambda artist: artist.get_zorder() <= BEHIND)
    if handles := {artist.get_label(): artist for artist in drawn}:
        names = [wrapped(name, 60) for name in handles]
        longest = max(len(line) for name in names for line in name.splitlines() or [""])
        columns = max(1, min(len(names), 110 // (longest + 8)))
        figure.legend(list(handles.values()), names, loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(names) / columns))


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
