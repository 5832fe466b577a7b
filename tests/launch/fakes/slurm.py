"""`sbatch`, `srun`, `scancel` and `scontrol`. sbatch runs the job, again while it is requeued."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

root, program, words = Path(os.environ["FAKE_ROOT"]), Path(sys.argv[0]).name, sys.argv[1:]
with open(root / "calls", "a") as calls:
    print(ascii([program, *words]), file=calls)
options = {}
while words and words[0].startswith("--"):
    name, _, options[name] = words.pop(0).partition("=")


def sbatch():
    script = shutil.copy(words[0], root / "spooled")  # Slurm runs a copy.
    tasks = int(options["--nodes"]) * int(options["--ntasks-per-node"])
    job = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": str(tasks)}
    if "--cpus-per-task" in options:
        assert "--cpus-per-gpu" not in options, "mutually exclusive"
        job["SLURM_CPUS_PER_TASK"] = options["--cpus-per-task"]
    while True:
        with subprocess.Popen([script, *words[1:]], env=os.environ | job) as batch:
            (root / "batch").write_text(str(batch.pid))
        if not (root / "requeue").exists():
            return batch.returncode
        (root / "requeue").unlink()
        job["SLURM_RESTART_COUNT"] = str(int(job.get("SLURM_RESTART_COUNT", "0")) + 1)


def srun():
    tasks = []
    signal.signal(signal.SIGTERM, lambda *_: [task.terminate() for task in tasks])
    (root / "step").write_text(str(os.getpid()))
    for _ in range(int(os.environ["SLURM_NTASKS"])):
        tasks.append(subprocess.Popen(words))
    return max([task.wait() for task in tasks])


def scancel():
    assert words == ["7"]
    os.kill(int((root / "step").read_text()), signal.Signals["SIG" + options["--signal"]])


def scontrol():
    assert words == ["requeue", "7"]
    (root / "requeue").touch()


sys.exit({"sbatch": sbatch, "srun": srun, "scancel": scancel, "scontrol": scontrol}[program]())
