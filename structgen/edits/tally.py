"""Counting what an edit does as it does it."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable

import numpy as np

from structgen.corpora.sources import Listing
from structgen.edits.account import Amount, EditAccount, Example
from structgen.edits.edit import Change, Context, Edit
from structgen.trees import Batch

EXAMPLES = 3  # Of each kind.
_NEARLY_ALL = 0.95


class Tally:
    """`listing` is told of every sentence that is dropped."""

    def __init__(self, edit: Edit, context: Context, listing: Listing | None) -> None:
        self._edit, self._context, self._listing = edit, context, listing
        self.before = self.dropped = self.added = self.changed = self.after = Amount()
        self._examples: list[Example] = []
        self._shown = Counter[str]()

    def count(self, batch: Batch, change: Change) -> None:
        if change.keep is not None:
            self._count_dropped(batch, np.flatnonzero(~change.keep))
        self._count_rewritten(batch, change)
        inserted = [(index, text) for index, texts in change.inserted.items() for text in texts]
        self.added += Amount(len(inserted), sum(len(text.split()) for _, text in inserted))
        self._show(Example("added", self._number(index), None, text) for index, text in inserted)
        self.before += amount_of(batch)

    def _count_dropped(self, batch: Batch, dropped: np.ndarray) -> None:
        self.dropped += Amount(len(dropped), int(batch.words[dropped].sum()))
        indices = dropped.tolist()
        self._show(Example("dropped", self._number(i), batch.texts[i], None) for i in indices)
        if self._listing:
            reason = drop_reason(self._edit.text)
            for index in indices:
                self._listing(place_of(self._number(index)), reason, batch.texts[index])

    def _count_rewritten(self, batch: Batch, change: Change) -> None:
        lost = gained = replaced = 0
        for index, text in change.rewritten.items():
            old, new = batch.texts[index].split(), text.split()
            replaced += sum(map(operator.ne, old, new))
            if (growth := len(new) - len(old)) > 0:
                gained += growth
            else:
                lost -= growth
        self.dropped += Amount(0, lost)
        self.added += Amount(0, gained)
        self.changed += Amount(len(change.rewritten), replaced)
        self._show(
            Example("changed", self._number(index), batch.texts[index], text)
            for index, text in change.rewritten.items()
        )

    def _number(self, index: int) -> int:
        return self.before.sentences + index + 1

    def _show(self, examples: Iterable[Example]) -> None:
        for example in itertools.islice(examples, EXAMPLES):
            self._shown[example.kind] += 1
            if self._shown[example.kind] <= EXAMPLES:
                self._examples.append(example)

    def account(self) -> EditAccount:
        edit, context = self._edit, self._context
        return EditAccount(
            edit=edit.text,
            is_filter=edit.is_filter,
            targets=edit.targets,
            before=self.before,
            dropped=self.dropped,
            added=self.added,
            changed=self.changed,
            after=self.after,
            matched=context.matched,
            unparsed=context.unparsed,
            lengths=context.lengths,
            examples=tuple(sorted(self._examples, key=lambda each: (each.kind, each.sentence))),
            notes=(*context.notes, *self._notes()),
        )

    def _notes(self) -> Iterable[str]:
        matched, look = self._context.matched, "To look at its matches, use `structgen count`."
        if matched == 0:
            yield f"the pattern matches no sentence. {look}"
        elif matched and matched > _NEARLY_ALL * self.before.sentences:
            yield f"the pattern matches {matched:,} of {self.before.sentences:,} sentences. {look}"
        if unparsed := self._context.unparsed:
            yield f"the parser could not take {unparsed:,} of the sentences, which have no tree."


def amount_of(batch: Batch) -> Amount:
    return Amount(len(batch), int(batch.words.sum()))


def drop_reason(edit: str) -> str:
    return f"edit: {edit}"


def place_of(sentence: int) -> str:
    return f"sentence {sentence} before the edit"
