"""Fine-tuning on a task, with every other split decoded and scored at each checkpoint."""

import functools
import statistics
from collections.abc import Mapping
from typing import Any, Literal, Unpack

from structgen import files
from structgen.errors import InputError
from structgen.eval import task_scores
from structgen.eval.audit import Audit, audit, source_of, without
from structgen.interop.starting_point import NamedModel, TrainingOptions
from structgen.settings.schema import Decoding, Examples, Training
from structgen.stages import job
from structgen.tasks import open_task
from structgen.tokens.batches import JoinedPairBatches, PairBatches
from structgen.training.journal import Line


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
    show: int | None = None,
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Fine-tunes `model` on `task`, a built-in or a folder, into `out`, or resumes that run.

    A built-in's splits are those in the folder `data`, or generated ones. The first `eval_limit`
    examples of each split are scored at each checkpoint, and checkpoints from `mean_from_step` on
    enter the mean. Returns the results, or with `show`, that many decoded examples.
    """
    run = job.check_destination(out, show)
    opened, source = open_task(task, data), NamedModel(model, options)
    settings = source.settings(source.family.task_recipe, run, loss=loss, whole_words=whole_words)
    training, limits = settings[Training], settings[Examples]
    if limits.loss == "all" and not source.family.is_decoder:
        raise InputError(f"{model} has an encoder, and writes only targets. Drop --loss all.")
    if eval_limit is not None and eval_limit < 1:
        raise InputError(f"--eval-limit must be at least 1, not {eval_limit}.")
    if mean_from_step > training.steps:
        raise InputError(f"--mean-from-step is past the last step, {training.steps:,}. Lower it.")
    job.check_early("finetune", settings, run)

    splits = task_scores.as_begun(opened.splits(), run.begun_with() if run else None)
    start = source.start(settings, source.task_vocabulary(splits, settings, run), run)
    encoded = task_scores.encode_splits(
        {name: whole[: None if name == "train" else eval_limit] for name, whole in splits.items()},
        start.vocabulary,
        (limits, settings[Decoding], start.architecture.context),
        can_spare_dev=opened.is_built_in,
    )
    splits = {name: splits[name] for name in encoded}
    sizes = {
        name: {
            "examples": len(split.examples),
            "available": len(splits[name]),
            "fingerprint": split.fingerprint,
        }
        for name, split in encoded.items()
    }
    described = {"task": opened.name, **task_scores.mark(opened), **sizes}
    names = {name: source_of(examples) for name, examples in splits.items()}
    tags = {"tags": sorted({example.tag for example in splits["train"]})}
    train = encoded.pop("train")
    pairs = (train.prompts, train.targets, training.seed, training.batch_size)
    stream = (
        JoinedPairBatches(*pairs, limits.loss == "all")
        if source.family.is_decoder
        else PairBatches(*pairs)
    )
    audited = audit(opened, splits, start.model.history if start.model else [], model, opened.data)
    evaluator = task_scores.TaskScores(opened, encoded, settings[Decoding], audited)
    scored = {name: sizes[name] for name in encoded}
    summarize = functools.partial(_results, opened.name, scored, audited, mean_from_step)
    ready = job.Job(
        "finetune", start, settings, stream, described, names | tags, evaluator, summarize
    )
    return ready.run(run, options) if run else ready.examples(show or 0)


def _results(
    task: str,
    sizes: Mapping[str, Any],
    audited: Audit,
    mean_from_step: int,
    evaluations: list[Line],
    step: int,
) -> dict[str, Any]:
    checkpoints: dict[int, dict[str, Any]] = {}
    for line in map(dict, evaluations):
        at, split = line.pop("step"), line.pop("split")
        checkpoints.setdefault(at, {"step": at})[split] = without(
            audited.withheld.get(split, ()), line
        )
    averaged = [scores for at, scores in checkpoints.items() if at >= mean_from_step]
    return {
        "task": task,
        "examples": {name: size["examples"] for name, size in sizes.items()},
        "partial": any(size["examples"] < size["available"] for size in sizes.values()),
        **audited._asdict(),
        "checkpoints": list(checkpoints.values()),
        "mean": _mean(averaged) if averaged else None,
    }


def _mean(checkpoints: list[dict[str, Any]]) -> dict[str, Any]:
    return {"steps": [checkpoint["step"] for checkpoint in checkpoints]} | {
        split: {
            metric: statistics.fmean(checkpoint[split][metric] for checkpoint in checkpoints)
            for metric in scores
        }
        for split, scores in checkpoints[0].items()
        if split != "step"
    }
