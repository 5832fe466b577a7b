"""From an experiment and changes to its settings, to its stages."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from structgen.errors import InputError
from structgen.eval.stored.plan_records import PlannedStage
from structgen.experiments import costs
from structgen.experiments.plan import Plan, Stage, with_needs
from structgen.experiments.planning import (
    audit,
    axes,
    baselines,
    conditions,
    held_out,
    paths,
    unused,
    vocabularies,
)
from structgen.experiments.planning.axes import Axis
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.experiment import Experiment
from structgen.experiments.planning.inputs import Inputs
from structgen.experiments.planning.paths import IS_SHARED, SHARED_CORPORA, Flat
from structgen.experiments.stored import ExperimentRecord
from structgen.settings import limits

logger = logging.getLogger(__name__)

_LISTS = ("architectures", "pretraining_seeds", "tasks", "seeds")
_SEED_LABELS = ("seed", "pretraining_seed")
_FEW_SEEDS = 10
_KEPT = "finetune.keep_checkpoints"
_LARGE_GRID = 100  # Fine-tuning runs.


def expand(
    experiment: Experiment,
    changes: Mapping[str, Any],
    inputs: Inputs,
    is_done: Callable[[Stage], bool],
) -> Plan:
    replaced = experiment.replaced(inputs.earlier.record)
    values, notes = experiment.configure(changes, replaced)
    varied, keys = axes.read_axes(values), experiment.own_keys | changes.keys()
    named = paths.named_by(keys, {"scale": "", **experiment.defaults})
    _check_axes(varied, values, paths.named_by(changes, values))
    values = _vocabulary_defaults(experiment, varied, inputs.earlier.record) | values
    draft = Draft(experiment, values, named, inputs)
    _check_seeds(draft, varied)
    _plan_cells(draft, varied)
    if shared_edits := conditions.shared_edits(draft):
        # Only the whole plan tells which corpora are edited. Their other runs are then baselines.
        draft = Draft(experiment, values, named, inputs)
        draft.shared_edits = shared_edits
        _plan_cells(draft, varied)
    draft.notes[:0] = notes
    vocabularies.finish(draft, draft.runs)
    baselines.add(draft)
    runs = vocabularies.without_twins(draft.runs)
    unused.refuse(draft, runs, varied, changes)
    stages = _finish(draft, runs)
    scale = experiment.scale(draft.settings, has_full_data=inputs.are_full_size)
    tuned = [run for run in runs if run.kind == "finetune"]
    if values.get(_KEPT) == 1 and _keep_no_weights(tuned, draft, is_done):
        draft.settings[_KEPT] = 0
        for run in tuned:
            run.revise(dataclasses.replace(run.training, keep_checkpoints=0))
    for contrast in draft.contrasts:
        contrast.check(stage.labels for stage in stages)
    record = ExperimentRecord(
        experiment=experiment.name,
        settings=paths.as_config(draft.settings).to_dict(),
        corpora=list(inputs.corpora),
        scale=scale,
        notes=draft.notes,
        replaced=replaced,
        unused_settings=unused.defaults(draft, runs),
        layout=experiment.layout,
        contrasts=draft.contrasts,
        stages=list(map(_described, stages)),
    )
    return Plan(record, stages)


def _described(stage: Stage) -> PlannedStage:
    return PlannedStage(
        kind=stage.kind,
        name=stage.name,
        needs=[need.name for need in stage.needs],
        labels=dict(stage.labels),
        corpora=list(stage.lineage.corpora),
        control=stage.lineage.control,
        condition=stage.lineage.condition,
        missing=" ".join(stage.missing) or None,
        undersized=[each.shortfall for each in with_needs([stage]) if each.shortfall],
        flops=costs.flops(stage),
        fingerprint=None if stage.missing else stage.fingerprint,
    )


def settled_by(record: ExperimentRecord) -> Flat:
    """The changes under which a new folder plans as the one with this experiment.json does."""
    settings = paths.flatten(record.settings)
    settled = {IS_SHARED: False} | {
        k: settings[k] for k in (IS_SHARED, SHARED_CORPORA) if k in settings
    }
    if record.experiment == "quickstart":  # It once always pre-trained.
        settled["pretrained"] = settings.get("pretrained", True)
    return settled


def _vocabulary_defaults(
    experiment: Experiment, varied: Sequence[Axis], earlier: ExperimentRecord | None
) -> Flat:
    """A folder keeps to its vocabularies, and a study to the paper's unless a corpus varies."""
    if earlier:
        settled = settled_by(earlier)
        return {path: settled[path] for path in (IS_SHARED, SHARED_CORPORA) if settled.get(path)}
    varies_text = any(paths.is_of_a_corpus(axis.path) for axis in varied)
    return {IS_SHARED: True} if varies_text or experiment.is_shared else {}


