"""An experiment: its plan, and its settings at both scales."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

from structgen.errors import InputError, unknown
from structgen.eval.stored.plan_records import Scale
from structgen.experiments.planning import paths
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.paths import Flat
from structgen.experiments.planning.values import as_text, changed, scale_of
from structgen.experiments.stored import ExperimentRecord

CONTROLS = ("none", "shuffled")
# What the smoke scale makes of each setting, in any experiment that has it.
_SMOKE = {
    "seeds": (1, 2),
    **{
        f"{recipe}.{name}": value
        for recipe in ("pretrain", "finetune", "structure", "language", "masked")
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
    **{f"{recipe}.Packing.held_out_chunks": 8 for recipe in ("structure", "language", "masked")},
    "structure.Packing.held_out_share": 0.05,
    "language.checkpoint_every": 10,
    "glue.Classification.epochs": 1,
    "glue.Classification.length": 32,
    "glue.Classification.batch_size": 8,
}
# Where data lies, and how work is laid out and stored.
_WITHOUT_BEARING = {"data", "downstream", "checkpoints", "format", "keep_checkpoints", "Layout"}
_WITHOUT_BEARING |= {"measure", "measure_limit"}  # These add to a run's own scores.
# These choose among cells and runs, and change none.
_AXES = {"seeds", "pretraining_seeds", "tasks", "controls", "layers", "objectives", "copies"}
_AXES |= {"filters", "languages", "suites", paths.NGRAM, paths.SHARED_CORPORA}


@dataclasses.dataclass(frozen=True)
class Experiment:
    name: str
    plan: Callable[[Draft], None]
    defaults: Flat
    smoke: Flat = dataclasses.field(default_factory=dict)
    layout: str = "general"
    is_full_size: bool = True  # Whether its defaults are the papers' settings.
    is_built_in: bool = True
    is_shared: bool = False  # Whether its corpora share a vocabulary even if none varies.
    own_keys: frozenset[str] = frozenset()  # The settings that a user's file names.
    # The gin file that fine-tuning starts from, if not each family's own.
    task_recipe: str | None = "finetune"

    def replaced(self, earlier: ExperimentRecord | None) -> list[str]:
        """The file's own settings that the smoke scale overrules in the folder of `earlier`.

        A record without such a list is of a plan that overruled them all, and its runs stay valid.
        """
        if earlier is None or earlier.scale != "smoke":
            return []
        if earlier.replaced is not None:
            return earlier.replaced
        return sorted(paths.named_by(self.own_keys, self.defaults) & _SMOKE.keys())

    def configure(
        self, changes: Mapping[str, Any], replaced: Collection[str]
    ) -> tuple[Flat, list[str]]:
        """The defaults at the scale that `changes` ask for, then `changes`; and notes on that."""
        values, scale = {"scale": "full", **self.defaults}, scale_of(changes)
        of_the_file = paths.named_by(self.own_keys, values)
        if scale == "smoke":
            known = values | paths.gin_settings(values)
            common = {key: value for key, value in _SMOKE.items() if key in known}
            for key in (of_the_file & common.keys()).difference(replaced):
                common[key] = _cut_short(values[key], common[key])
            values = changed(values, common | self.smoke)
        values = changed(values, {**changes, "scale": scale})
        cuts = [
            f"{key} from {as_text(self.defaults[key])} to {as_text(values[key])}"
            for key in sorted(of_the_file - paths.named_by(changes, values))
            if key in self.defaults and values[key] != self.defaults[key]
        ]
        for control in values["controls"]:
            if control not in CONTROLS:
                raise unknown("control", control, CONTROLS)
        for key, value in values.items():
            # Corpora can be left out in this way, and whatever is empty by default.
            may_be_empty = key.endswith(("controls", ".words", ".measure"))
            if value == () and self.defaults.get(key) and not may_be_empty:
                raise InputError(f"{key} is empty, so there would be nothing to run. Name some.")
        return values, [f"The smoke scale changes the file's {'; '.join(cuts)}."] if cuts else []

    def scale(self, values: Flat, *, has_full_data: bool) -> Scale:
        """What the results are marked as."""
        defaults: Flat = {"scale": "full", paths.IS_SHARED: self.is_shared}
        defaults |= paths.gin_settings(values, self.task_recipe)
        defaults |= self.defaults
        departures = {key for key, value in values.items() if value != defaults.get(key)} - _AXES
        # The correlations of `architectures` depend on which models there are.
        is_part = set(values.get("architectures", ())) <= set(defaults.get("architectures", ()))
        if is_part and self.layout != "architectures":
            departures.discard("architectures")
        if values["scale"] == "smoke":
            return "smoke"
        untouched = all(_WITHOUT_BEARING & set(key.split(".")) for key in departures)
        return "full" if self.is_full_size and has_full_data and untouched else "custom"


def _cut_short(value: Any, smoke: Any) -> Any:
    """A file's own setting at smoke scale. A rate or a share costs no time, so it stays."""
    if isinstance(smoke, tuple):
        return value[: len(smoke)]
    if value is None or (isinstance(value, int) and isinstance(smoke, int) and value > smoke):
        return smoke
    return value


def pretraining(recipe: str = "pretrain") -> Flat:
    return paths.recipe_defaults(recipe) | {f"{recipe}.keep_checkpoints": 1}


def finetuning() -> Flat:
    return {
        "tasks": ("question", "passivization"),
        "data": "",  # A folder with the built-in tasks' splits; generated ones if empty.
        "seeds": (1, 2, 3, 4, 5),
        "controls": (),
        **paths.recipe_defaults("finetune"),
        "finetune.eval_limit": None,
        "finetune.mean_from_step": 0,
        "finetune.keep_checkpoints": 1,
    }


def t5_study() -> Flat:
    """The settings of Mueller and Linzen (2023)."""
    return {"pretraining_seeds": (42,), **pretraining(), **finetuning()}


def decoder_study() -> Flat:
    """The settings of Ju et al."""
    return pretraining("structure") | pretraining("language") | paths.recipe_defaults("glue")
