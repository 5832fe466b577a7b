"""Surprisals as a table, beside the user's own columns."""

import csv
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from structgen.eval.stimuli.texts import Stimuli, StimulusRow
from structgen.tables.formulas import guarded

Cell = str | int | float | None
ScoredText = Mapping[str, Any]  # An entry of the results' "sentences".

_OUR_PREFIX = "structgen_"


class Results(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]

    def records(self) -> list[dict[str, Cell]]:
        """A name that the user's header repeats gets a number, as it does in pandas."""
        counts = (self.header[:at].count(name) for at, name in enumerate(self.header))
        keys = [f"{name}.{n}" if n else name for name, n in zip(self.header, counts, strict=True)]
        return [dict(zip(keys, row, strict=True)) for row in self.rows]

    def as_csv(self, separator: str = ",") -> bytes:
        # The writer quotes both halves of its own line ending, so that is changed only afterwards.
        lines: list[str] = []
        writer = csv.writer(types.SimpleNamespace(write=lines.append), delimiter=separator)
        writer.writerow(map(guarded, self.header))
        writer.writerows(map(guarded, row) for row in self.rows)
        return "".join(line.removesuffix("\r\n") + "\n" for line in lines).encode()


def tabulate(stimuli: Stimuli, by_step: Mapping[int | None, Sequence[ScoredText]]) -> Results:
    """A row for each part. `by_step` has the key None where no checkpoints were asked for."""
    entries = stimuli.entries or [
        StimulusRow((), index, range(len(text.parts))) for index, text in enumerate(stimuli.texts)
    ]
    if not stimuli.entries:
        about = ["sentence", "position", "word"]
    elif not stimuli.has_word_rows:
        about = ["row", "position", "word"]
    else:
        about = ["row", "part"] if any(len(entry.parts) > 1 for entry in entries) else ["row"]
    ours = [*about, "bits", "word_bits", "flag"]
    steps = [] if None in by_step else ["step"]
    rows = [
        [*([step] if steps else []), *cells, *(values[name] for name in ours)]
        for step, sentences in by_step.items()
        for cells, values in _parts(entries, sentences)
    ]
    theirs = stimuli.header
    return Results([*_unlike(steps, theirs), *theirs, *_unlike(ours, theirs)], rows)


def _parts(
    entries: Iterable[StimulusRow], sentences: Sequence[ScoredText]
) -> Iterator[tuple[Sequence[str], dict[str, Cell]]]:
    for number, entry in enumerate(entries, 1):
        scored = sentences[entry.text]
        for at in entry.parts:
            word = scored["words"][at]
            place = {"sentence": number, "row": number, "position": at + 1}
            scores = {"bits": scored["bits"][at], "word_bits": scored["word_bits"][at]}
            values = {**place, "word": word, "part": word, **scores, "flag": scored["flags"][at]}
            yield entry.cells, values


def _unlike(ours: Iterable[str], theirs: Iterable[str]) -> Iterator[str]:
    """Our names give way to the user's."""
    taken = set(map(str.casefold, theirs))
    for name in ours:
        free = name
        while free in taken:
            free = _OUR_PREFIX + free
        yield free
