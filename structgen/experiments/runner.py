"""Running an experiment: plan it, check it, run what is not done, and report."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from structgen import files, hosts
from structgen.errors import InputError
from structgen.experiments import execution, forecast, machine, outcome, rehearsal, revision
from structgen.experiments import jobs as side_by_side
from structgen.experiments.ledger import FORMAT_VERSION, Ledger
from structgen.experiments.pins import Pin
from structgen.experiments.plan import Stage, with_needs
from structgen.experiments.planning import open_ledger, plan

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
    part = execution.parse_shard("1/1" if shard is None else shard)
    is_file = os.fspath(experiment).endswith(".py") and os.path.isfile(experiment)
    own_file = [Pin.of(os.fspath(experiment))] if is_file else []
    record, stages = plan(experiment, corpora or {}, settings or {}, out, use_network=not dry_run)
    ledger = open_ledger(out, record["experiment"], record["scale"])
    if slurm is not None:
        # Not before it is needed, since importing submitit closes the program's logging handlers.
        from structgen.experiments import slurm as cluster

        sbatch = cluster.sbatch_options(slurm, ledger.folder)
    ledger.check(record, stages)
    if not redo:
        revision.refuse_changes(stages, ledger, is_shard=part[1] > 1)
    own = execution.share(stages, *part)
    record["inputs"] = _describe_inputs(own_file, stages, ledger)
    if target:
        target = dataclasses.replace(target, dtype=ledger.precision())
        summary = outcome.summarize(record, own, ledger) | {"device": device}
        return forecast.add(summary, own, target, jobs if slurm is None else 1)
    if dry_run:
        return outcome.summarize(record, own, ledger)
    _check_data(stages, ledger, skip_missing)
    needed = set(with_needs(stage for stage in own if stage.is_run and not stage.missing))
    runnable = [stage for stage in own if stage in needed]
    if slurm is not None:
        cluster.require_cluster()
    elif not (split := side_by_side.split(runnable, ledger, jobs)):
        _check_devices(runnable)
    hosts.wait_for_all("planned")
    if hosts.is_primary():
        record = _open(ledger, record, own_file, stages, redo=redo)
        ledger.reopen_damaged(runnable)
    hosts.wait_for_all("opened")
    conclude = functools.partial(_conclude, record, stages, ledger)
    if slurm is not None:
        queued = cluster.submit(runnable, ledger, sbatch, conclude)
        return outcome.summarize(record, stages, ledger) | {"jobs": queued}
    _run_here(runnable, ledger, split)
    return conclude() | outcome.summarize(record, own, ledger)


def _run_here(stages: Sequence[Stage], ledger: Ledger, split: side_by_side.Split | None) -> None:
    if rehearsal.is_needed(stages, ledger):
        data = [stage for stage in stages if not stage.is_run and not ledger.is_done(stage)]
        side_by_side.prepare(data, ledger, split)
        rehearsal.rehearse(stages, ledger)
        stages = [stage for stage in stages if stage.is_run]
    left = side_by_side.run_stages(stages, ledger, split) if split else stages
    execution.run_stages(left, ledger)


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
    copies = revision.copies_of_lost_files(ledger)
    raise InputError(f"Data is missing, so nothing was run.{listing}\n{remedy}{copies}")


def _check_devices(stages: Sequence[Stage]) -> None:
    execution.check_devices(execution.layouts(stages))


def _open(
    ledger: Ledger,
    record: Mapping[str, Any],
    own_file: Sequence[Pin],
    stages: Sequence[Stage],
    *,
    redo: bool,
) -> dict[str, Any]:
    """Writes the plan and copies of its inputs. It returns the record, which names the copies."""
    ledger.open(record)
    if redo:
        revision.make_way(stages, ledger)
    if due := [s for s in stages if not s.missing and (s.is_rechecked or not ledger.is_done(s))]:
        for pin in _pins(own_file, due):
            if pin.layout:
                pin.secure(ledger.folder)
    if scores := record["settings"].get("downstream"):
        lines = (f"{line}\n" for _, line in files.read_lines(scores))
        files.write_text(copy := ledger.folder / "downstream.csv", "".join(lines))
        ledger.checksums.record(copy)
    ledger.open(opened := {**record, "inputs": _describe_inputs(own_file, stages, ledger)})
    return opened


def _conclude(record: Mapping[str, Any], stages: Sequence[Stage], ledger: Ledger) -> dict[str, Any]:
    """Writes the results and the report of all that is done, on this machine or another."""
    from structgen.eval.report import write_report  # It takes seconds to import.

    # Of two commands that end together, the one that writes last must also have looked last.
    with ledger.turn("report") if hosts.is_primary() else contextlib.nullcontext():
        summary = outcome.summarize(record, stages, ledger)
        finished = [stage for stage in stages if stage.kind == "finetune" and ledger.is_done(stage)]
        summary["results"] = [outcome.result(stage, ledger.folder) for stage in finished]
        report: dict[str, Any] = {"page": None, "findings": [], "cells": []}
        if hosts.is_primary():
            files.write_record(ledger.folder / "results.json", summary, FORMAT_VERSION)
            report = write_report([ledger.folder], out=ledger.folder / "report")
    hosts.wait_for_all("reported")
    return summary | {"report": report.pop("page"), **report}


def _pins(own_file: Sequence[Pin], stages: Sequence[Stage]) -> list[Pin]:
    return list(dict.fromkeys([*own_file, *(pin for stage in stages for pin in stage.pins)]))


def _describe_inputs(
    own_file: Sequence[Pin], stages: Sequence[Stage], ledger: Ledger
) -> list[dict[str, Any]]:
    return [pin.describe(ledger.folder) for pin in _pins(own_file, stages)]
