"""Holding a user's files to what they were when an experiment was planned.

Small ones are copied into the experiment's folder, and stages read the copies. The others are
checked before a stage reads them, and again once it has.
"""

import dataclasses
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

from etils import epath

from structgen import files
from structgen.errors import InputError

FOLDER = "inputs"
MOST_COPIED_BYTES = 64 * 10**6

# The files that a stage reads when it is given a path. It must be fit to send to another process.
Listing = Callable[[str], Sequence[files.PathLike]]


class _Layout(NamedTuple):
    """Where a copy's files come from, and what they are called there and here."""

    root: str
    names: tuple[str, ...]
    entry: str  # The path that the user gave. Like `names`, it is relative to `root`.


@dataclasses.dataclass(frozen=True)
class Pin:
    path: str  # As the user gave it.
    listing: Listing = dataclasses.field(compare=False)
    sha256: str
    size: int  # In bytes.
    layout: _Layout | None  # None unless it is copied.

    @classmethod
    def of(
        cls,
        path: str,
        listing: Listing = files.files_under,
        *,
        most_bytes: int = MOST_COPIED_BYTES,
        folders_above: int = 0,
    ) -> Self:
        """The files as they are now. A copy keeps the names of so many `folders_above` them."""
        paths = list(listing(path))
        size = sum(epath.Path(file).stat().length for file in paths)
        is_copied = size <= most_bytes and epath.Path(path).exists()  # A glob does not exist.
        layout = _layout(path, paths, folders_above) if is_copied else None
        return cls(path, listing, files.files_digest(paths), size, layout)

    def source(self, experiment: epath.Path) -> str:
        """The path that a stage reads."""
        return str(self._home(experiment) / self.layout.entry) if self.layout else self.path

    def originals(self, experiment: epath.Path) -> dict[str, str]:
        """The paths of the copy, each with the user's path that it stands for."""
        if self.layout is None:
            return {}
        folder = {f"{self._home(experiment)}/": f"{self.layout.root.rstrip('/')}/"}
        return folder | {self.source(experiment): self.path.rstrip("/")}

    def secure(self, experiment: epath.Path) -> None:
        """Sees that `source` holds what was planned. A copy that is lost or edited is made anew."""
        if self.layout is None:
            if not self._is_at(self.path):
                raise self._changed()
        elif not self._is_at(self.source(experiment)):
            self._copy(self.layout, experiment)

    def confirm(self, experiment: epath.Path) -> None:
        """Follows reading, since the files may have changed while they were read."""
        if not self._is_at(self.source(experiment)):
            raise self._changed()

    def describe(self, experiment: epath.Path) -> dict[str, Any]:
        copy = epath.Path(self.source(experiment))
        is_kept = self.layout and copy.exists()
        name = str(copy.relative_to(files.absolute(experiment))) if is_kept else None
        return {"path": self.path, "sha256": self.sha256, "bytes": self.size, "copy": name}

    def _home(self, experiment: epath.Path) -> epath.Path:
        assert self.layout
        name = files.digest([self.sha256, self.layout.names, self.layout.entry])[:12]
        return files.absolute(experiment) / FOLDER / name

    def _is_at(self, path: str) -> bool:
        try:
            return files.files_digest(self.listing(path)) == self.sha256
        except (InputError, FileNotFoundError, NotADirectoryError):
            return False

    def _copy(self, layout: _Layout, experiment: epath.Path) -> None:
        """By way of a scratch folder, so that no other content ever lies under the copy's name."""
        with files.scratch_folder() as scratch:
            for name in layout.names:
                if (original := epath.Path(layout.root, name)).is_file():
                    with original.open("rb") as stream, files.writing(scratch / name) as copy:
                        shutil.copyfileobj(stream, copy)
            if not self._is_at(str(scratch / layout.entry)):
                raise self._changed()
            home = self._home(experiment)
            files.copy_folder(scratch, home)
        for path in files.files_under(home):
            if str(path.relative_to(home)) not in layout.names:
                path.unlink(missing_ok=True)

    def _changed(self) -> InputError:
        return InputError(
            f"{self.path}: has changed or gone since the experiment was planned. Restore it and"
            " repeat the command, or add --redo to use it as it is now."
        )


def _layout(path: str, paths: Iterable[files.PathLike], folders_above: int) -> _Layout | None:
    """Names stay as they are, since tasks, subtasks and editions are called after them."""
    entry, members = _absolute(path), list(map(_absolute, paths))
    parents = list(entry.parents)
    for root in parents[min(folders_above, len(parents) - 1) :]:
        if all(member.is_relative_to(root) for member in members):
            names = tuple(str(member.relative_to(root)) for member in members)
            # EWoK's authors ask that its items never lie open, and folders of results are shared.
            if not any("ewok" in name.lower() for name in names):
                return _Layout(str(root), names, str(entry.relative_to(root)))
            break
    return None


def _absolute(path: files.PathLike) -> epath.Path:
    """A link keeps its own name."""
    return epath.Path(path if files.is_remote(path) else os.path.abspath(path))
