"""Keeping test items out of what an edit puts in."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from structgen.errors import InputError

# The sentences that a model will be scored on, by the name of their suite or task.
TestItems = Mapping[str, Iterable[str]]

_NOT_LETTERS = re.compile(r"[\W_]+")


def letters_of(sentence: str) -> str:
    """What is left without letter case, spaces and punctuation."""
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKC", sentence).casefold())


def refuse_test_items(injected: Iterable[tuple[str, str]], test_items: TestItems) -> None:
    """`injected` has the text of an edit and a sentence that it puts in."""
    suites: dict[str, str] | None = None
    for edit, sentence in injected if test_items else ():
        if suites is None:  # Most edits put nothing in, and then no suite is read.
            suites = {letters_of(item): name for name in test_items for item in test_items[name]}
        if (letters := letters_of(sentence)) and letters in suites:
            raise InputError(
                f"{edit}: puts in {sentence!r}, which is a test item of {suites[letters]}. Take it"
                " out of what is put in, or test on other items."
            )
