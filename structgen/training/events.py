"""A run's metrics as TensorBoard's events. Only these say when each step was made."""

import contextlib
import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import google_crc32c
from etils import epath
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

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


def beginning(step: int) -> bytes:
    """Tells TensorBoard to forget what earlier files hold after `step`."""
    now, restart = time.time(), SessionLog(status=SessionLog.START)
    version = Event(wall_time=now, file_version="brain.Event:2")
    return _record(version) + _record(Event(wall_time=now, step=step + 1, session_log=restart))


def of_lines(lines: Sequence[Line]) -> bytes:
    """The lines differ only in their numbers, so one event is filled in again for each."""
    group = "/".join(value for value in lines[0].values() if isinstance(value, str)) or "train"
    event, records = Event(wall_time=time.time(), summary=Summary()), []
    scalars = {
        name: event.summary.value.add(tag=f"{group}/{name}")
        for name, value in lines[0].items()
        if name != "step" and not isinstance(value, str | None)
    }
    for line in lines:
        event.step = line["step"]
        for name, scalar in scalars.items():
            scalar.simple_value = line[name]
        records.append(_record(event))
    return b"".join(records)


def _record(event: Event) -> bytes:
    """TensorBoard's own writer sums in Python, which takes longer than all else in a step."""
    data = event.SerializeToString()
    length = len(data).to_bytes(8, "little")
    return b"".join([length, _checksum(length), data, _checksum(data)])


def _checksum(data: bytes) -> bytes:
    crc: int = google_crc32c.value(data)
    masked = (crc >> 15 | crc << 17) + 0xA282EAD8
    return (masked % 2**32).to_bytes(_CHECKSUM_BYTES, "little")


def reached(folder: epath.Path) -> Reached:
    """Only the events at the file's two ends are parsed, since a long run has a great many."""
    paths = files.contents(folder)
    records = list(_records(paths[-1].read_bytes())) if paths else []
    first, last = (
        next((event for event in _parse(ordered) if event.HasField("summary")), None)
        for ordered in (records, reversed(records))
    )
    if first is None or last is None:  # It has only said which step comes next.
        return Reached(max([0, *(event.step - 1 for event in _parse(records))]), None)
    seconds, steps = last.wall_time - first.wall_time, max(last.step - first.step, 1)
    return Reached(last.step, seconds / steps if seconds > _LEAST_SECONDS else None)


def _parse(records: Iterable[bytes]) -> Iterator[Event]:
    for record in records:
        with contextlib.suppress(DecodeError):
            yield Event.FromString(record)


def _records(stored: bytes) -> Iterator[bytes]:
    """The end may be half written. TensorBoard's reader is slow, as it checks sums in Python."""
    start = 0
    with contextlib.suppress(struct.error):
        while True:
            (size,) = _HEADER.unpack_from(stored, start)
            end = start + _HEADER.size + size
            if end > len(stored):
                return
            yield stored[end - size : end]
            start = end + _CHECKSUM_BYTES
