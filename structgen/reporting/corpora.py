"""Mueller and Linzen's sections 6 and 7: the genre and the size of the pre-training corpus."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.figure
from matplotlib.axes import Axes

from structgen import tasks
from structgen.reporting import document, main_tables, plotting
from structgen.reporting.cells import Cell, Measure
from structgen.reporting.document import NOTES, PUBLISHED, Block, Entry, Row, short_count, table
from structgen.reporting.grouping import task_groups
from structgen.reporting.groups import Group, basis, by_labels, for_each_facet, gaps
from structgen.reporting.statistics import Estimate

_CHOSEN = "chosen on gen"
_GENRE = ("architecture", "pretraining")
_SIZE = ("pretraining", "words")


class _Grid:
    """Cells along two labels. Of those that differ in vocabulary alone, the best is shown."""

    def __init__(self, cells: Sequence[Cell], axes: Sequence[str], is_full_scale: bool) -> None:
        self.cells, self.axes, self.is_full_scale = cells, axes, is_full_scale
        self.choices, self.whole = list[Row](), task_groups(cells)
        self.groups = [
            group.only(
                self._choose(group, options) for options in by_labels(group.cells, axes).values()
            )
            for group in self.whole
        ]
        self.note = f"{basis(self.whole)} {main_tables.sample_size(cells)}"
        if self.choices:
            self.note += NOTES["choice"]
        chosen = any(row[_CHOSEN] for row in self.choices)
        self.warning = gaps(cells)
        if chosen:
            self.warning = f"Vocabulary sizes were chosen on gen. {self.warning}"

    def _choose(self, group: Group, options: Sequence[Cell]) -> Cell:
        best = max(options, key=lambda cell: cell.estimates.get(group.measure, Estimate(-1)).mean)
        if len(options) == 1:
            return best
        is_choice = sum(bool(option.runs) for option in options) > 1
        each = {f"vocabulary {cell.label('vocab_size')}": group.entry(cell) for cell in options}
        chosen = {_CHOSEN: best.label("vocab_size") if is_choice else None}
        self.choices.append({"task": group.name, **best.columns(self.axes), **each, **chosen})
        is_open = bool(best.runs) and any(cell.absent for cell in options if cell is not best)
        remarks = {_CHOSEN: is_choice, "other vocabulary incomplete": is_open}
        return dataclasses.replace(best, remarks=tuple(filter(remarks.get, remarks)))

    def rows(self) -> dict[Cell, Row]:
        """A row for each place, under its first cell, with a column for each task."""
        places = by_labels(self.cells, self.axes)
        rows = {place: cells[0].columns(self.axes) for place, cells in places.items()}
        for group in self.groups:
            is_known = group.published and not group.set_apart
            name = tasks.metric_title(group.measure.metric) if is_known else group.column
            for place, (cell,) in by_labels(group.cells, self.axes).items():
                rows[place][name] = group.entry(cell)
        return {places[place][0]: row for place, row in rows.items()}


def corpus_blocks(layout: str, cells: Sequence[Cell], scale: str) -> Iterator[Block]:
    axes, build = CORPUS_LAYOUTS[layout]

    def facet(members: list[Cell]) -> list[Block]:
        grid = _Grid(members, axes, scale == "full")
        return [*build(grid), table("vocabularies", grid.choices)]

    tuned = [cell for cell in cells if cell.task and cell.kind == "finetune"]
    return for_each_facet(tuned, ("task", *axes, "vocab_size"), facet)


def _table_2(grid: _Grid) -> Iterator[Block]:
    for group, whole in zip(grid.groups, grid.whole, strict=True):
        theirs = {
            name: {f"published {corpus}": Entry.printed(*pair) for corpus, pair in row.items()}
            for name, row in group.published.get("table_2", {}).items()
        }
        empty = {str(c.label("pretraining")): Entry(None, ("not planned",)) for c in group.cells}
        rows: list[Row] = []
        for (name,), alike in by_labels(whole.cells, ["architecture"]).items():
            counts = sorted(filter(None, (cell.record.parameters for cell in alike)))
            sizes = "\u2013".join(dict.fromkeys(map(short_count, counts[:1] + counts[-1:])))
            shown = (cell for cell in group.cells if cell.labels.get("architecture") == name)
            ours = {str(cell.label("pretraining")): group.entry(cell) for cell in shown}
            rows.append({"architecture": name, "parameters": sizes or None, **empty, **ours})
        # The table has no column for them, and a whole corpus may be of any size.
        sized = (cell for cell in whole.cells if cell.labels.get("words"))
        words = "; ".join(dict.fromkeys(" ".join(map(str, map(c.label, _SIZE))) for c in sized))
        words = words and f" Words of pre-training text: {words}."
        beside = [theirs.get(row["architecture"], {}) for row in rows]
        reference = [{"architecture": model, **row} for model, row in theirs.items()]
        values: dict[str, Any] = {"group": group, "words": words, "note": grid.note}
        yield table("genre", rows, **values).compared(beside, whole=reference)
        if any(cell.runs for cell in group.cells):
            draw = functools.partial(_draw_genre, group, grid.is_full_scale)
            yield document.figure("genre", draw, grid.warning, group.name, **values)


def _draw_genre(group: Group, with_published: bool) -> matplotlib.figure.Figure:
    measures = group.measures[::-1]
    figure, panels = plotting.panels(len(measures), 1, 1.9)
    for axes, measure in zip(panels, measures, strict=True):
        _draw_corpora(axes, group, measure, with_published and measure == group.measure)
    for axes in panels[1:]:
        axes.set_title("")
    return figure


def _draw_corpora(axes: Axes, group: Group, measure: Measure, with_published: bool) -> None:
    models = [name for (name,) in by_labels(group.cells, ["architecture"])]
    corpora = by_labels(group.cells, ["pretraining"])
    paper = group.published.get("table_2", {}) if with_published else {}
    for index, ((corpus,), cells) in enumerate(corpora.items()):
        shift, look = 0.7 * ((index + 0.5) / len(corpora) - 0.5), plotting.look(index)
        x, name = {model: at + shift for at, model in enumerate(models)}, cells[0].name(_SIZE[:1])
        ours = [(x[c.labels.get("architecture")], c.estimates.get(measure)) for c in cells]
        plotting.means(axes, name, ours, linestyle="none", **look)
        if known := [model for model in models if corpus in paper.get(model, ())]:
            theirs = [(x[model] + 0.12, Estimate(*paper[model][corpus])) for model in known]
            plotting.means(axes, f"{name}, published", theirs, **plotting.HOLLOW, **look)
    plotting.named_axis(axes, models)
    plotting.accuracy_axes(axes, group, measure)


def _figure_5(grid: _Grid) -> Iterator[Block]:
    if any(cell.runs and "words" in cell.labels for cell in grid.cells):
        name, sizes = "words of pre-training text", [c.labels.get("words") for c in grid.cells]
        panel = functools.partial(_draw_sizes, grid)
        draw = functools.partial(plotting.against, name, sizes, grid.groups, panel)
        yield document.figure("figure-5", draw, grid.warning, grid.groups[0].name, note=grid.note)
    rows = grid.rows()
    beside = [_published(grid, "figure_5", *_nominal(cell)) for cell in rows]
    points = (task["figure_5"].items() for task in PUBLISHED["tasks"].values())
    places = dict.fromkeys(
        (corpus, n) for by_corpus in points for corpus, sizes in by_corpus for n in sizes
    )
    reference = [
        {
            "pre-training": corpus,
            "words": short_count(int(n)),
            **_published(grid, "figure_5", corpus, n),
        }
        for corpus, n in places
    ]
    yield table("figure-5", rows.values(), note=grid.note).compared(beside, whole=reference)


def _nominal(cell: Cell) -> tuple[str, str]:
    """Its corpus, and the number of words that the paper would give."""
    corpus, words = str(cell.label("pretraining")), cell.labels.get("words", 0)
    whole = PUBLISHED["whole_corpora"].get(corpus)
    is_whole = whole and whole["least"] <= words <= whole["most"]
    return corpus, str(whole["words"] if is_whole else words)


def _draw_sizes(grid: _Grid, axes: Axes, group: Group, measure: Measure) -> None:
    lines = by_labels(group.cells, ["pretraining"])
    for index, (corpus,) in enumerate(by_labels(grid.cells, ["pretraining"])):
        if not (cells := lines.get((corpus,))):
            continue
        name, look = cells[0].name(["pretraining"]), plotting.look(index)
        line: dict[Any, Any] = {c.labels.get("words"): c.estimates.get(measure) for c in cells}
        # A condition with no corpus, and so no size at all, is a level line.
        if not any(line) and (level := line.get(None)):
            axes.axhline(level.mean, color=look["color"], linestyle="--", label=name)
        else:
            plotting.band(axes, name, {words: e for words, e in line.items() if words}, **look)
        theirs = group.published.get("figure_5", {}).get(corpus)
        if theirs and grid.is_full_scale and measure == group.measure:
            points = [(int(words), Estimate(*figure)) for words, figure in theirs.items()]
            plotting.means(axes, f"{corpus}, published", points, **plotting.HOLLOW, **look)


def _table_3(grid: _Grid) -> Iterator[Block]:
    rows = grid.rows()
    names = ("" if c.pretraining.control else "+".join(sorted(c.pretraining.corpora)) for c in rows)
    beside = [_published(grid, "table_3", name) for name in names]
    yield table("table-3", rows.values(), note=grid.note).compared(beside)


def _published(grid: _Grid, *path: str) -> Row:
    """A column for each of the paper's tasks, but never to stand beside other data."""
    row = {}
    replaced = {cell.task.name for cell in grid.cells if cell.task and cell.data_name}
    for name, task in PUBLISHED["tasks"].items():
        if name in replaced or not any(group.published for group in grid.groups):
            continue
        figure = functools.reduce(lambda tree, key: tree.get(key, {}), path, task)
        metric = tasks.metric_title(str(tasks.BUILT_IN[name].targeted_metric))
        row[f"published {metric}"] = Entry.printed(*figure)
    return row


CORPUS_LAYOUTS = {
    "genre": (_GENRE, _table_2),
    "corpus-size": (_SIZE, _figure_5),
    "concatenation": (_SIZE, _table_3),
}
