"""What is absent, and where each number comes from."""

import collections
import itertools
import logging
import os
from collections.abc import Iterator, Sequence

from structgen.eval.stored.run_sets import MEASURED_KINDS, RunSet
from structgen.eval.stored.runs import Run
from structgen.records import RunRecord
from structgen.reporting.cells import VARIANT, Cell, group_by
from structgen.reporting.document import Row, Table, Value, counted, listed_steps, table
from structgen.reporting.groups import factors, needed
from structgen.reporting.variants import varying_conditions
from structgen.settings.schema import Training

logger = logging.getLogger(__name__)

_SHORT = 10  # Characters of a fingerprint.


def progress(run_set: RunSet, cells: Sequence[Cell]) -> Iterator[str]:
    done = [run for cell in cells for run in cell.runs]
    not_done = _absent_runs(run_set, cells)
    runs = collections.Counter(run.status for run in not_done if not run.host)
    measures = collections.Counter(run.status for run in not_done if run.host)
    others = "".join(f", {count:,} {status}" for status, count in runs.items())
    others += "".join(f", {counted(n, 'measure')} {status}" for status, n in measures.items())
    yield f"{counted(sum(not run.host for run in done), 'run')} finished{others}."
    for damage in (run.reason for run in run_set.runs if run.done and run.reason):
        logger.warning(damage)
        yield damage
    if repeats := sum(run.done for run in run_set.runs) - len(done):
        yield f"Left out: {counted(repeats, 'run')} with the settings and seeds of another."


def absent(run_set: RunSet, cells: Sequence[Cell]) -> Table:
    groups = group_by(_absent_runs(run_set, cells), lambda run: (run.status, run.reason or None))
    rows: list[Row] = [
        {
            "status": status,
            "stages": len(runs),
            "first of them": _path(run_set, runs[0]),
            "reason": why,
        }
        for (status, why), runs in groups.items()
    ]
    return table("absent", rows)


def marks(cells: Sequence[Cell]) -> Table:
    rows = (
        {"cell": f"{cell.kind}: {cell.name(list(cell.labels))}", "mark": mark, "reason": reason}
        for cell in cells
        for mark, reason in cell.reasons.items()
    )
    return table("marks", rows)


def training_sets(cells: Sequence[Cell]) -> Iterator[Table]:
    """What the controls on training data made, if any run has some."""
    tuned = [cell for cell in cells if cell.kind == "finetune" and cell.runs]
    if not any(cell.runs[0].controls for cell in tuned):
        return
    names, sizes, kinds = ["task", *needed(tuned)], list[Row](), list[Row]()
    for cell in tuned:
        contents, head = cell.results.training_set, cell.columns(names)
        controls = "; ".join(f"{name} = {value}" for name, value in cell.runs[0].controls.items())
        counts = {"examples": cell.record.data["train"]["examples"]}
        counts["that disambiguate"] = contents.get("disambiguating")
        sizes.append({**head, "controls": controls or "none", **counts})
        for kind in contents.get("kinds", ()):
            of_kind = {"examples of": f"{kind['task']}: {kind['tag']}", "in all": kind["examples"]}
            kinds.append({**head, **of_kind, **kind["constructions"]})
    yield table("training-sets", sizes)
    yield table("training-kinds", kinds)


def tables(run_set: RunSet, cells: Sequence[Cell]) -> Iterator[Table]:
    done = [cell for cell in cells if cell.runs and cell.kind != "structures"]
    yield table("variants", _variants(cells))
    for kind, title, scored_on, describe in (
        ("pretrain", "Pre-training", [], _pretraining),
        ("finetune", "Fine-tuning", ["task"], _finetuning),
        ("evaluate", "Evaluations", ["suite"], _evaluation),
    ):
        of_kind = [cell for cell in done if cell.kind == kind]
        names = [*factors(of_kind), *scored_on]
        yield table(
            "provenance", (c.columns(names) | describe(c) for c in of_kind), kind=kind, title=title
        )
    yield table("scoring", _scoring_rules(done))
    runs = [run for cell in done for run in cell.runs]
    yield table(
        "runs", ({"folder": _path(run_set, r), "seeds": seeds(r, ", ") or None} for r in runs)
    )
    yield table("environments", _environments(runs))
    settings = {
        "folder": ", ".join(map(os.fspath, run_set.folders)) or None,
        **run_set.settings,
    }.items()
    yield table("settings", ({"setting": n, "value": str(v)} for n, v in settings if v is not None))


