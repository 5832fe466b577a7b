"""Writing files and folders whole or not at all, beside other processes."""

import contextlib
import errno
import io
import logging
import os
import re
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterator
from types import FrameType
from typing import IO, Any

import filelock
from etils import epath

from structgen.errors import InputError, NoRoomError, TrainingError
from structgen.files import paths
from structgen.files.paths import PathLike

logger = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PARTIAL = re.compile(r"\.(?P<name>[^/]+)\.[0-9a-f]{8}\.partial")

# The partial files and folders that this process is writing.
_unfinished: set[str] = set()
os.register_at_fork(after_in_child=_unfinished.clear)


def make_folder(path: PathLike) -> epath.Path:
    """Creates a folder to write into, with its parents."""
    folder = epath.Path(path)
    try:
        with naming(path):
            paths.absolute(folder).mkdir(parents=True, exist_ok=True)
    except NoRoomError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path}: cannot be made a folder ({cause}). Choose another.") from None
    return folder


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
        held = lock.acquire(poll_interval=0.05)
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
        if paths.is_remote(path)
        else io.BufferedWriter(_NamedFile(path, mode))
    )


@contextlib.contextmanager
def _partial(final: epath.Path) -> Iterator[epath.Path]:
    """A hidden name beside `final`. What lies there is removed at the end, however that comes."""
    partial = make_folder(final.parent) / f".{final.name}.{uuid.uuid4().hex[:8]}.partial"
    with naming(final), contextlib.ExitStack() as stack:
        if paths.is_remote(final):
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
    final = paths.absolute(path)
    if final.is_file() or paths.entries(final):
        raise InputError(f"{path}: exists and is not an empty folder. Choose a new one.")
    if paths.is_remote(final):
        with scratch_folder() as scratch:
            yield scratch
            copy_folder(scratch, final)
        return
    with _partial(final) as partial:
        yield make_folder(partial)
        os.replace(partial, final)


def copy_folder(source: PathLike, destination: PathLike) -> None:
    """Copies to or from a bucket. JSON records go last, since they mark a folder as whole."""
    for entry in sorted(paths.entries(source), key=lambda entry: entry.suffix == ".json"):
        if entry.is_dir():
            copy_folder(entry, epath.Path(destination) / entry.name)
        else:
            with entry.open("rb") as stream, writing(epath.Path(destination) / entry.name) as copy:
                shutil.copyfileobj(stream, copy, 2**24)
