"""What each task and suite shows, in sentences that are made from its scores."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from structgen.eval.report import statistics, transformations
from structgen.eval.report.cells import LEARNED, Cell, Measure
from structgen.eval.report.document import WORDING, Entry, capitalized, counted, listed
from structgen.eval.report.groups import Group, by_labels, needed
from structgen.eval.report.statistics import CONFIDENCE, Estimate

FOLLOWS = 0.75  # A run has learned a rule that this share of its gen outputs follow.
WHOLE = 0.5  # For the hierarchical rule, this share must also be right from end to end.
LATE_RISE = 0.25  # In the main measure, after the task itself was learned.
ANSWERS = 8  # The most cells whose answers are shown.
_NAMED = 3  # The most cells that a caution names.

_UNLEARNED = "did not learn the task"
_HIERARCHICAL = "learned the hierarchical rule"
_IN_PART = "chose the hierarchical rule's word but got most whole outputs wrong"
_LINEAR = "learned the linear rule"
_NEITHER = "followed neither rule consistently"


class _Contrast(NamedTuple):
    """The lowest and the highest cell, or the only one."""

    cells: list[Cell]
    names: list[str]  # The labels that tell them apart.
    choices: int  # The pairs that this one was picked from.

    def condition(self, cell: Cell) -> str:
        phrases = (_phrase(cell, name) for name in self.names if name in cell.labels)
        return listed(list(phrases)) or "the default settings"


def finding(group: Group) -> dict[str, Any] | None:
    """As callers, the page and the terminal get it. None until a run has finished."""
    if not (cells := [cell for cell in group.cells if group.measure in cell.estimates]):
        return None
    contrast = _contrast(group, cells)
    scores, rules = _scores(group, contrast), _rules(group, cells, contrast)
    exceeds, spread = _spread(group, contrast)
    meaning = WORDING["meanings"].get(cells[0].record.suite)
    details = [
        rules and scores,
        _choice(cells, contrast),
        spread,
        meaning,
        _late_rise(group, contrast),
    ]
    names = dict(zip(group.cells, group.names(), strict=True))
    answering = cells if len(cells) <= ANSWERS else contrast.cells
    return {
        "subject": group.heading,
        "cautions": list(_cautions(group, cells, names)),
        "sentence": rules or scores,
        "details": " ".join(filter(None, details)),
        "exceeds_spread": exceeds,
        "basis": group.basis,
        "conditions": [_condition(group, cell, name) for cell, name in names.items()],
        "answers": transformations.answers(group, {cell: names[cell] for cell in answering}),
    }


def _contrast(group: Group, cells: Sequence[Cell]) -> _Contrast:
    """The widest gap between cells that differ in one label, of those that learned the task."""
    learned = [cell for cell in cells if 2 * len(cell.unlearned(group.measure)) < len(cell.runs)]
    cells, names = learned if len(learned) > 1 else cells, needed(cells)
    matched = (by_labels(cells, [n for n in names if n != name]).values() for name in names)
    sets = [own for found in matched for own in found if len(own) > 1] or [list(cells)]

    def mean(cell: Cell) -> float:
        return cell.estimates[group.measure].mean

    ordered = (sorted(own, key=mean) for own in sets)
    widest = max(ordered, key=lambda own: mean(own[-1]) - mean(own[0]))
    pair = list(dict.fromkeys([widest[0], widest[-1]]))
    apart = [name for name in names if len(by_labels(pair, [name])) > 1]
    return _Contrast(pair, apart, sum(math.comb(len(own), 2) for own in sets))


def _phrase(cell: Cell, name: str) -> str:
    """A label in a sentence, after "with"."""
    if name == "disambiguating" and isinstance(share := cell.labels[name], int | float):
        return f"{cell.label(name) if share else 'no'} disambiguating examples"
    if name == "pretraining" and cell.pretraining.control != "none":
        is_imported = cell.labels[name] == "imported"
        return "its published weights" if is_imported else f"pre-training on {cell.label(name)}"
    return f"training on {cell.label(name)}" if name == "task" else cell.phrase(name)


def _rules(group: Group, cells: Sequence[Cell], contrast: _Contrast) -> str:
    """Which rule was learned. Empty where that does not tell the compared cells apart."""
    outcomes = {cell: collections.Counter(_outcomes(group, cell).values()) for cell in cells}
    if not all(outcomes.values()):
        return ""
    if len({outcome for own in outcomes.values() for outcome in own}) == 1:
        (outcome,), runs = outcomes[cells[0]], sum(len(cell.runs) for cell in cells)
        if len(cells) == 1:
            return f"The model {outcome}{f', in {_all(runs)} runs' * (runs > 1)}."
        return f"In {_all(len(cells))} conditions, the model {outcome}."
    if len(contrast.cells) == 1:
        (cell,) = contrast.cells
        (first, count), *others = outcomes[cell].most_common()
        rest = "".join(f" In {count}, it {outcome}." for outcome, count in others)
        return f"In {count} of {len(cell.runs)} {_noun(cell)}, the model {first}.{rest}"
    told = [_told(outcomes[cell], cell) for cell in contrast.cells]
    if told[0] == told[1]:
        return ""
    low, high = map(contrast.condition, contrast.cells)
    if contrast.names == ["architecture"]:
        return f"{low} {told[0]}. {high} {told[1]}."
    return f"With {low}, the model {told[0]}. With {high}, it {told[1]}."


def _outcomes(group: Group, cell: Cell) -> dict[str, str]:
    """What each run learned, by its name. No mean can tell it, since seeds may split."""
    if not group.classes or not all(measure in cell.scores for measure in group.classes):
        return {}
    hierarchical, linear = (cell.scores[measure] for measure in group.classes[:2])
    whole, unlearned = cell.scores.get(group.sequence, {}), cell.unlearned(group.measure)

    def outcome(run: str) -> str:
        if run in unlearned:
            return _UNLEARNED
        if hierarchical[run] >= FOLLOWS:
            return _HIERARCHICAL if whole.get(run, 0) >= WHOLE else _IN_PART
        return _LINEAR if linear[run] >= FOLLOWS else _NEITHER

    return {run: outcome(run) for run in hierarchical}


def _told(outcomes: collections.Counter[str], cell: Cell) -> str:
    (first, count), *others = outcomes.most_common()
    if not others:
        return first
    rest = (f"{outcome} in {count}" for outcome, count in others)
    return listed([f"{first} in {count} of {outcomes.total()} {_noun(cell)}", *rest])


def _noun(cell: Cell) -> str:
    return "seeds" if len(set(cell.units.values())) == len(cell.runs) else "runs"


def _all(count: int) -> str:
    return "both" if count == 2 else f"all {count:,}"


def _scores(group: Group, contrast: _Contrast) -> str:
    def values(measure: Measure, *, named: bool) -> str:
        found = [cell.estimates.get(measure) for cell in contrast.cells]
        shown = [_shown(group, estimate.mean) if estimate else "not given" for estimate in found]
        if named and len(shown) > 1:
            pairs = zip(shown, contrast.cells, strict=True)
            return ", and ".join(f"{value} with {contrast.condition(c)}" for value, c in pairs)
        return listed(shown)

    title = group.measure.title
    if not group.task and title != group.title:
        title = f"on {group.title}, {title}"
    if group.measure in group.classes:
        title = f"the {group.measure.metric} share of {group.measure.split} outputs"
    sentence = f"{capitalized(title)} is {values(group.measure, named=True)}"
    if group.task and group.measure != group.sequence:
        # An aside, because the sentences that follow are about the main measure.
        sentence += f" (sequence accuracy: {values(group.sequence, named=False)})"
    return f"{sentence}."


def _shown(group: Group, value: float) -> str:
    return Entry(None, style=group.style).show(value)


def _choice(cells: Sequence[Cell], contrast: _Contrast) -> str:
    """How the two cells were picked, and what they have in common."""
    if len(cells) <= 2:
        return ""
    first = contrast.cells[0]
    shared = [n for n in needed(cells) if n in first.labels and n not in contrast.names]
    both = listed([_phrase(first, name) for name in shared])
    if contrast.choices == 1:
        return f"These are two of {len(cells):,} conditions{both and f', both with {both}'}."
    widest = f"That is the widest of {contrast.choices:,} comparisons"
    return f"{widest} among {len(cells):,} conditions{both and f', and both sides have {both}'}."


def _spread(group: Group, contrast: _Contrast) -> tuple[bool | None, str]:
    """Whether the difference exceeds the seeds' spread, if that can be told, and the sentence."""
    found = [cell.estimates[group.measure] for cell in contrast.cells]
    ranges = [f"{_shown(group, min(e.units))} to {_shown(group, max(e.units))}" for e in found]
    if len(found) == 1:
        count = len(found[0].units)
        return None, f"Its {count} seeds span {ranges[0]}." if count > 1 else "That is one seed."
    low, high = found
    if low.sd is None or high.sd is None:
        which = "each condition" if low.sd is None and high.sd is None else "one condition"
        return None, f"With one seed in {which}, there is no spread to judge the difference by."
    gap, p = statistics.difference(high, low)
    subject = f"The difference, {_shown(group, gap.mean)},"
    spans = f"{len(low.units)} seeds span {ranges[0]}, and {len(high.units)} span {ranges[1]}"
    is_apart = min(high.units) > max(low.units)
    # The widest of several gaps is held to a higher bar, by Bonferroni's correction.
    if is_apart if p is None else p * contrast.choices < 1 - CONFIDENCE:
        return True, f"{subject} exceeds the seeds' spread: {spans}."
    if is_apart:
        return False, f"{subject} could be chance with so few seeds, though none overlap: {spans}."
    return False, f"{subject} does not exceed the seeds' spread: {spans}."


