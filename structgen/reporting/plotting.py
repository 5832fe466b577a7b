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
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.collections import LineCollection
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Transform, offset_copy

from structgen.reporting.cells import UNLEARNED, Measure, group_by
from structgen.reporting.document import SMOKE, TEMPLATES, Figure, printable, short_count
from structgen.reporting.groups import Group
from structgen.reporting.statistics import Estimate

WIDTH = 7.0  # Inches: two columns of a paper.
NARROW = 3.3  # For a phone, with one panel below another.
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A5195", "#000000")
MARKERS = "os^Dv<>PX"
GREY, PALE = "#6e7781", "#b6bcc4"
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
_POINTS_PER_INCH = 72  # At which SVG and PDF measure text.
_MARKED_POINTS = 8  # A run's line with fewer has a dot at each.
_ROW_NAME_WIDTH = 36
_LOG_SPAN = 8  # Settings whose largest value is this many times the least get a logarithmic axis.
# The font for characters that DejaVu Sans lacks takes seconds to embed, and shows only boxes.
_NO_FALLBACK = dict.fromkeys(matplotlib.rcParams.find_all("font.enable_last_resort"), False)
_STYLE: Any = ["default", TEMPLATES / "figure.mplstyle", _NO_FALLBACK]

Point = tuple[float, Estimate | None]
_DrawPanel = Callable[[Axes, Group, Measure], None]


def save(figure: Figure, scale: str, width: float = WIDTH) -> tuple[bytes, bytes]:
    """The figure as SVG and as PDF, the same bytes every time. A narrow one has no PDF."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    style = [*_STYLE, {"figure.figsize": (width, width)}]
    with matplotlib.style.context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawn = figure.draw()
        _add_legend(drawn)
        _warn(drawn, figure.warning, smoke=scale == "smoke")
        _lay_out(drawn)
        drawn.savefig(svg, format="svg", metadata={"Date": None})
        if width == WIDTH:
            drawn.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def _lay_out(figure: matplotlib.figure.Figure) -> None:
    """Once and for all. A figure that keeps its layout engine is drawn twice for each format."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if not axis.get_label_text():  # Finding its place would measure all the ticks again.
            axis.set_label_coords(0.5, 0.5)
    FigureCanvasSVG(figure)
    figure.set_dpi(_POINTS_PER_INCH)
    ConstrainedLayoutEngine().execute(figure)


def _width() -> float:
    return matplotlib.rcParams["figure.figsize"][0]


def _fitting(characters: int) -> int:
    """Of the characters that fit the full width, those that fit the figure being drawn."""
    return round(characters * _width() / WIDTH)


