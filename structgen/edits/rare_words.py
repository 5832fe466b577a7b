"""Making a corpus's vocabulary smaller, and leaving its sentences' structure as it is."""

import dataclasses
import functools
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from structgen.corpora import open_corpus
from structgen.corpora.batches import read_batches
from structgen.edits.edit import Change, Context, Edit, Editor, check_count
from structgen.edits.tagged_words import TaggedWord, TaggedWords
from structgen.edits.words import BARE, contents_of, word_type
from structgen.errors import InputError
from structgen.tokens.habits import CLITIC
from structgen.trees import Batch, Token, Trees

_CLITIC = re.compile(rf"{CLITIC}\Z")
_Likeness = tuple[object, ...]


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
        counts = Counter[TaggedWord]()
        for words in map(TaggedWords.of, corpus):
            counts.update(dict(zip(words.distinct, np.bincount(words.codes).tolist(), strict=True)))
            context.spool.put(words)
        replacements = _replacements(counts, types, context)
        return lambda batch: _change(batch, context.spool.take(), replacements)


def _replacements(
    counts: Counter[TaggedWord], types: int, context: Context
) -> dict[TaggedWord, str]:
    """For each rare word as it is written and tagged, what is written in its place."""
    uses, totals = defaultdict[str, list[TaggedWord]](list), Counter[str]()
    for word in sorted(sorted(counts), key=counts.__getitem__, reverse=True):
        if name := word_type(word.written):
            uses[name].append(word)
            totals[name] += counts[word]
    ranked = sorted(sorted(totals), key=totals.__getitem__, reverse=True)
    if len(ranked) <= types:
        context.notes.append(f"the corpus has only {len(ranked):,} types, so no word is replaced.")
    # A common word stands in as what it mostly is, so that it is read as that part of speech.
    stand_ins = defaultdict[_Likeness, list[str]](list)
    for name in ranked[:types]:
        for likeness in _likenesses(name, uses[name][0]):
            stand_ins[likeness].append(_bare(uses[name][0].written))
    replacements, spared = {}, []
    for name in ranked[types:]:
        for word in uses[name]:
            alike = next(filter(None, map(stand_ins.get, _likenesses(name, word))), None)
            if not alike:
                alike = stand_ins[(word.upos,)] = [_bare(word.written)]
                spared.append(name)
            lot = f"{context.seed} {name} {word.upos} {word.fine_tag}".encode()
            chosen = alike[int.from_bytes(hashlib.sha256(lot).digest()[:8]) % len(alike)]
            if word_type(chosen) != name:
                replacements[word] = _in_place_of(word.written, chosen)
    if spared:
        context.notes.append(
            f"some parts of speech have no word among the {types:,} commonest, so each keeps its"
            f" own commonest: {', '.join(spared)}."
        )
    return replacements


def _likenesses(name: str, word: TaggedWord) -> Sequence[_Likeness]:
    """What a replacement should share with a word, from the most to the least."""
    clitic = match[0] if (match := _CLITIC.search(name)) else ""
    takes_an = name[0] in "aeiou"
    return (
        (word.upos, clitic, word.fine_tag, takes_an),
        (word.upos, clitic, word.fine_tag),
        (word.upos, clitic),
        (word.upos,),
    )


def _bare(written: str) -> str:
    return BARE.findall(written)[0]


def _in_place_of(written: str, new: str) -> str:
    """`new` with the capital and the punctuation of `written`."""
    before, old, after = written.partition(_bare(written))
    if old.islower():
        new = new.lower()
    elif old[0].isupper():
        new = new[0].upper() + new[1:]
    return before + new + after


def _change(batch: Batch, words: TaggedWords, replacements: Mapping[TaggedWord, str]) -> Change:
    new = [replacements.get(word, "") for word in words.distinct]
    replaced = np.flatnonzero(np.array(list(map(bool, new)))[words.codes])
    pieces, end = [], 0
    for start, code in zip(
        *(a[replaced].tolist() for a in (words.starts, words.codes)), strict=True
    ):
        pieces += words.text[end:start], new[code]
        end = start + len(words.distinct[code].written)
    texts = "".join([*pieces, words.text[end:]]).split("\n")
    pairs = enumerate(zip(batch.texts, texts, strict=True))
    return Change(
        rewritten={index: text for index, (old, text) in pairs if text != old},
        trees=functools.partial(_trees, batch, words, new, replaced),
    )


def _trees(batch: Batch, words: TaggedWords, new: Sequence[str], replaced: np.ndarray) -> Trees:
    """The same trees over the new words, each of which is its own lemma."""
    assert batch.trees
    sentences = [batch.trees.tokens(index) for index in range(len(batch))]
    # From the last, so that the places of those before it still hold.
    for word in replaced[::-1].tolist():
        start, code = int(words.starts[word]), words.codes[word]
        index = int(np.searchsorted(words.sentence_starts, start, "right")) - 1
        written, form = words.distinct[code].written, _bare(new[code])
        start += written.index(_bare(written)) - int(words.sentence_starts[index])
        span = range(start, start + len(_bare(written)))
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
