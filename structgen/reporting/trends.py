"""The figures that any measure gets: cell by cell, over steps, and against each setting.

All of them show every seed, since seeds often fall into two groups that a mean would hide.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes

from structgen.reporting import averaging, differences, document, plotting
from structgen.reporting.cells import VARIANT, Cell, Measure, group_by, spoken
from structgen.reporting.document import WORDING, Figure
from structgen.reporting.groups import Group, factors, gaps, marked, marked_names
from structgen.reporting.levels import distinguishing, levels_of
from structgen.reporting.statistics import Estimate

CELLS_PER_FIGURE = 24
SERIES_PER_FIGURE = 6
LINES_PER_PANEL = len(plotting.COLOURS)
MIN_TREND = 3  # A setting with fewer values makes a poor main figure.

_DASHES = ("--", "-.", (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1)))
_DEPTH = "depth"
# Names for a model's size, which may stand for the setting on an axis and not for a further one.
_OF_SIZE = ("architecture", "component", "layers")
_OF_DATA = ("words", "vocab_size", "disambiguating", "train_size")

_Item = TypeVar("_Item")
Draw = Callable[[Group, list[str]], matplotlib.figure.Figure]
Theirs = Callable[[Group, Cell], Mapping[Measure, Mapping[int, Estimate]]]


class _Fact(NamedTuple):
    """A cell's value of something that the grid varied."""

    value: Any
    shown: str
    phrase: str


_Facts = dict[Cell, dict[str, _Fact]]
_Series = Sequence[tuple[str, list[Cell]]]


def each_seed(group: Group) -> Iterator[Figure]:
    return by_cell("seeds", group, _draw_seeds)


def over_steps(group: Group, theirs: Theirs, *, leads: bool) -> Iterator[Figure]:
    """A few cells share a panel for a suite's one score. Otherwise each has its own, in which
    shares are drawn together, and any other measure alone.
    """
    cells = [cell for cell in group.cells if len(cell.scored_steps) > 1]
    is_suite = not group.task and group.cells[0].kind == "evaluate"
    if (
        is_suite
        and len(group.measures) == 1
        and 0 < len(cells) <= LINES_PER_PANEL
        and group.cells[1:]
    ):
        counted = [cell for cell in group.cells if cell.is_counted]
        yield from by_cell("lines", group.only([*cells, *counted]), _draw_together, leads)
        return
    shares = [measure for measure in group.tested if _is_share(group, measure)]
    others = [[measure] for measure in group.tested if measure not in shares]
    sets = sorted(
        filter(None, [shares, *others]), key=lambda together: group.measure not in together
    )
    for number, measures in enumerate(sets if cells else ()):
        draw = functools.partial(_draw_steps, measures, theirs)
        which = f"-{measures[0].metric}" if number else ""
        yield from by_cell("curves", group.only(cells), draw, leads and not number, which=which)


def against_settings(group: Group, without: Collection[str] = ()) -> Iterator[Figure]:
    """A figure for each number that the grid varied, apart from those in `without`."""
    facts = _facts([cell for cell in group.cells if cell.runs])
    for axis in dict.fromkeys(name for of_cell in facts.values() for name in of_cell):
        if axis in without or not (series := _series(facts, axis)):
            continue
        title = WORDING["axes"].get(axis, spoken(axis))
        points = {cell: facts[cell][axis] for _, cells in series for cell in cells}
        is_trend = len({fact.value for fact in points.values()}) >= MIN_TREND
        for part, place in in_parts(series, SERIES_PER_FIGURE):
            others = {name: _confounds(cells) for name, cells in part}
            joined = {name for name, titles in others.items() if not titles}
            draw = functools.partial(_draw_against, group, part, joined, points, title)
            titles = document.listed([*dict.fromkeys(itertools.chain(*others.values()))])
            unjoined = titles and f"Points without a line differ in several things: {titles}. "
            warning = (unjoined + gaps(group.cells)).strip()
            words: dict[str, Any] = {"group": group, "axis": axis, "setting": title, **place}
            leads = group.name if is_trend else ""
            figure = document.figure("against", draw, warning, leads, **words)
            yield dataclasses.replace(figure, axis=axis)


def by_cell(
    key: str, group: Group, draw: Draw, leads: bool = True, **words: str
) -> Iterator[Figure]:
    """The figure that wording.toml describes under `key`, in parts that each fit a page."""
    named = list(zip(group.cells, marked_names(group.cells, group.measure), strict=True))
    for part, place in in_parts(named, CELLS_PER_FIGURE):
        subgroup, names = group.only(cell for cell, _ in part), [name for _, name in part]
        if any(cell.runs for cell in subgroup.cells):
            drawing = functools.partial(draw, subgroup, names)
            values: dict[str, Any] = {"group": group, **place, **words}
            led = group.name if leads else ""
            yield document.figure(key, drawing, marked(subgroup.cells), led, **values)


