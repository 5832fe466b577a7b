"""A run's metrics as TensorBoard's events. Only these say when each step was made."""

import contextlib
import struct
import time
from collections.abc import Iterator
from typing import IO, NamedTuple

from etils import epath
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from structgen import files
from structgen.training.metrics import Line

_LEAST_SECONDS = 1  # Steps are logged in groups, so a shorter time tells no pace.
# A record is its length, a checksum, the event and another checksum.
_HEADER, _CHECKSUM_BYTES = struct.Struct("<Q4x"), 4


class Reached(NamedTuple):
    step: int
    seconds_per_step: float | None  # Since the run last began, apart from compiling.


def new_file(folder: epath.Path) -> epath.Path:
    return folder / f"events.out.tfevents.{time.time_ns()}"


def begin(stream: IO[bytes], step: int) -> None:
    """Tells TensorBoard to forget what earlier files hold after `step`."""
    _write(stream, Event(file_version="brain.Event:2"))
    _write(stream, Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))


def log(stream: IO[bytes], line: Line) -> None:
    group = "/".join(value for value in line.values() if isinstance(value, str)) or "train"
    values = [
        Summary.Value(tag=f"{group}/{name}", simple_value=value)
        for name, value in line.items()
        if name != "step" and not isinstance(value, str)
    ]
    _write(stream, Event(step=line["step"], summary=Summary(value=values)))


def _write(stream: IO[bytes], event: Event) -> None:
    event.wall_time = time.time()
    RecordWriter(stream).write(event.SerializeToString())
    stream.flush()


def reached(folder: epath.Path) -> Reached:
    paths = files.contents(folder)
    events = list(_parse(paths[-1].read_bytes())) if paths else []
    logged = [event for event in events if event.HasField("summary")]
    if not logged:  # It has only said which step comes next.
        return Reached(max([0, *(event.step - 1 for event in events)]), None)
    first, last = logged[0], logged[-1]
    seconds, steps = last.wall_time - first.wall_time, max(last.step - first.step, 1)
    return Reached(last.step, seconds / steps if seconds > _LEAST_SECONDS else None)


def _parse(stored: bytes) -> Iterator[Event]:
    """The end may be half written. TensorBoard's reader is slow, as it checks sums in Python."""
    start = 0
    with contextlib.suppress(struct.error, DecodeError):
        while True:
            (size,) = _HEADER.unpack_from(stored, start)
            end = start + _HEADER.size + size
            if end > len(stored):
                return
            yield Event.FromString(stored[end - size : end])
            start = end + _CHECKSUM_BYTES
