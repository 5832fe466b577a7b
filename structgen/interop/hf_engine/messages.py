"""transformers' errors as one line each, and none of its other output."""

import contextlib
from collections.abc import Iterator

from transformers.utils import logging

from structgen.errors import InputError


@contextlib.contextmanager
def explaining(name: str, action: str) -> Iterator[None]:
    """A file that transformers cannot use may raise any error at all, with a page of text."""
    try:
        with _quietly():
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
def _quietly() -> Iterator[None]:
    """Its reports and progress bars would bury ours. What matters in them is checked."""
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
