"""The style that a text's habits amount to, and how to write other text in it."""

import re
from collections.abc import Mapping, Sequence

from structgen.tokens.habits import AT_WORD_END, CLITIC, LETTER, MARKS, Habits
from structgen.tokens.rewriting import Edit, edit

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


def rewritings(style: Style) -> list[Edit]:
    """The changes that write a sentence in `style`, in the order in which they apply."""
    followed = (edits for (habit, way), edits in _EDITS.items() if style.get(habit) is way)
    return [each for edits in followed for each in edits]
