"""The models that a plan passes from step to step, before any of them exists."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from structgen import files
from structgen.conditions import Condition
from structgen.contrasts import Label
from structgen.errors import InputError
from structgen.experiments.plan import Given, Input, Lineage, Stage
from structgen.experiments.planning import axes, paths
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft
from structgen.families import FAMILIES, sizes
from structgen.interop import loading
from structgen.interop.foreign import ForeignArchitecture
from structgen.models.architecture import Architecture
from structgen.settings.bindings import read_settings
from structgen.settings.schema import bindable
from structgen.specs import Spec
from structgen.tasks import Task

_TASK_PIECES = 300  # About what the small lexicon of a task allows.
_OF_STEPS = ("architecture", "pretraining", "words", "vocab_size", "task", "suite", "phase")
_RESERVED_LABELS = (*_OF_STEPS, "seed", "pretraining_seed", "variant")


@dataclasses.dataclass(frozen=True)
class PlannedModel:
    """What a run starts from."""

    source: str | Input  # An architecture's name, an earlier stage, or a user's checkpoint.
    architecture: Architecture  # For estimates: a vocabulary may come out smaller than asked for.
    title: str  # How the names of its runs begin.
    labels: Labels
    lineage: Lineage = dataclasses.field(default_factory=Lineage)
    blank: "PlannedModel | None" = None  # The same network with random weights, unless this is it.
    has_words: bool = False  # Whether it brings a vocabulary for text.
    vocab: Stage | Given | None = None  # That vocabulary, if it can be had without the weights.
    task: Task | None = None  # That of its last fine-tuning.
    held_out: Stage | None = None  # The text that its last pre-training was scored on.
    dimensions: Labels = dataclasses.field(default_factory=dict)  # The labels of varied ones.
    trust_remote_code: bool = False

    def made_by(self, source: Input, **changes: Any) -> "PlannedModel":
        """This model once `source` has trained it."""
        trained: dict[str, Any] = {"source": source, "blank": self.blank or self, "has_words": True}
        if isinstance(source, Stage) and source.architecture:
            trained |= {"architecture": source.architecture, "lineage": source.lineage}
        return dataclasses.replace(self, **trained | changes)

    def on(
        self, corpora: Sequence[str], control: str | None = None, condition: Condition | None = None
    ) -> "PlannedModel":
        """This model, about to be pre-trained on `corpora`."""
        earlier = self.lineage
        lineage = Lineage(
            (*earlier.corpora, *corpora), control or earlier.control, condition or earlier.condition
        )
        return dataclasses.replace(self, lineage=lineage)

    def labelled(self, labels: Labels | None) -> "PlannedModel":
        """This model in a cell of its own, which the plan has named."""
        for name, value in (labels or {}).items():
            if name in (*_RESERVED_LABELS, *self.labels):
                raise _taken(name)
            if not isinstance(value, Label):
                raise InputError(f"The label {name!r} is {value!r}. Give text or a number.")
        return self.in_cell(labels or {})

    def in_cell(self, labels: Labels) -> "PlannedModel":
        """With the labels of varied settings. An earlier stage may have given it some already."""
        for name, value in labels.items():
            if self.labels.get(name, value) != value:
                raise _taken(name)
        added = {name: value for name, value in labels.items() if name not in self.labels}
        title = self.title + name_part(added)
        return dataclasses.replace(self, title=title, labels={**self.labels, **added})

    def from_scratch(self) -> "PlannedModel":
        """This untrained model, as the control for fine-tuning."""
        labels = {**self.labels, "pretraining": "none"}
        architecture = self.architecture.with_vocab_size(_TASK_PIECES)
        return PlannedModel(
            self.source, architecture, f"{self.title}_none", labels, Lineage((), "none")
        )


@dataclasses.dataclass(frozen=True)
class SizeFile(Spec):
    """The dimensions of an imported model, from which its control is built."""

    record: Mapping[str, Any]

    def write(self, out: files.PathLike) -> None:
        family = FAMILIES[self.record["family"]]
        names = (name for name in bindable(family) if name in self.record)
        lines = (f"{family.__name__}.{name} = {self.record[name]!r}\n" for name in names)
        files.write_text(out, "".join(lines))


def untrained(draft: Draft, name: str) -> PlannedModel:
    title = name.lower()
    source: str | Given = title
    if name.endswith(".gin"):
        title, source = slug(PurePath(name).stem), draft.inputs.size_file(name)
    size = sizes.parse_architecture(source.path if isinstance(source, Given) else name)
    family = size.section
    smoke = f"{sizes.prefix(family)}smoke"
    if draft.is_smoke and smoke in sizes.sizes() and not title.startswith(smoke):
        read_settings(None, size=size)  # Only to check it.
        size = sizes.parse_architecture(source := f"{smoke}-nl1")
        draft.note(f"Models that are labelled with a larger architecture are really {source}.")
    taken = draft.take(paths.ARCHITECTURE, family.__name__, reaches=partial(_fields, family))
    changes = {f"{family.__name__}.{field}": value for field, value in taken.values.items()}
    built = read_settings(None, size=size, changes=changes)[family]
    labels = axes.labels(taken.axes, vars(built))
    architecture = built.with_vocab_size(family.published_vocab_size)
    model = PlannedModel(source, architecture, title, {"architecture": title}, dimensions=labels)
    return model.in_cell(labels)


def _fields(family: type[Architecture], dimension: str) -> Sequence[str]:
    """`layers` is the depth of every stack."""
    if dimension == "layers":
        return family.suffixes.get("nl", ())
    return [dimension] if dimension in bindable(family) else []


def imported(draft: Draft, name: str, trust_remote_code: bool = False) -> PlannedModel:
    """A model that was trained outside the experiment."""
    located, path = draft.inputs.locate(name), PurePath(name)
    architecture = loading.any_architecture(located, trust_remote_code=trust_remote_code)
    # A checkpoint is called after its run.
    title = slug("-".join(path.parts[-3::2]) if path.name.isdecimal() else path.name)
    size: str | Stage = name
    if not isinstance(
        architecture, ForeignArchitecture
    ):  # That is never trained, so has no control.
        record = architecture.record()
        file = f"sizes/{sizes.prefix(type(architecture))}{files.digest(record)[:8]}.gin"
        size = draft.add(Stage("size", file, SizeFile.write, SizeFile(record)))
    blank = PlannedModel(size, architecture, title, {"architecture": title})
    labels = {**blank.labels, "pretraining": "imported"}
    given = draft.inputs.pretrained(name, "model")
    model = blank.made_by(given, labels=labels, lineage=Lineage((title,)), vocab=given)
    return dataclasses.replace(model, trust_remote_code=trust_remote_code)


def name_part(labels: Labels) -> str:
    return "".join(f"_{slug(f'{name}-{value}')}" for name, value in labels.items())


def slug(text: object) -> str:
    """Text as part of a file's name."""
    return re.sub(r"[^\w.+]+", "-", str(text))[:60]


def _taken(label: str) -> InputError:
    return InputError(f"The label {label!r} is taken. Choose another name.")
