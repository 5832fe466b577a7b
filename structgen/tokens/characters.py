"""Which changes to a character are harmless, and which lose what the text says."""

import unicodedata

_JOINERS = "\u200c\u200d"  # Invisible, but they tell words apart in Persian and Indic scripts.
_WORD_MARK = "▁"  # SentencePiece's way of writing a space.


def is_blank(character: str) -> bool:
    """Whether it is white space or invisible, so that a text says the same without it."""
    is_invisible = unicodedata.category(character) in ("Cc", "Cf") and character not in _JOINERS
    return is_invisible or character.isspace() or character == _WORD_MARK


def is_notation(character: str) -> bool:
    """Whether NFKC would change a value by its plain form, as of 10³, 2ⁿ, 1½, ①② or ㎡."""
    plain, category = unicodedata.normalize("NFKC", character), unicodedata.category(character)
    if plain == character or category == "Nd":
        return False
    if category == "No" or any(map(str.isdigit, plain)):
        return True
    is_raised_or_lowered = unicodedata.decomposition(character).startswith(("<super>", "<sub>"))
    return is_raised_or_lowered and category not in ("Lo", "So")  # 1º and ™ are only print.


def survives(character: str, normalized: str) -> bool:
    """Whether what a normalizer made of `character` still says it, in any case or width."""
    if is_blank(character):
        return True
    if is_notation(character):
        return character.casefold() in normalized.casefold()
    if unicodedata.category(character)[0] in "PS":  # One style of quotation mark is as another.
        return not all(map(is_blank, normalized)) and _marks(character) <= _marks(normalized)
    return _plain(character) <= _plain(normalized)


def _plain(text: str) -> set[str]:
    return set(unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))


def _marks(text: str) -> set[str]:
    """Its accents and strokes, such as that which tells ≠ from =."""
    return set(filter(unicodedata.combining, unicodedata.normalize("NFD", text)))
