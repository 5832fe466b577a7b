"""A plan as Slurm job arrays, each of which waits for the jobs that its stages need."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import submitit

from structgen import files
from structgen.errors import InputError, TrainingError
from structgen.experiments.plan import Stage
from structgen.experiments.running import rehearsal
from structgen.experiments.running.execution import run_stages
from structgen.experiments.running.ledger import Ledger
from structgen.stages import checking
from structgen.stages.evaluation import SUITES
from structgen.training import sharding

MAX_REQUEUES = 20

_REHEARSAL = "rehearsal"  # The job that checks the input of every run, before any trains.
_CPUS = 4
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
    pending = [stage for stage in stages if not ledger.is_done(stage)]
    jobs: dict[str, str] = {}

    def queue(chosen: Sequence[Stage]) -> None:
        is_rehearsed = _REHEARSAL in jobs
        arrays: dict[tuple[str, tuple[str, ...]], list[Stage]] = {}
        for stage in chosen:
            needs = tuple(need.name for need in stage.needs if need.name in names)
            arrays.setdefault((stage.kind, needs), []).append(stage)
        for (kind, needs), members in arrays.items():
            after = [jobs[name] for name in (*needs, _REHEARSAL) if name in jobs]
            executor = _executor(ledger, kind, options, after)
            arguments = (ledger, _asks_for_gpus(options), is_rehearsed)
            for start in range(0, len(members), _MAX_ARRAY):
                part = members[start : start + _MAX_ARRAY]
                with executor.batch():
                    queued = {s.name: executor.submit(_Job(), _run, s, *arguments) for s in part}
                jobs.update({name: job.job_id for name, job in queued.items()})

    names = {stage.name for stage in pending}
    try:
        if rehearsal.is_needed(stages, ledger):
            queue([stage for stage in pending if not stage.is_run])
            executor = _executor(ledger, _REHEARSAL, options, _arrays(jobs))
            jobs[_REHEARSAL] = executor.submit(_Job(), _rehearse, stages, ledger).job_id
        queue([stage for stage in pending if stage.name not in jobs])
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
    cpus = None if "cpus-per-gpu" in options else options.get("cpus-per-task", _CPUS)
    setup = ["unset STRUCTGEN_DISTRIBUTED"]  # Each stage has one host.
    if _asks_for_gpus(options):  # JAX would otherwise fall back to the CPU, and hold them idle.
        setup.append("export STRUCTGEN_PLATFORM=gpu")
    executor.update_parameters(
        job_name=f"structgen-{kind}",
        cpus_per_task=cpus,  # sbatch takes only one of the two.
        srun_args=[f"--cpus-per-task={cpus}"] if cpus else None,  # Not inherited from Slurm 22.05.
        setup=setup,
        stderr_to_stdout=True,
        wckey=None,
        # With afterok, one failure would leave its dependents and the report queued for ever.
        dependency=":".join(["afterany", *after]) if after else None,
        additional_parameters={key.replace("-", "_"): value for key, value in options.items()},
    )
    return executor


def _asks_for_gpus(options: Mapping[str, Any]) -> bool:
    """By an option, or by one of the variables that sbatch reads in their place."""
    variables = {
        name.removeprefix("SBATCH_").lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.startswith("SBATCH_")
    }
    for key, value in (variables | dict(options)).items():
        for request in str(value).split(","):
            is_resource = key in ("gres", "tres-per-task") and re.match(r"(gres.)?gpu\b", request)
            is_none = re.fullmatch(r"(.*[:=])?0", request)
            if (is_resource or re.fullmatch(r"gpus(-per-\w+)?", key)) and not is_none:
                return True
    return False


# The rest is called in a job.


def _rehearse(stages: Sequence[Stage], ledger: Ledger) -> None:
    for stage in stages:
        SUITES.update(stage.evaluators)  # The user's file has not been run here.
    ledger.forget_failure(_REHEARSAL)
    try:
        rehearsal.rehearse(stages, ledger)
    except InputError as error:
        ledger.fail(_REHEARSAL, error)
        raise


def _run(stage: Stage, ledger: Ledger, has_gpus: bool, is_rehearsed: bool) -> None:
    SUITES.update(stage.evaluators)
    if is_rehearsed and (refusal := ledger.failure(_REHEARSAL)):
        raise TrainingError(refusal.error)
    if stage.is_run and all(map(ledger.is_done, stage.needs)) and not ledger.is_done(stage):
        try:
            _check_node(ledger, has_gpus=has_gpus)
        except (InputError, TrainingError) as error:
            ledger.fail(stage.name, error)
            raise
    run_stages([stage], ledger)
    if not ledger.is_done(stage):
        raise TrainingError(f"{stage.name} is not done.")


def _check_node(ledger: Ledger, *, has_gpus: bool) -> None:
    sharding.start_devices()
    if has_gpus and (problems := checking.check(out=ledger.folder)["problems"]):
        raise TrainingError(" ".join(problems))
