"""A run's metrics: in `metrics.jsonl`, as TensorBoard events, and as progress on standard error."""

import contextlib
import datetime
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from etils import epath
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from structgen import files, hosts
from structgen.training import events, metrics
from structgen.training.metrics import Line as Line
from structgen.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


class _Log:
    """A file that grows. An object in a bucket cannot, so it is replaced at each `commit`."""

    def __init__(self, path: epath.Path, start: str, stack: contextlib.ExitStack) -> None:
        self.path = path
        self.stream: IO[bytes]
        if files.is_remote(path):
            self.stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self.stream.write(start.encode())
        else:
            files.write_text(path, start)
            self.stream = stack.enter_context(files.open_to_write(path, "ab"))

    def append(self, data: bytes) -> None:
        self.stream.write(data)
        self.stream.flush()

    def commit(self) -> None:
        if files.is_remote(self.path):
            self.stream.seek(0)
            self.path.write_bytes(self.stream.read())
        else:
            with files.naming(self.path):
                os.fsync(self.stream.fileno())


class Journal:
    """Every host keeps the lines; the primary one also writes them."""

    def __init__(self, run: RunFolder, step: int, stack: contextlib.ExitStack) -> None:
        self.lines = metrics.read(run.metrics_file, step)
        if hosts.is_primary():
            self._metrics = _Log(run.metrics_file, _as_text(self.lines), stack)
            self._events = _Log(events.new_file(run.tensorboard), "", stack)
            self._events.append(events.beginning(step))

    def log(self, lines: Sequence[Line]) -> None:
        """Writes lines that differ only in their numbers."""
        self.lines += lines
        if lines and hosts.is_primary():
            self._metrics.append(_as_text(lines).encode())
            self._events.append(events.of_lines(lines))

    def commit(self) -> None:
        """Makes the lines so far outlast this machine. It precedes every checkpoint."""
        if hosts.is_primary():
            self._metrics.commit()
            self._events.commit()


def _as_text(lines: Sequence[Line]) -> str:
    return "".join(json.dumps(line) + "\n" for line in lines)


@contextlib.contextmanager
def open_journal(run: RunFolder, step: int) -> Iterator[Journal]:
    """The journal as it stood at the checkpoint of `step`, ready to go on."""
    with contextlib.ExitStack() as stack:
        yield Journal(run, step, stack)


@contextlib.contextmanager
def progress(last_step: int) -> Iterator[Callable[[Line], None]]:
    """Yields a function that shows each training line: as a bar, or now and then in a log file."""
    console = Console(stderr=True)
    shown = console.is_terminal and hosts.is_primary()
    columns = (BarColumn(bar_width=None), TextColumn("{task.description}"))
    with Progress(*columns, console=console, disable=not shown, expand=True) as bar:
        task = bar.add_task("compiling", total=last_step)
        first: tuple[Line, float] | None = None
        next_line_at = 0.0

        def show(line: Line) -> None:
            nonlocal first, next_line_at
            # Rates are measured from the first step's end, so that compiling does not count.
            first = first or (line, time.monotonic())
            status = _status(line, last_step, *first)
            bar.update(task, completed=line["step"], description=status)
            if bar.disable and (time.monotonic() >= next_line_at or line["step"] == last_step):
                logger.info(status)
                next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES

        yield show


def _status(line: Line, last_step: int, first: Line, first_time: float) -> str:
    parts = [
        f"step {line['step']:,}/{last_step:,}",
        f"loss {line['loss']:.3f}",
        f"{line['passes']:.2f} passes",
    ]
    if steps := line["step"] - first["step"]:
        seconds = time.monotonic() - first_time
        left = datetime.timedelta(seconds=round(seconds / steps * (last_step - line["step"])))
        parts += [f"{(line['tokens'] - first['tokens']) / seconds:,.0f} tokens/s", f"{left} left"]
    return "  ".join(parts)
