"""The host's time for a training step, with the device's work taken out.

    python benchmarks/host.py CORPUS [--rows pretrain,finetune] [--json]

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
from structgen.cli.output import print_table
from structgen.models import networks
from structgen.training import loop, pacing, trainer
from structgen.training.update import METRICS, Update

_TURNS, _STEPS = 5, 100_000
_SMALL_BLOCKS = {"batch_size": 32, "gin": ["CausalModeling.length = 64"]}


class Row(NamedTuple):
    work: str
    model: str
    options: dict[str, Any]
    steps_per_turn: int = 1024


ROWS = {
    "pretrain": Row("span corruption, 16 x 128", "t5-smoke-nl8", {}),
    "finetune": Row("128 questions", "t5-smoke-nl8", {"task": "question"}),
    "causal": Row("next tokens, 32 x 64", "gpt2-smoke-nl4", _SMALL_BLOCKS),
    "gpt2": Row("next tokens, 128 x 512", "gpt2-smoke-nl12", {}, 256),
    "masked": Row("masked tokens, 16 sentences", "roberta-smoke-nl8", {}),
    "grokking": Row("8 questions", "vanilla-smoke-nl6", {"task": "question-do"}),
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


def milliseconds(row: Row, train: Callable[..., Any], step_ms: float) -> list[float]:
    """For a step, in each turn. One turn before them is for compiling."""
    marks: list[tuple[int, float]] = []
    advance, reached = loop.advance, 0

    def timed(*arguments: Any) -> Any:
        *before, log, tokens, signalled = arguments

        def marking(lines: list[dict[str, Any]]) -> None:
            nonlocal reached
            log(lines)
            if (reached := lines[-1]["step"]) >= (len(marks) + 1) * row.steps_per_turn:
                marks.append((reached, time.process_time()))
            if len(marks) > _TURNS:
                raise _Timed

        return advance(*before, marking, tokens, signalled)

    clock = types.SimpleNamespace(monotonic=lambda: reached * step_ms / 1000)
    with (
        tempfile.TemporaryDirectory() as out,
        _terminal(),
        mock.patch.object(trainer, "_dispatch", _idle),
        mock.patch.object(networks, "random_params", _zeros),
        mock.patch.object(loop, "advance", timed),
        mock.patch.object(pacing, "time", clock) if step_ms else contextlib.nullcontext(),
        contextlib.suppress(_Timed),
    ):
        train(row.model, out=out, steps=_STEPS, checkpoint_every=_STEPS, **row.options)
    pairs = itertools.pairwise(marks)
    return [1000 * (end - start) / (last - first) for (first, start), (last, end) in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, help="text to pre-train on, and for the vocabulary")
    parser.add_argument("--rows", default=",".join(ROWS))
    parser.add_argument("--step-ms", type=float, default=0.0)
    parser.add_argument("--json", action="store_true")
    arguments, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        vocabulary = Path(folder, "vocabulary")
        structgen.train_vocabulary(arguments.corpus, out=vocabulary, size=8192)
        for name in arguments.rows.split(","):
            row = ROWS[name]
            train = functools.partial(structgen.pretrain, corpus=arguments.corpus, vocab_size=8192)
            if "task" in row.options:
                # The grokking model has a token for each word of its task.
                vocab = vocabulary if name == "finetune" else None
                train = functools.partial(structgen.finetune, vocab=vocab, eval_limit=1)
            turns = milliseconds(row, train, arguments.step_ms)
            results[name] = {"work": row.work, "ms": statistics.median(turns), "turns": turns}
    if arguments.json:
        print(json.dumps(results))
        return
    print_table(
        ["row", "work", "CPU ms a step", "least", "most"],
        (
            [name, each["work"], each["ms"], min(each["turns"]), max(each["turns"])]
            for name, each in results.items()
        ),
    )


if __name__ == "__main__":
    main()
