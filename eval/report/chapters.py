"""Which sections a study gets."""

from collections.abc import Sequence

import pandas as pd

from structgen.eval.report import naming
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Chapter, Section, Table
from structgen.eval.report.studies import Study


def build_chapter(
    study: Study, cells: Sequence[Cell], title: str, slug: str, downstream: pd.DataFrame | None
) -> Chapter:
    names = [*naming.factors(cells), "task", "suite"]
    rows = [
        {**naming.key_columns(cell, names), "metric": metric, "value": naming.entry(cell, metric)}
        for cell in cells
        for metric in cell.metrics or [""]
    ]
    sections = [Section("Results", [Table("results", "Every cell", "Means over seeds.", rows)])]
    return Chapter(title, slug, study.scale, study.notes, sections)
