"""What is absent, and where each number comes from."""

import collections
import os
from collections.abc import Iterator, Sequence

from structgen.eval.report import grids, lineage, naming
from structgen.eval.report.cells import Cell, differences
from structgen.eval.report.document import Block, Row, Table
from structgen.eval.report.runs import Run
from structgen.eval.report.studies import MEASURED_KINDS, Study

_FINGERPRINT_LENGTH = 10
_OPEN_ROWS = 12
_SPLITS = ("train", "test", "gen")


def absent_runs(study: Study, cells: Sequence[Cell]) -> list[Run]:
    others = [run for run in study.runs if run.kind not in MEASURED_KINDS]
    return list({id(run): run for run in (*others, *(r for c in cells for r in c.absent))}.values())


def progress(study: Study, cells: Sequence[Cell]) -> Iterator[str]:
    done = sum(len(cell.runs) for cell in cells)
    absent = collections.Counter(run.status for run in absent_runs(study, cells))
    others = "".join(f", {count:,} {status}" for status, count in absent.items())
    yield f"{naming.counted(done, 'run')} finished{others}."
    if repeats := sum(run.done for run in study.runs) - done:
        yield f"Left out: {naming.counted(repeats, 'run')} with the settings and seeds of another."


def absent(study: Study, cells: Sequence[Cell]) -> Iterator[Table]:
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in absent_runs(study, cells):
        groups.setdefault((run.status, run.reason), []).append(run)
    rows: list[Row] = [
        {
            "status": status,
            "stages": len(runs),
            "first of them": _path(study, runs[0]),
            "reason": reason or None,
        }
        for (status, reason), runs in groups.items()
    ]
    caption = "None of these enters a mean. The file runs.csv lists every run."
    yield Table("absent", "Stages without results", caption, rows, folded=len(rows) > _OPEN_ROWS)


def blocks(study: Study, cells: Sequence[Cell]) -> Iterator[Block]:
    done = [cell for cell in cells if cell.runs and cell.kind != "structures"]
    yield _variants(cells)
    kinds = grids.group(done, lambda cell: cell.kind)
    for kind, (title, describe) in _DESCRIPTIONS.items():
        own = kinds.get(kind, [])
        names = [
            *naming.factors(own),
            *({"finetune": ["task"], "evaluate": ["suite"]}.get(kind, [])),
        ]
        rows = [{**naming.key_columns(cell, names), **describe(cell)} for cell in own]
        caption = "From each cell's first run. Fingerprints are shortened; run.json has them whole."
        yield Table(f"{kind}-provenance", title, caption, rows, folded=True)
    yield _scoring_rules(kinds.get("evaluate", []))
    runs = [run for cell in done for run in cell.runs]
    rows = [{"folder": _path(study, run), "seeds": _seeds(run)} for run in runs]
    caption = "A run's seeds start with that of its first pre-training, and end with its own."
    yield Table("runs", "Runs", caption, rows, folded=True)
    yield _environments(runs)
    settings = {"folder": ", ".join(map(os.fspath, study.folders)) or None, **study.settings}
    rows = [{"setting": name, "value": str(v)} for name, v in settings.items() if v is not None]
    yield Table("settings", "The experiment's settings", "From experiment.json.", rows, folded=True)


def _path(study: Study, run: Run) -> str:
    inside = len(study.folders) == 1 and study.folders[0] in run.folder.parents
    return os.fspath(run.folder.relative_to(study.folders[0]) if inside else run.folder)


def _seeds(run: Run) -> str | None:
    return ", ".join(str(seed) for seed in run.seeds if seed is not None) or None


def _variants(cells: Sequence[Cell]) -> Table:
    def shared(cell: Cell) -> str:
        return f"{cell.kind}: {naming.cell_name(cell, [n for n in cell.labels if n != 'variant'])}"

    rows: list[Row] = []
    for name, own in grids.group((c for c in cells if "variant" in c.labels), shared).items():
        for cell, values in zip(own, differences(own), strict=True):
            text = ", ".join(f"{key}={value}" for key, value in values.items())
            rows.append({"cell": name, "variant": cell.labels["variant"], "differences": text})
    caption = (
        "These runs share their labels, but are not averaged together. A name that starts with"
        " before belongs to the run that they started from."
    )
    return Table("variants", "What sets the variants apart", caption, rows, folded=True)


def _training(cell: Cell) -> Row:
    record = cell.runs[0].record
    training, start = record["settings"]["Training"], lineage.origin(lineage.history(record)[0])
    revision = f" at {start['revision'][:_FINGERPRINT_LENGTH]}" if start.get("revision") else ""
    return {
        "first model": start["name"] + revision,
        "steps": training["steps"],
        "batch": training["batch_size"],
        "learning rate": f"{record['settings']['Optimizer']['learning_rate']:g}",
        "vocabulary size": record["vocabulary"]["size"],
    }


def _pretraining(cell: Cell) -> Row:
    run = cell.runs[0]
    corpora = zip(run.results["corpora"], run.record["data"]["corpora"], strict=True)
    described = (
        f"{use['name']} ({data['fingerprint'][:_FINGERPRINT_LENGTH]}, {use['passes']:.3g} passes)"
        for use, data in corpora
    )
    losses = {naming.metric_name(name): naming.entry(cell, name) for name in cell.metrics}
    return {
        **_training(cell),
        "tokens": run.results["tokens"],
        **losses,
        "corpora": "; ".join(described),
    }


def _finetuning(cell: Cell) -> Row:
    run = cell.runs[0]
    splits = (_split(run.record["sources"][name], run.record["data"][name]) for name in _SPLITS)
    steps = naming.steps(run.steps)
    return {**_training(cell), "checkpoints in the mean": steps, "splits": "; ".join(splits)}


def _split(source: str, data: lineage.Record) -> str:
    fingerprint = data["fingerprint"][:_FINGERPRINT_LENGTH]
    return f"{source} ({data['examples']:,} of {data['available']:,}, {fingerprint})"


def _evaluation(cell: Cell) -> Row:
    record = cell.runs[0].record
    return {
        "model": record["sources"]["model"],
        "step": record["origin"].get("step"),
        "data": record["sources"]["data"],
    }


def _scoring_rules(cells: Sequence[Cell]) -> Table:
    records = (cell.runs[0].record for cell in cells)
    rules = dict.fromkeys(
        (record["suite"], " ".join(v for v in record["rule"].values() if isinstance(v, str)))
        for record in records
    )
    rows: list[Row] = [{"suite": suite, "rule": rule} for suite, rule in rules]
    return Table("scoring", "Scoring rules", "As each evaluation recorded it.", rows, folded=True)


def _environments(runs: Sequence[Run]) -> Table:
    counts = collections.Counter(
        (
            f"{found['devices']} x {found['device']}",
            ", ".join(
                f"{name} {version}"
                for name, version in {"python": found["python"], **found["packages"]}.items()
            ),
        )
        for run in runs
        for found in run.record["environments"]
    )
    rows: list[Row] = [
        {"runs": n, "devices": devices, "software": software}
        for (devices, software), n in counts.items()
    ]
    caption = "A run that was resumed on another machine counts under both."
    return Table("environments", "Machines and versions", caption, rows, folded=True)


_DESCRIPTIONS = {
    "pretrain": ("Pre-training", _pretraining),
    "finetune": ("Fine-tuning", _finetuning),
    "evaluate": ("Evaluations", _evaluation),
}
