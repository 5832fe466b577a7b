"""Writing a corpus as plain text."""

import bz2
import contextlib
import gzip
import logging
import lzma
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.corpora.corpus import open_corpus, read, without_file
from structgen.corpora.formats import BY_EXTENSION, UNSUPPORTED
from structgen.corpora.sources import extension
from structgen.corpora.statistics import Statistics, Tally
from structgen.errors import InputError
from structgen.tokens.cache import in_blocks

logger = logging.getLogger(__name__)

_BATCH_CHARACTERS = 2**20
_WORDS_BETWEEN_REPORTS = 50_000_000

_Write = Callable[[bytes], object]


def write_corpus(
    sources: Sequence[files.PathLike], out: files.PathLike | None = None, **options: Any
) -> Statistics:
    """Writes the lines of `open_corpus(sources, **options)` to `out` or to standard output.

    `out` is compressed as its extension says. If it exists, it must hold the same text already.
    """
    corpus = open_corpus(sources, **options)
    lines, skips = read(corpus if out is None else without_file(corpus, out))
    tally = Tally()
    with _destination(out) as write:
        for batch in in_blocks(lines, _BATCH_CHARACTERS):
            write(("\n".join(batch) + "\n").encode())
            before = tally.words
            tally.add(batch)
            if tally.words // _WORDS_BETWEEN_REPORTS > before // _WORDS_BETWEEN_REPORTS:
                logger.info("%s words written", f"{tally.words:,}")
    return tally.statistics(skips)


def _destination(out: files.PathLike | None) -> contextlib.AbstractContextManager[_Write]:
    if out is None:
        return _standard_output()
    path = epath.Path(out)
    if extension(path) in BY_EXTENSION | UNSUPPORTED:
        raise InputError(
            f"{out}: a corpus is plain text, not {extension(path)}. Use .txt or .txt.gz."
        )
    return _same_as(path) if path.exists() and not path.is_dir() else _new_file(path)


@contextlib.contextmanager
def _standard_output() -> Iterator[_Write]:
    sys.stdout.flush()
    # Bytes keep the text UTF-8 in any locale, but a notebook's output takes only strings.
    binary = getattr(sys.stdout, "buffer", None)
    yield binary.write if binary else lambda data: sys.stdout.write(data.decode())
    sys.stdout.flush()


@contextlib.contextmanager
def _same_as(path: epath.Path) -> Iterator[_Write]:
    """Writes nothing, and fails unless `path` holds exactly what would be written."""
    different = InputError(f"{path}: exists with other content. Remove it or choose another --out.")
    with files.open_bytes(path) as existing:

        def expect(data: bytes) -> None:
            try:
                same = existing.read(len(data) or 1) == data
            except files.DAMAGED_STREAM_ERRORS:
                same = False
            if not same:
                raise different

        yield expect
        expect(b"")


@contextlib.contextmanager
def _new_file(path: epath.Path) -> Iterator[_Write]:
    """No time or temporary name enters the file, so the same text has the same fingerprint."""
    with files.writing(path) as stream, contextlib.ExitStack() as stack:
        match path.suffix.lower():
            case ".gz":
                yield stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0)).write
            case ".bz2":
                yield stack.enter_context(bz2.BZ2File(stream, "wb")).write
            case ".xz" | ".lzma":
                yield stack.enter_context(lzma.LZMAFile(stream, "wb")).write
            case ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED))
                yield stack.enter_context(archive.open("corpus.txt", "w", force_zip64=True)).write
            case _:
                yield stream.write
