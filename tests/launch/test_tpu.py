import json
import os
import re
import shlex
import signal
import socket
import sys
from pathlib import Path

import pytest

TRAIN = ("--", "pretrain", "--out", "gs://bucket/run")
HOLD = ("--env", "HOLD=1")


def words(action, *more):
    return "tpu.sh", action, "lab", "--zone", "z", "--poll", "0.05", *more


def cycle(*more, size="v5e-16"):
    return words("cycle", "--type", size, *more)


@pytest.fixture
def pod(box):
    box.run(*words("create", "--type", "v4-16"))
    box.run(*words("install"))
    return box


@pytest.mark.parametrize(
    ("size", "name", "runtime", "options"),
    [
        ("v4-8", "v4-8", "--version=tpu-ubuntu2204-base", ""),
        ("v5e-16", "v5litepod-16", "--version=v2-alpha-tpuv5-lite", "--spot"),
        ("v5p-8", "v5p-8", "--runtime-version=v2-alpha-tpuv5", "--queued"),
        ("v6e-16", "v6e-16", "--runtime-version=v2-alpha-tpuv6e", "--queued --spot"),
        ("v3-8", "v3-8", "--version=mine", "--runtime mine"),
    ],
)
def test_create_and_delete(box, size, name, runtime, options):
    create = words("create", "--type", size, "--project=p", "--create-flag", "--labels=a=b")
    shown = box.run(*create, *options.split()).err
    assert f"lab ({name}, READY) is STILL BILLING" in shown
    assert "delete lab --zone z --project p" in shown
    assert "exists already" in box.run(*create, *options.split()).err
    (call,) = box.calls("create", f"--accelerator-type={name}", runtime, "--labels=a=b")
    assert ("--spot" in call) == ("--spot" in options)
    assert box.calls("gcloud") == box.calls("--project=p")
    for _ in range(2):
        assert "does not exist in z: it is not billing" in box.run(*words("delete")).err


def test_run_logs_status_stop(pod, awkward):
    run = words("run", *HOLD, "--env", "NOTE=it's $5", *TRAIN, *awkward)
    pod.run(*run)
    pod.await_jobs(2)
    for job in pod.jobs:
        assert job["argv"] == [*TRAIN[1:], *awkward]
        assert job["env"]["NOTE"] == "it's $5"
        assert job["env"]["STRUCTGEN_PLATFORM"] == "tpu"
        assert job["env"]["STRUCTGEN_DISTRIBUTED"] == "1"
    assert "running already" in pod.run(*run).err
    assert "[0] running\n[1] running\n" in pod.run(*words("status")).out
    logs = pod.start(*words("logs"))
    pod.until(lambda: Path(f"{logs.stem}.out").read_text().count("training") == 2, 60)
    assert "STILL BILLING" in pod.run(*words("stop")).err
    assert "[1] saved" in pod.finish(logs).out
    assert "[0] saved" in pod.run(*words("logs")).out
    assert "[0] exit 143\n[1] exit 143\n" in pod.run(*words("status")).out
    assert len(pod.jobs) == 2


def test_another_job_is_left_alone(pod):
    pod.run(*words("run", *HOLD, *TRAIN))
    for other in (words("run", *TRAIN), words("install"), cycle("--delete", *TRAIN, size="v4-16")):
        assert "Another job is running" in pod.run(*other, code=2).err
    assert "exists as a v4-16" in pod.run(*cycle("--delete", *TRAIN), code=2).err
    pod.cloud(broken=["ssh"])
    pod.run(*cycle("--delete", *TRAIN, size="v4-16"), code=1)
    assert not pod.calls("delete")


