"""Training and loading a vocabulary of any kind."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import DamageError, unknown
from structgen.settings import limits
from structgen.tokens import cache
from structgen.tokens.characters import is_notation
from structgen.tokens.tokenizer_json import (
    BYTE_PAIR,
    FOR_MASKING,
    TokenizerVocabulary,
    train_byte_pairs,
    train_for_masking,
)
from structgen.tokens.unigram import UnigramVocabulary, train_unigram
from structgen.tokens.vocabulary import FORMAT_VERSION, RECORD, IdVocabulary, Vocabulary
from structgen.tokens.words import WordVocabulary

logger = logging.getLogger(__name__)

DEFAULT_SIZE = 8192

_SHELF, _KEEPS_NOTATION = "vocabularies", "keeps notation"
_CHARACTERS_AT_ONCE = 1_000_000
_TRAINERS: dict[str, Callable[[Iterable[str], int], Vocabulary]] = {
    UnigramVocabulary.kind: train_unigram,
    BYTE_PAIR: train_byte_pairs,
    FOR_MASKING: train_for_masking,
}


def trained_vocabulary(
    texts: Iterable[cache.Text], size: int = DEFAULT_SIZE, kind: str = UnigramVocabulary.kind
) -> Vocabulary:
    """A vocabulary of at most `size` pieces, trained once for these texts and then cached."""
    limits.PIECES.check("A vocabulary size", size)
    if kind not in _TRAINERS:
        raise unknown("kind of vocabulary", kind, _TRAINERS)
    texts = list(texts)

    def train(folder: epath.Path) -> None:
        logger.info("Training a vocabulary of up to %s pieces", f"{size:,}")
        lines = (line for text in texts for line in text.lines())
        vocabulary = _TRAINERS[kind](lines, size)
        vocabulary.requested_size = size
        vocabulary.save(folder)

    fingerprints = [text.fingerprint() for text in texts]
    key = [FORMAT_VERSION, kind, size, fingerprints]
    if kind == UnigramVocabulary.kind and not _is_reusable(key, texts):
        key.append(_KEEPS_NOTATION)
    vocabulary = cache.entry(_SHELF, key, train, load_vocabulary)
    vocabulary.trained_on = fingerprints
    if (pieces := vocabulary.size - vocabulary.sentinels) < size:
        logger.warning(
            "This text allows only %s of the %s pieces asked for.", f"{pieces:,}", f"{size:,}"
        )
    return vocabulary


def _is_reusable(key: Sequence[object], texts: Iterable[cache.Text]) -> bool:
    """Whether an entry that reads 10³ as 103 is there, and its texts have nothing of that sort."""
    if cache.has_entry(_SHELF, [*key, _KEEPS_NOTATION]) or not cache.has_entry(_SHELF, key):
        return False
    lines = (line for text in texts for line in text.lines() if not line.isascii())
    blocks = cache.in_blocks(lines, _CHARACTERS_AT_ONCE)
    return not any(is_notation(character) for block in blocks for character in set("".join(block)))


def is_vocabulary(folder: files.PathLike) -> bool:
    return (epath.Path(folder) / RECORD).is_file()


def load_vocabulary(folder: files.PathLike) -> Vocabulary:
    """Opens a folder that `Vocabulary.save` wrote."""
    record = files.read_record(epath.Path(folder) / RECORD, FORMAT_VERSION)
    try:
        vocabulary = _parse(epath.Path(folder), record)
        if vocabulary.fingerprint != record["fingerprint"]:
            raise ValueError(vocabulary.fingerprint)
    except (KeyError, RuntimeError, ValueError):
        names = " or ".join(path.name for path in files.contents(folder) if path.name != RECORD)
        raise DamageError(
            f"{folder}: a damaged vocabulary: {names or 'its file'} is not what {RECORD} describes",
            "Restore it from a copy, or delete the folder and repeat the command that made it.",
        ) from None
    vocabulary.requested_size = record["requested_size"]
    vocabulary.trained_on = record.get("trained_on", ())
    vocabulary.roles, vocabulary.prefix = record.get("roles", {}), tuple(record.get("prefix", ()))
    return vocabulary


def _parse(folder: epath.Path, record: dict[str, Any]) -> Vocabulary:
    def stored(kind: type[Vocabulary]) -> bytes:
        with files.open_bytes(folder / kind.file_name) as stream:
            return stream.read()

    if record["kind"] == UnigramVocabulary.kind:
        return UnigramVocabulary(stored(UnigramVocabulary), record["sentinels"])
    if record["kind"] == IdVocabulary.kind:
        return IdVocabulary(int(stored(IdVocabulary)), record["sentinels"])
    if record["kind"] == WordVocabulary.kind:
        return WordVocabulary.parse(stored(WordVocabulary))
    return TokenizerVocabulary(stored(TokenizerVocabulary), record.get("roles", {}))