def seeds(run: Run, separator: str) -> str:
    return separator.join(str(seed) for seed in run.seeds if seed is not None)


def _absent_runs(run_set: RunSet, cells: Sequence[Cell]) -> list[Run]:
    others = [run for run in run_set.runs if run.kind not in MEASURED_KINDS]
    return list(dict.fromkeys([*others, *(run for cell in cells for run in cell.absent)]))


def _path(run_set: RunSet, run: Run) -> str:
    inside = len(run_set.folders) == 1 and run_set.folders[0] in run.folder.parents
    return os.fspath(run.folder.relative_to(run_set.folders[0]) if inside else run.folder)


def _variants(cells: Sequence[Cell]) -> Iterator[Row]:
    def shared(cell: Cell) -> str:
        return f"{cell.kind}: {cell.name([name for name in cell.labels if name != VARIANT])}"

    for name, variants in group_by((c for c in cells if VARIANT in c.labels), shared).items():
        for cell, values in zip(variants, varying_conditions(variants), strict=True):
            text = ", ".join(f"{key}={value}" for key, value in values.items())
            yield {"cell": name, "variant": cell.labels[VARIANT], "differences": text}


def _scoring_rules(cells: Sequence[Cell]) -> Iterator[Row]:
    def described(cell: Cell) -> str:
        return " ".join(part for part in cell.record.rule.values() if isinstance(part, str))

    rules = ((cell.record.suite, cell.scoring, described(cell)) for cell in cells)
    for suite, name, rule in dict.fromkeys(rules):
        if suite:
            yield {"suite": suite, "name": name, "rule": rule}


def _training(record: RunRecord) -> dict[str, Value]:
    training, start = record.settings.get("Training"), record.history[0].origin
    if training is None:  # An n-gram model is only counted.
        return {"first model": start["name"], "vocabulary size": record.vocabulary["size"]}
    revision = f" at {start['revision'][:_SHORT]}" if start.get("revision") else ""
    return {
        "first model": start["name"] + revision,
        "steps": training["steps"],
        "batch": training["batch_size"],
        "learning rate": f"{record.settings['Optimizer']['learning_rate']:g}",
        "vocabulary size": record.vocabulary["size"],
        "precision": _precision(record),
    }


def _precision(record: RunRecord) -> str:
    """That of each run in its history, where it changes."""
    used = (
        next(
            (section["dtype"] for section in run.settings.values() if "dtype" in section),
            Training.dtype,
        )
        for run in record.history
    )
    return " then ".join(dtype for dtype, _ in itertools.groupby(used))


def _pretraining(cell: Cell) -> dict[str, Value]:
    results = cell.runs[0].results
    corpora = "; ".join(
        f"{use.name} ({data['fingerprint'][:_SHORT]}, {use.passes:.3g} passes)"
        for use, data in zip(results.corpora, cell.record.data["corpora"], strict=True)
    )
    losses = {f"held out loss {measure.slice}": cell.entry(measure) for measure in cell.estimates}
    return {**_training(cell.record), "tokens": results.tokens, **losses, "corpora": corpora}


def _finetuning(cell: Cell) -> dict[str, Value]:
    splits = "; ".join(
        f"{source} ({data['examples']:,} of {data['available']:,}, {data['fingerprint'][:_SHORT]})"
        for split, source in cell.record.sources.items()
        if (data := cell.record.data.get(split))
    )
    steps = listed_steps(cell.steps)
    return {**_training(cell.record), "checkpoints in the mean": steps, "splits": splits}


def _evaluation(cell: Cell) -> dict[str, Value]:
    sources, step = cell.record.sources, cell.record.origin.get("step")
    precision = _precision(cell.record)
    return {
        "model": sources["model"],
        "engine": cell.engine,
        "step": step,
        "data": sources["data"],
        "precision": precision,
    }


def _environments(runs: Sequence[Run]) -> Iterator[Row]:
    counts = collections.Counter[tuple[str, str]]()
    for machine in (machine for run in runs if run.record for machine in run.record.environments):
        versions = {"python": machine["python"], **machine["packages"]}
        software = ", ".join(f"{name} {version}" for name, version in versions.items())
        software += "".join(f", {n}={value}" for n, value in machine.get("variables", {}).items())
        counts[f"{machine['devices']} x {machine['device']}", software] += 1
    for (devices, software), count in counts.items():
        yield {"runs": count, "devices": devices, "software": software}
