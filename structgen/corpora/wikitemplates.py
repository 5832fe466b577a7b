"""What templates stand for. A dump does not expand them, so one that is not known here is a gap."""

import re
from collections.abc import Mapping, Sequence

from structgen.corpora.wikiunits import measurement

# Footnotes, editors' remarks and invisible marks: a sentence is whole without them.
_NOTE = re.compile(
    r"sfn[pm]?|efn(?:-\w+)?|refn?|rp?|#tag:ref|harv|notetag|ref label|inflation[-/]fn|anchors?"
    r"|cn|fact|clarify|when\??|who\??|whom|which|where|why|how|dubious|vague|full|dn|dead link"
    r"|.* needed|.*[ -]inline|(?:by|according to) whom\??|(?:failed|verify) \w+|better source"
    r"|unreliable source\??|update after|qualify evidence|self-published source|flagicon"
    r"|harvsp|harvnp|нет аи"
)
# Remarks that can also be wrapped around the words that they are about.
_NOTE_WHEN_EMPTY = re.compile(
    r"sic|,|refnec|référence nécessaire|cita requerida|senza fonte|要出典"
)
# These are notes only beside the page's bold title. Elsewhere they are words.
PRONUNCIATION_TEMPLATE = re.compile(r"ipa.*|respell|pron(?:-.*|unciation|ounced?)?|audio.*")
# Boxes, banners and settings: one that stands before a sentence is no part of it.
BLOCK_TEMPLATE = re.compile(
    r"(?:info|taxo|species|chem|drug|geo|nav|quote )box.*|.*sidebar|.*-stub|pp(?:-.*)?|use .*"
    r"|short description|(?:good|featured) article|main(?: article)?|see also|further|details\d?"
    r"|about|for|other uses\d?|redirect.*|distinguish|hatnote|italic title|lowercase(?: title)?"
    r"|toc.*|clear|-|refimprove|unreferenced.*|more citations.*|multiple (?:image|issues)|listen"
    r"|(?:double|wide) image|defaultsort|displaytitle|(?:block|c|b)?quote|quotation|reflist"
)


def _by_name(forms: dict[str, dict[int, str]]) -> dict[str, dict[int, str]]:
    return {name: form for names, form in forms.items() for name in names.split("|")}


# What a template shows for each number of unnamed arguments.
_IN_EVERY_LANGUAGE = _by_name(
    {
        "nowrap|nobr|small|smaller|big|formatnum": {1: "{0}"},
        "lang": {2: "{1}"},
        "sup": {1: "<sup>{0}</sup>"},
        "sub": {1: "<sub>{0}</sub>"},
        "nbsp": {0: " ", 1: " "},
        "=": {0: "&#61;"},
        "!": {0: "&#124;"},
    }
)
_IN_ENGLISH = _IN_EVERY_LANGUAGE | _by_name(
    {
        "sc|smallcaps|em|strong|nq|large|var": {1: "{0}"},
        "transl|transliteration|rtl-lang": {2: "{1}", 3: "{2}"},
        "abbr|tooltip": {2: "{0}"},
        "nihongo": {2: "{0} ({1})", 3: "{0} ({1}, {2})"},
        "frac|sfrac": {1: "1/{0}", 2: "{0}/{1}", 3: "{0} {1}/{2}"},
        "e|x10^": {1: "\xd710<sup>{0}</sup>"},
        "10^": {1: "10<sup>{0}</sup>"},
        "circa|c.": {0: "c.", 1: "c. {0}"},
        "us$": {1: "US${0}"},
        "angbr": {1: "⟨{0}⟩"},
        "snd|snds|spnd|spaced ndash|spaced en dash": {0: " \u2013 "},
        "ndash|en dash": {0: "\u2013"},
        "mdash|em dash|mdashb": {0: "\u2014"},
        "spaces|space|thinsp": {0: " ", 1: " "},
        "'": {0: "&#39;"},
        "'s": {0: "&#39;s"},
        "' \"": {0: '&#39;"'},
        '-"': {0: '"'},
    }
)
_COSMETIC_OPTIONS = frozenset({"italic", "italics", "i", "rtl", "size", "lk", "link", "nocat"})
_INTERLANGUAGE_LINKS = frozenset({"ill", "interlanguage link", "interlanguage link multi"})
_DIGITS = re.compile(r"[-+\u2212]?\d[\d,]*(?:\.\d+)?")
_TERM = re.compile(r"[-\u2212]?[\w.,']+")
_PLAIN_SYMBOL = re.compile(r"[kMGcmn]?(?:[mgsKJWV]|Hz|Pa|eV)")  # Shown just as they are given.
_MONTHS = "January February March April May June July August September October November December"


