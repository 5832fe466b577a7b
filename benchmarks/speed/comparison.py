"""One row: which engines run it, and what their turns add up to."""

import contextlib
import dataclasses
import importlib.util
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.speed import workers
from benchmarks.speed.work import Done, Work

OURS, EAGER = "structgen", "transformers"
# Engines draw their own dropout masks, which moves a loss by a percent or so.
_TOLERANCE = {"train": 0.05, "score": 1e-3, "surprisal": 1e-3}
# Rounding can turn a close choice of word.
_LEAST_EQUAL_OUTPUTS = {"float32": 0.99, "bfloat16": 0.8}


class Engine(NamedTuple):
    name: str
    module: str
    options: dict[str, Any] = {}  # noqa: RUF012


class Taken(NamedTuple):
    seconds: float
    done: Done


def measure(row: str, data: Path, turns: int, **models: Any) -> dict[str, Any]:
    """`models` are the options of `Models`."""
    with tempfile.TemporaryDirectory() as scratch:
        with workers.new_process() as process:
            options = (row, data, Path(scratch), turns)
            work = process.submit(workers.call, "rows", "prepare", *options, **models).result()
            rate = process.submit(workers.call, "ours", "matrix_rate", work.dtype).result()
            device = process.submit(workers.call, "ours", "device_name").result()
        print(f"{row}: {work.description}", file=sys.stderr)
        figures = compare(work, engines(work, is_t5=row in ("pretrain", "finetune")), rate)
    return {"device": device, "matrix_rate": rate, **figures}


def engines(work: Work, is_t5: bool) -> list[Engine]:
    entrants = [Engine(OURS, "ours"), Engine(EAGER, "pytorch")]
    if work.kind == "train" and work.on_gpu:
        entrants.append(Engine("torch.compile", "pytorch", {"compiled": True}))
    # A mere folder named t5x, such as its clone, has no origin.
    if is_t5 and getattr(importlib.util.find_spec("t5x"), "origin", None):
        entrants.append(Engine("T5X", "t5x_peer"))
    return entrants


def compare(work: Work, entrants: list[Engine], matrix_rate: float) -> dict[str, Any]:
    """Turn 0 compiles. Engines alternate, so that a machine's changing speed affects all alike."""
    taken: dict[str, list[Taken]] = {engine.name: [] for engine in entrants}
    with contextlib.ExitStack() as stack:
        processes = [(engine, stack.enter_context(workers.new_process())) for engine in entrants]
        starts = [
            process.submit(workers.start, engine.module, _share(work, engine), engine.options)
            for engine, process in processes
        ]
        for start in starts:
            start.result()
        for number in range(work.turns + 1):
            pending = (
                (engine.name, process.submit(workers.take_turn, number))
                for engine, process in processes
            )
            # A GPU's host has the cores to compile for all engines at once.
            at_once = work.on_gpu and work.kind == "train" and number == 0
            for name, future in list(pending) if at_once else pending:
                taken[name].append(turn := Taken(*future.result()))
                print(f"  turn {number}, {name}: {turn.seconds:.2f} s", file=sys.stderr)
                require_same_work(name, turn.done, taken[OURS][number].done, work)
        peaks = {
            engine.name: process.submit(workers.peak_bytes, engine.module, work.on_gpu).result()
            for engine, process in processes
        }
    figures = {
        name: summarize(work, turns, taken[OURS], matrix_rate) | {"peak_bytes": peaks[name]}
        for name, turns in taken.items()
    }
    described = {"work": work.description, "dtype": work.dtype, "unit": work.unit}
    return described | {"speedup": figures[EAGER]["ratio"], "engines": figures}


def _share(work: Work, engine: Engine) -> Work:
    """Our input pipeline would load JAX into a peer's process, and count towards its memory."""
    return work if engine.name == OURS else dataclasses.replace(work, stream=None)


def require_same_work(name: str, theirs: Done, ours: Done, work: Work) -> None:
    if theirs.witness is None:
        return
    pairs = list(zip(theirs.witness, ours.witness, strict=True))
    if work.kind == "decode":
        unequal = [(a, b) for a, b in pairs if "".join(a.split()) != "".join(b.split())]
        allowed = (1 - _LEAST_EQUAL_OUTPUTS[work.dtype]) * len(pairs)
    else:
        unequal = [(a, b) for a, b in pairs if not np.isclose(a, b, rtol=_TOLERANCE[work.kind])]
        allowed = 0
    if len(unequal) > allowed:
        raise SystemExit(
            f"{name} and {OURS} differ in {len(unequal):,} of {len(pairs):,} results, such as"
            f" {unequal[0]}: not the same work."
        )


def summarize(
    work: Work, turns: Sequence[Taken], ours: Sequence[Taken], matrix_rate: float
) -> dict[str, Any]:
    """`ratio` is of the total times, and its range is that of the turns' own ratios."""
    seconds, our_seconds = (np.array([turn.seconds for turn in each[1:]]) for each in (turns, ours))
    mean, ratios = seconds.sum() / sum(turn.done.units for turn in turns[1:]), seconds / our_seconds
    flops = work.flops_per_step
    return {
        "seconds_per_unit": mean,
        "turn_seconds": seconds.tolist(),
        "ratio": seconds.sum() / our_seconds.sum(),
        "ratio_range": [ratios.min(), ratios.max()],
        "share_of_matrix_rate": flops and flops / mean / matrix_rate,
        "warming_seconds": max(turns[0].seconds - mean * turns[0].done.units, 0.0),
        "arrangement": turns[-1].done.arrangement,
    }
