"""Speed and peak memory of each edit on parsed text, at one size and at ten times that.

    python benchmarks/edits.py TEXT [--words 500k]

TEXT is any corpus, which is repeated if it is too small. It is parsed first, unless the cache has
its trees. Each row is all of `write_corpus` in a new process: reading, finding the trees, editing,
counting and writing. Time is CPU time, after the imports.
"""

import argparse
import collections
import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from structgen.cli.output import print_table
from structgen.corpora import open_corpus
from structgen.corpora.batches import read_batches
from structgen.counts import parse_count
from structgen.edits import write_corpus
from structgen.tokens.cache import writable_shelf
from structgen.trees import Sentence

LEAST_SPEED, MOST_GROWTH = 500_000, 1.25


class Cost(NamedTuple):
    words_a_second: int
    peak_megabytes: int


def without_questions(sentence: Sentence) -> list[Sentence]:
    return [] if sentence.text.endswith("?") else [sentence]


EDITS = (
    "drop subject-pp",
    "drop subject-pp share=0.5",
    "keep passive",
    "drop-random words=10k",
    "keep-random words=10k",
    "add subject-rc-question count=1000",
    "rare-words types=2000",
    "match-length model.txt",
    "shuffle",
    "shuffle window=3",
    "shuffle fixed",
    "even-odd",
    "reverse",
    "lower-case",
    without_questions,
)


def write_source(text: str, words: int, path: Path) -> None:
    passes = (open_corpus([text]).lines() for _ in itertools.count())
    with path.open("w", encoding="utf-8") as stream:
        for line in itertools.chain.from_iterable(passes):
            stream.write(f"{line}\n")
            if (words := words - len(line.split())) <= 0:
                return


def parse(path: Path) -> None:
    collections.deque(read_batches(open_corpus([path]), trees=True), maxlen=0)


def edit(source: Path, number: int) -> Cost:
    os.chdir(source.parent)
    start = time.process_time()
    statistics = write_corpus([source], f"{number}-{source.name}", edits=EDITS[number])
    speed = statistics.words_read / (time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(int(round(speed, -4)), round(peak / (1e6 if sys.platform == "darwin" else 1e3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text")
    parser.add_argument("--words", type=parse_count, default="500k", help="The smaller size.")
    arguments, trees = parser.parse_args(), writable_shelf("trees")
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes,
    ):
        # The trees are kept, and no edited text is found again.
        os.environ["STRUCTGEN_CACHE"] = scratch
        Path(scratch, trees.name).symlink_to(trees)
        small, large, model = (Path(scratch, f"{name}.txt") for name in ("small", "large", "model"))
        for path, factor in ((model, 0.1), (small, 1), (large, 10)):
            write_source(arguments.text, round(factor * arguments.words), path)
        processes.submit(parse, large).result()
        costs = {
            getattr(each, "__name__", each): [
                processes.submit(edit, source, number).result() for source in (small, large)
            ]
            for number, each in enumerate(EDITS)
        }
    print_table(
        ("edit", "words a second", "peak MB", "words a second, at ten times", "peak MB"),
        [(name, *first, *second) for name, (first, second) in costs.items()],
    )
    if missed := [
        name
        for name, (first, second) in costs.items()
        if second.words_a_second < LEAST_SPEED
        or second.peak_megabytes > MOST_GROWTH * first.peak_megabytes
    ]:
        sys.exit(
            f"Under {LEAST_SPEED:,} words a second, or not flat in memory: {'; '.join(missed)}"
        )


if __name__ == "__main__":
    main()