def test_install_sends_the_working_tree_and_keeps_runs(box):
    for name in ("secret", "old name.py", "removed.py"):
        (box.checkout / name).touch()
    (box.checkout / "link").symlink_to("launch")
    box.call("git", "add", "removed.py")
    (box.checkout / "removed.py").unlink()
    box.run(*words("create", "--type", "v4-8"))
    assert "not installed" in box.run(*words("run", *TRAIN), code=2).err
    box.run(*words("install", "--internal-ip"))
    there = box.root / "workers/0/structgen"
    (there / "runs").mkdir()
    (box.checkout / "old name.py").rename(box.checkout / "new name.py")
    box.run(*words("install", "--extras", "stanza"))
    copied = {path.name for path in there.glob("[!.]*")}
    assert copied == {"constraints.txt", "launch", "link", "new name.py", "runs"}
    assert (there / "link").is_symlink()
    assert [call[-1] for call in box.calls("--editable")] == [
        f"{there}[tpu]",
        f"{there}[tpu,stanza]",
    ]


@pytest.mark.parametrize(
    ("size", "command", "platform"), [("v6e-8", "evaluate", "tpu"), ("v6e-16", "corpus", "cpu")]
)
def test_jobs_of_one_host(box, size, command, platform):
    shown = box.run(*cycle("--", command, size=size)).err
    (job,) = box.jobs
    assert job["env"]["STRUCTGEN_PLATFORM"] == platform
    assert "STRUCTGEN_DISTRIBUTED" not in job["env"]
    checked = ["[0] checked"] if platform == "tpu" else []
    assert re.findall(r"\[\d] \w+", shown) == [*checked, "[0] training", "[0] done"]
    assert "STILL BILLING" in shown


def test_t5x_reaches_every_worker(box):
    for package in ("t5x", "airio"):
        (box.root / f"my {package}" / package).mkdir(parents=True)
    options = ["--t5x", "my t5x", "--t5x", "my airio", "--setup", 'echo "it\'s $HOSTNAME" > set-up']
    box.run(*cycle(*options, "--", "t5x.train", "--gin.MODEL_DIR='gs://b/r'"))
    assert len(box.jobs) == 2
    for job in box.jobs:
        assert job["argv"] == [
            "-m",
            "t5x.train",
            "--multiprocess_gpu",
            "--gin.MODEL_DIR='gs://b/r'",
        ]
        assert job["env"]["JAX_PLATFORMS"] == "tpu,cpu"
        folders = job["env"]["PYTHONPATH"].split(":")
        assert sorted(map(os.listdir, folders)) == [["airio"], ["t5x"]]
        assert Path(job["cwd"], "set-up").read_text() == f"it's t1v-n-0-w-{job['worker']}\n"
    assert box.calls("--editable")[0][-1].endswith("[tpu,seqio]")


@pytest.mark.parametrize("options", [["--spot"], ["--spot", "--queued"]])
def test_a_preemption_recreates_and_resumes_with_the_same_code(box, options):
    setup = ("--setup", "test ! -e edited")
    process = box.start(*cycle(*options, *setup, "--delete", *HOLD, *TRAIN))
    box.await_jobs(2)
    (box.checkout / "edited").touch()
    box.preempt()
    box.await_jobs(4)
    box.release()
    shown = box.finish(process).err
    assert "Recreating it (1 of 5)" in shown
    assert shown.endswith("it is not billing.\n")
    assert len(box.calls("create", "--spot")) == 2
    assert len(box.calls("delete")) == 2


def test_retries_are_bounded(box):
    process = box.start(*cycle("--spot", "--retries", 1, *HOLD, *TRAIN))
    for count in (2, 4):
        box.await_jobs(count)
        box.preempt()
    shown = box.finish(process, 1).err
    assert "--retries 1 is used up" in shown
    assert "is PREEMPTED: it is not billing" in shown
    assert len(box.calls("create")) == 2


def test_a_preemption_that_shows_late_is_still_one(box):
    process = box.start(*cycle("--spot", "--retries", 0, *HOLD, *TRAIN))
    box.await_jobs(2)
    box.cloud(upcoming=[{}, {}, {"node": "PREEMPTED"}])
    os.kill(box.jobs[0]["pid"], signal.SIGTERM)
    assert "lab was preempted" in box.finish(process, 1).err


