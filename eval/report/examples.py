"""What needs the gen sentences themselves: accuracy by construction, and sample errors."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from structgen import files
from structgen.errors import InputError
from structgen.eval.report import naming
from structgen.eval.report.cells import Cell
from structgen.eval.report.document import Block, Entry, Row, Table
from structgen.eval.report.runs import Run
from structgen.eval.report.task_groups import Group
from structgen.eval.transformations import classify, normalize
from structgen.transformations import Example, Sentence, read_examples
from structgen.transformations.grammar import AUXILIARIES
from structgen.transformations.parsing import parse_withheld

ERRORS_PER_CELL = 2
_OPEN_ROWS = 12
_CONSTRUCTIONS = {
    "question": (
        "intransitive RC",
        "subject-gap RC",
        "object-gap RC",
        "affirmative main auxiliary",
        "negative main auxiliary",
    ),
    "passivization": ("bare object", "object with PP"),
}
_EXPLANATIONS = {
    "question": "by the subject's relative clause (RC), and by the main auxiliary's polarity. A"
    " model that always picks one polarity scores 1 on that polarity and 0 on the other",
    "passivization": "by whether the object has a prepositional phrase (PP), as every subject does",
}


class _Split(NamedTuple):
    examples: Sequence[Example]
    members: dict[str, np.ndarray]  # For each construction, which examples have it.


def constructions(sentence: Sentence) -> list[str]:
    if sentence.auxiliary is None:
        return ["object with PP" if len(sentence.object) > 2 else "bare object"]
    verbs_first, transitive = sentence.subject[3] in AUXILIARIES, len(sentence.subject) > 5
    clause = "object-gap" if not verbs_first else "subject-gap" if transitive else "intransitive"
    polarity = "negative" if sentence.auxiliary.endswith("n't") else "affirmative"
    return [f"{clause} RC", f"{polarity} main auxiliary"]


class Examiner:
    def __init__(self) -> None:
        self._splits: dict[str, _Split] = {}  # By fingerprint: most runs share theirs.

    def blocks(self, group: Group) -> Iterator[Block]:
        shares, errors, problems = list[Row](), list[Row](), dict[str, int]()
        for cell in (cell for cell in group.cells if cell.runs and cell.kind == "finetune"):
            head = naming.key_columns(cell, group.names)
            try:
                split = self._split(group.task, cell)
                found = _by_construction(cell, split) if "gen_linear" in cell.metrics else {}
                errors += [{**head, **row} for row in _errors(group.task, cell.runs[0], split)]
                shares += [{**head, **found}] if found else []
            except InputError as error:
                problems[str(error)] = problems.get(str(error), 0) + 1
        if problems:
            count = naming.counted(sum(problems.values()), "cell")
            yield f"{group.title}: not shown for {count}. {next(iter(problems))}"
        caption = f"The share of gen outputs that are hierarchical, {_EXPLANATIONS[group.task]}."
        title = f"{group.title}, by construction"
        yield Table(
            f"{group.slug}-constructions", title, f"{caption} {naming.basis(group.cells)}", shares
        )
        caption = (
            f"The first {ERRORS_PER_CELL} wrong outputs on gen, in file order, of each cell's first"
            " run at its last checkpoint."
        )
        title = f"{group.title}, sample errors"
        yield Table(f"{group.slug}-errors", title, caption, errors, folded=len(errors) > _OPEN_ROWS)

    def _split(self, task: str, cell: Cell) -> _Split:
        run = cell.runs[0]
        fingerprint = run.record["data"]["gen"]["fingerprint"]
        if fingerprint not in self._splits:
            self._splits[fingerprint] = _read_gen(task, run)
        return self._splits[fingerprint]


def _read_gen(task: str, run: Run) -> _Split:
    examples = read_examples(run.folder / "predictions" / "gen.jsonl", task)
    sentences = (parse_withheld(task, example) for example in examples)
    kinds = [constructions(sentence) if sentence else [] for sentence in sentences]
    members = {name: np.array([name in own for own in kinds]) for name in _CONSTRUCTIONS[task]}
    return _Split(examples, {name: mask for name, mask in members.items() if mask.any()})


def _lines(run: Run, name: str, count: int) -> list[bytes]:
    """Read in one piece, as a full grid has millions."""
    path = run.folder / "predictions" / name
    with files.open_bytes(path) as stream:
        lines = stream.read().splitlines()
    if len(lines) != count:
        raise InputError(f"{path}: has {len(lines):,} lines for {count:,} sentences.")
    return lines


def _by_construction(cell: Cell, split: _Split) -> dict[str, Entry]:
    per_run = [_hierarchical(run, len(split.examples)) for run in cell.runs]
    return {
        name: Entry(cell.summarize([float(got[mask].mean()) for got in per_run]), cell.marks)
        for name, mask in split.members.items()
    }


def _hierarchical(run: Run, count: int) -> np.ndarray:
    """For each sentence, the share of the averaged checkpoints that followed the right rule."""
    classes = (_lines(run, f"gen-{step}.classes.txt", count) for step in run.steps)
    return np.mean([np.array(lines, dtype=object) == b"hierarchical" for lines in classes], axis=0)


def _errors(task: str, run: Run, split: _Split) -> Iterator[Row]:
    lines = _lines(run, f"gen-{run.steps[-1]}.txt", len(split.examples))
    pairs = zip(split.examples, (line.decode(errors="replace") for line in lines), strict=True)
    wrong = (pair for pair in pairs if normalize(pair[1]) != normalize(pair[0].target))
    for example, output in itertools.islice(wrong, ERRORS_PER_CELL):
        yield {
            "input": example.source,
            "target": example.target,
            "output": _shortened(output) or "(empty)",
            "rule": classify(task, example, output),
        }


def _shortened(text: str, limit: int = 120) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\u2026"
