"""What the measures that are taken on a task, which `--task` names, have in common."""

import statistics
from collections.abc import Iterable, Sequence

from structgen.errors import InputError
from structgen.eval.evaluator import Evaluator, Record, Request
from structgen.eval.tasks.audit import Audit, Splits, exposure_of, showing_rule
from structgen.eval.tasks.exposure import Exposure
from structgen.eval.tasks.task_scores import mark
from structgen.inference.language_model import LanguageModel
from structgen.tasks import BUILT_IN, Example, Task, open_task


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
        shared = (key for key in keys if summaries and all(key in summary for summary in summaries))
        return {key: statistics.fmean(summary[key] for summary in summaries) for key in shared}

    @staticmethod
    def caveats_of(audited: Audit) -> list[str]:
        contaminated = [
            f"The model was trained on or shown {count:,} "
            + ("examples that tell the rules apart." if split == "train" else f"{split} sentences.")
            for split, count in audited.contaminated.items()
        ]
        return [*contaminated, *audited.caveats]

    def exposure(
        self, model: LanguageModel, request: Request, scored: Splits, shown: Sequence[Example]
    ) -> Exposure:
        """What the model was fine-tuned on, and the examples that its prompts show."""
        trained = request.exposure or exposure_of(model, self.task, scored)
        return trained.with_examples(shown, showing_rule(self.task, shown))


def task_of(request: Request) -> Task:
    if request.task is None:
        raise InputError(
            f"{request.suite} is taken on a task. Add --task with a folder of splits, a grammar"
            f" file, or one of {', '.join(BUILT_IN)}."
        )
    return open_task(request.task, request.data, request.columns)
