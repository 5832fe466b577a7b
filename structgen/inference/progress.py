"""A bar on the terminal while batches run."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Part = TypeVar("Part")


def with_progress(parts: Sequence[Part]) -> Iterable[Part]:
    if len(parts) < 2:  # Making a bar takes longer than a small model needs for a sentence.
        return parts
    console = Console(stderr=True)
    return track(parts, "scoring", console=console, transient=True, disable=not console.is_terminal)
