"""Marks: whatever a reader must know of a finished run before trusting its scores."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from etils import epath

from structgen import files, tasks
from structgen.errors import InputError
from structgen.eval import audit, earlier_scores, editions, suite_files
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


class Auditor:
    """Gives stored results the audit and the scores that they lack, as their folder allows."""

    def __init__(self) -> None:
        self._audits: dict[str, Tree] = {}  # The runs of a grid mostly share their splits.
        self._scorers: dict[str, tasks.Scorer] = {}

    def completed(self, folder: epath.Path, record: RunRecord, results: Tree) -> Tree:
        results = self._audited(folder, record, results)
        scores_outputs = record.task or record.suite == "few-shot"
        if not scores_outputs or earlier_scores.VERSION_KEY in results:
            return results
        scorer_of = functools.partial(self._scorer, folder, record, results)
        if record.kind == "finetune":
            splits = results["examples"]
            results = earlier_scores.of_finetuning(folder, results, scorer_of)
        else:
            splits = results["subtasks"]
            results = earlier_scores.of_evaluation(folder, results, scorer_of)
        scored = (tasks.recorded_task(*_task_of(record, split)) for split in splits)
        return earlier_scores.if_unaffected(results, scored)

    def _scorer(
        self, folder: epath.Path, record: RunRecord, results: Tree, split: str
    ) -> tasks.Scorer:
        name, is_built_in = _task_of(record, split)
        withheld = results.get("withheld", {}).get(split, ())
        key = files.digest([name, is_built_in, split, record.data[split], withheld])
        if key not in self._scorers:
            task = tasks.recorded_task(name, is_built_in)
            examples = _scored_examples(folder, record, split)
            self._scorers[key] = tasks.Scorer(task, examples, withheld, split)
        return self._scorers[key]

    def _audited(self, folder: epath.Path, record: RunRecord, results: Tree) -> Tree:
        if record.task and "withheld" not in results:
            tuned = [run.data for run in record.history if run.kind == "finetune"]
            key = files.digest([record.data, tuned, _data(record)])
            if not self._audits.get(key):
                self._audits[key] = _audit_again(folder, record)
            return {**results, **self._audits[key]}
        if extra := results.get("extra"):
            if set(extra) >= set(results["subtasks"]):  # Nothing is missing from one's own pairs.
                name = audit.own_name(_data(record), str(record.suite))
                own = {"data_name": name, "partial": bool(results["limited"]), "missing": []}
                return {**results, **own}
            if "data_name" not in results:  # Its mean includes them.
                return {**results, "data_name": " + ".join([str(record.suite), *extra])}
        if record.suite in suite_files.FOLDERS and "data_name" not in results:
            return {**results, "data_name": suite_files.edition(record.suite, [_data(record)])}
        return results


def _task_of(record: RunRecord, split: str) -> tuple[str, bool]:
    """Its name, and whether it is built in. Another task's splits start with its name."""
    if other_task := split.rpartition(".")[0]:
        return other_task, other_task in tasks.BUILT_IN
    return record.task or (record.rule["task"], not record.rule.get("own_task"))


def _data(record: RunRecord) -> str:
    """The folder or file that a run was scored on."""
    if record.kind == "finetune":
        return str(epath.Path(record.sources["test"]).parent)
    return record.sources["data"] or "evaluation_data"


def _audit_again(folder: epath.Path, record: RunRecord) -> Tree:
    assert record.task
    names = [name for name, data in record.data.items() if isinstance(data, dict)]
    try:
        splits = {n: _scored_examples(folder, record, n) for n in names if n != "train"}
    except InputError:
        return {}
    task = tasks.recorded_task(*record.task)
    exposure = audit.recovered(task, splits, record.history, folder)
    return audit.audit(task, splits, exposure, _data(record)).as_results()


def _scored_examples(folder: epath.Path, record: RunRecord, split: str) -> list[tasks.Example]:
    """From the run's own copy, with the places that they came from."""
    if record.kind == "finetune":
        place = f"{record.sources[split]}:"
        stored = tasks.read_examples(folder / "predictions" / f"{split}.jsonl")
        return [tasks.Example(e.tag, e.source, e.target, place, e.linear) for e in stored]
    items = (item for _, item in files.read_json_lines(folder / "items" / f"{split}.jsonl"))
    parts = ((item["input"].partition(": "), item["target"]) for item in items)
    return [tasks.Example(tag, source, target) for (tag, _, source), target in parts]
