"""Applying edits in order to a stream of sentences.

A treebank's trees travel with their sentences. The parser's are looked up for each edit that needs
them, for the text as it then stands.
"""

import contextlib
import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from structgen.corpora.sources import Listing
from structgen.edits.account import EditAccount
from structgen.edits.edit import Change, Context, Edit
from structgen.edits.tally import Tally, amount_of
from structgen.errors import InputError
from structgen.trees import DEFAULT_PARSER, Batch, with_trees
from structgen.trees.spool import Spool, open_spool

SHELF = "edits"

# Takes an edit and the sentences that it has brought in.
Injection = Callable[[Edit, Sequence[str]], None]


@dataclasses.dataclass(frozen=True)
class Editing:
    """Some edits in order, with all else that decides their result."""

    edits: tuple[Edit, ...]
    seed: int = 0
    parser: str = DEFAULT_PARSER
    held_out_share: float = 0.0  # Of the result's first lines, among which `add` puts nothing.

    def context(self, position: int) -> Context:
        """An edit's random numbers stay the same when edits of other kinds come or go."""
        verb, earlier = self.edits[position].verb, self.edits[:position]
        repeats = sum(edit.verb == verb for edit in earlier)
        reordering = next((edit.text for edit in earlier if edit.reorders), None)
        return Context(
            f"{self.seed} {verb} {repeats}", self.parser, reordering, self.held_out_share
        )

    def apply(
        self,
        batches: Iterable[Batch],
        accounts: list[EditAccount],
        listing: Listing | None = None,
        on_injection: Injection | None = None,
    ) -> Iterator[Batch]:
        """The edited sentences. Once they have all been read, `accounts` has those of the edits."""
        for position, edit in enumerate(self.edits):
            context = self.context(position)
            keeps_trees = any(later.may_read_trees for later in self.edits[position + 1 :])
            step = _Step(edit, context, Tally(edit, context, listing), keeps_trees, on_injection)
            batches = step.run(batches, accounts)
        return iter(batches)


class _Input(NamedTuple):
    batch: Batch
    is_of_treebank: bool


@dataclasses.dataclass(frozen=True)
class _Step:
    edit: Edit
    context: Context
    tally: Tally
    keeps_trees: bool
    on_injection: Injection | None

    def run(self, batches: Iterable[Batch], accounts: list[EditAccount]) -> Iterator[Batch]:
        inputs = self._inputs(batches)
        # What the edit reads ahead waits on disk, so no earlier edit has to run twice.
        with open_spool(SHELF) as spool, open_spool(SHELF) as self.context.spool:
            with _named(self.edit):
                editor = self.edit.editor(_spooling(inputs, spool), self.context)
            for batch, is_of_treebank in itertools.chain(spool.take_all(), inputs):
                with _named(self.edit):
                    change = editor(batch)
                self.tally.count(batch, change)
                if self.on_injection:
                    self.on_injection(self.edit, change.injected)
                for part in _changed(batch, change, self.keeps_trees and is_of_treebank):
                    self.tally.after += amount_of(part)
                    yield part
        if not self.tally.after.sentences:
            raise InputError(
                f"{self.edit}: leaves none of the {self.tally.before.sentences:,} sentences. Change"
                " it, or leave it out."
            )
        accounts.append(self.tally.account())

    def _inputs(self, batches: Iterable[Batch]) -> Iterator[_Input]:
        had_trees = deque[bool]()

        def noted() -> Iterator[Batch]:
            for batch in filter(len, batches):
                had_trees.append(batch.trees is not None)
                yield batch

        needs_trees = self.edit.needs_trees
        parsed = with_trees(noted(), self.context.parser) if needs_trees else noted()
        try:
            for batch in self.edit.checked(parsed):
                self.context.unparsed += batch.unparsed if needs_trees else 0
                yield _Input(batch, had_trees.popleft())
        except InputError as error:
            error.add_note(_UPSTREAM)
            raise


_UPSTREAM = "It arose before the edit was applied."


@contextlib.contextmanager
def _named(edit: Edit) -> Iterator[None]:
    """Says which edit an error is of, unless it comes from reading that edit's input."""
    try:
        yield
    except InputError as error:
        if _UPSTREAM in getattr(error, "__notes__", ()):
            raise
        raise InputError(f"{edit}: {error}") from error.__cause__


def _spooling(inputs: Iterator[_Input], spool: Spool) -> Iterator[Batch]:
    for each in inputs:
        yield each.batch
        spool.put(each)


def _changed(batch: Batch, change: Change, keeps_trees: bool) -> Iterator[Batch]:
    """The batch as changed, in parts where only some of its sentences still have their trees."""
    if opening := change.inserted.get(-1):
        yield Batch.of(opening)
    texts, is_new = list(batch.texts), np.zeros(len(batch), bool)
    for index, text in change.rewritten.items():
        texts[index] = text
    trees = batch.trees if keeps_trees else None
    if trees and change.trees:
        trees = change.trees()
    else:
        is_new[list(change.rewritten)] = True
    spaces = ["\n"] * len(batch) if change.splits_lines else batch.spaces
    keep = np.ones(len(batch), bool) if change.keep is None else change.keep
    if change.inserted:
        groups = [(text, *change.inserted.get(index, ())) for index, text in enumerate(texts)]
        origins = np.repeat(np.arange(len(batch)), list(map(len, groups)))
        texts = list(itertools.chain.from_iterable(groups))
        spaces = list(map(spaces.__getitem__, origins.tolist()))
        trees, keep = trees and trees.take(origins), keep[origins]
        is_new = is_new[origins] | (np.diff(origins, prepend=-1) == 0)
    if keep.any():
        changed = Batch(texts, spaces, trees)
        yield from _in_runs(changed if keep.all() else changed.select(keep), is_new[keep])


def _in_runs(batch: Batch, is_new: np.ndarray) -> Iterator[Batch]:
    """A treebank's labels need not be the parser's, so the two never share a batch."""
    if batch.trees is None or not is_new.any():
        yield batch
        return
    for start, end in itertools.pairwise([0, *np.flatnonzero(np.diff(is_new)) + 1, len(batch)]):
        trees = None if is_new[start] else batch.trees.take(np.arange(start, end))
        yield Batch(batch.texts[start:end], batch.spaces[start:end], trees)
