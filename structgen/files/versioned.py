"""The records that describe what we store, and the fingerprints that they hold."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath

from structgen.errors import DamageError, InputError
from structgen.files.atomic import write_text
from structgen.files.paths import PathLike
from structgen.files.reading import open_bytes


def write_record(path: PathLike, record: Mapping[str, Any], format_version: int) -> None:
    """Stores the JSON file that describes a stored thing, and marks it as whole."""
    text = json.dumps({"format_version": format_version, **record}, indent=2, ensure_ascii=False)
    write_text(path, text + "\n")


def read_record(path: PathLike, format_version: int) -> dict[str, Any]:
    """Reads what `write_record` stored, in `format_version` or an earlier one."""
    with open_bytes(path) as stream:
        try:
            record = json.loads(stream.read())
        except (ValueError, RecursionError):
            raise DamageError(
                f"{path}: broken JSON, so it is damaged or cut short",
                "Restore it from a copy, or delete what it describes and make that again.",
            ) from None
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: has no format_version, so structgen did not write it.")
    if version > format_version:
        raise InputError(
            f"{path}: is in format {version}; this structgen reads up to {format_version}."
            " Upgrade it."
        )
    return record


def digest(value: Any) -> str:
    """A fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: PathLike) -> str:
    """A fingerprint of a file's bytes as stored."""
    with epath.Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def files_digest(paths: Iterable[PathLike]) -> str:
    return digest([file_digest(path) for path in paths])
