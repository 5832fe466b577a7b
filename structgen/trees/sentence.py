"""One sentence, as a person or an edit written in Python sees it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple


class Token(NamedTuple):
    """A word or a mark, with CoNLL-U's fields. A field that has no value is "".

    `head` is an index into the sentence's tokens, from 0, and the root is its own head.
    `start` and `end` are its place in the sentence's text. Words that are written as one and
    cannot be cut apart, as German "zum" is "zu" and "dem", each have the place of the whole.
    """

    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str
    deprel: str
    head: int
    start: int
    end: int


@dataclasses.dataclass(frozen=True)
class Sentence:
    """A sentence's text, and its tree if it has one."""

    text: str
    _read_tokens: Callable[[], Sequence[Token]] = dataclasses.field(
        default=tuple, repr=False, compare=False
    )

    @functools.cached_property
    def tokens(self) -> tuple[Token, ...]:
        """The tokens of its tree, which are made only when asked for. Without a tree, none."""
        return tuple(self._read_tokens())

    @property
    def words(self) -> list[str]:
        """What stands between spaces, which is what a corpus's size is counted in."""
        return self.text.split()

    def __str__(self) -> str:
        return self.text


def places_in(text: str, forms: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Where each form starts and ends in `text`. One that is not there has no width."""
    end = 0
    for form in forms:
        start = text.find(form, end)
        start, end = (start, start + len(form)) if start >= 0 else (end, end)
        yield start, end
