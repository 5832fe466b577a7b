"""Span corruption over text, with the chunks and the noise function of `structgen pretrain`."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np
import seqio
import tensorflow as tf

from seqio_tasks import tables
from seqio_tasks.vocabularies import DeferredVocabulary, VocabularyChoice
from structgen import files
from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.mixtures import CONDITIONS
from structgen.mixtures.held_out import training_text
from structgen.mixtures.parts import Packer, Part
from structgen.settings import schema
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import Packing, SpanCorruption
from structgen.tokens import span_corruption, vocabularies
from structgen.tokens.cache import Text
from structgen.tokens.span_corruption import SpanLengths
from structgen.tokens.store import Chunks

# Calls from TensorFlow into Python are slow, so each handles many rows.
_ROWS_PER_CALL = 256


def register_corpus(
    name: str,
    corpus: files.PathLike | Text | Sequence[files.PathLike | Text],
    *,
    vocab: VocabularyChoice = vocabularies.DEFAULT_SIZE,
    gin: Sequence[str] = (),
) -> str:
    """Registers span corruption, with the splits train and validation, and returns `name`.

    Args:
        corpus: A path, or what `open_corpus` or `tfds_corpus` returns. Several are concatenated.
        vocab: A vocabulary's folder, a run, a seqio vocabulary, or a size to train on `corpus`.
        gin: Bindings of Packing and SpanCorruption, in place of the paper's.
    """
    given = (
        list(corpus) if isinstance(corpus, Sequence) and not isinstance(corpus, str) else [corpus]
    )
    if not given:
        raise InputError(f"{name}: has no corpus. Name at least one.")

    def parts() -> list[Part]:
        return [
            Part(os.fspath(source), open_corpus([source]))
            if isinstance(source, str | os.PathLike)
            else Part(name if len(given) == 1 else f"{name}[{number}]", source)
            for number, source in enumerate(given)
        ]

    return tables.register(CorpusTask(name, parts, vocab, gin), (given, vocab, list(gin)))


def register_conditions() -> None:
    for name, condition in CONDITIONS.items():
        tables.register(CorpusTask(name, condition.parts, condition.vocabulary_size, ()), condition)


class CorpusTask(tables.TableTask):
    def __init__(
        self,
        name: str,
        parts: Callable[[], list[Part]],
        vocab: VocabularyChoice,
        gin: Sequence[str],
    ) -> None:
        self.parts, self.gin = functools.cache(parts), gin
        self._packed: dict[int, dict[str, list[Chunks]]] = {}
        vocabulary = DeferredVocabulary(vocab, self._training_texts)
        super().__init__(name, ("train", "validation"), vocabulary, preprocessors=[self.corrupt])

    def texts(self) -> list[Text]:
        return [cast(Text, part.content) for part in self.parts()]

    def _training_texts(self) -> list[Text]:
        share = self._settings[Packing].held_out_share
        return [training_text(text, share) for text in self.texts()]

    @functools.cached_property
    def _settings(self) -> Settings:
        return read_settings("pretrain", {"gin": self.gin})

    def _lengths(self, requested: tables.Lengths) -> SpanLengths:
        requested = requested or {}
        values = dataclasses.asdict(self._settings[SpanCorruption])
        values["input_length"] = requested.get("inputs") or values["input_length"]
        lengths = span_corruption.span_lengths(schema.build(SpanCorruption, values))
        if (room := requested.get("targets")) is not None and room < lengths.targets:
            raise InputError(
                f"{self.name}: inputs of {lengths.inputs} tokens have targets of {lengths.targets},"
                f" over the limit of {room}. Nothing is cut: raise the length of targets."
            )
        span_corruption.check_sentinels(lengths, self.vocabulary.ours)
        return lengths

    def chunks(self, split: str, lengths: tables.Lengths) -> list[Chunks]:
        """Of each corpus."""
        length = self._lengths(lengths).chunk
        if length not in self._packed:
            packer = Packer(self.vocabulary.ours, self._settings[Packing], length)
            corpora = [packer.corpus(part) for part in self.parts()]
            self._packed[length] = {
                "train": [corpus.train for corpus in corpora],
                "validation": [corpus.held_out for corpus in corpora],
            }
        return self._packed[length][split]

    def table(self, split: str, lengths: tables.Lengths) -> tables.IndexedRows:
        corpora = self.chunks(split, lengths)

        def fetch(rows: tf.Tensor) -> dict[str, tf.Tensor]:
            gather = functools.partial(_gather, corpora)
            chunks = tf.numpy_function(gather, [rows], tf.int32, stateful=False)
            return {"targets": tf.ensure_shape(chunks, [None, corpora[0].length])}

        size = sum(map(len, corpora))
        return tables.IndexedRows(
            size, lambda rows: rows.batch(_ROWS_PER_CALL).map(fetch).unbatch()
        )

    def corrupt(self, dataset: tf.data.Dataset, sequence_length: tables.Lengths) -> tf.data.Dataset:
        lengths = self._lengths(sequence_length)
        corrupt = functools.partial(
            span_corruption.corrupt, lengths=lengths, vocabulary=self.vocabulary.ours
        )

        @seqio.map_over_dataset(num_seeds=1)
        def add_noise(batch: Mapping[str, tf.Tensor], seed: tf.Tensor) -> dict[str, tf.Tensor]:
            chunks = batch["targets"]
            randomness = tf.random.stateless_uniform(tf.shape(chunks), seed, dtype=tf.float64)
            inputs, targets = tf.numpy_function(
                corrupt, [chunks, randomness], [tf.int32, tf.int32], stateful=False
            )
            return {
                "inputs": tf.ensure_shape(inputs, [None, lengths.inputs]),
                "targets": tf.ensure_shape(targets, [None, lengths.targets]),
            }

        return add_noise(dataset.batch(_ROWS_PER_CALL)).unbatch()


def _gather(corpora: Sequence[Chunks], rows: np.ndarray) -> np.ndarray:
    """The chunks at `rows` of the corpora laid end to end."""
    chunks, first = np.empty((len(rows), corpora[0].length), np.int32), 0
    for corpus in corpora:
        inside = (first <= rows) & (rows < first + len(corpus))
        chunks[inside] = corpus[rows[inside] - first]
        first += len(corpus)
    return chunks
