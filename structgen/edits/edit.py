"""What every edit is: a frozen value that says, batch by batch, what is to change."""

import abc
import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import Any, ClassVar, Self

import numpy as np

from structgen import files
from structgen.edits.account import LengthMatch
from structgen.errors import InputError, unknown
from structgen.trees import Batch, Trees
from structgen.trees.spool import Spool

OPTION = r"""([a-z][\w-]*)=("[^"]*"|'[^']*'|\S*)"""


@dataclasses.dataclass(frozen=True)
class Change:
    """What is to become of one batch. Sentences are known by their index in it."""

    keep: np.ndarray | None = None
    rewritten: Mapping[int, str] = dataclasses.field(default_factory=dict)
    # What follows a sentence, on lines of its own if that ends a line. -1 is the batch's start.
    inserted: Mapping[int, Sequence[str]] = dataclasses.field(default_factory=dict)
    # The sentences among these that were brought in, and so could be test items.
    injected: Sequence[str] = ()
    splits_lines: bool = False
    # Makes the trees of the batch as rewritten. Without it, a rewritten sentence loses its tree.
    trees: Callable[[], Trees] | None = None


def differences(batch: Batch, texts: Sequence[str]) -> dict[int, str]:
    """Those of `texts` that differ from the batch's, by their index."""
    pairs = enumerate(zip(batch.texts, texts, strict=True))
    return {index: new for index, (old, new) in pairs if new != old}


Editor = Callable[[Batch], Change]


@dataclasses.dataclass
class Context:
    """What one use of an edit is given, and what it has to say beyond its changes."""

    seed: str
    parser: str
    reordered_by: str | None = None  # An earlier edit that left the words without syntax.
    held_out_share: float = 0.0
    # For what it works out of each batch as it reads ahead, and needs again to change that batch.
    spool: Spool = dataclasses.field(init=False)
    matched: int | None = None
    unparsed: int = 0
    lengths: LengthMatch | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    def random(self, purpose: str = "") -> Callable[[], float]:
        """The one stream of `Random` that Python keeps across versions and machines."""
        return Random(f"{self.seed} {purpose}").random


@dataclasses.dataclass(frozen=True)
class Edit(abc.ABC):
    """Its keyword-only fields are its options, which are written `name=value`."""

    verb: ClassVar[str]
    usage: ClassVar[str]

    is_filter: ClassVar[bool] = False  # It has a control that loses as many words at random.
    is_neutral: ClassVar[bool] = False  # It prepares text, and is no manipulation.
    adds: ClassVar[bool] = False  # It may bring in sentences.
    reorders: ClassVar[bool] = False

    @classmethod
    def of(cls, argument: str, **options: Any) -> Self:
        """The edit with what stands between its verb and its options."""
        if argument:
            raise InputError(f"{cls.verb} takes no {argument!r}. Write `{cls.usage}`.")
        return cls(**options)

    @classmethod
    def option_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if field.kw_only]

    @abc.abstractmethod
    def editor(self, corpus: Iterable[Batch], context: Context) -> Editor:
        """What is called with each batch in turn. To make it, an edit may read `corpus` once."""

    @property
    def argument(self) -> str:
        return ""

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.option_names()}

    @property
    def text(self) -> str:
        """As `read_edit` reads it, without the options that are at their default."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        options = [
            f"{name}={_written(value)}"
            for name, value in self.options.items()
            if value != defaults[name]
        ]
        is_plain = not re.search(rf"""(?<!\S){OPTION}|\A[\s"']|\s\Z""", self.argument)
        argument = self.argument if is_plain else f"'{self.argument}'"
        return " ".join(filter(None, [self.verb, argument, *options]))

    @property
    def needs_trees(self) -> bool:
        return False

    @property
    def may_read_trees(self) -> bool:
        return self.needs_trees

    @property
    def targets(self) -> tuple[str, ...]:
        """The paradigms of BLiMP and Zorro that it is aimed at."""
        return ()

    @property
    def files(self) -> tuple[str, ...]:
        """The user's files that it reads, as they were named."""
        return ()

    def with_files(self, places: Mapping[str, str]) -> Self:
        """The same edit, reading each of its `files` from where `places` says."""
        return self

    def checked(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        """The same batches, and an error as soon as they show that it cannot apply to them."""
        return batches

    def with_option(self, name: str, value: Any) -> Self:
        if name not in self.options:
            raise unknown(f"option of {self.verb}", name, self.options)
        return dataclasses.replace(self, **{name: value})

    def digest(self) -> str:
        """Changes whenever its result could, and not when a file moves."""
        return files.digest([self.verb, self._content()])

    def _content(self) -> Any:
        return [self.argument, self.options]

    def __str__(self) -> str:
        return self.text


@dataclasses.dataclass(frozen=True)
class EditWithSource(Edit):
    source: str

    @classmethod
    def of(cls, argument: str, **options: Any) -> Self:
        if not argument:
            raise InputError(f"the source is missing. Write `{cls.usage}`.")
        return cls(argument, **options)

    @property
    def argument(self) -> str:
        return self.source

    @property
    def files(self) -> tuple[str, ...]:
        return (self.source,)

    def with_files(self, places: Mapping[str, str]) -> Self:
        return dataclasses.replace(self, source=places.get(self.source, self.source))


def _written(value: object) -> str:
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    if re.search(r"""\s|\A["']""", text):
        return f'"{text}"' if "'" in text else f"'{text}'"
    return text


def check_share(name: str, share: float) -> None:
    if not 0 <= share <= 1:
        raise InputError(f"{name} is {share:g}. It must be from 0 to 1, as in {name}=0.5.")


def check_count(name: str, count: int | None, least: int) -> None:
    if count is not None and not (isinstance(count, int) and count >= least):
        raise InputError(f"{name} is {count}. It must be a whole number, {least} or more.")
