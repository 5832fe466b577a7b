"""Sentences: where they end, and which of a Wikipedia article's are whole."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

import sentencex

from structgen.corpora.sources import Skips
from structgen.trees import english

# Stands where words are missing. A sentence that holds it is never written.
GAP = "\ufffc"

_UNSPACED_STOPS = ("。", "\uff01", "\uff1f")
_STOPS = (*".!?…।॥\u06d4؟\u0589።။។།\uff0e", *_UNSPACED_STOPS)
_CLOSERS = "\"'”“\u2019\u2018»«\u203a)]」』\uff09 "
_INNER_STOP = re.compile(f"[{''.join(_STOPS)}][{re.escape(_CLOSERS)}]* ")
# Thai and Lao have no full stop, and Armenian's is mostly typed as a colon.
_OTHER_END = re.compile(r"[\u0e00-\u0eff]\Z|[\u0531-\u0587]:\Z")
# These write "the 19th century" as "19. Jahrhundert".
_LANGUAGE_WITH_DOTTED_ORDINALS = re.compile("cs|da|de|et|fi|hr|hu|is|lv|nb|nn|no|pl|sk|sl|sr|tr")
_ORDINAL = re.compile(r"(?<![\w.,])(?:\d{1,3}|[IVX]+)\. \Z")
# An open bracket, an abbreviation that ends no sentence, double initials, or an item's number.
_UNLIKELY_END = re.compile(r"(?:\([^)]*|\b(?:e\.g|i\.e|cf|viz|vs)|\.-[A-Z]|[;:] \d)\. \Z")
_PLAIN_END = re.compile(r"(?<![\w.])[\w,-]+[)\"”]? ?\. \Z")
_GAP_AFTER_MARK = re.compile(rf"(?<=[.!?\"”)]){GAP}++(?= )")
_FIRST_WORD = re.compile(r"\w+(?=[ ,.])")

_TYPED_FOOTNOTE = re.compile(r"\[(?<=[.,;\"”]\[)(?:\d{1,3}|[a-z ]{1,20} needed)\](?:\[\d{1,3}\])*+")
_ASIDE = re.compile(r"( \(|\uff08)((?:[^()\uff08\uff09]|\([^()]*+\))*+)([)\uff09])")
_ASIDE_PART = re.compile(r"(?:[^;()]|\([^()]*+\))++")
# After these, the sentence cannot do without what stands in brackets.
_NEEDS_MORE = re.compile(
    r"(?:\b(?:an?|the|of|in|into|at|by|to|for|from|with|between|than|as|is|are|was|were|and|or|if"
    r"|that|where|[Ee]quation|[Uu]sing|[Ss]ubstituting)|[a-z]{3}[.!?]|,)\Z"
)
_WORD_GOES_ON = re.compile(r"-?[A-Za-z]")
_NOTHING_BUT_JOINS = re.compile(rf"(?:[\W{GAP}]|\bor\b|\band\b)*+")
_SPACE_BEFORE_MARK = re.compile(r" (?:(?=[,)])|(?=\.(?: (?!\.)|\Z))(?<!\. )|(?<=\( ))")
_MARKUP = re.compile(
    r"\[\[|\]\]|\{\{|\}\}|\||==|</?[a-zA-Z!][^<>]*+>|</?ref|-->|\[https?:|&#?\w++;|\\[a-z]++\{"
    r"|\([,;] |Script error:|Lua error|Cite error:|Template:\w"
)
_MARKUP_AT_START = (*"*#:;!", "Section::::", "BULLET::::", "Category:")
_WINDOW = 5_000  # The splitter's time grows with the square of the unclosed quotation marks.
_GLANCE = 40  # How many characters before a cut can tell what kind it is.


@dataclasses.dataclass(frozen=True)
class Style:
    """How a text is written. In an extract, words may be missing where there is no `GAP`."""

    language: str = "en"
    is_extract: bool = False
    is_tokenized: bool = False
    has_capitals: bool = True


def sentences_and_spaces(line: str) -> tuple[list[str], list[str]]:
    """The sentences of a stripped line, where the cuts are sure, and the spaces between them."""
    legible = line.replace("\t", " ")
    if not _INNER_STOP.search(legible):
        return [line], []
    style = Style(has_capitals=not line.islower())
    cuts = [
        cut
        for cut in _cuts(legible, style.language)
        if legible[cut - 1] == " " and line[cut : cut + 1].strip()
        if _is_sure_cut(legible, cut, style)
        # The language is unknown, and many write "am 3. Oktober".
        if not _ends_as_ordinal(legible, cut) or english.has_common_word(line)
    ]
    pieces = [line[start:end] for start, end in itertools.pairwise([0, *cuts, len(line)])]
    sentences = [piece.rstrip() for piece in pieces]
    spaces = [piece[len(sentence) :] for piece, sentence in zip(pieces, sentences, strict=True)]
    return sentences, spaces[:-1]


def _cuts(text: str, language: str) -> Iterator[int]:
    """Where the splitter starts each sentence but the first."""
    start = 0
    while start < len(text):
        end = start + _WINDOW
        pieces = sentencex.segment(language, text[start:end])[:-1]
        for piece in pieces:
            start += len(piece)
            yield start
        if not pieces or end >= len(text):
            start = end


def _parts(text: str, cuts: Iterable[int]) -> list[str]:
    spans = itertools.pairwise([0, *cuts, len(text)])
    return list(filter(None, (text[start:end].strip() for start, end in spans)))


def is_finished(text: str) -> bool:
    """Whether `text` ends as a sentence does."""
    text = text.rstrip(_CLOSERS)
    return text.endswith(_STOPS) or bool(_OTHER_END.search(text[-2:]))


def drop(reason: str, place: str, text: str, skips: Skips) -> None:
    """Counts `text` as dropped, if it holds anything but punctuation."""
    if any(map(str.isalnum, text)):
        skips.add(reason, place, text.replace(GAP, "").strip())


def whole_sentences(paragraph: str, place: str, skips: Skips, style: Style) -> Iterator[str]:
    """The sentences of a paragraph, less those that are incomplete or still hold markup."""
    text = _SPACE_BEFORE_MARK.sub("", " ".join(paragraph.split()))
    for footnote in _TYPED_FOOTNOTE.findall(text):
        drop("footnote", place, footnote, skips)
    text = _TYPED_FOOTNOTE.sub("", text)
    text = _ASIDE.sub(lambda aside: _mended(aside, place, skips), text)
    for sentence in _split(text, style):
        # A template that is glued to the final mark is a note on the sentence.
        bare = sentence.rstrip(GAP)
        if GAP in (bare if is_finished(bare) and bare[-1] != " " else sentence):
            drop("sentence with a formula or template", place, sentence, skips)
        elif _has_markup(bare, style):
            drop("sentence with leftover markup", place, sentence, skips)
        elif bare[0] in ",.)" or not is_finished(bare) or _starts_small(bare, style):
            drop("fragment of a sentence", place, sentence, skips)
        else:
            yield bare


def _mended(aside: re.Match[str], place: str, skips: Skips) -> str:
    """An aside in brackets, less its parts with a gap: the sentence is whole without them."""
    opener, inside, closer = aside.groups()
    lost_an_end = not inside or inside != inside.strip(" ,;")
    if GAP not in inside and not lost_an_end:
        return aside[0]
    before = aside.string[max(0, aside.start() - _GLANCE) : aside.start()]
    is_in_a_word = closer == ")" and _WORD_GOES_ON.match(aside.string, aside.end())
    if is_in_a_word or _NEEDS_MORE.search(before):
        return opener + GAP + inside + closer
    kept = []
    for part in _ASIDE_PART.findall(inside):
        if GAP in part or _NOTHING_BUT_JOINS.fullmatch(part):
            drop("aside with a gap", place, part, skips)
        else:
            kept.append(part.strip(" ,"))
    return opener + "; ".join(kept) + closer if kept else ""


def _split(text: str, style: Style) -> list[str]:
    legible = text
    if GAP in text:
        # To the splitter, a gap after a mark is a space, and any other is a name but no initial.
        legible = _GAP_AFTER_MARK.sub(lambda gaps: " " * len(gaps[0]), text).replace(GAP, "Æ")
    cuts = _cuts(legible, style.language)
    return _parts(text, (cut for cut in cuts if _is_sure_cut(legible, cut, style)))


def _is_sure_cut(text: str, cut: int, style: Style) -> bool:
    """Where a cut is in doubt none is made, since two sentences on a line are still whole."""
    before, after = text[max(0, cut - _GLANCE) : cut], text[cut : cut + _GLANCE]
    if not (before.endswith((" ", *_UNSPACED_STOPS)) and is_finished(before)):
        return False
    if _UNLIKELY_END.search(before):
        return False
    if _starts_small(after, style):
        # A small letter follows an abbreviation, or in an extract a lost subject.
        return style.is_extract and bool(_PLAIN_END.search(before))
    has_dotted_ordinals = _LANGUAGE_WITH_DOTTED_ORDINALS.fullmatch(style.language)
    return not (has_dotted_ordinals and _ends_as_ordinal(text, cut))


def _ends_as_ordinal(text: str, cut: int) -> bool:
    return bool(_ORDINAL.search(text[max(0, cut - _GLANCE) : cut]))


def _starts_small(text: str, style: Style) -> bool:
    word = _FIRST_WORD.match(text) if style.has_capitals and text[:1].islower() else None
    # Georgian letters count as small, but have no capital to start a sentence with.
    return word is not None and word[0].islower() and word[0] != word[0].title()


def _has_markup(sentence: str, style: Style) -> bool:
    return (
        sentence.startswith(_MARKUP_AT_START)
        or bool(_MARKUP.search(sentence))
        or ("''" in sentence and not style.is_tokenized)  # Tokenizers end quotations with it.
        or not any(map(str.isalpha, sentence))
    )
