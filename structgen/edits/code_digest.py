"""A fingerprint of what a Python function does: its code, and the values and code that it uses."""

import functools
import hashlib
import inspect
import os
import pickle
import re
import site
import sysconfig
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from structgen import files

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, types.EllipsisType)


def code_digest(function: Callable[..., Any]) -> str:
    """It is the same in every process. The files that it names are in it, and libraries are not."""
    return files.digest(_described(function, (), set()))


def _described(value: Any, within: tuple[int, ...], code_seen: set[int]) -> Any:
    if isinstance(value, str | PurePath) and _is_file(os.fspath(value)):
        return [os.fspath(value), files.file_digest(value)]
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, types.FunctionType | types.ModuleType | type):
        if id(value) in code_seen:
            return value.__name__
        code_seen.add(id(value))
    if id(value) in within:
        return within.index(id(value))
    parts = [_described(part, (*within, id(value)), code_seen) for part in _parts(value)]
    is_unordered = isinstance(value, set | frozenset)
    return [type(value).__name__, sorted(parts, key=repr) if is_unordered else parts]


def _is_file(text: str) -> bool:
    """A function may hold long lists of words, which are not worth a look on the disk."""
    return not text.isalnum() and os.path.isfile(text)


def _parts(value: Any) -> Any:
    """The simpler values that decide `value`."""
    match value:
        case Mapping():
            return value.items()
        case list() | tuple() | set() | frozenset():
            return value
        case re.Pattern():
            return value.pattern, value.flags
        case types.CodeType():
            return value.co_code, value.co_consts, value.co_names
        case types.ModuleType():
            return (value.__name__,) if _is_library(value) else _public(vars(value))
        case types.MethodType():
            return value.__func__, value.__self__
        case functools.partial():
            return value.func, value.args, value.keywords
        case types.FunctionType():
            return _of_function(value)
        case type():
            is_ours = not _is_library(inspect.getmodule(value))
            return (value.__bases__, _public(vars(value))) if is_ours else (value.__qualname__,)
        case property():
            return (value.fget,)
        case _ if hasattr(value, "__wrapped__"):
            return (value.__wrapped__,)
        case _ if not _is_library(inspect.getmodule(type(value))) and hasattr(value, "__dict__"):
            return type(value), vars(value)
    try:
        return (hashlib.sha256(pickle.dumps(value, 5)).hexdigest(),)
    except (pickle.PicklingError, TypeError, AttributeError):  # An open file, a lock, a generator.
        return (type(value),)


def _of_function(function: types.FunctionType) -> Any:
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    if _is_library_file(function.__code__.co_filename):
        return function.__qualname__, getattr(function, "__wrapped__", None)
    names = sorted(set(_names(function.__code__)) & function.__globals__.keys())
    used = {name: function.__globals__[name] for name in names}
    defaults = function.__defaults__, function.__kwdefaults__
    return function.__code__, defaults, enclosed, used


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _public(namespace: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Without what Python puts there, such as the name of its file."""
    return [
        (name, value)
        for name, value in namespace.items()
        if not name.startswith("__") or isinstance(value, types.FunctionType)
    ]


def _is_library(module: types.ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    path = getattr(module, "__file__", None)
    return path is None or _is_library_file(path)


def _is_library_file(path: str) -> bool:
    ours = os.path.dirname(os.path.dirname(__file__))
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.USER_SITE, ours)
    return path.startswith(("<frozen", *(f"{folder}{os.sep}" for folder in folders)))
