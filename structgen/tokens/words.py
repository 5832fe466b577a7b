"""A token for each word of a task, as in studies that train on the task alone."""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

from structgen.errors import InputError
from structgen.tokens.vocabulary import EOS_ID, PAD_ID, Span, Vocabulary

# Spaces part words, and so do the marks that a task's scores take for words, at a word's end.
WORD = re.compile(r"\S*[^\s.,?]|[.,?]")
APOSTROPHES = ("\u2019", "'")  # The first is read as the second.
SPECIAL_NAMES = ("<pad>", "</s>", "<s>")
_START_ID = 2


class WordVocabulary(Vocabulary):
    """It has no unknown token: a word that it lacks is an error, and never a number."""

    kind = "words"
    file_name = "words.txt"
    whole_words = True
    eos_id = EOS_ID
    prefix = (_START_ID,)

    def __init__(self, words: Iterable[str]) -> None:
        self.names = [*SPECIAL_NAMES, *words]
        self.stored = "".join(f"{name}\n" for name in self.names).encode()
        self.size, self.roles = len(self.names), {"bos": _START_ID, "pad": PAD_ID}
        self._ids = {name: at for at, name in enumerate(self.names) if name not in SPECIAL_NAMES}

    @classmethod
    def parse(cls, stored: bytes) -> "WordVocabulary":
        return cls(stored.decode().split()[len(SPECIAL_NAMES) :])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._encode(text) for text in texts]

    def encode_prompt(self, text: str) -> list[int]:
        return self._encode(text)

    def check_words(self, text: str, place: str) -> None:
        self._encode(text, place)

    def _offsets(self, text: str) -> list[Span]:
        self._encode(text)
        return [word.span() for word in WORD.finditer(text)]

    def decode(self, ids: Sequence[int], *, show_special: bool = False) -> str:
        first = 0 if show_special else len(SPECIAL_NAMES)
        return " ".join(self.names[token] for token in ids if first <= token < self.size)

    def _encode(self, text: str, place: str = "") -> list[int]:
        try:
            return [self._ids[word] for word in split_words(text)]
        except KeyError as error:
            (word,) = error.args
        by_letters = {known.lower(): known for known in self._ids}
        close = difflib.get_close_matches(word.lower(), by_letters, n=1, cutoff=0.8)
        raise InputError(
            f"{place or repr(text[:60])}: the model does not know the word {word!r}. It reads only"
            f" the {len(self._ids):,} words of its task, which its {self.file_name} lists."
            + (f" Did you mean {by_letters[close[0]]!r}?" if close else " Keep to those.")
        )


def split_words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFC", text).replace(*APOSTROPHES))


def distinct_words(texts: Iterable[str]) -> set[str]:
    spaced = set(itertools.chain.from_iterable(map(str.split, set(texts))))
    return {word for part in spaced for word in split_words(part)}
