"""Moving weights to and from another format's tensors, by a table that pairs their names."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from structgen.checksums import LARGEST_WEIGHT
from structgen.errors import InputError
from structgen.interop import weight_files
from structgen.models.architecture import Architecture, Shape, Tensors, Weight
from structgen.models.host_weights import Params, allocate, as_tree, by_path

_STRIP, _THREADS = 64, 4


def to_tensors(params: Params, table: Iterable[Weight]) -> Tensors:
    """Our weights under the other format's names."""
    flat, tensors = by_path(params), {}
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
    """Our weights, in float32, from exactly the tensors in `table`. Errors cite `source`.

    Each is copied once, to where a CPU can run it. None is left as a view of a mapped file: XLA
    would copy that to align it, and the file could be overwritten while the model is held.
    """
    wanted, grouped = architecture.weight_shapes(), _by_tensor(table)
    if unlisted := wanted.keys() - {w.ours for weights in grouped.values() for w in weights}:
        raise InputError(
            f"{source}: the weight_table of {type(architecture).__name__} lacks {min(unlisted)},"
            " which its network has. Add it to the one, or take it out of the other."
        )
    tensors = _without_copies(tensors, [weights[0] for weights in grouped.values()], source)
    check_names(tensors.keys(), grouped.keys(), source)
    for name, (first, *others) in grouped.items():
        *leading, last = wanted[first.ours]
        shape = (*leading, last * (1 + len(others)))[:: -1 if first.transposed else 1]
        _check_form(tensors[name], shape, f"{source}: tensor {name}")
    arrays = allocate(wanted)

    def fill(name: str, weights: list[Weight]) -> None:
        tensor = tensors[name].T if weights[0].transposed else tensors[name]
        in_turns = tensor.reshape(*tensor.shape[:-1], weights[0].blocks, len(weights), -1)
        for turn, weight in enumerate(weights):
            part = in_turns[..., turn, :]
            _copy(part, arrays[weight.ours].reshape(part.shape))
            _check_values(arrays[weight.ours], f"{source}: tensor {name}")
        weight_files.release(tensors[name])

    with ThreadPoolExecutor(_THREADS) as pool:  # NumPy copies without the interpreter's lock.
        list(pool.map(fill, grouped, grouped.values()))
    return as_tree(arrays)


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """A transposed matrix goes in strips, which the processor's cache can hold."""
    strip = source.shape[-1] if source.strides[-1] == source.itemsize else _STRIP
    for start in range(0, source.shape[-1], strip):
        target[..., start : start + strip] = source[..., start : start + strip]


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


def _check_form(tensor: np.ndarray, shape: Shape, place: str) -> None:
    if tensor.shape != shape:
        raise InputError(
            f"{place} has shape {tensor.shape}, and the architecture needs {shape}."
            " Use the configuration that the weights were saved with."
        )
    if "float" not in tensor.dtype.name or tensor.itemsize < 2:
        raise InputError(f"{place} holds {tensor.dtype.name}. Use weights that are not quantized.")


def _check_values(weight: np.ndarray, place: str) -> None:
    if not (largest := max(weight.max(), -weight.min())) <= LARGEST_WEIGHT:
        absurd = f"a weight of {largest:.1e}" if np.isfinite(largest) else "NaN or infinity"
        raise InputError(
            f"{place} holds {absurd}, so its file is damaged or its training diverged. Get a whole"
            " copy, or use an earlier checkpoint."
        )
