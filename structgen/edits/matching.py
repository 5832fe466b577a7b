"""Sampling sentences so that their lengths are distributed as another corpus's are."""

import bisect
import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from structgen.corpora import open_corpus
from structgen.corpora.batches import read_batches
from structgen.edits.account import LengthMatch
from structgen.edits.choosing import Chooser
from structgen.edits.edit import Change, Context, Editor, EditWithSource, check_count, check_share
from structgen.edits.words import contents_of, lengths_of
from structgen.errors import InputError
from structgen.trees import Batch
from structgen.trees.spool import Spool

_ROUNDING = 1e-9
_SLIVER = 0.05  # Of a corpus's words.


@dataclasses.dataclass(frozen=True)
class MatchLength(EditWithSource):
    """Draws `words` words, or as many as it can.

    Where a length runs out, sentences of the nearest lengths stand in. `tolerance` is the greatest
    share of the sample that they may be.
    """

    verb, usage = "match-length", "match-length SOURCE [words=N] [tolerance=T]"

    _: dataclasses.KW_ONLY
    words: int | None = None
    tolerance: float = 0.01

    def __post_init__(self) -> None:
        check_count("words", self.words, 1)
        check_share("tolerance", self.tolerance)
        object.__setattr__(self, "tolerance", float(self.tolerance))

    def _content(self) -> Any:
        return [open_corpus([self.source]).fingerprint(), self.options]

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        to_match = contents_of(read_batches(open_corpus([self.source]))).lengths
        supply = _Supply.of(corpus, to_match, context.spool)
        taken = supply.sample(self._sentences(supply, context))
        context.lengths = supply.match(taken)
        wanted, available = (dict(enumerate(each.tolist())) for each in (taken, supply.sentences))
        chooser = Chooser(wanted, available, context.random())
        return lambda batch: Change(keep=chooser.choose(context.spool.take()))

    def _sentences(self, supply: "_Supply", context: Context) -> int:
        """How many the sample has."""
        counts = range(1, supply.sentences.sum() + 1)
        most = bisect.bisect(counts, self.tolerance + _ROUNDING, key=supply.share_lacking)
        possible, held = supply.size(most), int(supply.words.sum())
        if most and self.words is None:
            if possible < _SLIVER * held:
                context.notes.append(
                    f"only {possible:,} of {held:,} words can have these lengths. For a larger"
                    " sample that matches less well, raise tolerance=T and give a size."
                )
            return most
        asked = self.words or 1
        if asked <= possible:
            return 1 + bisect.bisect_left(counts, asked, hi=most - 1, key=supply.size)
        remedy = f"Ask for {possible} words or fewer" if possible else "Use another corpus"
        if asked <= held:
            needed = counts[bisect.bisect_left(counts, asked, key=supply.size)]
            tolerance = min(math.floor(100 * supply.share_lacking(needed) + 1) / 100, 1)
            match = supply.match(supply.sample(needed))
            remedy += (
                f", or write tolerance={tolerance:g}, which gives a mean length of"
                f" {match.mean:.1f} where {match.wanted_mean:.1f} is wanted"
            )
        raise InputError(
            f"at most {possible:,} of the corpus's {held:,} words can have these lengths, for lack"
            f" of sentences of length {supply.scarcest()}. {remedy}."
        )


@dataclasses.dataclass(frozen=True)
class _Supply:
    """By length: the share of sentences that is wanted, and the corpus's sentences and words."""

    wanted: np.ndarray
    sentences: np.ndarray
    words: np.ndarray

    @classmethod
    def of(cls, corpus: Iterable[Batch], to_match: Mapping[int, int], spool: Spool) -> Self:
        table = np.zeros((3, max(to_match) + 1), np.int64)
        table[0, list(to_match)] = list(to_match.values())
        for batch in corpus:
            spool.put(lengths := lengths_of(batch))
            table = np.pad(table, [(0, 0), (0, max(lengths.max() + 1 - table.shape[1], 0))])
            np.add.at(table[1], lengths, 1)
            np.add.at(table[2], lengths, batch.words)
        return cls(table[0] / table[0].sum(), table[1], table[2])

    def share_lacking(self, count: int) -> float:
        """Of a sample of `count` sentences, the share whose lengths have run out."""
        return math.fsum(np.maximum(self.wanted - self.sentences / count, 0))

    def scarcest(self) -> int:
        lengths = np.flatnonzero(self.wanted)
        return int(lengths[np.argmin((self.sentences[lengths] + 1) / self.wanted[lengths])])

    def sample(self, count: int) -> np.ndarray:
        """How many sentences of each length a sample of `count` has."""
        # Rounding the running total keeps the sum, and gives a thin tail of lengths its share.
        due = np.diff(np.rint(np.cumsum(self.wanted) * count).astype(np.int64), prepend=0)
        taken = np.minimum(due, self.sentences)
        for length, lacking in enumerate((due - taken).tolist()):
            if lacking:
                nearest = np.argsort(abs(np.arange(len(due)) - length), kind="stable")
                spare = np.cumsum((self.sentences - taken)[nearest])
                taken[nearest] += np.diff(np.minimum(spare, lacking), prepend=0)
        return taken

    def size(self, count: int) -> int:
        """The words to expect in a sample of `count` sentences, with the punctuation."""
        return round(math.fsum(self.sample(count) * self.words / np.maximum(self.sentences, 1)))

    def match(self, taken: np.ndarray) -> LengthMatch:
        achieved, lengths = taken / taken.sum(), np.arange(len(taken))
        return LengthMatch(
            wanted_mean=math.fsum(self.wanted * lengths),
            mean=math.fsum(achieved * lengths),
            share_off=math.fsum(abs(achieved - self.wanted)) / 2,
            wanted=_by_length(self.wanted),
            achieved=_by_length(achieved),
        )


def _by_length(shares: np.ndarray) -> dict[int, float]:
    return {length: share for length, share in enumerate(shares.tolist()) if share}
