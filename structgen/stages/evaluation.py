"""The suites that have names, and evaluating any model on one of them."""

import dataclasses
import functools
import json
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from etils import epath

from structgen import files, hosts, tables, upgrades
from structgen.errors import InputError, unknown
from structgen.eval import items, scoring_rules
from structgen.eval.evaluator import Evaluator, Record, Request
from structgen.eval.glue.suite import Glue
from structgen.eval.measures.few_shot import FewShot
from structgen.eval.measures.preference import Preference
from structgen.eval.measures.tree_projection import TreeProjection
from structgen.eval.pairs.minimal_pairs import MinimalPairs
from structgen.eval.pairs.own_pairs import OwnPairs
from structgen.eval.pairs.zorro import Zorro
from structgen.eval.perplexity import Perplexity, SentencePerplexity
from structgen.eval.suite_files import PAIR_SUITES, file_name
from structgen.eval.tasks.task_scores import TaskScores
from structgen.eval.words.syntaxgym import SyntaxGym
from structgen.inference.language_model import LanguageModel
from structgen.interop import kept
from structgen.interop.checkpoint_choice import Checkpoints, choose_checkpoints
from structgen.interop.earlier_vocabulary import as_begun
from structgen.interop.loading import load_model
from structgen.interop.model import Model
from structgen.records import RunRecord
from structgen.settings.schema import Precision, Scoring, checked_precision
from structgen.specs import EvaluateSpec, SuiteSpec
from structgen.stages.loaded_model import ready_to_score
from structgen.tasks import BUILT_IN, is_task, open_task
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)
_FIRST_RULES = (
    "These scores were begun by structgen 0.1, and keep to its rule: items are scored as they"
    " stand, and pairs as BabyLM did in 2024. To score items as they are meant, choose a new --out."
)
SUITES: dict[str, type[Evaluator]] = {
    "perplexity": Perplexity,
    "sentence-perplexity": SentencePerplexity,
    **dict.fromkeys(PAIR_SUITES, MinimalPairs),
    "glue": Glue,
    "pairs": OwnPairs,
    "zorro": Zorro,
    "syntaxgym": SyntaxGym,
    "preference": Preference,
    "tree-projection": TreeProjection,
    "few-shot": FewShot,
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
    task: files.PathLike | None = None,
    shots: int | None = None,
    threshold: int | None = None,
    checkpoints: Checkpoints | None = None,
    columns: str | Sequence[str] | None = None,
    rule: str | None = None,
    scoring: str | None = None,
    unigrams: files.PathLike | None = None,
    as_written: bool = False,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Scores `model` on a suite or a task. With `out`, it saves the results or resumes them.

    `data` is the suite's folder, its parent or one file; `limit` keeps each file's first items.
    `length`, in tokens, is perplexity's block and GLUE's longest input. The options from `epochs`
    to `gin` are GLUE's alone: `match_pipeline` chooses each epoch on the file that is scored, as
    BabyLM does. `dtype` is float32 unless given, on any device. `task` is the one on which a
    measure of the two rules is taken, and `shots` the number of examples to show in a prompt.
    `threshold` is the first layer, from 0, that sees a span alone in tree projection.

    `columns` says which columns of a table to read, as in "sen,wrong_sen". `rule` names how a
    decoder scores a pair's sentences. `as_written` scores items as they stand: otherwise they are
    cleaned, and written as the model's training text was.

    `scoring` is sum, mean or slor for a left-to-right model, and pll-word, pll or holistic for a
    masked one; the first is the default. `unigrams` is the training corpus that slor counts, for a
    model whose run does not have it.

    `checkpoints` is "all", steps, a range such as "500-2000", or "log:N", for a run, a Trainer's
    folder or a hub model. The results of each are then listed under "checkpoints", and saved in
    `out`/STEP. `trust_remote_code` lets transformers run a model's own Python files.
    """
    asked = suite_spec(
        suite,
        data,
        subtasks,
        limit,
        task=task,
        columns=columns,
        rule=rule,
        scoring=scoring,
        unigrams=unigrams,
        as_written=as_written,
        dtype=dtype,
        length=length,
        shots=shots,
        threshold=threshold,
        seed=seed,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        match_pipeline=match_pipeline,
        gin=gin,
    )
    find_suite(request_for(asked))
    spec = EvaluateSpec(model, asked, vocab, trust_remote_code)
    if checkpoints is None:
        return run_evaluation(spec, out, keep=True)
    chosen, scored = choose_checkpoints(model, checkpoints), []
    if out is not None and not all(path.name.isdigit() for path in _occupants(epath.Path(out))):
        raise InputError(
            f"{out}: holds something other than checkpoints' scores. Choose a new --out."
        )
    for step, name in chosen.items():
        logger.info(f"Step {step:,}")
        folder = None if out is None else epath.Path(out, str(step))
        results = run_evaluation(dataclasses.replace(spec, model=name), folder)
        scored.append({"step": step, **results})
    return {key: scored[0][key] for key in ("suite", "main_metric")} | {"checkpoints": scored}


def _occupants(path: epath.Path) -> list[epath.Path]:
    return [path] if path.is_file() else files.contents(path)


def suite_spec(
    suite: files.PathLike,
    data: files.PathLike | None = None,
    subtasks: Sequence[str] | None = None,
    limit: int | None = None,
    **options: Any,
) -> SuiteSpec[Any]:
    """From the arguments of `evaluate`. An option that was left alone stays at its default."""
    given = SuiteSpec(suite, **options).given_options()
    if "columns" in given:
        given["columns"] = tables.listed_items(given["columns"])
    subtasks = [subtasks] if isinstance(subtasks, str) else subtasks
    return SuiteSpec(os.fspath(suite), data, subtasks, limit, **given)


def request_for(spec: SuiteSpec[Any]) -> Request:
    return Request(**suite_spec(**spec.given()).given())


def as_request(*arguments: Any, **options: Any) -> Request:
    """From the arguments of `suite_spec`."""
    return request_for(suite_spec(*arguments, **options))


def run_evaluation(
    spec: EvaluateSpec[files.PathLike], out: files.PathLike | None, *, keep: bool = False
) -> Record:
    """What `evaluate` does for one model. With `keep`, that stays loaded for later calls."""
    request = request_for(spec.scoring)
    run = None if out is None else RunFolder(out)
    if run:
        run.check(kind="evaluate")
        run.check(suite=find_suite(request)[0])
        request = dataclasses.replace(request, begun_with=run.begun_with(), run=run)
    model = load_model(spec.model, spec.vocab, trust_remote_code=spec.trust_remote_code, keep=keep)
    if run and run.exists():
        model = as_begun(model, run.record())
    return Evaluation(model, request).results(model, run)


class Evaluation:
    """A request whose data has been read, for `model` or any other checkpoint of its run."""

    def __init__(self, model: Model, request: Request) -> None:
        self._suite, kind = find_suite(request)
        self._dtype, self._data = checked_precision(request.dtype), request.data
        self._evaluator = kind.requested(ready_to_score(model, self._dtype), request)
        self._conventions = request.conventions
        self._keeps_first_rules = bool(self._evaluator.writer) and request.has_first_rules
        if self._keeps_first_rules:
            logger.warning(f"{self._suite}: {_FIRST_RULES}")

    def results(self, model: Model, run: RunFolder | None) -> Record:
        """Scores `model`. With `run`, it saves the scores, or resumes them."""
        evaluator, record = self._evaluator, self.record(model)
        running = ready_to_score(model, self._dtype)
        about = {"engine": model.engine} | self._writing()
        if run is None:
            return (
                _results(evaluator, record, lambda n: evaluator.score(running, n).summary) | about
            )
        with run.claimed(record):
            results = _results(
                evaluator, record, functools.partial(_saved, run, evaluator, running)
            )
            results |= about
            if not run.results_file.exists():
                versions = {"environments": run.record().environments}
                run.write_record(run.results_file, results | versions)
        return results

    def _writing(self) -> Record:
        """What was done to the items, for a suite that writes them for its model."""
        if (writer := self._evaluator.writer) is None:
            return {}
        notes = {"notes": [_FIRST_RULES]} if self._keeps_first_rules else {}
        return {"writing": writer.account() | notes}

    def record(self, model: Model) -> RunRecord:
        evaluator, vocabulary = self._evaluator, model.require_vocabulary()
        # An evaluator that takes a precision itself, to train in, has it in its rule.
        trains = "dtype" in evaluator.options
        prefix = {"prefix": list(vocabulary.prefix)} if vocabulary.prefix else {}
        data = None if self._data is None else str(self._data)
        return RunRecord(
            "evaluate",
            suite=self._suite,
            settings={} if trains else {Scoring.__name__: {"dtype": self._dtype}},
            rule=evaluator.rule | prefix,
            data=evaluator.data,
            missing=evaluator.coverage()["missing"],
            vocabulary={"fingerprint": vocabulary.fingerprint},
            architecture=model.architecture.record(),
            start={"weights": kept.derived(model, "fingerprint", model.fingerprint)},
            scores_a_task=isinstance(evaluator, TaskScores),
            conventions=self._conventions,
            origin=model.origin,
            sources={"model": model.name, "data": data},
        )


def headline(results: Record) -> Record:
    """The scores of the whole suite or, for a task, which has none, those of each split."""
    if results["main_metric"] is None:
        splits = results["subtasks"].items()
        return {
            f"{split} {name}": summary[name]
            for split, summary in splits
            for name in summary["intervals"]
        }
    return {name: results[name] for name in (results["main_metric"], *results.get("metrics", ()))}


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
        "unknown_token_rate": min(unknown_tokens / tokens, 1.0) if tokens else None,
        **{key: stored[key] for key in ("kind", "model", "settings", "rule", "data")},
    }


def _saved(run: RunFolder, evaluator: Evaluator, model: LanguageModel, name: str) -> Record:
    """A subtask's summary. It is written after the items, and so marks the subtask as done."""
    stem = file_name(name)
    path, listing = run.path / "subtasks" / f"{stem}.json", run.path / "items" / f"{stem}.jsonl"
    if hosts.as_the_primary_finds(
        lambda: run.holds(path) and (run.holds(listing) or not listing.exists())
    ):
        if items.path_of(run.path, stem).is_file():  # The user's further columns may have changed.
            items.write(run, stem, evaluator.asked(name))
        return upgrades.RESULTS.read(path)["summary"]
    summary, outcomes = evaluator.score(model, name)
    lines = "".join(json.dumps(outcome, ensure_ascii=False) + "\n" for outcome in outcomes)
    items.write(run, stem, evaluator.asked(name))
    run.write_text(listing, lines)
    run.write_record(path, {"summary": summary})
    return summary


def find_suite(request: Request) -> tuple[str, type[Evaluator]]:
    """The name and evaluator of a suite or task. Options that it has no use for are refused."""
    name = request.suite
    if name in SUITES:
        kind = SUITES[name]
    elif is_task(name):
        name, kind = open_task(name).name, TaskScores
    else:
        error = unknown("suite", name, [*SUITES, *BUILT_IN])
        raise InputError(f"{error} Or name a task's folder or grammar file.")
    if request.limit is not None and request.limit < 1:
        raise InputError(f"--limit must be at least 1, not {request.limit}.")
    if request.subtasks is not None and not request.subtasks:
        raise InputError("--subtasks names nothing. Name some, or drop it to score all.")
    checked_precision(request.dtype)
    for option in sorted(request.given_options().keys() - {*kind.options, "dtype"}):
        raise InputError(f"--{option.replace('_', '-')} has no effect on {name}. Drop it.")
    scoring_rules.check_options(request.scoring, request.unigrams)
    return name, kind
