"""A machine's cores or chips, and the share of them that each job gets."""

import contextlib
import dataclasses
import importlib.metadata
import importlib.util
import math
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from etils import epy

from structgen.errors import unknown
from structgen.settings.schema import Precision
from structgen.training.chips import CHIPS, Chip, chip_of, usable_bytes

with epy.lazy_imports():
    import jax
    from jax._src import xla_bridge

    from structgen.training import sharding

_SIZES = {"gpu": (1, 2, 4, 8), "tpu": (1, 4, 8)}  # The chips that one host can have.
_FIRST_TPU_PORT = 8476
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class Share(NamedTuple):
    """What a process is confined to. With neither, it has the whole machine."""

    cores: tuple[int, ...] = ()
    environment: Mapping[str, str] = {}


@dataclasses.dataclass(frozen=True)
class Machine:
    units: tuple[str, ...]  # Its chips or, without any, its cores, as the system names them.
    chip: Chip | None = None
    host_bytes: float = math.inf
    most_jobs: float = math.inf  # A container may show more cores than it has time on.
    chip_bytes: int | None = None  # What JAX has taken of each chip, once that is known.
    dtype: Precision | None = None  # Of the runs that choose none, once a folder has settled it.

    @property
    def precision(self) -> Precision:
        return self.dtype or ("bfloat16" if self.chip else "float32")

    @property
    def memory_bytes(self) -> float:
        """What a run can use: of one chip or, without any, of the host."""
        return (self.chip_bytes or usable_bytes(self.chip)) if self.chip else self.host_bytes

    @property
    def platform(self) -> str:
        return self.chip.platform if self.chip else "cpu"

    @property
    def size(self) -> int:
        return int(min(len(self.units), self.most_jobs))

    def units_per_job(self, jobs: int) -> int:
        """A batch need not divide over some of the chips, nor do any TPUs make a slice."""
        return 1 if self.chip and jobs > 1 else self.size // jobs

    def shares(self, jobs: int) -> list[Share]:
        if self.chip is None:
            parts = np.array_split(list(map(int, self.units)), jobs)
            return [Share(tuple(part.tolist())) for part in parts]
        # Without this, a process that cannot have its chip would train on the CPU.
        insisting = {"STRUCTGEN_PLATFORM": self.platform}
        if jobs == 1:
            return [Share(environment=insisting)]
        alone = _one_tpu if self.platform == "tpu" else _one_gpu
        return [Share(environment=insisting | alone(unit)) for unit in self.units[:jobs]]


def _one_gpu(name: str) -> dict[str, str]:
    return {"CUDA_VISIBLE_DEVICES": name, "JAX_CUDA_VISIBLE_DEVICES": "all"}


def _one_tpu(name: str) -> dict[str, str]:
    """A slice of one chip, as `jax._src.test_multiprocess` describes it to libtpu."""
    port = _FIRST_TPU_PORT + int(name)
    older = {"TPU_VISIBLE_DEVICES": name} if "TPU_VISIBLE_DEVICES" in os.environ else {}
    return older | {
        "TPU_VISIBLE_CHIPS": name,
        "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_ADDRESSES": f"localhost:{port}",
        "TPU_PROCESS_PORT": str(port),
        "CLOUD_TPU_TASK_ID": "0",
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    }


def named(device: str) -> Machine:
    """One host, such as v5e-8 or h100-1. `cpu` is this machine."""
    known = {
        f"{name}-{count * chip.units_in_name}": Machine(tuple(map(str, range(count))), chip)
        for name, chip in CHIPS.items()
        for count in _SIZES[chip.platform]
        if count >= chip.units_in_name**2  # The least v4 is a whole host.
    } | {"cpu": _cores()}
    name = device.lower().replace("v5litepod", "v5e")
    if name not in known:
        raise unknown("device", device, known)
    return known[name]


def would_take_chips() -> bool:
    """Whether `survey` might start an accelerator, which no other process could then have."""
    if not _has_plugin() or os.environ.get("STRUCTGEN_PLATFORM") == "cpu":
        return False
    # No public function asks this without starting them.
    return jax.config.values["jax_platforms"] != "cpu" and not xla_bridge.backends_are_initialized()


def _has_plugin() -> bool:
    """JAX reaches any accelerator through one."""
    packages = map(importlib.util.find_spec, ("libtpu", "jax_plugins"))
    return any(packages) or bool(importlib.metadata.entry_points(group="jax_plugins"))


def survey() -> Machine | None:
    """Starts any accelerators, and describes them. A host that is one of several is not shared."""
    if "jax" not in sys.modules and not _has_plugin():
        return _cores()
    sharding.start_devices()
    devices, host = jax.local_devices(), _cores()
    if jax.process_count() > 1:
        return None
    if (platform := devices[0].platform) == "cpu":
        return host
    chip = chip_of(devices[0].device_kind) or CHIPS["v5e" if platform == "tpu" else "a100"]
    room = (devices[0].memory_stats() or {}).get("bytes_limit")
    if platform == "tpu":
        count = len({tuple(device.coords) for device in devices})  # A v3 chip is two devices.
        numbers, variables = list(range(count)), ["TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES"]
    else:
        numbers, variables = [d.local_hardware_id for d in devices], ["CUDA_VISIBLE_DEVICES"]
    given = next(filter(None, map(os.environ.get, variables)), None)
    units = (given.split(",")[number].strip() if given else str(number) for number in numbers)
    return Machine(tuple(units), chip, host.host_bytes, chip_bytes=room)


def _cores() -> Machine:
    """Those that this process may use, with the threads of one core together."""
    can_pin = hasattr(os, "sched_getaffinity")
    cores = os.sched_getaffinity(0) if can_pin else range(os.cpu_count() or 1)
    memory = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    quotas = [math.inf]
    for group in _control_groups():
        memory += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
        quota = _numbers(*(group / f"cpu.{n}" for n in ("max", "cfs_quota_us", "cfs_period_us")))
        if len(quota) == 2:
            time, period = quota
            quotas.append(math.ceil(time / period))
    ordered = sorted(cores, key=lambda core: (_place(core), core))
    return Machine(tuple(map(str, ordered)), None, min(memory), min(quotas))


def _place(core: int) -> list[int]:
    folder = Path(f"/sys/devices/system/cpu/cpu{core}/topology")
    return _numbers(folder / "physical_package_id", folder / "core_id")


def _control_groups() -> Iterator[Path]:
    """The folders in which Docker, Kubernetes and Slurm limit this process."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.is_file() else ():
        _, controller, path = line.split(":", 2)
        innermost = PurePosixPath(path.lstrip("/"))
        yield from (_CGROUPS / controller / group for group in (innermost, *innermost.parents))


def _numbers(*paths: Path) -> list[int]:
    """Those in the files that exist. No limit is written as "max" or -1, and gives none."""
    words = []
    for path in paths:
        with contextlib.suppress(OSError):
            words += path.read_text().split()
    return [int(word) for word in words if word.isdecimal()]
