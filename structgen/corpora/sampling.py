"""Nested samples by word count, in one pass over the source and in bounded memory.

A seed puts the lines in one random order, and every sample is a beginning of that order. Lines
that may be needed wait in a temporary SQLite table, which sorts them on disk.
"""

import contextlib
import itertools
import logging
import os
import random
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from structgen.errors import InputError

logger = logging.getLogger(__name__)

TOLERANCE = 0.005

_MAX_WAITING_WORDS = 1_000_000
_LINES_BETWEEN_REPORTS = 10_000_000
_KEY_BINS = 2**16
_ROUND_SIZES = (1000, 1500, 2000, 2500, 3000, 4000, 5000, 6000, 7000, 8000, 9000)

# A line's random key and its number of words.
_KeyAndLength = tuple[float, int]
# Takes a line's number, and its text or the rest of it.
_LeaveOut = Callable[[int, str], None]


class _SampledLines(NamedTuple):
    """The lines with keys up to `last_key`, whole unless `shortened` gives their words."""

    last_key: float
    shortened: dict[float, int]

    def kept(self, key: float, text: str) -> str:
        if key > self.last_key:
            return ""
        return _first_words(text, self.shortened[key]) if key in self.shortened else text


def sample(
    lines: Iterable[str], words: int, seed: int, leave_out: _LeaveOut | None = None
) -> Iterator[str]:
    """About `words` words of `lines`, in their order, and part of any larger such sample."""
    return (text for _, text in numbered_sample(lines, words, seed, leave_out))


def numbered_sample(
    lines: Iterable[str],
    words: int,
    seed: int,
    leave_out: _LeaveOut | None = None,
    *,
    may_cut: bool = True,
) -> Iterator[tuple[int, str]]:
    """The lines of `sample`, each after its number among `lines`, from 1."""
    # An empty name gives a database that is deleted even if the process is killed.
    with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as spool:
        try:
            spool.execute("CREATE TABLE lines (number INTEGER PRIMARY KEY, key, words, text)")
            candidates = _candidates(lines, words, seed, leave_out)
            spool.executemany("INSERT INTO lines VALUES (?, ?, ?, ?)", candidates)
            by_key = spool.execute("SELECT key, words FROM lines ORDER BY key")
            choice = _choose(by_key, words, may_cut)
            in_order = "SELECT number, key, text FROM lines WHERE key <= ? ORDER BY number"
            for number, key, text in spool.execute(in_order, [1 if leave_out else choice.last_key]):
                kept = choice.kept(key, text)
                if kept:
                    yield number, kept
                if leave_out and kept != text:
                    leave_out(number, text.removeprefix(kept))
        except sqlite3.OperationalError as error:
            raise OSError(
                f"{_spool_folder()}: the sample could not be written there ({error}). Make room, or"
                " set TMPDIR to a disk that has some, and repeat the command."
            ) from None


def _spool_folder() -> str:
    """Where SQLite puts a database that has no name."""
    return os.environ.get("SQLITE_TMPDIR") or os.environ.get("TMPDIR") or "/var/tmp"


def _candidates(
    lines: Iterable[str], words: int, seed: int, leave_out: _LeaveOut | None = None
) -> Iterator[tuple[int, float, int, str]]:
    """Keys each line, and drops it if lines with lower keys already hold all that may be needed."""
    next_key = random.Random(seed).random  # The one stream that Python keeps across versions.
    words_in_bin = [0] * _KEY_BINS
    top, total = _KEY_BINS - 1, 0
    for number, line in enumerate(lines, start=1):
        if number % _LINES_BETWEEN_REPORTS == 0:
            logger.info("%s lines read", f"{number:,}")
        key = next_key()
        if (key_bin := int(key * _KEY_BINS)) > top:
            if leave_out:
                leave_out(number, line)
            continue
        length = len(line.split())
        words_in_bin[key_bin] += length
        total += length
        while total - words_in_bin[top] >= words + _MAX_WAITING_WORDS:
            total -= words_in_bin[top]
            top -= 1
        yield number, key, length, line
    if total < words:
        raise InputError(
            f"The sources hold {total:,} words, fewer than the {words:,} "
            "asked for. Ask for fewer, or add sources."
        )


def _choose(by_key: Iterator[_KeyAndLength], words: int, may_cut: bool) -> _SampledLines:
    """Ends the sample at the nearest end of a line, or inside a line if no end is near enough."""
    waiting: dict[float, int] = {}
    total, last_key = 0, 0.0
    for key, length in _order(by_key, waiting):
        last_key = max(last_key, key)
        if total + length >= words:
            break
        total += length
    short, over = words - total, total + length - words
    if min(short, over) <= TOLERANCE * words or not may_cut:
        kept = length if over <= short or not total else 0
    else:
        kept = short
        logger.warning(
            "No run of whole lines comes within %.1f%% of %s words, so one line was cut short",
            100 * TOLERANCE,
            f"{words:,}",
        )
    return _SampledLines(last_key, dict.fromkeys(waiting, 0) | {key: kept})


def _order(by_key: Iterator[_KeyAndLength], waiting: dict[float, int]) -> Iterator[_KeyAndLength]:
    """Lines by key, except that one which would overshoot a round size is `waiting` until then.

    So round samples are made of whole lines, even long ones. The order does not depend on the size
    asked for, which is what nests the samples.
    """
    total = waiting_words = 0
    for size in (size * 10**power for power in itertools.count() for size in _ROUND_SIZES):
        if total >= (1 - TOLERANCE) * size:
            continue
        for key, length in itertools.chain(sorted(waiting.items()), by_key):
            waiting_words -= waiting.pop(key, 0)
            overshoots = total + length > (1 + TOLERANCE) * size
            if overshoots and waiting_words + length < _MAX_WAITING_WORDS:
                waiting[key] = length
                waiting_words += length
                continue
            yield key, length
            total += length
            if total >= (1 - TOLERANCE) * size:
                break


def _first_words(text: str, count: int) -> str:
    words = itertools.islice(re.finditer(r"\S+", text), count)
    return text[: max((word.end() for word in words), default=0)]
