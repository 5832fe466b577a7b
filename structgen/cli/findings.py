"""A report's findings, as the terminal shows them."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence

from structgen.cli.output import Results, print_table

_WIDEST = 96
_HOW_TO_READ = """\
test: new sentences like those in training, on which the two rules agree.
gen: sentences on which they disagree. sequence: the whole output is right.
linear sequence: the whole output is the linear rule's.
The other columns go by the one word at which the two rules part."""


def print_findings(findings: Sequence[Results]) -> None:
    """The first of each experiment also gets its models' answers, as on the page."""
    experiments = list(dict.fromkeys(finding["experiment"] for finding in findings))
    answered = set()
    for finding in findings:
        experiment = finding["experiment"]
        print()
        _say(f"{experiment}: {finding['subject']}" if len(experiments) > 1 else finding["subject"])
        for caution in finding["cautions"]:
            _say(f"Caution: {caution}")
        _say(finding["sentence"])
        print()
        _print_conditions(finding["conditions"])
        print()
        for paragraph in finding["details"].splitlines():
            _say(paragraph)
        _say(finding["basis"])
        if finding["answers"] and experiment not in answered:
            print(_HOW_TO_READ if finding["answers"]["linear"] else "", end="\n\n")
            _print_answers(finding["answers"])
        answered.add(experiment)


def _print_conditions(conditions: Sequence[Results]) -> None:
    """Headers and deviations take further lines, so that the table fits 80 columns."""
    titles = dict.fromkeys(title for condition in conditions for title in condition["scores"])
    shown = [title for title in titles if not _says_nothing_new(title, titles, conditions)]
    is_uneven = len({condition["runs"] for condition in conditions}) > 1
    marks = [set(condition["marks"]) for condition in conditions]
    shared = set.intersection(*marks) if marks[1:] else set()  # The cautions above give these.
    rows = [
        [
            "\n".join(
                [condition["name"], *(f"[{m}]" for m in condition["marks"] if m not in shared)]
            ),
            *([condition["runs"]] if is_uneven else []),
            *(condition["scores"].get(t, {}).get("shown", "").replace(" ", "\n") for t in shown),
        ]
        for condition in conditions
    ]
    headers = [(t.removesuffix(" accuracy") or t).replace(" ", "\n") for t in shown]
    print_table(("", *(["runs"] if is_uneven else []), *headers), rows)


def _says_nothing_new(title: str, titles: Iterable[str], conditions: Sequence[Results]) -> bool:
    """The other share is the rest, and the hierarchical one is mostly the task's own metric."""

    def column(name: str) -> list[object]:
        return [condition["scores"].get(name) for condition in conditions]

    on_one_word = (t for t in titles if t.endswith(" accuracy") and "sequence" not in t)
    is_repeat = title.endswith(" hierarchical") and column(title) in map(column, on_one_word)
    return is_repeat or title.endswith(" other")


def _print_answers(answers: Results) -> None:
    lines = {"input": answers["input"]}
    if answers["linear"]:
        lines |= {"hierarchical rule": answers["hierarchical"], "linear rule": answers["linear"]}
    else:
        lines["target"] = answers["hierarchical"]
    rows = [(own["name"], f"{own['output']}  [{own['verdict']}]") for own in answers["outputs"]]
    heading = f"one {answers['split']} sentence, and each model's answer"
    print_table(("", heading), [*lines.items(), *rows])


def _say(text: str) -> None:
    print(textwrap.fill(text, min(shutil.get_terminal_size().columns, _WIDEST)))
