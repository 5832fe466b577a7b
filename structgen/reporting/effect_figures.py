"""The effects of edits, drawn: over checkpoints, along a dose, and as two edits crossed."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib.figure

from structgen.conditions import EDITS
from structgen.reporting import document, main_tables, plotting, trends
from structgen.reporting.averaging import TARGETED, over_steps, pooled
from structgen.reporting.cells import VARIANT, Cell, Measure, group_by
from structgen.reporting.document import WORDING, Block, Entry, Figure, Row, Table, listed, quoted
from structgen.reporting.effects import Effect, main_effects
from structgen.reporting.groups import Group, gaps, needed
from structgen.reporting.statistics import Estimate

_PANELS = 12
_OF_A_CORPUS = ("pretraining", "words")


def over_checkpoints(effects: Sequence[Effect]) -> Iterator[Figure]:
    """Of one task or suite."""
    group = effects[0].group
    trained = [e for e in effects if all(len(cell.scored_steps) > 1 for cell in e.cells)]
    if not trained:
        return
    targeted = [effect for effect in main_effects(trained) if effect.measure.slice == TARGETED]
    for part, place in trends.in_parts(targeted, _PANELS) if targeted else ():
        draw = functools.partial(_draw_targets, part)
        figure = document.figure(
            "targets", draw, gaps(group.cells), group.name, group=group, **place
        )
        yield dataclasses.replace(figure, axis=EDITS)
    by_cell = list(group_by(trained, lambda effect: effect.cell_id).values())
    for cells, place in trends.in_parts(by_cell, trends.SERIES_PER_FIGURE + 1):
        draw = functools.partial(_draw_differences, list(itertools.chain(*cells)))
        yield document.figure("effects", draw, gaps(group.cells), group=group, **place)


def doses(effects: Sequence[Effect]) -> Iterator[Figure]:
    """On the targeted paradigms. Any whole task or suite is drawn against every setting anyway."""
    group = effects[0].group
    measure = group.measure._replace(slice=TARGETED)
    for targets in dict.fromkeys(e.cell.targets for e in effects if e.measure == measure):
        cells = [pooled(cell, targets) for cell in group.cells if cell.targets in (targets, set())]
        numbers = {name for cell in cells if cell.condition for name in cell.condition.labels}
        targeted = dataclasses.replace(
            group.judged_by(measure), name=f"{group.name}-{TARGETED}", cells=cells
        )
        for figure in trends.against_settings(targeted):
            if figure.axis in numbers:
                yield dataclasses.replace(figure, leads=figure.leads and group.name)


def _draw_targets(effects: Sequence[Effect]) -> matplotlib.figure.Figure:
    figure, panels = plotting.panels(len(effects), 3, 1.9 if effects[1:] else 2.6, sharey=True)
    for axes, effect in zip(panels, effects, strict=True):
        sides = {"edited": effect.cell, "its control": effect.control, "no edits": effect.unedited}
        curves = {name: over_steps(cell, effect.measure) for name, cell in sides.items() if cell}
        plotting.curves(axes, curves, effect.judged)
        name = effect.cell.name(needed(effect.group.cells))
        axes.set_title(plotting.wrapped(name, plotting.title_width(panels)))
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("targeted accuracy")
    for axes in plotting.lowest(panels):
        axes.set_xlabel("training step")
    return figure


def _draw_differences(effects: Sequence[Effect]) -> matplotlib.figure.Figure:
    """The whole of a suite is left out where its two pools are drawn."""
    names = needed(effects[0].group.cells)
    lines = effects[0].group.names()  # Each keeps its colour from the figure of all conditions.
    if len(lines) > trends.LINES_PER_PANEL:
        lines = list(dict.fromkeys(effect.cell.name(names) for effect in effects))
    is_pooled = {effect.cell.name(names) for effect in effects if effect.measure.slice}
    drawn = (e for e in effects if e.measure.slice or e.cell.name(names) not in is_pooled)
    by_measure = group_by(drawn, lambda effect: effect.measure)
    figure, panels = plotting.panels(len(by_measure), 2, 2.0, sharex=True)
    for axes, (measure, alike) in zip(panels, by_measure.items(), strict=True):
        axes.axhline(0, color="#333333", linewidth=0.8, zorder=0.8)
        curves = {effect.cell.name(names): _difference_over_steps(effect) for effect in alike}
        for name, curve in curves.items():
            plotting.band(axes, name, curve, **plotting.look(lines.index(name)))
        plotting.step_axis(axes, [step for curve in curves.values() for step in curve])
        is_share = alike[0].judged.style.endswith("%")
        if is_share:
            axes.yaxis.set_major_formatter(
                lambda value, _: f"{100 * value:z.3g}".replace("-", "\u2212")
            )
        title = ", ".join(filter(None, [measure.title, WORDING["pools"].get(measure.slice)]))
        axes.set(title=title, ylabel="difference in points" if is_share else "difference")
        axes.grid(axis="y")
    # On one scale, or noise on the other paradigms would look as large as an effect.
    of_panels = zip(panels, by_measure, strict=True)
    for alike_panels in group_by(of_panels, lambda pair: pair[1].metric).values():
        ends = [end for axes, _ in alike_panels for end in axes.get_ylim()]
        for axes, _ in alike_panels:
            axes.set_ylim(min(ends), max(ends))
    for axes in plotting.lowest(panels):
        axes.set_xlabel("training step")
    return figure


def _difference_over_steps(effect: Effect) -> dict[int, Estimate]:
    """Its units are the differences at each seed, if the two cells have the same seeds."""
    ours, theirs = (over_steps(cell, effect.measure) for cell in (effect.cell, effect.control))
    seeds = [list(dict.fromkeys(cell.units.values())) for cell in (effect.cell, effect.control)]
    shared = seeds[0] if set(seeds[0]) == set(seeds[1]) else []
    return {
        step: Estimate(
            ours[step].mean - theirs[step].mean,
            units=tuple(
                ours[step].units[at] - theirs[step].units[seeds[1].index(seed)]
                for at, seed in enumerate(shared)
            ),
        )
        for step in ours
        if step in theirs
    }


class _Square(NamedTuple):
    """Two edits of one corpus: neither, each alone, and both."""

    neither: Cell
    first: Cell
    second: Cell
    both: Cell
    beside: list[Cell]  # Other corpora, unedited.

    @property
    def edits(self) -> tuple[str, str]:
        """Without their arguments, if their names tell them apart."""
        texts = str(self.first.label(EDITS)), str(self.second.label(EDITS))
        first, second = (text.partition(" ")[0] for text in texts)
        return texts if first == second else (first, second)


def squares(group: Group) -> Iterator[Block]:
    found = list(_squares([cell for cell in group.cells if group.measure in cell.estimates]))
    for square in found:
        apart = [name for name in needed([each.neither for each in found]) if found[1:]]
        words: dict[str, Any] = {
            "group": group,
            "edits": listed([quoted(cell.label(EDITS)) for cell in (square.first, square.second)]),
            "place": f" ({square.neither.name(apart)})" if apart else "",
        }
        draw = functools.partial(_draw_square, group, square)
        figure = document.figure("square", draw, gaps(group.cells), group.name, **words)
        yield dataclasses.replace(figure, axis=EDITS)
        size = main_tables.sample_size([*square[:4], *square.beside])
        yield _square_table(square, size=size, **words)


def _squares(cells: Sequence[Cell]) -> Iterator[_Square]:
    def rest(cell: Cell, *without: str) -> dict[str, object]:
        assert cell.condition
        apart = (*cell.condition.labels, *without)
        return {name: value for name, value in cell.labels.items() if name not in apart}

    plain = [cell for cell in cells if cell.role == "baseline"]
    for neither in plain:
        edited = {
            cell.condition.edits: cell
            for cell in cells
            if cell.condition and cell.role == "edited" and rest(cell) == rest(neither)
        }
        free = (*_OF_A_CORPUS, VARIANT)
        beside = [
            cell
            for cell in plain
            if cell.label("pretraining") != neither.label("pretraining")
            and rest(cell, *free) == rest(neither, *free)
        ]
        for edits, both in edited.items():
            if len(edits) == 2 and all((edit,) in edited for edit in edits):
                yield _Square(neither, edited[edits[:1]], edited[edits[1:]], both, beside)


def _square_table(square: _Square, group: Group, **words: str) -> Table:
    first, second = square.edits
    corpus, heads = square.neither.label("pretraining"), (f"without {second}", f"with {second}")

    def mean(cell: Cell) -> float:
        return cell.estimates[group.measure].mean

    def gap(value: float) -> Entry:
        marks = dict.fromkeys(mark for cell in square[:4] for mark in group.entry(cell).marks)
        return Entry(Estimate(value), tuple(marks), group.style)

    lines = {
        f"{corpus}, without {first}": (square.neither, square.second),
        f"{corpus}, with {first}": (square.first, square.both),
    }
    rows: list[Row] = [
        {
            "corpus": name,
            heads[0]: group.entry(left),
            heads[1]: group.entry(right),
            "difference": gap(mean(right) - mean(left)),
        }
        for name, (left, right) in lines.items()
    ]
    left, right = mean(square.first) - mean(square.neither), mean(square.both) - mean(square.second)
    margins = {heads[0]: gap(left), heads[1]: gap(right), "difference": gap(right - left)}
    rows.append({"corpus": "difference", **margins})
    rows += [
        {"corpus": cell.label("pretraining"), heads[0]: group.entry(cell)} for cell in square.beside
    ]
    return document.table("square", rows, group=group, **words)


def _draw_square(group: Group, square: _Square) -> matplotlib.figure.Figure:
    first, second = square.edits
    corpus = square.neither.label("pretraining")
    lines = {
        f"{corpus}, without {second}": (square.neither, square.first),
        f"{corpus}, with {second}": (square.second, square.both),
    }
    cells = [*square[:4], *square.beside]
    # The figure's heading has the marks that all share, and a ring is for the rest.
    shared = set(cells[0].reasons).intersection(*(cell.reasons for cell in cells))

    def point(x: int, cell: Cell, measure: Measure) -> plotting.Point:
        if (estimate := cell.estimates.get(measure)) is None:
            return x, None
        marks = tuple(mark for mark in estimate.marks if mark not in shared)
        return x, dataclasses.replace(estimate, marks=marks)

    figure, panels = plotting.panels(len(group.measures), 2, 2.4)
    for axes, measure in zip(panels, group.measures, strict=True):
        for index, (name, ends) in enumerate(lines.items()):
            points = [point(x, cell, measure) for x, cell in enumerate(ends)]
            plotting.means(axes, name, points, 8 * index - 4, bars=False, **plotting.look(index))
        for x, cell in enumerate(square.beside, 2):
            name, points = str(cell.label("pretraining")), [point(x, cell, measure)]
            plotting.means(axes, name, points, bars=False, linestyle="none", **plotting.look(x))
        others = (cell.label("pretraining") for cell in square.beside)
        plotting.named_axis(axes, [f"without {first}", f"with {first}", *others])
        plotting.score_axis(axes, group.judged_by(measure))
        axes.set_ylabel(measure.title)
    return figure
