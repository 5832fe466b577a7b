"""Scores on suites, and the poster's Table 1 and Figures 3 and 4: pre-training on structure."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence

import matplotlib.figure

from structgen import files
from structgen.reporting import departures, document, groups, main_tables, plotting, trends
from structgen.reporting.averaging import over_seeds
from structgen.reporting.cells import Cell, Measure, group_by
from structgen.reporting.document import (
    NOTES,
    PUBLISHED,
    WORDING,
    Block,
    Entry,
    Figure,
    Row,
    Table,
    table,
)
from structgen.reporting.grouping import suite_groups
from structgen.reporting.groups import Group, by_labels, factors
from structgen.reporting.statistics import Estimate

_STATISTICS = {
    Measure("", "", "depth"): "depth of a line",
    Measure("", "", "leaves"): "leaves in a line",
    Measure("", "", "branching"): "branching factor",
    Measure("", "", "symmetry"): "symmetry",
}
_KNOWN = WORDING["suites"]


def scores(cells: Sequence[Cell]) -> Iterator[Block]:
    suites = suite_groups(cells)
    judged = [cell for suite in suites for cell in suite.cells]
    names = [name for name in factors(judged) if name != "scored_on"]
    yield from main_tables.of_suites(suites, names)
    yield from groups.attributed([(suite.title, suite.caveats) for suite in suites])
    for suite in suites:
        yield from _notes_on_items(suite, names)
        if sum(len(cell.runs) for cell in suite.cells) > 1:
            yield from trends.each_seed(suite)
        yield from main_tables.of_parts(suite, names)


def poster(cells: Sequence[Cell], scale: str) -> Iterator[Block]:
    scored = [cell for cell in cells if cell.kind == "evaluate" and not cell.task]
    table_1 = functools.partial(_table_1, is_full_scale=scale == "full")
    yield from groups.for_each_facet(scored, ("pretraining", "suite"), table_1)
    trained = (cell for cell in cells if cell.kind == "pretrain")
    if language := [cell for cell in trained if cell.labels.get("phase") == "language"]:
        yield from _perplexities(language)


def structural_corpora(cells: Sequence[Cell], as_figure_4: bool) -> Iterator[Block]:
    corpora = [cell for cell in cells if cell.kind == "structures"]
    names = factors(corpora)
    if any(cell.runs for cell in corpora):
        title = "Figure 4: structural statistics" if as_figure_4 else "Structural statistics"
        warning = groups.marked(corpora)
        yield document.figure("corpora", lambda: _draw_statistics(corpora), warning, title=title)
    shown = _STATISTICS | {Measure("", "", "crossing_rate"): "share of pairs that cross"}
    rows = [cell.columns(names) | dict.fromkeys(shown.values()) for cell in corpora]
    for cell, row in zip(corpora, rows, strict=True):
        row |= {n: cell.entry(m) for m, n in shown.items() if m in cell.estimates or not cell.runs}
    yield table("corpora", rows)


def _notes_on_items(suite: Group, names: Sequence[str]) -> Iterator[str]:
    """What was taken off the items, or rewritten, before they were scored."""
    done = (cell for cell in suite.cells if cell.runs)
    notes = [(cell.name(names), cell.results.writing.notes) for cell in done]
    return (f"{suite.title}: {note}" for note in groups.attributed(notes))


def _table_1(cells: list[Cell], *, is_full_scale: bool) -> Iterator[Block]:
    order = [*_KNOWN, *(cell.label("suite") for cell in cells)]
    suites = sorted(
        suite_groups(cells), key=lambda suite: order.index(suite.cells[0].label("suite"))
    )
    reasons = {
        cell: reason
        for cell in cells
        if is_full_scale and cell.runs and not cell.data_name
        if cell.label("suite") in PUBLISHED["table_1"]["random"]
        if (reason := departures.from_the_poster(cell))
    }
    rows, beside, apart = list[Row](), list[Row](), list[Row]()
    for (kind,), alike in by_labels(cells, ["pretraining"]).items():
        ours = {s.title: s.entry(cell) for s in suites for cell in alike if cell in s.cells}
        rows.append({"pre-training": kind, **ours})
        theirs = list(PUBLISHED["table_1"].get(kind, {}))
        if any(cell.data_name for cell in alike):  # No published figure may seem to be of it.
            real = {cell.label("suite") for cell in alike if not cell.data_name}
            theirs = [name for name in theirs if name in real]
        unlike = {cell.label("suite") for cell in alike if cell in reasons}
        beside.append(_published_scores(kind, [name for name in theirs if name not in unlike]))
        if scores := _published_scores(kind, [name for name in theirs if name in unlike]):
            apart.append({"pre-training": kind, **scores})
    built = table("table-1", rows, caption=main_tables.suites_caption(suites)).compared(beside)
    yield built
    if apart:
        yield built.apart(apart, reasons.values())


def _published_scores(kind: str, suites: Sequence[str]) -> Row:
    return {
        f"published {_KNOWN[suite]['title']}": _percent(PUBLISHED["table_1"][kind][suite])
        for suite in suites
    }


def _percent(printed: str) -> Entry:
    decimals = len(printed.partition(".")[2])
    return Entry(Estimate(round(float(printed) / 100, 6)), style=f".{decimals}%", is_published=True)


def _perplexities(cells: Sequence[Cell]) -> Iterator[Block]:
    """Figure 3, once for each vocabulary and held-out text. Unfinished cells go with the first."""

    def scale_of(cell: Cell) -> str:
        data = cell.record.data
        held_out = data.get("held_out") or data["corpora"][:1]
        return files.digest([cell.record.vocabulary["fingerprint"], held_out])

    first, *others = group_by((cell for cell in cells if cell.runs), scale_of).values() or [[]]
    if others:
        yield NOTES["other_perplexities"]
    yield from _figure_3([cell for cell in cells if cell in first or not cell.runs])
    for number, alike in enumerate(others, 2):
        for block in _figure_3(alike):
            name, title = f"{block.name}-{number}", f"{block.title} (set {number})"
            yield dataclasses.replace(block, name=name, title=title)


def _held_out_curve(cell: Cell) -> dict[int, Estimate]:
    """On the first held-out text, at each step."""
    loss = Measure("held_out", "1", "loss")
    return {
        step: over_seeds(cell, loss, {run: math.exp(nats) for run, nats in by_run.items()})
        for step, by_run in cell.curve(loss).items()
    }


def _figure_3(cells: Sequence[Cell]) -> Iterator[Figure | Table]:
    names, lines, rows, beside = groups.needed(cells), {}, list[Row](), list[Row]()
    for cell, name in zip(cells, groups.marked_names(cells), strict=True):
        curve = _held_out_curve(cell)
        # The name has the marks, so no point needs a ring.
        lines[name] = {at: dataclasses.replace(e, marks=()) for at, e in curve.items()}
        last = max(curve, default=None)
        marks = cell.marks if curve or not cell.runs else ("no held-out text",)
        perplexity = Entry(curve[last] if last else None, marks, ",.1f")
        rows.append({**cell.columns(names), "step": last, "perplexity": perplexity})
        theirs = PUBLISHED["perplexities"].get(cell.label("pretraining"))
        read_off = theirs and Entry(Estimate(theirs), ("read off a plot",), "g", is_published=True)
        beside.append({"published perplexity": read_off})
    if any(lines.values()):
        yield document.figure("figure-3", lambda: _draw_perplexities(lines), groups.gaps(cells))
    yield table("figure-3", rows).compared(beside, len(names))


def _draw_perplexities(lines: Mapping[str, Mapping[int, Estimate]]) -> matplotlib.figure.Figure:
    figure, (axes,) = plotting.panels(1, 1, 2.7)
    for index, (name, curve) in enumerate(lines.items()):
        plotting.band(axes, name, curve, **plotting.look(index))
    axes.set(xlabel="updates in the language stage", ylabel="held-out perplexity (log scale)")
    plotting.perplexity_axis(axes)
    plotting.step_axis(axes, [step for curve in lines.values() for step in curve])
    axes.grid(axis="y")
    return figure


def _draw_statistics(cells: Sequence[Cell]) -> matplotlib.figure.Figure:
    figure, panels = plotting.rows(groups.marked_names(cells), len(_STATISTICS))
    for axes, (measure, title) in zip(panels, _STATISTICS.items(), strict=True):
        for row, cell in enumerate(cells):
            if estimate := cell.estimates.get(measure):
                bar = axes.barh(row, estimate.mean, 0.7, color=plotting.COLOURS[0])
                axes.bar_label(bar, fmt="{:.3g}", padding=2)
        axes.set(title=title, xmargin=0.3)
        axes.set_xlim(left=0)
    return figure
