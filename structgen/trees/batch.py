"""Many sentences at once, in columns, so that nothing has to loop over their tokens."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from structgen.trees.sentence import Sentence, Token

if TYPE_CHECKING:
    import pyarrow

TEXT_FIELDS = ("form", "lemma", "upos", "xpos", "feats", "deprel")


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """A string for each token: `values[codes[token]]`. Values are distinct; some may be unused."""

    codes: np.ndarray
    values: Sequence[str]

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        code_of = collections.defaultdict[str, int](itertools.count().__next__)
        return cls(np.fromiter(map(code_of.__getitem__, strings), np.int32), list(code_of))

    @classmethod
    def of_arrow(cls, strings: "pyarrow.Array") -> Self:
        encoded = strings.dictionary_encode()
        return cls(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())

    def where(self, test: Callable[[str], object]) -> np.ndarray:
        """Which tokens pass `test`, which is asked once for each distinct value."""
        return np.fromiter(map(bool, map(test, self.values)), bool)[self.codes]

    def isin(self, wanted: Collection[str]) -> np.ndarray:
        return self.where(frozenset(wanted).__contains__)

    def take(self, tokens: np.ndarray | slice) -> "Column":
        return Column(self.codes[tokens], self.values)

    def map(self, change: Callable[[str], str]) -> "Column":
        return Column.of([change(value) for value in self.values]).take(self.codes)

    def replaced(self, tokens: np.ndarray, others: "Column") -> "Column":
        """With `others` in the place of the strings of `tokens`."""
        codes = self.codes.copy()
        codes[tokens] = len(self.values) + others.codes
        return Column.of([*self.values, *others.values]).take(codes)

    def strings(self) -> list[str]:
        return list(map(self.values.__getitem__, self.codes.tolist()))


@dataclasses.dataclass(frozen=True, eq=False)
class Trees:
    """The tokens of several sentences, end to end, with a column for each field of `Token`.

    Sentence `i` has the tokens from `offsets[i]` up to `offsets[i + 1]`. One that the parser could
    not take has none. `head` is an index into these columns, and a root is its own head.
    """

    offsets: np.ndarray
    form: Column
    lemma: Column
    upos: Column
    xpos: Column
    feats: Column
    deprel: Column
    head: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, sentences: Sequence[Sequence[Token]]) -> Self:
        lengths = np.fromiter(map(len, sentences), np.int64)
        offsets = offsets_of(lengths)
        tokens = list(itertools.chain.from_iterable(sentences))
        fields = list(zip(*tokens, strict=True)) or [()] * len(Token._fields)
        form, lemma, upos, xpos, feats, deprel = map(Column.of, fields[: len(TEXT_FIELDS)])
        head, start, end = (np.array(field, np.int64) for field in fields[len(TEXT_FIELDS) :])
        head += np.repeat(offsets[:-1], lengths)
        return cls(offsets, form, lemma, upos, xpos, feats, deprel, head, start, end)

    @property
    def lengths(self) -> np.ndarray:
        """Each sentence's number of tokens."""
        return np.diff(self.offsets)

    @functools.cached_property
    def sentence(self) -> np.ndarray:
        """For each token, the index of its sentence."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)

    def any(self, tokens: np.ndarray) -> np.ndarray:
        """Which sentences hold one of `tokens`, which are a mask or indices."""
        return np.bincount(self.sentence[tokens], minlength=len(self.offsets) - 1) > 0

    def take(self, sentences: np.ndarray) -> "Trees":
        """The trees of the sentences with these indices, in that order."""
        lengths = self.lengths[sentences]
        offsets = offsets_of(lengths)
        moved = np.repeat(offsets[:-1] - self.offsets[sentences], lengths)
        tokens = np.arange(offsets[-1]) - moved
        return Trees(
            offsets,
            **{name: getattr(self, name).take(tokens) for name in TEXT_FIELDS},
            head=self.head[tokens] + moved,
            start=self.start[tokens],
            end=self.end[tokens],
        )

    def tokens(self, sentence: int) -> list[Token]:
        span = slice(self.offsets[sentence], self.offsets[sentence + 1])
        texts = (getattr(self, name).take(span).strings() for name in TEXT_FIELDS)
        numbers = (self.head[span] - span.start, self.start[span], self.end[span])
        return list(map(Token, *texts, *(column.tolist() for column in numbers)))


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    """Sentences of whole lines, each with the space that follows it: "\\n" at a line's end."""

    texts: Sequence[str]
    spaces: Sequence[str]
    trees: Trees | None = None

    @classmethod
    def of(cls, texts: Sequence[str], trees: Trees | None = None) -> Self:
        """Sentences that have a line each."""
        return cls(texts, ["\n"] * len(texts), trees)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> Sentence:
        if self.trees is None:
            return Sentence(self.texts[index])
        position = range(len(self))[index]
        return Sentence(self.texts[position], functools.partial(self.trees.tokens, position))

    def __iter__(self) -> Iterator[Sentence]:
        return map(self.__getitem__, range(len(self)))

    @functools.cached_property
    def words(self) -> np.ndarray:
        """Each sentence's number of words, which are what stands between spaces."""
        return np.fromiter(map(len, map(str.split, self.texts)), np.int64, len(self))

    @property
    def unparsed(self) -> int:
        """How many of the sentences the parser could not take."""
        return 0 if self.trees is None else int((self.trees.lengths == 0).sum())

    def text(self) -> str:
        """The lines as they were read, each with its ending."""
        return "".join(itertools.chain.from_iterable(zip(self.texts, self.spaces, strict=True)))

    def lines(self) -> list[str]:
        return self.text().split("\n")[:-1]

    def select(self, keep: np.ndarray) -> "Batch":
        """The sentences where the mask is true. Each stays on its line, and empty lines go."""
        kept = np.flatnonzero(keep)
        spaces = np.array(self.spaces, object)
        ends_line = spaces == "\n"
        line = (np.cumsum(ends_line) - ends_line)[kept]
        is_last = np.diff(line, append=len(self)) > 0
        return Batch(
            list(itertools.compress(self.texts, keep.tolist())),
            np.where(is_last, "\n", spaces[kept]).tolist(),
            self.trees and self.trees.take(kept),
        )


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
