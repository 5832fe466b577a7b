"""Two real processes on loopback."""

import json
import os
import signal

import pytest

import structgen
from structgen import hosts as processes
from structgen.interop.loading import load_model

FULLY_SHARDED = ("--gin", "Layout.shard_parameters=True")


def test_two_hosts_give_the_losses_of_one_and_their_checkpoint_goes_on_in_one(cli, jobs, tmp_path):
    run = tmp_path / "run"
    hosts = jobs.start_two_hosts(
        jobs.pretraining(run, *FULLY_SHARDED, "--stop-after", 45, "--json")
    )
    (printed, logged), (silent, unlogged) = jobs.finish(hosts)
    assert json.loads(printed)["step"] == 45
    assert silent == ""
    assert "held-out" in logged
    assert "held-out" not in unlogged
    assert cli("export", run, "--out", tmp_path / "exported").code == 0
    assert load_model(tmp_path / "exported").fingerprint() == load_model(run).fingerprint()
    assert "from step 45" in cli(*jobs.pretraining(run)).err
    jobs.assert_close(run, jobs.reference)
    record = json.loads((run / "run.json").read_text())
    assert [environment["hosts"] for environment in record["environments"]] == [2, 1]


def test_two_hosts_decode_and_score_as_one_does(cli, jobs, small_splits, tmp_path):
    finetuning = ["finetune", "t5-smoke-nl1", "--task", "question", "--data", small_splits]
    # Unlike a tied model, an untrained untied one writes something.
    finetuning += ["--gin-file", "t5x_configs/models/t5_1_1.gin"]
    finetuning += ["--steps", 4, "--batch-size", 4, "--eval-limit", 7, "--out"]
    jobs.finish(jobs.start_two_hosts([*finetuning, tmp_path / "two"]))
    assert cli(*finetuning, tmp_path / "one").code == 0
    jobs.assert_close(tmp_path / "two", tmp_path / "one")
    one, two = ((tmp_path / run / "predictions/gen-4.txt").read_text() for run in ("one", "two"))
    assert one == two
    assert one.split()

    pairs = tmp_path / "pairs.jsonl"
    sentences = jobs.corpus.read_text().splitlines()[:22]
    fields = {"linguistics_term": "made_up", "UID": "pairs"}
    pairs.write_text(
        "".join(
            json.dumps({"sentence_good": good, "sentence_bad": bad, **fields}) + "\n"
            for good, bad in zip(sentences[::2], sentences[1::2], strict=True)
        )
    )
    scoring = ["evaluate", jobs.reference, "--suite", "blimp", "--data", pairs, "--json"]
    (printed, _), _ = jobs.finish(jobs.start_two_hosts([*scoring, "--out", tmp_path / "scores"]))
    alone = structgen.evaluate(jobs.reference, suite="blimp", data=pairs)
    assert (
        json.loads(printed)["subtasks"]["pairs"]["correct"] == alone["subtasks"]["pairs"]["correct"]
    )
    assert 0 < alone["accuracy"] < 1


def test_a_signal_to_one_host_makes_both_save_and_a_lost_host_ends_the_other(jobs, tmp_path):
    endless = jobs.pretraining(tmp_path, "--steps=100000", "--checkpoint-every=100000")
    hosts = jobs.start_two_hosts(endless)
    jobs.wait_for_training(tmp_path, hosts[0])
    hosts[1].send_signal(signal.SIGTERM)
    jobs.finish(hosts, code=143)
    saved = jobs.metrics(tmp_path)[-1]["step"]
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == [str(saved)]

    hosts = jobs.start_two_hosts(endless)
    jobs.wait_for(lambda: (tmp_path / "metrics.jsonl").read_text().count("\n") > saved, hosts[0])
    hosts[1].kill()
    ((_, message),) = jobs.finish(hosts[:1], code=1)
    assert "If another host was lost" in message


@pytest.mark.parametrize(
    ("environment", "command", "message"),
    [
        ({"STRUCTGEN_PLATFORM": "gpu"}, "pretrain", "asks for a GPU, and JAX found only a CPU"),
        ({"STRUCTGEN_DISTRIBUTED": "1", "STRUCTGEN_HOSTS": "2"}, "pretrain", "must be HOST:PORT"),
        ({"STRUCTGEN_DISTRIBUTED": "1", "STRUCTGEN_HOSTS": "2"}, "export", "runs on one host"),
    ],
)
def test_a_job_that_cannot_be_what_was_asked_for_is_refused(
    jobs, tmp_path, environment, command, message
):
    job = jobs.start([command, *jobs.pretraining(tmp_path / "run")[1:]], environment)
    ((_, error),) = jobs.finish([job], code=2)
    assert message in error
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "address", "is_warned"),
    [("node", "127.0.1.1", True), ("node", "10.0.0.2", False), ("localhost", "127.0.0.1", False)],
)
def test_a_coordinator_that_only_its_own_machine_reaches_is_named(
    monkeypatch, caplog, name, address, is_warned
):
    monkeypatch.setattr("socket.gethostbyname", {name: address}.get)
    for variable, value in zip(processes._BY_HAND, (f"{name}:1234", "2", "0"), strict=True):
        monkeypatch.setenv(variable, value)
    assert processes._cluster()["coordinator_address"] == f"{name}:1234"
    assert ("no other machine" in caplog.text) == is_warned


@pytest.mark.skipif("STRUCTGEN_TEST_SLOW" not in os.environ, reason="set STRUCTGEN_TEST_SLOW=1")
def test_two_hosts_check_their_step_and_their_storage_together(jobs, tmp_path):
    (printed, _), _ = jobs.finish(jobs.start_two_hosts(["check", "--out", tmp_path, "--json"]))
    checked = json.loads(printed)
    assert checked["hosts"] == 2
    assert checked["ok"]
    assert checked["resumes"]
    assert not list(tmp_path.iterdir())
