"""What a task's splits must pass before their scores mean what they seem to."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.records import RunRecord
from structgen.tasks import Example, Task, normalize, read_examples
from structgen.tasks.generation import Generated
from structgen.tasks.task import sentences_of

_GENERATED = "generated "  # How the place of a generated example starts.

Splits = Mapping[str, Sequence[Example]]


class Audit(NamedTuple):
    """Its fields are keys of a task's results."""

    withheld: dict[str, list[str]]  # By split, the metrics that a wrong rule would pass.
    # By split, the sentences that were trained on. Under train, examples that give the rule away.
    contaminated: dict[str, int]
    data_name: str | None  # What the examples are called, unless by the task's own title.


def audit(
    task: Task, splits: Splits, earlier: Iterable[RunRecord], near: files.PathLike, data: object
) -> Audit:
    """Of `splits`, from the folder or file `data`, for a model that the `earlier` runs made.

    Those runs' train files are read again, if they are still there. `near` is the model's folder.
    """
    scored = {name: examples for name, examples in splits.items() if name != "train"}
    stored = {} if data is None else splits  # Generated splits are sound by construction.
    train = list(stored.get("train", ()))
    for run in (run for run in earlier if run.kind == "finetune"):
        train += _trained_on(run, task, scored, near)
    trained = sentences_of(train)
    counts = {
        name: sum(normalize(example.source) in trained for example in examples)
        for name, examples in scored.items()
        if name != "dev"
    }
    tags = {example.tag for examples in scored.values() for example in examples}
    given = (e for e in train if e.tag in tags and not e.place.startswith(_GENERATED))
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


def _trained_on(run: RunRecord, task: Task, scored: Splits, near: files.PathLike) -> list[Example]:
    if not run.sources["train"].startswith(_GENERATED):
        return _stored_split(run, "train", near)
    is_apart = all(source_of(scored[name]) == run.sources.get(name) for name in scored)
    if is_apart or run.task != (task.name, task.is_built_in) or not isinstance(task, Generated):
        return []
    if run.sources["test"].startswith(_GENERATED):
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
