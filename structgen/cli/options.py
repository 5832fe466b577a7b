"""How commands declare and read their arguments, and those that several share."""

from collections.abc import Mapping
from typing import Any

import typer
from typer.core import TyperCommand

_TAKE_MANY = ("--corpus", "--then-corpus", "--treebank", "--text", "--pattern", "--edit")
REQUIRED = ...  # As Typer spells it.
TASKS = "a built-in such as question, a folder of splits, or a grammar file."


class Command(TyperCommand):
    """Reads `MODEL --corpus a b`, as a shell's glob gives it, as `MODEL --corpus a --corpus b`."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        # After an option that comes first, a further word may be the command's own argument.
        if not arguments or arguments[0].startswith("-"):
            return super().parse_args(context, arguments)
        spread, name = list[str](), ""
        for word in arguments:
            if word.startswith("-"):
                name = word.partition("=")[0]
            elif name in _TAKE_MANY and spread[-1] != name:
                spread.append(name)
            spread.append(word)
        return super().parse_args(context, spread)


def argument(metavar: str, text: str, *, default: Any = REQUIRED) -> Any:
    return typer.Argument(default, metavar=metavar, help=text)


def option(metavar: str, text: str, *names: str, default: Any = None) -> Any:
    return typer.Option(default, *names, metavar=metavar, help=text)


def flag(name: str, text: str) -> Any:
    return typer.Option(False, name, help=text)


def given(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A command's parameters, which have the names of its function's, less those left out."""
    return {k: value for k, value in parameters.items() if value is not None and k != "as_json"}


def listed(values: list[str] | None) -> list[str]:
    """The names in an option that may be repeated, or hold several."""
    return ",".join(values or []).replace(",", " ").split()


MODEL = argument(
    "MODEL",
    "An architecture such as t5-small-nl8 (random weights), a run folder, a checkpoint,"
    " a Hugging Face folder, name or NAME@REVISION, or a T5X checkpoint.",
)
VOCAB = option("DIR", "A vocabulary, or a model to take one from.")
DTYPE = option("TYPE", "float32, or bfloat16 for speed on an accelerator [default: float32].")
CHECKPOINTS = option(
    "STEPS",
    "Take checkpoints of a run, a Trainer or a hub model: all, 500,1000, 500-2000, or log:N.",
)
TRUST_REMOTE_CODE = flag("--trust-remote-code", "Let transformers run a model's own Python files.")
AS_JSON = flag("--json", "Print one JSON object.")
