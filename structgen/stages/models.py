"""Describing a model, and writing it in another tool's format. Neither runs it."""

import os
from typing import Any

from etils import epath

from structgen import files
from structgen.errors import InputError, unknown
from structgen.families.ngram import NGram
from structgen.families.sizes import named_architecture
from structgen.interop import loading
from structgen.interop.arpa_export import write_arpa
from structgen.interop.huggingface import write_huggingface
from structgen.interop.loading import load_model
from structgen.interop.t5x import write_t5x
from structgen.ngrams import storage

_WRITERS = {"huggingface": write_huggingface, "t5x": write_t5x, "arpa": write_arpa}


def describe_model(model: files.PathLike, *, vocab_size: int | None = None) -> dict[str, Any]:
    """`parameters` and the dimensions. `vocab_size` is an architecture's embedding rows."""
    name = os.fspath(model)
    if loading.names_architecture(name):
        architecture = named_architecture(name, vocab_size)
    else:
        architecture = loading.any_architecture(name)
        if vocab_size not in (None, architecture.vocab_size):
            raise InputError(f"{name} has {architecture.vocab_size:,} rows. Drop --vocab-size.")
    described = {"name": name, "parameters": architecture.count_parameters()}
    if isinstance(architecture, NGram):  # It has one for each n-gram, once a text is counted.
        is_counted = not loading.names_architecture(name)
        described["parameters"] = sum(storage.sizes(epath.Path(name))) if is_counted else None
    return described | architecture.record()


def export(
    model: files.PathLike,
    *,
    out: files.PathLike,
    vocab: files.PathLike | None = None,
    format: str | None = None,
) -> dict[str, Any]:
    """Writes any model into the new folder `out`, and returns its `format` and `files`.

    Unless `format` is given, it is "arpa" for an n-gram model and "huggingface" for any other.
    """
    if format not in (None, *_WRITERS):
        raise unknown("format", str(format), _WRITERS)
    loaded = load_model(model, vocab, needs_family=True)
    is_ngram = isinstance(loaded.architecture, NGram)
    format = format or ("arpa" if is_ngram else "huggingface")
    if is_ngram != (format == "arpa"):
        raise InputError(
            f"{loaded.name} cannot be written as {format}: n-gram models are exported as ARPA, and"
            " no others are. Drop --format."
        )
    _WRITERS[format](loaded, out)
    return {"format": format, "files": [entry.name for entry in files.contents(out)]}