def panels(
    count: int, columns: int, height: float, *, sharex: bool = False, sharey: bool = False
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """`count` panels, in rows of `height` inches."""
    columns = 1 if _width() == NARROW else min(count, columns)
    rows = math.ceil(count / columns)
    figure = matplotlib.figure.Figure((_width(), rows * height + 0.6))
    grid = figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey)
    axes = list(grid.flat)
    for at in range(count, len(axes)):
        axes[at].remove()
        axes[at - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def lowest(grid: Sequence[Axes]) -> Sequence[Axes]:
    """The panels with none below them."""
    return grid[-_columns(grid) :]


def title_width(grid: Sequence[Axes]) -> int:
    return _fitting(104) // _columns(grid)


def _columns(grid: Sequence[Axes]) -> int:
    layout = grid[0].get_gridspec()
    return layout.ncols if layout else 1


def look(index: int) -> dict[str, Any]:
    """The colour and marker of a series. Their cycles differ in length, so pairs stay distinct."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def means(
    axes: Axes,
    name: str,
    points: Iterable[Point],
    shift: float = 0,
    bars: bool = True,
    **style: Any,
) -> None:
    """Points with their seeds, and `bars` of one standard deviation.

    They are drawn `shift` points to the right, so that series do not hide each other.
    """
    scored = [(x, estimate) for x, estimate in points if estimate]
    (line,) = axes.plot(
        [x for x, _ in scored], [e.mean for _, e in scored], label=f" {name}", **style
    )
    line.set_transform(_shifted(axes, shift))
    for x, e in scored:
        if e.sd and bars:
            ends = (e.mean - e.sd, e.mean + e.sd)
            axes.plot((x, x), ends, color=style["color"], linewidth=0.8, zorder=1.8)
    _seeds(axes, scored, style["color"], shift + 4 * bars)
    _ring_marked(axes, scored, shift)


def lines_alike(axes: Axes, lines: Sequence[np.ndarray], label: str, **style: Any) -> None:
    """Each is [points, 2]. An artist for each of a grid's runs would be slow to draw."""
    first, *others = lines
    # The legend shows a collection without markers, so the first stands for all.
    axes.plot(*first.T, marker="." if len(first) < _MARKED_POINTS else "", label=label, **style)
    if others:
        axes.add_collection(
            LineCollection(others, capstyle="projecting", joinstyle="round", **style)
        )
    if short := [line for line in others if len(line) < _MARKED_POINTS]:
        axes.plot(*np.concatenate(short).T, ".", **style)


def band(axes: Axes, name: str, points: Mapping[int, Estimate | None], **style: Any) -> None:
    """A line in a band of one standard deviation. It breaks where a point is missing."""
    x = sorted(points)
    estimates = [points[at] or Estimate(math.nan) for at in x]
    mean, sd = np.array([e.mean for e in estimates]), np.array([e.sd or 0.0 for e in estimates])
    axes.plot(x, mean, label=f" {name}", **style)
    axes.fill_between(x, mean - sd, mean + sd, color=style["color"], alpha=0.15, linewidth=0)
    _seeds(axes, zip(x, estimates, strict=True), style["color"])
    _ring_marked(axes, zip(x, estimates, strict=True))


def curves(axes: Axes, lines: Mapping[str, Mapping[int, Estimate]], group: Group) -> None:
    """Several conditions over training, on `group`'s measure."""
    for index, (name, curve) in enumerate(lines.items()):
        band(axes, name, curve, **look(index), markersize=3)
    step_axis(axes, [step for curve in lines.values() for step in curve])
    score_axis(axes, group)


def score_axis(axes: Axes, group: Group) -> None:
    """A y axis that fits what has been drawn of `group`'s measure, and reads as its tables do."""
    if group.measure.metric == "perplexity":
        perplexity_axis(axes)
    elif group.style.endswith("%"):
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
    elif group.task:
        axes.set_ylim(SHARE_LIMITS)
    chance(axes, group, group.measure)
    axes.grid(axis="y")


def perplexity_axis(axes: Axes) -> None:
    axes.set_yscale("log")
    log_ticks(axes.yaxis, axes.get_ylim())
    axes.yaxis.set_major_formatter("{x:,g}")


def _seeds(
    axes: Axes, points: Iterable[tuple[float, Estimate]], colour: str, shift: float = 0
) -> None:
    if seeds := [
        (x, unit) for x, estimate in points if len(estimate.units) > 1 for unit in estimate.units
    ]:
        x, y = zip(*seeds, strict=True)
        dots = axes.scatter(x, y, s=7, color=colour, alpha=0.55, linewidths=0)
        dots.set_offset_transform(_shifted(axes, shift))


def _ring_marked(axes: Axes, points: Iterable[tuple[float, Estimate]], shift: float = 0) -> None:
    def label(point: tuple[float, Estimate]) -> str:
        """One entry in the legend, however many runs each cell's mark counts."""
        return ", ".join(UNLEARNED if m.startswith(UNLEARNED) else m for m in point[1].marks)

    for name, marked in group_by((point for point in points if point[1].marks), label).items():
        (rings,) = axes.plot(
            [x for x, _ in marked], [e.mean for _, e in marked], label=name, **_RING
        )
        rings.set_transform(_shifted(axes, shift))


def _shifted(axes: Axes, points: float) -> Transform:
    """Set after plotting, since what is plotted with it would not set the axes' limits."""
    return offset_copy(axes.transData, axes.get_figure(root=True), x=points, units="points")


def chance(axes: Axes, group: Group, measure: Measure, *, vertical: bool = False) -> None:
    """Draws the chance level, if the measure has one."""
    guess = group.wording.get("guess", "")
    if measure == group.measure and (guess or group.is_of_pairs):
        draw = axes.axvline if vertical else axes.axhline
        label = f"guessing {guess}".strip()
        draw(0.5, color="#333333", ls=":", linewidth=1, zorder=0.8, label=label)


def accuracy_axes(axes: Axes, group: Group, measure: Measure) -> None:
    """Sets up a panel with `measure` on its y axis."""
    axes.set(ylim=SHARE_LIMITS, ylabel=printable(measure.title), title=wrapped(group.title, 45))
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
    for axes in lowest(grid):
        axes.set_xlabel(f"{name} (log scale)")
    return figure


def setting_axis(axes: Axes, ticks: Mapping[float, str]) -> str:
    """Gives the x axis a setting's values. Returns what its label must add about the scale."""
    values = sorted(ticks)
    positive = [value for value in values if value > 0]
    is_log = len(positive) > 1 and values[0] >= 0 and positive[-1] >= _LOG_SPAN * positive[0]
    if is_log and values[0]:
        axes.set_xscale("log")
    elif is_log:  # Zero stands about as far from the least value as that does from the next.
        stretch = 0.9 * math.log10(positive[-1] / positive[0]) / (len(positive) - 1)
        axes.set_xscale("symlog", linthresh=positive[0], linscale=stretch)
    places = axes.xaxis.get_transform().transform(np.array(values, float))
    ends = places[[0, -1]] + np.array([-0.1, 0.1]) * (places[-1] - places[0])
    axes.set_xlim(*axes.xaxis.get_transform().inverted().transform(ends))
    # Every value has a tick, and a name if that has room.
    names, free = [], -math.inf
    for value, place in zip(values, (places - ends[0]) / (ends[1] - ends[0]), strict=True):
        half = 0.018 * (len(ticks[value]) + 0.5) * _columns([axes]) / 3 * WIDTH / _width()
        names.append(ticks[value] if place - half >= free else "")
        free = place + half if names[-1] else free
    axes.set_xticks(values, names)
    axes.xaxis.set_minor_locator(NullLocator())
    return " (log scale)" if is_log else ""


def named_axis(axes: Axes, names: Sequence[object]) -> None:
    """A place on the x axis for each name."""
    if (room := title_width([axes]) // len(names)) >= 12:
        axes.set_xticks(range(len(names)), [wrapped(name, room) for name in names])
    else:
        texts = [wrapped(name, 24) for name in names]
        axes.set_xticks(range(len(names)), texts, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.6, len(names) - 0.4)


def rows(names: Sequence[str], count: int) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """`count` panels side by side, with a row for each name."""
    texts = [wrapped(name, max(_fitting(_ROW_NAME_WIDTH), 20)) for name in names]
    lines = max(text.count("\n") + 1 for text in texts)
    height = len(names) * (0.16 + 0.12 * lines) + 0.45
    figure, grid = panels(count, 4 if count == 4 else 3, height, sharey=True)
    figure.set_figheight(figure.get_figheight() - 0.4)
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
        style["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 0.4}  # No line crosses it.
        axes.annotate(printable(name), (x, y), (0, 7.5 * side), textcoords="offset points", **style)


def step_axis(axes: Axes, steps: Sequence[int] = ()) -> None:
    """It is logarithmic if the first of `steps` would otherwise be crowded into a corner."""
    ordered = sorted(set(steps))
    gaps = np.diff(ordered)
    has_growing_gaps = len(gaps) > 1 and gaps.max() >= 4 * gaps[0]
    if ordered and ordered[0] > 0 and (has_growing_gaps or ordered[-1] > 40 * ordered[0]):
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter("")
    elif has_growing_gaps:  # Other people's checkpoints may start at step 0.
        linear = 10 ** math.floor(math.log10(ordered[1]))
        axes.set_xscale("symlog", linthresh=linear, linscale=0.5)
        axes.set_xlim(-0.2 * linear, 1.3 * ordered[-1])
    else:
        ticks = MaxNLocator("auto", integer=True, steps=[1, 2, 2.5, 5, 10])
        axes.xaxis.set_major_locator(ticks)

    def name(step: float, _: float) -> str:
        is_long = axes.get_xlim()[1] >= 10_000  # One axis must not read 8,000 and then 10k.
        return short_count(step) if is_long and step % 500 == 0 else f"{step:,.0f}"

    axes.xaxis.set_major_formatter(name)


def log_ticks(axis: Axis, values: Sequence[float]) -> None:
    span = max(values, default=1) / min(values, default=1)
    subs = (1,) if span > 300 else (1, 2, 5) if span > 8 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=subs) if span > 2.5 else MaxNLocator(5))
    axis.set_minor_locator(NullLocator())


def wrapped(text: object, width: int) -> str:
    return textwrap.fill(
        printable(text), width, break_on_hyphens=False, max_lines=3, placeholder="\u2026"
    )


def _add_legend(figure: matplotlib.figure.Figure) -> None:
    """Users' names are labelled with a space first, as matplotlib hides any that starts with _."""
    drawn = [artist for axes in figure.axes for artist in axes.get_legend_handles_labels()[0]]
    drawn.sort(key=lambda artist: artist.get_zorder() <= BEHIND)
    if handles := {artist.get_label(): artist for artist in drawn}:
        names = [wrapped(name, min(60, _fitting(95))) for name in handles]
        longest = max(len(line) for name in names for line in name.splitlines() or [""])
        columns = max(1, min(len(names), _fitting(110) // (longest + 8)))
        figure.legend(list(handles.values()), names, loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(names) / columns))


def _warn(figure: matplotlib.figure.Figure, warning: str, *, smoke: bool) -> None:
    """A heading, and on a smoke test also a watermark that survives cropping."""
    if smoke or warning.strip():
        text = SMOKE if smoke else wrapped(warning, _fitting(130))
        colour, size = (_RED, 11) if smoke else (GREY, 7)
        figure.suptitle(text, color=colour, fontsize=size)
        figure.set_figheight(figure.get_figheight() + 0.2)
    if smoke:
        style = {"color": _RED, "alpha": 0.13, "fontsize": _fitting(40), "rotation": 12}
        figure.text(0.5, 0.5, "SMOKE TEST", style, ha="center", va="center", in_layout=False)
