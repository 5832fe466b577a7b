"""A model's greedy outputs on a task's splits, during fine-tuning or after it."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Self

from etils import epath

from structgen import files
from structgen.errors import DamageError, InputError
from structgen.eval import earlier_scores, evaluator
from structgen.eval.audit import Audit, Splits, audit, without
from structgen.eval.evaluator import Evaluator, Record, Request, Scored
from structgen.eval.likelihood import Runner
from structgen.interop.model import Model
from structgen.records import DECODING
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Decoding, Examples
from structgen.tasks import Example, Scorer, Task, open_task, read_examples, to_json_line
from structgen.tasks.encoding import EncodedExamples, encode_examples
from structgen.tokens.vocabulary import Vocabulary
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_CORE_SPLITS = ("test", "gen")
_VERDICT_COLUMNS = ("whole", "fronted", "deleted", "counts")


class TaskScores(Evaluator):
    main_metric = None  # The splits measure different things, so they have no mean.

    def __init__(
        self, task: Task, splits: Mapping[str, EncodedExamples], decoding: Decoding, audited: Audit
    ) -> None:
        self.task, self.splits, self.decoding, self.audited = task, splits, decoding, audited
        self.subtasks = list(splits)
        self.rule = {"scoring": DECODING, "max_length": decoding.max_length, **mark(task)}
        self.scorers = {
            name: Scorer(task, split.examples, audited.withheld.get(name, ()))
            for name, split in splits.items()
        }
        self._run: RunFolder | None = None

    @classmethod
    def requested(cls, model: Model, request: Request) -> Self:
        task, found = _open(request)
        found = as_begun(found, request.begun_with)
        names = evaluator.select(found, request.subtasks, _CORE_SPLITS, request.data or task.name)
        defaults, vocabulary = read_settings("finetune"), model.require_vocabulary()
        limits = model.as_trained(defaults[Examples])
        decoding = model.as_trained(defaults[Decoding])
        splits = encode_splits(
            {name: found[name][: request.limit] for name in names},
            vocabulary,
            (limits, decoding, model.architecture.context),
            can_spare_dev=task.is_built_in and not request.subtasks,
        )
        names = list(splits)
        _warn_of_other_training(model, task, found)
        chosen = {name: found[name] for name in names}
        audited = audit(task, chosen, model.history, model.name, request.data)
        for split, count in audited.contaminated.items():
            if split != "train":
                logger.warning(
                    f"{model.name} was fine-tuned on {count:,} of the {split} sentences."
                )
        scores = cls(task, splits, decoding, audited)
        scores._run = request.run
        # Nothing is missing for want of dev, which is optional.
        scores.whole_suite = [name for name in found if name != "dev" or name in names]
        if len(found) == 1:
            scores.whole_suite = _CORE_SPLITS
        scores.data = {
            n: cls.describe_data(list(map(_content, s.examples)), len(found[n]))
            for n, s in splits.items()
        }
        return scores

    @classmethod
    def fingerprint(cls, request: Request) -> str:
        task, found = _open(request)
        names = evaluator.select(found, request.subtasks, _CORE_SPLITS, request.data or task.name)
        return files.digest({name: list(map(_content, found[name])) for name in names})

    def score(self, runner: Runner, subtask: str) -> Scored:
        split, vocabulary = self.splits[subtask], runner.model.require_vocabulary()
        prompts = [split.prompts[index] for index in range(len(split.examples))]
        outputs = list(map(vocabulary.decode, runner.generate(prompts, self.decoding)))
        summary, items = score_outputs(self.scorers[subtask], outputs)
        summary["tokens"] = len(split.prompts.tokens)
        summary["unknown_tokens"] = vocabulary.count_unknown(split.prompts.tokens)
        return Scored(summary, items)

    def summarize(self, summaries: Mapping[str, Record]) -> Record:
        sound = dict(summaries)
        for name, metrics in self.audited.withheld.items():
            sound[name] = without(metrics, summaries[name])
            sound[name]["intervals"] = without(metrics, summaries[name]["intervals"])
        return as_scored_today(sound, self.scorers, self._run) | self.audited._asdict()

    def log(self, scored: Scored, subtask: str, run: RunFolder, step: int) -> Record:
        shares = {metric: scored.summary[metric] for metric in scored.summary["intervals"]}
        if not run.holds(gold := run.predictions / f"{subtask}.jsonl"):
            run.write_text(gold, "".join(map(to_json_line, self.splits[subtask].examples)))
        columns = {"prediction": "txt"} | ({"class": "classes.txt"} if "linear" in shares else {})
        for key, extension in columns.items():
            lines = "".join(f"{item[key]}\n" for item in scored.items)
            run.write_text(run.predictions / f"{subtask}-{step}.{extension}", lines)
        if "linear" in shares:
            rows = ([item[key] for key in _VERDICT_COLUMNS] for item in scored.items)
            lines = "".join("\t".join(map(_cell, row)) + "\n" for row in (_VERDICT_COLUMNS, *rows))
            run.write_text(run.predictions / f"{subtask}-{step}.verdicts.tsv", lines)
        shown = ", ".join(f"{metric} {share:.3f}" for metric, share in list(shares.items())[:2])
        logger.info(f"step {step:,}, {subtask}: {shown}")
        return {"split": subtask, **shares}


def score_outputs(scorer: Scorer, outputs: Sequence[str]) -> Scored:
    # Each is one line, whatever the model writes.
    predictions = [" ".join(output.split()) for output in outputs]
    verdicts = scorer.verdicts(predictions)
    items = [
        {
            "input": example.prompt,
            "target": example.target,
            "prediction": prediction,
            "correct": verdict.is_correct,
            "class": verdict.opening,
            **{key: getattr(verdict, key) for key in _VERDICT_COLUMNS},
        }
        for example, prediction, verdict in zip(scorer.examples, predictions, verdicts, strict=True)
    ]
    return Scored(earlier_scores.summary(scorer, scorer.shares(verdicts)), items)


def as_scored_today(
    summaries: Mapping[str, Record], scorers: Mapping[str, Scorer], run: RunFolder | None
) -> Record:
    """The splits' summaries, of which an evaluation that resumes may hold some by an older rule."""
    results = {"subtasks": dict(summaries)}
    if run and not all(map(earlier_scores.is_current, summaries.values())):
        rescored = earlier_scores.of_evaluation(run.path, results, scorers.__getitem__)
        return earlier_scores.if_corrected(results, rescored)
    return results | earlier_scores.described(scorers)


