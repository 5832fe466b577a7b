"""From an experiment and changes to its settings, to its stages."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from structgen.errors import InputError
from structgen.experiments.draft import Defaults, Draft
from structgen.experiments.inputs import Inputs
from structgen.experiments.plan import Earlier, Stage
from structgen.experiments.settings import as_config, flatten, unused, varied
from structgen.experiments.study import Experiment
from structgen.settings import limits

logger = logging.getLogger(__name__)

_AXES = ("architectures", "pretraining_seeds", "tasks", "seeds")
_SEED_LABELS = ("seed", "pretraining_seed")
_FEW_SEEDS = 10
_KEPT = "finetune.keep_checkpoints"
_LARGE_GRID = 100  # Fine-tuning runs.


class Grid(NamedTuple):
    stages: list[Stage]  # Each after those that it needs.
    settings: dict[str, Any]  # As they were resolved, in their groups.
    scale: str
    notes: list[str]
    replaced: list[str]  # As `Experiment.replaced` gives them.


def expand(
    experiment: Experiment,
    changes: Mapping[str, Any],
    inputs: Inputs,
    is_done: Callable[[Stage], bool],
) -> Grid:
    earlier = inputs.earlier
    implied = experiment.implied(inputs.corpora, dict(changes), earlier)
    experiment = dataclasses.replace(experiment, defaults=experiment.defaults | implied)
    replaced = experiment.replaced(earlier.record)
    values, notes = experiment.configure(changes, replaced)
    _check_grid(values)
    defaults = experiment.departed_from(changes)
    _check_seeds(experiment, values, inputs, defaults)
    draft = Draft(as_config(values), inputs, defaults, notes)
    experiment.plan(draft)
    stages = draft.finish()
    tuned = [stage for stage in stages if stage.kind == "finetune"]
    if values.get(_KEPT) == 1 and _keep_no_weights(tuned, experiment, is_done, earlier):
        draft.config.finetune.keep_checkpoints = 0
        for run in tuned:
            run.arguments["keep_checkpoints"] = 0
    for key in unused(experiment.own_keys | changes.keys(), values, draft.recipes):
        used = ", ".join(sorted(draft.recipes)) or "none"
        logger.warning(f"{key} has no effect. The groups of settings in use are: {used}.")
    scale = experiment.scale(values, has_full_data=inputs.are_full_size)
    return Grid(stages, draft.config.to_dict(), scale, draft.notes, replaced)


def settled_by(record: Mapping[str, Any]) -> dict[str, Any]:
    """The changes under which a new folder plans as the one with this experiment.json does."""
    settings = flatten(record.get("settings", {}))
    if record.get("experiment") == "quickstart":
        return {"pretrained": settings.get("pretrained", True)}
    return {}


def _keep_no_weights(
    runs: Sequence[Stage],
    experiment: Experiment,
    is_done: Callable[[Stage], bool],
    earlier: Earlier,
) -> bool:
    """Whether fine-tuning departs from its default, which is to keep each run's last weights."""
    if any(run.must_keep_checkpoints for run in runs):
        return False
    if experiment.is_built_in and len(runs) >= _LARGE_GRID:
        logger.info(
            f"The {len(runs):,} fine-tuning runs keep their scores and outputs, but no weights, to"
            f" save disk. For those too, add --set {_KEPT}=1."
        )
        return True
    # The record of runs that ended without their weights stays true.
    had_none = flatten(earlier.record.get("settings", {})).get(_KEPT) == 0
    return had_none and all(map(is_done, runs))


def _check_grid(values: Mapping[str, Any]) -> None:
    """Planning stages up to their limit, only to refuse the next, can take a minute."""
    axes = {name: len(values[name]) for name in _AXES if isinstance(values.get(name), tuple)}
    axes |= {f"vary.{name}": len(own) for name, own in varied(dict(values)).items()}
    limits.STAGES.check(" * ".join(axes), math.prod(filter(None, axes.values())))


def _check_seeds(
    experiment: Experiment, values: Mapping[str, Any], inputs: Inputs, defaults: Defaults
) -> None:
    """Counts the stages that many seeds make, from a plan with the first alone."""
    seeds = {label: values[f"{label}s"] for label in _SEED_LABELS if values.get(f"{label}s")}
    if math.prod(map(len, seeds.values())) <= _FEW_SEEDS:
        return
    first = {f"{label}s": given[:1] for label, given in seeds.items()}
    draft = Draft(as_config({**values, **first}), inputs, defaults, ())
    with contextlib.suppress(InputError):  # The whole plan shows any real mistake.
        experiment.plan(draft)
    copies = (
        math.prod(len(seeds[label]) for label in seeds.keys() & stage.labels.keys())
        for stage in draft.stages.values()
    )
    limits.STAGES.check("An experiment", sum(copies) or 1)
