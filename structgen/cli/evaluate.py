"""The `evaluate` and `score` commands."""

import shlex
import textwrap
from collections.abc import Sequence
from typing import Any

import typer

import structgen
from structgen.cli.options import (
    AS_JSON,
    CHECKPOINTS,
    DTYPE,
    MODEL,
    REQUIRED,
    TASKS,
    TRUST_REMOTE_CODE,
    VOCAB,
    flag,
    given,
    listed,
    option,
)
from structgen.cli.output import Results, print_results, print_table
from structgen.errors import InputError

_SUITES = (
    "perplexity, sentence-perplexity, blimp, blimp-supplement, ewok, glue, pairs (your own), zorro,"
    f" syntaxgym, preference, tree-projection, few-shot, or a task: {TASKS}"
)
_RULES = "space, no-space, or babylm-2023 to babylm-2026 [default: that of the files]."
_SCORINGS = "sum, mean or slor; for a masked model pll-word, pll or holistic [default: the first]."
_GAPS = {"missing": "Missing", "extra": "Not of this suite", "limited": "Cut by --limit"}


def evaluate(
    model: str = MODEL,
    suite: str = option("SUITE", _SUITES, "--suite", default=REQUIRED),
    data: str | None = option("PATH", "The suite's folder, its parent, or one file."),
    task: str | None = option("TASK", f"For a measure of the two rules: {TASKS}", "--task"),
    shots: int | None = option("N", "Prompt a decoder with N examples of the task."),
    threshold: int | None = option("N", "tree-projection: the first layer to see spans alone."),
    checkpoints: str | None = CHECKPOINTS,
    subtasks: list[str] | None = option("A,B", "Score only these subtasks."),
    limit: int | None = option("N", "Use only the first N items of each file."),
    columns: str | None = option(
        "GOOD,BAD", "The columns to read, by name or number from 1. For a task, SOURCE,TARGET."
    ),
    rule: str | None = option("RULE", f"How a decoder scores a pair: {_RULES}"),
    scoring: str | None = option("RULE", f"What a sentence's score is: {_SCORINGS}"),
    unigrams: str | None = option("CORPUS", "slor: the model's training text, if no run has it."),
    as_written: bool = flag(
        "--as-written", "Score items as they stand, and not written like the training text."
    ),
    out: str | None = option("DIR", "Save results and each item's score. Repeat to resume."),
    vocab: str | None = VOCAB,
    dtype: str | None = DTYPE,
    trust_remote_code: bool = TRUST_REMOTE_CODE,
    length: int | None = option("N", "Tokens in a perplexity block, or most in a glue input."),
    epochs: int | None = option("N", "glue: the most epochs."),
    batch_size: int | None = option("N", "glue: examples per update."),
    learning_rate: float | None = option("RATE", "glue: the peak of the schedule."),
    seed: int | None = option("N", "Decides the shots, or glue's head, order and dropout."),
    match_pipeline: bool = flag(
        "--match-pipeline", "glue: choose the epoch on the file that is scored."
    ),
    gin: list[str] | None = option("BINDING", "glue: a setting, as in Classification.patience=5."),
    as_json: bool = AS_JSON,
) -> None:
    """Score a model on perplexity, a BabyLM suite or a task."""
    arguments = given(locals() | {"subtasks": _subtasks(suite, subtasks) if subtasks else subtasks})
    plain = _print_evaluation if checkpoints is None else _print_checkpoints
    print_results(structgen.evaluate(**arguments), as_json, plain)


def _subtasks(suite: str, values: list[str] | None) -> list[str]:
    """A user's own pairs may have subtasks with spaces in their names."""
    if suite != "pairs":
        return listed(values)
    return [name.strip() for name in ",".join(values or []).split(",") if name.strip()]


def read_measure(text: str) -> dict[str, Any]:
    """The arguments in `--measure "SUITE OPTIONS"`, which are written as for `evaluate`."""
    reader = typer.Typer(add_completion=False)
    reader.command(add_help_option=False)(evaluate)
    try:
        words = ["MODEL", "--suite", *shlex.split(text)]
    except ValueError as error:
        raise InputError(f"--measure {text!r}: {error}. Close the quotation.") from None
    read = typer.main.get_command(reader).make_context("--measure", words).params
    read |= {"model": None, "subtasks": _subtasks(read["suite"], read["subtasks"])}
    read |= {name: read[name] or None for name in ("as_written", "trust_remote_code")}
    return {k: value for k, value in given(read).items() if value not in ((), [])}


