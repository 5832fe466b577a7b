"""What a report is made of, before it is rendered as HTML, LaTeX, CSV or PDF."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from structgen.eval.report.statistics import Estimate

if TYPE_CHECKING:
    import matplotlib.figure

PUBLISHED = "published"  # The first word of every column that holds a paper's figures.
SMOKE = "SMOKE TEST: not a result"


@dataclasses.dataclass(frozen=True)
class Entry:
    """A measurement in a table, or the marks that say why there is none."""

    estimate: Estimate | None
    marks: tuple[str, ...] = ()
    style: str = ".3f"

    @property
    def head(self) -> str:
        """The mean, with the standard deviation in parentheses."""
        if self.estimate is None:
            return ""
        sd = self.estimate.sd
        spread = "" if sd is None else f" ({self._show(sd)})"
        return self._show(self.estimate.mean) + spread

    @property
    def interval(self) -> str:
        if self.estimate is None or self.estimate.interval is None:
            return ""
        return f"[{', '.join(map(self._show, self.estimate.interval))}]"

    def _show(self, value: float) -> str:
        return format(value, f"z{self.style}").replace("-", "\u2212")


Value = Entry | str | int | None
Row = Mapping[str, Value]


def number(value: float | None, style: str = ".3f") -> Entry | None:
    return None if value is None else Entry(Estimate(value), style=style)


@dataclasses.dataclass(frozen=True)
class Table:
    name: str  # Part of its files' names.
    title: str
    caption: str
    rows: Sequence[Row]
    keys: int = 1  # How many columns name a row.
    source: str = ""  # Of its published columns.
    reference: Sequence[Row] = ()  # The paper's whole table, where its rows may not be ours.
    folded: bool = False  # On the page.
    ours: bool = True

    @property
    def columns(self) -> list[str]:
        """Those with something in them."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) is not None for row in self.rows)]

    def is_numeric(self, column: str) -> bool:
        return any(isinstance(row.get(column), Entry | int) for row in self.rows)


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    draw: Callable[[], "matplotlib.figure.Figure"]
    warning: str = ""  # Drawn in the figure itself, which may travel without its caption.


Block = Table | Figure | str


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclasses.dataclass(frozen=True)
class Chapter:
    """All that is shown of one study."""

    title: str
    slug: str  # Starts its files' names.
    scale: str
    notes: Sequence[str]
    sections: Sequence[Section]


def explained(table: Table) -> Table:
    """With its notation in its caption, since a table may be copied out of the report."""
    values = (v for row in table.rows for n, v in row.items() if not n.startswith(PUBLISHED))
    if not any(isinstance(v, Entry) and v.estimate and v.estimate.sd is not None for v in values):
        return table
    notation = "Entries are mean (standard deviation) [95% interval]."
    return dataclasses.replace(table, caption=f"{table.caption.strip()} {notation}")


def place_published(table: Table, scale: str) -> list[Table]:
    """Published columns stay beside ours at full scale, and otherwise get a table of their own."""
    theirs = [name for name in table.columns if name.startswith(PUBLISHED)]
    if not table.source or not (theirs or (table.reference and scale != "full")):
        return [table]
    if scale == "full":
        return [dataclasses.replace(table, caption=f"{table.caption} Published: {table.source}")]
    keys = list(table.rows[0])[: table.keys]
    ours = [{name: row[name] for name in row if name not in theirs} for row in table.rows]
    rows = [{name: row.get(name) for name in (*keys, *theirs)} for row in table.rows]
    apart = Table(
        f"{table.name}-published",
        f"{table.title}, as published (not comparable)",
        f"{table.source} The runs in this report are not at the published settings.",
        table.reference or [row for row in rows if any(row[name] is not None for name in theirs)],
        source=table.source,
        ours=False,
    )
    return [dataclasses.replace(table, rows=ours), apart]


def printable(text: object) -> str:
    """`text` on one line, with control characters spelled out."""
    line = " ".join(str(text).split())
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
