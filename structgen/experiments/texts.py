"""The stages that write an experiment's text."""

import random

from structgen import files
from structgen.corpora import write_corpus


def write_sample(
    *, out: files.PathLike, source: str, format: str | None, words: int | None
) -> None:
    write_corpus([source], out, format=format, words=words)


def write_shuffled(*, out: files.PathLike, corpus: str) -> None:
    """The same lines, each with its words in a random order."""
    rng = random.Random("shuffled words")
    with files.writing(out) as stream:
        for _, line in files.read_lines(corpus):
            # Python keeps the stream of `random` across versions, but not that of `shuffle`.
            words = sorted(line.split(), key=lambda _: rng.random())
            stream.write(f"{' '.join(words)}\n".encode())
