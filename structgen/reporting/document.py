"""What a report is made of, how it writes numbers, and its tables as CSV."""

from __future__ import annotations

import csv
import dataclasses
import functools
import io
import itertools
import math
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from etils import epy

from structgen.reporting.statistics import Estimate
from structgen.tables.formulas import guarded

if TYPE_CHECKING:
    import matplotlib.figure

with epy.lazy_imports():
    import jinja2
    import markupsafe

TEMPLATES = Path(__file__).with_name("templates")
PUBLISHED = tomllib.loads((TEMPLATES / "published.toml").read_text("utf-8"))
WORDING = tomllib.loads((TEMPLATES / "wording.toml").read_text("utf-8"))
NOTES = WORDING["notes"]
SMOKE = "SMOKE TEST: not a result"

_PARTS = ("", "sd", "low", "high", "marks", "sequence")


@dataclasses.dataclass(frozen=True)
class Entry:
    """A measurement in a table, or the marks that say why there is none."""

    estimate: Estimate | None
    marks: tuple[str, ...] = ()
    style: str = ".3f"
    # Guessing earns half of a score on one word, so that of whole outputs goes with it.
    sequence: Estimate | None = None
    is_published: bool = False

    @property
    def head(self) -> str:
        """The mean, with the standard deviation in parentheses."""
        if (estimate := self.estimate) is None:
            return ""
        return self.show(estimate.mean) + (
            "" if estimate.sd is None else f" ({self.show(estimate.sd)})"
        )

    @property
    def interval(self) -> str:
        ends = self.estimate and self.estimate.interval
        return f"[{', '.join(map(self.show, ends))}]" if ends else ""

    @property
    def beside(self) -> str:
        return f"sequence {self.show(self.sequence.mean)}" if self.sequence else ""

    @classmethod
    def printed(cls, *numbers: Any) -> Entry | None:
        """A figure of the paper: a mean, perhaps with its deviation."""
        return cls(Estimate(*numbers), style=".2f", is_published=True) if numbers else None

    def show(self, value: float) -> str:
        return format(value, f"z{self.style}").replace("-", "\u2212")


Drawing = Callable[[], "matplotlib.figure.Figure"]
Value = Entry | str | int | None
Row = Mapping[str, Value]


class Head(NamedTuple):
    """What a reader sees above a column. In CSV, the column has its whole name."""

    name: str
    over: str = ""  # What stands above it and its neighbours.
    is_spare: bool = False  # Whether a paper can do without it, if it repeats another column.


