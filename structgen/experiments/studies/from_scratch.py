"""Models that are trained on a task alone: by depth, by objective, and by what the data holds."""

import dataclasses
import re
from typing import Any

from structgen.counts import parse_count
from structgen.errors import InputError, unknown
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.experiment import Experiment, finetuning
from structgen.experiments.planning.models import PlannedModel, untrained
from structgen.experiments.planning.paths import Flat, recipe_defaults
from structgen.experiments.planning.study import Study
from structgen.experiments.planning.values import LAST
from structgen.tasks.controls import COPY

_RECIPE = "grokking"
_DEPTHS, _TENSE_DEPTHS = (2, 6, 10), (2, 4, 6)  # Those whose tree scores were released.
# For each objective: its label, the setting that names its model, and its loss.
_OBJECTIVES = {
    "whole-sequence": ("whole sequence", "decoder", "all"),
    "target-only": ("target only", "decoder", "target"),
    "encoder-decoder": ("encoder-decoder", "encoder_decoder", "target"),
}
_SMOKE = {
    "tasks": ("question-do",),
    "finetune.mean_from_step": LAST,
    "finetune.Optimizer.warmup_steps": 0,
}
_SMOKE_SET = {"architectures": ("vanilla-smoke-nl1",), "finetune.train_size": 200}


def _murty() -> Flat:
    """The settings of their released code. A run's score is that of its last checkpoint."""
    changes = {"tasks": ("question-do", "tense"), "finetune.mean_from_step": LAST}
    return finetuning() | recipe_defaults("finetune", _RECIPE) | changes


def _ahuja() -> Flat:
    """The same, with tied embeddings and a rate that ends at 0. Only the end is published."""
    changes = {"Vanilla.tied_output": True, "finetune.Optimizer.decay_until": 300_000}
    return _murty() | changes | {"finetune.checkpoint_every": 30_000}


def grokking() -> Experiment:
    """Murty et al. (2023): the hierarchical rule and the tree score over training, by depth."""
    defaults = {
        "model": "vanilla-base",
        "layers": (),  # If empty, each task has the study's depths.
        **_murty(),
        "seeds": tuple(range(1, 11)),
        "finetune.measure": ("tree-projection", "preference"),
        "finetune.measure_limit": 1000,
    }
    smoke = _SMOKE | {"model": "vanilla-smoke", "layers": (1, 2)}
    return Experiment("grokking", _plan_depths, defaults, smoke, "grokking", task_recipe=_RECIPE)


def _plan_depths(draft: Draft) -> None:
    config = draft.config
    if any(re.fullmatch(r"\w+\.\w*layers", path) for path in draft.values):
        raise InputError("This experiment gives each model its depth. Set layers instead.")
    for task in config.tasks:
        published = _TENSE_DEPTHS if task == "tense" else _DEPTHS
        for depth in [parse_count(str(given)) for given in config.layers] or published:
            model = untrained(draft, f"{config.model}-nl{depth}")
            # With one name for all depths, the report draws them as one line.
            model = dataclasses.replace(
                model, labels={**model.labels, "architecture": config.model}
            )
            _train(draft, model, tasks=[task], labels={"layers": depth})


def objectives() -> Experiment:
    """Ahuja et al. (2024): does it matter that a model learns to predict its input too?"""
    models = {"decoder": "vanilla-base", "encoder_decoder": "t5-small"}
    defaults = {"objectives": tuple(_OBJECTIVES), **models, **_ahuja()}
    smoke = _SMOKE | {"decoder": "vanilla-smoke-nl1", "encoder_decoder": "t5-smoke-nl1"}
    name = "objectives"
    return Experiment(name, _plan_objectives, defaults, smoke, name, task_recipe=_RECIPE)


def _plan_objectives(draft: Draft) -> None:
    if "finetune.Examples.loss" in draft.settings:
        raise InputError("Each objective has its own loss. Set objectives instead.")
    for name in draft.config.objectives:
        if name not in _OBJECTIVES:
            raise unknown("objective", name, _OBJECTIVES)
        label, setting, loss = _OBJECTIVES[name]
        model = untrained(draft, draft.config[setting])
        family = model.architecture
        if not (family.is_causal if setting == "decoder" else family.is_encoder_decoder):
            raise InputError(f"{model.title} is no {setting.replace('_', '-')}. Change {setting}.")
        Study(draft).finetune([model], changes={"loss": loss}, labels={"objective": label})


def data_diversity() -> Experiment:
    """Qin et al. (2024): every question stays, and the copies are of one construction."""
    defaults = {
        "architectures": ("vanilla-base",),
        "copies": ("all", "centre-embedded", "right-branching"),
        **_ahuja(),
        "tasks": ("question-do",),
    }
    name = "data-diversity"
    return Experiment(name, _plan_copies, defaults, _SMOKE | _SMOKE_SET, name, task_recipe=_RECIPE)


def _plan_copies(draft: Draft) -> None:
    if "finetune.TrainingSet.only" in draft.settings:
        raise InputError("This experiment filters the copies itself. Set copies instead of only.")
    draft.note(
        "A filter thins the copies and leaves the transformations, so the conditions also differ"
        " in their share of copies."
    )
    for architecture in draft.config.architectures:
        for kind in draft.config.copies:
            changes = {"only": None if kind == "all" else f"{COPY}:{kind}"}
            _train(draft, untrained(draft, architecture), changes, labels={"copies": kind})


def evidence() -> Experiment:
    """How few disambiguating examples are enough?"""
    defaults = {
        "architectures": ("vanilla-base",),
        "vary.disambiguating": (0.0, 0.0001, 0.001, 0.01, 0.05),
        **_ahuja(),
        "tasks": ("question-do",),
    }
    smoke = _SMOKE | _SMOKE_SET | {"vary.disambiguating": (0.0, 0.01, 0.05)}
    return Experiment("evidence", _plan_shares, defaults, smoke, "evidence", task_recipe=_RECIPE)


def _plan_shares(draft: Draft) -> None:
    for architecture in draft.config.architectures:
        _train(draft, untrained(draft, architecture))


def _train(draft: Draft, model: PlannedModel, changes: Flat | None = None, **cell: Any) -> None:
    """An encoder-decoder cannot take the recipe's loss, so unless one is set, it has its own."""
    is_set = "finetune.Examples.loss" in draft.values
    loss = {} if model.architecture.is_causal or is_set else {"loss": "target"}
    Study(draft).finetune([model], changes=loss | (changes or {}), **cell)
