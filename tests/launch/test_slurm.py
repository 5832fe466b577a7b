import os
import shlex
import signal

import pytest


def send(box, target, number):
    box.until(lambda: (box.root / target).exists() and (box.root / target).read_text(), 60)
    os.kill(int((box.root / target).read_text()), number)


@pytest.mark.parametrize(
    ("options", "command", "tasks", "platform", "gpus"),
    [
        ("", "pretrain", 1, "gpu", "1"),
        ("--gpus-per-node 4", "finetune", 1, "gpu", "4"),
        ("--nodes 2 --gpus-per-node a100:2", "run", 4, "gpu", "a100:2"),
        ("--nodes=2 --gpus-per-node=0", "evaluate", 2, "cpu", None),
        ("--nodes 2 --gpus-per-node 2", "corpus", 1, "cpu", None),
        ("--gres gpu --gpus-per-node 0 --cpus-per-gpu 8", "pretrain", 1, "gpu", None),
        ("--nodes 2 --gres=tmpfs:10G,gpu:a100:2", "pretrain", 4, "gpu", None),
        ("--nodes 2 --gres=gpu:h100,gpumem:20", "pretrain", 2, "gpu", None),
        ("--gres=lscratch:10", "pretrain", 1, "gpu", "1"),
    ],
)
def test_tasks(installed, awkward, options, command, tasks, platform, gpus):
    installed.run("slurm.sh", *options.split(), "--", command, *awkward)
    assert [job["argv"] for job in installed.jobs] == [[command, *awkward]] * tasks
    for job in installed.jobs:
        assert job["env"]["STRUCTGEN_PLATFORM"] == platform
        assert job["env"].get("STRUCTGEN_DISTRIBUTED") == ("1" if tasks > 1 else None)
    asked = [word for word in installed.calls("sbatch")[0] if word.startswith("--gpus")]
    assert asked == ([f"--gpus-per-node={gpus}"] if gpus else [])


def test_t5x_joins_its_hosts(installed):
    installed.run("slurm.sh", "--nodes", 2, "--", "t5x.train")
    assert [job["argv"] for job in installed.jobs] == [
        ["-m", "t5x.train", "--multiprocess_gpu"]
    ] * 2


def test_dry_run_is_the_real_call(installed, awkward):
    arguments = ["--time", "1:00", "--exclusive", "--cpus-per-task=9", "--", "predict", *awkward]
    shown = installed.run("slurm.sh", "--dry-run", *arguments).out
    assert not installed.calls("sbatch")
    installed.run("slurm.sh", *arguments)
    assert [shlex.split(shown)] == installed.calls("--time=1:00", "--exclusive", "--requeue")
    assert installed.calls("srun", "--cpus-per-task=9")


@pytest.mark.parametrize(("setting", "notice"), [("HOLD=1", 300), ("DEAF=1", 1)])
def test_the_time_limit_requeues(installed, setting, notice):
    options = ["--env", "HOLD=1", "--env", setting, "--notice", notice]
    process = installed.start("slurm.sh", *options, "--", "pretrain")
    installed.await_jobs(1)
    send(installed, "batch", signal.SIGUSR1)
    installed.await_jobs(2)
    installed.release()
    assert ("saved" in installed.finish(process).out) == (setting == "HOLD=1")
    assert installed.calls("sbatch", f"--signal=B:USR1@{notice}")


def test_requeues_are_bounded(installed):
    process = installed.start("slurm.sh", "--env", "HOLD=1", "--requeues", 1, "--", "pretrain")
    for count in (1, 2):
        installed.await_jobs(count)
        send(installed, "batch", signal.SIGUSR1)
    assert "Not finished after 1 restarts" in installed.finish(process, 143).err
    assert len(installed.jobs) == 2


def test_a_cancelled_job_saves_and_is_not_requeued(installed):
    process = installed.start("slurm.sh", "--env", "HOLD=1", "--", "pretrain")
    installed.await_jobs(1)
    send(installed, "batch", signal.SIGTERM)
    send(installed, "step", signal.SIGTERM)
    assert "saved" in installed.finish(process, 143).out
    assert not installed.calls("scontrol")


@pytest.mark.parametrize("code", [0, 1, 2])
def test_a_job_that_ends_after_the_warning_is_not_requeued(installed, code):
    options = [f"--env={setting}" for setting in ("HOLD=1", "DEAF=1", f"EXIT={code}")]
    process = installed.start("slurm.sh", *options, "--", "pretrain")
    installed.await_jobs(1)
    send(installed, "batch", signal.SIGUSR1)
    installed.until(lambda: installed.calls("scancel"), 60)
    installed.release()
    installed.finish(process, code)
    assert not installed.calls("scontrol")


@pytest.mark.parametrize(
    "options",
    ["--nodes=0", "--nodes=1-2", "--ntasks=4", "--gpus-per-node=x", "--gres=gpu --gpus-per-node=2"],
)
def test_refuses(installed, options):
    refusal = installed.run("slurm.sh", *options.split(), "--", "run", code=2).err
    assert options.split("=")[0] in refusal
    assert not installed.calls("sbatch")
