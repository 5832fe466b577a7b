"""Items as they are meant: cleaned, and written as the model's training text was."""

import collections
import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

from structgen.eval.writing import cleaning, style
from structgen.eval.writing.style_probe import probe_style
from structgen.inference.language_model import LanguageModel
from structgen.interop.habits_read import habits_read
from structgen.tokens.rewriting import Edit
from structgen.tokens.style import Style, of_habits

logger = logging.getLogger(__name__)

_AS_MEANT = "Items are written as the model's training text was, where that is known."
_AS_WRITTEN = "Items are scored as they stand."


def style_of(model: LanguageModel) -> Style:
    """Empty for a model that was trained elsewhere, whose published scores must hold."""
    habits = habits_read(model)
    # A rehearsal has no weights, and scores nothing.
    if habits == {} and model.has_weights:
        return probe_style(model)
    return of_habits(habits or {})


class Writer:
    """Prepares items for one model, and keeps count of what it has changed."""

    def __init__(
        self, model: LanguageModel, as_written: bool = False, trained_style: Style | None = None
    ) -> None:
        self.as_written, self._vocabulary = as_written, model.vocabulary
        if as_written:
            trained_style = {}
        self.style = style_of(model) if trained_style is None else trained_style
        self._taken_off, self._rewritten = _Tally(), _Tally()

    def write(self, parts: Sequence[str], place: str) -> list[str]:
        """One text, cut into parts that spell it when they are joined with nothing between."""
        return self.rewrite(self.clean([parts], place), place)[0]

    def clean(self, texts: Sequence[Sequence[str]], place: str) -> list[list[str]]:
        """The sentences of one item, each in parts, without marks and accidents of typing."""
        edits = cleaning.edits_for(["".join(parts) for parts in texts])
        cleaned = self._taken_off.apply(edits, texts, place)
        return [list(parts) for parts in texts] if self.as_written else cleaned

    def rewrite(self, texts: Sequence[Sequence[str]], place: str) -> list[list[str]]:
        """The sentences of one item, each in parts, in the style of the training text."""
        joined = ["".join(parts) for parts in texts]
        edits = style.edits_for(self.style, self._vocabulary, joined) if self.style else []
        return self._rewritten.apply(edits, texts, place)

    def rule(self) -> dict[str, str | None]:
        """`writing` is the same for every model, and `written` is what it came to for this one."""
        return {
            "writing": _AS_WRITTEN if self.as_written else _AS_MEANT,
            "written": self._rewritten.summary() or None,
        }

    def account(self) -> dict[str, Any]:
        """For results: how many items each change touched, and sentences that say so."""
        return {
            "as_written": self.as_written,
            "taken_off": {} if self.as_written else dict(self._taken_off.counts),
            "rewritten": dict(self._rewritten.counts),
            "notes": self.notes(),
        }

    def notes(self) -> list[str]:
        notes = []
        for name, count in self._taken_off.counts.items():
            where = f"{_items(count)}, first at {self._taken_off.firsts[name]}"
            kept = f"--as-written kept {name} in {where}."
            notes.append(kept if self.as_written else f"Took {name} off {where}.")
        if self._rewritten.counts:
            notes.append(
                f"Wrote {_items(self._rewritten.items)} as the model's training text was:"
                f" {self._rewritten.summary()}. --as-written scores items as they stand."
            )
        return notes

    def log_notes(self) -> None:
        for note in self.notes():
            logger.info(note)


class _Tally:
    def __init__(self) -> None:
        self.counts, self.firsts, self.items = collections.Counter[str](), dict[str, str](), 0

    def apply(
        self, edits: Sequence[Edit], texts: Iterable[Sequence[str]], place: str
    ) -> list[list[str]]:
        edited, used = [list(parts) for parts in texts], dict[str, str]()
        for edit in edits:
            before, edited = edited, [edit.apply(parts) for parts in edited]
            if edited != before:
                used[edit.name] = os.path.basename(place)
        if used:
            self.counts.update(used.keys())
            self.firsts, self.items = used | self.firsts, self.items + 1
        return edited

    def summary(self) -> str:
        return ", ".join(sorted(self.counts))


def _items(count: int) -> str:
    return "1 item" if count == 1 else f"{count:,} items"
