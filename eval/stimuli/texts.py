"""Texts, the parts that each get a surprisal, and the rows of a table that they come from."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from structgen.errors import InputError

# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese, and their full-width punctuation.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
    "\uff01-\uff0f\uff1a-\uff1f\uff61-\uff9f]"
)
_CLOSES = re.compile(
    r"[.,;:!?%\u2026)\]}\u201d\u2019\u060c\u061f\u0964]+(?!\w)"
    r"|(?:n['\u2019]t|['\u2019](?:s|m|d|re|ve|ll))\b",
    re.IGNORECASE,
)
_OPENING_MARKS = tuple("([{\u201c\u2018\u00bf\u00a1")
_READ_AS_WORDS = "%&@#/\\_*\u00a7"  # Unicode has them as punctuation.
_WITHIN_WORDS = frozenset("'\u2019-\u2010\u2011.,:\u00b7")


class TextPart(NamedTuple):
    """A word, a region or a mark of punctuation."""

    text: str  # As the user wrote it.
    follows_space: bool
    place: str


class Stimulus(NamedTuple):
    parts: Sequence[TextPart]
    place: str
    label: str = ""  # What tells it from the other texts of a table of words.

    @property
    def spelling(self) -> list[str]:
        """Its parts, each with the space before it."""
        return [f" {part.text}" if part.follows_space else part.text for part in self.parts]


class StimulusRow(NamedTuple):
    """A row of the user's table, and the parts of a text that it stands for."""

    cells: Sequence[str]
    text: int
    parts: range


@dataclasses.dataclass(frozen=True)
class Stimuli:
    texts: Sequence[Stimulus]
    header: Sequence[str] = ()  # Only a table has one, and entries.
    entries: Sequence[StimulusRow] = ()
    has_word_rows: bool = False


@dataclasses.dataclass(frozen=True)
class Cutter:
    """Cuts texts into parts, and never adds a space to a sentence."""

    split_punctuation: bool = False
    boundary: str | None = None
    join_with: str | None = None

    def __post_init__(self) -> None:
        if self.boundary == "":
            raise InputError("--boundary is empty. Give it a mark, as in --boundary '|'.")
        if self.join_with not in (None, "", " "):
            raise InputError(f"--join-with takes ' ' or '', and not {self.join_with!r}.")

    def sentence(self, text: str, place: str) -> list[TextPart]:
        """Its words, or else what stands between the marks of `boundary`."""
        pieces = text.split(self.boundary) if self.boundary else re.findall(r"\s*\S+", text)
        return self._parts(pieces, place)

    def cells(
        self, cells: Sequence[str], places: Sequence[str], *, by_word: bool = False
    ) -> list[list[TextPart]]:
        """The parts of each of the cells that spell a text. An empty cell is an empty part."""
        parts = []
        for cell, space, place in zip(cells, self._spaces(cells), places, strict=True):
            if by_word:
                first, *others = self.sentence(cell, place) or [TextPart("", False, place)]
            else:
                pieces = cell.split(self.boundary) if self.boundary else [cell]
                first, *others = self._parts(pieces, place) or [TextPart("", False, place)]
            parts.append([first._replace(follows_space=space), *others])
        return parts

    def _parts(self, pieces: Iterable[str], place: str) -> list[TextPart]:
        if self.split_punctuation:
            pieces = itertools.chain.from_iterable(map(_around_punctuation, pieces))
        parts: list[TextPart] = []
        is_after_space = False
        for piece in filter(None, pieces):
            if words := piece.split():
                follows_space = bool(parts) and (is_after_space or piece[0].isspace())
                parts.append(TextPart(" ".join(words), follows_space, place))
            is_after_space = piece[-1].isspace()
        return parts

    def _spaces(self, cells: Sequence[str]) -> Iterator[bool]:
        """Whether a space comes before each cell. A table does not say, so spelling decides."""
        before, quotes = "", 0
        # Among Chinese words a foreign one has no spaces, and among English words it has.
        sides = any if 2 * sum(bool(_UNSPACED.search(cell)) for cell in cells) > len(cells) else all
        for cell in cells:
            if not (before and cell):
                yield False
            elif self.join_with is not None:
                yield bool(self.join_with)
            else:
                is_unspaced = sides(map(_UNSPACED.match, (before[-1], cell[0])))
                yield not (is_unspaced or _clings(before, cell, is_in_quotes=quotes % 2 == 1))
            before, quotes = cell or before, quotes + cell.count('"')


def _clings(before: str, after: str, is_in_quotes: bool) -> bool:
    if is_in_quotes and (before == '"' or re.match(r'"(?!\w)', after)):
        return True
    return before in _OPENING_MARKS or bool(_CLOSES.match(after))


def _around_punctuation(text: str) -> list[str]:
    """Runs of punctuation, and the text between. "don't", "x-ray" and "3.5" stay whole."""

    def is_apart(at: int) -> bool:
        mark = text[at]
        if not unicodedata.category(mark).startswith("P") or mark in _READ_AS_WORDS:
            return False
        around = text[at - 1 : at] + text[at + 1 : at + 2]
        is_inside = len(around) == 2 and all(unicodedata.category(c)[0] in "LMN" for c in around)
        return not (is_inside and mark in _WITHIN_WORDS and not _UNSPACED.search(around))

    runs = itertools.groupby(range(len(text)), is_apart)
    return ["".join(text[at] for at in run) for _, run in runs]
