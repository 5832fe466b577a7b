"""Running an experiment: plan it, check it, run what is not done, and report."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from structgen import files, hosts
from structgen.errors import InputError
from structgen.experiments import catalogue, costs, execution, forecast, machine
from structgen.experiments import jobs as side_by_side
from structgen.experiments.draft import Defaults, Draft
from structgen.experiments.inputs import Inputs
from structgen.experiments.ledger import FORMAT_VERSION, Ledger
from structgen.experiments.plan import Stage, with_needs
from structgen.experiments.settings import as_config, scale_of, unused, varied
from structgen.experiments.study import Experiment
from structgen.settings import limits
from structgen.stages.job import check_devices
from structgen.tasks import recorded_task
from structgen.training import run_folder, sharding

logger = logging.getLogger(__name__)

_AXES = ("architectures", "pretraining_seeds", "tasks", "seeds")
_SEED_LABELS = ("seed", "pretraining_seed")
_FEW_SEEDS = 10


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
) -> dict[str, Any]:
    """Runs the stages of `experiment`, a name or a Python file, that `out` still lacks.

    `corpora` maps names to paths, and `settings` dotted keys, such as `finetune.steps`, to values.
    `skip_missing` runs the cells that have their data. `shard`, as in "2/4", runs one machine's
    share; `slurm`, which holds options of sbatch, queues the stages. `jobs` stages run at once, by
    default as many as suit the machine. `device`, as in "v5e-8", adds estimates of time and
    memory to a dry run. A stage that fails raises nothing: it is listed under `failures`.
    """
    if shard is not None and slurm is not None:
        raise InputError("--shard and --slurm are two ways to split the work. Give one.")
    side_by_side.check_count(jobs, has_slurm=slurm is not None)
    if device is not None and not dry_run:
        raise InputError("--device is for estimates. Add --dry-run, or drop it to run here.")
    target = None if device is None else machine.named(device)
    part = execution.parse_shard("1/1" if shard is None else shard)
    record, stages = plan(experiment, corpora or {}, settings or {}, out, use_network=not dry_run)
    ledger = _ledger(out, record["experiment"], record["scale"])
    if slurm is not None:
        # Not before it is needed, since importing submitit closes the program's logging handlers.
        from structgen.experiments import slurm as cluster

        sbatch = cluster.sbatch_options(slurm, ledger.folder)
    ledger.check(record, stages)
    own = execution.share(stages, *part)
    if target:
        target = dataclasses.replace(target, dtype=ledger.precision())
        summary = _summary(record, own, ledger) | {"device": device}
        return forecast.add(summary, own, target, jobs if slurm is None else 1)
    if dry_run:
        return _summary(record, own, ledger)
    _check_data(stages, skip_missing)
    needed = set(with_needs(stage for stage in own if stage.is_run and not stage.missing))
    runnable = [stage for stage in own if stage in needed]
    conclude = functools.partial(_conclude, record, stages, ledger)
    if slurm is not None:
        cluster.require_cluster()
        _open(ledger, record, runnable)
        queued = cluster.submit(runnable, ledger, sbatch, conclude)
        return _summary(record, stages, ledger) | {"jobs": queued}
    if not (split := side_by_side.split(runnable, ledger, jobs)):
        _check_devices(runnable)
    _open(ledger, record, runnable)
    left = side_by_side.run_stages(runnable, ledger, split) if split else runnable
    execution.run_stages(left, ledger)
    return conclude() | _summary(record, own, ledger)


def plan(
    name: files.PathLike,
    corpora: Mapping[str, files.PathLike],
    changes: Mapping[str, Any],
    out: files.PathLike | None = None,
    *,
    use_network: bool = False,
) -> tuple[dict[str, Any], list[Stage]]:
    """What `experiment.json` will hold, and the stages, each after those that it needs."""
    experiment = catalogue.find(name)
    earlier = _ledger(out, experiment.name, scale_of(changes)).earlier()
    implied = experiment.implied(corpora, dict(changes), earlier)
    experiment = dataclasses.replace(experiment, defaults=experiment.defaults | implied)
    replaced = experiment.replaced(earlier.record)
    values, notes = experiment.configure(changes, replaced)
    _check_grid(values)
    paths = {key: str(path) for key, path in corpora.items()}
    inputs = Inputs(paths, earlier, use_network=use_network)
    defaults = experiment.departed_from(changes)
    _check_seeds(experiment, values, inputs, defaults)
    draft = Draft(as_config(values), inputs, defaults, notes)
    experiment.plan(draft)
    stages = draft.finish()
    for key in unused(experiment.own_keys | changes.keys(), values, draft.recipes):
        used = ", ".join(sorted(draft.recipes)) or "none"
        logger.warning(f"{key} has no effect. The groups of settings in use are: {used}.")
    record = {
        "experiment": experiment.name,
        "settings": draft.config.to_dict(),
        "corpora": list(corpora),
        "scale": experiment.scale(values, has_full_data=inputs.are_full_size),
        "notes": draft.notes,
        "replaced": replaced,
        "layout": experiment.layout,
        "stages": [stage.describe() | {"flops": costs.flops(stage)} for stage in stages],
    }
    return record, stages


def _check_grid(values: Mapping[str, Any]) -> None:
    """Planning stages up to their limit, only to refuse the next, can take a minute."""
    axes = {name: len(values[name]) for name in _AXES if isinstance(values.get(name), tuple)}
    axes |= {f"vary.{name}": len(own) for name, own in varied(dict(values)).items()}
    limits.STAGES.check(" * ".join(axes), math.prod(filter(None, axes.values())))


def _check_seeds(
    experiment: Experiment, values: Mapping[str, Any], inputs: Inputs, defaults: Defaults
) -> None:
    """Counts the stages that many seeds make, from a plan with the first alone."""
    seeds = {label: values[f"{label}s"] for label in _SEED_LABELS if values.get(f"{label}s")}
    if math.prod(map(len, seeds.values())) <= _FEW_SEEDS:
        return
    first = {f"{label}s": given[:1] for label, given in seeds.items()}
    draft = Draft(as_config({**values, **first}), inputs, defaults, ())
    with contextlib.suppress(InputError):  # The whole plan shows any real mistake.
        experiment.plan(draft)
    copies = (
        math.prod(len(seeds[label]) for label in seeds.keys() & stage.labels.keys())
        for stage in draft.stages.values()
    )
    limits.STAGES.check("An experiment", sum(copies) or 1)


def _ledger(out: files.PathLike | None, experiment: str, scale: str) -> Ledger:
    suffix = "-smoke" if scale == "smoke" else ""
    return Ledger(f"runs/{experiment}{suffix}" if out is None else out)


def _missing(stages: Sequence[Stage]) -> list[str]:
    return list(dict.fromkeys(reason for stage in stages for reason in stage.missing))


def _check_data(stages: Sequence[Stage], skip_missing: bool) -> None:
    if not (missing := _missing(stages)):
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
    raise InputError(f"Data is missing, so nothing was run.{listing}\n{remedy}")


def _check_devices(stages: Sequence[Stage]) -> None:
    sharding.start_devices()
    for stage in stages:
        if stage.settings and stage.kind != "evaluate":
            check_devices(stage.settings)


def _open(ledger: Ledger, record: Mapping[str, Any], stages: Sequence[Stage]) -> None:
    hosts.wait_for_all("planned")
    if hosts.is_primary():
        ledger.open(record)
        ledger.reopen_damaged(stages)
        if scores := record["settings"].get("downstream"):
            lines = (f"{line}\n" for _, line in files.read_lines(scores))
            files.write_text(copy := ledger.folder / "downstream.csv", "".join(lines))
            ledger.checksums.record(copy)


def _summary(record: Mapping[str, Any], stages: Sequence[Stage], ledger: Ledger) -> dict[str, Any]:
    done = {stage for stage in stages if ledger.is_done(stage)}
    tried = (stage for stage in stages if stage not in done and not stage.missing)
    failures = {stage: failure for stage in tried if (failure := ledger.failure(stage.name))}

    def status(stage: Stage) -> str:
        if stage in done or stage.missing:
            return "done" if stage in done else "missing"
        if stage in failures:
            return "failed"
        return "skipped" if failures.keys() & with_needs([stage]) else "pending"

    described = [
        {**stage.labels, **stage.describe(), "status": status(stage)}
        | {"flops": costs.flops(stage), "bytes": costs.disk(stage)}
        | {"arguments": stage.resolve(ledger.folder)}
        for stage in stages
    ]
    return {
        **record,
        "out": str(ledger.folder),
        "stages": described,
        "missing": _missing(stages),
        "failures": [{k: f[k] for k in ("stage", "type", "error")} for f in failures.values()],
        **{key: sum(stage[key] for stage in described) for key in ("flops", "bytes")},
    }


def _conclude(record: Mapping[str, Any], stages: Sequence[Stage], ledger: Ledger) -> dict[str, Any]:
    """Writes the results and the report of all that is done, on this machine or another."""
    from structgen.eval.report import write_report  # It takes seconds to import.

    # Of two commands that end together, the one that writes last must also have looked last.
    with ledger.turn("report") if hosts.is_primary() else contextlib.nullcontext():
        summary = _summary(record, stages, ledger)
        finished = [stage for stage in stages if stage.kind == "finetune" and ledger.is_done(stage)]
        summary["results"] = [_result(stage, ledger.folder) for stage in finished]
        report: dict[str, Any] = {"page": None, "findings": [], "cells": []}
        if hosts.is_primary():
            files.write_record(ledger.folder / "results.json", summary, FORMAT_VERSION)
            report = write_report([ledger.folder], out=ledger.folder / "report")
    hosts.wait_for_all("reported")
    return summary | {"report": report.pop("page"), **report}


def _result(stage: Stage, folder: epath.Path) -> dict[str, Any]:
    """A fine-tuning run's scores at its last checkpoint, and their means over checkpoints."""
    results = run_folder.RunFolder(folder / stage.name).results()
    is_built_in = isinstance(stage.arguments["task"], str)
    return {
        **stage.labels,
        "run": stage.name,
        "examples": results["examples"],
        "targeted_metric": recorded_task(results["task"], is_built_in).targeted_metric,
        **results["checkpoints"][-1],
        "mean": results["mean"],
        **{key: results[key] for key in ("training_set", "measures") if key in results},
    }
