"""The report's folder, which is replaced whole and never holds anything else."""

from collections.abc import Iterator, Mapping
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import InputError

FORMAT_VERSION = 1
RECORD = "report.json"
PAGE = "index.html"


def check_replaceable(out: files.PathLike) -> list[str]:
    """The files of the report that `out` holds. Anything else there is refused."""
    folder = files.absolute(out)
    if folder.is_file():
        raise InputError(f"{out}: is a file. Name a new folder, or an earlier report's.")
    listed: list[str] = []
    if (folder / RECORD).is_file():
        listed = [RECORD, *files.read_record(folder / RECORD, FORMAT_VERSION).get("files", ())]
    present = []
    for name in _names(folder):
        if name not in listed:
            raise InputError(
                f"{out}: holds {name}, which is no part of a report, and a report replaces its"
                " folder whole. Move that away, or choose a new --out."
            )
        present.append(name)
    return present


def replace(out: files.PathLike, contents: Mapping[str, bytes], summary: Mapping[str, Any]) -> None:
    """The page goes first and comes back last, so a report that has one is whole."""
    old = [name for name in check_replaceable(out) if name != RECORD]
    folder = files.make_folder(out)
    # If this is interrupted, the next attempt must still know every file for its own.
    files.write_record(folder / RECORD, {"files": sorted({*old, *contents})}, FORMAT_VERSION)
    for name in sorted(old, key=lambda name: name != PAGE):
        (folder / name).unlink(missing_ok=True)
    for name in sorted(contents, key=lambda name: name == PAGE):
        with files.writing(folder / name) as stream:
            stream.write(contents[name])
    files.write_record(folder / RECORD, {**summary, "files": sorted(contents)}, FORMAT_VERSION)


def _names(folder: epath.Path, prefix: str = "") -> Iterator[str]:
    for entry in files.contents(folder):
        if entry.is_dir() and not prefix and entry.name in ("tables", "figures"):
            yield from _names(entry, f"{entry.name}/")
        else:
            yield prefix + entry.name
