"""A group of cells that stand side by side, and the labels and words that describe it."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from structgen import tasks
from structgen.eval.scores import DELTA
from structgen.reporting import differences, document
from structgen.reporting.cells import Cell, Measure, group_by
from structgen.reporting.document import WORDING, Block, Entry

_MOST_NAMED = 5  # Of the settings in which the cells of a table differ.


@dataclasses.dataclass(frozen=True)
class Group:
    """The cells that one measure judges: those of a suite, or of a task's gen split.

    All were scored on the same items by the same rule, so their scores may stand side by side.
    """

    name: str  # Part of files' names.
    title: str
    measure: Measure
    cells: Sequence[Cell]
    style: str = ".3f"
    published: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    task: tasks.Task | None = None
    set_apart: Sequence[Cell] = ()  # Of the same task or suite, but by other items or rules.
    # `title` without the name of its scoring rule, where that tells it from those set apart.
    suite_title: str = ""

    @property
    def sequence(self) -> Measure:
        return self.measure.sequence

    @property
    def measures(self) -> list[Measure]:
        """A task's two scores on the gen split, or each that a suite gives for its whole."""
        if self.task:
            return list(dict.fromkeys([self.sequence, self.measure]))
        if self.measure.slice:
            return [self.measure]
        whole = (m for cell in self.cells for m in cell.estimates if not m.slice)
        # A delta is in other units than a share, and is shown where edits are compared.
        return list(dict.fromkeys([self.measure, *(m for m in whole if m.metric != DELTA)]))

    @property
    def tested(self) -> list[Measure]:
        """`measures`, after the one that says whether the task was learned."""
        test = self.scored([self.measure.test] if self.task else [])
        return list(dict.fromkeys([*test, *self.measures]))

    @property
    def classes(self) -> list[Measure]:
        """The shares of each rule, if the split tells them apart."""
        return self.scored(self.measure._replace(metric=n) for n in tasks.CLASSES if self.task)

    @property
    def wording(self) -> Mapping[str, Any]:
        """What captions may say of a built-in task, on its own sentences and by its own metric."""
        task, cell = self.task, self.cells[0]
        if not task or not task.is_built_in or cell.data_name or self.measure.task_split != "gen":
            return {}
        return (
            WORDING["tasks"].get(task.name, {})
            if self.measure.metric == task.targeted_metric
            else {}
        )

    @property
    def is_of_pairs(self) -> bool:
        """Whether its measure is the accuracy on minimal pairs, half of which a guess earns."""
        return self.measure.metric == "accuracy" and any(cell.is_of_pairs for cell in self.cells)

    @property
    def caveats(self) -> list[str]:
        """What the evaluator says of its own scores, and of which cells unless of all."""
        remarks = [
            (name, [text for run in cell.runs for text in run.results.caveats])
            for cell, name in zip(self.cells, self.names(), strict=True)
            if cell.runs
        ]
        return attributed(remarks)

    def scored(self, measures: Iterable[Measure]) -> list[Measure]:
        return [m for m in measures if any(m in cell.estimates for cell in self.cells)]

    @property
    def column(self) -> str:
        """Its measure, among those of other groups. A paper's task is known by its metric."""
        if not self.measure.split:
            return self.title
        metric = tasks.metric_title(self.measure.metric)
        is_known = self.published and not self.set_apart
        return self.measure.title if is_known else f"{self.title}, {metric}"

    @property
    def heading(self) -> str:
        """A user's own task or data keeps its spelling."""
        cell = self.cells[0]
        is_ours = self.task.is_built_in if self.task else cell.label("suite") in WORDING["suites"]
        return document.capitalized(self.title) if is_ours and not cell.data_name else self.title

    @property
    def subject(self) -> str:
        on = self.measure.split if self.published else self.title
        return f"{tasks.metric_title(self.measure.metric).capitalize()} on {on}"

    @functools.cached_property
    def basis(self) -> str:
        """Which model, checkpoints, sentences and seeds its figures rest on."""
        cells = [cell for cell in self.cells if cell.runs]
        return f"{self.setup} {seeds_behind(cells)}" if cells else ""

    @functools.cached_property
    def setup(self) -> str:
        """`basis`, for a caption that counts the seeds itself."""
        if not (cells := [cell for cell in self.cells if cell.runs]):
            return ""
        first, *others = {cell.steps for cell in cells if not cell.is_counted} or [()]
        listed = document.listed_steps(first)
        if others:
            which = "the mean over checkpoints that differ between cells (see Provenance)"
        elif len(first) > 1:
            which = f"its mean over {len(first)} checkpoints (steps {listed})"
        else:
            which = f"that of step {first[0]:,}" if first else "that of its model"
        on = self.sample and f", on {self.sample}"
        model, *rivals = {cell.label("architecture") for cell in cells}
        named = f"The model is {model}. " if model and not rivals else ""
        sentences = (f"{named}A run's score is {which}{on}.", scoring(cells), self.confounds)
        return " ".join(filter(None, sentences))

    @functools.cached_property
    def confounds(self) -> str:
        """What a table or figure of its cells must say, or their names would get the credit."""
        titles = differences.unlabelled(self.cells)
        if len(titles) > _MOST_NAMED + 1:
            titles = [*titles[:_MOST_NAMED], f"{len(titles) - _MOST_NAMED} more settings"]
        named = document.listed(titles)
        return named and f"Besides what their names say, conditions differ in {named}."

    @functools.cached_property
    def sample(self) -> str:
        """The sentences that were scored, of its own split or of each that a measure read."""
        cells, sizes = [cell for cell in self.cells if cell.runs], dict[str, set[int]]()
        for cell in cells:
            if not self.task:
                splits = list(cell.record.data) if "task" in cell.record.rule else []
            else:
                splits = [self.measure.split]
            for split in splits:
                if split in cell.scored_parts and cell.items(split):
                    sizes.setdefault(split, set()).add(cell.items(split))
        return document.listed([_sample(cells, split, counts) for split, counts in sizes.items()])

    def show(self, score: float) -> str:
        return Entry(None, style=self.style).show(score)

    def only(self, cells: Iterable[Cell]) -> "Group":
        return dataclasses.replace(self, cells=list(cells))

    def judged_by(self, measure: Measure) -> "Group":
        """With another main measure. What is said of a task's rules does not hold of a part."""
        style = self.style if measure.metric == self.measure.metric else ".3f"
        group = dataclasses.replace(self, measure=measure, style=style)
        if measure.slice == self.measure.slice:
            return group
        part = WORDING["pools"].get(measure.slice, measure.slice)
        return dataclasses.replace(group, title=f"{self.title}, {part}", task=None)

    def entry(self, cell: Cell) -> Entry:
        """Its main score, and with a score on one word that of whole outputs."""
        entry = cell.entry(self.measure, self.style)
        is_partial = self.task and self.measure != self.sequence and entry.estimate
        sequence = cell.estimates.get(self.sequence) if is_partial else None
        return dataclasses.replace(entry, sequence=sequence)

    def names(self) -> list[str]:
        """Each cell in few words."""
        labels = needed(self.cells)
        return [cell.name(labels) for cell in self.cells]


