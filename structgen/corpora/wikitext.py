"""From wiki markup to the paragraphs of an article, in time proportional to its length.

General parsers try each unclosed bracket against the rest of the page, which can take hours.
As in MediaWiki itself, one pass with a stack settles brackets here, and a second settles lines.
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterator

from structgen.corpora import wikitemplates
from structgen.corpora.sentences import GAP, is_finished
from structgen.corpora.wikidump import Site
from structgen.corpora.wikihtml import SWITCH, without_html
from structgen.corpora.wikilanguages import DISAMBIGUATION_CATEGORY, is_back_matter

_NOTE = "\ufff9"  # Stands for what is no part of any sentence, such as a footnote.
_BLOCK = "\ufffa"  # Stands for what is harmless between sentences and a gap inside of one.
_CUT = "\0"  # Marks a place for a moment. XML cannot hold it.
_MARKS = GAP + _NOTE + _BLOCK

# Tags whose content is not wiki markup or not prose: the reason, and what takes their place.
_OPAQUE_TAGS = {
    **dict.fromkeys(("ref", "references"), ("footnote", _NOTE)),
    **dict.fromkeys(("gallery", "imagemap", "mapframe"), ("caption", _BLOCK)),
    **dict.fromkeys(
        ("math", "chem", "ce", "code", "score", "hiero", "source", "syntaxhighlight", "maplink"),
        ("formula or code", GAP),
    ),
    **dict.fromkeys(
        ("pre", "timeline", "graph", "inputbox", "categorytree", "templatedata"),
        ("formula or code", _BLOCK),
    ),
    **dict.fromkeys(("includeonly", "indicator", "templatestyles"), ("hidden text", _NOTE)),
    "nowiki": ("", _NOTE),
}
_COMMENT = re.compile(r"<!--(.*?)(?:-->|\Z)", re.DOTALL)
_TOKEN = re.compile(
    r"\[\[(?=[^\[\]|\n]{1,300}+[\]|])|\]\](?:\](?!\]))?|\{\{|\}\}"
    rf"|<(?i:({'|'.join(_OPAQUE_TAGS)}))(?:\s[^<>]*+|/)?>"
)
_MOST_UNCLOSED = 40
_OPTION = re.compile(r"([^=<>\[\]]*+)=(.*)", re.DOTALL)
_MEDIA_FILE = re.compile(
    r"[^:]+\.(?:jpe?g|png|gif|svg|tiff?|xcf|web[pm]|og[gav]|opus|mp3|mpe?g|wav|flac|midi?|stl|pdf"
    r"|djvu)",
    re.IGNORECASE,
)
_FLOATING = re.compile(r"thumb(?:nail)?|framed?|left|right|center|mini(?:atur[ae]?)?|vignette|мини")
_GLYPH_SIZE = re.compile(r"x?\d{1,2} ?px")
_IMAGE_OPTION = re.compile(r"[\dx]+ ?px|upright.*|frameless|border|none|link=.*")
# Such a target is shown as it is written, code and all.
_CODED_TARGET = re.compile(r"[a-z][a-z-]*:|[^\W\d]+:\S|[^#]*#|/")
_EXTERNAL_LINK = re.compile(
    r"\[(?:(?:[a-z]{3,9}:)?//|(?:bitcoin|geo|magnet|mailto|matrix|news|sips?|sms|tel|urn|xmpp):)"
    r"[^\s\[\]]*+([^\[\]\n]*+)\]",
    re.IGNORECASE,
)
_SCRIPT_VARIANTS = re.compile(r"-\{([^{}]*+)\}-")
_BRACKETED_NOTE = re.compile(r"<sup\b[^<>]*+>(\[[^<>]*\])</sup>")
# What is hidden, raised or lowered by its style would read as part of the line.
_ODD_SPAN = re.compile(r"<span\b(?=[^<>]*(?:display: ?none|vertical-align: ?su[bp]))")
_CITED_AS_A_WORD = re.compile(r"\b(?:see|in|by|to|from|of|at|as|with|per|cf\.|ref\.) \Z", re.I)

_BLOCK_TAG = re.compile(
    r"<(/?)(table|[uod]l|li|d[td]|h[1-6r]|p|div|blockquote|center|poem)(?:\s[^<>]*+)?/?>", re.I
)
_EMPHASIS = re.compile(r"'{5}|'{3}(?!')|''(?!')")
_NOTE_BETWEEN_WORDS = re.compile(rf"{_NOTE}(?<=[\w.,;:!?)]{_NOTE}){_NOTE}*+(?=[0-9A-Za-zÀ-ӿ])")
_MARKS_AND_SPACE = re.compile(rf"[{GAP}{_BLOCK}][\s{GAP}{_BLOCK}]*+")
_SOURCE_NOTATION = re.compile(
    r"\{\{[^{}|]*+|\|\s*+[\w-]++\s*+=|\[\[[^\[\]|]*+\||(?:https?:)?//[^\s|\]}<]++"
)
_LAYOUT_NOTATION = re.compile(
    r"</?[a-zA-Z][^<>]*+>|\b(?:style|class|(?:col|row)span|v?align|width|scope|bgcolor|border)"
    r"""=(?:"[^"\n]{0,200}+"|[^\s|]*+)|[|{}]"""
)
_NO_WORD = re.compile(rf"[\[\]{_MARKS}]|''++|(?<!\S)[^\w\s]++(?!\S)|^[*#:;=]++", re.MULTILINE)


