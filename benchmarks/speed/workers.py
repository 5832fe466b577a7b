"""Each engine in a process of its own: they then take turns, and their memory is told apart."""

import importlib
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.speed.work import Done, Turn, Work
from structgen import process

_turn: Turn


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def call(module: str, function: str, *arguments: Any, **options: Any) -> Any:
    """By name, so that only the process that runs an engine imports it."""
    target = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    return target(*arguments, **options)


def start(module: str, work: Work, options: dict[str, Any]) -> None:
    global _turn  # noqa: PLW0603
    if module == "ours" and work.kind != "surprisal":  # That one is a call from a user's program.
        process.tune()
    _turn = call(module, work.kind, work, **options)


def take_turn(number: int) -> tuple[float, Done]:
    began = time.perf_counter()
    done = _turn(number)
    return time.perf_counter() - began, done


def peak_bytes(module: str, on_gpu: bool) -> int:
    if on_gpu:
        return call("pytorch" if module == "pytorch" else "ours", "device_peak_bytes")
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
