"""What `status` reads from an experiment's folder."""

import itertools
import time
import types

import pytest

from structgen import Interrupted, TrainingError
from structgen.experiments.running.ledger import Ledger
from structgen.training import events, journal
from structgen.training.run_folder import RunFolder

CHILDES = "pretrain/t5-tiny_childes-all_v8192_p42"
STATUSES = ("done", "running", "failed", "waiting", "skipped", "missing")


def counts(cli):
    status = cli("status", "out", "--json").json
    return {name: status[name] for name in STATUSES if status[name]}


def test_it_follows_an_experiment_through_failing_stopping_and_finishing(cli, genre, fakes):
    assert "is not an experiment" in cli("status", "out").err
    fakes.faults["p42"] = TrainingError("diverged")
    genre("--skip-missing", given=["childes"])
    assert counts(cli) == {"done": 2, "failed": 1, "skipped": 2, "missing": 5}
    assert f"{CHILDES} failed: diverged" in cli("status", "out").out
    fakes.faults = {"_s1": Interrupted(15, "stopped"), CHILDES[9:]: TrainingError()}
    genre()
    assert counts(cli) == {"done": 5, "failed": 1, "waiting": 2, "skipped": 2}
    assert "Nothing is running" in cli("status", "out").out
    fakes.faults = {}
    genre()
    assert counts(cli) == {"done": 10}
    assert cli("status", "out", "--json").json["seconds_left"] == 0


def test_time_left_is_at_the_pace_since_the_run_resumed(cli, genre, fakes, monkeypatch):
    fakes.faults[CHILDES[9:]] = Interrupted(15, "stopped")
    genre()
    planned = {s["name"]: s["flops"] for s in genre("--dry-run", "--json").json["stages"]}
    clock = types.SimpleNamespace(time=itertools.count(step=2).__next__, time_ns=time.time_ns)
    monkeypatch.setattr(events, "time", clock)
    run = RunFolder(f"out/{CHILDES}")
    for steps in (range(1, 4), range(29_991, 30_001)):
        with journal.open_journal(run, steps.start - 1) as log:
            for step in steps:
                log.log([{"step": step, "loss": 1.0}])
    with open(max(run.tensorboard.iterdir()), "ab") as stream:
        stream.write(b"\x40\0\0\0\0\0\0\0half")
    assert cli("status", "out", "--json").json["seconds_left"] is None
    with Ledger("out").turn(CHILDES):
        status, shown = cli("status", "out", "--json").json, cli("status", "out").out
    (stage,) = (stage for stage in status["stages"] if stage["status"] == "running")
    assert stage["name"] == CHILDES
    assert stage["step"] == 30_000
    assert stage["seconds_left"] == 200_000
    whole = 260_000 * sum(planned.values()) / planned[CHILDES]
    assert status["seconds_left"] == pytest.approx(whole - 60_000)
    assert "2 days, 7:33:20" in shown
