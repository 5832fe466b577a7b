"""Jobs that need the same program compile it once: the first does, and the others read it."""

import contextlib
import fcntl
import os
import threading
import zlib
from collections.abc import Iterator
from typing import Any

import jax
from jax._src import compilation_cache  # No public function knows a program's key.

from structgen.tokens import cache

_COMPILED_OR_READ = "/jax/core/compile/backend_compile_duration"


class _Turn(threading.local):
    def __init__(self) -> None:
        self.held = contextlib.ExitStack()


def share_with_other_jobs() -> None:
    """In a job's process. A turn lasts from looking for a program until it has been stored."""
    read, turn = compilation_cache.get_executable_and_time, _Turn()

    def read_in_turn(key: str, *arguments: Any) -> Any:
        with contextlib.suppress(OSError):  # Without locks, each job compiles for itself.
            turn.held.enter_context(_first_or_after(key))
        turn.held.enter_context(_on_all_cores())
        return read(key, *arguments)

    def end_turn(event: str, *_: object, **__: object) -> None:
        if event == _COMPILED_OR_READ:
            turn.held.close()

    compilation_cache.get_executable_and_time = read_in_turn  # type: ignore[assignment]
    jax.monitoring.register_event_duration_secs_listener(end_turn)


@contextlib.contextmanager
def _first_or_after(key: str) -> Iterator[None]:
    """The first job holds a lock. The others wait for it, and then go on all at once."""
    # A byte of one file stands for a program of one command.
    place = zlib.crc32(f"{os.getppid()} {key}".encode())
    cache.cache_folder().mkdir(parents=True, exist_ok=True)
    with (cache.cache_folder() / "compiling.lock").open("a+") as locks:
        try:
            fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
        except (BlockingIOError, PermissionError):
            fcntl.lockf(locks, fcntl.LOCK_SH, 1, place)
            fcntl.lockf(locks, fcntl.LOCK_UN, 1, place)
        yield


@contextlib.contextmanager
def _on_all_cores() -> Iterator[None]:
    """XLA then compiles on the cores of those who wait, and for a job of any size."""
    with contextlib.ExitStack() as stack:
        if hasattr(os, "sched_getaffinity"):
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
        yield
