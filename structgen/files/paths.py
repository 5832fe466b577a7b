"""Naming and listing files, on a disk or in a bucket."""

import glob
import os
from collections.abc import Sequence

import fsspec.config
from etils import epath

from structgen.errors import InputError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]

# Other hosts and Orbax write to the same bucket, so a remembered listing would be wrong.
fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)


def is_remote(path: PathLike) -> bool:
    """Whether `path` is in a bucket, where nothing can be locked, appended to or mapped."""
    return "://" in os.fspath(path)


def absolute(path: PathLike) -> epath.Path:
    if os.fspath(path).startswith("~"):
        # Otherwise a folder named ~ is made, which is dangerous to delete.
        raise InputError(f"{path}: the ~ was not expanded. Write the home folder's path in full.")
    return epath.Path(path if is_remote(path) else os.path.realpath(path))


def as_paths(paths: Paths) -> list[str]:
    """One path or several, as a list."""
    return [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def entries(folder: PathLike) -> list[epath.Path]:
    """All that a folder holds, by name."""
    path = epath.Path(folder)
    paths = set(path.iterdir() if path.is_dir() else ())
    # The Cloud console and gcsfuse make a folder as an empty object `NAME/`, which is listed as
    # the folder itself, or as an entry of its name.
    if is_remote(path) and (namesake := path / path.name) in paths and not namesake.exists():
        paths.remove(namesake)
    return sorted(paths - {path})


def contents(folder: PathLike) -> list[epath.Path]:
    """What a folder holds, apart from hidden files and the remains of interrupted writes."""
    return [entry for entry in entries(folder) if not entry.name.startswith(".")]


def matching(pattern: PathLike) -> list[str]:
    """The paths that a shell would give for a glob, in order."""
    if not is_remote(pattern):
        return sorted(glob.glob(os.fspath(pattern), recursive=True))
    if "**" in os.fspath(pattern):
        raise InputError(f"{pattern}: ** does not work in a bucket. Name the folder, or use *.")
    scheme, _, bucket, *names = os.fspath(pattern).split("/")
    paths = epath.Path(f"{scheme}//{bucket}").glob("/".join(names))
    return sorted({os.fspath(path) for path in paths if not path.name.startswith(".")})


def files_under(path: PathLike) -> list[epath.Path]:
    """The files in a folder and all those below it; or else the one file at `path`."""
    if not epath.Path(path).is_dir():
        return [epath.Path(path)]
    return [file for entry in contents(path) for file in files_under(entry)]
