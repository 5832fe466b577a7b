"""The warnings that some work gave, so that whoever reuses its result can give them again."""

import contextlib
import logging
import threading
from collections.abc import Iterator


class _Listener(logging.Handler):
    def __init__(self, is_alone: bool) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread, self._is_alone = threading.get_ident(), is_alone

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() == self._thread:
            self.messages.append(record.getMessage())
        if self._is_alone and logging.lastResort:  # Python uses it only if there is no handler.
            logging.lastResort.handle(record)


@contextlib.contextmanager
def noting(*packages: str) -> Iterator[list[str]]:
    """What these packages warn of meanwhile, in this thread. It is shown as usual."""
    loggers = list(map(logging.getLogger, packages))
    listener = _Listener(is_alone=not any(logger.hasHandlers() for logger in loggers))
    with contextlib.ExitStack() as stack:
        for logger in loggers:
            logger.addHandler(listener)
            stack.callback(logger.removeHandler, listener)
        yield listener.messages
