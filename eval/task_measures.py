"""What the measures that are taken on a task, which `--task` names, have in common."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from structgen.errors import InputError
from structgen.eval.evaluator import Evaluator, Record, Request
from structgen.eval.task_scores import mark
from structgen.tasks import BUILT_IN, Task, open_task


class TaskMeasure(Evaluator):
    task: Task

    @classmethod
    def fingerprint(cls, request: Request) -> str:
        return task_of(request).survey()[0]

    def named_task(self) -> Record:
        """For `rule`, so that scores on two tasks are never averaged."""
        return {"task": self.task.name, **mark(self.task)}

    @staticmethod
    def means(summaries: Sequence[Record], keys: Iterable[str]) -> dict[str, float]:
        """The unweighted mean of each of `keys` that every summary has."""
        shared = (key for key in keys if summaries and all(key in own for own in summaries))
        return {key: statistics.fmean(own[key] for own in summaries) for key in shared}

    @staticmethod
    def of_contamination(counts: Mapping[str, int]) -> list[str]:
        """Caveats, from what an audit counted."""
        return [
            f"The model was trained on or shown {count:,} "
            + ("examples that tell the rules apart." if split == "train" else f"{split} sentences.")
            for split, count in counts.items()
        ]


def task_of(request: Request) -> Task:
    if "task" not in request.options:
        raise InputError(
            f"{request.suite} is taken on a task. Add --task with a folder of splits, a grammar"
            f" file, or one of {', '.join(BUILT_IN)}."
        )
    return open_task(request.options["task"], request.data)
