"""What every task gets: accuracies, the rule followed, constructions, answers and errors."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd

from structgen import files, tasks
from structgen.errors import InputError
from structgen.eval.report import plotting, trends
from structgen.eval.report.cells import MEASURE, SEQUENCE, Cell, Measure, over_seeds, per_run
from structgen.eval.report.document import NOTES, Block, Entry, Row, counted, table
from structgen.eval.report.groups import Group, factors
from structgen.eval.runs import Run

ERRORS_PER_CELL = 2

_CANDIDATES = 200  # The sentences from which one is chosen to show each model's answer.
_LONGEST_OUTPUT = 120
_DEV = Measure("dev", "", SEQUENCE)
_CLASS_COLOURS = dict(zip(tasks.CLASSES, (*plotting.COLOURS[:2], "#c4c9cf"), strict=True))


def accuracies(group: Group, *, drawn: bool) -> Iterator[Block]:
    names = factors(group.cells)
    several = len({cell.labels.get("architecture") for cell in group.cells}) > 1
    on_split = (m for cell in group.cells for m in cell.estimates if m.split == group.measure.split)
    further = (m for m in on_split if not m.slice and m not in group.classes)
    dev = group.scored([_DEV] if group.measure.test.split == "test" else [])
    measures = dict.fromkeys([group.measure.test, *group.measures, *further, *dev])
    rows = [
        {
            **cell.columns(names),
            "layers in all": cell.layers or None if several and "layers" not in names else None,
            "model width": cell.record.architecture.get("model_dim") if several else None,
            "parameters": cell.record.parameters if several else None,
            "based on": cell.based_on,
            **{measure.title: cell.entry(measure) for measure in measures},
        }
        for cell in group.cells
    ]
    guess = group.wording.get("guess")
    remarks = NOTES["chance"].format(guess, group.measure.title) if guess else ""
    yield table("accuracies", rows, group=group, remarks=remarks)
    yield from group.caveats
    if drawn:
        yield from trends.each_seed(group)


def rules(group: Group) -> Iterator[Block]:
    if group.classes:
        meaning, names = group.wording.get("rules", NOTES["rules"]), factors(group.cells)
        yield from trends.by_cell("rules", group, _draw_rules, meaning=meaning)
        shown = {m.metric: m for m in group.classes} | {"sequence accuracy": group.sequence}
        rows = [c.columns(names) | {n: c.entry(m) for n, m in shown.items()} for c in group.cells]
        yield table("rules", rows, group=group, meaning=meaning)


def answers(group: Group, names: Mapping[Cell, str]) -> dict[str, Any] | None:
    """Each cell's output for one gen sentence: the shortest on which most give their usual kind."""
    task, split, cells = group.task, group.measure.split, list(names)
    if not task or any(cell.kind != "finetune" for cell in cells):
        return None
    try:
        own = {cell: _outputs(cell, split, _examples(cell, split)) for cell in cells}
    except InputError:  # `outputs` says why.
        return None
    written = {cell: dict(itertools.islice(pairs, _CANDIDATES)) for cell, pairs in own.items()}
    # Cells may have been scored on different sentences.
    if not (shared := [e for e in written[cells[0]] if all(e in own for own in written.values())]):
        return None

    def kind(cell: Cell, example: tasks.Example) -> tuple[str | None, bool]:
        output = written[cell][example]
        return task.classify(example, output), _is_right(example, output)

    kinds = {cell: {example: kind(cell, example) for example in shared} for cell in cells}
    usual = {c: collections.Counter(own.values()).most_common(1)[0][0] for c, own in kinds.items()}
    example = min(
        shared, key=lambda e: (sum(kinds[c][e] != usual[c] for c in cells), len(e.source))
    )
    return {
        "input": example.source,
        "hierarchical": example.target,
        "linear": task.linear_output(example),
        "outputs": [
            {"name": name, "output": _cut(written[cell][example]), **_judged(*kinds[cell][example])}
            for cell, name in names.items()
        ],
    }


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
            errors += [{**cell.columns(names), **row} for row in _errors(cell, group, examples)]
            sliced += own
        except InputError as error:
            problems.append(error)
    if problems:
        yield f"{group.heading}: not shown for {counted(len(problems), 'cell')}. {problems[0]}"
    if sliced:
        scores = per_run(pd.DataFrame(sliced, columns=["run", "step", *MEASURE, "value"]), cells)
        shares = [
            cell.columns(names)
            | {"sequence accuracy, on all": cell.entry(group.sequence)}
            | {name: Entry(e, group.entry(cell).marks) for (name,), e in found.items()}
            for cell, found in over_seeds(scores, cells, ["slice"]).items()
            if found
        ]
        how = group.wording.get("constructions", "by construction")
        yield table("constructions", shares, group=group, how=how)
    yield table("errors", errors, group=group, count=ERRORS_PER_CELL)


