"""The host's time for a training step, with the device's work taken out.

    python -m benchmarks.host DATA [--rows pretrain,finetune] [--json FILE]

Each row is a real `pretrain` or `finetune`, which makes its batches, places and dispatches them,
reads the metrics, and writes `metrics.jsonl`, TensorBoard's events and a terminal's progress bar.
The time is that of the CPU, summed over all threads of the process. These are taken out:

- The compiled steps. In their place runs a program with the same arguments and results, which hands
  the state on and reads one number of each batch. Its own time is counted.
- The widths of the model. It has the layers, and so the number of arrays, of the full size.
- What a run does once, or at a checkpoint: preparing data, compiling, evaluating and saving.

The loop takes quick steps more at a time, and these are the quickest. `--step-ms` makes its clock
run as if each step took that long on a device. A dispatch costs another time on an accelerator.
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import statistics
import tempfile
import time
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import structgen
from benchmarks.speed.work import CHILDES
from structgen.cli.output import print_table
from structgen.models import networks
from structgen.training import loop, pacing, trainer
from structgen.training.update import METRICS, Update

_STEPS, _PIECES = 100_000, 8192
_SMALL_BLOCKS = {"batch_size": 32, "gin": ["CausalModeling.length = 64"]}


class Row(NamedTuple):
    work: str
    model: str
    options: dict[str, Any]
    steps_per_turn: int = 1024
    # Compiling is so dear there that a task's batches have one shape. A CPU may add a narrower one.
    packs_for_accelerator: bool = True


ROWS = {
    "pretrain": Row("span corruption, 16 x 128", "t5-smoke-nl8", {}),
    "finetune": Row("128 questions, in one shape", "t5-smoke-nl8", {"task": "question"}),
    "finetune-cpu": Row(
        "128 questions, in a CPU's two shapes", "t5-smoke-nl8", {"task": "question"}, 1024, False
    ),
    "causal": Row("next tokens, 32 x 64", "gpt2-smoke-nl4", _SMALL_BLOCKS),
    "gpt2": Row("next tokens, 128 x 512", "gpt2-smoke-nl12", {}, 256),
    "masked": Row("masked tokens, 16 sentences", "roberta-smoke-nl8", {}),
    "grokking": Row("8 questions, in one shape", "vanilla-smoke-nl6", {"task": "question-do"}),
}


class _Timed(BaseException):
    """Ends a run before its first checkpoint."""


def _idle(update: Update, state: Any, batches: Any, first: Any, count: Any) -> tuple[Any, Any]:
    """Without the barrier, JAX would return the state's arrays and never pass them."""
    read = sum(array[0].reshape(array.shape[1], -1)[:, 0] for array in batches.values())
    metric = jnp.sin(jnp.float32(read) + first + count)  # With as many digits as a real loss.
    metrics = {name: metric / (3 + index) for index, name in enumerate(METRICS)}
    return jax.lax.optimization_barrier(state), metrics


def _zeros(network: Any, seed: int) -> Any:
    """Drawing weights would take longer than all the turns."""
    return jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), networks.param_shapes(network))


@contextlib.contextmanager
def _terminal() -> Iterator[None]:
    with (
        tempfile.TemporaryFile("w") as screen,
        contextlib.redirect_stderr(screen),
        mock.patch.dict(os.environ, TTY_COMPATIBLE="1", TERM="xterm"),
    ):
        yield


def milliseconds(row: Row, train: Callable[..., Any], turns: int, step_ms: float) -> list[float]:
    """For a step, in each turn. One turn before them is for compiling."""
    marks: list[tuple[int, float]] = []
    advance, reached = loop.advance, 0

    def timed(runner: Any, batches: Any, state: Any, steps: range, log: Any, *rest: Any) -> Any:
        def marking(lines: list[dict[str, Any]]) -> None:
            nonlocal reached
            log(lines)
            if (reached := lines[-1]["step"]) >= (len(marks) + 1) * row.steps_per_turn:
                marks.append((reached, time.process_time()))
            if len(marks) > turns:
                raise _Timed

        return advance(runner, batches, state, steps, marking, *rest)

    cost = (
        trainer._COMPILING_ON_ACCELERATOR
        if row.packs_for_accelerator
        else trainer._COMPILING_ON_CPU
    )
    clock = types.SimpleNamespace(monotonic=lambda: reached * step_ms / 1000)
    with (
        tempfile.TemporaryDirectory() as out,
        _terminal(),
        mock.patch.object(trainer, "_dispatch", _idle),
        mock.patch.object(trainer, "_COMPILING_ON_CPU", cost),
        mock.patch.object(networks, "random_params", _zeros),
        mock.patch.object(loop, "advance", timed),
        mock.patch.object(pacing, "time", clock) if step_ms else contextlib.nullcontext(),
        contextlib.suppress(_Timed),
    ):
        train(row.model, out=out, steps=_STEPS, checkpoint_every=_STEPS, **row.options)
    pairs = itertools.pairwise(marks)
    return [1000 * (end - start) / (last - first) for (first, start), (last, end) in pairs]


def _command(name: str, corpus: Path, folder: str) -> Callable[..., Any]:
    if "task" not in ROWS[name].options:
        return functools.partial(structgen.pretrain, corpus=corpus, vocab_size=_PIECES)
    if name == "grokking":  # It has a token for each word of its task.
        return functools.partial(structgen.finetune, eval_limit=1)
    structgen.train_vocabulary(corpus, out=(vocab := Path(folder, "vocabulary")), size=_PIECES)
    return functools.partial(structgen.finetune, vocab=vocab, eval_limit=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help=f"a folder that holds {CHILDES}")
    parser.add_argument("--rows", default=",".join(ROWS))
    parser.add_argument("--step-ms", type=float, default=0.0)
    parser.add_argument("--smoke", action="store_true", help="one turn, in place of five")
    parser.add_argument("--json", type=Path, help="a file for each turn's time")
    arguments, results = parser.parse_args(), {}
    turns = 1 if arguments.smoke else 5
    for name in arguments.rows.split(","):
        with tempfile.TemporaryDirectory() as folder:
            train = _command(name, arguments.data / CHILDES, folder)
            results[name] = milliseconds(ROWS[name], train, turns, arguments.step_ms)
    if arguments.json:
        arguments.json.write_text(json.dumps({"milliseconds": results}))
    print_table(
        ["row", "work", "CPU ms a step", "least", "most"],
        (
            [name, ROWS[name].work, statistics.median(times), min(times), max(times)]
            for name, times in results.items()
        ),
    )


if __name__ == "__main__":
    main()
