"""Weights as NumPy arrays, which need no JAX: by path, as a tree, and where they lie in memory."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from structgen.models.architecture import Shape, Tensors

Params = dict[str, Any]  # Arrays, or further such dictionaries.

_ALIGNMENT = 64


def by_path(tree: Mapping[str, Any], prefix: str = "") -> Tensors:
    """The arrays, under names such as "layer_0/attention/query/kernel", in JAX's order."""
    arrays: Tensors = {}
    for key, value in sorted(tree.items()):
        is_branch = isinstance(value, Mapping)
        arrays |= by_path(value, f"{prefix}{key}/") if is_branch else {prefix + key: value}
    return arrays


def as_tree(arrays: Tensors) -> Params:
    """The reverse of `by_path`."""
    tree: Params = {}
    for path, array in arrays.items():
        *branches, leaf = path.split("/")
        functools.reduce(lambda node, key: node.setdefault(key, {}), branches, tree)[leaf] = array
    return tree


def allocate(shapes: Mapping[str, Shape]) -> Tensors:
    """In one block, which gets huge pages. Each is aligned so that a CPU runs it in place."""
    sizes = [4 * math.prod(shape) for shape in shapes.values()]
    offsets = np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)])
    block = np.empty(offsets[-1] + _ALIGNMENT, np.uint8)
    offsets += -block.ctypes.data % _ALIGNMENT
    placed = zip(shapes.items(), offsets, strict=False)
    return {path: np.ndarray(shape, np.float32, block, at) for (path, shape), at in placed}
