"""The paths of an experiment's settings, and the keys by which a user may name them.

A path begins with its group: a kind of training such as `pretrain`, a family such as `T5`, or one
of the groups of options below. A setting that has no default is absent unless it is given.
"""

import dataclasses
import difflib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from structgen.conditions import EDITS
from structgen.edits import Edit
from structgen.errors import InputError, unknown
from structgen.families import FAMILIES
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Layout, bindable
from structgen.specs import CorpusSpec, StructuresSpec, SuiteSpec
from structgen.stages.evaluation import SUITES
from structgen.tasks import BUILT_IN

Flat = dict[str, Any]  # Values by path.

# Each is a file in t5x_configs/runs, and a group of settings in the experiments that use it.
RECIPES = ("pretrain", "finetune", "structure", "language", "masked", "glue")
VARY = "vary"  # The group of the settings that a grid crosses, each with its values.
ARCHITECTURE = "architecture"  # The dimensions of every model, whatever its family.
CORPUS, STRUCTURES, VOCABULARY, EVALUATE = "corpus", "structures", "vocabulary", "evaluate"
OPTION_GROUPS = (ARCHITECTURE, CORPUS, STRUCTURES, VOCABULARY, EVALUATE)
NGRAM = "ngram"  # The order of the n-gram models that stand beside a plan's networks.
IS_SHARED, SHARED_CORPORA = "shared_vocabulary", "vocabulary_corpora"

SHORT_NAMES = {
    "Training.steps": "steps",
    "Training.batch_size": "batch_size",
    "Training.checkpoint_every": "checkpoint_every",
    "Optimizer.learning_rate": "learning_rate",
}
# Other names that a user may well give these groups after `vary`.
_SYNONYMS = {"model": ARCHITECTURE, "vocab": VOCABULARY, "evaluation": EVALUATE}
_SEEDS = ("seed", *(f"{recipe}.seed" for recipe in RECIPES if recipe != "glue"))
# Everyday words for settings, which are too far from their names for letters to tell.
_EVERYDAY = {"lr": "learning_rate", "width": "model_dim", "depth": "layers", "size": "words"}
_NEAREST, _ALIKE = 5, 0.6


def _fields(spec: type, *without: str) -> dict[str, object]:
    return {f.name: f.type for f in dataclasses.fields(spec) if f.name not in without}


_EDIT_NUMBERS = {"share": float, "count": int, "window": int, "types": int, "tolerance": float}
EDIT_OPTIONS = {f"{EDITS}_{name}": name for name in _EDIT_NUMBERS}  # Each is a corpus's option.

# The type of each option. Ages are written with their unit, as in 18m.
_OPTIONS: dict[str, Mapping[str, object]] = {
    CORPUS: _fields(CorpusSpec, "source", "is_control", "part")
    | {"min_age": str, "max_age": str, EDITS: Edit}
    | {option: _EDIT_NUMBERS[name] for option, name in EDIT_OPTIONS.items()},
    STRUCTURES: _fields(StructuresSpec, "kind", "treebank", "text") | {"tokens": int},
    VOCABULARY: {"size": int, "kind": str},
    EVALUATE: _fields(SuiteSpec, "suite", "gin"),
}
_OF_A_RUN = {"measure": tuple[str, ...], "measure_limit": int | None, "transfer": str | None}
_OF_FINETUNING: dict[str, object] = {"columns": str}
_OF_PRETRAINING: dict[str, object] = {"switch_step": int, "rates": str}  # Rates as in 3:1.


def option_type(path: str, values: Flat) -> object | None:
    """That of a setting without a default, which is no gin setting. None for any other."""
    group, _, name = path.partition(".")
    if group in (CORPUS, EVALUATE):  # It may be for one corpus or suite, as in corpus.c4.words.
        return _OPTIONS[group].get(name.rpartition(".")[2])
    return _options(values).get(path)


def _options(values: Flat) -> dict[str, object]:
    types = {f"{group}.{n}": kind for group, of in _OPTIONS.items() for n, kind in of.items()}
    for group in (recipe for recipe in RECIPES if f"{recipe}.checkpoint_every" in values):
        further = _OF_FINETUNING if group == "finetune" else _OF_PRETRAINING
        types |= {f"{group}.{name}": kind for name, kind in (_OF_A_RUN | further).items()}
    return types | {NGRAM: int | None, IS_SHARED: bool, SHARED_CORPORA: tuple[str, ...]}


