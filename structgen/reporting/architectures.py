"""Mueller and Linzen's section 5: which dimension of T5 matters, and the user's scores for 5.3."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes

from structgen.families.t5 import model_key
from structgen.reporting import document, plotting, statistics
from structgen.reporting.cells import Cell, Measure
from structgen.reporting.document import PUBLISHED, Block, Entry, Row, Table, table
from structgen.reporting.grouping import task_groups
from structgen.reporting.groups import Group, basis, confounds, for_each_facet, gaps
from structgen.reporting.statistics import Estimate

if TYPE_CHECKING:
    import pandas as pd

_COMPONENTS = {
    "nl": "layers (NL)",
    "dm": "model width (DM)",
    "ff": "feed-forward width (FF)",
    "el": "encoder layers (EL)",
    "dl": "decoder layers (DL)",
    "kv": "key/value size (KV)",
    "nh": "heads (NH)",
}
_SERIES = _COMPONENTS | {"size": "other sizes", "base": "base"}
_SWEEPS = {
    "4": ("depth against width", ("nl", "dm", "ff")),
    "6": ("encoder against decoder depth", ("el", "dl")),
    "7": ("every dimension", tuple(_COMPONENTS)),
}


class _Model(NamedTuple):
    name: str
    component: str
    parameters: int
    accuracy: Estimate


def blocks(cells: Sequence[Cell], downstream: pd.DataFrame | None) -> Iterator[Block]:
    models = [c for c in cells if c.task and c.kind == "finetune" and not c.pretraining.control]
    return for_each_facet(
        models, ("architecture", "task"), lambda facet: _blocks(facet, downstream)
    )


def _blocks(cells: list[Cell], downstream: pd.DataFrame | None) -> Iterator[Block]:
    groups, sizes = task_groups(cells), [cell.record.parameters for cell in cells]
    figure = functools.partial(document.figure, warning=gaps(cells), basis=basis(groups))
    if any(cell.runs for cell in cells):
        draw = functools.partial(plotting.against, "parameters", sizes, groups, _draw_models)
        yield figure("sizes", draw, leads=groups[0].name)
    yield _size_correlations(groups)
    for number, (subject, components) in _SWEEPS.items():
        if any(cell.runs and cell.labels.get("component") in components for cell in cells):
            draw = functools.partial(_draw_sweeps, groups, components)
            yield figure("sweeps", draw, number=number, subject=subject)
    yield _slopes(groups)
    if downstream is None:
        yield "Section 5.3 is missing. It needs downstream scores: give --downstream FILE."
    else:
        # The paper correlates the accuracy on one of its tasks.
        group = max(groups, key=lambda group: "downstream" in group.published)
        yield _downstream(group, downstream)


def _models(group: Group, measure: Measure, *components: str) -> list[_Model]:
    """From the smallest. With `components`, only those that vary one of them."""
    models = [
        _Model(str(c.label("architecture")), c.labels.get("component", "size"), size, accuracy)
        for c in group.cells
        if (size := c.record.parameters) and (accuracy := c.estimates.get(measure))
    ]
    kept = (model for model in models if not components or model.component in components)
    return sorted(kept, key=lambda model: model.parameters)


def _fitted(fit: Estimate | None, models: Sequence[_Model], planned: int) -> Entry:
    marks = [f"{len(models)} of {planned} models"] if len(models) < planned else []
    marks += dict.fromkeys(mark for model in models for mark in model.accuracy.marks)
    if fit is None:
        marks.append("undefined")
    return Entry(fit, tuple(marks), ".2f")


def _correlation(x: Sequence[float], models: Sequence[_Model], group: Group) -> Row:
    rho, p = statistics.spearman(x, [model.accuracy.mean for model in models]) or (None, None)
    correlation = _fitted(None if rho is None else Estimate(rho), models, len(group.cells))
    return {"models": len(models), "Spearman correlation": correlation, "p": document.p_value(p)}


def _published_correlation(pair: Sequence[Any] | None) -> Row:
    return {"published correlation": Entry.printed(pair[0]), "published p": pair[1]} if pair else {}


def _size_correlations(groups: Sequence[Group]) -> Table:
    rows, beside = list[Row](), list[Row]()
    for group in groups:
        for measure in group.measures:
            models, theirs = _models(group, measure), group.published.get("size_correlations", {})
            ours = _correlation([model.parameters for model in models], models, group)
            rows.append({"task": group.title, "metric": measure.title, **ours})
            beside.append(_published_correlation(theirs.get(measure.metric)))
    return table("correlations", rows, confounds=confounds(groups)).compared(beside, keys=2)


def _slopes(groups: Sequence[Group]) -> Table:
    planned = {cell.labels.get("component") for group in groups for cell in group.cells}
    present = [name for name in _COMPONENTS if name in planned]
    rows: list[Row] = [
        {"dimension": _COMPONENTS[name], **dict(pair for g in groups for pair in _slope(g, name))}
        for name in present
    ]
    theirs = PUBLISHED["slopes"] if any(group.published for group in groups) else {}
    beside = [{"published slope": Entry.printed(*theirs.get(name, ()))} for name in present]
    return table("slopes", rows, confounds=confounds(groups)).compared(beside)


def _slope(group: Group, component: str) -> Iterator[tuple[str, Entry]]:
    models = _models(group, group.sequence, "base", *_COMPONENTS)
    counts, scores = [m.parameters / 1e8 for m in models], [m.accuracy.mean for m in models]
    used = [at for at, model in enumerate(models) if model.component in ("base", component)]
    planned = sum(cell.labels.get("component") in ("base", component) for cell in group.cells)
    rescaled = counts and np.interp(counts, (counts[0], counts[-1]), (min(scores), max(scores)))
    for name, x in {"rescaled": list(rescaled), "per 100M": counts}.items():
        slope = statistics.slope([x[at] for at in used], [scores[at] for at in used])
        yield f"{group.name}, {name}", _fitted(slope, [models[at] for at in used], planned)


def _downstream(group: Group, downstream: pd.DataFrame) -> Table:
    rows, beside = list[Row](), list[Row]()
    for column, given in downstream.items():
        name, lower, scores = column, column.lower(), given.dropna()
        is_cost = re.search(r"perplexity|(?<![a-z])(ppl|loss)(?![a-z])", lower)
        if is_cost and "neg" not in lower and (scores > 0).all():
            name, scores = f"negative {name}", -scores
        models = [m for m in _models(group, group.measure) if model_key(m.name) in scores.index]
        ours = _correlation([scores[model_key(model.name)] for model in models], models, group)
        rows.append({"score": name, **ours})
        word, theirs = re.sub("[^a-z]", "", lower), group.published.get("downstream", {})
        beside.append(_published_correlation(next((theirs[k] for k in theirs if k in word), None)))
    known = {model_key(str(cell.label("architecture"))) for cell in group.cells}
    unknown = ", ".join(name for name in downstream.index if name not in known)
    unknown = unknown and f" Rows that match no model here are left out: {unknown}."
    return table("downstream", rows, group=group, unknown=unknown).compared(beside)


def _look(component: str) -> dict[str, Any]:
    if component == "base":
        return {"color": "black", "marker": "*", "markersize": 9, "zorder": 4}
    if component in _COMPONENTS:
        return plotting.look(list(_COMPONENTS).index(component))
    return {"color": "black", "marker": "x"}


def _plot(axes: Axes, models: Sequence[_Model], component: str, line: str = "none") -> None:
    if any(model.component == component for model in models):
        points = [(model.parameters, model.accuracy) for model in models]
        plotting.means(axes, _SERIES[component], points, linestyle=line, **_look(component))


def _draw_models(axes: Axes, group: Group, measure: Measure) -> None:
    for component in _SERIES:
        _plot(axes, _models(group, measure, component), component)


def _draw_sweeps(groups: Sequence[Group], components: Sequence[str]) -> matplotlib.figure.Figure:
    figure, panels = plotting.panels(len(groups), 1, 2.2, sharex=True)
    for axes, group in zip(panels, groups, strict=True):
        for component in components:
            _plot(axes, _models(group, group.sequence, "base", component), component, "-")
        _plot(axes, _models(group, group.sequence, "base"), "base")
        plotting.accuracy_axes(axes, group, group.sequence)
        if len(components) < len(_COMPONENTS):
            names = [
                (name.rpartition("-")[2].upper(), size, accuracy.mean, _look(component)["color"])
                for name, component, size, accuracy in _models(group, group.sequence, *components)
            ]
            plotting.name_points(axes, names)
    axes.set_xlabel("parameters")
    axes.xaxis.set_major_formatter(lambda value, _: document.short_count(value))
    return figure