def marked_names(cells: Sequence[Cell], measure: Measure | None = None) -> list[str]:
    """For a figure whose heading is `marked(cells)`, and so has the marks that all cells share."""
    labels, names = needed(cells), []
    shared = {mark for mark in cells[0].reasons if all(mark in cell.reasons for cell in cells)}
    for cell in cells:
        every_mark = [*(cell.failure(measure) if measure else ()), *cell.marks]
        marks = ", ".join(mark for mark in every_mark if mark not in shared)
        names.append(f"{cell.name(labels)} [{marks}]" if marks else cell.name(labels))
    return names


def attributed(remarks: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    """Each remark once, after the names that it holds for, unless it holds for all."""
    sentences = []
    for text in dict.fromkeys(text for _, texts in remarks for text in texts):
        names = [name for name, texts in remarks if text in texts]
        sentences.append(text if len(names) == len(remarks) else f"{'; '.join(names)}: {text}")
    return sentences


def _sample(cells: Sequence[Cell], split: str, sizes: set[int]) -> str:
    scored = " or ".join(f"{size:,}" for size in sorted(sizes))
    whole = {cell.record.data.get(split, {}).get("available", 0) for cell in cells}
    if len(whole) == 1 and max(whole) > max(sizes):
        scored = f"the first {scored} of {max(whole):,}"
    left_out = max(cell.left_out(split) for cell in cells)
    less = f", less {left_out:,} that a copy or rote learning would pass" if left_out else ""
    return f"{scored} {split} sentences{less}"


def by_labels(cells: Iterable[Cell], names: Sequence[str]) -> dict[tuple[Any, ...], list[Cell]]:
    return group_by(cells, lambda cell: tuple(map(cell.labels.get, names)))


def factors(cells: Sequence[Cell]) -> list[str]:
    """The labels that name the rows of a table whose heading or columns name the task or suite."""
    within = _varying(*by_labels(cells, ["architecture"]).values())
    # No heading says what an evaluated model was trained on.
    evaluated = by_labels((c for c in cells if c.kind == "evaluate"), ["suite"]).values()
    implied = {"suite"} | ({"task"} - set(_varying(*evaluated))) | ({"component"} - set(within))
    first = [name for cell in cells[:1] for name in cell.labels if name not in implied]
    return [name for name in _varying(cells) if name not in implied] or first[:2]


def needed(cells: Sequence[Cell]) -> list[str]:
    """Those of `factors` that add something to the ones before them. Figures have little room."""
    varying, names = factors(cells), list[str]()
    # A control is better named by what it has, than by the labels that it lacks.
    for name in sorted(varying, key=lambda name: any(name not in cell.labels for cell in cells)):
        if not names or len(by_labels(cells, [*names, name])) > len(by_labels(cells, names)):
            names.append(name)
    return [name for name in varying if name in names]


def for_each_facet(
    cells: Sequence[Cell], axes: Sequence[str], build: Callable[[list[Cell]], Iterable[Block]]
) -> Iterator[Block]:
    """Builds once for each value of any label that `axes` leave open, so no two cells collide."""
    crowded = [alike for alike in by_labels(cells, axes).values() if len(alike) > 1]
    if not crowded:
        yield from build(list(cells)) if cells else ()
    names = _varying(*crowded)
    facets = by_labels((cell for alike in crowded for cell in alike), names)
    for number, (values, members) in enumerate(facets.items(), 1):
        # A cell that fits no facet, such as a control, is shown in each.
        others = facets.keys() - {values}
        for block in build([c for c in cells if tuple(map(c.labels.get, names)) not in others]):
            if isinstance(block, str):
                yield block
            else:
                title = f"{block.title} ({members[0].name(names)})"
                yield dataclasses.replace(block, name=f"{block.name}-{number}", title=title)


def seeds_behind(cells: Sequence[Cell]) -> str:
    if over := " or ".join(sorted({cell.over for cell in cells if cell.over})):
        return f"Means and their spread are over {over} seeds."
    return "No condition has more than one run, so there is no spread."


def scoring(cells: Sequence[Cell]) -> str:
    """Names the rule that scored their sentences. A table names several in a column."""
    rules = sorted(filter(None, {cell.scoring for cell in cells}))
    if rules[1:]:
        return WORDING["notes"]["rules"]
    return f"Sentences are scored by the rule {rules[0]}." if rules else ""


def basis(groups: Iterable[Group]) -> str:
    return " ".join(dict.fromkeys(group.basis for group in groups if group.basis))


def confounds(groups: Iterable[Group]) -> str:
    return " ".join(dict.fromkeys(group.confounds for group in groups if group.confounds))


def gaps(cells: Sequence[Cell]) -> str:
    """What a figure with no room for marks must say of the cells that have any."""
    kinds = {
        "without a finished run": sum(not cell.runs for cell in cells),
        "lacking some runs": sum(bool(cell.runs and cell.absent) for cell in cells),
    }
    counts = [f"{document.counted(count, 'cell')} {kind}" for kind, count in kinds.items() if count]
    incomplete = f"Incomplete: {'; '.join(counts)}. " if counts else ""
    return (incomplete + marked(cells)).strip()


def marked(cells: Sequence[Cell]) -> str:
    """The marks of the cells' finished runs, counted."""
    counts = collections.Counter(mark for cell in cells for mark in cell.reasons)
    parts = [f"{mark} ({document.counted(count, 'cell')})" for mark, count in counts.items()]
    return f"Marked: {'; '.join(parts)}." if parts else ""


def _varying(*groups: Sequence[Cell]) -> list[str]:
    """The labels on which the cells of any one group disagree."""
    pairs = [
        (n, cells) for cells in groups for n in dict.fromkeys(n for c in cells for n in c.labels)
    ]
    return list(dict.fromkeys(name for name, cells in pairs if len(by_labels(cells, [name])) > 1))
