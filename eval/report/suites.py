"""Scores on BLiMP, its supplement, EWoK, GLUE and perplexity."""

from collections.abc import Iterator, Sequence

from structgen.eval.report import grids, naming
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Entry, Row, Table
from structgen.eval.report.statistics import Estimate

NAMES = {
    "blimp": "BLiMP",
    "blimp-supplement": "BLiMP-S",
    "glue": "GLUE",
    "ewok": "EWoK",
    "perplexity": "perplexity",
}


def scored(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.kind == "evaluate" and cell.labels.get("suite") in NAMES]


def metric(cell: Cell) -> str:
    return {"glue": "score", "perplexity": "perplexity"}.get(cell.labels["suite"], "accuracy")


def style(cell: Cell) -> str:
    return ",.1f" if metric(cell) == "perplexity" else ".1%"


def columns(cells: Sequence[Cell]) -> dict[str, Entry]:
    """One model's score on each suite."""
    found = {cell.labels["suite"]: naming.entry(cell, metric(cell), style(cell)) for cell in cells}
    return {name: found[suite] for suite, name in NAMES.items() if suite in found}


def caption(cells: Sequence[Cell]) -> str:
    steps = sorted({step for cell in cells for run in cell.runs for step in run.steps})
    at = (
        f" Models are scored at step {' or '.join(f'{step:,}' for step in steps)}." if steps else ""
    )
    chosen = any(run.record["rule"].get("match_pipeline") for cell in cells for run in cell.runs)
    return (
        "A suite's score is the unweighted mean of its subtasks. On minimal pairs a tie counts as"
        f" wrong, and guessing scores 50%.{at} {naming.spread(cells)}"
        + (" GLUE's epoch was chosen on the file that is scored." if chosen else "")
    )


def blocks(cells: Sequence[Cell]) -> Iterator[Block]:
    if not (cells := scored(cells)):
        return
    names = naming.factors(cells)
    rows = [_row(cell, names) for cell in cells]
    note = " The interval over items says nothing of seeds, and is given for single runs."
    yield Table("suites", "Every evaluation", caption(cells) + note, rows)
    for (suite,), own in grids.by_labels(cells, ["suite"]).items():
        yield from _parts(suite, [cell for cell in own if cell.runs], names)


def _row(cell: Cell, names: Sequence[str]) -> Row:
    results = cell.runs[0].results if cell.runs else {}
    over_items = None
    if len(cell.runs) == 1 and results["interval"]:
        bounds = Estimate(cell.runs[0].scores[metric(cell)], interval=tuple(results["interval"]))
        over_items = Entry(bounds, style=style(cell))
    subtasks = len(results.get("subtasks", ()))
    return {
        **naming.key_columns(cell, names),
        "suite": NAMES[cell.labels["suite"]],
        naming.SEEDS: naming.seeds(cell),
        "score": naming.entry(cell, metric(cell), style(cell)),
        "with interval over items": over_items,
        "items": sum(part["total"] for part in results["subtasks"].values()) if results else None,
        "subtasks": f"{subtasks} of {subtasks + len(results['missing'])}" if results else None,
    }


def _parts(suite: str, cells: Sequence[Cell], names: Sequence[str]) -> Iterator[Table]:
    parts = dict.fromkeys(name for cell in cells for name in cell.metrics if ": " in name)
    rows: list[Row] = [
        {
            "part": part.partition(": ")[2],
            **{naming.cell_name(c, names): naming.entry(c, part, style(c)) for c in cells},
        }
        for part in parts
    ]
    note = "Matthews correlation for cola, F1 for mrpc and qqp, and accuracy for the rest."
    caption = note if suite == "glue" else "Accuracy. Guessing scores 50%."
    yield Table(f"{suite}-parts", f"{NAMES[suite]}, part by part", caption, rows, folded=True)
