"""Kinds of file that no reader takes, known by their content, and what to do with each."""

import re
from collections.abc import Iterable

from structgen.corpora.sources import Source, extension
from structgen.errors import InputError

_SAVE = "Save its text as a plain .txt file"
_UNPACK = "Unpack it, and name what it holds"
_EXPORT = "Export it as Parquet, JSON lines or CSV"
IF_PLAIN_TEXT = "If it is plain text, run `structgen corpus` with --format text."

UNSUPPORTED = {
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar", ".zst"), _UNPACK),
    ".arrow": _EXPORT,
    ".ptb": "Bracketed trees are for `structgen structures`",
}

# How a file begins, what that makes it, and the remedy.
_SIGNATURES = [
    (rb"\s*\{\\rtf", "RTF", _SAVE),
    (rb"\s*%PDF-\d", "a PDF", _SAVE),
    (rb"%!PS", "PostScript", _SAVE),
    (
        rb"\xd0\xcf\x11\xe0",
        "a Word or Excel file",
        f"{_SAVE}, or end a spreadsheet's name with .xls",
    ),
    (
        rb"PK\x03\x04.{26}(\[Content_Types]|_rels/|docProps/|word/|xl/|mimetype)",
        "a Word, Excel, OpenDocument or EPUB file",
        f"{_SAVE}, or end a spreadsheet's name with .xlsx or .ods",
    ),
    (rb"PK\x03\x04", "a zip archive", "End its name with .zip"),
    (rb"\x1f\x8b", "compressed with gzip", "Add .gz to its name, or unpack it"),
    (rb"BZh\d1AY&SY", "compressed with bzip2", "Add .bz2 to its name, or unpack it"),
    (rb"\xfd7zXZ", "compressed with xz", "Add .xz to its name, or unpack it"),
    (rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]", "an archive", _UNPACK),
    (rb"ARROW1\0|\xff{4}|SQLite format 3\0", "an Arrow or SQLite table", _EXPORT),
    (rb"\x89PNG|\xff\xd8\xff|RIFF.{4}WAVE|ID3[\2-\4]", "a picture or a sound", "Leave it out"),
    (rb"version https://git-lfs\.", "a Git LFS pointer", "Run `git lfs pull`"),
    (
        rb'\s*\[\s*\{\s*"',
        "not JSON lines, but one list",
        "Write an object a line, with jq -c '.[]'",
    ),
    (
        rb'\s*\[\s*"([^"\\\n]|\\.)*"\s*(,\s*"|\]\s*$)',
        "not JSON lines, but a list of strings",
        "Write them as plain text, with jq -r '.[]'",
    ),
    (rb'\s*\{ *\r?\n\s*"', "not JSON lines", "Write an object a line, with jq -c ."),
]
# Plain text could quote these, so an explicit format overrules them.
_NOTATIONS = [
    (r"(?i:<(!doctype html|html[ >]|body[ >]))|MIME-Version: 1", "a saved page or message", _SAVE),
    (r"<\?xml |<!DOCTYPE ", "XML", _SAVE),
    (r"WARC/\d\.\d$", "a web archive", _SAVE),
    (r"\\(documentclass[\[{]|begin\{document\})", "LaTeX", _SAVE),
    (r"WEBVTT\b|[\d:]+[.,]\d{3} --> \d|\[Script Info\]$", "subtitles with their times", _SAVE),
    (r'File type = "ooTextFile', "a Praat TextGrid", _SAVE),
]
_ANY_NOTATION = re.compile("|".join(f"(?:{pattern})" for pattern, _, _ in _NOTATIONS))
_HTML_ROOTS = frozenset({"html", "head", "body", "meta", "title"})
_TAGGED_LINE = re.compile(
    r"<(?!unk>|s>|br>)([\w:]+)( [^<>]*)?>($|<|.*</\1>$)|<(p|div|h[1-6]|span|a)(>| [\w-]+=)"
)


def refuse_by_signature(source: Source) -> None:
    if remedy := UNSUPPORTED.get(extension(source.name)):
        raise InputError(f"{source.name}: {extension(source.name)} files are not read. {remedy}.")
    for signature, kind, remedy in _SIGNATURES:
        if re.match(signature, source.start, re.DOTALL):
            raise InputError(f"{source.name}:1: is {kind}. {remedy}.")


def refuse_markup(name: str, root: str, *, is_declared: bool) -> None:
    """Refuses a web page or XML, given the name of its first element."""
    if root.lower() in _HTML_ROOTS and (is_declared or root.lower() == "html"):
        raise InputError(f"{name}:1: is HTML. {_SAVE}, or download it again if it should be data.")
    if is_declared:
        raise InputError(
            f"{name}:1: starts with <{root}>, so it is XML other than a MediaWiki dump or a"
            f" TalkBank transcript. {_SAVE}."
        )


def refuse_by_lines(name: str, head: Iterable[tuple[int, str]]) -> None:
    for position, (number, line) in enumerate(head):
        place = f"{name}:{number}"
        if _ANY_NOTATION.match(line):
            for pattern, kind, remedy in _NOTATIONS:
                if re.match(pattern, line):
                    raise InputError(f"{place}: looks like {kind}. {remedy}. {IF_PLAIN_TEXT}")
        if position == 0 and (tag := _TAGGED_LINE.match(line)):
            raise InputError(
                f"{place}: starts with <{tag[1] or tag[4]}>, so it looks like HTML or XML."
                f" {_SAVE}. {IF_PLAIN_TEXT}"
            )
