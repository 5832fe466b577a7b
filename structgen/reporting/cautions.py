"""What must be known before a finding is read."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from structgen.eval.stored.runs import Run
from structgen.reporting import comparability, differences
from structgen.reporting.cells import LEARNED, Cell, Measure
from structgen.reporting.comparisons import Comparison
from structgen.reporting.document import NOTES, counted, listed
from structgen.reporting.groups import Group, needed

_NAMED = 3  # The most cells that a caution names.
_FIRST_DIFFERENCE = Measure("", "", "first_difference")
_UNLIKE_INPUTS = 1.1  # The ratio of mean lengths from which a masked model's steps are not alike.


def cautions(
    group: Group, cells: Sequence[Cell], comparison: Comparison | None, unfinished: Sequence[Run]
) -> Iterator[str]:
    """`cells` are those of the group that have a score. `unfinished` is of the whole experiment."""
    names = dict(zip(group.cells, group.names(), strict=True))
    if failing := [cell for cell in cells if cell.unlearned(group.measure)]:
        yield _unlearned(group, cells, failing, _which(failing, names))
    for mark in dict.fromkeys(mark for cell in cells for mark in cell.reasons):
        marked = [cell for cell in cells if mark in cell.reasons]
        yield f"Marked as {mark}{_which(marked, names)}. {marked[0].reasons[mark]}"
    if group.measure.metric == "accuracy" and unequal_lengths(cells):
        yield _of_lengths(cells)
    # A run that has not started has no folder for its measures, so no cell lacks them.
    hosts = {run.host.kind for cell in cells for run in cell.runs if run.host}
    to_measure = sum(run.kind in hosts and not run.host for run in unfinished)
    if absent := max(to_measure, sum(len(cell.absent) for cell in group.cells)):
        yield f"This is without {counted(absent, 'run')} of the plan, and may change."
    if comparison and comparison.is_confounded:
        titles = listed([difference.title for difference in comparison.differences])
        first, second = (names[cell] for cell in comparison.cells)
        yield (
            f"Conditions A ({first}) and B ({second}) differ in {titles}."
            " No one of these can be credited."
        )
    if comparison:
        yield from _of_masked_inputs(comparison.cells, names)
    if any(differences.are_reordered(cells[0], cell) for cell in cells[1:]):
        yield NOTES["reordered"]
    if group.set_apart:
        yield _set_apart(group, cells[0])


def unequal_lengths(cells: Sequence[Cell]) -> float:
    """The largest share of a preference's items whose two outputs differ in length."""
    return max(run.results.unequal_lengths for cell in cells for run in cell.runs)


def _of_lengths(cells: Sequence[Cell]) -> str:
    is_scored = all(_FIRST_DIFFERENCE in cell.estimates for cell in cells)
    remedy = "" if is_scored else ", which --shots adds"
    return (
        f"The two outputs differ in length for up to {unequal_lengths(cells):.1%} of the items, and"
        " a summed probability favours the shorter. So accuracy need not be 50% without a"
        f" preference. Read first_difference{remedy}."
    )


def _of_masked_inputs(cells: Sequence[Cell], names: Mapping[Cell, str]) -> Iterator[str]:
    lengths = {names[cell]: length for cell in cells if (length := _masked_input_length(cell))}
    if len(lengths) > 1 and max(lengths.values()) > _UNLIKE_INPUTS * min(lengths.values()):
        means = listed([f"{length:.1f} ({name})" for name, length in lengths.items()])
        yield (
            "Equal steps are not equal amounts of text. A masked model's inputs are not filled up,"
            f" and their mean lengths in tokens are {means}."
        )


def _masked_input_length(cell: Cell) -> float | None:
    """In its last pre-training, if that was of a masked model."""
    records = [record for record in cell.record.history if record.kind == "pretrain"]
    if not (records and "MaskedModeling" in records[-1].settings):
        return None
    corpora, rates = records[-1].data["corpora"], records[-1].data["phases"][-1]["rates"]
    share = records[-1].settings["Packing"]["held_out_share"]
    lengths = [
        corpus["tokens"] * (1 - share if corpus["held_out_chunks"] else 1) / corpus["train_chunks"]
        for corpus in corpora
    ]
    return statistics.fmean(lengths, rates)


def all_of(count: int) -> str:
    return "both" if count == 2 else f"all {count:,}"


def _which(cells: Sequence[Cell], names: Mapping[Cell, str]) -> str:
    if len(cells) == len(names):
        return f" in {all_of(len(cells))} conditions" if len(cells) > 1 else ""
    if len(cells) > _NAMED:
        return f" in {len(cells)} of {len(names)} conditions"
    return f" ({'; '.join(names[cell] for cell in cells)})"


def _unlearned(group: Group, cells: Sequence[Cell], failing: Sequence[Cell], which: str) -> str:
    test, split = group.measure.test, group.measure.split
    scores = [cell.scores[test][run] for cell in failing for run in cell.unlearned(test)]
    ends = dict.fromkeys(map(group.show, (min(scores), max(scores))))
    total = sum(len(cell.runs) for cell in cells)
    advice = ""
    if all(_passes_in_the_end(test, cell) for cell in failing):
        failure = f"The mean includes checkpoints from before the task was learned{which}"
        advice = " Every last checkpoint passes, so take the mean from a later step."
    elif len(scores) < total:
        failure = f"{len(scores)} of {total} runs did not learn the task itself{which}"
    elif total > 1:
        failure = "No run learned the task itself"
    else:
        failure = "The run did not learn the task itself"
    return (
        f"{failure}: sequence accuracy on test"
        f" is {' to '.join(ends)}, under {LEARNED}. Such a run's scores on {split} say little"
        f" about which rule it prefers.{advice}"
    )


def _passes_in_the_end(test: Measure, cell: Cell) -> bool:
    by_step = cell.curve(test)  # An imported model has no steps.
    return bool(by_step) and min(by_step[max(by_step)].values()) >= LEARNED


def _set_apart(group: Group, cell: Cell) -> str:
    """Names the most alike of the cells that were scored otherwise, and all that sets it apart."""
    if group.suite_title:
        others = counted(len(group.set_apart), "condition")
        return f"Not compared with other scoring rules. This finding leaves out {others}."
    ways = {
        other: comparability.obstacles(cell, other) + differences.between(cell, other).differences
        for other in group.set_apart
    }
    other, labels = min(ways, key=lambda other: len(ways[other])), needed([*group.cells, *ways])
    caution = (
        f'Not compared: "{cell.name(labels)}" and "{other.name(labels)}" were not scored alike.'
        f" They differ in {listed([str(way) for way in ways[other]])}."
    )
    if len(ways) == 1:
        return caution
    return f"{caution} This finding leaves out {len(ways):,} conditions for such a reason."
