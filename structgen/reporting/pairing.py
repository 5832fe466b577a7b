"""The pairs of cells that a named contrast stands for, and the families that they are tested in."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from structgen.conditions import EDITS
from structgen.contrasts import ContrastSpec, Label, find_label, find_value
from structgen.errors import InputError, unknown
from structgen.reporting import comparability
from structgen.reporting.averaging import POOLS, pooled
from structgen.reporting.cells import VARIANT, Cell, Measure, group_by
from structgen.reporting.comparisons import Comparison
from structgen.reporting.differences import PRETRAINING, Difference
from structgen.reporting.grouping import all_groups, loss_groups
from structgen.reporting.groups import Group
from structgen.reporting.levels import Levels, distinguishing, levels_of, synonyms, values_of

OWN_CONTROL = "each one's control"  # The baseline of edits, unless another is named.

_EVERY_SUBTASK = "all"
_CONTROLS = ("none", "shuffled")  # From the plainest.


@dataclasses.dataclass(frozen=True)
class Contrast:
    """One value of a label against its baseline, at one level of the other labels."""

    value: Label
    baseline: Label
    within: Mapping[str, Label]
    comparison: Comparison  # From the baseline's cell to the value's.
    obstacles: Sequence[Difference]  # With any, the two cells' scores do not mean the same.
    unequal_labels: Sequence[str]  # Those that no baseline's cell has alike.

    @property
    def admits_a_test(self) -> bool:
        """Given enough seeds."""
        return self.comparison.has_one_treatment and not (
            self.obstacles or self.comparison.seedless
        )


class Family(NamedTuple):
    """The contrasts on one metric of one task or suite. Each is corrected for them all."""

    group: Group
    contrasts: list[Contrast]


class Pairing(NamedTuple):
    by: str
    baseline: Label
    families: list[Family]
    unmatched: list[str]  # The names of cells whose other labels no baseline's cell shares.


def pair_up(cells: Sequence[Cell], spec: ContrastSpec) -> Pairing:
    """No score has a say in which cells are paired, or in the size of a family."""
    chosen = _chosen_measures(cells, spec)
    scored = {cell for group, _ in chosen for cell in group.cells}
    levels = levels_of([cell for cell in cells if cell in scored])
    by = _varying_label(spec.by, levels)
    levels = _restricted(levels, spec.where)
    if len(values_of(levels, by)) < 2:
        raise InputError(
            f"--where leaves no two values of {by} to compare. Let it name other labels, or other"
            " values. --baseline chooses the value that the rest are set against."
        )
    levels = {cell: level for cell, level in levels.items() if by in level}
    baseline = _baseline(by, spec.baseline, levels)
    families, unmatched = [], []
    for group, measures in chosen:
        members = {
            cell: levels[cell] for cell in (*group.cells, *group.set_apart) if cell in levels
        }
        matcher = _Matcher(members, by, baseline)
        for alike in group_by(measures, lambda measure: (measure.split, measure.metric)).values():
            if contrasts := [c for measure in alike for c in matcher.contrasts(group, measure)]:
                families.append(Family(group, _corrected(contrasts)))
        unmatched += matcher.unmatched
    if not families:
        raise InputError(
            "No edited condition and its control have both finished. Let the experiment finish."
            if baseline == OWN_CONTROL
            else f"No finished run with {by} {baseline} was scored on the same task or suite as one"
            f" with another {by}. Let the experiment finish, or choose another label or baseline."
        )
    return Pairing(by, baseline, families, list(dict.fromkeys(unmatched)))


class _Matcher:
    """Finds the baseline for each cell of one task or suite."""

    def __init__(self, levels: Levels, by: str, baseline: Label) -> None:
        self._levels, self._by, self._baseline = levels, by, baseline
        self._within = distinguishing(levels, [by])
        self._may_differ = {*synonyms(levels, by), VARIANT}
        self.unmatched: list[str] = []

    def contrasts(self, group: Group, measure: Measure) -> Iterator[Contrast]:
        """Unfinished cells take part in the matching, lest a worse match stand in for them."""
        for cell, partners in self._partners():
            if cell in group.cells and measure in _views(measure, cell, *partners)[0].estimates:
                yield from self._against(cell, partners, measure)

    def _partners(self) -> Iterator[tuple[Cell, list[Cell]]]:
        if self._baseline == OWN_CONTROL:
            for cell in (cell for cell in self._levels if cell.role == "edited"):
                yield cell, list(filter(cell.has_as_control, self._levels))
            return
        by_value = group_by(self._levels, lambda cell: self._levels[cell][self._by])
        baselines = by_value.pop(self._baseline, [])
        for value in values_of(self._levels, self._by):
            pairs = [(cell, other) for cell in by_value.get(value, ()) for other in baselines]
            by_distance = group_by(pairs, lambda pair: len(self._unequal_labels(*pair)))
            # Some labels go with the value, as a corpus has its size, and are never equal.
            nearest = by_distance[min(by_distance)] if pairs else []
            for cell in by_value.get(value, ()):
                yield cell, [other for same, other in nearest if same is cell]

    def _against(self, cell: Cell, partners: Sequence[Cell], measure: Measure) -> list[Contrast]:
        """Of variants, it takes those whose records are most like the cell's."""
        contrasts = [
            self._contrast(cell, partner, measure)
            for partner in partners
            if all(measure in view.estimates for view in _views(measure, cell, partner))
        ]
        if not contrasts:
            self.unmatched.append(cell.name([self._by, *self._within, VARIANT]))
            return []
        by_distance = group_by(
            contrasts, lambda c: (len(c.obstacles), len(c.comparison.differences))
        )
        return by_distance[min(by_distance)]

    def _contrast(self, cell: Cell, baseline: Cell, measure: Measure) -> Contrast:
        level = {**self._levels[baseline], **self._levels[cell]}
        theirs, ours = _views(measure, baseline, cell)
        return Contrast(
            value=level[self._by],
            baseline=self._levels[baseline][self._by],
            within={name: level[name] for name in self._within if name in level},
            comparison=Comparison.of(measure, theirs, ours),
            obstacles=comparability.obstacles(baseline, cell),
            unequal_labels=self._unequal_labels(cell, baseline),
        )

    def _unequal_labels(self, cell: Cell, other: Cell) -> list[str]:
        return [
            name
            for name, value in cell.labels.items()
            if name not in self._may_differ and other.labels.get(name, value) != value
        ]


