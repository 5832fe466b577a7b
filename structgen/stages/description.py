"""The dimensions and size of a model."""

import os
from typing import Any

from structgen import files
from structgen.errors import InputError
from structgen.families.sizes import named_architecture
from structgen.interop import loading


def describe_model(model: files.PathLike, *, vocab_size: int | None = None) -> dict[str, Any]:
    """`parameters` and the dimensions. `vocab_size` is an architecture's embedding rows."""
    name = os.fspath(model)
    if loading.names_architecture(name):
        architecture = named_architecture(name, vocab_size)
    else:
        architecture = loading.load_weights(name).architecture
        if vocab_size not in (None, architecture.vocab_size):
            raise InputError(f"{name} has {architecture.vocab_size:,} rows. Drop --vocab-size.")
    parameters = architecture.count_parameters()
    return {"name": name, "parameters": parameters, **architecture.record()}
