"""structgen, through the same functions that its commands call."""

import time

import jax
import jax.numpy as jnp

import structgen
from benchmarks.speed.work import Done, Turn, Work
from structgen.eval.evaluator import Record
from structgen.inference.language_model import LanguageModel
from structgen.interop.loading import load_model
from structgen.models.products import PRECISION
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.stages import evaluation
from structgen.training import loop
from structgen.training.trainer import Trainer


def train(work: Work) -> Turn:
    assert work.stream
    model = load_model(work.model)
    sections = [kind(**work.settings[kind.__name__]) for kind in (Training, Optimizer, Layout)]
    trainer = Trainer(model.architecture.network(work.dtype), *sections)
    stream = trainer.packed(work.stream())
    state = trainer.initial_state(model.params)

    def shapes(step: int) -> tuple[tuple[int, ...], ...]:
        return tuple(array.shape for array in stream.read(step).values())

    # Turn 0 makes one step of each shape, so that no later turn compiles.
    firsts = {shapes(step): step for step in reversed(range(len(work.batches)))}
    warming = [range(step, step + 1) for step in sorted(firsts.values())]

    def turn(number: int) -> Done:
        nonlocal state
        lines = []
        for steps in [work.steps(number)] if number else warming:
            *_, (state, _, _) = loop.advance(trainer, stream, state, steps, lines.extend)
        jax.block_until_ready(state)
        return Done(len(lines), [lines[0]["loss"]])

    return turn


def decode(work: Work) -> Turn:
    model = structgen.load(work.model, dtype=work.dtype).language_model

    def turn(number: int) -> Done:
        items = _evaluated(model, "question", work.parts[number].data)
        return Done(len(items), [item["prediction"] for item in items])

    return turn


def score(work: Work) -> Turn:
    model = structgen.load(work.model).language_model

    def turn(number: int) -> Done:
        pairs = _evaluated(model, "blimp", work.parts[number].data)
        return Done(2 * len(pairs), [pair[side] for pair in pairs for side in ("good", "bad")])

    return turn


def surprisal(work: Work) -> Turn:
    def turn(number: int) -> Done:
        results = [structgen.surprisal(work.model, [text]) for text in work.parts[number].texts]
        return Done(len(results), [sum(r["sentences"][0]["bits"]) for r in results])

    return turn


def _evaluated(model: LanguageModel, suite: str, data: str) -> list[Record]:
    """What `evaluate` does once the model is loaded: it reads, checks, tokenizes and judges."""
    request = evaluation.as_request(suite, data)
    evaluator = evaluation.find_suite(request)[1].requested(model, request)
    return [item for name in evaluator.subtasks for item in evaluator.score(model, name).items]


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
