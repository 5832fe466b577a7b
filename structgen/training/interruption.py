"""SIGTERM and Ctrl-C become a request to stop, which all hosts act on at the same step."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from structgen import hosts

_largest = jax.jit(jnp.max)


class StopRequest:
    def __init__(self, mesh: Mesh) -> None:
        self._one_per_device = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
        self._received = 0
        self._vote: jax.Array | int = 0

    def agreed_signal(self) -> int:
        """The signal that any host has received, or 0. Every host must ask equally often."""
        if not hosts.are_several():
            return self._received
        own = np.full(jax.local_device_count(), self._received, np.int32)
        votes = jax.make_array_from_process_local_data(self._one_per_device, own)
        # Reading the previous vote never makes the devices wait.
        earlier, self._vote = self._vote, _largest(votes)
        return int(earlier)

    def latest_signal(self) -> int:
        """Like `agreed_signal`, but it waits to hear of one that has only just arrived."""
        return self.agreed_signal() or self.agreed_signal()

    def receive(self, number: int, frame: FrameType | None) -> None:
        if number == self._received == signal.SIGINT:
            raise KeyboardInterrupt
        self._received = number


@contextlib.contextmanager
def listening(mesh: Mesh) -> Iterator[StopRequest]:
    """While it lasts, only a second Ctrl-C stops the program at once."""
    request = StopRequest(mesh)
    with contextlib.ExitStack() as stack:
        # Python delivers signals to the main thread alone.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                earlier = signal.signal(number, request.receive)
                stack.callback(signal.signal, number, earlier or signal.SIG_DFL)
        yield request
