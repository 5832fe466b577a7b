"""A run's record, and the one rule for when two runs are the same."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from structgen import upgrades
from structgen.families import FAMILIES
from structgen.settings import schema
from structgen.upgrades import Conventions

Tree = Mapping[str, Any]

# Keys that only their run.json has.
_OF_EVALUATIONS = ("suite", "rule", "missing", "scores_a_task", "origin")
_DECIDING = ("kind", "suite", "settings", "rule", "data", "missing", "vocabulary", "architecture")


class RecordedText(NamedTuple):
    name: str
    tokens: str  # Their fingerprint.
    is_trained_on: bool


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """What `run.json` holds."""

    kind: str
    settings: Tree = dataclasses.field(default_factory=dict)  # By section.
    data: Tree = dataclasses.field(default_factory=dict)  # Fingerprints and sizes.
    vocabulary: Tree = dataclasses.field(default_factory=dict)
    architecture: Tree = dataclasses.field(default_factory=dict)
    start: Tree = dataclasses.field(default_factory=dict)  # The first `weights`, and `transfer`.
    # An evaluation has these three.
    suite: str | None = None
    rule: Tree = dataclasses.field(default_factory=dict)
    missing: list[str] | None = None
    # The rest describe a run, and decide nothing.
    scores_a_task: bool = False  # Whether `suite` names a task, whose outputs are decoded.
    conventions: Conventions = dataclasses.field(default_factory=Conventions)
    parameters: int | None = None
    origin: Tree = dataclasses.field(default_factory=dict)  # Of the weights: `name`, `kind`, ...
    sources: Tree = dataclasses.field(default_factory=dict)  # Names and paths.
    environments: list[Tree] = dataclasses.field(default_factory=list)

    @classmethod
    def from_json(cls, stored: Tree) -> Self:
        """A record holds those of the runs before it, each in the format of its own day."""
        stored = upgrades.RUN.upgraded(dict(stored))
        fields = {f.name: stored[f.name] for f in dataclasses.fields(cls) if f.name in stored}
        fields["conventions"] = Conventions(**stored.get("conventions", {}))
        model = stored.get("model", {})
        if stored["kind"] != "evaluate":
            return cls(**fields, origin=model)
        fields["origin"] = {"name": stored["sources"]["model"], **stored["origin"]}
        return cls(
            **fields,
            architecture=model["architecture"],
            vocabulary={"fingerprint": model["vocabulary"]},
            start={"weights": model["weights"]},
        )

    def to_json(self) -> dict[str, Any]:
        stored = {name: value for name, value in vars(self).items() if name not in _OF_EVALUATIONS}
        conventions = {"conventions": dataclasses.asdict(self.conventions)}
        if self.kind != "evaluate":
            return stored | conventions | {"model": self.origin}
        model = {**self.start, "vocabulary": self.vocabulary["fingerprint"]}
        model["architecture"] = self.architecture
        kept = ("kind", *_OF_EVALUATIONS, "settings", "data", "sources", "environments")
        return {name: getattr(self, name) for name in kept} | conventions | {"model": model}

    @property
    def parent(self) -> Self | None:
        """The run that made the weights which this one started from."""
        return self.from_json(self.origin["run"]) if "run" in self.origin else None

    @property
    def history(self) -> list[Self]:
        """The runs that led to this one, from the first to itself."""
        return [*parent.history, self] if (parent := self.parent) else [self]

    @property
    def steps(self) -> int:
        """Those that it trains for. An n-gram model is counted in one."""
        return self.settings.get("Training", {}).get("steps", 1)

    @property
    def seeds(self) -> tuple[int | None, ...]:
        """The seed of each run in the history."""
        return tuple(
            next((value for name, value in identity(run).items() if is_seed(name)), None)
            for run in self.history
        )

    @property
    def task(self) -> tuple[str, bool] | None:
        """The name of the task that it was trained or scored on, and whether that is built in."""
        if self.kind == "finetune":
            return self.data["task"], not self.data.get("own_task")
        if self.suite and self.scores_a_task:
            return self.suite, not self.rule.get("own_task")
        return None

    @property
    def other_tasks(self) -> list[str]:
        """The names of those that it was trained on together with `task`."""
        return list(self.data.get("other_tasks", ()))

    @property
    def edition(self) -> int:
        """That of its grammar's examples. The first is left out, like any default."""
        described = self.rule if self.kind == "evaluate" else self.data
        return described.get("edition", 1)

    @property
    def texts(self) -> list[RecordedText]:
        """The corpora that it was pre-trained or scored on."""
        if self.suite == "perplexity":
            return [RecordedText(self.sources["data"], self.data["text"]["fingerprint"], False)]
        if self.kind != "pretrain":
            return []
        corpora = zip(self.sources["corpora"], self.data["corpora"], strict=True)
        texts = [RecordedText(name, corpus["fingerprint"], True) for name, corpus in corpora]
        if held_out := self.data["held_out"]:
            texts.append(RecordedText(self.sources["held_out"], held_out["fingerprint"], False))
        return texts

    @property
    def has_controls(self) -> bool:
        """Whether its training set is other than its task's train split."""
        return any(self.settings.get(schema.TrainingSet.__name__, {}).values())


