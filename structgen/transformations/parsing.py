"""The old import path of `structgen.tasks`, kept until its callers have moved."""

from structgen.tasks import BUILT_IN, Example
from structgen.tasks.grammar import Sentence, parse


def parse_withheld(task: str, example: Example) -> Sentence | None:
    return parse(task, example.source) if BUILT_IN[task].construction(example) else None
