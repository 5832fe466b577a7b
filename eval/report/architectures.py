"""Mueller and Linzen's section 5: which dimension of T5 matters, and the user's scores for 5.3."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from structgen import files
from structgen.errors import InputError
from structgen.eval.report import document, plotting, statistics
from structgen.eval.report.cells import Cell, Measure
from structgen.eval.report.document import PUBLISHED, Block, Entry, Row, Table, table
from structgen.eval.report.groups import Group, basis, for_each_facet, gaps, task_groups
from structgen.eval.report.statistics import Estimate
from structgen.families.t5 import model_key

MAX_LINES = 10_000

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
_MODEL_HEADERS = ("model", "model name", "architecture", "checkpoint", "name")
_BLANKS = ("", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "none", "null")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}", re.ASCII)


class _Model(NamedTuple):
    name: str
    component: str
    parameters: int
    accuracy: Estimate


def blocks(cells: Sequence[Cell], downstream: pd.DataFrame | None) -> Iterator[Block]:
    models = [c for c in cells if c.task and c.kind == "finetune" and not c.pretraining.control]
    return for_each_facet(models, ("architecture", "task"), lambda own: _blocks(own, downstream))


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
        _Model(str(c.label("architecture")), c.labels.get("component", "size"), size, found)
        for c in group.cells
        if (size := c.record.parameters) and (found := c.estimates.get(measure))
    ]
    kept = (model for model in models if not components or model.component in components)
    return sorted(kept, key=lambda model: model.parameters)


def _fitted(found: Estimate | None, models: Sequence[_Model], planned: int) -> Entry:
    marks = (f"{len(models)} of {planned} models",) * (len(models) < planned)
    marks += tuple(dict.fromkeys(mark for model in models for mark in model.accuracy.marks))
    return Entry(found, marks + ("undefined",) * (found is None), ".2f")


def _correlation(x: Sequence[float], models: Sequence[_Model], group: Group) -> Row:
    rho, p = statistics.spearman(x, [model.accuracy.mean for model in models]) or (None, None)
    found = _fitted(None if rho is None else Estimate(rho), models, len(group.cells))
    return {"models": len(models), "Spearman correlation": found, "p": document.p_value(p)}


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
    return table("correlations", rows).compared(beside, keys=2)


def _slopes(groups: Sequence[Group]) -> Table:
    planned = {cell.labels.get("component") for group in groups for cell in group.cells}
    present = [name for name in _COMPONENTS if name in planned]
    rows: list[Row] = [
        {"dimension": _COMPONENTS[name], **dict(pair for g in groups for pair in _slope(g, name))}
        for name in present
    ]
    theirs = PUBLISHED["slopes"] if any(group.published for group in groups) else {}
    beside = [{"published slope": Entry.printed(*theirs.get(name, ()))} for name in present]
    return table("slopes", rows).compared(beside)


def _slope(group: Group, component: str) -> Iterator[tuple[str, Entry]]:
    models = _models(group, group.sequence, "base", *_COMPONENTS)
    counts, scores = [m.parameters / 1e8 for m in models], [m.accuracy.mean for m in models]
    used = [at for at, model in enumerate(models) if model.component in ("base", component)]
    planned = sum(cell.labels.get("component") in ("base", component) for cell in group.cells)
    rescaled = counts and np.interp(counts, (counts[0], counts[-1]), (min(scores), max(scores)))
    for name, x in {"rescaled": list(rescaled), "per 100M": counts}.items():
        found = statistics.slope([x[at] for at in used], [scores[at] for at in used])
        yield f"{group.name}, {name}", _fitted(found, [models[at] for at in used], planned)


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


def read_downstream(path: files.PathLike) -> pd.DataFrame:
    """A user's scores, indexed by `model_key`, with NaN where a model has none."""
    first, header, rows = _read_fields(path)
    _check_commas(path, [(line, _bare(text)) for line, row in rows.items() for text in row])
    texts, columns = pd.DataFrame.from_dict(rows, orient="index"), dict[str, dict[int, float]]()
    for at, column in texts.items():
        name = header[at]
        if at != _model_column(header) and name and any(map(_NUMBER.fullmatch, map(_bare, column))):
            if name.lower() in map(str.lower, columns):
                raise InputError(f"{path}:{first}: two columns are named {name!r}. Rename one.")
            columns[name] = dict(_read_numbers(path, name, column))
    if not columns:
        raise InputError(f"{path}:{first}: no column under this header holds numbers. Add scores.")
    scores, lines = pd.DataFrame(columns).sort_index(), dict[str, int]()
    for line, name in texts[_model_column(header)][scores.index].items():
        place = f"{path}:{line}"
        if not name:
            raise InputError(f"{place}: has scores but no model. Name it, or delete the row.")
        first = lines.setdefault(model_key(name), line)
        if not scores.loc[line].equals(scores.loc[first]):
            raise InputError(f"{place}: {name!r} has other scores on line {first}. Keep one row.")
    return scores.loc[list(lines.values())].set_axis(list(lines))


