"""The model that a run starts from, and the vocabulary that it will use."""

import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epy

from structgen import files
from structgen.errors import InputError
from structgen.interop import loading
from structgen.interop.model import Model, check_fit
from structgen.models.architecture import Architecture
from structgen.models.host_weights import Params
from structgen.settings.schema import Examples
from structgen.specs import StartSpec, Transfer
from structgen.tasks import Example, encoding
from structgen.tokens import order, vocabularies
from structgen.tokens.cache import Text
from structgen.tokens.tokenizer_json import TokenizerVocabulary
from structgen.tokens.vocabulary import IdVocabulary, Vocabulary
from structgen.training.run_folder import RunFolder, conventions_of

with epy.lazy_imports():
    import jax

    from structgen.models import networks

logger = logging.getLogger(__name__)

_TOKEN_TABLES = ("embedding", "output_embedding", "output_bias")


@dataclasses.dataclass(frozen=True)
class Start:
    """All that decides a run's first weights. They are made only if the run needs them."""

    name: str
    architecture: Architecture
    vocabulary: Vocabulary
    model: Model | None  # None for random weights.
    transfer: Transfer | None

    def params(self, seed: int) -> Params:
        if self.model is None:
            return networks.random_params(self.architecture.network(), seed)
        if self.transfer is None:
            return self.model.params
        old = self.model.vocabulary
        # Padding rows, and ids that the corpus could not hold, were never an input.
        rows = old.text_ids if old else range(self.model.architecture.vocab_size)
        return transfer_embeddings(self.model.params, rows, self.architecture, self.transfer, seed)

    def describe(self) -> dict[str, Any]:
        return {"weights": self.model and self.model.fingerprint(), "transfer": self.transfer}

    def origin(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **(self.model.origin if self.model else {"kind": "architecture"}),
        }


class NamedModel:
    """The model that a spec names: an architecture, or weights that exist."""

    def __init__(self, spec: StartSpec[files.PathLike]) -> None:
        self.name, self.spec = os.fspath(spec.model), spec
        self.model: Model | None = None
        if spec.architecture:
            self.architecture = spec.architecture
        else:
            self.model = loading.load_weights(self.name)
            self.architecture = self.model.architecture

    def text_vocabulary(
        self, texts: Sequence[Text], out: RunFolder | None, default: Vocabulary | int | None = None
    ) -> Vocabulary:
        """The one given, else the model's own, else `default`, else one trained on `texts`."""
        if (given := self.spec.vocab) is not None:
            return loading.load_any_vocabulary(given)
        size = self.spec.vocab_size
        if brought := self._words_of_the_model():
            if size not in (None, brought.requested_size):
                raise InputError(
                    f"{self.name} brings its own vocabulary. Drop --vocab-size, or add --transfer."
                )
            return brought
        kept = _kept_vocabulary(out)
        if size is None and isinstance(default, Vocabulary):
            # A task may train its own vocabulary, and once did so on other lines.
            is_retrained = default.requested_size and not conventions_of(out).keeps_held_out_apart
            if is_retrained and kept and kept.requested_size == default.requested_size:
                return kept
            if kept and kept.is_trained_like(default):
                return kept
            return default
        if size is None:
            size = default if isinstance(default, int) else vocabularies.DEFAULT_SIZE
        # Training may not repeat to the bit on another machine, so a run keeps to its first one.
        if kept and kept.requested_size == size:
            return kept
        return vocabularies.trained_vocabulary(texts, size, self.architecture.vocabulary_kind)

    def task_vocabulary(
        self, splits: Mapping[str, Sequence[Example]], examples: Examples, out: RunFolder | None
    ) -> Vocabulary:
        """Like `text_vocabulary`, but a new one is of whole words if `examples` say so."""
        if not examples.whole_words:
            return self.text_vocabulary(encoding.as_texts(splits["train"]), out)
        if self.spec.vocab_size is not None:
            raise InputError(
                "A vocabulary of whole words is as large as its task needs. Drop --vocab-size, or"
                " add --no-whole-words."
            )
        given = self.spec.vocab
        if not self._words_of_the_model() and given is None:
            return encoding.word_vocabulary(splits)
        if not (brought := self.text_vocabulary([], out)).whole_words:
            raise InputError(
                f"The vocabulary of {given or self.name} is not one of whole words. Keep it with"
                f" --no-whole-words, or {'drop --vocab' if given else 'add --transfer fresh'}."
            )
        return brought

    def _words_of_the_model(self) -> Vocabulary | None:
        """Its vocabulary, unless that is of bare ids or is to be replaced."""
        brought = self.model.require_vocabulary() if self.model else None
        return None if isinstance(brought, IdVocabulary) or self.spec.transfer else brought

    def start(self, vocabulary: Vocabulary, out: RunFolder | None) -> Start:
        transfer = self._transfer(vocabulary)
        architecture = self.architecture
        if self.model is None or transfer:
            architecture = architecture.with_vocab_size(vocabulary.size)
        is_its_own = self.model is not None and self.model.vocabulary is vocabulary
        check_fit(architecture, vocabulary, self.name, is_its_own=is_its_own)
        # The same files may since have been read another way. A run keeps its own reading.
        if (kept := _kept_vocabulary(out)) and _has_same_tokens(kept, vocabulary, out):
            vocabulary = kept
        return Start(self.name, architecture, vocabulary, self.model, transfer)

    def _transfer(self, vocabulary: Vocabulary) -> Transfer | None:
        asked = self.spec.transfer
        if self.model is None:
            if asked:
                raise InputError(
                    f"--transfer needs a trained model; {self.name} has random weights."
                )
            return None
        trained = self.model.vocabulary
        if asked or trained is None or trained.reads_like(vocabulary):
            return asked
        if isinstance(trained, IdVocabulary):
            logger.info(
                "Sampling the new vocabulary's embeddings from the %s trained", trained.count
            )
            return "sampled"
        raise InputError(
            f"{self.name} was trained with another vocabulary. Drop --vocab to keep its own, or"
            " replace its embeddings with --transfer sampled or --transfer fresh."
        )


def _kept_vocabulary(run: RunFolder | None) -> Vocabulary | None:
    if run and run.exists() and vocabularies.is_vocabulary(run.vocabulary):
        return vocabularies.load_vocabulary(run.vocabulary)
    return None


def _has_same_tokens(kept: Vocabulary, vocabulary: Vocabulary, run: RunFolder | None) -> bool:
    if kept.reads_like(vocabulary):
        return True
    # Version 0.1 had rules of its own for a tokenizer's steps and its end token.
    return (
        isinstance(kept, TokenizerVocabulary)
        and isinstance(vocabulary, TokenizerVocabulary)
        and kept.tokenizer.get_vocab() == vocabulary.tokenizer.get_vocab()
        and conventions_of(run).readers is not None
    )


def transfer_embeddings(
    params: Params, trained_rows: range, architecture: Architecture, how: Transfer, seed: int
) -> Params:
    """Weights for `architecture`, whose token tables are new.

    Each `sampled` row copies one of `trained_rows`, drawn with replacement; an untied output table
    follows the same draw. `fresh` rows are initialized as in an untrained model.
    """
    tables = [name for name in _TOKEN_TABLES if name in params]
    if how == "fresh":
        untrained = networks.random_params(architecture.network(), seed)
        return params | {name: jax.device_get(untrained[name]) for name in tables}
    draw = order.generator(seed, order.EMBEDDING_TRANSFER)
    rows = draw.integers(trained_rows.start, trained_rows.stop, architecture.vocab_size)
    return params | {name: params[name][rows] for name in tables}
