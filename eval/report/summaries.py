"""Every number of a report, for programs."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from structgen.eval.report import spreadsheet
from structgen.eval.report.cells import Cell

Summary = dict[str, Any]
_Row = dict[str, Any]


def summarize(title: str, scale: str, cell: Cell) -> Summary:
    """A cell as callers and report.json get it."""
    estimates = {name: found for name in cell.metrics if (found := cell.estimate(name))}
    return {
        "experiment": title,
        "scale": scale,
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


def long_tables(cells: Sequence[tuple[Summary, Cell]]) -> dict[str, bytes]:
    """The CSV files with a row for each cell's metric, run's metric and checkpoint."""
    tables = {
        "cells.csv": (row for summary, _ in cells for row in _cell_rows(summary)),
        "runs.csv": (row for pair in cells for row in _run_rows(*pair)),
        "curves.csv": (row for pair in cells for row in _curve_rows(*pair)),
    }
    return {name: spreadsheet.to_csv(rows) for name, rows in tables.items()}


def _head(summary: Summary) -> _Row:
    """A user's label may have any name, so labels get a prefix."""
    labels = {f"label.{name}": value for name, value in summary["labels"].items()}
    return {key: summary[key] for key in ("experiment", "scale", "kind")} | labels


def _cell_rows(summary: Summary) -> Iterator[_Row]:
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


def _run_rows(summary: Summary, cell: Cell) -> Iterator[_Row]:
    for run in (*cell.runs, *cell.absent):
        seeds = " ".join(str(seed) for seed in run.seeds if seed is not None)
        head = _head(summary) | {
            "folder": os.fspath(run.folder),
            "seeds": seeds,
            "status": run.status,
        }
        yield from [head | {"metric": m, "value": v} for m, v in run.scores.items()] or [head]


def _curve_rows(summary: Summary, cell: Cell) -> Iterator[_Row]:
    for run in cell.runs:
        for step, scores in run.curve.items():
            place = {"folder": os.fspath(run.folder), "step": step, "in_mean": step in run.steps}
            yield {**_head(summary), **place, **scores}