def recipe_defaults(recipe: str, file: str | None = None) -> Flat:
    """The settings of a recipe that have short names, at the values of its own or another file."""
    values = gin_defaults(file or recipe)
    return {f"{recipe}.{name}": values[key] for key, name in SHORT_NAMES.items() if key in values}


@functools.cache
def gin_defaults(file: str) -> Flat:
    return flatten(read_settings(file).as_dict())


def gin_settings(values: Flat, task_recipe: str | None = None) -> Flat:
    """The gin settings that have no short name, with their defaults."""
    recipes = [recipe for recipe in RECIPES if f"{recipe}.learning_rate" in values]
    file_of = {"finetune": task_recipe}
    of_runs = {
        f"{recipe}.{key}": value
        for recipe in recipes
        for key, value in gin_defaults(file_of.get(recipe) or recipe).items()
        if key not in (*SHORT_NAMES, "Training.seed")
    }
    of_models = (
        f"{group}.{name}"
        for family in FAMILIES.values()
        for group in (family.__name__, ARCHITECTURE)
        for name in (*bindable(family), "layers")
    )
    return of_runs | dict.fromkeys(of_models)


def named_by(keys: Iterable[str], values: Flat) -> set[str]:
    """The settings that changes under `keys` would reach. An axis is known by what it varies."""
    return {
        f"{VARY}.{varied_by(path, values)}" if path.startswith(f"{VARY}.") else path
        for key in keys
        for path in reached_by(key, values)
    }


def fixed_by(key: str, values: Flat) -> set[str]:
    """The settings that `key` gives a value or, under `vary`, several."""
    is_axis = key.startswith(f"{VARY}.")
    return {varied_by(key, values)} if is_axis else set(reached_by(key, values))


def reached_by(key: str, values: Flat) -> list[str]:
    """The settings that `key` names: one, or a gin setting in every kind of stage that has it."""
    if key.startswith(f"{VARY}."):
        varied_by(key, values)  # Only to check it.
        return [key]
    gin = gin_settings(values)
    if path := _path(key, values, gin):
        return [path]
    paths = (_path(f"{recipe}.{key}", values, gin) for recipe in RECIPES)
    if key[:1].isupper() and (everywhere := list(filter(None, paths))):
        return everywhere
    raise _unknown_setting(key, values, gin)


def varied_by(key: str, values: Flat) -> str:
    """The path of the setting that `vary.GROUP.NAME` names. `vary.NAME` is fine-tuning's."""
    spelled, gin = with_edit_options(key).removeprefix(f"{VARY}."), gin_settings(values)
    if spelled.endswith("Training.seed") or spelled in _SEEDS:
        raise InputError(f"{key}: seeds are no cells. Set seeds or pretraining_seeds.")
    for meaning in _meanings(spelled):
        if (path := _path(meaning, values, gin)) and _is_of_a_stage(path):
            return path
    raise _unknown_axis(key, values, gin)


def _meanings(spelled: str) -> Iterator[str]:
    """What may follow `vary.`, from the likeliest meaning on."""
    group, _, name = spelled.partition(".")
    yield f"finetune.{spelled}"
    yield f"{_SYNONYMS.get(group, group)}.{name}"
    # A run's model, vocabulary and corpus can be named as parts of it.
    part = name if group in RECIPES else spelled
    yield from (part, f"{ARCHITECTURE}.{part}", part.replace("vocab_", f"{VOCABULARY}."))
    if group.startswith(EDITS):
        yield f"{CORPUS}.{spelled}"
    elif group in (*SUITES, *BUILT_IN):
        yield f"{EVALUATE}.{spelled}"
    elif group in RECIPES:
        yield f"{CORPUS}.{name}"
    elif group not in OPTION_GROUPS and name in _OPTIONS[CORPUS]:  # The group is a corpus's name.
        yield f"{CORPUS}.{spelled}"


def _is_of_a_stage(path: str) -> bool:
    """The others are read by a plan, which alone knows what they bear on."""
    group, _, name = path.partition(".")
    is_known_group = group in (*RECIPES, *OPTION_GROUPS) or group[0].isupper()
    return bool(name) and (is_known_group or is_of_a_corpus(path))


def is_of_a_corpus(path: str) -> bool:
    """A study has a group for each of its corpora, as in `childes.words`."""
    group, _, name = path.partition(".")
    return group == CORPUS or (name == "words" and group not in OPTION_GROUPS)


def _path(key: str, values: Flat, gin: Flat) -> str | None:
    """That of the one setting which `key` spells."""
    if key.endswith("Training.seed"):
        raise InputError(f"{key} would make all seeds alike. Set seeds or pretraining_seeds.")
    group, _, name = (key := with_edit_options(key)).partition(".")
    if name in SHORT_NAMES:
        key = f"{group}.{SHORT_NAMES[name]}"
    if key in values or key in gin or option_type(key, values):
        return key
    return _without_sections(gin).get(key) if group in RECIPES else None


