"""What every task gets: its scores, and what each condition's outputs are."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from structgen import tasks
from structgen.reporting import main_tables, plotting, trends
from structgen.reporting.cells import SEQUENCE, Measure
from structgen.reporting.document import NOTES, Block, Head, Table, table
from structgen.reporting.groups import Group, factors
from structgen.tasks import Deleted, Fronted, OutputClass

_DEV = Measure("dev", "", SEQUENCE)
_OF_RULES = (*tasks.CLASSES, *tasks.OUTPUT_METRICS, *tasks.AUXILIARY_METRICS)
_OTHER = "#c4c9cf"
# For each metric, its name in the legend and its colour. A rule's word alone is paler.
_WHOLE_BARS = {
    OutputClass.HIERARCHICAL.metric: ("hierarchical rule", plotting.COLOURS[0]),
    OutputClass.LINEAR.metric: ("linear rule", plotting.COLOURS[1]),
    OutputClass.COPY.metric: ("copy", plotting.COLOURS[2]),
    OutputClass.CUT_SHORT.metric: ("cut short", plotting.COLOURS[6]),
    OutputClass.OTHER.metric: ("other", _OTHER),
}
_WORD_BARS = {
    "hierarchical": ("hierarchical rule's word", "#9ccbe8"),
    "linear": ("linear rule's word", "#f3c19a"),
    "other": ("other", _OTHER),
}
_LABELLED = 0.12  # The least share that has room for its number.

_Outline = list[tuple[float, float]]


def accuracies(group: Group, *, drawn: bool) -> Iterator[Block]:
    yield main_tables.of_task(group)
    yield from group.caveats
    yield main_tables.of_categories(group)
    if drawn:
        yield from trends.each_seed(group)
    yield _further_scores(group)


def rules(group: Group) -> Iterator[Block]:
    if not group.classes:
        return
    meaning = group.wording.get("openings", NOTES["openings"])
    yield from trends.by_cell("rules", group, _draw_rules, meaning=meaning)
    whole = {kind.metric: Head(str(kind), "whole output") for kind in OutputClass}
    word = {name: Head(name, "one word") for name in tasks.CLASSES}
    yield _shares("rules", group, whole | word, meaning=meaning)
    fronted = {kind.metric: Head(str(kind), "fronted") for kind in Fronted}
    deleted = {kind.metric: Head(str(kind), "deleted") for kind in Deleted}
    yield _shares("auxiliaries", group, fronted | deleted)


def _further_scores(group: Group) -> Table:
    """What neither the main table nor those of the rules have."""
    several = len({cell.labels.get("architecture") for cell in group.cells}) > 1
    scored = (m for cell in group.cells for m in cell.estimates if m.split == group.measure.split)
    further = [m for m in scored if m != group.measure and m.metric not in _OF_RULES]
    dev = group.scored([_DEV] if group.measure.test.split == "test" else [])
    names, rows = factors(group.cells), []
    for cell in group.cells:
        sizes = {
            "layers in all": None if "layers" in names else cell.layers or None,
            "model width": cell.record.architecture.get("model_dim"),
            "parameters": cell.record.parameters,
        }
        scores = {measure.title: cell.entry(measure) for measure in (*further, *dev)}
        rows.append({**cell.columns(names), **(sizes if several else {}), **scores})
    return table("further", rows if several or further or dev else [], group=group)


def _shares(key: str, group: Group, heads: Mapping[str, Head], **words: str) -> Table:
    measures = group.scored(group.measure._replace(metric=metric) for metric in heads)
    columns = {tasks.metric_title(measure.metric): measure for measure in measures}
    names = factors(group.cells)
    rows = [
        cell.columns(names) | {name: cell.entry(measure) for name, measure in columns.items()}
        for cell in group.cells
    ]
    size = main_tables.sample_size(group.cells)
    built = table(key, rows if columns else [], group=group, size=size, **words)
    return dataclasses.replace(built, heads={n: heads[m.metric] for n, m in columns.items()})


def _draw_rules(group: Group, names: list[str]) -> matplotlib.figure.Figure:
    figure, (whole, word) = plotting.rows(names, 2)
    split = group.measure.split
    if group.scored([group.measure._replace(metric=OutputClass.COPY.metric)]):
        _draw_bars(whole, group, _WHOLE_BARS, f"whole outputs on {split}", ink="white")
    else:
        trends.seeds_in_rows(whole, group, group.sequence)
    _draw_bars(word, group, _WORD_BARS, "the one word at which the rules part", ink="black")
    return figure


def _draw_bars(
    axes: Axes, group: Group, looks: Mapping[str, tuple[str, str]], title: str, ink: str
) -> None:
    """Each bar is a seed, so that a split shows."""
    measures = [group.measure._replace(metric=metric) for metric in looks]
    outlines = collections.defaultdict[tuple[str, str], list[_Outline]](list)
    for row, cell in enumerate(group.cells):
        if not all(measure in cell.estimates for measure in measures):
            continue
        shares = np.array([cell.estimates[measure].units for measure in measures])
        count, rights = shares.shape[1], shares.cumsum(axis=0)
        places, half = row + 0.8 * ((np.arange(count) + 0.5) / count - 0.5), 0.35 / count
        for (name, colour), widths, ends in zip(looks.values(), shares, rights, strict=True):
            outlines[name, colour] += [
                [(left, y - half), (right, y - half), (right, y + half), (left, y + half)]
                for left, right, y in zip(ends - widths, ends, places, strict=True)
            ]
            if count == 1 and widths[0] >= _LABELLED:
                middle, shade = ends[0] - widths[0] / 2, "black" if colour == _OTHER else ink
                axes.text(middle, row, f"{widths[0]:.2f}", color=shade, ha="center", va="center")
    # `barh` would make an artist of each, and a large grid has thousands.
    for (name, colour), bars in outlines.items():
        axes.add_collection(PolyCollection(bars, facecolor=colour, linewidth=0, label=name))
    axes.set(xlim=(0, 1), xticks=(0, 0.5, 1), title=plotting.wrapped(title, 40))
