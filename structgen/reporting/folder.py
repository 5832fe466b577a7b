"""A report's folder, which is replaced whole, and never holds anything else."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from etils import epath

from structgen import files
from structgen.errors import InputError

FORMAT_VERSION = 1
PAGE = "index.html"

_RECORD = "report.json"


class Report(NamedTuple):
    contents: Mapping[str, bytes]  # By their paths in the folder.
    result: Mapping[str, Any]  # What its caller gets.
    is_self_contained: bool  # Whether it follows from the runs' folders alone.


def page_of(out: files.PathLike) -> str:
    return os.fspath(epath.Path(out) / PAGE)


def stored_result(out: epath.Path) -> dict[str, Any]:
    record = files.read_record(out / _RECORD, FORMAT_VERSION)
    return {key: value for key, value in record.items() if key not in ("format_version", "files")}


def earlier_files(out: files.PathLike) -> list[str]:
    """The files of the report that `out` holds. Anything else there is refused."""
    folder, listed = files.absolute(out), []
    if folder.is_file():
        raise InputError(f"{out}: is a file. Name a new folder, or an earlier report's.")
    if (folder / _RECORD).is_file():
        listed = [_RECORD, *files.read_record(folder / _RECORD, FORMAT_VERSION).get("files", ())]
    ours = [folder / name for name in ("tables", "figures") if (folder / name).is_dir()]
    entries = (entry for place in (folder, *ours) for entry in files.contents(place))
    present = [entry.relative_to(folder).as_posix() for entry in entries if entry not in ours]
    if foreign := [name for name in present if name not in listed]:
        raise InputError(
            f"{out}: holds {foreign[0]}, which is no part of a report, and a report replaces its"
            " folder whole. Move that away, or choose a new --out."
        )
    return [name for name in present if name != _RECORD]


def replace_report(out: files.PathLike, report: Report) -> None:
    """The page goes first and comes back last, so a report that has one is whole."""
    contents, old, folder = report.contents, earlier_files(out), files.make_folder(out)
    record = folder / _RECORD
    # If this is interrupted, the next attempt must still know every file for its own.
    files.write_record(record, {"files": sorted({*old, *contents})}, FORMAT_VERSION)
    for name in sorted(old, key=lambda name: name != PAGE):
        (folder / name).unlink(missing_ok=True)
    for name in sorted(contents, key=lambda name: name == PAGE):
        with files.writing(folder / name) as stream:
            stream.write(contents[name])
    files.write_record(record, {**report.result, "files": sorted(contents)}, FORMAT_VERSION)
