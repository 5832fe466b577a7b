"""What version 0.1 did not keep of its items: their text, and a whole verdict on each output."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval import items
from structgen.eval.items import Item
from structgen.eval.stored.earlier_results import Upgrader, task_of
from structgen.eval.stored.runs import Run
from structgen.eval.suite_files import PAIR_SUITES
from structgen.eval.suite_items import read_items
from structgen.records import RunRecord
from structgen.tasks import Scorer, recorded_task

logger = logging.getLogger(__name__)

_SUITES_OF_FILES = (*PAIR_SUITES, "pairs", "zorro", "syntaxgym", "glue")


class EarlierItems:
    def __init__(self) -> None:
        self._upgrader = Upgrader()
        self._read: dict[str, dict[str, list[Item]]] = {}

    def verdicts(
        self, run: Run, split: str, outputs: Sequence[str], classes: Sequence[str | None] | None
    ) -> list[dict[str, Any]]:
        """The stored `classes` stand where the folder lacks the rules, as of a user's grammar."""
        scorer = self._scorer(run, split)
        judged = [items.judged(scorer, verdict) for verdict in scorer.verdicts(outputs)]
        for verdict, stored in zip(judged, classes or (), strict=False):
            verdict["class"] = verdict["class"] or stored
        return judged

    def examples(self, run: Run, split: str) -> list[Item]:
        """From the copy that a task's scores have always kept."""
        assert run.record
        task = recorded_task(*task_of(run.record, split))
        return items.of_examples(task, self._scorer(run, split).examples)

    def _scorer(self, run: Run, split: str) -> Scorer:
        assert run.record
        return self._upgrader.scorer(run.folder, run.record, run.results.withheld, split)

    def of_files(self, run: Run, subtask: str) -> list[Item]:
        """From the files that an evaluation names, if they are there and hold the same items."""
        record = run.record
        if not record or record.suite not in _SUITES_OF_FILES:
            return []
        key = files.digest([record.suite, record.sources["data"], record.data])
        if key not in self._read:
            self._read[key] = _find(run.folder, record)
            if lacking := run.results.subtasks.keys() - self._read[key].keys():
                logger.warning(
                    f"{run.folder}: the items of {len(lacking):,} subtasks have no text. The folder"
                    f" holds none, and {record.sources['data'] or record.suite} is gone or has"
                    " changed. Put it back as it was."
                )
        return self._read[key].get(subtask, [])


def _find(folder: epath.Path, record: RunRecord) -> dict[str, list[Item]]:
    """A run does not record where its command was given, which is mostly a folder above it."""
    source = record.sources["data"]
    places = [source]
    if source and not (files.is_remote(folder) or files.is_remote(source)):
        places += [str(base / source) for base in folder.parents if (base / source).exists()]
    matching: dict[str, list[Item]] = {}
    for place in dict.fromkeys(places):
        try:
            for subtask, name, content, asked in _subtasks(record, place):
                if files.digest(content) == record.data[name]["fingerprint"]:
                    matching[subtask] = asked
        except InputError:
            continue
        if matching:
            break
    return matching


def _subtasks(record: RunRecord, data: str | None) -> Iterator[tuple[str, str, Any, list[Item]]]:
    """Each that was scored: its name, that of its data, what its fingerprint is of, its items."""
    # These load JAX, which only a folder of 0.1 has to wait for.
    from structgen.eval import suite_files
    from structgen.eval.evaluator import Request
    from structgen.eval.glue import glue_tasks
    from structgen.eval.glue import suite as glue
    from structgen.eval.pairs.minimal_pairs import MinimalPairs
    from structgen.eval.pairs.own_pairs import OwnPairs
    from structgen.eval.pairs.zorro import Zorro
    from structgen.eval.words import syntaxgym

    request = Request(str(record.suite), data, earlier=[record])
    sizes = {name: described["items"] for name, described in record.data.items()}
    if record.suite == "syntaxgym":
        for name, path in syntaxgym.locate(request).items():
            if name in sizes:
                suite = syntaxgym.read_suite(path).limited(sizes[name])
                yield name, name, suite.content, [row for rows in suite.asked for row in rows]
    elif record.suite == "glue":
        for name, path in glue.files_beside(suite_files.data_path(data)).items():
            if name in sizes and name.endswith(".valid"):
                task = glue_tasks.TASKS[subtask := name.removesuffix(".valid")]
                lines = read_items(path)[: sizes[name]]
                content = [glue_tasks.read_example(task, line) for line in lines]
                yield subtask, name, content, [glue_tasks.as_item(task, line) for line in lines]
    else:
        kind = {"pairs": OwnPairs, "zorro": Zorro}.get(request.suite, MinimalPairs)
        located = kind.locate(request)
        for name, available in kind.read(located, request).items():
            if name in sizes:
                pairs = available[: sizes[name]]
                asked = [pair.as_item(is_private=located.suite.is_private) for pair in pairs]
                yield name, name, [pair[1:] for pair in pairs], asked
