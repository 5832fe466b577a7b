"""A model, wherever it came from."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from structgen.errors import InputError
from structgen.models.architecture import Architecture
from structgen.models.networks import Params
from structgen.records import RunRecord
from structgen.settings.schema import Section
from structgen.tokens.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Model:
    name: str  # As the user gave it.
    architecture: Architecture
    params: Params  # NumPy arrays of float32.
    vocabulary: Vocabulary | None
    origin: Mapping[str, Any]  # `kind`, and what else is known of where the weights came from.

    def require_vocabulary(self) -> Vocabulary:
        if self.vocabulary is None:
            raise InputError(f"{self.name} brings no vocabulary. Name one with --vocab.")
        return self.vocabulary

    @property
    def run(self) -> RunRecord | None:
        """The run that trained it, if it was trained here."""
        return RunRecord.from_json(self.origin["run"]) if "run" in self.origin else None

    @property
    def history(self) -> list[RunRecord]:
        """The runs that trained it here, from the first."""
        return run.history if (run := self.run) else []

    @property
    def tags(self) -> list[str] | None:
        """Those that its prompts start with, if it was last trained on a task."""
        if run := self.run:
            return run.sources.get("tags", ["TAG"]) if run.task else None
        return self.origin.get("tags")

    def as_trained(self, default: Section) -> Section:
        """A section of settings as its run had it, or else `default`."""
        recorded = self.run and self.run.settings.get(type(default).__name__)
        return type(default)(**recorded) if recorded else default

    def fingerprint(self) -> str:
        """Of the weights alone, so that it survives moving and converting them."""
        running = hashlib.sha256()
        for array in jax.tree.leaves(self.params):
            running.update(np.ascontiguousarray(array).data)
        return running.hexdigest()


def check_fit(
    architecture: Architecture, vocabulary: Vocabulary, name: str, *, is_its_own: bool = False
) -> None:
    """Refuses a vocabulary that these weights cannot have been trained with."""
    spare = architecture.vocab_size - vocabulary.size
    # Tables are mostly padded to a multiple of 128 rows, so more to spare suggests another model's.
    if spare < 0 or (spare >= 128 and not is_its_own):
        remedy = "Use the vocabulary that it was trained with"
        if is_its_own:
            remedy += ", or call resize_token_embeddings in transformers and save it again"
        raise InputError(
            f"{name} has {architecture.vocab_size:,} embedding rows, and the vocabulary has"
            f" {vocabulary.size:,} tokens. {remedy}."
        )
