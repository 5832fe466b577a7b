"""Holds a pattern to the words of the test items that it targets, from the user's copy of them."""

import dataclasses
import re
from collections.abc import Iterator

from etils import epath

from structgen import files
from structgen.corpora.sources import extension, plain_name
from structgen.errors import InputError
from structgen.patterns.matching import Condition, Step
from structgen.patterns.pattern import TreePattern

_WORD = re.compile(r"[^\W\d_]+")
_BLIMP_FIELDS = ("sentence_good", "sentence_bad")


def narrowed(pattern: TreePattern, source: epath.Path) -> TreePattern:
    """The pattern, whose listed token must be a word of a file, or of the targets in a folder."""
    paths = _files(source, pattern.targets)
    words = {
        word for path in paths for text in _texts(path) for word in _WORD.findall(text.lower())
    }
    if not words:
        raise InputError(f"{source}: has no words. Give BLiMP, Zorro, or a file of words.")
    is_listed = Condition("LOWER", "IN", frozenset(words))

    def narrow(step: Step) -> Step:
        if step.right != pattern.listed:
            return step
        return dataclasses.replace(step, conditions=(*step.conditions, is_listed))

    alternatives = tuple(tuple(map(narrow, steps)) for steps in pattern.alternatives)
    return dataclasses.replace(pattern, alternatives=alternatives, paths=(*pattern.paths, *paths))


def _files(source: epath.Path, targets: tuple[str, ...]) -> list[epath.Path]:
    if source.is_file():
        return [source]
    if not source.exists():
        raise InputError(f"{source}: does not exist. Give BLiMP, Zorro, or a file of words.")
    names = {f"{target.lower()}{suffix}" for target in targets for suffix in (".jsonl", ".txt")}
    if paths := [path for path in files.files_under(source) if plain_name(path) in names]:
        return sorted(paths, key=plain_name)
    raise InputError(
        f"{source}: holds none of the pattern's targets ({', '.join(targets)}). Give a folder that"
        " does, or a file of words."
    )


def _texts(path: epath.Path) -> Iterator[str]:
    if extension(path) == ".jsonl":
        items = (item for _, item in files.read_json_lines(path))
        return (str(item.get(field, "")) for item in items for field in _BLIMP_FIELDS)
    return (line for _, line in files.read_lines(path))
