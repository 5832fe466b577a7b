"""Sorting in bounded memory."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

Cells = tuple[Any, ...]


@contextlib.contextmanager
def sorted_on_disk(rows: Iterable[Cells], width: int, keys: int) -> Iterator[Iterator[Cells]]:
    """Reads all `rows` on entry, and gives them by their first `keys` cells. Ties keep order."""
    columns = [f"cell{index}" for index in range(width)]
    # An empty name gives a database that is deleted even if the process is killed.
    with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as spool:
        try:
            spool.execute(f"CREATE TABLE spool ({', '.join(columns)})")
            spool.executemany(f"INSERT INTO spool VALUES ({', '.join('?' * width)})", rows)
            yield spool.execute(f"SELECT * FROM spool ORDER BY {', '.join(columns[:keys])}, rowid")
        except sqlite3.OperationalError as error:
            raise OSError(f"Sorting failed ({error}). Set TMPDIR to a disk with room.") from None
