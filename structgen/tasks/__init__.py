"""Tasks: examples in splits, the rules that compete to explain them, and their metrics."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TypeVar

from etils import epath

from structgen import files, upgrades
from structgen.checksums import Checksums
from structgen.errors import InputError, unknown
from structgen.tasks.built_in import BUILT_IN
from structgen.tasks.columns import ColumnChoice, Listed
from structgen.tasks.examples import Example, Tree, normalize, to_json_line
from structgen.tasks.folders import (
    RECORD,
    SPLITS,
    beside,
    is_generalization,
    split_of,
    stem_of_train,
)
from structgen.tasks.generation import Generated
from structgen.tasks.grammars.task import GrammarTask
from structgen.tasks.outputs import AUXILIARY_METRICS, OUTPUT_METRICS, Deleted, Fronted, OutputClass
from structgen.tasks.predictions import as_text, is_of_a_run, read_predictions
from structgen.tasks.reading import read_files
from structgen.tasks.scoring import (
    CLASSES,
    SCORING_VERSION,
    Scorer,
    Verdict,
    check_counts,
    metric_title,
)
from structgen.tasks.task import Splits, Task

__all__ = [
    "AUXILIARY_METRICS",
    "BUILT_IN",
    "CLASSES",
    "OUTPUT_METRICS",
    "SCORING_VERSION",
    "Deleted",
    "Example",
    "Fronted",
    "OutputClass",
    "Scorer",
    "Task",
    "Tree",
    "Verdict",
    "is_generalization",
    "is_grammar",
    "is_task",
    "load_splits",
    "metric_title",
    "normalize",
    "open_generator",
    "open_task",
    "read_examples",
    "recorded_task",
    "score",
    "score_examples",
    "to_json_line",
    "with_columns",
    "write_transformations",
]

_UNNAMED = Task("", "")
_Item = TypeVar("_Item")


def is_task(name: files.PathLike) -> bool:
    """Whether `name` is that of a built-in, a folder, a grammar file or a train file."""
    if name in BUILT_IN or not name:
        return bool(name)
    return epath.Path(name).is_dir() or is_grammar(name) or bool(stem_of_train(name))


def is_grammar(path: files.PathLike) -> bool:
    """An editor may have added .txt to its name."""
    return os.fspath(path).lower().removesuffix(".txt").endswith(".grammar")


def open_task(
    task: files.PathLike, data: files.PathLike | None = None, columns: Listed = None
) -> Task:
    """A built-in by its name, a grammar file, a folder of splits, or the train file among them.

    The first two take their examples from the folder `data`, if that is given.
    """
    opened = _open(task, data)
    if columns and opened.data is None:
        raise InputError(f"{task}: generates its splits, so it has no --columns. Drop that.")
    return with_columns(opened, columns)


def with_columns(task: Task, columns: Listed) -> Task:
    return dataclasses.replace(task, columns=ColumnChoice.parse(columns)) if columns else task


def _open(task: files.PathLike, data: files.PathLike | None) -> Task:
    if isinstance(task, str) and task in BUILT_IN:
        return dataclasses.replace(BUILT_IN[task], data=data)
    if not is_task(task):
        if epath.Path(task).is_file():
            raise InputError(
                f"{task}: is neither a task's train file nor a NAME.grammar. Name the folder that"
                " holds its splits, or write it in structgen's grammar format (docs/grammars.md)."
            )
        error = unknown("task", os.fspath(task), BUILT_IN)
        raise InputError(
            f"{error} For a task of your own, name the folder that holds its splits, or a file"
            " NAME.grammar."
        )
    name = os.path.basename(os.path.abspath(task))
    is_folder = epath.Path(task).is_dir()
    if is_grammar(task) and not is_folder:
        name = name[: name.lower().rindex(".grammar")] or name
        grammar_task = GrammarTask(name, title=name, data=data, file=os.fspath(task))
        grammar_task.check()
        return grammar_task
    if data is not None:
        raise InputError(
            f"{task}: is a folder, so its own splits are read, not those of {data}. "
            "Leave out --data, or name a built-in task."
        )
    if not is_folder and (stem := stem_of_train(task)):
        return Task(stem, title=stem, data=epath.Path(task).parent, train_file=os.fspath(task))
    return Task(name, title=name, data=task)


def open_generator(task: files.PathLike) -> Generated:
    if not isinstance(opened := open_task(task), Generated):
        raise InputError(f"{task}: is a folder. Name a built-in task or a grammar file.")
    return opened


def recorded_task(name: str, is_built_in: bool) -> Task:
    """The task that a run's record names. It scores, and a folder need no longer exist."""
    if is_built_in and name not in BUILT_IN:
        raise unknown("task", name, BUILT_IN)
    return BUILT_IN[name] if is_built_in else Task(name, title=name)


