"""The layouts of pairs. The sentences are this file's own; the headers are the suites'."""

import json

import pytest

from structgen.errors import InputError
from structgen.eval.pairs.own_pairs import OwnPairs
from structgen.stages.evaluation import as_request

G1, B1, G2, B2 = "The yak hums.", "The yak hum.", "Two yaks hum.", "Two yaks hums."
BOTH = [("", G1, B1), ("", G2, B2)]


def read(path, columns=None):
    request = as_request("pairs", path, columns=columns)
    subtasks = OwnPairs.__new__(OwnPairs).read(OwnPairs.locate(request), request)
    return {name: [pair[1:] for pair in pairs] for name, pairs in subtasks.items()}


@pytest.fixture
def saved(tmp_path):
    """A file from rows, which are parted by / and whose cells are parted by commas."""

    def save(rows, name="a.csv"):
        text = rows.format(g1=G1, b1=B1, g2=G2, b2=B2).replace(" / ", "\n") + "\n"
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if name.endswith(".csv") else text.replace(",", "\t"))
        return path

    return save


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("clams.txt", "True,{g1} / False,{b1} / True,{g2} <eos> / False,{b2} <eos>"),
        ("multiblimp.tsv", "sen,prefix,wrong_sen / {g1},The yak,{b1} / {g2},,{b2}"),
        ("rublimp.csv", "source_sentence,target_sentence,PID / {g1},{b1},x / {g2},{b2},x"),
        ("jblimp.csv", "bad_sentence_raw,bad_sentence,good_sentence / x,{b1},{g1} / x,{b2},{g2}"),
        ("climp.csv", ",0,1,2,3 / 0,p,q,{g1},1 / 1,p,q,{b1},0 / 2,p,q,{g2},1 / 3,p,q,{b2},0"),
        ("ba_construction_1000.csv", "{g1} / {b1} / {g2} / {b2}"),
        ("label last.csv", "{b1},bad / {g1},good / {g2},good / {b2},bad"),
        ("long.csv", "sentence,label / {g1},1 / {b1},0 / {b2},0 / {g2},1"),
        ("items.csv", "item,condition,text / 1,gram,{g1} / 2,gram,{g2} / 2,bad,{b2} / 1,bad,{b1}"),
        ("starred.csv", "sentence,judgment / {g1}, / {b1},* / {g2}, / {b2},*"),
        ("floats.csv", "sentence,label / {g1},1.0 / {b1},0.0 / {g2},1.0 / {b2},0.0"),
        ("titled.csv", "Table 1,, / ,good,{g1} / ,bad,{b1} / ,good,{g2} / ,bad,{b2}"),
        ("short.csv", "ungram,gram / {b1},{g1} / {b2},{g2}"),
        ("no context.csv", "context,good,bad / NaN,{g1},{b1} / -,{g2},{b2}"),
        ("school.csv", "incorrect,correct / {b1},{g1} / {b2},{g2}"),
        ("begun.csv", "prefix,good,bad / the yak,{g1},{b1} / Two,{g2},{b2}"),
        ("gap.csv", "sentence,good,bad / The yak ___.,hums,hum / Two yaks [MASK].,{g2},{b2}"),
    ],
)
def test_a_layout_needs_no_option(saved, name, rows):
    assert list(read(saved(rows, name)).values()) == [BOTH]


def test_a_context_under_another_name_is_not_lost(saved):
    assert read(saved("Preamble,good,bad / Hark.,{g1},{b1}")) == {"a": [("Hark.", G1, B1)]}


def test_an_index_is_not_scored_as_a_sentence(saved):
    path = saved(",a,b / 0,{g1},{b1} / 1,{g2},{b2}")
    with pytest.raises(InputError, match="holds numbers or labels"):
        read(path, "1,2")
    assert read(path, "a,b") == {"a": BOTH}


def test_a_good_sentence_meets_each_bad_one_under_it(saved):
    path = saved("True,{g1} / False,{b1} / False,{b2}", "a.txt")
    assert read(path) == {"a": [("", G1, B1), ("", G1, B2)]}


def test_the_table_that_clams_writes_for_bert(saved):
    path = saved("near,de,{g1},{b1} / far,de,{g2},{b2}", "forbert.tsv")
    assert read(path) == {"near": BOTH[:1], "far": BOTH[1:]}


def test_a_prefix_is_read_after_the_context(saved):
    path = saved("context,prefix,good,bad / Look.,The,theme is,theme are / ,NA,{g1},{b1}")
    assert read(path) == {"a": [("Look. The", "theme is", "theme are"), BOTH[0]]}


def test_a_subtask_on_a_groups_first_row_is_the_whole_groups(saved):
    path = saved("subtask,good,bad / 1,{g1},{b1} / ,{g2},{b2} / 2,{g1},{b1} / ,{g2},{b2}")
    assert read(path) == {"1": BOTH, "2": BOTH}


