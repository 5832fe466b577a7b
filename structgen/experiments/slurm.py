"""A plan as Slurm job arrays, each of which waits for the jobs that its stages need."""

import logging
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import submitit

from structgen import files
from structgen.errors import InputError, TrainingError
from structgen.experiments.execution import run_stages
from structgen.experiments.ledger import Ledger
from structgen.experiments.plan import Stage
from structgen.training import sharding

MAX_REQUEUES = 20

_MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1,001.
_OURS = ("array", "dependency", "nodes", "ntasks", "ntasks-per-node", "output", "error", "signal")


class _Job(submitit.helpers.Checkpointable):
    """Requeued at the time limit or on preemption, after which it resumes from a checkpoint."""

    def __call__(self, function: Callable[..., object], *arguments: object) -> None:
        logging.basicConfig()
        logging.getLogger("structgen").setLevel(logging.INFO)
        function(*arguments)


def sbatch_options(options: Mapping[str, Any], folder: files.PathLike) -> dict[str, Any]:
    """The user's options, checked. One without a value is a switch."""
    named = {key.lstrip("-").replace("_", "-"): value for key, value in options.items()}
    for key, value in named.items():
        if key in _OURS:
            raise InputError(f"--slurm {key}: each stage is one task, which structgen places.")
        if not re.fullmatch(r"[a-z][a-z-]*=.*", f"{key}={value}"):
            raise InputError(f"--slurm takes a long option of sbatch and its value; not {key!r}.")
    if not named.get("time"):
        raise InputError("Give each job a time limit, as in --slurm time=8:00:00.")
    if files.is_remote(folder):
        raise InputError(f"{folder}: Slurm's logs need a file system that the nodes share.")
    return {key: True if value == "" else value for key, value in named.items()}


def require_cluster() -> None:
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("--slurm needs sbatch and srun on PATH. Use the cluster's login node.")


def submit(
    stages: Sequence[Stage],
    ledger: Ledger,
    options: Mapping[str, Any],
    conclude: Callable[[], object],
) -> dict[str, str]:
    """Queues the stages that are not done, and then `conclude`. Returns each one's job."""
    arrays: dict[tuple[str, tuple[str, ...]], list[Stage]] = {}
    pending = {stage.name: stage for stage in stages if not ledger.is_done(stage)}
    for stage in pending.values():
        needs = tuple(need.name for need in stage.needs if need.name in pending)
        arrays.setdefault((stage.kind, needs), []).append(stage)
    jobs: dict[str, str] = {}
    try:
        for (kind, needs), members in arrays.items():
            executor = _executor(ledger, kind, options, [jobs[name] for name in needs])
            for start in range(0, len(members), _MAX_ARRAY):
                part = members[start : start + _MAX_ARRAY]
                with executor.batch():
                    queued = {s.name: executor.submit(_Job(), _run, s, ledger) for s in part}
                jobs |= {name: job.job_id for name, job in queued.items()}
        last = _executor(ledger, "report", options, _arrays(jobs)).submit(_Job(), conclude)
    except submitit.core.utils.FailedJobError as error:
        undo = f" Before repeating, run: scancel {' '.join(_arrays(jobs))}" if jobs else ""
        raise InputError(f"sbatch refused a job: {str(error).strip()}{undo}") from None
    return jobs | {"report": last.job_id}


def _arrays(jobs: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(job.partition("_")[0] for job in jobs.values()))


def _executor(
    ledger: Ledger, kind: str, options: Mapping[str, Any], after: Sequence[str]
) -> submitit.SlurmExecutor:
    logs = files.absolute(ledger.folder) / "slurm"
    executor = submitit.SlurmExecutor(str(logs), max_num_timeout=MAX_REQUEUES)
    executor.update_parameters(
        job_name=f"structgen-{kind}",
        cpus_per_task=None if "cpus-per-gpu" in options else 4,  # sbatch takes only one.
        stderr_to_stdout=True,
        wckey=None,
        # With afterok, one failure would leave its dependents and the report queued for ever.
        dependency=":".join(["afterany", *after]) if after else None,
        additional_parameters={key.replace("-", "_"): value for key, value in options.items()},
    )
    return executor


def _run(stage: Stage, ledger: Ledger) -> None:
    if stage.is_run:
        sharding.start_devices()
    run_stages([stage], ledger)
    if not ledger.is_done(stage):
        raise TrainingError(f"{stage.name} is not done.")
