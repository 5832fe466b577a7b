"""The poster's Table 1 and Figures 3 and 4: pre-training on pure structure."""

import math
from collections.abc import Iterator, Sequence

import matplotlib.figure

from structgen.eval.report import grids, naming, plotting, published, suites
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Entry, Figure, Row, Table
from structgen.eval.report.statistics import Estimate

_STATISTICS = {
    "depth": "depth of a line",
    "leaves": "leaves in a line",
    "branching": "branching factor",
    "symmetry": "symmetry",
}
_LOSS = "held_out_loss_1"


def blocks(cells: Sequence[Cell]) -> Iterator[Block]:
    yield from grids.for_each_facet(suites.scored(cells), ("pretraining", "suite"), _table_1)
    if language := [
        c for c in cells if c.kind == "pretrain" and c.labels.get("phase") == "language"
    ]:
        yield from _figure_3(language)


def corpus_blocks(cells: Sequence[Cell], as_figure_4: bool) -> Iterator[Block]:
    """The statistics of any structural corpora among `cells`."""
    if not (corpora := [cell for cell in cells if cell.kind == "structures"]):
        return
    names = naming.factors(corpora)
    caption = (
        "Measured on lines of equal length, from each token's true partner. The poster measures"
        " whole lines of the synthetic corpora but single sentences of the parsed ones, so its"
        " values are not shown. Random ids form no pairs."
    )
    if any(cell.runs for cell in corpora):
        title = "Figure 4: structural statistics" if as_figure_4 else "Structural statistics"
        yield Figure("corpora", title, caption, lambda: _draw_statistics(corpora, names))
    shown = _STATISTICS | {"crossing_rate": "share of pairs that cross"}
    rows = [
        {
            **naming.key_columns(cell, names),
            **{name: _statistic(cell, m) for m, name in shown.items()},
        }
        for cell in corpora
    ]
    yield Table("corpora", "Statistics of the structural corpora", caption, rows)


def _statistic(cell: Cell, metric: str) -> Entry | None:
    return naming.entry(cell, metric) if metric in cell.metrics or not cell.runs else None


def _table_1(cells: list[Cell]) -> Iterator[Table]:
    rows: list[Row] = []
    for (kind,), own in grids.by_labels(cells, ["pretraining"]).items():
        theirs = published.POSTER_TABLE_1.get(kind, {})
        beside = {f"published {suites.NAMES[suite]}": found for suite, found in theirs.items()}
        rows.append({"pre-training": kind, **suites.columns(own), **beside})
    source = (
        f"{published.POSTER}, Table 1: one seed, at step 1,500. Its pipeline counts a tie as"
        " correct, and chooses GLUE's epoch on the file that is scored."
    )
    yield Table("table-1", "Table 1: the BabyLM suites", suites.caption(cells), rows, 1, source)


def _perplexities(cell: Cell) -> dict[int, Estimate]:
    steps = [step for run in cell.runs[:1] for step in run.curve]
    return {
        step: cell.summarize([math.exp(run.curve[step][_LOSS]) for run in cell.runs])
        for step in steps
        if all(step in run.curve for run in cell.runs)
    }


def _figure_3(cells: Sequence[Cell]) -> Iterator[Block]:
    names, curves = naming.needed(cells), [_perplexities(cell) for cell in cells]
    if any(curves):
        caption = (
            "Perplexity on held-out text during the language stage. Bands, where there are several"
            " seeds, are standard deviations."
        )
        lines = {
            naming.marked_name(c, names): curve for c, curve in zip(cells, curves, strict=True)
        }
        title = "Figure 3: perplexity over training steps"
        yield Figure(
            "figure-3", title, caption, lambda: _draw_perplexities(lines), naming.gaps(cells)
        )
    rows: list[Row] = []
    for cell, curve in zip(cells, curves, strict=True):
        last = max(curve, default=None)
        marks = cell.marks if curve or not cell.runs else ("no held-out text",)
        rows.append(
            {
                **naming.key_columns(cell, names),
                "step": last,
                "perplexity": Entry(curve[last] if last else None, marks, ",.1f"),
                "published perplexity": published.POSTER_PERPLEXITIES.get(
                    cell.labels.get("pretraining", "")
                ),
            }
        )
    source = (
        f"{published.POSTER}. It prints no perplexities: these are read off its Figure 3, whose"
        " steps seem to count log entries, about two for each update."
    )
    caption = "On held-out text, at the end of the language stage."
    yield Table("figure-3", "The last points of Figure 3", caption, rows, len(names), source)


def _draw_perplexities(lines: dict[str, dict[int, Estimate]]) -> matplotlib.figure.Figure:
    figure, (axes,) = plotting.panels(1, 1, 2.7)
    handles = {
        name: plotting.band(axes, curve, **plotting.look(index))
        for index, (name, curve) in enumerate(lines.items())
    }
    plotting.log_y_axis(axes)
    plotting.step_axis(axes)
    axes.set(xlabel="updates in the language stage", ylabel="held-out perplexity (log scale)")
    axes.grid(axis="y")
    plotting.legend(figure, handles)
    return figure


def _draw_statistics(cells: Sequence[Cell], names: Sequence[str]) -> matplotlib.figure.Figure:
    figure, panels = plotting.panels(len(_STATISTICS), 4, 0.3 * len(cells), sharey=True)
    for axes, (metric, title) in zip(panels, _STATISTICS.items(), strict=True):
        for row, cell in enumerate(cells):
            if found := cell.estimate(metric):
                bar = axes.barh(row, found.mean, 0.7, color=plotting.COLOURS[0])
                axes.bar_label(bar, fmt="{:.3g}", padding=2)
        axes.set(title=title, xmargin=0.3)
        axes.set_xlim(left=0)
    plotting.name_rows(panels[0], [naming.marked_name(cell, names) for cell in cells])
    return figure
