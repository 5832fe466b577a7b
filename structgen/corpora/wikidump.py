"""The pages of a MediaWiki XML dump, a revision at a time."""

import dataclasses
from collections.abc import Iterator
from typing import ClassVar
from xml.parsers import expat

from structgen.corpora.sources import Source
from structgen.errors import InputError

MAX_PAGE_CHARACTERS = 2**22  # Twice what MediaWiki lets an editor save.

_CHUNK_BYTES = 2**16
_DEEPEST = 32
_LANGUAGE = "http://www.w3.org/XML/1998/namespace lang"


@dataclasses.dataclass
class Site:
    """A wiki's language, and the numbers of its namespaces by their names in lower case."""

    MEDIA: ClassVar = "-2"
    FILE: ClassVar = "6"
    TEMPLATE: ClassVar = "10"
    CATEGORY: ClassVar = "14"

    language: str = "en"
    namespaces: dict[str, str] = dataclasses.field(
        # The English names work in every wiki. The header lists no other names for categories.
        default_factory=lambda: {
            "media": Site.MEDIA,
            "file": Site.FILE,
            "image": Site.FILE,
            "template": Site.TEMPLATE,
            **dict.fromkeys(("category", "\u043a", "分类", "分類", "カテゴリ"), Site.CATEGORY),
        }
    )


@dataclasses.dataclass
class Revision:
    site: Site
    place: str
    title: str = ""
    namespace: str | None = None
    is_redirect: bool = False
    markup: str = ""
    is_last: bool = True


def page_too_long(place: str, title: str) -> InputError:
    return InputError(
        f"{place}: the page {title[:300]!r} has more than {MAX_PAGE_CHARACTERS:,} characters, the "
        "limit for one page. Remove it, or split it into several."
    )


def revisions(source: Source) -> Iterator[Revision]:
    """Every revision in a dump of UTF-8 or UTF-16. A page without any counts as one."""
    parser = _DumpParser(source.name)
    with source.open() as stream:
        # XML forbids space before its declaration.
        chunk = stream.read(_CHUNK_BYTES).removeprefix(b"\xef\xbb\xbf")
        parser.lines_before = chunk[: len(chunk) - len(chunk.lstrip())].count(b"\n")
        chunk = chunk.lstrip() or b" "
        while chunk:
            following = stream.read(_CHUNK_BYTES)
            yield from parser.feed(chunk, is_final=not following)
            chunk = following


class _DumpParser:
    def __init__(self, name: str) -> None:
        self.lines_before = 0
        self._name = name
        # Converted files keep their old declaration, so that is overruled. UTF-16's mark is not.
        self._parser = expat.ParserCreate("UTF-8", namespace_separator=" ")
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._add_text
        self._site = Site()
        self._page = Revision(self._site, f"{name}:1")
        self._finished: list[Revision] = []
        self._path: list[str] = []
        self._attributes: dict[str, str] = {}
        self._text: list[str] = []
        self._characters = self._bytes = 0

    def feed(self, chunk: bytes, *, is_final: bool) -> list[Revision]:
        try:
            self._parser.Parse(chunk, is_final)
        except expat.ExpatError as error:
            # At the end of a file, the parser's line is the one after the last.
            is_past_the_end = error.offset == 0 and is_final and bool(self._path)
            line = max(1, error.lineno - 1 if is_past_the_end else error.lineno)
            raise self._broken(line, expat.ErrorString(error.code)) from None
        self._bytes += len(chunk)
        # The parser holds a tag or a comment back until it ends.
        if self._bytes - self._parser.CurrentByteIndex > MAX_PAGE_CHARACTERS:
            raise page_too_long(self._page.place, self._page.title)
        finished, self._finished = self._finished, []
        return finished

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(" ")[2]
        self._path.append(tag)
        self._attributes, self._text, self._characters = attributes, [], 0
        if len(self._path) == 1:
            if tag != "mediawiki":
                raise InputError(
                    f"{self._place}: starts with <{tag}>, so it is not a MediaWiki dump. "
                    "Extract its text first; if it is plain text, give --format text."
                )
            self._site.language = attributes.get(_LANGUAGE, "").lower().split("-")[0] or "en"
        elif self._path[1:] == ["page"]:
            self._page = Revision(self._site, self._place)
        elif len(self._path) > _DEEPEST:
            raise self._broken(self._parser.CurrentLineNumber, "tags are nested too deeply")

    def _add_text(self, text: str) -> None:
        self._text.append(text)
        self._characters += len(text)
        if self._characters > MAX_PAGE_CHARACTERS:
            raise page_too_long(self._page.place, self._page.title)

    def _end(self, _: str) -> None:
        page, text = self._page, "".join(self._text)
        match self._path[1:]:
            case ["siteinfo", "namespaces", "namespace"] if text.strip():
                self._site.namespaces[text.strip().lower()] = self._attributes.get("key", "")
            case ["page", "title"]:
                page.title = text
            case ["page", "ns"]:
                page.namespace = text.strip()
            case ["page", "redirect"]:
                page.is_redirect = True
            case ["page", "revision", "text"]:
                if page.markup:
                    self._finished.append(dataclasses.replace(page, is_last=False))
                page.markup = text
            case ["page"]:
                self._finished.append(page)
        self._path.pop()
        self._text, self._characters = [], 0

    @property
    def _place(self) -> str:
        return f"{self._name}:{self.lines_before + self._parser.CurrentLineNumber}"

    def _broken(self, line: int, cause: str | None) -> InputError:
        return InputError(
            f"{self._name}:{self.lines_before + line}: broken or cut-short XML ({cause}). "
            "Get a whole MediaWiki dump in UTF-8 or UTF-16, or check --format."
        )
