"""The trees that a parser has made, kept by each sentence's text.

Whatever corpus, sample or edit a sentence comes in, it is therefore parsed once. SQLite finds it
in bounded memory, lets processes share the file, and keeps each addition whole or not at all.
"""

import contextlib
import hashlib
import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from structgen import files
from structgen.errors import DamageError, InputError
from structgen.tokens.cache import writable_shelf
from structgen.trees.batch import Column, Trees, offsets_of
from structgen.trees.parser import Parser

# Raise it with any change to the tables, or to the trees that a pipeline gives.
FORMAT_VERSION = 1
SHELF = "trees"

# Each form and lemma ends in a tab. `numbers` holds a `_NUMBERS` for each token.
_TABLES = """
CREATE TABLE IF NOT EXISTS trees (key BLOB UNIQUE, forms TEXT, lemmas TEXT, numbers BLOB);
CREATE TABLE IF NOT EXISTS labels (
    id INTEGER PRIMARY KEY, upos, xpos, feats, deprel, UNIQUE (upos, xpos, feats, deprel)
);
"""
_NUMBERS = np.dtype([("labels", "<u4"), ("head", "<u2"), ("start", "<u2"), ("end", "<u2")])
_KEY_BYTES = 16
_SECONDS_TO_WAIT = 600


class TreeCache:
    """One parser's trees. `open_cache` makes one."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path = path
        self._database = database

    def missing(self, texts: Iterable[str]) -> list[str]:
        """The distinct texts that have not been parsed."""
        distinct = list(dict.fromkeys(texts))
        text_of = dict(zip(_keys(distinct), distinct, strict=True))
        for (key,) in self._select("key", list(text_of)):
            del text_of[key]
        return list(text_of.values())

    def read(self, texts: Sequence[str]) -> Trees | None:
        """The trees of `texts`, if all of them have been parsed."""
        if not texts:
            return Trees.of([])
        distinct = Column.of(texts)
        keys = _keys(distinct.values)
        rows = self._select("key, forms, lemmas, numbers", keys)
        if len(rows) < len(keys):
            return None
        stored_keys, forms, lemmas, packed = zip(*rows, strict=True)
        lengths = np.fromiter(map(len, packed), np.int64) // _NUMBERS.itemsize
        offsets = offsets_of(lengths)
        numbers = np.frombuffer(b"".join(packed), _NUMBERS)
        labels = self._database.execute("SELECT upos, xpos, feats, deprel FROM labels ORDER BY id")
        label_rows = numbers["labels"].astype(np.int64) - 1
        upos, xpos, feats, deprel = (
            Column.of(column).take(label_rows)
            for column in list(zip(*labels, strict=True)) or [()] * 4
        )
        form, lemma = _words(forms), _words(lemmas)
        head = numbers["head"] + np.repeat(offsets[:-1], lengths)
        start, end = numbers["start"].astype(np.int64), numbers["end"].astype(np.int64)
        trees = Trees(offsets, form, lemma, upos, xpos, feats, deprel, head, start, end)
        row_of = dict(zip(stored_keys, itertools.count()))
        return trees.take(np.fromiter(map(row_of.__getitem__, keys), np.int64)[distinct.codes])

    def add(self, texts: Sequence[str], trees: Trees) -> None:
        columns = (trees.upos, trees.xpos, trees.feats, trees.deprel)
        labels = list(zip(*(column.strings() for column in columns), strict=True))
        forms, lemmas = ([f"{word}\t" for word in c.strings()] for c in (trees.form, trees.lemma))
        numbers = np.empty(len(labels), _NUMBERS)
        numbers["head"] = trees.head - trees.offsets[trees.sentence]
        numbers["start"], numbers["end"] = trees.start, trees.end
        spans = itertools.starmap(slice, itertools.pairwise(trees.offsets.tolist()))
        with self._database as database:
            database.executemany(
                "INSERT OR IGNORE INTO labels VALUES (NULL, ?, ?, ?, ?)", dict.fromkeys(labels)
            )
            id_of = {row[1:]: row[0] for row in database.execute("SELECT * FROM labels")}
            numbers["labels"] = [id_of[label] for label in labels]
            database.executemany(
                "INSERT OR IGNORE INTO trees VALUES (?, ?, ?, ?)",
                (
                    (key, "".join(forms[span]), "".join(lemmas[span]), numbers[span].tobytes())
                    for key, span in zip(_keys(texts), spans, strict=True)
                ),
            )

    def _select(self, columns: str, keys: Sequence[bytes]) -> list[tuple]:
        """By way of their numbers, the rows are read in the order in which they lie on disk."""
        query = f"""
            WITH RECURSIVE starts (at) AS (
                SELECT 1 UNION ALL SELECT at + :size FROM starts WHERE at + :size < length(:keys)
            )
            SELECT {columns} FROM trees WHERE rowid IN (
                SELECT trees.rowid FROM starts CROSS JOIN trees ON key = substr(:keys, at, :size)
            )
        """
        values = {"keys": b"".join(sorted(keys)), "size": _KEY_BYTES}
        return self._database.execute(query, values).fetchall()


@contextlib.contextmanager
def open_cache(parser: Parser) -> Iterator[TreeCache]:
    path = writable_shelf(SHELF) / f"{files.digest([FORMAT_VERSION, parser.digest])[:32]}.sqlite"
    try:
        with (
            files.naming(path),
            contextlib.closing(
                sqlite3.connect(path, _SECONDS_TO_WAIT, check_same_thread=False)
            ) as database,
        ):
            database.executescript(_TABLES)
            yield TreeCache(path, database)
    except sqlite3.OperationalError as error:
        raise InputError(
            f"{path}: the parser's trees cannot be kept there ({error}). Set STRUCTGEN_CACHE to a"
            " folder on a local disk that has room."
        ) from None
    except sqlite3.DatabaseError as error:
        raise DamageError(
            f"{path}: is damaged ({error})", "Delete it, and the text will be parsed again."
        ) from None


def _words(cells: Iterable[str]) -> Column:
    import pyarrow
    from pyarrow import compute

    words = compute.split_pattern(pyarrow.array(["".join(cells)]), "\t").flatten()
    return Column.of_arrow(words[:-1])


def _keys(texts: Iterable[str]) -> list[bytes]:
    return [hashlib.blake2b(text.encode(), digest_size=_KEY_BYTES).digest() for text in texts]
