"""Tasks: examples in splits, the rules that compete to explain them, and their metrics."""

from structgen.tasks.built_in import BUILT_IN
from structgen.tasks.examples import Example, normalize, to_json_line
from structgen.tasks.folders import is_generalization
from structgen.tasks.interface import (
    load_splits,
    open_task,
    read_examples,
    recorded_task,
    score,
    score_examples,
    write_transformations,
)
from structgen.tasks.task import CLASSES, Task, metric_title

__all__ = [
    "BUILT_IN",
    "CLASSES",
    "Example",
    "Task",
    "is_generalization",
    "load_splits",
    "metric_title",
    "normalize",
    "open_task",
    "read_examples",
    "recorded_task",
    "score",
    "score_examples",
    "to_json_line",
    "write_transformations",
]
