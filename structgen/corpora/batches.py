"""A corpus as batches of sentences."""

import re
from collections.abc import Iterable, Iterator

from structgen.corpora.corpus import Corpus
from structgen.corpora.sentences import split_sentences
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
            *earlier, last = split_sentences(line)
            end = 0
            for sentence in earlier:
                space = _SPACE.match(line, end + len(sentence))
                texts.append(sentence)
                spaces.append(space[0])
                end = space.end()
            texts.append(last)
            spaces.append("\n")
        yield Batch(texts, spaces)


_SPACE = re.compile(r"\s*")
