"""The data that an experiment is given: found, checked and fingerprinted before anything runs."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Literal

from etils import epath

from structgen import files
from structgen.corpora import Corpus, open_corpus, open_held_out
from structgen.corpora.corpus import FORMATS
from structgen.errors import InputError, unknown
from structgen.eval.evaluator import Evaluator, Request
from structgen.experiments.plan import Earlier, Given
from structgen.interop import loading
from structgen.mixtures import GENRES, count_words, data_folder
from structgen.structures.treebank import find_files
from structgen.tasks import Task

_ORIGINS = {genre.name.replace("_", "-"): genre.origin for genre in GENRES} | {
    "babylm": "train_100M from babylm.github.io",
    "babylm-dev": "dev from babylm.github.io",
    "constituency": "a treebank of bracketed trees",
    "dependency": "a treebank in CoNLL-U",
}
_EXTENSIONS = r"(\.(txt|conllu|ptb))?(\.(gz|bz2|xz|zip))?"


class Inputs:
    """Data that is absent or unfit becomes a `Given` that says why, so that all can be listed."""

    def __init__(self, corpora: Mapping[str, str], earlier: Earlier, *, use_network: bool) -> None:
        self.corpora, self.earlier, self._use_network = corpora, earlier, use_network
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
            count = count_words(corpus(given.path), name, words)
        except InputError as error:
            return Given(given.path, missing=f"{name}: {error}"), words
        if words and count < words:
            reason = f"has {count:,} words, fewer than {words:,}. Add text, or ask for less."
            return Given(given.path, missing=f"{name}: {reason}"), words
        return given, words or count

    def held_out(self, name: str) -> Given:
        return self._corpus(name, lambda path: open_held_out(path).fingerprint(), "held out")

    def treebank(self, kind: str) -> Given:
        return self._corpus(kind, lambda p: files.files_digest(find_files([p], kind)), "treebank")

    def splits(self, task: Task) -> Given:
        def fingerprint() -> str:
            digest, has_published_sizes = task.survey()
            self.are_full_size &= has_published_sizes and task.is_built_in
            return digest

        return self._check(task.name, str(task.data), fingerprint)

    def suite(self, request: Request, kind: type[Evaluator], setting: str = "data") -> Given:
        """The data of an evaluation, which the user gives as `setting`."""
        path = str(request.data or data_folder() / "evaluation_data")

        def fingerprint() -> str:
            if not epath.Path(path).exists():
                raise InputError(
                    f"{path} is not a folder. Get the suite's files, such as evaluation_data for"
                    f" the BabyLM 2024 pipeline, and add {setting}=DIR."
                )
            try:
                return kind.fingerprint(dataclasses.replace(request, data=path))
            except InputError as error:
                # The remedies name the options of `evaluate`.
                remedy = str(error).replace("use --subtasks ", "use --set glue.subtasks=")
                raise InputError(remedy.replace("--data", setting)) from None

        return self._check(request.suite, path, fingerprint, repr(request))

    def pretrained(self, name: str, what: Literal["model", "vocabulary"]) -> Given:
        """A model or vocabulary: a folder counts by its files, and one on the hub by its name."""

        def fingerprint() -> str:
            if (folder := epath.Path(name)).is_dir():
                return files.files_digest(files.files_under(folder))
            if self._use_network or folder.parent.is_dir() or name.count("/") != 1:
                loading.open_repository(name, what)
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
