"""Holding a user's files to what they were when an experiment was planned.

Small ones are copied into the experiment's folder, and stages read the copies. The others are
checked before a stage reads them, and again once it has.
"""

import dataclasses
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.experiments.pinning.manifest import CORPUS_KINDS, InputKind, StoredInput
from structgen.tokens import digests

FOLDER = "inputs"
MOST_COPIED_BYTES = 64 * 10**6

# The files that a stage reads when it is given a path. It must be fit to send to another process.
Listing = Callable[[str], Sequence[files.PathLike]]


class _CopyLayout(NamedTuple):
    """Where a copy's files come from, and what they are called there and here."""

    root: str
    names: tuple[str, ...]
    entry: str  # The path that the user gave. Like `names`, it is relative to `root`.


@dataclasses.dataclass(frozen=True)
class Pin:
    kind: InputKind
    path: str  # As the plan knows it.
    # What tells apart the uses of one path: a corpus's or module's name, or the suite or built-in
    # task that picks its own files from a folder.
    role: str
    location: str  # Where it was read. That is `path`, except in a repeat.
    listing: Listing = dataclasses.field(compare=False)
    sha256: str
    size: int  # In bytes.
    members: tuple[str, ...] = dataclasses.field(compare=False)  # As `StoredInput.files`.
    layout: _CopyLayout | None  # None unless it is copied.
    content: bytes | None = None  # What the copy holds, if it is not taken from `location`.

    @classmethod
    def of(
        cls,
        location: str,
        listing: Listing,
        kind: InputKind,
        role: str = "",
        *,
        most_bytes: int = MOST_COPIED_BYTES,
        folders_above: int = 0,
    ) -> Self:
        """The files as they are now. A copy keeps the names of so many `folders_above` them."""
        paths = list(listing(location))
        size = sum(epath.Path(file).stat().length for file in paths)
        is_copied = size <= most_bytes and epath.Path(location).exists()  # A glob does not exist.
        layout = _layout(location, paths, folders_above) if is_copied else None
        members = () if kind in CORPUS_KINDS else tuple(os.path.relpath(p, location) for p in paths)
        return cls(kind, location, role, location, listing, sha256(paths), size, members, layout)

    @classmethod
    def of_content(cls, location: str, content: bytes, kind: InputKind) -> Self:
        """A file that has been read already, and is kept as `content`."""
        file, digest = from_root(location), hashlib.sha256(content).hexdigest()
        layout = _CopyLayout(str(file.parent), (file.name,), file.name)
        listing, size = files.files_under, len(content)
        return cls(kind, location, "", location, listing, digest, size, (".",), layout, content)

    def source(self, experiment: epath.Path) -> str:
        """The path that a stage reads."""
        return str(files.absolute(experiment) / self.copy) if self.copy else self.location

    @property
    def copy(self) -> str | None:
        """The path of its copy, within the experiment's folder."""
        return f"{_home(self.sha256, self.layout)}/{self.layout.entry}" if self.layout else None

    def originals(self, experiment: epath.Path) -> dict[str, str]:
        """The paths of the copy, each with the user's path that it stands for."""
        if self.layout is None:
            return {}
        home = files.absolute(experiment) / _home(self.sha256, self.layout)
        root = self.layout.root.rstrip("/")
        return {f"{home}/": f"{root}/", self.source(experiment): self.path.rstrip("/")}

    def secure(self, experiment: epath.Path) -> None:
        """Sees that `source` holds what was planned. A copy that is lost or edited is made anew."""
        if self._is_at(self.source(experiment)):
            return
        if self.layout is None:
            raise self._changed()
        self._copy(self.layout, experiment / _home(self.sha256, self.layout))

    def confirm(self, experiment: epath.Path) -> None:
        """Follows reading, since the files may have changed while they were read."""
        if not self._is_at(self.source(experiment)):
            raise self._changed()

    def stored(self, name: str) -> StoredInput:
        location = str(from_root(self.location))
        described = (self.kind, name, self.path, self.role, location, self.sha256, self.size)
        return StoredInput(*described, self.copy, self.members)

    def _is_at(self, path: str) -> bool:
        return sha256_at(path, self.listing) == self.sha256

    def _copy(self, layout: _CopyLayout, home: epath.Path) -> None:
        """By way of a scratch folder, so that no other content ever lies under the copy's name."""
        with files.scratch_folder() as scratch:
            for name in layout.names:
                if self.content is not None:
                    (scratch / name).write_bytes(self.content)
                elif (original := epath.Path(layout.root, name)).is_file():
                    with original.open("rb") as stream, files.writing(scratch / name) as copy:
                        shutil.copyfileobj(stream, copy)
            if not self._is_at(str(scratch / layout.entry)):
                raise self._changed()
            files.copy_folder(scratch, home)
        for path in files.files_under(home):
            if str(path.relative_to(home)) not in layout.names:
                path.unlink(missing_ok=True)

    def _changed(self) -> InputError:
        return InputError(
            f"{self.location}: has changed or gone since the experiment was planned. Restore it and"
            " repeat the command, or add --redo to use it as it is now."
        )


def sha256(paths: Sequence[files.PathLike]) -> str:
    """That of a single file is what `sha256sum` prints."""
    of_files = digests.of_files(paths)
    return of_files[0] if len(paths) == 1 else files.digest(of_files)


def sha256_at(path: str, listing: Listing) -> str | None:
    """None if the files are not there."""
    try:
        return sha256(listing(path))
    except (InputError, FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def from_root(path: files.PathLike) -> epath.Path:
    """An absolute path, in which a link keeps its own name."""
    return epath.Path(path if files.is_remote(path) else os.path.abspath(path))


def _home(digest: str, layout: _CopyLayout) -> str:
    return f"{FOLDER}/{files.digest([digest, layout.names, layout.entry])[:12]}"


def _layout(path: str, paths: Iterable[files.PathLike], folders_above: int) -> _CopyLayout | None:
    """Names stay as they are, since tasks, subtasks and editions are called after them."""
    entry, members = from_root(path), list(map(from_root, paths))
    parents = list(entry.parents)
    for root in parents[min(folders_above, len(parents) - 1) :]:
        if all(member.is_relative_to(root) for member in members):
            names = tuple(str(member.relative_to(root)) for member in members)
            # EWoK's authors ask that its items never lie open, and folders of results are shared.
            if any("ewok" in name.lower() for name in names):
                return None
            return _CopyLayout(str(root), names, str(entry.relative_to(root)))
    return None
