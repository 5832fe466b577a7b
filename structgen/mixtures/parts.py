"""The corpora of a mixture, and their tokens as chunks."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from etils import epath

from structgen.corpora import open_corpus, open_held_out
from structgen.errors import InputError
from structgen.settings.schema import Packing
from structgen.structures.corpus import unrepeated_sequences
from structgen.tokens import cache
from structgen.tokens.cache import Text
from structgen.tokens.store import RECORD, Chunks, TokenStore, pack
from structgen.tokens.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Part:
    """One corpus: text, or the ids of a structural corpus."""

    name: str
    content: Text | TokenStore
    rate: float | None = None  # Relative, in chunks. Without rates, corpora are concatenated.
    unrepeated: int | None = None  # If its lines recur, so many of the first do not.


@dataclasses.dataclass(frozen=True)
class Mixture:
    parts: Sequence[Part]
    vocabulary: Vocabulary | int | None = None  # What a task brings: one, or the size to train.


def holds_ids(path: str) -> bool:
    """Whether it is a structural corpus, and not text."""
    return (epath.Path(path) / RECORD).is_file()


def open_part(path: str, rate: float | None = None, *, held_out: bool = False) -> Part:
    if holds_ids(path):
        return Part(path, cache.open_store(path), rate, unrepeated_sequences(path))
    return Part(path, open_held_out(path) if held_out else open_corpus([path]), rate)


def lines_held_out(lines: int, share: float) -> int:
    """How many are taken from the start of a corpus."""
    return round(lines * share)


@dataclasses.dataclass(frozen=True)
class PackedCorpus:
    name: str
    train: Chunks
    held_out: Chunks
    unknown_token_rate: float
    boundary: int  # The first line that is trained on.

    def describe(self) -> dict[str, Any]:
        store = self.train.store
        return {
            "fingerprint": store.fingerprint,
            "lines": len(store),
            "tokens": len(store.tokens),
            "train_chunks": len(self.train),
            "held_out_chunks": len(self.held_out),
        }


@dataclasses.dataclass(frozen=True)
class Packer:
    vocabulary: Vocabulary
    settings: Packing
    length: int
    keeps_rest: bool = False  # Whether what is left of a group of lines makes a short chunk.

    def corpus(self, part: Part, *, hold_out: bool = True) -> PackedCorpus:
        """A corpus to train on, less its first lines if `hold_out`."""
        packed = self._pack(part, self.settings.held_out_share if hold_out else 0)
        self._require(packed, packed.train)
        if hold_out and self.settings.held_out_share and not len(packed.held_out):
            logger.warning(f"{part.name} is too small to have a held-out loss.")
        return packed

    def validation(self, part: Part, trained: Sequence[PackedCorpus]) -> PackedCorpus:
        packed = self._pack(part, held_out_share=1)
        self._require(packed, packed.held_out)
        if any(c.train.store.fingerprint == packed.train.store.fingerprint for c in trained):
            raise InputError(f"{part.name}: is also trained on. Hold out other text, or drop it.")
        return packed

    def tokens(self, part: Part) -> TokenStore:
        if isinstance(part.content, TokenStore):
            return part.content
        logger.info("Tokenizing %s, unless it is cached", part.name)
        return cache.cached_tokens(part.content, self.vocabulary, end_lines=self.settings.end_lines)

    def chunks(self, store: TokenStore, lines: range) -> Chunks:
        group, first_id = self.settings.lines_per_group, self.vocabulary.text_ids.start
        return pack(store, lines, self.length, group, first_id, keeps_rest=self.keeps_rest)

    def _pack(self, part: Part, held_out_share: float) -> PackedCorpus:
        store = self.tokens(part)
        boundary = lines_held_out(len(store), held_out_share)
        if part.unrepeated is not None and held_out_share < 1:
            boundary = min(boundary, part.unrepeated)
        train, held_out = (
            self.chunks(store, lines) for lines in (range(boundary, len(store)), range(boundary))
        )
        unknown_rate = store.unknown_share(self.vocabulary.unknown_id)
        if unknown_rate:
            logger.warning(f"{part.name}: the vocabulary lacks {unknown_rate:.3%} of its tokens.")
        held_out = held_out.spread(self.settings.held_out_chunks)
        return PackedCorpus(part.name, train, held_out, unknown_rate, boundary)

    def _require(self, corpus: PackedCorpus, chunks: Chunks) -> None:
        if not len(chunks):
            raise InputError(
                f"{corpus.name}: its {len(chunks.store.tokens):,} tokens leave no chunk of"
                f" {self.length}. Use a larger corpus, or a shorter length."
            )
