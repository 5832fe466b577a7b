"""Making a corpus's vocabulary smaller, and leaving its sentences' structure as it is."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from structgen.corpora import open_corpus
from structgen.corpora.batches import read_batches
from structgen.edits.edit import Change, Context, Edit, Editor, check_count
from structgen.edits.replacements import Replacements, choose_replacements
from structgen.edits.tagged_words import TaggedWords
from structgen.edits.words import contents_of
from structgen.errors import InputError
from structgen.trees import Batch, Token, Trees


@dataclasses.dataclass(frozen=True, kw_only=True)
class RareWords(Edit):
    """Keeps `types` word types, or as many as the corpus `like` has."""

    verb, usage = "rare-words", "rare-words types=N"

    types: int | None = None
    like: str | None = None

    def __post_init__(self) -> None:
        if (self.types is None) == (not self.like):
            raise InputError("rare-words needs either types=N, or like=SOURCE to count them in.")
        check_count("types", self.types, 1)

    @property
    def needs_trees(self) -> bool:
        return True

    @property
    def files(self) -> tuple[str, ...]:
        return (self.like,) if self.like else ()

    def with_files(self, places: Mapping[str, str]) -> Self:
        return dataclasses.replace(self, like=self.like and places.get(self.like, self.like))

    def _content(self) -> Any:
        return open_corpus([self.like]).fingerprint() if self.like else self.types

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        types = self.types or contents_of(read_batches(open_corpus([str(self.like)]))).types
        code_of: dict[str, int] = {}
        counts = np.zeros(0, np.int64)
        for batch in corpus:
            context.spool.put(words := TaggedWords.of(batch, code_of))
            counts = np.pad(counts, (0, len(code_of) - len(counts)))
            np.add.at(counts, words.codes, 1)
        replacements = choose_replacements(list(code_of), counts, types, context)
        return lambda batch: _change(batch, context.spool.take(), replacements)


def _change(batch: Batch, words: TaggedWords, replacements: Replacements) -> Change:
    replaced = np.flatnonzero(replacements.lengths[words.codes])
    codes = words.codes[replaced]
    starts = words.starts[replaced] + replacements.offsets[codes]
    ends = starts + replacements.lengths[codes]
    new = list(map(replacements.words.__getitem__, codes.tolist()))
    text = "\n".join(batch.texts)
    kept = map(text.__getitem__, map(slice, [0, *ends.tolist()], [*starts.tolist(), None]))
    texts = "".join(itertools.chain.from_iterable(zip(kept, [*new, ""], strict=True))).split("\n")
    pairs = enumerate(zip(batch.texts, texts, strict=True))
    changes = zip(replaced.tolist(), map(range, starts, ends), new, strict=True)
    return Change(
        rewritten={index: text for index, (old, text) in pairs if text != old},
        trees=lambda: _trees(batch, words, list(changes)),
    )


def _trees(batch: Batch, words: TaggedWords, changes: Sequence[tuple[int, range, str]]) -> Trees:
    """The same trees over the new words, each of which is its own lemma."""
    assert batch.trees
    sentences = [batch.trees.tokens(index) for index in range(len(batch))]
    # From the last, so that the places of those before it still hold.
    for word, place, form in reversed(changes):
        index = int(np.searchsorted(words.sentence_starts, place.start, "right")) - 1
        start = place.start - words.sentence_starts[index]
        span = range(start, start + len(place))
        tokens = sentences[index] = [_moved(token, span, len(form)) for token in sentences[index]]
        if words.tokens[word] >= 0:
            main = words.tokens[word] - batch.trees.offsets[index]
            tokens[main] = tokens[main]._replace(form=form, lemma=form.lower())
    return Trees.of(sentences)


def _moved(token: Token, span: range, length: int) -> Token:
    """The token once `span` has `length` characters. One inside it has the place of the whole."""
    if token.end <= span.start:
        return token
    growth = length - len(span)
    if token.start >= span.stop:
        return token._replace(start=token.start + growth, end=token.end + growth)
    return token._replace(
        start=min(token.start, span.start), end=max(token.end, span.stop) + growth
    )
