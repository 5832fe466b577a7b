"""What each edited corpus held, from the account that lies beside its text."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import matplotlib.figure

from structgen.edits import Account, EditAccount, read_account
from structgen.errors import InputError
from structgen.reporting import document, plotting
from structgen.reporting.cells import Cell, group_by
from structgen.reporting.document import Block, Entry, Row, listed, table
from structgen.reporting.statistics import Estimate

logger = logging.getLogger(__name__)

_OF_A_CORPUS = ("pretraining", "words")
_NEAR_MATCH = 0.05  # The share of sentences of a wrong length from which a finding says so.
_LONGEST_DRAWN = 50


class Held(NamedTuple):
    name: str
    account: Account | None  # None if it is gone or damaged.


def held_by(cells: Sequence[Cell]) -> list[Held]:
    """Each corpus that a finished run was trained on, once."""
    users: dict[str, Cell] = {}
    for cell in (cell for cell in cells if cell.runs and cell.condition):
        users |= {path: cell for path in _corpora(cell) if path not in users}
    varying = [n for n in _OF_A_CORPUS if len({cell.label(n) for cell in users.values()}) > 1]
    held = []
    for path, cell in users.items():
        assert cell.condition
        name = cell.name([*varying, *cell.condition.labels])
        held.append(Held(f"{name} ({path})" if _corpora(cell)[1:] else name, _read(cell, path)))
    return held


def _corpora(cell: Cell) -> tuple[str, ...]:
    return cell.condition.corpora if cell.condition else ()


def _read(cell: Cell, path: str) -> Account | None:
    assert cell.runs[0].home
    try:
        return read_account(cell.runs[0].home / path)
    except InputError as error:
        logger.warning(f"{error} The report does not say what that corpus held.")
        return None


def cautions(held: Sequence[Held]) -> list[str]:
    """Where an edit fell short of what its name says."""
    matches = (edit.lengths for _, edit in _edits(held) if edit.lengths)
    return list(
        dict.fromkeys(
            f"The sentence lengths were not fully matched: their mean is {match.mean:.1f} words"
            f" where {match.wanted_mean:.1f} was wanted, and {match.share_off:.0%} of the sentences"
            " would need another length."
            for match in matches
            if match.share_off >= _NEAR_MATCH
        )
    )


def blocks(held: Sequence[Held]) -> Iterator[Block]:
    known = {name: account for name, account in held if account}
    yield table("contents", (_contents(name, account) for name, account in known.items()))
    if lacking := [name for name, account in held if not account]:
        yield f"The experiment's folder has no account of the corpus of {listed(lacking)}."
    yield table("edits", ({"corpus": name, **_changes(edit)} for name, edit in _edits(held)))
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
    return [(name, edit) for name, account in held if account for edit in account.edits]


def _contents(name: str, account: Account) -> Row:
    holds = account.holds
    return {
        "corpus": name,
        "sentences": holds.sentences,
        "words": holds.words,
        "without punctuation": holds.words_without_punctuation,
        "word types": holds.types,
        "mean length": Entry(Estimate(holds.mean_length), style=".1f"),
    }


def _changes(edit: EditAccount) -> Row:
    amounts = {"given": edit.before, "dropped": edit.dropped, "added": edit.added}
    amounts |= {"changed": edit.changed}
    counts = {
        f"{what} {unit}": getattr(amount, unit)
        for what, amount in amounts.items()
        for unit in ("sentences", "words")
        if amount.sentences or amount.words
    }
    return {"edit": edit.edit, "not parsed": edit.unparsed or None, **counts}


def _draw_lengths(accounts: dict[str, Account]) -> matplotlib.figure.Figure:
    """Corpora with the same lengths share a line, or one would hide the other."""
    figure, (axes,) = plotting.panels(1, 1, 2.2)
    alike = group_by(accounts, lambda name: tuple(sorted(accounts[name].holds.lengths.items())))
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
