"""The processes of one job. All run the same program, and the first does the writing."""

import functools
import os
from collections.abc import Callable
from typing import Any

from structgen.errors import InputError, unknown

PLATFORMS = ("cpu", "gpu", "tpu")
_BY_HAND = ("STRUCTGEN_COORDINATOR", "STRUCTGEN_HOSTS", "STRUCTGEN_HOST_INDEX")

_index, _count = 0, 1


def is_primary() -> bool:
    return _index == 0


def are_several() -> bool:
    return _count > 1


@functools.cache
def connect() -> None:
    """Joins the other hosts and checks the platform, as the environment asks. Precedes all JAX."""
    global _index, _count
    import jax

    platform = os.environ.get("STRUCTGEN_PLATFORM", "").lower()
    if platform and platform not in PLATFORMS:
        raise unknown("STRUCTGEN_PLATFORM", platform, PLATFORMS)
    if platform == "cpu":
        jax.config.update("jax_platforms", "cpu")
    try:
        if is_distributed() and not jax.distributed.is_initialized():
            # That service would swallow SIGTERM, also where we want the process to end.
            jax.config.update("jax_enable_preemption_service", False)
            jax.distributed.initialize(**_cluster())
        found = jax.default_backend()
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"JAX could not start: {' '.join(str(error).split()).rstrip('.')}. Check the STRUCTGEN_"
            " variables, that no other program holds the devices, and that every host was started."
        ) from None
    if platform and found != platform:
        extra = {"gpu": "cuda"}.get(platform, platform)
        raise InputError(
            f"STRUCTGEN_PLATFORM asks for a {platform.upper()}, and JAX found only a"
            f' {found.upper()}. Install the extra, as in pip install ".[{extra}]", and check that'
            " no other program holds the device."
        )
    _index, _count = jax.process_index(), jax.process_count()
    # The first exchange has a short deadline, so it is made while the hosts are still in step.
    wait_for_all("connected")


def wait_for_all(reason: str) -> None:
    if are_several():
        from jax.experimental import multihost_utils

        multihost_utils.sync_global_devices(reason)


def as_the_primary_finds(question: Callable[[], bool]) -> bool:
    """Only the primary host asks `question`, and all get its answer, so that all act alike."""
    if not are_several():
        return question()
    from jax.experimental import multihost_utils

    return bool(multihost_utils.broadcast_one_to_all(int(is_primary() and question())))


def is_distributed() -> bool:
    return os.environ.get("STRUCTGEN_DISTRIBUTED", "").lower() not in ("", "0", "false", "no")


def _cluster() -> dict[str, Any]:
    """Nothing on Cloud TPU and under Slurm, which JAX detects by itself."""
    address, count, index = given = [os.environ.get(name, "") for name in _BY_HAND]
    if not any(given):
        return {}
    if not (address and count.isdecimal() and index.isdecimal() and int(index) < int(count)):
        raise ValueError(f"{', '.join(_BY_HAND)} must be HOST:PORT, a count, and an index from 0")
    return {
        "coordinator_address": address,
        # JAX would otherwise listen on every interface.
        "coordinator_bind_address": address,
        "num_processes": int(count),
        "process_id": int(index),
        "cluster_detection_method": "deactivate",
    }
