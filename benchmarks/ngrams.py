"""CPU time and peak memory of `structgen pretrain ngram-5`, as a corpus grows.

    python benchmarks/ngrams.py TEXT [--words 2.5M 5M 10M]

Each size is a sample of TEXT, and is run twice, each time as its own process: with an empty cache,
when it also trains a vocabulary and tokenizes, and then with those cached, when it only counts.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from structgen import files
from structgen.cli.output import print_table
from structgen.counts import parse_count
from structgen.edits import write_corpus


class Cost(NamedTuple):
    cpu_seconds: float
    peak_gigabytes: float


def pretrain(model: str, corpus: Path, out: Path) -> Cost:
    command = [sys.executable, "-m", "structgen", "pretrain", model, "--corpus", corpus]
    environment = os.environ | {"STRUCTGEN_CACHE": os.fspath(out.parent / "cache")}
    with subprocess.Popen([*command, "--out", out], env=environment, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{model} failed on {corpus}.")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("--words", nargs="+", default=["2.5M", "5M", "10M"])
    parser.add_argument("--model", default="ngram-5")
    arguments, rows = parser.parse_args(), []
    for words in map(parse_count, arguments.words):
        with files.scratch_folder() as scratch:
            corpus = Path(scratch, "corpus.txt")
            write_corpus([arguments.text], corpus, words=words)
            cold, warm = (pretrain(arguments.model, corpus, Path(scratch, run)) for run in "ab")
        rows.append([words, *cold, *warm])
    print_table(("words", "CPU seconds", "GB", "cached: CPU seconds", "GB"), rows)


if __name__ == "__main__":
    main()
