"""Settings for a process that is ours alone, as the program's is, and never for a caller's."""

import atexit
import contextlib
import gc
import os

_DEFAULTS = {
    # A command compiles dozens of small programs, and each is far quicker to read than to compile.
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    # NumPy's threads would spin on every core while they wait for work.
    "OPENBLAS_THREAD_TIMEOUT": "4",
}
_undoing = contextlib.ExitStack()


def tune() -> None:
    """Precedes the import of NumPy and JAX."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    # Importing and tracing make millions of objects that stay, and the collector would walk through
    # them again and again, the last time as the process ends.
    _undoing.callback(gc.set_threshold, *gc.get_threshold())
    _undoing.callback(atexit.unregister, gc.freeze)
    gc.set_threshold(300_000, 1, 1)
    atexit.register(gc.freeze)


def admit_users_code() -> None:
    """Gives it the usual collector, without which a file that it leaves open loses its end."""
    _undoing.close()
