"""Which sections a study gets."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import pandas as pd

from structgen.eval.report import (
    architectures,
    controls,
    corpora,
    provenance,
    published,
    structure,
    suites,
    task_groups,
    transformations,
)
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Section, Table, explained, place_published
from structgen.eval.report.downstream import read_downstream
from structgen.eval.report.examples import Examiner
from structgen.eval.report.studies import Study

DOWNSTREAM_FILE = "downstream.csv"


def build_sections(
    study: Study, cells: Sequence[Cell], downstream: pd.DataFrame | None
) -> list[Section]:
    """Those that have something to show."""
    groups = list(task_groups.groups(cells))
    title, replicated = _replication(study, cells, downstream)
    replicated = list(replicated)
    general = study.layout == "structure" or not replicated
    accuracies = functools.partial(transformations.accuracies, drawn=general)

    def for_each_task(build: Callable[[task_groups.Group], Iterable[Block]]) -> Iterable[Block]:
        return itertools.chain.from_iterable(map(build, groups))

    contents: dict[str, Iterable[Block]] = {
        title: replicated,
        "Structural corpora": structure.corpus_blocks(cells, study.layout == "structure"),
        "Accuracy": for_each_task(accuracies),
        "Suites": suites.blocks(cells),
        "Controls": [controls.table(cells)],
        "Which rule": for_each_task(transformations.rules),
        "Over checkpoints": for_each_task(transformations.curves),
        "Constructions and errors": for_each_task(Examiner().blocks),
        "What is absent": provenance.absent(study, cells),
        "Provenance": provenance.blocks(study, cells),
    }
    sections = [
        Section(name, list(_placed(blocks, study.scale))) for name, blocks in contents.items()
    ]
    return [section for section in sections if section.blocks]


def _replication(
    study: Study, cells: Sequence[Cell], downstream: pd.DataFrame | None
) -> tuple[str, Iterable[Block]]:
    """The tables and figures of the study that the layout names, under that study's numbers."""
    paper = f"After {published.PAPER}"
    match study.layout:
        case "architectures":
            scores = _own_downstream(study) if downstream is None else downstream
            return paper, architectures.blocks(cells, scores)
        case "genre":
            return paper, corpora.genre(cells, study.scale)
        case "corpus-size":
            return paper, corpora.corpus_size(cells, study.scale)
        case "concatenation":
            return paper, corpora.concatenation(cells)
        case "structure":
            return f"After {published.POSTER}", structure.blocks(cells)
    return "", ()


def _own_downstream(study: Study) -> pd.DataFrame | None:
    paths = (folder / DOWNSTREAM_FILE for folder in study.folders)
    return next((read_downstream(path) for path in paths if path.is_file()), None)


def _placed(blocks: Iterable[Block], scale: str) -> Iterator[Block]:
    for block in blocks:
        if not isinstance(block, Table):
            yield block
        elif block.rows:
            yield from place_published(explained(block), scale)
