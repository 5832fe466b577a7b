"""Mueller and Linzen's section 5 and appendices B and C: which dimension of T5 matters."""

import functools
import re
from collections.abc import Iterator, Sequence

import pandas as pd

from structgen.eval.report import controls, grids, naming, published, statistics
from structgen.eval.report.architecture_figures import (
    COMPONENTS,
    Point,
    draw_sizes,
    draw_sweeps,
    model_points,
)
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Entry, Figure, Row, Table, Value
from structgen.eval.report.downstream import model_key
from structgen.eval.report.naming import SEQUENCE
from structgen.eval.report.statistics import Estimate

_SWEEPS = {
    "4": ("depth against width", ("nl", "dm", "ff")),
    "6": ("encoder against decoder depth", ("el", "dl")),
    "7": ("every dimension", tuple(COMPONENTS)),
}


def blocks(cells: Sequence[Cell], downstream: pd.DataFrame | None) -> Iterator[Block]:
    models = [cell for cell in cells if cell.task and not controls.is_control(cell)]
    build = functools.partial(_blocks, downstream=downstream)
    return grids.for_each_facet(models, ("architecture", "task"), build)


def _blocks(cells: list[Cell], downstream: pd.DataFrame | None) -> Iterator[Block]:
    note, gaps = f"{naming.basis(cells)} Any bars are standard deviations.", naming.gaps(cells)
    if any(cell.runs for cell in cells):
        caption = f"Every model, coloured by the dimension in which it differs from base. {note}"
        title = "Figure 3: generalization against parameter count"
        yield Figure("figure-3", title, caption, lambda: draw_sizes(cells), gaps)
    yield _size_correlations(cells)
    for number, (title, components) in _SWEEPS.items():
        if any(cell.runs and cell.labels.get("component") in components for cell in cells):
            draw = functools.partial(draw_sweeps, cells, components)
            caption = f"Sequence accuracy on gen, as one dimension of base is changed. {note}"
            yield Figure(f"figure-{number}", f"Figure {number}: {title}", caption, draw, gaps)
    yield _slopes(cells)
    if downstream is None:
        yield "Section 5.3 is missing. It needs downstream scores: give --downstream FILE."
    else:
        yield _downstream(grids.by_task(cells).get("question", []), downstream)


def _correlation(x: Sequence[float], points: Sequence[Point], planned: int) -> Row:
    trend = statistics.spearman(x, [point.accuracy.mean for point in points])
    marks = (f"{len(points)} of {planned} models",) if len(points) < planned else ()
    return {
        "models": len(points),
        "Spearman correlation": Entry(
            trend and Estimate(trend.value), marks + (() if trend else ("undefined",)), ".2f"
        ),
        "p": naming.p_value(trend and trend.p),
    }


def _size_correlations(cells: Sequence[Cell]) -> Table:
    rows: list[Row] = []
    for task, found in grids.by_task(cells).items():
        for metric in (SEQUENCE, naming.targeted(task)):
            points = model_points(found, metric)
            theirs, p = published.SIZE_CORRELATIONS[task, metric]
            ours = _correlation([point.parameters for point in points], points, len(found))
            head = {"task": naming.TASK_NAMES[task], "metric": naming.metric_name(metric)}
            rows.append({**head, **ours, "published correlation": theirs, "published p": p})
    caption = (
        "Each model counts once, with its mean over seeds. The two-sided p is from Student's t, and"
        " is rough for few models. A correlation needs three models, and accuracies that differ."
    )
    source = f"{published.PAPER}, section 5.2."
    return Table("correlations", "Correlation with parameter count", caption, rows, 2, source)


def _slopes(cells: Sequence[Cell]) -> Table:
    present = {cell.labels.get("component") for cell in cells}
    rows: list[Row] = []
    for component in (name for name in COMPONENTS if name in present):
        row: dict[str, Value] = {"dimension": COMPONENTS[component]}
        for task, found in grids.by_task(cells).items():
            row |= _slope(task, found, component)
        rows.append(row | {"published slope": published.SLOPES.get(component)})
    caption = (
        "Least squares of sequence accuracy on parameter count, over base and its variants in one"
        " dimension, with a 95% interval from the residuals. For the rescaled slope, the counts of"
        " base and all its variants are stretched to the range of their accuracies, once for all"
        " dimensions. The paper rescales too, but does not say over which models."
    )
    source = f"{published.PAPER}, section 5.2, which names no task for its slopes."
    return Table("slopes", "Slope for each dimension", caption, rows, 1, source)


def _slope(task: str, cells: Sequence[Cell], component: str) -> dict[str, Entry]:
    family = [p for p in model_points(cells, SEQUENCE) if p.component in ("base", *COMPONENTS)]
    counts, scores = [p.parameters / 1e8 for p in family], [p.accuracy.mean for p in family]
    used = [at for at, point in enumerate(family) if point.component in ("base", component)]
    planned = sum(cell.labels.get("component") in ("base", component) for cell in cells)
    marks = (f"{len(used)} of {planned} models",) if len(used) < planned else ()
    scales = {"rescaled": statistics.rescaled(counts, scores) if family else [], "per 100M": counts}
    entries = {}
    for name, x in scales.items():
        found = statistics.slope([x[at] for at in used], [scores[at] for at in used])
        entries[f"{task}, {name}"] = Entry(found, marks + (() if found else ("undefined",)), ".2f")
    return entries


def _downstream(cells: Sequence[Cell], table: pd.DataFrame) -> Table:
    points = model_points(cells, naming.targeted("question"))
    rows: list[Row] = []
    for column, given in table.items():
        name, scores = _oriented(str(column), given.dropna())
        paired = [point for point in points if model_key(point.name) in scores.index]
        ours = _correlation([scores[model_key(p.name)] for p in paired], paired, len(cells))
        theirs, p = published.DOWNSTREAM_CORRELATIONS.get(_benchmark(name), (None, None))
        rows.append({"score": name, **ours, "published correlation": theirs, "published p": p})
    known = {model_key(str(cell.labels.get("architecture"))) for cell in cells}
    caption = (
        "Main auxiliary accuracy on gen against the scores in the given table. A perplexity or loss"
        " is negated, unless it is negative already."
    )
    if unknown := [name for name in table.index if name not in known]:
        caption += f" Rows that match no model here are left out: {', '.join(unknown)}."
    title = "Correlation with downstream scores"
    return Table("downstream", title, caption, rows, 1, f"{published.PAPER}, section 5.3.")


def _oriented(name: str, scores: pd.Series) -> tuple[str, pd.Series]:
    """So that higher is better."""
    is_cost = re.search(r"perplexity|(?<![a-z])(ppl|loss)(?![a-z])", name.lower())
    is_plain = "neg" not in name.lower() and (scores > 0).all()
    return (f"negative {name}", -scores) if is_cost and is_plain else (name, scores)


def _benchmark(name: str) -> str:
    letters = (
        re.sub("[^a-z]", "", name.lower())
        .replace("ppl", "perplexity")
        .replace("sglue", "superglue")
    )
    return next((known for known in published.DOWNSTREAM_CORRELATIONS if known in letters), "")