def early_stops(origin: Tree) -> list[tuple[str, int, int]]:
    """The runs behind some weights that gave them before their end: the kind, step and steps."""
    if "run" not in origin:
        return list(map(tuple, origin.get("early_stops", ())))
    run, step = origin["run"], origin["step"]
    steps = RunRecord.from_json(run).steps
    earlier = early_stops(run["model"])
    return [*earlier, (run["kind"], step, steps)] if step < steps else earlier


def identity(record: RunRecord, *, across_seeds: bool = False) -> dict[str, Any]:
    """All that decides a run's results, under dotted names.

    A setting at its default is left out, and so is anything that is None. A record from before a
    setting existed therefore has the identity of one that leaves the setting alone.

    `across_seeds` gives what the runs of one cell share. It leaves out the seeds; the weights,
    where an earlier run made them and can stand for them; and dev, which no other score depends on.
    """
    stored = json.loads(json.dumps({name: getattr(record, name) for name in (*_DECIDING, "start")}))
    family, deciding = record.architecture.get("family"), {}
    for path, value in flatten(stored):
        name = path.removeprefix("rule.").removeprefix("settings.")
        if value != default_of(name, family):
            deciding[name] = value
    if not across_seeds:
        return deciding
    shared = {
        name: value
        for name, value in deciding.items()
        if not (is_seed(name) or name.startswith("data.dev."))
    }
    if (step := record.origin.get("step")) is not None:
        shared["start.step"] = step
    if parent := record.parent:
        shared.pop("start.weights", None)
        before = identity(parent, across_seeds=True)
        shared |= {f"before.{name}": value for name, value in before.items()}
    return shared


@functools.cache
def default_of(name: str, family: str | None = None) -> Any:
    """The value that a name stands for where an identity lacks it."""
    owner, field = ["", *name.split(".")][-2:]
    sections = {section.__name__: section for section in (*schema.SECTIONS, *FAMILIES.values())}
    section = FAMILIES.get(family or "") if owner == "architecture" else sections.get(owner)
    return schema.defaults(section).get(field) if section else None


def describe_changes(stored: RunRecord, wanted: RunRecord) -> str:
    """The first few ways in which two identities differ; empty if they do not."""
    there, here, changes = identity(stored), identity(wanted), []
    for name in there | here:
        default = default_of(name, stored.architecture.get("family"))
        old, new = there.get(name, default), here.get(name, default)
        if old != new:
            is_long = max(len(str(old)), len(str(new))) > 40
            change = "differs" if is_long else f"is {old!r} there and {new!r} here"
            changes.append(f"{name} {change}")
    return "; ".join(changes[:4])


def flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested dicts, and of lists of dicts, under dotted names."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value, 1))
    if not isinstance(value, Mapping):
        yield name, value
        return
    for key, inner in value.items():
        yield from flatten(inner, f"{name}.{key}" if name else str(key))


def is_seed(name: str) -> bool:
    return name.rpartition(".")[2] == "seed"