def _cell(value: object) -> str:
    return "" if value is None else str(value).lower()


def mark(task: Task) -> Record:
    """What tells a user's task from others of the same name, in a record."""
    own = {} if task.is_built_in else {"own_task": True}
    return {**own, "grammar": task.definition} if task.definition else own


def as_begun(splits: Splits, begun_with: Collection[str] | None) -> Splits:
    """A run that resumes gains no split, which its earlier results would lack."""
    later = [name for name in splits if begun_with and name not in (*begun_with, *_CORE_SPLITS)]
    if later:
        logger.warning(f"This run began without {', '.join(later)}, and goes on without.")
    return {name: examples for name, examples in splits.items() if name not in later}


def encode_splits(
    splits: Splits,
    vocabulary: Vocabulary,
    room: tuple[Examples, Decoding, int | None],
    *,
    can_spare_dev: bool,
) -> dict[str, EncodedExamples]:
    """Refuses a split with an example that the model could not get right.

    A built-in task can spare dev: its papers do not score it, so it should not stop their runs.
    """
    encoded = {}
    for name, examples in splits.items():
        try:
            split = encode_examples(examples, vocabulary)
            _check_lengths(split, name != "train", *room)
            encoded[name] = split
        except InputError as error:
            if not can_spare_dev or name != "dev" or isinstance(error, DamageError):
                raise
            logger.warning(f"{error} Going on without dev.")
    return encoded


def _check_lengths(
    split: EncodedExamples,
    is_decoded: bool,
    limits: Examples,
    decoding: Decoding,
    context: int | None,
) -> None:
    prompts, targets = split.prompts.lengths, split.targets.lengths
    split.refuse_longer(
        prompts, limits.max_input_length, "input", "raise Examples.max_input_length"
    )
    split.refuse_longer(
        targets, limits.max_target_length, "target", "raise Examples.max_target_length"
    )
    if is_decoded:
        split.refuse_longer(targets, decoding.max_length, "target", "raise Decoding.max_length")
    if context:
        needed = prompts + max(targets.max(), decoding.max_length)
        what, remedy = "input with room for its output", "use a model with a longer context"
        split.refuse_longer(needed, context, what, remedy)


def _content(example: Example) -> tuple[str, ...]:
    return (example.prompt, example.target, *filter(None, [example.linear]))


def _open(request: Request) -> tuple[Task, Splits]:
    """The task, and all of its scored splits or the one that is named as a file."""
    if request.data is None or not (path := epath.Path(request.data)).is_file():
        task = open_task(request.suite, request.data)
        return task, task.scored_splits()
    named = set(re.split(r"[\W_]", path.name.lower())).intersection(_CORE_SPLITS)
    if len(named) != 1:
        raise InputError(f"{path}: its name must say test or gen, as gen.jsonl does. Rename it.")
    task = open_task(request.suite)
    examples = read_examples(request.data, task)
    if "gen" in named:
        task.warn_of_undecided(examples)
    return task, {named.pop(): examples}


def _warn_of_other_training(model: Model, task: Task, splits: Splits) -> None:
    if (run := model.run) is None:
        return
    if run.task != (task.name, task.is_built_in):
        logger.warning(f"The run of {model.name} did not fine-tune it on {task.name}.")
        return
    name = "test" if "test" in splits else "gen"
    then = run.data.get(name, {"examples": 1, "fingerprint": None})
    now = encode_examples(splits[name][: then["examples"]], model.require_vocabulary())
    if now.fingerprint != then["fingerprint"]:
        logger.warning(
            f"{model.name} was fine-tuned with other splits ({run.sources['test']}), so it may"
            " have been trained on some of these sentences. Give the same --data as then."
        )
