"""A Hugging Face model's tensors under PyTorch's names: from any format, and to safetensors."""

import collections
import io
import json
import math
import mmap
import pickle
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np
from etils import epy

from structgen import files
from structgen.errors import InputError
from structgen.interop.repository import CONFIG, Repository
from structgen.models.architecture import Tensors
from structgen.models.host_weights import by_path

with epy.lazy_imports():
    import flax.serialization
    import safetensors.numpy

SAFETENSORS = "model.safetensors"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")

_PICKLED = "pytorch_model.bin"
_CHECKSUM = "structgen_crc32"
_LONGEST_HEADER = 10**8  # As in the safetensors library.
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
# Each type, with its name in safetensors and that of its storage in PyTorch.
_TYPES = (
    (np.float64, "F64", "DoubleStorage"),
    (np.float32, "F32", "FloatStorage"),
    (np.float16, "F16", "HalfStorage"),
    (ml_dtypes.bfloat16, "BF16", "BFloat16Storage"),
    (np.int64, "I64", "LongStorage"),
    (np.int8, "I8", "CharStorage"),
    (np.uint8, "U8", "ByteStorage"),
    (np.bool_, "BOOL", "BoolStorage"),
)
_SAFETENSORS_TYPES = {name: dtype for dtype, name, _ in _TYPES}
_STORAGE_TYPES = {name: dtype for dtype, _, name in _TYPES}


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


def _read_torch(stream: IO[bytes]) -> Tensors:
    """What `torch.save` wrote, without PyTorch and without running anything from the file."""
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


def safetensors_bytes(tensors: Tensors) -> bytes:
    """With a checksum in the file's own metadata, which goes when another tool saves it again."""
    metadata = {"format": "pt", _CHECKSUM: _checksum(tensors)}
    content = safetensors.numpy.save(tensors, metadata)
    # The library writes the two keys in either order, and equal exports should be equal files.
    entries = [f'"{key}":"{value}"'.encode() for key, value in metadata.items()]
    return content.replace(b",".join(reversed(entries)), b",".join(entries), 1)


def _checksum(tensors: Tensors) -> str:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].data, crc)
        release(tensors[name])
    return f"{crc:08x}"


def release(tensor: np.ndarray) -> None:
    """Gives back the memory of a mapped tensor that has been read. It can still be read again."""
    if isinstance(tensor.base, mmap.mmap):
        tensor.base.madvise(mmap.MADV_DONTNEED)


def _read_safetensors(stream: IO[bytes]) -> Tensors:
    """Views of the file, which is mapped if it is on a disk. The library's reader would copy it."""
    content: Any = (
        mmap.mmap(stream.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
        if isinstance(stream, io.BufferedReader)
        else stream.read()
    )
    end = start = 8 + int.from_bytes(content[:8], "little")
    if start > min(len(content), _LONGEST_HEADER):
        raise ValueError("it has no whole header")
    header, tensors = json.loads(content[8:start]), {}
    stored = (header.pop("__metadata__", None) or {}).get(_CHECKSUM)
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype = np.dtype(_SAFETENSORS_TYPES[entry["dtype"]])
        begin, end = end, end + math.prod(entry["shape"]) * dtype.itemsize
        if entry["data_offsets"] != [begin - start, end - start] or end > len(content):
            raise ValueError(f"it is cut short or damaged at {name}")
        tensors[name] = np.ndarray(entry["shape"], dtype, content, begin)
    if end != len(content):
        raise ValueError("it has more bytes than its tensors")
    if stored and stored != _checksum(tensors):
        raise ValueError("its weights have changed since structgen exported them")
    return tensors


def _read_flax(stream: IO[bytes]) -> Tensors:
    stored = by_path(flax.serialization.msgpack_restore(stream.read()))
    flat = {tuple(path.split("/")): array for path, array in stored.items()}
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
    _PICKLED: _read_torch,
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


def pytorch_files(repository: Repository) -> list[str]:
    """Those that transformers would load."""
    named = repository.read_json(CONFIG).get("transformers_weights")
    names = [named.removesuffix(_INDEX)] if named else [SAFETENSORS, _PICKLED]
    for name in names:
        if shards := _shards(repository, name):
            return shards
    raise InputError(f"{repository.name}: has no weights. It needs {' or '.join(names)}.")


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
