"""A score, which is one row of the long table, and the rows that each kind of run makes.

results.json holds each number once, under its documented key, so no copy can disagree with it.
The rows are made here as a run is read, and all other code reads those.
"""

import itertools
import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from structgen.records import RunRecord

Json = Mapping[str, Any]
Shares = Mapping[str, float]  # Of one split, by metric, as a run's log has them.
Level = Literal["whole", "subtask", "phenomenon", "corpus"]

DELTA = "probability_delta"  # By how much a pair's good sentence outscores its bad one, on average.
PERPLEXITIES = ("perplexity", "sentence-perplexity")
UNORDERED = "unordered"  # In a record, what texts agree in if only their word order differs.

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
    level: Level = "whole"  # What `slice` is. The subtasks of a task's split are its categories.


class Split(NamedTuple):
    """A split of a task, as it was scored."""

    evaluator: str
    name: str
    counted: int
    categories: Mapping[str, int]  # The examples that count in each.
    withheld: Collection[str]  # The metrics that a wrong rule would pass.

    def scores(self, step: int | None, shares: Shares) -> Iterator[Score]:
        place = (step, self.evaluator, self.name)
        for name, share in shares.items():
            score = Score(*place, "", name, share, self.counted)
            if name.startswith(_OF_CATEGORY):
                category = name.removeprefix(_OF_CATEGORY)
                size = self.categories[category]
                score = Score(*place, category, _SEQUENCE, share, size, "subtask")
            if score.metric not in self.withheld:
                yield score


def of_run(record: RunRecord, results: Json) -> Iterator[Score]:
    """The rows of a run's results, or of a structural corpus's statistics."""
    if record.kind == "pretrain":
        yield from _of_held_out_text(results["held_out"])
    elif record.kind == "evaluate":
        known = (key for key in ("accuracy", "score", "perplexity") if key in results)
        yield from _of_evaluation(record, {"main_metric": next(known, None), **results})
    elif record.kind == "structures":
        for metric, value in results["statistics"].items():
            if value is not None:
                yield Score(None, "structures", "", "", metric, value, None)
    else:
        for checkpoint in results["checkpoints"]:
            for name, size in results["examples"].items():
                counted = size - results.get("left_out", {}).get(name, 0)
                split = _recorded_split(record.data["task"], name, counted, results)
                yield from split.scores(checkpoint["step"], checkpoint.get(name, {}))


def by_checkpoint(
    scores: Iterable[Score], steps: Iterable[int], splits: Sequence[str]
) -> list[dict[str, Any]]:
    """The nested view of a fine-tuning's scores: by step, then by split, then by metric."""
    checkpoints: dict[int | None, dict[str, Any]] = {
        step: {"step": step, **{split: {} for split in splits}} for step in steps
    }
    for score in scores:
        name = f"{score.metric}/{score.slice}" if score.slice else score.metric
        checkpoints[score.step][score.split][name] = score.value
    return list(checkpoints.values())


def shares_of(summary: Json) -> dict[str, float]:
    """Those of one split, and of each of its categories."""
    categories = summary.get("categories", {}).items()
    return {metric: summary[metric] for metric in summary["intervals"]} | {
        _OF_CATEGORY + name: share for name, share in categories
    }


def scores_outputs(record: RunRecord) -> bool:
    """Whether the run judged what a model wrote for the splits of a task."""
    return bool(record.task) or record.suite == "few-shot"


def _of_held_out_text(lines: Iterable[Json]) -> Iterator[Score]:
    """Corpora are named by position, since their paths may differ between runs."""
    for step, of_step in itertools.groupby(lines, lambda line: line["step"]):
        for number, line in enumerate(of_step, 1):
            loss = line["held_out_loss"]
            yield Score(step, "loss", "held_out", str(number), "loss", loss, None, "corpus")


def _of_evaluation(record: RunRecord, summarized: Json) -> Iterator[Score]:
    """From the summaries that its evaluator gave, of each subtask and of the whole."""
    step, suite = record.origin.get("step"), str(record.suite)
    if scores_outputs(record):
        for name, summary in summarized["subtasks"].items():
            split = _recorded_split(suite, name, summary["total"], summarized)
            yield from split.scores(step, shares_of(summary))
    else:
        yield from _of_suite(step, suite, summarized)


def _recorded_split(evaluator: str, name: str, counted: int, results: Json) -> Split:
    categories = results.get("category_sizes", {}).get(name, {})
    return Split(evaluator, name, counted, categories, results.get("withheld", {}).get(name, ()))


def _of_suite(step: int | None, suite: str, summarized: Json) -> Iterator[Score]:
    subtasks = summarized["subtasks"]
    total = summarized.get("total") or sum(part.get("total", 0) for part in subtasks.values())
    parts: list[tuple[Level, str, Json]] = [("whole", "", {**summarized, "total": total or None})]
    if suite not in PERPLEXITIES:  # These keep their one text under `subtasks`, but have no parts.
        parts += [("phenomenon", name, part) for name, part in _pooled(summarized).items()]
        parts += [("subtask", name, part) for name, part in subtasks.items()]
    metrics = dict.fromkeys([summarized["main_metric"], *summarized.get("metrics", ())])
    for (level, name, part), metric in itertools.product(parts, metrics):
        if part.get(metric) is not None:
            yield Score(step, suite, "", name, metric, part[metric], part.get("total"), level)
    if DELTA not in metrics:
        yield from _deltas(step, suite, summarized, total)


def _deltas(step: int | None, suite: str, summarized: Json, total: int) -> Iterator[Score]:
    """Each subtask's, and their mean over those that the suite's accuracy is the mean of."""
    subtasks = summarized["subtasks"]
    deltas = {name: part[DELTA] for name, part in subtasks.items() if part.get(DELTA) is not None}
    averaged = subtasks.keys() - summarized.get("extra", ()) or subtasks.keys()
    if deltas and averaged <= deltas.keys():
        mean = statistics.fmean(deltas[name] for name in averaged)
        yield Score(step, suite, "", "", DELTA, mean, total)
    for name, delta in deltas.items():
        yield Score(step, suite, "", name, DELTA, delta, subtasks[name].get("total"), "subtask")


def _pooled(summarized: Json) -> dict[str, Json]:
    """A subtask keeps its name if a phenomenon has it too."""
    pooled = {}
    for key in _POOLS:
        for name, part in (summarized.get(key) or {}).items():
            free_name = name
            while free_name in summarized["subtasks"]:
                free_name += " (pooled)"
            pooled[free_name] = part
    return pooled
