"""The old import path of `structgen.tasks`, kept until its callers have moved."""
# ruff: noqa: F401

from structgen.tasks import BUILT_IN, CLASSES, Example, normalize, score, score_examples

TARGETED_METRIC = {name: str(task.targeted_metric) for name, task in BUILT_IN.items()}


def classify(task: str, example: Example, prediction: str) -> str | None:
    return BUILT_IN[task].classify(example, prediction)