def _late_rise(group: Group, contrast: _Contrast) -> str:
    """Structural grokking: the rule comes long after the task is learned."""
    if not group.task:
        return ""
    cell = contrast.cells[-1]
    table = cell.rows[cell.rows["slice"] == ""]

    def by_step(measure: Measure) -> Any:
        rows = table[(table["split"] == measure.split) & (table["metric"] == measure.metric)]
        return rows.pivot(index="step", columns="run", values="value").dropna()

    test, main, whole = map(by_step, (group.measure.test, group.measure, group.sequence))
    learned = [step for step in test.index[test.min(axis=1) >= LEARNED] if step in main.index]
    if not learned or main.iloc[-1].mean() - main.loc[learned[0]].mean() < LATE_RISE:
        return ""
    steps = [learned[0], main.index[-1]]

    def rise(scores: Any) -> str:
        return " to ".join(_shown(group, scores.loc[step].mean()) for step in steps)

    where = f" with {contrast.condition(cell)}" * (len(contrast.cells) > 1)
    beside = f" (sequence accuracy: {rise(whole)})" if group.entry(cell).sequence else ""
    return (
        f"Every run{where} had learned the task by step {steps[0]:,}. From there to step"
        f" {steps[1]:,}, the mean on {group.measure.split} rose from {rise(main)}{beside}."
    )


