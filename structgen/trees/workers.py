"""Parsing on all cores. Unlike `multiprocessing`, loky does not run a user's script again."""

import os
import signal
import threading
import time
from collections.abc import Generator, Sequence

import loky

from structgen.trees.batch import Trees
from structgen.trees.parser import Parser

_SECONDS_IDLE = 30
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


def cores() -> int:
    """How many this process may use, within any quota of its container."""
    return loky.cpu_count()


def parse_chunks(parser: Parser, chunks: Sequence[Sequence[str]]) -> Generator[Trees, None, None]:
    """The trees of each chunk, in order."""
    if cores() == 1:
        yield from map(parser.parse, chunks)
        return
    workers = loky.get_reusable_executor(
        cores(), timeout=_SECONDS_IDLE, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    try:
        futures = [workers.submit(parser.parse, chunk) for chunk in chunks]
        yield from (future.result() for future in futures)
    except loky.BrokenProcessPool:
        raise OSError(
            "A process that was parsing has died, perhaps for lack of memory. Repeat the command"
            " with LOKY_MAX_CPU_COUNT=1 to parse on one core. What has been parsed is kept."
        ) from None
    except BaseException:
        workers.shutdown(kill_workers=True)
        raise


def _serve(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends the worker if the parent is killed."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
