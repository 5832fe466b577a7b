"""What each task and suite shows, in sentences that are made from its scores."""

import collections
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structgen.conditions import EDITS, UNEDITED
from structgen.eval.stored.runs import Run
from structgen.reporting import behaviour, comparisons, samples, verdicts
from structgen.reporting.cautions import all_of, cautions, unequal_lengths
from structgen.reporting.cells import LEARNED, SEQUENCE, VARIANT, Cell, Measure, group_by, spoken
from structgen.reporting.comparisons import Comparison
from structgen.reporting.document import WORDING, Entry, capitalized, listed, quoted
from structgen.reporting.groups import Group, needed
from structgen.reporting.lineage import IMPORT
from structgen.reporting.pairing import OWN_CONTROL, Pairing
from structgen.reporting.statements import ComparedPair, Condition, Finding, Spread
from structgen.tasks import OutputClass

LATE_RISE = 0.25  # In the main measure, after the task itself was learned.
ANSWERS = 8  # The most cells whose answers are shown.


class Topic(NamedTuple):
    """What one finding is about."""

    group: Group
    comparison: Comparison | None  # None for a single condition.
    declared: Pairing | None = None
    cautions: Sequence[str] = ()
    remarks: Sequence[str] = ()

    @property
    def axes(self) -> set[str]:
        """The labels that a figure of it would be drawn against."""
        conditions = (cell.condition for cell in self.group.cells if cell.condition)
        is_of_edits = self.declared and self.declared.by == EDITS
        doses = {name for condition in conditions if is_of_edits for name in condition.labels}
        return {self.declared.by, *doses} if self.declared else set()

    @property
    def cells(self) -> list[Cell]:
        return [cell for cell in self.group.cells if self.group.measure in cell.estimates]


class _Focus:
    """The cells that a finding speaks of: the two that it compares, or the only one."""

    def __init__(self, cells: Sequence[Cell], comparison: Comparison | None) -> None:
        self.comparison = comparison
        self.cells = list(comparison.cells if comparison else cells)
        values = {name: {cell.labels.get(name) for cell in self.cells} for name in needed(cells)}
        self.apart = [name for name in values if len(values[name]) > 1]
        self.shared = [name for name in values if name not in self.apart and values[name] != {None}]
        self.is_confounded = bool(comparison and comparison.is_confounded)

    def where(self, cell: Cell) -> str:
        """A cell is called after a setting only if that alone sets it apart."""
        if self.is_confounded:
            return "in condition A" if cell is self.cells[0] else "in condition B"
        if self.comparison and self.apart == [VARIANT]:  # Its name is made of records' keys.
            for only in self.comparison.differences:
                if only.first != only.second:
                    value = only.first if cell is self.cells[0] else only.second
                    return f"with {only.title} set to {value}"
        phrases = [_phrase(cell, name) for name in self.apart if name in cell.labels]
        return f"with {listed(phrases) or 'the default settings'}"


def topics(
    groups: Sequence[Group], declared: Sequence[Pairing], of_edits: Sequence[Topic] = ()
) -> list[Topic]:
    """Declared contrasts and edits lead, and take the place of a search among their cells."""
    leading = [topic for pairing in declared for topic in _declared_topics(pairing)]
    covered = {(topic.group.name, topic.group.measure) for topic in leading}
    edited = {topic.group.name for topic in of_edits}
    searched = []
    for group in groups:
        cells = Topic(group, None).cells
        if cells and (group.name, group.measure) not in covered and group.name not in edited:
            pairs = comparisons.candidates(cells, group.measure) if len(cells) > 1 else []
            searched.append(Topic(group, comparisons.widest(pairs) if pairs else None))
    return [*leading, *of_edits, *searched]


def _declared_topics(pairing: Pairing) -> Iterator[Topic]:
    """For each task or suite, the widest contrast on its first metric."""
    for family, *_ in group_by(pairing.families, lambda family: family.group.name).values():
        pairs = [contrast.comparison for contrast in family.contrasts if not contrast.obstacles]
        if pairs:
            widest = comparisons.widest([pair for pair in pairs if pair.test] or pairs)
            yield Topic(family.group.judged_by(widest.measure), widest, pairing)


