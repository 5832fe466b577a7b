"""Counts of a corpus's words, types and sentence lengths, in bounded memory."""

import bisect
import dataclasses
import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping

from structgen.corpora.drop_report import DropReport, FileRead
from structgen.corpora.sources import Skipped
from structgen.trees import Batch

MAX_EXACT_TYPES = 4_000_000


@dataclasses.dataclass(frozen=True)
class SentenceLength:
    """In words. The median and the 90th percentile are by nearest rank."""

    mean: float
    median: int
    percentile_90: int
    maximum: int


@dataclasses.dataclass(frozen=True)
class Statistics:
    """A word is a whitespace token, and a type a distinct word with its case and punctuation."""

    words: int
    words_without_punctuation: int
    types: int
    types_estimated: bool
    lines: int
    sentences: int
    sentence_length: SentenceLength
    skipped: dict[str, Skipped]
    words_read: int
    words_dropped: int
    files: list[FileRead]
    warnings: list[str]


class TypeCounter:
    """Past the limit, it keeps a share of the types chosen by hash (adaptive sampling)."""

    def __init__(self) -> None:
        self._types: set[str] = set()
        self._one_type_in = 1

    def add(self, words: Iterable[str]) -> None:
        self._types.update(filter(self._is_sampled, words) if self.is_estimate else words)
        while len(self._types) > MAX_EXACT_TYPES:
            self._one_type_in *= 2
            self._types = set(filter(self._is_sampled, self._types))

    @property
    def count(self) -> int:
        return len(self._types) * self._one_type_in

    @property
    def is_estimate(self) -> bool:
        return self._one_type_in > 1

    def _is_sampled(self, word: str) -> bool:
        return zlib.crc32(word.encode()) % self._one_type_in == 0


class CorpusCounter:
    """Statistics in the making."""

    def __init__(self) -> None:
        self.words = 0
        self._lines = 0
        self._punctuation = 0
        self._lengths: Counter[int] = Counter()
        self._types = TypeCounter()

    def add(self, batch: Batch) -> None:
        self.add_counts(Counter(" ".join(batch.texts).split()), batch)

    def add_counts(self, counts: Mapping[str, int], batch: Batch) -> None:
        """`counts` says how often each word occurs in the batch."""
        self._lengths.update(batch.words.tolist())
        self.words += int(batch.words.sum())
        self._lines += batch.spaces.count("\n")
        self._punctuation += sum(
            counts[word]
            for word in itertools.filterfalse(str.isalnum, counts)
            if not any(map(str.isalnum, word))
        )
        self._types.add(counts)

    def statistics(self, report: DropReport) -> Statistics:
        sentences, dropped = self._lengths.total(), report.skips.words().total()
        return Statistics(
            words=self.words,
            words_without_punctuation=self.words - self._punctuation,
            types=self._types.count,
            types_estimated=self._types.is_estimate,
            lines=self._lines,
            sentences=sentences,
            sentence_length=SentenceLength(
                self.words / sentences, *map(self._length_at, (50, 90, 100))
            ),
            skipped=dict(report.skips),
            words_read=self.words + dropped,
            words_dropped=dropped,
            files=report.files,
            warnings=report.warnings,
        )

    def _length_at(self, percentile: int) -> int:
        lengths = sorted(self._lengths)
        ranks = list(itertools.accumulate(self._lengths[length] for length in lengths))
        return lengths[bisect.bisect_left(ranks, ranks[-1] * percentile / 100)]
