"""Keeping held-out text from training and from the vocabulary, and telling where it is not."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from structgen import files
from structgen.corpora.corpus import Corpus, shared_file
from structgen.mixtures.parts import PackedCorpus, Part, lines_held_out
from structgen.tokens.cache import Text
from structgen.tokens.store import Block, TokenStore
from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# Lines such as "what is that ?" recur in any corpus. Longer ones seldom do, unless they are copies.
_LONG_LINE_WORDS = 10
_UNUSUAL_SHARE = 0.05
_MIN_REPEATED = 3

_SAMPLED_LINES = 20_000
_TOKENS_AT_ONCE = 2**22


def training_text(text: Text, share: float) -> Text:
    """`text` without the lines that are held out of it."""
    return _Remainder(text, share) if share else text


@dataclasses.dataclass(frozen=True)
class _Remainder:
    whole: Text
    share: float

    def lines(self) -> Iterable[str]:
        count = sum(1 for _ in self.whole.lines())
        return itertools.islice(self.whole.lines(), lines_held_out(count, self.share), None)

    def fingerprint(self) -> str:
        return files.digest([self.whole.fingerprint(), self.share])


def leaked_files(held_out: Sequence[Part], trained: Sequence[Part]) -> Iterator[str]:
    """A sentence for each corpus that reads a held-out file."""
    for first, second in itertools.product(held_out, trained):
        if isinstance(first.content, Corpus) and isinstance(second.content, Corpus):
            yield from filter(None, [shared_file(first.content, second.content)])


def check_vocabulary(vocabulary: Vocabulary, scored: Sequence[Part]) -> None:
    """Warns of a vocabulary that was trained on all of a text of which some is held out."""
    for part in scored if vocabulary.trained_on else ():
        text = part.content
        if not isinstance(text, TokenStore) and text.fingerprint() in vocabulary.trained_on:
            logger.warning(
                f"{part.name}: its held-out lines trained the vocabulary, which flatters the"
                " held-out loss. Let the run train its own, or make one with `structgen vocab"
                " --held-out-share`."
            )


def overlaps(
    scored: Sequence[PackedCorpus], trained: Sequence[PackedCorpus], vocabulary: Vocabulary
) -> list[dict[str, Any]]:
    """The corpora of whose long held-out lines an unusual share are trained on, token for token."""
    found = []
    for corpus in scored:
        if not (lines := _long_lines(corpus, vocabulary)):
            continue
        wanted = _hashes(np.concatenate(lines), np.array([len(ids) for ids in lines]))
        is_repeated = np.zeros(len(lines), bool)
        for block in itertools.chain.from_iterable(map(_training_lines, trained)):
            is_repeated |= np.isin(wanted, _hashes(*block))
        if (repeated := int(is_repeated.sum())) >= max(_MIN_REPEATED, _UNUSUAL_SHARE * len(lines)):
            logger.warning(
                f"{corpus.name}: {repeated:,} of {len(lines):,} held-out lines of"
                f" {_LONG_LINE_WORDS} words or more are also in the training text, which flatters"
                " the held-out loss. Remove the copies, or give other text with --held-out."
            )
            found.append({"corpus": corpus.name, "long_lines": len(lines), "repeated": repeated})
    return found


def _long_lines(corpus: PackedCorpus, vocabulary: Vocabulary) -> list[np.ndarray]:
    """Those of an even sample of the held-out lines."""
    store, first_id = corpus.train.store, corpus.train.first_id
    numbers = range(0, corpus.boundary, corpus.boundary // _SAMPLED_LINES + 1)
    texts = (vocabulary.decode([token + first_id for token in store[n].tolist()]) for n in numbers)
    are_long = (len(text.split()) >= _LONG_LINE_WORDS for text in texts)
    return [store[number] for number in itertools.compress(numbers, are_long)]


def _training_lines(corpus: PackedCorpus) -> Iterator[Block]:
    store, start = corpus.train.store, corpus.boundary
    while start < len(store):
        stop = int(store.offsets.searchsorted(store.offsets[start] + _TOKENS_AT_ONCE))
        offsets = store.offsets[start : stop + 1]
        yield store.tokens[offsets[0] : offsets[-1]], np.diff(offsets)
        start = stop


def _hashes(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """64 bits for each line that has tokens: the sum of a scramble of each id with its position."""
    lengths = lengths[lengths > 0]
    starts = np.cumsum(lengths) - lengths
    positions = np.arange(1, len(ids) + 1) - np.repeat(starts, lengths)
    mixed = (positions << 32 | ids).view(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's.
        mixed *= np.uint64(multiplier)
        mixed ^= mixed >> np.uint64(31)
    return np.add.reduceat(mixed, starts)
