"""Which format a file is in: by its content where that is certain, otherwise by its name."""

import codecs
import itertools
import re

from structgen import tables
from structgen.corpora import childes_db, foreign, text_tables
from structgen.corpora.sources import Source, extension, plain_name
from structgen.errors import InputError

TRANSCRIPT_FORMATS = frozenset({"chat", "childes-db", "talkbank-xml"})
WIKIPEDIA_URL = re.compile(r"wikipedia\.org/|\?curid=")

BY_EXTENSION = {
    ".cha": "chat",
    ".conll": "conllu",
    ".conllu": "conllu",
    **dict.fromkeys(tables.EXTENSIONS, "csv"),
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xml": "mediawiki",
}

_HEAD_LINES = 8
_XML_ROOT = re.compile(r"(?>\s+|<\?.*?\?>|<!--.*?-->|<![^>]*>)*+<([^\s<>/!?]+)[\s/>]", re.DOTALL)
_XML_DECLARATION = re.compile(r"<(\?xml\s|!doctype\s)", re.IGNORECASE)
_BY_XML_ROOT = {"mediawiki": "mediawiki", "CHAT": "talkbank-xml"}
_CHAT_SPEAKERS = re.compile(rb"^\s*@(Participants|ID):", re.IGNORECASE | re.MULTILINE)
_CONLLU_COMMENT = re.compile(r"# ?(sent_id|newdoc id|global\.columns) ?=")
_CONLLU_FIRST_WORD = re.compile(r"1(\t[^\t]+){5}\t(\d+|_)(\t[^\t]+){3}")

# These are certain in the first line, and likely in one of the next.
_OPENINGS = {
    "chat": re.compile(r"@(UTF8$|Begin$|Participants:)", re.IGNORECASE),
    "wikiextractor": re.compile(r"<doc id="),
    "jsonl": re.compile(r'\{\s*(".*)?"text"\s*:', re.IGNORECASE),
}
# Prose can begin like this, so an explicit format overrules these.
_LIKELY = {
    "babylm": re.compile(r"= = = childes/"),
    "chat": re.compile(r"\*[A-Z0-9]{2,7}:\t|\*(CHI|MOT|FAT): "),
    "jsonl": re.compile(r'\{\s*"[^"]*"\s*:'),
}
# What a file may be read as, besides what it certainly is.
_ALSO_READ_AS = {
    ("childes-db", "csv"),
    ("jsonl", "wikiextractor"),
    ("wikiextractor", "wikipedia-text"),
}
_BABYLM_PARTS = "bnc_spoken|childes|gutenberg|open_subtitles|simple_wiki|switchboard"
_BABYLM_PARTS_OF_2023 = "aochildes|cbt|children_stories|qed|simple_wikipedia|wikipedia"
_BABYLM_NAME = re.compile(
    rf"({_BABYLM_PARTS})\.(train|dev|test)(\.txt)?|({_BABYLM_PARTS_OF_2023})\.(train|dev|test)"
)

_Head = list[tuple[int, str]]


def detect(source: Source, stated: str | None) -> str | None:
    """The format to read `source` in, or None if it is blank. Content can refute `stated`."""
    if extension(source.name) in tables.WORKBOOK_EXTENSIONS:
        sheets = source.sheets()
        if not any(sheet.head for sheet in sheets):
            return None
        return _agreed(
            "childes-db" if childes_db.is_childes_db(sheets) else "csv", stated, source.name
        )
    if detected := _format_by_start(source):
        return _agreed(detected, stated, f"{source.name}:1")
    named = BY_EXTENSION.get(extension(source.name))
    if (stated or named) == "parquet":
        raise InputError(f"{source.name}:1: is not Parquet. Check the file and --format.")
    filled = ((number, line.strip()) for number, line in source.lines() if line.strip())
    head = list(itertools.islice(filled, _HEAD_LINES))
    if not head:
        return None
    if detected := _certain_format(source, head, named):
        first_number, _ = head[0]
        return _agreed(detected, stated, f"{source.name}:{first_number}")
    return stated or _likely_format(source, head, named)


