"""A corpus as batches of sentences."""

import itertools
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from structgen.corpora.corpus import Corpus, read
from structgen.corpora.drop_report import DropReport
from structgen.corpora.sentences import sentences_and_spaces
from structgen.corpora.sources import Listing
from structgen.corpora.treebanks import LineWithTree
from structgen.tokens.cache import in_blocks
from structgen.trees import DEFAULT_PARSER, Batch, with_trees

BATCH_CHARACTERS = 2**20


def read_batches(
    corpus: Corpus, *, trees: bool = False, parser: str = DEFAULT_PARSER
) -> Iterator[Batch]:
    """Streams the corpus's sentences. With `trees`, those that have none are parsed."""
    batches = as_batches(corpus.lines())
    return with_trees(batches, parser) if trees else batches


def read_batches_with_report(
    corpus: Corpus, listing: Listing | None
) -> tuple[Iterator[Batch], DropReport]:
    """The batches, and a report of all else that is complete once they have been read."""
    lines, report = read(corpus, listing)
    return as_batches(lines), report


def as_batches(lines: Iterable[str]) -> Iterator[Batch]:
    """The sentences of stripped lines. A treebank's line is one sentence, and keeps its tree."""
    for trees, alike in itertools.groupby(lines, lambda line: getattr(line, "trees", None)):
        if trees is None:
            yield from map(_split, in_blocks(alike, BATCH_CHARACTERS))
        else:
            sentences = cast(list[LineWithTree], list(alike))
            positions = np.array([sentence.position for sentence in sentences])
            yield Batch.of(list(map(str, sentences)), trees.take(positions))


def _split(lines: Iterable[str]) -> Batch:
    texts, spaces = [], []
    for line in lines:
        sentences, between = sentences_and_spaces(line)
        texts += sentences
        spaces += between
        spaces.append("\n")
    return Batch(texts, spaces)
