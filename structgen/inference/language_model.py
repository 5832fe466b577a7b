"""All that an evaluator sees of a model.

Every model gives log-probabilities. Anything more is a capability, which an evaluator asks for with
`isinstance`, and never by the name of a family. A new kind of model implements the
protocols that it can. Making one runs nothing, so that all input is checked before any compiling.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from structgen.interop.provenance import Provenance
from structgen.settings.bindings import Settings
from structgen.settings.schema import Decoding
from structgen.tokens.batches import Batch
from structgen.tokens.vocabulary import Vocabulary

Ids = Sequence[int] | np.ndarray
Tokens = tuple[int, ...]


class TokenRow(NamedTuple):
    """What a model reads, and the tokens that it is then scored on."""

    inputs: Ids
    targets: Ids
    places: Ids = ()  # For a masked model, where in the inputs each target is predicted.


class EncodedSentence(NamedTuple):
    context: Tokens  # Read, and not scored.
    spans: tuple[Tokens, ...]  # All that is scored, whole or in words.

    @property
    def tokens(self) -> Tokens:
        return tuple(itertools.chain(*self.spans))


class SentenceRule(Protocol):
    """How a model gives a sentence a score."""

    vocabulary: Vocabulary
    description: str  # It is stored with scores, and only scores that agree on it are compared.
    max_tokens: int

    def encode(self, context: str, text: str) -> EncodedSentence: ...

    def rows(self, sentence: EncodedSentence) -> Iterator[TokenRow]:
        """What the model is run on."""

    def token_scores(self, sentence: EncodedSentence, by_row: Sequence[np.ndarray]) -> np.ndarray:
        """Those that make up its score, among the log-probabilities of its rows' targets."""


class LanguageModel(Provenance, Protocol):
    title: str  # Of its family, for messages.
    has_weights: bool  # Not in a rehearsal, or before training, when it only serves checks.
    vocabulary: Vocabulary

    @property
    def context(self) -> int | None:
        """The most tokens that it can read, if there is a limit."""

    def __hash__(self) -> int:
        """By identity, so that an evaluator can keep what it has computed for one model."""
        return id(self)

    def sentence_rule(self, as_written: bool = False) -> SentenceRule | None:
        """None if it cannot score a sentence. One that is `as_written` gets no space before it."""

    def log_probabilities(self, rows: Sequence[TokenRow]) -> list[np.ndarray]:
        """The natural log-probability of each target of each row."""


@runtime_checkable
class Generative(LanguageModel, Protocol):
    """It writes an output after a prompt."""

    def generate(
        self, prompts: Sequence[Ids], settings: Decoding, drafts: Sequence[Sequence[Ids]] = ()
    ) -> list[list[int]]:
        """The greedy output after each prompt, without the end token.

        Each of `drafts` has a guess at every prompt's output. They change none, and may be ignored.
        """

    def output_log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[np.ndarray]:
        """For each prompt and output, that of each of the output's tokens."""


class Expectations(NamedTuple):
    """Natural log-probabilities, with one entry for each token, the start token among them."""

    token: np.ndarray  # Of that token after those before it, and 0 for the start token.
    word_end: np.ndarray  # That the next token opens a word or ends the text.
    no_opener: np.ndarray  # That the next token opens no word.


class Opening(NamedTuple):
    """Tokens that many prompts follow."""

    ids: Tokens
    width: int  # The length of the longest that will be used, so that all can share one shape.


def of_outputs(
    score: Callable[[Sequence[TokenRow]], list[np.ndarray]], pairs: Sequence[tuple[Tokens, Tokens]]
) -> list[np.ndarray]:
    """What a causal model's `score` gives each output's tokens, when they follow their prompt."""
    lines = (prompt + output for prompt, output in pairs)
    scores = score([TokenRow(line[:-1], line[1:]) for line in lines])
    return [line[-len(output) :] for line, (_, output) in zip(scores, pairs, strict=True)]


@runtime_checkable
class Causal(Generative, Protocol):
    """It predicts each token from those before it. A row's targets are its inputs, one step on."""

    @property
    def context(self) -> int: ...

    def expectations(self, texts: Collection[Tokens], window: int) -> dict[Tokens, Expectations]:
        """For `texts` of any length, from the start token on, read `window` tokens at a time."""

    def log_probabilities_after(
        self, opening: Opening, pairs: Sequence[tuple[Tokens, Tokens]]
    ) -> list[np.ndarray]:
        """Like `output_log_probabilities`, for prompts that follow `opening`."""

    def complete(
        self,
        opening: Opening,
        prompts: Sequence[Ids],
        limits: Sequence[int],
        stops: Collection[int],
        size: tuple[int, int],
    ) -> list[list[int]]:
        """The greedy output after `opening` and each prompt, up to its limit or one of `stops`.

        `size` is the most prompts of any call, and the most tokens of a prompt with its limit.
        """


@runtime_checkable
class Masked(LanguageModel, Protocol):
    """It predicts tokens from both sides. A row's targets stand at its `places`, which may repeat.

    The inputs are all that it reads, with the start token, any masks and the end token.
    """

    @property
    def context(self) -> int: ...

    @property
    def mask_id(self) -> int: ...


class Piece(NamedTuple):
    """Tokens that are read by themselves."""

    inputs: np.ndarray  # Ids, or the states of the layer before.
    positions: np.ndarray  # They may have gaps.


@runtime_checkable
class Layered(LanguageModel, Protocol):
    """It has hidden states. Those of the last layer have been through any final norm."""

    @property
    def depth(self) -> int:
        """The layers that read a text."""

    def frame(self, is_tagged: bool) -> tuple[Tokens, Tokens]:
        """What it reads before a sentence and after it. `is_tagged` is for a task with tags."""

    def states(self, texts: Sequence[Ids]) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's index and (depth + 1, tokens, width) states, in any order of texts.

        The first are the input of the first layer.
        """


@runtime_checkable
class Piecewise(Layered, Protocol):
    """It can run some of its layers on some of a text's tokens."""

    def piece_states(
        self, pieces: Iterable[Piece], depths: range, longest: int
    ) -> Iterator[np.ndarray]:
        """Each piece's states after the layers at `depths`. All positions are below `longest`."""


class Labelled(Protocol):
    @property
    def ids(self) -> np.ndarray: ...

    @property
    def label(self) -> int: ...


class FittedClassifier(Protocol):
    def logits(self, items: Sequence[Labelled]) -> np.ndarray:
        """(items, classes)."""


@runtime_checkable
class Classifying(LanguageModel, Protocol):
    """A copy of it can be fine-tuned to classify texts."""

    classifier_description: str  # It is stored with scores.

    @property
    def text_end(self) -> Tokens:
        """What follows each of an item's texts."""

    def check_classifier(self, settings: Settings) -> None:
        """Refuses settings that it cannot be trained with."""

    def fit_classifier(
        self,
        name: str,
        classes: int,
        train: Sequence[Labelled],
        settings: Settings,
        judge: Callable[[FittedClassifier], float],
    ) -> tuple[FittedClassifier, list[float]]:
        """That of the first epoch which `judge` scores highest, and each epoch's score."""


@runtime_checkable
class Trainable(LanguageModel, Protocol):
    """It has the loss that it is pre-trained with."""

    def mean_loss(self, stream: Iterable[Batch]) -> float: ...
