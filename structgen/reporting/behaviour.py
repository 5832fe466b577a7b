"""What each run does on a gen split. Both rules are held to one standard: whole outputs."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from structgen.eval.stored.runs import Run
from structgen.reporting.cells import LEARNED, SEQUENCE, Cell
from structgen.reporting.document import counted, listed
from structgen.reporting.groups import Group
from structgen.tasks import Deleted, Fronted, OutputClass

FOLLOWS = 0.75  # A rule is learned if this share of the outputs are its outputs, word for word.
MOST = 0.5  # A habit is named if more than this share of the outputs show it.
SELDOM = 0.1
CHANGE = 0.25  # Checkpoints whose shares all lie closer than this behave alike.

_UNLEARNED = "did not learn the task"
_LEARNED_LATE = "learned the task only during the averaged checkpoints"
_CHANGED_RULE = "changed its rule during the averaged checkpoints"
_CHANGED = "changed its behaviour during the averaged checkpoints"
_NEITHER = "followed neither rule consistently"
_LISTED_CHECKPOINTS = 6

_Shares = Mapping[str, float]  # Of one checkpoint's outputs, by metric.


class _Rule(NamedTuple):
    name: str  # Also the metric of outputs that have its word where the two rules part.
    whole: str  # The metric of its whole outputs.
    wrong_gap: Deleted


_RULES = (
    _Rule("hierarchical", OutputClass.HIERARCHICAL.metric, Deleted.FIRST),
    _Rule("linear", OutputClass.LINEAR.metric, Deleted.MAIN),
)


class _Outcome(NamedTuple):
    words: str
    opening: _Rule | None = None  # If outputs only open as that rule's do.


def outcomes(group: Group, cell: Cell) -> dict[str, str]:
    """For each run, words that follow "the model". Empty if the split tells no rules apart.

    Each run is judged by itself, since seeds split, and at each checkpoint, since rules change.
    """
    if not group.classes or not all(measure in cell.scores for measure in group.classes):
        return {}
    unlearned = cell.unlearned(group.measure)
    shares = {run.name: _checkpoints(run, group.measure.split) for run in cell.runs}
    told = {
        run.name: _failure(group, run)
        if run.name in unlearned
        else _outcome(group, shares[run.name])
        for run in cell.runs
    }
    # Runs that open alike, and only go wrong in different ways, get what is true of them all.
    for rule in _RULES:
        if alike := [name for name in told if told[name].opening == rule]:
            together = [checkpoint for name in alike for checkpoint in shares[name]]
            told |= dict.fromkeys(alike, _outcome(group, together))
    return {name: outcome.words for name, outcome in told.items()}


def typical_run(group: Group, cell: Cell) -> Run:
    """The first of those with the cell's commonest outcome."""
    told = outcomes(group, cell)
    counts = collections.Counter(told.values())
    return max(cell.runs, key=lambda run: counts[told.get(run.name, "")])


def evidence(group: Group, cell: Cell) -> str:
    """The figures behind a cell's outcomes, in sentences. Empty if it has none."""
    if not (told := outcomes(group, cell)):
        return ""
    changed = [run for run in cell.runs if told[run.name] in (_CHANGED_RULE, _CHANGED)]
    if changed:
        return _course(group, changed[0], is_only=len(cell.runs) == 1)
    return _Tally(group, cell).sentences() if is_classed(group, cell) else ""


def is_classed(group: Group, cell: Cell) -> bool:
    """Whether the shares of whole outputs are known for all its runs."""
    return group.measure._replace(metric=OutputClass.COPY.metric) in cell.estimates


def _checkpoints(run: Run, split: str) -> list[_Shares]:
    """Those that are averaged, in order."""
    by_step = collections.defaultdict[int | None, dict[str, float]](dict)
    for score in run.results.scores:
        if run.is_in_mean(score.step) and (score.split, score.slice) == (split, ""):
            by_step[score.step][score.metric] = score.value
    return list(by_step.values())