def _views(measure: Measure, *cells: Cell) -> list[Cell]:
    """The cells, pooled by the targets of them all if `measure` is of a pool."""
    if measure.slice not in POOLS or measure in cells[0].estimates:
        return list(cells)
    targets = frozenset[str]().union(*(cell.targets for cell in cells))
    return [pooled(cell, targets) for cell in cells]


def _corrected(contrasts: Sequence[Contrast]) -> list[Contrast]:
    count = max(1, sum(contrast.admits_a_test for contrast in contrasts))
    return [
        dataclasses.replace(c, comparison=dataclasses.replace(c.comparison, choices=count))
        for c in contrasts
    ]


def _varying_label(spelled: str, levels: Levels) -> str:
    names = dict.fromkeys(name for level in levels.values() for name in level)
    varying = [name for name in names if len(values_of(levels, name)) > 1]
    if not varying:
        raise InputError("There is only one condition. Name the folders of the others too.")
    if spelled in names and spelled not in varying:
        raise InputError(
            f"No two conditions differ in {spelled}: it is {values_of(levels, spelled)[0]} in all"
            f" that have it. Choose from: {', '.join(sorted(varying))}."
        )
    return find_label(spelled, varying)


def _restricted(levels: Levels, where: Mapping[str, Label]) -> Levels:
    """A cell without the label stays, as the control without pre-training has no corpus size."""
    for spelled, given in where.items():
        name = find_label(spelled, {name for level in levels.values() for name in level})
        value = find_value(name, given, values_of(levels, name))
        levels = {cell: level for cell, level in levels.items() if level.get(name, value) == value}
    return levels


