"""What a report holds: a chapter for each experiment, with its findings, tables and figures."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from structgen import files
from structgen.checksums import Checksums
from structgen.errors import InputError
from structgen.eval.stored.plan_records import DOWNSTREAM
from structgen.eval.stored.run_sets import RunSet, find_runs
from structgen.reporting import (
    accounts,
    architectures,
    effect_figures,
    effect_findings,
    effect_tables,
    effects,
    findings,
    long_form,
    provenance,
    samples,
    suites,
    transformations,
    trends,
)
from structgen.reporting.averaging import build_cells
from structgen.reporting.cells import Cell
from structgen.reporting.comparing import declared_table
from structgen.reporting.controls import controls_table
from structgen.reporting.corpora import CORPUS_LAYOUTS, corpus_blocks
from structgen.reporting.document import PUBLISHED, SMOKE, Block, Figure, template
from structgen.reporting.downstream import read_downstream
from structgen.reporting.folder import PAGE, Report
from structgen.reporting.grouping import all_groups, comparable_parts, loss_groups
from structgen.reporting.groups import Group
from structgen.reporting.pairing import Pairing, pair_up
from structgen.reporting.rendering import Exhibit, Renderer, unused_name
from structgen.reporting.statements import Finding
from structgen.reporting.studies import Studies
from structgen.version import VERSION

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_IN_THE_PAPERS_FIGURES = ("depth", "words", "vocab_size")


class _Chapter(NamedTuple):
    """What the page shows of one experiment."""

    title: str
    scale: str
    findings: list[Finding]
    main: Exhibit | None
    notes: list[str]
    sections: dict[str, list[str | Exhibit]]


def drawn(folders: Sequence[str], downstream: files.PathLike | None) -> Report:
    scores = None if downstream is None else read_downstream(downstream)
    run_sets = find_runs(folders)
    if scores is not None and all(run_set.layout != "architectures" for run_set in run_sets):
        raise InputError("--downstream is for the architectures experiment alone. Drop it.")
    runs = [run for run_set in run_sets for run in run_set.runs]
    for run in (run for run in runs if run.status == "unreadable"):
        logger.warning(f"{run.reason} The run is left out of every mean.")
    chapters, summaries, contents = dict[str, _Chapter](), dict[Cell, Any](), dict[str, bytes]()
    for run_set in run_sets:
        cells, (slug, title) = build_cells(run_set.runs), _names(run_set, len(run_sets), chapters)
        summaries |= {cell: _summary(title, run_set.scale, cell) for cell in cells}
        logger.info(f"Drawing the report of {title}")
        renderer = Renderer(slug, run_set.scale, contents)
        chapters[slug] = _chapter(run_set, title, cells, scores, renderer)
    page = template("page.html").render(chapters=chapters, smoke=SMOKE, version=VERSION)
    contents[PAGE] = page.encode()
    contents |= long_form.csv_files(summaries)
    stated = [f.model_dump(mode="json") for chapter in chapters.values() for f in chapter.findings]
    is_self_contained = not any(part.is_upgraded for run in runs for part in run.series or [run])
    result = {"findings": stated, "cells": list(summaries.values())}
    return Report(contents, result, is_self_contained)


def _chapter(
    run_set: RunSet,
    title: str,
    cells: Sequence[Cell],
    downstream: pd.DataFrame | None,
    renderer: Renderer,
) -> _Chapter:
    groups, declared, notes = all_groups(cells), list[Pairing](), list(run_set.notes)
    for spec in run_set.contrasts:
        try:
            declared.append(pair_up(cells, spec))
        except InputError as error:  # The rest of the report holds without it.
            notes.append(f"The declared contrast by {spec.by} is not shown. {error}")
            logger.warning(notes[-1])
    of_edits, held = effects.effects_of(cells), accounts.held_by(cells)
    on_edits = effect_findings.topics(of_edits, accounts.cautions(held))
    topics = findings.topics(groups, declared, on_edits)
    leading: dict[str, Iterable[Block]] = {
        "Declared contrasts": map(declared_table, declared),
        "Effects of the edits": _effects(of_edits),
    }
    sections = {
        name: list(blocks)
        for name, blocks in (leading | _sections(run_set, cells, groups, held, downstream)).items()
    }
    main = _main_figure(topics[0], sections.values()) if topics else None
    unfinished = [run for cell in cells for run in cell.absent]
    return _Chapter(
        title,
        run_set.scale,
        findings=[findings.finding(topic, title, run_set.scale, unfinished) for topic in topics],
        main=renderer.figure(main) if main else None,
        notes=[*notes, *provenance.progress(run_set, cells)],
        sections={
            name: list(renderer.items(block for block in blocks if block is not main))
            for name, blocks in sections.items()
        },
    )


def _main_figure(topic: findings.Topic, sections: Iterable[Sequence[Block]]) -> Figure | None:
    """The one that moves up beside the first finding. It is along a declared label, if any is."""
    figures = (block for blocks in sections for block in blocks if isinstance(block, Figure))
    suited = [figure for figure in figures if figure.leads == topic.group.name]
    along = [figure for figure in suited if figure.axis in topic.axes]
    return min(along or suited, key=lambda figure: figure.rank, default=None)


def _effects(of_edits: Sequence[effects.Effect]) -> Iterator[Block]:
    for of_group in effects.by_group(of_edits):
        yield from effect_figures.squares(of_group[0].group)
        yield from effect_tables.tables(of_group)
        yield from effect_figures.doses(of_group)
        yield from effect_figures.over_checkpoints(of_group)


def _sections(
    run_set: RunSet,
    cells: Sequence[Cell],
    groups: Sequence[Group],
    held: Sequence[accounts.Held],
    downstream: pd.DataFrame | None,
) -> dict[str, Iterable[Block]]:
    study, replicated = "paper", list[Block]()
    if run_set.layout == "architectures":
        copies = (folder / DOWNSTREAM for folder in run_set.folders)
        if downstream is None and (path := next((p for p in copies if p.is_file()), None)):
            Checksums(path.parent).check(path)
            downstream = read_downstream(path)
        replicated += architectures.blocks(cells, downstream)
    elif run_set.layout in CORPUS_LAYOUTS:
        replicated += corpus_blocks(run_set.layout, cells, run_set.scale)
    elif run_set.layout == "structure":
        study, replicated = "poster", list(suites.poster(cells, run_set.scale))
    is_paper = study == "paper" and bool(replicated)
    tasks = [group for group in groups if group.task]
    studies = Studies(run_set.layout, run_set.scale)
    measured = [*groups, *([] if replicated else loss_groups(cells))]
    # Where nothing else was scored, the held-out loss is the result.
    results = groups or [part for group in measured for part in comparable_parts(group)]
    drawn = _IN_THE_PAPERS_FIGURES if is_paper else ()

    def is_reared(group: Group) -> bool:
        return not group.task and any(cell.condition for cell in group.cells)

    chain = itertools.chain.from_iterable
    return {
        f"After {PUBLISHED[study]}": replicated,
        "Published figures": studies.blocks(groups),
        "What each corpus held": accounts.blocks(held),
        "Structural corpora": suites.structural_corpora(cells, as_figure_4=study == "poster"),
        "Accuracy": chain(transformations.accuracies(g, drawn=not is_paper) for g in tasks),
        "Suites": suites.scores(cells),
        "Against settings": chain(trends.against_settings(group, drawn) for group in results),
        "Controls": [controls_table(cells)],
        "What the outputs are": chain(map(transformations.rules, tasks)),
        "Over checkpoints": chain(
            trends.over_steps(
                group, studies.points, leads=studies.are_over_steps or is_reared(group)
            )
            for group in measured
        ),
        "Constructions and errors": chain(map(samples.tables, tasks)),
        "Training data": provenance.training_sets(cells),
        "Marks": [provenance.marks(cells)],
        "What is absent": [provenance.absent(run_set, cells)],
        "Provenance": provenance.tables(run_set, cells),
    }


def _names(run_set: RunSet, count: int, taken: Iterable[str]) -> tuple[str, str]:
    """A start for file names and a title, both different for each of `count` sets."""
    stem = re.sub(r"[^a-z0-9]+", "-", run_set.name.lower())[:40].strip("-") or "experiment"
    title = f"{run_set.name} (smoke)" if run_set.scale == "smoke" and count > 1 else run_set.name
    stem = f"smoke-{stem}" if run_set.scale == "smoke" else stem
    slug = unused_name(stem, "{}", taken)
    return slug, title if slug == stem else f"{title} ({slug.rpartition('-')[2]})"


def _summary(title: str, scale: str, cell: Cell) -> dict[str, Any]:
    """A cell as callers and report.json get it."""
    return {
        "experiment": title,
        "scale": scale,
        "kind": cell.kind,
        "labels": cell.labels,
        "scoring": cell.scoring,
        "engine": cell.engine,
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
