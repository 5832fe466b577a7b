"""A report's findings, as the terminal shows them."""

import shutil
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from structgen.cli.output import Results, print_table

if TYPE_CHECKING:
    from structgen.reporting.statements import Answers, Finding

_WIDEST = 96
_WIDEST_NAME = 36
_HOW_TO_READ = """\
test: new sentences like those in training, on which the two rules agree.
gen: sentences on which they disagree. sequence: the whole output is right.
linear sequence: the whole output is the linear rule's.
The other columns go by the one word at which the two rules part."""


def print_findings(stated: Sequence[Results]) -> None:
    """The first of each experiment also gets its models' answers, as on the page."""
    from structgen.reporting.statements import Finding  # `--help` must not wait for the report.

    findings = list(map(Finding.model_validate, stated))
    has_several_experiments = len({finding.experiment for finding in findings}) > 1
    answered = set()
    for finding in findings:
        print()
        say(
            f"{finding.experiment}: {finding.subject}"
            if has_several_experiments
            else finding.subject
        )
        for caution in finding.cautions:
            say(f"Caution: {caution}")
        say(finding.sentence)
        print()
        _print_conditions(finding)
        print()
        for paragraph in finding.details.splitlines():
            say(paragraph)
        say(finding.basis)
        if finding.answers and finding.experiment not in answered:
            print(_HOW_TO_READ if finding.answers.linear else "", end="\n\n")
            _print_answers(finding.answers)
        answered.add(finding.experiment)


def say(text: str) -> None:
    """Prints a paragraph."""
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    print(textwrap.fill(text, width))


def wrapped(name: str, width: int = _WIDEST_NAME) -> str:
    return textwrap.fill(name, width, break_on_hyphens=False, break_long_words=False)


def _print_conditions(finding: "Finding") -> None:
    """Headers and deviations take further lines, so that the table fits 80 columns."""
    conditions = finding.conditions
    is_uneven = len({condition.runs for condition in conditions}) > 1
    marks = [set(condition.marks) for condition in conditions]
    shared = set.intersection(*marks) if marks[1:] else set()  # The cautions above give these.
    rows = []
    for condition in conditions:
        own_marks = (f"[{mark}]" for mark in condition.marks if mark not in shared)
        name = [wrapped(condition.name), *own_marks]
        spreads = map(condition.scores.get, finding.columns)
        scores = [spread.shown.replace(" ", "\n") if spread else "" for spread in spreads]
        rows.append(["\n".join(name), *([condition.runs] if is_uneven else []), *scores])
    heads = [head.replace(" ", "\n") for head in finding.columns.values()]
    print_table(("", *(["runs"] if is_uneven else []), *heads), rows)


def _print_answers(answers: "Answers") -> None:
    rows = [("input", answers.input)]
    if answers.linear:
        rows += [("hierarchical rule", answers.hierarchical), ("linear rule", answers.linear)]
    else:
        rows.append(("target", answers.hierarchical))
    rows += [
        (wrapped(answer.name), f"{answer.output}  [{answer.verdict}]") for answer in answers.outputs
    ]
    print_table(("", f"one {answers.split} sentence, and each model's answer"), rows)
