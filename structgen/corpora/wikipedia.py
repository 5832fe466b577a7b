"""Wikipedia as XML dumps, as WikiExtractor's output, and as text extracted earlier."""

import html
import itertools
import logging
import re
from collections.abc import Iterator

from structgen.corpora import wikidump, wikilanguages, wikitext
from structgen.corpora.documents import document_lines, json_documents
from structgen.corpora.sentences import Style, whole_sentences
from structgen.corpora.sources import Skips, Source
from structgen.corpora.wikiextracts import article_sentences, paragraph_sentences, style_of
from structgen.errors import InputError

logger = logging.getLogger(__name__)

_REDIRECT = re.compile(r"\s*+#(?:redirect\b|[^\W\d]++\s*+:?\s*+\[\[)", re.IGNORECASE)
_TITLE = re.compile(r' title="(.*)"')
_URL = re.compile(r' url="([^"]*)"')
_PAGES_BETWEEN_REPORTS = 10_000
_LINES_THAT_SHOW_STYLE = 200


def read_mediawiki(source: Source, skips: Skips) -> Iterator[str]:
    """The sentences of the last revision of each article in a dump."""
    pages = 0
    for revision in wikidump.revisions(source):
        if not revision.is_last:
            skips.add("earlier revision", revision.place, wikitext.words_of(revision.markup))
            continue
        pages += 1
        if pages == 1 and revision.site.language not in wikilanguages.LANGUAGES_WITH_HEADINGS:
            logger.warning(
                "%s: the headings of references and other back matter are not known in the "
                "language '%s', so any prose under them is kept.",
                source.name,
                revision.site.language,
            )
        yield from _page_sentences(revision, skips)
        if pages % _PAGES_BETWEEN_REPORTS == 0:
            logger.info("%s: %s pages read", source.name, f"{pages:,}")


def _page_sentences(page: wikidump.Revision, skips: Skips) -> Iterator[str]:
    if reason := _reason_against(page):
        skips.add(reason, page.place, wikitext.words_of(page.markup))
        return
    article = wikitext.parse(page.markup, page.site)
    if _is_disambiguation(page, article):
        words = [*article.paragraphs, *(text for _, text in article.dropped)]
        skips.add("disambiguation page", page.place, wikitext.words_of(" ".join(words)))
        return
    for reason, text in article.dropped:
        skips.add(reason, page.place, text)
    for paragraph in article.paragraphs:
        yield from whole_sentences(paragraph, page.place, skips, Style(page.site.language))


def _reason_against(page: wikidump.Revision) -> str | None:
    if page.namespace is None:
        raise InputError(f"{page.place}: the page has no <ns>. Use a dump in schema 0.6 or later.")
    if page.is_redirect or _REDIRECT.match(page.markup):
        return "redirect"
    if page.namespace != "0":
        return "page that is not an article"
    return None if page.markup.strip() else "page without text"


def _is_disambiguation(page: wikidump.Revision, article: wikitext.Article) -> bool:
    is_marked = any(map(wikilanguages.DISAMBIGUATION_MARK.fullmatch, article.directives))
    opening = "".join(article.paragraphs[:1])
    return is_marked or wikilanguages.looks_like_disambiguation(page.title, opening)


def read_wikiextractor(source: Source, skips: Skips) -> Iterator[str]:
    """The sentences of WikiExtractor's output, in its <doc> form or its JSON form."""
    first = next(line for _, line in source.lines() if line.strip())
    if first.lstrip().startswith("{"):
        for document in json_documents(source):
            yield from document_lines(document, skips, is_article=True)
    else:
        for paragraphs, title, url in _docs(source):
            yield from article_sentences(paragraphs, title, url, skips)


def _docs(source: Source) -> Iterator[tuple[list[tuple[str, str]], str, str]]:
    """The paragraphs of each <doc> with their places, its title and its URL."""
    paragraphs: list[tuple[str, str]] = []
    opened, title, url, characters = None, "", "", 0
    for number, raw in source.lines():
        line, place = raw.lstrip("\ufeff").strip(), f"{source.name}:{number}"
        if line.startswith("<doc id="):
            if opened:
                break
            title, url = (_attribute(pattern, line) for pattern in (_TITLE, _URL))
            opened, paragraphs, characters = place, [], 0
        elif not line:
            continue
        elif not opened:
            raise InputError(
                f"{place}: text outside any <doc>, which WikiExtractor never writes. "
                "For paragraphs without <doc> lines give --format wikipedia-text."
            )
        elif line == "</doc>":
            yield paragraphs, title, url
            opened = None
        else:
            paragraphs.append((place, line))
            if (characters := characters + len(line) + 1) > wikidump.MAX_PAGE_CHARACTERS:
                raise wikidump.page_too_long(opened, title)
    if opened:
        raise InputError(f"{opened}: this <doc> is never closed. Get a whole copy.")


def _attribute(pattern: re.Pattern[str], line: str) -> str:
    match = pattern.search(line)
    return html.unescape(match[1]) if match else ""


def read_wikipedia_text(source: Source, skips: Skips) -> Iterator[str]:
    """The sentences of a file with a paragraph a line and an extractor's residue."""
    head = itertools.islice(source.lines(), _LINES_THAT_SHOW_STYLE)
    style = style_of(" ".join(line[:10_000] for _, line in head))
    for number, line in source.lines():
        yield from paragraph_sentences(line, f"{source.name}:{number}", skips, style)
