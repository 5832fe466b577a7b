"""The digests of large files, kept in the cache so that a repeated command need not read them."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.tokens import cache

LEAST_BYTES = 2**24  # Fewer are hashed in a hundredth of a second.

_RECORD = "digests.json"


def remembered(
    paths: Sequence[files.PathLike], compute: Callable[[], list[str]], parts: Sequence[str] = ()
) -> list[str]:
    """What `compute` makes of the files, or of some `parts` of them, unless they are unchanged."""

    def fill(folder: epath.Path) -> None:
        files.write_record(folder / _RECORD, {"digests": compute()}, 1)

    def read(folder: files.PathLike) -> list[str]:
        return files.read_record(epath.Path(folder, _RECORD), 1)["digests"]

    # It does without the cache, and without stamps. If a file is at fault, `compute` says how.
    with contextlib.suppress(OSError, InputError):
        now, stamps = time.time_ns(), list(map(files.stamp, paths))
        is_large = sum(stamp.size for stamp in stamps) >= LEAST_BYTES
        if is_large and all(stamp.is_older_than(now) for stamp in stamps):
            key = [list(map(os.path.realpath, paths)), stamps, parts]
            return cache.local_entry("digests", key, fill, read)
    return compute()


def of_files(paths: Sequence[files.PathLike]) -> list[str]:
    return remembered(paths, lambda: list(map(files.file_digest, paths)))
