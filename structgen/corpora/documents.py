"""Tables with a document a row: JSON lines as C4 has them, Parquet, CSV and spreadsheets."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from structgen import files
from structgen.corpora import text_tables
from structgen.corpora.foreign import IF_PLAIN_TEXT
from structgen.corpora.formats import WIKIPEDIA_URL
from structgen.corpora.sources import Skips, Source
from structgen.corpora.wikiextracts import article_sentences
from structgen.errors import InputError

_PARQUET_BATCH_ROWS = 256


class Document(NamedTuple):
    place: str
    text: str
    title: str
    url: str


def read_json_lines(source: Source, skips: Skips) -> Iterator[str]:
    """The lines of each record's `text`."""
    for document in json_documents(source):
        yield from document_lines(document, skips)


def read_parquet(source: Source, skips: Skips) -> Iterator[str]:
    return _row_lines(_parquet_documents(source), skips)


def read_table(source: Source, skips: Skips, column: str | None = None) -> Iterator[str]:
    documents = (
        Document(place, row["text"].replace("\ufeff", ""), row.get("title", ""), row.get("url", ""))
        for place, row in text_tables.records(source, column, skips)
    )
    return _row_lines(documents, skips)


def _row_lines(rows: Iterable[Document], skips: Skips) -> Iterator[str]:
    """The lines of each row's `text`, or its sentences if the row is a Wikipedia article."""
    for document in rows:
        is_article = bool(document.title and WIKIPEDIA_URL.search(document.url))
        yield from document_lines(document, skips, is_article=is_article)


def document_lines(document: Document, skips: Skips, *, is_article: bool = False) -> Iterable[str]:
    """The sentences of a Wikipedia article, or the lines of any other document."""
    if is_article:
        placed = [(document.place, line) for line in document.text.splitlines()]
        return article_sentences(placed, document.title, document.url, skips)
    paragraphs = list(filter(None, map(str.strip, document.text.splitlines())))
    if not paragraphs:
        skips.add("record without text", document.place)
    return paragraphs


def json_documents(source: Source) -> Iterator[Document]:
    has_begun = False
    for number, raw in source.lines():
        line, place = raw.lstrip("\ufeff").strip(), f"{source.name}:{number}"
        if not line:
            continue
        if not line.startswith("{"):
            advice = "Remove the line, or repair it." if has_begun else IF_PLAIN_TEXT
            raise InputError(f"{place}: is not JSON lines, which has an object a line. {advice}")
        has_begun = True
        yield as_document(files.parse_json_object(line, place), place)


def _parquet_documents(source: Source) -> Iterator[Document]:
    import pyarrow
    from pyarrow import parquet

    with source.open() as stream:
        number = 0
        try:
            table = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
            names = table.schema_arrow.names
            _require_text(names, source.name)
            wanted = [name for name in names if name.lower() in ("text", "title", "url")]
            for batch in table.iter_batches(_PARQUET_BATCH_ROWS, columns=wanted, use_threads=False):
                for row in batch.to_pylist():
                    number += 1
                    yield as_document(row, f"{source.name}, row {number}")
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"{source.name}: damaged or cut short after row {number} ({error}). "
                "Get a whole copy."
            ) from None


def as_document(record: Mapping[str, Any], place: str) -> Document:
    _require_text(list(record), place)
    fields = {name.lower(): value for name, value in record.items()}
    text = record.get("text", fields["text"])
    if not isinstance(text, str | None):
        raise InputError(f"{place}: `text` is a {type(text).__name__}. It must be a string.")
    title, url = (str(fields.get(name) or "") for name in ("title", "url"))
    return Document(place, _without_non_text(text or ""), title, url)


def _without_non_text(text: str) -> str:
    """JSON can spell zeros, byte-order marks and lone surrogates, which no text file holds."""
    return text.encode(errors="ignore").decode().replace("\0", "").replace("\ufeff", "")


def _require_text(names: list[str], place: str) -> None:
    if "text" not in map(str.lower, names):
        listed = ", ".join(names[:20]) or "no fields"
        raise InputError(
            f"{place}: has no `text` field, only {listed}. Rename the one with the text."
        )
