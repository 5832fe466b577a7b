"""CSV and TSV files with a text column."""

import re

import pandas as pd
import pytest

from structgen import InputError, write_corpus

LINES = ["Look, a kite!", 'She said "up".']
SAVED = {
    "plain": 'id,text\n1,"Look, a kite!"\n2,"She said ""up""."\n',
    "semicolons": 'ID;TEXT;Age\n1;Look, a kite!;1,5\n2;"She said ""up"".";2\n',
    "bars": 'text|id\nLook, a kite!|1\nShe said "up".|2\n',
    "tabs without quoting": 'id\ttext\n1\tLook, a kite!\n2\tShe said "up".\n',
    "R": '"","text"\n"1","Look, a kite!"\n"2",NA\n"3","She said ""up""."\n',
    "write.table": '"id" "text"\n"1" 7 "Look, a kite!"\n"2" 8 "She said \\"up\\"."\n',
    "footnote": 'text,id\n"Look, a kite!",1\nShe said "up".,2\nSource: a diary,\n',
    "pandas index": '\ttext\n0\tLook, a kite!\n1\t"She said ""up""."\n',
    "spaced": 'id, text\n1, "Look, a kite!"\n2, She said "up".\n',
    "titles": 'sep=;\nText;;\n;;\nid;text;age\n1;Look, a kite!;1\n;;\n2;She said "up".;2\n',
    "comment": '# a, b, c\nid,text\n1,"Look, a kite!"\n2,She said "up".\n',
    "line break": 'text,id\r\n"Look, a kite!\r\n\r\nShe said ""up"".",1\r\n',
    "ragged": 'id,text,note\n1,"Look, a kite!"\n2,She said "up".,,,\n',
    "joined": '\ufeffid,text\n1,"Look, a kite!"\n\ufeffid,text\n2,She said "up".\n',
    "sentences": 'id,Sentence\n1,"Look, a kite!"\n2,"She said ""up""."\n',
    "UTF-16": 'id\ttext\r\n1\tLook, a kite!\r\n2\tShe said "up".\r\n'.encode("utf-16"),
    "one column": 'text\n"Look, a kite!"\n"She said ""up""."\n',
    "one bare column": 'Text\nLook, a kite!\nShe said "up".\n',
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_gives_its_text_however_it_was_saved(save, read, saved):
    assert read(save("a.csv", SAVED[saved])) == LINES


@pytest.mark.parametrize(
    "saved", ["plain", "semicolons", "tabs without quoting", "R", "titles", "write.table"]
)
def test_a_table_is_known_under_another_name(save, read, saved):
    assert read(save("a.txt", SAVED[saved])) == LINES


@pytest.mark.parametrize("first", ["text", "Text, as they say, is cheap", "A:\ttext"])
def test_prose_about_text_is_no_table(save, read, first):
    assert read(save("a.txt", f"{first}\nmore, and more\n")) == [first, "more, and more"]


@pytest.mark.parametrize("texts", [['"Up," she said.', "Down."], ['"Up', "and", 'away."']])
def test_quotation_marks_in_an_unquoted_tsv_stay(save, read, texts):
    rows = "".join(f"{number}\t{text}\n" for number, text in enumerate(texts))
    assert read(save("a.tsv", f"id\ttext\n{rows}")) == texts


def test_a_long_cell_is_whole(save, read):
    text = " ".join(["kite"] * 50_000)
    assert read(save("a.csv", f'id,text\n1,"{text}"\n')) == [text]


def test_what_is_no_row_is_counted(save, tmp_path):
    source = save("a.csv", "Kite study\nid,text\n1,up\n2,NA\n")
    skipped = write_corpus([source], tmp_path / "out.txt").skipped
    assert {reason: (entry.places, entry.words) for reason, entry in skipped.items()} == {
        "title above the header": ([f"{source}:1"], 2),
        "record without text": ([f"{source}:4"], 1),
    }


@pytest.mark.parametrize(
    ("content", "message", "mended"),
    [
        ("id,text\n1,a, b\n", ":2: has 3 cells, and the header 2", 'id,text\n1,"a, b"\n'),
        ("id,text,note\n1,a, b\n", ":2: 'a, b' may be one cell", 'id,text,note\n1,"a, b",\n'),
        ("id,text\n1,a\nb\n", ":3: has 1 cell,", 'id,text\n1,"a, b"\n'),
        ('text,id\n"x","a, b",1\n', ":2: has 3 cells", 'row,text,id\n"1","a, b",1\n'),
        ('id,text\n1,"a, b\n2,\n', ":2: broken quotes", 'id,text\n1,"a, b"\n2,\n'),
        ('text,Text\n"a, b",c\n', ":1: has both 'text' and 'Text'", 'text,other\n"a, b",c\n'),
        ('kind,body\ntext,"a, b"\n', ":1: no header says which", 'kind,text\ntext,"a, b"\n'),
    ],
)
def test_an_ambiguous_table_is_refused_until_it_is_mended(save, read, content, message, mended):
    with pytest.raises(InputError, match=re.escape(f"a.csv{message}")):
        read(save("a.csv", content))
    assert read(save("a.csv", mended)) == ["a, b"]


def test_a_table_never_passes_as_plain_text(save, read):
    with pytest.raises(InputError, match="looks like csv, not text"):
        read(save("a.csv", SAVED["plain"]), format="text")


@pytest.mark.parametrize(("name", "engine"), [("a.xlsx", "openpyxl"), ("a.ods", "odf")])
def test_a_spreadsheet_is_a_corpus(read, tmp_path, name, engine):
    pd.DataFrame({"age": [1.5, 2], "text": LINES}).to_excel(tmp_path / name, engine=engine)
    assert read(tmp_path / name) == LINES


@pytest.mark.parametrize(
    ("name", "header", "column"),
    [("a.tsv", "id\tbody\n", "Body"), ("a.txt", "id\tbody\n", "2"), ("a.txt", "", "2")],
)
def test_a_table_without_a_text_column_is_refused_until_one_is_named(
    cli, save, read, name, header, column
):
    source = save(name, f"{header}1\t{LINES[0]}\n2\t{LINES[1]}\n")
    with pytest.raises(InputError, match=r"--columns.*--format text"):
        read(source)
    assert cli("corpus", source, "--columns", column).out.splitlines() == LINES
    assert read(source, format="text") == source.read_text().splitlines()
