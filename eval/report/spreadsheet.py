"""Tables as CSV: numbers in full, and text that no spreadsheet takes for a formula."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from structgen.eval.report.document import Entry, Table, printable
from structgen.eval.report.statistics import Estimate


def to_csv(rows: Iterable[Mapping[str, Any]]) -> bytes:
    inert = [{_inert(name): _inert(value) for name, value in row.items()} for row in rows]
    return pd.DataFrame(inert, dtype=object).to_csv(index=False, lineterminator="\n").encode()


def table_to_csv(table: Table, scale: str) -> bytes:
    """Each entry becomes a column for each of its parts. Every row states the scale."""
    columns: dict[str, list[Any]] = {
        "scale": [scale if table.ours else "published"] * len(table.rows)
    }
    for name in table.columns:
        parts = [_parts(row.get(name)) for row in table.rows]
        for part in ("", "sd", "low", "high", "marks"):
            if not part or any(found.get(part) is not None for found in parts):
                header = "scale (label)" if name == "scale" else name
                columns[f"{header} {part}".strip()] = [found.get(part) for found in parts]
    return to_csv(
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    )


def spread(estimate: Estimate) -> dict[str, float | None]:
    low, high = estimate.interval or (None, None)
    return {"sd": estimate.sd, "low": low, "high": high}


def _parts(value: object) -> dict[str, Any]:
    if not isinstance(value, Entry):
        return {"": value}
    numbers = {"": value.estimate.mean, **spread(value.estimate)} if value.estimate else {}
    return {**numbers, "marks": ", ".join(value.marks) or None}


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
