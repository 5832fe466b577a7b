"""Which format a file is in: by its content where that is certain, otherwise by its name."""

import itertools
import re

from structgen.corpora import childes_db
from structgen.corpora.sources import Source, extension, plain_name
from structgen.errors import InputError

TRANSCRIPT_FORMATS = frozenset({"chat", "childes-db"})
WIKIPEDIA_URL = re.compile(r"wikipedia\.org/|\?curid=")

BY_EXTENSION = {
    ".cha": "chat",
    ".csv": "childes-db",
    ".tsv": "childes-db",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xml": "mediawiki",
}
UNSUPPORTED = {
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar", ".zst"), "Unpack it first"),
    **dict.fromkeys((".arrow", ".xls", ".xlsx"), "Export it as Parquet, JSON lines or CSV"),
    **dict.fromkeys((".conllu", ".ptb"), "Treebanks are for `structgen structures`"),
}

_HEAD_LINES = 8
_CERTAIN = {
    "chat": re.compile(r"@(UTF8$|Begin$|Participants:)", re.IGNORECASE),
    "mediawiki": re.compile(r"<(\?xml |mediawiki[ >])"),
    "wikiextractor": re.compile(r"<doc id="),
    "jsonl": re.compile(r'\{\s*(".*)?"text"\s*:', re.IGNORECASE),
}
# Prose can begin like this, so an explicit format overrules these.
_LIKELY = {
    "babylm": re.compile(r"= = = childes/"),
    "chat": re.compile(r"\*[A-Z0-9]{2,7}:\t|\*(CHI|MOT|FAT): "),
    "jsonl": re.compile(r'\{\s*("[^"]*"\s*:|$)|\[\s*(\{\s*("|$)|".*"\s*[],]$|$)'),
    "mediawiki": re.compile(r"<!(?i:doctype)|<(?!unk>|s>|br>)([\w:]+)( [^<>]*)?>($|<|.*</\1>$)"),
}
_BABYLM_NAME = re.compile(
    r".*\.(train|dev|test)"
    r"|(bnc_spoken|childes|gutenberg|open_subtitles|simple_wiki|switchboard)\.(train|dev|test)\.txt"
)


def detect(source: Source, stated: str | None) -> str | None:
    """The format to read `source` in, or None if it is blank. Content can refute `stated`."""
    if remedy := UNSUPPORTED.get(extension(source.name)):
        raise InputError(f"{source.name}: {extension(source.name)} files are not read. {remedy}.")
    with source.open() as stream:
        if stream.read(5) == b"PAR1\x15":
            return _agreed("parquet", stated, source.name)
    if (stated or BY_EXTENSION.get(extension(source.name))) == "parquet":
        raise InputError(f"{source.name}:1: is not Parquet. Check the file and --format.")
    filled = ((number, line.strip()) for number, line in source.lines() if line.strip())
    head = list(itertools.islice(filled, _HEAD_LINES))
    for number, line in head:
        if line.startswith("version https://git-lfs."):
            raise InputError(f"{source.name}:{number}: is a Git LFS pointer. Run `git lfs pull`.")
        if found := _certain_format(line):
            return _agreed(found, stated, f"{source.name}:{number}")
    return (stated or _likely_format(source.name, head[0][1])) if head else None


def _certain_format(line: str) -> str | None:
    found = _first_match(_CERTAIN, line)
    if found == "jsonl" and _is_article_record(line):
        return "wikiextractor-json"
    return found or ("childes-db" if childes_db.delimiter_of_header(line) else None)


def _is_article_record(line: str) -> bool:
    url = re.search(r'"url"\s*:\s*"([^"]*)"', line, re.IGNORECASE)
    titled = re.search(r'"title"\s*:', line, re.IGNORECASE)
    return bool(url and titled and WIKIPEDIA_URL.search(url[1].replace("\\/", "/")))


def _agreed(found: str, stated: str | None, place: str) -> str:
    if found == "wikiextractor-json":
        found = "jsonl" if stated == "jsonl" else "wikiextractor"
    if stated in (None, found) or (found, stated) == ("jsonl", "wikiextractor"):
        return stated or found
    raise InputError(f"{place}: looks like {found}, not {stated}. Leave out --format.")


def _likely_format(name: str, first_line: str) -> str:
    found = _first_match(_LIKELY, first_line)
    if found in (None, "chat") and _BABYLM_NAME.fullmatch(plain_name(name)):
        return "babylm"
    return found or BY_EXTENSION.get(extension(name), "text")


def _first_match(patterns: dict[str, re.Pattern[str]], line: str) -> str | None:
    return next((name for name, pattern in patterns.items() if pattern.match(line)), None)
