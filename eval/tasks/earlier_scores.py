"""Results of an earlier scoring rule, scored again from the outputs that their folder holds."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval.scores import Shares
from structgen.eval.tasks.split_summaries import COPIES_KEY, VERSION_KEY, described, mean, summary
from structgen.records import flatten
from structgen.tasks import (
    CLASSES,
    SCORING_VERSION,
    Example,
    OutputClass,
    Scorer,
    Task,
    Verdict,
    is_generalization,
    normalize,
)

Results = Mapping[str, Any]
ScorerOf = Callable[[str], Scorer]  # Given a split's name.


class _Rescored(NamedTuple):
    shares: Shares
    is_whole: bool  # False if a share remains that a copy may have added to.


def is_current(results: Results) -> bool:
    return results.get(VERSION_KEY) == SCORING_VERSION


def of_finetuning(folder: epath.Path, results: Results, scorer_of: ScorerOf) -> Results:
    """`results` stay as they are unless the outputs behind all of them are there."""
    checkpoints, is_whole = [dict(checkpoint) for checkpoint in results["checkpoints"]], True
    scorers: dict[str, Scorer] = {}
    try:
        scorers = {split: scorer_of(split) for split in results["examples"]}
        for checkpoint in checkpoints:
            for split in filter(checkpoint.__contains__, scorers):
                outputs = _lines(folder / "predictions" / f"{split}-{checkpoint['step']}.txt")
                rescored = _rescore(split, scorers[split], outputs, checkpoint[split])
                checkpoint[split], is_whole = rescored.shares, is_whole and rescored.is_whole
    except InputError:
        return _as_stored(results, scorers)
    steps = results["mean"]["steps"] if results["mean"] else ()
    averaged = mean([checkpoint for checkpoint in checkpoints if checkpoint["step"] in steps])
    return {**results, **described(scorers, is_whole), "checkpoints": checkpoints, "mean": averaged}


def of_evaluation(folder: epath.Path, results: Results, scorer_of: ScorerOf) -> Results:
    """`results` stay as they are unless the items behind all of them are there."""
    subtasks, is_whole = {}, True
    scorers: dict[str, Scorer] = {}
    try:
        scorers = {split: scorer_of(split) for split in results["subtasks"]}
        for split, stored in results["subtasks"].items():
            items = files.read_json_lines(folder / "items" / f"{split}.jsonl")
            outputs = [item["prediction"] for _, item in items]
            shares = {name: stored[name] for name in stored["intervals"]}
            rescored = _rescore(split, scorers[split], outputs, shares)
            subtasks[split] = stored | summary(scorers[split], rescored.shares)
            is_whole = is_whole and rescored.is_whole
    except InputError:
        return _as_stored(results, scorers)
    return {**results, **described(scorers, is_whole), "subtasks": subtasks}


def if_unaffected(results: Results, scored: Iterable[Task]) -> Results:
    """Counts results as today's if the change of rule cannot have touched their tasks.

    A question opens with an auxiliary, so no copy ever passed for one.
    """
    are_questions = all(task.targeted_metric == "main_auxiliary_accuracy" for task in scored)
    is_unaffected = are_questions and not (results.get("data_name") or COPIES_KEY in results)
    return {**results, VERSION_KEY: SCORING_VERSION} if is_unaffected else results


def if_corrected(results: Results, rescored: Results) -> dict[str, Any]:
    """A run that resumes keeps the results that it has, unless a copy has counted in them."""
    fresh = dict(flatten(rescored))
    shares = ((name, value) for name, value in flatten(results) if isinstance(value, float))
    is_same = all(math.isclose(value, fresh[name]) for name, value in shares)
    return dict(results if is_same and COPIES_KEY not in rescored else rescored)


def _as_stored(results: Results, scorers: Mapping[str, Scorer]) -> Results:
    copies_pass = any(scorer.left_out for scorer in scorers.values())
    return {**results, COPIES_KEY: True} if copies_pass else results


def _rescore(split: str, scorer: Scorer, outputs: Sequence[str], stored: Shares) -> _Rescored:
    """A share that needs more than the folder holds, such as a user's grammar, stays as stored."""
    verdicts = scorer.verdicts(outputs)
    stored = {name: share for name, share in stored.items() if name not in scorer.withheld}
    shares = scorer.shares(verdicts)
    if all(name in shares and math.isclose(shares[name], stored[name]) for name in stored):
        return _Rescored(shares, is_whole=True)
    earlier = _by_earlier_rule(scorer, outputs, verdicts)
    if not all(math.isclose(earlier[name], stored[name]) for name in earlier.keys() & stored):
        raise InputError(f"The stored outputs of {split} do not give its stored scores.")
    may_copy = not is_generalization(split.rpartition(".")[2])
    has_copies = bool(scorer.left_out) or any(
        normalize(output) == normalize(example.source) and not (may_copy and verdict.is_correct)
        for example, output, verdict in zip(scorer.examples, outputs, verdicts, strict=True)
    )
    return _Rescored({**stored, **shares}, not has_copies or stored.keys() <= shares.keys())


def _by_earlier_rule(scorer: Scorer, outputs: Sequence[str], verdicts: Sequence[Verdict]) -> Shares:
    """It left out no example, and judged a copy like any other output."""
    classes = list(map(_earlier_class, scorer.examples, verdicts))
    return {name: classes.count(name) / len(classes) for name in CLASSES} | {
        metric: statistics.fmean(map(passes, scorer.examples, outputs))
        for metric, passes in scorer.checks.items()
    }


def _earlier_class(example: Example, verdict: Verdict) -> str | None:
    if verdict.whole is not OutputClass.COPY:
        return verdict.opening
    if example.is_target(example.source):
        return "hierarchical"
    return "linear" if normalize(example.linear or "") == normalize(example.source) else "other"


def _lines(path: epath.Path) -> list[str]:
    """Read in one piece, as a full grid has millions."""
    with files.open_bytes(path) as stream:
        return [line.decode(errors="replace") for line in stream.read().splitlines()]
