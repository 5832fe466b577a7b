"""From an utterance in CHAT notation to the words that were spoken.

`spoken` takes the notation out, and `normalized` then takes out case and punctuation. The codes
and marks are those of TalkBank's grammar. Every pattern here takes linear time.
"""

import dataclasses
import functools
import re
import unicodedata

MALFORMED = "malformed utterance"
NO_WORDS = "utterance without words"
COMMENT = "transcriber's comment"

# Editors that drop the control character around a time mark leave its digits behind.
_TIME_MARK = re.compile(r"[\x15•](?:%[^\x15•]*+|[^\x15•\s]*+)[\x15•]")
_BARE_TIME_MARK = re.compile(r"\d(?<![^\s.?!\]]\d)\d*+_\d++(?!\S)")
# Older transcripts have xx and yy, and Dwww is a withheld name. Spelled letters (xx@k) are words.
_UNINTELLIGIBLE = re.compile(
    r"(?<![^\W_])(?:(?i:x{3,}+|y{3,}+|w{3,}+)|[A-Z]www|xx|yy)(?![^\W_]|@[kl])"
)
# Most utterances have no notation but a time mark, and can skip the patterns below.
_PLAIN = re.compile(r"""\s*+([A-Za-z][A-Za-z'",.?! -]*+)(?:\x15[0-9_]++\x15)?""")

# The codes for retracing, errors, postcodes, language, overlap, stress, doubt, duration, speech
# acts, clauses, exclusion and repetition hold no words.
_BRACKETED = re.compile(
    r"""\[(?: (?:[/*+#$]|-\ |\^c\b)[^][]*+ | (?:[<>]\ ?\d?\ ?|[!?"]++|e|x\ ?\d++)
            | (?::|=\?)(?P<replacement>[^][]*+) | (?P<comment>[^][]*+) )\]
      | \(\((?P<observation>[^()]*+)\)\)""",
    re.VERBOSE,
)
_BROKEN = re.compile(r"[][\x15\ufffd]")
_PAUSE = re.compile(r"\([\d:.]*+\)|#(?<!\S#)(?:long|[#\d_:]*+)(?![^\s,.?!])")
# Marks of conversation analysis and prosody. Those of the second row count as letters in Unicode,
# and those of the third as accents: underlining, the stroke of a decomposed ≠, and emoji forms.
_MARK = re.compile(
    r"[⌈⌉⌊⌋](?:[1-9][0-9]*)?|[⁑↑↓↻≠∙∾⤆⤇⁇§\u204e°∆∇∬∮▁▔◉☺♋→↗↘⇗⇘↖↙←∞≈≋≡^~\x01-\x08"
    r"\u1f29\u03ab\u02c8\u02cc\u02d0"
    r"\u0332\u0338\ufe0e\ufe0f]"
    # The two Greek marks decomposed, and the letters that keyboards offer for ° and ∆.
    r"|\u0397\u0314|\u03a5\u0308|º(?<!\dº)|\u0394(?:(?<=[A-Za-z].)|(?=[A-Za-z]))"
)
_GROUPING = re.compile(r"[<>\u2039\u203a\u3014\u3015„‡]")
_AFTER_WORD = r'\s.,;?!"“”»\u060c\u061f\u3001\u3002\uff01\uff0c\uff1f'
_REST_OF_WORD = rf"(?:[^{_AFTER_WORD}]|\.(?=\w))*+"
_REST_OF_NUMBER = r"[0.,:]{0,9}[1-9]"
# Long features, interposed words, events, omitted words (0is, but not 007), fillers and stutters.
_UNSPOKEN = re.compile(
    rf"""&[{{}}][ln]=[\w@%-]*+}}?
      | &\*[^\s:&]*+:(?P<interposed>{_REST_OF_WORD})
      | &=(?P<event>(?!0){_REST_OF_WORD})
      | (?:&=0|[-+]0(?=[^\W\d])|0(?<![^\s,;"“«¿¡]0)(?<!\d,0)(?!{_REST_OF_NUMBER}))
        (?P<omitted>{_REST_OF_WORD})
      | &(?:[-+~]|(?<!\w&))(?P<filler>{_REST_OF_WORD})
      | ↫(?P<stutter>[^↫]*+)↫""",
    re.VERBOSE,
)
_REASONS = {
    "replacement": "transcriber's replacement",
    "comment": COMMENT,
    "observation": COMMENT,
    "event": COMMENT,
    "interposed": "word interposed by another speaker",
    "omitted": "word that the speaker omitted",
    "filler": "filler, fragment or nonword",
    "stutter": "filler, fragment or nonword",
}
# Form markers (dog@c, chien@s:eng+fra, perro@s$n) and parts of speech (dog$n). What is spoken
# after one stays, and a plural (b@l-s, b@ls) joins its word. Chinese has codes such as zho-yue.
_MARKER_CODE = rf"(?:[^-'\u2019{_AFTER_WORD}]|\.(?=\w)|(?<=zho)-|-(?=\d))++"
_FORM_MARKER = re.compile(
    rf"""(?: @l(?=s\b) | @[A-Za-z]*+(?::{_MARKER_CODE}|\d++)? | \$[A-Za-z][\w:]*+ )
         (?:-(?=e?s\b|['\u2019]s\b))?""",
    re.VERBOSE,
)
# Compounds, linkers (+") and the openings of special terminators (+//?).
_JOINT = re.compile(r'\+["/,]*+|_')
# The brackets of goin(g), lengthening, and the marks of prefixes and latching.
_WITHIN_WORD = re.compile(r"[()#=*\\↫]|:(?<!\d:)|:(?!\d)")

