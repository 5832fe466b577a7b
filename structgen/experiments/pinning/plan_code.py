"""Running a plan's file, and keeping the local modules and gin files that it draws on."""

import ast
import contextlib
import importlib.machinery
import importlib.util
import os
import re
import sys
import types
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from etils import epath

from structgen import files, process
from structgen.experiments.pinning import listings
from structgen.experiments.pinning.locator import Locator
from structgen.experiments.pinning.pins import Pin

_MODULE = "<plan>"
_INCLUDE = re.compile(r"""\s*include\s+(['"])(?P<path>.+?)\1\s*(#.*)?""")
_OUR_PACKAGES = ("structgen", "seqio_tasks", "t5x_configs")  # A checkout may be the working folder.


def execute(path: str, locator: Locator) -> dict[str, Any]:
    """The names that the file defines.

    A copy is told that it is the original, so the paths that it makes from `__file__` are the same.
    """
    location, search_path = locator.locate(path), set(sys.path)
    source = Path(location).read_bytes()
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)  # A dataclass looks for its module.
    module.__file__ = path
    process.admit_users_code()
    try:
        exec(compile(source, location, "exec"), vars(module))
    finally:
        sys.modules.pop(_MODULE, None)  # Its classes are then pickled whole, for Slurm's jobs.
    locator.keep(Pin.of_content(location, source, "plan"))
    folders = {os.path.dirname(path), os.getcwd(), *(set(sys.path) - search_path)}
    modules = locator.modules() or _local_modules(source, set(map(os.path.realpath, folders)))
    for name, module_path in modules.items():
        locator.keep(Pin.of(module_path, listings.of_module, "module", name))
    return vars(module)


@contextlib.contextmanager
def importing(path: str, locator: Locator) -> Iterator[None]:
    """While it lasts, the plan at `path` imports the modules beside it or, in a repeat, the copies.

    They are forgotten afterwards, since the next plan may have other modules of the same names.
    """
    copies, search_path, loaded = locator.modules(), list(sys.path), dict(sys.modules)
    finder, wrote_bytecode = _CopyFinder(copies), not sys.dont_write_bytecode
    _unload(copies)
    sys.meta_path.insert(0, finder)
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    sys.dont_write_bytecode |= bool(copies)  # A repeat leaves their folder as it is.
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path[:], sys.dont_write_bytecode = search_path, not wrote_bytecode
        local = {*copies, *(pin.role for pin in locator.read_by_plan if pin.kind == "module")}
        _unload(local)
        sys.modules.update({name: loaded[name] for name in loaded if _package(name) in local})


def with_local_includes(path: str) -> str:
    """The text of a gin file, with that of the user's other files in place of their names."""
    lines = []
    for _, line in files.read_lines(path):
        included = match["path"] if (match := _INCLUDE.fullmatch(line)) else ""
        is_local = os.path.isfile(included) and not included.startswith("t5x_configs/")
        lines.append(with_local_includes(included) if is_local else f"{line}\n")
    return "".join(lines)


def with_modules_beside(path: str) -> list[epath.Path]:
    """The files at `path` and, for Python, the modules that it imports from its own folder."""
    listed, folder = files.files_under(path), epath.Path(path).parent
    for file in listed if path.endswith(".py") else ():  # It grows as it is read.
        for name in sorted(set(_imported_names(file.read_bytes()))):
            for module in (folder / f"{name}.py", folder / name):
                found = listings.of_module(str(module)) if module.exists() else []
                listed += [each for each in found if each not in listed]
    return listed


class _CopyFinder:
    """It goes before `sys.path`, at the head of which a plan may put its original folder."""

    def __init__(self, copies: Mapping[str, str]) -> None:
        self._copies = copies

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in self._copies:
            return None
        return importlib.machinery.PathFinder.find_spec(name, [os.path.dirname(self._copies[name])])


def _local_modules(source: bytes, folders: Collection[str]) -> dict[str, str]:
    """The modules and packages in `folders` that `source` imports, itself or through others."""
    modules: dict[str, str] = {}
    pending = list(_imported_names(source))
    while pending:
        name = pending.pop()
        path = None if name in modules else _path_of(name)
        if path and os.path.realpath(os.path.dirname(path)) in folders:
            modules[name] = path
            for file in listings.of_module(path):
                pending += _imported_names(file.read_bytes())
    return dict(sorted(modules.items()))


def _imported_names(source: bytes) -> Iterator[str]:
    """Also those within functions, which have yet to run."""
    with contextlib.suppress(SyntaxError, ValueError):  # Of a package's file that nothing imports.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (_package(alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield _package(node.module)


def _path_of(name: str) -> str | None:
    """A package's folder, or a module's file."""
    if name in (*_OUR_PACKAGES, "__main__") or not (spec := importlib.util.find_spec(name)):
        return None
    if spec.submodule_search_locations:
        return next(iter(spec.submodule_search_locations))
    return spec.origin if spec.has_location else None


def _unload(packages: Collection[str]) -> None:
    for name in [name for name in sys.modules if _package(name) in packages]:
        del sys.modules[name]


def _package(module: str) -> str:
    return module.partition(".")[0]
