"""Job arrays, against an sbatch that only keeps its scripts. The tests then run the jobs."""

import os
import re
import subprocess
import sys

import pytest
from submitit.core.utils import DelayedSubmission

from structgen import TrainingError
from structgen.experiments import draft

SBATCH = """#!/bin/sh
if grep -q partition=absent "$1"; then echo "invalid partition" >&2; exit 1; fi
id=$(($(ls "$QUEUE" | wc -l) + 10))
cp "$1" "$QUEUE/$id"
echo "Submitted batch job $id"
"""


@pytest.fixture
def queue(tmp_path, monkeypatch, fakes):
    folder, programs = tmp_path / "queue", tmp_path / "bin"
    for path in (folder, programs):
        path.mkdir()
    for name in ("sbatch", "srun"):
        (programs / name).write_text(SBATCH)
        (programs / name).chmod(0o755)
    monkeypatch.setenv("QUEUE", str(folder))
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    for name in ("pretrain", "finetune", "train_vocabulary"):
        monkeypatch.setattr(draft, name, fakes.write)
    return lambda job: dict(
        re.findall(r"#SBATCH --([\w-]+)=?(.*)", (folder / job.partition("_")[0]).read_text())
    )


def work(job):
    DelayedSubmission.load(f"out/slurm/{job}_submitted.pkl").result()


def test_cpus_per_gpu_replaces_the_default_that_it_would_conflict_with(genre, queue):
    jobs = genre("--slurm=time=1:00", "--slurm=cpus-per-gpu=6", "--json").json["jobs"]
    flags = queue(jobs["report"])
    assert (flags["cpus-per-gpu"], "cpus-per-task" in flags) == ("6", False)


def test_each_job_waits_for_exactly_what_it_needs(genre, queue, read):
    options = ["--slurm=time=2:00:00", "--slurm=cpus-per-task=8", "--slurm=exclusive", "--json"]
    summary = genre(*options).json
    jobs = summary["jobs"]
    for stage in summary["stages"]:
        flags = queue(jobs[stage["name"]])
        waits_for = flags.get("dependency", "afterany").split(":")
        assert waits_for == ["afterany", *(jobs[need] for need in stage["needs"])]
        assert (flags["time"], flags["cpus-per-task"], flags["exclusive"]) == ("2:00:00", "8", "")
        assert ("array" in flags) == (stage["kind"] in ("corpus", "finetune"))
    arrays = {job.partition("_")[0] for job in jobs.values()} - {jobs["report"]}
    assert set(queue(jobs["report"])["dependency"].split(":")[1:]) == arrays
    assert not os.path.exists("out/pretrain")
    for job in jobs.values():
        work(job)
    assert len(read("out/results.json")["results"]) == 4
    grown = genre(*options, seeds="1,2,3").json["jobs"]
    assert [name[-2:] for name in grown] == ["s3", "s3", "rt"]
    assert "dependency" not in queue(next(iter(grown.values())))


def test_a_job_whose_need_is_not_done_fails_and_trains_nothing(genre, queue):
    jobs = genre("--slurm=time=60", "--json").json["jobs"]
    with pytest.raises(TrainingError, match="is not done"):
        work(next(job for name, job in jobs.items() if name.startswith("finetune")))
    assert not os.path.exists("out/finetune")


def test_a_refusal_by_sbatch_is_one_message(genre, queue):
    outcome = genre("--slurm=time=60", "--slurm=partition=absent")
    assert (outcome.code, "sbatch refused a job: invalid partition" in outcome.err) == (2, True)


def test_the_nodes_decide_the_precision_and_not_the_login_node(genre, queue, read, devices_take):
    jobs = genre("--slurm=time=1:00", "--json").json["jobs"]
    devices_take("bfloat16")
    for job in jobs.values():
        work(job)
    assert {stage["status"] for stage in read("out/results.json")["stages"]} == {"done"}
    runs = (name.replace("/", "--") for name in jobs if name.startswith(("pretrain", "finetune")))
    receipts = [read(f"out/stages/{name}.json") for name in runs]
    assert [receipt["settings"]["Training"]["dtype"] for receipt in receipts] == ["bfloat16"] * 6


def test_a_program_that_needs_no_slurm_keeps_its_log(tmp_path):
    code = (
        "import logging, structgen; logging.basicConfig(filename='log', filemode='w');"
        "structgen.run('quickstart', dry_run=True); logging.error('still open')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert "still open" in (tmp_path / "log").read_text()