# A final mark of any script, or one of conversation analysis; then quotes, postcodes and times.
_TERMINATOR = re.compile(
    rf"""[.?!\u061f\u0589\u06d4\u0964\u3002\uff01\uff1f⇗↗→↘⇘≈≋]
         (?:[\s"”»]|\[[^][]*+\]|{_TIME_MARK.pattern}|\d++_\d++)*+$""",
    re.VERBOSE,
)
_LONGEST_ENDING = 300

# Most lines lack only their lower case.
_NEARLY_NORMAL = re.compile(r"(?:[A-Za-z]++(?:'[a-z]++)? )++[.?!]")
_SINGLE_QUOTES = re.compile(r"(?<!\w)\u2018([^\u2018]*?)\u2019(?!\w)")
_FINAL_MARK = re.compile(r"([.?!;])[^\w.?!;]*+$")
_GREEK = re.compile(r"[\u0370-\u03ff]")
# Beyond ASCII, `_folded` leaves only what spells words, and Catalan's middle dot.
_LETTERS = r"[0-9a-z\x80-\xb6\xb8-\U0010ffff]++"
_WORD = re.compile(
    rf"'?(?![\u200c\u200d]){_LETTERS}(?:(?:'?-'?|['·]|(?<=\d)[.,:](?=\d)){_LETTERS})*+'?"
)
_FOLDED = {
    **dict.fromkeys("\u2018\u2019\u00b4\u1fbd\u1fbf\uff07", "'"),
    **dict.fromkeys("\u2010\u2011\u05be", "-"),
    **dict.fromkeys("\u055b\u055c\u055e\u0640", ""),  # The last only stretches Arabic letters.
    # Joiners, and the punctuation that is spelling in Catalan, Armenian, Hebrew and Tibetan.
    **{kept: kept for kept in "\u200c\u200d\u180e·\u055a\u05f3\u05f4\u0f0b"},
    **{tone: tone for tone in "\u02d9\u02e5\u02e6\u02e7\u02e8\u02e9"},
    "\u200b": " ",
    "\u0130": "i",  # `lower` would add a second dot to Turkish İ.
}
_MARKS_BY_NAME = {
    "INVERTED": " ",
    "QUESTION": " ? ",
    "INTERROBANG": " ? ",
    "EXCLAMATION": " ! ",
    "FULL STOP": " . ",
}