def finding(topic: Topic, experiment: str, scale: str, unfinished: Sequence[Run] = ()) -> Finding:
    group, comparison, cells = topic.group, topic.comparison, topic.cells
    focus, names = _Focus(cells, comparison), dict(zip(group.cells, group.names(), strict=True))
    sentence, *backing = _results(group, cells, focus)
    meaning = _meaning(group, cells)
    choice = _declaration(topic.declared, focus) if topic.declared else _choice(group, cells, focus)
    paragraphs = [
        [*backing, meaning, choice, _spans(group, focus)],
        topic.remarks,
        *([_evidence(group, cell, focus)] for cell in focus.cells),
        [_unclassed(group, focus), _late_rise(group, focus)],
        [_what_differs(comparison), verdicts.remedy(comparison)] if comparison else [],
    ]
    details = (" ".join(filter(None, sentences)) for sentences in paragraphs)
    answering = cells if len(cells) <= ANSWERS else focus.cells
    test = comparison.test if comparison else None
    return Finding(
        experiment=experiment,
        scale=scale,
        subject=group.heading,
        declared=topic.declared is not None,
        cautions=[*topic.cautions, *cautions(group, cells, comparison, unfinished)],
        sentence=sentence,
        details="\n".join(filter(None, details)),
        exceeds_spread=test.exceeds_spread if test else None,
        comparison=_compared_pair(comparison, names) if comparison else None,
        basis=group.basis,
        conditions=[_condition(group, cell, name) for cell, name in names.items()],
        columns=_narrow_columns(group),
        answers=samples.answers(group, {cell: names[cell] for cell in answering}),
    )


def _meaning(group: Group, cells: Sequence[Cell]) -> str:
    """Of a suite's main metric. Where length can decide that, a caution takes its place."""
    main = next(iter(cells[0].estimates))
    if group.measure.metric != main.metric or unequal_lengths(cells):
        return ""
    return WORDING["meanings"].get(cells[0].record.suite, "")


def _compared_pair(comparison: Comparison, names: dict[Cell, str]) -> ComparedPair:
    lower, higher = comparison.sides
    return ComparedPair(
        **dict(verdicts.evidence(comparison)),
        conditions=(names[comparison.first], names[comparison.second]),
        units=(verdicts.unit(lower), verdicts.unit(higher)),
    )


def _results(group: Group, cells: Sequence[Cell], focus: _Focus) -> list[str]:
    """The sentence to quote, then those that back it. A contrast never goes without its verdict."""
    outcomes = {
        cell: collections.Counter(behaviour.outcomes(group, cell).values()) for cell in cells
    }
    scores, comparison = _scores(group, focus), focus.comparison
    are_told = all(outcomes.values())
    if not comparison:
        return [_of_one_cell(cells[0], outcomes[cells[0]]), scores] if are_told else [scores]
    judged = f"{scores} {verdicts.verdict(comparison, group.style)}"
    if not are_told:
        return [judged]
    if len(every := {outcome for counts in outcomes.values() for outcome in counts}) == 1:
        return [f"In {all_of(len(cells))} conditions, the model {every.pop()}.", judged]
    low, high = (_told(outcomes[cell], cell) for cell in focus.cells)
    if low == high:
        return [judged]
    first, second = (capitalized(focus.where(cell)) for cell in focus.cells)
    rules = f"{first}, the model {low}. {second}, it {high}."
    if focus.is_confounded:
        return [judged, rules]
    subject = f"The difference in {_title(group)}"
    return [f"{rules} {verdicts.verdict(comparison, group.style, subject)}", scores]


def _phrase(cell: Cell, name: str) -> str:
    """A label in a sentence, after "with"."""
    if name == "disambiguating" and isinstance(share := cell.labels[name], int | float):
        return f"{cell.label(name) if share else 'no'} disambiguating examples"
    if name == EDITS and cell.labels[name] != UNEDITED:
        return quoted(cell.label(name))
    if name == "pretraining" and cell.pretraining.control != "none":
        kinds = [stage.kind for stage in cell.stages]
        is_imported = (
            IMPORT in kinds and "pretrain" not in kinds and not cell.pretraining.corpora[1:]
        )
        return "its published weights" if is_imported else f"pre-training on {cell.label(name)}"
    return f"training on {cell.label(name)}" if name == "task" else cell.phrase(name)


