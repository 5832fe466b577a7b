"""The loop's rounds of steps, on a clock that the test sets, and the logs that they write."""

import contextlib
import io
import json
import types

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from structgen import TrainingError
from structgen.families.sizes import named_architecture
from structgen.models import networks
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.tokens import batches
from structgen.tokens.order import Order
from structgen.training import events, loop, pacing
from structgen.training.run_folder import RunFolder
from structgen.training.trainer import Trainer
from structgen.training.update import Update

BATCH = 2
NETWORK = named_architecture("gpt2-smoke-nl1-dm8-ff8", 5).network()
PARAMS = jax.tree.map(lambda like: np.zeros(like.shape, "f4"), networks.param_shapes(NETWORK))


class Numbered(batches.Batches):
    """A batch is filled with its step. Every seventh is wider."""

    def stacks(self, steps, rows=batches.ALL_ROWS):
        for chosen, (width,) in batches.by_shape(3 + (steps[:, None] % 7 == 0)):
            inputs = np.tile(steps[chosen, None, None], (BATCH, width)).astype("i4")
            yield batches.Stack(steps[chosen], {"inputs": inputs, "dropout_seeds": inputs[..., 0]})

    def count_tokens(self, steps):
        return steps


STREAM = Numbered(Order([10], 0), BATCH)


def reporting_its_batch(update, state, batch, step):
    """The loss is that which the batch holds, until it overflows at step 900."""
    loss = batch["inputs"].mean() / (step < 899)
    return state, {"loss": loss, "learning_rate": step, "gradient_norm": batch["inputs"].shape[1]}


@pytest.fixture(scope="module")
def trainer():
    training = Training(1000, BATCH, 300, 0, dropout=0.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Update, "step", reporting_its_batch)
        optimizer = Optimizer("adamw", 0.123, 0, "linear")
        yield Trainer(NETWORK, training, optimizer, Layout(), jax.devices()[:1])


def rounds(trainer, steps, seconds, signal_at=None):
    """The lines of each round, and each pause's step and signal, if steps take `seconds`."""
    logged, pauses = [], []
    clock = types.SimpleNamespace(monotonic=lambda: seconds * sum(map(len, logged)))

    def signalled():
        return 15 * (signal_at is not None and sum(map(len, logged)) >= signal_at)

    state = trainer.initial_state(PARAMS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pacing, "time", clock)
        for _, step, signal in loop.advance(
            trainer, STREAM, state, steps, logged.append, 0, signalled
        ):
            assert logged[-1][-1]["step"] == step
            pauses.append((step, signal))
            if signal:
                break
    return logged, pauses


@pytest.mark.parametrize(
    ("seconds", "room", "longest"), [(9.0, 6, 4), (1 / 16, 6, 16), (0.0, 6, 128), (0.0, 10**5, 20)]
)
def test_every_step_gets_its_batch_and_its_line_at_any_pace(
    trainer, monkeypatch, seconds, room, longest
):
    monkeypatch.setattr(STREAM, "room", lambda: room)
    logged, pauses = rounds(trainer, range(5, 650), seconds)
    assert max(map(len, logged)) == longest
    assert pauses == [(300, 0), (600, 0), (650, 0)]
    assert [line for lines in logged for line in lines] == [
        {
            "step": step + 1,
            "tokens": sum(range(5, step + 1)),
            "passes": (step + 1) * BATCH / 10,
            "loss": pytest.approx(step),
            "learning_rate": step,
            "gradient_norm": 3 + (step % 7 == 0),
        }
        for step in range(5, 650)
    ]


@pytest.mark.parametrize(("seconds", "most"), [(9.0, 4), (1 / 16, 16)])
def test_a_signal_waits_for_the_round_under_way_and_one_more(trainer, seconds, most):
    logged, ((step, signal),) = rounds(trainer, range(650), seconds, signal_at=140)
    arrived = next(lines[-1]["step"] for lines in logged if lines[-1]["step"] >= 140)
    assert signal == 15
    assert arrived < step <= arrived + most


def test_one_round_that_seems_quick_does_not_make_a_long_one(trainer, monkeypatch):
    times = iter([0, 40, 40, 120])
    monkeypatch.setattr(pacing, "time", types.SimpleNamespace(monotonic=times.__next__))
    pace, seen = pacing.Pace(trainer.mesh, 4, 128), []
    for _ in range(3):
        pace.note_finished(4)
        seen.append(pace.steps)
    assert seen == [4, 8, 4]


def test_divergence_within_a_round_is_caught_at_its_step(trainer, tmp_path, monkeypatch):
    idle = types.SimpleNamespace(folder=RunFolder(tmp_path).checkpoints, is_due=lambda *_: False)
    idle.wait = idle.raise_if_failed = lambda: None
    monkeypatch.setattr(loop, "Saver", lambda *_: contextlib.nullcontext(idle))
    with pytest.raises(TrainingError, match="the loss is not finite at step 900"):
        loop.train(trainer, RunFolder(tmp_path), STREAM, lambda: PARAMS, lambda *_: [], 0)
    stored = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in stored] == list(range(1, 900))


@given(st.lists(st.tuples(st.integers(0, 2**40), st.floats(-1e30, 1e30)), min_size=1, max_size=5))
def test_events_are_the_bytes_that_tensorboard_writes(numbers):
    expected = io.BytesIO()
    for step, loss in numbers:
        scalars = [("dev/loss", loss), ("dev/tokens", step)]
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=x) for tag, x in scalars])
        event = Event(wall_time=7.5, step=step, summary=summary)
        RecordWriter(expected).write(event.SerializeToString())
    lines = [{"step": step, "split": "dev", "loss": loss, "tokens": step} for step, loss in numbers]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(events, "time", types.SimpleNamespace(time=lambda: 7.5))
        assert events.of_lines(lines) == expected.getvalue()
