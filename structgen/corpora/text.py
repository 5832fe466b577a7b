"""Plain text, and the lightly marked text of the BabyLM challenge."""

import re
from collections.abc import Iterator

from structgen.corpora import notation
from structgen.corpora.sources import Skips, Source, plain_name
from structgen.corpora.transcripts import count_losses

# The second kind opens each book of the Children's Book Test, which was a part in 2023.
_DOCUMENT_MARKER = re.compile(r"= = = (.*) = = =|_BOOK_TITLE_ ?: (.*)")
_SWITCHBOARD_SPEAKER = re.compile(r"[AB]:(?:\t|$)")
_CHAT_SPEAKER = re.compile(r"\*(?:[A-Z0-9]{2,7}:(?:\s|$)|[\w'+-]+:\t)")
_CHAT_COMMENT = re.compile(r"(?:%\w+:(?:\s|$)|\]?\[(?=.*\][.?!]?$))(.*)")


def read_text(source: Source, skips: Skips) -> Iterator[str]:
    for _, raw in source.lines():
        # Files joined end to end carry their byte-order marks into the middle.
        if line := raw.lstrip("\ufeff").strip():
            yield line


def read_babylm(source: Source, skips: Skips) -> Iterator[str]:
    """Every speaker's words, in their own case and punctuation, without labels and notation."""
    # The splits are cut anywhere, so a file can begin in the middle of a transcript.
    in_chat = "childes" in plain_name(source.name)
    for number, raw in source.lines():
        line = raw.lstrip("\ufeff").strip()
        if label := _CHAT_SPEAKER.match(line):
            in_chat = True
            speech = notation.spoken(line[label.end() :])
            if speech.fault or speech.asides:
                count_losses(speech, speech.fault, f"{source.name}:{number}", skips)
            if not speech.fault:
                yield speech.text
        elif marker := _DOCUMENT_MARKER.fullmatch(line):
            in_chat = line.endswith(".cha = = =")
            skips.add("document marker", f"{source.name}:{number}", marker[1] or marker[2] or "")
        elif in_chat and (comment := _CHAT_COMMENT.match(line)):
            skips.add(notation.COMMENT, f"{source.name}:{number}", comment[1].removesuffix("]"))
        elif label := _SWITCHBOARD_SPEAKER.match(line):
            yield from filter(None, [line[label.end() :].strip()])
        elif line:
            yield line