def seeds_in_rows(axes: Axes, group: Group, measure: Measure) -> None:
    """A dot for each seed and a stroke for their mean, in the row of each cell."""
    seeds, means = list[tuple[float, float]](), list[tuple[float, int]]()
    for row, cell in enumerate(group.cells):
        if estimate := cell.estimates.get(measure):
            count = len(estimate.units)
            # One above the other, or equal seeds would look like one.
            rows = row + np.linspace(-1, 1, count) * min(0.06 * (count - 1), 0.3)
            seeds += zip(estimate.units, rows, strict=True)
            if count > 1:
                means.append((estimate.mean, row))
    if seeds:
        x, y = np.transpose(seeds)
        axes.scatter(x, y, 16, plotting.COLOURS[0], alpha=0.8, lw=0, label="a seed")
    if means:
        axes.plot(*np.transpose(means), "k|", markersize=12, zorder=0.9, label="mean")
    if _is_share(group, measure):
        axes.set(xlim=plotting.SHARE_LIMITS, xticks=(0, 0.5, 1))
    axes.set_title(plotting.wrapped(measure.title, 24))
    axes.grid(axis="y")
    plotting.chance(axes, group, measure, vertical=True)


def in_parts(items: Sequence[_Item], most: int) -> Iterator[tuple[Sequence[_Item], dict[str, str]]]:
    """Parts of equal size, each with what its name and its title end in."""
    count = math.ceil(len(items) / most)
    size = math.ceil(len(items) / count)
    for at in range(count):
        place = {"part": f"-{at + 1}", "place": f" ({at + 1} of {count})"}
        yield items[at * size : (at + 1) * size], place if count > 1 else dict.fromkeys(place, "")


def _is_share(group: Group, measure: Measure) -> bool:
    """A suite does not say so, but its values do."""
    if group.task:
        return True
    scores = (score for cell in group.cells for run in cell.runs for score in run.results.scores)
    values = (score.value for score in scores if score.metric == measure.metric)
    return measure.metric != "loss" and all(0 <= value <= 1 for value in values)


def _facts(cells: Sequence[Cell]) -> _Facts:
    """Labels, with depth for an architecture, and with the settings that make each variant."""
    labels, levels = [name for name in factors(cells) if name != VARIANT], levels_of(cells)
    settings = [name for name in distinguishing(levels, labels) if name != VARIANT]
    facts: _Facts = {}
    for cell, level in levels.items():
        family = cell.record.architecture.get("family", "")
        facts[cell] = {"family": _Fact(family, family, family)}
        for name in (*labels, *settings):
            if name in cell.labels:
                facts[cell][name] = _Fact(level[name], str(cell.label(name)), cell.phrase(name))
            elif name in settings and name in level:
                value = level[name]
                facts[cell][name] = _Fact(value, str(value), f"{spoken(name)} {value}")
        if "architecture" in labels and "layers" not in labels:
            facts[cell][_DEPTH] = _Fact(cell.layers, str(cell.layers), "")
    return facts


def _series(facts: _Facts, axis: str) -> _Series:
    """The cells that differ in `axis` alone, in its order. Empty if no two do."""
    values = {cell: facts[cell][axis].value for cell in facts if axis in facts[cell]}
    values = {cell: value for cell, value in values.items() if type(value) in (int, float)}
    cells = sorted(values, key=values.__getitem__)

    def split_by(names: Sequence[str]) -> _Series:
        def phrases(cell: Cell) -> str:
            return ", ".join(facts[cell][name].phrase for name in names if name in facts[cell])

        lines = group_by(cells, phrases)
        has_slope = any(len({values[cell] for cell in line}) > 1 for line in lines.values())
        return list(lines.items()) if has_slope else []

    known = dict.fromkeys(name for cell in cells for name in facts[cell])
    others = [
        name
        for name in known
        if name not in (axis, _DEPTH) and len({str(facts[c].get(name)) for c in cells}) > 1
    ]
    apart = split_by([n for n in others if n != "family" or "architecture" not in others])
    if apart or axis in _OF_DATA:
        return apart
    return split_by([name for name in others if name not in _OF_SIZE])


def _confounds(cells: Sequence[Cell]) -> list[str]:
    """All that changes along a series, unless that is one setting, which a line may credit."""
    steps = (differences.between(*pair).differences for pair in itertools.pairwise(cells))
    titles = list(
        dict.fromkeys(title for step in steps for d in step for title in d.parts or [d.title])
    )
    return titles if len(titles) > 1 else []


def _draw_seeds(group: Group, names: list[str]) -> matplotlib.figure.Figure:
    figure, panels = plotting.rows(names, len(group.tested))
    for axes, measure in zip(panels, group.tested, strict=True):
        seeds_in_rows(axes, group, measure)
    return figure


