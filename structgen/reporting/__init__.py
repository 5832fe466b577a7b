"""The report: run folders in; one HTML page, CSV and LaTeX tables and PDF figures out."""

import base64
import importlib.metadata
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import pandas as pd
from etils import epath

from structgen import files
from structgen.checksums import Checksums
from structgen.errors import InputError
from structgen.eval.results import RunSet, find_runs
from structgen.reporting import (
    architectures,
    latex,
    long_form,
    plotting,
    provenance,
    samples,
    suites,
    transformations,
    trends,
)
from structgen.reporting.averaging import build_cells
from structgen.reporting.cells import Cell
from structgen.reporting.controls import controls_table
from structgen.reporting.corpora import CORPUS_LAYOUTS, corpus_blocks
from structgen.reporting.document import PUBLISHED, SMOKE, Block, Figure, Table, template
from structgen.reporting.downstream import read_downstream
from structgen.reporting.findings import finding
from structgen.reporting.groups import Group, all_groups, loss_groups
from structgen.reporting.studies import Studies

__all__ = ["read_downstream", "write_report"]

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD = "report.json"
_PAGE = "index.html"
_IN_THE_PAPERS_FIGURES = ("depth", "words", "vocab_size")
_SENTENCE_END = re.compile(r"(?<=\.) +(?=[A-Z])")