def reboot(box, worker):
    """Kills the worker's job, and makes the boot that started it an earlier one."""
    folder = box.root / f"workers/{worker}/.structgen-launch"
    (folder / "boot-id").write_text("an earlier boot")
    os.killpg(int((folder / "pid").read_text()), signal.SIGKILL)


def test_maintenance_is_waited_out_however_long_it_takes(box):
    process = box.start(*cycle("--poll", 0, *HOLD, *TRAIN, size="v4-8"))
    box.await_jobs(1)
    unhealthy = {"node": "READY", "health": "UNHEALTHY_MAINTENANCE"}
    box.cloud(node="REPAIRING")
    reboot(box, 0)
    box.cloud(upcoming=[{}] * 42 + [unhealthy, {}, {"health": "HEALTHY"}])
    box.await_jobs(2)
    box.release()
    shown = box.finish(process).err
    assert shown.count("lab was rebooted") == shown.count("Waiting for lab: MAINTENANCE") == 1
    assert len(box.calls("create")) == 1
    assert box.calls("delete") == []


def test_one_rebooted_worker_restarts_the_job_on_all(box):
    process = box.start(*cycle(*HOLD, *TRAIN))
    box.await_jobs(2)
    reboot(box, 1)
    box.await_jobs(4)
    box.release()
    assert "lab was rebooted. Resuming when it is back (1 of 5)" in box.finish(process).err
    assert (box.root / "workers/0/.structgen-launch/previous-log").read_text().endswith("saved\n")


def test_a_key_is_made_and_given_to_the_agent_before_a_pod_bills(box):
    # Each records its call. This agent holds no key.
    for tool, outcome in {"ssh-keygen": 'touch "${!#}"', "ssh-add": "[[ $1 != -T ]]"}.items():
        (box.root / "bin" / tool).write_text(
            f"#!/usr/bin/env bash\necho \"['{tool}', '${{!#}}']\" >>\"$HOME/calls\"\n{outcome}\n"
        )
        (box.root / "bin" / tool).chmod(0o755)
    box.env["SSH_AUTH_SOCK"] = str(box.root / "agent")
    box.cloud(broken=["create"])
    for _ in range(2):
        box.run(*cycle(*TRAIN), code=1)
    key = str(box.root / ".ssh/google_compute_engine")
    assert box.calls()[:3] == [["ssh-keygen", key], ["ssh-add", f"{key}.pub"], ["ssh-add", key]]
    assert len(box.calls("ssh-keygen")) == 1


def test_a_preemption_just_as_the_job_starts_leaves_nothing_waiting(box):
    (box.root / ".structgen-launch").mkdir()
    # The job never gets to say that it runs, and the worker's disk goes.
    (setsid := box.root / "bin/setsid").unlink()
    setsid.write_text('#!/bin/sh\nrm -r "$HOME/.structgen-launch"\n')
    setsid.chmod(0o755)
    assert box.start("tpu_worker.sh", "start", "job", "true").wait(timeout=60) == 0


def test_a_preemption_while_installing_is_retried(box):
    once = 'test -e "$FAKE_ROOT/once" || { touch "$FAKE_ROOT/once"; gcloud fake preempt; false; }'
    assert "Recreating" in box.run(*cycle("--spot", "--setup", once, *TRAIN, size="v4-8")).err
    assert len(box.jobs) == 1


@pytest.mark.parametrize("queued", [False, True])
def test_a_tpu_that_its_owner_deleted_stays_deleted(box, queued):
    flags = ["--spot", "--queued"] if queued else ["--spot"]
    process = box.start(*cycle(*flags, *HOLD, *TRAIN))
    box.await_jobs(2)
    if queued:
        box.preempt("USER")
    else:
        box.run(*words("delete"))
    # 137 if the script saw the job die before it saw the machine go.
    assert process.wait(60) in (1, 137)
    assert "not preempted" in box.finish(process, process.returncode).err
    assert len(box.calls("create")) == 1