@dataclasses.dataclass(frozen=True)
class Table:
    name: str  # Part of its files' names.
    title: str
    caption: str
    rows: Sequence[Row]
    published: Sequence[Row] = ()  # The paper's figures alone, for when ours are not comparable.
    beside: Sequence[Row] = ()  # For each row, what the paper gives.
    source: str = ""
    open_rows: float = math.inf
    ours: bool = True
    confidence: str = "95%"  # Of its intervals.
    heads: Mapping[str, Head] = dataclasses.field(default_factory=dict)  # Short ones, by column.

    @functools.cached_property
    def columns(self) -> list[str]:
        """Those with something in them."""
        return _filled(self.rows)

    @functools.cached_property
    def entries(self) -> list[Entry]:
        return [value for row in self.rows for value in row.values() if isinstance(value, Entry)]

    @property
    def legend(self) -> str:
        """How the page writes its entries."""
        has_spread = any(
            e.interval and e.estimate and e.estimate.sd is not None for e in self.entries
        )
        notes = {"spread": has_spread, "sequence": any(e.sequence for e in self.entries)}
        return " ".join(NOTES[name] for name, is_needed in notes.items() if is_needed)

    def head(self, column: str) -> Head:
        return self.heads.get(column, Head(column))

    def spans(self, columns: Sequence[str]) -> list[tuple[str, int]]:
        """The upper row of heads, each with its number of columns. Empty if there is none."""
        runs = itertools.groupby(self.head(column).over for column in columns)
        spans = [(name, len(list(members))) for name, members in runs]
        return spans if any(name for name, _ in spans) else []

    def compared(self, beside: Sequence[Row], keys: int = 1, whole: Sequence[Row] = ()) -> Table:
        """With a paper's figures. `keys` columns name a row; `whole` may have further rows."""
        pairs = zip(self.rows, beside, strict=True)
        named = [
            {**dict(list(row.items())[:keys]), **more} for row, more in pairs if _filled([more])
        ]
        return dataclasses.replace(self, beside=beside, published=whole or named)

    def apart(self, rows: Sequence[Row] = (), reasons: Iterable[str] = ()) -> Table:
        """Published figures alone: `rows`, or else its own. `reasons` say why ours are absent."""
        name, title = f"{self.name}-published", f"{self.title}, as published (not comparable)"
        caption = f"{self.source} {' '.join(dict.fromkeys(reasons)) or NOTES['other_settings']}"
        return Table(name, title, caption, rows or self.rows, source=self.source, ours=False)

    def shown_rows(self) -> Iterator[Row]:
        """For a reader: a mark that all of a row's numbers have stands beside the first alone."""
        for row in self.rows:
            entries = {n: v for n, v in row.items() if isinstance(v, Entry) and v.estimate}
            ours = [name for name in entries if not entries[name].is_published]
            common = set.intersection(*(set(entries[name].marks) for name in ours)) if ours else ()
            rest = {name: tuple(m for m in entries[name].marks if m not in common) for name in ours}
            yield {**row, **{n: dataclasses.replace(entries[n], marks=rest[n]) for n in ours[1:]}}

    def _is_published(self, column: str) -> bool:
        values = (row.get(column) for row in self.rows)
        has_published = any(isinstance(value, Entry) and value.is_published for value in values)
        return has_published or any(column in row for row in self.beside)

    def is_numeric(self, column: str) -> bool:
        return any(isinstance(row.get(column), Entry | int) for row in self.rows)

    @functools.cached_property
    def shared(self) -> dict[str, Value]:
        """The labels that all rows have. On a phone they would push the numbers out of sight."""
        labels = [name for name in self.columns if not self.is_numeric(name)]
        same = [name for name in labels if len({row.get(name) for row in self.rows}) == 1]
        return {name: self.rows[0][name] for name in same if len(same) < len(self.columns)}

    @functools.cached_property
    def shared_marks(self) -> list[str]:
        """Those that every entry of several rows has, and that the page therefore gives once."""
        marks = [entry.marks for entry in self.entries]
        has_numbers = all(
            any(isinstance(v, Entry) and v.estimate for v in r.values()) for r in self.rows
        )
        if len(self.rows) < 2 or not has_numbers:
            return []
        return [mark for mark in marks[0] if all(mark in of_entry for of_entry in marks)]

    def looks(self) -> Iterator[str]:
        """The CSS classes of each column."""
        for name in self.columns:
            is_short = all(len(str(row.get(name))) <= 26 for row in self.rows)
            kind = "number" if self.is_numeric(name) else "short" if is_short else "long"
            classes = {
                kind: True,
                "published": self._is_published(name),
                # Hiding a column would shift those below an upper row of heads.
                "shared": name in self.shared and not self.heads,
            }
            yield " ".join(name for name, applies in classes.items() if applies)

    def placed(self, scale: str) -> list[Table]:
        """Published figures stand beside ours at full scale, and otherwise in their own table."""
        if scale == "full" and _filled(self.beside):
            rows = [{**row, **more} for row, more in zip(self.rows, self.beside, strict=True)]
            caption = f"{self.caption} Published: {self.source}"
            return [dataclasses.replace(self, caption=caption, rows=rows)]
        if scale == "full" or not self.published:
            return [self]
        return [self, self.apart(self.published)]

    def to_csv(self, scale: str) -> bytes:
        """Each entry becomes a column for each of its parts. Every row states the scale."""
        rows: list[Any] = [{"scale": scale if self.ours else "published"} for _ in self.rows]
        for name in self.columns:
            parts = [_parts(row.get(name)) for row in self.rows]
            header, filled = "scale (label)" if name == "scale" else name, ("", *_filled(parts))
            shown = [part for part in _PARTS if part in filled]
            for row, by_part in zip(rows, parts, strict=True):
                row |= {f"{header} {part}".strip(): by_part.get(part) for part in shown}
        return to_csv(rows)


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    draw: Drawing
    warning: str = ""  # Drawn in the figure itself, which may travel without its caption.
    leads: str = ""  # The group whose finding it may stand beside.
    axis: str = ""  # The label that it is drawn against.
    rank: int = 0  # Of the figures that may, the lowest does.


