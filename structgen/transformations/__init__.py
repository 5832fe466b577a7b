"""The old import path of `structgen.tasks`, kept until its callers have moved."""
# ruff: noqa: F401

from typing import Any

from structgen import tasks
from structgen.tasks import Example, load_splits, write_transformations
from structgen.tasks.folders import SPLITS
from structgen.tasks.grammar import Sentence, sample_sentence

TASKS = tuple(tasks.BUILT_IN)


def read_examples(path: Any, task: str) -> list[Example]:
    return tasks.read_examples(path, tasks.recorded_task(task, True))


def survey_splits(task: str, data: Any) -> tuple[str, bool]:
    return tasks.open_task(task, data).survey()


def move_first(source: str) -> str:
    return _parsed("question", source).transformed_linearly


def move_second(source: str) -> str:
    return _parsed("passivization", source).transformed_linearly


def _parsed(task: str, source: str) -> Any:
    return tasks.grammar.parse(task, source)
