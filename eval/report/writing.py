"""From folders of runs to a report."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import InputError
from structgen.eval.report import folder, page, provenance, spreadsheet
from structgen.eval.report.cells import Cell, build_cells
from structgen.eval.report.chapters import build_sections
from structgen.eval.report.document import Chapter
from structgen.eval.report.downstream import read_downstream
from structgen.eval.report.studies import Study, find_studies

logger = logging.getLogger(__name__)

_Row = dict[str, Any]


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
    chapters, summaries, runs, curves = [], list[_Row](), list[_Row](), list[_Row]()
    for study, (title, slug) in zip(studies, _titles(studies), strict=True):
        cells = build_cells(study.runs)
        notes = [*study.notes, provenance.progress(study, cells)]
        chapters.append(
            Chapter(title, slug, study.scale, notes, build_sections(study, cells, scores))
        )
        for cell in cells:
            summaries.append(_summary(title, study, cell))
            runs += _run_rows(summaries[-1], cell)
            curves += _curve_rows(summaries[-1], cell)
    tables = {
        "cells": [row for s in summaries for row in _cell_rows(s)],
        "runs": runs,
        "curves": curves,
    }
    logger.info(f"Drawing the report of {len(summaries):,} cells")
    contents = page.render(chapters)
    contents |= {f"{name}.csv": spreadsheet.to_csv(rows) for name, rows in tables.items()}
    folder.replace(out, contents, {"cells": summaries})
    return {"page": os.fspath(epath.Path(out) / folder.PAGE), "cells": summaries}


def _titles(studies: Sequence[Study]) -> Iterator[tuple[str, str]]:
    """A title and a start for file names, both different for each study."""
    taken: set[str] = set()
    for study in studies:
        stem = re.sub(r"[^a-z0-9]+", "-", study.name.lower())[:40].strip("-") or "experiment"
        stem = f"smoke-{stem}" if study.scale == "smoke" else stem
        title = (
            f"{study.name} (smoke)" if study.scale == "smoke" and len(studies) > 1 else study.name
        )
        slug, count = stem, 1
        while slug in taken:
            count += 1
            slug = f"{stem}-{count}"
        taken.add(slug)
        yield title if count == 1 else f"{title} ({count})", slug


def _summary(title: str, study: Study, cell: Cell) -> _Row:
    estimates = {name: found for name in cell.metrics if (found := cell.estimate(name))}
    return {
        "experiment": title,
        "scale": study.scale,
        "kind": cell.kind,
        "labels": cell.labels,
        "runs": len(cell.runs),
        "planned": len(cell.runs) + len(cell.absent),
        "marks": list(cell.marks),
        "over": cell.over,
        "steps": list(cell.runs[0].steps) if cell.runs else [],
        "metrics": {
            name: {"mean": e.mean, "sd": e.sd, "interval": e.interval and list(e.interval)}
            for name, e in estimates.items()
        },
    }


def _head(summary: _Row) -> _Row:
    """A user's label may have any name, so labels get a prefix."""
    labels = {f"label.{name}": value for name, value in summary["labels"].items()}
    return {key: summary[key] for key in ("experiment", "scale", "kind")} | labels


def _cell_rows(summary: _Row) -> Iterator[_Row]:
    head = _head(summary) | {key: summary[key] for key in ("runs", "planned", "over")}
    head |= {"marks": ", ".join(summary["marks"]), "steps": " ".join(map(str, summary["steps"]))}
    if not summary["metrics"]:
        yield head
    for metric, found in summary["metrics"].items():
        low, high = found["interval"] or (None, None)
        yield head | {
            "metric": metric,
            "mean": found["mean"],
            "sd": found["sd"],
            "low": low,
            "high": high,
        }


def _run_rows(summary: _Row, cell: Cell) -> Iterator[_Row]:
    for run in (*cell.runs, *cell.absent):
        seeds = " ".join(str(seed) for seed in run.seeds if seed is not None)
        head = _head(summary) | {
            "folder": os.fspath(run.folder),
            "seeds": seeds,
            "status": run.status,
        }
        yield from [head | {"metric": m, "value": v} for m, v in run.scores.items()] or [head]


def _curve_rows(summary: _Row, cell: Cell) -> Iterator[_Row]:
    for run in cell.runs:
        for step, scores in run.curve.items():
            place = {"folder": os.fspath(run.folder), "step": step, "in_mean": step in run.steps}
            yield {**_head(summary), **place, **scores}
