"""Counts the sentences of a corpus that match patterns, and draws some of them to read."""

import logging
import os
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from structgen import files
from structgen.corpora import open_corpus
from structgen.corpora.batches import read_batches
from structgen.errors import InputError
from structgen.patterns.pattern import Pattern, Span
from structgen.patterns.reading import read_pattern
from structgen.trees import DEFAULT_PARSER, Batch

logger = logging.getLogger(__name__)


class Example(TypedDict):
    sentence: int  # Its number in the corpus, from 1.
    text: str
    spans: list[Span]


class Counts(TypedDict):
    sentences: int
    words: int
    matches: dict[str, int]
    unparsed: NotRequired[int]
    examples: NotRequired[dict[str, list[Example]]]


class _Tally:
    """One pattern's count, and the matches with the least random keys, which are an even sample."""

    def __init__(self, pattern: Pattern, size: int, seed: int) -> None:
        self.pattern = pattern
        self.count = 0
        self._size = size
        self._random = np.random.default_rng(seed)
        self._drawn: dict[float, Example] = {}

    def add(self, batch: Batch, sentences_before: int) -> None:
        matched = np.flatnonzero(self.pattern.matches(batch))
        self.count += len(matched)
        keys = self._random.random(len(matched))
        least = np.argsort(keys)[: self._size]
        entrants = dict(zip(keys[least].tolist(), matched[least].tolist(), strict=True))

        def example(index: int) -> Example:
            number, spans = sentences_before + index + 1, self.pattern.spans(batch, index)
            return Example(sentence=number, text=batch.texts[index], spans=spans)

        kept = sorted([*self._drawn, *entrants])[: self._size]
        self._drawn = {key: self._drawn.get(key) or example(entrants[key]) for key in kept}

    def examples(self) -> list[Example]:
        return sorted(self._drawn.values(), key=lambda example: example["sentence"])


def count(
    sources: files.Paths,
    patterns: files.Paths,
    *,
    show: int = 0,
    seed: int = 0,
    parser: str = DEFAULT_PARSER,
    **options: Any,
) -> Counts:
    """The corpus's sentences and words, and how many of the sentences match each pattern.

    Args:
        patterns: Built-in names, regular expressions, or files of tree patterns.
        show: How many `examples` to draw at random from each pattern's matches.
        parser: The spaCy model for text that has no trees, if a pattern needs them.
        options: Those of `open_corpus`.
    """
    texts = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
    if not texts:
        raise InputError("Nothing to count. Give a pattern, such as --pattern subject-rc.")
    if show < 0:
        raise InputError(f"--show must be 0 or more, not {show}.")
    chosen = [read_pattern(text) for text in dict.fromkeys(map(str, texts))]
    corpus = open_corpus(files.as_paths(sources), seed=seed, **options)
    tallies = {pattern.name: _Tally(pattern, show, seed) for pattern in chosen}

    needs_trees = any(pattern.needs_trees for pattern in chosen)
    batches = read_batches(corpus, trees=needs_trees, parser=parser)
    for pattern in chosen:
        batches = pattern.checked(batches)
    sentences = words = unparsed = 0
    for batch in batches:
        for tally in tallies.values():
            tally.add(batch, sentences)
        sentences += len(batch)
        words += int(batch.words.sum())
        unparsed += batch.unparsed

    matches = {name: tally.count for name, tally in tallies.items()}
    counts = Counts(sentences=sentences, words=words, matches=matches)
    if unparsed:
        counts["unparsed"] = unparsed
    if show:
        counts["examples"] = {name: tally.examples() for name, tally in tallies.items()}
    _warn_of_idle_expressions(chosen, matches)
    return counts


def _warn_of_idle_expressions(patterns: Sequence[Pattern], matches: dict[str, int]) -> None:
    for pattern in patterns:
        if not pattern.needs_trees and not matches[pattern.name]:
            logger.warning(
                f"{pattern.name!r} was read as a regular expression, and matches nothing."
                " `structgen count --list` gives the built-in patterns."
            )