def read_examples(path: files.PathLike, task: Task | None = None) -> list[Example]:
    """The examples in one file of any form, with the tags and columns of `task`."""
    return read_files(task or _UNNAMED, [path], lambda: beside(path))[0]


def load_splits(
    task: files.PathLike,
    data: files.PathLike | None = None,
    *,
    seed: int = 0,
    columns: Listed = None,
) -> Splits:
    """The splits of a folder, a built-in or a grammar file. The last two may read `data`."""
    return open_task(task, data, columns).splits(seed)


def write_transformations(task: files.PathLike, out: files.PathLike, *, seed: int = 0) -> None:
    """Generates a built-in's or a grammar file's splits, as `out`/{train,dev,test,gen}.jsonl."""
    opened = open_generator(task)
    settings = {"task": opened.name, "seed": seed, "grammar": opened.definition}
    if (epath.Path(out) / RECORD).exists():
        _check_repeat(epath.Path(out), opened, settings)
        return
    with files.building_folder(out) as folder:
        splits = opened.splits(seed)
        for split, examples in splits.items():
            files.write_text(folder / f"{split}.jsonl", "".join(map(to_json_line, examples)))
        record = {name: value for name, value in settings.items() if value is not None}
        if splits["gen"][0].constructions is not None:
            record["constructions"] = opened.construction_names
        if isinstance(opened, GrammarTask):
            record["edition"] = opened.edition
        upgrades.SPLITS.write(folder / RECORD, {**record, "sha256": _digests(folder)})


def _digests(folder: epath.Path) -> dict[str, str]:
    paths = (folder / f"{split}.jsonl" for split in SPLITS)
    return {path.name: files.file_digest(path) for path in paths if path.is_file()}


def _check_repeat(folder: epath.Path, task: Task, settings: Mapping[str, object]) -> None:
    record = upgrades.SPLITS.read(folder / RECORD)
    for name, value in settings.items():
        if record.get(name) != value:
            other = f"{name} {record.get(name)}, not {value}"
            other = "another version of the grammar" if name == "grammar" else other
            raise InputError(f"{folder}: was generated with {other}. Choose a new folder.")
    if record["sha256"] != _digests(folder):
        raise InputError(f"{folder}: its splits have been changed or removed. Choose a new folder.")
    is_earlier = isinstance(task, GrammarTask) and record["edition"] != task.edition
    if is_earlier and task.splits(record["seed"])["gen"] != read_examples(folder / "gen.jsonl"):
        raise InputError(
            f"{folder}: holds the examples that an earlier release generated, which have been"
            " corrected. Choose a new folder."
        )


def score(
    task: files.PathLike | None,
    gold: files.PathLike,
    predictions: files.PathLike,
    *,
    columns: Listed = None,
) -> dict[str, float]:
    """Scores a file of predictions, one a line, against a file of examples."""
    opened = with_columns(_UNNAMED if task is None else open_task(task), columns)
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
    split = split_of(gold)
    scorer = Scorer(opened, examples, opened.withheld(examples, split), split)
    left_out = {"left_out": scorer.left_out} if scorer.left_out else {}
    verdicts = scorer.verdicts(outputs)
    by_category = scorer.by_category(verdicts).items()
    categories = {f"sequence_accuracy/{name}": share for name, share in by_category}
    return {"examples": len(examples), **left_out, **scorer.shares(verdicts), **categories}


def score_examples(
    task: files.PathLike | None, examples: Sequence[Example], predictions: Sequence[str]
) -> dict[str, float]:
    """The metrics that apply, as shares from 0 to 1. Without a task, they are a folder's."""
    opened = _UNNAMED if task is None else open_task(task)
    examples = _listed(examples, Example, "examples")
    predictions = _listed(predictions, str, "predictions")
    check_counts(examples, predictions)
    return opened.score(examples, as_text(opened, examples, predictions, "predictions"))


def _listed(given: Iterable[_Item], kind: type[_Item], name: str) -> list[_Item]:
    """A string would be read by letter, a table or a dict by key, and a set in any order."""
    is_misread = isinstance(given, str | Mapping | Set) or hasattr(given, "columns")
    if is_misread or not isinstance(given, Iterable):
        raise InputError(f"{name}: is a {type(given).__name__}. Give a list of {kind.__name__}.")
    for number, item in enumerate(listed := list(given), 1):
        if not isinstance(item, kind):
            remedy = 'Give "" for an empty one' if kind is str else "Take them from load_splits"
            raise InputError(f"{name}:{number}: {item!r:.60} is no {kind.__name__}. {remedy}.")
    return listed
