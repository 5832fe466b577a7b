"""The scores of a fine-tuning: every split of its tasks, at each checkpoint."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from structgen.eval import scores
from structgen.eval.evaluator import Evaluator, Record, Scored
from structgen.eval.tasks import earlier_scores, split_summaries
from structgen.eval.tasks.audit import Audit, audit, tags_of
from structgen.eval.tasks.exposure import Exposure
from structgen.eval.tasks.task_scores import TaskScores
from structgen.inference.language_model import LanguageModel
from structgen.settings.schema import Decoding
from structgen.tasks import Scorer
from structgen.tasks.controls import TaskSplits
from structgen.tasks.encoding import EncodedExamples
from structgen.training.metrics import Line
from structgen.training.run_folder import RunFolder


def split_name(part: TaskSplits, parts: Sequence[TaskSplits], split: str) -> str:
    """What a run calls a split of one of its tasks."""
    return split if part is parts[0] or split == "train" else f"{part.task.name}.{split}"


class FinetuningScores(Evaluator):
    """Each split is audited and scored by its own task."""

    main_metric = None

    def __init__(
        self,
        parts: Sequence[TaskSplits],
        encoded: Mapping[str, EncodedExamples],
        exposure: Exposure,
        decoding: Decoding,
        early_steps: Collection[int] = (),
    ) -> None:
        """`early_steps` are spaced logarithmically, and stay out of the mean lest they skew it."""
        self._task, self._early_steps = parts[0].task.name, early_steps
        self.subtasks, self._audited = list(encoded), Audit({}, {}, None)
        self._evaluators, self._scorers = dict[str, TaskScores](), dict[str, Scorer]()
        for part in parts:
            names = {split: split_name(part, parts, split) for split in part.splits}
            scored = {split: part.splits[split] for split in names if names[split] in encoded}
            audited = audit(part.task, scored, exposure, part.task.data)
            withheld = {names[split]: metrics for split, metrics in audited.withheld.items()}
            counts = {names[split]: count for split, count in audited.contaminated.items()}
            self._audited = (audited if part is parts[0] else self._audited)._replace(
                withheld=self._audited.withheld | withheld,
                contaminated=self._audited.contaminated | counts,
            )
            splits = {names[split]: encoded[names[split]] for split in scored}
            evaluator = TaskScores(part.task, splits, decoding, self._audited)
            self._evaluators |= dict.fromkeys(splits, evaluator)
            self._scorers |= evaluator.scorers
        tags = tags_of({name: split.examples for name, split in encoded.items()})
        if shown := sum(map(exposure.rule_shown, tags)):  # Once, though tasks may share a tag.
            self._audited.contaminated["train"] = shown

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        return self._evaluators[subtask].score(model, subtask)

    def log(self, scored: Scored, subtask: str, run: RunFolder, step: int) -> Record:
        return self._evaluators[subtask].log(scored, subtask, run, step)

    def results(
        self,
        described: Mapping[str, Any],
        mean_from_step: int,
        run: RunFolder | None,
        evaluations: list[Line],
        step: int,
    ) -> dict[str, Any]:
        """`described`, with the audit and the scores in the run's lines of `evaluations`."""
        rows = [score for line in evaluations for score in self._scores_in(line)]
        steps = [line["step"] for line in evaluations]
        checkpoints = scores.by_checkpoint(rows, steps, self.subtasks)
        averaged = [
            checkpoint
            for checkpoint in checkpoints
            if checkpoint["step"] >= mean_from_step and checkpoint["step"] not in self._early_steps
        ]
        results = {
            **described,
            **self._audited.as_results(),
            "checkpoints": checkpoints,
            "mean": split_summaries.mean(averaged),
        }
        if run and not run.record().conventions.discounts_copies:
            rescored = earlier_scores.of_finetuning(run.path, results, self._scorers.__getitem__)
            return earlier_scores.if_corrected(results, rescored)
        return results | split_summaries.described(self._scorers)

    def _scores_in(self, line: Line) -> Iterator[scores.Score]:
        shares = dict(line)
        step, name = shares.pop("step"), shares.pop("split")
        scorer = self._scorers[name]
        split = scores.Split(self._task, name, scorer.total, scorer.categories, scorer.withheld)
        return split.scores(step, shares)
