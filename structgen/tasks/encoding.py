"""Examples as tokens, and the check that a model could get them right."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from structgen import files
from structgen.errors import InputError
from structgen.tasks.examples import Example, normalize
from structgen.tokens import cache
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class EncodedExamples:
    examples: Sequence[Example]
    prompts: TokenStore  # Both end with the end token.
    targets: TokenStore

    @property
    def fingerprint(self) -> str:
        linear = [example.linear for example in self.examples]
        stores = [self.prompts.fingerprint, self.targets.fingerprint]
        return files.digest(stores + linear if any(linear) else stores)

    def refuse_longer(self, lengths: np.ndarray, limit: int, what: str, remedy: str) -> None:
        if (over := np.flatnonzero(lengths > limit)).size:
            raise InputError(
                f"{self.examples[over[0]].place}: the {what} has {lengths[over[0]]:,} tokens, over"
                f" the limit of {limit:,} ({over.size:,} in all). Nothing is cut: {remedy}."
            )


def as_texts(examples: Sequence[Example]) -> tuple[cache.Text, cache.Text]:
    """The prompts and the targets."""
    return (
        cache.TextInMemory([example.prompt for example in examples]),
        cache.TextInMemory([example.target for example in examples]),
    )


def encode_examples(examples: Sequence[Example], vocabulary: Vocabulary) -> EncodedExamples:
    """Tokenizes examples. A target that the vocabulary cannot spell is refused."""
    inputs, outputs = as_texts(examples)
    prompts = cache.cached_tokens(inputs, vocabulary, end_lines=True, prefix=vocabulary.prefix)
    targets = cache.cached_tokens(outputs, vocabulary, end_lines=True)
    for index, example in enumerate(examples):
        decoded = vocabulary.decode(targets[index].tolist())
        if decoded != example.target and normalize(decoded) != normalize(example.target):
            raise InputError(
                f"{example.place}: the vocabulary turns the target {example.target!r} into"
                f" {decoded!r}, so the model could never be right. Use one that covers it."
            )
    if (unknown := np.flatnonzero(prompts.tokens == vocabulary.unknown_id)).size:
        first = examples[np.searchsorted(prompts.offsets, unknown[0], side="right") - 1]
        logger.warning(
            f"{first.place}: the first of {unknown.size:,} unknown input tokens"
            f" ({unknown.size / prompts.tokens.size:.2%} of this split)."
        )
    return EncodedExamples(examples, prompts, targets)
