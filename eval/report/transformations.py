"""What every task gets: accuracies, the rule followed, curves, constructions and sample errors."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from structgen import files, tasks
from structgen.errors import InputError
from structgen.eval.report import document, plotting
from structgen.eval.report.cells import MEASURE, Cell, Measure, group_by, over_seeds, per_run
from structgen.eval.report.document import NOTES, Block, Entry, Figure, Row, counted, table
from structgen.eval.report.groups import Group, factors, gaps, marked, needed
from structgen.eval.results import Run

CELLS_PER_FIGURE = 24
ERRORS_PER_CELL = 2
LEARNED = 0.9  # Test accuracy.

_DEV, _TEST = (Measure(split, "", "sequence_accuracy") for split in ("dev", "test"))
_CLASS_COLOURS = dict(zip(tasks.CLASSES, (*plotting.COLOURS[:2], "#c4c9cf"), strict=True))
_Draw = Callable[[Group, list[str]], matplotlib.figure.Figure]


def accuracies(group: Group, *, drawn: bool) -> Iterator[Block]:
    names = factors(group.cells)
    several = len({cell.labels.get("architecture") for cell in group.cells}) > 1
    dev = [_DEV] if any(_DEV in cell.estimates for cell in group.cells) else []
    rows = [
        {
            **cell.columns(names),
            "layers in all": cell.layers or None if several else None,
            "model width": cell.record.architecture.get("model_dim") if several else None,
            "parameters": cell.record.parameters if several else None,
            "based on": cell.based_on,
            **{measure.title: cell.entry(measure) for measure in (_TEST, *group.measures, *dev)},
        }
        for cell in group.cells
    ]
    remarks = ""
    if chance := group.published.get("chance"):
        remarks += NOTES["chance"].format(chance)
    if low := sum(e.mean < LEARNED for cell in group.cells if (e := cell.estimates.get(_TEST))):
        remarks += NOTES["unlearned"].format(LEARNED, counted(low, "cell"))
    yield table("accuracies", rows, group=group, remarks=remarks)
    if not drawn:
        return
    dots = NOTES["dots"] * any(cell.over for cell in group.cells)
    yield from _figures("accuracies", group, _draw_accuracies, dots)
    if any(len({cell.layers for cell in line}) > 1 for line in _depth_lines(group).values()):
        depths = [cell.layers for cell in group.cells]
        draw = functools.partial(plotting.against, "layers in all", depths, [group], _draw_depth)
        yield document.figure("depth", draw, gaps(group.cells), group=group)


def rules(group: Group) -> Iterator[Block]:
    classes = {name: group.measure._replace(metric=name) for name in tasks.CLASSES}
    if any(classes["linear"] in cell.estimates for cell in group.cells):
        meaning, names = group.published.get("rules", NOTES["rules"]), factors(group.cells)
        caption = f"Shares of {group.measure.split} outputs. {meaning} {group.basis}"
        yield from _figures("rules", group, _draw_rules, caption)
        rows = [c.columns(names) | {n: c.entry(m) for n, m in classes.items()} for c in group.cells]
        yield table("rules", rows, group=group, caption=caption)


def curves(group: Group) -> Iterator[Block]:
    if any(cell.rows["step"].nunique() > 1 for cell in group.cells):
        yield from _figures("curves", group.only(c for c in group.cells if c.runs), _draw_curves)


def outputs(group: Group) -> Iterator[Block]:
    """What needs the sentences themselves: accuracy by construction, and sample errors."""
    split, cells, names = group.measure.split, group.cells, factors(group.cells)
    errors, problems, sliced = list[Row](), list[InputError](), list[Any]()
    read = {}  # By fingerprint: most runs share theirs.
    for cell in (c for c in cells if c.kind == "finetune" and group.sequence in c.estimates):
        try:
            if (fingerprint := cell.record.data[split]["fingerprint"]) not in read:
                read[fingerprint] = _read_split(cell, group)
            examples, members = read[fingerprint]
            own = list(_by_construction(cell, split, members))
            errors += [{**cell.columns(names), **row} for row in _errors(cell, split, examples)]
            sliced += own
        except InputError as error:
            problems.append(error)
    if problems:
        yield f"{group.heading}: not shown for {counted(len(problems), 'cell')}. {problems[0]}"
    if sliced:
        scores = per_run(pd.DataFrame(sliced, columns=["run", "step", *MEASURE, "value"]), cells)
        shares = [
            cell.columns(names) | {name: Entry(e, cell.marks) for (name,), e in found.items()}
            for cell, found in over_seeds(scores, cells, ["slice"]).items()
            if found
        ]
        how = group.published.get("constructions", "by construction")
        yield table("constructions", shares, group=group, how=how)
    yield table("errors", errors, group=group, count=ERRORS_PER_CELL)


def _read_split(cell: Cell, group: Group) -> tuple[list[tasks.Example], dict[str, np.ndarray]]:
    """The examples, and for each feature of a construction, which of them have it."""
    assert cell.task
    path = cell.runs[0].folder / "predictions" / f"{group.measure.split}.jsonl"
    examples = tasks.read_examples(path)
    features = [(cell.task.construction(example) or "").split(", ") for example in examples]
    found = sorted({name for own in features for name in own if name})
    order = [name for name in (*group.published.get("features", ()), *found) if name in found]
    return examples, {name: np.array([name in own for own in features]) for name in order}


def _lines(run: Run, name: str, count: int) -> list[bytes]:
    """Read in one piece, as a full grid has millions."""
    path = run.folder / "predictions" / name
    with files.open_bytes(path) as stream:
        lines = stream.read().splitlines()
    if len(lines) != count:
        raise InputError(f"{path}: has {len(lines):,} lines for {count:,} sentences.")
    return lines


def _by_construction(cell: Cell, split: str, members: dict[str, np.ndarray]) -> Iterator[Any]:
    """Rows like the long table's, with a slice for each feature."""
    if members and Measure(split, "", "linear") in cell.estimates:
        for run, step in itertools.product(cell.runs, cell.steps):
            classes = _lines(run, f"{split}-{step}.classes.txt", len(next(iter(members.values()))))
            right = np.array(classes, dtype=object) == b"hierarchical"
            for name, mask in members.items():
                yield run.name, step, split, name, "hierarchical", right[mask].mean()


