"""Reading users' files with located errors, and writing ours whole or not at all."""

import codecs
import contextlib
import errno
import glob
import hashlib
import io
import json
import logging
import lzma
import os
import re
import shutil
import signal
import tempfile
import threading
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import FrameType
from typing import IO, Any

import filelock
import fsspec.compression
import fsspec.config
import fsspec.utils
from etils import epath

from structgen.errors import DamageError, InputError, NoRoomError, TrainingError

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]

MAX_LINE_CHARACTERS = 2**24
DAMAGED_STREAM_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PARTIAL = re.compile(r"\.(?P<name>[^/]+)\.[0-9a-f]{8}\.partial")

# The partial files and folders that this process is writing.
_unfinished: set[str] = set()
os.register_at_fork(after_in_child=_unfinished.clear)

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


def decompressed(stream: IO[bytes], name: str) -> IO[bytes]:
    """`stream`, decompressed as the extension of `name` says."""
    return fsspec.compression.compr[fsspec.utils.infer_compression(name)](stream, mode="rb")


@contextlib.contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """Opens a plain or compressed file for reading."""
    with contextlib.ExitStack() as stack:
        try:
            stored = stack.enter_context(epath.Path(path).open("rb"))
            if os.fspath(path).lower().endswith(".zip"):
                _check_single_member(stored, path)
            stream = stack.enter_context(decompressed(stored, os.fspath(path)))
        except DAMAGED_STREAM_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{path}: cannot be read ({cause}). Check the path.") from None
        yield stream


def _check_single_member(archive: IO[bytes], path: PathLike) -> None:
    """fsspec reads an archive's first member, and drops the others in silence."""
    if (members := len(zipfile.ZipFile(archive).namelist())) != 1:
        raise InputError(f"{path}: holds {members} entries. Unpack it, and name what it holds.")


def decode_lines(stream: IO[bytes], name: str) -> Iterator[tuple[int, str]]:
    """Yields (line number, line without its ending) from UTF-8 bytes; errors cite `name`."""
    # Escaping the bad bytes, in place of failing on a whole block, lets the error name the line.
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
    number = 0
    try:
        while line := text.readline(MAX_LINE_CHARACTERS):
            number += 1
            if len(line) == MAX_LINE_CHARACTERS or "\0" in line or not line.isascii():
                _check_line(line, f"{name}:{number}")
            yield number, line.removesuffix("\n")
    except DAMAGED_STREAM_ERRORS as error:
        raise InputError(
            f"{name}: damaged or cut short after line {number} ({error}). Get a whole copy."
        ) from None


def _check_line(line: str, place: str) -> None:
    try:
        line.encode()
    except UnicodeEncodeError:
        raise _not_utf8(line, place) from None
    if "\0" in line:
        raise _not_utf8(line, place)
    if len(line) == MAX_LINE_CHARACTERS:
        raise InputError(
            f"{place}: a line must be under {MAX_LINE_CHARACTERS:,} characters. Break it up."
        )


def _not_utf8(line: str, place: str) -> InputError:
    start = line[:8].encode(errors="surrogateescape")
    # Without a byte-order mark, Latin letters give it away by their zero bytes.
    for encoding, marks, letters in (
        ("UTF-32", (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), rb"(\0\0\0)?[^\0]\0\0\0[^\0]"),
        ("UTF-16", (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), rb"\0?([^\0]\0){3}"),
    ):
        if start.startswith(marks) or re.match(letters, start):
            return InputError(f"{place}: not UTF-8 text, but {encoding}. Save the file as UTF-8.")
    damaged = " It holds zero bytes, so it may be damaged." if "\0" in line else ""
    return InputError(f"{place}: not UTF-8 text.{damaged} Save the file as UTF-8.")


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """Yields (line number, line without its ending) from a plain or compressed UTF-8 file."""
    with open_bytes(path) as stream:
        yield from decode_lines(stream, os.fspath(path))


def read_json_lines(path: PathLike) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields (line number, object) for each line that is not blank."""
    for number, line in read_lines(path):
        if line.strip():
            yield number, parse_json_object(line, f"{path}:{number}")


def parse_json_object(text: str, place: str) -> dict[str, Any]:
    """The JSON object in `text`; errors cite `place`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{place}: broken JSON ({cause}). Repair or replace it.") from None
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected a JSON object, not {text.strip()[:40]!r}.")
    return value


