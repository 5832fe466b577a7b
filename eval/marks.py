"""Marks: the caveats that stand beside a finished run's scores, wherever those are shown."""

from collections.abc import Iterable, Iterator, Mapping

from structgen.eval.stored.plan_records import Shortfall
from structgen.eval.stored.run_results import RunResults
from structgen.eval.tasks import editions
from structgen.records import RunRecord, early_stops

# The words of the corpora that the papers take whole, and the share below which a copy is marked.
WHOLE_CORPORA = {"childes": 5_000_000, "babylm": 100_000_000}
FAR_SMALLER = 0.5
UNDERSIZED = "undersized corpus"

Marks = Mapping[str, str]  # Each mark, with its reason in a sentence or two.

_STAGES = {"pretrain": "pre-training", "finetune": "fine-tuning"}


def marks_of(record: RunRecord, results: RunResults) -> Marks:
    reasons: dict[str, list[str]] = {}
    for mark, reason in _with_reasons(record, results):
        reasons.setdefault(mark, []).append(reason)
    return {mark: " ".join(sentences) for mark, sentences in reasons.items()}


def of_corpora(undersized: Iterable[Shortfall]) -> Marks:
    reason = " ".join(
        f"{corpus} has {words:,} words, and the paper's has {expected:,}."
        for corpus, words, expected in undersized
    )
    return {UNDERSIZED: reason} if reason else {}


def _with_reasons(record: RunRecord, results: RunResults) -> Iterator[tuple[str, str]]:
    if results.partial:
        yield "partial", "Only some of the items or subtasks were scored."
    elif results.standard_size is False:
        yield "nonstandard size", "The files have another number of items than the published suite."
    if names := ", ".join(results.one_answer):
        yield "one answer", f"The classifier did not learn {names}, so that score says little."
    for split, count in results.contaminated.items():
        is_train = split.rpartition(".")[2] == "train"  # Another task's splits start with its name.
        what = "examples that show the withheld rule" if is_train else f"{split} sentences"
        yield "contaminated", f"Its training data has {count:,} {what}."
    if results.copies_count:
        yield "copies count", "An earlier release scored it, and counted a copy as right."
    if editions.lacks_published_shares(record):
        yield "earlier examples", "Its examples lack the published shares of constructions."
    for overlap in results.held_out_overlap:
        lines = f"{overlap.repeated:,} of {overlap.long_lines:,}"
        yield "contaminated", f"It was trained on {lines} long held-out lines."
    for kind, step, steps in early_stops(record.origin):
        yield f"unfinished {_STAGES[kind]}", f"It took the weights of step {step:,} of {steps:,}."
