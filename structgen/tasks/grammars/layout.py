"""A grammar file as people type it: where each statement begins, and what it should look like."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_CURLY_QUOTES = re.compile("[\u201c\u201d\u201e]")
# Joiners stay, since some scripts spell with them.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SYMBOL = r"[A-Z]\w*+ *+(?:\[[^][]*+\] *+)?"
ARROW = r"[-\u2013\u2014=]{1,2}>|[→⟶⇒]|::="
# As in `gen:NP`. A part of a phrase may be labelled with the word that opens a statement.
_LABEL = re.compile(r'\w+:[A-Z"]')
_CONDITION = "`RC in subject and not exactly 2 Aux`"


class _StatementKind(NamedTuple):
    opening: str  # A pattern.
    advice: str


_PHRASE = _StatementKind(
    rf"{_SYMBOL}(?:{ARROW})",
    'Write a phrase like `NP[number] -> Det N[number] (2) | Name "of" NP`. A symbol starts with a'
    " capital, and a word stands in double quotes. For an optional part, give one alternative with"
    " it and one without.",
)
_KINDS = (
    _PHRASE,
    _StatementKind(
        rf"{_SYMBOL}=",
        "Write a class like `Det = the (2) my` or `N[number] = owl/owls fox/foxes`, without quotes."
        ' For an entry of several words, make it a phrase, as in `P -> "near" | "next" "to"`.',
    ),
    _StatementKind(
        r"feature +[\w-]+ *:",
        "Write it like `feature person: first second third`. Each name starts with a small letter.",
    ),
    _StatementKind(
        r"(?:hierarchical|linear) *:",
        'Write steps like `move main to start` or `insert "not" before first V`, one on each line.',
    ),
    _StatementKind(
        r"construction +[\w-]+ *:|(?:withhold|gen) *:", f"Write a condition like {_CONDITION}."
    ),
    _StatementKind(r"(?:gen +)?weight +[\d.]+ *:", "Write it like `weight 0.5: PP in subject`."),
    _StatementKind(
        r"metric +[\w-]+ *:", "Write it like `metric verb: main` or `metric m: output word 1`."
    ),
    _StatementKind(r"(?:copy +)?tag *:", "A tag is one word without quotes, as in `tag: quest`."),
    _StatementKind(r"size +\w+ *:|longest *:", "Write a whole number, as in `size train: 20,000`."),
)
_NO_STATEMENT = (
    "A statement opens like `NP ->`, `Det =`, `feature number:`, `tag:`, `linear:`, `withhold:` or"
    " `size train:`. If the line goes on from the one above, indent it."
)


def tidied(text: str) -> str:
    """`text` with each statement at the margin, and without what a word processor leaves in it."""
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", _CURLY_QUOTES.sub('"', text)))
    lines, current = [], None
    for line in textwrap.dedent(text).rstrip().split("\n"):
        is_part = current is _PHRASE and line[:1].isspace() and _LABEL.match(line.lstrip())
        opened = None if is_part else _kind_of(line.lstrip())
        lines.append(line.lstrip() if opened else line)
        current = opened or current
    return "\n".join([*lines, ""])


def advice(lines: Sequence[str]) -> str:
    """How to write the statement that the last of some tidied lines belongs to."""
    openings = (line for line in reversed(lines) if line[:1].strip() not in ("", "#", "|"))
    kind = _kind_of(next(openings, ""))
    return kind.advice if kind else _NO_STATEMENT


def _kind_of(line: str) -> _StatementKind | None:
    return next((kind for kind in _KINDS if re.match(kind.opening, line)), None)