def make_folder(path: PathLike) -> epath.Path:
    """Creates a folder to write into, with its parents."""
    folder = epath.Path(path)
    try:
        with naming(path):
            absolute(folder).mkdir(parents=True, exist_ok=True)
    except NoRoomError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path}: cannot be made a folder ({cause}). Choose another.") from None
    return folder


def entries(folder: PathLike) -> list[epath.Path]:
    """All that a folder holds, by name."""
    path = epath.Path(folder)
    found = set(path.iterdir() if path.is_dir() else ())
    # The Cloud console and gcsfuse make a folder as an empty object `NAME/`, which is listed as
    # the folder itself, or as an entry of its name.
    if is_remote(path) and (namesake := path / path.name) in found and not namesake.exists():
        found.remove(namesake)
    return sorted(found - {path})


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
    found = epath.Path(f"{scheme}//{bucket}").glob("/".join(names))
    return sorted({os.fspath(path) for path in found if not path.name.startswith(".")})


def files_under(path: PathLike) -> list[epath.Path]:
    """The files in a folder and all those below it; or else the one file at `path`."""
    if not epath.Path(path).is_dir():
        return [epath.Path(path)]
    return [file for entry in contents(path) for file in files_under(entry)]


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """A lack of room becomes a `NoRoomError`, which names `path` unless a file is known."""
    try:
        yield
    except (InputError, TrainingError):
        raise
    # Libraries that write from C++ or Rust raise what they like, with the system's words in it.
    except Exception as error:
        for code in _NO_ROOM:
            if os.strerror(code) in str(error):
                name = _PARTIAL.sub(r"\g<name>", str(getattr(error, "filename", None) or path))
                raise NoRoomError(code, os.strerror(code), name) from error
        raise


@contextlib.contextmanager
def taking_turns(lock_file: PathLike, making: object) -> Iterator[None]:
    """Holds a lock on a file system, after waiting for any other process that has it."""
    lock = filelock.FileLock(lock_file)
    try:
        held = lock.acquire(timeout=0)
    except filelock.Timeout:
        waiting = f"Waiting for another process, which is making {making}."
        if advice := stale_lock_advice(lock_file):
            logger.warning(waiting + advice)
        else:
            logger.info(waiting)
        held = lock.acquire(poll_interval=0.5)
    with held:
        yield


def stale_lock_advice(lock_file: PathLike) -> str:
    """Without flock, as on some Lustre mounts, a lock is a file that names its holder.

    Only the holder's own machine can tell that it has died. A real lock's file is empty.
    """
    with contextlib.suppress(OSError):
        if os.path.getsize(lock_file):
            return (
                " This file system has no flock, so a job that was killed on another machine"
                f" leaves its lock behind. If no job is running, delete {lock_file}."
            )
    return ""


class _NamedFile(io.FileIO):
    """Several files may be open at once, and only the one that fails knows that it did."""

    def write(self, data: Any) -> int:
        with naming(self.name):
            return super().write(data)


def open_to_write(path: PathLike, mode: str = "wb") -> IO[bytes]:
    return (
        epath.Path(path).open(mode)
        if is_remote(path)
        else io.BufferedWriter(_NamedFile(path, mode))
    )


@contextlib.contextmanager
def _partial(final: epath.Path) -> Iterator[epath.Path]:
    """A hidden name beside `final`. What lies there is removed at the end, however that comes."""
    partial = make_folder(final.parent) / f".{final.name}.{uuid.uuid4().hex[:8]}.partial"
    with naming(final), contextlib.ExitStack() as stack:
        if is_remote(final):
            stack.callback(partial.unlink, missing_ok=True)
        else:
            _remove_abandoned(final)
            stack.enter_context(_removed_at_end(os.path.abspath(partial)))
            # The lock ends with the process, and so tells a live writer from one that was killed.
            stack.enter_context(filelock.FileLock(f"{partial}.lock"))
        yield partial


