"""Reading users' files, with errors that name the file and the line."""

import contextlib
import io
import json
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import fsspec.compression
import fsspec.utils
from etils import epath

from structgen.errors import InputError
from structgen.files.paths import PathLike

MAX_LINE_CHARACTERS = 2**24
DAMAGED_STREAM_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
_BLOCK_CHARACTERS = 2**22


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
    """Yields (line number, line without its ending) from Unicode bytes; errors cite `name`."""
    number = 0
    try:
        text = _as_text(stream)
        while line := text.readline(MAX_LINE_CHARACTERS):
            number += 1
            if len(line) == MAX_LINE_CHARACTERS or "\0" in line or not line.isascii():
                _check_line(line, f"{name}:{number}")
            yield number, line.removesuffix("\n")
    except (*DAMAGED_STREAM_ERRORS, UnicodeDecodeError) as error:
        raise _cut_short(name, number, error) from None


def decode_blocks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """The lines of `decode_lines` in UTF-8, many at a time, with line breaks between them."""
    number = 0
    try:
        text = _as_text(stream)
        while block := text.read(_BLOCK_CHARACTERS) + text.readline(MAX_LINE_CHARACTERS):
            encoded = block.encode(errors="surrogatepass")
            # Every escaped byte starts with this one, which little else does.
            if b"\xed" in encoded or b"\0" in encoded or len(block) >= MAX_LINE_CHARACTERS:
                for line_number, line in enumerate(block.split("\n"), start=number + 1):
                    _check_line(line, f"{name}:{line_number}")
            number += encoded.count(b"\n")
            yield encoded.removesuffix(b"\n")
    except (*DAMAGED_STREAM_ERRORS, UnicodeDecodeError) as error:
        raise _cut_short(name, number, error) from None


def _as_text(stream: IO[bytes]) -> IO[str]:
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    # Escaping bad bytes, in place of failing on a whole block, lets the error name the line.
    return io.TextIOWrapper(buffered, encoding, errors="surrogateescape")


def _cut_short(name: str, lines_read: int, error: Exception) -> InputError:
    return InputError(
        f"{name}: damaged or cut short after line {lines_read} ({error}). Get a whole copy."
    )


def _check_line(line: str, place: str) -> None:
    if "\0" in line:
        raise InputError(
            f"{place}: not UTF-8 text. It holds zero bytes, so it may be damaged. Save the file as"
            " UTF-8."
        )
    try:
        line.encode()
    except UnicodeEncodeError:
        raise InputError(
            f"{place}: not UTF-8 text, but perhaps Windows-1252 or another older encoding. Save the"
            ' file as UTF-8, which Excel calls "CSV UTF-8".'
        ) from None
    if len(line) >= MAX_LINE_CHARACTERS:
        raise InputError(
            f"{place}: a line must be under {MAX_LINE_CHARACTERS:,} characters. Break it up."
        )


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """Yields (line number, line without its ending) from a plain or compressed Unicode file."""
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