def is_note(name: str, values: Sequence[str], options: Mapping[str, str]) -> bool:
    """Whether a template holds no word of the sentence that it stands in."""
    if _NOTE_WHEN_EMPTY.fullmatch(name):
        return not values
    # As {{efn|text=…}}, a note's own text has this name too. A remark's is the sentence's.
    return bool(_NOTE.fullmatch(name)) and ("text" not in options or name.startswith("efn"))


def template_words(
    name: str, values: Sequence[str], options: Mapping[str, str], language: str
) -> str | None:
    """The markup that a template shows, or None if that is not known."""
    if language == "en":
        if name in ("convert", "cvt"):
            return measurement(values, {"abbr": "on", **options} if name == "cvt" else options)
        if name in _INTERLANGUAGE_LINKS:
            return _linked_title(values, options)
        if name == "as of":
            return _as_of(values, options)
        if name == "val":
            return _quantity(values, options)
        if name == "chem":
            return None if options else _chemical_formula(values)
        if name in ("frac", "sfrac") and not all(map(_TERM.fullmatch, values)):
            return None  # 1/n+1 would be another number.
    form = (_IN_ENGLISH if language == "en" else _IN_EVERY_LANGUAGE).get(name, {}).get(len(values))
    if form is None or not all(values) or not options.keys() <= _COSMETIC_OPTIONS:
        return None
    return form.format(*values)


def _linked_title(values: Sequence[str], options: Mapping[str, str]) -> str | None:
    # An earlier form of the template began with the language's code.
    if not values or re.fullmatch(r"[a-z]{2,3}(?:-[a-z]+)*|", values[0]):
        return None
    return options.get("lt") or values[0]


def _as_of(values: Sequence[str], options: Mapping[str, str]) -> str | None:
    if not 1 <= len(values) <= 3 or not options.keys() <= {"lc", "df", "url"}:
        return None
    year, month, day, *_ = *values, "", ""
    months = dict(enumerate(_MONTHS.split(), start=1))
    if re.fullmatch(r"[0-9]{1,2}", month):
        month = months.get(int(month), "?")
    if month not in ("", *months.values()):
        return None
    day = day.lstrip("0")
    is_american = day and options.get("df", "").lower() == "us"
    date = f"{month} {day}, {year}" if is_american else f"{day} {month} {year}".strip()
    return f"{'as' if options.get('lc') else 'As'} of {date}"


def _quantity(values: Sequence[str], options: Mapping[str, str]) -> str | None:
    if len(values) != 1 or not options.keys() <= {"e", "u", "ul", "fmt"}:
        return None
    unit = options.get("u") or options.get("ul") or ""
    if not _DIGITS.fullmatch(values[0]) or (unit and not _PLAIN_SYMBOL.fullmatch(unit)):
        return None
    power = f"\xd710<sup>{options['e']}</sup>" if options.get("e") else ""
    return f"{values[0]}{power} {unit}".strip()


def _chemical_formula(values: Sequence[str]) -> str | None:
    parts: list[str] = []
    for value in values:
        if value.isdecimal() and parts:
            parts.append(f"<sub>{value}</sub>")
        elif re.fullmatch(r"\d*[-+\u2212]", value):
            parts.append(f"<sup>{value}</sup>")
        elif re.fullmatch(r"[A-Za-z()]+", value):
            parts.append(value)
        else:
            return None
    return "".join(parts) or None
