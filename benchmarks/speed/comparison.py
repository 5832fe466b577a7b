"""One row: which engines run it, and what their turns add up to."""

import contextlib
import dataclasses
import importlib.util
import math
import statistics
import sys
from typing import Any, NamedTuple

from benchmarks.speed import workers
from benchmarks.speed.work import Done, Work

OURS, EAGER, AUTHORS = "structgen", "transformers", "transformers, authors' batch 16"
# Engines draw their own dropout masks, which moves a loss by a percent or so.
_WITNESS_TOLERANCE = {"train": 0.05, "decode": 0.0, "score": 1e-4}


class Engine(NamedTuple):
    name: str
    module: str
    options: dict[str, Any] = {}  # noqa: RUF012


def engines(work: Work, is_t5: bool) -> list[Engine]:
    entrants = [Engine(OURS, "ours")]
    if work.kind == "train":
        entrants.append(Engine(EAGER, "pytorch"))
        if work.on_gpu:
            entrants.append(Engine("torch.compile", "pytorch", {"compiled": True}))
    else:
        on_cpu = {"decode": (128, 256), "score": (32, 64)}[work.kind]
        on_gpu = {"decode": (512, 2048), "score": (256, 512)}[work.kind]
        entrants += [
            Engine(f"{EAGER}, batch {size}", "pytorch", {"batch_size": size})
            for size in (on_gpu if work.on_gpu else on_cpu)
        ]
    if work.kind == "decode":
        entrants.append(Engine(AUTHORS, "pytorch", {"batch_size": 16, "as_authors": True}))
    # A mere folder named t5x, such as its clone, has no origin.
    if is_t5 and getattr(importlib.util.find_spec("t5x"), "origin", None):
        options = {"batch_size": 2048 if work.on_gpu else 128} if work.kind == "decode" else {}
        entrants.append(Engine("T5X", "t5x_peer", options))
    return entrants


def compare(work: Work, entrants: list[Engine], turns: int, matrix_rate: float) -> dict[str, Any]:
    """Turn 0 compiles. Engines alternate, so that a machine's changing speed affects all alike."""
    taken: dict[str, list[tuple[float, Done]]] = {engine.name: [] for engine in entrants}
    with contextlib.ExitStack() as stack:
        processes = [(engine, stack.enter_context(workers.new_process())) for engine in entrants]
        starts = [
            process.submit(workers.start, engine.module, _share(work, engine), engine.options)
            for engine, process in processes
        ]
        for start in starts:
            start.result()
        for number in range(turns + 1):
            pending = (
                (engine.name, process.submit(workers.take_turn, number))
                for engine, process in processes
            )
            # A GPU's host has the cores to compile for all engines at once.
            for name, turn in list(pending) if work.on_gpu and number == 0 else pending:
                seconds, done = turn.result()
                taken[name].append((seconds, done))
                print(f"  turn {number}, {name}: {seconds:.2f} s", file=sys.stderr)
        peaks = {
            engine.name: process.submit(workers.peak_bytes, engine.module, work.on_gpu).result()
            for engine, process in processes
        }
    figures = {name: summarize(work, taken[name], matrix_rate) for name in taken}
    for name, summary in figures.items():
        require_same_work(name, summary["witness"], figures[OURS]["witness"], work.kind)
        summary |= {"ratio": summary["median"] / figures[OURS]["median"], "peak_bytes": peaks[name]}
    eager = [name for name in figures if name.startswith(EAGER)]
    peer = min(eager, key=lambda name: figures[name]["median"])
    described = {"work": work.description, "dtype": work.dtype, "unit": work.unit}
    return described | {"peer": peer, "speedup": figures[peer]["ratio"], "engines": figures}


def _share(work: Work, engine: Engine) -> Work:
    """Our input pipeline would load JAX into a peer's process, and count towards its memory."""
    return work if engine.name == OURS else dataclasses.replace(work, stream=None)


def require_same_work(name: str, theirs: float | None, ours: float, kind: str) -> None:
    if theirs is not None and not math.isclose(theirs, ours, rel_tol=_WITNESS_TOLERANCE[kind]):
        raise SystemExit(f"{name} gave {theirs} where {OURS} gave {ours}: not the same work.")


def summarize(work: Work, taken: list[tuple[float, Done]], matrix_rate: float) -> dict[str, Any]:
    """Times are in seconds for one unit of work."""
    (first_seconds, first), *timed = taken
    times = [seconds / done.units for seconds, done in timed]
    median = statistics.median(times)
    waits = [done.input_seconds / s for s, done in timed if done.input_seconds is not None]
    return {
        "median": median,
        "fastest": min(times),
        "slowest": max(times),
        "flops_per_second": work.flops_per_unit / median,
        "share_of_matrix_rate": work.flops_per_unit / median / matrix_rate,
        "compile_seconds": max(first_seconds - median * first.units, 0.0),
        "input_share": statistics.median(waits) if waits else None,
        "witness": first.witness,
    }