def words_of(markup: str) -> str:
    """Roughly the words of markup that is dropped unread, without templates' names or targets."""
    return _shown_words(_SOURCE_NOTATION.sub(" ", markup))


def _shown_words(text: str) -> str:
    return " ".join(without_html(_NO_WORD.sub("", _LAYOUT_NOTATION.sub(" ", text))).split())


@dataclasses.dataclass
class Article:
    """A page's prose, the names of its templates and switches, and its other words by reason."""

    site: Site
    paragraphs: list[str] = dataclasses.field(default_factory=list)
    directives: set[str] = dataclasses.field(default_factory=set)
    dropped: list[tuple[str, str]] = dataclasses.field(default_factory=list)

    def drop(self, reason: str, text: str) -> None:
        if words := _shown_words(text):
            self.dropped.append((reason, words))


def parse(markup: str, site: Site) -> Article:
    article = Article(site)
    for comment in _COMMENT.findall(markup):
        article.drop("hidden text", words_of(comment))
    # A comment alone on its line does not end the paragraph.
    text = _COMMENT.sub(_CUT, markup).replace(f"\n{_CUT}\n", "\n").replace(_CUT, "")
    text = _BLOCK_TAG.sub(_as_wiki_layout, _inline(_expand(text, article), article))
    article.directives.update(map(str.lower, SWITCH.findall(text)))
    for paragraph in _paragraphs(text, article):
        parts = _MARKS_AND_SPACE.sub(_cut_or_gap, paragraph + "\n").split(_CUT)
        article.paragraphs += (without_html(part) for part in parts if part.strip(f" \n{GAP}"))
    return article


def _expand(markup: str, article: Article) -> str:
    """Replaces templates, links and opaque tags, innermost first. Unclosed ones stay as text."""
    pieces = [""]
    unclosed: collections.deque[int] = collections.deque(maxlen=_MOST_UNCLOSED)
    position = 0
    while token := _TOKEN.search(markup, position):
        if token.start() > position:
            pieces.append(markup[position : token.start()])
        position, text = token.end(), token[0]
        if token[1]:
            text, position = _opaque_tag(token, pieces[-1], article)
        elif text in ("{{", "[["):
            unclosed.append(len(pieces))
        elif text == "}}" and any(pieces[index] == "{{" for index in unclosed):
            while pieces[start := unclosed.pop()] != "{{":
                pass
            inside, after = "".join(pieces[start + 1 :]), markup[position : position + 1]
            text = _template(inside, pieces[start - 1], after, article)
            del pieces[start:]
        elif text != "}}" and unclosed and pieces[unclosed[-1]] == "[[":
            start = unclosed.pop()
            inside, after = "".join(pieces[start + 1 :]), text.removeprefix("]]")
            if inside.count("[") > inside.count("]"):  # A caption that ends in [http://… a link].
                inside, after = inside + after, ""
            text = _link(inside, article) + after
            del pieces[start:]
        pieces.append(text)
    return "".join(pieces) + markup[position:]