def _plan_cells(draft: Draft, varied: Sequence[Axis]) -> None:
    for cell in axes.cells(varied):
        draft.enter(cell)
        draft.experiment.plan(draft)


def _finish(draft: Draft, runs: Sequence[Stage]) -> list[Stage]:
    """The runs, and the data that they need."""
    for leak in held_out.leaks(runs, draft.inputs):
        logger.warning(leak)
        draft.note(leak)
    audit.guard(runs)
    needed = set(with_needs(runs))
    stages = [stage for stage in with_needs(draft.stages.values()) if stage in needed]
    for name, words, expected in filter(None, (stage.shortfall for stage in stages)):
        logger.warning(f"{name} has {words:,} words, far fewer than the paper's {expected:,}.")
    return stages


def _check_axes(varied: Sequence[Axis], values: Flat, named: Collection[str]) -> None:
    """`named` holds the settings that the command names."""
    for axis in varied:
        if axis.path in named and f"{paths.VARY}.{axis.path}" not in named:
            name = axis.key.removeprefix(f"{paths.VARY}.")
            raise InputError(f"This experiment varies {name}. Set {axis.key} instead.")
    # Planning stages up to their limit, only to refuse the next, can take a minute.
    counts = {name: len(values[name]) for name in _LISTS if isinstance(values.get(name), tuple)}
    counts |= {axis.key: len(axis.values) for axis in varied}
    limits.STAGES.check(" * ".join(counts), math.prod(filter(None, counts.values())))


def _keep_no_weights(runs: Sequence[Stage], draft: Draft, is_done: Callable[[Stage], bool]) -> bool:
    """Whether fine-tuning departs from its default, which is to keep each run's last weights."""
    if any(run.must_keep_checkpoints for run in runs):
        return False
    if draft.experiment.is_built_in and len(runs) >= _LARGE_GRID:
        logger.info(
            f"The {len(runs):,} fine-tuning runs keep their scores and outputs, but no weights, to"
            f" save disk. For those too, add --set {_KEPT}=1."
        )
        return True
    # The record of runs that ended without their weights stays true.
    earlier = draft.inputs.earlier.record
    had_none = earlier is not None and paths.flatten(earlier.settings).get(_KEPT) == 0
    return had_none and all(map(is_done, runs))


def _check_seeds(whole: Draft, varied: Sequence[Axis]) -> None:
    """Counts the stages that many seeds make, from a plan with the first alone."""
    values = whole.settings
    seeds = {label: values[f"{label}s"] for label in _SEED_LABELS if values.get(f"{label}s")}
    if math.prod(map(len, seeds.values())) <= _FEW_SEEDS:
        return
    first = {f"{label}s": given[:1] for label, given in seeds.items()}
    draft = Draft(whole.experiment, values | first, whole.named, whole.inputs)
    with contextlib.suppress(InputError):  # The whole plan shows any real mistake.
        _plan_cells(draft, varied)
    copies = (
        math.prod(len(seeds[label]) for label in seeds.keys() & stage.labels.keys())
        for stage in draft.stages.values()
    )
    limits.STAGES.check("An experiment", sum(copies) or 1)