def _cautions(group: Group, cells: Sequence[Cell], names: dict[Cell, str]) -> Iterator[str]:
    """What must be known before any score on gen is read."""

    def which(own: Sequence[Cell]) -> str:
        if len(own) == len(group.cells):
            return f" in {_all(len(own))} conditions" * (len(own) > 1)
        if len(own) > _NAMED:
            return f" in {len(own)} of {len(group.cells)} conditions"
        return f" ({'; '.join(names[cell] for cell in own)})"

    if failing := [cell for cell in cells if cell.unlearned(group.measure)]:
        test, split = group.measure.test, group.measure.split
        runs = {run: c.scores[test][run] for c in failing for run in c.unlearned(test)}
        ends = dict.fromkeys(_shown(group, end(runs.values())) for end in (min, max))
        total = sum(len(cell.runs) for cell in cells)
        if len(runs) < total:
            failure = f"{len(runs)} of {total} runs did not learn the task itself{which(failing)}"
        elif total > 1:
            failure = "No run learned the task itself"
        else:
            failure = "The run did not learn the task itself"
        yield (
            f"{failure}: sequence accuracy on test"
            f" is {' to '.join(ends)}, under {LEARNED}. Such a run's scores on {split} say little"
            f" about which rule it prefers.{_averaged_too_early(test, failing)}"
        )
    for mark in dict.fromkeys(mark for cell in cells for mark in cell.reasons):
        own = [cell for cell in cells if mark in cell.reasons]
        yield f"Marked as {mark}{which(own)}. {own[0].reasons[mark]}"
    if absent := sum(len(cell.absent) for cell in group.cells):
        yield f"This is without {counted(absent, 'run')} of the plan, and may change."


def _averaged_too_early(test: Measure, cells: Sequence[Cell]) -> str:
    for cell in cells:
        rows = cell.rows.query("split == @test.split and metric == @test.metric and slice == ''")
        last = rows["value"][rows["step"] == rows["step"].max()]  # An imported model has no steps.
        if last.empty or last.min() < LEARNED:
            return ""
    return " Every last checkpoint passes, so take the mean from a later step."


def _condition(group: Group, cell: Cell, name: str) -> dict[str, Any]:
    """A row of the table that goes with a finding."""
    scores: dict[str, Estimate | None] = {
        measure.title: cell.estimates.get(measure) for measure in (*group.tested, *group.classes)
    }
    return {
        "name": name,
        "labels": cell.labels,
        "runs": len(cell.runs),
        "marks": [*cell.failure(group.measure), *cell.marks],
        "scores": {
            title: {"mean": e.mean, "sd": e.sd, "seeds": list(e.units), "shown": shown}
            for title, e in scores.items()
            if e and (shown := Entry(e, style=group.style).head)
        },
    }
