"""This package's networks as language models: causal, masked, and encoder-decoder."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from etils import epy

from structgen.errors import InputError
from structgen.families.ngram import NGram
from structgen.inference.language_model import (
    Causal,
    Classifying,
    Expectations,
    FittedClassifier,
    Generative,
    Ids,
    Labelled,
    LanguageModel,
    Masked,
    Opening,
    Piece,
    Piecewise,
    TokenRow,
    Tokens,
    Trainable,
    of_outputs,
)
from structgen.inference.ngram_model import NGramModel
from structgen.inference.sentence_rules import LeftToRight, TokenByToken, WordByWord
from structgen.inference.windows import in_windows, token_classes
from structgen.interop.model import Model
from structgen.settings.bindings import Settings
from structgen.settings.schema import (
    CausalModeling,
    Classification,
    Decoding,
    Layout,
    MaskedModeling,
    Precision,
    SpanCorruption,
)
from structgen.tokens.batches import Batch

with epy.lazy_imports():
    import jax

    from structgen.inference import (
        batching,
        classification,
        generation,
        next_tokens,
        packed_rows,
        prefix_cache,
        scoring,
        states,
    )
    from structgen.training import sharding

if TYPE_CHECKING:
    from structgen.models.networks import Network
    from structgen.training.trainer import Trainer


def ready_to_run(
    model: Model, trainer: Trainer | None = None, dtype: Precision = "float32"
) -> LanguageModel:
    """Its weights go to the devices when first needed, or are a `trainer`'s and lie there."""
    if isinstance(model.architecture, NGram):
        if dtype != "float32":
            raise InputError(
                f"{model.name} is an n-gram model, which has no {dtype}. Drop --dtype."
            )
        return NGramModel(model)
    return _BY_OBJECTIVE[model.architecture.objective](model, trainer, dtype)


class NetworkModel(Piecewise, Classifying, Trainable):
    def __init__(self, stored: Model, trainer: Trainer | None, dtype: Precision) -> None:
        self._stored, self._trainer, self._dtype = stored, trainer, dtype
        self.name, self.title = stored.name, stored.architecture.title
        self.origin, self.kept_sentences = stored.origin, stored.kept_sentences
        self.vocabulary, self.has_weights = stored.require_vocabulary(), bool(stored.params)

    @functools.cached_property
    def placed(self) -> batching.PlacedNetwork:
        params = self._stored.params
        if trainer := self._trainer:
            return batching.PlacedNetwork(cast("Network", trainer.network), params, trainer.mesh)
        mesh = sharding.build_mesh(Layout())
        everywhere = sharding.replicated(mesh)

        def place(array: np.ndarray) -> jax.Array:
            """A CPU uses the array where it lies, so no program may donate it."""
            return jax.make_array_from_callback(array.shape, everywhere, lambda _: array)

        network = self._stored.architecture.network(self._dtype)
        return batching.PlacedNetwork(network, jax.tree.map(place, params), mesh)

    @property
    def depth(self) -> int:
        encoder, decoder = self._stored.architecture.layers_per_token()
        return encoder or decoder

    def states(self, texts: Sequence[Ids]) -> Iterator[tuple[int, np.ndarray]]:
        return states.of_every_layer(self.placed, texts, self.depth)

    def piece_states(
        self, pieces: Iterable[Piece], depths: range, longest: int
    ) -> Iterator[np.ndarray]:
        return states.of_pieces(self.placed, pieces, depths, longest)

    def mean_loss(self, stream: Iterable[Batch]) -> float:
        return scoring.mean_loss(self.placed, stream)

    def check_classifier(self, settings: Settings) -> None:
        options, layout = settings[Classification], settings[Layout]
        sharding.count_microbatches(options.batch_size, layout, sharding.build_mesh(layout))
        if self.context and options.length > self.context:
            raise InputError(
                f"Texts of {options.length:,} tokens do not fit the context of {self.name}."
                f" Use --length {self.context}."
            )

    def fit_classifier(
        self,
        name: str,
        classes: int,
        train: Sequence[Labelled],
        settings: Settings,
        judge: Callable[[FittedClassifier], float],
    ) -> tuple[FittedClassifier, list[float]]:
        dtype = settings[Classification].dtype
        classifier = classification.Classifier(self._stored.architecture, classes, dtype)
        return classification.fit(name, classifier, self._stored.params, train, settings, judge)


