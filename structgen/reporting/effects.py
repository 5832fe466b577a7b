"""What each edit of a corpus did to a model: its difference from its control and from no edit."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structgen.conditions import EDITS, UNEDITED
from structgen.contrasts import ContrastSpec
from structgen.errors import InputError
from structgen.eval.scores import DELTA
from structgen.reporting.averaging import POOLS, TARGETED
from structgen.reporting.cells import Cell, Measure, group_by
from structgen.reporting.document import Entry
from structgen.reporting.groups import Group
from structgen.reporting.pairing import Contrast, Pairing, pair_up

KNOWN = 0.6  # With less accuracy on its pairs, a model has not learned a paradigm.
NOT_KNOWN = "target not learned"


class Effect(NamedTuple):
    """Of one condition on one measure. The cells of a pool are pooled by its targets."""

    group: Group  # Of the task or suite.
    pairing: Pairing
    on_control: Contrast
    on_unedited: Contrast | None  # None until the unedited corpus has a score.

    @property
    def measure(self) -> Measure:
        return self.on_control.comparison.measure

    @property
    def cell(self) -> Cell:
        return self.on_control.comparison.second

    @property
    def cell_id(self) -> str:
        """The same for all effects of one cell, however that was pooled."""
        return self.cell.runs[0].name

    @property
    def control(self) -> Cell:
        return self.on_control.comparison.first

    @property
    def unedited(self) -> Cell | None:
        return self.on_unedited.comparison.first if self.on_unedited else None

    @property
    def cells(self) -> list[Cell]:
        """From the least edited."""
        return list(dict.fromkeys(filter(None, (self.unedited, self.control, self.cell))))

    @property
    def judged(self) -> Group:
        return self.group.judged_by(self.measure).only(self.cells)

    def on_paradigm(self, cell: Cell, paradigm: str) -> Entry:
        """The accuracy of one of its cells, from before that was pooled."""
        cells = (each for each in (*self.group.cells, *self.group.set_apart) if each.runs)
        whole = next(each for each in cells if each.runs[0].name == cell.runs[0].name)
        return whole.entry(self.group.measure._replace(slice=paradigm), self.group.style)

    @property
    def paradigms(self) -> list[str]:
        """The targeted ones, if it is of these."""
        scored = self.cell.results.subtasks if self.measure.slice == TARGETED else ()
        return sorted(self.cell.targets.intersection(scored))

    @property
    def unlearned(self) -> dict[str, float]:
        """For a filter, those of `paradigms` that the unedited model lacks, with its accuracy."""
        if not self.unedited or self.control.role == "edited":
            return {}
        scores = {name: self.on_paradigm(self.unedited, name).estimate for name in self.paradigms}
        return {name: score.mean for name, score in scores.items() if score and score.mean < KNOWN}

    @property
    def lacks_target(self) -> bool:
        return 0 < len(self.unlearned) == len(self.paradigms)


def effects_of(cells: Sequence[Cell]) -> list[Effect]:
    """They are the rows of `compare --by edits`, and so have its tests."""
    if all(cell.role != "edited" for cell in cells):
        return []
    effects = []
    for metric, pool in itertools.product((None, DELTA), (*POOLS, None)):
        on_unedited = {
            _key(contrast): contrast
            for _, _, contrast in _contrasts(cells, UNEDITED, metric, pool)
            if not contrast.obstacles
            and contrast.comparison.second.has_as_baseline(contrast.comparison.first)
        }
        effects += [
            Effect(group, pairing, contrast, on_unedited.get(_key(contrast)))
            for pairing, group, contrast in _contrasts(cells, None, metric, pool)
            if not contrast.obstacles and group.cells[0].kind != "pretrain"
        ]
    return effects


def _contrasts(
    cells: Sequence[Cell], baseline: str | None, metric: str | None, pool: str | None
) -> Iterator[tuple[Pairing, Group, Contrast]]:
    with contextlib.suppress(InputError):  # No such score, or no such pair has finished.
        pairing = pair_up(cells, ContrastSpec(EDITS, baseline, metric=metric, subtask=pool))
        for group, contrasts in pairing.families:
            yield from ((pairing, group, contrast) for contrast in contrasts)


def _key(contrast: Contrast) -> tuple[Measure, str]:
    return contrast.comparison.measure, contrast.comparison.second.runs[0].name


def by_group(effects: Sequence[Effect]) -> list[list[Effect]]:
    return list(group_by(effects, lambda effect: effect.group.name).values())


def main_effects(effects: Sequence[Effect]) -> list[Effect]:
    """Of one task or suite: those on its main metric, on the targeted paradigms if it has any."""
    main = effects[0].group.measure
    targeted = [e for e in effects if e.measure == main._replace(slice=TARGETED)]
    return targeted or [effect for effect in effects if effect.measure == main]