def _errors(cell: Cell, split: str, examples: Sequence[tasks.Example]) -> Iterator[Row]:
    lines = _lines(cell.runs[0], f"{split}-{cell.steps[-1]}.txt", len(examples))
    pairs = zip(examples, (line.decode(errors="replace") for line in lines), strict=True)
    wrong = ((e, text) for e, text in pairs if tasks.normalize(text) != tasks.normalize(e.target))
    for example, output in itertools.islice(wrong, ERRORS_PER_CELL):
        yield {
            "input": example.source,
            "target": example.target,
            "output": output[:120] + "\u2026" * (len(output) > 120) or "(empty)",
            "rule": cell.task.classify(example, output) if cell.task else None,
        }


def _figures(key: str, group: Group, draw: _Draw, caption: str = "") -> Iterator[Figure]:
    """The group in parts that each fit a page."""
    count = math.ceil(len(group.cells) / CELLS_PER_FIGURE)
    size, labels = math.ceil(len(group.cells) / count), needed(group.cells)
    for at in range(count):
        own = group.only(group.cells[at * size : (at + 1) * size])
        part, place = (f"-{at + 1}", f" ({at + 1} of {count})") if count > 1 else ("", "")
        if any(cell.runs for cell in own.cells):
            drawing = functools.partial(draw, own, [c.name(labels, marked=True) for c in own.cells])
            yield document.figure(
                key,
                drawing,
                marked(own.cells),
                group=group,
                part=part,
                place=place,
                caption=caption,
            )


def _draw_accuracies(group: Group, names: list[str]) -> matplotlib.figure.Figure:
    measures, blue = (_TEST, *group.measures), plotting.COLOURS[0]
    figure, panels = plotting.rows(names, len(measures))
    for axes, measure in zip(panels, measures, strict=True):
        for row, found in enumerate(cell.estimates.get(measure) for cell in group.cells):
            if found and found.interval:
                axes.plot(found.interval, (row, row), color=blue)
                axes.plot(found.units, [row + 0.25] * len(found.units), ".", c=plotting.GREY, ms=3)
            if found:
                axes.plot(found.mean, row, "o", color=blue)
        axes.set(xlim=plotting.SHARE_LIMITS, xticks=(0, 0.5, 1), xlabel="accuracy")
        axes.set_title(plotting.wrapped(measure.title.removesuffix(" accuracy"), 26))
        axes.grid(axis="y")
        plotting.chance(axes, group, measure, vertical=True)
    return figure


