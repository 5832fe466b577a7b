"""What every vocabulary offers, the folder that stores one, and the kind that has no words."""

import abc
import bisect
import functools
import hashlib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from structgen import files
from structgen.errors import InputError
from structgen.tokens import characters

FORMAT_VERSION = 1
RECORD = "vocabulary.json"

# T5's layout: three special ids first, and the sentinels last, counting down.
PAD_ID, EOS_ID, UNKNOWN_ID = 0, 1, 2
SENTINELS = 100

Span = tuple[int, int]  # In characters.
WORD_OR_MARK = re.compile(r"\w+|\S")

_FEW_CHARACTERS = 1000
_NO_TEXT = (
    "This model was trained on structure alone and has no words."
    " Train it on text first: structgen pretrain MODEL --corpus TEXT --out DIR."
)


class Vocabulary(abc.ABC):
    kind: str
    file_name: ClassVar[str]
    whole_words: ClassVar[bool] = False  # Whether it has a token for each word, and refuses others.

    stored: bytes  # The content of `file_name`.
    size: int  # The highest id plus one, with special and added tokens and sentinels.
    eos_id: int
    unknown_id: int | None = None
    sentinel_ids: Sequence[int] = ()  # `<extra_id_0>` first.
    prefix: tuple[int, ...] = ()  # What the tokenizer puts before a text. Callers add it.
    roles: Mapping[str, int] = {}  # The ids of "bos", "pad" and so on, where not the kind's usual.
    requested_size: int | None = None  # The ceiling that it was trained under, if trained here.
    trained_on: Sequence[str] = ()  # The fingerprints of its texts, where they are known.

    @abc.abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text, and nothing more. Text that spells a special token stays text."""

    def encode_words(self, texts: Sequence[str]) -> list[list[list[int]]]:
        """`encode`'s ids, grouped into words. Unless the tokenizer says, a mark is a word too."""
        grouped = []
        for text, ids in zip(texts, self.encode(texts), strict=True):
            starts = [word.start() for word in WORD_OR_MARK.finditer(text)]
            words = (bisect.bisect_right(starts, at) for at in self.token_starts(text))
            grouped.append(in_words(ids, words))
        return grouped

    @abc.abstractmethod
    def encode_prompt(self, text: str) -> list[int]:
        """Like `encode`, but a special token spelt out, such as `<extra_id_0>`, is that token."""

    @abc.abstractmethod
    def decode(self, ids: Sequence[int], *, show_special: bool = False) -> str:
        """The text of `ids`. Ids past `size`, which a padded table can produce, are dropped."""

    def check_words(self, text: str, place: str) -> None:  # noqa: B027
        """Refuses, in the name of `place`, a text that `encode` would. Most kinds take any."""

    def count_unknown(self, ids: ArrayLike, texts: Sequence[str] = ()) -> int:
        """The unknown tokens among `ids`, and the lost characters of the `texts` that gave them."""
        unknown_tokens = int(np.count_nonzero(np.asarray(ids) == self.unknown_id))
        return unknown_tokens + sum(map(len, self.find_lost(texts)))

    def find_lost(self, texts: Sequence[str]) -> list[list[int]]:
        """Where each text has characters that neither its ids nor an unknown token stand for.

        A change of letter case, of width or of white space is no loss.
        """
        distinct = set("".join(texts))
        return positions_of(
            (c for c in distinct if not characters.survives(c, self._normalize(c))), texts
        )

    def _normalize(self, text: str) -> str:
        """What is left of `text` when it is cut into tokens."""
        return text

    def token_starts(self, text: str) -> list[int]:
        """Where in `text` each token of its encoding starts, or what follows if that is a space."""
        return [start for start, _ in self.token_spans(text)]

    def token_spans(self, text: str) -> list[Span]:
        """Each token's start, as in `token_starts`, and its end."""
        gaps = re.finditer(r"\s+", text)
        after_gap = {at: gap.end() for gap in gaps for at in range(*gap.span())}
        return [(after_gap.get(start, start), end) for start, end in self._offsets(text)]

    @abc.abstractmethod
    def _offsets(self, text: str) -> list[Span]: ...

    def pieces(self) -> list[str]:
        """Each token's own name, with any mark of a space before it."""
        return [self.decode([token], show_special=True) for token in range(self.size)]

    @functools.cached_property
    def word_openers(self) -> set[int]:
        """The tokens that are marked as beginning a word. Not every tokenizer marks any."""
        return set()

    @property
    def start_id(self) -> int:
        """The token after which a sentence is scored."""
        return self.roles.get("bos", self.eos_id)

    @property
    def suffix(self) -> tuple[int, ...]:
        """What the tokenizer puts after a text that a model reads whole."""
        return (self.eos_id,)

    @property
    def mask_id(self) -> int | None:
        """The token that hides another from a masked model."""
        return self.roles.get("mask")

    @property
    def sentinels(self) -> int:
        return len(self.sentinel_ids)

    @property
    def text_ids(self) -> range:
        """The ids that a corpus can consist of."""
        return range(max(set(range(self.size)).difference(self.sentinel_ids)) + 1)

    @property
    def fingerprint(self) -> str:
        """Of all that decides the ids of a text and of its end."""
        parts = [self.kind, hashlib.sha256(self.stored).hexdigest(), self.sentinels]
        return files.digest([*parts, self.roles["eos"]] if "eos" in self.roles else parts)

    def reads_like(self, other: "Vocabulary") -> bool:
        """Whether both give every text, and its end, the same ids, however they are stored."""
        return self.fingerprint == other.fingerprint

    def is_trained_like(self, other: "Vocabulary") -> bool:
        """Whether one command trained both. Another machine or release may give other pieces."""
        if not self.trained_on or list(self.trained_on) != list(other.trained_on):
            return False
        return (self.kind, self.requested_size) == (other.kind, other.requested_size)

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "size": self.size,
            "pieces": self.size - self.sentinels,
            "sentinels": self.sentinels,
            "requested_size": self.requested_size,
            "fingerprint": self.fingerprint,
        }

    def save(self, folder: files.PathLike) -> None:
        path = files.make_folder(folder)
        with files.writing(path / self.file_name) as stream:
            stream.write(self.stored)
        known = {"roles": self.roles, "prefix": self.prefix, "trained_on": self.trained_on}
        optional = {key: value for key, value in known.items() if value}
        files.write_record(path / RECORD, self.describe() | optional, FORMAT_VERSION)


