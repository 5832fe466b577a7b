"""Trees for a stream of raw text: from the cache, or else parsed on all cores and added to it."""

import contextlib
import dataclasses
import itertools
import logging
import time
from collections.abc import Iterable, Iterator, Sequence

from structgen import files
from structgen.tokens.cache import in_blocks
from structgen.trees.batch import Batch
from structgen.trees.cache import TreeCache, open_cache
from structgen.trees.parser import DEFAULT_PARSER, Parser, find_parser

logger = logging.getLogger(__name__)

# About half a second's work, which is the most that an interruption costs each core.
CHUNK_CHARACTERS = 50_000
_SECONDS_BETWEEN_REPORTS = 15


def with_trees(batches: Iterable[Batch], parser: str = DEFAULT_PARSER) -> Iterator[Batch]:
    """The same batches, of which those without trees get the parser's."""
    progress = _Progress()
    for is_raw, alike in itertools.groupby(batches, lambda batch: batch.trees is None):
        if is_raw:
            yield from _parsed(alike, find_parser(parser), progress)
        else:
            yield from alike
    progress.report()


@dataclasses.dataclass
class _Progress:
    sentences: int = 0
    words: int = 0
    reported: float = dataclasses.field(default_factory=time.monotonic)

    def add(self, texts: Sequence[str]) -> None:
        self.sentences += len(texts)
        self.words += sum(len(text.split()) for text in texts)
        if time.monotonic() > self.reported + _SECONDS_BETWEEN_REPORTS:
            self.report()

    def report(self) -> None:
        self.reported = time.monotonic()
        if self.sentences:
            logger.info(f"Parsed {self.sentences:,} new sentences, with {self.words:,} words.")


def _parsed(batches: Iterator[Batch], parser: Parser, progress: _Progress) -> Iterator[Batch]:
    from structgen.trees import workers  # loky comes with the parser's extra.

    with open_cache(parser) as cache:
        for batch in batches:
            if trees := cache.read(batch.texts):
                yield dataclasses.replace(batch, trees=trees)
                continue
            # One batch would not keep many cores busy.
            several = [batch, *itertools.islice(batches, workers.cores() // 2)]
            _fill(cache, [text for one in several for text in one.texts], parser, progress)
            yield from (dataclasses.replace(one, trees=cache.read(one.texts)) for one in several)


def _fill(cache: TreeCache, texts: Sequence[str], parser: Parser, progress: _Progress) -> None:
    from structgen.trees import workers

    missing = cache.missing(texts)
    if sum(map(len, missing)) <= CHUNK_CHARACTERS:
        cache.add(missing, parser.parse(missing))
        progress.add(missing)
        return
    if not progress.sentences:
        logger.info(
            f"Parsing with {parser.name} into {cache.path.parent}. Each sentence is parsed once, so"
            " a command that is stopped goes on when it is repeated."
        )
    # The conditions of a grid would otherwise each parse the same text at the same time.
    with files.taking_turns(cache.path.with_suffix(".lock"), "trees"):
        chunks = list(in_blocks(cache.missing(missing), CHUNK_CHARACTERS))
        with contextlib.closing(workers.parse_chunks(parser, chunks)) as parsed:
            for chunk, trees in zip(chunks, parsed, strict=True):
                cache.add(chunk, trees)
                progress.add(chunk)
