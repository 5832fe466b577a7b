"""Tables as LaTeX that pdflatex compiles with booktabs and graphicx."""

import re
import unicodedata
from collections.abc import Sequence

from structgen.eval.report.document import SMOKE, Entry, Row, Table, Value, printable

ROWS_PER_FLOAT = 36

_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # Braces keep these from being read as an argument of the \\ that ends the row above.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\u2212": "$-$",
    "\u2013": r"\textendash{}",
    "\u2019": "'",
    "\u2026": r"\dots{}",
}
# Grave, acute, circumflex, tilde, diaeresis, ring, caron and cedilla: those of every font.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape(text: object) -> str:
    """A character that the default fonts lack is shown by its code point."""
    escaped = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    return re.sub("-(?=-)", "-{}", escaped)


def table_to_latex(table: Table, scale: str) -> bytes:
    """A float cannot break across pages, so a long table becomes several."""
    smoke = scale == "smoke" and table.ours
    starts = range(0, len(table.rows), ROWS_PER_FLOAT)
    floats = [_float(table, table.rows[at : at + ROWS_PER_FLOAT], at > 0, smoke) for at in starts]
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx}", *floats, ""]).encode()


def _float(table: Table, rows: Sequence[Row], continued: bool, smoke: bool) -> str:
    columns = table.columns
    align = "".join("r" if table.is_numeric(name) else "l" for name in columns)
    # LaTeX numbers its own tables, so a paper's number would be a second one.
    title = re.sub(r"^Table \d+: (.)", lambda match: match[1].upper(), table.title)
    caption = f"{title}{', continued.' if continued else f'. {table.caption}'}"
    # Inside the tabular as well, for those who copy only that.
    banner = [rf"\multicolumn{{{len(columns)}}}{{c}}{{\textbf{{{SMOKE}}}}} \\"] if smoke else []
    lines = [
        r"\begin{table}",
        r"\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{align}}}",
        r"\toprule",
        *banner,
        " & ".join(map(escape, columns)) + r" \\",
        r"\midrule",
        *(" & ".join(_value(row.get(name)) for name in columns) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{f'{SMOKE}. ' if smoke else ''}{escape(caption)}}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _value(value: Value) -> str:
    if not isinstance(value, Entry):
        return "" if value is None else escape(f"{value:,}" if isinstance(value, int) else value)
    parts = [
        escape(value.head),
        value.interval and rf"{{\scriptsize {escape(value.interval)}}}",
        *(rf"\textit{{{escape(mark)}}}" for mark in value.marks),
    ]
    return " ".join(filter(None, parts))


def _character(character: str) -> str:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return rf"\texttt{{U+{ord(character):04X}}}"
