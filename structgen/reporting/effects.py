"""What each edit of a corpus did to a model: its difference from its control and from no edit."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structgen.conditions import EDITS, UNEDITED
from structgen.contrasts import ContrastSpec
from structgen.errors import InputError
from structgen.eval.scores import DELTA
from structgen.reporting import comparisons, document, main_tables, verdicts
from structgen.reporting.averaging import OTHERS, POOLS, TARGETED
from structgen.reporting.cells import Cell, Measure, group_by
from structgen.reporting.document import NOTES, Entry, Head, Row, Table, listed, quoted
from structgen.reporting.findings import Topic
from structgen.reporting.groups import Group, factors, needed
from structgen.reporting.pairing import Contrast, Pairing, pair_up
from structgen.reporting.statistics import Estimate

KNOWN = 0.6  # With less accuracy on its pairs, a model has not learned a paradigm.
NOT_KNOWN = "target not learned"

_MOST_RANKED = 12  # Of more conditions, a sentence gives no order.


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


def topics(effects: Sequence[Effect], cautions: Sequence[str]) -> list[Topic]:
    """For each task or suite, the widest effect. What cannot show anything comes last."""
    ranked = []
    for of_group in by_group(effects):
        if not (main := main_effects(of_group)):
            continue
        telling = [effect for effect in main if not effect.lacks_target] or main
        tested = [effect for effect in telling if effect.on_control.comparison.test] or telling
        widest = comparisons.widest([effect.on_control.comparison for effect in tested])
        effect = next(e for e in tested if {e.cell, e.control} == set(widest.cells))
        is_pool = effect.measure.slice == TARGETED
        topic = Topic(
            effect.judged if is_pool else effect.group,
            widest,
            effect.pairing,
            cautions=[*_unlearned_targets(effect, main), *cautions],
            remarks=[*_beside(effect, of_group), *([] if is_pool else _order(effect.group))],
        )
        is_aimed_at = effect.group.task or is_pool or effect.measure.metric == "perplexity"
        ranked.append(((effect.lacks_target, not effect.group.task, not is_aimed_at), topic))
    return [topic for _, topic in sorted(ranked, key=lambda pair: pair[0])]


def _unlearned_targets(shown: Effect, effects: Sequence[Effect]) -> Iterator[str]:
    group, names = shown.group, needed(shown.group.cells)
    if unlearned := shown.unlearned:
        scores = listed([f"{name} ({group.show(mean)})" for name, mean in unlearned.items()])
        which = "the target" if shown.lacks_target else "part of the target"
        yield (
            f"The unedited model has not learned {which}: {scores}. Guessing scores 50%, and the"
            f" report asks for {KNOWN:.0%}. A filter cannot take away what was never learned, so it"
            " can show nothing there."
        )
    if others := [e.cell.name(names) for e in effects if e.lacks_target and e is not shown]:
        yield (
            f"The unedited model has not learned what these target in {group.title}, so they can"
            f" show nothing: {'; '.join(others)}."
        )


def _beside(effect: Effect, of_group: Sequence[Effect]) -> Iterator[str]:
    """The unedited corpus, and the same two conditions on the other paradigms and in delta."""
    is_pool, cell = effect.measure.slice == TARGETED, effect.cell
    assert cell.condition
    further = [name for name in needed(effect.group.cells) if name not in cell.condition.labels]
    if is_pool and further:
        yield f"These figures are for {cell.name(further)}."
    if effect.unedited and effect.unedited is not effect.control:
        mean = effect.unedited.estimates[effect.measure].mean
        yield f"With no edits, {effect.measure.title} is {effect.group.show(mean)}."
    delta = "On the targeted ones, the probability delta" if is_pool else "The probability delta"
    subjects = {
        effect.measure._replace(slice=OTHERS): "On the other paradigms, accuracy",
        effect.measure._replace(metric=DELTA): delta,
    }
    control = "with no edits" if effect.control.role == "baseline" else "in its control"
    for other in of_group:
        if other.measure in subjects and other.cell_id == effect.cell_id:
            means = (side.estimates[other.measure].mean for side in (other.cell, other.control))
            ours, theirs = map(other.judged.show, means)
            edited = quoted(cell.name(list(cell.condition.labels)))
            yield f"{subjects[other.measure]} is {ours} with {edited}, and {theirs} {control}."


def _order(group: Group) -> Iterator[str]:
    named = zip(group.names(), group.cells, strict=True)
    scores = {n: c.estimates[group.measure] for n, c in named if group.measure in c.estimates}
    ranked = sorted(scores, key=lambda name: scores[name].mean)
    if not 2 < len(ranked) <= _MOST_RANKED or scores[ranked[0]].mean == scores[ranked[-1]].mean:
        return
    order = listed([f"{quoted(name)} ({group.show(scores[name].mean)})" for name in ranked])
    yield f"From the lowest mean to the highest, the conditions are {order}."
    if all(len(score.units) > 1 for score in scores.values()):
        pairs = list(itertools.pairwise(scores[name].units for name in ranked))
        overlaps = sum(max(lower) >= min(higher) for lower, higher in pairs) or "none"
        yield f"The seeds overlap in {overlaps} of the {len(pairs)} neighbouring pairs."


def tables(effects: Sequence[Effect]) -> Iterator[Table]:
    """Of one task or suite: a table for each metric, and one of the targeted paradigms."""
    for of_metric in group_by(effects, lambda effect: effect.measure.metric).values():
        yield _differences(of_metric)
    yield _targets(effects)


def _differences(effects: Sequence[Effect]) -> Table:
    group, whole = effects[0].group, effects[0].measure._replace(slice="")
    names, has_pools = factors(group.cells), any(effect.measure.slice for effect in effects)
    is_chained = any(effect.unedited is not effect.control for effect in effects)
    rows: list[Row] = []
    for of_cell in group_by(effects, lambda effect: effect.cell_id).values():
        for effect in of_cell:
            rows.append(
                {
                    **effect.cell.columns(names),
                    "paradigms": effect.measure.slice or "all" if has_pools else None,
                    "score": _score(effect, effect.cell),
                    **_against("control", effect, effect.on_control),
                    **(_against("unedited", effect, effect.on_unedited) if is_chained else {}),
                    "no test": verdicts.obstacle(effect.on_control.comparison),
                }
            )
    sides = {"control": "its control" if is_chained else "no edits", "unedited": "no edits"}
    heads = {
        f"{side} {part}": Head(part, f"against {title}")
        for side, title in sides.items()
        for part in ("score", "difference", "p")
    }
    obstacles = {row["no test"] for row in rows}
    untested = ""
    if len(obstacles) == 1 and (obstacle := obstacles.pop()):
        rows = [{**row, "no test": None} for row in rows]
        untested = f"No difference is tested ({obstacle}), so any may be chance."
    notes = [
        untested or NOTES["effects_tested"],
        NOTES["points"] if group.judged_by(whole).style.endswith("%") else "",
        NOTES["delta"] if whole.metric == DELTA else "",
        NOTES["random_control"] if any(e.control.role == "control" for e in effects) else "",
        NOTES["added_control"] if any(e.control.role == "edited" for e in effects) else "",
        NOTES["deviations"] if any(len(effect.cell.runs) > 1 for effect in effects) else "",
        main_tables.sample_size([cell for effect in effects for cell in effect.cells]),
    ]
    built = document.table(
        "effects", rows, group=group, measure=whole, said=" ".join(filter(None, notes))
    )
    is_aside = group.task and whole != group.measure
    return dataclasses.replace(built, heads=heads, open_rows=0 if is_aside else built.open_rows)


def _against(side: str, effect: Effect, contrast: Contrast | None) -> Row:
    if contrast is None:
        return {}
    comparison, style = contrast.comparison, effect.judged.style
    test = comparison.test
    gap = Estimate(comparison.gap, interval=test.interval if test else None)
    score = _score(effect, comparison.first)
    marks = (*effect.cell.marks, *([NOT_KNOWN] if effect.lacks_target else []))
    return {
        f"{side} score": score,
        f"{side} difference": Entry(gap, tuple(dict.fromkeys([*marks, *score.marks])), style),
        f"{side} p": document.p_value(test.p_corrected if test else None),
    }


def _targets(effects: Sequence[Effect]) -> Table:
    """Each targeted paradigm by itself, since one may be learned and the next not."""
    group, rows = effects[0].group, list[Row]()
    for effect in main_effects(effects):
        sides = {"no edits": effect.unedited, "control": effect.control, "edited": effect.cell}
        for name in effect.paradigms:
            scores = {side: effect.on_paradigm(cell, name) for side, cell in sides.items() if cell}
            if name in effect.unlearned:
                plain = scores["no edits"]
                scores["no edits"] = dataclasses.replace(plain, marks=(*plain.marks, NOT_KNOWN))
            rows.append({**effect.cell.columns(factors(group.cells)), "paradigm": name, **scores})
    return document.table("targets", rows, group=group)


def _score(effect: Effect, cell: Cell) -> Entry:
    """Without its interval, since those of a table are all of its differences."""
    entry = cell.entry(effect.measure, effect.judged.style)
    estimate = dataclasses.replace(cell.estimates[effect.measure], interval=None)
    return dataclasses.replace(entry, estimate=estimate)