def write_report(
    folders: files.Paths, *, out: files.PathLike, downstream: files.PathLike | None = None
) -> dict[str, Any]:
    """Reports on the experiments and runs in or under `folders`, replacing any report in `out`.

    `downstream` is a table of the public checkpoints' scores, for the `architectures`
    experiment. Returns the page's path, the findings, and each cell with its labels and metrics.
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
        renderer = _Renderer(slug, found.scale, contents)
        chapters[slug] = _chapter(found, title, cells, scores, renderer)
    version = importlib.metadata.version("structgen")
    page = template("page.html").render(chapters=chapters, smoke=SMOKE, version=version)
    contents[_PAGE] = page.encode()
    contents |= long_form.csv_files(summaries)
    findings = [own for chapter in chapters.values() for own in chapter["findings"]]
    result = {"findings": findings, "cells": list(summaries.values())}
    _replace(out, contents, result)
    return {"page": os.fspath(epath.Path(out) / _PAGE), **result}


def _chapter(
    found: RunSet,
    title: str,
    cells: Sequence[Cell],
    downstream: pd.DataFrame | None,
    renderer: "_Renderer",
) -> dict[str, Any]:
    """What the page shows of one experiment. Its main figure moves up beside its first finding."""
    groups, head = all_groups(cells), {"experiment": title, "scale": found.scale}
    findings = [(group, head | own) for group in groups if (own := finding(group))]
    sections = {n: list(own) for n, own in _sections(found, cells, groups, downstream).items()}
    figures = [b for own in sections.values() for b in own if isinstance(b, Figure)]
    suited = (f for group, _ in findings[:1] for f in figures if f.leads == group.name)
    main = min(suited, key=lambda figure: figure.rank, default=None)
    return {
        "title": title,
        "scale": found.scale,
        "findings": [own for _, own in findings],
        "main": main and renderer.figure(main),
        "notes": [*found.notes, *provenance.progress(found, cells)],
        "sections": {
            name: list(renderer.items(block for block in own if block is not main))
            for name, own in sections.items()
        },
    }


def _sections(
    found: RunSet, cells: Sequence[Cell], groups: Sequence[Group], downstream: pd.DataFrame | None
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
        study, replicated = "poster", list(suites.poster(cells, found.scale))
    is_paper = study == "paper" and bool(replicated)
    tasks, studies = [group for group in groups if group.task], Studies(found.layout, found.scale)
    measured = [*groups, *([] if replicated else loss_groups(cells))]
    drawn = _IN_THE_PAPERS_FIGURES if is_paper else ()
    chain = itertools.chain.from_iterable
    return {
        f"After {PUBLISHED[study]}": replicated,
        "Published figures": studies.blocks(groups),
        "Structural corpora": suites.structural_corpora(cells, as_figure_4=study == "poster"),
        "Accuracy": chain(transformations.accuracies(g, drawn=not is_paper) for g in tasks),
        "Suites": suites.scores(cells),
        "Against settings": chain(trends.against_settings(group, drawn) for group in groups),
        "Controls": [controls_table(cells)],
        "What the outputs are": chain(map(transformations.rules, tasks)),
        "Over checkpoints": chain(
            trends.over_steps(group, studies.points, leads=studies.are_over_steps)
            for group in measured
        ),
        "Constructions and errors": chain(map(samples.tables, tasks)),
        "Training data": provenance.training_sets(cells),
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


class _Renderer:
    """Gives what the page shows of one experiment's blocks, and adds their files to `contents`."""

    def __init__(self, slug: str, scale: str, contents: dict[str, bytes]) -> None:
        self._slug, self._scale, self._contents = slug, scale, contents
        self._said: dict[bool, set[str]] = {False: set(), True: set()}  # By whether it is folded.

    def items(self, blocks: Iterable[Block]) -> Iterator[str | dict[str, Any]]:
        for block in blocks:
            if isinstance(block, str):
                yield block
            elif isinstance(block, Figure):
                yield self.figure(block)
            elif block.rows:
                yield from map(self._table, block.placed(self._scale))

    def figure(self, figure: Figure) -> dict[str, Any]:
        pdf = self._path(figure, "figures/{}.pdf")
        svg, self._contents[pdf] = plotting.save(figure, self._scale)
        narrow, _ = plotting.save(figure, self._scale, plotting.NARROW)
        # A smoke test's heading takes the warning's place in the figure.
        caption = f"{figure.caption} {figure.warning}" if self._scale == "smoke" else figure.caption
        return {
            "block": figure,
            "caption": self._unsaid(caption, is_folded=False),
            "links": {"PDF": pdf},
            "image": base64.b64encode(svg).decode(),
            "narrow": base64.b64encode(narrow).decode(),
        }

    def _table(self, table: Table) -> dict[str, Any]:
        csv, tex = self._path(table, "tables/{}.csv"), self._path(table, "tables/{}.tex")
        self._contents[csv] = table.to_csv(self._scale)
        self._contents[tex] = latex.to_latex(table, self._scale, label=PurePath(tex).stem)
        is_folded = len(table.rows) > table.open_rows
        return {
            "block": table,
            "caption": self._unsaid(f"{table.caption} {table.legend}", is_folded=is_folded),
            "links": {"CSV": csv, "LaTeX": tex},
            "image": "",
            "folded": is_folded,
        }

    def _unsaid(self, caption: str, *, is_folded: bool) -> str:
        """The page says a thing once. LaTeX keeps whole captions, since a table may travel."""
        sentences = _SENTENCE_END.split(caption.strip())
        new = [s for s in sentences if s not in self._said[False] | self._said[is_folded]]
        self._said[is_folded].update(new)
        return " ".join(new)

    def _path(self, block: Table | Figure, form: str) -> str:
        # A user's task or suite may have any name, even that of one of our tables.
        name = re.sub(r"[^\w.-]+", "-", f"{self._slug}-{block.name}")
        return form.format(_unused(name, form, self._contents))


def _summary(title: str, scale: str, cell: Cell) -> dict[str, Any]:
    """A cell as callers and report.json get it."""
    return {
        "experiment": title,
        "scale": scale,
        "kind": cell.kind,
        "labels": cell.labels,
        "runs": len(cell.runs),
        "planned": len(cell.runs) + len(cell.absent),
        "marks": [*cell.states, *dict.fromkeys(mark for run in cell.runs for mark in run.marks)],
        "over": cell.over,
        "steps": list(cell.steps),
        "metrics": {
            measure.key: {"mean": e.mean, "sd": e.sd, "interval": e.interval and list(e.interval)}
            for measure, e in cell.estimates.items()
        },
    }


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


def _replace(out: files.PathLike, contents: Mapping[str, bytes], result: Mapping[str, Any]) -> None:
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
    files.write_record(record, {**result, "files": sorted(contents)}, FORMAT_VERSION)
