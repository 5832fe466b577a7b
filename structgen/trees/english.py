"""Whether text is English, as the default parser and the built-in patterns' words are."""

import re

# Common in speech and in prose, and rare in other languages.
_COMMON_WORD = re.compile(
    r"\b(?:the|and|you|that|with|it|this|what|are|have|they|not|from|she|his|my|your|does)\b",
    re.IGNORECASE,
)
# English has ten times this share of them, which only a text of some length is sure to show.
_LEAST_SHARE = 0.01
_FEW_WORDS = 2000


def has_common_word(text: str) -> bool:
    return bool(_COMMON_WORD.search(text))


def is_surely_not_english(text: str) -> bool:
    words = len(text.split())
    return words > _FEW_WORDS and len(_COMMON_WORD.findall(text)) < _LEAST_SHARE * words
