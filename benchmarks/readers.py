"""Each reader's CPU time and peak memory at two sizes, for `corpora.py --readers`. Needs Linux."""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO
from xml.sax.saxutils import escape

import pyarrow
from pyarrow import parquet

import structgen
from structgen import files
from structgen.cli.output import print_table
from structgen.corpora.corpus import FORMATS
from structgen.corpora.formats import detect
from structgen.corpora.sources import Location, readable

MIN_SHARE_OF_SPEED, MAX_MEMORY_GROWTH = 0.8, 1.25

_TURNS, _SECONDS_IN_TURN = 4, 1
_LINES_IN_DOCUMENT = 20
_UTTERANCES_IN_TRANSCRIPT = 1000
# It uses only the public interface, which any checkout has. VmHWM, unlike getrusage, leaves out
# the memory of the parent.
_READ = """
import collections, pathlib, sys, time
from structgen import open_corpus
path, format, budget = sys.argv[1:]
def seconds():
    start = time.process_time()
    collections.deque(open_corpus([path], format=format).lines(), maxlen=0)
    return time.process_time() - start
times = [seconds()]
while sum(times) < float(budget):
    times.append(seconds())
print(min(times), pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def _groups(lines: Sequence[str], size: int) -> list[Sequence[str]]:
    return [lines[start : start + size] for start in range(0, len(lines), size)]


def _documents(lines: Sequence[str]) -> list[str]:
    return ["\n".join(group) for group in _groups(lines, _LINES_IN_DOCUMENT)]


def _transcripts(lines: Sequence[str]) -> list[Sequence[str]]:
    words = re.findall("[a-z]+", " ".join(lines).lower())
    return _groups([" ".join(group) for group in _groups(words, 6)], _UTTERANCES_IN_TRANSCRIPT)


def _pieces(format: str, lines: Sequence[str]) -> Iterator[str]:
    """`lines` in a format whose files can be joined end to end."""
    if format == "chat":
        for utterances in _transcripts(lines):
            yield "@Begin\n@ID:\teng|a|CHI|2;||||Target_Child|||\n@ID:\teng|a|MOT|||||Mother|||"
            yield from (f"*MOT:\t{utterance} ." for utterance in utterances)
            yield "@End"
        return
    for text in _documents(lines):
        yield {
            "jsonl": json.dumps({"text": text}),
            "mediawiki": f"<page><ns>0</ns><revision><text>{escape(text)}</text></revision></page>",
            "wikiextractor": f'<doc id="1" title="A">\n{text}\n</doc>',
        }.get(format, text)


def _write_joined(stream: IO[str], format: str, content: str, times: int) -> None:
    head, tail = "", ""
    if format == "mediawiki":
        start, end = content.index("<page>"), content.rindex("</page>") + len("</page>")
        head, content, tail = content[:start] or "<mediawiki>", content[start:end], "</mediawiki>"
    stream.writelines([head, *[content + "\n"] * times, tail])


def _write_source(path: Path, format: str, lines: Sequence[str], sample: str, times: int) -> None:
    """A file that grows with `times`, or a folder where a file is a transcript."""
    if format == "parquet":
        # Arrow holds a row group's page, so the smaller file too must fill a group.
        table = pyarrow.table({"text": _documents(lines) * 10 * times})
        parquet.write_table(table, path, row_group_size=1000, use_dictionary=False)
    elif format == "talkbank-xml":
        path.mkdir()
        child = '<participant id="CHI" role="Target_Child" age="P2Y"/>'
        for number, utterances in enumerate(_transcripts(lines) * times):
            tiers = (f"<u who='MOT'><w>{u.replace(' ', '</w><w>')}</w></u>\n" for u in utterances)
            (path / f"{number}.xml").write_text(f"<CHAT>{child}\n{''.join(tiers)}</CHAT>")
    else:
        with path.open("w", encoding="utf-8", newline="") as stream:
            if format == "csv":
                csv.writer(stream).writerows([("id", "text"), *enumerate([*lines] * times)])
            elif format == "childes-db":
                stream.write("gloss,type,speaker_role,target_child_age,transcript_id\n")
                for number, utterances in enumerate(_transcripts(lines) * times):
                    stream.writelines(f"{u},declarative,Mother,700,{number}\n" for u in utterances)
            else:
                content = sample or "\n".join(_pieces(format, lines))
                copies = max(1, round(sum(map(len, lines)) / len(content)))
                _write_joined(stream, format, content, copies * times)


def _samples(paths: Sequence[str]) -> dict[str, str]:
    text_by_format: dict[str, str] = {}
    for source in readable(Location(files.absolute(path)) for path in paths):
        format = str(detect(source, None))
        text_by_format[format] = text_by_format.get(format, "") + "".join(
            f"{line}\n" for _, line in source.lines()
        )
    return text_by_format


def _measure(checkout: str, path: Path, format: str, budget: float) -> tuple[float, int] | None:
    """The fastest trial's CPU-seconds and peak megabytes, or None for an unknown format."""
    done = subprocess.run(
        [sys.executable, "-c", _READ, path, format, str(budget)],
        cwd=path.parent,
        env=os.environ | {"PYTHONPATH": os.path.abspath(checkout)},
        capture_output=True,
        text=True,
        check=False,
    )
    if "Unknown format" in done.stderr:
        return None
    if done.returncode:
        sys.exit(done.stderr)
    seconds, kibibytes = done.stdout.split()
    return float(seconds), round(int(kibibytes) * 1024 / 1e6)


def compare(lines: Sequence[str], sample_paths: Sequence[str], against: str | None) -> None:
    """Prints a row for each format, and fails if one is too slow or its memory grows."""
    ours, samples = str(Path(structgen.__file__).parents[1]), _samples(sample_paths)
    rows, missed = [], []
    for format in FORMATS:
        with tempfile.TemporaryDirectory() as scratch:
            small, large = Path(scratch, "small"), Path(scratch, "large")
            for path, times in ((small, 1), (large, 10)):
                _write_source(path, format, lines, samples.get(format, ""), times)
            # Taking turns, so that a busy spell of the machine slows both alike.
            checkouts = [ours, against] if against else [ours]
            turns = [_measure(c, small, format, _SECONDS_IN_TURN) for c in checkouts * _TURNS]
            [(large_seconds, large_peak)] = filter(None, [_measure(ours, large, format, 0)])
        seconds, peak = min(filter(None, turns[:: len(checkouts)]))
        their_turns = filter(None, turns[1::2]) if against else ()
        their_seconds = min((taken for taken, _ in their_turns), default=None)
        speed = None if their_seconds is None else their_seconds / seconds
        rows.append((format, seconds, large_seconds, peak, large_peak, their_seconds, speed))
        if large_peak > MAX_MEMORY_GROWTH * peak or (speed and speed < MIN_SHARE_OF_SPEED):
            missed.append(format)
    print_table(("format", "CPU s", "at x10", "peak MB", "at x10", "other CPU s", "speed"), rows)
    if missed:
        sys.exit(
            f"{', '.join(missed)}: under {MIN_SHARE_OF_SPEED:.0%} of the other's speed, or over"
            f" {MAX_MEMORY_GROWTH} times the memory at ten times the size."
        )
