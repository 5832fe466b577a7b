"""One vocabulary in both forms, ours and seqio's, with the same ids."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import seqio
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from structgen import files
from structgen.errors import InputError
from structgen.tokens import cache, vocabularies
from structgen.tokens.unigram import UnigramVocabulary
from structgen.tokens.vocabulary import SENTINELS, Vocabulary

# A vocabulary's folder or a run, the size of one to train, or another task's.
VocabularyChoice: TypeAlias = files.PathLike | int | seqio.Vocabulary


class DeferredVocabulary(seqio.SentencePieceVocabulary):
    """Read or trained at its first use, so that registering a task reads no data."""

    def __init__(self, choice: VocabularyChoice, texts: Callable[[], Iterable[cache.Text]]) -> None:
        super().__init__("", extra_ids=SENTINELS)
        self._choice, self._texts = choice, texts

    @functools.cached_property
    def ours(self) -> Vocabulary:
        vocabulary = _chosen(self._choice, self._texts, UnigramVocabulary.kind)
        if not isinstance(vocabulary, UnigramVocabulary):
            raise InputError(
                f"{self._choice}: is not SentencePiece. Make one with `structgen vocab`."
            )
        return vocabulary

    @functools.cached_property
    def _loaded(self) -> seqio.SentencePieceVocabulary:
        model = stored(self.ours) / self.ours.file_name
        return seqio.SentencePieceVocabulary(str(model), self.ours.sentinels)

    @property
    def sentencepiece_model_file(self) -> str:
        return self._loaded.sentencepiece_model_file

    @property
    def extra_ids(self) -> int:
        return self.ours.sentinels

    def _model_context(self) -> Any:
        return self._loaded._model_context()

    def __eq__(self, other: object) -> bool:
        # seqio compares file names, which would tell copies of one vocabulary apart.
        return self is other or self.sp_model == getattr(other, "sp_model", None)

    def __hash__(self) -> int:
        return hash(self.sp_model)


class MaskedVocabulary(seqio.Vocabulary):
    """One with a mask token. It too is read or trained at its first use."""

    def __init__(self, choice: VocabularyChoice, texts: Callable[[], Iterable[cache.Text]]) -> None:
        super().__init__()
        self._choice, self._texts = choice, texts

    @functools.cached_property
    def ours(self) -> Vocabulary:
        vocabulary = _chosen(self._choice, self._texts, "masked")
        # seqio's feature converters take id 0 for padding, and RoBERTa's start token has it.
        if vocabulary.mask_id is None or 0 in (*vocabulary.prefix, vocabulary.eos_id):
            raise InputError(
                f"{self._choice}: has no mask token, or puts id 0 into texts. Make one with"
                " `structgen vocab --kind masked`."
            )
        return vocabulary

    @property
    def mask_id(self) -> int | None:
        return self.ours.mask_id

    @property
    def bos_id(self) -> int:
        return next(iter(self.ours.prefix), self.ours.start_id)

    @property
    def eos_id(self) -> int:
        return self.ours.eos_id

    @property
    def unk_id(self) -> int | None:
        return self.ours.unknown_id

    @property
    def _base_vocab_size(self) -> int:
        return self.ours.size

    def _encode(self, text: str) -> list[int]:
        return self.ours.encode([text])[0]

    def _decode(self, ids: Sequence[int]) -> str:
        return self.ours.decode(ids)

    def _encode_tf(self, text: tf.Tensor) -> tf.Tensor:
        def encode(raw: object) -> np.ndarray:
            return np.array(self._encode(np.asarray(raw, object).item().decode()), np.int32)

        ids = tf.numpy_function(encode, [tf.convert_to_tensor(text)], tf.int32)
        return tf.ensure_shape(ids, [None])

    def _decode_tf(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.numpy_function(self._decode, [ids], tf.string)

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, MaskedVocabulary):
            return self is other
        return self.ours.fingerprint == other.ours.fingerprint

    def __hash__(self) -> int:
        return hash(self.ours.fingerprint)


def _chosen(
    choice: VocabularyChoice, texts: Callable[[], Iterable[cache.Text]], kind: str
) -> Vocabulary:
    if isinstance(choice, int):
        return vocabularies.trained_vocabulary(texts(), choice, kind)
    if not isinstance(choice, str | os.PathLike):
        return from_seqio(choice)
    from structgen.interop.loading import load_any_vocabulary

    return load_any_vocabulary(choice)


def vocabulary_of(name: str) -> seqio.Vocabulary:
    """The vocabulary of a registered Task or Mixture, for a model or for another task."""
    return seqio.get_mixture_or_task(name).output_features["targets"].vocabulary


def stored(vocabulary: Vocabulary) -> Path:
    """The folder in the cache that holds `vocabulary`."""
    return cache.entry("vocabularies", vocabulary.describe(), vocabulary.save, _checked)


def _checked(folder: Path) -> Path:
    vocabularies.load_vocabulary(folder)
    return folder


def from_seqio(vocabulary: seqio.Vocabulary) -> Vocabulary:
    if isinstance(vocabulary, DeferredVocabulary | MaskedVocabulary):
        return vocabulary.ours
    if not isinstance(vocabulary, seqio.SentencePieceVocabulary):
        raise InputError(
            f"A {type(vocabulary).__name__} cannot be used. Give a seqio.SentencePieceVocabulary."
        )
    model = ModelProto.FromString(vocabulary.sp_model)
    sentinels = 0
    while model.pieces[-1].piece.removeprefix("▁") == f"<extra_id_{sentinels}>":
        del model.pieces[-1]
        sentinels += 1
    try:
        if not sentinels:
            raise ValueError("its last id is not <extra_id_0>")
        return UnigramVocabulary(model.SerializeToString(), sentinels)
    except ValueError as error:
        raise InputError(
            f"{vocabulary.sentencepiece_model_file}: {error}. Use a model as `structgen vocab`"
            f" writes it, with extra_ids={SENTINELS} in the default order."
        ) from None
