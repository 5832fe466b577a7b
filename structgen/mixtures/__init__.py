"""What a model is pre-trained on: corpora and the rates at which they mix, by path or by name.

The built-in names are the data conditions of Mueller and Linzen (2023).
"""

import dataclasses
import logging
import math
import os
import re
from collections.abc import Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.corpora import Corpus, open_corpus
from structgen.counts import parse_count
from structgen.errors import InputError, unknown
from structgen.mixtures import prepared
from structgen.mixtures.parts import Mixture, Part, open_part
from structgen.tasks import BUILT_IN
from structgen.tokens import cache

logger = logging.getLogger(__name__)

_COUNT = "count.json"  # A bare number that is cut short would pass for a smaller one.

VOCABULARY_SIZES = (8192, 32768)


@dataclasses.dataclass(frozen=True)
class Genre:
    name: str
    origin: str
    sources: str  # As `structgen corpus` takes the download.

    def paths(self) -> list[epath.Path]:
        name = re.compile(rf"{self.name}(\.txt)?(\.(gz|bz2|xz|zip))?", re.IGNORECASE)
        return [path for path in files.contents(data_folder()) if name.fullmatch(path.name)]

    def remedy(self) -> str:
        out = data_folder() / f"{self.name}.txt"
        return f"Get {self.origin}, then run `structgen corpus {self.sources} --out {out}`."

    def path(self) -> epath.Path:
        paths = self.paths()
        if not paths:
            raise InputError(
                f"{data_folder()}: has no {self.name}.txt, plain or compressed, and no {self.name}"
                f" folder. {self.remedy()} If it is elsewhere, set STRUCTGEN_DATA."
            )
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} both name one corpus. Move one away.")
        return paths[0]


def _dump(name: str, wiki: str) -> Genre:
    origin = f"pages-articles from dumps.wikimedia.org/{wiki}"
    return Genre(name, origin, f"{wiki}-*-pages-articles.xml.bz2")


CHILDES = Genre("childes", "the North American English zips from childes.talkbank.org", "Eng-NA/")
WIKIPEDIA = _dump("wikipedia", "enwiki")
SIMPLE_WIKIPEDIA = _dump("simple_wikipedia", "simplewiki")
C4 = Genre(
    "c4", "shards from the en folder of huggingface.co/datasets/allenai/c4", "c4-train.*.json.gz"
)
GENRES = (CHILDES, WIKIPEDIA, SIMPLE_WIKIPEDIA, C4)


@dataclasses.dataclass(frozen=True)
class Sample:
    genre: Genre
    size: str

    @property
    def name(self) -> str:
        return f"{self.genre.name}_{self.size}"

    @property
    def words(self) -> int | None:
        """None for the whole corpus, which is what the paper means by 5M words of CHILDES."""
        return None if self == _ALL_OF_CHILDES else parse_count(self.size)

    def open(self) -> Part:
        corpus = open_corpus([self.genre.path()], words=self.words)
        # A sample's size is in its name. A whole corpus's is whatever the user's copy holds.
        whole = "" if self.words else f" (whole: {count_words(corpus, self.name):,} words)"
        return Part(self.name + whole, corpus)


@dataclasses.dataclass(frozen=True)
class Condition:
    """Samples that are concatenated, and the size of the vocabulary that is trained on them."""

    samples: Sequence[Sample]
    vocabulary_size: int

    def parts(self) -> list[Part]:
        return [sample.open() for sample in self.samples]


def count_words(corpus: Corpus, name: str, enough: int | None = None) -> int:
    """Reads no further than `enough` words, and only the first time."""

    def count(folder: epath.Path) -> None:
        logger.info(f"Counting the words of {name}")
        words = 0
        for line in corpus.lines():
            words += len(line.split())
            if enough and words >= enough:
                break
        files.write_record(folder / _COUNT, {"words": words}, 1)

    key = [corpus.fingerprint(), enough, _COUNT]
    return cache.local_entry(
        "counts", key, count, lambda f: files.read_record(f / _COUNT, 1)["words"]
    )


def data_folder() -> epath.Path:
    return epath.Path(os.environ.get("STRUCTGEN_DATA") or "data").expanduser()


_ALL_OF_CHILDES = Sample(CHILDES, "5m")
_SIZES = {
    CHILDES: ("1m", "5m"),
    WIKIPEDIA: ("1m", "10m", "100m", "1b"),
    SIMPLE_WIKIPEDIA: ("1m", "10m", "100m"),
    C4: ("1m", "10m", "100m", "1b"),
}
_SAMPLES = [Sample(genre, size) for genre, sizes in _SIZES.items() for size in sizes]
_CORPORA = {sample.name: [sample] for sample in _SAMPLES} | {
    f"{genre.name}_100m_childes": [Sample(genre, "100m"), _ALL_OF_CHILDES]
    for genre in (WIKIPEDIA, C4)
}
CONDITIONS = {
    f"{name}_v{size}": Condition(samples, size)
    for name, samples in _CORPORA.items()
    for size in VOCABULARY_SIZES
}


def open_mixture(
    corpus: files.Paths, task: str | None, rates: Sequence[float] | None = None
) -> Mixture:
    """The corpora at some paths, or those of a registered task."""
    paths = files.as_paths(corpus)
    if bool(paths) == (task is not None):
        raise InputError("Give either --corpus PATH or --task NAME.")
    if task is not None:
        if rates is not None:
            raise InputError("A task has its own rates. Use --rates with --corpus.")
        return open_registered(task)
    if rates is None:
        return Mixture([open_part(path) for path in paths])
    if len(rates) != len(paths) or not all(0 < rate < math.inf for rate in rates):
        raise InputError(f"--rates needs one positive number for each of the {len(paths)} corpora.")
    return Mixture([open_part(path, rate) for path, rate in zip(paths, rates, strict=True)])


def open_registered(name: str) -> Mixture:
    """A data condition of the paper, `module:task`, or `tfds:dataset`."""
    if ":" in name:
        return prepared.open_prepared(name)
    if name in BUILT_IN:
        raise InputError(f"{name} is a transformation. Use `structgen finetune --task {name}`.")
    if (condition := CONDITIONS.get(name.lower())) is None:
        error = unknown("task", name, CONDITIONS)
        raise InputError(f"{error} For a seqio task of your own, write MODULE:{name}.")
    return Mixture(condition.parts(), condition.vocabulary_size)


def list_tasks() -> dict[str, Any]:
    """The built-in tasks, and which of their corpora are there. No data is read."""
    present = {genre: [str(path) for path in genre.paths()] for genre in GENRES}
    conditions = [
        {
            "name": name,
            "kind": "pretrain",
            "corpora": [{"name": s.genre.name, "words": s.words} for s in condition.samples],
            "vocab_size": condition.vocabulary_size,
            "available": all(len(present[s.genre]) == 1 for s in condition.samples),
        }
        for name, condition in CONDITIONS.items()
    ]
    generated: list[dict[str, Any]] = [
        {"name": name, "kind": "finetune", "corpora": [], "vocab_size": None, "available": True}
        for name in BUILT_IN
    ]
    return {
        "tasks": conditions + generated,
        "corpora": {
            genre.name: {"paths": paths, "remedy": None if paths else genre.remedy()}
            for genre, paths in present.items()
        },
    }
