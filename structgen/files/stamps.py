"""Telling that a file has changed, without reading it."""

import os
import time
from typing import NamedTuple

from structgen.files.paths import PathLike

IMPORTED_AT = time.time_ns()  # Nearly all of the package is imported after this.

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
