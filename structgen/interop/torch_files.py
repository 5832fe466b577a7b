"""Reads what `torch.save` wrote, without PyTorch and without running anything from the file."""

import collections
import pickle
import zipfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np

from structgen.models.architecture import Tensors

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "DoubleStorage": np.float64,
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


class _View(NamedTuple):
    """A tensor as a window on a storage, counted in elements."""

    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Builds dictionaries and views, and refuses every other class and function."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _View(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch", _ if name in _STORAGE_TYPES:
                return name
        raise ValueError(f"it asks to run {module}.{name}, and only plain tensors are read")

    def persistent_load(self, saved: Any) -> str:
        _, storage_type, key, *_ = saved
        self.dtypes[key] = np.dtype(_STORAGE_TYPES[storage_type])
        return key


def read_torch_file(stream: IO[bytes]) -> Tensors:
    is_zip = stream.read(2) == b"PK"
    stream.seek(0)
    return _read_zip(stream) if is_zip else _read_legacy(stream)


def _read_zip(stream: IO[bytes]) -> Tensors:
    with zipfile.ZipFile(stream) as archive:
        members = {name.partition("/")[2]: name for name in archive.namelist()}
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise ValueError("it was saved on a big-endian machine")
        with archive.open(members["data.pkl"]) as pickled:
            views = (unpickler := _Unpickler(pickled)).load()
        return _tensors(views, unpickler.dtypes, lambda key: archive.read(members[f"data/{key}"]))


def _read_legacy(stream: IO[bytes]) -> Tensors:
    """PyTorch before 1.6 wrote five pickles, and then each storage after its length."""
    magic, _version, system = (_Unpickler(stream).load() for _ in range(3))
    if magic != _LEGACY_MAGIC or not system["little_endian"]:
        raise ValueError("it is not a little-endian PyTorch file")
    views, stored = (unpickler := _Unpickler(stream)).load(), {}
    for key in _Unpickler(stream).load():
        length = int.from_bytes(stream.read(8), "little")
        stored[key] = stream.read(length * unpickler.dtypes[key].itemsize)
    return _tensors(views, unpickler.dtypes, stored.__getitem__)


def _tensors(views: Any, dtypes: dict[str, np.dtype], read: Callable[[str], bytes]) -> Tensors:
    if not isinstance(views, dict) or not all(isinstance(v, _View) for v in views.values()):
        raise ValueError("it holds something other than a dictionary of tensors")
    storages = {key: np.frombuffer(read(key), dtype) for key, dtype in dtypes.items()}
    return {str(name): _window(storages[view.key], view) for name, view in views.items()}


def _window(storage: np.ndarray, view: _View) -> np.ndarray:
    # This constructor, unlike as_strided, checks that the window lies inside the storage.
    size, raw = storage.itemsize, storage.view(np.uint8)
    strides = [stride * size for stride in view.strides]
    return np.ndarray(view.shape, storage.dtype, raw, view.offset * size, strides)