@pytest.mark.parametrize(("exits", "code"), [("1,hold", 1), ("hold,2", 2), ("143,0", 143)])
def test_a_failure_is_not_retried(box, exits, code):
    shown = box.run(*cycle("--spot", "--delete", "--env", f"EXIT={exits}", *TRAIN), code=code).err
    assert ("saved" in shown) == ("hold" in exits)
    assert shown.endswith("it is not billing.\n")
    assert len(box.calls("create")) == 1


def test_a_job_that_vanishes_is_a_failure(box):
    process = box.start(*cycle(*HOLD, *TRAIN, size="v4-8"))
    box.await_jobs(1)
    os.killpg(os.getpgid(box.jobs[0]["pid"]), signal.SIGKILL)
    assert "STILL BILLING" in box.finish(process, 137).err


def test_a_failed_set_up_starts_nothing(box):
    assert "not billing" in box.run(*cycle("--delete", "--setup", "exit 9", *TRAIN), code=9).err
    assert not box.jobs


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM])
def test_an_interrupted_cycle_reports_billing_and_can_be_rejoined(box, number):
    command = cycle("--delete", *HOLD, *TRAIN)
    process = box.start(*command)
    box.await_jobs(2)
    box.until(lambda: any("news" in "".join(call) for call in box.calls("ssh")), 60)
    os.killpg(process.pid, number)
    assert "STILL BILLING" in box.finish(process, 128 + number).err
    process = box.start(*command)
    box.until(lambda: "Rejoining" in Path(f"{process.stem}.err").read_text(), 60)
    box.release()
    assert "not billing" in box.finish(process).err
    assert len(box.jobs) == 2


def test_an_interrupted_wait_says_that_the_request_stands(box):
    box.cloud(outcome={})
    process = box.start(*words("create", "--type", "v4-8", "--queued"))
    box.until(lambda: "Waiting" in Path(f"{process.stem}.err").read_text(), 60)
    process.terminate()
    assert "WILL BILL" in box.finish(process, 143).err


def test_a_failed_request_is_reported_and_can_be_made_again(box):
    create = words("create", "--type", "v4-8", "--queued")
    box.cloud(outcome={"queue": "FAILED"})
    assert "did not become ready: FAILED" in box.run(*create, code=1).err
    box.cloud(outcome={"queue": "ACTIVE", "node": "READY"})
    assert "STILL BILLING" in box.run(*create).err


def test_lost_contact_deletes_nothing(box):
    process = box.start(*cycle("--delete", "--poll", 0, *HOLD, *TRAIN))
    box.await_jobs(2)
    box.cloud(broken=["ssh", "list"])
    shown = box.finish(process, 1).err
    assert "Cannot reach lab" in shown
    assert "MAY STILL BE BILLING" in shown
    assert not box.calls("delete")


def test_a_success_does_not_hide_that_billing_is_unknown(pod):
    shown = pod.run(*words("install", "--setup", "gcloud fake set broken '[\"list\"]'")).err
    assert "MAY STILL BE BILLING" in shown


@pytest.mark.parametrize(("verb", "billing"), [("create", "not billing"), ("delete", "STILL BILL")])
def test_a_refusal_by_the_cloud_is_a_failure(box, verb, billing):
    box.cloud(broken=[verb])
    assert billing in box.run(*cycle("--delete", *TRAIN), code=1).err


@pytest.mark.parametrize("options", [[], ["--queued", "--spot"]])
def test_dry_run_prints_the_real_calls(box, options):
    def changes(calls):
        calls = [[re.sub(r".*(/\.structgen-launch)$", r"\1", w) for w in call] for call in calls]
        return list(dict.fromkeys(tuple(c) for c in calls if c[0] == "gcloud" and "list" not in c))

    command = (*options, "--delete", *TRAIN, "it's $x")
    shown = box.run(*cycle("--dry-run", *command)).out
    assert not box.calls()
    box.run(*cycle(*command))
    assert changes(map(shlex.split, shown.splitlines())) == changes(box.calls())


