"""What an experiment's folder keeps in order to be repeated. It is part of `experiment.json`."""

import dataclasses
import importlib.metadata
import json
import os
import platform
from collections.abc import Mapping
from typing import Literal, Self

from etils import epy

from structgen.version import VERSION

with epy.lazy_imports():
    import numpy as np

InputKind = Literal[
    "plan",
    "module",
    "corpus",
    "treebank",
    "task",
    "suite",
    "default suite",  # One that lay in the data folder, so that the plan has no path for it.
    "model",
    "vocabulary",
    "size file",
    "table",
    "edit",  # A file that an edit of a corpus reads.
]
CODE_KINDS: tuple[InputKind, ...] = ("plan", "module")
CORPUS_KINDS: tuple[InputKind, ...] = ("corpus", "treebank")

# Those whose releases can change a corpus's lines, a vocabulary or a run's numbers.
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "numpy", "sentencepiece", "tokenizers", "sentencex")


@dataclasses.dataclass(frozen=True)
class StoredInput:
    """A file or folder of the user's, as the experiment read it."""

    kind: InputKind
    name: str  # By which `--corpus NAME=PATH` says where it lies now.
    path: str  # As the plan knows it.
    role: str  # As in `Pin`.
    location: str  # Where it last lay outside any experiment's folder, from the root.
    sha256: str
    bytes: int
    copy: str | None  # Within the experiment's folder.
    # Those that were read, relative to it. A corpus has none listed, since its reader finds them.
    files: tuple[str, ...]

    @property
    def title(self) -> str:
        name = self.name if self.kind in CORPUS_KINDS else self.path
        return f"the {self.kind.removeprefix('default ')} {name}"

    def has_copy_at(self, location: str) -> bool:
        return self.copy is not None and location.endswith(self.copy)


@dataclasses.dataclass(frozen=True)
class Command:
    """One that has worked on the folder. It holds nothing from the environment."""

    line: str
    versions: dict[str, str]


@dataclasses.dataclass(frozen=True)
class Roots:
    """The folders from which a plan may have made its absolute paths."""

    working: str
    home: str

    @classmethod
    def here(cls) -> Self:
        return cls(os.getcwd(), os.path.expanduser("~"))


@dataclasses.dataclass(frozen=True)
class Manifest:
    """The plan of the latest command, which is the one that the folder follows."""

    experiment: str  # A built-in's name, or the path of the plan's file as it was given.
    settings: dict[str, object]  # The changes that --set made.
    corpora: dict[str, str]  # The paths that --corpus gave.
    roots: Roots
    inputs: tuple[StoredInput, ...] = ()
    commands: tuple[Command, ...] = ()


def versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"structgen": VERSION, "python": platform.python_version(), **packages}


def as_json(settings: Mapping[str, object]) -> dict[str, object]:
    """Settings from Python, as values that JSON holds and that mean the same."""

    def plain(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        return list(value) if isinstance(value, range) else str(value)

    return json.loads(json.dumps(dict(settings), default=plain))