@dataclasses.dataclass(slots=True)
class Speech:
    """What was said, what was taken out of it as (reason, words), and why it is of no use."""

    text: str
    asides: list[tuple[str, str]]
    fault: str | None

    def with_asides(self) -> str:
        if not self.asides:
            return self.text
        return " ".join([self.text, *(words for _, words in self.asides)]).strip()


def spoken(utterance: str) -> Speech:
    """The utterance without notation, in its own case and punctuation. Retraced words stay."""
    asides: list[tuple[str, str]] = []
    text, plain = utterance, _PLAIN.fullmatch(utterance)
    if not plain:
        text = _set_aside(_BRACKETED, _TIME_MARK.sub(" ", text), asides)
        plain = _PLAIN.fullmatch(text)
    if plain:
        return Speech(" ".join(plain[1].split()), asides, _unintelligible(plain[1]))
    text = _PAUSE.sub(" ", _GROUPING.sub(" ", _MARK.sub("", text)))
    text = _set_aside(_UNSPOKEN, _BARE_TIME_MARK.sub(" ", text), asides)
    fault = MALFORMED if _BROKEN.search(text) else _unintelligible(text)
    text = _without_word_marks(text)
    if not any(map(str.isalnum, text)):
        return Speech("", asides, fault or NO_WORDS)
    return Speech(" ".join(text.split()), asides, fault)


def has_terminator(utterance: str) -> bool:
    """Whether it ends as a whole utterance does, apart from the codes that may follow that."""
    return bool(_TERMINATOR.search(utterance[-_LONGEST_ENDING:]))


def normalized(text: str) -> str:
    """Lower-case words and one spaced-off final mark: `.`, `?` or `!`."""
    if _NEARLY_NORMAL.fullmatch(text):
        return text.lower()
    folded = _in_ascii_punctuation(text)
    words = _WORD.findall(folded.lower())
    return " ".join([*words, _final_mark(text, folded)]) if words else ""


def _set_aside(codes: re.Pattern[str], text: str, asides: list[tuple[str, str]]) -> str:
    """`text` without `codes`, whose words are added to `asides`."""

    def remove(match: re.Match[str]) -> str:
        kind = match.lastgroup
        if kind and (line := normalized(_without_word_marks(_MARK.sub("", match[kind])))):
            asides.append((_REASONS[kind], line.rpartition(" ")[0]))
        return "" if kind == "stutter" else " "

    return codes.sub(remove, text)


def _unintelligible(text: str) -> str | None:
    lower = text.lower()  # Looking here first is several times faster than the pattern.
    if ("xx" in lower or "yy" in lower or "ww" in lower) and _UNINTELLIGIBLE.search(text):
        return "unintelligible or untranscribed utterance"
    return None


def _without_word_marks(text: str) -> str:
    return _WITHIN_WORD.sub("", _JOINT.sub(" ", _FORM_MARKER.sub("", text)))


def _final_mark(text: str, folded: str) -> str:
    final = _FINAL_MARK.search(folded)
    mark = final[1] if final else "."
    if mark in "?!":
        return mark
    # Greek asks with a semicolon. Armenian asks and exclaims with a sign on a syllable.
    if (mark == ";" and _GREEK.search(text)) or "\u055e" in text:
        return "?"
    return "!" if "\u055c" in text else "."


def _in_ascii_punctuation(text: str) -> str:
    return text if text.isascii() else "".join(map(_folded, _SINGLE_QUOTES.sub(r" \1 ", text)))


@functools.cache
def _folded(character: str) -> str:
    """A letter, digit or accent of any script as it is, and the rest in ASCII or not at all."""
    category = unicodedata.category(character)
    if character in _FOLDED:
        return _FOLDED[character]
    # Private and unassigned code points are letters that Python's tables do not know.
    if character.isascii() or category[0] in "LMN" or category in ("Co", "Cn"):
        return character
    if category[0] == "P":
        name = unicodedata.name(character)
        return next((mark for part, mark in _MARKS_BY_NAME.items() if part in name), " ")
    return " " if character.isspace() else ""
