"""Trees for a stream of raw text: from the cache, or else parsed on all cores and added to it."""

import contextlib
import dataclasses
import itertools
import logging
import time
from collections.abc import Iterable, Iterator, Sequence

from structgen import files
from structgen.tokens.cache import in_blocks
from structgen.trees import english
from structgen.trees.batch import Batch
from structgen.trees.cache import SHELF, TreeCache, open_cache
from structgen.trees.parser import DEFAULT_PARSER, Parser, find_parser
from structgen.trees.spool import open_spool

logger = logging.getLogger(__name__)

# About half a second's work, which is the most that an interruption costs each core.
CHUNK_CHARACTERS = 50_000
_SECONDS_BETWEEN_REPORTS = 15
_SAMPLED_SENTENCES = 1000


def with_trees(batches: Iterable[Batch], parser: str = DEFAULT_PARSER) -> Iterator[Batch]:
    """The same batches, of which those without trees get the parser's."""
    remaining = iter(batches)
    for batch in remaining:
        if batch.trees is not None:
            yield batch
            continue
        # Only now is it sure that a parser is needed.
        pipeline = find_parser(parser)
        if parser == DEFAULT_PARSER:
            _warn_if_not_english(batch)
        with open_cache(pipeline) as cache:
            yield from _parsed(itertools.chain([batch], remaining), cache, pipeline)


def _parsed(batches: Iterator[Batch], cache: TreeCache, parser: Parser) -> Iterator[Batch]:
    for batch in batches:
        if (batch := _from_cache(batch, cache)).trees:
            yield batch
        elif sum(map(len, missing := cache.missing(batch.texts))) <= CHUNK_CHARACTERS:
            cache.add(missing, parser.parse(missing))
            yield _from_cache(batch, cache)
        else:
            yield from _parsed_on_all_cores(itertools.chain([batch], batches), cache, parser)


def _from_cache(batch: Batch, cache: TreeCache) -> Batch:
    return dataclasses.replace(batch, trees=batch.trees or cache.read(batch.texts))


def _warn_if_not_english(batch: Batch) -> None:
    if english.is_surely_not_english(" ".join(batch.texts[:_SAMPLED_SENTENCES])):
        logger.warning(
            f"This text is not English, so the trees of {DEFAULT_PARSER} mean nothing. Name a spaCy"
            " pipeline of its language with --parser, or give CoNLL-U."
        )


def _parsed_on_all_cores(
    batches: Iterable[Batch], cache: TreeCache, parser: Parser
) -> Iterator[Batch]:
    """Reading is far quicker than parsing. Done first, it gives a total and finds any bad line."""
    from structgen.trees import workers  # loky comes with the parser's extra.

    with open_spool(SHELF) as spool:
        progress = _Progress()
        for batch in batches:
            spool.put(batch)
            progress.total += 0 if batch.trees else len(batch)
        logger.info(
            f"Parsing {progress.total:,} sentences with {parser.name} into {cache.path.parent}."
            " Each is parsed once, so a command that is stopped goes on when it is repeated."
        )
        waiting = spool.take_all()
        # One batch would not keep many cores busy.
        while several := list(itertools.islice(waiting, 1 + workers.cores() // 2)):
            texts = [text for batch in several if not batch.trees for text in batch.texts]
            # The conditions of a grid would otherwise each parse the same text at the same time.
            with files.taking_turns(cache.path.with_suffix(".lock"), "trees"):
                missing = cache.missing(texts)
                progress.done += len(texts) - len(missing)
                chunks = list(in_blocks(missing, CHUNK_CHARACTERS))
                with contextlib.closing(workers.parse_chunks(parser, chunks)) as parsed:
                    for chunk, trees in zip(chunks, parsed, strict=True):
                        cache.add(chunk, trees)
                        progress.add(chunk)
            yield from (_from_cache(batch, cache) for batch in several)
        progress.report()


@dataclasses.dataclass
class _Progress:
    done: int = 0
    total: int = 0
    reported: float = dataclasses.field(default_factory=time.monotonic)

    def add(self, texts: Sequence[str]) -> None:
        self.done += len(texts)
        if time.monotonic() > self.reported + _SECONDS_BETWEEN_REPORTS:
            self.report()

    def report(self) -> None:
        self.reported = time.monotonic()
        logger.info(
            f"Parsed {self.done:,} of {self.total:,} sentences ({self.done / self.total:.0%})."
        )
