"""The settings that a grid varies, and one cell of their values."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

from structgen.contrasts import Label, label_of
from structgen.experiments.planning import paths
from structgen.experiments.planning.paths import Flat

Labels = Mapping[str, Label]


@dataclasses.dataclass(frozen=True)
class Axis:
    key: str  # As the user wrote it, such as `vary.train_size`.
    path: str  # Of the setting, such as `finetune.TrainingSet.train_size`.
    label: str
    values: tuple[object, ...] = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True)
class Cell:
    values: Mapping[Axis, object] = dataclasses.field(default_factory=dict)

    @property
    def changes(self) -> Flat:
        return {axis.path: value for axis, value in self.values.items()}

    def axes_in(self, group: str) -> dict[str, Axis]:
        """By the names of their settings within `group`."""
        prefix = f"{group}."
        return {a.path.removeprefix(prefix): a for a in self.values if a.path.startswith(prefix)}


def read_axes(values: Flat) -> list[Axis]:
    """In the order of their keys, which is that of their parts in a run's name."""
    keys = [
        key for key, listed in sorted(values.items()) if key.startswith(f"{paths.VARY}.") and listed
    ]
    varied = {key: paths.varied_by(key, values) for key in keys}
    labels = [_label(path) for path in varied.values()]
    return [
        Axis(key, path, label if labels.count(label) == 1 else path.replace(".", "_"), values[key])
        for (key, path), label in zip(varied.items(), labels, strict=True)
    ]


def cells(axes: Sequence[Axis]) -> Iterator[Cell]:
    for values in itertools.product(*(axis.values for axis in axes)):
        yield Cell(dict(zip(axes, values, strict=True)))


def _label(path: str) -> str:
    group, _, name = path.partition(".")
    is_family = group[0].isupper()
    return label_of(f"{paths.ARCHITECTURE}.{name}" if is_family else path)


def labels(varied: Mapping[str, Axis], values: Mapping[str, object]) -> dict[str, Label]:
    """With each value as its stage has read it, so that 10k and 10000 are one cell."""
    return {axis.label: _as_label(values[name]) for name, axis in varied.items()}


def _as_label(value: object) -> Label:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, tuple):
        are_rates = all(isinstance(item, float) for item in value)
        value = (":".join(f"{r:g}" for r in value) if are_rates else ",".join(value)) or None
    return "none" if value is None else str(value)
