"""Devices that can be compiled for, though nothing can run on them."""

import importlib.util
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

from structgen import files
from structgen.errors import InputError

CHIPS = {"v5e-1": 1, "v5e-8": 8}
NAMES = (*CHIPS, "h100")
_INSTALL = "`make bench-compile` installs it. Or choose other devices."
_H100_SOURCE = "xla/backends/gpu/target_config/specs/h100_sxm.txtpb of github.com/openxla/xla"


class Target(NamedTuple):
    devices: Sequence[jax.Device]
    compiler_options: dict[str, Any]


def check_offline() -> None:
    if any(name != "lo" for _, name in socket.if_nameindex()):
        raise InputError(
            "This process has a network, on which libtpu would look for a cloud metadata host."
            " Start it under `unshare --net`, as `make bench-compile` does."
        )


def find(name: str, h100: Path | None) -> Target:
    check_offline()
    return _h100(h100) if name == "h100" else _v5e(CHIPS[name])


def _v5e(chips: int) -> Target:
    if not importlib.util.find_spec("libtpu"):
        raise InputError(f"A v5e needs libtpu. {_INSTALL}")
    os.environ.update(
        TPU_SKIP_MDS_QUERY="1", TPU_ACCELERATOR_TYPE="v5litepod-4", TPU_WORKER_HOSTNAMES="localhost"
    )
    return Target(topologies.get_topology_desc("v5e:2x4", "tpu").devices[:chips], {})


def _h100(description: Path | None) -> Target:
    if description is None:
        raise InputError(
            f"An H100 needs its description. Give H100=FILE, a copy of {_H100_SOURCE}."
        )
    text = "\n".join(line for _, line in files.read_lines(description))
    if not importlib.util.find_spec("jax_cuda13_plugin"):
        raise InputError(f"An H100 needs JAX's CUDA 13 plugin. {_INSTALL}")
    jax.devices()  # Registers the plugin.
    try:
        card = topologies.get_topology_desc("h100", "cuda", target_config=text, topology="1x1x1")
    except jax.errors.JaxRuntimeError as error:
        raise InputError(
            f"{description}: {error} Give a copy of {_H100_SOURCE}, without any field that is"
            " reported above as unknown to this version of XLA."
        ) from None
    # With no card to tune on, Triton would get a placeholder's tiles for every product.
    options = {"xla_gpu_collect_cost_model_stats": True, "xla_gpu_enable_triton_gemm": False}
    return Target(card.devices, options)