@pytest.mark.parametrize(
    ("rows", "message", "columns", "repaired"),
    [
        ("{b1},{g1} / {b2},{g2}", "a.csv:1: no header says", "2,1", None),
        (
            "1,{g1},x / 0,{b1},x / 1,{g2},x / 0,{b2},x",
            "one sentence in each",
            "sentence=2,label=1",
            None,
        ),
        (
            "source_sentence,target_sentence / {b1},{g1} / {b2},{g2}",
            "--columns GOOD,BAD",
            "target_sentence,source_sentence",
            None,
        ),
        (
            "s,good,bad / {g1},1,0 / {b1},0,1 / {g2},1,0 / {b2},0,1",
            "a.csv:2: .* holds numbers or labels",
            "sentence=s,label=good",
            None,
        ),
        (
            "sentence,label / {g1},1 / {g2},1 / {b1},0 / {b2},0",
            "a.csv:2: this item has 1 good and 0 bad",
            None,
            "item,sentence,label / 1,{g1},1 / 2,{g2},1 / 1,{b1},0 / 2,{b2},0",
        ),
        (
            "sentence,condition / {g1},1 / {b1},0",
            "a.csv:2: the condition '1' does not say",
            None,
            "sentence,condition / {g1},good / {b1},bad / {g2},good / {b2},bad",
        ),
        (
            "item,sentence,label / 1,{g1},1 / ,{b1},0",
            "a.csv:3: has no item",
            None,
            "item,sentence,label / 1,{g1},1 / 1,{b1},0 / 2,{g2},1 / 2,{b2},0",
        ),
        (
            "subtask,sentence,label / a,{g1},1 / b,{b1},0",
            "a.csv:3: has another subtask",
            None,
            "subtask,sentence,label / a,{g1},1 / a,{b1},0 / a,{g2},1 / a,{b2},0",
        ),
        (
            "prefix,good,bad / The yak,{g1},hum.",
            "a.csv:2: only the good sentence begins",
            None,
            "prefix,good,bad / The yak,{g1},{b1} / ,{g2},{b2}",
        ),
    ],
)
def test_what_is_unclear_is_refused_and_the_remedy_works(saved, rows, message, columns, repaired):
    with pytest.raises(InputError, match=message):
        read(saved(rows))
    assert read(saved(repaired or rows), columns) == {"a": BOTH}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("subtask,good,bad / x,{g1},{b1} / x,{g1},{b1} / @,{g2},{b2}", "4: has no subtask"),
        ("subtask,context,good,bad / x,Look.,{g1},{b1} / ,@,{g2},{b2}", "3: has no context"),
        ("prefix,good,bad / The yak,hums,hum / @,{g2},{b2}", "3: has no prefix"),
    ],
)
def test_a_blank_that_may_be_a_merged_cell_must_be_filled_in(saved, rows, message):
    with pytest.raises(InputError, match=f"a.csv:{message}"):
        read(saved(rows.replace("@", "")))
    assert list(read(saved(rows.replace("@", "NA"))).values())[-1][-1] == BOTH[1]


@pytest.mark.parametrize("columns", ["yes", "a,b,c", "a,b,good=c", "a,", "good=a,label=b"])
def test_columns_that_make_no_sense_are_refused(saved, columns):
    with pytest.raises(InputError, match="--columns"):
        read(saved("good,bad / {g1},{b1}"), columns)


def test_columns_name_the_fields_of_json_too(write_lines):
    path = write_lines("a.jsonl", [{"no": B1, "yes": G1, "kind": 7}])
    assert read(path, ["yes", "no", "subtask=kind"]) == {"7": BOTH[:1]}


def test_a_folder_of_plain_text_or_of_folders(saved):
    saved("Licensed to all.", "clams/LICENSE.txt")
    assert list(read(saved("True,{g1} / False,{b1}", "clams/simple.txt").parent)) == ["simple"]
    paths = [saved("sen,wrong_sen / {g1},{b1}", f"all/{code}/data.tsv") for code in ("deu", "eng")]
    assert list(read(paths[0].parents[1])) == ["deu/data", "eng/data"]


def test_any_text_names_a_subtask(gpt2, cli, write_lines, tmp_path):
    names = ["sg/pl", "sg_pl", "../up", "island effects", "x" * 300]
    data = write_lines("a.jsonl", [{"subtask": name, "good": G1, "bad": B1} for name in names])
    command = ("evaluate", gpt2, "--suite", "pairs", "--data", data, "--json")
    results = cli(*command, "--out", tmp_path / "out").json
    assert list(results["subtasks"]) == names
    assert len(list(tmp_path.glob("out/items/*.jsonl"))) == len(names)
    assert json.dumps(cli(*command, "--out", tmp_path / "out").json) == json.dumps(results)
    assert list(cli(*command, "--subtasks", "island effects").json["subtasks"]) == names[3:4]


def test_multiblimp_and_the_aann_items(real_data):
    (pairs,) = read(real_data / "multiblimp").values()
    assert (len(pairs), {context for context, _, _ in pairs}) == (770, {""})
    (pairs,) = read(real_data / "aann", "aann,no_article").values()
    context, good, bad = pairs[0]
    assert (len(pairs), context, good.split()[1:]) == (2027, "The family spent", bad.split())
