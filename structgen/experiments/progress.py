"""How far an experiment has come, from its folder alone. It writes nothing and uses no device."""

import collections
import contextlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from structgen import files
from structgen.experiments.ledger import Ledger
from structgen.training.run_folder import RunFolder

_STATUSES = ("done", "running", "failed", "waiting", "skipped", "missing")
_LEAST_SECONDS = 1  # Steps are logged in groups, so a shorter time tells no pace.


def status(folder: files.PathLike) -> dict[str, Any]:
    """The stages of the experiment in `folder`: done, running, failed or waiting, with time left.

    `seconds_left` is an estimate from the pace of the runs that are training, or else None.
    """
    ledger = Ledger(folder)
    record, stages = ledger.record(), dict[str, dict[str, Any]]()
    for planned in record["stages"]:
        stages[planned["name"]] = _stage(planned, ledger, stages)
    counts = collections.Counter(stage["status"] for stage in stages.values())
    flops = [planned.get("flops", 0) for planned in record["stages"]]
    return {
        "experiment": record["experiment"],
        "out": str(ledger.folder),
        **{name: counts[name] for name in _STATUSES},
        "seconds_left": _seconds_left(list(stages.values()), flops),
        "stages": list(stages.values()),
    }


def _stage(
    planned: Mapping[str, Any], ledger: Ledger, earlier: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    name, run = planned["name"], RunFolder(ledger.folder / planned["name"])
    receipt, failure = ledger.receipt(name), ledger.failure(name)
    steps = receipt["settings"].get("Training", {}).get("steps") if receipt else None
    is_blocked = any(earlier[need]["status"] in ("failed", "skipped") for need in planned["needs"])
    if receipt and receipt["done"] and run.path.exists():
        found = "done"
    elif ledger.is_taken(name):
        found = "running"
    elif planned["missing"]:
        found = "missing"
    else:
        found = "failed" if failure else "skipped" if is_blocked else "waiting"
    step, pace = _reached(run) if steps and found != "done" else (steps or 0, None)
    pace = pace if found == "running" else None
    return {
        "kind": planned["kind"],
        "name": name,
        "status": found,
        "step": step if steps else None,
        "steps": steps,
        "seconds_per_step": pace,
        "seconds_left": pace * (steps - step) if pace and steps else None,
        "error": failure["error"] if failure and found == "failed" else None,
    }


def _reached(run: RunFolder) -> tuple[int, float | None]:
    """The last step, and the seconds for each since the run last began, apart from compiling."""
    events = list(_latest_events(run))
    logged = [event for event in events if event.HasField("summary")]
    if not logged:  # It has only said which step comes next.
        return max([0, *(event.step - 1 for event in events)]), None
    first, last = logged[0], logged[-1]
    seconds = last.wall_time - first.wall_time
    return last.step, seconds / max(last.step - first.step, 1) if seconds > _LEAST_SECONDS else None


def _latest_events(run: RunFolder) -> Iterator[Event]:
    """Only TensorBoard's file has times. Its end may be half written."""
    stored, start = b"".join(path.read_bytes() for path in files.contents(run.tensorboard)[-1:]), 0
    with contextlib.suppress(struct.error, DecodeError):
        while True:
            size = struct.unpack_from("<Q", stored, start)[0]
            record = struct.Struct(
                f"<Q4x{size}s4x"
            )  # The length and the event each have a checksum.
            yield Event.FromString(record.unpack_from(stored, start)[1])
            start += record.size


def _seconds_left(stages: Sequence[Mapping[str, Any]], flops: Sequence[int]) -> float | None:
    """The FLOPs that are left, at the rate of all the runs that are training now."""
    due = [
        (s, f) for s, f in zip(stages, flops, strict=True) if s["status"] in ("running", "waiting")
    ]
    left = sum(f * (1 - s["step"] / s["steps"]) if s["steps"] else f for s, f in due)
    rate = sum(f / s["steps"] / s["seconds_per_step"] for s, f in due if s["seconds_per_step"])
    if not rate:
        return None if due else 0.0
    return max(left / rate, *(stage["seconds_left"] or 0 for stage, _ in due))
