"""Running one command as a user would, and what it costs. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_CHECKOUT = Path(__file__).parents[2]
_UNSET = ("JAX_COMPILATION_CACHE_DIR", "JAX_ENABLE_COMPILATION_CACHE", "PYTHONDONTWRITEBYTECODE")


class CommandError(Exception):
    """A command did not end as expected, so its time means nothing."""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # With those of the workers that it has waited for.
    # Of its largest process. It is never less than this process's, which so must stay small.
    peak_megabytes: float


class Finished(NamedTuple):
    cost: Cost
    printed: str


def run(command: Sequence[str], folder: Path, cache: Path, exit_code: int = 0) -> Finished:
    """In `folder`, with `cache` for all that structgen keeps between commands."""
    path = os.pathsep.join(filter(None, [str(_CHECKOUT), os.environ.get("PYTHONPATH")]))
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    environment |= {"STRUCTGEN_CACHE": str(cache), "PYTHONPATH": path}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=log) as job:
            _, status, usage = os.wait4(job.pid, 0)
        seconds = time.perf_counter() - began
        out.seek(0)
        log.seek(0)
        if (ended := os.waitstatus_to_exitcode(status)) != exit_code:
            raise CommandError(f"{' '.join(command)[:300]} exited {ended}: {log.read()[-1000:]}")
        cost = Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
        return Finished(cost, out.read(2**16))


def program(name: str) -> list[str]:
    return {
        "structgen": [sys.executable, "-m", "structgen"],
        "peer": [sys.executable, "-m", "benchmarks.commands.peers"],
        "python": [sys.executable],
    }.get(name, [name])