@functools.cache
def _next_tag(name: str) -> re.Pattern[str]:
    return re.compile(rf"</{name}\s*+>|<{name}[\s>]", re.IGNORECASE)


def _opaque_tag(tag: re.Match[str], before: str, article: Article) -> tuple[str, int]:
    """What takes the place of a tag and its content, and where they end."""
    name, content, end = tag[1].casefold(), "", tag.end()
    reason, mark = _OPAQUE_TAGS[name]
    if not tag[0].endswith("/>"):
        closer = _next_tag(name).search(tag.string, end)
        if closer is None or not closer[0].startswith("</"):
            return tag[0], end
        content, end = tag.string[end : closer.start()], closer.end()
    if name == "nowiki":
        # Entities are no markup, and the space of no width parts the markup on either side.
        return "&#x200B;" + re.sub(r"[^\w\s&]", lambda mark: f"&#{ord(mark[0])};", content), end
    article.drop(reason, words_of(content))
    if name == "math" and content.rstrip(" \\,;!\n").endswith("."):
        return f"{GAP}.", end
    return (_note(before) if name == "ref" else mark), end


def _note(before: str) -> str:
    """A citation is a word of its sentence in "as shown in [3]"."""
    return GAP if _CITED_AS_A_WORD.search(before[-10:]) else _NOTE


def _as_name(title: str) -> str:
    return " ".join(title.replace("_", " ").lower().split())


def _template(inside: str, before: str, after: str, article: Article) -> str:
    head, *arguments = inside.split("|")
    name = _as_name(head)
    prefix, colon, rest = name.partition(":")
    if colon and article.site.namespaces.get(prefix) == Site.TEMPLATE:
        name = rest.strip()
    elif colon and prefix != "#tag":  # A magic word, such as {{formatnum:1200}}.
        name, arguments = prefix, [head.partition(":")[2], *arguments]
    name = name[:100]
    article.directives.add(name)
    values, options = _arguments(arguments)
    words = wikitemplates.template_words(name, values, options, article.site.language)
    if words is not None and not _makes_another_number(before[-1:], words, after):
        return words
    is_note = wikitemplates.is_note(name, values, options)
    article.drop("footnote" if is_note else "template", words_of("|" + "|".join(arguments)))
    if is_note:
        return _note(before)
    if before.endswith("''' ") and wikitemplates.PRONUNCIATION_TEMPLATE.fullmatch(name):
        return _NOTE
    return _BLOCK if inside.count("\n") > 1 or wikitemplates.BLOCK_TEMPLATE.fullmatch(name) else GAP


def _makes_another_number(before: str, words: str, after: str) -> bool:
    """3{{frac|1|2}} would read as 31/2, and {{frac|1|2}}5 as 1/25."""
    return (before.isalnum() and words[:1].isdigit()) or (words[-1:].isdigit() and after.isdigit())


