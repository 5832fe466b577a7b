"""Results that version 0.1 stored, given the audit and the scores that they lack.

Their upgrade needs the outputs in their folder, and so is not with those of the records.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from etils import epath

from structgen import files, tasks
from structgen.errors import InputError
from structgen.eval import scores, suite_files
from structgen.eval.tasks import audit, earlier_scores
from structgen.eval.tasks.split_summaries import VERSION_KEY
from structgen.records import RunRecord

Results = Mapping[str, Any]


class Upgrader:
    """It remembers its work, since the runs of a grid mostly share their splits."""

    def __init__(self) -> None:
        self._audits: dict[str, Results] = {}
        self._scorers: dict[str, tasks.Scorer] = {}

    def upgraded(self, folder: epath.Path, record: RunRecord, results: Results) -> Results:
        results = self._audited(folder, record, results)
        if scores.scores_outputs(record) and VERSION_KEY not in results:
            return self._rescored(folder, record, results)
        return results

    def _rescored(self, folder: epath.Path, record: RunRecord, results: Results) -> Results:
        scorer_of = functools.partial(self.scorer, folder, record, results.get("withheld", {}))
        if record.kind == "finetune":
            splits = results["examples"]
            results = earlier_scores.of_finetuning(folder, results, scorer_of)
        else:
            splits = results["subtasks"]
            results = earlier_scores.of_evaluation(folder, results, scorer_of)
        scored = (tasks.recorded_task(*task_of(record, split)) for split in splits)
        return earlier_scores.if_unaffected(results, scored)

    def scorer(
        self, folder: epath.Path, record: RunRecord, withheld: Mapping[str, list[str]], split: str
    ) -> tasks.Scorer:
        name, is_built_in = task_of(record, split)
        unsound = withheld.get(split, ())
        key = files.digest([name, is_built_in, split, record.data[split], unsound])
        if key not in self._scorers:
            task = tasks.recorded_task(name, is_built_in)
            examples = _scored_examples(folder, record, split)
            self._scorers[key] = tasks.Scorer(task, examples, unsound, split)
        return self._scorers[key]

    def _audited(self, folder: epath.Path, record: RunRecord, results: Results) -> Results:
        if record.task and "withheld" not in results:
            tuned = [run.data for run in record.history if run.kind == "finetune"]
            key = files.digest([record.data, tuned, _data(record)])
            if not self._audits.get(key):
                self._audits[key] = _audit_again(folder, record)
            return {**results, **self._audits[key]}
        if extra := results.get("extra"):
            if set(extra) >= set(results["subtasks"]):  # Nothing is missing from one's own pairs.
                name = audit.own_name(_data(record), str(record.suite))
                is_partial = bool(results["limited"])
                return {**results, "data_name": name, "partial": is_partial, "missing": []}
            if "data_name" not in results:  # Its mean includes them.
                return {**results, "data_name": " + ".join([str(record.suite), *extra])}
        if record.suite in suite_files.FOLDERS and "data_name" not in results:
            return {**results, "data_name": suite_files.edition(record.suite, [_data(record)])}
        return results


def task_of(record: RunRecord, split: str) -> tuple[str, bool]:
    """Its name, and whether it is built in. Another task's splits start with its name."""
    if other_task := split.rpartition(".")[0]:
        return other_task, other_task in tasks.BUILT_IN
    return record.task or (record.rule["task"], not record.rule.get("own_task"))


def _data(record: RunRecord) -> str:
    """The folder or file that a run was scored on."""
    if record.kind == "finetune":
        return str(epath.Path(record.sources["test"]).parent)
    return record.sources["data"] or "evaluation_data"


def _audit_again(folder: epath.Path, record: RunRecord) -> Results:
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
        return [dataclasses.replace(example, place=place) for example in stored]
    items = (item for _, item in files.read_json_lines(folder / "items" / f"{split}.jsonl"))
    parts = ((item["input"].partition(": "), item["target"]) for item in items)
    return [tasks.Example(tag, source, target) for (tag, _, source), target in parts]