@pytest.mark.parametrize(
    ("action", "last"),
    [
        ("create", "list"),
        ("install", "install tpu"),
        ("run", "STRUCTGEN_DISTRIBUTED=1"),
        ("logs", "logs"),
        ("status", "status"),
        ("stop", "stop"),
        ("delete", "tpu-vm delete lab"),
    ],
)
def test_every_action_has_a_dry_run(box, action, last):
    shown = box.run(*words(action, "--type", "v4-32", "--dry-run", *TRAIN * (action == "run"))).out
    assert last in shown.splitlines()[-1]
    assert not box.calls()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Give an action"),
        ("create --zone z", "Name the TPU"),
        ("create lab", "--zone"),
        ("create lab --zone z", "Give a --type"),
        ("create lab --zone z --type v9-8", "--runtime"),
        ("create lab --zone z -- pretrain", "takes no command"),
        ("run lab --zone z --delete -- vocab", "Only cycle"),
        ("install lab --zone z --t5x nowhere", "not a folder"),
        ("cycle lab --zone z --type v4-8 --retries many", "whole number"),
        ("cycle lab --zone z --type v4-8 -- run quickstart", "--out on gs://"),
        ("cycle lab --zone z --type v4-8 -- vocab --out=v", "lost with it"),
        ("cycle lab --zone z --type v4-8 -- t5x.train --gin.MODEL_DIR='r'", "lost with it"),
        ("cycle lab --zone z --type v4-8 -- t5x.train", "--t5x or --setup"),
    ],
)
def test_mistakes_are_refused_before_anything_bills(box, arguments, cause):
    assert cause in box.run("tpu.sh", *arguments.split(), code=2).err
    assert not box.calls()


def test_run_needs_a_tpu_and_on_a_pod_shared_storage(pod):
    assert "own disk" in pod.run(*words("run", "--", "pretrain", "--out", "r"), code=2).err
    pod.preempt()
    assert "lab is PREEMPTED" in pod.run(*words("run", *TRAIN), code=2).err


def test_real_training_on_a_pod_survives_a_preemption(box, small_corpus):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # With these, JAX neither detects a cluster nor looks for a TPU.
    settings = [f"STRUCTGEN_COORDINATOR=127.0.0.1:{port}", "STRUCTGEN_HOSTS=2"]
    settings += ["STRUCTGEN_PLATFORM=cpu", "JAX_PLATFORMS=cpu", "NO_GCE_CHECK=true"]
    shared = re.compile("JAX_|XLA_|STRUCTGEN_CACHE|PYTHONPATH")
    settings += [f"{name}={value}" for name, value in os.environ.items() if shared.match(name)]
    real = shlex.quote(str(Path(sys.executable).with_name("structgen")))
    options = ["--setup", f"cp --remove-destination {real} .venv/bin", "--poll", 1]
    options += ["--no-check", *(f"--env={setting}" for setting in settings)]
    out = box.root / "bucket" / "run"
    job = ["pretrain", "t5-smoke-nl1", "--corpus", small_corpus, "--out", out]
    job += ["--steps", 12, "--batch-size", 4, "--checkpoint-every", 5]

    process = box.start(*cycle("--spot", "--delete", *options, "--", *job))
    box.until(lambda: list(out.glob("checkpoints/5")) or process.poll() is not None)
    assert process.poll() is None, Path(f"{process.stem}.err").read_text()
    for record in box.root.glob("workers/*/.structgen-launch/pid"):
        os.killpg(int(record.read_text()), signal.SIGSTOP)  # The fake takes too long to start.
    box.preempt()
    assert not (out / "checkpoints/12").exists()
    shown = box.finish(process).err

    assert "Recreating it (1 of 5)" in shown
    assert re.search(r"Resuming .*step (5|10)\b", shown)
    assert shown.endswith("it is not billing.\n")
    assert (out / "checkpoints/12").is_dir()
    lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    steps = [line["step"] for line in lines if "loss" in line]
    assert steps == sorted(set(steps))
    assert steps[-1] == 12
