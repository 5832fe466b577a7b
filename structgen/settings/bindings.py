"""Reads gin files, bindings and flags into one frozen tree. gin's global state is never changed."""

import dataclasses
import difflib
import functools
import importlib.resources
import importlib.util
import os
import tokenize
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, NamedTuple

import gin
import numpy as np
from gin import config_parser

from structgen import files
from structgen.errors import InputError, unknown
from structgen.settings import limits, schema
from structgen.settings.schema import (
    CausalModeling,
    MaskedModeling,
    Optimizer,
    Section,
    SpanCorruption,
    Training,
)

_MAX_NESTING = 50  # Of included files, and of macros that stand for macros.
FLAGS = ("steps", "batch_size", "learning_rate", "seed", "checkpoint_every")
_STEPS, _WARMUP, _END = "Training.steps", "Optimizer.warmup_steps", "Optimizer.decay_until"
_LENGTHS = {SpanCorruption: "input_length", CausalModeling: "length", MaskedModeling: "length"}


@dataclasses.dataclass(frozen=True)
class Size(Generic[Section]):
    """Where an architecture's settings come from. Each macro sets the field of its name."""

    section: type[Section]
    file: str
    variant_file: str | None
    changes: tuple[tuple[str, int], ...]


@dataclasses.dataclass(frozen=True)
class Settings:
    """The sections that one kind of run uses, looked up by class: `settings[Training].steps`."""

    sections: Mapping[type, Any]
    is_precision_open: bool = False  # Whether they train, and nothing has bound `Training.dtype`.

    def __getitem__(self, section: type[Section]) -> Section:
        return self.sections[section]

    def __contains__(self, section: type) -> bool:
        return section in self.sections

    def with_section(self, filled: Any) -> "Settings":
        return dataclasses.replace(self, sections={**self.sections, type(filled): filled})

    def with_default_precision(self, dtype: schema.Precision) -> "Settings":
        """In `dtype`, unless they have a precision already."""
        if not self.is_precision_open:
            return self
        training = schema.build(Training, vars(self[Training]) | {"dtype": dtype})
        return Settings({**self.sections, Training: training})

    def as_dict(self) -> dict[str, dict[str, Any]]:
        """Every bindable setting with its value."""
        return {
            section.__name__: {name: getattr(value, name) for name in schema.bindable(section)}
            for section, value in self.sections.items()
        }

    def deciding(self, *, with_architecture: bool = False) -> dict[str, dict[str, Any]]:
        """Without the layout, which changes no result."""
        listed = zip(self.sections, self.as_dict().items(), strict=True)
        return dict(
            values
            for section, values in listed
            if section is not schema.Layout and (with_architecture or section in schema.SECTIONS)
        )

    def as_bindings(self) -> list[str]:
        """Those that give these settings to a command, whatever its defaults."""
        return [
            f"{section}.{name} = {value!r}"
            for section, values in self.as_dict().items()
            for name, value in values.items()
            if not (self.is_precision_open and (section, name) == ("Training", "dtype"))
        ]

    def as_gin(self) -> str:
        """A gin file. The architecture is in comments, or reusing it would overrule MODEL."""
        marks = ("" if section in schema.SECTIONS else "# " for section in self.sections)
        return "\n".join(
            "".join(f"{mark}{section}.{name} = {value!r}\n" for name, value in values.items())
            for mark, (section, values) in zip(marks, self.as_dict().items(), strict=True)
        )