Block = Table | Figure | str


def table(key: str, rows: Iterable[Row], **values: Any) -> Table:
    """The table that wording.toml describes under `key`, with `values` in its words."""
    return Table(rows=list(rows), **_worded("tables", key, values))


def figure(key: str, draw: Drawing, warning: str = "", leads: str = "", **values: Any) -> Figure:
    return Figure(draw=draw, warning=warning, leads=leads, **_worded("figures", key, values))


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        # What a macro returns is a subclass of str, and is escaped already.
        finalize=lambda v: printable(v) if type(v) is str and not v.isprintable() else v,
    )
    environment.tests["entry"] = lambda value: isinstance(value, Entry)
    environment.filters["with_code"] = _with_code
    return environment.get_template(name)


def _with_code(text: str) -> markupsafe.Markup:
    """A sentence as HTML, with what it has in backticks set as code."""
    escaped = str(markupsafe.escape(printable(text)))
    return markupsafe.Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def p_value(p: float | None) -> Entry | None:
    return None if p is None else Entry(Estimate(p), style=".1e" if 0 < p < 0.001 else ".3f")


def short_count(count: float) -> str:
    """Such as 1.5M."""
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{unit}"
    return f"{count:.3g}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def quoted(name: object) -> str:
    return f"\u201c{name}\u201d"


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def listed_steps(numbers: Sequence[int]) -> str:
    """Checkpoints in full, with an evenly spaced stretch shortened."""
    shown, even = [str(step) for step in numbers], 2
    while even < len(numbers) and numbers[even] - numbers[even - 1] == numbers[1] - numbers[0]:
        even += 1
    if even > 4:
        shown[2 : even - 1] = ["\u2026"]
    return ", ".join(shown)


def printable(text: object) -> str:
    """`text` on one line, with control characters spelled out."""
    line = " ".join(str(text).split())
    spelled = (c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
    return line if line.isprintable() else "".join(spelled)


def to_csv(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Numbers in full, and text that no spreadsheet takes for a formula."""
    text = functools.cache(lambda words: guarded(printable(words)))  # Rows repeat their labels.

    def cell(value: Any) -> Any:
        is_unknown = isinstance(value, float) and math.isnan(value)
        return text(value) if isinstance(value, str) else None if is_unknown else value

    cells = [{text(name): cell(value) for name, value in row.items()} for row in rows]
    names, stream = list(dict.fromkeys(itertools.chain.from_iterable(cells))), io.StringIO()
    writer = csv.DictWriter(stream, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows(cells)
    return stream.getvalue().encode()


def _worded(kind: str, key: str, values: Mapping[str, Any]) -> dict[str, Any]:
    known, fields = {**PUBLISHED, "notes": NOTES, **values}, {"name": key, **WORDING[kind][key]}
    words = {n: text.format_map(known) for n, text in fields.items() if isinstance(text, str)}
    return fields | words


def _filled(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row)
    return [name for name in names if any(row.get(name) is not None for row in rows)]


def _parts(value: Value) -> dict[str, Any]:
    if not isinstance(value, Entry):
        return {"": value}
    numbers = {"": value.estimate.mean, **value.estimate.spread} if value.estimate else {}
    sequence = value.sequence and value.sequence.mean
    return {**numbers, "marks": ", ".join(value.marks) or None, "sequence": sequence}
