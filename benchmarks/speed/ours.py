"""structgen, through the same functions that its commands call."""

import time

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.speed.work import WITNESSED_SEQUENCES, Done, Turn, Work
from structgen.inference.generation import generate
from structgen.inference.language_model import TokenRow
from structgen.inference.network_models import ready_to_run
from structgen.interop.loading import load_model
from structgen.models.layers import PRECISION
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Decoding, Layout, Optimizer, Training
from structgen.training import sharding
from structgen.training.trainer import Trainer

NO_END_TOKEN = -1


def train(work: Work) -> Turn:
    assert work.stream
    model = load_model(work.model)
    sections = [kind(**work.settings[kind.__name__]) for kind in (Training, Optimizer, Layout)]
    trainer = Trainer(model.architecture.network(work.dtype), *sections)
    stream, state = (
        work.stream().packed(trainer.examples_per_row),
        trainer.for_steps(trainer.initial_state(model.params)),
    )

    def turn(number: int) -> Done:
        nonlocal state
        steps, losses, reading = work.steps(number), [], 0.0
        step = steps.start
        while step < steps.stop:
            start = time.perf_counter()
            group = trainer.read(stream, range(step, steps.stop))
            reading += time.perf_counter() - start
            state, metrics = trainer.update(state, group, step)
            step += len(group)
            losses.append(metrics["loss"])
        jax.block_until_ready(state)
        return Done(len(steps), float(np.asarray(losses[0])[0]), reading)

    return turn


def decode(work: Work) -> Turn:
    model, mesh = load_model(work.model), sharding.build_mesh(Layout())
    network = model.architecture.network(work.dtype)
    params = sharding.place_params(model.params, sharding.param_shardings(network, mesh))
    settings = read_settings("finetune")[Decoding]

    def turn(_: int) -> Done:
        outputs = generate(
            network, params, work.sequences, NO_END_TOKEN, settings, mesh, work.gold_lengths
        )
        return Done(len(outputs), np.mean([len(ids) for ids in outputs[:WITNESSED_SEQUENCES]]))

    return turn


def score(work: Work) -> Turn:
    runner = ready_to_run(load_model(work.model))
    rows = [TokenRow(ids[:-1], ids[1:]) for ids in work.sequences]

    def turn(_: int) -> Done:
        sums = [scores.sum() for scores in runner.log_probabilities(rows)]
        return Done(len(sums), float(np.mean(sums[:WITNESSED_SEQUENCES])))

    return turn


def device_peak_bytes() -> int:
    return jax.devices()[0].memory_stats()["peak_bytes_in_use"]


def device_name() -> str:
    return jax.devices()[0].device_kind


def matrix_rate(dtype: str) -> float:
    """FLOP/s in the best of several large products."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), dtype)
    product, seconds = jax.jit(lambda x, y: jnp.matmul(x, y, precision=PRECISION)), []
    for _ in range(10):
        start = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
