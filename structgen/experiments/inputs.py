"""The data that an experiment is given: found, checked and fingerprinted before anything runs."""

import dataclasses
import functools
import json
import logging
import re
from collections.abc import Callable, Mapping
from typing import Literal

from etils import epath

from structgen import files
from structgen.corpora import Corpus, open_corpus, open_held_out
from structgen.corpora.corpus import FORMATS
from structgen.errors import InputError, unknown
from structgen.eval.evaluator import Evaluator, Request
from structgen.eval.perplexity import Perplexity
from structgen.experiments.plan import Earlier, Given
from structgen.interop import loading
from structgen.mixtures import GENRES, count_words, data_folder
from structgen.structures.treebank import find_files
from structgen.tasks import Task
from structgen.training.earlier_text import HOW_TO_REDO, EarlierPath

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

    def __init__(self, corpora: Mapping[str, str], earlier: Earlier, *, use_network: bool) -> None:
        self.corpora, self.earlier, self._use_network = corpora, earlier, use_network
        self.asked_for: set[str] = set()
        self.are_full_size = True
        self.texts: dict[Given, Corpus] = {}
        self._checked: dict[tuple[object, ...], Given] = {}
        self._fingerprints: dict[str, str] = {}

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

    def text(
        self, name: str, format: str | None, words: int | None, stage: str = ""
    ) -> tuple[Given, int | None]:
        """A corpus that has at least `words`; and that number, or else all that it has.

        `stage` is the one that writes it into the experiment's folder.
        """
        if format not in (None, *FORMATS):
            raise unknown("format", str(format), FORMATS)
        corpus = functools.partial(_open_text, format=format)
        given = self._corpus(name, lambda path: self._text(path, corpus(path)), format)
        if given.missing:
            return given, words
        if isinstance(given.path, EarlierPath) and self._has_written(stage):
            # The corrected reader may give more words or fewer, but the experiment has its text.
            kept = open_corpus([self.earlier.folder / stage])
            return given, self.earlier.inputs[stage]["words"] or count_words(kept, name)
        try:
            count = count_words(self.texts[given], name, words)
        except InputError as error:
            return Given(given.path, missing=f"{name}: {error}"), words
        if words and count < words:
            reason = f"has {count:,} words, fewer than {words:,}. Add text, or ask for less."
            return Given(given.path, missing=f"{name}: {reason}"), words
        return given, words or count

    def held_out(self, name: str) -> Given:
        return self._corpus(name, lambda path: self._text(path, open_held_out(path)), "held out")

    def treebank(self, kind: str) -> Given:
        def given(path: str) -> Given:
            return Given(path, files.files_digest(find_files([path], kind)))

        return self._corpus(kind, given, "treebank")

    def splits(self, task: Task) -> Given:
        def given() -> Given:
            digest, has_published_sizes = task.survey()
            self.are_full_size &= has_published_sizes and task.is_built_in
            return Given(path, digest)

        path = str(task.path or task.data)
        return self._check(task.name, path, given)

    def suite(self, request: Request, kind: type[Evaluator], setting: str = "data") -> Given:
        """The data of an evaluation, which the user gives as `setting`."""
        path = str(request.data or data_folder() / "evaluation_data")

        def given() -> Given:
            if not epath.Path(path).exists():
                raise InputError(
                    f"{path} is not a folder. Get the suite's files, such as evaluation_data for"
                    f" the BabyLM 2024 pipeline, and add {setting}=DIR."
                )
            try:
                fingerprint = kind.fingerprint(dataclasses.replace(request, data=path))
            except InputError as error:
                # The remedies name the options of `evaluate`.
                remedy = str(error).replace("use --subtasks ", "use --set glue.subtasks=")
                raise InputError(remedy.replace("--data", setting)) from None
            if kind is Perplexity:
                return self._text(path, open_held_out(path))
            return Given(path, fingerprint)

        return self._check(request.suite, path, given, repr(request))

    def fingerprint(self, request: Request, kind: type[Evaluator]) -> str:
        """Of an evaluation's data, which is read once however many models are scored on it."""
        if (key := repr(request)) not in self._fingerprints:
            self._fingerprints[key] = kind.fingerprint(request)
        return self._fingerprints[key]

    def pretrained(self, name: str, what: Literal["model", "vocabulary"]) -> Given:
        """A model or vocabulary: a folder counts by its files, and one on the hub by its name."""

        def given() -> Given:
            if (folder := epath.Path(name)).is_dir():
                return Given(name, files.files_digest(files.files_under(folder)))
            if self._use_network or folder.parent.is_dir() or name.count("/") != 1:
                loading.open_repository(name, what)
            return Given(name, name)

        return self._check(what, name, given)

    def _text(self, path: str, corpus: Corpus) -> Given:
        """An experiment that began before a reader was corrected knows the corpus as it did."""
        inputs = self.earlier.inputs.values()
        earlier = corpus.earlier_fingerprint() if inputs else None
        if earlier and any(earlier in json.dumps(arguments) for arguments in inputs):
            logger.warning(
                f"{path}: its reader has been corrected. The experiment keeps the text that it has,"
                f" and reads only what it lacks anew. {HOW_TO_REDO}"
            )
            given = Given(EarlierPath(path), earlier)
        else:
            given = Given(path, corpus.fingerprint())
        self.texts[given] = corpus
        return given

    def _has_written(self, stage: str) -> bool:
        return stage in self.earlier.inputs and (self.earlier.folder / stage).is_file()

    def _corpus(self, name: str, given: Callable[[str], Given], variant: object) -> Given:
        named = self.named(name)
        paths = [named] if named is not None else _in_data_folder(name)
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} both name one corpus. Move one away.")
        if not paths:
            get = f"Get {_ORIGINS[name]}, and add" if name in _ORIGINS else "Add"
            reason = f"{name}: not given, and not in {data_folder()}/. {get} --corpus {name}=PATH."
            return Given(name, missing=reason)
        return self._check(name, paths[0], lambda: given(paths[0]), variant)

    def _check(
        self, what: str, path: str, given: Callable[[], Given], variant: object = None
    ) -> Given:
        key = (what, path, variant)
        if key not in self._checked:
            try:
                self._checked[key] = given()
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
