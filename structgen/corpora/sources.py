"""What a reader is given: a file, plain, compressed or zipped, and a tally of what it skips."""

import codecs
import contextlib
import dataclasses
import functools
import hashlib
import itertools
import logging
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO

import fsspec.utils
from etils import epath

from structgen import files, tables
from structgen.errors import InputError

logger = logging.getLogger(__name__)

MAX_PLACES = 10
_START_BYTES = 2**14

# Takes the place, the reason and the text of each thing that is left out.
Listing = Callable[[str, str, str], None]

# zipfile raises RuntimeError for passwords and for compression methods that it lacks.
_ZIP_ERRORS = (*files.DAMAGED_STREAM_ERRORS, RuntimeError, ValueError)


@dataclasses.dataclass
class Skipped:
    """How often something was left out for one reason, the first places, and its words in all."""

    count: int = 0
    places: list[str] = dataclasses.field(default_factory=list)
    words: int = 0


class Skips(dict[str, Skipped]):
    """A tally by reason."""

    def __init__(self, listing: Listing | None = None, max_places: float = MAX_PLACES) -> None:
        self.unexpected: set[str] = set()
        self._listing = listing
        self._max_places = max_places

    def add(self, reason: str, place: str, text: str = "") -> None:
        """Counts what the rules of a format leave out. `text` holds the words that go with it."""
        skipped = self.get(reason) or self.setdefault(reason, Skipped())
        skipped.count += 1
        skipped.words += len(text.split())
        if skipped.count <= self._max_places:
            skipped.places.append(place)
        if self._listing:
            self._listing(place, reason, text)

    def warn(self, reason: str, place: str, text: str = "") -> None:
        """Counts what a user would not expect to lose, and says so for the first places."""
        self.add(reason, place, text)
        self.unexpected.add(reason)
        count = self[reason].count
        if count <= MAX_PLACES:
            more = " (further ones are only counted)" if count == MAX_PLACES else ""
            logger.warning("%s: skipped: %s%s", place, reason, more)

    def words(self) -> Counter[str]:
        return Counter({reason: skipped.words for reason, skipped in self.items()})


@dataclasses.dataclass(frozen=True)
class Location:
    """A file, or one member of a zip archive."""

    path: epath.Path
    member: str | None = None
    member_bytes: int = 0

    def bytes(self) -> int:
        return self.path.stat().length if self.member is None else self.member_bytes

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.path}/{self.member}"


@dataclasses.dataclass(frozen=True)
class Source:
    """A file that can be read, any number of times, while `readable` is yielding it."""

    name: str
    stored: Callable[[], IO[bytes]]

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes."""
        with self._open_stored() as stored, files.decompressed(stored, self.name) as stream:
            yield stream

    @functools.cached_property
    def start(self) -> bytes:
        """The first bytes, after any mark of UTF-8."""
        with self.open() as stream:
            return stream.read(_START_BYTES).removeprefix(codecs.BOM_UTF8)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yields (line number, line without its ending)."""
        with self.open() as stream:
            yield from files.decode_lines(stream, self.name)

    def blocks(self) -> Iterator[bytes]:
        """Yields many lines at a time in UTF-8, with line breaks between them."""
        with self.open() as stream:
            yield from files.decode_blocks(stream, self.name)

    def sheets(self) -> list[tables.Sheet]:
        """The ways to read it as a table."""
        return tables.sheets_of(self.name, self.open)

    def digest(self) -> str:
        with self._open_stored() as stored:
            return hashlib.file_digest(stored, "sha256").hexdigest()  # type: ignore[call-overload]

    @contextlib.contextmanager
    def _open_stored(self) -> Iterator[IO[bytes]]:
        try:
            stored = self.stored()
        except _ZIP_ERRORS as error:
            raise _unreadable(self.name, error) from None
        try:
            with stored:
                yield stored
        except files.DAMAGED_STREAM_ERRORS as error:
            raise _unreadable(self.name, error) from None


def plain_name(path: object) -> str:
    """A file's own name in lower case, without the extension of its compression."""
    name = PurePosixPath(str(path).lower())
    return name.stem if fsspec.utils.infer_compression(name.name) else name.name


def extension(path: object) -> str:
    return PurePosixPath(plain_name(path)).suffix


def readable(locations: Iterable[Location]) -> Iterator[Source]:
    """Opens each archive once, however many of its members are read."""
    for path, group in itertools.groupby(locations, lambda location: location.path):
        if not is_zip(path):
            yield Source(str(path), functools.partial(path.open, "rb"))
            continue
        with open_zip(path) as archive:
            for location in group:
                yield Source(str(location), functools.partial(archive.open, str(location.member)))


def is_zip(path: object) -> bool:
    return str(path).lower().endswith(".zip")


@contextlib.contextmanager
def open_zip(path: epath.Path) -> Iterator[zipfile.ZipFile]:
    with contextlib.ExitStack() as stack:
        try:
            archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(path.open("rb"))))
        except _ZIP_ERRORS as error:
            raise _unreadable(path, error) from None
        yield archive


def _unreadable(name: object, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(f"{name}: damaged, cut short or unreadable ({cause}). Get a whole copy.")
