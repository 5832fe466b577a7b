"""From an experiment's name, settings and data to its stages."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.experiments import catalogue, costs, revision
from structgen.experiments.draft import Defaults, Draft
from structgen.experiments.inputs import Inputs
from structgen.experiments.ledger import Ledger
from structgen.experiments.plan import Earlier, Stage
from structgen.experiments.settings import as_config, flatten, scale_of, unused, varied
from structgen.experiments.study import Experiment
from structgen.settings import limits

logger = logging.getLogger(__name__)

_AXES = ("architectures", "pretraining_seeds", "tasks", "seeds")
_SEED_LABELS = ("seed", "pretraining_seed")
_FEW_SEEDS = 10
_KEPT = "finetune.keep_checkpoints"
_LARGE_GRID = 100  # Fine-tuning runs.


def plan(
    name: files.PathLike,
    corpora: Mapping[str, files.PathLike],
    changes: Mapping[str, Any],
    out: files.PathLike | None = None,
    *,
    use_network: bool = False,
) -> tuple[dict[str, Any], list[Stage]]:
    """What `experiment.json` will hold, and the stages, each after those that it needs."""
    experiment = catalogue.find(name)
    ledger = open_ledger(out, experiment.name, scale_of(changes))
    earlier = ledger.earlier()
    implied = experiment.implied(corpora, dict(changes), earlier)
    experiment = dataclasses.replace(experiment, defaults=experiment.defaults | implied)
    replaced = experiment.replaced(earlier.record)
    values, notes = experiment.configure(changes, replaced)
    _check_grid(values)
    paths = {key: str(path) for key, path in corpora.items()}
    inputs = Inputs(paths, earlier, use_network=use_network)
    defaults = experiment.departed_from(changes)
    _check_seeds(experiment, values, inputs, defaults)
    draft = Draft(as_config(values), inputs, defaults, notes)
    try:
        experiment.plan(draft)
    except InputError as error:
        raise InputError(f"{error}{revision.copies_of_lost_files(ledger)}") from error.__cause__
    stages = draft.finish()
    tuned = [stage for stage in stages if stage.kind == "finetune"]
    if values.get(_KEPT) == 1 and _keep_no_weights(tuned, experiment, ledger, earlier):
        draft.config.finetune.keep_checkpoints = 0
        for run in tuned:
            run.arguments["keep_checkpoints"] = 0
    for key in unused(experiment.own_keys | changes.keys(), values, draft.recipes):
        used = ", ".join(sorted(draft.recipes)) or "none"
        logger.warning(f"{key} has no effect. The groups of settings in use are: {used}.")
    record = {
        "experiment": experiment.name,
        "settings": draft.config.to_dict(),
        "corpora": list(corpora),
        "scale": experiment.scale(values, has_full_data=inputs.are_full_size),
        "notes": draft.notes,
        "replaced": replaced,
        "layout": experiment.layout,
        "stages": list(map(_described, stages)),
    }
    return record, stages


def _keep_no_weights(
    runs: Sequence[Stage], experiment: Experiment, ledger: Ledger, earlier: Earlier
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
    return had_none and all(map(ledger.is_done, runs))


def _described(stage: Stage) -> dict[str, Any]:
    fingerprint = None if stage.missing else stage.fingerprint
    return stage.describe() | {"flops": costs.flops(stage), "fingerprint": fingerprint}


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


def open_ledger(out: files.PathLike | None, experiment: str, scale: str) -> Ledger:
    suffix = "-smoke" if scale == "smoke" else ""
    return Ledger(f"runs/{experiment}{suffix}" if out is None else out)
