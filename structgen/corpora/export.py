"""Writing a corpus as plain text."""

import bz2
import contextlib
import functools
import gzip
import logging
import lzma
import os
import sys
import zipfile
from collections.abc import Callable, Iterator

from etils import epath

from structgen import files
from structgen.corpora.batches import read_batches_with_report
from structgen.corpora.corpus import Corpus, NoText
from structgen.corpora.dropped import is_listing, start_listing
from structgen.corpora.foreign import UNSUPPORTED
from structgen.corpora.formats import BY_EXTENSION
from structgen.corpora.sources import Listing, Source, extension, is_zip
from structgen.corpora.statistics import CorpusCounter, Statistics
from structgen.errors import InputError

logger = logging.getLogger(__name__)

_WORDS_BETWEEN_REPORTS = 50_000_000

_Write = Callable[[bytes], object]


@contextlib.contextmanager
def outputs(
    out: files.PathLike | None, dropped: files.PathLike | None
) -> Iterator[tuple[_Write, Listing | None]]:
    """Where a corpus's text goes, which may be standard output, and the list of what it drops."""
    if dropped is not None:
        _check_listing_path(epath.Path(dropped), out)
    with _listing(dropped) as listing, _destination(out) as write:
        yield write, listing


def write_unedited(corpus: Corpus, write: _Write, listing: Listing | None) -> Statistics:
    batches, report = read_batches_with_report(corpus, listing)
    counter = CorpusCounter()
    for batch in batches:
        write(batch.text().encode())
        before = counter.words
        counter.add(batch)
        if counter.words // _WORDS_BETWEEN_REPORTS > before // _WORDS_BETWEEN_REPORTS:
            logger.info("%s words written", f"{counter.words:,}")
    return counter.statistics(report)


def _check_listing_path(path: epath.Path, out: files.PathLike | None) -> None:
    if out is not None and files.absolute(out) == files.absolute(path):
        raise InputError(f"{path}: is both --out and --dropped. Give each a file of its own.")
    if is_zip(path) or extension(path) in (BY_EXTENSION | UNSUPPORTED).keys() - {".csv", ".tsv"}:
        raise InputError(f"{path}: --dropped writes a table. Use .tsv or .csv.")
    if path.exists() and not _holds_listing(path):
        raise InputError(
            f"{path}: exists, and is not a list of dropped words. Choose another --dropped."
        )


def _holds_listing(path: epath.Path) -> bool:
    is_file = files.is_remote(path) or os.path.isfile(path)
    return is_file and is_listing(Source(str(path), functools.partial(path.open, "rb")))


@contextlib.contextmanager
def _listing(path: files.PathLike | None) -> Iterator[Listing | None]:
    if path is None:
        yield None
        return
    with _new_file(epath.Path(path)) as write:
        try:
            yield start_listing(write, "," if extension(path) == ".csv" else "\t")
            return
        except NoText as error:
            # The list is whole, and is never more use than when every word was dropped.
            no_text = error
    raise no_text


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
