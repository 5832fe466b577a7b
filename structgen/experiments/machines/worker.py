"""A process that calls the functions that it is sent, on its share of the machine.

It is a new interpreter. A fork would not survive the threads of JAX or a notebook, and
`multiprocessing` would run the user's script again. Nothing that takes long is imported here,
since the process must first be confined, and tied to its parent's life.
"""

import contextlib
import logging
import multiprocessing.connection
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from structgen import process
from structgen.errors import Interrupted, TrainingError

Value = TypeVar("Value")

_PROGRAM = f"import sys, {__name__} as worker; worker.serve(*map(int, sys.argv[1:]))"
_PACKAGES = {"structgen", "etils", "numpy", "sentencepiece", "tokenizers", *sys.stdlib_module_names}


class Reply(NamedTuple):
    value: Any = None
    error: Exception | None = None


class EndedError(TrainingError):
    """The process has ended without a reply."""

    def __init__(self, code: int) -> None:
        number = -code if code < 0 else code - 128
        self.signal = signal.Signals(number) if number in set(signal.Signals) else None
        how = f"by {self.signal.name}" if self.signal else f"with exit code {code}"
        super().__init__(f"Its process was ended {how}.")


class Worker:
    """The parent's end. It makes one call at a time."""

    def __init__(self, cores: Sequence[int] = (), environment: Mapping[str, str] = {}) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        # Progress bars of several processes would overwrite each other, so rich is told of a log.
        variables = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "TTY_COMPATIBLE": "0"}
        with theirs, contextlib.ExitStack() as stack:
            # The new process inherits this mask, which holds Ctrl-C back until it is ignored.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *map(str, [theirs.fileno(), *cores])],
                env={**os.environ, **variables, **environment},
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=[theirs.fileno()],
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()

    def send(self, function: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(ConnectionError):  # It has ended, as `receive` will find.
            self.connection.send((function, arguments))

    def has_news(self) -> bool:
        return self.connection.poll() or self._process.poll() is not None

    def receive(self, prefix: str = "") -> Reply | None:
        """The reply, or else it logs the next line of progress here, after `prefix`."""
        try:
            if self._process.poll() is not None and not self.connection.poll():
                raise EOFError  # A child of its own still holds the connection.
            message = self.connection.recv()
        except (EOFError, OSError):
            return Reply(error=EndedError(self._process.wait()))
        if isinstance(message, Reply):
            return message
        name, level, text = message
        if level >= logging.WARNING and name.startswith(("structgen.corpora", "structgen.tasks")):
            prefix = ""  # A fault of the data is that of all its stages, and is shown once.
        with contextlib.suppress(OSError):  # A terminal that hangs up must not prevent a save.
            logging.getLogger(name).log(level, prefix + text)
        return None

    def call(self, function: Callable[..., Value], *arguments: object) -> Value:
        self.send(function, *arguments)
        while (reply := self.receive()) is None:
            pass
        if reply.error:
            raise reply.error
        return reply.value

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        with self._process, self.connection:
            self._process.kill()


def can_be_sent(value: object) -> bool:
    """Not if it holds a user's class or function, which only the user's process is sure to have."""

    class Strict(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if callable(part) and str(part.__module__).partition(".")[0] not in _PACKAGES:
                raise pickle.PicklingError
            return NotImplemented

    try:
        with open(os.devnull, "wb") as nowhere:
            Strict(nowhere).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


class _ToParent(logging.Handler):
    def __init__(self, connection: multiprocessing.connection.Connection) -> None:
        super().__init__()
        self._connection, self._sending = connection, threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        self.send((record.name, record.levelno, record.getMessage()))

    def send(self, message: object) -> None:
        with self._sending:
            self._connection.send(message)


def _end_with_parent() -> None:
    """The parent writes nothing, so this reads until the parent ends, however that comes."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _confine(cores: Sequence[int]) -> None:
    """XLA and BLAS then start a thread for each of the cores."""
    os.sched_setaffinity(0, cores)
    if len(cores) == 1:
        # With one thread, XLA adds in another order than with more, so a run that resumed on more
        # cores would not end as an undisturbed one does.
        os.environ.setdefault("PJRT_NPROC", "2")
        # The two would otherwise interrupt each other at every operation, for a tenth of the time.
        with contextlib.suppress(OSError):  # Some sandboxes refuse.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def serve(descriptor: int, *cores: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C too, and passes it on.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    if cores and hasattr(os, "sched_setaffinity"):
        _confine(cores)
    process.tune()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    connection = multiprocessing.connection.Connection(descriptor)
    logger, parent = logging.getLogger("structgen"), _ToParent(connection)
    logger.handlers, logger.propagate = [parent], False
    logger.setLevel(logging.INFO)
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            function, arguments = connection.recv()
            try:
                parent.send(Reply(function(*arguments)))
            except Interrupted as stop:
                logger.info(stop)
                os._exit(128 + stop.signal)
            except Exception as error:
                parent.send(Reply(error=error))
