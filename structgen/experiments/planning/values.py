"""The values of an experiment's settings: read from the text of --set, or from Python."""

import ast
import itertools
import os
import re
import types
from collections.abc import Mapping, Sequence
from typing import Any, Union, get_args, get_origin

from structgen.conditions import EDITS, UNEDITED
from structgen.counts import WITH_COMMAS, parse_count
from structgen.edits import Edit
from structgen.errors import InputError, unknown
from structgen.experiments.planning import paths
from structgen.experiments.planning.paths import VARY, Flat
from structgen.settings import limits

SCALES = ("full", "smoke")
LAST = "last"  # As `mean_from_step`: the last checkpoint alone, however many steps there are.

_WORDS = {"none": None, "true": True, "false": False}
_OPTIONAL_COUNTS = ("keep_checkpoints", "eval_limit", "limit")
_MAY_BE_ZERO = ("seed", "shots", "threshold", "edits_count")
_IN_THOUSANDS = ("words", "tokens", "size", "steps", "step", "every", "until", "limit")
_WIDEST_STEP = 5  # Between two neighbouring values of an axis, as a factor.


def scale_of(changes: Mapping[str, Any]) -> str:
    scale = str(changes.get("scale", "full")).strip().lower()
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    return scale


def changed(values: Flat, changes: Mapping[str, Any]) -> Flat:
    """`values` with `changes`, which may be text. Of two changes, the narrower wins."""
    result, gin = dict(values), paths.gin_settings(values)
    # A gin setting for all stages begins with a capital, and goes first.
    for key, value in sorted(changes.items(), key=lambda change: change[0][:1].islower()):
        for path in paths.reached_by(key, values):
            if path.startswith(f"{VARY}."):
                result[_as_first_spelled(path, result)] = _axis_values(key, value)
            elif path in gin:
                result[path] = _literal(value)
            elif kind := paths.option_type(path, values):
                result[path] = _option(path, value, kind)
            else:
                result[path] = _like_default(path, value, values[path])
    return result


def _as_first_spelled(key: str, values: Flat) -> str:
    """A setting has one axis, whichever of its names it is varied under."""
    axes = (axis for axis in values if axis.startswith(f"{VARY}."))
    path = paths.varied_by(key, values)
    return next(
        (axis for axis in axes if paths.varied_by(axis, values) == path),
        paths.with_edit_options(key),
    )


def _literal(value: Any) -> Any:
    """A gin value, in which text needs no quotes."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return _WORDS.get(value.lower(), value)


def _axis_values(key: str, value: Any) -> tuple[Any, ...]:
    if key.endswith(f".{EDITS}"):
        lists = _split_outside_quotes(value, ",") if isinstance(value, str) else value
        return tuple("; ".join(_edits(key, edits)) or UNEDITED for edits in lists)
    if any(_reads_as_one(key, *pair) for pair in _joined_by_commas(str(value))):
        raise _ambiguous(key, value)
    items = (item.strip() if isinstance(item, str) else item for item in split_values(key, value))
    return tuple(_literal(item) for item in items if item != "")


def _option(path: str, value: Any, annotation: object) -> Any:
    """A value of the type that a spec gives its field."""
    if annotation is Edit:
        return _edits(path, value)
    is_union = get_origin(annotation) in (Union, types.UnionType)
    kinds = get_args(annotation) if is_union else (annotation,)
    if types.NoneType in kinds and str(value).strip().lower() in ("none", "all"):
        return None
    items = [] if value is None else [str(item).strip() for item in split_values(path, value)]
    if any(get_origin(kind) in (tuple, Sequence) for kind in kinds):
        return tuple(dict.fromkeys(filter(None, items)))
    kind = next((kind for kind in (bool, int, float) if kind in kinds), str)
    try:
        if kind is int and not path.endswith(_MAY_BE_ZERO):
            return parse_count(",".join(items))
        return _scalar(",".join(items), kind)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a count, such as 500 or 10k"}.get(kind, "a number")
        raise InputError(f"{path} takes {wanted}; not {value!r}.") from None


def _edits(key: str, value: Any) -> tuple[str, ...]:
    listed = _split_outside_quotes(value, ";") if isinstance(value, str) else value or ()
    if not (isinstance(listed, list | tuple) and all(isinstance(edit, str) for edit in listed)):
        raise InputError(
            f"{key} takes edits as text. Give a function in the plan, or as FILE.py:NAME."
        )
    return tuple(edit for edit in listed if edit.lower() != UNEDITED)


def _split_outside_quotes(text: str, separator: str) -> list[str]:
    parts = re.findall(rf"""(?:(?<![^\s=])(?:'[^']*'|"[^"]*")|[^{separator}])+""", text)
    return [part.strip() for part in parts if part.strip()]


def _like_default(path: str, value: Any, default: Any) -> Any:
    items = split_values(path, value)
    are_sizes = path.endswith(("words", "vocab_sizes")) and isinstance(default, tuple)
    if are_sizes and _joined_by_commas(str(value)):
        raise _ambiguous(path, value)
    try:
        if path.rpartition(".")[2] in _OPTIONAL_COUNTS:
            return None if str(value).lower() in ("all", "none") else _scalar(value, int)
        if path.endswith(".mean_from_step"):
            return LAST if str(value).lower() == LAST else _scalar(value, int)
        if not isinstance(default, tuple):
            return _literal(value) if default is None else _scalar(value, type(default))
        kind = int if path.endswith("seeds") else type(default[0]) if default else str
        return tuple(dict.fromkeys(_scalar(item, kind) for item in items if str(item).strip()))
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} takes a value like its default, {as_text(default)!r}; not {value!r}."
        ) from None


def split_values(key: str, value: Any) -> Sequence[Any]:
    """The values of a setting, of which a range may have too many to list."""
    items = value if isinstance(value, list | tuple | range) else str(value).split(",")
    if items[(most := limits.STAGES.most) :]:
        raise InputError(f"{key} has more values than the {most:,} stages allowed. Split the grid.")
    return items


def _joined_by_commas(text: str) -> list[tuple[str, str]]:
    """The neighbours in a list that could be the two parts of one number."""
    pairs = itertools.pairwise(text.split(","))
    return [pair for pair in pairs if WITH_COMMAS.fullmatch(",".join(pair))]


def _reads_as_one(key: str, first: str, second: str) -> bool:
    """64,128 are two widths, and 100,200 two numbers of steps. 1,500 steps are likelier one."""
    is_large = key.endswith(_IN_THOUSANDS) and not key.endswith("batch_size")
    return second.startswith("0") or (is_large and int(second) > _WIDEST_STEP * int(first))


def _ambiguous(key: str, value: object) -> InputError:
    return InputError(
        f"{key}={value}: a comma could part two sizes or mark thousands. Write counts like 32768"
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
