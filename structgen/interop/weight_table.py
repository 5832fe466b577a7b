"""Moving weights to and from another format's tensors, by a table that pairs their names."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from flax import traverse_util

from structgen.checksums import LARGEST_WEIGHT
from structgen.errors import InputError
from structgen.models.architecture import Architecture, Tensors, Weight
from structgen.models.networks import Params


def to_tensors(params: Params, table: Iterable[Weight]) -> Tensors:
    """Our weights under the other format's names."""
    flat, tensors = traverse_util.flatten_dict(params, sep="/"), {}
    for name, weights in _by_tensor(table).items():
        parts = [np.split(np.asarray(flat[w.ours]), w.blocks, axis=-1) for w in weights]
        joined = np.concatenate([part for turn in zip(*parts, strict=True) for part in turn], -1)
        tensors[name] = np.ascontiguousarray(joined.T if weights[0].transposed else joined)
    return tensors


def to_params(
    tensors: Mapping[str, np.ndarray],
    table: Iterable[Weight],
    architecture: Architecture,
    source: str,
) -> Params:
    """Our weights, in float32, from exactly the tensors in `table`. Errors cite `source`."""
    wanted = architecture.network().weight_shapes()
    grouped, flat = _by_tensor(table), {}
    tensors = _without_copies(tensors, [weights[0] for weights in grouped.values()], source)
    check_names(tensors.keys(), grouped.keys(), source)
    for name, weights in grouped.items():
        first, count = weights[0], len(weights)
        *leading, last = wanted[first.ours].shape
        shape = (*leading, last * count)[:: -1 if first.transposed else 1]
        tensor = _checked(tensors[name], shape, f"{source}: tensor {name}")
        parts = np.split(tensor.T if first.transposed else tensor, count * first.blocks, axis=-1)
        for turn, weight in enumerate(weights):
            flat[weight.ours] = np.ascontiguousarray(np.concatenate(parts[turn::count], axis=-1))
    return traverse_util.unflatten_dict({path: flat[path] for path in wanted}, sep="/")


def _by_tensor(table: Iterable[Weight]) -> dict[str, list[Weight]]:
    grouped = defaultdict(list)
    for weight in table:
        grouped[weight.theirs].append(weight)
    return grouped


def _without_copies(
    tensors: Mapping[str, np.ndarray], table: Iterable[Weight], source: str
) -> Tensors:
    kept = dict(tensors)
    for weight in table:
        for name in (name for name in weight.copies if name in tensors):
            copy = kept.pop(name)
            if not np.array_equal(kept.setdefault(weight.theirs, copy), copy, equal_nan=True):
                raise InputError(
                    f"{source}: {name} differs from {weight.theirs}, though the configuration ties"
                    " them. Use the configuration that the weights were trained with."
                )
    return kept


def check_names(present: Collection[str], expected: Collection[str], source: str) -> None:
    problems = [
        f"{len(names):,} {kind} ({', '.join(names[:3])}{', ...' if len(names) > 3 else ''})"
        for kind, names in (
            ("missing", [name for name in expected if name not in present]),
            ("extra", sorted(name for name in present if name not in expected)),
        )
        if names
    ]
    if problems:
        raise InputError(
            f"{source}: its tensors do not match its architecture: {' and '.join(problems)}."
            " Use a whole language model, with the configuration that it was saved with."
        )


def _checked(tensor: np.ndarray, shape: tuple[int, ...], place: str) -> np.ndarray:
    if tensor.shape != shape:
        raise InputError(
            f"{place} has shape {tensor.shape}, and the architecture needs {shape}."
            " Use the configuration that the weights were saved with."
        )
    if "float" not in tensor.dtype.name or tensor.itemsize < 2:
        raise InputError(f"{place} holds {tensor.dtype.name}. Use weights that are not quantized.")
    tensor = tensor.astype(np.float32, copy=False)
    if not (largest := max(tensor.max(), -tensor.min())) <= LARGEST_WEIGHT:
        absurd = f"a weight of {largest:.1e}" if np.isfinite(largest) else "NaN or infinity"
        raise InputError(
            f"{place} holds {absurd}, so its file is damaged or its training diverged. Get a whole"
            " copy, or use an earlier checkpoint."
        )
    return tensor
