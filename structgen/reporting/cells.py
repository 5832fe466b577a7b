"""A cell: the runs that differ in nothing but seeds, with their scores, marks and names."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from structgen import files, tasks
from structgen.conditions import EDITS, UNEDITED, Condition, ConditionLabels
from structgen.eval import scoring_rules
from structgen.eval.stored.run_results import RunResults
from structgen.eval.stored.runs import Pretraining, Run
from structgen.eval.suite_files import PAIR_SUITES
from structgen.records import RunRecord
from structgen.reporting import lineage
from structgen.reporting.document import WORDING, Entry, Value, short_count
from structgen.reporting.statistics import Estimate

SEQUENCE = "sequence_accuracy"
VARIANT = "variant"  # The label that tells apart cells whose other labels agree.
OUR_ENGINE = "structgen"
UNLEARNED = "task not learned"
LEARNED = 0.9  # With less sequence accuracy on test, a run has not learned its task.

_HEADERS = {"pretraining": "pre-training", "vocab_size": "vocabulary", "scored_on": "scored on"}

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


class Measure(NamedTuple):
    """What a row of the long table is a number of."""

    split: str
    slice: str
    metric: str

    @property
    def key(self) -> str:
        """Its name in JSON and CSV."""
        parts = filter(None, (self.split, self.metric, self.slice))
        return ("_" if self.split else ": ").join(parts)

    @property
    def title(self) -> str:
        metric = WORDING["metrics"].get(self.metric, tasks.metric_title(self.metric))
        return f"{self.split} {metric}".strip()

    @property
    def task_split(self) -> str:
        """Without the name of another task that `split` may start with."""
        return self.split.rpartition(".")[2]

    @property
    def sequence(self) -> "Measure":
        return Measure(self.split, "", SEQUENCE)

    @property
    def test(self) -> "Measure":
        """What says whether its task was learned. Another task's splits start with its name."""
        task, dot, _ = self.split.rpartition(".")
        return Measure(f"{task}{dot}test", "", SEQUENCE)


