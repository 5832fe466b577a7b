"""The examples in a task's files. Whether they have tags is decided for all the files at once."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

from structgen import files
from structgen.errors import InputError
from structgen.tasks import layouts
from structgen.tasks.columns import ColumnChoice
from structgen.tasks.examples import LINE_FORMS, Example
from structgen.tasks.layouts import Entry
from structgen.tasks.split_files import SplitFile, read_entries

Paths = Sequence[files.PathLike]


class Reader(Protocol):
    """What a task tells of its files."""

    @property
    def columns(self) -> ColumnChoice: ...

    @property
    def tags(self) -> tuple[str, ...]: ...

    def check_tag(self, tag: str, place: str) -> None: ...


def read_files(task: Reader, paths: Paths, beside: Callable[[], Paths]) -> list[list[Example]]:
    """The examples of each path. The files `beside` them are read only if they leave a doubt."""
    read = [read_entries(path, task.columns) for path in paths]
    if paths[1:] and (absent := frozenset.intersection(*(file.absent for file in read))):
        raise InputError(
            f"{paths[-1]}: has no column for {min(absent)} where --columns says, and nor has any"
            " other split. Correct --columns."
        )
    layouts.check_first_rows([file.entries for file in read if not file.is_named])
    known = {*task.tags, *(_tag(e.tag) for file in read for e in file.entries if e.tag)}
    are_tags = _end_in_tags(read, known, lambda: _others(beside(), paths, task.columns))
    given = [[_with_tag(e, are_tags=are_tags) for e in file.entries] for file in read]
    is_tagged = are_tags or any(entry.tag for entries in given for entry in entries)
    return [[_example(task, entry, is_tagged=is_tagged) for entry in each] for each in given]


def _end_in_tags(
    read: Sequence[SplitFile], known: Collection[str], others: Callable[[], list[SplitFile]]
) -> bool:
    if not (entries := _open_entries(read)):
        return False
    if (answer := layouts.plainly_tagged(entries, known)) is not None:
        return answer
    if all(file.is_named for file in read):
        return False
    entries += _open_entries(file for file in others() if not file.is_named)
    answer = layouts.plainly_tagged(entries, known)
    return layouts.last_words_are_tags(entries) if answer is None else answer


def _open_entries(read: Iterable[SplitFile]) -> list[Entry]:
    return [entry for file in read for entry in file.entries if entry.tag is None]


def _others(beside: Paths, paths: Paths, choice: ColumnChoice) -> list[SplitFile]:
    read, known = [], set(map(files.absolute, paths))
    for path in beside:
        with contextlib.suppress(InputError):  # It is refused when it is asked for.
            read += [] if files.absolute(path) in known else [read_entries(path, choice)]
    return read


def _with_tag(entry: Entry, *, are_tags: bool) -> Entry:
    if entry.tag is not None or not are_tags:
        return entry
    source, tag = entry.parts
    return entry._replace(source=source, tag=tag)


def _example(task: Reader, entry: Entry, *, is_tagged: bool) -> Example:
    source, target, linear = (
        " ".join(t.split()) for t in (entry.source, entry.target, entry.linear)
    )
    tag = _tag(entry.tag or "")
    if is_tagged:
        task.check_tag(tag, entry.place)
    elif task.tags:  # A grammar's own tags say no more than whether to copy.
        tag = task.tags[0] if source == target and not linear else task.tags[-1]
    if not (source and target):
        missing = "target" if source else "source"
        raise InputError(f"{entry.place}: the {missing} is empty. {LINE_FORMS}")
    known = (entry.brackets, entry.constructions, entry.is_seen, entry.columns)
    return Example(tag, source, target, entry.place, linear or None, *known)


def _tag(written: str) -> str:
    return " ".join(written.split()).lower().rstrip(": ")
