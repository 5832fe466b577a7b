"""The only code that imports transformers, PyTorch or PEFT, which are an optional extra.

Its modules are imported where they are needed, after `require`.
"""

import importlib.util

from structgen.errors import InputError

EXTRA = "the extra transformers, as with `pip install 'structgen[transformers]'`"


def is_installed(*packages: str) -> bool:
    return all(map(importlib.util.find_spec, packages))


def require(*packages: str, reason: str) -> None:
    if not is_installed(*packages):
        raise InputError(f"{reason} Install {EXTRA}.")
