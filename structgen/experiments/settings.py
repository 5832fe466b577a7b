"""An experiment's settings: defaults from the gin files, changed by dotted keys."""

import ast
import functools
import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from structgen.counts import WITH_COMMAS, parse_count
from structgen.errors import InputError, unknown
from structgen.experiments import remedies
from structgen.families import FAMILIES
from structgen.settings import limits
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import TrainingSet, bindable

Flat = dict[str, Any]

SCALES = ("full", "smoke")
CONTROLS = ("none", "shuffled")
# Each is a file in t5x_configs/runs, and a group of settings in the experiments that use it.
RECIPES = ("pretrain", "finetune", "structure", "language", "glue")

_SHORT_NAMES = {
    "Training.steps": "steps",
    "Training.batch_size": "batch_size",
    "Training.checkpoint_every": "checkpoint_every",
    "Optimizer.learning_rate": "learning_rate",
}
# These go by the names of their flags too, as in finetune.loss.
_AS_FLAGS = {
    **{f"finetune.{name}": f"finetune.Examples.{name}" for name in ("loss", "whole_words")},
    **{f"finetune.{name}": f"finetune.TrainingSet.{name}" for name in bindable(TrainingSet)},
}
LAST = "last"  # As `mean_from_step`: the last checkpoint alone, however many steps there are.
VARY = "vary"  # The group of the fine-tuning settings that a grid crosses, each with its values.
# Like gin's settings, these are absent unless given, so that earlier experiments keep their record.
_MEASURING = {"measure": (), "measure_limit": None}
_COLUMNS = (
    "finetune.columns"  # Of the tasks that are read from files. It too is absent unless given.
)
_WORDS = {"none": None, "true": True, "false": False}
_OPTIONAL_COUNTS = ("keep_checkpoints", "eval_limit", "limit", "measure_limit")
_FLAGS = (*_SHORT_NAMES.values(), "seed", "epochs", "length", "dtype")


def recipe_defaults(recipe: str, file: str | None = None) -> Flat:
    """The settings of a recipe that have short names, at the values of its own or another file."""
    values = _gin_defaults(file or recipe)
    short = {name: values[key] for key, name in _SHORT_NAMES.items() if key in values}
    return {f"{recipe}.{name}": value for name, value in short.items()}


def scale_of(changes: Mapping[str, Any]) -> str:
    scale = str(changes.get("scale", "full")).strip().lower()
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    return scale


def changed(settings: Flat, changes: Mapping[str, Any]) -> Flat:
    """`settings` with `changes`, whose values may be text. Of two changes, the narrower wins."""
    result, gin = dict(settings), gin_settings(settings)
    # A gin setting for all stages begins with a capital, and goes first.
    for key, value in sorted(changes.items(), key=lambda change: change[0][:1].islower()):
        for target in _targets(key, settings, gin):
            if target.startswith(f"{VARY}."):
                result[target] = _literals(key, value)
            elif target in gin:
                result[target] = _literal(value)
            else:
                result[target] = _convert(target, value, (_optional(settings) | settings)[target])
    return result


def named_by(keys: Iterable[str], settings: Flat) -> set[str]:
    """The settings that changes under `keys` would reach."""
    gin = gin_settings(settings)
    return {target for key in keys for target in _targets(key, settings, gin)}


def target_of(key: str, settings: Flat) -> str:
    """The one name of the setting that `key` spells within a group."""
    return _targets(key, settings, gin_settings(settings))[0]


def columns(settings: Flat) -> str | None:
    return settings.get(_COLUMNS) or None


def varied(settings: Flat) -> dict[str, tuple[Any, ...]]:
    """The values of each setting that the grid crosses, by its name in the group `finetune`."""
    return {name: values for name, values in _within(settings, VARY).items() if values}


