"""Reads a Hugging Face model's tensors from any of its file formats, under PyTorch's names."""

from collections.abc import Callable
from typing import IO

import ml_dtypes
import numpy as np
import safetensors
from flax import serialization, traverse_util

from structgen import files
from structgen.errors import InputError
from structgen.interop.repository import Repository
from structgen.interop.torch_files import read_torch_file
from structgen.models.architecture import Tensors

SAFETENSORS = "model.safetensors"

_SAFETENSORS_TYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "I64": np.int64,
    "I8": np.int8,
    "U8": np.uint8,
    "BOOL": np.bool_,
}


def _read_safetensors(stream: IO[bytes]) -> Tensors:
    return {
        name: np.frombuffer(t["data"], _SAFETENSORS_TYPES[t["dtype"]]).reshape(t["shape"])
        for name, t in safetensors.deserialize(stream.read())
    }


def _read_flax(stream: IO[bytes]) -> Tensors:
    flat = traverse_util.flatten_dict(serialization.msgpack_restore(stream.read()))
    # transformers' Flax models held every kernel transposed, GPT-2's too.
    return {
        ".".join([*path, "bias" if leaf == "bias" else "weight"]): (
            np.asarray(array).T if leaf == "kernel" else np.asarray(array)
        )
        for (*path, leaf), array in flat.items()
    }


# In order of preference.
_READERS: dict[str, Callable[[IO[bytes]], Tensors]] = {
    SAFETENSORS: _read_safetensors,
    "pytorch_model.bin": read_torch_file,
    "flax_model.msgpack": _read_flax,
}
_INDEX = ".index.json"
WEIGHT_FILES = [name + suffix for name in _READERS for suffix in ("", _INDEX)]


def read_tensors(repository: Repository) -> Tensors:
    """The tensors of the first format that is there, whole or in shards. No other is fetched."""
    for name, reader in _READERS.items():
        if shards := _shards(repository, name):
            parts = [_read(repository, shard, reader) for shard in shards]
            return {name: tensor for part in parts for name, tensor in part.items()}
    raise InputError(f"{repository.name}: has no weights. It needs one of {', '.join(_READERS)}.")


def _shards(repository: Repository, name: str) -> list[str]:
    if name in repository:
        return [name]
    if (index := name + _INDEX) not in repository:
        return []
    weight_map = repository.read_json(index).get("weight_map")
    if not weight_map or not isinstance(weight_map, dict):
        raise InputError(f"{repository.place(index)}: has no weight_map. Get a whole copy.")
    return sorted(set(map(str, weight_map.values())))


def _read(repository: Repository, name: str, reader: Callable[[IO[bytes]], Tensors]) -> Tensors:
    with files.open_bytes(repository.path(name)) as stream:
        if stream.read(23) == b"version https://git-lfs":
            raise InputError(f"{repository.place(name)}: is a Git LFS pointer. Run `git lfs pull`.")
        stream.seek(0)
        try:
            return reader(stream)
        except Exception as error:  # A damaged pickle can raise any error at all.
            raise InputError(
                f"{repository.place(name)}: cannot be read ({str(error) or repr(error)})."
                " Get a whole copy, or save the model again as safetensors."
            ) from None
