"""Reading `metrics.jsonl`, which has a line for each step and for each score at a checkpoint.

Their number is known, so a log that has lost some needs no checksum to show it.
"""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from etils import epath

FILE = "metrics.jsonl"

Line = dict[str, Any]


def read(path: epath.Path, until_step: int) -> list[Line]:
    """The lines before any damage, up to a checkpoint's step. Later ones belong to lost work."""
    lines: list[Line] = []
    with contextlib.suppress(ValueError, KeyError, TypeError):
        for text in _unbroken(path).split(b"\n")[:-1]:
            if (line := json.loads(text))["step"] <= until_step:
                lines.append(line)
    return lines


def in_results(results: Mapping[str, Any]) -> list[Line]:
    """The lines that `results.json` was made from: the last step's, and all the scores."""
    last = {name: results[name] for name in ("step", "loss", "tokens", "passes")}
    of_splits = (
        {"step": checkpoint["step"], "split": split, **scores}
        for checkpoint in results.get("checkpoints", ())
        for split, scores in checkpoint.items()
        if split != "step"
    )
    return [last, *results.get("held_out", ()), *of_splits]


def damage(path: epath.Path, results: Mapping[str, Any]) -> str | None:
    """What a finished run's log lacks. It parses nothing, since a report checks many long logs."""
    if not path.is_file():
        return None
    _, *scores = in_results(results)
    whole, written = _unbroken(path).count(b"\n"), results["step"] + len(scores)
    if whole >= written:
        return None
    return (
        f"{path} is damaged or cut short after {whole:,} of its {written:,} lines."
        " The run is finished, and its results stand."
    )


def _unbroken(path: epath.Path) -> bytes:
    """The log up to any zeroed part. A last line without a line break was torn by a crash."""
    stored = path.read_bytes() if path.is_file() else b""
    return stored.partition(b"\0")[0]
