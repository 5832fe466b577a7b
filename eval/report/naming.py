"""How cells, labels and metrics are named in tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Entry, Value, number
from structgen.eval.transformations import TARGETED_METRIC

SEQUENCE = "gen_sequence_accuracy"
TEST = "test_sequence_accuracy"
TASK_NAMES = {"question": "question formation", "passivization": "passivization"}
_HEADERS = {"pretraining": "pre-training", "vocab_size": "vocabulary"}
SEEDS = "based on"


def targeted(task: str) -> str:
    return f"gen_{TARGETED_METRIC[task]}"


def metric_name(metric: str) -> str:
    return metric.replace("_", " ")


def short_count(count: float) -> str:
    """Such as 1.5M."""
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{unit}"
    return f"{count:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def varying(cells: Sequence[Cell]) -> list[str]:
    """The labels on which `cells` disagree."""
    names = dict.fromkeys(name for cell in cells for name in cell.labels)
    return [name for name in names if len({cell.labels.get(name) for cell in cells}) > 1]


def varying_within(cells: Sequence[Cell], name: str) -> list[str]:
    """The labels on which cells disagree although they agree on `name`."""
    values = dict.fromkeys(cell.labels.get(name) for cell in cells)
    groups = ([cell for cell in cells if cell.labels.get(name) == value] for value in values)
    return list(dict.fromkeys(label for group in groups for label in varying(group)))


def factors(cells: Sequence[Cell]) -> list[str]:
    """The labels that name the rows of a table whose heading or columns name the task or suite."""
    implied = {"task", "suite"} | ({"component"} - set(varying_within(cells, "architecture")))
    first = [name for cell in cells[:1] for name in cell.labels if name not in implied]
    return [name for name in varying(cells) if name not in implied] or first[:2]


def needed(cells: Sequence[Cell]) -> list[str]:
    """Those of `factors` that add something to the ones before them. Figures have little room."""
    names: list[str] = []
    kinds = 0
    for name in factors(cells):
        found = len({tuple(map(cell.labels.get, (*names, name))) for cell in cells})
        if found > kinds:
            names, kinds = [*names, name], found
    return names


def label(name: str, value: Any) -> str | None:
    if value is None:
        return None
    if name == "words" and isinstance(value, int):
        return short_count(value) if float(f"{value:.3g}") == value else f"{value:,}"
    return str(value)


def key_columns(cell: Cell, names: Sequence[str]) -> dict[str, Value]:
    """The columns that name a cell's row."""
    return {_HEADERS.get(name, name): label(name, cell.labels.get(name)) for name in names}


def cell_name(cell: Cell, names: Sequence[str]) -> str:
    """A cell in a few words."""
    parts = (_phrase(name, cell.labels[name]) for name in names if name in cell.labels)
    return ", ".join(parts) or "other runs"


def marked_name(cell: Cell, names: Sequence[str]) -> str:
    marks = f" [{', '.join(cell.marks)}]" if cell.marks else ""
    return cell_name(cell, names) + marks


def condition(pretraining: Any) -> str:
    return _phrase("pretraining", pretraining)


def p_value(p: float | None) -> Entry | None:
    return number(p, ".1e" if p and p < 0.001 else ".3f")


def basis(cells: Sequence[Cell]) -> str:
    """Which checkpoints, sentences and seeds the figures of fine-tuned `cells` rest on."""
    if not (runs := [cell.runs[0] for cell in cells if cell.runs]):
        return ""
    used, sizes = {run.steps for run in runs}, {_gen_size(run.results) for run in runs}
    (first, *_), scored = used, " or ".join(f"{size:,}" for size in sorted(sizes) if size)
    if len(used) > 1:
        which = "the mean over checkpoints that differ between cells (see Provenance)"
    elif len(first) > 1:
        which = f"its mean over {len(first)} checkpoints (steps {steps(first)})"
    else:
        which = f"that of step {steps(first)}" if first else "that of its model"
    return f"A run's score is {which}{scored and f', on {scored} gen sentences'}. {spread(cells)}"


def spread(cells: Sequence[Cell]) -> str:
    if over := " or ".join(sorted({cell.over for cell in cells if cell.over})):
        return f"Means and their spread are over {over} seeds."
    return "No cell has more than one run, so there is no spread."


def gaps(cells: Sequence[Cell]) -> str:
    """What a figure with no room for marks must say of the cells that have any."""
    kinds = {
        "without a finished run": sum(not cell.runs for cell in cells),
        "lacking some runs": sum(bool(cell.runs and cell.absent) for cell in cells),
        "scored on part of a split": sum(cell.partial for cell in cells),
    }
    found = [f"{counted(count, 'cell')} {kind}" for kind, count in kinds.items() if count]
    return f"Incomplete: {'; '.join(found)}." if found else ""


def entry(cell: Cell | None, metric: str, style: str = ".3f") -> Entry:
    if cell is None:
        return Entry(None, ("not planned",))
    estimate = cell.estimate(metric)
    marks = cell.marks if estimate or not cell.runs else ("not scored",)
    return Entry(estimate, marks, style)


def seeds(cell: Cell) -> str | None:
    """How many runs a cell has, and what its intervals are over."""
    if len(cell.runs) < 2:
        return "1 run" if cell.runs else None
    units = len(cell.summarize([0.0] * len(cell.runs)).units)
    nested = f", {len(cell.runs)} runs" if units < len(cell.runs) else ""
    return f"{units} {cell.over} seeds{nested}"


def steps(numbers: Sequence[int]) -> str:
    """Checkpoints in full, with an evenly spaced stretch shortened."""
    shown = [str(step) for step in numbers]
    even = 2
    while even < len(numbers) and numbers[even] - numbers[even - 1] == numbers[1] - numbers[0]:
        even += 1
    if even > 4:
        shown[2 : even - 1] = ["\u2026"]
    return ", ".join(shown)


def _gen_size(results: Mapping[str, Any]) -> int:
    if "examples" in results:
        return results["examples"]["gen"]
    return results["subtasks"].get("gen", {}).get("total", 0)


def _phrase(name: str, value: Any) -> str:
    shown = label(name, value)
    if (name, value) == ("pretraining", "none"):
        return "no pre-training"
    if name in ("architecture", "pretraining", "variant", "task", "suite"):
        return str(shown)
    return f"{shown} words" if name == "words" else f"{_HEADERS.get(name, name)} {shown}"
