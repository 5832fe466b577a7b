"""Which checkpoints a run writes, and writing them while it goes on training."""

import concurrent.futures
import time
from collections.abc import Callable
from typing import Self

from etils import epath

from structgen import hosts
from structgen.settings.schema import Training
from structgen.training import checkpoints
from structgen.training.trainer import State

# A checkpoint that will be pruned only insures against a crash. It is worth this much work.
SECONDS_AT_RISK = 300


class Saver:
    """Writes one checkpoint at a time, in the background. Every host must make the same calls."""

    def __init__(self, folder: epath.Path, training: Training, keep: int | None = None) -> None:
        self.folder, self._training, self._keep = folder, training, keep
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "saver")
        self._writing: concurrent.futures.Future[None] | None = None
        self._saved_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """No write outlasts the run's lock, except after a failure, when a host may be missing."""
        self._thread.shutdown(wait=error is None or not hosts.are_several())
        if error is None:
            self.wait()

    def is_due(self, step: int, last_step: int) -> bool:
        """Whether `step` is still kept at `last_step`, or too much has not been saved."""
        now, then = (len(checkpoints.scheduled(at, self._training)) for at in (step, last_step))
        if self._keep is None or then - now < self._keep:
            return True
        return hosts.as_the_primary_finds(
            lambda: time.monotonic() - self._saved_at >= SECONDS_AT_RISK
        )

    def save(self, step: int, state: State) -> None:
        """Returns once `state` has left the devices, so that the next update may consume it."""
        self.wait()
        finish = checkpoints.begin_save(self.folder, step, state)
        self._writing = self._thread.submit(self._conclude, finish, step)
        self._saved_at = time.monotonic()

    def _conclude(self, finish: Callable[[], None], step: int) -> None:
        finish()
        checkpoints.prune(self.folder, self._training, self._keep, step)

    def wait(self) -> None:
        """Until the last checkpoint is whole. It raises if that could not be written."""
        if self._writing:
            self._writing.result()

    def raise_if_failed(self) -> None:
        if self._writing and self._writing.done():
            self.wait()
