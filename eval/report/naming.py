"""How cells, labels and metrics are named in tables and figures."""

from collections.abc import Sequence
from typing import Any

from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Entry, Value
from structgen.eval.transformations import TARGETED_METRIC

SEQUENCE = "gen_sequence_accuracy"
TASK_NAMES = {"question": "question formation", "passivization": "passivization"}
_HEADERS = {"pretraining": "pre-training", "vocab_size": "vocabulary"}
# Sections are by task or suite, and a component follows from the architecture.
_IMPLIED = ("task", "suite", "component")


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


def factors(cells: Sequence[Cell]) -> list[str]:
    """The labels that tell `cells` apart, or all where none does."""
    names = [
        n for n in dict.fromkeys(n for cell in cells for n in cell.labels) if n not in _IMPLIED
    ]
    varying = [name for name in names if len({cell.labels.get(name) for cell in cells}) > 1]
    return varying or names[:2]


def label(name: str, value: Any) -> str | None:
    if value is None:
        return None
    return short_count(value) if name == "words" and isinstance(value, int) else str(value)


def key_columns(cell: Cell, names: Sequence[str]) -> dict[str, Value]:
    """The columns that name a cell's row."""
    return {_HEADERS.get(name, name): label(name, cell.labels.get(name)) for name in names}


def cell_name(cell: Cell, names: Sequence[str]) -> str:
    """A cell in a few words."""
    parts = (_phrase(name, cell.labels[name]) for name in names if name in cell.labels)
    return ", ".join(parts) or "all runs"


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
    return f"{units} {cell.over}{nested}"


def steps(numbers: Sequence[int]) -> str:
    """Checkpoints in full, with an evenly spaced stretch shortened."""
    shown = [f"{number:,}" for number in numbers]
    even = 2
    while even < len(numbers) and numbers[even] - numbers[even - 1] == numbers[1] - numbers[0]:
        even += 1
    if even > 4:
        shown[2 : even - 1] = ["\u2026"]
    return "; ".join(shown)


def _phrase(name: str, value: Any) -> str:
    shown = label(name, value)
    if (name, value) == ("pretraining", "none"):
        return "no pre-training"
    if name in ("architecture", "pretraining", "variant", "task", "suite"):
        return str(shown)
    return f"{shown} words" if name == "words" else f"{_HEADERS.get(name, name)} {shown}"