def gin_settings(settings: Flat, task_recipe: str | None = None) -> Flat:
    """The gin settings that have no short name, with their defaults."""
    recipes = [recipe for recipe in RECIPES if f"{recipe}.learning_rate" in settings]
    file_of = {"finetune": task_recipe}
    of_runs = {
        f"{recipe}.{key}": value
        for recipe in recipes
        for key, value in _gin_defaults(file_of.get(recipe) or recipe).items()
        if key not in (*_SHORT_NAMES, "Training.seed")
    }
    of_models = (f"{f.__name__}.{name}" for f in FAMILIES.values() for name in bindable(f))
    return of_runs | dict.fromkeys(of_models)


def read_stage(
    settings: Flat,
    recipe: str,
    changes: Mapping[str, Any],
    arguments: Mapping[str, Any],
    file: str,
) -> tuple[dict[str, Any], Settings]:
    """The keyword arguments of one stage, with `changes` to its group of settings, and its tree.

    The tree is what it runs with, and starts from the gin `file`. The argument `gin` tells readers
    how to get the same by hand.
    """
    if f"{recipe}.learning_rate" not in settings:
        raise InputError(f"The setting {recipe} hides the group of that name. Rename it.")
    if changes:
        settings = changed(settings, {f"{recipe}.{key}": value for key, value in changes.items()})
    shares = "dropout" in settings and "Training.dropout" in _gin_defaults(recipe)
    shared = {"Training.dropout": settings["dropout"]} if shares else {}
    group = shared | _within(settings, recipe)
    bound = {key: value for key, value in group.items() if "." in key}
    options = {key: value for key, value in group.items() if key not in (*bound, *_MEASURING)}
    options.pop("columns", None)  # A task brings its own, if it is read from files.
    if suites := group.get("measure"):
        options["measure"] = [{"suite": s, "limit": group.get("measure_limit")} for s in suites]
    options |= arguments
    bound = {key: v for key, v in bound.items() if key.partition(".")[2] not in arguments}
    if options.get("mean_from_step") == LAST:
        options["mean_from_step"] = options["steps"]
    flags = {name: options[name] for name in _FLAGS if name in options}
    try:
        tree = _read(file, json.dumps([flags, bound], default=repr))
    except InputError as error:
        raise InputError(f"{recipe}: {remedies.for_experiment(str(error), recipe)}") from None
    return options | {"gin": as_bindings(bound)}, tree


def unused(keys: Iterable[str], settings: Flat, recipes: set[str]) -> list[str]:
    """Those of `keys` that bear only on other kinds of stage than `recipes`."""
    gin, idle = gin_settings(settings), set(RECIPES) - recipes
    groups = {key: {t.partition(".")[0] for t in _targets(key, settings, gin)} for key in keys}
    return sorted(key for key in groups if "." in key and groups[key] <= idle)


def as_bindings(values: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {value!r}" for key, value in values.items()]


def of_family(config: ConfigDict, family: type) -> Flat:
    return flatten(config.get(family.__name__, {}), f"{family.__name__}.")


@functools.cache
def _read(recipe: str, given: str) -> Settings:
    """Once for the many stages that share their settings."""
    flags, changes = json.loads(given)
    return read_settings(recipe, flags=flags, changes=changes)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in tree.items():
        is_group = isinstance(value, Mapping | ConfigDict)
        flat |= flatten(value, f"{prefix}{key}.") if is_group else {prefix + key: value}
    return flat


def as_config(settings: Flat) -> ConfigDict:
    config = ConfigDict()
    for key, value in settings.items():
        *groups, name = key.split(".")
        node = config
        for group in groups:
            if group not in node:
                node[group] = ConfigDict()
            node = node[group]
        node[name] = value
    return config.lock()


@functools.cache
def _gin_defaults(recipe: str) -> Flat:
    return flatten(read_settings(recipe).as_dict())


def _optional(settings: Flat) -> Flat:
    groups = (name for name in RECIPES if f"{name}.checkpoint_every" in settings)
    measuring = {f"{group}.{name}": v for group in groups for name, v in _MEASURING.items()}
    return measuring | ({_COLUMNS: ""} if "finetune.steps" in settings else {})


def _within(settings: Flat, group: str) -> Flat:
    prefix = f"{group}."
    return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}


