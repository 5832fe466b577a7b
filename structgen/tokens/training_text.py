"""What a vocabulary is trained on, in bounded memory whatever the size of the corpus."""

import collections
import heapq
import itertools
import random
import re
import unicodedata
from collections.abc import Iterable, Iterator

from structgen.tokens.cache import in_blocks

MAX_WORD_TYPES = 1_000_000
# Either trainer's memory grows with the bytes of the distinct words. In text that is written
# without spaces, that is nearly all of it.
MAX_TYPE_BYTES = 16_000_000
# SentencePiece writes each word out as often as it was counted, then takes 13 bytes for each byte.
MAX_COUNTED_BYTES = 256_000_000
MAX_SAMPLE_CHARACTERS = 64_000_000
MAX_SAMPLE_LINES = 8_000_000

_LINES_AT_ONCE = 1000
_CHARACTERS_AT_ONCE = 16_000_000
# Text written without spaces is counted in slices. No piece is nearly as long.
_WORD = re.compile(r"\S{1,64}")


def count_words(
    lines: Iterable[str], max_types: int = MAX_WORD_TYPES, max_bytes: int = MAX_TYPE_BYTES
) -> tuple[dict[str, int], set[str]]:
    """The counts of the commonest words, and every character of `lines`."""
    counts: collections.Counter[str] = collections.Counter()
    characters: set[str] = set()
    for block in _blocks(lines):
        counts.update(_WORD.findall(block))
        if len(counts) > 2 * max_types:
            characters |= _characters(counts)
            counts = collections.Counter(dict(counts.most_common(max_types)))
    commonest = counts.most_common(max_types)
    totals = itertools.accumulate(len(word.encode()) for word, _ in commonest)
    kept = dict(itertools.compress(commonest, (total <= max_bytes for total in totals)))
    return kept, characters | _characters(counts)


def scaled_down(counts: dict[str, int], max_bytes: int = MAX_COUNTED_BYTES) -> dict[str, int]:
    """The counts of a text of at most about `max_bytes` with the same words, in like shares."""
    total = sum((len(word.encode()) + 1) * count for word, count in counts.items())
    if total <= max_bytes:
        return counts
    return {word: max(1, round(count * max_bytes / total)) for word, count in counts.items()}


def _blocks(lines: Iterable[str]) -> Iterator[str]:
    remaining = iter(lines)
    while block := next(
        in_blocks(itertools.islice(remaining, _LINES_AT_ONCE), _CHARACTERS_AT_ONCE), []
    ):
        yield " ".join(block)


def _characters(words: Iterable[str]) -> set[str]:
    text = " ".join(words)
    # A letter and its accent, stored apart, are one character after normalization.
    return set(text) | set(unicodedata.normalize("NFKC", text))


def sample_lines(
    lines: Iterable[str],
    max_characters: int = MAX_SAMPLE_CHARACTERS,
    max_bytes: int = MAX_TYPE_BYTES,
) -> Iterator[str]:
    """All lines, or a uniform sample, up to the line at which its distinct words reach a size."""
    types: set[str] = set()
    for line in _sample(lines, max_characters):
        yield line
        new = set(line.split()) - types
        types |= new
        max_bytes -= len("".join(new).encode())
        if max_bytes <= 0:
            return


def _sample(lines: Iterable[str], max_characters: int) -> list[str]:
    """The lines with the largest random keys that fit the limits, in the order of their keys."""
    draw = random.Random(0).random
    kept: list[tuple[float, str]] = []
    kept_characters, threshold = 0, -1.0
    for line in lines:
        if (key := draw()) > threshold:
            heapq.heappush(kept, (key, line))
            kept_characters += len(line)
            while len(kept) > MAX_SAMPLE_LINES or (
                kept_characters > max_characters and len(kept) > 1
            ):
                threshold, dropped = heapq.heappop(kept)
                kept_characters -= len(dropped)
    return [line for _, line in sorted(kept, reverse=True)]
