"""The HTML inside a paragraph of Wikipedia: entities, tags of style, and raised or lowered text."""

import html
import html.entities
import re

from structgen.corpora.sentences import GAP

_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|(\w{1,32}));")
_INVISIBLE = re.compile(r"[\0\xad\u200b\u200e\u200f\u2060\ufeff\u202a-\u202e\ufff9\ufffa]")
_NO_BREAK_SPACE = re.compile(r"[\xa0\u2009\u202f]")
SWITCH = re.compile(r"__[^\W\d_a-z][^\Wa-z]{1,40}__")  # Such as __NOTOC__.
_LINE_BREAK = re.compile(r" ?</?br\b[^<>]*+> ?", re.IGNORECASE)
_QUOTATION_TAG = re.compile(r"</?q>", re.IGNORECASE)
_STYLE_TAGS = re.compile(
    r"(?:</?(?:[abiups]|em|strong|big|small|span|div|font|center|poem|nowiki|blockquote|section"
    r"|abbr|bd[io]|cite|data|del|dfn|ins|kbd|mark|samp|strike|time|tt|var|wbr|nobr"
    r"|(?:no|only)include|includeonly|templatestyles)(?:\s[^<>]*+)?/?>)++",
    re.IGNORECASE,
)
_SCRIPT = re.compile(r"<(su[bp])(?:\s[^<>]*+)?>([^<>]*+)</\1\s*+>", re.IGNORECASE)
_ORDINAL_ENDING = re.compile(r"st|nd|rd|th|e|er|re|ème")
_EXPONENT = re.compile(r"[+\u2212]?\d+(?:\.\d+)?")
_ON_THE_LINE = "0123456789+\u2212"
_OFF_THE_LINE = {
    "sup": str.maketrans(_ON_THE_LINE, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"),
    "sub": str.maketrans(_ON_THE_LINE, "₀₁₂₃₄₅₆₇₈₉₊₋"),
}


def without_html(text: str) -> str:
    """What a reader sees, with a gap beside whatever plain text cannot show."""
    if "&" in text:
        text = _ENTITY.sub(_character, text)
    if not text.isascii():
        text = _NO_BREAK_SPACE.sub(" ", _INVISIBLE.sub("", text))
    if "__" in text:
        text = SWITCH.sub("", text)
    if "<" in text:
        text = _QUOTATION_TAG.sub('"', _LINE_BREAK.sub(" ", text))
        text = _SCRIPT.sub(_script, _STYLE_TAGS.sub(_seam, text))
    return text


def _character(entity: re.Match[str]) -> str:
    if entity[1]:
        return html.entities.html5.get(f"{entity[1]};", entity[0])
    return html.unescape(entity[0])


def _neighbours(match: re.Match[str]) -> tuple[str, str]:
    text, start, end = match.string, match.start(), match.end()
    return text[start - 1 : start] or " ", text[end : end + 1] or " "


def _seam(tags: re.Match[str]) -> str:
    """Digits in two styles, as in 3<small>1/2</small>, are not one number."""
    return GAP if all(map(str.isdigit, _neighbours(tags))) else ""


def _script(tag: re.Match[str]) -> str:
    before, after = _neighbours(tag)
    kind, content = tag.groups()
    space = " " if content.endswith(" ") else ""
    return _off_the_line(kind.lower(), content.strip(), before, space or after) + space


def _off_the_line(kind: str, content: str, before: str, after: str) -> str:
    signed = content.replace("-", "\u2212").replace("\u2013", "\u2212")
    is_numeral = before.isdigit() or before in "IVX"
    if is_numeral and kind == "sup" and _ORDINAL_ENDING.fullmatch(content):
        return content
    if after.isdigit() or ({before, after} & {"/", "\u2044"} and not before.isalpha()):
        return GAP + content
    if before.isdigit():
        # Not as raised digits, which a tokenizer's NFKC would put back on the line.
        return f"^{signed}" if kind == "sup" and _EXPONENT.fullmatch(signed) else GAP + content
    is_charge = before == ">" and signed.endswith(("+", "\u2212"))
    is_attached = before.isalpha() or after.isalpha() or before in ")]" or is_charge
    if is_attached and set(signed) <= set(_ON_THE_LINE):
        return signed.translate(_OFF_THE_LINE[kind])
    return GAP + content
