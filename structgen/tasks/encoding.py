"""Examples as tokens, and the check that a model could get them right."""

import collections
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from structgen import files
from structgen.errors import InputError
from structgen.tasks.examples import Example, warn_of
from structgen.tokens import cache
from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import Vocabulary
from structgen.tokens.words import SPECIAL_NAMES, WordVocabulary, distinct_words

logger = logging.getLogger(__name__)

# The latest splits that have passed, with their vocabularies. Each seed of a grid asks again.
_well_spelled = collections.deque[tuple[str, tuple[Example, ...]]](maxlen=8)


@dataclasses.dataclass(frozen=True)
class EncodedExamples:
    examples: Sequence[Example]
    prompts: TokenStore  # All that the model reads before it writes: see `prompt_text`.
    targets: TokenStore  # With the end token.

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


def prompt_text(example: Example, vocabulary: Vocabulary) -> str:
    """What a model reads after the vocabulary's prefix.

    With whole words the tag comes last and ends the prompt, as in the studies that use them.
    Any other prompt, and one without a tag, is followed by the end token.
    """
    is_tag_last = vocabulary.whole_words and example.tag
    return f"{example.source} {example.tag}" if is_tag_last else example.prompt


def word_vocabulary(splits: Mapping[str, Sequence[Example]]) -> WordVocabulary:
    """The words of every split, so that a small train set does not stop the others' scoring."""
    trained = distinct_words(text for e in splits["train"] for text in (e.tag, e.source, e.target))
    others = (e for name, split in splits.items() for e in split if name != "train" or e.linear)
    words = trained | distinct_words(text for example in others for text in _texts(example))
    if reserved := words.intersection(SPECIAL_NAMES):
        example, word = next(_uses(splits, reserved))
        raise InputError(f"{example.place}: {word} is a special token's name. Use another word.")
    if untrained := words - trained:
        example, word = next(_uses(splits, untrained))
        logger.warning(
            f"{example.place}: {word!r} is in no training example ({len(untrained):,} such words in"
            " all). It has a token, but the model cannot learn what that means."
        )
    return WordVocabulary(sorted(words))


def _texts(example: Example) -> tuple[str, ...]:
    return example.tag, example.source, example.target, example.linear or ""


def _uses(
    splits: Mapping[str, Sequence[Example]], words: set[str]
) -> Iterator[tuple[Example, str]]:
    for examples in splits.values():
        for example in examples:
            yield from ((example, w) for w in sorted(words & distinct_words(_texts(example))))


def with_case(
    outputs: Sequence[str], examples: Sequence[Example], vocabulary: Vocabulary
) -> Sequence[str]:
    """A vocabulary without capitals writes `I_JUMP` as `i_jump`. This restores the targets' case.

    A word that the targets spell in two ways stays as it is, so encoding refuses such a task.
    """
    formal = [example.target for example in examples if example.is_formal]
    if not formal or vocabulary.whole_words or vocabulary.encode(["A"]) != vocabulary.encode(["a"]):
        return outputs
    spellings = collections.defaultdict(list)
    for word in {word for target in formal for word in target.split()}:
        spellings[word.lower()].append(word)
    restored = {lower: word for lower, (word, *others) in spellings.items() if not others}
    return [" ".join(restored.get(word, word) for word in output.split()) for output in outputs]


def encode_examples(examples: Sequence[Example], vocabulary: Vocabulary) -> EncodedExamples:
    """Tokenizes examples. A target that the vocabulary cannot spell is refused."""
    inputs = cache.TextInMemory([prompt_text(example, vocabulary) for example in examples])
    outputs = cache.TextInMemory([example.target for example in examples])
    untagged = [example for example in examples if not example.tag]
    if vocabulary.whole_words and 0 < len(untagged) < len(examples):
        raise InputError(
            f"{untagged[0].place}: has no tag, and the run's other tasks have. Add a tag column."
        )
    is_ended = bool(untagged) or not vocabulary.whole_words
    try:
        prefix = vocabulary.prefix
        prompts = cache.cached_tokens(inputs, vocabulary, end_lines=is_ended, prefix=prefix)
        targets = cache.cached_tokens(outputs, vocabulary, end_lines=True)
    except InputError:  # If it is of an unknown word, this finds the place.
        for example, prompt in zip(examples, inputs.content, strict=True):
            vocabulary.check_words(f"{prompt} {example.target}", example.place)
        raise
    _check_spelling(examples, targets, vocabulary)
    if (unknown := np.flatnonzero(prompts.tokens == vocabulary.unknown_id)).size:
        first = examples[np.searchsorted(prompts.offsets, unknown[0], side="right") - 1]
        logger.warning(
            f"{first.place}: the first of {unknown.size:,} unknown input tokens"
            f" ({unknown.size / prompts.tokens.size:.2%} of this split)."
        )
    if prompts.lost_characters:
        losses = zip(examples, vocabulary.find_lost(inputs.content), strict=True)
        what = "inputs of which the tokenizer loses characters"
        warn_of([example for example, lost in losses if lost], what, "They count as unknown.")
    return EncodedExamples(examples, prompts, targets)


def _check_spelling(
    examples: Sequence[Example], targets: TokenStore, vocabulary: Vocabulary
) -> None:
    if (case := (vocabulary.fingerprint, tuple(examples))) in _well_spelled:
        return
    spelled = [vocabulary.decode(targets[index].tolist()) for index in range(len(examples))]
    for example, decoded in zip(examples, with_case(spelled, examples, vocabulary), strict=True):
        if not example.is_target(decoded):
            raise InputError(
                f"{example.place}: the vocabulary turns the target {example.target!r} into"
                f" {decoded!r}, so the model could never be right. Use one that covers it,"
                " as --whole-words gives a model that is not yet trained."
            )
    _well_spelled.append(case)
