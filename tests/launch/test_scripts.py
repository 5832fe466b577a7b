import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

ROOT = Path(__file__).parents[2]


def test_shellcheck_passes():
    shellcheck = shutil.which("shellcheck", path=Path(sys.executable).parent) or "shellcheck"
    scripts = sorted(ROOT.glob("launch/*.sh"))
    subprocess.run([shellcheck, "--external-sources", *scripts], cwd=ROOT, check=True)


def test_the_only_gcloud_and_sbatch_in_reach_are_fakes(box):
    assert box.env["PATH"] == str(box.root / "bin")
    for program in ("gcloud", "sbatch"):
        assert (box.root / "bin" / program).resolve().parent == (box.root / "fakes").resolve()


@given(st.lists(st.text(st.sampled_from("a '\"\\$`&*~#!\n\t=é"), max_size=8), min_size=1))
def test_quoting_is_read_back_unchanged(words):
    line = ["bash", "-c", 'source "$0"; quote "$@"', ROOT / "launch/common.sh", *words]
    assert shlex.split(subprocess.check_output(line, encoding="utf-8")) == words


@pytest.mark.parametrize("script", ["tpu.sh", "gpu.sh", "slurm.sh", "install.sh"])
def test_help(box, script):
    shown = box.run(script, "--help").out
    assert f"Usage: launch/{script}" in shown
    assert "--dry-run" in shown
    assert "pipefail" not in shown


def test_install_brings_its_own_python_once(installed):
    installed.run("install.sh", "cuda,seqio")
    (uv,) = installed.calls("venv")
    assert uv[uv.index("--python") + 1] == "3.12"
    assert installed.calls("--editable")[-1][-1] == f"{installed.checkout}[cuda,seqio]"


def test_gpu_passes_arguments_and_status(installed, awkward):
    installed.env["STRUCTGEN_DISTRIBUTED"] = "1"
    options = ["--gpus", "0,2", "--env", "EXIT=2"]
    installed.run("gpu.sh", *options, "--", "structgen", "predict", *awkward, code=2)
    (job,) = installed.jobs
    assert job["argv"] == ["predict", *awkward]
    assert job["env"]["STRUCTGEN_PLATFORM"] == "gpu"
    assert job["env"]["CUDA_VISIBLE_DEVICES"] == "0,2"
    assert "STRUCTGEN_DISTRIBUTED" not in job["env"]


def test_gpu_runs_other_commands_on_the_cpu(installed):
    installed.run("gpu.sh", "--", "vocab")
    assert installed.jobs[0]["env"]["STRUCTGEN_PLATFORM"] == "cpu"


def test_gpu_runs_t5x(installed):
    installed.run("gpu.sh", "--", "t5x.train", "--gin.A='b'")
    assert installed.jobs[0]["argv"] == ["-m", "t5x.train", "--gin.A='b'"]
    assert installed.jobs[0]["env"]["JAX_PLATFORMS"] == "cuda,cpu"


def test_gpu_detaches(installed):
    shown = installed.run("gpu.sh", "--log", "my log", "--env", "HOLD=1", "--", "pretrain").err
    installed.await_jobs(1)
    pid = installed.jobs[0]["pid"]
    assert f"kill {pid}" in shown
    os.kill(pid, signal.SIGHUP)
    os.kill(pid, signal.SIGTERM)
    log = installed.root / "my log"
    installed.until(lambda: log.read_text() == "checked\ntraining\nsaved\n", 60)


@pytest.mark.parametrize(
    ("command", "checks"),
    [
        (["gpu.sh", "--", "run", "--out", "it's $x"], [["check", "--out=it's $x", "gpu", None]]),
        (["gpu.sh", "--no-check", "--", "run"], []),
        (["gpu.sh", "--", "predict"], []),
        (["slurm.sh", "--nodes=2", "--", "evaluate"], [["check", "gpu", "1"]] * 2),
        (
            ["slurm.sh", "--nodes=2", "--", "t5x.train", "--gin.MODEL_DIR='/r'"],
            [["check", "--out=/r", "gpu", "1"]] * 2,
        ),
    ],
)
def test_a_long_job_follows_a_check_on_each_host(installed, command, checks):
    shown = installed.run(*command)
    assert installed.calls("check") == checks
    assert "checked" not in shown.out
    assert installed.jobs


@pytest.mark.parametrize(
    "command", ["gpu.sh", "slurm.sh", "tpu.sh cycle lab --zone=z --type=v5e-16 --poll=0.01"]
)
def test_a_failed_check_starts_no_job(installed, command):
    installed.run(*command.split(), "--env=CHECK_EXIT=1", "--", "run", "--out=gs://b/r", code=1)
    assert installed.calls("check")
    assert not installed.jobs


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_the_check_stops_it_and_starts_no_job(installed, number):
    process = installed.start("gpu.sh", "--env=CHECK_SECONDS=120", "--", "pretrain")
    installed.until(lambda: installed.calls("check"), 60)
    process.send_signal(number)
    installed.finish(process, code=128 + number)
    installed.until(lambda: "check stopped" in Path(f"{process.stem}.err").read_text(), 60)
    assert not installed.jobs


@pytest.mark.parametrize("options", [[], ["--log", "my log"]])
def test_gpu_dry_run_can_be_pasted(installed, awkward, options):
    line = installed.run("gpu.sh", "--dry-run", *options, "--", "predict", *awkward).out
    assert not installed.jobs
    installed.call("bash", "-c", line)
    installed.await_jobs(1)
    assert installed.jobs[0]["argv"] == ["predict", *awkward]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-- pretrain", "not installed"),
        ("pretrain", "goes after --"),
        ("--gpus 0", "Give a command"),
        ("--gpus -- pretrain", "needs a value"),
        ("--gpu 0 -- pretrain", "Unknown option --gpu"),
        ("--env HOLD -- pretrain", "NAME=VALUE"),
    ],
)
def test_gpu_refuses(box, arguments, cause):
    assert cause in box.run("gpu.sh", *arguments.split(), code=2).err
