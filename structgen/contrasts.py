"""A contrast as a user or a plan names it, and the labels by which it does."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping

from structgen.counts import parse_count
from structgen.errors import InputError, unknown

Label = str | int | float

_WITHOUT_PREFIX = ("finetune", "architecture")
_OF_FIXED_SETTINGS = {"words": "words", "size": "vocab_size"}  # Stages have these even unvaried.


@dataclasses.dataclass(frozen=True)
class ContrastSpec:
    """Each value of the label `by` against its `baseline`, with other labels held equal."""

    by: str
    baseline: Label | None = None  # By default the control, or else the lowest or first value.
    suite: str | None = None  # Or a task. By default, each that was scored.
    metric: str | None = None  # By default, the main one.
    subtask: str | None = None  # "all" is each of them.
    where: Mapping[str, Label] = dataclasses.field(default_factory=dict)  # Only these conditions.

    def check(self, stages: Iterable[Mapping[str, object]]) -> None:
        """Refuses a label or value that is not among the labels of a plan's `stages`."""
        values: dict[str, list[Label]] = {}
        for labels in stages:
            for name, value in labels.items():
                if isinstance(value, Label):
                    values.setdefault(name, []).append(value)
        for spelled, given in [(self.by, self.baseline), *self.where.items()]:
            name = find_label(spelled, values)
            if given is not None:
                find_value(name, given, values[name])


def label_of(path: str) -> str:
    """The label of a varied setting, such as `pretrain.learning_rate`. A formula can hold it."""
    group, *_, name = path.split(".")
    if group in _WITHOUT_PREFIX:
        return name
    return _OF_FIXED_SETTINGS.get(name, f"{group}_{name}")


def find_label(spelled: str, labels: Collection[str]) -> str:
    """The one of `labels` that is `spelled`, or that belongs to the setting with that path."""
    path = spelled.removeprefix("vary.")
    spellings = [spelled, path, path.replace(".", "_")]
    if "." in path:
        spellings.append(label_of(path))
    if of_edits := re.fullmatch(r"corpus\.(?:.+\.)?(edits(?:[._]\w+)?)", path):
        spellings.append(of_edits[1].replace(".", "_"))
    for spelling in spellings:
        if spelling in labels:
            return spelling
    raise unknown("label", spelled, labels)


def find_value(label: str, given: Label, values: Collection[Label]) -> Label:
    """The one of `values` that `given` spells, as 1e-3, 10k and 5% spell numbers."""
    by_text = {str(value): value for value in values}
    if str(given) in by_text:
        return by_text[str(given)]
    number = _as_number(str(given))
    for value in values:
        if (
            not isinstance(value, str)
            and number is not None
            and f"{value:.12g}" == f"{number:.12g}"
        ):
            return value
    raise unknown(f"value of {label},", str(given), by_text)


def _as_number(text: str) -> float | None:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        try:
            return parse_count(text)
        except InputError:
            return None
