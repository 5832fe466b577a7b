"""A run's stored results, as rows of the long table."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from structgen.records import RunRecord

Results = Mapping[str, Any]

# Where a suite's results give the scores of several subtasks together.
_POOLS = ("phenomena", "circuits")
_SEQUENCE = "sequence_accuracy"
_OF_CATEGORY = f"{_SEQUENCE}/"


class Score(NamedTuple):
    """One measured number. `split` and `slice` are empty where they do not apply."""

    step: int | None
    evaluator: str
    split: str
    slice: str
    metric: str
    value: float
    count: int | None  # type: ignore[assignment]  # It hides tuple.count.


def scores_of(record: RunRecord, results: Results) -> list[Score]:
    """All that a finished run measured, but for the metrics that its audit withholds."""
    if record.kind == "finetune":
        scores = _of_checkpoints(record, results)
    elif record.kind == "pretrain":
        scores = _of_held_out_text(results)
    elif record.kind == "structures":
        scores = _of_structures(results)
    elif is_by_split(results):
        scores = _of_splits(record, results)
    else:
        scores = _of_suite(record, results)
    withheld = results.get("withheld", {})
    return [
        score._replace(value=float(score.value))
        for score in scores
        if score.metric not in withheld.get(score.split, ())
    ]


def scores_outputs(record: RunRecord) -> bool:
    """Whether the run judged what a model wrote for the splits of a task."""
    return bool(record.task) or record.suite == "few-shot"


def is_by_split(results: Results) -> bool:
    """Whether an evaluation scored a model's outputs on the splits of a task."""
    return any("intervals" in part for part in results.get("subtasks", {}).values())


def shares_of(summary: Results) -> dict[str, float]:
    """Those of one split, and of each of its categories."""
    categories = summary.get("categories", {}).items()
    return {metric: summary[metric] for metric in summary["intervals"]} | {
        _OF_CATEGORY + name: share for name, share in categories
    }


def level_of(slice_name: str, results: Results) -> str:
    """What a slice is: the whole, a subtask, a phenomenon that pools subtasks, or a corpus.

    The subtasks of a task's split are its categories.
    """
    if not slice_name:
        return "whole"
    if "category_sizes" in results:
        return "subtask"
    if "subtasks" not in results:
        return "corpus"
    return "subtask" if slice_name in results["subtasks"] else "phenomenon"


def _of_checkpoints(record: RunRecord, results: Results) -> Iterator[Score]:
    left_out = results.get("left_out", {})
    counts = {split: size - left_out.get(split, 0) for split, size in results["examples"].items()}
    for point in results["checkpoints"]:
        for split, count in counts.items():
            whole = Score(point["step"], record.data["task"], split, "", "", 0, count)
            yield from _of_shares(whole, point.get(split, {}), results)


def _of_shares(whole: Score, shares: Mapping[str, float], results: Results) -> Iterator[Score]:
    """`whole` says where they were measured, and on how many examples."""
    for name, value in shares.items():
        if name.startswith(_OF_CATEGORY):
            category = name.removeprefix(_OF_CATEGORY)
            count = results["category_sizes"][whole.split][category]
            yield whole._replace(slice=category, metric=_SEQUENCE, value=value, count=count)
        else:
            yield whole._replace(metric=name, value=value)


def _of_held_out_text(results: Results) -> Iterator[Score]:
    """Corpora are named by position, since their paths may differ between runs."""
    for step, lines in itertools.groupby(results["held_out"], lambda line: line["step"]):
        for number, line in enumerate(lines, 1):
            yield Score(step, "loss", "held_out", str(number), "loss", line["held_out_loss"], None)


def _of_structures(results: Results) -> Iterator[Score]:
    for metric, value in results["statistics"].items():
        if value is not None:
            yield Score(None, "structures", "", "", metric, value, None)


def _of_splits(record: RunRecord, results: Results) -> Iterator[Score]:
    step, suite = record.origin.get("step"), str(record.suite)
    for split, summary in results["subtasks"].items():
        whole = Score(step, suite, split, "", "", 0, summary["total"])
        yield from _of_shares(whole, shares_of(summary), results)


def _of_suite(record: RunRecord, results: Results) -> Iterator[Score]:
    step, suite = record.origin.get("step"), str(record.suite)
    known = [key for key in ("accuracy", "score", "perplexity") if key in results]
    metrics = dict.fromkeys([results.get("main_metric") or known[0], *results.get("metrics", ())])
    total = results.get("total") or sum(part["total"] for part in results["subtasks"].values())
    # Perplexity keeps its one text under `subtasks`, but has no parts.
    parts = {} if suite == "perplexity" else _parts(results)
    for name, part in {"": {**results, "total": total}, **parts}.items():
        for metric in metrics:
            if part.get(metric) is not None:
                yield Score(step, suite, "", name, metric, part[metric], part.get("total"))


def _parts(results: Results) -> dict[str, Results]:
    """The phenomena and then the subtasks. A subtask keeps its name if a phenomenon has it too."""
    subtasks, pooled = results["subtasks"], {}
    for key in _POOLS:
        for name, part in (results.get(key) or {}).items():
            free_name = name
            while free_name in subtasks:
                free_name += " (pooled)"
            pooled[free_name] = part
    return pooled | subtasks
