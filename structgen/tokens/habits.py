"""How a text is written: its capitals, the spaces before its punctuation, and its quotes."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from structgen.tokens.store import TokenStore
from structgen.tokens.vocabulary import Vocabulary

# For each habit, how often a text follows it, and how often it does the opposite.
Habits = Mapping[str, Sequence[float]]

LETTER = r"[^\W\d_]"
CLITIC = r"(?:n['\u2019]t|['\u2019](?:s|re|ve|ll|d|m))\b"
# A mark inside a word or a number, as in 3.5 or 1,000, is never spaced.
AT_WORD_END = r"(?=[\s\"'\u201d\u2019)\]]|$)"
MARKS = {"spaced_stops": r"\.", "spaced_commas": ",", "spaced_questions": "[?!;:]"}

_SAMPLED_LINES, _SAMPLED_TOKENS = 2000, 256
_WORD = re.compile(f"{LETTER}+")
# "I" has its capital also where sentences have none.
_FIRST_WORD = re.compile(rf"(?:^|[.?!] )\W*(?!I\b)({LETTER}+)", re.MULTILINE)
_FORMS = {
    **{
        habit: (rf"\S {mark}+{AT_WORD_END}", rf"\w{mark}+{AT_WORD_END}")
        for habit, mark in MARKS.items()
    },
    "capital_i": (r"\w I[ '\u2019]", r"\w i[ '\u2019]"),
    "split_clitics": (rf"\w {CLITIC}", rf"\w{CLITIC}"),
    "curly_apostrophes": (r"\u2019\w", r"\w ?'\w"),
    "curly_quotes": (r"[\u201c\u201d]", '"'),
}


def of_lines(lines: Sequence[str]) -> Habits:
    """The habits of a whole text, as estimated from evenly spaced lines."""
    chosen = _spread(len(lines))
    return _count([lines[at] for at in chosen], len(lines) / max(len(chosen), 1))


def of_tokens(store: TokenStore, vocabulary: Vocabulary) -> Habits:
    """Like `of_lines`. Tokens show the text as the model gets it, and outlast their corpus."""
    sample = [store[at][:_SAMPLED_TOKENS].tolist() for at in _spread(len(store))]
    scale = len(store.tokens) / max(sum(map(len, sample)), 1)
    return _count([vocabulary.decode(ids) for ids in sample], scale)


def pooled(readings: Iterable[tuple[Habits, float]]) -> Habits:
    """Of several texts, each with the number of times that it was read."""
    totals = collections.defaultdict[str, np.ndarray](lambda: np.zeros(2))
    for habits, passes in readings:
        for habit, counts in habits.items():
            totals[habit] += passes * np.array(counts)
    return {habit: counts.tolist() for habit, counts in totals.items()}


def _spread(lines: int) -> list[int]:
    count = min(lines, _SAMPLED_LINES)
    return [at * lines // count for at in range(count)]


def _count(lines: Sequence[str], scale: float) -> Habits:
    text = "\n".join(lines)
    counts = {
        "capitals": _count_cases(_WORD.findall(text)),
        "capital_starts": _count_cases(_FIRST_WORD.findall(text)),
        **{habit: [len(re.findall(form, text)) for form in _FORMS[habit]] for habit in _FORMS},
    }
    return {habit: [round(scale * count) for count in both] for habit, both in counts.items()}


def _count_cases(words: Sequence[str]) -> list[int]:
    """Lower-case corpora have placeholders such as N and UNK, which count for neither case."""
    capitalized = sum(word.istitle() and (len(word) > 1 or word == "I") for word in words)
    return [capitalized, sum(map(str.islower, words))]
