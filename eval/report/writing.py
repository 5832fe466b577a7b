"""From folders of runs to a report."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval.report import folder, naming, page, provenance
from structgen.eval.report.cells import build_cells
from structgen.eval.report.chapters import build_sections
from structgen.eval.report.document import Chapter
from structgen.eval.report.downstream import read_downstream
from structgen.eval.report.studies import Study, find_studies
from structgen.eval.report.summaries import long_tables, summarize

logger = logging.getLogger(__name__)


def write_report(
    folders: files.Paths, *, out: files.PathLike, downstream: files.PathLike | None = None
) -> dict[str, Any]:
    """Reports on the experiments and runs in or under `folders`, replacing any report in `out`.

    `downstream` is a CSV file of the public checkpoints' scores, for the `architectures`
    experiment. Returns the path of the page, and each cell with its labels and metrics.
    """
    if not (given := files.as_paths(folders)):
        raise InputError("Name at least one folder to report on.")
    folder.check_replaceable(out)
    scores = None if downstream is None else read_downstream(downstream)
    studies = find_studies(given)
    if scores is not None and all(study.layout != "architectures" for study in studies):
        raise InputError("--downstream is for the architectures experiment alone. Drop it.")
    for run in (run for study in studies for run in study.runs if run.status == "unreadable"):
        logger.warning(f"{run.reason} The run is left out of every mean.")
    chapters, described = [], []
    for study, (title, slug) in zip(studies, _titles(studies), strict=True):
        cells = build_cells(study.runs)
        notes = [*study.notes, *provenance.progress(study, cells)]
        sections = build_sections(study, cells, scores)
        chapters.append(Chapter(title, slug, study.scale, notes, sections))
        described += [(summarize(title, study.scale, cell), cell) for cell in cells]
    summaries = [summary for summary, _ in described]
    logger.info(f"Drawing the report of {naming.counted(len(summaries), 'cell')}")
    contents = page.render(chapters) | long_tables(described)
    folder.replace(out, contents, {"cells": summaries})
    return {"page": os.fspath(epath.Path(out) / folder.PAGE), "cells": summaries}


def _titles(studies: Sequence[Study]) -> Iterator[tuple[str, str]]:
    """A title and a start for file names, both different for each study."""
    taken: set[str] = set()
    for study in studies:
        stem = re.sub(r"[^a-z0-9]+", "-", study.name.lower())[:40].strip("-") or "experiment"
        stem = f"smoke-{stem}" if study.scale == "smoke" else stem
        title = study.name + " (smoke)" * (study.scale == "smoke" and len(studies) > 1)
        slug, count = stem, 1
        while slug in taken:
            count += 1
            slug = f"{stem}-{count}"
        taken.add(slug)
        yield title if count == 1 else f"{title} ({count})", slug
