"""The report: run folders in; one HTML page, CSV and LaTeX tables and PDF figures out."""

import base64
import collections
import importlib.metadata
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from etils import epath

from structgen import files
from structgen.checksums import Checksums
from structgen.errors import InputError
from structgen.eval.report import architectures, plotting, provenance, suites, transformations
from structgen.eval.report.architectures import read_downstream
from structgen.eval.report.cells import MEASURE, Cell, Measure, build_cells, per_run
from structgen.eval.report.corpora import CORPUS_LAYOUTS, corpus_blocks
from structgen.eval.report.document import PUBLISHED, SMOKE, Block, Figure, Table, template, to_csv
from structgen.eval.report.groups import controls_table, task_groups
from structgen.eval.results import RunSet, find_runs, long_table

__all__ = ["read_downstream", "write_report"]

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD = "report.json"
_PAGE = "index.html"
_TRAINED = ("pretrain", "finetune")


def write_report(
    folders: files.Paths, *, out: files.PathLike, downstream: files.PathLike | None = None
) -> dict[str, Any]:
    """Reports on the experiments and runs in or under `folders`, replacing any report in `out`.

    `downstream` is a CSV file of the public checkpoints' scores, for the `architectures`
    experiment. Returns the path of the page, and each cell with its labels and metrics.
    """
    if not (given := files.as_paths(folders)):
        raise InputError("Name at least one folder to report on.")
    _earlier_files(out)
    scores = None if downstream is None else read_downstream(downstream)
    run_sets = find_runs(given)
    if scores is not None and all(found.layout != "architectures" for found in run_sets):
        raise InputError("--downstream is for the architectures experiment alone. Drop it.")
    for run in (run for found in run_sets for run in found.runs if run.status == "unreadable"):
        logger.warning(f"{run.reason} The run is left out of every mean.")
    chapters, summaries, contents = dict[str, Any](), dict[Cell, Any](), dict[str, bytes]()
    for found in run_sets:
        cells, (slug, title) = build_cells(found.runs), _names(found, len(run_sets), chapters)
        summaries |= {cell: _summary(title, found.scale, cell) for cell in cells}
        logger.info(f"Drawing the report of {title}")
        blocks = _sections(found, cells, scores).items()
        items = {name: list(_render(own, slug, found.scale, contents)) for name, own in blocks}
        notes = [*found.notes, *provenance.progress(found, cells)]
        chapters[slug] = {"title": title, "scale": found.scale, "notes": notes, "sections": items}
    version = importlib.metadata.version("structgen")
    page = template("page.html").render(chapters=chapters, smoke=SMOKE, version=version)
    contents[_PAGE] = page.encode()
    contents |= _long_files(summaries)
    _replace(out, contents, list(summaries.values()))
    return {"page": os.fspath(epath.Path(out) / _PAGE), "cells": list(summaries.values())}


def _sections(
    found: RunSet, cells: Sequence[Cell], downstream: pd.DataFrame | None
) -> dict[str, Iterable[Block]]:
    study, replicated = "paper", list[Block]()
    if found.layout == "architectures":
        own = (folder / "downstream.csv" for folder in found.folders)
        if downstream is None and (path := next((p for p in own if p.is_file()), None)):
            Checksums(path.parent).check(path)
            downstream = read_downstream(path)
        replicated += architectures.blocks(cells, downstream)
    elif found.layout in CORPUS_LAYOUTS:
        replicated += corpus_blocks(found.layout, cells, found.scale)
    elif found.layout == "structure":
        study, replicated = "poster", list(suites.poster(cells))
    drawn, tasks = study == "poster" or not replicated, task_groups(cells)
    chain = itertools.chain.from_iterable
    return {
        f"After {PUBLISHED[study]}": replicated,
        "Structural corpora": suites.structural_corpora(cells, as_figure_4=study == "poster"),
        "Accuracy": chain(transformations.accuracies(group, drawn=drawn) for group in tasks),
        "Suites": suites.scores(cells),
        "Controls": [controls_table(cells)],
        "Which rule": chain(map(transformations.rules, tasks)),
        "Over checkpoints": chain(map(transformations.curves, tasks)),
        "Constructions and errors": chain(map(transformations.outputs, tasks)),
        "Marks": [provenance.marks(cells)],
        "What is absent": [provenance.absent(found, cells)],
        "Provenance": provenance.tables(found, cells),
    }


def _names(found: RunSet, count: int, taken: Iterable[str]) -> tuple[str, str]:
    """A start for file names and a title, both different for each of `count` sets."""
    stem = re.sub(r"[^a-z0-9]+", "-", found.name.lower())[:40].strip("-") or "experiment"
    title = f"{found.name} (smoke)" if found.scale == "smoke" and count > 1 else found.name
    stem = f"smoke-{stem}" if found.scale == "smoke" else stem
    slug = _unused(stem, "{}", taken)
    return slug, title if slug == stem else f"{title} ({slug.rpartition('-')[2]})"


