"""Plain text, and the lightly marked text of the BabyLM challenge."""

import re
from collections.abc import Iterator

from structgen.corpora.sources import Skips, Source
from structgen.corpora.transcripts import BRACKETED_CODE, UNINTELLIGIBLE

_DOCUMENT_MARKER = re.compile(r"= = = .* = = =")
_SWITCHBOARD_SPEAKER = re.compile(r"[AB]:(?:\t|$)")
_CHAT_SPEAKER = re.compile(r"\*[A-Z0-9]{2,7}:(?:\s|$)")
_CHAT_ANNOTATION = re.compile(r"%[a-z]+:\s|\[.*\]$")


def read_text(source: Source, skips: Skips) -> Iterator[str]:
    for _, raw in source.lines():
        # Files joined end to end carry their byte-order marks into the middle.
        if line := raw.lstrip("\ufeff").strip():
            yield line


def read_babylm(source: Source, skips: Skips) -> Iterator[str]:
    """Every speaker's words, in their own case and punctuation, without labels and markers."""
    in_chat = False
    for number, raw in source.lines():
        line, place = raw.lstrip("\ufeff").strip(), f"{source.name}:{number}"
        if _DOCUMENT_MARKER.fullmatch(line):
            in_chat = line.endswith(".cha = = =")
            skips.add("document marker", place)
        elif label := _CHAT_SPEAKER.match(line):
            in_chat = True
            yield from _chat_words(line[label.end() :], place, skips)
        elif in_chat and _CHAT_ANNOTATION.match(line):
            skips.add("transcriber's comment", place)
        elif label := _SWITCHBOARD_SPEAKER.match(line):
            yield from filter(None, [line[label.end() :].strip()])
        elif line:
            yield line


def _chat_words(utterance: str, place: str, skips: Skips) -> Iterator[str]:
    text = " ".join(BRACKETED_CODE.sub("", utterance).split())
    if UNINTELLIGIBLE.search(text):
        skips.add("unintelligible or untranscribed utterance", place)
    elif not any(map(str.isalpha, text)):
        skips.add("utterance without words", place)
    else:
        yield text
