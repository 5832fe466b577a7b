"""The processes of one job. All run the same program, and the first does the writing."""

import contextlib
import functools
import ipaddress
import logging
import os
import resource
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

from structgen.errors import InputError, unknown

logger = logging.getLogger(__name__)

PLATFORMS = ("cpu", "gpu", "tpu")
_BY_HAND = ("STRUCTGEN_COORDINATOR", "STRUCTGEN_HOSTS", "STRUCTGEN_HOST_INDEX")

_SECONDS_OF_SILENCE = 30

_index, _count = 0, 1


def is_primary() -> bool:
    return _index == 0


def are_several() -> bool:
    return _count > 1


def memory() -> int:
    """This host's, in bytes."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    allowed, _ = resource.getrlimit(resource.RLIMIT_AS)
    return installed if allowed == resource.RLIM_INFINITY else min(installed, allowed)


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
        with _explaining_a_long_wait():
            if is_distributed() and not jax.distributed.is_initialized():
                # That service would swallow SIGTERM, also where we want the process to end.
                jax.config.update("jax_enable_preemption_service", False)
                jax.distributed.initialize(**_cluster())
            backend = jax.default_backend()
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"JAX could not start: {' '.join(str(error).split()).rstrip('.')}. Check the STRUCTGEN_"
            " variables, that no other program holds the devices, and that every host was started."
        ) from None
    if platform and backend != platform:
        extra = {"gpu": "cuda"}.get(platform, platform)
        raise InputError(
            f"STRUCTGEN_PLATFORM asks for a {platform.upper()}, and JAX found only a"
            f' {backend.upper()}. Install the extra, as in pip install ".[{extra}]", and check that'
            " no other program holds the device."
        )
    _index, _count = jax.process_index(), jax.process_count()
    # The first exchange has a short deadline, so it is made while the hosts are still in step.
    wait_for_all("connected")


@contextlib.contextmanager
def _explaining_a_long_wait() -> Iterator[None]:
    """JAX waits for a missing host in silence, and then aborts the process."""
    timer = threading.Timer(
        _SECONDS_OF_SILENCE,
        logger.warning,
        [
            "The devices have not started yet. On a pod or a cluster, every host must run this"
            " command with STRUCTGEN_DISTRIBUTED=1, and JAX aborts if one is 5 minutes late."
        ],
    )
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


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
    _warn_if_unreachable(address.rpartition(":")[0])
    return {
        "coordinator_address": address,
        # JAX would otherwise listen on every interface.
        "coordinator_bind_address": address,
        "num_processes": int(count),
        "process_id": int(index),
        "cluster_detection_method": "deactivate",
    }


def _warn_if_unreachable(name: str) -> None:
    """Debian and Ubuntu give a machine's own name the address 127.0.1.1."""
    with contextlib.suppress(OSError, UnicodeError):
        address = socket.gethostbyname(name)
        if ipaddress.ip_address(address).is_loopback and name not in (address, "localhost"):
            logger.warning(
                f"STRUCTGEN_COORDINATOR: {name} stands for {address} here, which no other machine"
                " can reach. Give host 0's IP address in its place."
            )
