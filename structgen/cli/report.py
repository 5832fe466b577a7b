"""The `report` command."""

from typing import Annotated

import typer

from structgen.cli.output import AsJson, print_json


def report(
    folders: Annotated[
        list[str],
        typer.Argument(metavar="DIR...", help="Experiments, runs, or folders that hold them."),
    ],
    out: Annotated[
        str, typer.Option(metavar="DIR", help="A new folder, or an earlier report to replace.")
    ],
    downstream: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A CSV of downstream scores, for `architectures`."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page of results, with CSV and LaTeX tables and PDF figures."""
    from structgen.eval.report import write_report

    result = write_report(folders, out=out, downstream=downstream)
    if as_json:
        print_json(result)
    else:
        print(result["page"])
