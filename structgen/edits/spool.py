"""A queue on disk, so that an edit can read a whole corpus before it changes any of it."""

import pickle
from typing import IO, Any


class Spool:
    """Values come out of `file`, which starts empty, in the order in which they went in."""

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

    def __bool__(self) -> bool:
        return self._start < self._end
