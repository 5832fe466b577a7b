"""Span corruption or masking over text, with the chunks and the noise of `structgen pretrain`."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, cast

import numpy as np
import seqio
import tensorflow as tf

from seqio_tasks import tables
from seqio_tasks.vocabularies import DeferredVocabulary, MaskedVocabulary, VocabularyChoice
from structgen import files
from structgen.corpora import open_corpus
from structgen.errors import InputError, unknown
from structgen.mixtures import CONDITIONS
from structgen.mixtures.held_out import training_text
from structgen.mixtures.parts import Packer, Part
from structgen.settings import schema
from structgen.settings.bindings import Settings, read_settings
from structgen.settings.schema import MaskedModeling, Packing, SpanCorruption
from structgen.tokens import span_corruption, vocabularies
from structgen.tokens.cache import Text
from structgen.tokens.masking import Masking
from structgen.tokens.span_corruption import SpanLengths
from structgen.tokens.store import Chunks

# Calls from TensorFlow into Python are slow, so each handles many rows.
_ROWS_PER_CALL = 256


def register_corpus(
    name: str,
    corpus: files.PathLike | Text | Sequence[files.PathLike | Text],
    *,
    objective: str = "span-corruption",
    vocab: VocabularyChoice = vocabularies.DEFAULT_SIZE,
    gin: Sequence[str] = (),
) -> str:
    """Registers pre-training, with the splits train and validation, and returns `name`.

    Args:
        corpus: A path, or what `open_corpus` or `tfds_corpus` returns. Several are concatenated.
        objective: "span-corruption" or "masked".
        vocab: A vocabulary's folder, a run, a seqio vocabulary, or a size to train on `corpus`.
        gin: Bindings of Packing and of the objective's section, in place of its recipe's.
    """
    if objective not in _TASKS:
        raise unknown("objective", objective, _TASKS)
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

    task = _TASKS[objective](name, parts, vocab, gin)
    return tables.register(task, (given, objective, vocab, list(gin)))


def register_conditions() -> None:
    for name, condition in CONDITIONS.items():
        for kind, title in ((SpanTask, name), (MaskedTask, f"{name}_masked")):
            tables.register(kind(title, condition.parts, condition.vocabulary_size, ()), condition)


class CorpusTask(tables.TableTask):
    recipe: ClassVar[str]
    vocabulary_class: ClassVar[type[DeferredVocabulary | MaskedVocabulary]]

    def __init__(
        self,
        name: str,
        parts: Callable[[], list[Part]],
        vocab: VocabularyChoice,
        gin: Sequence[str],
    ) -> None:
        self.parts, self.gin = functools.cache(parts), gin
        self._packed: dict[int, dict[str, list[Chunks]]] = {}
        vocabulary = self.vocabulary_class(vocab, self._training_texts)
        super().__init__(name, ("train", "validation"), vocabulary, preprocessors=[self.corrupt])

    def texts(self) -> list[Text]:
        return [cast(Text, part.content) for part in self.parts()]

    def _training_texts(self) -> list[Text]:
        share = self._settings[Packing].held_out_share
        return [training_text(text, share) for text in self.texts()]

    @functools.cached_property
    def _settings(self) -> Settings:
        return read_settings(self.recipe, {"gin": self.gin})

    def _packer(self, lengths: tables.Lengths) -> Packer:
        raise NotImplementedError

    def corrupt(self, dataset: tf.data.Dataset, sequence_length: tables.Lengths) -> tf.data.Dataset:
        raise NotImplementedError

    def chunks(self, split: str, lengths: tables.Lengths) -> list[Chunks]:
        """Of each corpus."""
        packer = self._packer(lengths)
        if (length := packer.length) not in self._packed:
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


class SpanTask(CorpusTask):
    recipe, vocabulary_class = "pretrain", DeferredVocabulary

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

    def _packer(self, lengths: tables.Lengths) -> Packer:
        return Packer(self.vocabulary.ours, self._settings[Packing], self._lengths(lengths).chunk)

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


class MaskedTask(CorpusTask):
    """`targets` is the whole text, as `inputs` is, and `loss_weights` marks what is predicted."""

    recipe, vocabulary_class = "masked", MaskedVocabulary

    def _masking(self, requested: tables.Lengths) -> Masking:
        values = dataclasses.asdict(self._settings[MaskedModeling])
        values["length"] = min(filter(None, (requested or {}).values()), default=values["length"])
        return Masking(schema.build(MaskedModeling, values), self.vocabulary.ours)

    def _packer(self, lengths: tables.Lengths) -> Packer:
        length = self._masking(lengths).chunk_length
        return Packer(self.vocabulary.ours, self._settings[Packing], length, keeps_rest=True)

    def corrupt(self, dataset: tf.data.Dataset, sequence_length: tables.Lengths) -> tf.data.Dataset:
        masking = self._masking(sequence_length)

        def aligned(chunks: np.ndarray, randomness: np.ndarray) -> tuple[np.ndarray, ...]:
            batch = masking(chunks, randomness)
            predicted = batch["target_mask"]
            at = predicted.nonzero()[0], batch["places"][predicted]
            targets, weights = batch["inputs"].copy(), np.zeros_like(batch["inputs"])
            targets[at], weights[at] = batch["targets"][predicted], 1
            return np.stack([batch["inputs"], targets, weights], axis=1), batch["input_mask"]

        @seqio.map_over_dataset(num_seeds=1)
        def add_noise(batch: Mapping[str, tf.Tensor], seed: tf.Tensor) -> dict[str, tf.Tensor]:
            chunks = batch["targets"]
            randomness = tf.random.stateless_uniform(tf.shape(chunks), seed, dtype=tf.float64)
            rows, real = tf.numpy_function(
                aligned, [chunks, randomness], [tf.int32, tf.bool], stateful=False
            )
            rows.set_shape([None, 3, None])
            return {"rows": rows, "real": tf.ensure_shape(real, [None, None])}

        def unpadded(example: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            features = tf.unstack(tf.boolean_mask(example["rows"], example["real"], axis=1))
            return dict(zip(("inputs", "targets", "loss_weights"), features, strict=True))

        return add_noise(dataset.batch(_ROWS_PER_CALL)).unbatch().map(unpadded)


_TASKS: dict[str, type[CorpusTask]] = {"span-corruption": SpanTask, "masked": MaskedTask}


def _gather(corpora: Sequence[Chunks], rows: np.ndarray) -> np.ndarray:
    """The chunks at `rows` of the corpora laid end to end."""
    chunks, first = np.empty((len(rows), corpora[0].length), np.int32), 0
    for corpus in corpora:
        inside = (first <= rows) & (rows < first + len(corpus))
        chunks[inside] = corpus[rows[inside] - first]
        first += len(corpus)
    return chunks
