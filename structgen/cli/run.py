"""The `run`, `status` and `report` commands."""

import collections
import contextlib
import datetime
import sys
import textwrap
from pathlib import PurePath

from rich import filesize

import structgen
from structgen.cli.findings import print_findings
from structgen.cli.options import AS_JSON, REQUIRED, argument, flag, option
from structgen.cli.output import Results, print_results, print_table
from structgen.errors import InputError, TrainingError
from structgen.experiments import names

_EXPERIMENTS = (
    f"{', '.join(names.BUILT_IN)}, a .py file of your own, or an experiment's folder, whose plan is"
    " then run again."
)


def run(
    experiment: str = argument("EXPERIMENT", _EXPERIMENTS),
    out: str | None = option("DIR", "Its folder [default: runs/EXPERIMENT, or the one given]."),
    corpus: list[str] | None = option(
        "[NAME=]PATH", "A corpus or treebank that the experiment names, or any input of a repeat."
    ),
    settings: list[str] | None = option(
        "KEY=VALUE",
        "Change a setting that --dry-run lists, or one of gin's, as in"
        " finetune.Training.dropout=0. scale=smoke takes minutes and needs no data.",
        "--set",
    ),
    dry_run: bool = flag("--dry-run", "List settings, stages, missing data and cost; run nothing."),
    device: str | None = option(
        "NAME", "With --dry-run, estimate hours and memory on v5e-8, v4-8, h100-1, cpu or the like."
    ),
    skip_missing: bool = flag("--skip-missing", "Run the cells that have data; mark the others."),
    redo: bool = flag("--redo", "Make again the stages that had other settings or data."),
    jobs: int | None = option(
        "N", "Stages at once, each on its cores or chip [default: automatic]."
    ),
    shard: str | None = option("I/N", "Run the share of machine I, from 1 to N."),
    slurm: list[str] | None = option("KEY=VALUE", "Queue job arrays, with this option of sbatch."),
    as_json: bool = AS_JSON,
) -> None:
    """Run a whole experiment, up to its report. Repeating the command resumes it."""
    names.refuse_mistyped(experiment)
    corpora = dict(map(_named_path, corpus or ()))
    if len({name.lower().replace("_", "-") for name in corpora}) < len(corpus or ()):
        raise InputError("Two corpora have the same name. Name each, as in --corpus NAME=PATH.")
    changes = dict(map(_assignment, settings or ()))
    summary = structgen.run(
        experiment,
        out=out,
        corpora=corpora,
        settings=changes,
        dry_run=dry_run,
        skip_missing=skip_missing,
        redo=redo,
        jobs=jobs,
        device=device,
        shard=shard,
        slurm=dict(pair.partition("=")[::2] for pair in slurm) if slurm else None,
    )
    plain = _print_plan if dry_run else _print_jobs if slurm else _print_outcome
    print_results(summary, as_json, plain)
    if (failures := summary["failures"]) and not (dry_run or slurm):
        listing = "".join(f"\n  {failure['stage']}: {failure['error']}" for failure in failures)
        are_mistakes = all(failure["type"] == InputError.__name__ for failure in failures)
        error = InputError if are_mistakes else TrainingError
        raise error(
            "These stages failed. Repeat the command to try them again, and add --redo if you"
            f" change a setting or a file that a stage has used.{listing}"
        )


def status(
    folder: str = argument("DIR", "An experiment's folder."), as_json: bool = AS_JSON
) -> None:
    """Show which stages are done, running, failed and waiting, with the time left."""
    print_results(structgen.status(folder), as_json, _print_status)


def report(
    folders: list[str] = argument("DIR...", "Experiments, runs, or folders that hold them."),
    out: str = option("DIR", "A new folder, or an earlier report to replace.", default=REQUIRED),
    downstream: str | None = option("FILE", "A CSV of downstream scores, for `architectures`."),
    as_json: bool = AS_JSON,
) -> None:
    """Write one HTML page of results, with CSV and LaTeX tables and PDF figures."""
    result = structgen.report(folders, out=out, downstream=downstream)
    if not as_json:
        with contextlib.redirect_stdout(sys.stderr):  # Scripts read the page's path.
            print_findings(result["findings"])
            print()
    print_results(result, as_json, str(result["page"]))


