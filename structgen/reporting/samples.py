"""A task's stored outputs: typical ones to show, and shares by construction."""

import collections
import functools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from structgen import files, tasks
from structgen.errors import InputError
from structgen.eval.stored.runs import Run
from structgen.reporting import behaviour
from structgen.reporting.averaging import over_seeds
from structgen.reporting.cells import Cell, Measure
from structgen.reporting.document import Block, Entry, Row, Table, counted, table
from structgen.reporting.groups import Group, factors
from structgen.reporting.statements import Answer, Answers
from structgen.reporting.statistics import Estimate
from structgen.tasks import Example, OutputClass

CANDIDATES = 200  # The first sentences of a split, from which the shown ones are chosen.

_LONGEST_OUTPUT = 120
_RULES = (OutputClass.HIERARCHICAL, OutputClass.LINEAR)

_Estimates = dict[Cell, dict[str, Estimate]]


class _Output(NamedTuple):
    example: Example
    text: str
    verdict: tasks.Verdict

    @property
    def name(self) -> str:
        """Its class. Only an output that is a rule's from end to end is named after the rule."""
        if self.verdict.whole is None:
            return "right" if self.verdict.is_correct else "wrong"
        return (
            "neither rule" if self.verdict.whole is OutputClass.OTHER else str(self.verdict.whole)
        )

    @property
    def kind(self) -> tuple[str, str | None]:
        return self.name, self.verdict.opening

    @property
    def relative_length(self) -> float:
        return len(self.text.split()) / len(self.example.target.split())

    @property
    def shown(self) -> str:
        if len(self.text) > _LONGEST_OUTPUT:
            return f"{self.text[:_LONGEST_OUTPUT]}\u2026"
        return self.text or "(empty)"


class _Usual:
    """The commonest kind among some outputs, and the length that those of that kind have."""

    def __init__(self, outputs: Sequence[_Output]) -> None:
        self.kind = collections.Counter(output.kind for output in outputs).most_common(1)[0][0]
        self._length = statistics.median(o.relative_length for o in outputs if o.kind == self.kind)

    def distance(self, output: _Output) -> tuple[bool, float]:
        """Lengths within a tenth of the target's are as good as equal."""
        return output.kind != self.kind, round(abs(output.relative_length - self._length), 1)


class _Split:
    """A group's split, as a cell was scored on it."""

    def __init__(self, group: Group, cell: Cell) -> None:
        assert group.task
        name, self._group = group.measure.split, group
        self.examples = tasks.read_examples(cell.runs[0].folder / "predictions" / f"{name}.jsonl")
        self.scorer = tasks.Scorer(group.task, self.examples[:CANDIDATES], split=name)

    @functools.cached_property
    def constructions(self) -> dict[str, np.ndarray]:
        return _constructions(self._group, self.examples)


def answers(group: Group, names: Mapping[Cell, str]) -> Answers | None:
    """Each cell's output for the one gen sentence on which the cells are most typical."""
    task, cells = group.task, list(names)
    if not task or any(cell.kind != "finetune" for cell in cells):
        return None
    try:
        written = [_candidates(group, cell, _Split(group, cell)) for cell in cells]
    except InputError:  # `tables` says why.
        return None
    by_example = [{output.example: output for output in outputs} for outputs in written]
    # Cells may have been scored on different sentences.
    shared = [e for e in by_example[0] if all(e in outputs for outputs in by_example)]
    if not shared:
        return None
    usual = list(map(_Usual, written))

    def oddness(example: Example) -> tuple[float, ...]:
        pairs = zip(usual, by_example, strict=True)
        kinds, lengths = zip(*(u.distance(outputs[example]) for u, outputs in pairs), strict=True)
        words = example.source.split()  # One that comes twice hides which of the two has moved.
        return sum(kinds), len(words) - len(set(words)), sum(lengths), len(example.source)

    example = min(shared, key=oddness)
    return Answers(
        split=group.measure.split,
        input=example.source,
        hierarchical=example.target,
        linear=task.linear_output(example),
        outputs=[
            _answer(name, outputs[example])
            for name, outputs in zip(names.values(), by_example, strict=True)
        ],
    )


