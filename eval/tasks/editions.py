"""Which edition of a grammar's examples a run takes, and how its record says so.

Editions draw other splits, so one's test sentences may be in another's train. Whatever builds on
a stored run therefore keeps to that run's edition.
"""

import dataclasses
import itertools
import logging
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from structgen.records import RunRecord
from structgen.tasks import BUILT_IN, Task
from structgen.tasks.controls import GENERATED
from structgen.tasks.grammars.task import EDITION, FIRST_EDITION, GrammarTask
from structgen.training.run_folder import RunFolder

if TYPE_CHECKING:  # These load JAX, which a report does without.
    from structgen.eval.evaluator import Request
    from structgen.interop.provenance import Provenance

logger = logging.getLogger(__name__)


def mark(*tasks: Task) -> dict[str, int]:
    """For the record of a run on `tasks`, which leaves the first edition out."""
    editions = (task.edition for task in tasks if isinstance(task, GrammarTask))
    edition = max(editions, default=FIRST_EDITION)
    return {} if edition == FIRST_EDITION else {"edition": edition}


def as_begun(
    tasks: Sequence[Task],
    run: RunFolder | None,
    earlier: Iterable[RunRecord],
    otherwise: int = EDITION,
) -> list[Task]:
    """`tasks` in the edition of `run`, else of the `earlier` runs, else of its experiment."""
    names = [task.name for task in tasks if isinstance(task, GrammarTask)]
    if not names:
        return list(tasks)
    begun = [run.record()] if run and run.exists() else []
    records = itertools.chain(begun, earlier, run.fellow_records() if run else ())
    edition = next((r.edition for r in records if _is_on(r, names)), otherwise)
    if edition != EDITION and tasks[0].data is None:
        logger.warning(
            f"{', '.join(names)}: keeping to the examples that an earlier release generated, since"
            " this builds on one of its runs. For the corrected examples, train anew on the task,"
            " into a new --out."
        )
    return [in_edition(task, edition) for task in tasks]


def for_scoring(task: Task, model: "Provenance", request: "Request") -> Task:
    """`task` in the edition that `request` began with, or else that `model` was trained on."""
    # An export has no history, but only one of an earlier release's run lacks its sentences.
    is_earlier_export = not model.run and model.trained_sentences is None
    has_learned_it = is_earlier_export and set(task.tags) <= set(model.tags or ())
    earlier = [*request.earlier, *model.history]
    return as_begun([task], request.run, earlier, FIRST_EDITION if has_learned_it else EDITION)[0]


def first(task: Task) -> Task:
    return in_edition(task, FIRST_EDITION)


def lacks_published_shares(record: RunRecord) -> bool:
    """Whether a built-in's examples were drawn without the weights that give those shares."""
    if record.kind == "evaluate":
        name = record.rule.get("task", record.suite)
        is_generated = not record.rule.get("own_task") and record.sources["data"] is None
    else:
        name, source = record.data.get("task"), record.sources.get("train", "")
        is_generated = not record.data.get("own_task") and source.startswith(GENERATED)
    task = BUILT_IN.get(name)
    if not (is_generated and isinstance(task, GrammarTask) and record.edition == FIRST_EDITION):
        return False
    return bool(task.grammar.weights or task.grammar.gen_weights)


def in_edition(task: Task, edition: int) -> Task:
    return dataclasses.replace(task, edition=edition) if isinstance(task, GrammarTask) else task


def _is_on(record: RunRecord, names: Collection[str]) -> bool:
    """Whether it was trained, scored or measured on one of these tasks."""
    main = record.task[0] if record.task else record.rule.get("task")
    return any(name in names for name in (main, *record.other_tasks))
