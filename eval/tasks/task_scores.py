"""A model's greedy outputs on a task's splits, during fine-tuning or after it."""

import dataclasses
import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval import evaluator, items, unknowns
from structgen.eval.evaluator import Evaluator, Record, Request, Scored
from structgen.eval.likelihood import require_generative
from structgen.eval.scores import shares_of
from structgen.eval.tasks import earlier_scores, editions, split_summaries
from structgen.eval.tasks.audit import Audit, Splits, audit, exposure_of, without
from structgen.eval.tasks.drafts import drafts_of
from structgen.eval.tasks.task_lengths import Lengths, Room, encode_splits
from structgen.inference.language_model import Ids, LanguageModel
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Decoding, Examples
from structgen.tasks import (
    Example,
    Scorer,
    Task,
    open_task,
    read_examples,
    to_json_line,
    with_columns,
)
from structgen.tasks.encoding import EncodedExamples, with_case
from structgen.tokens.vocabulary import Vocabulary
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_CORE_SPLITS = ("test", "gen")
_TEXTS = ("input", "target", "prediction")


class TaskScores(Evaluator):
    main_metric = None  # The splits measure different things, so they have no mean.
    options = ("columns",)

    def __init__(
        self, task: Task, splits: Mapping[str, EncodedExamples], decoding: Decoding, audited: Audit
    ) -> None:
        self.task, self.splits, self.decoding, self.audited = task, splits, decoding, audited
        self.subtasks = list(splits)
        self.rule = {"scoring": "Greedy decoding.", "max_length": decoding.max_length, **mark(task)}
        self.scorers = {
            name: Scorer(task, split.examples, audited.withheld.get(name, ()), name)
            for name, split in splits.items()
        }
        self._run: RunFolder | None = None
        self._drafts = dict[str, list[list[Ids]]]()

    @classmethod
    def requested(cls, model: LanguageModel, request: Request) -> Self:
        require_generative(model)
        task, available = _open(request, lambda task: editions.for_scoring(task, model, request))
        available = as_begun(available, request.begun_with)
        names = evaluator.select(
            available, request.subtasks, _CORE_SPLITS, request.data or task.name
        )
        defaults, vocabulary = read_settings("finetune"), model.vocabulary
        exposure = request.exposure or exposure_of(model, task, {n: available[n] for n in names})
        decoding = model.as_trained(defaults[Decoding])
        trained = Lengths.allowed(model.as_trained(defaults[Examples]), decoding)
        room = Room.of_scoring(trained, model.context)
        splits = encode_splits(
            exposure.marking_seen({name: available[name][: request.limit] for name in names}),
            vocabulary,
            room,
            can_spare_dev=task.is_built_in and not request.subtasks,
        )
        names, lengths = list(splits), room.fitted(Lengths.needed(splits))
        decoding = dataclasses.replace(decoding, max_length=lengths.output)
        _warn_of_other_training(model, task)
        audited = audit(task, {name: available[name] for name in names}, exposure, request.data)
        for split, count in audited.contaminated.items():
            if split != "train":
                logger.warning(
                    f"{model.name} was fine-tuned on {count:,} of the {split} sentences."
                )
        scores = cls(task, splits, decoding, audited)
        scores._run = request.run
        # Nothing is missing for want of dev, which is optional.
        scores.whole_suite = [name for name in available if name != "dev" or name in names]
        if request.data is not None and epath.Path(request.data).is_file():
            scores.whole_suite = _CORE_SPLITS
        scores.data = {
            name: cls.describe_data(list(map(_content, split.examples)), len(available[name]))
            for name, split in splits.items()
        }
        return scores

    @classmethod
    def fingerprint(cls, request: Request) -> str:
        # Experiments have stored this, so it is the same whichever edition they go on with.
        task, available = _open(request, editions.first)
        names = evaluator.select(
            available, request.subtasks, _CORE_SPLITS, request.data or task.name
        )
        return files.digest({name: list(map(_content, available[name])) for name in names})

    def asked(self, subtask: str) -> list[items.Item]:
        return items.of_examples(self.task, self.splits[subtask].examples)

    def score(self, model: LanguageModel, subtask: str) -> Scored:
        split, vocabulary = self.splits[subtask], model.vocabulary
        prompts = [split.prompts[index] for index in range(len(split.examples))]
        if subtask not in self._drafts:
            self._drafts[subtask] = drafts_of(self.task, split, vocabulary)
        written = require_generative(model).generate(prompts, self.decoding, self._drafts[subtask])
        outputs = list(map(vocabulary.decode, written))
        summary, judged = score_outputs(self.scorers[subtask], outputs, vocabulary)
        read = [
            unknowns.Encoded(e.place, e.prompt, ids)
            for e, ids in zip(split.examples, prompts, strict=True)
        ]
        return Scored(summary | unknowns.count_unknown(vocabulary, read), judged)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        sound = dict(summaries)
        for name, metrics in self.audited.withheld.items():
            sound[name] = without(metrics, summaries[name])
            sound[name]["intervals"] = without(metrics, summaries[name]["intervals"])
        return as_scored_today(sound, self.scorers, self._run) | self.audited.as_results()

    def log(self, scored: Scored, subtask: str, run: RunFolder, step: int) -> Record:
        shares = {metric: scored.summary[metric] for metric in scored.summary["intervals"]}
        if not run.holds(gold := run.predictions / f"{subtask}.jsonl"):
            run.write_text(gold, "".join(map(to_json_line, self.splits[subtask].examples)))
        if not items.path_of(run.path, subtask).is_file():
            items.write(run, subtask, self.asked(subtask))
        stem = f"{subtask}-{step}"
        outputs = "".join(f"{item['prediction']}\n" for item in scored.items)
        run.write_text(run.predictions / f"{stem}.txt", outputs)
        if "linear" in shares:
            classes = "".join(f"{item['class']}\n" for item in scored.items)
            run.write_text(run.predictions / f"{stem}.classes.txt", classes)
        header = [key for key in scored.items[0] if key not in _TEXTS]
        rows = ([_cell(item[key]) for key in header] for item in scored.items)
        lines = "".join("\t".join(row) + "\n" for row in (header, *rows))
        run.write_text(run.predictions / f"{stem}.verdicts.tsv", lines)
        shown = ", ".join(f"{metric} {share:.3f}" for metric, share in list(shares.items())[:2])
        logger.info(f"step {step:,}, {subtask}: {shown}")
        return {"split": subtask, **shares_of(scored.summary)}


