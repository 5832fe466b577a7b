"""The list of what a corpus leaves out: a table of places, reasons and texts."""

import csv
import re
import types
from collections.abc import Callable

from structgen.corpora.sources import Listing, Source
from structgen.tables.formulas import guarded

_HEADER = re.compile(rb'"?place"?[,;\t]"?reason"?[,;\t]"?text"?\r?\n')
# Excel spills what is past 32,767 UTF-16 units into a new row, which could start a formula.
_CELL = re.compile(r"\S.{0,15998}(?= |$)|\S{16000}")


def is_listing(source: Source) -> bool:
    """Whether `source` is such a list, which would otherwise pass for a table of text."""
    return bool(_HEADER.match(source.start))


def start_listing(write: Callable[[bytes], object], delimiter: str) -> Listing:
    """Writes the header, and returns the function that adds to the list."""
    encoder = types.SimpleNamespace(write=lambda row: write(row.encode(errors="backslashreplace")))
    table = csv.writer(encoder, delimiter=delimiter, lineterminator="\n")
    table.writerow(("place", "reason", "text"))

    def add(place: str, reason: str, text: str) -> None:
        for part in _CELL.findall(" ".join(text.split())) or [""]:
            table.writerow((guarded(place), reason, guarded(part)))

    return add
