"""The families of models. Each has a `FAMILY`, which is a subclass of `Architecture`."""

import importlib
from collections.abc import Mapping
from typing import Any

from structgen.errors import unknown
from structgen.models.architecture import Architecture
from structgen.settings import schema

_PACKAGES = [
    "t5",
    "gpt2",
    "llama",
    "gpt_neox",
    "vanilla",
    "bert",
    "roberta",
    "lstm",
    "ngram",
]
FAMILIES: dict[str, type[Architecture]] = {
    name: importlib.import_module(f"{__name__}.{name}").FAMILY for name in _PACKAGES
}


def from_record(record: Mapping[str, Any]) -> Architecture:
    """The architecture whose `record()` this is."""
    values = dict(record)
    if (family := values.pop("family")) not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    return schema.build(FAMILIES[family], values)