def read_settings(
    run: str | None,
    overrides: Mapping[str, Any] | None = None,
    size: Size[Any] | None = None,
    *,
    flags: Mapping[str, Any] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Settings:
    """The settings of `t5x_configs/runs/{run}.gin` and of `size`, as a command changes them.

    Of `overrides`, the `gin_files` apply first, then any of `FLAGS`, then the `gin` bindings.
    `flags` are further named values, and `changes` are bindings that need no parsing. An
    architecture's `vocab_size` is 1 until the caller has a vocabulary.
    """
    bound = _Bindings()
    if run:
        bound.include(f"t5x_configs/runs/{run}.gin")
    if size:
        bound.include_size(size)
    bound.close([size.section] if size else [])
    bound.override(overrides or {}, flags or {}, changes or {})
    settings = bound.build()
    if Training in settings:
        _check_schedule(settings[Training].steps, settings[Optimizer])
    for section, name in _LENGTHS.items():
        if section in settings:
            tokens = settings[Training].batch_size * getattr(settings[section], name)
            limits.BATCH_TOKENS.check(f"Training.batch_size * {section.__name__}.{name}", tokens)
    return settings


def _check_schedule(steps: int, optimizer: Optimizer) -> None:
    warmup, end = optimizer.warmup_steps, optimizer.decay_until
    if end is None and warmup > steps:
        raise InputError(
            f"{_WARMUP} = {warmup} is more than the run's {steps} steps. Lower it, or use --steps,"
            " which rescales it."
        )
    for name, count in ((_STEPS, steps), (_WARMUP, warmup)):
        if end is not None and count > end:
            raise InputError(f"{name} = {count} is past {_END} = {end}. Change one of them.")


class Macro(NamedTuple):
    name: str


class Reference(NamedTuple):
    name: str
    is_called: bool


class _Inert(config_parser.ParserDelegate):
    """Lets gin parse a file without importing or calling anything that it names."""

    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference(scoped_configurable_name, evaluate)

    def macro(self, macro_name: str) -> Macro:
        return Macro(macro_name)


@functools.lru_cache(maxsize=256)  # A grid reads the same files for each of its cells.
def statements(text: str, origin: str) -> list[Any]:
    """What gin's parser makes of `text`. Errors cite `origin`."""
    try:
        return list(config_parser.ConfigParser(text, _Inert()))
    except (SyntaxError, ValueError, tokenize.TokenError) as error:
        raise InputError(
            f"{origin}: is not a gin file or binding: {' '.join(str(error).split())}. Write"
            " Section.name = value, with text in quotes, as in \"Training.dtype = 'bfloat16'\"."
        ) from None


class _Bindings:
    """Values by name, as in `Training.steps` or `HEADS`. Of two for one name, the later holds."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.sections: list[type] = []
        self.known: list[str] = []  # Once closed, all that may be bound but for new macros.

    def include(self, path: str, depth: int = 0) -> None:
        if depth > _MAX_NESTING:
            raise InputError(f"{path}: includes itself. Remove that line.")
        text = "\n".join(line for _, line in files.read_lines(_locate(path)))
        self.parse(text, path, depth)

    def include_size(self, size: Size[Any]) -> None:
        if size.variant_file:
            self.include(size.variant_file)
        self.include(size.file)
        self.values |= {name.upper(): value for name, value in size.changes}
        for name in schema.bindable(size.section):
            if name.upper() in self.values:
                self.values[f"{size.section.__name__}.{name}"] = Macro(name.upper())

    def parse(self, text: str, origin: str, depth: int = 0) -> None:
        for statement in statements(text, origin):
            place = f"{origin}:{statement.location.line_num}" if "\n" in text else origin
            match statement:
                case config_parser.IncludeStatement(path):
                    self.include(path, depth + 1)
                case config_parser.ImportStatement(module):
                    _import(module, place)
                case config_parser.BindingStatement(scope, selector, field, value):
                    name = ".".join(filter(None, [selector, field]))
                    self.bind(f"{scope}/{name}" if scope else name, value, f"{place}: ")

    def bind(self, name: str, value: Any, place: str) -> None:
        if self.known and "." in name and name not in self.known:
            raise InputError(f"{place}{self._not_a_setting(name)}")
        self.values[name] = value

    def close(self, sections: list[type]) -> None:
        """The defaults are in. They decide which sections the run has."""
        named = {name.partition(".")[0] for name in self.values}
        # Any run on a task has controls, and none by default.
        if schema.Examples.__name__ in named:
            named.add(schema.TrainingSet.__name__)
        self.sections = sections + [s for s in schema.SECTIONS if s.__name__ in named]
        self.known = [f"{s.__name__}.{name}" for s in self.sections for name in schema.bindable(s)]
        self.known += self._used_macros()

    def override(
        self, overrides: Mapping[str, Any], flags: Mapping[str, Any], changes: Mapping[str, Any]
    ) -> None:
        paper = self.get(_STEPS), self.get(_WARMUP)
        if paper[0] and (overrides.get("steps") or paper[0]) < paper[0]:
            # Uncorrected, Adam's first steps are up to six times too long. A full warm-up hides it.
            self.values.pop("Optimizer.bias_correction", None)
        for path in files.as_paths(overrides.get("gin_files", ())):
            self.include(path)
        named = {name: overrides.get(name) for name in FLAGS} | dict(flags)
        given = {
            # A flag has the name of its setting, in the first section that has one.
            next(name for name in self.known if name.endswith(f".{flag}")): _plain(value)
            for flag, value in named.items()
            if value is not None
        }
        # A warm-up that a file sets without a number of steps has nothing to be in proportion to.
        is_tied = self.get(_STEPS) != paper[0] or self.get(_WARMUP) == paper[1]
        if is_rescaled := _STEPS in given and is_tied:
            # Steps past their limit, which `build` refuses, could overflow a float.
            scale = min(max(given[_STEPS], 0), limits.STEPS.most) / self._section(Training).steps
            scaled = max(0, round(self._section(Optimizer).warmup_steps * scale))
            unscaled = self.values.pop(_WARMUP)
        self.values |= given
        bindings = overrides.get("gin", ())
        for binding in [bindings] if isinstance(bindings, str) else bindings:
            self.parse(binding, f"--gin {binding!r}")
        for name, value in given.items():
            if self.get(name) not in (value,):  # By identity first, for NaN.
                flag = name.partition(".")[2].replace("_", "-")
                raise InputError(f"--{flag} and --gin {name} disagree. Give only one.")
        for name, value in changes.items():
            self.bind(name, value, "")
        if is_rescaled:  # A schedule with an end of its own does not depend on the steps.
            self.values.setdefault(_WARMUP, scaled if self.get(_END) is None else unscaled)

    def get(self, name: str) -> Any:
        """The value of `name`, with macros followed."""
        value: Any = self.values.get(name)
        for _ in range(_MAX_NESTING):
            if not isinstance(value, Macro):
                return _called(value) if isinstance(value, Reference) else value
            if value.name not in self.values:
                break
            value = self.values[value.name]
        raise InputError(f"The gin macro %{value.name} has no value. Define it: {value.name} = ...")

    def build(self) -> Settings:
        """gin itself accepts a misspelt macro, or a binding that nothing reads, in silence."""
        for name in sorted(self.values.keys() - {*self.known, *self._used_macros()}):
            raise self._not_a_setting(name)
        sections: dict[type, Any] = {section: self._section(section) for section in self.sections}
        return Settings(sections, Training in sections and "Training.dtype" not in self.values)

    def _section(self, section: type[Section]) -> Section:
        names = {name: f"{section.__name__}.{name}" for name in schema.bindable(section)}
        given = {name: self.get(full) for name, full in names.items() if full in self.values}
        return schema.build_bound(section, given)

    def _used_macros(self) -> Iterator[str]:
        return (value.name for value in self.values.values() if isinstance(value, Macro))

    def _not_a_setting(self, name: str) -> InputError:
        section, _, field = name.rpartition("/")[2].partition(".")
        if field and not difflib.get_close_matches(section, [s.__name__ for s in self.sections]):
            return InputError(f"{name} has no effect on this model in this kind of run. Remove it.")
        return unknown("setting", name, set(self.known))


def _locate(path: str) -> str:
    """Looks where gin would: on its search path, then in a package, such as t5x_configs."""
    for prefix in gin.config._LOCATION_PREFIXES:  # gin has a public way to add to it, none to read.
        if Path(prefix, path).exists():
            return os.path.join(prefix, path)
    first, *rest = Path(path).parts or ("",)
    package = importlib.util.find_spec(first) if rest and first.isidentifier() else None
    if package and package.submodule_search_locations:
        return str(importlib.resources.files(first).joinpath(*rest))
    return path


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _import(module: str, place: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{place}: {error}. Install it, or remove the line.") from None


def _called(reference: Reference) -> Any:
    """What a function that the user has registered with gin returns."""
    try:
        function = gin.get_configurable(reference.name)
    except ValueError as error:
        raise InputError(f"@{reference.name}: {error} Import its module.") from None
    return function() if reference.is_called else function
