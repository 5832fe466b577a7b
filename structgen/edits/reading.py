"""Reading an edit as it is written: a verb, what it applies to, and options."""

import dataclasses
import re
from collections.abc import Callable, Iterable

from structgen.counts import parse_count
from structgen.edits.adding import Add
from structgen.edits.edit import OPTION, Edit
from structgen.edits.filters import Drop, Keep
from structgen.edits.functions import Function, SentenceFunction
from structgen.edits.lower_case import LowerCase
from structgen.edits.matching import MatchLength
from structgen.edits.rare_words import RareWords
from structgen.edits.reordering import EvenOdd, Reverse, Shuffle
from structgen.edits.thinning import DropRandom, KeepRandom
from structgen.errors import InputError, unknown

EditLike = str | Edit | SentenceFunction

_KINDS: tuple[type[Edit], ...] = (
    *(Drop, Keep, DropRandom, KeepRandom, Add, RareWords, MatchLength),
    *(Shuffle, EvenOdd, Reverse, LowerCase),
)
EDITS = {kind.verb: kind for kind in _KINDS}

_FUNCTION = re.compile(r"(?P<path>.+\.py)(?::(?P<name>\w*))?")
_OUTER_OPTION = (re.compile(rf"(?<!\S){OPTION}\Z"), re.compile(rf"\A{OPTION}(?!\S)"))


def read_edits(edits: EditLike | Iterable[EditLike]) -> tuple[Edit, ...]:
    """One edit or several, in an order that makes sense."""
    is_one = isinstance(edits, str) or not isinstance(edits, Iterable)
    read = tuple(map(read_edit, [edits] if is_one else edits))  # type: ignore[arg-type]
    for position, edit in enumerate(read):
        reordering = next((each for each in read[:position] if each.reorders), None)
        if edit.needs_trees and reordering:
            raise InputError(
                f"{edit}: needs trees, and words have none after `{reordering}`. Put it before"
                " that edit."
            )
    return read


def read_edit(edit: EditLike) -> Edit:
    """It opens no corpus and runs no file, so those need not exist yet."""
    if isinstance(edit, Edit):
        return edit
    if callable(edit):
        return Function.from_value(edit)
    if not isinstance(edit, str) or not edit.strip():
        raise InputError(f"{edit!r} is no edit. Give a text such as 'drop passive', or a function.")
    verb, *rest = edit.strip().split(maxsplit=1)
    if verb not in EDITS and (function := _FUNCTION.fullmatch(edit.strip())):
        if not function["name"]:
            raise InputError(f"{edit}: name the function too, as in {function['path']}:NAME.")
        return Function(function["name"], function["path"])
    if verb not in EDITS:
        raise InputError(
            f"{unknown('edit', verb, EDITS)} A Python function is FILE.py:NAME. On the command"
            " line, put each edit in quotes."
        )
    try:
        return _read(EDITS[verb], "".join(rest))
    except InputError as error:
        raise InputError(f"{edit}: {error}") from None


def _read(kind: type[Edit], text: str) -> Edit:
    """A pattern may hold spaces and backslashes, so the options are taken off its two ends."""
    options: dict[str, object] = {}
    for outer in _OUTER_OPTION:
        while text == _unquoted(text) and (option := outer.search(text)):
            name, value = option.groups()
            if name not in kind.option_names():
                raise InputError(
                    f"there is no option {name}. Write `{kind.usage}`, with quotes around a pattern"
                    " or a path that holds a =."
                )
            if name in options:
                raise InputError(f"{name} is given twice. Keep one.")
            options[name] = _VALUES[name](_unquoted(value))
            text = (text[: option.start()] + text[option.end() :]).strip()
    for field in dataclasses.fields(kind):
        if field.kw_only and field.default is dataclasses.MISSING and field.name not in options:
            raise InputError(f"{field.name} is missing. Write `{kind.usage}`.")
    return kind.of(_unquoted(text), **options)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _count(text: str) -> int:
    return 0 if text == "0" else parse_count(text)


def _share(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{text!r} is not a share. Write it like 0.5.") from None


_VALUES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("count", "types", "window", "words"), _count),
    **dict.fromkeys(("share", "tolerance"), _share),
    "like": str,
}
