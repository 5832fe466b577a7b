"""What each edited corpus held, from the account that lies beside its text."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import matplotlib.figure
import pydantic
from etils import epath

from structgen.edits import EditAccount, read_account
from structgen.edits.account import Contents
from structgen.errors import InputError
from structgen.reporting import document, plotting
from structgen.reporting.cells import Cell, group_by
from structgen.reporting.document import Block, Entry, Head, Row, Table, listed, table
from structgen.reporting.statistics import Estimate

logger = logging.getLogger(__name__)

_OF_A_CORPUS = ("pretraining", "words")
_NEAR_MATCH = 0.05  # The share of sentences of a wrong length from which a finding says so.
_LONGEST_DRAWN = 50
_AMOUNTS = ("given", "dropped", "added", "changed")
_ABOVE_CORPORA = re.compile(r"(?<=[ =])/\S*/(?=corpus/)")
_RECORDED = pydantic.TypeAdapter(list[EditAccount])


class Held(NamedTuple):
    name: str
    edits: Sequence[EditAccount] = ()
    contents: Contents | None = None


def held_by(cells: Sequence[Cell]) -> list[Held]:
    """Each corpus that a finished run was trained on, once."""
    users = [(cell, cell.condition) for cell in cells if cell.runs and cell.condition]
    varying = [n for n in _OF_A_CORPUS if len({cell.label(n) for cell, _ in users}) > 1]
    held: dict[str, Held] = {}
    for cell, condition in users:
        name, run = cell.name([*varying, *condition.labels]), cell.runs[0]
        if run.edits:
            held[name] = Held(name, _RECORDED.validate_python(run.edits))
        for path in condition.corpora:
            if run.home and path not in held:
                held[path] = _read(
                    f"{name} ({path})" if condition.corpora[1:] else name, run.home / path
                )
    return list(held.values())


def _read(name: str, text: epath.Path) -> Held:
    try:
        account = read_account(text)
    except InputError as error:
        logger.warning(f"{error} The report does not say what that corpus held.")
        return Held(name)
    return (
        Held(name, list(map(_shortened, account.edits)), account.holds) if account else Held(name)
    )


def _shortened(edit: EditAccount) -> EditAccount:
    """A corpus of the experiment goes by its path in that folder. A pattern stays as it is."""
    text = edit.edit if edit.is_filter else _ABOVE_CORPORA.sub("", edit.edit)
    return dataclasses.replace(edit, edit=text)


def cautions(held: Sequence[Held]) -> list[str]:
    """Where an edit fell short of what its name says."""
    matches = (edit.lengths for _, edit in _edits(held) if edit.lengths)
    return list(
        dict.fromkeys(
            f"Sentence lengths are only partly matched. Their mean is {match.mean:.1f} words where"
            f" {match.wanted_mean:.1f} was wanted, and {match.share_off:.0%} of the sentences would"
            " need another length."
            for match in matches
            if match.share_off >= _NEAR_MATCH
        )
    )


def blocks(held: Sequence[Held]) -> Iterator[Block]:
    known = {each.name: each.contents for each in held if each.contents}
    yield table("contents", itertools.starmap(_contents, known.items()))
    if lacking := [each.name for each in held if not (each.contents or each.edits)]:
        yield f"The experiment's folder has no account of the corpus of {listed(lacking)}."
    yield _changes(_edits(held))
    notes = (f"{edit.edit}: {note}" for _, edit in _edits(held) for note in edit.notes)
    yield from dict.fromkeys(notes)
    if any(edit.lengths for _, edit in _edits(held)):
        yield document.figure("lengths", lambda: _draw_lengths(known))
    examples = dict.fromkeys(
        (edit.edit, example.kind, example.before, example.after)
        for _, edit in _edits(held)
        for example in edit.examples
    )
    heads = ("edit", "what", "before", "after")
    yield table("examples", (dict(zip(heads, example, strict=True)) for example in examples))


def _edits(held: Sequence[Held]) -> list[tuple[str, EditAccount]]:
    return [(each.name, edit) for each in held for edit in each.edits]


def _contents(name: str, holds: Contents) -> Row:
    return {
        "corpus": name,
        "sentences": holds.sentences,
        "words": holds.words,
        "words without punctuation": holds.words_without_punctuation,
        "word types": holds.types,
        "mean length": Entry(Estimate(holds.mean_length), style=".1f"),
    }


def _changes(edits: Sequence[tuple[str, EditAccount]]) -> Table:
    """A column that would hold only zeros is left out."""
    amounts = [
        {
            "given": edit.before,
            "dropped": edit.dropped,
            "added": edit.added,
            "changed": edit.changed,
        }
        for _, edit in edits
    ]
    heads = {
        f"{what} {unit}": Head(unit, what)
        for what, unit in itertools.product(_AMOUNTS, ("sentences", "words"))
        if any(getattr(each[what], unit) for each in amounts)
    }
    rows: list[Row] = [
        {"corpus": name, "edit": edit.edit}
        | {column: getattr(amount[head.over], head.name) for column, head in heads.items()}
        | {"not parsed": edit.unparsed or None}
        for (name, edit), amount in zip(edits, amounts, strict=True)
    ]
    return dataclasses.replace(table("edits", rows), heads=heads)


def _draw_lengths(corpora: dict[str, Contents]) -> matplotlib.figure.Figure:
    """Corpora with the same lengths share a line, or one would hide the other."""
    figure, (axes,) = plotting.panels(1, 1, 2.2)
    alike = group_by(corpora, lambda name: tuple(sorted(corpora[name].lengths.items())))
    lengths = range(1, _LONGEST_DRAWN + 1)
    for index, (counts, names) in enumerate(alike.items()):
        by_length, total = dict(counts), sum(count for _, count in counts) or 1
        shares = [by_length.get(length, 0) / total for length in lengths]
        colour = plotting.look(index)["color"]
        axes.plot(lengths, shares, color=colour, label=f" {' = '.join(names)}")
    axes.set(xlabel="words in a sentence", ylabel="share of sentences", ylim=0)
    axes.yaxis.set_major_formatter("{x:.1%}")
    axes.grid(axis="y")
    return figure
