"""What a group of an experiment's settings, such as `finetune`, comes to for one run."""

import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any

from structgen.errors import InputError
from structgen.experiments import remedies
from structgen.experiments.planning import axes, paths, values
from structgen.experiments.planning.axes import Labels
from structgen.experiments.planning.draft import Draft
from structgen.experiments.planning.models import PlannedModel
from structgen.experiments.planning.paths import Flat
from structgen.settings.bindings import FLAGS, Settings, read_settings
from structgen.settings.schema import Training
from structgen.specs import Transfer

Changes = Mapping[str, Any] | None  # Settings for some stages alone, without their group's name.


@dataclasses.dataclass(frozen=True)
class Recipe:
    group: str
    settings: Settings
    labels: Labels  # Those of its varied settings.
    is_keeping_asked: bool  # Whether the user has set `keep_checkpoints`.
    # The group's settings that are not gin's.
    keep_checkpoints: int | None = None
    measure: tuple[str, ...] = ()
    measure_limit: int | None = None
    transfer: Transfer | None = None
    switch_step: int | None = None
    rates: tuple[float, ...] | None = None
    eval_limit: int | None = None
    mean_from_step: int = 0
    columns: str | None = None

    def __post_init__(self) -> None:
        if self.eval_limit == 0:
            raise InputError("There would be nothing to score. Raise finetune.eval_limit.")
        if self.mean_from_step and self.mean_from_step > self.settings[Training].steps:
            raise InputError("finetune.mean_from_step is past finetune.steps. Lower it.")
        if self.keep_checkpoints == 0 and self.group != "finetune":
            raise InputError(
                f"Later stages start from the checkpoint. Raise {self.group}.keep_checkpoints."
            )


def read_recipe(
    draft: Draft, group: str, model: PlannedModel, changes: Changes, takes: Collection[str] = ()
) -> Recipe:
    """`takes` may hold `switch_step` and `rates`, which only some runs have a use for."""
    file, in_cell = _file_and_values(draft, group, model)
    idle = {"switch_step", "rates"}.difference(takes)
    if model.blank is None:
        idle.add("transfer")
    options = group_values(draft, group, in_cell, changes, idle)
    if "rates" in options:
        options["rates"] = _rates(group, options["rates"])
    flags = {name: options.pop(name) for name in FLAGS if name in options}
    bindings = {name: options.pop(name) for name in list(options) if "." in name}
    try:
        settings = read_settings(file, flags, changes=bindings)
    except InputError as error:
        raise in_group(error, group) from None
    if options.get("mean_from_step") == values.LAST:
        options["mean_from_step"] = settings[Training].steps
    labels = varied_labels(draft, group, settings, options)
    is_asked = f"{group}.keep_checkpoints" in draft.named or "keep_checkpoints" in (changes or ())
    return Recipe(group, settings, labels, is_asked, **options)


def group_values(
    draft: Draft, group: str, in_cell: Flat, changes: Changes, idle: Collection[str] = ()
) -> Flat:
    """The settings of `group` by their names in it, with the plan's `changes` and none `idle`."""
    if f"{group}.learning_rate" not in in_cell:
        raise InputError(f"The setting {group} hides the group of that name. Rename it.")
    planned = {f"{group}.{name}": value for name, value in (changes or {}).items()}
    fixed = paths.named_by(planned, in_cell)
    for axis in draft.cell.axes_in(group).values():
        if axis.path in fixed:
            name = axis.path.rpartition(".")[2]
            raise InputError(f"The plan sets {name} itself, so it cannot vary. Drop {axis.key}.")
    if planned:
        in_cell = values.changed(in_cell, planned)
    options = {name: v for name, v in paths.within(in_cell, group).items() if name not in idle}
    draft.in_use |= {f"{group}.{name}" for name in options} - fixed
    has_dropout = "dropout" in in_cell and "Training.dropout" in paths.gin_defaults(group)
    for_all_groups = {"Training.dropout": in_cell["dropout"]} if has_dropout else {}
    return for_all_groups | options


def varied_labels(draft: Draft, group: str, settings: Settings, options: Flat) -> Labels:
    read = options | paths.flatten(settings.as_dict())
    read |= {short: read[name] for name, short in paths.SHORT_NAMES.items() if name in read}
    varied = {name: axis for name, axis in draft.cell.axes_in(group).items() if name in read}
    return axes.labels(varied, read)


def _rates(group: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, re.split("[:,]", text)))
    except ValueError:
        raise InputError(
            f"{group}.rates takes numbers with colons, as in 3:1; not {text!r}."
        ) from None


def in_group(error: InputError, group: str) -> InputError:
    return InputError(f"{group}: {remedies.for_experiment(str(error), group)}")


def _file_and_values(draft: Draft, group: str, model: PlannedModel) -> tuple[str, Flat]:
    """A family may have a gin file of its own. It holds unless the experiment has one."""
    if group == "finetune" and (chosen := draft.experiment.task_recipe):
        return chosen, draft.values
    if (file := model.architecture.recipe_file(group)) == group or draft.is_smoke:
        return file, draft.values
    where = "on a task " if group == "finetune" else ""
    draft.note(
        f"Models of the family {model.architecture.family} are trained {where}with the"
        f" settings of {file}.gin, except those that the experiment sets itself."
    )
    changed = paths.recipe_defaults(group, file).items() - paths.recipe_defaults(group).items()
    return file, draft.values | {path: v for path, v in changed if path not in draft.named}
