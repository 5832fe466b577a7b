"""The data that an experiment is given: found, checked and fingerprinted before anything runs."""

import dataclasses
import functools
import json
import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from etils import epath

from structgen import files
from structgen.corpora import Corpus, open_corpus, open_held_out
from structgen.corpora.corpus import FORMATS
from structgen.edits import Edit, EditLike, read_edits
from structgen.errors import InputError, unknown
from structgen.eval.evaluator import Evaluator, Request
from structgen.eval.perplexity import Perplexity, SentencePerplexity
from structgen.eval.tasks.task_scores import TaskScores
from structgen.experiments import remedies
from structgen.experiments.pinning import listings, plan_code
from structgen.experiments.pinning.locator import Locator, in_data_folder, is_same_corpus
from structgen.experiments.pinning.manifest import InputKind
from structgen.experiments.pinning.pins import MOST_COPIED_BYTES, Listing, Pin
from structgen.experiments.plan import Earlier, Given
from structgen.families import sizes
from structgen.interop import loading, t5x
from structgen.mixtures import GENRES, count_words, data_folder
from structgen.settings.bindings import read_settings
from structgen.tasks import BUILT_IN, Task, open_task
from structgen.tokens import digests
from structgen.training.recorded_tokens import HOW_TO_REDO

logger = logging.getLogger(__name__)

SCORED_ON_TEXT = (Perplexity, SentencePerplexity)
_ORIGINS = {genre.name.replace("_", "-"): genre.origin for genre in GENRES} | {
    "babylm": "train_100M from babylm.github.io",
    "babylm-dev": "dev from babylm.github.io",
    "constituency": "a treebank of bracketed trees",
    "dependency": "a treebank in CoNLL-U",
}
_PLAIN_PATH = r"""/[^\s:'"]+"""
_MOST_CORPUS_BYTES = 8 * 10**6  # Of one that is copied. Its text mostly goes into corpus/ anyway.
_FOLDERS_OF_A_SUITE = 3  # The names of those above its files tell its edition.


