"""A user's Python function from a sentence to the sentences that take its place."""

import contextlib
import dataclasses
import functools
import os
import random
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from structgen import files, process
from structgen.edits.code_digest import code_digest
from structgen.edits.edit import Change, Context, Edit, Editor
from structgen.edits.leaks import letters_of
from structgen.errors import InputError, unknown
from structgen.trees import Batch, Sentence, Token, with_trees

SentenceFunction = Callable[[Sentence], str | Sentence | Iterable[str | Sentence]]


@dataclasses.dataclass(frozen=True)
class Function(Edit):
    """The function `name` of the file `path`, or else one that was given as a value."""

    verb, usage = "function", "FILE.py:NAME"

    name: str
    path: str | None
    given: SentenceFunction | None = None

    adds = True

    @classmethod
    def from_value(cls, function: SentenceFunction) -> Self:
        return cls(getattr(function, "__name__", type(function).__name__), None, function)

    @property
    def text(self) -> str:
        return f"{self.path}:{self.name}" if self.path else f"function {self.name}"

    @property
    def may_read_trees(self) -> bool:
        return True

    @property
    def files(self) -> tuple[str, ...]:
        return (self.path,) if self.path else ()

    def with_files(self, places: Mapping[str, str]) -> Self:
        return dataclasses.replace(self, path=self.path and places.get(self.path, self.path))

    def _content(self) -> Any:
        code = code_digest(self._load())
        return [code, files.file_digest(self.path)] if self.path else code

    def _load(self) -> SentenceFunction:
        if self.given is not None:
            return self.given
        path = str(self.path)
        if not os.path.isfile(path):
            raise InputError(f"{path}: no such file. Name a Python file and a function in it.")
        process.admit_users_code()
        sys.path.append(os.path.dirname(os.path.abspath(path)))  # For the modules beside it.
        try:
            defined = runpy.run_path(path)
        except Exception as error:
            raise InputError(f"{_failure(error)}. Mend the file.") from error
        finally:
            sys.path.pop()
        if not callable(function := defined.get(self.name)):
            names = (name for name, value in defined.items() if callable(value))
            raise InputError(f"{path}: {unknown('function', self.name, names)}")
        return function

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        function, randomness = self._load(), _Randomness(context.seed)

        def change(batch: Batch) -> Change:
            keep, rewritten, inserted, injected = np.ones(len(batch), bool), {}, {}, []
            with randomness.in_use():
                results = [_texts(function, sentence) for sentence in _sentences(batch, context)]
            for index, (old, texts) in enumerate(zip(batch.texts, results, strict=True)):
                if texts == [old]:
                    continue
                keep[index] = bool(texts)
                if texts and texts[0] != old:
                    rewritten[index] = texts[0]
                if len(texts) > 1:
                    inserted[index] = texts[1:]
                    injected += texts[1:]
                # A sentence that is only spelled anew was in the corpus already.
                if index in rewritten and letters_of(texts[0]) != letters_of(old):
                    injected.append(texts[0])
            return Change(keep, rewritten, inserted, injected)

        return change


def _sentences(batch: Batch, context: Context) -> Iterator[Sentence]:
    """The batch is parsed only when the function first asks for tokens."""

    @functools.cache
    def parsed() -> Batch:
        if context.reordered_by:
            raise InputError(
                f"it reads tokens, and words have no tree after `{context.reordered_by}`. Put it"
                " before that edit."
            )
        (with_them,) = with_trees([batch], context.parser)
        context.unparsed += with_them.unparsed
        return with_them

    def tokens(index: int) -> tuple[Token, ...]:
        return parsed()[index].tokens

    return (Sentence(text, functools.partial(tokens, i)) for i, text in enumerate(batch.texts))


def _texts(function: SentenceFunction, sentence: Sentence) -> list[str]:
    try:
        result: Any = function(sentence)
        if result is sentence:
            return [sentence.text]
        is_one = isinstance(result, str) or not isinstance(result, Iterable)
        results = [result] if is_one else list(result)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{_failure(error)}, for the sentence {sentence.text!r}. Mend the function. It is given"
            " a sentence with .text, .words and .tokens."
        ) from error
    texts = []
    for each in results:
        if not isinstance(each, str | Sentence):
            raise InputError(
                f"it gave {each!r} for {sentence.text!r}. Return the sentence, a text or a list of"
                " texts, and [] to drop it."
            )
        if text := str(each).strip():
            texts.append(" ".join(text.split()) if "\n" in text or "\r" in text else text)
    return texts


def _failure(error: Exception) -> str:
    """With the line of the user's code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    places = [f"{f.filename}:{f.lineno}: " for f in frames if not f.filename.startswith("<frozen")]
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {error.msg}"
    return f"{''.join(places[:1])}{type(error).__name__}: {error}"


class _Randomness:
    """The global generators of `random` and NumPy, seeded for one edit and for nothing else."""

    def __init__(self, seed: str) -> None:
        python = random.Random(seed)
        numpy = np.random.RandomState(int(python.random() * 2**32))
        self._states: tuple[Any, Any] = python.getstate(), numpy.get_state()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        python, numpy = self._states
        self._states = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