def _arguments(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The unnamed or numbered arguments in order, and the others by name."""
    options, unnamed = {}, 0
    for argument in arguments:
        if option := _OPTION.match(argument):
            options[option[1].strip()] = option[2].strip()
        else:
            unnamed += 1
            options[str(unnamed)] = argument.strip()
    values: list[str] = []
    while (value := options.pop(str(len(values) + 1), None)) is not None:
        values.append(value)
    return values, options


def _link(inside: str, article: Article) -> str:
    target, pipe, label = inside.partition("|")
    target = target.strip()
    prefix, colon, rest = target.partition(":")
    namespace = article.site.namespaces.get(_as_name(prefix)) if colon else None
    if namespace == Site.CATEGORY:
        article.drop("category", f"{rest} {label}")
        if DISAMBIGUATION_CATEGORY.fullmatch(_as_name(rest)):
            article.directives.add("disambiguation")
        return _BLOCK
    # The header does not list a namespace's other names, such as Bild, but a file's name tells.
    if namespace == Site.FILE or (namespace is None and prefix and _MEDIA_FILE.fullmatch(rest)):
        return _image([part.strip() for part in label.split("|")], article)
    if label.strip():
        return label.replace("|", "&#124;")
    if pipe or namespace is not None or _CODED_TARGET.match(target.removeprefix(":")):
        article.drop("link without a label", target)
        return GAP
    return target.removeprefix(":")


def _image(parts: list[str], article: Article) -> str:
    captions = [
        part for part in parts if not (_FLOATING.fullmatch(part) or _IMAGE_OPTION.fullmatch(part))
    ]
    article.drop("caption", words_of("|" + "|".join(captions)))
    if any(map(_FLOATING.fullmatch, parts)):
        return _NOTE
    return GAP if any(map(_GLYPH_SIZE.fullmatch, parts)) else _BLOCK


def _inline(text: str, article: Article) -> str:
    """Replaces the markup that does not nest."""

    def note(match: re.Match[str]) -> str:
        article.drop("footnote", match[1])
        return _NOTE

    def variants(match: re.Match[str]) -> str:
        has_several = ":" in match[1]
        return match[1] + GAP if has_several else match[1]

    text = _EXTERNAL_LINK.sub(lambda link: link[1].strip() or GAP, text)
    text = _SCRIPT_VARIANTS.sub(variants, text)
    return _BRACKETED_NOTE.sub(note, _ODD_SPAN.sub(GAP + "<span", text))


def _as_wiki_layout(tag: re.Match[str]) -> str:
    closes, name = tag[1], tag[2].lower()
    if name == "table":
        return "\n|}\n" if closes else "\n{|\n"
    if not closes and re.fullmatch(r"li|d[td]|h\d", name):
        return "\n*"
    return f"\n{_BLOCK}\n"


def _paragraphs(text: str, article: Article) -> Iterator[str]:
    """Runs of lines of prose, with a mark wherever something else interrupts them."""
    lines: list[str] = []
    open_tables, in_back_matter = 0, False
    for raw in text.split("\n"):
        line = raw.strip(f" \t{_MARKS}")
        if is_heading := line.startswith("=") and line.endswith("="):
            open_tables = 0  # A table that a template closes would otherwise never end.
            if not line.startswith("==="):
                in_back_matter = is_back_matter(
                    _shown_words(line.strip("=")), article.site.language
                )
        if line.lstrip(": ").startswith("{|"):
            open_tables += 1
        if in_back_matter:
            reason = "back matter"
        elif open_tables or line.startswith(("|", "!")):
            reason = "table"
            if open_tables and line.startswith("|}"):
                open_tables -= 1
        elif is_heading or line.startswith((*"*#:;", "----")):
            reason = "heading or list item"
        elif raw.startswith(" ") and line and not is_finished(line):
            reason = "formula or code"
        else:
            reason = ""
        if reason:
            article.drop(reason, line.strip("="))
        if is_heading or not raw.strip() or (reason and is_finished(line)):
            yield "\n".join(lines)
            lines = []
        else:
            lines.append(_BLOCK if reason else _without_emphasis_or_notes(raw))
    yield "\n".join(lines)


def _without_emphasis_or_notes(line: str) -> str:
    if "''" in line:
        runs = collections.Counter(map(len, _EMPHASIS.findall(line)))
        italics, bolds = runs[2] + runs[5], runs[3] + runs[5]
        # With both left open, MediaWiki reads ''Ulysses'''s as a possessive.
        if italics % 2 and bolds % 2:
            line = re.sub(r"(?<=[^' ])'''(?!')", "&#39;", line, count=1)
        line = _EMPHASIS.sub("<i>", line)  # A tag, so that digits in two styles stay apart.
    return _NOTE_BETWEEN_WORDS.sub(" ", line.replace(f"<i>{_NOTE}", _NOTE)).replace(_NOTE, "")


def _cut_or_gap(run: re.Match[str]) -> str:
    """A block, or a gap that ends its line, is a cut between sentences and a gap inside of one."""
    before = run.string[max(0, run.start() - 100) : run.start()].replace("<i>", "").rstrip()
    end = max(run[0].rfind(_BLOCK), run[0].rfind("\n")) + 1
    if end and (not before or before.endswith(":") or is_finished(without_html(before))):
        trailing_gaps = re.split(f"[\n{_BLOCK}]", run[0])[0]
        return trailing_gaps + _CUT + run[0][end:]
    return run[0].replace(_BLOCK, GAP)
