"""A table as LaTeX that can go into a paper: narrow, and explained by its caption."""

import decimal
import functools
import itertools
import re
import string
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pylatexenc import latexencode

from structgen.reporting.document import (
    NOTES,
    SMOKE,
    Entry,
    Row,
    Table,
    Value,
    capitalized,
    printable,
    template,
)

# A float cannot break across pages, so a long or a wide table becomes several.
_LINES_PER_FLOAT = 48
_NUMBERS_PER_FLOAT = 6
_HEAD_WIDTH = 11  # Characters in a line of a column's head.
_TEXT_COLUMN = 70  # Characters of a table that one column of a two-column paper has room for.
_ROOMY = 42  # With no more than these, there is room between the columns too.
_HUNDREDTH = decimal.Decimal("0.01")

# Latin, Greek and punctuation. The rest of what pylatexenc writes needs fonts or packages.
_IN_THE_DEFAULT_FONTS = re.compile(
    "(?![«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų])[ -\u017f\u0391-\u03c9\u2013-\u2019\u201c\u201d\u2026]"
)
_ESCAPES = {
    code: latex
    for code, latex in latexencode.get_builtin_uni2latex_dict().items()
    if _IN_THE_DEFAULT_FONTS.match(chr(code))
} | str.maketrans(
    {
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave",
        "|": r"\textbar",
        "\u2212": "$-$",
        # Braces keep these from being read as an argument of the \\ that ends the row above.
        **{character: f"{{{character}}}" for character in "[]*"},
    }
)
_ENCODER = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, _ESCAPES)],
    unknown_char_policy=lambda character: rf"\texttt{{U+{ord(character):04X}}}",
    unknown_char_warning=False,
)


class _Text(NamedTuple):
    """What one line of the table has in one column."""

    latex: str = ""
    width: int = 0  # In characters.


_Line = list[_Text]


class _Float(NamedTuple):
    environment: str
    padding: str
    alignment: str
    heads: list[str]  # Lines of LaTeX, as is the body.
    body: list[str]
    notes: list[str]


def to_latex(table: Table, scale: str, label: str) -> bytes:
    """`label` is what a paper refers to the table by, after "tab:"."""
    layout = _Layout(table)
    # LaTeX numbers its own tables, so a paper's number would be a second one.
    title = re.sub(r"^Table \d+: (.)", lambda match: match[1].upper(), table.title)
    smoke = SMOKE if scale == "smoke" and table.ours else ""
    text = template("table.tex").render(
        floats=list(layout.floats()),
        title=escape(title),
        caption=escape(" ".join([table.caption, *layout.legend()])),
        label=re.sub(r"[^A-Za-z0-9.-]+", "-", label),
        smoke=smoke,
    )
    return text.encode()


@functools.lru_cache(maxsize=4096)  # Tables repeat their labels and numbers.
def escape(text: str) -> str:
    """Text as LaTeX. A character that the default fonts lack is shown by its code point."""
    return re.sub("-(?=-)", "-{}", _ENCODER.unicode_to_latex(printable(text)))


