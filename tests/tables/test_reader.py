"""However a table was saved, it gives the same cells, or a message whose remedy works."""

import csv
import datetime
import gzip
import io
import re

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen import InputError, tables

COLUMNS = [
    tables.Column("good", ("sentence_good",)),
    tables.Column("bad", ("sentence_bad",)),
    tables.Column("group", required=False),
]
PAIRS = [
    ("Yes, the café is open.", "Yes, the café are open."),
    ('"Some kettles" sing; some do not.', 'Some "kettles" sings.'),
    ("The newt naps.", "The newt nap."),
]


def written(header=("good", "bad"), rows=PAIRS, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([header, *rows] if header else rows)
    return text.getvalue()


def unquoted(rows, form="{}\t{}\n"):
    return "".join(form.format(*row) for row in rows)


NUMBERED = [(str(number), *pair) for number, pair in enumerate(PAIRS, 1)]


def as_r_writes(separator):
    rows = ([cell.replace('"', r"\"") for cell in row] for row in [("good", "bad"), *NUMBERED])
    return "".join(separator.join(f'"{cell}"' for cell in row) + "\n" for row in rows)


@pytest.fixture
def save(tmp_path):
    def write(content, name="a.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def pairs(path, chosen=None):
    table = tables.read(path, COLUMNS, chosen)
    return [(table.cell(row, "good"), table.cell(row, "bad")) for row in table.rows]


def workbook(*sheets, merged=(), hidden=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"part {number}")
        sheet.sheet_state = "hidden" if number in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(content)
    return content.getvalue()


SAVED = {
    "commas": written(),
    "semicolons": "\ufeff" + written(("Sentence_Good ", " SENTENCE BAD"), delimiter=";"),
    "Excel's Unicode text": written(delimiter="\t").encode("utf-16"),
    "UTF-16 with no mark": written().encode("utf-16-be"),
    "old line ends": written(lineterminator="\r"),
    "tabs without quoting": unquoted([("good", "bad"), *PAIRS]),
    "titles": "My pairs, good and bad\n,\nBy,me\n" + written() + ",\n\n",
    "hint": "sep=|\n" + written(delimiter="|"),
    "R": written(("", "bad", "good"), [(1, b, g) for g, b in PAIRS], quoting=csv.QUOTE_ALL),
    "a column left out": written(("good", "bad", "note")),
    "a tab left out": "good\tbad\tnote\n" + unquoted(PAIRS).replace("\n", "\tmine\n", 1),
    "padded": written(rows=[(f" {good} ", bad, "") for good, bad in PAIRS]),
    "joined": written(rows=PAIRS[:1]) + "\ufeff" + written(("GOOD", "Bad"), PAIRS[1:]),
    "fenced": f"```csv\n{written()}```\n",
    "Markdown": "| good | bad |\n|---|:--|\n" + written(None, delimiter="|").replace("\r", "|\r"),
    "invisible characters": written(("\u200bgood", "b\xadad\u200e")),
    "write.table": as_r_writes(" "),
    "write.table with tabs": as_r_writes("\t"),
    "write.table with commas": as_r_writes(","),
    "row names and no quotes": "good\tbad\n" + unquoted(NUMBERED, "{}\t{}\t{}\n"),
    "footnotes": written(rows=[*PAIRS, ("Note. All are mine.", ""), ("See above.", "")]),
    "unnamed notes": written(
        ("good", "bad", ""), [(*PAIRS[0], "why?"), *((*p, "") for p in PAIRS[1:])]
    ),
    "workbook with a stray cell": workbook([["good", "bad"], *PAIRS, [*[None] * 30, "x"]]),
    "workbook with unnamed notes": workbook([["good", "bad"], [*PAIRS[0], "why?"], *PAIRS[1:]]),
    "workbook": workbook([["Pairs"], [], ["good", "bad"], *PAIRS]),
    "workbook with notes": workbook(
        [["Read me"]], [[None, "good", "bad"]] + [(None, *p) for p in PAIRS]
    ),
}
SAVED["Markdown"] = re.sub(r"(?m)^(?=[^|])", "|", SAVED["Markdown"])


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_a_table_gives_its_cells_however_it_was_saved(save, saved, name):
    assert pairs(save(SAVED[saved], name)) == PAIRS
    assert tables.is_table(save(SAVED[saved], name))


def test_other_containers(save, tmp_path):
    frame = pd.DataFrame(PAIRS, columns=["good", "bad"])
    frame.to_excel(tmp_path / "a.ods", index=False, engine="odf")
    assert pairs(tmp_path / "a.ods") == PAIRS
    assert pairs(save(gzip.compress(written().encode()), "a.csv.gz")) == PAIRS


MARKS = st.text("ab ,;|\t\n\"'é{-", max_size=6)
TEXTS = st.builds(lambda before, after: f"{before}a{after}".strip(), MARKS, MARKS)


@given(
    st.lists(st.tuples(TEXTS, TEXTS, TEXTS), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_spreadsheet_writes_comes_back(tmp_path_factory, rows, mark, quoting, encoding):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    text = written(("good", "bad", "note"), rows, delimiter=mark, quoting=quoting)
    path.write_bytes(text.encode(encoding))
    assert [tuple(row.cells) for row in tables.read(path, COLUMNS).rows] == rows


@pytest.mark.parametrize(
    "words",
    [['"Up', "and", 'away."'], ['"Up."', 'say "up"'], ['"Up," she', "said"], ["an", '"up"']],
)
def test_quotation_marks_in_an_unquoted_tsv_stay(save, words):
    rows = [(word, "b") for word in words]
    assert pairs(save("good\tbad\n" + unquoted(rows))) == rows


def test_rows_keep_their_lines(save):
    table = tables.read(save('Title\ngood,bad\n"a\nb",c\n\nd,e\n'), COLUMNS)
    assert [table.place(row)[-7:] for row in table.rows] == ["a.csv:3", "a.csv:6"]


def test_a_workbook_shows_its_merged_cells_and_numbers(save):
    rows = [["group", "good", "bad", "n"], ["near", "a", "b", 3], [None, "c", "d", 0.1 + 0.2]]
    table = tables.read(save(workbook(rows, merged=["A2:A3"])), COLUMNS)
    assert [row.cells for row in table.rows] == [["near", "a", "b", "3"], ["near", "c", "d", "0.3"]]


@pytest.mark.parametrize(
    ("content", "message", "mended"),
    [
        ("good,bad\nYes, a,b\n", ":2: has 3 cells, and the header 2", 'good,bad\n"Yes, a",b\n'),
        ("good,bad,n\nYes, a,b\n", ":2: 'Yes, a' may be one cell", 'good,bad,n\n"Yes, a",b,\n'),
        ("good,bad,n\na,No, b\nc,d,1\n", ":2: 'No, b' may be", "good,bad,n\na,No,b\nc,d,1\n"),
        ("good;bad;n\n1;5;b\nc;d\n", ":3: has 2 cells", 'good;bad;n\n"1;5";b;\nc;d;\n'),
        ("good\tbad\na\nb\tc\n", ":2: has 1 cell,", 'good\tbad\n"a\nb"\tc\n'),
        ('good,bad\n"a" b,c\n', ":2: broken quotes", 'good,bad\n"""a"" b",c\n'),
        ("good,bad\na b,c\n\nBy me.\n", ":4: 'By me.' may be a footnote", "good,bad\na b,c\n"),
        ("good,bad,\n1,a,b\n2,c,d\n", ":1: the header is one name short", "n,good,bad\n1,a,b\n"),
        ("good,bad,\na,No, b\n", ":2: 'b' stands under no name", 'good,bad,\na,"No, b",\n'),
        ("good,bad,\na,to 1,000\n", ":2: '000' stands under no", "good,bad,n\na,to 1,000\n"),
        (
            workbook([["n", "good", "bad"], [1, "a", "b"], [None, 2, "c", "d"]]),
            ":3: 'd' stands under no name",
            workbook([["n", "good", "bad"], [1, "a", "b"], [2, "c", "d"]]),
        ),
        ("good,bad\na,b\nbad,good\nc,d\n", ":3: is a second header", "bad,good\nc,d\n"),
        ("good,bad,sentence_bad\na,b,c\n", ":1: has both 'bad' and", "good,bad,worse\na,b,c\n"),
        ("A b.,A c.\ngood,bad\nd,e\n", ":1: looks like a row", "good,bad\nA b.,A c.\nd,e\n"),
        ("good,bad\na,#NAME?\n", ":2: #NAME? is a spreadsheet's error", "good,bad\na,-b\n"),
        ("a,b\n", ":1: no header says which column is 'good' and which 'bad'", "good,bad\na,b\n"),
        ("good,bad\né,e\n".encode("cp1252"), ":2: not UTF-8", "good,bad\né,e\n"),
        (b"PK\x03\x04", ": cannot be read as an Excel", workbook([["good", "bad"], ["a", "b"]])),
        (
            workbook(*[[["good", "bad"], ["a", "b"]]] * 2),
            ": the sheets 'part 0' and 'part 1' both",
            workbook(*[[["good", "bad"], ["a", "b"]]] * 2, hidden=[1]),
        ),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_an_ambiguous_table_is_refused_until_it_is_mended(save, content, message, mended):
    with pytest.raises(InputError, match=re.escape(f"a.csv{message}")):
        pairs(save(content))
    assert pairs(save(mended))


@pytest.mark.parametrize(
    ("header", "chosen"),
    [
        (("right", "wrong"), {"good": "Right", "bad": "wrong"}),
        (("bad", "good"), {"good": "bad", "bad": "good"}),
        (("right", "wrong"), {"good": "1", "bad": "2"}),
        (("good", "wrong"), {"bad": "2"}),
        (None, {"good": "1", "bad": "2"}),
    ],
)
def test_the_user_can_name_the_columns(save, header, chosen):
    assert pairs(save(written(header)), chosen) == PAIRS


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"good": "fine"}, "which column is 'fine'"),
        ({"good": "1", "bad": "3"}, "has no column 3"),
        ({"good": "good", "bad": "1"}, "names one column twice"),
    ],
)
def test_a_wrong_choice_is_refused(save, chosen, message):
    with pytest.raises(InputError, match=message):
        pairs(save(written()), chosen)


@pytest.mark.parametrize("mark", ",;\t|")
def test_a_table_without_a_header_is_left_to_its_caller(save, mark):
    path = save(written(None, delimiter=mark), "a.txt")
    table = tables.read(path, COLUMNS, needs_header=False)
    assert table.header is None
    assert table.positions == {}
    assert [tuple(row.cells) for row in table.rows] == PAIRS


@pytest.mark.parametrize(
    "text",
    [
        "While it rained, we slept.\nWhen it stopped, we left.\n",
        "It cost 1,500 pounds.\n2,000 people came.\n",
        '"Stop," she said.\n"No," he said; then he ran.\n',
        "\tAn indented line.\n\tAnother.\n",
    ],
)
def test_prose_is_no_table(save, text):
    assert not tables.is_table(save(text, "a.txt"))


@pytest.mark.parametrize("above", ["My pairs\n\n", "Table 1\n", "# mine\n", "0,1\n"])
def test_a_table_without_a_header_may_have_a_title(save, above):
    assert pairs(save(above + written(None)), {"good": "1", "bad": "2"}) == PAIRS


def test_prose_under_a_column_of_numbers_is_a_footnote(save):
    path = save(written(("item", "good", "bad"), [*NUMBERED, (), ("All are my own", "", "")]))
    assert pairs(path) == PAIRS


def test_a_line_break_in_a_cell_is_no_blank_row(save):
    table = tables.read(save('good,n\n"a b\n",1\nc d,\n'), COLUMNS[:1])
    assert [row.cells[0] for row in table.rows] == ["a b", "c d"]


def test_a_header_of_one_known_name_is_found_under_as_wide_a_title(save):
    table = tables.read(save("Author,Me\n\ngood,age\na b,1\n"), COLUMNS[:1])
    assert [row.cells for row in table.rows] == [["a b", "1"]]


def test_a_first_row_that_may_be_a_header_is_not_read_as_an_item(save):
    names, by_number = ("Sentence A (fine)", "Sentence B (odd)"), {"good": "1", "bad": "2"}
    with pytest.raises(InputError, match=r"a\.csv:1: .* may be a header, or a row"):
        pairs(save(written(names)), by_number)
    assert pairs(save(written(names)), {"good": names[0], "bad": names[1]}) == PAIRS
    assert pairs(save(written(rows=[names, *PAIRS])), by_number) == [names, *PAIRS]


@pytest.mark.parametrize("value", [True, 0.5, datetime.date(2020, 3, 1)])
def test_a_word_that_a_spreadsheet_has_converted_is_refused(save, value):
    def column(word):
        return tables.read(save(workbook([["good"], [1984], [word]])), COLUMNS[:1])

    with pytest.raises(InputError, match=r"a\.csv:3: the spreadsheet has made"):
        column(value).check_as_typed(0)
    (retyped := column("true")).check_as_typed(0)
    assert [row.cells for row in retyped.rows] == [["1984"], ["true"]]


@pytest.mark.parametrize(
    "listed", ["a,2", " a , 2", ["a", "2"], "Bad=2, good=a", {"good": "a", "bad": "2"}]
)
def test_columns_are_chosen_in_the_same_forms_everywhere(listed):
    roles = ["good", "bad", "group"]
    assert tables.parse_choice(listed, roles, roles[:2]) == {"good": "a", "bad": "2"}


@pytest.mark.parametrize("listed", ["a", "a,b,c", "a,b,good=c", "good=", "a,", "fine=a"])
def test_an_unclear_choice_of_columns_is_refused(listed):
    with pytest.raises(InputError, match=r"does not say which|role of a column"):
        tables.parse_choice(listed, ["good", "bad"], ["good", "bad"])


def test_a_word_in_a_list_is_no_header(save):
    word = [tables.Column("word", required=False)]
    table = tables.read(save("the\nlast\nword\nwins\n"), word, needs_header=False)
    assert [row.cells[0] for row in table.rows] == ["the", "last", "word", "wins"]


def test_a_quoted_cell_may_hold_a_line_break_and_a_tab(save):
    table = tables.read(save('id\ttext\n1\t"up\nand\taway"\n'), [tables.Column("text")])
    assert [row.cells for row in table.rows] == [["1", "up\nand\taway"]]
