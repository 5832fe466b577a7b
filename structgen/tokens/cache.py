"""The cache of vocabularies and tokenized text, keyed by content and settings."""

import contextlib
import dataclasses
import functools
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np
from etils import epath

from structgen import files, hosts, upgrades
from structgen.errors import DamageError, InputError, NoRoomError
from structgen.tokens import store
from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)
_drop_report_logger = logging.getLogger("structgen.corpora.drop_report")

# Large enough to keep the encoder's threads busy, small enough that its ids fit in memory.
_BLOCK_CHARACTERS = 4_000_000
_WARNINGS = "warnings.txt"
_MINUTES_TO_BEGIN = 30

Fill = Callable[[epath.Path], None]
_Opened = TypeVar("_Opened")
Read = Callable[[Path], _Opened]  # Opens an entry, and raises InputError if it is damaged.


class Text(Protocol):
    """Lines of text that can be read more than once."""

    def lines(self) -> Iterable[str]: ...

    def fingerprint(self) -> str:
        """Changes whenever the lines do."""


@runtime_checkable
class Correctable(Protocol):
    def earlier_fingerprints(self) -> Mapping[str, str]:
        """What a text's fingerprint was, by each release whose reader has been corrected."""


@dataclasses.dataclass(frozen=True)
class TextInMemory:
    content: Sequence[str]

    def lines(self) -> Iterable[str]:
        return self.content

    def fingerprint(self) -> str:
        return files.digest(self.content)


def bucket() -> epath.Path | None:
    """The shared copy of the cache, if `STRUCTGEN_CACHE` names a bucket."""
    named = os.environ.get("STRUCTGEN_CACHE", "")
    return epath.Path(named) if files.is_remote(named) else None


def cache_folder() -> Path:
    """The cache on this machine."""
    named = None if bucket() else os.environ.get("STRUCTGEN_CACHE")
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.path.expanduser(named or home / "structgen")).absolute()


def writable_shelf(shelf: str) -> Path:
    """A folder of the cache on this machine, once it has taken a file."""
    folder = cache_folder() / shelf
    with _writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    return folder


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def compiled_programs() -> str | None:
    """Where JAX may keep them. A command can do without, and only takes longer."""
    if shared := bucket():
        return os.fspath(shared / "compiled")
    try:
        return os.fspath(writable_shelf("compiled"))
    except (InputError, NoRoomError) as error:
        _warn_once(f"{error} Until then, compiled programs are not kept.")
        return None


@contextlib.contextmanager
def _writing_to(path: files.PathLike) -> Iterator[None]:
    try:
        with files.naming(path):
            yield
    except NoRoomError:
        raise
    except OSError as error:
        raise InputError(
            f"{path}: the cache cannot be written there ({error.strerror or error}). Set"
            " STRUCTGEN_CACHE to a folder that you can write to."
        ) from None


def entry(shelf: str, key: object, fill: Fill, read: Read[_Opened] = Path) -> _Opened:  # type: ignore[assignment]
    """What `read` makes of the folder for `key`.

    If that is new or damaged, one process fills it while any others wait.
    """
    shared = bucket()
    if shared is None:
        return local_entry(shelf, key, fill, read)
    remote = shared / shelf / _name(key)
    begun, whole = remote.with_suffix(".begun"), remote.with_suffix(".whole")
    with _writing_to(shared):
        is_to_fill = hosts.is_primary() and not whole.exists()
        if is_to_fill:
            begun.write_text("")
    if is_to_fill:
        local_entry(shelf, key, fill, read)
        with _writing_to(shared):
            files.copy_folder(place(shelf, key), remote)
            whole.write_text("")
    # Filling may take hours. If the first host dies meanwhile, JAX ends the others.
    deadline = time.monotonic() + 60 * _MINUTES_TO_BEGIN
    while not whole.exists():
        if time.monotonic() > deadline and not begun.exists():
            raise InputError(
                f"{remote}: the first host has not begun to make it in {_MINUTES_TO_BEGIN} minutes."
                " Give all hosts the same command, data and STRUCTGEN_CACHE."
            )
        time.sleep(1)
    return _download(shelf, key, remote, read, f"Delete {whole}, and repeat the command.")


def has_entry(shelf: str, key: object) -> bool:
    """Where the cache is a bucket, that alone decides, so that all hosts agree."""
    if shared := bucket():
        return (shared / shelf / f"{_name(key)}.whole").exists()
    return os.path.isdir(place(shelf, key))


def place(shelf: str, key: object) -> Path:
    """Where the entry for `key` is on this machine, or would be."""
    return cache_folder() / shelf / _name(key)


