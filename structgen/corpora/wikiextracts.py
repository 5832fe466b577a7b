"""Wikipedia that another tool has extracted, in which only traces show where words were lost."""

import re
from collections.abc import Iterator, Sequence

from structgen.corpora import wikidump
from structgen.corpora.sentences import GAP, Style, drop, is_finished, whole_sentences
from structgen.corpora.sources import Skips
from structgen.corpora.wikihtml import without_html
from structgen.corpora.wikilanguages import is_back_matter, looks_like_disambiguation

_LANGUAGE = re.compile(r"//([a-z]{2,3})(?:-[a-z-]+)?\.(?:m\.)?wikipedia\.org")
_LONGEST_HEADING = 12
# WikiExtractor 3 puts a full stop after each heading.
_STOPPED_HEADING = re.compile(r"(?:[^\s.,\"]++ ){0,3}[^\s.,\"]++\.")
_CLAUSE = re.compile(r"\b(?:is|was|are|were|has|have|had|It|He|She|They)\b|ed\.")


def _either(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


# The traces of lost words, each ending where its gap is. For speed, each starts with a fixed
# character and only then looks behind it.
_PLACEHOLDER = re.compile(r"_(?:(?<=formula_)|(?<=codice_))\d++")
_DOUBLE_SPACE = re.compile(r" (?<=[\w,;] )(?=[ \xa0]++\S)")
_EMPTY_PAIR = re.compile(
    r"\"(?<![^ (]\")(?= ?\"(?![^ ,.;)]))"
    r"|“(?= ?”)|„(?= ?“)|«(?= ?»)|「(?=」)|《(?=》)|\[(?= ?\])|⟨(?= ?⟩)"
)
_STRANDED_MARK = re.compile(
    " "
    + _either(
        r"(?<![(,;] )(?=[,)]|'s\b)",
        r"(?<![(,;.] )(?=\.(?![\w.]| \.))",  # Not .300, nor an ellipsis.
        r"(?<=[^(][,;] )(?=[,.](?!\S))",
        r"(?<!\d )(?=%)",
    )
)
_STRANDED_STOP = re.compile(r" (?<=[\w:\"] )(?=[;:!?](?!\S))(?!: \d)")  # French sets these off.
_STRANDED_IDEOGRAPHIC_MARK = re.compile(r"[\uff0c、\uff1a](?=[\uff0c、。\uff09])")
# WikiExtractor drops <sup> and keeps its digits.
_FLAT_EXPONENT = re.compile(
    r"10(?:(?<=\xd710)|(?<=\xd7\s10)|(?<=\d x 10))[-\u2013\u2212]?[1-9]\d?\b|10(?<!\d10)\u2212\d"
)

_MARK = r" ?[,.;](?!\S)"
_QUANTITY = (
    "(?:area|height|length|width|depth|elevation|altitude|distance|diameter|speed|weight|density"
    "|population|span|radius|temperature|total|maximum|average|capacity|cost|range)"
)
_ROUGHLY = "(?:about|approximately|roughly|nearly|some|around|over|up to|than|measures|measuring)"
_LONG = "(?:long|wide|high|tall|deep|thick|away|apart)"
_NORTH = "(?:north|south|east|west)(?:-?(?:east|west))?"
_DANGLING_WORD = re.compile(
    " "
    + _either(
        rf"{_QUANTITY} of(?={_MARK}| (?:and|in|at|with|to|on|from|which|(?:above|below) the) )",
        rf"{_ROUGHLY}(?= (?:{_LONG}(?:[,.]| at )|{_NORTH} of |per |in (?:length|height|diameter)))",
        rf"(?:approximately|roughly|(?:is|lies|located) about)(?={_MARK}| (?:from|of|to the) )",
        rf"(?:(?:located|situated|lies) at|the|than)(?={_MARK})",
        r"(?:of|at|with|by|about|around|over|covers)(?= of (?!course)| above sea)",
        r"(?:the|an)(?= (?:of|is|was|and|to|in|-[a-z]+) )",
        r"of(?= (?:is|was|per) )|such as(?= ?\.)|between(?= and )|from(?= to (?!the ))",
        rf"a(?= -{_LONG})|(?:is|about) long and(?= wide)",
    )
)

# A mark after one of these words is more likely to show a gap than a tokenizer.
_SPACED_MARK = re.compile(
    r" [,.](?!\S)(?<!\b(?:of|at|to|in|as|is|by|or) .)(?<!\b(?:and|the|was) .)"
)
_ATTACHED_MARK = re.compile(r"[,.](?<=[a-z)]{3}.)(?!\S)")


def style_of(sample: str, language: str = "en") -> Style:
    """Tokenizing and lower-casing leave the same traces as lost words, but leave them all over."""
    spaced, attached = len(_SPACED_MARK.findall(sample)), len(_ATTACHED_MARK.findall(sample))
    return Style(
        language,
        is_extract=True,
        is_tokenized=spaced > 10 * attached,
        has_capitals=not sample.islower(),
    )


def article_sentences(
    paragraphs: Sequence[tuple[str, str]], title: str, url: str, skips: Skips
) -> Iterator[str]:
    """The whole sentences of one article, given as (place, paragraph)."""
    if sum(len(text) for _, text in paragraphs) > wikidump.MAX_PAGE_CHARACTERS:
        raise wikidump.page_too_long(paragraphs[0][0], title)
    lines = [(place, without_html(text).strip()) for place, text in paragraphs if text.strip()]
    if lines and lines[0][1] == title.strip():
        drop("heading or list item", *lines.pop(0), skips)
    if not lines:
        return
    if looks_like_disambiguation(title, lines[0][1]):
        skips.add("disambiguation page", lines[0][0], " ".join(text for _, text in lines))
        return
    named = _LANGUAGE.search(url)
    style = Style(named[1] if named else "en", is_extract=True)
    if len(_SPACED_MARK.findall(lines[0][1])) > 1 or lines[0][1].islower():
        style = style_of(" ".join(text for _, text in lines), style.language)
    headings = _headings([text for _, text in lines], style.language)
    in_back_matter = False
    for (place, text), is_heading in zip(lines, headings, strict=True):
        if is_heading:
            in_back_matter = is_back_matter(text, style.language)
        if in_back_matter or is_heading:
            drop("back matter" if in_back_matter else "heading or list item", place, text, skips)
        else:
            yield from _sentences(text, place, skips, style)


def paragraph_sentences(paragraph: str, place: str, skips: Skips, style: Style) -> Iterator[str]:
    """The whole sentences of a paragraph whose article is not known."""
    text = without_html(paragraph).strip()
    if _is_label(text) or (" " not in text and _STOPPED_HEADING.fullmatch(text)):
        drop("heading or list item", place, text, skips)
    else:
        yield from _sentences(text, place, skips, style)


def _is_label(text: str) -> bool:
    """Whether a line is short, and has no sentence in it."""
    return (
        not is_finished(text.rstrip(GAP))
        and text.count(" ") < _LONGEST_HEADING
        and not re.search(r"[a-z]{3}[.!?] |。", text)
    )


def _headings(lines: list[str], language: str) -> list[bool]:
    """Which lines are headings. One with a full stop must have more than a few words under it."""
    found, has_text_below = [], False
    for text in reversed(lines):
        is_short = len(text) < 100 and bool(_STOPPED_HEADING.fullmatch(text))
        is_stopped = is_short and (
            is_back_matter(text, language) or (has_text_below and not _CLAUSE.search(text))
        )
        found.append(is_stopped or _is_label(text))
        has_text_below = is_stopped or not (is_short or found[-1])
    return found[::-1]


def _sentences(text: str, place: str, skips: Skips, style: Style) -> Iterator[str]:
    traces = [_PLACEHOLDER, _DOUBLE_SPACE]
    if not style.is_tokenized:
        traces += [_EMPTY_PAIR, _STRANDED_MARK] + [_STRANDED_STOP] * (style.language != "fr")
    if style.language == "en":
        traces.append(_DANGLING_WORD)
    if not text.isascii():
        traces.append(_STRANDED_IDEOGRAPHIC_MARK)
    for trace in (*traces, _FLAT_EXPONENT):
        text = trace.sub(lambda found: found[0] + GAP, text)
    return whole_sentences(text, place, skips, style)