def _draw_against(
    group: Group, series: _Series, joined: Collection[str], points: Mapping[Cell, _Fact], title: str
) -> matplotlib.figure.Figure:
    measures = group.tested
    named = zip(group.names(), group.cells, strict=True)
    unedited = {name: c for name, c in named if c.role == "baseline" and c not in points}
    columns = 2 if len(measures) == 4 else 3
    figure, panels = plotting.panels(len(measures), columns, 1.9)
    for axes, measure in zip(panels, measures, strict=True):
        for index, (name, cells) in enumerate(series):
            line_points = [(points[cell].value, cell.estimates.get(measure)) for cell in cells]
            line = "-" if name in joined and len(dict(line_points)) == len(line_points) else "none"
            shift, look = 4 * (index - (len(series) - 1) / 2), plotting.look(index)
            plotting.means(
                axes, name or "mean", line_points, shift, bars=False, linestyle=line, **look
            )
        _draw_levels(axes, unedited, measure)
        scale = plotting.setting_axis(axes, {fact.value: fact.shown for fact in points.values()})
        if _is_share(group, measure):
            axes.set_ylim(plotting.SHARE_LIMITS)
        axes.set_title(plotting.wrapped(measure.title, 34))
        axes.grid(axis="y")
        plotting.chance(axes, group, measure)
    for axes in plotting.lowest(panels):
        axes.set_xlabel(plotting.wrapped(title + scale, 32))
    return figure


def _draw_levels(axes: Axes, cells: Mapping[str, Cell], measure: Measure) -> None:
    """For what has no place on the x axis: no edits along a dose, or an n-gram over steps."""
    means = {name: c.estimates[measure].mean for name, c in cells.items() if measure in c.estimates}
    for (name, mean), dashes in zip(means.items(), itertools.cycle(_DASHES), strict=False):
        axes.axhline(mean, color=plotting.GREY, ls=dashes, linewidth=1, zorder=1, label=f" {name}")


def _draw_together(group: Group, names: list[str]) -> matplotlib.figure.Figure:
    figure, (axes,) = plotting.panels(1, 1, 2.7)
    named = dict(zip(names, group.cells, strict=True))
    _draw_levels(
        axes, {name: cell for name, cell in named.items() if cell.is_counted}, group.measure
    )
    curves = {
        name: averaging.over_steps(cell, group.measure)
        for name, cell in named.items()
        if not cell.is_counted
    }
    plotting.curves(axes, curves, group)
    scale = " (log scale)" if axes.get_yscale() == "log" else ""
    axes.set(xlabel="training step", ylabel=group.measure.title + scale)
    return figure


def _draw_steps(
    measures: Sequence[Measure], theirs: Theirs, group: Group, names: list[str]
) -> matplotlib.figure.Figure:
    count, cells = len(names), group.cells
    columns = 4 if count > 6 else 3 if count != 4 else 2
    same_steps = len({(cell.scored_steps[0], cell.scored_steps[-1]) for cell in cells}) == 1
    height = 1.35 if columns == 4 else 1.8
    figure, panels = plotting.panels(count, columns, height, sharex=same_steps, sharey=True)
    others = (m for m in measures if m not in (group.measure, group.measure.test))
    colours = dict(zip([group.measure, *others], itertools.cycle(plotting.COLOURS), strict=False))
    for axes, cell, name in zip(panels, cells, names, strict=True):
        _draw_runs(axes, cell, {m: colours.get(m, plotting.PALE) for m in measures})
        for measure, points in theirs(group, cell).items():
            if measure in measures and points:
                style = {"color": colours[measure], "marker": "o", **plotting.HOLLOW, "zorder": 4}
                plotting.means(axes, f"{measure.title}, published", points.items(), **style)
        if group.measure in measures:
            plotting.chance(axes, group, group.measure)
        axes.set_title(plotting.wrapped(name, plotting.title_width(panels)), fontsize=7.5)
        plotting.step_axis(axes, cell.scored_steps)
    if _is_share(group, measures[0]):
        panels[0].set(ylim=plotting.SHARE_LIMITS, yticks=(0, 0.5, 1))
    for axes in plotting.lowest(panels):
        axes.set_xlabel("training step")
    return figure


def _draw_runs(axes: Axes, cell: Cell, colours: Mapping[Measure, str]) -> None:
    style: dict[str, Any] = {"linewidth": 0.9, "alpha": 0.85 if len(cell.runs) <= 5 else 0.6}
    for measure, colour in colours.items():
        label = f" {'held-out loss' if measure.metric == 'loss' else measure.title}"
        curves = filter(None, (run.curves.get(measure) for run in cell.runs))
        if points := [np.array(list(curve.items()), float) for curve in curves]:
            plotting.lines_alike(axes, points, label, color=colour, **style)
    if len(cell.steps) > 1 and (before := [at for at in cell.scored_steps if at < cell.steps[0]]):
        span = before[0], (before[-1] + cell.steps[0]) / 2
        axes.axvspan(*span, color="#eceef1", linewidth=0, zorder=0, label="not in the mean")
