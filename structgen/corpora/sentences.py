"""English sentences: where they end, and which of a Wikipedia article's are whole."""

import html
import re
from collections.abc import Iterator

import sentencex

from structgen.corpora.sources import Skips

# Stands where a formula or a template was, whose words only a wiki could supply.
GAP = "\ufffc"

_LOST_WORDS = re.compile(r'(?:formula|codice)_\d+|(?<![^ (])""(?![^ ,.;)])')
_ENTITY = re.compile(r"&#?\w+;")
_INVISIBLE = re.compile(r"[\0\xad\u200b\u200e\u200f\ufeff]|__[A-Z]+__")
_LINE_BREAK = re.compile(r"</?br\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(
    r"</?(?:a|b|i|u|s|p|em|big|small|su[bp]|span|div|font|center|poem|nowiki|blockquote|section"
    r"|(?:no|only)include|includeonly|templatestyles)(?: [^<>]*)?/?>",
    re.IGNORECASE,
)
_ASIDE_WITH_GAP = re.compile(rf" ?\([^(){GAP}]*{GAP}[^()]*\)")
# Templates between sentences, or glued to the end of a word, are notes and stand for no words.
_GAP_BETWEEN_SENTENCES = re.compile(
    rf"(?:^|(?<=[.!?])|(?<=[.!?][\"”)]))[ {GAP}]*{GAP}(?= ?(?:[A-Z\"“]|$))"
)
_NOTE = re.compile(rf"(?<=[a-z][a-z.,;:!?)\"”]){GAP}+(?=[ .,;:]|$)")
_EMPTY_BRACKETS = re.compile(r' ?(?:\((?:[ ,;:"]|or\b|and\b)*\)|\[ ?\])')
_BRACKET_EDGE = re.compile(r"(?<=\()[ ,;:]+|(?<![ ,;:])[ ,;:]+(?=\))")
_STRANDED_PUNCTUATION = re.compile(r"(?: ?,)? (?=[,;]|\.(?: [A-Z]|$))|,(?=,)")
_MARKUP = re.compile(
    r"\[\[|\]\]|\{\{|\}\}|\||''|==|</?[a-zA-Z!][^<>]*>|</?ref|-->|\[https?:|&#?\w+;|\\[a-z]+\{"
    r"|^(?:[*#:;!]|Section::::|BULLET::::|Category:)"
)
_FRAGMENT = re.compile(r"[a-z]+[ ,.]|[,)]")
_SENTENCE_END = re.compile(r"[.!?:…][\"'”\u2019)\]]*$")
_LONGEST_HEADING = 12


def split_sentences(paragraph: str) -> list[str]:
    """The sentences of one line. Cuts fall on spaces only, so the words stay as they were."""
    sentences = []
    pending = ""
    for piece in sentencex.segment("en", paragraph):
        pending += piece
        if pending[-1:].isspace():
            sentences.append(pending.strip())
            pending = ""
    return list(filter(None, [*sentences, pending.strip()]))


def article_sentences(text: str, place: str, skips: Skips) -> Iterator[str]:
    """The sentences of some paragraphs, less those that are incomplete or still hold markup."""
    for paragraph in filter(None, map(_tidy, text.splitlines())):
        if not _SENTENCE_END.search(paragraph) and paragraph.count(" ") < _LONGEST_HEADING:
            skips.add("heading or list item", place)
            continue
        for sentence in split_sentences(paragraph):
            if GAP in sentence:
                skips.add("sentence with a formula or template", place)
            elif _MARKUP.search(sentence) or not any(map(str.isalpha, sentence)):
                skips.add("sentence with leftover markup", place)
            elif _FRAGMENT.match(sentence) and not paragraph.islower():
                skips.add("fragment of a sentence", place)
            else:
                yield sentence


def _tidy(paragraph: str) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), paragraph)
    text = _TAG.sub("", _LINE_BREAK.sub(" ", _INVISIBLE.sub("", text)))
    text = " ".join(text.split())
    if GAP in text:
        text = _NOTE.sub("", _GAP_BETWEEN_SENTENCES.sub(" ", text))
    text = _ASIDE_WITH_GAP.sub("", _LOST_WORDS.sub(GAP, text))
    text = _BRACKET_EDGE.sub("", _EMPTY_BRACKETS.sub("", " ".join(text.split())))
    return _STRANDED_PUNCTUATION.sub("", text).strip()
