"""The old import path of `structgen.tasks`, kept until its callers have moved."""

from collections.abc import Sequence

from structgen import files
from structgen.tasks import BUILT_IN, Example, open_task


def read_split(task: str, data: files.PathLike, split: str) -> list[Example]:
    return open_task(task, data)._read(without="train")[split]


def warn_of_unclassifiable(task: str, gen: Sequence[Example]) -> None:
    BUILT_IN[task].warn_of_undecided(gen)
