"""The data that an experiment is given: found, checked and fingerprinted before anything runs."""

import functools
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from etils import epath

from structgen import files
from structgen.corpora import Corpus, open_corpus, open_held_out
from structgen.corpora.formats import FORMATS
from structgen.errors import InputError, unknown
from structgen.eval import glue, suite_files
from structgen.eval.pair_suites import PAIR_SUITES
from structgen.eval.plan import select
from structgen.experiments.plan import Given
from structgen.interop import names
from structgen.stages.conditions import GENRES, data_folder
from structgen.structures.treebank import find_files
from structgen.tokens import cache
from structgen.transformations import survey_splits

logger = logging.getLogger(__name__)

_ORIGINS = {genre.name.replace("_", "-"): genre.origin for genre in GENRES} | {
    "babylm": "train_100M from babylm.github.io",
    "babylm-dev": "dev from babylm.github.io",
    "constituency": "a treebank of bracketed trees",
    "dependency": "a treebank in CoNLL-U",
}
_EXTENSIONS = r"(\.(txt|conllu|ptb))?(\.(gz|bz2|xz|zip))?"


class Inputs:
    """Data that is absent or unfit becomes a `Given` that says why, so that all can be listed."""

    def __init__(self, corpora: Mapping[str, str], *, use_network: bool) -> None:
        self.corpora, self._use_network = corpora, use_network
        self.asked_for: set[str] = set()
        self.are_full_size = True
        self._checked: dict[tuple[object, ...], Given] = {}

    def named(self, name: str) -> str | None:
        """The path that --corpus gave for `name`."""
        self.asked_for.add(name)
        return next((p for given, p in self.corpora.items() if _same(given, name)), None)

    def refuse_unused(self) -> None:
        for given in self.corpora:
            if not self.asked_for:
                raise InputError(f"This experiment reads no corpus. Drop --corpus {given}.")
            if not any(_same(given, name) for name in self.asked_for):
                raise InputError(f"{unknown('corpus', given, self.asked_for)} Write NAME=PATH.")

    def text(self, name: str, format: str | None, words: int | None) -> tuple[Given, int | None]:
        """A corpus that has at least `words`; and that number, or else all that it has."""
        if format not in (None, *FORMATS):
            raise unknown("format", str(format), FORMATS)
        corpus = functools.partial(_open_text, format=format)
        given = self._corpus(name, lambda path: corpus(path).fingerprint(), format)
        if given.missing:
            return given, words
        try:
            count = _count_words(corpus(given.path), str(given.fingerprint), words, name)
        except InputError as error:
            return Given(given.path, missing=f"{name}: {error}"), words
        if words and count < words:
            reason = (
                f"{name}: has {count:,} words, fewer than {words:,}. Add text, or ask for less."
            )
            return Given(given.path, missing=reason), words
        return given, words or count

    def held_out(self, name: str) -> Given:
        return self._corpus(name, lambda path: open_held_out(path).fingerprint(), "held out")

    def treebank(self, kind: str) -> Given:
        return self._corpus(kind, lambda path: _digest(find_files([path], kind)), "treebank")

    def splits(self, task: str, data: str) -> Given:
        def fingerprint() -> str:
            digest, has_published_sizes = survey_splits(task, data)
            self.are_full_size &= has_published_sizes
            return digest

        return self._check(task, data, fingerprint)

    def suite(self, suite: str, data: str, subtasks: Sequence[str] | None) -> Given:
        path = data or str(data_folder() / "evaluation_data")

        def fingerprint() -> str:
            if not epath.Path(path).is_dir():
                raise InputError(
                    f"{path} is not a folder. Get evaluation_data for the BabyLM 2024 pipeline,"
                    " and add --set evaluation.data=DIR."
                )
            try:
                return _digest(_suite_files(suite, epath.Path(path), subtasks))
            except InputError as error:
                # The remedies name the options of `evaluate`.
                remedy = str(error).replace("use --subtasks ", "use --set glue.subtasks=")
                raise InputError(remedy.replace("--data", "--set evaluation.data")) from None

        return self._check(suite, path, fingerprint, subtasks and tuple(subtasks))

    def pretrained(self, name: str, what: Literal["model", "vocabulary"]) -> Given:
        """A model or vocabulary: a folder counts by its files, and one on the hub by its name."""

        def fingerprint() -> str:
            if (folder := epath.Path(name)).is_dir():
                return _digest(_files_under(folder))
            if self._use_network or folder.parent.is_dir() or name.count("/") != 1:
                names.open_repository(name, what)
            return name

        return self._check(what, name, fingerprint)

    def _corpus(self, name: str, fingerprint: Callable[[str], str], variant: object) -> Given:
        named = self.named(name)
        paths = [named] if named is not None else _in_data_folder(name)
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} both name one corpus. Move one away.")
        if not paths:
            get = f"Get {_ORIGINS[name]}, and add" if name in _ORIGINS else "Add"
            reason = f"{name}: not given, and not in {data_folder()}/. {get} --corpus {name}=PATH."
            return Given(name, missing=reason)
        return self._check(name, paths[0], lambda: fingerprint(paths[0]), variant)

    def _check(
        self, what: str, path: str, fingerprint: Callable[[], str], variant: object = None
    ) -> Given:
        key = (what, path, variant)
        if key not in self._checked:
            try:
                self._checked[key] = Given(path, fingerprint())
            except InputError as error:
                self._checked[key] = Given(path, missing=f"{what}: {error}")
        return self._checked[key]


def _same(first: str, second: str) -> bool:
    return first.lower().replace("_", "-") == second.lower().replace("_", "-")


def _in_data_folder(name: str) -> list[str]:
    paths = files.contents(data_folder())
    return [str(p) for p in paths if _same(re.sub(f"{_EXTENSIONS}$", "", p.name.lower()), name)]


def _open_text(path: str, format: str | None) -> Corpus:
    return open_corpus([path], format=format)


def _count_words(corpus: Corpus, fingerprint: str, enough: int | None, name: str) -> int:
    """Reads no further than `enough` words, and only the first time."""

    def count(folder: epath.Path) -> None:
        logger.info(f"Counting the words of {name}")
        words = 0
        for line in corpus.lines():
            words += len(line.split())
            if enough and words >= enough:
                break
        files.write_text(folder / "words", str(words))

    return int((cache.local_entry("counts", [fingerprint, enough], count) / "words").read_text())


def _suite_files(suite: str, path: epath.Path, subtasks: Sequence[str] | None) -> list[epath.Path]:
    if suite == "glue":
        return list(glue.locate_files(path, subtasks, match_pipeline=False)[1].values())
    known = PAIR_SUITES[suite]
    found = suite_files.find_files(path, known.folder, known.subtasks)
    return [found[name] for name in select(found, subtasks, known.subtasks, path)]


def _files_under(folder: epath.Path) -> list[epath.Path]:
    entries = files.contents(folder)
    return [
        path for entry in entries for path in (_files_under(entry) if entry.is_dir() else [entry])
    ]


def _digest(paths: Sequence[files.PathLike]) -> str:
    return files.digest([files.file_digest(path) for path in paths])
