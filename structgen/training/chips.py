"""What accelerators can do at best, by their makers' figures. It needs no device, and no JAX."""

import os
from typing import NamedTuple

from structgen.errors import InputError


class Chip(NamedTuple):
    platform: str
    kinds: tuple[str, ...]  # What JAX gives as a device's `device_kind`.
    peak_flops: float  # A second, for dense products in bfloat16.
    memory_bytes: int  # Of the board. See `usable_bytes`.
    bytes_per_second: float  # To and from that memory.
    # A slice's name counts cores on some chips: a v4-8 has four chips, and JAX shows four devices.
    units_in_name: int = 1


_GIB = 2**30
_USUAL_GPU_SHARE, MOST_GPU_SHARE = 0.75, 0.95  # CUDA and its libraries need the rest.
_SHARE_VARIABLES = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
MORE_GPU_MEMORY = f"let JAX take more of the GPU, with {_SHARE_VARIABLES[0]}={MOST_GPU_SHARE}"

CHIPS = {
    "v4": Chip("tpu", ("TPU v4",), 275e12, 32 * _GIB, 1228e9, units_in_name=2),
    "v5e": Chip("tpu", ("TPU v5 lite", "TPU v5e"), 197e12, 16 * _GIB, 819e9),
    "v6e": Chip("tpu", ("TPU v6 lite", "TPU v6e"), 918e12, 32 * _GIB, 1640e9),
    # The SXM boards. NVIDIA's headline figures are twice these, and are for sparse matrices.
    "a100": Chip("gpu", ("NVIDIA A100-SXM4-80GB",), 312e12, 80 * _GIB, 2039e9),
    "a100-40gb": Chip("gpu", ("NVIDIA A100-SXM4-40GB",), 312e12, 40 * _GIB, 1555e9),
    "h100": Chip("gpu", ("NVIDIA H100 80GB HBM3",), 989e12, 81559 * 2**20, 3350e9),
    "h200": Chip("gpu", ("NVIDIA H200",), 989e12, 143771 * 2**20, 4800e9),
}


def chip_of(device_kind: str) -> Chip | None:
    """None for a CPU, and for a chip or a board that the table lacks."""
    return next((chip for chip in CHIPS.values() if device_kind in chip.kinds), None)


def usable_bytes(chip: Chip) -> int:
    """JAX takes a fixed share of a GPU's memory, which the environment may set."""
    if chip.platform != "gpu":
        return chip.memory_bytes
    name = next(filter(os.environ.get, _SHARE_VARIABLES), None)
    try:
        return int(chip.memory_bytes * (float(os.environ[name]) if name else _USUAL_GPU_SHARE))
    except ValueError:
        raise InputError(f"{name} is not a number. Give a share such as 0.9.") from None
