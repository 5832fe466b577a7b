"""The `transformations` and `score` commands."""

from typing import Annotated

import typer

from structgen.cli.output import AsJson, print_json, print_table


def transformations(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="A built-in: `structgen tasks` lists them.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder for the splits.")],
    seed: Annotated[int, typer.Option(metavar="N", help="Decides which sentences are drawn.")] = 0,
) -> None:
    """Generate the train, dev, test and gen splits of a transformation task."""
    from structgen.tasks import write_transformations
    from structgen.tasks.generation import SIZES

    write_transformations(task, out, seed=seed)
    rows = [(f"{out.rstrip('/')}/{split}.jsonl", size) for split, size in SIZES.items()]
    print_table(("file", "examples"), rows)


def score(
    gold: Annotated[str, typer.Option(metavar="FILE", help="Examples, as TSV or JSON lines.")],
    predictions: Annotated[
        str, typer.Option(metavar="FILE", help="Plain text: a line for each example, in order.")
    ],
    task: Annotated[
        str | None,
        typer.Option("--task", metavar="TASK", help="A built-in task, to add its paper's metrics."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score any model's predictions on a transformation task."""
    from structgen import tasks

    result = tasks.score(task, gold, predictions)
    if as_json:
        print_json(result)
    else:
        print_table(("metric", "value"), result.items())
