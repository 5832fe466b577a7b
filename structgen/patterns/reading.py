"""Tells what a pattern's text stands for: a built-in, a file, or a regular expression."""

import dataclasses
import difflib
import os
import re
from pathlib import Path

from etils import epath

from structgen import files
from structgen.errors import InputError, unknown
from structgen.patterns.pattern import Pattern, TextPattern, TreePattern
from structgen.patterns.tree_files import read_tree_file
from structgen.patterns.word_lists import narrowed

BUILT_IN_FOLDER = Path(__file__).with_name("built_in")
_BUILT_IN_FILES = {path.stem: path for path in sorted(BUILT_IN_FOLDER.glob("*.yaml"))}
_FILE_NAME = re.compile(
    r"[^\\|*+?^$(]*\.(jsonl?|ya?ml|txt)|(\.{0,2}|~|gs:/)(/[\w.-]+)+", re.IGNORECASE
)
_NAME = re.compile(r"[a-z]+([-_ ][a-z]+)*", re.IGNORECASE)


def built_in_patterns() -> list[TreePattern]:
    """As their files have them, so that one with a `listed` token takes any word there."""
    return [read_tree_file(path, name) for name, path in _BUILT_IN_FILES.items()]


def read_pattern(text: files.PathLike) -> Pattern:
    """The pattern that `text` names. `:PATH` after a name or a file gives it a list of words."""
    text = str(text)
    with_words = re.fullmatch(r"([\w-]+|.+\.(?:json|ya?ml)):(.+)", text)
    name, word_list = text, None
    if with_words and (with_words[1] in _BUILT_IN_FILES or _is_file(with_words[1])):
        name, word_list = with_words.groups()
    if name not in _BUILT_IN_FILES and not _is_file(name):
        _refuse_mistyped(with_words[1] if with_words else text, text)
        return _read_expression(text)
    pattern = read_tree_file(_BUILT_IN_FILES.get(name, name), text)
    if name not in _BUILT_IN_FILES:
        pattern = dataclasses.replace(pattern, paths=(epath.Path(name),))
    if pattern.listed and word_list is None:
        raise InputError(
            f"{name}: is for the words of its test items. Write {name}:PATH, where PATH is your"
            " folder of BLiMP or Zorro, or a file of words."
        )
    if word_list is None:
        return pattern
    if not pattern.listed:
        raise InputError(f"{name}: takes no list of words. Leave out `:{word_list}`.")
    return narrowed(pattern, epath.Path(word_list))


def _is_file(text: str) -> bool:
    """A plain word is never a file, so that its meaning does not depend on the working folder."""
    try:
        return not _NAME.fullmatch(text) and epath.Path(text).is_file()
    except (OSError, ValueError):  # An expression can be too long or too odd for a file's name.
        return False


def _refuse_mistyped(name: str, text: str) -> None:
    """As a regular expression, a slip in a name would match nothing, and pass for a result."""
    remedy = f"If it is a regular expression, write it as '(?:{text})'."
    if _FILE_NAME.fullmatch(name):
        raise InputError(f"{name}: no such file of patterns. Check the path. {remedy}")
    if _NAME.fullmatch(name):
        if os.path.isfile(name):
            raise InputError(f"{name}: is also a file's name. For that, write './{name}'. {remedy}")
        parts = set(re.split("[-_]", name.lower()))
        built_in_parts = {part for known in _BUILT_IN_FILES for part in known.split("-")}
        is_like_a_name = len(parts) > 1 and parts & {*built_in_parts, "clause"}
        if is_like_a_name or difflib.get_close_matches(name.lower(), _BUILT_IN_FILES, cutoff=0.8):
            raise InputError(f"{unknown('built-in pattern', name, _BUILT_IN_FILES)} {remedy}")


def _read_expression(text: str) -> TextPattern:
    if not text:
        raise InputError("A pattern is empty. Give a name, a regular expression or a file.")
    if "RIGHT_ID" in text:
        raise InputError("Tree patterns are read from a file. Save this one, and give its path.")
    try:
        return TextPattern(name=text, expression=re.compile(text))
    except re.error as error:
        raise InputError(
            f"{text!r} is not a regular expression: {error}. Correct it, or put a backslash before"
            " a sign that stands for itself."
        ) from None
