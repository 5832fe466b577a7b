"""Models that stay loaded from one call to the next, for as long as their files stay the same."""

import dataclasses
import logging
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from structgen import files, warned
from structgen.interop.model import Model
from structgen.interop.repository import Repository

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

# Beside the model that was loaded last, which may be of any size.
_MOST_OTHERS, _BYTES_OF_OTHERS = 3, 2**30
# The hub takes longer to answer than a sentence takes to score, so a loop asks it only so often.
_SECONDS_BETWEEN_QUESTIONS = 5
# These warn of what a model is. Others warn of what passes, such as a wait for the cache.
_OF_MODELS = ("structgen.interop", "structgen.families")


@dataclasses.dataclass
class _Entry:
    model: Model
    stamps: dict[str, files.Stamp]
    warnings: list[str]
    asked_at: float = dataclasses.field(default_factory=time.monotonic)
    derived: dict[Hashable, Any] = dataclasses.field(default_factory=dict)

    def is_current(self) -> bool:
        if time.monotonic() - self.asked_at > _SECONDS_BETWEEN_QUESTIONS:
            if any(isinstance(s, Repository) and s.is_outdated() for s in self.model.sources):
                return False
            self.asked_at = time.monotonic()
        return _stamps(self.model) == self.stamps


_entries: dict[Hashable, _Entry] = {}  # From the least recently used.
_lock = threading.RLock()


def model(key: Hashable, load: Callable[[], Model]) -> Model:
    """What `load` gave for `key` before, with its warnings, unless it could give another now."""
    with _lock:
        if (entry := _entries.pop(key, None)) and entry.is_current():
            _entries[key] = entry
            for warning in entry.warnings:
                logger.warning(warning)
            return entry.model
        del entry
        began_at = time.time_ns()
        with warned.noting(*_OF_MODELS) as warnings:
            loaded = load()
        stamps = _stamps(loaded)
        if stamps and all(stamp.is_older_than(began_at) for stamp in stamps.values()):
            _entries[key] = _Entry(loaded, stamps, warnings)
        return loaded


def derived(source: Model, key: Hashable, make: Callable[[], Value]) -> Value:
    """What `make` gives. It is kept for as long as `source` is."""
    with _lock:
        known = next((entry.derived for entry in _entries.values() if entry.model is source), {})
        if key not in known:
            known[key] = make()
        return known[key]


def forget() -> None:
    """Frees their memory, on the devices too."""
    with _lock:
        _entries.clear()


def make_room() -> None:
    """Precedes loading any model, whether or not that will be kept."""
    with _lock:
        while len(_entries) > _MOST_OTHERS or _total_bytes() > _BYTES_OF_OTHERS:
            del _entries[next(iter(_entries))]


def _total_bytes() -> int:
    return sum(entry.model.count_bytes() for entry in _entries.values())


def _stamps(stored: Model) -> dict[str, files.Stamp]:
    """Of its sources, and of what lies directly in them. It is empty if any cannot be had."""
    try:
        return {path: files.stamp(path) for source in stored.sources for path in _paths(source)}
    except OSError:
        return {}


def _paths(source: files.PathLike | Repository) -> Iterable[str]:
    """A bucket's paths are no files to `os`, so a model in one is never kept."""
    for place in source.folders if isinstance(source, Repository) else [source]:
        yield (path := os.fspath(place))
        if os.path.isdir(path):
            yield from (os.path.join(path, name) for name in os.listdir(path))
