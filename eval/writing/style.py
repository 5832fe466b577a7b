"""The edits that write an item in the style of a model's training text."""

import functools
import re
from collections.abc import Collection, Sequence

from structgen.errors import InputError
from structgen.tokens.habits import LETTER, MARKS
from structgen.tokens.rewriting import Edit, edit
from structgen.tokens.style import Style, rewritings
from structgen.tokens.vocabulary import Vocabulary

_LOWER_START = "no capital at the start of a sentence"
_INNER_WORD = re.compile(rf"(?<=[\w,] ){LETTER}+")


def edits_for(style: Style, vocabulary: Vocabulary, texts: Sequence[str]) -> list[Edit]:
    """Those that write the sentences of one item in `style`."""
    is_lower = style.get("capitals") is False
    edits = rewritings({habit: way for habit, way in style.items() if _suits(habit, vocabulary)})
    if style.get("capital_starts") is False and not is_lower:
        inner_words = {word for text in texts for word in _INNER_WORD.findall(text)}
        lower = functools.partial(_lower_unless_name, vocabulary, inner_words)
        edits.append(edit(_LOWER_START, rf"(?:(?<=[.?!]\s)|(?<=\A\W)|\A){LETTER}+", lower))
    return edits


def _suits(habit: str, vocabulary: Vocabulary) -> bool:
    """A vocabulary of whole words parts them from punctuation by itself."""
    return not (vocabulary.whole_words and habit in MARKS)


def _lower_unless_name(
    vocabulary: Vocabulary, inner_words: Collection[str], match: re.Match[str]
) -> str:
    """A name has its capital inside a sentence of the item too, or is commoner with it."""
    word = match[0]
    if word in inner_words or word == "I" or not word.istitle():
        return word
    return min(word.lower(), word, key=functools.partial(_rarity, vocabulary))


def _rarity(vocabulary: Vocabulary, word: str) -> float:
    """A word that was common in the training text has few tokens."""
    try:
        return len(vocabulary.encode([f" {word}"])[0])
    except InputError:
        return float("inf")