def _read_split(cell: Cell, group: Group) -> tuple[list[tasks.Example], dict[str, np.ndarray]]:
    """The examples, and for each feature of a construction, which of them have it."""
    assert group.task
    examples = _examples(cell, group.measure.split)
    features = [(group.task.construction(example) or "").split(", ") for example in examples]
    found = sorted({name for own in features for name in own if name})
    order = [name for name in (*group.wording.get("features", ()), *found) if name in found]
    return examples, {name: np.array([name in own for own in features]) for name in order}


def _examples(cell: Cell, split: str) -> list[tasks.Example]:
    return tasks.read_examples(cell.runs[0].folder / "predictions" / f"{split}.jsonl")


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


def _outputs(
    cell: Cell, split: str, examples: Sequence[tasks.Example]
) -> Iterator[tuple[tasks.Example, str]]:
    """Those of the cell's first run, at its last checkpoint."""
    lines = _lines(cell.runs[0], f"{split}-{cell.steps[-1]}.txt", len(examples))
    return zip(examples, (line.decode(errors="replace") for line in lines), strict=True)


def _errors(cell: Cell, group: Group, examples: Sequence[tasks.Example]) -> Iterator[Row]:
    wrong = (pair for pair in _outputs(cell, group.measure.split, examples) if not _is_right(*pair))
    for example, output in itertools.islice(wrong, ERRORS_PER_CELL):
        yield {
            "input": example.source,
            "target": example.target,
            "output": _cut(output),
            "rule": group.task.classify(example, output) if group.task else None,
        }


def _judged(rule: str | None, is_right: bool) -> dict[str, str | None]:
    if rule == "hierarchical":
        return {"rule": rule, "verdict": rule if is_right else f"{rule}, with errors"}
    verdicts = {None: "right" if is_right else "wrong", "other": "neither rule"}
    return {"rule": rule, "verdict": verdicts.get(rule, rule)}


def _is_right(example: tasks.Example, output: str) -> bool:
    return tasks.normalize(output) == tasks.normalize(example.target)


def _cut(output: str) -> str:
    return output[:_LONGEST_OUTPUT] + "\u2026" * (len(output) > _LONGEST_OUTPUT) or "(empty)"


def _draw_rules(group: Group, names: list[str]) -> matplotlib.figure.Figure:
    """Each bar is a seed, so that a split shows. Whole outputs are scored beside them."""
    figure, (axes, beside) = plotting.rows(names, 2)
    for row, cell in enumerate(group.cells):
        if not all(measure in cell.estimates for measure in group.classes):
            continue
        shares = np.array([cell.estimates[measure].units for measure in group.classes])
        count, left = shares.shape[1], shares.cumsum(axis=0) - shares
        places = row + 0.8 * ((np.arange(count) + 0.5) / count - 0.5)
        for measure, widths, starts in zip(group.classes, shares, left, strict=True):
            colour = _CLASS_COLOURS[measure.metric]
            bars = axes.barh(places, widths, 0.7 / count, starts, color=colour)
            bars[0].set_label(measure.metric)
            if count == 1 and widths[0] >= 0.12:
                ink = "black" if measure.metric == "other" else "white"
                axes.bar_label(bars, [f"{widths[0]:.2f}"], label_type="center", color=ink)
    title = f"rule followed on {group.measure.split}"
    axes.set(xlim=(0, 1), xticks=(0, 0.5, 1), title=plotting.wrapped(title, 30))
    trends.seeds_in_rows(beside, group, group.sequence)
    return figure
