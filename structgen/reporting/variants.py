"""Which runs share a cell, and what tells apart the cells that share their labels."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from structgen import files
from structgen.eval.stored.runs import SEED_LABELS, Run
from structgen.records import default_of
from structgen.reporting.cells import VARIANT, Cell, group_by

logger = logging.getLogger(__name__)

_SHOWN_DIFFERENCES = 2
_SECTION = re.compile(r"\b(Training|TrainingSet|Optimizer)\.")


def into_cells(runs: Sequence[Run]) -> list[Cell]:
    """They have no scores yet."""
    alike = group_by(runs, lambda run: files.digest([run.kind, _factors(run)]))
    return [cell for group in alike.values() for cell in _variants(group)]


def varying_conditions(cells: Sequence[Cell]) -> list[dict[str, Any]]:
    """For each cell, its values of the conditions on which the cells disagree."""
    described = [dict(cell.conditions) for cell in cells]
    # In the records' order, although each identity leaves out other names.
    places = sorted((at, name) for conditions in described for at, name in enumerate(conditions))
    names = list(dict.fromkeys(name for _, name in reversed(places)))[::-1]
    described = [
        {
            name: conditions.get(name, default_of(name, conditions.get("architecture.family")))
            for name in names
        }
        for conditions in described
    ]
    if len({cell.steps for cell in cells if cell.runs}) > 1:
        for cell, conditions in zip(cells, described, strict=True):
            conditions["checkpoints"] = list(cell.steps) if cell.runs else None
    if len({cell.scoring_version for cell in cells if cell.runs}) > 1:
        for cell, conditions in zip(cells, described, strict=True):
            conditions["scoring rule"] = cell.scoring_version or 1
    varying = [n for n, value in described[0].items() if any(d[n] != value for d in described)]
    return [{name: conditions[name] for name in varying} for conditions in described]


def _factors(run: Run) -> dict[str, Any]:
    return {name: value for name, value in run.labels.items() if name not in SEED_LABELS}


def _variants(runs: Sequence[Run]) -> list[Cell]:
    """The cells of runs whose labels agree: one for each identity."""
    done = (run for run in runs if run.done)
    alike = group_by(done, _identity).values()
    cells = [
        Cell(members[0].kind, _factors(runs[0]), _without_repeats(members)) for members in alike
    ]
    for run in (run for run in runs if not run.done):
        # A run that has not started has no conditions yet.
        homes = [c for c in cells if not run.conditions or c.conditions in ({}, run.conditions)]
        if not homes:
            cells.append(Cell(run.kind, _factors(runs[0]), absent=[run]))
        for cell in homes:
            if not any(_is_same(run, other) for other in (*cell.runs, *cell.absent)):
                cell.absent.append(run)
    # Other data has a name of its own, which tells its cells apart already.
    for members in group_by(cells, lambda cell: cell.results.data_name).values():
        if len(members) > 1:
            for cell, name in zip(members, _variant_names(members), strict=True):
                cell.labels[VARIANT] = name
    return cells


def _identity(run: Run) -> str:
    return files.digest([run.conditions, run.steps, run.results.scoring_version])


def _without_repeats(runs: Sequence[Run]) -> list[Run]:
    twins = group_by(runs, lambda run: run.seeds).values()
    for first, *repeats in twins:
        for run in repeats:
            if _disagree(first, run):
                logger.warning(
                    f"{run.folder} repeats {first.folder}, seeds included, with other results."
                    " Only the latter is counted."
                )
    return [first for first, *_ in twins]


def _disagree(run: Run, other: Run) -> bool:
    return any(
        other.curves.get(measure, {}).get(step, value) != value
        for measure, curve in run.curves.items()
        for step, value in curve.items()
    )


def _is_same(run: Run, other: Run) -> bool:
    return run.seeds == other.seeds if run.seeds and other.seeds else run.labels == other.labels


def _variant_names(cells: Sequence[Cell]) -> list[str]:
    """Scoring rules, or else the first short differences, with a fingerprint if that is needed."""
    if len(rules := {cell.scoring: None for cell in cells}) == len(cells) and all(rules):
        return list(map(str, rules))
    varying = varying_conditions(cells)
    short = [name for name in varying[0] if all(len(str(v[name])) <= 20 for v in varying)]
    names = short[:_SHOWN_DIFFERENCES]
    shown = [[f"{_SECTION.sub('', name)}={values[name]}" for name in names] for values in varying]
    if len(set(map(tuple, shown))) < len(cells):
        shown = [[*parts, files.digest(v)[:6]] for parts, v in zip(shown, varying, strict=True)]
    return [", ".join(parts) for parts in shown]
