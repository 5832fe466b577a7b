"""The `compare` command."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import structgen
from structgen.cli.findings import say, wrapped
from structgen.cli.options import AS_JSON, REQUIRED, argument, option
from structgen.cli.output import Results, print_results, print_table
from structgen.errors import InputError

if TYPE_CHECKING:
    from structgen.reporting.statements import ContrastRow, ContrastTable

_WIDEST_LEVEL = 20


def compare(
    folders: list[str] = argument("DIR...", "Experiments, runs, or folders that hold them."),
    by: str = option(
        "LABEL",
        "A label such as pretraining, or a setting such as pretrain.learning_rate.",
        default=REQUIRED,
    ),
    baseline: str | None = option(
        "VALUE", "What the other values are set against [default: the control, or the lowest]."
    ),
    suite: str | None = option("NAME", "Only this suite or task [default: each]."),
    metric: str | None = option("NAME", "As in test_sequence_accuracy [default: the main one]."),
    subtask: str | None = option(
        "NAME|all|targeted|others",
        "A part of a suite or task, or the paradigms that a filter does or does not target.",
    ),
    checkpoint: str | None = option(
        "STEP|last", "The step to compare at [default: a run's score]."
    ),
    where: list[str] | None = option("LABEL=VALUE", "Only this level of another label."),
    as_json: bool = AS_JSON,
) -> None:
    """Test each value of a label against a baseline, with other labels held equal."""
    levels = dict(map(_level, where or ()))
    if len(levels) < len(where or ()):
        raise InputError("--where names a label twice. Give each label one value.")
    choices = {"suite": suite, "metric": metric, "subtask": subtask, "checkpoint": checkpoint}
    results = structgen.compare(folders, by=by, baseline=baseline, where=levels, **choices)
    print_results(results, as_json, _print_contrasts)


def _level(text: str) -> tuple[str, str]:
    label, separator, value = text.partition("=")
    if not separator:
        raise InputError(f"--where takes LABEL=VALUE, as in words=5M; not {text!r}.")
    return label.strip(), value.strip()


def _print_contrasts(results: Results) -> None:
    from structgen.reporting.statements import ContrastTable  # `--help` must not wait for it.

    table = ContrastTable.model_validate(results)
    notes = list(dict.fromkeys(note for row in table.contrasts for note in _notes(row)))
    for (suite, metric), rows in itertools.groupby(table.contrasts, lambda r: (r.suite, r.metric)):
        say(f"{suite}, {metric}: by {table.by}, against {table.baseline}")
        print()
        _print_rows(table, list(rows), notes)
        print()
    for number, note in enumerate(notes, 1):
        say(f"[{number}] {note}")
    if table.unmatched:
        say(f"Left out, for lack of a finished baseline to match: {'; '.join(table.unmatched)}.")
    if tested := [row for row in table.contrasts if row.test]:
        tests = " or ".join(dict.fromkeys(str(row.test) for row in tested))
        counts = " or ".join(map(str, sorted({row.comparisons for row in tested})))
        say(
            f"Test: a two-sided {tests}. {table.correction} Here that is {counts}. A star marks a"
            f" difference whose {tested[0].confidence:.0%} interval excludes 0."
        )


def _notes(row: "ContrastRow") -> list[str]:
    marks = [f"Marked: {'; '.join(row.marks)}."] if row.marks else []
    return [*marks, *row.remarks]


def _print_rows(
    table: "ContrastTable", rows: Sequence["ContrastRow"], notes: Sequence[str]
) -> None:
    """Heads and intervals take further lines, so that the table fits 80 columns."""
    within = list(dict.fromkeys(name for row in rows for name in row.within))
    against = ["against"] if any(row.baseline != table.baseline for row in rows) else []
    lines = []
    for row in rows:
        levels = [str(row.value), *(str(row.within.get(name, "")) for name in within)]
        levels += [str(row.baseline)] if against else []
        difference, p = "" if row.difference is None else f"{row.difference:+z.3f}", "no test"
        if row.interval:
            low, high = row.interval
            difference += f"\n[{low:z.3f}, {high:z.3f}]"
            p = f"{row.p:.3g}{' *' if row.exceeds_spread else ''}"
        numbers = " ".join(f"[{notes.index(note) + 1}]" for note in _notes(row))
        names = (wrapped(level, _WIDEST_LEVEL) for level in levels)
        lines.append([*names, *row.means, difference, p, "{}, {}".format(*row.n), numbers])
    labels = [name.replace("_", "_\n") for name in (table.by, *within, *against)]
    print_table([*labels, "mean", "baseline", "difference", "p", "n", ""], lines)
    units = "; ".join(dict.fromkeys(row.unit for row in rows))
    say(f"n counts each side's units: {units}.")
    _print_checkpoints(rows)


def _print_checkpoints(rows: Sequence["ContrastRow"]) -> None:
    from structgen.reporting.document import listed_steps

    averaged = dict.fromkeys(steps for row in rows for steps in row.steps if steps)
    if averaged:
        say(f"Checkpoints in a run's score: {'; or '.join(map(listed_steps, averaged))}.")
