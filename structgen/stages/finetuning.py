"""Fine-tuning on a task, with every other split decoded and scored at each checkpoint."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from structgen import files
from structgen.errors import InputError
from structgen.eval.tasks import audit, editions, task_scores, training_sets
from structgen.eval.tasks.exposure import Exposure
from structgen.eval.tasks.finetuning_scores import FinetuningScores, split_name
from structgen.eval.tasks.task_lengths import Lengths, Room, encode_splits
from structgen.families.ngram import NGram
from structgen.interop import habits_read, notes
from structgen.interop.starting_point import Start
from structgen.settings import bindings
from structgen.settings.bindings import Settings
from structgen.settings.schema import Decoding, Examples, TrainingSet
from structgen.specs import TaskData, TrainSpec
from structgen.stages import job, measuring
from structgen.stages.options import Command, TrainingOptions
from structgen.tasks import Example, Task, controls, open_task
from structgen.tasks.columns import Listed
from structgen.tasks.encoding import EncodedExamples
from structgen.tokens import habits
from structgen.tokens.pairs import JoinedPairBatches, PairBatches
from structgen.training.run_folder import RunFolder


def finetune(
    model: files.PathLike,
    *,
    task: files.PathLike,
    out: files.PathLike | None = None,
    data: files.PathLike | None = None,
    columns: Listed = None,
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
    measure: measuring.Measures = (),
    show: int | None = None,
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Fine-tunes `model` on `task`, a built-in, folder or grammar, into `out`, or resumes that run.

    A built-in's splits are those in the folder `data`, or generated ones. `columns` says which
    columns of the splits to read. The first `eval_limit` examples of each split are scored at each
    checkpoint, and checkpoints from `mean_from_step` on enter the mean. Each `measure`, a suite or
    the arguments of `evaluate`, is taken there too. The arguments from `train_size` to
    `disambiguated` control what the training set holds: see `TrainingSet`. Returns the results, or
    with `show`, that many decoded examples.
    """
    command = Command(model, measure, options)
    settings = command.settings(
        command.family.task_recipe,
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
    # Text may list several tasks, with commas. A list may hold paths that have commas themselves.
    listed = () if isinstance(with_tasks, str | None) else files.as_paths(with_tasks)
    examples: TaskData[files.PathLike] = TaskData(
        settings[TrainingSet],
        settings[Decoding],
        task,
        mean_from_step,
        data=data,
        columns=columns,
        with_tasks=tuple(listed),
        eval_limit=eval_limit,
    )
    return run_finetuning(command.spec(examples, settings), out, show)


def run_finetuning(
    spec: TrainSpec[files.PathLike, TaskData[files.PathLike]],
    out: files.PathLike | None,
    show: int | None = None,
) -> dict[str, Any]:
    run = job.check_destination(out, show)
    opened = open_task(spec.data.task, spec.data.data, spec.data.columns)
    spec, source = job.settle(spec, run)
    tasks, asked = controls.open_tasks(opened, spec.data.with_tasks, spec.data.training_set)
    settings, is_controlled = spec.settings.with_section(asked), asked != TrainingSet()
    training, limits, eval_limit = spec.training, settings[Examples], spec.data.eval_limit
    if isinstance(source.architecture, NGram):
        raise InputError(
            f"{source.name} is an n-gram model, which has no weights to fine-tune. Use a network,"
            " such as lstm-small, or score its preference between a task's outputs with `structgen"
            " evaluate --suite preference`."
        )
    if not source.architecture.can_write:
        raise InputError(
            f"{source.name} is a {source.architecture.title}, which writes no output, so it cannot"
            " learn a task. Use a decoder or a T5, or score its preference between a task's outputs"
            " with `structgen evaluate --suite preference`."
        )
    if limits.loss == "all" and not source.architecture.is_causal:
        raise InputError(f"{source.name} has an encoder, and writes only targets. Drop --loss all.")
    if eval_limit is not None and eval_limit < 1:
        raise InputError(f"--eval-limit must be at least 1, not {eval_limit}.")
    if spec.data.mean_from_step > training.steps:
        raise InputError(f"--mean-from-step is past the last step, {training.steps:,}. Lower it.")
    measures = measuring.requests(spec.measures, spec.data)
    room = Room.of_training(settings, bindings.read_settings(source.architecture.task_recipe))
    job.check_early("finetune", _as_grown(settings, room, run), run)

    tasks = editions.as_begun(tasks, run, source.model.history if source.model else [])
    parts = [controls.TaskSplits(each, each.splits()) for each in tasks]
    composed = controls.compose(parts, asked)
    held_out = {
        split_name(part, parts, name): examples
        for part in parts
        for name, examples in part.splits.items()
        if name != "train"
    }
    # Before any control, so that runs which differ in their controls share a vocabulary.
    whole = [example for part in parts for example in part.splits["train"]]
    added = list(filter(controls.is_added, composed.examples))
    texts = {"train": whole, "added": added} | held_out
    start = source.start(source.task_vocabulary(texts, limits, run), run)

    exposure = _exposure(start, composed)
    held_out = task_scores.as_begun(held_out, run.begun_with() if run else None)
    scored = exposure.marking_seen({name: split[:eval_limit] for name, split in held_out.items()})
    encoded = encode_splits(
        {"train": composed.examples} | scored,
        start.vocabulary,
        room._replace(context=start.architecture.context),
        can_spare_dev=opened.is_built_in,
    )
    settings = _as_grown(room.fitted(Lengths.needed(encoded)).set_in(settings), room, run)
    data_record = _data_record(tasks, encoded, {"train": composed.examples} | held_out)
    train = encoded.pop("train")
    sources = _sources(opened, {"train": whole} | {n: held_out[n] for n in encoded}, train.examples)
    pairs = (train.prompts, train.targets, training.seed, training.batch_size)
    stream = (
        JoinedPairBatches(*pairs, limits.loss == "all")
        if source.architecture.is_causal
        else PairBatches(*pairs)
    )
    early_steps = set(training.scheduled_steps) - set(training.regular_steps)
    scores = FinetuningScores(parts, encoded, exposure, settings[Decoding], early_steps=early_steps)
    described = {
        "task": opened.name,
        "examples": {name: len(split.examples) for name, split in encoded.items()},
        "partial": any(len(split.examples) < len(held_out[n]) for n, split in encoded.items()),
        "training_set": composed.contents(),
    }
    kept = {notes.TRAINED_SENTENCES: exposure.to_bytes()}
    kept |= training_sets.controlled_files(train.examples if is_controlled else ())
    ready = job.Job(
        "finetune",
        start,
        spec.with_settings(settings),
        stream,
        data_record,
        sources,
        scores,
        functools.partial(scores.results, described, spec.data.mean_from_step, run),
        {name: dataclasses.replace(each, exposure=exposure) for name, each in measures.items()},
        functools.partial(training_sets.keep, kept),
    )
    if run:
        return ready.run(run)
    contents = {"training_set": described["training_set"]} if is_controlled else {}
    return ready.examples(show or 0) | contents


def _as_grown(settings: Settings, room: Room, run: RunFolder | None) -> Settings:
    """With the lengths to which a run's limits grew when it began."""
    record = run.record() if run and run.exists() else None
    if not record or record.kind != "finetune":
        return settings
    limits, decoding = (record.settings[section.__name__] for section in (Examples, Decoding))
    return room.fitted(Lengths.allowed(Examples(**limits), Decoding(**decoding))).set_in(settings)


def _exposure(start: Start, composed: controls.Composed) -> Exposure:
    """All that the model will have been fine-tuned on."""
    tasks = [task for task, _ in composed.by_task]
    shown = collections.Counter[Example]()
    for task in tasks:
        shown |= collections.Counter(audit.showing_rule(task, composed.as_seen_by(task)))
    earlier = audit.exposure_of(start.model, tasks[0]) if start.model else Exposure()
    return earlier.with_examples(composed.examples, shown.elements())


def _data_record(
    tasks: Sequence[Task], encoded: Mapping[str, EncodedExamples], available: audit.Splits
) -> dict[str, Any]:
    """What must not change on resuming."""
    others = {"other_tasks": [other.name for other in tasks[1:]]} if tasks[1:] else {}
    sizes = {
        name: {
            "examples": len(split.examples),
            "available": len(available[name]),
            "fingerprint": split.fingerprint,
        }
        for name, split in encoded.items()
    }
    return {"task": tasks[0].name, **task_scores.mark(*tasks), **others, **sizes}


def _sources(task: Task, splits: audit.Splits, trained: Sequence[Example]) -> dict[str, Any]:
    """Where the examples came from, and how they were read and written."""
    lines = [text for example in trained for text in (example.source, example.target)]
    return {
        **{name: training_sets.source_of(examples) for name, examples in splits.items()},
        **({"columns": str(task.columns)} if task.columns.columns else {}),
        "tags": sorted({example.tag for example in splits["train"]}),
        habits_read.KEY: [habits.of_lines(lines)],
    }
