"""What a task's splits must pass before their scores mean what they seem to."""

import dataclasses
import gzip
import itertools
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath

from structgen import files, hosts
from structgen.errors import InputError
from structgen.records import RunRecord
from structgen.tasks import Example, Task, normalize, read_examples, to_json_line
from structgen.tasks.controls import ADDED, GENERATED, is_added
from structgen.tasks.generation import Generated
from structgen.tasks.task import sentences_of
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

# In the folder of a run with controls, by whether the examples were added to disambiguate.
_KEPT = {False: "training_set/train.jsonl.gz", True: "training_set/disambiguating.jsonl.gz"}

Splits = Mapping[str, Sequence[Example]]


class Audit(NamedTuple):
    """Its fields are keys of a task's results."""

    withheld: dict[str, list[str]]  # By split, the metrics that a wrong rule would pass.
    # By split, the sentences that were trained on. Under train, examples that give the rule away,
    # unless they were asked for.
    contaminated: dict[str, int]
    data_name: str | None  # What the examples are called, unless by the task's own title.


def audit(
    task: Task, splits: Splits, earlier: Sequence[RunRecord], near: files.PathLike, data: object
) -> Audit:
    """Of `splits`, from the folder or file `data`, for a model that the `earlier` runs made.

    Those runs' train files are read again, if they are still there. `near` is the model's folder.
    """
    scored = {name: examples for name, examples in splits.items() if name != "train"}
    stored = {} if data is None else splits  # Generated splits are sound by construction.
    train = [e for e in splits.get("train", ()) if stored or not e.place.startswith(GENERATED)]
    folders = [near, *(run.origin["name"] for run in earlier if "name" in run.origin)]
    for run in (run for run in earlier if run.kind == "finetune"):
        train += _kept_training_set(run, folders) or _trained_on(run, task, scored, near)
    trained = sentences_of(train)
    counts = {
        name: sum(normalize(example.source) in trained for example in examples)
        for name, examples in scored.items()
        if name != "dev"
    }
    tags = {example.tag for examples in scored.values() for example in examples}
    given = (e for e in train if e.tag in tags and not e.place.startswith((GENERATED, ADDED)))
    counts["train"] = sum(map(task.rules_differ, given))
    withheld = {name: task.withheld(scored[name], name) for name in scored if name in stored}
    is_as_titled = data is None or all(map(task.describes, scored.values()))
    return Audit(
        {name: metrics for name, metrics in withheld.items() if metrics},
        {name: count for name, count in counts.items() if count},
        None if is_as_titled else own_name(data, task.name),
    )


def own_name(data: object, suite: str) -> str:
    """What a user's folder or file is called, which is never what the `suite` itself is."""
    name = os.path.basename(os.path.abspath(str(data)))
    name = name.partition(".json")[0] or name
    return f"own {name}" if name.lower() == suite else name


def without(withheld: Sequence[str], scores: Mapping[str, Any]) -> dict[str, Any]:
    """For scores that were stored before a metric was known to be unsound."""
    return {metric: value for metric, value in scores.items() if metric not in withheld}


def source_of(examples: Sequence[Example]) -> str:
    """A place is "file:line", or says that the split was generated."""
    return examples[0].place.rpartition(":")[0]


def keep_training_set(examples: Sequence[Example], run: RunFolder) -> None:
    """Saves what controls have made, for users to read and for later audits."""
    for are_added, name in _KEPT.items():
        lines = "".join(to_json_line(e) for e in examples if is_added(e) == are_added)
        if lines and hosts.is_primary() and not run.is_finished():
            with files.writing(run.path / name) as stream:
                stream.write(gzip.compress(lines.encode(), compresslevel=4, mtime=0))


def _kept_training_set(run: RunRecord, models: Sequence[files.PathLike]) -> list[Example]:
    """Empty unless the run had controls, and is one of `models` or has one as a checkpoint."""
    if not run.has_controls:
        return []
    for model in map(epath.Path, models):
        folder = RunFolder(model.parent.parent if model.parent.name == "checkpoints" else model)
        if folder.exists() and folder.record().data == run.data:
            paths = {are_added: folder.path / name for are_added, name in _KEPT.items()}
            return [
                Example(e.tag, e.source, e.target, ADDED * are_added + e.place, e.linear)
                for are_added, path in paths.items()
                if path.is_file()
                for e in read_examples(path)
            ]
    if run.environments:  # A run that is about to begin has none.
        logger.warning(
            f"The run that trained {models[0]} on {run.data['task']} is not at hand. Its task's"
            " train split is checked for scored sentences, and not what its controls made of that."
        )
    return []


def _trained_on(run: RunRecord, task: Task, scored: Splits, near: files.PathLike) -> list[Example]:
    if not run.sources["train"].startswith(GENERATED):
        return _stored_split(run, "train", near)
    is_apart = all(source_of(scored[name]) == run.sources.get(name) for name in scored)
    if is_apart or run.task != (task.name, task.is_built_in) or not isinstance(task, Generated):
        return []
    if run.sources["test"].startswith(GENERATED):
        return dataclasses.replace(task, data=None).splits()["train"]
    names = (name for name in run.data if name in run.sources and name != "train")
    held_out = itertools.chain.from_iterable(_stored_split(run, name, near) for name in names)
    return task.generate_train(0, examples) if (examples := list(held_out)) else []


def _stored_split(run: RunRecord, split: str, near: files.PathLike) -> list[Example]:
    """Empty if the file is gone, or has another size now.

    A run does not record where its command was given, which is mostly a folder above it.
    """
    source = run.sources[split]
    bases = [] if files.is_remote(near) or files.is_remote(source) else files.absolute(near).parents
    for path in dict.fromkeys([*(base / source for base in bases), epath.Path(source)]):
        try:
            if len(examples := read_examples(path)) == run.data[split]["available"]:
                return examples
        except InputError:
            continue
    return []
