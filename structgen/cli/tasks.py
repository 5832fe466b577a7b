"""The `tasks` command."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from structgen.cli.output import AsJson, print_json, print_table
from structgen.errors import InputError


def tasks(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="MODULE:TASK or tfds:NAME, with --out.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write that task's text as a corpus.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the built-in tasks and whether their data is there, or write a seqio task's text."""
    if (name is None) != (out is None):
        raise InputError(
            "Give both NAME and --out FILE to write a task's text, or neither to list."
        )
    if name is not None and out is not None:
        _write(name, out, as_json)
        return
    from structgen.mixtures import list_tasks

    (print_json if as_json else _print_listing)(list_tasks())


def _write(name: str, out: str, as_json: bool) -> None:
    from structgen.mixtures.prepared import write_text

    statistics = write_text(name, out)
    if as_json:
        print_json({"words": statistics.words, "lines": statistics.lines})
    else:
        print(f"{out}: {statistics.words:,} words in {statistics.lines:,} lines")


def _print_listing(listing: Mapping[str, Any]) -> None:
    print_table(("task", "command", "words", "vocabulary", "data"), map(_row, listing["tasks"]))
    print()
    for name, corpus in listing["corpora"].items():
        found = " and ".join(corpus["paths"]) + ". Keep only one." * (len(corpus["paths"]) > 1)
        print(f"{name}: {found or 'missing. ' + corpus['remedy']}")


def _row(task: Mapping[str, Any]) -> list[object]:
    words = " + ".join(f"{c['words']:,}" if c["words"] else "all" for c in task["corpora"])
    data = "generated" if not words else "found" if task["available"] else "missing"
    return [task["name"], task["kind"], words, task["vocab_size"], data]
