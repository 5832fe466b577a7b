"""Printed tables against those that rich lays out."""

import contextlib
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from structgen.cli.output import print_table

# Wide and combining characters, and brackets that rich could take for markup.
WORDS = st.sampled_from(["a", "heron", "[bold]", "猫が", "cafe\u0301", "two words", "on\ntwo"])
TEXTS = st.lists(WORDS, max_size=3).map(" ".join)
SHOWN = {0.12345: "0.123", 1234567: "1,234,567", None: ""}


def printed(header, rows):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        print_table(header, rows)
    return out.getvalue()


@given(data=st.data(), header=st.lists(TEXTS, min_size=2, max_size=4))
def test_a_table_is_laid_out_as_rich_would(data, header):
    cells = TEXTS | st.sampled_from(list(SHOWN))
    rows = data.draw(st.lists(st.tuples(*[cells] * len(header)), max_size=4))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, name in enumerate(header):
        has_numbers = any(row[at] in SHOWN and row[at] for row in rows)
        table.add_column(Text(name), justify="right" if has_numbers else "left")
    for row in rows:
        table.add_row(*(Text(SHOWN.get(cell, cell)) for cell in row))
    Console(file=(expected := io.StringIO()), width=200).print(table)
    assert printed(header, iter(rows)) == expected.getvalue()


@pytest.mark.parametrize("long", ["x" * 500, "猫" * 300, "xy z\t" * 100])
def test_a_long_cell_is_folded_and_its_neighbours_stay_whole(long):
    _, *lines = printed(("name", "text", "count"), [("first", long, 1234567)]).splitlines()
    assert set(map(cell_len, lines)) == {200}
    assert lines[1].startswith("first   ")
    assert lines[1].endswith("   1,234,567")
    assert "".join("".join(lines[1:]).split()).replace("1,234,567", "") == "first" + "".join(
        long.split()
    )


def test_a_terminal_gets_its_own_width_and_a_bold_header(monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": "12", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    lines = printed(("word", "n"), [("the grey heron", 7)]).splitlines()
    assert lines == ["\x1b[1mword       n\x1b[0m", "─" * 12, "the grey   7", "heron       "]


def test_a_stream_without_unicode_gets_a_rule_of_hyphens():
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")) as out:
        print_table(("word", "n"), [("a", 7)])
    out.seek(0)
    assert out.read() == "word   n\n--------\na      7\n"
