"""Files that two corpora share, under whatever path, name, compression or line endings."""

import codecs
import functools
import itertools
from collections.abc import Iterator, Sequence

from structgen.corpora.sources import Location, Source, readable

_HEAD_LINES = 32
_MAX_LINE_BYTES = 2**16  # Parquet has no lines.


def first_copy(
    originals: Sequence[Location], others: Sequence[Location]
) -> tuple[Location, Location] | None:
    """One of `originals`, and the one of `others` with its content.

    Only files that begin alike are read further.
    """
    by_head: dict[int, list[Location]] = {}
    for location, source in zip(originals, readable(originals), strict=True):
        if head := _head(source):
            by_head.setdefault(hash(head), []).append(location)
    for location, source in zip(others, readable(others), strict=True):
        alike = by_head.get(hash(_head(source)), [])
        for original, candidate in zip(alike, readable(alike), strict=True):
            if all(a == b for a, b in itertools.zip_longest(_lines(candidate), _lines(source))):
                return original, location
    return None


def _head(source: Source) -> tuple[bytes, ...]:
    return tuple(itertools.islice(_lines(source), _HEAD_LINES))


def _lines(source: Source) -> Iterator[bytes]:
    with source.open() as stream:
        for raw in iter(functools.partial(stream.readline, _MAX_LINE_BYTES), b""):
            if line := raw.removeprefix(codecs.BOM_UTF8).strip():
                yield line
