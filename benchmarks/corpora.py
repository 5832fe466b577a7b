"""Time and peak memory of reading, sampling, caching and vocabulary training, as a corpus grows.

    python benchmarks/corpora.py TEXT [--vocabulary-words 1B]
    python benchmarks/corpora.py TEXT --readers [SAMPLE ...] [--against CHECKOUT]

TEXT is any corpus. It is repeated to the sizes needed, and in each repetition some lines are
enciphered anew, so that word types keep growing as they do in real text. Each row is its own
process, and is timed after its imports. --readers measures each format's reader instead.
"""

import argparse
import collections
import itertools
import multiprocessing
import os
import random
import resource
import string
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from structgen import files
from structgen.cli.output import print_table
from structgen.corpora import open_corpus
from structgen.counts import parse_count
from structgen.edits import write_corpus
from structgen.tokens import cache
from structgen.tokens.unigram import UnigramVocabulary, train_unigram

SMALL, LARGE = 10_000_000, 100_000_000
MAX_GROWTH, MAX_BYTES, MIN_SHARE_OF_ENCODER = 12, 2e9, 0.5
MAX_VOCABULARY_BYTES = 8e9


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def repeated(text: str, words: int) -> Iterator[str]:
    lines = list(open_corpus([text]).lines())
    lengths = [len(line.split()) for line in lines]
    for repetition in itertools.count():
        letters = "".join(random.Random(repetition).sample(string.ascii_lowercase, 26))
        cipher = str.maketrans(string.ascii_lowercase, letters)
        for number, (line, length) in enumerate(zip(lines, lengths, strict=True)):
            yield line.translate(cipher) if number % 16 == repetition % 16 else line
            if (words := words - length) <= 0:
                return


def write_source(text: str, words: int, path: Path) -> None:
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(f"{line}\n" for line in repeated(text, words))


def sample(source: Path, words: int, out: Path) -> None:
    write_corpus([source], out, words=words)


def train(text: str, words: int, out: Path) -> None:
    out.write_bytes(train_unigram(repeated(text, words), 8192).stored)


def fill_cache(corpus: Path, model: Path) -> None:
    vocabulary = UnigramVocabulary(model.read_bytes())
    cache.cached_tokens(open_corpus([corpus]), vocabulary, end_lines=True)


def encode_alone(corpus: Path, model: Path) -> float:
    """The seconds inside SentencePiece's batch encoder, on lines that are in memory already."""
    encode = UnigramVocabulary(model.read_bytes()).processor.encode
    lines = [line for _, line in files.read_lines(corpus)]
    batches = (lines[start : start + 10_000] for start in range(0, len(lines), 10_000))
    start = time.perf_counter()
    collections.deque(map(encode, batches), maxlen=0)
    return time.perf_counter() - start


def _timed(work: Callable[..., float | None], *arguments: object) -> Cost:
    start = time.perf_counter()
    seconds = work(*arguments) or time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024))


def measure(work: Callable[..., float | None], *arguments: object) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_timed, work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text")
    parser.add_argument("--vocabulary-words", type=parse_count, default="1B")
    parser.add_argument(
        "--readers",
        nargs="*",
        metavar="SAMPLE",
        help="Real CHAT, BabyLM or Wikipedia files, to repeat in place of ones made from TEXT.",
    )
    parser.add_argument("--reader-words", type=parse_count, default="300k")
    parser.add_argument("--against", metavar="CHECKOUT", help="Other readers to compare with.")
    arguments, rows = parser.parse_args(), {}
    if arguments.readers is not None:
        import readers  # Its libraries would add to every other row's memory.

        text = list(repeated(arguments.text, arguments.reader_words))
        readers.compare(text, arguments.readers, arguments.against)
        return
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STRUCTGEN_CACHE"] = scratch
        source, corpus, model = (Path(scratch, name) for name in ("all.txt", "part.txt", "model"))
        size = arguments.vocabulary_words
        rows["vocabulary", size] = measure(train, arguments.text, size, model)
        for words in (SMALL, LARGE):
            measure(write_source, arguments.text, words * 11 // 10, source)
            rows["sampling", words] = measure(sample, source, words, corpus)
            rows["caching", words] = measure(fill_cache, corpus, model)
            if words == SMALL:
                rows["SentencePiece alone", words] = measure(encode_alone, corpus, model)
            corpus.unlink()
    print_table(
        ("work", "words", "seconds", "peak MB"),
        [(*key, seconds, round(peak / 1e6)) for key, (seconds, peak) in rows.items()],
    )
    growth = {
        work: rows[work, LARGE].seconds / rows[work, SMALL].seconds
        for work in ("sampling", "caching")
    }
    share = rows["SentencePiece alone", SMALL].seconds / rows["caching", SMALL].seconds
    print("\nTime from 10M to 100M words: " + ", ".join(f"{w} x{g:.1f}" for w, g in growth.items()))
    print(f"Caching runs at {share:.2f} of the speed of SentencePiece alone.")
    if rows.pop(("vocabulary", size)).peak_bytes >= MAX_VOCABULARY_BYTES:
        sys.exit("A target is missed: a vocabulary in under 8 GB.")
    peak = max(peak for _, peak in rows.values())
    if max(growth.values()) > MAX_GROWTH or peak >= MAX_BYTES or share < MIN_SHARE_OF_ENCODER:
        sys.exit("A target is missed: growth of at most 12, under 2 GB, half the encoder's speed.")


if __name__ == "__main__":
    main()
