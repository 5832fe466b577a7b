"""The kinds of corpus, and the options that each takes."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypedDict

from structgen import files
from structgen.errors import InputError, unknown
from structgen.settings import limits
from structgen.specs import StructuresSpec
from structgen.structures.layout import ID_COUNT

DEFAULT_TOKENS = 10**9
PARSED_KINDS = ("constituency", "dependency")

_PAIR_IDS = {"zipf": False, "distinct_closing_ids": False}
_PARSED = {**_PAIR_IDS, "treebank": (), "text": ()}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "random": {"zipf": False},
    "nested": _PAIR_IDS,
    "mixed": {**_PAIR_IDS, "crossing_rate": 0.005},
    "shuffle-dyck": {"bracket_types": 64},
    "constituency": _PARSED,
    "dependency": _PARSED,
}
_RANGES = {
    "tokens": (int, 1, limits.STRUCTURE_TOKENS.most),
    "seed": (int, 0, 2**64 - 1),
    "bracket_types": (int, 1, ID_COUNT),
    "crossing_rate": (float, 0, 1),
}


class Options(TypedDict, total=False):
    """The keyword options of this package's functions. None means the default."""

    tokens: int | None
    seed: int | None
    treebank: files.Paths | None
    text: files.Paths | None
    crossing_rate: float | None
    bracket_types: int | None
    zipf: bool | None
    distinct_closing_ids: bool | None


@dataclasses.dataclass(frozen=True)
class CorpusSettings:
    """Checked options. One that the kind does not take has a value that does nothing."""

    kind: str
    tokens: int | None = None
    seed: int = 0
    treebank: Sequence[str] = ()
    text: Sequence[str] = ()
    crossing_rate: float = 0.0
    bracket_types: int = 0
    zipf: bool = False
    distinct_closing_ids: bool = False

    @property
    def vocabulary_size(self) -> int:
        if self.bracket_types:
            return 2 * self.bracket_types
        return 2 * ID_COUNT if self.distinct_closing_ids else ID_COUNT

    def describe(self) -> dict[str, Any]:
        """The settings that the kind takes, apart from paths."""
        names = ["kind", "tokens", "seed", *_DEFAULTS[self.kind]]
        return {name: getattr(self, name) for name in names if name not in ("treebank", "text")}


def spec_of(kind: str, options: Options) -> StructuresSpec[files.PathLike]:
    for name in sorted(options.keys() - Options.__optional_keys__):
        raise unknown("option", name, Options.__annotations__)
    return StructuresSpec(kind, **options)


def resolve(spec: StructuresSpec[files.PathLike]) -> CorpusSettings:
    """Refuses what does not fit its kind, and fills in the rest."""
    if (kind := spec.kind) not in _DEFAULTS:
        raise unknown("kind of structure", kind, _DEFAULTS)
    given: dict[str, Any] = {}
    for name, value in spec.given().items():
        if name != "kind" and value is not False:
            _check_applies(name, kind)
            given[name] = _checked(name, value)
    settings = CorpusSettings(kind, **_DEFAULTS[kind] | given)
    if kind in PARSED_KINDS and bool(settings.treebank) == bool(settings.text):
        raise InputError(f"{kind} needs parsed files (--treebank) or raw text (--text). Give one.")
    return settings


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _check_applies(name: str, kind: str) -> None:
    takers = [other for other, defaults in _DEFAULTS.items() if name in defaults]
    if takers and kind not in takers:
        raise InputError(
            f"{_flag(name)} does not apply to {kind}, only to {', '.join(takers)}. Leave it out."
        )


def _checked(name: str, value: Any) -> Any:
    if name in ("treebank", "text"):
        return files.as_paths(value)
    if name not in _RANGES:
        return bool(value)
    number_type, low, high = _RANGES[name]
    if not low <= value <= high or number_type(value) != value:
        what = "whole number" if number_type is int else "number"
        raise InputError(f"{_flag(name)} is {value}. Give a {what} from {low} to {high:,}.")
    return number_type(value)
