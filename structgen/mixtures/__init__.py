"""What a model is pre-trained on: corpora and the rates at which they mix, by path or by name."""

import math
from collections.abc import Sequence
from typing import Any

from structgen import files
from structgen.errors import InputError, unknown
from structgen.mixtures import prepared
from structgen.mixtures.conditions import CONDITIONS, GENRES
from structgen.mixtures.parts import Mixture, open_part
from structgen.tasks import BUILT_IN


def open_mixture(
    corpus: files.Paths, task: str | None, rates: Sequence[float] | None = None
) -> Mixture:
    """The corpora at some paths, or those of a registered task."""
    paths = files.as_paths(corpus)
    if bool(paths) == (task is not None):
        raise InputError("Give either --corpus PATH or --task NAME.")
    if task is not None:
        if rates is not None:
            raise InputError("A task has its own rates. Use --rates with --corpus.")
        return open_registered(task)
    if rates is None:
        return Mixture([open_part(path) for path in paths])
    if len(rates) != len(paths) or not all(0 < rate < math.inf for rate in rates):
        raise InputError(f"--rates needs one positive number for each of the {len(paths)} corpora.")
    return Mixture([open_part(path, rate) for path, rate in zip(paths, rates, strict=True)])


def open_registered(name: str) -> Mixture:
    """A data condition of the paper, `module:task`, or `tfds:dataset`."""
    if ":" in name:
        return prepared.open_prepared(name)
    if name in BUILT_IN:
        raise InputError(f"{name} is a transformation. Use `structgen finetune --task {name}`.")
    if (condition := CONDITIONS.get(name.lower())) is None:
        error = unknown("task", name, CONDITIONS)
        raise InputError(f"{error} For a seqio task of your own, write MODULE:{name}.")
    return Mixture(condition.parts(), condition.vocabulary_size)


def list_tasks() -> dict[str, Any]:
    """The built-in tasks, and which of their corpora are there. No data is read."""
    found = {genre: [str(path) for path in genre.paths()] for genre in GENRES}
    conditions = [
        {
            "name": name,
            "kind": "pretrain",
            "corpora": [{"name": s.genre.name, "words": s.words} for s in condition.samples],
            "vocab_size": condition.vocabulary_size,
            "available": all(len(found[s.genre]) == 1 for s in condition.samples),
        }
        for name, condition in CONDITIONS.items()
    ]
    generated: list[dict[str, Any]] = [
        {"name": name, "kind": "finetune", "corpora": [], "vocab_size": None, "available": True}
        for name in BUILT_IN
    ]
    return {
        "tasks": conditions + generated,
        "corpora": {
            genre.name: {"paths": paths, "remedy": None if paths else genre.remedy()}
            for genre, paths in found.items()
        },
    }