class Inputs:
    """Data that is absent or unfit becomes a `Given` that says why, so that all can be listed.

    A plan opens a user's files only through here, since in a repeat they lie elsewhere.
    """

    def __init__(
        self, corpora: Mapping[str, str], earlier: Earlier, locator: Locator, *, use_network: bool
    ) -> None:
        self.corpora, self.earlier, self._use_network = corpora, earlier, use_network
        self._locator = locator
        self.asked_for: set[str] = set()
        self.are_full_size = True
        self.texts: dict[Given, Corpus] = {}
        self.read_earlier: set[Given] = set()  # Texts whose reader has been corrected since.
        self._checked: dict[tuple[object, ...], Given] = {}
        self._counts: dict[tuple[Given, int | None], int] = {}
        self._tasks_as_suites: dict[str, dict[str, Given | None]] = {}

    @property
    def goes_on(self) -> bool:
        """Whether it resumes or repeats an experiment, whose settings must then stand."""
        return self._locator.is_repeat or self.earlier.record is not None

    def locate(self, path: files.PathLike) -> str:
        """Where to open a user's model or task. Any other name stays as it is."""
        return self._locator.locate(path)

    def task(self, name: files.PathLike, data: files.PathLike | None = None) -> Task:
        """As `open_task`. Only a built-in takes `data`."""
        if name not in BUILT_IN:
            return open_task(self.locate(name))
        return open_task(name, self._locator.locate(data, os.fspath(name)) if data else None)

    def size_file(self, name: str) -> Given:
        """The stage's settings hold the file's dimensions, so its content need not count."""
        if not os.path.isfile(path := self.locate(name)):  # gin may find it in a package.
            return Given(path, "size file")
        read_settings(None, size=sizes.parse_architecture(path))  # It refuses a circle of includes.
        pin = Pin.of_content(path, plan_code.with_local_includes(path).encode(), "size file")
        return self._given(pin, "size file")

    def table(self, name: str) -> str:
        """Where to read a file that no stage is given."""
        if epath.Path(path := self.locate(name)).is_file():
            self._locator.keep(Pin.of(path, files.files_under, "table"))
        return path

    def edits(self, given: EditLike | Sequence[EditLike]) -> tuple[Edit, ...]:
        """A filter reads its files at once, and in a repeat those are the folder's copies."""
        kept = [re.escape(stored.path) for stored in self._locator.places if stored.kind == "edit"]
        path = re.compile(rf"""(?<=[\s:'"])(?:{"|".join([*kept, _PLAIN_PATH])})(?![^\s:'"])""")

        def located(edit: EditLike) -> EditLike:
            if isinstance(edit, str) and kept and edit.lstrip().startswith(("drop ", "keep ")):
                return path.sub(lambda match: self.locate(match[0]), edit)
            return edit

        is_one = isinstance(given, str) or not isinstance(given, Sequence)
        return read_edits(map(located, [given] if is_one else given))  # type: ignore[arg-type]

    def is_a_path(self, name: str) -> bool:
        """Whether an edit means a file by it, and not a corpus of the experiment."""
        if any(is_same_corpus(given, name) for given in self.corpora):
            return False
        return "." in name or "/" in name or epath.Path(self.locate(name)).exists()

    def of_an_edit(self, name: str) -> Given:
        """The patterns, grammar, sentences or code that an edit reads."""

        def given() -> Given:
            if not epath.Path(path).exists():
                raise InputError("no such file or folder. Check the path in the edit.")
            # A filter may take its words from a folder of suites, and EWoK must not be passed on.
            has_ewok = any("ewok" in entry.parent.name for entry in files.files_under(path))
            most_bytes = 0 if has_ewok else MOST_COPIED_BYTES
            pin = Pin.of(path, plan_code.with_modules_beside, "edit", most_bytes=most_bytes)
            return self._given(pin, pin.sha256)

        return self._check(name, path := self.locate(name), given, "edit")

    def named(self, name: str) -> str | None:
        """The path that --corpus gave for `name`."""
        self.asked_for.add(name)
        return next((p for given, p in self.corpora.items() if is_same_corpus(given, name)), None)

    def refuse_unused(self) -> None:
        for given in self.corpora:
            if any(is_same_corpus(given, name) for name in self._locator.corpora()):
                continue  # A repeat with other settings may need fewer.
            if not self.asked_for:
                raise InputError(f"This experiment reads no corpus. Drop --corpus {given}.")
            if not any(is_same_corpus(given, name) for name in self.asked_for):
                raise InputError(f"{unknown('corpus', given, self.asked_for)} Write NAME=PATH.")

    def text(
        self, name: str, format: str | None, words: int | None, stage: str = "", **reading: Any
    ) -> tuple[Given, int | None]:
        """A corpus that has at least `words`; and that number, or else all that it has.

        `stage` is the one that writes it into the experiment's folder. `reading` holds further
        options of `open_corpus`.
        """
        if format not in (None, *FORMATS):
            raise unknown("format", str(format), FORMATS)

        def opened(path: str) -> Given:
            return self._text(path, open_corpus([path], format=format, **reading), name)

        given = self._corpus(name, opened, (format, *reading.items()))
        if given.missing:
            return given, words
        if given in self.read_earlier and self._has_written(stage):
            # The corrected reader may give more words or fewer, but the experiment has its text.
            kept = open_corpus([self.earlier.folder / stage])
            return given, self.earlier.inputs[stage]["words"] or count_words(kept, name)
        try:
            count = self._count_words(given, name, words)
        except InputError as error:
            return Given(given.path, missing=f"{name}: {error}"), words
        if words and count < words:
            reason = f"has {count:,} words, fewer than {words:,}. Add text, or ask for less."
            return Given(given.path, missing=f"{name}: {reason}"), words
        return given, words or count

    def held_out(self, name: str) -> Given:
        def given(path: str) -> Given:
            return self._text(path, open_held_out(path), name)

        return self._corpus(name, given, "held out")

    def treebank(self, kind: str) -> Given:
        def given(path: str) -> Given:
            listing = functools.partial(listings.of_treebank, kind)
            pin = Pin.of(path, listing, "treebank", kind, most_bytes=_MOST_CORPUS_BYTES)
            return self._given(pin, files.digest(digests.of_files(listing(path))))

        return self._corpus(kind, given, "treebank")

    def splits(self, task: Task) -> Given:
        def given() -> Given:
            pin = self._pin_task(task, path, task.name if task.is_built_in else "")
            try:
                digest, has_published_sizes = dataclasses.replace(task).survey()  # Read anew.
            except InputError as error:
                raise remedies.reworded(error, "finetune") from None
            self.are_full_size &= has_published_sizes and task.is_built_in
            return Given(path, digest, pin=pin)

        path = str(task.path or task.data)
        return self._check(task.name, path, given)

    def suite(self, request: Request, kind: type[Evaluator], setting: str = "data") -> Given:
        """The data of an evaluation, which the user gives as `setting`."""
        if request.data:
            return self._suite(request, kind, os.fspath(request.data), "suite", setting)
        path = self._locator.default_suite(_role(request)) or data_folder() / "evaluation_data"
        return self._suite(request, kind, os.fspath(path), "default suite", setting)

    def _suite(
        self, request: Request, kind: type[Evaluator], path: str, origin: InputKind, setting: str
    ) -> Given:
        path = self._locator.locate(path, _role(request))

        def given() -> Given:
            if not epath.Path(path).exists():
                raise InputError(
                    f"{path} is not a folder. Get the suite's files, such as evaluation_data for"
                    f" the BabyLM 2024 pipeline, and add {setting}=DIR."
                )
            try:
                located = self._located(request, path)
                pin = _pin_suite(located, kind, path, origin)
                fingerprint = kind.fingerprint(located)
            except InputError as error:
                # The remedies name the options of `evaluate`.
                remedy = str(error).replace("use --subtasks ", "use --set glue.subtasks=")
                remedy = remedies.for_experiment(remedy.replace("--data", setting), None)
                raise InputError(remedy) from None
            if kind in SCORED_ON_TEXT:
                return self._pinned_text(pin, open_held_out(path))
            return self._given(pin, fingerprint)

        return self._check(request.suite, path, given, repr(request))

    def task_as_suite(self, request: Request) -> dict[str, Given | None]:
        """`suite` and `data` for a user's task, which is read once for all models scored on it."""
        if (key := repr(request)) not in self._tasks_as_suites:
            task = open_task(path := self.locate(request.suite))
            data = self._locator.locate(request.data, task.name) if request.data else None
            fingerprint = TaskScores.fingerprint(
                dataclasses.replace(request, suite=path, data=data)
            )
            suite = Given(path, fingerprint, pin=self._pin_task(task, path, ""))
            self._tasks_as_suites[key] = {"suite": suite, "data": None}
            if data:
                # The suite's fingerprint covers it, and receipts have always known it by its path.
                pin = self._pin_task(task, data, task.name)
                self._tasks_as_suites[key]["data"] = Given(data, str(request.data), pin=pin)
        return self._tasks_as_suites[key]

    def has_default_data(self, request: Request) -> bool:
        """For a suite that looks in a folder of its own name."""
        return bool(self._locator.default_suite(_role(request))) or os.path.exists(request.suite)

    def default_data(self, request: Request, kind: type[Evaluator]) -> dict[str, Given]:
        """`data` for a suite that is given none: nothing, unless it has a folder to look in."""
        if (folder := self._locator.default_suite(_role(request))) is None:
            if not (paths := kind.data_files(request)):
                kind.fingerprint(request)  # It refuses, unless the suite needs no data.
                return {}
            folder = os.path.commonpath([path.parent for path in paths])
        given = self._suite(request, kind, folder, "default suite", "data")
        evaluations = (
            evaluation
            for arguments in self.earlier.inputs.values()
            for evaluation in (arguments, *arguments.get("measure", ()))
        )
        # Some receipts do not say which data that was, and their stages stay done.
        if any(e.get("suite") == request.suite and not e.get("data") for e in evaluations):
            given = dataclasses.replace(given, fingerprint=None)
        return {"data": given}

    def pretrained(self, name: str, what: Literal["model", "vocabulary"]) -> Given:
        """A model or vocabulary: a folder counts by its files, and one on the hub by its name."""

        def given() -> Given:
            if (folder := epath.Path(name)).is_dir():
                # T5X keeps some of a checkpoint in hidden files, and some outside it.
                most_bytes = 0 if t5x.is_t5x_checkpoint(name) else MOST_COPIED_BYTES
                pin = Pin.of(name, listings.of_model, what, most_bytes=most_bytes)
                return self._given(pin, files.digest(digests.of_files(files.files_under(folder))))
            if self._use_network or folder.parent.is_dir() or name.count("/") != 1:
                loading.open_repository(name, what)
            return Given(name, name)

        name = self.locate(name)
        return self._check(what, name, given)

    def _given(self, pin: Pin, fingerprint: str) -> Given:
        return Given(pin.location, fingerprint, pin=self._locator.named(pin))

    def _pin_task(self, task: Task, path: str, role: str) -> Pin | None:
        if not epath.Path(path).exists():
            return None
        listing = functools.partial(listings.of_task, task)
        return self._locator.named(Pin.of(path, listing, "task", role))

    def _located(self, request: Request, data: str) -> Request:
        if task := request.task:
            request = request.with_task(self.locate(task))
        return dataclasses.replace(request, data=data)

    def _text(self, path: str, corpus: Corpus, name: str) -> Given:
        pin = Pin.of(path, listings.of_corpus, "corpus", name, most_bytes=_MOST_CORPUS_BYTES)
        return self._pinned_text(pin, corpus)

    def _pinned_text(self, pin: Pin, corpus: Corpus) -> Given:
        """An experiment that began before a reader was corrected knows the corpus as it did."""
        path, pin = pin.location, self._locator.named(pin)
        inputs = json.dumps(self.earlier.inputs)
        known = corpus.earlier_fingerprints().values() if self.earlier.inputs else ()
        if earlier := next((fingerprint for fingerprint in known if fingerprint in inputs), None):
            logger.warning(
                f"{path}: its reader has been corrected. The experiment keeps the text that it has,"
                f" and reads only what it lacks anew. {HOW_TO_REDO}"
            )
            given = Given(path, earlier, pin=pin)
            self.read_earlier.add(given)
        else:
            given = Given(path, corpus.fingerprint(), pin=pin)
        self.texts[given] = corpus
        return given

    def _count_words(self, text: Given, name: str, enough: int | None) -> int:
        """Each cell of a grid asks again, and even the cache must look at every file."""
        if (text, enough) not in self._counts:
            self._counts[text, enough] = count_words(self.texts[text], name, enough)
        return self._counts[text, enough]

    def _has_written(self, stage: str) -> bool:
        return stage in self.earlier.inputs and (self.earlier.folder / stage).is_file()

    def _corpus(self, name: str, given: Callable[[str], Given], variant: object) -> Given:
        named = self.named(name)
        paths = [named] if named is not None else in_data_folder(name)
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} both name one corpus. Move one away.")
        if not paths:
            get = f"Get {_ORIGINS[name]}, and add" if name in _ORIGINS else "Add"
            reason = f"{name}: not given, and not in {data_folder()}/. {get} --corpus {name}=PATH."
            return Given(name, missing=reason)
        path = self._locator.corpus(name) or paths[0]
        return self._check(name, path, lambda: given(path), variant)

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


def _role(request: Request) -> str:
    """What decides which files of a folder an evaluation reads."""
    task = os.path.basename(request.task or "")
    return " ".join(filter(None, [request.suite, task, *(request.subtasks or ())]))


def _pin_suite(request: Request, kind: type[Evaluator], path: str, origin: InputKind) -> Pin:
    pin = functools.partial(Pin.of, path, kind=origin, role=_role(request))
    if kind in SCORED_ON_TEXT:
        return pin(listings.of_corpus, most_bytes=_MOST_CORPUS_BYTES)
    if task := request.suite if kind is TaskScores else request.task:
        return pin(functools.partial(listings.of_task, open_task(task)))
    # A user's own way to fingerprint data suggests that it reads files which we cannot list.
    is_listed = kind.fingerprint.__module__.startswith("structgen.")
    most_bytes = MOST_COPIED_BYTES if is_listed and request.suite != "ewok" else 0
    listing: Listing = functools.partial(listings.of_suite, kind, request)
    return pin(listing, most_bytes=most_bytes, folders_above=_FOLDERS_OF_A_SUITE)
