import openpyxl
import pytest

from structgen import InputError
from structgen.families.t5 import model_key
from structgen.reporting.downstream import read_downstream


def read(tmp_path, text):
    (tmp_path / "scores.csv").write_bytes(text.encode())
    return read_downstream(tmp_path / "scores.csv")


@pytest.mark.parametrize(
    "text",
    [
        "model,SQuAD,PPL\nt5-base,86.5,-1.75\nt5-base-nl8,84,\n",
        "\ufeffModel;SQuAD;PPL\r\nBase;86,5;\u22121,75\r\n;;\r\nNL8;84;n/a\r\n",
        "Scores, 2022\n\nSQuAD\tPPL\tModel name\n86.5%\t-1.75\tT5 base\n84%\t-\tNL 8\nA note\n",
        'sep=,\nmodel, SQuAD, PPL, note,\nbase,"86,5","-1,75",ok,\nnl8,84,,,\nnl8,84,,again,\n',
        ",SQuAD,PPL\nbase,86.5,-1.75\nnl8,84,\n",
        '"SQuAD" "PPL"\n"base" 86.5 -1.75\n"nl8" 84 NA\n',
        ",model,SQuAD,PPL\n0,base,86.5,-1.75\n1,google/t5-efficient-base-nl8,84.0,\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    scores = read(tmp_path, text)
    assert list(scores) == ["SQuAD", "PPL"]
    assert scores["SQuAD"].to_dict() == {"t5-base": 86.5, "t5-base-nl8": 84}
    assert scores["PPL"].dropna().to_dict() == {"t5-base": -1.75}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("base,1\nnl8,2", "no header"),
        ("model,a\nbase,good", ":1: no column"),
        ("model,a\nbase,1\nnl8,2*", r":3: a is '2\*'"),
        ("model,a\nbase,86,5", ":2: has 3 cells"),
        ("model;a\nbase;1,234", ":2: the comma"),
        ("model;a\nbase;1,5\nnl8;1.234", ":2: the comma"),
        ("model,a\nbase,50%\nnl8,0.6", ":3: a mixes percentages"),
        ("model,a\nbase,1\nT5-Base,2", ":3: 'T5-Base' has other scores on line 2"),
        ("model,a,A\nbase,1,2", "two columns"),
        ("model,a,b\n,1,2", ":2: has scores but no model"),
    ],
)
def test_ambiguous_files_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("number", ["2,310.5", "2.310,5", "2\u00a0310,5", "\uff12310.5"])
def test_thousands_are_read_where_they_can_be_nothing_else(tmp_path, number):
    assert read(tmp_path, f"model;ppl\nbase;{number}\n")["ppl"].tolist() == [2310.5]


def test_a_spreadsheet_and_its_unicode_text_export(tmp_path):
    rows = [["Tay's scores"], ["architecture", "Model", "SQuAD"], ["T5", "NL8", 84.25]]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "scores.xlsx")
    text = "".join("\t".join(map(str, row)) + "\r\n" for row in rows)
    (tmp_path / "scores.txt").write_bytes(text.encode("utf-16"))
    for name in ("scores.xlsx", "scores.txt"):
        assert read_downstream(tmp_path / name).to_dict() == {"SQuAD": {"t5-base-nl8": 84.25}}


@pytest.mark.parametrize(
    ("refused", "remedied", "expected"),
    [
        ("base,1\n", "model,SuperGLUE,SQuAD,perplexity\nbase,1,,\n", [1]),
        ("model,a\nbase,good", "model,a,b\nbase,good,2", [2]),
        ("model,a\nbase,1\nnl8,2*", "model,a\nbase,1\nnl8,", [1]),
        ("model;a\nbase;1,234", "model;a\nbase;1.234", [1.234]),
        ("model,a\nbase,50%\nnl8,0.6", "model,a\nbase,50%\nnl8,60%", [50, 60]),
        ("model,a\nbase,1\nT5-Base,2", "model,a\nT5-Base,2", [2]),
        ("model,a,A\nbase,1,2", "model,a,b\nbase,1,2", [1, 2]),
        ("model,a,b\n,1,2", "model,a,b\nbase,1,2", [1, 2]),
    ],
)
def test_each_remedy_works(tmp_path, refused, remedied, expected):
    with pytest.raises(InputError):
        read(tmp_path, refused)
    assert read(tmp_path, remedied).to_numpy().ravel().tolist() == expected


def test_rounded_widths_name_the_same_model():
    assert model_key("FF 1K") == model_key("t5-base-ff1000") == model_key("t5-base-ff1024")
    assert model_key("t5-small-nl8") != model_key("NL8")
