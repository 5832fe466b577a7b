"""T5's vocabulary: SentencePiece Unigram pieces, followed by sentinels."""

import functools
import io
import itertools
import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import sentencepiece

from structgen.errors import InputError
from structgen.tokens.characters import is_notation
from structgen.tokens.training_text import count_words, scaled_down
from structgen.tokens.vocabulary import (
    EOS_ID,
    PAD_ID,
    SENTINELS,
    UNKNOWN_ID,
    Span,
    Vocabulary,
    are_few,
)

_NORMALIZATION = "nmt_nfkc_cf"  # Clean-up, NFKC and lower-casing.
_COMMON_COUNT = 100
_ONLY_ERRORS = 2  # A level of logging.
_SPECIAL_NAMES = {PAD_ID: "<pad>", EOS_ID: "</s>", UNKNOWN_ID: "<unk>"}


class UnigramVocabulary(Vocabulary):
    kind = "unigram"
    file_name = "spiece.model"
    eos_id = EOS_ID
    unknown_id = UNKNOWN_ID

    def __init__(self, stored: bytes, sentinels: int = SENTINELS) -> None:
        self.stored = stored
        self.processor = sentencepiece.SentencePieceProcessor(model_proto=stored)
        special_ids = (self.processor.pad_id(), self.processor.eos_id(), self.processor.unk_id())
        if special_ids != (PAD_ID, EOS_ID, UNKNOWN_ID):
            raise ValueError(
                f"its pad, end and unknown ids are {special_ids}, and T5's are (0, 1, 2)"
            )
        self.size = self.processor.get_piece_size() + sentinels
        self.sentinel_ids = range(self.size)[::-1][:sentinels]
        self.special_names = _SPECIAL_NAMES | {
            token: f"<extra_id_{number}>" for number, token in enumerate(self.sentinel_ids)
        }

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encode = self.processor.encode
        return list(map(encode, texts)) if are_few(texts) else encode(list(texts))

    def encode_prompt(self, text: str) -> list[int]:
        special = {name: token for token, name in self.special_names.items()}
        parts = re.split(f"({'|'.join(special)})", text)
        encoded = (
            [special[part]] if part in special else self.processor.encode(part) for part in parts
        )
        return list(itertools.chain.from_iterable(encoded))

    def _normalize(self, text: str) -> str:
        return self.processor.normalize(text)

    def _offsets(self, text: str) -> list[Span]:
        return self.processor.encode_as_offset_mapping(text)["offsets"]

    def pieces(self) -> list[str]:
        named, piece = self.special_names, self.processor.id_to_piece
        return [named.get(token) or piece(token) for token in range(self.size)]

    @functools.cached_property
    def word_openers(self) -> set[int]:
        return {token for token, piece in enumerate(self.pieces()) if piece.startswith("▁")}

    def decode(self, ids: Sequence[int], *, show_special: bool = False) -> str:
        known = [int(token) for token in ids if token < self.size]
        if not show_special:
            return self.processor.decode(
                [token_id for token_id in known if token_id not in self.special_names]
            )
        pieces = (
            f"▁{self.special_names[token_id]}"
            if token_id in self.special_names
            else self.processor.id_to_piece(token_id)
            for token_id in known
        )
        return " ".join("".join(pieces).replace("▁", " ").split())


def train_unigram(lines: Iterable[str], size: int) -> UnigramVocabulary:
    """At most `size` pieces, which cover every character of `lines` and printable ASCII."""
    counts, seen = count_words(lines)
    normalizer = sentencepiece.SentencePieceNormalizer(rule_name=_NORMALIZATION)
    normalization: dict[str, Any] = {"normalization_rule_name": _NORMALIZATION}
    if any(map(is_notation, seen)):  # Any other text keeps the rule's name, and so its fingerprint.
        normalizer = _sparing_notation(normalizer)
        normalization = {"normalizer": normalizer}
    normalized = {c for raw in seen | set(string.printable) for c in normalizer.normalize(raw)}
    characters = sorted(normalized - set(" ▁"))
    needed = len(characters) + 1 + len(_SPECIAL_NAMES)
    if size < needed:
        raise InputError(
            f"A vocabulary of {size:,} pieces cannot cover this corpus, whose characters alone"
            f" need {needed:,}. Ask for a larger one."
        )
    counts = scaled_down(counts)
    # SentencePiece keeps only characters that it reads, so each also comes as a word.
    counts = dict.fromkeys(characters, 1) | _second_endings(counts) | counts
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{count}" for word, count in counts.items()),
        input_format="tsv",
        model_writer=model,
        model_type="unigram",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        required_chars="".join(c for c in characters if not _is_punctuation(c)),
        split_digits=True,
        user_defined_symbols=[c for c in characters if _is_punctuation(c)],
        pad_id=PAD_ID,
        eos_id=EOS_ID,
        unk_id=UNKNOWN_ID,
        bos_id=-1,
        minloglevel=_ONLY_ERRORS,
        **normalization,
    )
    return UnigramVocabulary(model.getvalue())


def _sparing_notation(
    normalizer: sentencepiece.SentencePieceNormalizer,
) -> sentencepiece.SentencePieceNormalizer:
    """The same rules, less those by which 10³ would become 103."""
    sentencepiece.set_min_log_level(_ONLY_ERRORS)
    rules = normalizer.Decompile()
    notation = set(filter(is_notation, set("".join(source for source, _ in rules))))
    return sentencepiece.SentencePieceNormalizer(
        norm_map=[(source, target) for source, target in rules if notation.isdisjoint(source)],
        add_dummy_prefix=True,
        escape_whitespaces=True,
        remove_extra_whitespaces=True,
    )


def _second_endings(counts: dict[str, int]) -> dict[str, int]:
    """One more sighting of each common word, before a full stop.

    SentencePiece considers only strings that it has seen go on in two ways. A word that is always
    followed by a space would be spelt out in letters, however common.
    """
    return {f"{word}.": 1 for word, count in counts.items() if count >= _COMMON_COUNT}


def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")