def _baseline(by: str, given: Label | None, levels: Levels) -> Label:
    values = values_of(levels, by)
    if given is not None:
        return find_value(by, given, values)
    if by == EDITS and any(cell.role == "edited" for cell in levels):
        return OWN_CONTROL
    if by == PRETRAINING:
        controls = {cell.pretraining.control: level[by] for cell, level in levels.items()}
        return next((controls[name] for name in _CONTROLS if name in controls), values[0])
    return "none" if "none" in values else values[0]


def _chosen_measures(
    cells: Sequence[Cell], spec: ContrastSpec
) -> list[tuple[Group, list[Measure]]]:
    """The held-out loss of pre-training counts only if it is asked for, or is all that there is."""
    groups = all_groups(cells)
    if spec.suite or spec.metric or not groups:
        groups += loss_groups(cells)
    if not any(cell.runs for group in groups for cell in group.cells):
        raise InputError("No run has finished with a score. Let the experiment finish.")
    if spec.suite:
        names = {name for group in groups for name in _names(group)}
        if spec.suite not in names:
            raise unknown("suite or task", spec.suite, names)
        groups = [group for group in groups if spec.suite in _names(group)]
    scored = {i: _scored_measures(group, groups[:i]) for i, group in enumerate(groups)}
    chosen = [(groups[i], _selected(groups[i], measures, spec)) for i, measures in scored.items()]
    if any(measures for _, measures in chosen):
        return [(group, measures) for group, measures in chosen if measures]
    every = [measure for measures in scored.values() for measure in measures]
    metrics = {name for measure in every for name in _metric_names(measure)}
    if spec.metric and spec.metric not in metrics:
        raise unknown("metric", spec.metric, metrics)
    subtasks = {m.slice for m in every if not spec.metric or spec.metric in _metric_names(m)} - {""}
    if spec.subtask in POOLS:
        raise InputError(
            "No condition has a filter that targets a paradigm which was scored. Name a subtask,"
            " or all."
        )
    if not subtasks:
        raise InputError(f"{spec.metric or 'What was scored'} has no subtasks. Name none.")
    raise unknown("subtask", str(spec.subtask), subtasks)


def _names(group: Group) -> set[str]:
    """A user's data goes by its own name, and by that of the suite or task that scored it."""
    first = group.cells[0]
    label = first.label("task" if first.kind == "finetune" else "suite")
    evaluators = (run.evaluator for cell in group.cells for run in cell.runs)
    return {name for name in (group.name, label, *evaluators) if name}


def _metric_names(measure: Measure) -> tuple[str, str]:
    return measure.metric, measure._replace(slice="").key


def _scored_measures(group: Group, earlier: Sequence[Group]) -> list[Measure]:
    """A task has a group for each gen split. Its other splits go with the first."""
    measures = dict.fromkeys(measure for cell in group.cells for measure in cell.estimates)
    if any(group.cells[0] in other.cells for other in earlier):
        return [measure for measure in measures if measure.split == group.measure.split]
    return list(measures)


def is_targeted(group: Group) -> bool:
    """Whether some filter aims at paradigms that were scored."""
    return any(not cell.targets.isdisjoint(cell.results.subtasks) for cell in group.cells)


def _selected(group: Group, scored: Sequence[Measure], spec: ContrastSpec) -> list[Measure]:
    """By default the main measure, and with a score on one word that of whole outputs."""
    split = group.measure.split
    if spec.subtask in POOLS and is_targeted(group):
        parts = [m._replace(slice=spec.subtask) for m in scored if not m.slice]
    elif spec.subtask:
        parts = [m for m in scored if m.slice and spec.subtask in (m.slice, _EVERY_SUBTASK)]
    else:
        parts = [m for m in scored if m.slice == group.measure.slice]
    if spec.metric:
        return [
            m
            for m in parts
            if spec.metric == m._replace(slice="").key
            or (m.split, m.metric) == (split, spec.metric)
        ]
    metrics = [group.measure.metric, *([group.sequence.metric] if group.task else [])]
    return [
        m for name in dict.fromkeys(metrics) for m in parts if (m.split, m.metric) == (split, name)
    ]
