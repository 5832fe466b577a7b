"""From wiki markup to the running text of an article."""

import re

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

from structgen.corpora.sentences import GAP

# Removed before parsing: a broken template inside a footnote would spill the footnote.
_COMMENT_OR_FOOTNOTE = re.compile(
    r"<!--.*?(?:-->|\Z)|<ref\b[^<>]*/\s*>|<ref\b[^<>]*>(?:(?!<ref\b).)*?</ref\s*>",
    re.DOTALL | re.IGNORECASE,
)
_BACK_MATTER = re.compile(
    r"^== *(?:references|see also|external links|further reading|bibliography|footnotes"
    r"|other websites|related pages) *== *$.*?(?=^==[^=]|\Z)",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
_EMPHASIS = re.compile(r"'{5}|'{3}(?!')|''(?!')")
_NOT_PROSE_LINE = re.compile(r"^(?:[*#:;|!]|\{\|).*", re.MULTILINE)
_PARAGRAPH_BREAK = re.compile(rf"\n(?:[ \t{GAP}]*\n)+")
_HIDDEN_LINK = re.compile(r"(?i:file|image|category) *:|(?:[a-z]{2,3}(?:-[a-z]+)*|simple):")
_BLOCK_TAGS = frozenset(
    {"table", "gallery", "imagemap", "timeline", "graph", "mapframe", "pre", "ul", "ol", "dl", "hr"}
)
_NOTE_TAGS = frozenset({"ref", "references", "includeonly", "templatestyles"})
_GAP_TAGS = frozenset({"math", "chem", "ce", "code", "source", "syntaxhighlight", "score", "hiero"})

_SILENT_TEMPLATE = re.compile(
    r"ipa.*|respell|pron.*|audio.*|sfn.*|efn.*|refn?|rp?|cite .*|citation.*|cn|fact|anchor"
    r"|clarify|when|who|which|dubious|.* needed"
)
_WRAPPING_TEMPLATE = re.compile(r"lang|transl|nowrap|nobr|small|smaller|big|sc|smallcaps|em|nq")
_FIXED_TEMPLATES = {
    "'": "'",
    "'s": "'s",
    "nbsp": " ",
    "ndash": "\u2013",
    "mdash": "\u2014",
    "snd": " \u2013 ",
    "spaced ndash": " \u2013 ",
}
_RANGE_WORDS = frozenset({"to", "and", "or", "by", "x", "-", "\u2013"})
_UNITS = {"C": "°C", "F": "°F", "sqmi": "sq mi", "sqft": "sq ft", "km2": "km²", "m2": "m²"}


def running_text(markup: str) -> str:
    """A paragraph a line, without lists, tables, captions, headings, notes or back matter."""
    markup = _BACK_MATTER.sub("", _COMMENT_OR_FOOTNOTE.sub("", markup))
    text = _render(mwparserfromhell.parse(markup, skip_style_tags=True))
    paragraphs = _PARAGRAPH_BREAK.split(f"\n{_NOT_PROSE_LINE.sub('', text)}\n")
    return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def _render(code: Wikicode | None) -> str:
    return "".join(map(_render_node, code.nodes)) if code else ""


def _render_node(node: nodes.Node) -> str:
    match node:
        case nodes.Text():
            return _EMPHASIS.sub("", node.value)
        case nodes.HTMLEntity():
            return str(node)  # Decoded later, so that an escaped * does not start a list.
        case nodes.Wikilink() if not _HIDDEN_LINK.match(str(node.title).strip()):
            return _render(node.text) or _render(node.title).lstrip(":")
        case nodes.ExternalLink():
            return _render(node.title) if node.brackets else str(node.url)
        case nodes.Tag():
            return _render_tag(node)
        case nodes.Template():
            return _render_template(node)
    return ""


def _render_tag(tag: nodes.Tag) -> str:
    name = str(tag.tag).strip().lower()
    if name in _BLOCK_TAGS:
        return "\n\n"
    if tag.wiki_markup:  # The marker of a list item, by which its line is dropped later.
        return tag.wiki_markup
    if name in _GAP_TAGS:
        return "formula_0"  # WikiExtractor's placeholder; unlike a template, never a mere note.
    if name in ("blockquote", "poem", "p", "div"):
        return f"\n\n{_render(tag.contents)}\n\n"
    return "" if name in _NOTE_TAGS else " " if name == "br" else _render(tag.contents)


def _render_template(template: nodes.Template) -> str:
    name = str(template.name).strip().lower().replace("_", " ")
    if name in _FIXED_TEMPLATES:
        return _FIXED_TEMPLATES[name]
    if _SILENT_TEMPLATE.fullmatch(name):
        return ""
    values = [parameter.value for parameter in template.params if not parameter.showkey]
    if values and _WRAPPING_TEMPLATE.fullmatch(name):
        return _render(values[-1])
    if name in ("convert", "cvt") and len(values) > 1:
        return _quantity([_render(value).strip() for value in values])
    if name == "as of" and len(values) == 1 and not template.has("alt"):
        return f"{'as' if template.has('lc') else 'As'} of {_render(values[0]).strip()}"
    return GAP


def _quantity(values: list[str]) -> str:
    """The measurement as its author gave it, without the conversion."""
    if values[1] in _RANGE_WORDS and len(values) > 3:
        return f"{values[0]} {values[1]} {_quantity(values[2:])}"
    unit = _UNITS.get(values[1], values[1])
    compound = len(values) > 3 and values[2][:1].isdigit() and values[3].isalpha()  # 6 ft 4 in
    if not re.fullmatch(r"[a-zA-Z°² /]+", unit):
        return GAP
    return f"{values[0]} {unit}" + (f" {_quantity(values[2:])}" if compound else "")
