"""Wikipedia that another tool has extracted, in which only traces show where words were lost."""

import re
from collections.abc import Iterator, Sequence

from structgen.corpora import wikidump
from structgen.corpora.sentences import GAP, Style, drop, is_finished, whole_sentences
from structgen.corpora.sources import Skips
from structgen.corpora.wikihtml import without_html
from structgen.corpora.wikilanguages import is_back_matter, looks_like_disambiguation

_URL_LANGUAGE = re.compile(r"//([a-z]{2,3})(?:-[a-z-]+)?\.(?:m\.)?wikipedia\.org")
_LONGEST_HEADING = 12
# WikiExtractor 3 puts a full stop after each heading.
_STOPPED_HEADING = re.compile(r"(?:[^\s.,\"。]{1,25}+ ){0,3}[^\s.,\"。]{1,25}+\.")
_SIGN_OF_A_HEADING = re.compile(r"^\S+$| (?:life|career|history)\b")
_SIGN_OF_A_CLAUSE = re.compile(
    r"^(?:It|He|She|They|We|This|These|There)\b"
    r"| (?:is|was|are|were|has|have|had|do|does|did|can|will|may|[a-z]+[^e ]ed)\b"
)


def _either(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


# The traces of lost words, each ending where its gap is. For speed, each starts with a fixed
# character and only then looks behind it.
_PLACEHOLDER = re.compile(r"_(?:(?<=formula_)|(?<=codice_))\d++")
_DOUBLE_SPACE = re.compile(r" (?<=[\w,;] )(?= ++\S)")
_EMPTY_PAIR = re.compile(
    r"\"(?<![^ (]\")(?= ?\"++(?![^ ,.;)]))"
    r"|“(?= ?”)|„(?= ?“)|«(?= ?»)|「(?=」)|《(?=》)|\[(?= ?\])|⟨(?= ?⟩)"
)
_STRANDED_MARK = re.compile(
    " "
    + _either(
        r"(?<![(,;] )(?=[,)]|'s\b)",
        r"(?<![(,;.] )(?=\.(?![\w.]| \.))",  # Not .300, nor an ellipsis.
        r"(?<=[^(][,;] )(?=[,.](?!\S))",
        r"(?<!\d )(?=%|°[CF]\b)",
        r"(?<=[(;] )(?=\u2013 )",  # A life's dates without the first.
    )
)
_STRANDED_TALL_MARK = re.compile(r" (?<=[\w:\"] )(?=[;:!?](?!\S))(?!: \d)")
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
_DIMENSION = "(?:length|height|width|diameter|area|size)"
_NORTH = "(?:north|south|east|west)(?:-?(?:east|west))?"
_PER = "per (?!capita|se )"
_DANGLING_WORD = re.compile(
    " "
    + _either(
        # Where a measurement, an amount of money or a pair of coordinates stood.
        rf"{_QUANTITY} of(?={_MARK}| (?:and|in|at|with|to|on|from|which|(?:above|below) the) )",
        rf"{_ROUGHLY}(?= (?:{_LONG}(?:[,.]| at | and )|{_NORTH} of |{_PER}|in {_DIMENSION}))",
        rf"(?:approximately|roughly|(?:is|lies|located|(?<=, )) ?about|less than)"
        rf"(?={_MARK}| (?:from(?! \d)|to the) )",
        rf"(?:located|situated|lies|stands|valued) at(?={_MARK}| (?:in|on|and|above the) )",
        r"(?:of|at|to|with|within|by|about|around|over|under|nearly|approximately|roughly|covers)"
        r"(?= of (?!course)| (?:above|below) sea)",
        r"(?:located|situated|lies)(?= from (?!\w+ to ))|of which(?= is (?:land|water)\b)",
        rf"{_LONG} and(?= in {_DIMENSION})|[$£](?=\.(?!\S))",
        r"(?:runs|flows|extends|stretches) for(?= (?:before|from|through|along|to|in) )",
        r"(?:rang|var)\w++ from(?= in )|from(?= to (?!the ))|between(?= (?:and|of|in|per) )",
        rf"(?:of|is|at)(?= {_PER})|up to(?= and (?!including)| from )|(?:is|are) long and(?= wide)",
        rf"(?=-{_LONG}\b)|(?<=[$£] )(?=[mb]illion|in |by |today|when |\()",
        # Where a noun stood.
        rf"(?:the|than)(?={_MARK})|such as(?= ?\.)|of(?= (?:is|was) )",
        r"(?:the|an)(?= (?:of|is|was|and|to|in|-[a-z]+) )",
        r"the(?= (?:which|that|for|with) )|a(?= of )",
    )
)
_DANGLING_START = re.compile(r"The(?<![^ ]The)(?<![^.] The)(?= (?:of|is|was|were|and) )")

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
        first_place, _ = paragraphs[0]
        raise wikidump.page_too_long(first_place, title)
    places = [place for place, text in paragraphs if text.strip()]
    texts = [without_html(text).strip() for _, text in paragraphs if text.strip()]
    if texts and texts[0] == title.strip():
        drop("heading or list item", places.pop(0), texts.pop(0), skips)
    if not texts:
        return
    if looks_like_disambiguation(title, texts[0]):
        skips.add("disambiguation page", places[0], " ".join(texts))
        return
    named = _URL_LANGUAGE.search(url)
    style = Style(named[1] if named else "en", is_extract=True)
    if len(_SPACED_MARK.findall(texts[0])) > 1 or texts[0].islower():
        style = style_of(" ".join(texts), style.language)
    headings = _headings(texts, style.language)
    in_back_matter = False
    for place, text, is_heading in zip(places, texts, headings, strict=True):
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
        and not re.search(r"[a-z]{3}[.!?][ \[]|。", text)
    )


def _headings(lines: list[str], language: str) -> list[bool]:
    """Which lines of an article are headings."""
    stopped = set(_stopped_headings(lines, language))
    # A few words and a full stop are a sentence, unless the article's headings clearly have one.
    texts = (lines[index] for index in stopped)
    if not any(_SIGN_OF_A_HEADING.search(text) or is_back_matter(text, language) for text in texts):
        stopped.clear()
    return [index in stopped or _is_label(text) for index, text in enumerate(lines)]


def _stopped_headings(lines: list[str], language: str) -> Iterator[int]:
    """The lines that may be headings with a full stop: a few words above more text."""
    has_text_below = False
    for index, text in reversed(list(enumerate(lines))):
        if not _STOPPED_HEADING.fullmatch(text):
            has_text_below = not _is_label(text)
        elif is_back_matter(text, language) or (
            has_text_below and not _SIGN_OF_A_CLAUSE.search(text)
        ):
            has_text_below = True
            yield index
        else:
            has_text_below = False


def _sentences(text: str, place: str, skips: Skips, style: Style) -> Iterator[str]:
    traces = [_PLACEHOLDER, _DOUBLE_SPACE]
    if not style.is_tokenized:
        traces += [_EMPTY_PAIR, _STRANDED_MARK]
        if style.language != "fr":  # French sets these off with a space.
            traces.append(_STRANDED_TALL_MARK)
    if style.language == "en":
        traces += [_DANGLING_WORD, _DANGLING_START]
    if not text.isascii():
        traces.append(_STRANDED_IDEOGRAPHIC_MARK)
    for trace in (*traces, _FLAT_EXPONENT):
        text = trace.sub(lambda match: match[0] + GAP, text)
    return whole_sentences(text, place, skips, style)
