"""A plan in the making: its stages so far, and the settings of the cell that is being planned."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ml_collections import ConfigDict

from structgen.contrasts import ContrastSpec, Label
from structgen.edits import Edit
from structgen.errors import InputError
from structgen.experiments import stand_ins
from structgen.experiments.plan import CorpusRequest, Input, PlannedCorpus, Stage
from structgen.experiments.planning import axes, paths, values
from structgen.experiments.planning.axes import Axis, Cell
from structgen.experiments.planning.inputs import Inputs
from structgen.experiments.planning.paths import Flat
from structgen.settings import limits
from structgen.tasks import Task, with_columns

if TYPE_CHECKING:
    from structgen.experiments.planning.experiment import Experiment


class Splits(NamedTuple):
    """A task and its examples, as a stage is given them."""

    task: Input | str
    data: Input | None = None
    columns: str | None = None


class Taken(NamedTuple):
    values: Flat
    axes: dict[str, Axis]  # Of those that vary.

    @property
    def labels(self) -> dict[str, Label]:
        return axes.labels(self.axes, self.values)


def only(*names: str) -> Callable[[str], Sequence[str]]:
    """For `take`, where a stage has a use for some of a group's settings."""
    return lambda name: [name] if name in names else []


class Draft:
    """Stages are checked as they are added, and equal ones are kept once."""

    config: ConfigDict  # The same as `values`, for the plan to read.

    def __init__(
        self, experiment: "Experiment", settings: Flat, named: Collection[str], inputs: Inputs
    ) -> None:
        """`named` holds the settings that the user's file or command names."""
        self.experiment, self.inputs, self._named = experiment, inputs, named
        self.notes: list[str] = []
        self.settings = dict(settings)  # Of the whole grid. `values` are those of one cell.
        self.is_smoke = settings["scale"] == "smoke"
        self.stages: dict[str, Stage] = {}
        self.contrasts: list[ContrastSpec] = []
        self.in_use: set[str] = set()  # The settings that have reached a stage, by path.
        self.shared_vocabularies: list[Stage] = []
        self.shared_corpora: list[PlannedCorpus] = []  # Those that are read with them.
        self.from_scratch: list[Stage] = []  # Runs on a task that train a vocabulary, or share one.
        # What each run does to each corpus. A second draft is told the edits that all share.
        self.trained_edits: dict[str, list[tuple[Edit, ...] | None]] = {}
        self.shared_edits: Mapping[str, Collection[Edit]] = {}
        self.tasks: dict[tuple[str, str | None], Task] = {}  # Those opened, by name and columns.
        self.enter(Cell())

    @property
    def runs(self) -> list[Stage]:
        return [stage for stage in self.stages.values() if stage.is_run]

    def enter(self, cell: Cell) -> None:
        """What is planned from here on has the settings of `cell`."""
        self.cell, self._overruled = cell, dict[str, object]()
        self.requests: dict[str, CorpusRequest] = {}  # The latest that the plan has made of each.
        self.values = values.changed(self.settings, cell.changes)
        self.named = {*self._named, *cell.changes}
        # A plan may have a setting of its own with the name of such a group.
        hidden = [p for p in cell.changes if p.partition(".")[0] in self.settings]
        self.config = paths.as_config({p: v for p, v in self.values.items() if p not in hidden})

    def settle(self, path: str, value: object) -> None:
        """Gives a setting a default that depends on the plan, or on what its folder holds."""
        if path not in self.named:
            self.settings[path] = self.values[path] = value
            self.config = paths.as_config(paths.flatten(self.config.to_dict()) | {path: value})

    def take(
        self, *groups: str, reaches: Callable[[str], Sequence[str]] = lambda name: [name]
    ) -> Taken:
        """The settings of `groups` for one stage, under the names of the fields that they reach.

        The narrower of two wins: that of the later group, or else that which reaches fewer fields.
        A varied one cannot lose, since its label would then name a value that has no effect.
        """
        axis_of = {axis.path: axis for axis in self.cell.values}
        path_of: dict[str, str] = {}
        for group in groups:
            names = [name for name in paths.within(self.values, group) if "." not in name]
            for name in sorted(names, key=lambda name: -len(reaches(name))):
                for field in reaches(name):
                    if axis := axis_of.get(path_of.get(field, "")):
                        raise InputError(
                            f"{axis.key} and {group}.{name} both set {field}. Drop one."
                        )
                    path_of[field] = f"{group}.{name}"
        self.in_use.update(path_of.values())
        return Taken(
            {field: self.values[path] for field, path in path_of.items()},
            {field: axis_of[path] for field, path in path_of.items() if path in axis_of},
        )

    def overrule(self, path: str, planned: object) -> None:
        """Refuses a setting that would make one of several values which a user's plan has apart."""
        if self._overruled.setdefault(path, planned) != planned and not self.experiment.is_built_in:
            raise InputError(
                f"The plan gives {path} several values itself, so no setting can change or vary"
                " it. Drop that setting, or give it one value in the plan."
            )

    def add(self, stage: Stage) -> Stage:
        """`stage`, or the equal one that was added before."""
        # Names that differ in case alone are one folder on some file systems.
        kept = self.stages.setdefault(stage.name.lower(), stage)
        is_new = kept is stage
        if not is_new and (kept.deciding(id), kept.labels) != (stage.deciding(id), stage.labels):
            has_edits = getattr(stage.spec, "edits", None) and stage.kind == "corpus"
            remedy = "function and file of its edits another name" if has_edits else "its `labels`"
            raise InputError(f"Two different stages are both {stage.name}. Give each {remedy}.")
        if len(self.stages) > (most := limits.STAGES.most):
            raise InputError(f"An experiment has at most {most:,} stages. Split the grid.")
        for run, step in stage.checkpoints:
            run.used_steps.add(step)
        return kept

    def note(self, sentence: str) -> None:
        """Something that readers of the report must know."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def capped(self, size: int, at_smoke: int, what: str) -> int:
        """`size`, unless it is too much for the smoke scale."""
        if not self.is_smoke or size <= at_smoke:
            return size
        self.note(f"Whatever the labels say, no {what} is larger than {at_smoke:,}.")
        return at_smoke

    def task(self, name: str) -> Task:
        columns = self.values.get("finetune.columns") or None
        if (name, columns) not in self.tasks:  # A grammar file is checked whenever it is opened.
            task = self.inputs.task(name, self.config.get("data") or None)
            self.tasks[name, columns] = with_columns(task, columns if task.data else None)
        return self.tasks[name, columns]

    def splits(self, task: Task, *, are_whole: bool = False) -> Splits:
        """At smoke scale, they have a few examples."""
        given = self.inputs.splits(task) if task.path or task.data else None
        columns = str(task.columns) if task.columns.columns else None
        whole = Splits(task.name, given, columns)
        if given and not task.is_built_in:
            whole = Splits(given, None, columns)
        if not self.is_smoke or are_whole:
            return whole
        self.note(f"No split has more than {stand_ins.EXAMPLES} examples.")
        spec = stand_ins.FewExamples(*whole)
        few = self.add(Stage("splits", f"splits/{task.name}", stand_ins.FewExamples.write, spec))
        return Splits(whole.task, few) if task.generates else Splits(few, whole.data)