def _unused(name: str, form: str, taken: Iterable[str]) -> str:
    """`name`, with a number if its `form` is taken in any letter case."""
    used, numbered = set(map(str.lower, taken)), (f"{name}-{n}" for n in itertools.count(2))
    return next(n for n in itertools.chain([name], numbered) if form.format(n).lower() not in used)


def _render(
    blocks: Iterable[Block], slug: str, scale: str, contents: dict[str, bytes]
) -> Iterator[str | dict[str, Any]]:
    """What the page shows of each block. Their files are added to `contents`."""

    def path(block: Table | Figure, form: str) -> str:
        # A user's task or suite may have any name, even that of one of our tables.
        name = re.sub(r"[^\w.-]+", "-", f"{slug}-{block.name}")
        return form.format(_unused(name, form, contents))

    for block in blocks:
        if isinstance(block, str):
            yield block
        elif isinstance(block, Figure):
            pdf = path(block, "figures/{}.pdf")
            svg, contents[pdf] = plotting.save(block, scale)
            yield {"block": block, "links": {"PDF": pdf}, "image": base64.b64encode(svg).decode()}
        elif block.rows:
            for table in block.placed(scale):
                csv, tex = path(table, "tables/{}.csv"), path(table, "tables/{}.tex")
                contents |= {csv: table.to_csv(scale), tex: table.to_latex(scale)}
                yield {"block": table, "links": {"CSV": csv, "LaTeX": tex}, "image": ""}


def _summary(title: str, scale: str, cell: Cell) -> dict[str, Any]:
    """A cell as callers and report.json get it."""
    return {
        "experiment": title,
        "scale": scale,
        "kind": cell.kind,
        "labels": cell.labels,
        "runs": len(cell.runs),
        "planned": len(cell.runs) + len(cell.absent),
        "marks": list(cell.marks),
        "over": cell.over,
        "steps": list(cell.steps),
        "metrics": {
            measure.key: {"mean": e.mean, "sd": e.sd, "interval": e.interval and list(e.interval)}
            for measure, e in cell.estimates.items()
        },
    }


def _long_files(summaries: Mapping[Cell, Mapping[str, Any]]) -> dict[str, bytes]:
    """The CSV files with a row for each cell's metric, run's metric and checkpoint."""
    table = long_table(run for cell in summaries for run in cell.runs)
    scores, points = _keyed(per_run(table, summaries).assign(step=0)), _keyed(table)
    cells, runs, curves = list[Any](), list[Any](), list[Any]()
    for cell, summary in summaries.items():
        head = {key: summary[key] for key in ("experiment", "scale", "kind")}
        head |= {f"label.{name}": value for name, value in cell.labels.items()}  # Of any name.
        row = head | {key: summary[key] for key in ("runs", "planned", "over")}
        row |= {"marks": ", ".join(cell.marks), "steps": " ".join(map(str, cell.steps))}
        found = cell.estimates.items()
        cells += [row | {"metric": m.key, "mean": e.mean, **e.spread} for m, e in found] or [row]
        for run in (*cell.runs, *cell.absent):
            place = head | {"folder": run.name, "marks": ", ".join(run.marks)}
            row = place | {"seeds": provenance.seeds(run, " "), "status": run.status}
            own = scores[run.name][0].items()
            runs += [row | {"metric": key, "value": value} for key, value in own] or [row]
            for step, values in points[run.name].items() if run.kind in _TRAINED else ():
                curves.append(place | {"step": step, "in_mean": step in run.steps} | values)
    return {"cells.csv": to_csv(cells), "runs.csv": to_csv(runs), "curves.csv": to_csv(curves)}


def _keyed(rows: pd.DataFrame) -> dict[str, dict[Any, dict[str, float]]]:
    """Values by run, step and their measure's key."""
    found: Any = collections.defaultdict(lambda: collections.defaultdict(dict))
    for run, step, *measure, value in rows[["run", "step", *MEASURE, "value"]].to_numpy():
        found[run][step][Measure(*measure).key] = value
    return found


def _earlier_files(out: files.PathLike) -> list[str]:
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


def _replace(out: files.PathLike, contents: Mapping[str, bytes], cells: Sequence[Any]) -> None:
    """The page goes first and comes back last, so a report that has one is whole."""
    old, folder = _earlier_files(out), files.make_folder(out)
    record = folder / _RECORD
    # If this is interrupted, the next attempt must still know every file for its own.
    files.write_record(record, {"files": sorted({*old, *contents})}, FORMAT_VERSION)
    for name in sorted(old, key=lambda name: name != _PAGE):
        (folder / name).unlink(missing_ok=True)
    for name in sorted(contents, key=lambda name: name == _PAGE):
        with files.writing(folder / name) as stream:
            stream.write(contents[name])
    files.write_record(record, {"cells": cells, "files": sorted(contents)}, FORMAT_VERSION)
