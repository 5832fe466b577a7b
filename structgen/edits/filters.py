"""Removing the sentences that a pattern picks out."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from etils import epath

from structgen.edits.choosing import Chooser
from structgen.edits.edit import Change, Context, Edit, Editor, check_share
from structgen.errors import InputError
from structgen.patterns import Pattern, read_pattern
from structgen.trees import Batch


@dataclasses.dataclass(frozen=True)
class Filter(Edit):
    pattern: Pattern

    is_filter = True

    @classmethod
    def of(cls, argument: str, **options: Any) -> Self:
        if not argument:
            raise InputError(f"{cls.verb} needs a pattern. Write `{cls.usage}`.")
        return cls(read_pattern(argument), **options)

    @property
    def argument(self) -> str:
        return self.pattern.name

    @property
    def needs_trees(self) -> bool:
        return self.pattern.needs_trees

    @property
    def targets(self) -> tuple[str, ...]:
        return self.pattern.targets

    @property
    def files(self) -> tuple[str, ...]:
        """A pattern may be a file, and may end in `:PATH`, from which it takes a list of words."""
        name, paths = self.pattern.name, self.pattern.paths
        if not paths or paths == (epath.Path(name),):
            return (name,) if paths else ()
        first, _, words = name.partition(":")
        return (first, words) if epath.Path(first) in paths else (words,)

    def with_files(self, places: Mapping[str, str]) -> Self:
        if not self.files:
            return self
        built_in = self.pattern.name.removesuffix(":".join(self.files))
        name = built_in + ":".join(places.get(file, file) for file in self.files)
        return dataclasses.replace(self, pattern=read_pattern(name))

    def checked(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        return self.pattern.checked(batches)

    def _content(self) -> Any:
        return [self.pattern.digest, self.options]

    def _matches(self, batch: Batch, context: Context) -> np.ndarray:
        matches = self.pattern.matches(batch)
        context.matched = (context.matched or 0) + int(matches.sum())
        return matches


@dataclasses.dataclass(frozen=True)
class Drop(Filter):
    verb, usage = "drop", "drop PATTERN [share=S]"

    _: dataclasses.KW_ONLY
    share: float = 1.0

    def __post_init__(self) -> None:
        check_share("share", self.share)
        object.__setattr__(self, "share", float(self.share))

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        if self.share == 1:
            return lambda batch: Change(keep=~self._matches(batch, context))
        for batch in corpus:
            context.spool.put(self._matches(batch, context))
        matched = context.matched or 0
        chooser = Chooser({True: round(self.share * matched)}, {True: matched}, context.random())

        def drop_some(batch: Batch) -> Change:
            matches = context.spool.take()
            keep = ~matches
            keep[matches] = ~chooser.choose(matches[matches])
            return Change(keep=keep)

        return drop_some


@dataclasses.dataclass(frozen=True)
class Keep(Filter):
    verb, usage = "keep", "keep PATTERN"

    @property
    def targets(self) -> tuple[str, ...]:
        return ()  # It removes everything but the evidence for the pattern's targets.

    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        return lambda batch: Change(keep=self._matches(batch, context))