def _of_one_cell(cell: Cell, outcomes: collections.Counter[str]) -> str:
    (first, count), *others = outcomes.most_common()
    if not others:
        return (
            f"The model {first}, in {all_of(count)} runs." if count > 1 else f"The model {first}."
        )
    rest = "".join(f" In {count}, it {outcome}." for outcome, count in others)
    return f"In {count} of {len(cell.runs)} {_noun(cell)}, the model {first}.{rest}"


def _told(outcomes: collections.Counter[str], cell: Cell) -> str:
    (first, count), *others = outcomes.most_common()
    if not others:
        return first
    rest = (f"{outcome} in {count}" for outcome, count in others)
    return listed([f"{first} in {count} of {outcomes.total()} {_noun(cell)}", *rest])


def _noun(cell: Cell) -> str:
    return "seeds" if len(set(cell.units.values())) == len(cell.runs) else "runs"


def _title(group: Group) -> str:
    if group.measure in group.classes:
        split, _, rule = group.measure
        return f"the share of {split} outputs with the {rule} rule's word"
    return group.measure.title


def _scores(group: Group, focus: _Focus) -> str:
    def means(measure: Measure) -> list[str]:
        estimates = (cell.estimates.get(measure) for cell in focus.cells)
        return [group.show(estimate.mean) if estimate else "not given" for estimate in estimates]

    title, values = _title(group), means(group.measure)
    if not group.task and title != group.title:
        title = f"on {group.title}, {title}"
    if focus.comparison:
        values = [f"{value} {focus.where(c)}" for value, c in zip(values, focus.cells, strict=True)]
    sentence = f"{capitalized(title)} is {', and '.join(values)}"
    if group.task and group.measure != group.sequence:
        # An aside, because the sentences that follow are about the main measure.
        sentence += f" (sequence accuracy: {listed(means(group.sequence))})"
    return f"{sentence}."


def _evidence(group: Group, cell: Cell, focus: _Focus) -> str:
    figures = behaviour.evidence(group, cell)
    if not (figures and focus.comparison):
        return figures
    return f"{capitalized(focus.where(cell))}: {figures[0].lower()}{figures[1:]}"


def _unclassed(group: Group, focus: _Focus) -> str:
    cells = [cell for cell in focus.cells if not behaviour.is_classed(group, cell)]
    if not (group.classes and cells):
        return ""
    where = f" {focus.where(cells[0])}" if len(cells) < len(focus.cells) else ""
    return (
        f"Whole outputs are not counted by class{where}, because some are missing from the runs'"
        " folders or do not give the stored scores."
    )


def _choice(group: Group, cells: Sequence[Cell], focus: _Focus) -> str:
    """How the two cells were picked, and what they have in common."""
    if not focus.comparison or len(cells) == 2:
        return ""
    both = listed([_phrase(focus.cells[0], name) for name in focus.shared])
    if (choices := focus.comparison.choices) == 1:
        return f"These are two of {len(cells):,} conditions{both and f', both with {both}'}."
    widest = f"That is the widest of {choices:,} comparisons among {len(cells):,} conditions"
    learned = {cell for cell in cells if comparisons.has_learned(cell, group.measure)}
    if learned.issuperset(focus.cells) and len(learned) < len(cells):
        widest += ", apart from those that did not learn the task"
    return f"{widest}{both and f', and both sides have {both}'}."


def _declaration(pairing: Pairing, focus: _Focus) -> str:
    declared = (
        f"The plan declared this contrast by {spoken(pairing.by)}, against {pairing.baseline}."
    )
    if pairing.baseline == OWN_CONTROL:
        declared = "The report sets each edit against its control, or else against no edits."
    both = listed([_phrase(focus.cells[0], name) for name in focus.shared])
    sentences = [declared]
    if focus.comparison and (choices := focus.comparison.choices) > 1:
        sentences.append(f"This is the widest of the {choices:,} comparisons that it makes.")
    if both:
        sentences.append(f"Both sides have {both}.")
    return " ".join(sentences)


