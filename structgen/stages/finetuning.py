"""Fine-tuning on a task, with every other split decoded and scored at each checkpoint."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from structgen import files
from structgen.errors import InputError
from structgen.eval import earlier_scores, editions, task_scores
from structgen.eval.audit import Audit, audit, keep_training_set, source_of, without
from structgen.eval.evaluator import Evaluator, Record, Scored
from structgen.eval.likelihood import Runner
from structgen.interop import habits_read
from structgen.interop.starting_point import NamedModel, Start, TrainingOptions
from structgen.settings.schema import Decoding, Examples, Training, TrainingSet
from structgen.stages import job, measuring
from structgen.tasks import SCORING_VERSION, Scorer, controls, open_task
from structgen.tasks.encoding import EncodedExamples
from structgen.tokens import habits
from structgen.tokens.batches import JoinedPairBatches, PairBatches
from structgen.training.journal import Line
from structgen.training.run_folder import RunFolder


def finetune(
    model: files.PathLike,
    *,
    task: files.PathLike,
    out: files.PathLike | None = None,
    data: files.PathLike | None = None,
    eval_limit: int | None = None,
    mean_from_step: int = 0,
    loss: Literal["target", "all"] | None = None,
    whole_words: bool | None = None,
    train_size: int | str | None = None,
    disambiguating: float | None = None,
    only: str | Sequence[str] | None = None,
    reweight: str | Sequence[str] | None = None,
    with_tasks: files.Paths | None = None,
    as_copies: str | Sequence[str] | None = None,
    disambiguated: str | None = None,
    measure: measuring.Measure | Sequence[measuring.Measure] = (),
    show: int | None = None,
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Fine-tunes `model` on `task`, a built-in, folder or grammar, into `out`, or resumes that run.

    A built-in's splits are those in the folder `data`, or generated ones. The first `eval_limit`
    examples of each split are scored at each checkpoint, and checkpoints from `mean_from_step` on
    enter the mean. Each `measure`, a suite or the arguments of `evaluate`, is taken there too. The
    arguments from `train_size` to `disambiguated` control what the training set holds: see
    `TrainingSet`. Returns the results, or with `show`, that many decoded examples.
    """
    run = job.check_destination(out, show)
    opened, source = open_task(task, data), NamedModel(model, options)
    settings = source.settings(
        source.family.task_recipe,
        run,
        loss=loss,
        whole_words=whole_words,
        train_size=train_size,
        disambiguating=disambiguating,
        only=only,
        reweight=reweight,
        with_tasks=None if with_tasks is None else files.as_paths(with_tasks),
        as_copies=as_copies,
        disambiguated=disambiguated,
    )
    tasks, asked = controls.open_tasks(opened, with_tasks, settings[TrainingSet])
    settings, is_controlled = settings.with_section(asked), asked != TrainingSet()
    training, limits = settings[Training], settings[Examples]
    if limits.loss == "all" and not source.family.is_decoder:
        raise InputError(f"{model} has an encoder, and writes only targets. Drop --loss all.")
    if eval_limit is not None and eval_limit < 1:
        raise InputError(f"--eval-limit must be at least 1, not {eval_limit}.")
    if mean_from_step > training.steps:
        raise InputError(f"--mean-from-step is past the last step, {training.steps:,}. Lower it.")
    measures = measuring.requests(measure, task, data)
    job.check_early("finetune", settings, run)

    tasks = editions.as_begun(tasks, run, source.model.history if source.model else [])
    parts = [controls.Part(each, each.splits()) for each in tasks]
    composed = controls.compose(parts, asked)
    held_out = {
        _key(part, parts, name): examples
        for part in parts
        for name, examples in part.splits.items()
        if name != "train"
    }
    splits = task_scores.as_begun(
        {"train": composed.examples} | held_out, run.begun_with() if run else None
    )
    # Before any control, so that runs which differ in their controls share a vocabulary.
    whole = [example for part in parts for example in part.splits["train"]]
    added = list(filter(controls.is_added, composed.examples))
    texts = {"train": whole, "added": added} | held_out
    start = source.start(settings, source.task_vocabulary(texts, settings, run), run)
    encoded = task_scores.encode_splits(
        {name: split[: None if name == "train" else eval_limit] for name, split in splits.items()},
        start.vocabulary,
        (limits, settings[Decoding], start.architecture.context),
        can_spare_dev=opened.is_built_in,
    )
    sizes = {
        name: {
            "examples": len(split.examples),
            "available": len(splits[name]),
            "fingerprint": split.fingerprint,
        }
        for name, split in encoded.items()
    }
    others = {"other_tasks": [other.name for other in tasks[1:]]} if tasks[1:] else {}
    described = {
        "task": opened.name,
        **task_scores.mark(opened),
        **editions.mark(*tasks),
        **others,
        **sizes,
    }
    names = {name: source_of(whole if name == "train" else splits[name]) for name in encoded}
    tags = {"tags": sorted({example.tag for example in whole})}
    train = encoded.pop("train")
    lines = [text for example in train.examples for text in (example.source, example.target)]
    written = {
        habits_read.KEY: [habits.of_lines(lines)],
        earlier_scores.VERSION_KEY: SCORING_VERSION,
    }
    pairs = (train.prompts, train.targets, training.seed, training.batch_size)
    stream = (
        JoinedPairBatches(*pairs, limits.loss == "all")
        if source.family.is_decoder
        else PairBatches(*pairs)
    )
    scores = _Scores(parts, composed, encoded, start, settings[Decoding])
    scored, contents = {name: sizes[name] for name in encoded}, composed.contents()
    summarize = functools.partial(
        _results, opened.name, scored, scores, contents, mean_from_step, run
    )
    keep = functools.partial(keep_training_set, train.examples if is_controlled else ())
    ready = job.Job(
        "finetune",
        start,
        settings,
        stream,
        described,
        names | tags | written,
        scores,
        summarize,
        measures,
        keep,
    )
    if run:
        return ready.run(run, options)
    return ready.examples(show or 0) | ({"training_set": contents} if is_controlled else {})


