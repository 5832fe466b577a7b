"""What a task's splits must pass before their scores mean what they seem to."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from structgen import files
from structgen.eval.tasks import training_sets
from structgen.eval.tasks.exposure import Exposure
from structgen.records import RunRecord
from structgen.tasks import Example, Task
from structgen.tasks.controls import ADDED, GENERATED

if TYPE_CHECKING:  # A report audits too, and should not wait for JAX.
    from structgen.interop.provenance import Provenance

logger = logging.getLogger(__name__)

UNCHECKED = (
    "Whether the model was fine-tuned on these sentences could not be checked: its training data"
    " is gone, and it has no hashes of them."
)

Splits = Mapping[str, Sequence[Example]]


class Audit(NamedTuple):
    withheld: dict[str, list[str]]  # By split, the metrics that a wrong rule would pass.
    # By split, the sentences that were trained on. Under train, examples that give the rule away,
    # unless they were asked for.
    contaminated: dict[str, int]
    data_name: str | None  # What the examples are called, unless by the task's own title.
    caveats: Sequence[str] = ()

    def as_results(self) -> dict[str, Any]:
        results = {key: value for key, value in self._asdict().items() if key != "caveats"}
        return results | ({"caveats": list(self.caveats)} if self.caveats else {})


def audit(task: Task, scored: Splits, exposure: Exposure, data: object) -> Audit:
    """Of the `scored` splits, which come from the folder or file `data`, if from any."""
    counts = {name: exposure.count_sentences(scored[name]) for name in scored if name != "dev"}
    counts["train"] = sum(map(exposure.rule_shown, tags_of(scored)))
    stored = {} if data is None else scored  # Generated splits are sound by construction.
    withheld = {name: task.withheld(examples, name) for name, examples in stored.items()}
    is_as_titled = all(map(task.describes, stored.values()))
    return Audit(
        {name: metrics for name, metrics in withheld.items() if metrics},
        {name: count for name, count in counts.items() if count},
        None if is_as_titled else own_name(data, task.name),
        [UNCHECKED] if exposure.has_gap else [],
    )


def exposure_of(model: "Provenance", task: Task, scored: Splits | None = None) -> Exposure:
    """All that `model` was fine-tuned on or, with `scored`, all that could bear on those splits."""
    if (hashes := model.trained_sentences) is not None:
        exposure = _as_judged_by(task, Exposure(hashes), model.history, model.name)
    elif model.history:
        exposure = recovered(task, scored or {}, model.history, model.name)
    else:
        exposure = Exposure().with_gap()
    if exposure.has_gap:
        logger.warning(f"{model.name}: {UNCHECKED}")
    return exposure


def recovered(
    task: Task, scored: Splits, history: Sequence[RunRecord], near: files.PathLike
) -> Exposure:
    """For runs that kept no hashes, from their train files. `near` is the last run's folder."""
    exposure, first = Exposure(), history[0].origin
    if first.get("is_fine_tuned", "tags" in first):
        exposure = exposure.with_gap()
    models = [near, *(run.origin["name"] for run in history if "name" in run.origin)]
    for run in (run for run in history if run.kind == "finetune"):
        if training_sets.is_apart(run, scored):
            continue
        examples = training_sets.find(run, task, models)
        exposure = exposure.with_examples(examples, showing_rule(task, examples))
        has_begun = bool(run.environments)
        if has_begun and not training_sets.is_whole(run, examples):
            exposure = exposure.with_gap()
    return exposure


def showing_rule(task: Task, examples: Iterable[Example]) -> list[Example]:
    """The training examples that tell the rules apart, and were not asked for as such."""
    given = (example for example in examples if not example.place.startswith((GENERATED, ADDED)))
    return list(filter(task.rules_differ, given))


def tags_of(splits: Splits) -> set[str]:
    return {example.tag for examples in splits.values() for example in examples}


def _as_judged_by(
    task: Task, exposure: Exposure, history: Sequence[RunRecord], near: files.PathLike
) -> Exposure:
    """A grammar may know the linear rule where a folder that was trained on did not give it."""
    folders = (run for run in history if run.kind == "finetune" and run.data.get("own_task"))
    for run in folders if task.generates else ():
        if "grammar" not in run.data and not run.has_controls:
            shown = showing_rule(task, training_sets.stored_split(run, "train", near))
            exposure = exposure.with_examples((), [e for e in shown if not e.linear])
    return exposure


def own_name(data: object, suite: str) -> str:
    """What a user's folder or file is called, which is never what the `suite` itself is."""
    name = os.path.basename(os.path.abspath(str(data)))
    name = name.partition(".json")[0] or name
    return f"own {name}" if name.lower() == suite else name


def without(withheld: Sequence[str], scores: Mapping[str, Any]) -> dict[str, Any]:
    """For scores that were stored before a metric was known to be unsound."""
    return {metric: value for metric, value in scores.items() if metric not in withheld}
