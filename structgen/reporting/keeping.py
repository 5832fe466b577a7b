"""An experiment's own report, which is drawn again only if that could give another."""

import contextlib
import importlib.util
import logging
import os
from collections.abc import Collection
from typing import Any

from etils import epath

import structgen
from structgen import files, reporting, warned
from structgen.errors import InputError
from structgen.eval.stored.plan_records import DOWNSTREAM, PLAN, RECEIPTS, PlanRecord
from structgen.reporting.folder import FORMAT_VERSION, page_of, stored_result

logger = logging.getLogger(__name__)

_FOLDER, _ORIGIN = "report", ".origin.json"
_LIBRARIES = ("jinja2", "matplotlib", "numpy", "pandas", "pylatexenc", "scipy")
# Every command writes these anew. The report reads two of them, which count by their content.
_REWRITTEN = (_FOLDER, RECEIPTS, "results.json", PLAN, DOWNSTREAM)


def current_report(experiment: epath.Path) -> dict[str, Any]:
    """What `write_report` returns for the experiment's report, with the same warnings."""
    out = experiment / _FOLDER
    if files.is_remote(experiment):  # Asking a bucket about each file is as slow as reading it.
        return reporting.write_report([experiment], out=out)
    code = _code()
    source = _source(experiment, code)  # Before the drawing, during which other runs may finish.
    with contextlib.suppress(InputError, KeyError):
        origin = files.read_record(out / _ORIGIN, FORMAT_VERSION)
        if (origin["source"], origin["content"]) == (source, _content(out)):
            result = stored_result(out)
            for warning in origin["warnings"]:
                logger.warning(warning)
            return {"page": page_of(out), **result}
    with warned.noting("structgen") as warnings:
        report = reporting.redraw([os.fspath(experiment)], out)
    # After an upgrade, a process goes on with the code that it has loaded.
    is_as_loaded = all(stamp.is_older_than(files.IMPORTED_AT) for stamp in code.values())
    if report.is_self_contained and is_as_loaded and logger.isEnabledFor(logging.WARNING):
        origin = {"source": source, "content": _content(out), "warnings": warnings}
        files.write_record(out / _ORIGIN, origin, FORMAT_VERSION)
    return {"page": page_of(out), **report.result}


def _source(experiment: epath.Path, code: dict[str, files.Stamp]) -> str:
    """A fingerprint of all that decides the report."""
    plan, table = PlanRecord.read(experiment / PLAN), experiment / DOWNSTREAM
    scores = files.file_digest(table) if table.is_file() else None
    return files.digest([code, plan.model_dump_json(), scores, _listing(experiment, _REWRITTEN)])


def _content(out: epath.Path) -> str:
    paths = files.files_under(out)
    return files.digest({str(path.relative_to(out)): files.file_digest(path) for path in paths})


def _code() -> dict[str, files.Stamp]:
    """Each of our own files, and the first of each library, which any installation replaces."""
    ours = _listing(os.path.dirname(structgen.__file__)).items()
    theirs = (spec.origin for spec in map(importlib.util.find_spec, _LIBRARIES) if spec)
    stamps = {path: stamp for path, stamp in ours if isinstance(stamp, files.Stamp)}
    return stamps | {path: files.stamp(path) for path in theirs if path}


def _listing(top: files.PathLike, skipped: Collection[str] = ()) -> dict[str, files.Stamp | str]:
    """Each file's stamp, and where each folder leads. Links are followed."""
    listing: dict[str, files.Stamp | str] = {}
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
                    listing[entry.path] = files.stamp(entry)
                elif entry.is_dir():
                    target = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    listing[entry.path] = target
                    if target not in seen:
                        seen.add(target)
                        folders.append(target)
    return listing