def in_words(ids: Sequence[int], word_numbers: Iterable[int | None]) -> list[list[int]]:
    words = itertools.groupby(zip(ids, word_numbers, strict=True), lambda pair: pair[1])
    return [[token for token, _ in pairs] for _, pairs in words]


def are_few(texts: Sequence[str]) -> bool:
    """Whether sharing them out among threads would take longer than tokenizing them in turn."""
    return sum(map(len, texts)) < _FEW_CHARACTERS


def positions_of(wanted: Iterable[str], texts: Sequence[str]) -> list[list[int]]:
    """Where each text has any of the `wanted` characters."""
    if not (listed := "".join(map(re.escape, wanted))):
        return [[] for _ in texts]
    pattern = re.compile(f"[{listed}]")
    return [[match.start() for match in pattern.finditer(text)] for text in texts]


class IdVocabulary(Vocabulary):
    """That of a structural corpus: ids that stand for no text.

    With sentinels, it has T5's layout, and the corpus's ids move up by `first_id`.
    """

    kind = "ids"
    file_name = "id_count.txt"
    eos_id = EOS_ID

    def __init__(self, count: int, sentinels: int = 0) -> None:
        self.count, self.stored = count, str(count).encode()
        self.first_id = UNKNOWN_ID + 1 if sentinels else 0
        self.size = self.first_id + count + sentinels
        self.sentinel_ids = range(self.size)[::-1][:sentinels]

    @property
    def mask_id(self) -> int | None:
        return next(iter(self.sentinel_ids), None)

    @property
    def text_ids(self) -> range:
        return range(self.first_id, self.first_id + self.count)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        raise InputError(_NO_TEXT)

    def encode_prompt(self, text: str) -> list[int]:
        raise InputError(_NO_TEXT)

    def _offsets(self, text: str) -> list[Span]:
        raise InputError(_NO_TEXT)

    def decode(self, ids: Sequence[int], *, show_special: bool = False) -> str:
        return " ".join(self._name(int(token)) for token in ids)

    def _name(self, token: int) -> str:
        if token in self.sentinel_ids:
            return f"<extra_id_{self.sentinel_ids.index(token)}>"
        return str(token - self.first_id) if token >= self.first_id else "</s>"