@dataclasses.dataclass(eq=False)
class Cell:
    kind: str
    labels: dict[str, Any]
    runs: list[Run] = dataclasses.field(default_factory=list)  # Finished ones.
    absent: list[Run] = dataclasses.field(default_factory=list)
    task: tasks.Task | None = None
    scores: dict[Measure, dict[str, float]] = dataclasses.field(default_factory=dict)  # By run.
    estimates: dict[Measure, Estimate] = dataclasses.field(default_factory=dict)
    data_name: str | None = None  # Of the user's data, where a built-in task or suite scored it.
    remarks: tuple[str, ...] = ()  # Further marks, in one table.
    # What `averaging.pooled` has made of it, by the targeted paradigms.
    pools: dict[frozenset[str], "Cell"] = dataclasses.field(default_factory=dict)

    @property
    def record(self) -> RunRecord:
        """Of its first run. It is empty until one has finished."""
        return (self.runs and self.runs[0].record) or RunRecord(self.kind)

    @property
    def results(self) -> RunResults:
        """Of its first run, likewise."""
        return self.runs[0].results if self.runs else RunResults()

    @property
    def pretraining(self) -> Pretraining:
        return (self.runs or self.absent)[0].pretraining

    @property
    def condition(self) -> Condition | None:
        """Its place among the edited corpora of its experiment."""
        return (self.runs or self.absent)[0].condition

    @property
    def role(self) -> str | None:
        return self.condition.role if self.condition else None

    @property
    def targets(self) -> frozenset[str]:
        return frozenset(self.condition.targets if self.condition else ())

    def has_as_control(self, other: "Cell") -> bool:
        return self.condition is not None and self._becomes(other, self.condition.control)

    def has_as_baseline(self, other: "Cell") -> bool:
        return self.condition is not None and self._becomes(other, self.condition.baseline)

    def _becomes(self, other: "Cell", edits: ConditionLabels | None) -> bool:
        """Whether `other` has its labels, but for `edits` in the place of its own."""
        if not (self.condition and edits):
            return False
        kept = {n: v for n, v in self.labels.items() if n not in self.condition.labels}
        return {**other.labels, VARIANT: None} == {**kept, **edits, VARIANT: None}

    @property
    def conditions(self) -> Mapping[str, Any]:
        return next((run.conditions for run in (*self.runs, *self.absent) if run.conditions), {})

    @property
    def steps(self) -> tuple[int, ...]:
        return self.runs[0].steps if self.runs else ()

    @property
    def scored_steps(self) -> list[int]:
        return sorted({step for run in self.runs for step in run.scored_steps})

    def curve(self, measure: Measure) -> dict[int, dict[str, float]]:
        """Each run's score, at the steps at which all of them have one."""
        curves = {run.name: run.curves.get(measure, {}) for run in self.runs}
        return {
            step: {run: curve[step] for run, curve in curves.items()}
            for step in self.scored_steps
            if all(step in curve for curve in curves.values())
        }

    @functools.cached_property
    def stages(self) -> list[lineage.Stage]:
        return lineage.stages(self.record, self.steps)

    def seeds_of(self, run: Run) -> tuple[int | None, ...]:
        """A seed for each of `stages`. An import has none."""
        return (None, *run.seeds)[-len(self.stages) :]

    @property
    def scoring_version(self) -> int | None:
        """Of the rule by which a task's outputs were judged."""
        return self.results.scoring_version

    @property
    def scoring(self) -> str | None:
        """The name of the rule that scored its sentences, for a suite that has a choice."""
        rule, has_choice = self.record.rule, self.is_of_pairs or self.record.suite == "preference"
        return scoring_rules.name_of(rule) if has_choice and "scoring" in rule else None

    @property
    def is_of_pairs(self) -> bool:
        return self.record.suite in (*PAIR_SUITES, "zorro", "pairs")

    @property
    def is_counted(self) -> bool:
        """Whether its model is made by counting, and so has no training steps and no seed."""
        training = self.runs[0].training if self.runs else None
        return (
            training is not None
            and training.kind == "pretrain"
            and not training.settings.get("Training")
        )

    @property
    def engine(self) -> str | None:
        """The library that ran its model."""
        return self.record.architecture.get("engine", OUR_ENGINE) if self.runs else None

    @functools.cached_property
    def scored_parts(self) -> set[str]:
        """The splits or subtasks. Dev is left out, as no other score depends on it."""
        if self.kind == "finetune":
            return self.results.examples.keys() - {"dev"}
        parts = {name for name, sizes in self.record.data.items() if isinstance(sizes, dict)}
        return parts - {"dev"} if self.task else parts

    def items(self, part: str) -> int:
        """How many were read of a split or subtask."""
        if self.kind == "finetune":
            return self.results.examples[part]
        return self.record.data.get(part, {}).get("items", 0)

    def left_out(self, split: str) -> int:
        """How many of a task's `items` count in no share."""
        return self.results.left_out.get(split, 0) if self.task else 0

    @functools.cached_property
    def sentence_digests(self) -> dict[str, str]:
        """Of the splits that a fine-tuning has kept. Unlike its record's, they are of the text."""
        folder = self.runs[0].folder / "predictions"
        paths = {split: folder / f"{split}.jsonl" for split in self.scored_parts}
        return {split: files.file_digest(path) for split, path in paths.items() if path.is_file()}

    @property
    def layers(self) -> int:
        """In all: an encoder's and a decoder's together."""
        return sum(n for name, n in self.record.architecture.items() if name.endswith("layers"))

    @property
    def _level(self) -> int:
        """The earliest run in the history whose seed varies. What follows it is nested in it."""
        stages = zip(*(run.seeds for run in self.runs), strict=True)
        return next((at for at, seeds in enumerate(stages) if len(set(seeds)) > 1), -1)

    @property
    def units(self) -> dict[str, int | None]:
        """For each run, the seed that it shares with the runs that it is not independent of."""
        level = self._level
        return {run.name: run.seeds[level] for run in self.runs}

    @property
    def over(self) -> str | None:
        """The seeds that its deviations and intervals are over."""
        names = {"pretrain": "pre-training", "structures": "corpus"}
        if len(self.runs) < 2:
            return None
        varied = self.record.history[self._level]
        if varied.kind == "evaluate" and "settings" not in varied.rule:  # It trains nothing.
            return "evaluation"
        return names.get(varied.kind, "fine-tuning")

    @property
    def reasons(self) -> dict[str, str]:
        """The marks of its finished runs, each with the reason of the first that has it."""
        reasons: dict[str, str] = {}
        for mark, reason in (pair for run in self.runs for pair in run.marks.items()):
            reasons.setdefault(mark, reason)
        # The first sentences of a split are a fair sample of it, and captions give their number.
        # Any other subtask of a task's measure has a score of its own, which is then not shown.
        missing = self.results.missing
        lacks_split = any(name in tasks.SPLITS or tasks.is_generalization(name) for name in missing)
        if (self.task or "task" in self.record.rule) and not lacks_split:
            reasons.pop("partial", None)
        return reasons

    @property
    def states(self) -> list[str]:
        """What became of its runs, unless all have finished."""
        if self.runs and self.absent:
            return [f"{len(self.runs)} of {len(self.runs) + len(self.absent)} runs"]
        return list(dict.fromkeys(run.status for run in self.absent))

    @property
    def marks(self) -> tuple[str, ...]:
        """All that sets it apart from a complete and sound cell."""
        return (*self.states, *self.reasons, *self.remarks)

    def unlearned(self, measure: Measure) -> list[str]:
        """The runs that have not learned the task which `measure` is of."""
        # Without gen, test is the result itself, and no condition for reading another.
        has_gen = any(tasks.is_generalization(m.task_split) for m in self.scores)
        tested = self.scores.get(measure.test, {}) if measure.split and has_gen else {}
        return [run for run, accuracy in tested.items() if accuracy < LEARNED]

    def failure(self, measure: Measure) -> tuple[str, ...]:
        """The mark for `unlearned`, if there are any."""
        if not (count := len(self.unlearned(measure))):
            return ()
        some = f" in {count} of {len(self.runs)}" if count < len(self.runs) else ""
        return (f"{UNLEARNED}{some}",)

    @property
    def based_on(self) -> str | None:
        """How many runs it has, and what its intervals are over."""
        runs, units = len(self.runs), len(set(self.units.values()))
        if runs < 2:
            return "1 run" if runs else None
        seeds = f"{units} {self.over} seeds"
        return f"{seeds}, {runs} runs" if units < runs else seeds

    def entry(self, measure: Measure, style: str = ".3f") -> Entry:
        if (estimate := self.estimates.get(measure)) or not self.runs:
            return Entry(estimate, (*self.failure(measure), *self.marks), style)
        withheld = self.results.withheld.get(measure.split, ())
        return Entry(None, ("withheld" if measure.metric in withheld else "not scored",), style)

    def label(self, name: str) -> str | None:
        value = self.labels.get(name)
        if name == "words" and isinstance(value, int):
            return short_count(value) if float(f"{value:.3g}") == value else f"{value:,}"
        if name == "disambiguating" and isinstance(value, int | float):
            return f"{value * 100:g}%"
        if name == "train_size" and isinstance(value, int):
            return f"{value:,}"
        return None if value is None else str(value)

    def columns(self, names: Sequence[str]) -> dict[str, Value]:
        """The columns that name its row."""
        return {header(name): self.label(name) for name in names}

    def name(self, names: Sequence[str]) -> str:
        """The cell in a few words."""
        return ", ".join(self.phrase(name) for name in names if name in self.labels) or "other runs"

    def phrase(self, name: str) -> str:
        if name == "pretraining" and self.pretraining.control == "none":
            return "no pre-training"
        if name == EDITS and self.labels[name] == UNEDITED:
            return "no edits"
        if self.condition and name in self.condition.labels and name != EDITS:
            return f"{name.removeprefix(f'{EDITS}_')}={self.label(name)}"
        form = WORDING["labels"].get(name, "{name} {value}")
        return form.format(name=spoken(name), value=self.label(name))


def header(label: str) -> str:
    return _HEADERS.get(label, label)


def spoken(label: str) -> str:
    """A label as a sentence or an axis has it, such as "pre-training learning rate"."""
    return " ".join(WORDING["label_words"].get(word, word) for word in header(label).split("_"))


def group_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
