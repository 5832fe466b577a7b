"""The only code that imports transformers, PyTorch or PEFT, which are an optional extra.

Its modules are imported where they are needed, after `require`.
"""

import contextlib
import importlib.util
from collections.abc import Iterator

from structgen.errors import InputError

EXTRA = "the extra transformers, as with `pip install 'structgen[transformers]'`"


def is_installed(*packages: str) -> bool:
    return all(map(importlib.util.find_spec, packages))


def require(*packages: str, reason: str) -> None:
    if not is_installed(*packages):
        raise InputError(f"{reason} Install {EXTRA}.")


@contextlib.contextmanager
def explaining(name: str, action: str) -> Iterator[None]:
    """A file that transformers cannot use may raise any error at all, with a page of text."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise needs_trust(name) from None
        cause = " ".join(str(error).strip().partition("\n\n")[0].split()) or repr(error)
        raise InputError(
            f"{name}: transformers cannot {action} ({cause:.300}). Get a whole copy, or a version"
            " of transformers that loads it."
        ) from None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Its reports and progress bars would bury ours. What matters in them is checked."""
    from transformers.utils import logging

    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


def needs_trust(name: str) -> InputError:
    return InputError(
        f"{name}: needs Python code of its own, which has not been run. Read that code, and if you"
        " trust it, score the model with --trust-remote-code."
    )
