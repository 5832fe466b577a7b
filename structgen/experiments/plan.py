"""A plan is a graph of stages, each a call that fills one folder or file and can be repeated."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from etils import epath

from structgen import files
from structgen.settings.bindings import Overrides, Settings
from structgen.settings.schema import Architecture

# Arguments that the resolved settings stand for, or that change no result.
_NOT_DECIDING = {*Overrides.__annotations__, "keep_checkpoints"}


@dataclasses.dataclass(frozen=True)
class Given:
    """Data from outside the experiment. It counts by its content, wherever it lies."""

    path: str
    fingerprint: str | None = None
    missing: str | None = None  # Why it cannot be used.


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    kind: str
    name: str  # Its path within the experiment's folder.
    function: Callable[..., Any]  # Called with `arguments` and `out`.
    arguments: Mapping[str, Any]  # A Stage, Checkpoint or Given among them is passed as its path.
    labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Its cell in the grid.
    settings: Settings | None = None
    architecture: Architecture | None = None
    kept_steps: tuple[int, ...] | None = None  # If given, other checkpoints go once it is done.

    @property
    def is_run(self) -> bool:
        """Whether it uses the devices. Other stages prepare data, on the primary host alone."""
        return self.kind in ("pretrain", "finetune", "evaluate")

    @property
    def needs(self) -> list["Stage"]:
        stages = (i.run if isinstance(i, Checkpoint) else i for i in self._inputs())
        return list(dict.fromkeys(stage for stage in stages if isinstance(stage, Stage)))

    @functools.cached_property
    def missing(self) -> list[str]:
        """What it lacks, itself or through the stages that it needs."""
        own = [i.missing for i in self._inputs() if isinstance(i, Given) and i.missing]
        return list(dict.fromkeys(own + [reason for need in self.needs for reason in need.missing]))

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides its output, and no path."""
        settings = self.settings.as_dict() if self.settings else {}
        deciding = {k: v for k, v in self.arguments.items() if k not in _NOT_DECIDING}
        return {
            "settings": {name: values for name, values in settings.items() if name != "Layout"},
            "input": _replace(deciding, _fingerprint),
        }

    def resolve(self, folder: epath.Path) -> dict[str, Any]:
        """The arguments as its function takes them."""
        return _replace(self.arguments, functools.partial(_path, files.absolute(folder)))

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "needs": [need.name for need in self.needs],
            "labels": dict(self.labels),
            "missing": " ".join(self.missing) or None,
        }

    def _inputs(self) -> list["Input"]:
        found: list[Input] = []
        _replace(self.arguments, found.append)
        return found


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    run: Stage
    step: int


Input = Stage | Checkpoint | Given


def with_needs(stages: Iterable[Stage]) -> list[Stage]:
    """`stages`, each once, and after all that it needs."""
    ordered = (found for stage in stages for found in (*with_needs(stage.needs), stage))
    return list(dict.fromkeys(ordered))


def _replace(value: Any, replacement: Callable[[Input], Any]) -> Any:
    if isinstance(value, Input):
        return replacement(value)
    if isinstance(value, Mapping):
        return {key: _replace(item, replacement) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace(item, replacement) for item in value]
    return value


def _fingerprint(source: Input) -> str | None:
    if isinstance(source, Checkpoint):
        return files.digest([source.run.identity, source.step])
    return files.digest(source.identity) if isinstance(source, Stage) else source.fingerprint


def _path(folder: epath.Path, source: Input) -> str:
    if isinstance(source, Checkpoint):
        return str(folder / source.run.name / "checkpoints" / str(source.step))
    return str(folder / source.name) if isinstance(source, Stage) else source.path
