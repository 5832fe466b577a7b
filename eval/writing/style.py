"""The style of a model's training text, and the edits that write an item in it."""

import functools
import re
from collections.abc import Collection, Mapping, Sequence

from structgen.errors import InputError
from structgen.eval.writing.edits import Edit, edit
from structgen.tokens.habits import AT_WORD_END, CLITIC, LETTER, MARKS, Habits
from structgen.tokens.vocabulary import Vocabulary

# Whether the text follows each habit. It lacks those in which the text is mixed, or silent.
Style = Mapping[str, bool]

# A form is foreign to a text that has it in under this share of the places where it could stand.
_FOREIGN = 0.1
# Of all words. Even a text with no capital but those of names and "I" has several times as many.
FEW_CAPITALS = 0.01
# An encyclopedia seldom says "I", and has a few of the letter i.
_OTHER_BOUNDS = {"capitals": FEW_CAPITALS, "capital_i": 0.5}
# Transcripts may have no comma and no quotation. They would write them as they do the like.
_ALIKE = {
    "spaced_commas": "spaced_stops",
    "spaced_questions": "spaced_stops",
    "curly_quotes": "curly_apostrophes",
}
_LOWER_START = "no capital at the start of a sentence"
_INNER_WORD = re.compile(rf"(?<=[\w,] ){LETTER}+")


def of_habits(habits: Habits) -> Style:
    style = {}
    for habit, counts in habits.items():
        follows, breaks = counts if any(counts) else habits.get(_ALIKE.get(habit, ""), counts)
        if min(follows, breaks) < _OTHER_BOUNDS.get(habit, _FOREIGN) * (follows + breaks):
            style[habit] = follows > breaks
    return style


def _capitalized(match: re.Match[str]) -> str:
    return match[0].title() if match[1].islower() else match[0]


_EDITS: Mapping[tuple[str, bool], Sequence[Edit]] = {
    ("split_clitics", True): [edit("clitics apart", rf"(?<=\w)(?={CLITIC})", " ")],
    ("split_clitics", False): [edit("clitics attached", rf"(?<=\w) (?={CLITIC})", "")],
    ("capitals", False): [edit("lower case", r"[^\W\d_a-z]+", lambda match: match[0].lower())],
    ("capital_starts", True): [
        edit("a capital first", rf"(?:\A|(?<=\A\W))(?=({LETTER}+)){LETTER}", _capitalized)
    ],
    ("capital_i", True): [edit("a capital I", r"(?<!\S)i(?=[ '\u2019]|\Z)", "I")],
    **{
        (habit, True): [
            edit("a space before punctuation", rf"(?<=[^\s.?!])(?={mark}[.?!]*{AT_WORD_END})", " ")
        ]
        for habit, mark in MARKS.items()
    },
    **{
        (habit, False): [
            edit("no space before punctuation", rf" (?={mark}[.?!]*{AT_WORD_END})", "")
        ]
        for habit, mark in MARKS.items()
    },
    ("curly_apostrophes", True): [
        edit("curly apostrophes", rf"(?<=\w)'|(?<= )(?={CLITIC})'", "\u2019")
    ],
    ("curly_apostrophes", False): [edit("straight apostrophes", r"[\u2018\u2019]", "'")],
    ("curly_quotes", True): [
        edit("curly quotes", r'(?<![^\s(\[])"(?=\w)', "\u201c"),
        edit("curly quotes", '"', "\u201d"),
    ],
    ("curly_quotes", False): [edit("straight quotes", r"[\u201c\u201d]", '"')],
}


def edits_for(style: Style, vocabulary: Vocabulary, texts: Sequence[str]) -> list[Edit]:
    """Those that write the sentences of one item in `style`."""
    is_lower = style.get("capitals") is False
    followed = (habit for habit in _EDITS if style.get(habit[0]) is habit[1])
    edits = [each for habit in followed for each in _EDITS[habit] if _suits(habit[0], vocabulary)]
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