def _depth_lines(group: Group) -> dict[str, list[Cell]]:
    """The cells of one family that differ in architecture alone, from the shallowest."""
    others = [name for name in factors(group.cells) if name != "architecture"] or ["pretraining"]
    cells = sorted((cell for cell in group.cells if cell.runs), key=lambda cell: cell.layers)
    family = {cell: f"{cell.record.architecture['family']}, " for cell in cells}
    several = len(set(family.values())) > 1
    return group_by(cells, lambda cell: family[cell] * several + cell.name(others))


def _draw_depth(axes: Axes, group: Group, measure: Measure) -> None:
    for index, (name, cells) in enumerate(_depth_lines(group).items()):
        points = [(cell.layers, cell.estimates.get(measure)) for cell in cells]
        line = "-" if len(dict(points)) == len(points) else "none"
        plotting.means(axes, name, points, linestyle=line, **plotting.look(index))


def _draw_rules(group: Group, names: list[str]) -> matplotlib.figure.Figure:
    figure, (axes,) = plotting.rows(names, 1)
    left = np.zeros(len(names))
    for name, colour in _CLASS_COLOURS.items():
        found = (cell.estimates.get(group.measure._replace(metric=name)) for cell in group.cells)
        shares = [estimate.mean if estimate else 0.0 for estimate in found]
        bars = axes.barh(range(len(names)), shares, 0.75, left, color=colour)
        bars[0].set_label(name)
        texts = [f"{share:.2f}" if share >= 0.07 else "" for share in shares]
        ink = "black" if name == "other" else "white"
        ground = {"facecolor": colour, "linewidth": 0, "pad": 0.5}  # Hides the line for chance.
        axes.bar_label(bars, texts, label_type="center", fontsize=7, color=ink, bbox=ground)
        left = left + shares
    axes.set(xlim=(0, 1), xlabel=f"share of {group.measure.split} outputs")
    plotting.chance(axes, group, group.measure, vertical=True)
    return figure


def _draw_curves(group: Group, names: list[str]) -> matplotlib.figure.Figure:
    count, cells = len(names), group.cells
    columns = 4 if count > 6 else 3 if count != 4 else 2
    same_steps = len({cell.rows["step"].max() for cell in cells}) == 1
    height = 1.35 if columns == 4 else 1.8
    figure, panels = plotting.panels(count, columns, height, sharex=same_steps, sharey=True)
    # A seed has one colour in all panels.
    seeds = {r: f"{c.over or 'fine-tuning'} seed {s}" for c in cells for r, s in c.units.items()}
    colours = {s: plotting.look(at)["color"] for at, s in enumerate(dict.fromkeys(seeds.values()))}
    for axes, cell, name in zip(panels, cells, names, strict=True):
        for (run, *measure), line in cell.rows.groupby(["run", *MEASURE], sort=False):
            points = (line["step"].tolist(), line["value"].tolist(), ".-" if len(line) < 8 else "-")
            if Measure(*measure) == _TEST:
                axes.plot(*points, c="#b6bcc4", lw=0.8, zorder=plotting.BEHIND, label=_TEST.title)
            elif Measure(*measure) == group.measure:
                label = seeds[run] if len(colours) <= len(plotting.COLOURS) else None
                axes.plot(*points, color=colours[seeds[run]], linewidth=0.9, zorder=3, label=label)
        if before := [step for step in cell.rows["step"].unique() if step < cell.steps[0]]:
            edge = (max(before) + cell.steps[0]) / 2
            axes.axvspan(0, edge, color="#eceef1", linewidth=0, zorder=0, label="not in the mean")
        plotting.chance(axes, group, group.measure)
        axes.set(ylim=plotting.SHARE_LIMITS, yticks=(0, 0.5, 1))
        axes.set_title(plotting.wrapped(name, 108 // min(columns, count)), fontsize=7.5)
        plotting.step_axis(axes)
    figure.supylabel(group.measure.title, fontsize=8)
    for axes in panels[-columns:]:
        axes.set_xlabel("fine-tuning step")
    return figure
