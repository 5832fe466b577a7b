"""A corpus as batches of sentences."""

from collections.abc import Iterable, Iterator

from structgen.corpora.corpus import Corpus
from structgen.corpora.sentences import sentences_and_spaces
from structgen.tokens.cache import in_blocks
from structgen.trees import DEFAULT_PARSER, Batch, with_trees

BATCH_CHARACTERS = 2**20


def read_batches(
    corpus: Corpus, *, trees: bool = False, parser: str = DEFAULT_PARSER
) -> Iterator[Batch]:
    """Streams the corpus's sentences. With `trees`, those that have none are parsed."""
    batches = as_batches(corpus.lines())
    return with_trees(batches, parser) if trees else batches


def as_batches(lines: Iterable[str]) -> Iterator[Batch]:
    """The sentences of stripped lines, without trees."""
    for block in in_blocks(lines, BATCH_CHARACTERS):
        texts, spaces = [], []
        for line in block:
            sentences, between = sentences_and_spaces(line)
            texts += sentences
            spaces += [*between, "\n"]
        yield Batch(texts, spaces)
