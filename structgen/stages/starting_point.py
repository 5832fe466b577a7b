"""The model that a run starts from, and the vocabulary that it will use."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import Any, get_args

from structgen import files
from structgen.errors import InputError, unknown
from structgen.interop import loading
from structgen.interop.model import Model
from structgen.models import networks
from structgen.models.transfer import Transfer, transfer_embeddings
from structgen.settings import architectures, bindings
from structgen.settings.bindings import Overrides, Settings
from structgen.settings.schema import FAMILIES, Architecture
from structgen.tokens import vocabularies
from structgen.tokens.cache import Text
from structgen.tokens.plain_ids import IdVocabulary
from structgen.tokens.vocabulary import Vocabulary
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


class TrainingOptions(Overrides, total=False):
    """The options that pre-training and fine-tuning share."""

    vocab: files.PathLike | None
    vocab_size: int | None
    transfer: Transfer | None
    stop_after: int | None
    keep_checkpoints: int | None


@dataclasses.dataclass(frozen=True)
class Start:
    """All that decides a run's first weights. They are made only if the run needs them."""

    name: str
    architecture: Architecture
    vocabulary: Vocabulary
    model: Model | None  # None for random weights.
    transfer: Transfer | None

    def params(self, seed: int) -> networks.Params:
        if self.model is None:
            return networks.random_params(networks.build_network(self.architecture), seed)
        if self.transfer is None:
            return self.model.params
        old = self.model.vocabulary
        # Padding rows, and ids that the corpus could not hold, were never an input.
        rows = old.text_ids if old else range(self.model.architecture.vocab_size)
        return transfer_embeddings(self.model.params, rows, self.architecture, self.transfer, seed)

    def identity(self) -> dict[str, Any]:
        return {"weights": self.model and self.model.fingerprint(), "transfer": self.transfer}

    def origin(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **(self.model.origin if self.model else {"kind": "architecture"}),
        }


class Source:
    """A model as the user named it: an architecture, or weights that exist."""

    def __init__(self, name: files.PathLike, options: TrainingOptions) -> None:
        _check_options(options)
        self.name, self.options = os.fspath(name), options
        self.model = (
            None if loading.names_architecture(self.name) else loading.load_weights(self.name)
        )
        named = (
            self.model.architecture if self.model else architectures.parse_architecture(self.name)
        )
        self.family = named.family

    def settings(self, run: str) -> Settings:
        return bindings.read_settings(run, self.options, None if self.model else self.name)

    def text_vocabulary(
        self, texts: Sequence[Text], out: RunFolder | None, default: Vocabulary | int | None = None
    ) -> Vocabulary:
        """The one given, else the model's own, else `default`, else one trained on `texts`."""
        if (given := self.options.get("vocab")) is not None:
            return loading.load_any_vocabulary(given)
        size = self.options.get("vocab_size")
        own = self.model.require_vocabulary() if self.model else None
        if own and not isinstance(own, IdVocabulary) and not self.options.get("transfer"):
            if size not in (None, own.requested_size):
                raise InputError(
                    f"{self.name} brings its own vocabulary. Drop --vocab-size, or add --transfer."
                )
            return own
        if size is None and isinstance(default, Vocabulary):
            return default
        if size is None:
            size = default if isinstance(default, int) else vocabularies.DEFAULT_SIZE
        # Training may not repeat to the bit on another machine, so a run keeps to its first one.
        if out and out.exists() and vocabularies.is_vocabulary(out.vocabulary):
            kept = vocabularies.load_vocabulary(out.vocabulary)
            if kept.requested_size == size:
                return kept
        kind = {"t5": "unigram", "gpt2": "byte-pair"}[self.family]
        return vocabularies.trained_vocabulary(texts, size, kind)

    def start(self, settings: Settings, vocabulary: Vocabulary) -> Start:
        transfer = self._transfer(vocabulary)
        architecture = self.model.architecture if self.model else settings[FAMILIES[self.family]]
        if self.model is None or transfer:
            architecture = bindings.with_vocab_size(architecture, vocabulary.size)
        loading.check_fit(architecture, vocabulary, self.name)
        return Start(self.name, architecture, vocabulary, self.model, transfer)

    def _transfer(self, vocabulary: Vocabulary) -> Transfer | None:
        asked = self.options.get("transfer")
        if self.model is None:
            if asked:
                raise InputError(
                    f"--transfer needs a trained model; {self.name} has random weights."
                )
            return None
        own = self.model.vocabulary
        if asked or own is None or own.fingerprint == vocabulary.fingerprint:
            return asked
        if isinstance(own, IdVocabulary):
            logger.info("Sampling the new vocabulary's embeddings from the %s trained", own.count)
            return "sampled"
        raise InputError(
            f"{self.name} was trained with another vocabulary. Drop --vocab to keep its own, or"
            " replace its embeddings with --transfer sampled or --transfer fresh."
        )


def _check_options(options: TrainingOptions) -> None:
    known = TrainingOptions.__optional_keys__
    for name in sorted(options.keys() - known):
        raise unknown("option", name, known)
    if (transfer := options.get("transfer")) and transfer not in get_args(Transfer):
        raise unknown("transfer", transfer, get_args(Transfer))
    if options.get("vocab") is not None and options.get("vocab_size") is not None:
        raise InputError("--vocab has a size already. Give either it or --vocab-size.")
    counts = {
        "stop-after": options.get("stop_after"),
        "keep-checkpoints": options.get("keep_checkpoints"),
    }
    for flag, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"--{flag} must be at least 1, not {count}.")