def _failure(group: Group, run: Run) -> _Outcome:
    """Of a run whose mean on test is too low, which early checkpoints alone can cause."""
    tested = _checkpoints(run, group.measure.test.split)
    passes = [shares[SEQUENCE] >= LEARNED for shares in tested]
    if not passes[-1]:
        return _Outcome(_UNLEARNED)
    learned = list(itertools.compress(_checkpoints(run, group.measure.split), passes))
    return _Outcome(_CHANGED_RULE if _has_both_rules(learned) else _LEARNED_LATE)


def _has_both_rules(checkpoints: Sequence[_Shares]) -> bool:
    return all(any(_leans_to(rule, shares) for shares in checkpoints) for rule in _RULES)


def _outcome(group: Group, checkpoints: Sequence[_Shares]) -> _Outcome:
    if _has_both_rules(checkpoints):
        return _Outcome(_CHANGED_RULE)
    if throughout := _description(group, checkpoints):
        return throughout
    metrics = {metric for shares in checkpoints for metric in shares}
    has_moved = any(_most(checkpoints, m) - _least(checkpoints, m) >= CHANGE for m in metrics)
    if has_moved and any(_description(group, [shares]) for shares in checkpoints):
        return _Outcome(_CHANGED)
    return _Outcome(_NEITHER)


def _leans_to(rule: _Rule, shares: _Shares) -> bool:
    return max(shares.get(rule.name, 0), shares.get(rule.whole, 0)) >= FOLLOWS


def _least(checkpoints: Sequence[_Shares], metric: str) -> float:
    return min(shares.get(metric, 0) for shares in checkpoints)


def _most(checkpoints: Sequence[_Shares], metric: str) -> float:
    return max(shares.get(metric, 0) for shares in checkpoints)


def _description(group: Group, checkpoints: Sequence[_Shares]) -> _Outcome | None:
    """The most that is true of every one of `checkpoints`."""
    # Under the earlier scoring, a copy could pass for a whole output of a user's own task.
    has_classes = all(OutputClass.COPY.metric in shares for shares in checkpoints)
    is_sound = has_classes or bool(group.wording)
    for rule in _RULES:
        if is_sound and _least(checkpoints, rule.whole) >= FOLLOWS:
            return _Outcome(f"learned the {rule.name} rule")
    if _least(checkpoints, OutputClass.COPY.metric) > MOST:
        return _Outcome("mostly copied its input")
    for rule in _RULES:
        if _least(checkpoints, rule.name) >= FOLLOWS:
            is_known = is_sound and all(rule.whole in shares for shares in checkpoints)
            rest = _rest(group, rule, checkpoints) if is_known else ""
            return _Outcome(f"{_opening(group, rule)} {rest}".strip(), rule)
    if _least(checkpoints, OutputClass.CUT_SHORT.metric) > MOST:
        return _Outcome("mostly stopped short")
    of_either = min(sum(shares.get(rule.whole, 0) for rule in _RULES) for shares in checkpoints)
    has_both = all(_least(checkpoints, rule.whole) >= SELDOM for rule in _RULES)
    return _Outcome("mixed the two rules") if of_either >= FOLLOWS and has_both else None


def _opening(group: Group, rule: _Rule) -> str:
    return group.wording.get("did", {}).get(rule.name, f"chose the {rule.name} rule's word")


def _rest(group: Group, rule: _Rule, checkpoints: Sequence[_Shares]) -> str:
    """What became of outputs that opened as `rule`'s do."""
    habits = {
        OutputClass.CUT_SHORT.metric: "but mostly stopped short",
        Deleted.NONE.metric: "but mostly left it in its place as well",
        rule.wrong_gap.metric: "but mostly deleted the other one",
    }
    for metric, habit in habits.items():
        if _least(checkpoints, metric) > MOST:
            return habit
    output = f"the {rule.name} rule's whole {group.wording.get('output', 'output')}"
    if _most(checkpoints, rule.whole) < SELDOM:
        return f"but seldom or never wrote {output}"
    return f"but did not reliably write {output}"