class _GenerativeModel(NetworkModel, Generative):
    def generate(
        self, prompts: Sequence[Ids], settings: Decoding, drafts: Sequence[Sequence[Ids]] = ()
    ) -> list[list[int]]:
        (network, params, mesh), end = self.placed, self.vocabulary.eos_id
        return generation.generate(network, params, prompts, end, settings, mesh, drafts)


class DecoderModel(_GenerativeModel, Causal):
    classifier_description = (
        "A linear head on the last token of the texts, joined with no separator."
    )

    @property
    def context(self) -> int:
        return cast(int, self._stored.architecture.context)

    @property
    def text_end(self) -> Tokens:
        return ()

    def frame(self, is_tagged: bool) -> tuple[Tokens, Tokens]:
        return (self.vocabulary.start_id,), ()

    def sentence_rule(self, as_written: bool = False) -> LeftToRight:
        return LeftToRight(self.vocabulary, self.context, as_written)

    def log_probabilities(self, rows: Sequence[TokenRow]) -> list[np.ndarray]:
        return scoring.left_to_right(self.placed, rows)

    def output_log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[np.ndarray]:
        return of_outputs(self.log_probabilities, pairs)

    def log_probabilities_after(
        self, opening: Opening, pairs: Sequence[tuple[Tokens, Tokens]]
    ) -> list[np.ndarray]:
        score = functools.partial(prefix_cache.log_probabilities, self.placed, opening)
        return of_outputs(score, pairs)

    def expectations(self, texts: Collection[Tokens], window: int) -> dict[Tokens, Expectations]:
        score = functools.partial(next_tokens.of_windows, self.placed, self._token_classes, window)
        return in_windows(score, texts, window, self.vocabulary.prefix)

    @functools.cached_property
    def _token_classes(self) -> np.ndarray:
        return token_classes(self._stored.architecture.vocab_size, self.vocabulary)

    def complete(
        self,
        opening: Opening,
        prompts: Sequence[Ids],
        limits: Sequence[int],
        stops: Collection[int],
        size: tuple[int, int],
    ) -> list[list[int]]:
        return prefix_cache.complete(self.placed, opening, prompts, limits, stops, size)


class EncoderDecoderModel(_GenerativeModel):
    """Its states are the encoder's."""

    classifier_description = (
        "A linear head on the decoder's first step; an end token follows each text."
    )

    @property
    def context(self) -> int | None:
        return self._stored.architecture.context

    @property
    def text_end(self) -> Tokens:
        return (self.vocabulary.eos_id,)

    def frame(self, is_tagged: bool) -> tuple[Tokens, Tokens]:
        # With whole words, a tag ends its prompts, and no end token does.
        is_open = self.vocabulary.whole_words and is_tagged
        return self.vocabulary.prefix, () if is_open else self.text_end

    def sentence_rule(self, as_written: bool = False) -> WordByWord | None:
        return WordByWord(self.vocabulary) if self.vocabulary.sentinels else None

    def log_probabilities(self, rows: Sequence[TokenRow]) -> list[np.ndarray]:
        return packed_rows.log_probabilities(self.placed, rows)

    def output_log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[np.ndarray]:
        return self.log_probabilities([TokenRow(*pair) for pair in pairs])


class MaskedModel(NetworkModel, Masked):
    classifier_description = (
        "A linear head on the start token, with no pooler; one end token follows each text."
    )

    @property
    def context(self) -> int:
        return cast(int, self._stored.architecture.context)

    @property
    def mask_id(self) -> int:
        return cast(int, self.vocabulary.mask_id)

    @property
    def text_end(self) -> Tokens:
        return self.vocabulary.suffix or (self.vocabulary.eos_id,)

    def frame(self, is_tagged: bool) -> tuple[Tokens, Tokens]:
        return self.vocabulary.prefix, self.vocabulary.suffix

    def sentence_rule(self, as_written: bool = False) -> TokenByToken:
        return TokenByToken(self)

    def log_probabilities(self, rows: Sequence[TokenRow]) -> list[np.ndarray]:
        return scoring.from_both_sides(self.placed, rows)

    def mean_loss(self, stream: Iterable[Batch]) -> float:
        return scoring.mean_masked_loss(self.placed, stream)


_BY_OBJECTIVE: dict[type, type[DecoderModel | EncoderDecoderModel | MaskedModel]] = {
    CausalModeling: DecoderModel,
    SpanCorruption: EncoderDecoderModel,
    MaskedModeling: MaskedModel,
}
