"""The `evaluate` command."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import typer

from structgen.cli import options
from structgen.cli.output import AsJson, print_json, print_table

Results = Mapping[str, Any]

_SUITES = f"perplexity, blimp, blimp-supplement, ewok, glue, or a task: {options.TASKS}"
_GAPS = {"missing": "Missing", "extra": "Not of this suite", "limited": "Cut by --limit"}


def evaluate(
    model: options.ModelName,
    suite: Annotated[str, typer.Option("--suite", metavar="SUITE", help=_SUITES)],
    data: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The suite's folder, its parent, or one file."),
    ] = None,
    subtasks: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Score only these subtasks.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="Use only the first N items of each file.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Save results and each item's score. Repeat to resume."),
    ] = None,
    vocab: options.Vocab = None,
    length: Annotated[
        int | None,
        typer.Option(metavar="N", help="Tokens in a perplexity block, or most in a glue input."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="glue: the most epochs.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="glue: examples per update.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="glue: the peak of the schedule.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="glue: decides the head, order and dropout.")
    ] = None,
    match_pipeline: Annotated[
        bool,
        typer.Option("--match-pipeline", help="glue: choose the epoch on the file that is scored."),
    ] = False,
    gin: Annotated[
        list[str] | None,
        typer.Option(metavar="BINDING", help="glue: a setting, as in Classification.patience=5."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on perplexity, a BabyLM suite or a task."""
    arguments = {key: value for key, value in locals().items() if value is not None}
    del arguments["as_json"]
    if subtasks:
        arguments["subtasks"] = ",".join(subtasks).replace(",", " ").split()
    from structgen.stages import evaluation

    results = evaluation.evaluate(**arguments)
    if as_json:
        print_json(results)
        return
    _table(results)(results)
    if (rate := results["unknown_token_rate"]) is not None:
        print(f"Unknown tokens: {rate:.2%}.")
    if results["standard_size"] is False:
        print("These files differ in size from BabyLM 2024's, so the scores do not compare.")
    for gap, label in _GAPS.items():
        if names := results[gap]:
            line = f"Partial. {label} ({len(names)}): {', '.join(names)}."
            print(textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False))


def _label(name: str, scores: Results) -> str:
    return f"{name} (partial)" if scores.get("partial") else name


def _span(interval: Sequence[float] | None) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}" if interval else ""


def _print_pairs(results: Results) -> None:
    counts = ("correct", "ties", "total", "length_baseline")
    header = ("accuracy", "95% interval", *(name.replace("_", " ") for name in counts))
    for heading, key in (("subtask", "subtasks"), ("phenomenon", "phenomena")):
        if groups := results.get(key):
            rows = (
                (_label(name, s), s["accuracy"], _span(s["interval"]), *(s[c] for c in counts))
                for name, s in [*groups.items(), ("mean of subtasks", results)]
            )
            print_table((heading, *header), rows)
            print()
    if results["not_finite"]:
        print(f"{results['not_finite']:,} pairs had a score that is not finite, and were lost.")


def _print_perplexity(results: Results) -> None:
    row = (results["perplexity"], _span(results["interval"]), results["loss"])
    print_table((_label("perplexity", results), "95% interval", "loss"), [row])
    print(
        f"\nScored {results['scored_tokens']:,} of {results['tokens']:,} tokens: all but the first"
        f" of each block of {results['rule']['length']:,}."
    )


def _print_glue(results: Results) -> None:
    details = ("accuracy", "ties", "total", "cut")
    rows = [
        [
            *(name, s["metric"], s["score"], _span(s["interval"]), s["training"]["chosen_epoch"]),
            *(s[detail] for detail in details),
        ]
        for name, s in results["subtasks"].items()
    ]
    mean = [_label("mean", results), None, results["score"], _span(results["interval"]), None]
    header = ("task", "metric", "score", "95% interval", "epoch", *details)
    print_table(header, [*rows, mean + [None] * len(details)])
    print(f"\nChoice of epoch: {results['rule']['selection']}")


def _print_task(results: Results) -> None:
    rows = (
        (split, metric, scores[metric], _span(interval), scores["total"])
        for split, scores in results["subtasks"].items()
        for metric, interval in scores["intervals"].items()
    )
    print_table(("split", "metric", "share", "95% interval", "total"), rows)
    print()


def _print_any(results: Results) -> None:
    metric, parts = results["main_metric"], [*results["subtasks"].items(), ("all", results)]
    rows = ((name, s[metric], _span(s.get("interval")), s.get("total")) for name, s in parts)
    print_table(("subtask", metric, "95% interval", "total"), rows)


def _table(results: Results) -> Callable[[Results], None]:
    if results["main_metric"] is None:
        return _print_task
    default = _print_pairs if "length_baseline" in results else _print_any
    return {"perplexity": _print_perplexity, "glue": _print_glue}.get(results["suite"], default)
