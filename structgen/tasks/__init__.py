"""Tasks: examples in splits, the rules that compete to explain them, and their metrics."""

import dataclasses
import os
from collections.abc import Mapping, Sequence

from etils import epath

from structgen import files
from structgen.checksums import Checksums
from structgen.errors import InputError, unknown
from structgen.tasks.built_in import BUILT_IN
from structgen.tasks.examples import Example, Tree, normalize, read_file, to_json_line
from structgen.tasks.predictions import as_text, is_of_a_run, read_predictions
from structgen.tasks.task import (
    CLASSES,
    FORMAT_VERSION,
    RECORD,
    SPLITS,
    Splits,
    Task,
    check_counts,
    is_generalization,
    metric_title,
    split_of,
)

__all__ = [
    "BUILT_IN",
    "CLASSES",
    "Example",
    "Task",
    "Tree",
    "is_generalization",
    "load_splits",
    "metric_title",
    "normalize",
    "open_task",
    "read_examples",
    "recorded_task",
    "score",
    "score_examples",
    "to_json_line",
    "write_transformations",
]

_UNNAMED = Task("", "")


def open_task(task: files.PathLike, data: files.PathLike | None = None) -> Task:
    """A built-in by its name, with the examples in `data` if that is given, or else a folder."""
    if isinstance(task, str) and task in BUILT_IN:
        return dataclasses.replace(BUILT_IN[task], data=data)
    if not (task and epath.Path(task).is_dir()):
        error = unknown("task", os.fspath(task), BUILT_IN)
        raise InputError(f"{error} For a task of your own, name the folder that holds its splits.")
    if data is not None:
        raise InputError(
            f"{task}: is a folder, so its own splits are read, not those of {data}. "
            "Leave out --data, or name a built-in task."
        )
    name = os.path.basename(os.path.abspath(task))
    return Task(name, title=name, data=task)


def recorded_task(name: str, is_built_in: bool) -> Task:
    """The task that a run's record names. It scores, and a folder need no longer exist."""
    if is_built_in and name not in BUILT_IN:
        raise unknown("task", name, BUILT_IN)
    return BUILT_IN[name] if is_built_in else Task(name, title=name)


def read_examples(path: files.PathLike, task: Task | None = None) -> list[Example]:
    """The examples in one TSV or JSON-lines file, plain or compressed, with the tags of `task`."""
    return read_file(path, (task or _UNNAMED).check_tag)


def load_splits(
    task: files.PathLike, data: files.PathLike | None = None, *, seed: int = 0
) -> Splits:
    """The splits of a folder, or of a built-in: those in the folder `data`, or generated ones."""
    return open_task(task, data).splits(seed)


def write_transformations(task: str, out: files.PathLike, *, seed: int = 0) -> None:
    """Generates the splits of a built-in `task` into `out`, as {train,dev,test,gen}.jsonl."""
    if task not in BUILT_IN:
        raise unknown("task", task, BUILT_IN)
    settings = {"task": task, "seed": seed}
    if (epath.Path(out) / RECORD).exists():
        _check_repeat(epath.Path(out), settings)
        return
    with files.building_folder(out) as folder:
        for split, examples in BUILT_IN[task].splits(seed).items():
            files.write_text(folder / f"{split}.jsonl", "".join(map(to_json_line, examples)))
        record = {**settings, "sha256": _digests(folder)}
        files.write_record(folder / RECORD, record, FORMAT_VERSION)


def _digests(folder: epath.Path) -> dict[str, str]:
    paths = (folder / f"{split}.jsonl" for split in SPLITS)
    return {path.name: files.file_digest(path) for path in paths if path.is_file()}


def _check_repeat(folder: epath.Path, settings: Mapping[str, object]) -> None:
    record = files.read_record(folder / RECORD, FORMAT_VERSION)
    for name, value in settings.items():
        if record.get(name) != value:
            raise InputError(
                f"{folder}: was generated with {name} {record.get(name)}, not {value}. "
                "Choose a new folder."
            )
    if record.get("sha256") != _digests(folder):
        raise InputError(f"{folder}: its splits have been changed or removed. Choose a new folder.")


def score(
    task: files.PathLike | None, gold: files.PathLike, predictions: files.PathLike
) -> dict[str, float]:
    """Scores a file of predictions, one a line, against a TSV or JSON-lines file of examples."""
    opened = _UNNAMED if task is None else open_task(task)
    for path in map(files.absolute, (gold, predictions)):  # They may be a run's own.
        Checksums(path.parent.parent).check(path)
    examples = read_examples(gold, opened)
    opened.check_linear_column(examples)
    outputs = read_predictions(predictions, examples)
    if len(outputs) != len(examples):
        raise InputError(
            f"{predictions}: has {len(outputs):,} predictions, but {gold} has {len(examples):,} "
            "examples. Give one line for each, in order; a blank line is an empty prediction."
        )
    if not is_of_a_run(predictions):
        outputs = as_text(opened, examples, outputs, predictions)
    # Copies mark a file as a test split, which is not meant to tell the rules apart.
    has_copies = any(normalize(e.source) == normalize(e.target) for e in examples)
    if not has_copies or any(map(opened.rules_differ, examples)):
        opened.warn_of_undecided(examples)
    withheld = opened.withheld(examples, split_of(gold))
    return {"examples": len(examples), **opened.score(examples, outputs, withheld)}


def score_examples(
    task: files.PathLike | None, examples: Sequence[Example], predictions: Sequence[str]
) -> dict[str, float]:
    """The metrics that apply, as shares from 0 to 1. Without a task, they are a folder's."""
    opened = _UNNAMED if task is None else open_task(task)
    check_counts(examples, predictions)
    return opened.score(examples, as_text(opened, examples, predictions, "predictions"))