def _spans(group: Group, focus: _Focus) -> str:
    def span(cell: Cell) -> str:
        units = cell.estimates[group.measure].units
        low, high = map(group.show, (min(units), max(units)))
        return f"all score {low}" if low == high else f"span {low} to {high}"

    counts = [len(cell.estimates[group.measure].units) for cell in focus.cells]
    if counts == [1]:
        return "That is one model." if focus.cells[0].runs[0].seed is None else "That is one seed."
    if not focus.comparison:
        return f"Its {counts[0]} seeds {span(focus.cells[0])}."
    lower, higher = focus.cells
    if counts[0] == counts[1] > 1 and lower.over == higher.over:
        both = [f"{span(cell)} {focus.where(cell)}" for cell in focus.cells]
        return f"The {counts[0]} {lower.over} seeds {', and '.join(both)}."
    spans = [
        f"{capitalized(focus.where(cell))}, the {count} {cell.over} seeds {span(cell)}."
        for cell, count in zip(focus.cells, counts, strict=True)
        if count > 1
    ]
    return " ".join(spans)


def _what_differs(comparison: Comparison) -> str:
    """The verdict on several differences names them itself."""
    if not comparison.differences:
        return "The two conditions differ in no setting that bears on a score."
    if comparison.is_confounded:
        return ""
    only = f"The two conditions differ in one thing: {comparison.differences[0]}."
    if comparison.test and comparison.shared_models == 1:
        return f"{only} All these runs start from one model, so the result holds for that model."
    return only


def _late_rise(group: Group, focus: _Focus) -> str:
    """Structural grokking: the rule comes long after the task is learned."""
    if not group.task:
        return ""
    cell = focus.cells[-1]
    test, main = cell.curve(group.measure.test), cell.curve(group.measure)
    learned = [step for step in test if min(test[step].values()) >= LEARNED and step in main]
    if not learned:
        return ""
    steps = [learned[0], max(main)]

    def means(measure: Measure) -> list[float]:
        curve = cell.curve(measure)
        return [statistics.fmean(curve[step].values()) for step in steps]

    def rise(measure: Measure) -> str:
        return " to ".join(map(group.show, means(measure)))

    before, after = means(group.measure)
    if after - before < LATE_RISE:
        return ""
    where = f" {focus.where(cell)}" if focus.comparison else ""
    beside = f" (sequence accuracy: {rise(group.sequence)})" if group.entry(cell).sequence else ""
    return (
        f"Every run{where} had learned the task by step {steps[0]:,}. From there to step"
        f" {steps[1]:,}, the mean on {group.measure.split} rose from {rise(group.measure)}{beside}."
    )


def _table_measures(group: Group) -> list[Measure]:
    if not group.task:
        return group.scored(group.tested)
    linear = group.measure._replace(metric=OutputClass.LINEAR.metric)
    whole = [measure for measure in group.tested if measure.metric == SEQUENCE]
    return group.scored(dict.fromkeys([*whole, linear, *group.tested, *group.classes]))


def _narrow_columns(group: Group) -> dict[str, str]:
    """The other share is the rest, and the hierarchical one is mostly the task's own metric."""

    def scores(measure: Measure) -> list[object]:
        return [cell.scores.get(measure) for cell in group.cells]

    spare = [group.measure._replace(metric="other")]
    hierarchical = group.measure._replace(metric="hierarchical")
    if hierarchical != group.measure and scores(hierarchical) == scores(group.measure):
        spare.append(hierarchical)
    return {
        measure.title: measure.title.removesuffix(" accuracy")
        for measure in _table_measures(group)
        if measure not in spare
    }


def _condition(group: Group, cell: Cell, name: str) -> Condition:
    """A row of the table that goes with a finding."""
    scores = {}
    for measure in _table_measures(group):
        if estimate := cell.estimates.get(measure):
            shown, seeds = Entry(estimate, style=group.style).head, list(estimate.units)
            scores[measure.title] = Spread(
                mean=estimate.mean, sd=estimate.sd, seeds=seeds, shown=shown
            )
    marks = [*cell.failure(group.measure), *cell.marks]
    return Condition(name=name, labels=cell.labels, runs=len(cell.runs), marks=marks, scores=scores)
