"""Running an experiment: plan it, check it, run what is not done, and report."""

import contextlib
import dataclasses
import functools
import importlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epy

from structgen import files, hosts, upgrades
from structgen.errors import InputError
from structgen.eval.stored.plan_records import DOWNSTREAM
from structgen.experiments.machines import forecast, machine
from structgen.experiments.orders import Order, Planned, ordered
from structgen.experiments.plan import Stage, with_needs
from structgen.experiments.running import execution, outcome, revision
from structgen.experiments.running import jobs as side_by_side
from structgen.experiments.running.ledger import Ledger
from structgen.experiments.stored import ExperimentRecord
from structgen.reporting.keeping import current_report

with epy.lazy_imports():  # Importing submitit closes the program's log handlers.
    from structgen.experiments.running import slurm as cluster

logger = logging.getLogger(__name__)


def run(
    experiment: files.PathLike,
    *,
    out: files.PathLike | None = None,
    corpora: Mapping[str, files.PathLike] | None = None,
    settings: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    skip_missing: bool = False,
    shard: str | None = None,
    slurm: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    device: str | None = None,
    redo: bool = False,
) -> dict[str, Any]:
    """Runs the stages of `experiment`, a name or a Python file, that `out` still lacks.

    `experiment` may also be an experiment's folder, which is then repeated in `out`, or else
    resumed. That runs the Python file which the folder keeps.

    `corpora` maps names to paths, and `settings` dotted keys, such as `finetune.steps`, to values.
    `skip_missing` runs the cells that have their data. `shard`, as in "2/4", runs one machine's
    share; `slurm`, which holds options of sbatch, queues the stages. `jobs` stages run at once, by
    default as many as suit the machine. `device`, as in "v5e-8", adds estimates of time and
    memory to a dry run. `redo` sets aside the stages that were made with other settings or data,
    and makes them again. A stage that fails raises nothing: it is listed under `failures`.
    """
    if shard is not None and slurm is not None:
        raise InputError("--shard and --slurm are two ways to split the work. Give one.")
    side_by_side.check_count(jobs, has_slurm=slurm is not None)
    if device is not None and not dry_run:
        raise InputError("--device is for estimates. Add --dry-run, or drop it to run here.")
    target = None if device is None else machine.named(device)
    shard_index, shard_count = execution.parse_shard("1/1" if shard is None else shard)
    order = Order.of(experiment, corpora or {}, settings or {}, out)
    with ordered(order, redo=redo, dry_run=dry_run, skip_missing=skip_missing) as planned:
        record, stages, ledger = planned.record, planned.stages, planned.ledger
        sbatch = None if slurm is None else cluster.sbatch_options(slurm, ledger.folder)
        ledger.check(record)
        if not redo:
            revision.refuse_changes(stages, ledger, is_shard=shard_count > 1)
        share = execution.share(stages, shard_index, shard_count)
        if dry_run:
            summary = outcome.summarize(record, share, ledger)
            if target:
                target = dataclasses.replace(target, dtype=ledger.precision() or planned.precision)
                done = set(filter(ledger.is_done, share))
                predicted = forecast.predict(share, done, target, jobs if slurm is None else 1)
                summary = outcome.with_forecast(summary, predicted) | {"device": device}
            return summary | {"unused_settings": record.unused_settings}
        _check_data(stages, ledger, planned.skips_missing)
        needed = set(with_needs(stage for stage in share if stage.is_run and not stage.missing))
        runnable = [stage for stage in share if stage in needed]
        if sbatch is not None:
            return _queue(planned, runnable, sbatch, redo=redo)
        due = [stage for stage in runnable if stage.is_rechecked or not ledger.is_done(stage)]
        with side_by_side.split(runnable, ledger, jobs) as split:
            if split:
                split.pool.errands.append(_load_report)
            # A finished experiment needs no device, but hosts are joined to tell which one writes.
            elif due or hosts.is_distributed():
                execution.check_devices(execution.layouts(runnable))
            _open(planned, runnable, redo=redo)
            side_by_side.run_stages(runnable, ledger, split)
        return _conclude(record, stages, ledger) | outcome.summarize(record, share, ledger)


def _queue(
    planned: Planned, runnable: Sequence[Stage], sbatch: Mapping[str, Any], *, redo: bool
) -> dict[str, Any]:
    record, stages, ledger = planned.record, planned.stages, planned.ledger
    cluster.require_cluster()
    _open(planned, runnable, redo=redo)
    conclude = functools.partial(_conclude, record, stages, ledger)
    queued = cluster.submit(runnable, ledger, sbatch, conclude)
    return outcome.summarize(record, stages, ledger) | {"jobs": queued}


def _check_data(stages: Sequence[Stage], ledger: Ledger, skip_missing: bool) -> None:
    if not (missing := outcome.missing(stages)):
        return
    listing = "".join(f"\n  {reason}" for reason in missing)
    runs = [stage for stage in stages if stage.is_run]
    ready = sum(not run.missing for run in runs)
    if skip_missing and ready:
        logger.warning(f"{len(runs) - ready:,} of {len(runs):,} runs lack data:{listing}")
        return
    remedy = "Supply it."
    if ready:
        remedy = f"Supply it, or add --skip-missing for the {ready:,} runs that can do without."
    raise InputError(
        f"Data is missing, so nothing was run.{listing}\n{remedy}{ledger.lost_files()}"
    )


def _open(planned: Planned, runnable: Sequence[Stage], *, redo: bool) -> None:
    hosts.wait_for_all("planned")
    if hosts.is_primary():
        _write_plan(planned, redo=redo)
        planned.ledger.reopen_damaged(runnable)
    hosts.wait_for_all("opened")


def _write_plan(planned: Planned, *, redo: bool) -> None:
    """With copies of its inputs."""
    ledger = planned.ledger
    ledger.open(planned.record)
    if planned.precision:
        ledger.adopt_precision(planned.precision)
    if redo:
        revision.make_way(planned.stages, ledger)
    for pin in planned.pins:
        if pin.copy:
            pin.secure(ledger.folder)
        if pin.kind == "table":  # The report reads it there.
            lines = (f"{line}\n" for _, line in files.read_lines(pin.source(ledger.folder)))
            files.write_text(copy := ledger.folder / DOWNSTREAM, "".join(lines))
            ledger.checksums.record(copy)


def _load_report() -> None:
    """Its libraries take a second to load, which is best spent while jobs are at work."""
    importlib.import_module("structgen.reporting.chapters")


def _conclude(record: ExperimentRecord, stages: Sequence[Stage], ledger: Ledger) -> dict[str, Any]:
    """Writes the results and the report of all that is done, on this machine or another."""
    # Of two commands that end together, the one that writes last must also have looked last.
    with ledger.turn("report") if hosts.is_primary() else contextlib.nullcontext():
        summary = outcome.summarize(record, stages, ledger)
        finished = [stage for stage in stages if stage.kind == "finetune" and ledger.is_done(stage)]
        summary["results"] = [outcome.result(stage, ledger.folder) for stage in finished]
        report: dict[str, Any] = {"page": None, "findings": [], "cells": []}
        if hosts.is_primary():
            upgrades.RESULTS.write(ledger.folder / "results.json", summary)
            report = current_report(ledger.folder)
    hosts.wait_for_all("reported")
    return summary | {"report": report.pop("page"), **report}
