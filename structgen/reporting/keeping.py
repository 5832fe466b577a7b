"""An experiment's own report, which is drawn again only if that could give another."""

import contextlib
import logging
import os
from typing import Any

from etils import epath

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
    # Asking a bucket about each file is as slow as reading it.
    if files.is_remote(experiment) or not (code := files.code_fingerprint(_LIBRARIES)):
        return reporting.write_report([experiment], out=out)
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
    if report.is_self_contained and logger.isEnabledFor(logging.WARNING):
        origin = {"source": source, "content": _content(out), "warnings": warnings}
        files.write_record(out / _ORIGIN, origin, FORMAT_VERSION)
    return {"page": page_of(out), **report.result}


def _source(experiment: epath.Path, code: str) -> str:
    """A fingerprint of all that decides the report."""
    plan, table = PlanRecord.read(experiment / PLAN), experiment / DOWNSTREAM
    scores = files.file_digest(table) if table.is_file() else None
    stamps = files.stamps_under(experiment, _REWRITTEN)
    return files.digest([code, plan.model_dump_json(), scores, stamps])


def _content(out: epath.Path) -> str:
    paths = files.files_under(out)
    return files.digest({str(path.relative_to(out)): files.file_digest(path) for path in paths})
