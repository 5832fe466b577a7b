"""An experiment: its settings at both scales, and the function that plans its stages."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from structgen.errors import InputError, unknown
from structgen.experiments import settings
from structgen.experiments.draft import Draft
from structgen.experiments.settings import CONTROLS, SCALES, Flat

# What the smoke scale makes of each setting, in any experiment that has it.
_SMOKE = {
    "seeds": (1, 2),
    **{
        f"{recipe}.{name}": value
        for recipe in ("pretrain", "finetune", "structure", "language")
        for name, value in {"steps": 20, "batch_size": 8, "checkpoint_every": 20}.items()
    },
    "pretrain.Packing.held_out_chunks": 8,
    "pretrain.SpanCorruption.input_length": 32,
    "finetune.checkpoint_every": 10,
    "finetune.learning_rate": 0.01,
    "finetune.eval_limit": 16,
    "finetune.mean_from_step": 0,
    "finetune.Decoding.batch_size": 16,
    **{f"{recipe}.CausalModeling.length": 32 for recipe in ("structure", "language")},
    **{f"{recipe}.Packing.held_out_chunks": 8 for recipe in ("structure", "language")},
    "structure.Packing.held_out_share": 0.05,
    "language.checkpoint_every": 10,
    "glue.Classification.epochs": 1,
    "glue.Classification.length": 32,
    "glue.Classification.batch_size": 8,
}
# Where data lies, and how work is laid out and stored.
_WITHOUT_BEARING = {"data", "downstream", "checkpoints", "format", "keep_checkpoints", "Layout"}
# These choose among cells and runs, and change none.
_AXES = {"seeds", "pretraining_seeds", "tasks", "controls"}


@dataclasses.dataclass(frozen=True)
class Experiment:
    name: str
    plan: Callable[[Draft], None]
    defaults: Flat
    smoke: Flat = dataclasses.field(default_factory=dict)
    layout: str = "general"
    is_full_size: bool = True  # Whether its defaults are the papers' settings.
    own_keys: frozenset[str] = frozenset()  # The settings that a user's file names.

    def configure(self, changes: Mapping[str, Any]) -> Flat:
        """The defaults at the scale that `changes` ask for, and then `changes`."""
        values = {"scale": "full", **self.defaults}
        scale = str(changes.get("scale", "full")).strip().lower()
        if scale not in SCALES:
            raise unknown("scale", scale, SCALES)
        if scale == "smoke":
            known = values | settings.gin_settings(values)
            common = {key: value for key, value in _SMOKE.items() if key in known}
            values = settings.changed(values, common | self.smoke)
        values = settings.changed(values, {**changes, "scale": scale})
        for control in values["controls"]:
            if control not in CONTROLS:
                raise unknown("control", control, CONTROLS)
        for key, value in values.items():
            # Corpora can be left out in this way, and whatever is empty by default.
            if value == () and self.defaults[key] and not key.endswith(("controls", ".words")):
                raise InputError(f"{key} is empty, so there would be nothing to run. Name some.")
        return values

    def scale(self, values: Flat, *, has_full_data: bool) -> str:
        """What the results are marked as: full, smoke or custom."""
        defaults = {"scale": "full"} | settings.gin_settings(values) | self.defaults
        changed = {key for key, value in values.items() if value != defaults[key]} - _AXES
        # The correlations of `architectures` depend on which models there are.
        is_part = set(values.get("architectures", ())) <= set(defaults.get("architectures", ()))
        if is_part and self.layout != "architectures":
            changed.discard("architectures")
        if values["scale"] == "smoke":
            return "smoke"
        untouched = all(_WITHOUT_BEARING & set(key.split(".")) for key in changed)
        return "full" if self.is_full_size and has_full_data and untouched else "custom"


def pretraining(recipe: str = "pretrain") -> Flat:
    return settings.recipe_defaults(recipe) | {f"{recipe}.keep_checkpoints": 1}


def finetuning() -> Flat:
    """Fine-tuning keeps no checkpoint, because each is scored as soon as it is made."""
    return {
        "tasks": ("question", "passivization"),
        "data": "",  # A folder with the built-in tasks' splits; generated ones if empty.
        "seeds": (1, 2, 3, 4, 5),
        "controls": (),
        **settings.recipe_defaults("finetune"),
        "finetune.eval_limit": None,
        "finetune.mean_from_step": 0,
        "finetune.keep_checkpoints": 0,
    }


def t5_study() -> Flat:
    """The settings of Mueller and Linzen (2023)."""
    return {"pretraining_seeds": (42,), **pretraining(), **finetuning()}


def decoder_study() -> Flat:
    """The settings of Ju et al."""
    return pretraining("structure") | pretraining("language") | settings.recipe_defaults("glue")
