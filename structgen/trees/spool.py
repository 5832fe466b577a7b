"""A queue on disk, so that all of a corpus can be read before any of it is parsed or changed."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from structgen.tokens.cache import writable_shelf


class Spool:
    """Values come out in the order in which they went in. `open_spool` makes one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start, self._end = file, 0, 0

    def put(self, value: Any) -> None:
        self._file.seek(self._end)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._end = self._file.tell()

    def take(self) -> Any:
        self._file.seek(self._start)
        value = pickle.load(self._file)
        self._start = self._file.tell()
        return value

    def take_all(self) -> Iterator[Any]:
        while self._start < self._end:
            yield self.take()


@contextlib.contextmanager
def open_spool(shelf: str) -> Iterator[Spool]:
    """It lies in the cache, since the usual temporary folder may be in memory."""
    with tempfile.TemporaryFile(dir=writable_shelf(shelf)) as file:
        yield Spool(file)