def _targets(key: str, settings: Flat, gin: Flat) -> list[str]:
    """The settings that `key` names: one, or a gin setting in every kind of stage that has it."""
    if key.endswith("Training.seed"):
        raise InputError(f"{key} would make all seeds alike. Set seeds or pretraining_seeds.")
    if key.startswith(f"{VARY}."):
        if "finetune.steps" not in settings:
            raise InputError(f"{key} varies fine-tuning, and this experiment has none. Drop it.")
        _targets(f"finetune{key.removeprefix(VARY)}", settings, gin)  # Only to check it.
        return [key]
    if _AS_FLAGS.get(key) in gin:
        return [_AS_FLAGS[key]]
    for long, short in _SHORT_NAMES.items():
        if key == long:
            return [name for recipe in RECIPES if (name := f"{recipe}.{short}") in settings]
        if key.endswith(f".{long}"):
            key = key.removesuffix(long) + short
    if key in settings or key in gin or key in _optional(settings):
        return [key]
    if everywhere := [name for recipe in RECIPES if (name := f"{recipe}.{key}") in gin]:
        return everywhere
    if key.islower():
        shown = [name for name in settings | _optional(settings) if name not in gin]
        shown += [name for name, long in _AS_FLAGS.items() if long in gin]
        endings = [name for name in gin if name.endswith(f".{key.rpartition('.')[2]}")]
        raise unknown("setting", key, shown + endings)
    group = key.partition(".")[0]
    names = [f"{group}.{name}" for name in _within(gin, group)] if group in RECIPES else None
    everywhere = [name.partition(".")[2] if name[0].islower() else name for name in gin]
    raise unknown("setting", key, names or {*everywhere, *_SHORT_NAMES})


def _literal(value: Any) -> Any:
    """A gin value, in which text needs no quotes."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return _WORDS.get(value.lower(), value)


def _literals(key: str, value: Any) -> tuple[Any, ...]:
    _refuse_thousands(key, str(value))
    items = (item.strip() if isinstance(item, str) else item for item in split_values(key, value))
    return tuple(_literal(item) for item in items if item != "")


def _convert(key: str, value: Any, default: Any) -> Any:
    """A value like `default`, from Python or from the command line, where all is text."""
    items = split_values(key, value)
    if key == _COLUMNS:
        return ",".join(map(str, items))
    if key.endswith(("words", "vocab_sizes")) and isinstance(default, tuple):
        _refuse_thousands(key, str(value))
    try:
        if key.rpartition(".")[2] in _OPTIONAL_COUNTS:
            return None if str(value).lower() in ("all", "none") else _scalar(value, int)
        if key.endswith(".mean_from_step"):
            return LAST if str(value).lower() == LAST else _scalar(value, int)
        if not isinstance(default, tuple):
            return _literal(value) if default is None else _scalar(value, type(default))
        kind = int if key.endswith("seeds") else type(default[0]) if default else str
        return tuple(dict.fromkeys(_scalar(item, kind) for item in items if str(item).strip()))
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{key} takes a value like its default, {as_text(default)!r}; not {value!r}."
        ) from None


def split_values(key: str, value: Any) -> Sequence[Any]:
    """The values of a setting, of which a range may have too many to list."""
    items = value if isinstance(value, list | tuple | range) else str(value).split(",")
    if items[(most := limits.STAGES.most) :]:
        raise InputError(f"{key} has more values than the {most:,} stages allowed. Split the grid.")
    return items


def _refuse_thousands(key: str, text: str) -> None:
    if any(WITH_COMMAS.fullmatch(",".join(pair)) for pair in itertools.pairwise(text.split(","))):
        raise InputError(
            f"{key}={text}: a comma could part two sizes or mark thousands. Write counts like 32768"
            " or 10k, and put a space after a comma that parts two."
        )


def _scalar(value: Any, kind: type) -> Any:
    text = str(value).strip()
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    if kind is int and text != "0":
        return parse_count(text)
    # A shell does not expand ~ after KEY=.
    return os.path.expanduser(text) if kind is str else kind(text)


def as_text(value: object) -> str:
    """A value as --set takes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return "all" if value is None else str(value)
