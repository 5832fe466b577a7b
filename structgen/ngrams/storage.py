"""The tables in a run's folder: an archive of arrays, and a record that is written after it."""

import zipfile

import numpy as np
from etils import epath

from structgen import files, upgrades
from structgen.errors import DamageError
from structgen.ngrams.tables import Tables

ARRAYS, RECORD = "ngrams.npz", "ngrams.json"


def write(folder: epath.Path, tables: Tables) -> None:
    with files.writing(folder / ARRAYS) as stream:
        np.savez(stream, allow_pickle=False, **tables.arrays())
    upgrades.NGRAMS.write(folder / RECORD, {"ngrams": _sizes(tables)})


def is_written(folder: epath.Path) -> bool:
    return (folder / RECORD).is_file() and (folder / ARRAYS).is_file()


def sizes(folder: epath.Path) -> list[int]:
    """How many n-grams of each length it has."""
    return upgrades.NGRAMS.read(folder / RECORD)["ngrams"]


def read(folder: epath.Path) -> Tables:
    """The archive has a checksum for each array."""
    recorded, path = sizes(folder), folder / ARRAYS
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            tables = Tables.from_arrays(archive)
        if _sizes(tables) != recorded:
            raise ValueError(f"it is not what {RECORD} describes")
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        remedy = "Repeat the command that made it, which counts the n-grams again."
        raise DamageError(f"{path}: is damaged ({error})", remedy) from None
    return tables


def damage(folder: epath.Path) -> str | None:
    if not is_written(folder):
        return f"{folder} lacks {ARRAYS} or {RECORD}"
    try:
        read(folder)
    except DamageError as error:
        return error.finding
    return None


def _sizes(tables: Tables) -> list[int]:
    return [len(level.keys) for level in tables.levels]
