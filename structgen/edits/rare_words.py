"""Making a corpus's vocabulary smaller, and leaving its sentences' structure as it is."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from structgen.corpora import open_corpus
from structgen.corpora.batches import read_batches
from structgen.edits.edit import Change, Context, Edit, Editor, check_count, differences
from structgen.edits.places import token_places, with_places
from structgen.edits.replacements import Replacements, choose_replacements
from structgen.edits.tagged_words import TaggedWords
from structgen.edits.words import contents_of
from structgen.errors import InputError
from structgen.trees import Batch, Column, Trees
from structgen.trees.batch import offsets_of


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

    def trees() -> Trees:
        """The same trees over the new words, each of which is its own lemma."""
        assert batch.trees
        lengths = np.fromiter(map(len, new), np.int64)
        moved = with_places(batch.trees, texts, *_moved(batch, starts, ends, lengths))
        has_token = words.tokens[replaced] >= 0
        tokens, forms = words.tokens[replaced[has_token]], Column.of(new).take(has_token)
        form = moved.form.replaced(tokens, forms)
        lemma = moved.lemma.replaced(tokens, forms.map(str.lower))
        return dataclasses.replace(moved, form=form, lemma=lemma)

    return Change(rewritten=differences(batch, texts), trees=trees)


def _moved(
    batch: Batch, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens' places once each span has its new length. One inside a span takes all of it."""
    start, end = token_places(batch)
    growth = offsets_of(lengths - (ends - starts))
    spans_ended, spans_begun = np.searchsorted(ends, start, "right"), np.searchsorted(starts, end)
    start = np.minimum(start, np.append(starts, start.max(initial=0))[spans_ended])
    end = np.maximum(end, np.append(0, ends)[spans_begun])
    return start + growth[spans_ended], end + growth[spans_begun]
