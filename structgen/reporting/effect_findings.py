"""What a finding says of the edits of a corpus."""

import itertools
from collections.abc import Iterator, Sequence

from structgen.eval.scores import DELTA
from structgen.reporting import comparisons
from structgen.reporting.averaging import OTHERS, TARGETED
from structgen.reporting.document import listed, quoted
from structgen.reporting.effects import KNOWN, Effect, by_group, main_effects
from structgen.reporting.findings import Topic
from structgen.reporting.groups import Group, needed

_MOST_RANKED = 12  # Of more conditions, a sentence gives no order.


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
        pairs = itertools.pairwise(scores[name].units for name in ranked)
        if all(max(lower) < min(higher) for lower, higher in pairs):
            yield "Every seed of each condition scores below every seed of the next."
        else:
            yield "Single seeds do not all keep to that order."