def _named_path(text: str) -> tuple[str, str]:
    name, separator, path = text.partition("=")
    if separator and "/" not in name:
        return name, path
    return PurePath(text).name.partition(".")[0], text


def _assignment(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not separator:
        raise InputError(f"--set takes KEY=VALUE, as in finetune.steps=500; not {text!r}.")
    return key.strip(), value.strip()


def _print_status(summary: Results) -> None:
    running = [stage for stage in summary["stages"] if stage["status"] == "running"]
    if running:
        rows = [(s["name"], s["step"], s["steps"], _duration(s["seconds_left"])) for s in running]
        print_table(("running", "step", "of", "left"), rows)
        print()
    print(f"Stages of {summary['experiment']}: {_tally(summary, 'status')}.")
    if summary["seconds_left"]:
        print(
            f"About {_duration(summary['seconds_left'])} is left, estimated from the present pace."
        )
    elif summary["waiting"] and not running:
        print("Nothing is running. Unless its jobs are queued, repeat the `run` command to go on.")
    for stage in summary["stages"]:
        if stage["error"] is not None:
            print(f"{stage['name']} failed: {stage['error']}")


def _duration(seconds: float | None) -> str:
    return "" if seconds is None else str(datetime.timedelta(seconds=round(seconds)))


def _print_jobs(summary: Results) -> None:
    print_table(("stage", "job"), summary["jobs"].items())


def _print_plan(summary: Results) -> None:
    from structgen.experiments.planning.paths import flatten
    from structgen.experiments.planning.values import as_text

    settings, unused = flatten(summary["settings"]), summary["unused_settings"]
    rows = [(key, as_text(value)) for key, value in settings.items() if key not in unused]
    print_table(("setting", "value"), rows)
    print()
    on_device = ("hours", "peak memory") if "device" in summary else ()
    print_table(
        ("stage", "writes", "status", "FLOPs", "disk", *on_device),
        [
            (s["kind"], s["name"], s["status"], *_costs(s), *_on_device(s))
            for s in summary["stages"]
        ],
    )
    flops, disk = _costs(summary)
    print(f"\nStages: {_tally(summary, 'kind')}.")
    print(f"Estimated in all: {flops or 0} FLOPs, and {disk or '0 bytes'} of disk.")
    if on_device:
        _print_forecast(summary)
    print(f"The results will be marked as of {summary['scale']} scale.")
    _print_notes(summary)
    if summary["missing"]:
        print("\nMissing data:", *summary["missing"], sep="\n  ")


def _costs(stage: Results) -> tuple[str, str]:
    flops, size = stage["flops"], stage["bytes"]
    return f"{flops:.1e}" if flops else "", filesize.decimal(size) if size else ""


def _on_device(stage: Results) -> tuple[str, ...]:
    if not stage.get("peak_bytes"):
        return ("", "") if "peak_bytes" in stage else ()
    mark = "" if stage["fits"] else ", too much"
    return f"{stage['hours']:,.2f}", filesize.decimal(stage["peak_bytes"]) + mark


def _print_forecast(summary: Results) -> None:
    too_large = sum(not s["fits"] and s["status"] != "done" for s in summary["stages"])
    room = filesize.decimal(summary["memory_bytes"])
    fitting = f"{too_large:,} runs will not fit" if too_large else "Every run should fit"
    print(
        f"Estimated on {summary['device']}: {summary['hours']:,.2f} hours for what is left, with up"
        f" to {summary['at_once']} at a time. {fitting} in {room}."
    )
    print(textwrap.fill(summary["method"], 96))


def _tally(summary: Results, key: str) -> str:
    counts = collections.Counter(stage[key] for stage in summary["stages"])
    return ", ".join(f"{count:,} {value}" for value, count in counts.items()) or "none"


def _print_notes(summary: Results) -> None:
    if summary["scale"] == "smoke":
        print("Smoke scale: the results show that the experiment runs, and nothing more.")
    for note in summary["notes"]:
        print(textwrap.fill(note, 96))


def _print_outcome(summary: Results) -> None:
    print_findings(summary.get("findings", ()))
    print(f"\nStages: {_tally(summary, 'status')}.")
    _print_notes(summary)
    print(f"The runs are in {summary['out']}\nThe report is {summary['report']}")