def score_outputs(scorer: Scorer, outputs: Sequence[str], vocabulary: Vocabulary) -> Scored:
    # Each is one line, whatever the model writes.
    predictions = [
        " ".join(output.split()) for output in with_case(outputs, scorer.examples, vocabulary)
    ]
    verdicts = scorer.verdicts(predictions)
    judged = [
        {"input": example.prompt, "target": example.target, "prediction": prediction}
        | items.judged(scorer, verdict)
        for example, prediction, verdict in zip(scorer.examples, predictions, verdicts, strict=True)
    ]
    summary = split_summaries.summary(scorer, scorer.shares(verdicts))
    if by_category := scorer.by_category(verdicts):
        summary["categories"] = by_category
    return Scored(summary, judged)


def as_scored_today(
    summaries: Mapping[str, Record], scorers: Mapping[str, Scorer], run: RunFolder | None
) -> Record:
    """The splits' summaries, of which an evaluation that resumes may hold some by an older rule."""
    results = {"subtasks": dict(summaries)}
    if run and not all(map(earlier_scores.is_current, summaries.values())):
        rescored = earlier_scores.of_evaluation(run.path, results, scorers.__getitem__)
        return earlier_scores.if_corrected(results, rescored)
    return results | split_summaries.described(scorers)


def _cell(value: object) -> str:
    return "" if value is None else str(value).lower()


def mark(task: Task, *others: Task) -> Record:
    """What tells a user's task from others of the same name, in a record."""
    origin = {} if task.is_built_in else {"own_task": True}
    grammar = {"grammar": task.definition} if task.definition else {}
    return {**origin, **grammar, **editions.mark(task, *others)}


def as_begun(splits: Splits, begun_with: Collection[str] | None) -> dict[str, list[Example]]:
    """A run that resumes gains no split, which its earlier results would lack."""
    later = [name for name in splits if begun_with and name not in (*begun_with, *_CORE_SPLITS)]
    if later:
        logger.warning(f"This run began without {', '.join(later)}, and goes on without.")
    return {name: list(examples) for name, examples in splits.items() if name not in later}


def _content(example: Example) -> tuple[str, ...]:
    return (example.prompt, example.target, *filter(None, [example.linear]))


def _open(request: Request, in_edition: Callable[[Task], Task]) -> tuple[Task, Splits]:
    """The task, and all of its scored splits or the one that is named as a file."""
    columns = request.columns
    if request.data is None or not (path := epath.Path(request.data)).is_file():
        task = in_edition(open_task(request.suite, request.data, columns))
        return task, task.scored_splits()
    named = set(re.split(r"[\W_]", path.name.lower())).intersection(_CORE_SPLITS)
    if len(named) != 1:
        raise InputError(f"{path}: its name must say test or gen, as gen.jsonl does. Rename it.")
    task = in_edition(with_columns(open_task(request.suite), columns))
    examples = read_examples(request.data, task)
    if "gen" in named:
        task.warn_of_undecided(examples)
    return task, {named.pop(): examples}


def _warn_of_other_training(model: LanguageModel, task: Task) -> None:
    run = model.run
    if run and run.task != (task.name, task.is_built_in) and task.name not in run.other_tasks:
        logger.warning(f"The run of {model.name} did not fine-tune it on {task.name}.")
