"""How many steps the loop makes before it looks up, and whether it stops. All hosts agree."""

import time
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from structgen import hosts

# A signal waits for up to two rounds, and so does a line of the log.
_SECONDS_PER_ROUND = 1.0

_largest = jax.jit(jnp.max)


class _Vote:
    def __init__(self, mesh: Mesh) -> None:
        self._one_per_device = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
        self._last: jax.Array | int = 0

    def largest(self, number: int) -> int:
        """Of all hosts' numbers. Every host must ask equally often."""
        if not hosts.are_several():
            return number
        local_votes = np.full(jax.local_device_count(), number, np.int32)
        votes = jax.make_array_from_process_local_data(self._one_per_device, local_votes)
        # Reading the previous vote never makes the devices wait.
        earlier, self._last = self._last, _largest(votes)
        return int(earlier)


class Pace:
    """The steps of a round: `least` while they are slow, and up to `most` as they are quicker."""

    def __init__(self, mesh: Mesh, least: int, most: int) -> None:
        self.steps, self._least, self._most = least, least, most
        self._vote, self._noted_at = _Vote(mesh), time.monotonic()

    def note_finished(self, steps: int) -> None:
        earlier, self._noted_at = self._noted_at, time.monotonic()
        seconds = max(self._noted_at - earlier, 1e-9)
        # A round that ended while the host was held up seems to take no time, so growth is slow.
        wanted = min(int(steps * _SECONDS_PER_ROUND / seconds), 2 * self.steps, self._most)
        self.steps = max(self._vote.largest(wanted), self._least)


class StopRequest:
    """A signal or Ctrl-C becomes a request to stop, which all hosts act on at the same step."""

    def __init__(self, mesh: Mesh, received: Sequence[int]) -> None:
        self._vote, self._received = _Vote(mesh), received

    def agreed_signal(self) -> int:
        """The signal that any host has received, or 0. Every host must ask equally often."""
        return self._vote.largest(self._received[-1] if self._received else 0)

    def latest_signal(self) -> int:
        """Like `agreed_signal`, but it waits to hear of one that has only just arrived."""
        return self.agreed_signal() or self.agreed_signal()
