"""An experiment's own report, which is drawn again only if that could give another."""

import contextlib
import functools
import importlib.metadata
import logging
import os
from collections.abc import Collection, Iterator
from typing import Any

from etils import epath

import structgen
from structgen import files, reporting
from structgen.errors import InputError
from structgen.eval.stored.plan_records import DOWNSTREAM, PLAN, RECEIPTS, PlanRecord
from structgen.reporting.folder import FORMAT_VERSION, logger, page_of, stored_result

_FOLDER, _ORIGIN = "report", ".origin.json"
_LIBRARIES = ("jinja2", "matplotlib", "numpy", "scipy")
# Every command writes these anew. The report reads two of them, which count by their content.
_REWRITTEN = (_FOLDER, RECEIPTS, "results.json", PLAN, DOWNSTREAM)


def current_report(experiment: epath.Path) -> dict[str, Any]:
    """What `write_report` returns for the experiment's report, with the same warnings."""
    out = experiment / _FOLDER
    if files.is_remote(experiment):  # Asking a bucket about each file is as slow as reading it.
        return reporting.write_report([experiment], out=out)
    source = _source(experiment)  # Before the drawing, during which other runs may finish.
    with contextlib.suppress(InputError, KeyError):
        origin = files.read_record(out / _ORIGIN, FORMAT_VERSION)
        if (origin["source"], origin["content"]) == (source, _content(out)):
            result = stored_result(out)
            for warning in origin["warnings"]:
                logger.warning(warning)
            return {"page": page_of(out), **result}
    with _noted_warnings() as warnings:
        result = reporting.write_report([experiment], out=out)
    origin = {"source": source, "content": _content(out), "warnings": warnings}
    files.write_record(out / _ORIGIN, origin, FORMAT_VERSION)
    return result


def _source(experiment: epath.Path) -> str:
    """A fingerprint of all that decides the report."""
    plan, table = PlanRecord.read(experiment / PLAN), experiment / DOWNSTREAM
    scores = files.file_digest(table) if table.is_file() else None
    return files.digest([_code(), plan.model_dump_json(), scores, _stamps(experiment, _REWRITTEN)])


def _content(out: epath.Path) -> str:
    paths = files.files_under(out)
    return files.digest({str(path.relative_to(out)): files.file_digest(path) for path in paths})


@functools.cache  # A process goes on with the code that it has loaded.
def _code() -> str:
    stamps = _stamps(os.path.dirname(structgen.__file__))
    return files.digest([stamps, list(map(importlib.metadata.version, _LIBRARIES))])


def _stamps(top: files.PathLike, skipped: Collection[str] = ()) -> list[tuple[str, object]]:
    """Each file's path and stamp, and where each folder leads. Links are followed."""
    stamps: list[tuple[str, object]] = []
    folders = [os.path.realpath(top)]
    seen = set(folders)
    for folder in folders:  # It grows as it is read.
        # Another command may delete files meanwhile. The next one then finds other stamps.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                is_skipped = folder == folders[0] and entry.name in skipped
                if is_skipped or entry.name.startswith((".", "__pycache__")):
                    continue
                if entry.is_file():
                    stamps.append((entry.path, files.stamp(entry)))
                elif entry.is_dir():
                    target = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    stamps.append((entry.path, target))
                    if target not in seen:
                        seen.add(target)
                        folders.append(target)
    return stamps


@contextlib.contextmanager
def _noted_warnings() -> Iterator[list[str]]:
    warnings: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return True

    logger.addFilter(note)
    try:
        yield warnings
    finally:
        logger.removeFilter(note)
