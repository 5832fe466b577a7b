"""The `structgen` program: its commands, and how errors end it."""

import logging
import os
import sys
from typing import NoReturn

import typer

import structgen
from structgen import files, hosts, process
from structgen.cli import (
    check,
    compare,
    count,
    data,
    evaluate,
    items,
    models,
    options,
    run,
    surprisal,
    training,
)
from structgen.errors import InputError, Interrupted, TrainingError

app = typer.Typer(
    help="What makes a language model generalize by syntactic structure and not by word order?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    run.status,
    data.corpus,
    count.count,
    models.vocab,
    data.transformations,
    data.structures,
    models.models,
    data.tasks,
    training.pretrain,
    training.finetune,
    evaluate.evaluate,
    evaluate.score,
    surprisal.surprisal,
    models.predict,
    models.export,
    run.report,
    compare.compare,
    items.items,
    check.check,
):
    app.command(cls=options.Command)(command)


_SAVING_MEMORY = (
    "Lower --gin Layout.microbatch_size=N, or set Layout.rematerialize or Layout.shard_parameters"
    " to True. On a GPU, XLA_CLIENT_MEM_FRACTION=0.95 gives JAX more of its memory. None of them"
    " changes the results."
)
_MANY_HOST_COMMANDS = ("run", "pretrain", "finetune", "evaluate", "predict", "check")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"structgen {structgen.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: bool = typer.Option(
        False, "--version", help="Print the version.", callback=_print_version, is_eager=True
    ),
) -> None:
    if hosts.is_distributed():
        _join_hosts(context.invoked_subcommand)


def _join_hosts(command: str | None) -> None:
    if command not in _MANY_HOST_COMMANDS:
        raise InputError(f"`{command}` runs on one host. Unset STRUCTGEN_DISTRIBUTED.")
    from structgen.training import sharding

    # The libraries that connect hosts print to standard output, which is for results alone.
    results = os.dup(1)
    os.dup2(2, 1)
    sharding.start_devices()
    sys.stdout = open(results if hosts.is_primary() else os.devnull, "w")  # noqa: SIM115
    if not hosts.is_primary():
        logging.getLogger("structgen").setLevel(logging.ERROR)


class _StandardError(logging.Handler):
    """Looks up `sys.stderr` for each message, because a live progress bar replaces it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        # A command may read its data several times, and meets the same faults each time.
        is_of_data = record.name.startswith(("structgen.corpora", "structgen.tasks"))
        if is_of_data and record.levelno >= logging.WARNING:
            if record.getMessage() in self._said:
                return
            self._said.add(record.getMessage())
        label = "warning: " if record.levelno >= logging.WARNING else ""
        print(label + record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Runs one command. A user's mistake exits 2, a failed run 1, and a signal 128 + its number."""
    if arguments is None:  # It runs as the program, and not within another.
        process.tune()
    # epath would reach buckets through TensorFlow, which is slow to load, wherever it is installed.
    os.environ.setdefault("EPATH_USE_TF", "0")
    logger = logging.getLogger("structgen")
    logger.handlers = [_StandardError()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        _run(arguments)
    except Interrupted as stop:
        logger.info(f"{stop} Repeat the command to go on.")
        sys.exit(128 + stop.signal)
    except InputError as error:
        _fail(str(error), 2)
    except (TrainingError, OSError) as error:
        _fail(str(error), 1)
    except MemoryError:
        _fail("The machine ran out of memory. Use a smaller model, batch or input.", 1)
    except Exception as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            _fail(f"{str(error).splitlines()[0]} {_SAVING_MEMORY}", 1)
        if not hosts.are_several():
            raise
        _fail(f"{error!r}. If another host was lost, repeat the command on all to resume.", 1)


def _run(arguments: list[str] | None) -> None:
    # Whatever writes a file names it, so that only this is left to run out of room.
    with files.naming("standard output"):
        try:
            app(arguments, prog_name="structgen")
        finally:
            _flush_output()


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        # Python would try again on exit, and fail with a message and a code of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _fail(message: str, code: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr, flush=True)
    if hosts.are_several():
        # On a normal exit, JAX waits minutes for hosts that are dead, or are waiting for this one.
        os._exit(code)
    sys.exit(code)
