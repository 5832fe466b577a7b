"""The old import path of `structgen.tasks`, kept until its callers have moved."""
# ruff: noqa: F401

from structgen.tasks import Example, normalize, recorded_task
from structgen.tasks.grammar import COPY_TAG, TRANSFORM_TAG


def check_task(task: str) -> None:
    recorded_task(task, True)
