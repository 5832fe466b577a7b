"""The arrays of an Orbax checkpoint, without Orbax, which loads JAX and starts its devices."""

import json
from typing import Any

import tensorstore
from etils import epath

from structgen import files

_INDEX_CACHE = {"total_bytes_limit": 10**8}


def open_arrays(folder: epath.Path, prefix: str = "") -> dict[str, tensorstore.TensorStore]:
    """Those whose paths, such as "final_norm/scale", follow `prefix`. Nothing is read yet."""
    layout = json.loads((folder / "_METADATA").read_text())
    base: Any = location(files.absolute(folder))
    if layout.get("use_ocdbt", (folder / "manifest.ocdbt").is_file()):
        base = {"driver": "ocdbt", "base": base, "cache_pool": _INDEX_CACHE}
    store = tensorstore.KvStore.open(base).result()
    # Every chunk is written, so an absent one was lost, and must not be read as zeros.
    driver = "zarr3" if layout.get("use_zarr3") else "zarr"
    spec = {"driver": driver, "fill_missing_data_reads": False}
    opening = {}
    for entry in layout["tree_metadata"].values():
        keys = [part["key"] for part in entry["key_metadata"]]
        if (path := "/".join(keys)).startswith(prefix):
            array = store / f"{'.'.join(keys)}/"
            opening[path.removeprefix(prefix)] = tensorstore.open(spec, kvstore=array, read=True)
    return {path: future.result() for path, future in opening.items()}


def location(folder: epath.Path) -> str | dict[str, str]:
    """A folder as TensorStore names it."""
    return f"{folder}/" if files.is_remote(folder) else {"driver": "file", "path": f"{folder}/"}