class _Layout:
    """Labels that all rows share go to the caption, and marks to notes below the table."""

    def __init__(self, table: Table) -> None:
        self._table = table
        labels = [name for name in table.columns if not table.is_numeric(name)]
        # Even a table of one row needs a column that names it.
        kept = labels[:1] if all(name in table.shared for name in labels) else []
        self._shared = {name: value for name, value in table.shared.items() if name not in kept}
        self._repeats = _repeats(table)
        self._columns = [n for n in table.columns if n not in self._shared | self._repeats]
        marks = dict.fromkeys(m for entry in table.entries if entry.estimate for m in entry.marks)
        letters = (
            "".join(pair) for pair in itertools.product(["", *"abc"], string.ascii_lowercase)
        )
        self._letters = dict(zip(marks, letters, strict=False))

    def legend(self) -> Iterator[str]:
        """The sentences that the caption needs for this layout."""
        if self._shared:
            labels = "; ".join(f"{name} {value}" for name, value in self._shared.items())
            yield f"For every row: {labels}."
        for spare, original in self._repeats.items():
            yield f"{capitalized(spare)} is left out, as it equals {original}."
        entries = self._table.entries
        if any(map(self._shows_deviation, entries)):
            yield NOTES["deviations"]
        if any(entry.interval and not self._shows_deviation(entry) for entry in entries):
            note = NOTES["rounded_intervals" if self._table.heads else "intervals"]
            yield note.format(self._table.confidence)
        if any(entry.sequence for entry in entries):
            yield NOTES["sequence"]

    def floats(self) -> Iterator[_Float]:
        names = [name for name in self._columns if not self._has_entries(name)]
        numbers = [name for name in self._columns if self._has_entries(name)]
        # Columns under a common head belong together, and are narrow.
        most = len(self._columns) if self._table.heads else _NUMBERS_PER_FLOAT
        for start in range(0, len(numbers) or 1, most):
            shown = {*names, *numbers[start : start + most]}
            columns = [name for name in self._columns if name in shown]
            height = max(len(self._lines(row, columns)) for row in self._table.rows)
            for first in range(0, len(self._table.rows), _LINES_PER_FLOAT // height):
                rows = self._table.rows[first : first + _LINES_PER_FLOAT // height]
                yield self._float(rows, columns)

    def _float(self, rows: Sequence[Row], columns: Sequence[str]) -> _Float:
        table = self._table
        heads = [self._head(name) for name in columns]
        lines = [line for row in rows for line in self._lines(row, columns)]
        width = sum(max(text.width for text in texts) for texts in zip(heads, *lines, strict=True))
        entries = (row.get(name) for row in rows for name in columns)
        used = {m for e in entries if isinstance(e, Entry) and e.estimate for m in e.marks}
        is_tight = _ROOMY < width <= _TEXT_COLUMN
        return _Float(
            environment="table" if width <= _TEXT_COLUMN else "table*",
            padding="2pt" if is_tight else "5pt",
            alignment="".join("r" if table.is_numeric(name) else "l" for name in columns),
            heads=[*self._spanning_heads(columns), _joined(heads)],
            body=list(map(_joined, lines)),
            notes=[
                rf"\textsuperscript{{{letter}}}\textit{{{escape(mark)}}}"
                for mark, letter in self._letters.items()
                if mark in used
            ],
        )

    def _has_entries(self, column: str) -> bool:
        return any(isinstance(row.get(column), Entry) for row in self._table.rows)

    def _head(self, column: str) -> _Text:
        name = printable(self._table.head(column).name)
        lines = textwrap.wrap(name, _HEAD_WIDTH, break_long_words=False) or [""]
        if len(lines) == 1:
            return _plain(name)
        side = "r" if self._table.is_numeric(column) else "l"
        stacked = r" \\ ".join(map(escape, lines))
        latex = rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"
        return _Text(latex, max(map(len, lines)))

    def _spanning_heads(self, columns: Sequence[str]) -> Iterator[str]:
        if not (spans := self._table.spans(columns)):
            return
        texts, rules, last = [], [], 0
        for name, count in spans:
            first, last = last + 1, last + count
            texts.append(_Text(rf"\multicolumn{{{count}}}{{c}}{{{escape(name)}}}"))
            if name:
                rules.append(rf"\cmidrule(l){{{first}-{last}}}")
        yield _joined(texts)
        yield " ".join(rules)

    def _lines(self, row: Row, columns: Sequence[str]) -> list[_Line]:
        """An entry's interval goes below its mean, which halves the width of its column."""
        stacks = [list(self._stack(row.get(name))) for name in columns]
        return [list(line) for line in itertools.zip_longest(*stacks, fillvalue=_Text())]

    def _stack(self, value: Value) -> Iterator[_Text]:
        if not isinstance(value, Entry):
            yield _plain(f"{value:,}" if isinstance(value, int) else value or "")
        elif value.estimate is None:
            marks = _plain(", ".join(value.marks))
            yield _Text(rf"\textit{{{marks.latex}}}", marks.width)
        else:
            has_deviation = self._shows_deviation(value)
            mean = _plain(value.head if has_deviation else value.show(value.estimate.mean))
            letters = ",".join(self._letters.get(mark, "") for mark in value.marks)
            note = rf"\textsuperscript{{{letters}}}" if letters else ""
            yield _Text(mean.latex + note, mean.width)
            interval = "" if has_deviation else self._interval(value)
            for small in map(_plain, filter(None, (interval, value.beside))):
                # Inside braces, a bracket is nobody's argument.
                latex = re.sub(r"\{([][])\}", r"\1", small.latex)
                yield _Text(rf"{{\scriptsize {latex}}}", small.width * 3 // 4)

    def _shows_deviation(self, entry: Entry) -> bool:
        """The published tables give deviations, so those that repeat them do too."""
        return bool(self._table.source and entry.estimate and entry.estimate.sd is not None)

    def _interval(self, entry: Entry) -> str:
        """A table with short heads holds shares, and needs narrow columns."""
        if not (self._table.heads and entry.estimate and entry.estimate.interval):
            return entry.interval
        if not entry.estimate.sd:  # Seeds that happen to agree would claim certainty.
            return ""
        low, high = (decimal.Decimal(f"{end:z.9f}") for end in entry.estimate.interval)
        low = low.quantize(_HUNDREDTH, decimal.ROUND_FLOOR)
        high = high.quantize(_HUNDREDTH, decimal.ROUND_CEILING)
        return f"[{str(low).removeprefix('0')}, {str(high).removeprefix('0')}]"


def _repeats(table: Table) -> dict[str, str]:
    """The spare columns that would print the same as another, each with that other."""
    printed: dict[tuple[str, ...], str] = {}
    repeats = {}
    for name in sorted(table.heads, key=lambda name: table.heads[name].is_spare):
        values = (row.get(name) for row in table.rows)
        if any(texts := tuple(v.head if isinstance(v, Entry) else "" for v in values)):
            if texts in printed and table.heads[name].is_spare:
                repeats[name] = printed[texts]
            printed.setdefault(texts, name)
    return repeats


def _plain(text: str) -> _Text:
    return _Text(escape(text), len(text))


def _joined(line: _Line) -> str:
    return " & ".join(text.latex for text in line) + r" \\"