def with_edit_options(key: str) -> str:
    """`edits.count` is kept as `edits_count`, since `edits` is a setting, and so no group."""
    return key.replace(f".{EDITS}.", f".{EDITS}_")


def _without_sections(gin: Flat) -> dict[str, str]:
    """Gin settings under names such as finetune.loss, where those leave no doubt."""
    meanings: dict[str, list[str]] = {}
    for path in gin:
        group, section, *name = path.split(".")
        if name and section != Layout.__name__:  # Its `layers` is no depth.
            meanings.setdefault(f"{group}.{name[0]}", []).append(path)
    return {short: meant[0] for short, meant in meanings.items() if len(meant) == 1}


def _unknown_setting(key: str, values: Flat, gin: Flat) -> InputError:
    group, name = key.partition(".")[0], key.rpartition(".")[2]
    if key.islower():
        plain = [path for path in (*values, *_options(values)) if path not in gin]
        plain += [path for path in _without_sections(gin) if path.startswith(f"{group}.")]
        return unknown("setting", key, {*plain, *(p for p in gin if p.endswith(f".{name}"))})
    if group in RECIPES:
        return unknown("setting", key, [path for path in gin if path.startswith(f"{group}.")])
    ungrouped = {path.partition(".")[2] if path[0].islower() else path for path in gin}
    return unknown("setting", key, {*(path for path in ungrouped if "." in path), *SHORT_NAMES})


def _unknown_axis(key: str, values: Flat, gin: Flat) -> InputError:
    spelled = key.removeprefix(f"{VARY}.")
    if spelled in values:
        remedy = "Loop over its values in the plan, or vary a stage's setting, as vary.GROUP.NAME."
        if isinstance(values[spelled], tuple):
            remedy = f"It takes several values as it is: set {spelled} instead."
        return InputError(f"{key}: {spelled} is a setting of the plan, and of no stage. {remedy}")
    known = [*values, *_options(values), *_without_sections(gin), *gin]
    known = [path for path in known if _is_of_a_stage(path) and not path.startswith(f"{VARY}.")]
    if "finetune.steps" not in values and not spelled.startswith(tuple(_groups(known))):
        cause = f"{key} varies fine-tuning, and this experiment has none."
    else:
        cause = f"Unknown setting {key!r}."
    nearest = [f"{VARY}.{path}" for path in _nearest(spelled, known)]
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    others = f" Others near it: {', '.join(nearest[1:])}." if nearest[1:] else ""
    groups = ", ".join(_groups(known))
    return InputError(f"{cause}{hint}{others} Write vary.GROUP.NAME, with one of: {groups}.")


def _nearest(spelled: str, known: Sequence[str]) -> list[str]:
    """First the settings that have the name which is meant, in the groups that are most alike."""
    group, _, name = spelled.lower().rpartition(".")
    meant = _EVERYDAY.get(name, name)
    names = list(known)
    if not group:  # `architecture` stands for all the families.
        names = [path.removeprefix("finetune.") for path in known if path[0].islower()]

    def likeness(path: str) -> float:
        return difflib.SequenceMatcher(None, spelled.lower(), path.lower()).ratio()

    ranked = sorted(names, key=likeness, reverse=True)
    namesakes = [path for path in ranked if meant and path.rpartition(".")[2].startswith(meant)]
    close = [path for path in ranked if likeness(path) >= _ALIKE]
    return list(dict.fromkeys([*namesakes, *close]))[:_NEAREST]


def _groups(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(path.partition(".")[0] for path in paths))


def within(values: Flat, group: str) -> Flat:
    """The settings of a group, by their names in it."""
    prefix = f"{group}."
    return {path.removeprefix(prefix): v for path, v in values.items() if path.startswith(prefix)}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in tree.items():
        is_group = isinstance(value, Mapping | ConfigDict)
        flat |= flatten(value, f"{prefix}{key}.") if is_group else {prefix + key: value}
    return flat


def as_config(values: Flat) -> ConfigDict:
    config = ConfigDict()
    for path, value in values.items():
        *groups, name = path.split(".")
        node = config
        for group in groups:
            if group not in node:
                node[group] = ConfigDict()
            if not isinstance(node := node[group], ConfigDict):
                raise InputError(f"The setting {group} hides the group of {path}. Rename it.")
        node[name] = value
    return config.lock()