def _format_by_start(source: Source) -> str | None:
    """Parquet and XML, which need be neither UTF-8 nor in lines."""
    foreign.refuse_by_signature(source)
    if source.start.startswith(b"PAR1\x15"):
        return "parquet"
    is_wide = source.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    markup = _XML_ROOT.match(source.start.decode("utf-16" if is_wide else "utf-8", "replace"))
    if not markup:
        return None
    if markup[1] not in _BY_XML_ROOT:
        is_declared = bool(_XML_DECLARATION.search(markup[0]))
        foreign.refuse_markup(source.name, markup[1], is_declared=is_declared)
    return _BY_XML_ROOT.get(markup[1])


def _certain_format(source: Source, head: _Head, named: str | None) -> str | None:
    _, first_line = head[0]
    detected = _opening(first_line)
    if detected not in (None, "chat"):
        return detected
    if any(_opening(line) == "chat" for _, line in head) and _CHAT_SPEAKERS.search(source.start):
        return "chat"
    if named == "conllu" and _looks_like_conllu(source, head):
        return "conllu"
    sheets = source.sheets()
    if childes_db.is_childes_db(sheets):
        return "childes-db"
    return "csv" if named == "csv" and text_tables.has_text_column(sheets) else None


def _opening(line: str) -> str | None:
    detected = _first_match(_OPENINGS, line)
    return "wikiextractor-json" if detected == "jsonl" and _is_article_record(line) else detected


def _is_article_record(line: str) -> bool:
    url = re.search(r'"url"\s*:\s*"([^"]*)"', line, re.IGNORECASE)
    titled = re.search(r'"title"\s*:', line, re.IGNORECASE)
    return bool(url and titled and WIKIPEDIA_URL.search(url[1].replace("\\/", "/")))


def _agreed(detected: str, stated: str | None, place: str) -> str:
    if detected == "wikiextractor-json":
        detected = "jsonl" if stated == "jsonl" else "wikiextractor"
    elif (detected, stated) in _ALSO_READ_AS:
        detected = stated or detected
    if stated in (None, detected):
        return detected
    raise InputError(
        f"{place}: looks like {detected}, not {stated}. Leave out --format, and if other files need"
        " it, write their text with a command of their own."
    )


def _likely_format(source: Source, head: _Head, named: str | None) -> str:
    name = source.name
    # BabyLM's splits are cut anywhere, so their first lines may look like anything.
    if _BABYLM_NAME.fullmatch(plain_name(name)):
        return "babylm"
    if detected := next(filter(None, (_opening(line) for _, line in head)), None):
        return _agreed(detected, None, name)
    if named == "conllu" or _looks_like_conllu(source, head):
        return "conllu"
    if text_tables.has_header_unlike_prose(source.sheets()):
        return "csv"
    _, first_line = head[0]
    detected = _first_match(_LIKELY, first_line)
    if not detected and named != "csv":
        foreign.refuse_by_lines(name, head)
    if detected in (None, "chat") and extension(name) in (".train", ".dev", ".test"):
        return "babylm"
    return detected or named or "text"


def _looks_like_conllu(source: Source, head: _Head) -> bool:
    """Any number of comments, and a range, may come before the first word."""
    lines = source.start.decode(errors="replace").splitlines()
    first_rows = [line.strip() for line in lines if line.strip() and line[0] != "#"][:2]
    return any(map(_CONLLU_FIRST_WORD.fullmatch, first_rows)) or any(
        _CONLLU_COMMENT.match(line) or _CONLLU_FIRST_WORD.fullmatch(line) for _, line in head
    )


def _first_match(patterns: dict[str, re.Pattern[str]], line: str) -> str | None:
    return next((name for name, pattern in patterns.items() if pattern.match(line)), None)
