"""The devices, their (data, model) mesh, and where each array lives on it."""

from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from etils import epy
from jax.experimental import mesh_utils, multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from rich import filesize

from structgen import hosts
from structgen.errors import InputError
from structgen.models import networks
from structgen.models.architecture import Architecture
from structgen.settings.schema import Layout
from structgen.training import chips, compiled

with epy.lazy_imports():
    import optax

# The one table from logical axes to mesh axes.
# Weights are split along "embed" only where they are stored, and if `Layout.shard_parameters`.
MESH_AXES = {"batch": "data", "embed": "data", "heads": "model", "mlp": "model", "vocab": "model"}


def start_devices() -> None:
    """Joins the hosts, and keeps compiled programs from one run to the next.

    Must precede any use of a device. Further calls do nothing.
    """
    compiled.open_cache()
    hosts.connect()
    compiled.close_if_hosts_could_disagree()


def build_mesh(layout: Layout, devices: Sequence[jax.Device] = ()) -> Mesh:
    """By default, over every device of every host."""
    start_devices()
    devices = devices or jax.devices()
    replicas, remainder = divmod(len(devices), layout.model_parallelism)
    if remainder:
        raise InputError(
            f"Layout.model_parallelism = {layout.model_parallelism} does not divide the"
            f" {len(devices)} devices. Choose a divisor."
        )
    shape = (replicas, layout.model_parallelism)
    grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    return Mesh(grid, ("data", "model"), axis_types=(AxisType.Auto, AxisType.Auto))


def count_microbatches(batch_size: int, layout: Layout, mesh: Mesh) -> int:
    """The fewest equal parts of a batch that put at most `microbatch_size` on each device."""
    replicas = mesh.shape["data"]
    per_device, remainder = divmod(batch_size, replicas)
    if remainder:
        raise InputError(
            f"A batch of {batch_size} does not divide over {replicas} data-parallel devices."
            f" Use a multiple of {replicas}, such as --batch-size {round_up(batch_size, mesh)}."
        )
    limit = layout.microbatch_size or per_device
    return next(
        n for n in range(1, per_device + 1) if per_device % n == 0 and per_device <= n * limit
    )


def check_memory(what: str, size: int, remedy: str) -> None:
    """Refuses `size` bytes on one device if it cannot hold them. Trying could take minutes."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        room = hosts.memory()
    else:
        room = (device.memory_stats() or {}).get("bytes_limit", size)
    if size > room:
        if device.platform == "gpu":
            remedy += f" Or {chips.MORE_GPU_MEMORY}."
        raise InputError(
            f"{what} need at least {filesize.decimal(size)}, and the {device.platform.upper()} has"
            f" {filesize.decimal(room)} of memory. {remedy}"
        )


def check_weights(name: str, architecture: Architecture) -> None:
    """Random weights are made whole, on one device. The quicker count is tried first."""
    for count in (architecture.least_parameters, architecture.count_parameters):
        check_memory(f"The weights of {name}", 4 * count(), "Use a smaller model.")


def round_up(rows: int, mesh: Mesh) -> int:
    """The smallest batch of at least `rows` that divides over the devices."""
    return rows + -rows % mesh.shape["data"]


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_example(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(MESH_AXES["batch"]))


def own_rows(batch_size: int, mesh: Mesh) -> np.ndarray:
    """The rows of a batch that this host's devices work on."""
    parts = by_example(mesh).addressable_devices_indices_map((batch_size,)).values()
    return np.unique(np.concatenate([np.arange(batch_size)[part] for part in parts]))


def place_batch(
    batch: Mapping[str, np.ndarray], mesh: Mesh, batch_size: int | None = None
) -> dict[str, jax.Array]:
    """Spreads a whole batch over the devices; or, given its size, this host's `own_rows` of it."""
    shapes = {name: (batch_size or len(array), *array.shape[1:]) for name, array in batch.items()}
    return jax.make_array_from_process_local_data(by_example(mesh), dict(batch), shapes)


def place_params(params: networks.Params, shardings: networks.Params) -> networks.Params:
    """Copies weights that every host has to the devices, each taking only its part."""

    def place(array: Any, sharding: NamedSharding) -> jax.Array:
        whole = np.asarray(array)
        return jax.make_array_from_callback(whole.shape, sharding, lambda part: whole[part].copy())

    return jax.tree.map(place, params, shardings)


def abstract(arrays: Any, shardings: Any) -> Any:
    """The shapes and types of a tree of arrays, as if it had been placed."""
    return jax.tree.map(
        lambda array, place: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=place),
        arrays,
        shardings,
    )


def by_layer(*places: NamedSharding) -> NamedSharding:
    """Where a stack lives, given where its layers do."""
    return places[0].update(spec=PartitionSpec(None, *places[0].spec))


def fetch(array: jax.Array | np.ndarray) -> np.ndarray:
    """The whole of an array, on every host."""
    if isinstance(array, np.ndarray) or array.is_fully_addressable:
        return np.asarray(array)
    return multihost_utils.process_allgather(array, tiled=True)


def param_shardings(network: nn.Module, mesh: Mesh, fully: bool = False) -> networks.Params:
    """Split over the model axis, and if `fully`, over the data axis too."""

    def sharding(array: jax.ShapeDtypeStruct, logical: PartitionSpec) -> NamedSharding:
        axes = [MESH_AXES.get(name) if fully or name != "embed" else None for name in logical]
        # A dimension that does not divide, such as an odd vocabulary, is kept whole.
        axes = [
            a if a and array.shape[i] % mesh.shape[a] == 0 else None for i, a in enumerate(axes)
        ]
        return NamedSharding(mesh, PartitionSpec(*axes))

    return jax.tree.map(sharding, networks.param_shapes(network), networks.logical_axes(network))


def optimizer_shardings(
    optimizer: "optax.GradientTransformation", network: nn.Module, mesh: Mesh, fully: bool
) -> Any:
    """A moment lives where its weight does. Counters and Adafactor's vectors are replicated."""
    shapes = networks.param_shapes(network)
    return optax.tree_map_params(
        optimizer,
        lambda moment, weight, place: place if moment.shape == weight.shape else replicated(mesh),
        jax.eval_shape(optimizer.init, shapes),
        shapes,
        param_shardings(network, mesh, fully),
        transform_non_params=lambda _: replicated(mesh),
    )