def _remove_abandoned(final: epath.Path) -> None:
    for name in os.listdir(final.parent):
        if (match := _PARTIAL.match(name)) and match["name"] == final.name:
            partial = os.fspath(final.parent / match[0])
            with contextlib.suppress(OSError), filelock.FileLock(f"{partial}.lock", timeout=0):
                _remove(partial)


@contextlib.contextmanager
def _removed_at_end(partial: str) -> Iterator[None]:
    """Also if the end is a signal that nothing else handles."""
    with contextlib.ExitStack() as stack:
        # Python delivers signals to the main thread alone.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, _clean_and_exit))
        _unfinished.add(partial)
        stack.callback(_unfinished.discard, partial)
        stack.callback(_remove, partial)
        yield


def _clean_and_exit(number: int, frame: FrameType | None) -> None:
    """It raises nothing, since a library that is calling back into Python could swallow that."""
    for partial in list(_unfinished):
        _remove(partial)
    os._exit(128 + number)


def _remove(partial: str) -> None:
    shutil.rmtree(partial, ignore_errors=True)
    for file in (partial, f"{partial}.lock"):
        with contextlib.suppress(OSError):
            os.unlink(file)


@contextlib.contextmanager
def scratch_folder(parent: PathLike | None = None) -> Iterator[epath.Path]:
    """A temporary folder that outlives no signal, and a kill only until the next one is made."""
    with _partial(epath.Path(parent or tempfile.gettempdir(), "structgen")) as scratch:
        os.mkdir(scratch, 0o700)
        yield scratch


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that appears at `path` only once the block has ended without an error."""
    final = epath.Path(path)
    if final.is_dir():
        raise InputError(f"{path}: is a folder. Name a file.")
    with _partial(final) as partial:
        with open_to_write(partial) as stream:
            yield stream
        partial.replace(final)


def write_text(path: PathLike, text: str) -> None:
    with writing(path) as stream:
        stream.write(text.encode())


@contextlib.contextmanager
def building_folder(path: PathLike) -> Iterator[epath.Path]:
    """A local folder that appears at `path`, which must be new or empty, only when whole."""
    final = absolute(path)
    if final.is_file() or entries(final):
        raise InputError(f"{path}: exists and is not an empty folder. Choose a new one.")
    if is_remote(final):
        with scratch_folder() as scratch:
            yield scratch
            copy_folder(scratch, final)
        return
    with _partial(final) as partial:
        yield make_folder(partial)
        os.replace(partial, final)


def copy_folder(source: PathLike, destination: PathLike) -> None:
    """Copies to or from a bucket. JSON records go last, since they mark a folder as whole."""
    for entry in sorted(entries(source), key=lambda entry: entry.suffix == ".json"):
        if entry.is_dir():
            copy_folder(entry, epath.Path(destination) / entry.name)
        else:
            with entry.open("rb") as stream, writing(epath.Path(destination) / entry.name) as copy:
                shutil.copyfileobj(stream, copy, 2**24)


def write_record(path: PathLike, record: Mapping[str, Any], format_version: int) -> None:
    """Stores the JSON file that describes a stored thing, and marks it as whole."""
    text = json.dumps({"format_version": format_version, **record}, indent=2, ensure_ascii=False)
    write_text(path, text + "\n")


def read_record(path: PathLike, format_version: int) -> dict[str, Any]:
    """Reads what `write_record` stored, in `format_version` or an earlier one."""
    with open_bytes(path) as stream:
        try:
            record = json.loads(stream.read())
        except (ValueError, RecursionError):
            raise DamageError(
                f"{path}: broken JSON, so it is damaged or cut short",
                "Restore it from a copy, or delete what it describes and make that again.",
            ) from None
    found = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(found, int):
        raise InputError(f"{path}: has no format_version, so structgen did not write it.")
    if found > format_version:
        raise InputError(
            f"{path}: is in format {found}; this structgen reads up to {format_version}."
            " Upgrade it."
        )
    return record


def digest(value: Any) -> str:
    """A fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: PathLike) -> str:
    """A fingerprint of a file's bytes as stored."""
    with epath.Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def files_digest(paths: Iterable[PathLike]) -> str:
    return digest([file_digest(path) for path in paths])
