"""Any tokenizer.json, run by the tokenizers library. Byte-level BPE can also be trained here."""

import functools
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tokenizers import (
    AddedToken,
    Encoding,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from structgen.errors import InputError
from structgen.tokens import characters
from structgen.tokens.training_text import sample_lines
from structgen.tokens.vocabulary import Span, Vocabulary, are_few, in_words, positions_of

BYTE_PAIR, FOR_MASKING = "byte-pair", "masked"
END_OF_TEXT = "<|endoftext|>"
_DROPPED, _DROPPED_ID = "\uffff<dropped>", 2**31  # No vocabulary has this token, or this id.


class TokenizerVocabulary(Vocabulary):
    """Unless `roles` says otherwise, `END_OF_TEXT` ends a text, and the end token starts one."""

    kind = "tokenizer"
    file_name = "tokenizer.json"
    as_saved: bytes | None = None  # An imported file, if AutoTokenizer may give other ids.

    def __init__(
        self, stored: bytes, roles: Mapping[str, int], parsed: Tokenizer | None = None
    ) -> None:
        self.stored, self.tokenizer = stored, parsed or parse_tokenizer(stored)
        ids, spec = self.tokenizer.get_vocab(), json.loads(stored)
        self.size = max(ids.values()) + 1
        self.eos_id = roles["eos"] if "eos" in roles else ids[END_OF_TEXT]
        usual = {"eos": ids.get(END_OF_TEXT), "bos": self.eos_id, "pad": self.eos_id}
        self.roles = {role: token for role, token in roles.items() if token != usual.get(role)}
        self._unknown = spec["model"].get("unk_id", ids.get(spec["model"].get("unk_token")))
        # Ids cannot tell such a token from the end of a text, so `find_lost` counts it.
        self.unknown_id = None if self._unknown == self.eos_id else self._unknown
        if is_byte_level(self.tokenizer):
            self.kind = BYTE_PAIR
        if self.kind != BYTE_PAIR or "eos" in self.roles:  # GPT-2's layout has no sentinels.
            names = map("<extra_id_{}>".format, itertools.count())
            sentinels = (ids.get(name, ids.get(f"▁{name}", -1)) for name in names)
            self.sentinel_ids = list(itertools.takewhile(lambda token: token >= 0, sentinels))
        added = self.tokenizer.get_added_tokens_decoder()
        self._special = {*special_tokens(self.tokenizer), *self.sentinel_ids}
        if self.kind != BYTE_PAIR and "merges" not in spec["model"]:
            stored = _hide(spec, {name for name in ids if ids[name] in self._special})
        self._for_text = parse_tokenizer(stored)
        self._for_text.encode_special_tokens = True
        if isinstance(model := self.tokenizer.model, models.WordPiece):
            # Its own clean-up would join " ." to the word before.
            self.tokenizer.decoder = decoders.WordPiece(model.continuing_subword_prefix, False)
        if spacing := self._lost_spacing(token.content for token in added.values()):
            joining = self.tokenizer.decoder or decoders.WordPiece(_DROPPED, False)  # With spaces.
            self.tokenizer.decoder = decoders.Sequence([joining, decoders.Fuse(), *spacing])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A tokenizer that is sent to another process loses this setting."""
        vars(self).update({name: value for name, value in state.items() if name != "_witness"})
        self._for_text.encode_special_tokens = True

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            encodings = self._encodings(texts, self._for_text.encode_batch_fast)
        except Exception as error:  # tokenizers raises plain Exception.
            if type(error) is not Exception:
                raise
            if len(texts) > 1:  # To name the text.
                return [ids for text in texts for ids in self.encode([text])]
            raise InputError(
                f"{texts[0][:60]!r}: the tokenizer lacks some of it, and has no unknown token"
                f" ({error}). Leave that text out."
            ) from None
        return [encoding.ids for encoding in encodings]

    def encode_words(self, texts: Sequence[str]) -> list[list[list[int]]]:
        encodings = self._encodings(texts, self._for_text.encode_batch)
        return [in_words(encoding.ids, encoding.word_ids) for encoding in encodings]

    def _encodings(self, texts: Sequence[str], in_threads: Callable[..., Any]) -> list[Encoding]:
        if are_few(texts):
            return [self._for_text.encode(text, add_special_tokens=False) for text in texts]
        return in_threads(list(texts), add_special_tokens=False)

    @functools.cached_property
    def suffix(self) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode("").ids[len(self.prefix) :])

    def reads_like(self, other: Vocabulary) -> bool:
        if not isinstance(other, TokenizerVocabulary) or self.eos_id != other.eos_id:
            return False
        return self.stored == other.stored or behaviour(self.tokenizer) == behaviour(
            other.tokenizer
        )

    def encode_prompt(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def find_lost(self, texts: Sequence[str]) -> list[list[int]]:
        by_step = super().find_lost(texts), self._find_cut_out(texts), self._find_dropped(texts)
        return [sorted(set().union(*losses)) for losses in zip(*by_step, strict=True)]

    def _normalize(self, text: str) -> str:
        normalizer = self.tokenizer.normalizer
        return normalizer.normalize_str(text) if normalizer else text

    def _find_cut_out(self, texts: Sequence[str]) -> list[list[int]]:
        """The characters that go with the spaces when a text is split into words."""
        splitter, visible = self.tokenizer.pre_tokenizer, _visible(set("".join(texts)))

        def is_cut_out(character: str) -> bool:
            words = splitter.pre_tokenize_str(self._normalize(character))
            return not any(word.strip("▁Ġ") for word, _ in words)

        positions = positions_of(filter(is_cut_out, visible) if splitter else (), texts)
        for text, suspects in zip(texts, positions, strict=True):
            if suspects:  # One that is cut out alone may stay within a word.
                encoding = self._for_text.encode(text, add_special_tokens=False)
                suspects[:] = [at for at in suspects if encoding.char_to_token(at) is None]
        return positions

    def _find_dropped(self, texts: Sequence[str]) -> list[list[int]]:
        """The characters for which there is no token, and no unknown token either."""
        if not texts or self._witness is None:
            return [[] for _ in texts]
        tokenizer, marker = self._witness

        def dropped(text: str) -> list[int]:
            encoding = tokenizer.encode(text, add_special_tokens=False)
            tokens = zip(encoding.ids, encoding.offsets, strict=True)
            spans = (range(*offsets) for token, offsets in tokens if token == marker)
            return [at for span in spans for at in span if _visible(text[at])]

        def is_suspect(character: str) -> bool:
            """A token may be lacking in one place of a word alone, or once an accent is joined."""
            is_accent = unicodedata.category(character).startswith("M")
            return is_accent or bool(dropped(f"{character} {character * 3}"))

        distinct = _visible(set("".join(texts)))
        suspects = set(filter(is_suspect, distinct) if marker == _DROPPED_ID else distinct)
        return [[] if suspects.isdisjoint(text) else dropped(text) for text in texts]

    @functools.cached_property
    def _witness(self) -> tuple[Tokenizer, int] | None:
        """A tokenizer that gives an id for what this one drops, and that id, if it drops any."""
        if self.unknown_id is not None:
            return None
        if not isinstance(self.tokenizer.model, models.BPE):
            return None if self._unknown is None else (self._for_text, self._unknown)
        model = self.tokenizer.model
        has_affixes = model.continuing_subword_prefix or model.end_of_word_suffix
        has_all_bytes = None not in map(model.token_to_id, pre_tokenizers.ByteLevel.alphabet())
        if self.kind == BYTE_PAIR and has_all_bytes and not has_affixes:
            return None
        spec = json.loads(self._for_text.to_str()) | {"post_processor": None}
        spec["model"]["vocab"][_DROPPED] = _DROPPED_ID
        spec["model"] |= {"unk_token": _DROPPED, "fuse_unk": False}
        witness = parse_tokenizer(json.dumps(spec).encode())
        witness.encode_special_tokens = True
        return witness, _DROPPED_ID

    def _offsets(self, text: str) -> list[Span]:
        return self._for_text.encode(text, add_special_tokens=False).offsets

    def pieces(self) -> list[str]:
        return [self.tokenizer.id_to_token(token) or "" for token in range(self.size)]

    @functools.cached_property
    def word_openers(self) -> set[int]:
        pieces = self.tokenizer.get_vocab().items()
        if continuation := getattr(self.tokenizer.model, "continuing_subword_prefix", None):
            return {token for piece, token in pieces if not piece.startswith(continuation)}
        spaces = (" ", "Ġ" if self.kind == BYTE_PAIR else "▁")
        openers = {token for piece, token in pieces if piece.startswith(spaces)}
        # One that drops spaces, or marks the ends of words, may have such tokens and not use them.
        return openers if openers.intersection(*self.encode(["a a"])) else set()

    def decode(self, ids: Sequence[int], *, show_special: bool = False) -> str:
        kept = [
            int(token)
            for token in ids
            if token < self.size and (show_special or token not in self._special)
        ]
        return self.tokenizer.decode(kept, skip_special_tokens=False)

    def _lost_spacing(self, added: Iterable[str]) -> list[decoders.Decoder]:
        """Where ids do not record a space, an added token gets one, and an apostrophe none."""

        def is_lost(text: str) -> bool:
            return self.encode_prompt(f"a {text}") == self.encode_prompt(f"a{text}")

        names = "|".join(re.escape(name) for name in added if is_lost(name))
        spacing = {rf"(?i)(?<=\S)(?={names})": " "} if names else {}
        if is_lost("'"):
            spacing[r"(?<=\w) ' (?=\w)"] = "'"
        return [decoders.Replace(Regex(pattern), text) for pattern, text in spacing.items()]


def _visible(text: Iterable[str]) -> list[str]:
    return [character for character in text if not characters.is_blank(character)]


def parse_tokenizer(stored: bytes) -> Tokenizer:
    tokenizer = Tokenizer.from_buffer(stored)
    # A saved tokenizer can carry these settings, and would then cut or pad text in silence.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def behaviour(tokenizer: Tokenizer) -> list[Any]:
    """All that decides the ids of a text, in a form that does not vary with who saved it."""
    spec = json.loads(tokenizer.to_str())
    model = {key: value for key, value in spec["model"].items() if value}
    added = [(entry["id"], entry["content"]) for entry in spec["added_tokens"]]
    return [spec["normalizer"], spec["pre_tokenizer"], model, added]


def special_tokens(tokenizer: Tokenizer) -> dict[int, str]:
    added = tokenizer.get_added_tokens_decoder()
    return {token: entry.content for token, entry in added.items() if entry.special}


def prefix_of(tokenizer: Tokenizer) -> tuple[int, ...]:
    """What it puts before a text."""
    encoding = tokenizer.encode("a" + "".join(special_tokens(tokenizer).values()))
    return tuple(encoding.ids[: encoding.sequence_ids.index(0)])


def is_byte_level(tokenizer: Tokenizer) -> bool:
    return "ByteLevel(" in repr(tokenizer.pre_tokenizer)


def _hide(spec: dict[str, Any], special: set[str]) -> bytes:
    """Renames special tokens, which a model without merges would find in text as it does pieces."""
    hidden = {name: f"\uffff{name}" for name in special - {spec["model"].get("unk_token")}}
    for token in spec["added_tokens"]:
        token["content"] = hidden.get(token["content"], token["content"])
    if isinstance(pieces := spec["model"]["vocab"], dict):
        spec["model"]["vocab"] = {hidden.get(name, name): token for name, token in pieces.items()}
    else:
        spec["model"]["vocab"] = [(hidden.get(name, name), score) for name, score in pieces]
    return json.dumps(spec).encode()


def train_byte_pairs(lines: Iterable[str], size: int) -> TokenizerVocabulary:
    tokenizer = _byte_pairs(lines, size, [END_OF_TEXT], is_uncased=False)
    return TokenizerVocabulary(tokenizer.to_str().encode(), {})


def train_for_masking(lines: Iterable[str], size: int) -> TokenizerVocabulary:
    """BabyBERTa's kind: RoBERTa's special tokens, lower case, and a space before the first word."""
    # seqio takes id 0 for padding, so it goes to a token that bytes never need.
    names = {"unk": "<unk>", "pad": "<pad>", "eos": "</s>", "cls": "<s>", "mask": "<mask>"}
    # The mask stands for a word together with the space before it.
    special = [AddedToken(name, lstrip=role == "mask") for role, name in names.items()]
    tokenizer = _byte_pairs(lines, size, special, is_uncased=True)
    roles = {role: token for token, role in enumerate(names)}  # The trainer puts them first.
    end, start = ((names[role], roles[role]) for role in ("eos", "cls"))
    tokenizer.post_processor = processors.RobertaProcessing(end, start, trim_offsets=False)
    # It names no "bos", so a decoder starts from the end token, as in its pre-training.
    vocabulary = TokenizerVocabulary(tokenizer.to_str().encode(), roles | {"sep": roles["eos"]})
    vocabulary.prefix = (roles["cls"],)
    return vocabulary


def _byte_pairs(
    lines: Iterable[str], size: int, special: list[Any], *, is_uncased: bool
) -> Tokenizer:
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    if size <= (too_few := len(alphabet) + len(special) - 1):
        raise InputError(f"A byte-pair vocabulary needs over {too_few} pieces, not {size}.")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Lowercase() if is_uncased else None
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=is_uncased)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(sample_lines(lines), trainer)
    return tokenizer