def _course(group: Group, run: Run, *, is_only: bool) -> str:
    """A mean over checkpoints that differ describes none of them, so they are given one by one."""
    checkpoints, steps = _checkpoints(run, group.measure.split), run.steps
    if len(steps) > _LISTED_CHECKPOINTS:
        by_share = sorted(range(len(steps)), key=lambda at: checkpoints[at]["hierarchical"])
        kept = sorted({0, by_share[0], by_share[-1], len(steps) - 1})
        checkpoints, steps = [checkpoints[at] for at in kept], tuple(steps[at] for at in kept)

    def course(metric: str) -> str:
        return listed([f"{shares[metric]:.2f}" for shares in checkpoints])

    which = "At" if is_only else "In the first run that changed, at"
    sentence = (
        f"{which} steps {listed([f'{step:,}' for step in steps])}, the shares of"
        f" {group.measure.split} outputs with the hierarchical rule's word are"
        f" {course('hierarchical')}, and with the linear rule's {course('linear')}."
    )
    if not all(rule.whole in shares for rule in _RULES for shares in checkpoints):
        return sentence
    hierarchical, linear = (course(rule.whole) for rule in _RULES)
    return f"{sentence} For whole outputs, they are {hierarchical}, against {linear}."


class _Tally:
    """A cell's outputs by class: counted if they are one checkpoint's, and otherwise in percent."""

    def __init__(self, group: Group, cell: Cell) -> None:
        self._group, split = group, group.measure.split
        whole = (m for m in cell.estimates if m.split == split and not m.slice)
        self._shares = {m.metric: cell.estimates[m].mean for m in whole}
        self._has_learned = len(cell.unlearned(group.measure)) < len(cell.runs)
        is_one = len(cell.runs) == 1 and len(cell.steps) <= 1
        counts = (score.count for score in cell.results.scores if score.split == split)
        self._total = next(counts) if is_one else None

    def sentences(self) -> str:
        split = self._group.measure.split
        noun = self._group.wording.get("output", "output")
        verb = "is" if self._amount(OutputClass.HIERARCHICAL.metric) == "1" else "are"
        classes = {
            OutputClass.HIERARCHICAL: f"{verb} the hierarchical rule's {noun}",
            OutputClass.LINEAR: "the linear rule's",
            OutputClass.COPY: "a copy of the input",
            OutputClass.CUT_SHORT: "cut short",
            OutputClass.OTHER: "something else",
        }
        rules = [rule.whole for rule in _RULES]
        parts = [
            f"{self._amount(kind.metric)} {name}"
            for kind, name in classes.items()
            if kind.metric in rules or self._shares[kind.metric]
        ]
        outputs = counted(self._total, f"{split} output") if self._total else f"its {split} outputs"
        return f"Of {outputs}, {listed(parts)}. {self._auxiliaries()}".strip()

    def _auxiliaries(self) -> str:
        """Nothing is added to the classes if nearly every output is a rule's, or no run learned."""
        of_either = sum(self._shares[rule.whole] for rule in _RULES)
        if (
            Fronted.MAIN.metric not in self._shares
            or of_either >= 1 - SELDOM
            or not self._has_learned
        ):
            return ""
        is_ours = bool(self._group.wording)
        main = "main auxiliary" if is_ours else "hierarchical rule's word"
        first = "first" if is_ours else "linear rule's"
        return (
            f"The {main} is fronted in {self._amount(Fronted.MAIN.metric)} and the {first} in"
            f" {self._amount(Fronted.FIRST.metric)}. The {main} is deleted from its place in"
            f" {self._amount(Deleted.MAIN.metric)}, the {first} in"
            f" {self._amount(Deleted.FIRST.metric)}, and neither in"
            f" {self._amount(Deleted.NONE.metric)}."
        )

    def _amount(self, metric: str) -> str:
        share = self._shares[metric]
        if self._total:
            return f"{round(share * self._total):,}"
        return f"{round(share, 3):.1%}"  # Rounded as the tables round it.
