"""The suites that have names, and evaluating any model on one of them."""

import dataclasses
import functools
import json
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from etils import epath

from structgen import files, hosts
from structgen.errors import InputError, unknown
from structgen.eval.evaluator import Evaluator, Record, Request
from structgen.eval.glue import Glue
from structgen.eval.likelihood import Runner
from structgen.eval.minimal_pairs import MinimalPairs
from structgen.eval.perplexity import Perplexity
from structgen.eval.suite_files import PAIR_SUITES
from structgen.eval.task_scores import TaskScores
from structgen.interop.loading import load_model
from structgen.interop.model import Model
from structgen.records import RunRecord
from structgen.settings.schema import Precision, Scoring, checked_precision
from structgen.tasks import BUILT_IN, open_task
from structgen.training.earlier_text import READERS
from structgen.training.run_folder import FORMAT_VERSION, RunFolder

logger = logging.getLogger(__name__)
SUITES: dict[str, type[Evaluator]] = {
    "perplexity": Perplexity,
    **dict.fromkeys(PAIR_SUITES, MinimalPairs),
    "glue": Glue,
}


def evaluate(
    model: files.PathLike,
    *,
    suite: files.PathLike,
    data: files.PathLike | None = None,
    subtasks: Sequence[str] | None = None,
    limit: int | None = None,
    out: files.PathLike | None = None,
    vocab: files.PathLike | None = None,
    length: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    match_pipeline: bool = False,
    gin: Sequence[str] = (),
    dtype: Precision | None = None,
) -> dict[str, Any]:
    """Scores `model` on a suite or a task. With `out`, it saves the results or resumes them.

    `data` is the suite's folder, its parent or one file; `limit` keeps each file's first items.
    `length`, in tokens, is perplexity's block and GLUE's longest input. The options from `epochs`
    to `gin` are GLUE's alone: `match_pipeline` chooses each epoch on the file that is scored, as
    BabyLM does. `dtype` is float32 unless given, on any device.
    """
    options = {"length": length, "epochs": epochs, "batch_size": batch_size, "seed": seed}
    others = {"learning_rate": learning_rate, "match_pipeline": match_pipeline or None}
    named = options | others | {"gin": gin or None, "dtype": dtype}
    given = {name: value for name, value in named.items() if value is not None}
    subtasks = [subtasks] if isinstance(subtasks, str) else subtasks
    request = Request(os.fspath(suite), data, subtasks, limit, given)
    name, kind = find_suite(request)
    run = None if out is None else RunFolder(out)
    if run:
        run.check(kind="evaluate")
        run.check(suite=name)
        request = dataclasses.replace(request, begun_with=run.begun_with(), run=run)
    dtype = checked_precision(dtype)
    runner = Runner(load_model(model, vocab), dtype=dtype)
    evaluator = kind.requested(runner.model, request)
    # An evaluator that takes a precision itself, to train in, has it in its rule.
    settings = {} if "dtype" in kind.options else {Scoring.__name__: {"dtype": dtype}}
    record = dataclasses.replace(_record(runner.model, name, evaluator, data), settings=settings)
    if run is None:
        return _results(evaluator, record, lambda subtask: evaluator.score(runner, subtask).summary)
    with run.claimed(record):
        results = _results(evaluator, record, functools.partial(_saved, run, evaluator, runner))
        if not run.results_file.exists():
            versions = {"environments": run.record().environments}
            run.write_record(run.results_file, results | versions)
    return results


def _record(model: Model, suite: str, evaluator: Evaluator, data: object) -> RunRecord:
    vocabulary = model.require_vocabulary()
    return RunRecord(
        "evaluate",
        suite=suite,
        rule=evaluator.rule | ({"prefix": list(vocabulary.prefix)} if vocabulary.prefix else {}),
        data=evaluator.data,
        missing=evaluator.coverage()["missing"],
        vocabulary={"fingerprint": vocabulary.fingerprint},
        architecture=model.architecture.record(),
        start={"weights": model.fingerprint()},
        origin=model.origin,
        sources={"model": model.name, "data": None if data is None else str(data), **READERS},
    )


def _results(
    evaluator: Evaluator, record: RunRecord, summary_of: Callable[[str], Record]
) -> Record:
    summaries = {}
    for number, name in enumerate(evaluator.subtasks, 1):
        logger.info(f"{record.suite} {number}/{len(evaluator.subtasks)}: {name}")
        summaries[name] = summary_of(name)
    unknown_tokens = sum(summary.get("unknown_tokens", 0) for summary in summaries.values())
    tokens = sum(summary.get("tokens", 0) for summary in summaries.values())
    stored = record.to_json()
    return {
        "suite": record.suite,
        "main_metric": evaluator.main_metric,
        "subtasks": summaries,
        "data_name": evaluator.data_name,
        **evaluator.summarize(summaries),
        **evaluator.coverage(),
        "unknown_token_rate": unknown_tokens / tokens if tokens else None,
        **{key: stored[key] for key in ("kind", "model", "settings", "rule", "data")},
    }


def _saved(run: RunFolder, evaluator: Evaluator, runner: Runner, name: str) -> Record:
    """A subtask's summary. It is written after the items, and so marks the subtask as done."""
    path, listing = run.path / "subtasks" / f"{name}.json", run.path / "items" / f"{name}.jsonl"
    if hosts.as_the_primary_finds(
        lambda: run.holds(path) and (run.holds(listing) or not listing.exists())
    ):
        return files.read_record(path, FORMAT_VERSION)["summary"]
    summary, items = evaluator.score(runner, name)
    lines = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)
    run.write_text(listing, lines)
    run.write_record(path, {"summary": summary})
    return summary


def find_suite(request: Request) -> tuple[str, type[Evaluator]]:
    """The name and evaluator of a suite or task. Options that it has no use for are refused."""
    name = request.suite
    if name in SUITES:
        kind = SUITES[name]
    elif name in BUILT_IN or (name and epath.Path(name).is_dir()):
        name, kind = open_task(name).name, TaskScores
    else:
        raise InputError(f"{unknown('suite', name, [*SUITES, *BUILT_IN])} Or name a task's folder.")
    if request.limit is not None and request.limit < 1:
        raise InputError(f"--limit must be at least 1, not {request.limit}.")
    if request.subtasks is not None and not request.subtasks:
        raise InputError("--subtasks names nothing. Name some, or drop it to score all.")
    checked_precision(request.options.get("dtype"))
    for option in sorted(request.options.keys() - {*kind.options, "dtype"}):
        raise InputError(f"--{option.replace('_', '-')} has no effect on {name}. Drop it.")
    return name, kind
