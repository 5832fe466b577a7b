"""Signals that ask a program to stop, collected so that it can save first."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence
from types import FrameType


@contextlib.contextmanager
def listening() -> Iterator[Sequence[int]]:
    """Yields the signals received so far. While it lasts, only a second Ctrl-C stops at once."""
    received: list[int] = []

    def receive(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, it is ignored.
        numbers.append(signal.SIGHUP)
    with contextlib.ExitStack() as stack:
        # Python delivers signals to the main thread alone.
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                handler = signal.signal(number, receive)
                stack.callback(signal.signal, number, handler or signal.SIG_DFL)
        yield received
