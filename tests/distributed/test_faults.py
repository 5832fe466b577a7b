import os
import random
import resource
import signal
import time

import pytest

from structgen.training import checkpoints

# A longer trial: STRUCTGEN_TEST_KILLS=20.
KILLS = int(os.environ.get("STRUCTGEN_TEST_KILLS", "4"))


def saved(run):
    return sorted(int(path.name) for path in run.glob("checkpoints/*") if path.name.isdecimal())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits(cli, jobs, tmp_path, number):
    job = jobs.start(jobs.pretraining(tmp_path))
    jobs.wait_for_training(tmp_path, job)
    job.send_signal(number)
    ((_, message),) = jobs.finish([job], code=128 + number)
    assert f"saved at step {jobs.metrics(tmp_path)[-1]['step']}." in message
    assert cli(*jobs.pretraining(tmp_path)).code == 0
    jobs.assert_identical(tmp_path)
    assert saved(tmp_path) == [20, 40, 60]


def test_kills_at_random_moments_change_nothing(cli, jobs, tmp_path):
    rng, torn_saves = random.Random(0), 0

    def saving():
        """The saves that have begun and not ended, each known by the time at which it began."""
        try:
            marks = tmp_path.glob("checkpoints/*tmp*/_CHECKPOINT_METADATA")
            return {mark.stat().st_mtime_ns for mark in marks}
        except FileNotFoundError:  # One has just been renamed or cleared away.
            return set()

    for kill in range(KILLS):
        job, logs = jobs.start(jobs.pretraining(tmp_path)), set(tmp_path.glob("tensorboard/*"))
        jobs.wait_for(lambda logs=logs: set(tmp_path.glob("tensorboard/*")) - logs, job)
        if kill % 2:
            jobs.wait_for(lambda before=saving(): saving() - before, job)  # noqa: B008
            time.sleep(rng.uniform(0, 0.02))
        else:
            # Some step up to 30 past the last checkpoint, which may lie beyond the next one.
            lines = min(max(saved(tmp_path), default=0) + rng.randrange(30), jobs.steps - 5)
            log = tmp_path / "metrics.jsonl"
            jobs.wait_for(lambda n=lines, log=log: log.read_text().count("\n") >= n, job)
        job.kill()
        torn_saves += kill % 2 and bool(saving())
    assert torn_saves
    assert cli(*jobs.pretraining(tmp_path)).code == 0
    jobs.assert_identical(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("checkpoints/*")) == ["20", "40", "60"]


def test_a_save_that_finds_no_room_loses_nothing(cli, jobs, tmp_path):
    assert cli(*jobs.pretraining(tmp_path, "--stop-after", 20)).code == 0
    job = jobs.start(jobs.pretraining(tmp_path))
    resource.prlimit(job.process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    ((_, message),) = jobs.finish([job], code=1)
    assert "step 40 could not be saved" in message
    assert "Traceback" not in message
    assert saved(tmp_path) == [20]
    assert cli(*jobs.pretraining(tmp_path)).code == 0
    jobs.assert_identical(tmp_path)


def test_pruning_keeps_the_last_checkpoints_and_all_results(cli, jobs, tmp_path, monkeypatch):
    written, begin_save = [], checkpoints.begin_save
    monkeypatch.setattr(
        checkpoints, "begin_save", lambda *a: written.append(a[1]) or begin_save(*a)
    )
    assert cli(*jobs.pretraining(tmp_path, "--keep-checkpoints", 1, "--stop-after", 45)).code == 0
    assert saved(tmp_path) == [40, 45]
    assert cli(*jobs.pretraining(tmp_path, "--keep-checkpoints", 1)).code == 0
    assert saved(tmp_path) == [60]
    assert written == [40, 45, 60]
    jobs.assert_identical(tmp_path)
