"""Marks: whatever a reader must know of a finished run before trusting its scores."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from structgen.eval import earlier_scores, editions
from structgen.records import RunRecord, early_stops

# The words of the corpora that the papers take whole, and the share below which a copy is marked.
WHOLE_CORPORA = {"childes": 5_000_000, "babylm": 100_000_000}
FAR_SMALLER = 0.5
UNDERSIZED = "undersized corpus"

Tree = Mapping[str, Any]
Marks = Mapping[str, str]  # Each mark, with its reason in a sentence or two.

_STAGES = {"pretrain": "pre-training", "finetune": "fine-tuning"}


def marks_of(record: RunRecord, results: Tree, undersized: Iterable[Tree] = ()) -> Marks:
    """`undersized` is what an experiment's plan says of the corpora behind the run."""
    marks: dict[str, list[str]] = {}
    for mark, reason in _found(record, results):
        marks.setdefault(mark, []).append(reason)
    return {**{mark: " ".join(own) for mark, own in marks.items()}, **of_corpora(undersized)}


def of_corpora(undersized: Iterable[Tree]) -> Marks:
    form = "{corpus} has {words:,} words, and the paper's has {expected_words:,}."
    reason = " ".join(map(form.format_map, undersized))
    return {UNDERSIZED: reason} if reason else {}


def _found(record: RunRecord, results: Tree) -> Iterator[tuple[str, str]]:
    if results.get("partial"):
        yield "partial", "Only some of the items or subtasks were scored."
    elif results.get("standard_size") is False:
        yield "nonstandard size", "The files have another number of items than the published suite."
    if names := ", ".join(results.get("one_answer", ())):
        yield "one answer", f"The classifier did not learn {names}, so that score says little."
    for split, count in results.get("contaminated", {}).items():
        is_train = split.rpartition(".")[2] == "train"  # Another task's splits start with its name.
        what = "examples that show the withheld rule" if is_train else f"{split} sentences"
        yield "contaminated", f"Its training data has {count:,} {what}."
    if results.get(earlier_scores.COPIES_KEY):
        yield "copies count", "An earlier release scored it, and counted a copy as right."
    if editions.lacks_published_shares(record):
        yield "earlier examples", "Its examples lack the published shares of constructions."
    for overlap in results.get("held_out_overlap", ()):
        reason = "It was trained on {repeated:,} of {long_lines:,} long held-out lines."
        yield "contaminated", reason.format_map(overlap)
    for kind, step, steps in early_stops(record.origin):
        yield f"unfinished {_STAGES[kind]}", f"It took the weights of step {step:,} of {steps:,}."
