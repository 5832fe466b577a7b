"""Keeping held-out text from training and from the vocabulary, and telling where it is not."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from structgen import files
from structgen.corpora.corpus import Corpus, shared_file
from structgen.edits.cached import EditedText
from structgen.mixtures.parts import PackedCorpus, Packer, Part, lines_held_out
from structgen.tokens import cache
from structgen.tokens.cache import Text
from structgen.tokens.store import TokenStore, write_tokens
from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# Lines such as "what is that ?" recur in any corpus. Longer ones seldom do, unless they are copies.
_LONG_LINE_WORDS = 10
_UNUSUAL_SHARE = 0.1  # CHILDES has about 4%.
_MIN_REPEATED = 3

_SAMPLED_LINES = 20_000
_LINES_AT_ONCE = 2**20
_SKETCHED_TOKENS = 6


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
        text = second.content.source if isinstance(second.content, EditedText) else second.content
        if isinstance(first.content, Corpus) and isinstance(text, Corpus):
            yield from filter(None, [shared_file(first.content, text)])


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
    overlapping = []
    for corpus in scored:
        store, numbers = corpus.train.store, _long_lines(corpus, vocabulary)
        lines = [store[number].tobytes() for number in numbers]
        unseen = set(lines)
        for other in trained if lines else ():
            unseen.difference_update(_trained_alike(other, _sketches(store, numbers)))
        repeated = sum(line not in unseen for line in lines)
        if repeated >= max(_MIN_REPEATED, _UNUSUAL_SHARE * len(lines)):
            overlapping.append(
                {"corpus": corpus.name, "long_lines": len(lines), "repeated": repeated}
            )
    return overlapping


class HeldOut(NamedTuple):
    """What a run's held-out loss is taken on."""

    corpora: list[PackedCorpus]
    overlaps: list[dict[str, Any]]  # What `overlaps` finds in them.
    copies: list[int]  # For each corpus, the lines that were left out since they are trained on.


def without_copies(
    scored: Sequence[PackedCorpus],
    trained: Sequence[PackedCorpus],
    packer: Packer,
    *,
    began_with_them: bool,
) -> HeldOut:
    """Where an unusual share of held-out lines are trained on, it leaves out all that are."""
    overlapping = overlaps(scored, trained, packer.vocabulary)
    held_out = HeldOut(list(scored), overlapping if began_with_them else [], [0] * len(scored))
    for overlap in overlapping:
        index = [corpus.name for corpus in scored].index(overlap["corpus"])
        outcome = "The run began with them, which flatters its held-out loss. Choose a new --out."
        if not began_with_them:
            corpus, copies = _unrepeated(scored[index], trained, packer)
            held_out.corpora[index], held_out.copies[index] = corpus, copies
            outcome = f"The held-out loss leaves out all {copies:,} lines that are."
            if not len(corpus.held_out):
                outcome = "Too few others are left for a held-out loss. Give text with --held-out."
        logger.warning(
            f"{overlap['corpus']}: {overlap['repeated']:,} of {overlap['long_lines']:,} held-out"
            f" lines of {_LONG_LINE_WORDS} words or more are also in the training text. {outcome}"
        )
    return held_out


def _unrepeated(
    corpus: PackedCorpus, trained: Sequence[PackedCorpus], packer: Packer
) -> tuple[PackedCorpus, int]:
    """`corpus` with only the held-out lines that are not trained on, and the number of others."""
    store, numbers = corpus.train.store, np.arange(corpus.boundary)
    sketches = _sketches(store, numbers)
    alike = {line for other in trained for line in _trained_alike(other, sketches)}
    kept = [number for number in numbers.tolist() if store[number].tobytes() not in alike]

    def fill(folder: epath.Path) -> None:
        blocks = ((store[number], np.array([len(store[number])])) for number in kept)
        write_tokens(folder, blocks, store.vocabulary_size)

    rest = cache.local_entry("tokens", [store.fingerprint, kept], fill, TokenStore)
    held_out = packer.chunks(rest, range(len(rest))).spread(packer.settings.held_out_chunks)
    return dataclasses.replace(corpus, held_out=held_out), corpus.boundary - len(kept)


def _long_lines(corpus: PackedCorpus, vocabulary: Vocabulary) -> np.ndarray:
    """The numbers of the long lines in an even sample of the held-out ones."""
    store, first_id = corpus.train.store, corpus.train.first_id
    numbers = np.arange(0, corpus.boundary, corpus.boundary // _SAMPLED_LINES + 1)
    texts = (
        vocabulary.decode([token + first_id for token in store[n].tolist()])
        for n in numbers.tolist()
    )
    return numbers[[len(text.split()) >= _LONG_LINE_WORDS for text in texts]]


def _trained_alike(corpus: PackedCorpus, sketches: np.ndarray) -> Iterator[bytes]:
    """The training lines that have one of `sketches`. Only those need be compared in full."""
    store = corpus.train.store
    for start in range(corpus.boundary, len(store), _LINES_AT_ONCE):
        numbers = np.arange(start, min(start + _LINES_AT_ONCE, len(store)))
        alike = numbers[np.isin(_sketches(store, numbers), sketches)]
        yield from (store[number].tobytes() for number in alike.tolist())


def _sketches(store: TokenStore, numbers: np.ndarray) -> np.ndarray:
    """For each line, a hash of its length and of a few evenly spaced tokens."""
    starts = store.offsets[numbers]
    sketches = lengths = store.offsets[numbers + 1] - starts
    for part in range(_SKETCHED_TOKENS):
        # An empty line may start at the very end.
        tokens = store.tokens.take(starts + lengths * part // _SKETCHED_TOKENS, mode="clip")
        sketches = sketches * 1_000_003 + tokens
    return sketches
