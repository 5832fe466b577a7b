"""The `items` command."""

from structgen.cli.options import AS_JSON, REQUIRED, argument, option
from structgen.cli.output import print_results


def items(
    folders: list[str] = argument("FOLDER...", "Experiments, runs, or folders that hold them."),
    out: str = option("FILE", "A .csv, .tsv or .parquet file.", default=REQUIRED),
    checkpoints: str = option(
        "all|last|mean|STEP,...", "mean keeps those that are in each run's score.", default="all"
    ),
    suite: str | None = option("NAME,...", "Keep only these suites or tasks.", "--suite", "--task"),
    split: str | None = option(
        "NAME,...", "Keep only these splits or subtasks.", "--split", "--subtasks"
    ),
    as_json: bool = AS_JSON,
) -> None:
    """Write one long table of every run's items, for a mixed-effects model in R or pandas."""
    # `structgen.items` would also make a DataFrame, which takes several times the memory.
    from structgen.reporting.items import Selection, item_table

    table = item_table(folders, out, Selection.of(checkpoints, suite, split)).table
    written = {"out": out, "rows": table.num_rows, "columns": table.column_names}
    print_results(written, as_json, f"{out}: {table.num_rows:,} rows, {table.num_columns} columns")