def tables(group: Group) -> Iterator[Block]:
    """Shares by construction, and a typical error of each class."""
    cells, names = group.cells, factors(group.cells)
    errors, problems, sliced = list[Row](), list[InputError](), _Estimates()
    read: dict[str, _Split] = {}  # By fingerprint: most runs share theirs.
    for cell in (c for c in cells if c.kind == "finetune" and group.sequence in c.estimates):
        try:
            if (fingerprint := cell.record.data[group.measure.split]["fingerprint"]) not in read:
                read[fingerprint] = _Split(group, cell)
            split = read[fingerprint]
            shares = _by_construction(group, cell, split.examples, split.constructions)
            errors += [{**cell.columns(names), **row} for row in _errors(group, cell, split)]
            sliced[cell] = shares
        except InputError as error:
            problems.append(error)
    if problems:
        yield f"{group.heading}: not shown for {counted(len(problems), 'cell')}. {problems[0]}"
    if any(sliced.values()):
        yield _by_condition(group, sliced)
    yield table("errors", errors, group=group, count=CANDIDATES)


def _by_condition(group: Group, estimates: _Estimates) -> Table:
    names = factors(group.cells)
    rows = [
        cell.columns(names)
        | {"sequence accuracy, on all": cell.entry(group.sequence)}
        | {name: Entry(share, group.entry(cell).marks) for name, share in shares.items()}
        for cell, shares in estimates.items()
        if shares
    ]
    how = group.wording.get("constructions", "by construction")
    return table("constructions", rows, group=group, how=how)


def _answer(name: str, output: _Output) -> Answer:
    whole, fronted, deleted = output.verdict.whole, output.verdict.fronted, output.verdict.deleted
    return Answer(
        name=name,
        output=output.shown,
        rule=whole and (str(whole) if whole in _RULES else "other"),
        verdict=output.name,
        fronted=fronted and str(fronted),
        deleted=deleted and str(deleted),
    )


def _lines(run: Run, name: str, count: int) -> list[bytes]:
    """Read in one piece, as a full grid has millions."""
    path = run.folder / "predictions" / name
    with files.open_bytes(path) as stream:
        lines = stream.read().splitlines()
    if len(lines) != count:
        raise InputError(f"{path}: has {len(lines):,} lines for {count:,} sentences.")
    return lines


def _candidates(group: Group, cell: Cell, split: _Split) -> list[_Output]:
    """Of a typical run, at its last checkpoint. None is of a sentence that a copy would pass."""
    name = f"{group.measure.split}-{cell.steps[-1]}.txt"
    lines = _lines(behaviour.typical_run(group, cell), name, len(split.examples))
    texts = [line.decode(errors="replace") for line in lines[:CANDIDATES]]
    outputs = map(_Output, split.examples, texts, split.scorer.verdicts(texts))
    return [output for output in outputs if output.verdict.counts]


def _errors(group: Group, cell: Cell, split: _Split) -> Iterator[Row]:
    """The commonest class comes first."""
    wrong = [o for o in _candidates(group, cell, split) if not o.verdict.is_correct]
    for name, count in collections.Counter(output.name for output in wrong).most_common():
        alike = [output for output in wrong if output.name == name]
        typical = min(alike, key=_Usual(alike).distance)
        yield {
            "class": name,
            "outputs": count,
            "input": typical.example.source,
            "target": typical.example.target,
            "output": typical.shown,
        }


def _constructions(group: Group, examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """For each feature of a construction, which examples have it and count in the shares."""
    task = group.task
    assert task
    described = (
        None if e.is_seen or task.copy_passes(e) else task.construction(e) for e in examples
    )
    features = [description.split(", ") if description else [] for description in described]
    present = sorted({name for names in features for name in names})
    order = [name for name in (*group.wording.get("features", ()), *present) if name in present]
    return {name: np.array([name in names for names in features]) for name in order}


def _by_construction(
    group: Group, cell: Cell, examples: Sequence[Example], members: dict[str, np.ndarray]
) -> dict[str, Estimate]:
    """The share with the hierarchical rule's word, by feature."""
    split = group.measure.split
    if not (members and group.classes and cell.estimates.keys() >= set(group.classes)):
        return {}
    shares: dict[str, dict[str, float]] = {name: {} for name in members}
    for run in cell.runs:
        classes = [_lines(run, f"{split}-{at}.classes.txt", len(examples)) for at in cell.steps]
        is_hierarchical = np.array(classes, dtype=object) == b"hierarchical"
        for name, mask in members.items():
            shares[name][run.name] = float(is_hierarchical[:, mask].mean())
    return {
        name: over_seeds(cell, Measure(split, name, "share"), by_run)
        for name, by_run in shares.items()
    }
