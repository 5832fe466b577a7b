"""A model as it is stored, wherever it came from."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from structgen import files
from structgen.errors import InputError
from structgen.interop.provenance import Provenance
from structgen.interop.repository import Repository
from structgen.models.architecture import Architecture
from structgen.models.host_weights import Params, by_path
from structgen.settings.schema import MaskedModeling
from structgen.tokens.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Model(Provenance):
    name: str
    architecture: Architecture
    params: Params  # NumPy arrays of float32.
    vocabulary: Vocabulary | None
    origin: Mapping[str, Any]
    kept_sentences: np.ndarray | None = None
    # The files and folders that decide what loading it gives. Without any, it is never kept.
    sources: Sequence[files.PathLike | Repository] = dataclasses.field(default=(), compare=False)
    engine: ClassVar[str] = "structgen"  # What runs it.

    def require_vocabulary(self) -> Vocabulary:
        if self.vocabulary is None:
            raise InputError(f"{self.name} brings no vocabulary. Name one with --vocab.")
        return self.vocabulary

    def count_bytes(self) -> int:
        return sum(array.nbytes for array in by_path(self.params).values())

    def fingerprint(self) -> str:
        """Of the weights alone, so that it survives moving and converting them."""
        running = hashlib.sha256()
        for array in by_path(self.params).values():
            running.update(np.ascontiguousarray(array).data)
        return running.hexdigest()


def check_fit(
    architecture: Architecture, vocabulary: Vocabulary, name: str, *, is_its_own: bool = False
) -> None:
    """Refuses a vocabulary that these weights cannot have been trained with."""
    if architecture.objective is MaskedModeling and vocabulary.mask_id is None:
        remedy = "Make one with `structgen vocab --kind masked`, which decoders take too"
        if is_its_own:
            remedy = "Name it as mask_token in tokenizer_config.json"
        raise InputError(
            f"{name} is a {architecture.title}, and the vocabulary has no mask. {remedy}."
        )
    spare = architecture.vocab_size - vocabulary.size
    # Tables are mostly padded to a multiple of 128 rows, so more to spare suggests another model's.
    if spare < 0 or (spare >= 128 and not is_its_own):
        remedy = "Use the vocabulary that it was trained with"
        if is_its_own:
            remedy += (
                f", or remove the tokens from id {architecture.vocab_size:,} on from its files"
            )
        raise InputError(
            f"{name} has {architecture.vocab_size:,} embedding rows, and the vocabulary has"
            f" {vocabulary.size:,} tokens. {remedy}."
        )
