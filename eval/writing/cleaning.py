"""What an item holds that is no part of its sentence: marks of judgement, and accidents of typing.

A model would read each as a rare token, and so reject whichever sentence has it.
"""

import re
import unicodedata
from collections.abc import Sequence

from structgen.tokens.habits import LETTER
from structgen.tokens.rewriting import Edit, edit

# Soft hyphens, zero-width spaces, marks of direction, and control characters.
_INVISIBLE = (
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u200b\u200e\u200f\u202a-\u202e"
    r"\u2060-\u2069\ufeff]|(?<=[A-Za-z .,?!])[\u180e\ufe00-\ufe0f]+"
)
_COLOUR_CODE = r"\x1b\[[\d;]*m"
# Joiners are spelling in Arabic script, in those of India and Asia, and in emoji.
_JOINED = r"\u0590-\u1cff\u2190-\u2bff\ua800-\uabff\ufb1d-\ufefc\U00010000-\U0001faff"
_STARS = r"*\u2217\u204e\uff0a\u2731\ufe61"
_TICKS = r"[\u2705\u2713-\u2718\u274c]\ufe0f?"
_SIGN = rf"(?:[{_STARS}?#%\uff1f\uff03\uff05\u2047\u221a]|{_TICKS}|\u1d52\u1d4f)"
# As in ??, */?, (*) and [*], and LaTeX's \*, $^*$ and \ljudge{*}.
_JUDGEMENT = (
    rf"(?:\\?{_SIGN}(?:/(?={_SIGN}))?|\({_SIGN}+\)|\[{_SIGN}+\]|\$\^?\{{?{_SIGN}+\}}?\$"
    rf"|\\(?:ljudge|textsuperscript)\{{{_SIGN}+\}})"
)
# These are marks only where one sentence of an item has them and another does not.
_RARE_SIGNS = "!^\u2020\u2605\u00d7"
_MARKS = "marks of judgement"

_CHARACTERS = (
    edit(
        "invisible characters", rf"{_COLOUR_CODE}|{_INVISIBLE}|(?<![{_JOINED}])[\u200c\u200d]+", ""
    ),
    edit(
        "decomposed accents and ligatures",
        r"[\ufb00-\ufb06]",
        lambda match: unicodedata.normalize("NFKC", match[0]),
    ),
    edit(
        "decomposed accents and ligatures",
        r"\S?[^\x00-\x7f\s]+",
        lambda match: unicodedata.normalize("NFC", match[0]),
    ),
    # A line break parts the turns of a dialogue, and Mongolian spells with a narrow space.
    edit("unusual spaces", r"\r(?=\n)", ""),
    edit("unusual spaces", r"(?!\u202f[\u1820-\u18aa])[^\S \n]|[\u2800\u3164]", " "),
)
_SPARE_SPACES = edit("extra spaces", r"\A\s+|\s+\Z| +(?= |\n)|(?<=\n) +", "")
# A star may also stand before the offending word, or after the sentence. Two would be emphasis.
_INNER_MARK = edit(
    _MARKS,
    rf"(?:(?<=\s)|(?<=\A[\"\u201c]))[{_STARS}](?={LETTER}[^{_STARS}]*\Z)|(?<=\w )\?+(?={LETTER})"
    rf"|(?<=[.?!]) ?(?:[{_STARS}]|\({_SIGN}+\)|{_TICKS})\s*\Z",
    "",
)
_BOLD = edit("Markdown's bold", r"(?<!\S)\*\*(?=\w[^*]*\*\*)|(?<=[^\s*])\*\*(?![\w*])", "")
_FIRST_MARK = edit(_MARKS, rf"\A(?!#\d)\s*(?:{_JUDGEMENT}\s*)+(?=.*\w)", "")
_RARE_MARK = edit(_MARKS, rf"\A[{_RARE_SIGNS}]+\s*(?=.*\w)", "")
_INNER_HASH = edit(_MARKS, rf"(?<=\w )[#%](?={LETTER})", "")
# As in "(12a)", "(12) a." and "b.", which come along when examples are copied from a paper.
_EXAMPLE_NUMBER = edit(
    "numbers of examples", r"\A(?:\(\d+[a-z]?\)\s*|\d+[a-z][.)]\s+|\(?[a-z][.)]\s+)+(?=.*\w)", ""
)
_STARRED = re.compile(rf"\s*\??[{_STARS}](?![^{_STARS}]*\w[{_STARS}])")
_OPTION = re.compile(r"(\(\*|(?<=\s)\*\()\w")  # As in "(*that)" and "*(that)".
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_STRAIGHTENED = edit(
    "curly quotes beside straight ones",
    r"[\u2018\u2019\u201c\u201d]",
    lambda match: match[0].translate(_STRAIGHT),
)
# Most items need no closer look.
_SUSPECT = re.compile(r"[^ -)+-~]|  | [?#%]+\w|\A(?:[ ?#%(!^$\[\\]|\w{1,4}[.)] )|[ )]\Z")


def edits_for(texts: Sequence[str]) -> list[Edit]:
    """Those that clean the sentences of one item, which are compared with each other."""
    if not any(map(_SUSPECT.search, texts)):
        return []
    labels = [_EXAMPLE_NUMBER.pattern.match(text) for text in texts]
    are_numbered = all(labels) and len({label[0] for label in labels if label}) > 1
    marks = [_EXAMPLE_NUMBER] if are_numbered else []
    marks += [] if _share_a_symbol(texts) else [_FIRST_MARK]
    marks += [mark for mark in (_RARE_MARK, _INNER_HASH) if _tells_apart(mark, texts)]
    quotes = [_STRAIGHTENED] if _differ_in_quotes(texts) else []
    return [*_CHARACTERS, _BOLD, *marks, _INNER_MARK, _SPARE_SPACES, *quotes]


def doubt_about(good: str, bad: str) -> str | None:
    """Why the marks of a pair leave unclear what it is, with a remedy."""
    good, bad = (_EXAMPLE_NUMBER.pattern.sub("", text) for text in (good, bad))
    if _STARRED.match(good) and not _FIRST_MARK.pattern.match(bad):
        return (
            "the good sentence has a star, and the bad one has none. Swap them, or take the star"
            " off."
        )
    if bool(_OPTION.search(good)) != bool(_OPTION.search(bad)) or (
        good == bad and _OPTION.search(bad)
    ):
        return "a star and brackets make one sentence stand for two. Write each out in full."
    return None


def _tells_apart(mark: Edit, texts: Sequence[str]) -> bool:
    return len({bool(mark.pattern.search(text)) for text in texts}) > 1


def _share_a_symbol(texts: Sequence[str]) -> bool:
    """A # or % that opens every sentence tells none from another, and is a hashtag or the like."""
    return len(texts) > 1 and {text[:1] for text in texts} in ({"#"}, {"%"})


def _differ_in_quotes(texts: Sequence[str]) -> bool:
    """As when one sentence was typed and the other pasted. Then that is not what they test."""
    straightened = [text.translate(_STRAIGHT) for text in texts]
    is_curly = [straight != text for straight, text in zip(straightened, texts, strict=True)]
    others = (text for text, curly in zip(texts, is_curly, strict=True) if not curly)
    has_straight = any("'" in text or '"' in text for text in others)
    return any(is_curly) and has_straight and len(set(straightened)) > 1
