"""Wikipedia as XML dumps, as WikiExtractor's output, and as text extracted earlier."""

import html
import logging
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.parsers import expat

from structgen.corpora.documents import json_documents
from structgen.corpora.sentences import article_sentences
from structgen.corpora.sources import Skips, Source
from structgen.errors import InputError

logger = logging.getLogger(__name__)

_REDIRECT = re.compile(r"\s*#redirect\b", re.IGNORECASE)
_DISAMBIGUATION = re.compile(
    r"\{\{\s*(?:disambig(?:uation)?|dab|hndis|geodis)\s*[|}]", re.IGNORECASE
)
_TITLE = re.compile(r' title="(.*)"')
_PAGES_BETWEEN_REPORTS = 10_000


def read_mediawiki(source: Source, skips: Skips) -> Iterator[str]:
    """The sentences of the last revision of each article in a dump."""
    from structgen.corpora.wikitext import running_text

    for count, (place, page) in enumerate(_pages(source), start=1):
        revisions = page.findall("{*}revision")
        markup = revisions[-1].findtext("{*}text", "") if revisions else ""
        if reason := _reason_against(page, markup, place):
            skips.add(reason, place)
        else:
            yield from article_sentences(running_text(markup), place, skips)
        if count % _PAGES_BETWEEN_REPORTS == 0:
            logger.info("%s: %s pages read", source.name, f"{count:,}")


def _reason_against(page: ElementTree.Element, markup: str, place: str) -> str | None:
    namespace = page.findtext("{*}ns")
    if namespace is None:
        raise InputError(f"{place}: the page has no <ns>. Use a dump in schema 0.6 or later.")
    if page.find("{*}redirect") is not None or _REDIRECT.match(markup):
        return "redirect"
    if namespace.strip() != "0":
        return "page that is not an article"
    if _DISAMBIGUATION.search(markup):
        return "disambiguation page"
    return None if markup.strip() else "page without text"


def _pages(source: Source) -> Iterator[tuple[str, ElementTree.Element]]:
    """Each page with the place where it starts. Only one is in memory at a time."""
    root, start = None, 0
    for number, event, element in _xml_events(source):
        tag = element.tag.rpartition("}")[2]
        if root is None:
            root = element
            if tag != "mediawiki":
                raise InputError(
                    f"{source.name}:{number}: starts with <{tag}>, so it is not a MediaWiki dump. "
                    "Extract its text first; if it is plain text, give --format text."
                )
        elif tag == "page" and event == "start":
            start = number
        elif tag == "page":
            yield f"{source.name}:{start}", element
            root.clear()


def _xml_events(source: Source) -> Iterator[tuple[int, str, ElementTree.Element]]:
    parser: ElementTree.XMLPullParser = ElementTree.XMLPullParser(("start", "end"))
    number, begun = 0, False
    try:
        for number, line in source.lines():
            # XML forbids space before its declaration.
            begun = begun or bool(line.strip())
            parser.feed(line + "\n" if begun else "")
            for event, element in parser.read_events():  # type: ignore[misc]
                yield number, event, element  # type: ignore[misc]
        parser.close()
    except ElementTree.ParseError as error:
        raise InputError(
            f"{source.name}:{number}: broken or cut-short XML ({expat.ErrorString(error.code)}). "
            "Get a whole MediaWiki dump, or check --format."
        ) from None


def read_wikiextractor(source: Source, skips: Skips) -> Iterator[str]:
    """The sentences of WikiExtractor's output, in its <doc> form or its JSON form."""
    first = next(line for _, line in source.lines() if line.strip())
    if not first.lstrip().startswith("{"):
        paragraphs = _doc_paragraphs(source)
    else:
        paragraphs = (
            (document.place, paragraph)
            for document in json_documents(source)
            for paragraph in document.text.splitlines()
            if paragraph.strip() != document.title
        )
    for place, paragraph in paragraphs:
        yield from article_sentences(paragraph, place, skips)


def _doc_paragraphs(source: Source) -> Iterator[tuple[str, str]]:
    title, opened = "", None
    for number, raw in source.lines():
        line, place = raw.lstrip("\ufeff").strip(), f"{source.name}:{number}"
        if line.startswith("<doc id="):
            if opened:
                break
            match = _TITLE.search(line)
            title, opened = html.unescape(match[1]) if match else "", place
        elif line and not opened:
            raise InputError(
                f"{place}: text outside any <doc>, which WikiExtractor never writes. "
                "For paragraphs without <doc> lines give --format wikipedia-text."
            )
        elif line == "</doc>":
            opened = None
        elif html.unescape(line) != title:
            yield place, line
    if opened:
        raise InputError(f"{opened}: this <doc> is never closed. Get a whole copy.")


def read_wikipedia_text(source: Source, skips: Skips) -> Iterator[str]:
    """The sentences of a file with a paragraph a line and an extractor's residue."""
    for number, line in source.lines():
        yield from article_sentences(line, f"{source.name}:{number}", skips)
