"""Job arrays, against an sbatch that only keeps its scripts. The tests then run the jobs."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from submitit.core.utils import DelayedSubmission

from structgen import InputError, TrainingError
from structgen.stages import checking, finetuning, pretraining, vocabulary

SBATCH = """#!/bin/sh
if grep -q partition=absent "$1"; then echo "invalid partition" >&2; exit 1; fi
id=$(($(ls "$QUEUE" | wc -l) + 10))
cp "$1" "$QUEUE/$id"
echo "Submitted batch job $id"
"""


@pytest.fixture
def queue(replace_stages, tmp_path, monkeypatch, fakes):
    folder, programs = tmp_path / "queue", tmp_path / "bin"
    for path in (folder, programs):
        path.mkdir()
    for name in ("sbatch", "srun"):
        (programs / name).write_text(SBATCH)
        (programs / name).chmod(0o755)
    monkeypatch.setenv("QUEUE", str(folder))
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    replace_stages(fakes.write, "pretrain", "finetune", "vocab")
    return lambda job: dict(
        re.findall(r"#SBATCH --([\w-]+)=?(.*)", (folder / job.partition("_")[0]).read_text())
    )


def work(job):
    DelayedSubmission.load(f"out/slurm/{job}_submitted.pkl").result()


def test_cpus_per_gpu_replaces_the_default_that_it_would_conflict_with(genre, queue):
    jobs = genre("--slurm=time=1:00", "--slurm=cpus-per-gpu=6", "--json").json["jobs"]
    flags = queue(jobs["report"])
    assert flags["cpus-per-gpu"] == "6"
    assert "cpus-per-task" not in flags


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
    assert outcome.code == 2
    assert "sbatch refused a job: invalid partition" in outcome.err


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


def script(job):
    return Path(os.environ["QUEUE"], job.partition("_")[0]).read_text()


@pytest.mark.parametrize(
    ("option", "cpus"), [("mem=1G", ["4"]), ("cpus-per-task=12", ["12"]), ("cpus-per-gpu=6", [])]
)
def test_srun_is_told_of_the_cores_too(genre, queue, option, cpus):
    jobs = genre("--slurm=time=60", f"--slurm={option}", "--json").json["jobs"]
    for job in jobs.values():
        assert re.findall(r"\nsrun .*--cpus-per-task=(\d+)", script(job)) == cpus


@pytest.mark.parametrize(
    ("option", "has_gpus"),
    [
        *((option, True) for option in ("gpus=1", "gpus_per_node=a100:2", "gres=tmp:9,gpu")),
        *((option, False) for option in ("gpus=0", "gres=gpu:0", "gres=tmp:9", "partition=gpu")),
    ],
)
def test_jobs_that_hold_gpus_insist_on_them(genre, queue, option, has_gpus):
    jobs = genre("--slurm=time=60", f"--slurm={option}", "--json").json["jobs"]
    insisting = {"\nexport STRUCTGEN_PLATFORM=gpu\n" in script(job) for job in jobs.values()}
    assert insisting == {has_gpus}


def test_a_node_that_fails_its_check_trains_nothing_and_fixes_no_precision(
    genre, queue, cli, monkeypatch
):
    monkeypatch.setattr(checking, "check", lambda out: {"problems": ["JAX runs on its CPU."]})
    jobs = genre("--slurm=time=60", "--slurm=gpus=1", "--json").json["jobs"]
    for job in jobs.values():
        with contextlib.suppress(TrainingError):
            work(job)
    assert not {"pretrain", "precision.json"} & set(os.listdir("out"))
    assert cli("status", "out").out.count("failed: JAX runs on its CPU.") == 2


def test_queued_jobs_read_the_planned_inputs_unless_a_later_command_replans(
    genre, queue, corpora, small_splits, read
):
    splits = shutil.copytree(small_splits, Path("splits"))
    first = genre("--slurm=time=60", "--json", data=splits).json["jobs"]
    planned = (splits / "gen.tsv").read_text()
    (splits / "gen.tsv").write_text(planned.partition("\n")[2])
    *others, last, _ = first
    for name in others:
        work(first[name])
    given = read(f"out/{others[-1]}/run.json")["arguments"]["data"]
    assert Path(given, "gen.tsv").read_text() == planned

    genre("--slurm=time=60", "--redo", data=splits)
    with pytest.raises(TrainingError, match="is not done"):
        work(first[last])
    assert not os.path.exists(f"out/{last}")


def test_no_job_trains_if_one_would_fail(cli, queue, small_corpus, small_splits, replace_stages):
    replace_stages(pretraining.run_pretraining, "pretrain")
    replace_stages(finetuning.run_finetuning, "finetune")
    replace_stages(vocabulary.write_vocabulary, "vocab")
    command = ["run", "quickstart", "--out=out", f"--corpus={small_corpus}", "--slurm=time=60"]
    settings = (f"data={small_splits}", "vocab_size=150", "Decoding.max_length=3", "controls=")
    jobs = cli(*command, *(f"--set={each}" for each in settings), "--json").json["jobs"]
    assert jobs["rehearsal"] in queue(jobs["pretrain"])["dependency"].split(":")
    work(jobs["vocabulary"])
    with pytest.raises(InputError, match="max_length"):
        work(jobs["rehearsal"])
    with pytest.raises(TrainingError, match="none was begun"):
        work(jobs["pretrain"])
    assert not os.path.exists("out/pretrain")
