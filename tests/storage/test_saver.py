"""Checkpoints that are written while training goes on, or not at all."""

import dataclasses
import threading

import jax
import numpy as np
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from structgen.checksums import Checksums
from structgen.settings.schema import Training
from structgen.training import checkpoints, saver
from structgen.training.saver import Saver
from structgen.training.trainer import State


def training(steps, every):
    return Training(steps, 1, every, 0, 0.0)


def test_a_state_may_be_consumed_while_it_is_written(tmp_path):
    weights = np.random.default_rng(0).normal(size=(4, 2**20)).astype(np.float32)
    negate = jax.jit(lambda state: jax.tree.map(lambda array: -array, state), donate_argnums=0)
    state = negate(jax.device_put(State({"w": -weights}, {"count": np.int32(-7)})))
    folder = epath.Path(tmp_path, "checkpoints")
    with Saver(folder, training(2, 1)) as writer:
        writer.save(1, state)
        state = jax.block_until_ready(negate(state))
    assert Checksums(tmp_path).covers(folder / "1")
    assert checkpoints.damage(folder, 1) is None
    restored = checkpoints.restore(folder, 1, state)
    assert np.array_equal(restored.params["w"], weights)
    assert restored.optimizer["count"] == 7


def test_saving_does_not_wait_and_prunes_only_after_a_whole_write(tmp_path, monkeypatch):
    folder, may_end, pruned = epath.Path(tmp_path), threading.Event(), []

    def fail():
        assert may_end.wait(60)
        raise OSError("No room.")

    monkeypatch.setattr(checkpoints, "begin_save", lambda *_: fail)
    monkeypatch.setattr(checkpoints, "prune", lambda *arguments: pruned.append(arguments))
    writer = Saver(folder, training(2, 1), keep=1)
    writer.save(1, None)
    writer.raise_if_failed()
    may_end.set()
    for call in (writer.wait, writer.raise_if_failed, lambda: writer.save(2, None)):
        with pytest.raises(OSError, match="No room"):
            call()
    assert not pruned


@given(st.integers(1, 30), st.integers(1, 8), st.integers(1, 30), st.none() | st.integers(1, 4))
def test_a_quick_run_writes_exactly_what_it_keeps(steps, every, stop_after, keep):
    last = min(steps, stop_after)
    scheduled = [step for step in (*range(every, steps, every), steps) if step <= last]
    writer = Saver(epath.Path(), training(steps, every), keep)
    written = {step for step in (*scheduled, last) if writer.is_due(step, last)}
    assert written == {*scheduled[-(keep or steps) :], last}


def test_logarithmic_checkpoints_are_paused_at_and_kept(tmp_path):
    settings = dataclasses.replace(training(25, 10), checkpoint_ratio=2)
    pauses = [0]
    while pauses[-1] < settings.steps:
        pauses.append(checkpoints.next_scheduled(pauses[-1], settings))
    assert pauses[1:] == [1, 2, 4, 8, 10, 20, 25]
    assert checkpoints.scheduled(9, settings) == [1, 2, 4, 8]
    folder = epath.Path(tmp_path, "checkpoints")
    with Saver(folder, settings) as writer:
        for step in (1, 2, 3, 4):  # The run was stopped at step 3.
            writer.save(step, State({"w": np.ones(2)}, {"count": 0}))
    assert checkpoints.saved_steps(folder) == [1, 2, 4]


def test_a_slow_run_saves_every_few_minutes(tmp_path, monkeypatch):
    written, minute = [], 0
    monkeypatch.setattr(saver, "time", type("Clock", (), {"monotonic": lambda: 60 * minute}))
    monkeypatch.setattr(checkpoints, "begin_save", lambda _, step, __: lambda: written.append(step))
    with Saver(epath.Path(tmp_path), training(16, 2), keep=1) as writer:
        for minute in range(2, 17, 2):
            if writer.is_due(minute, 16):
                writer.save(minute, None)
    assert written == [6, 12, 16]