def print_steps(lines: Sequence[Results]) -> None:
    """A row for each step, and a column for each score."""
    header = ["\n".join(name.replace("_", " ").split(" ", 1)) for name in lines[0]]
    print_table(header, (list(line.values()) for line in lines))


def _print_checkpoints(results: Results) -> None:
    from structgen.stages.evaluation import headline

    print_steps([{"step": scores["step"], **headline(scores)} for scores in results["checkpoints"]])
    _print_caveats(results["checkpoints"][-1])


def score(
    gold: str = option("FILE", "Examples, as a table or JSON lines.", default=REQUIRED),
    predictions: str = option(
        "FILE", "Plain text: a line for each example, in order.", default=REQUIRED
    ),
    task: str | None = option("TASK", "A built-in task, to add its paper's metrics.", "--task"),
    columns: str | None = option(
        "SOURCE,TARGET", "The columns of --gold, as in source=1,tag=2,target=3.", "--columns"
    ),
    as_json: bool = AS_JSON,
) -> None:
    """Score any model's predictions on a transformation task."""
    scores = structgen.score(task, gold, predictions, columns=columns)
    print_results(scores, as_json, lambda _: print_table(("metric", "value"), scores.items()))


def _print_evaluation(results: Results) -> None:
    default = _print_pairs if "length_baseline" in results else _print_any
    tables = {"perplexity": _print_perplexity, "glue": _print_glue, "syntaxgym": _print_syntaxgym}
    tables["preference"] = _print_preference
    table = tables.get(results["suite"], default)
    (_print_task if results["main_metric"] is None else table)(results)
    _print_caveats(results)


def _print_caveats(results: Results) -> None:
    rule = results["rule"]
    names = ", ".join(filter(None, [rule.get("name"), results.get("scoring")]))
    named = [f"Rule: {names}. {rule['scoring']}"] if names else []
    if results["engine"] != "structgen":
        named.append(f"Engine: {results['engine']}.")
    notes = results.get("writing", {}).get("notes", ())
    for caveat in (*named, *notes, *results.get("caveats", ())):
        print(textwrap.fill(caveat, 100, break_on_hyphens=False, subsequent_indent="  "))
    if (rate := results["unknown_token_rate"]) is not None:
        print(f"Unknown tokens: {rate:.2%}.")
    if (name := results["data_name"]) and results["suite"] != "pairs":
        print(f"These are scores on {name}. They do not compare with those on {results['suite']}.")
    elif results["standard_size"] is False:
        print(
            "These files differ in size from the published suite's, so the scores do not compare."
        )
    is_own = set(results["extra"]) >= set(results["subtasks"])  # Then the suite's gaps are not its.
    if results["extra"] and not is_own:
        print("The mean leaves out the files that are not of this suite.")
    for gap, label in _GAPS.items():
        if (names := results[gap]) and (gap == "limited" or not is_own):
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


def _print_syntaxgym(results: Results) -> None:
    columns = ("correct", "ties", "total", "sg_score")
    rows = (
        (_label(name, s), s["accuracy"], _span(s["interval"]), *map(s.get, columns))
        for name, s in [*results["subtasks"].items(), ("mean of suites", results)]
    )
    print_table(("suite", "accuracy", "95% interval", *columns[:3], "SG score"), rows)
    print()
    if circuits := results["circuits"]:
        rows = ((_label(n, s), s["sg_score"], _span(s["interval"])) for n, s in circuits.items())
        print_table(("circuit", "SG score", "95% interval"), rows)
        print()
    print("Accuracy requires every formula of an item, and the SG score only the first.")
    if circuits:
        print("The mean SG score leaves out the suites that the published analysis does.")
    if results["not_finite"]:
        print(f"{results['not_finite']:,} items had a score that is not finite, and were lost.")


def _print_preference(results: Results) -> None:
    rows, counts = [], ("correct", "ties", "total")
    for name, summary in results["subtasks"].items():
        rows.append(
            [
                name,
                "accuracy",
                summary["accuracy"],
                _span(summary["interval"]),
                *map(summary.get, counts),
            ]
        )
        shares = {
            key.replace("_", " "): summary[key] for key in results["metrics"][1:] if key in summary
        }
        shares |= {f"chose {form}": share for form, share in summary.get("chosen", {}).items()}
        rows += [[None, *share, None, None, None, None] for share in shares.items()]
    print_table(("subtask", "metric", "share", "95% interval", *counts), rows)
    print()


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
    others = [name for name in results.get("metrics", ()) if name != metric]
    rows = (
        (name, s.get(metric), _span(s.get("interval")), *map(s.get, others), s.get("total"))
        for name, s in parts
    )
    print_table(("subtask", metric, "95% interval", *others, "total"), rows)
