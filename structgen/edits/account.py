"""The account of an edited corpus: what each edit did, and what the result holds."""

import dataclasses
import os
from typing import Literal, TypeVar

import pydantic
from etils import epath

from structgen import files
from structgen.errors import DamageError

FORMAT_VERSION = 1

_Record = TypeVar("_Record")


@dataclasses.dataclass(frozen=True)
class Amount:
    """A word is what stands between spaces, as everywhere that a corpus's size is given."""

    sentences: int = 0
    words: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.sentences + other.sentences, self.words + other.words)


@dataclasses.dataclass(frozen=True)
class Example:
    kind: Literal["dropped", "added", "changed"]
    sentence: int  # Its number in what the edit was given, or that of the one that it follows.
    before: str | None
    after: str | None


@dataclasses.dataclass(frozen=True)
class LengthMatch:
    """How near a sample came. The tables give the share of sentences of each length."""

    wanted_mean: float
    mean: float
    share_off: float  # Of its sentences, those that would need another length for a full match.
    wanted: dict[int, float]
    achieved: dict[int, float]


@dataclasses.dataclass(frozen=True)
class EditAccount:
    """`before - dropped + added = after`, in sentences and in words.

    The words that a changed sentence loses or gains count as dropped or added. Those of `changed`
    are the places in which another word now stands.
    """

    edit: str
    is_filter: bool
    targets: tuple[str, ...]
    before: Amount
    dropped: Amount
    added: Amount
    changed: Amount
    after: Amount
    matched: int | None  # The sentences that its pattern matches.
    unparsed: int  # The sentences whose trees it needed, and that the parser could not take.
    lengths: LengthMatch | None
    examples: tuple[Example, ...]
    notes: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Contents:
    """Types and lengths ignore letter case and punctuation, so any two corpora can be compared."""

    sentences: int
    words: int
    words_without_punctuation: int
    types: int
    mean_length: float
    lengths: dict[int, int]  # The number of sentences of each length.


@dataclasses.dataclass(frozen=True)
class Account:
    seed: int
    is_control: bool
    edits: tuple[EditAccount, ...]
    holds: Contents


def account_path(text: files.PathLike) -> epath.Path:
    return epath.Path(f"{os.fspath(text)}.account.json")


def write_account(text: files.PathLike, account: Account) -> None:
    files.write_record(account_path(text), dataclasses.asdict(account), FORMAT_VERSION)


def read_account(text: files.PathLike) -> Account | None:
    """The account that lies beside a corpus's text, if there is one."""
    path = account_path(text)
    return read_typed(path, Account) if path.is_file() else None


def read_typed(path: files.PathLike, kind: type[_Record]) -> _Record:
    """The dataclass that was stored as a record."""
    record = files.read_record(path, FORMAT_VERSION)
    try:
        return pydantic.TypeAdapter(kind).validate_python(record)
    except pydantic.ValidationError:
        raise DamageError(f"{path}: is not whole", "Delete it, and repeat the command.") from None
