"""Keeping test items out of what an edit puts in."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from structgen.errors import InputError

# The sentences that a model will be scored on, by the name of their suite or task.
TestItems = Mapping[str, Iterable[str]]

_NOT_LETTERS = re.compile(r"[\W_]+")
_AFTER_A_SENTENCE = re.compile(r"(?<=[.?!])\s")


def letters_of(sentence: str) -> str:
    """What is left without letter case, spaces and punctuation."""
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKC", sentence).casefold())


def refuse_test_items(injected: Iterable[tuple[str, str]], test_items: TestItems) -> None:
    """`injected` has the text of an edit and a text that it puts in, of one sentence or more."""
    suites: dict[str, str] | None = None
    for edit, text in injected if test_items else ():
        if suites is None:  # Most edits put nothing in, and then no suite is read.
            suites = {letters_of(item): name for name in test_items for item in test_items[name]}
        for sentence in dict.fromkeys([text, *_AFTER_A_SENTENCE.split(text)]):
            if (letters := letters_of(sentence)) and letters in suites:
                raise InputError(
                    f"{edit}: puts in {sentence!r}, which is a test item of {suites[letters]}. Take"
                    " it out of what is put in, or test on other items."
                )