def local_entry(shelf: str, key: object, fill: Fill, read: Read[_Opened]) -> _Opened:
    folder = place(shelf, key)
    if os.path.isdir(folder):
        with contextlib.suppress(InputError, PermissionError):
            opened = read(folder)
            _repeat_warnings(folder)
            return opened
    lock_file = writable_shelf(shelf) / f"{folder.name}.lock"
    with contextlib.ExitStack() as stack:
        with _writing_to(folder):  # Another user may own the lock, or the entry.
            stack.enter_context(files.taking_turns(lock_file, folder))
            if folder.is_dir():  # It is damaged, unless another process has just filled it.
                try:
                    return read(folder)
                except InputError as error:
                    finding = error.args[0].rstrip(".")
                    logger.warning(f"{finding}. Building this entry of the cache again.")
                    shutil.rmtree(folder)
        with files.building_folder(folder) as partial, _keeping_warnings(partial):
            fill(partial)
        return read(folder)


@contextlib.contextmanager
def _keeping_warnings(folder: epath.Path) -> Iterator[None]:
    """A later command reads the entry and not the corpus, but should hear what the corpus lost."""
    warnings: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        warnings.append(record.getMessage())
        return True

    _drop_report_logger.addFilter(keep)
    try:
        yield
    finally:
        _drop_report_logger.removeFilter(keep)
    if warnings:
        files.write_text(folder / _WARNINGS, "\n".join(dict.fromkeys(warnings)))


def _repeat_warnings(folder: Path) -> None:
    if (folder / _WARNINGS).is_file():
        for warning in (folder / _WARNINGS).read_text("utf-8", "replace").splitlines():
            _drop_report_logger.warning(warning)


def _download(
    shelf: str, key: object, remote: epath.Path, read: Read[_Opened], remedy: str
) -> _Opened:
    try:
        return local_entry(shelf, key, lambda folder: files.copy_folder(remote, folder), read)
    except DamageError as error:
        raise DamageError(f"{remote}: its copy shows that {error.finding}", remedy) from None


def _name(key: object) -> str:
    return files.digest(key)[:32]


def open_store(folder: files.PathLike) -> store.TokenStore:
    """A token store anywhere. One in a bucket is downloaded first, so that it can be mapped."""
    if not files.is_remote(folder):
        return store.TokenStore(folder)
    key = files.file_digest(epath.Path(folder) / store.RECORD)
    return _download(
        "downloads",
        key,
        epath.Path(folder),
        store.TokenStore,
        f"Delete {folder} and make it again.",
    )


def cached_tokens(
    text: Text, vocabulary: Vocabulary, *, end_lines: bool, prefix: Sequence[int] = ()
) -> store.TokenStore:
    """The ids of each line of `text`: after `prefix`, and before the end token if `end_lines`."""

    def fill(folder: epath.Path) -> None:
        lost = 0

        def blocks() -> Iterator[store.Block]:
            nonlocal lost
            for lines in in_blocks(text.lines(), _BLOCK_CHARACTERS):
                lost += sum(map(len, vocabulary.find_lost(lines)))
                yield _encode(lines, vocabulary, end_lines, prefix)

        store.write_tokens(folder, blocks(), vocabulary.size)
        if lost:
            store.record_lost_characters(folder, lost)

    key = [*_tokens_key(text.fingerprint(), vocabulary, end_lines), *prefix]
    return entry("tokens", key, fill, store.TokenStore)


def stored_tokens(
    fingerprint: str, vocabulary: Vocabulary, *, end_lines: bool
) -> store.TokenStore | None:
    """The tokens of the text that had `fingerprint`, if the cache holds them whole."""
    key = _tokens_key(fingerprint, vocabulary, end_lines)
    if not (os.path.isdir(place("tokens", key)) or has_entry("tokens", key)):
        return None

    def cannot_fill(folder: epath.Path) -> None:
        raise DamageError(f"{folder}: its text is gone", "")

    with contextlib.suppress(DamageError):
        return entry("tokens", key, cannot_fill, store.TokenStore)
    return None


def find_tokens(fingerprint: str) -> store.TokenStore | None:
    """The tokens that have `fingerprint`, of whatever text, if this machine holds them whole."""
    for record in cache_folder().glob(f"tokens/*/{store.RECORD}"):
        if fingerprint.encode() in record.read_bytes():
            with contextlib.suppress(InputError):
                return store.TokenStore(record.parent)
    return None


def _tokens_key(fingerprint: str, vocabulary: Vocabulary, end_lines: bool) -> list[object]:
    return [upgrades.TOKENS.version, fingerprint, vocabulary.fingerprint, end_lines]


def in_blocks(lines: Iterable[str], size: int) -> Iterator[list[str]]:
    """Whole lines, about `size` characters at a time."""
    block, characters = [], 0
    for line in lines:
        block.append(line)
        characters += len(line)
        if characters >= size:
            yield block
            block, characters = [], 0
    if block:
        yield block


def _encode(
    lines: list[str], vocabulary: Vocabulary, end_lines: bool, prefix: Sequence[int]
) -> store.Block:
    encoded = vocabulary.encode(lines)
    ids, lengths = store.as_block([[*prefix, *line] for line in encoded] if prefix else encoded)
    if end_lines:
        return np.insert(ids, np.cumsum(lengths), vocabulary.eos_id), lengths + 1
    return ids, lengths
