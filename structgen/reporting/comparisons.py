"""Which two cells a finding compares, and what their seeds allow it to conclude."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from structgen.eval.stored.runs import Run
from structgen.reporting import differences, permutation
from structgen.reporting.cells import VARIANT, Cell, Measure, group_by
from structgen.reporting.differences import PRETRAINING, VOCABULARY, Difference, Divergence
from structgen.reporting.groups import needed
from structgen.reporting.lineage import IMPORT
from structgen.reporting.permutation import Stratum, Unit


class Side(NamedTuple):
    """A cell's independent units: the seeds of the stage at which the two cells part."""

    stage: str  # Its kind.
    units: int
    seeds: frozenset[int]  # An imported model has none, and nor has one that is only counted.


class _Design(NamedTuple):
    strata: list[Stratum]
    depth: int  # Runs whose first seeds agree this far are one unit.


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Two cells that were scored on the same items by the same rule."""

    measure: Measure
    first: Cell
    second: Cell
    divergence: Divergence
    choices: int = 1  # The comparisons that it was picked from.

    @classmethod
    def of(cls, measure: Measure, first: Cell, second: Cell, choices: int = 1) -> "Comparison":
        return cls(measure, first, second, differences.between(first, second), choices)

    @property
    def cells(self) -> tuple[Cell, Cell]:
        return self.first, self.second

    @property
    def gap(self) -> float:
        return self.second.estimates[self.measure].mean - self.first.estimates[self.measure].mean

    @property
    def differences(self) -> list[Difference]:
        return self.divergence.differences

    @property
    def is_confounded(self) -> bool:
        return len(self.differences) > 1

    @property
    def has_one_treatment(self) -> bool:
        """A corpus with its own vocabulary is one, though neither can be credited alone."""
        settings = {difference.setting for difference in self.differences}
        return not self.is_confounded or settings == {PRETRAINING, VOCABULARY}

    @property
    def is_replicated(self) -> bool:
        """Whether both cells have a spread at the stage where they part."""
        has_runs = all(len(cell.runs) > 1 for cell in self.cells)
        return has_runs and all(side.units > 1 for side in self.sides)

    @property
    def seedless(self) -> Side | None:
        """A side of which no further run would be another sample."""
        return next((side for side in self.sides if not side.seeds), None)

    @property
    def has_enough_seeds(self) -> bool:
        return permutation.is_possible(self._design.strata, self.choices)

    @functools.cached_property
    def test(self) -> permutation.Result | None:
        """None if the seeds are too few, or if the cells differ in several treatments."""
        if not self.has_one_treatment:
            return None
        return permutation.compare(self._design.strata, self.choices)

    @property
    def sides(self) -> list[Side]:
        return [_side(cell, self._design.depth) for cell in self.cells]

    @property
    def shared_models(self) -> int:
        """How many earlier models both cells start from, if seeds are swapped within each."""
        shared = self.divergence.shared_stages
        return len(self._design.strata) if 0 < shared < self._design.depth else 0

    @functools.cached_property
    def _design(self) -> _Design:
        """The first that allows a test. The scores have no say in it."""
        shared = self.divergence.shared_stages
        first, second = (_by_seeds(cell, cell.runs, shared) for cell in self.cells)
        designs = []
        if first.keys() == second.keys():
            strata = [self._stratum(first[seeds], second[seeds], shared + 1) for seeds in first]
            designs.append(_Design(strata, shared + 1))
        if shared:
            # Each earlier model's runs count as one, which holds however the cells share them.
            stratum = self._stratum(self.first.runs, self.second.runs, shared)
            designs.append(_Design([stratum], shared))
        possible = (d for d in designs if permutation.is_possible(d.strata, self.choices))
        return next(possible, designs[0])

    def _stratum(self, first: Sequence[Run], second: Sequence[Run], depth: int) -> Stratum:
        def units(cell: Cell, runs: Sequence[Run]) -> list[Unit]:
            scores, ordered = cell.scores[self.measure], sorted(runs, key=lambda run: run.seeds)
            members = _by_seeds(cell, ordered, depth).values()
            return [[scores[run.name] for run in unit] for unit in members]

        return Stratum(units(self.first, first), units(self.second, second))


def candidates(cells: Sequence[Cell], measure: Measure) -> list[Comparison]:
    """The pairs that a finding may be about, among two or more cells. No score has a say in this.

    They are the most alike and, if the seeds allow any of them a test, only those. Each is
    corrected for them all.
    """
    alike = _most_alike(cells, measure)
    replicated = [pair for pair in alike if pair.is_replicated and pair.has_one_treatment]
    corrected = (dataclasses.replace(pair, choices=len(replicated)) for pair in replicated)
    pairs = [pair for pair in corrected if pair.has_enough_seeds] or alike
    return [dataclasses.replace(pair, choices=len(pairs)) for pair in pairs]


def widest(pairs: Sequence[Comparison]) -> Comparison:
    """From the lower cell to the higher. It prefers pairs in which both learned the task."""
    measure, cells = pairs[0].measure, {cell for pair in pairs for cell in pair.cells}
    failing = {cell for cell in cells if not has_learned(cell, measure)}
    learned = [pair for pair in pairs if failing.isdisjoint(pair.cells)]
    chosen = max(learned or pairs, key=lambda pair: abs(pair.gap))
    lower, higher = chosen.cells if chosen.gap >= 0 else chosen.cells[::-1]
    return Comparison.of(chosen.measure, lower, higher, chosen.choices)


def has_learned(cell: Cell, measure: Measure) -> bool:
    """Whether most of its runs learned the task."""
    return 2 * len(cell.unlearned(measure)) < len(cell.runs)


def _most_alike(cells: Sequence[Cell], measure: Measure) -> list[Comparison]:
    """The pairs that differ in the fewest settings and, of those, in the fewest labels."""
    names = [name for name in needed(cells) if name != VARIANT]

    def unequal_labels(pair: tuple[Cell, Cell]) -> int:
        first, second = pair[0].labels, pair[1].labels
        return max(1, sum(first[n] != second[n] for n in names if n in first and n in second))

    by_labels = group_by(itertools.combinations(cells, 2), unequal_labels)
    closest: dict[int, list[Comparison]] = {}
    for count in sorted(by_labels):
        pairs = (Comparison.of(measure, *pair) for pair in by_labels[count])
        closest = group_by(pairs, _unequal_settings) | closest
        # Cells that differ in two labels differ in a setting, so the rest can be no more alike.
        if min(closest) <= 1:
            break
    return closest[min(closest)]


def _unequal_settings(pair: Comparison) -> int:
    settings = {difference.setting for difference in pair.differences}
    if PRETRAINING in settings:  # A study of corpora is of these pairs, vocabularies and all.
        settings.discard(VOCABULARY)
    return len(settings)


def _by_seeds(
    cell: Cell, runs: Sequence[Run], depth: int
) -> dict[tuple[int | None, ...], list[Run]]:
    return group_by(runs, lambda run: cell.seeds_of(run)[:depth])


def _side(cell: Cell, depth: int) -> Side:
    units = _by_seeds(cell, cell.runs, depth)
    for at in reversed(range(depth)):
        if seeds := frozenset(seed for unit in units if (seed := unit[at]) is not None):
            return Side(cell.stages[at].kind, len(units), seeds)
    return Side("pretrain" if cell.is_counted else IMPORT, len(units), frozenset())