def _key(part: controls.Part, parts: Sequence[controls.Part], split: str) -> str:
    """What a run calls a split of one of its tasks."""
    return split if part is parts[0] or split == "train" else f"{part.task.name}.{split}"


class _Scores(Evaluator):
    """The splits of all a run's tasks, each audited and scored by its own task."""

    main_metric = None

    def __init__(
        self,
        parts: Sequence[controls.Part],
        composed: controls.Composed,
        encoded: Mapping[str, EncodedExamples],
        start: Start,
        decoding: Decoding,
    ) -> None:
        history = start.model.history if start.model else []
        self.subtasks, self._evaluators = list(encoded), dict[str, Evaluator]()
        self.scorers: dict[str, Scorer] = {}
        self.audited = Audit({}, {}, None)
        for part in parts:
            key, task = functools.partial(_key, part, parts), part.task
            own = {name: split for name, split in part.splits.items() if key(name) in encoded}
            train = {"train": composed.as_seen_by(task)}
            found = audit(task, train | own, history, start.name, task.data)
            self.audited.withheld.update({key(name): m for name, m in found.withheld.items()})
            counts = self.audited.contaminated
            counts.update(
                {key(n): counts.get(key(n), 0) + c for n, c in found.contaminated.items()}
            )
            if part is parts[0]:
                self.audited = self.audited._replace(data_name=found.data_name)
            of_task = {name: encoded[name] for name in map(key, own)}
            evaluator = task_scores.TaskScores(task, of_task, decoding, self.audited)
            self._evaluators |= dict.fromkeys(of_task, evaluator)
            self.scorers |= evaluator.scorers

    def score(self, runner: Runner, subtask: str) -> Scored:
        return self._evaluators[subtask].score(runner, subtask)

    def log(self, scored: Scored, subtask: str, run: RunFolder, step: int) -> Record:
        return self._evaluators[subtask].log(scored, subtask, run, step)


def _results(
    task: str,
    sizes: Mapping[str, Any],
    scores: _Scores,
    training_set: Mapping[str, Any],
    mean_from_step: int,
    run: RunFolder | None,
    evaluations: list[Line],
    step: int,
) -> dict[str, Any]:
    audited = scores.audited
    checkpoints: dict[int, dict[str, Any]] = {}
    for line in map(dict, evaluations):
        at, split = line.pop("step"), line.pop("split")
        checkpoints.setdefault(at, {"step": at})[split] = without(
            audited.withheld.get(split, ()), line
        )
    averaged = [shares for at, shares in checkpoints.items() if at >= mean_from_step]
    results = {
        "task": task,
        "examples": {name: size["examples"] for name, size in sizes.items()},
        "partial": any(size["examples"] < size["available"] for size in sizes.values()),
        **audited._asdict(),
        "training_set": training_set,
        "checkpoints": list(checkpoints.values()),
        "mean": earlier_scores.mean(averaged),
    }
    if run and not earlier_scores.is_current(run.record().sources):
        rescored = earlier_scores.of_finetuning(run.path, results, scores.scorers.__getitem__)
        return earlier_scores.if_corrected(results, rescored)
    return results | earlier_scores.described(scores.scorers)
