"""Users' seqio Tasks and Mixtures. Another process imports seqio and leaves them in the cache."""

import importlib.util
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from etils import epath

from structgen import files
from structgen.corpora import Statistics
from structgen.edits import write_corpus
from structgen.errors import DamageError, InputError
from structgen.mixtures.parts import Mixture, Part
from structgen.tokens import cache, vocabularies

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
TFDS = "tfds"

_SHELF, _RECORD, _EXAMPLES = "texts", "text.json", "examples.jsonl"
_TASKS = "tasks"  # The shelf of what is known of each task.
_INSTALL = 'Install it with `pip install ".[seqio]"`'


class StoredText:
    """The entry that `store_text` named. An example counts as one line, whatever it holds."""

    def __init__(self, entry: str, earlier_keys: Mapping[str, str] | None = None) -> None:
        # Those of the same corpus, by each release whose reader has been corrected.
        self._earlier_keys = earlier_keys or {}
        self.entry, folder = entry, cache.cache_folder() / _SHELF / entry
        self.path = folder / _EXAMPLES
        self._record = files.read_record(folder / _RECORD, FORMAT_VERSION)
        if not self.path.is_file() or files.file_digest(self.path) != self.fingerprint():
            raise DamageError(
                f"{self.path}: missing, changed or cut short", f"Delete {folder} and repeat."
            )

    def lines(self) -> Iterator[str]:
        return (example["text"] for _, example in files.read_json_lines(self.path))

    def fingerprint(self) -> str:
        return self._record["sha256"]

    def earlier_fingerprints(self) -> dict[str, str]:
        return {release: _stored_fingerprint(key) for release, key in self._earlier_keys.items()}


def _stored_fingerprint(key: str) -> str:
    folder = cache.place(_SHELF, [FORMAT_VERSION, key])
    # Where that text is gone, so is its fingerprint, and any that finds no tokens will do.
    return StoredText(folder.name).fingerprint() if folder.is_dir() else key


def store_text(examples: Iterable[str], key: Any | None) -> str:
    """Names an entry. With a `key` that decides them, `examples` are read only the first time."""
    if key is not None:
        return _entry(key, lambda new: _write(new, examples))
    with files.scratch_folder(cache.writable_shelf(_SHELF)) as scratch:
        _write(scratch, examples)
        record = files.read_record(Path(scratch, _RECORD), FORMAT_VERSION)

        def move(new: epath.Path) -> None:
            for name in (_EXAMPLES, _RECORD):
                os.replace(Path(scratch, name), new / name)

        return _entry(record, move)


def _entry(key: Any, fill: cache.Fill) -> str:
    return cache.entry(_SHELF, [FORMAT_VERSION, key], fill, lambda f: StoredText(f.name).entry)


def _write(folder: epath.Path, examples: Iterable[str]) -> None:
    path, encode = Path(folder, _EXAMPLES), json.JSONEncoder(ensure_ascii=False).encode
    with path.open("w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(f'{{"text": {encode(example)}}}\n' for example in examples)
    record = {"sha256": files.file_digest(path), "bytes": path.stat().st_size}
    files.write_record(folder / _RECORD, record, FORMAT_VERSION)


def open_prepared(name: str) -> Mixture:
    record = _record(name)
    for note in record["notes"]:
        logger.warning(note)
    parts = [
        Part(part["name"], StoredText(part["text"], part.get("earlier")), part["rate"])
        for part in record["parts"]
    ]
    if any(part.rate for part in parts):
        logger.info(f"{name}: its rates count chunks of equal length, not lines or documents")
    if record["vocabulary"] is None:
        return Mixture(parts)
    return Mixture(parts, vocabularies.load_vocabulary(cache.cache_folder() / record["vocabulary"]))


def write_text(name: str, out: files.PathLike) -> Statistics:
    """Writes the training text of a seqio Task, or of each Task of a Mixture once, as a corpus."""
    paths = [StoredText(part["text"]).path for part in _record(name)["parts"]]
    return write_corpus(paths, out, format="jsonl")


def _record(name: str) -> dict[str, Any]:
    module, _, task = name.partition(":")
    if not module or not task:
        raise InputError(f"{name!r}: name a seqio task as MODULE:TASK, FILE.py:TASK or tfds:NAME.")
    # Wherever the module lies on another host, and whether it is named as a file or not.
    stem = Path(module).name.removesuffix(".py").rpartition(".")[2]
    kept = cache.cache_folder() / _TASKS / f"{files.digest([stem, task])[:32]}.json"
    if not all(map(importlib.util.find_spec, ("seqio", "tensorflow"))):
        return _unchecked(name, kept, _module_digest(module))
    record = _prepare(module, task) | {"module": _module_digest(module)}
    files.write_record(cache.writable_shelf(_TASKS) / kept.name, record, FORMAT_VERSION)
    return record


def _module_digest(module: str) -> str | None:
    path = Path(module if module.endswith(".py") else module.replace(".", "/") + ".py")
    return files.file_digest(path) if module != TFDS and path.is_file() else None


def _unchecked(name: str, kept: Path, module_digest: str | None) -> dict[str, Any]:
    remedy = (
        f"{_INSTALL}, or run `structgen pretrain MODEL --task {name} --show 1` on a machine that"
        f" has it and copy that machine's cache to {cache.cache_folder()}."
    )
    if not kept.is_file():
        raise InputError(f"{name}: is not in the cache, and seqio is not installed. {remedy}")
    record = files.read_record(kept, FORMAT_VERSION)
    if module_digest and record["module"] not in (None, module_digest):
        raise InputError(
            f"{name}: was cached from another version of its module, and seqio is not installed."
            f" {remedy}"
        )
    logger.warning(f"{name}: using the cached text. Without seqio, its source was not re-checked.")
    return record


def _prepare(module: str, task: str) -> dict[str, Any]:
    logger.info("Opening %s:%s with seqio", module, task)
    # The accelerator is the trainer's.
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    with files.scratch_folder() as folder:
        reply = Path(folder, "reply.json")
        command = [sys.executable, "-m", "seqio_tasks.prepare", module, task, str(reply)]
        ended = subprocess.run(command, env=environment, capture_output=True, check=False)
        if not reply.is_file():
            last_line = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(f"{module}:{task}: seqio ended with code {ended.returncode}: {last_line}")
        record = files.read_record(reply, FORMAT_VERSION)
    if "error" in record:
        raise InputError(record["error"])
    return record
