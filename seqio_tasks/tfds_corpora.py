"""Prepared tensorflow-datasets on this machine as corpora. Nothing is downloaded."""

import dataclasses
import importlib.metadata
import os
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
import tensorflow_datasets as tfds

from structgen import files
from structgen.corpora.corpus import READER_VERSIONS
from structgen.corpora.documents import as_document, document_lines
from structgen.corpora.drop_report import DropReport
from structgen.corpora.sampling import sample
from structgen.corpora.sources import Skips
from structgen.errors import InputError
from structgen.upgrades import FIRST_RELEASE

_RECORDS_PER_BATCH = 256


@dataclasses.dataclass(frozen=True)
class TfdsCorpus:
    _name: str
    _data_dir: files.PathLike | None
    _split: str
    _words: int | None
    _seed: int

    def lines(self) -> Iterator[str]:
        lines = self._all_lines()
        return sample(lines, self._words, self._seed) if self._words else lines

    def fingerprint(self) -> str:
        # Articles are split into sentences as those in a Parquet file are.
        return self._fingerprint(READER_VERSIONS["parquet"])

    def earlier_fingerprints(self) -> dict[str, str]:
        has_articles = _has_articles(local_builder(self._name, self._data_dir))
        return {FIRST_RELEASE: self._fingerprint(1)} if has_articles else {}

    def _fingerprint(self, version_of_articles: int) -> str:
        builder = local_builder(self._name, self._data_dir)
        return files.digest(
            {
                "version": version_of_articles if _has_articles(builder) else 1,
                "sentences": _has_articles(builder) and importlib.metadata.version("sentencex"),
                "content": shard_digests(builder, self._split),
                "sample": self._words and [self._words, self._seed],
            }
        )

    def _all_lines(self) -> Iterator[str]:
        report = DropReport(Skips())
        yield from report.counted(self._record_lines(report.skips), "TFDS")
        report.warn_of_unusual_losses(self._name)

    def _record_lines(self, skips: Skips) -> Iterator[str]:
        builder = local_builder(self._name, self._data_dir)
        is_article = _has_articles(builder)
        for number, text in enumerate(_texts(builder, self._split), start=1):
            document = as_document({"text": text}, f"{builder.data_dir}, record {number}")
            yield from document_lines(document, skips, is_article=is_article)


def tfds_corpus(
    name: str,
    *,
    data_dir: files.PathLike | None = None,
    split: str = "train",
    words: int | None = None,
    seed: int = 0,
) -> TfdsCorpus:
    """A data set's `text` for `register_corpus`: sentences of Wikipedia, and otherwise its lines.

    Args:
        name: Such as "c4/en" or "wikipedia/20230601.simple:1.0.0"; by default the newest version.
        data_dir: By default $TFDS_DATA_DIR, or ~/tensorflow_datasets.
        words: The size of a sample, which is part of every larger one with the same `seed`.
    """
    if (words is not None and words < 1) or seed < 0:
        raise InputError(f"{name}: `words` must be at least 1, and `seed` at least 0.")
    return TfdsCorpus(name, data_dir, split, words, seed)


def local_builder(name: str, data_dir: files.PathLike | None) -> tfds.core.DatasetBuilder:
    """Finds the folder itself: given a name, TFDS may look in its bucket or start a download."""
    root = os.fspath(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")
    if "://" in root:
        raise InputError(f"{root}: only local data sets are read. Copy or mount it.")
    dataset, _, version = name.partition(":")
    parent = Path(root).expanduser() / dataset
    versions = [
        record.parent
        for record in parent.glob(f"{version or '*'}/dataset_info.json")
        if tfds.core.Version.is_valid(record.parent.name)
    ]
    if not versions:
        raise InputError(
            f"{parent / version}: holds no prepared data set. Prepare it with `tfds build {name}`,"
            " or set TFDS_DATA_DIR to where it is."
        )
    return tfds.builder_from_directory(max(versions, key=lambda path: tfds.core.Version(path.name)))


def shard_digests(builder: tfds.core.DatasetBuilder, split: str) -> list[tuple[str, int, int]]:
    try:
        shards = builder.info.splits[split].file_instructions
        return [(files.file_digest(shard.filename), shard.skip, shard.take) for shard in shards]
    except (KeyError, ValueError):
        splits = ", ".join(builder.info.splits)
        raise InputError(f"{builder.data_dir}: has no split {split!r}, only {splits}.") from None
    except OSError as error:
        raise _damaged(builder, f"{error.filename}: {error.strerror}") from None


def _has_articles(builder: tfds.core.DatasetBuilder) -> bool:
    return builder.info.name == "wikipedia"


def _texts(builder: tfds.core.DatasetBuilder, split: str) -> Iterator[str]:
    features = dict(builder.info.features.items())
    if not isinstance(features.get("text"), tfds.features.Text):
        raise InputError(
            f"{builder.data_dir}: has no `text` feature, only {', '.join(features)}."
            " Register a seqio Task that makes text of it."
        )
    records = builder.as_dataset(split, decoders=tfds.decode.PartialDecoding({"text"}))
    try:
        for batch in records.batch(_RECORDS_PER_BATCH).as_numpy_iterator():
            yield from (text.decode() for text in batch["text"])
    except (tf.errors.OpError, UnicodeDecodeError) as error:
        raise _damaged(builder, type(error).__name__) from None


def _damaged(builder: tfds.core.DatasetBuilder, cause: str) -> InputError:
    return InputError(f"{builder.data_dir}: damaged or cut short ({cause}). Get a whole copy.")
