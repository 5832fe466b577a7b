"""The report: run folders in; one HTML page, CSV and LaTeX tables and PDF figures out."""

from collections.abc import Sequence
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.reporting.folder import Report, earlier_files, page_of, replace_report


def write_report(
    folders: files.Paths, *, out: files.PathLike, downstream: files.PathLike | None = None
) -> dict[str, Any]:
    """Reports on the experiments and runs in or under `folders`, replacing any report in `out`.

    `downstream` is a table of the public checkpoints' scores, for the `architectures`
    experiment. Returns the page's path, the findings, and each cell with its labels and metrics.
    """
    if not (given := files.as_paths(folders)):
        raise InputError("Name at least one folder to report on.")
    return {"page": page_of(out), **redraw(given, out, downstream).result}


def redraw(
    folders: Sequence[str], out: files.PathLike, downstream: files.PathLike | None = None
) -> Report:
    earlier_files(out)
    from structgen.reporting import chapters  # A comparison, or a report that is kept, needs none.

    report = chapters.drawn(folders, downstream)
    replace_report(out, report)
    return report