def _read_fields(path: files.PathLike) -> tuple[int, list[str], dict[int, list[str]]]:
    """The header's line, the header, and the rows by line. pandas' reader keeps no line numbers."""
    lines = [f"{line}\n" for _, line in itertools.islice(files.read_lines(path), MAX_LINES + 1)]
    if len(lines) > MAX_LINES:
        raise InputError(f"{path}: has over {MAX_LINES:,} lines. Give one row for each model.")
    for separator in ",;\t|":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            read = [(reader.line_num, [" ".join(text.split()) for text in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}. Save it as CSV.") from None
        rows = {n: row for n, row in read if sum(map(bool, row)) > 1}  # Not blanks, nor notes.
        if first := next((n for n, row in rows.items() if _model_column(row) is not None), None):
            break
    else:
        raise InputError(
            f"{path}: has no header with a column named model and a column of scores."
            " Start it like this: model,SuperGLUE,SQuAD,perplexity"
        )
    header = rows[first]
    width = max(index for index, name in enumerate(header, 1) if name)
    rows = {n: row for n, row in rows.items() if n > first and row != header and row[0][:1] != "#"}
    for line, row in rows.items():
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"{path}:{line}: has {len(row)} fields, and the header has {width}."
                " Give each column a field, and quote any that holds the separator."
            )
    return first, header, {line: row[:width] for line, row in rows.items()}


def _model_column(header: Sequence[str]) -> int | None:
    names = [re.sub(r"[\W_]+", " ", name.lower()).strip() for name in header]
    return next((names.index(name) for name in _MODEL_HEADERS if name in names), None)


def _bare(text: str) -> str:
    return text.lower().replace("\u2212", "-").lstrip("'").removesuffix("%").strip()


def _check_commas(path: files.PathLike, texts: Sequence[tuple[int, str]]) -> None:
    """A comma marks decimals if it cannot mark thousands somewhere, and no number has a point."""
    numbers = [(line, text) for line, text in texts if _NUMBER.fullmatch(text)]
    with_comma = [(line, text) for line, text in numbers if "," in text]
    unsure = all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in with_comma)
    if with_comma and (unsure or any("." in text for _, text in numbers)):
        raise InputError(
            f"{path}:{with_comma[0][0]}: the comma in {with_comma[0][1]!r} may mark decimals or"
            " thousands. Write every number with a decimal point and no other mark."
        )


def _read_numbers(path: files.PathLike, name: str, texts: pd.Series) -> Iterator[tuple[int, float]]:
    filled = texts[~texts.map(_bare).isin(_BLANKS)]
    for line, text in filled.items():
        place = f"{path}:{line}"
        if not _NUMBER.fullmatch(_bare(text)):
            raise InputError(f"{place}: {name} is {text!r}. Give a number, or leave it empty.")
        if text.endswith("%") != filled.iloc[0].endswith("%"):
            raise InputError(f"{place}: {name} mixes percentages and plain numbers. Use one.")
        yield line, float(_bare(text).replace(",", "."))
