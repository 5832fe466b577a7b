"""Telling that a file has changed, without reading it."""

import contextlib
import importlib.util
import os
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from structgen.files.paths import PathLike
from structgen.files.versioned import digest

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_IMPORTED_AT = time.time_ns()  # Nearly all of the package is imported after this.

# A file's times advance in ticks: the kernel's, or on some file systems up to two whole seconds.
_SECOND, _FINE_TICK, _COARSE_TICK = 10**9, 2 * 10**7, 2 * 10**9


class Stamp(NamedTuple):
    inode: int
    size: int
    modified_at: int
    changed_at: int  # Unlike the time of modification, this cannot be set back.

    def is_older_than(self, moment: int) -> bool:
        """By so much that any change after `moment` must give another stamp."""
        tick = _FINE_TICK if self.changed_at % _SECOND else _COARSE_TICK
        return self.changed_at + tick < moment


def stamp(path: PathLike) -> Stamp:
    """Of a file on a disk, and not in a bucket."""
    status = os.stat(path)
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def stamps_under(top: PathLike, skipped: Collection[str] = ()) -> dict[str, Stamp | str]:
    """Each file's stamp, and where each folder leads. Links are followed."""
    listing: dict[str, Stamp | str] = {}
    folders = [os.path.realpath(top)]
    seen = set(folders)
    for folder in folders:  # It grows as it is read.
        # Another command may delete files meanwhile. The next one then finds other stamps.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                is_skipped = folder == folders[0] and entry.name in skipped
                if is_skipped or entry.name.startswith((".", "__pycache__")):
                    continue
                if entry.is_file():
                    listing[entry.path] = stamp(entry)
                elif entry.is_dir():
                    target = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    listing[entry.path] = target
                    if target not in seen:
                        seen.add(target)
                        folders.append(target)
    return listing


def code_fingerprint(libraries: Iterable[str] = ()) -> str | None:
    """Of this package and `libraries`, as installed. None after an upgrade while the process ran.

    The process then goes on with the code that it has loaded, which no file shows.
    """
    stamps = {path: s for path, s in stamps_under(_PACKAGE).items() if isinstance(s, Stamp)}
    # Any installation of a library replaces its first file.
    firsts = (spec.origin for spec in map(importlib.util.find_spec, libraries) if spec)
    stamps |= {path: stamp(path) for path in firsts if path}
    return digest(stamps) if all(s.is_older_than(_IMPORTED_AT) for s in stamps.values()) else None
