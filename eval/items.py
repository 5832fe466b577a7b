"""The items that a run was scored on, which it keeps so that its folder needs no other file.

`texts/NAME.jsonl.gz` has those of a subtask or split, in the order of their stored outcomes.
"""

import gzip
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from etils import epath

from structgen import files, hosts
from structgen.errors import DamageError
from structgen.tasks import Example, Scorer, Task, Verdict
from structgen.training.run_folder import RunFolder

FOLDER = "texts"

_ID_BYTES = 6


class Item(NamedTuple):
    """What a model was asked, as the user gave it."""

    id: str  # A hash of its text, and so the same in every run.
    text: Mapping[str, str]  # Under our names for its parts.
    columns: Mapping[str, str]  # All else that the user's file says of it, under the user's names.

    @classmethod
    def of(cls, text: Mapping[str, str], columns: Mapping[str, str]) -> Self:
        return cls(id_of(text.values()), text, columns)


def id_of(texts: Iterable[str]) -> str:
    joined = "\n".join(filter(None, texts)).encode(errors="surrogatepass")
    return hashlib.blake2b(joined, digest_size=_ID_BYTES).hexdigest()


def of_examples(task: Task, examples: Iterable[Example]) -> list[Item]:
    return [_of_example(task, example) for example in examples]


def _of_example(task: Task, example: Example) -> Item:
    asked = {"tag": example.tag, "source": example.source, "target": example.target}
    constructions = task.constructions(example)
    text = asked | {
        "linear_target": task.linear_output(example) or "",
        "constructions": ", ".join(sorted(constructions)),
    }
    # A built-in task has a finer account of its gen sentences, by which the report divides them.
    features = task.construction(example)
    if features and not all(name in features for name in constructions):
        text["features"] = features
    return Item(id_of(asked.values()), text, dict(example.columns))


def judged(scorer: Scorer, verdict: Verdict) -> dict[str, Any]:
    """What is stored of the verdict on one output, with each of the task's own metrics."""
    metrics = [name for name in scorer.checks if name in scorer.metrics]
    return {
        "whole": verdict.whole,
        "fronted": verdict.fronted,
        "deleted": verdict.deleted,
        "counts": verdict.counts,
        "correct": verdict.is_correct,
        "class": verdict.opening,
    } | {name: name in verdict.metrics for name in metrics if name != "sequence_accuracy"}


def path_of(folder: epath.Path, name: str) -> epath.Path:
    return folder / FOLDER / f"{name}.jsonl.gz"


def write(run: RunFolder, name: str, items: Sequence[Item]) -> None:
    """A file that already says the same is left alone."""
    if not (items and hosts.is_primary()):
        return
    lines = "".join(json.dumps(item._asdict()) + "\n" for item in items)
    content = gzip.compress(lines.encode(), compresslevel=3, mtime=0)
    path = path_of(run.path, name)
    if not path.is_file() or path.read_bytes() != content:
        run.confirm_ownership()
        with files.writing(path) as stream:
            stream.write(content)


def read(path: epath.Path) -> list[Item]:
    try:
        lines = gzip.decompress(path.read_bytes()).splitlines()
        return [Item(**json.loads(line)) for line in lines]
    except (*files.DAMAGED_STREAM_ERRORS, ValueError, TypeError) as error:
        raise DamageError(f"{path} is damaged ({error})", "Restore it from a copy.") from None
