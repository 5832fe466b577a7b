"""A user's own pairs, and Zorro's: the same sentences score alike in every form."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.eval.evaluator import Request
from structgen.eval.pairs import zorro
from structgen.eval.pairs.own_pairs import OwnPairs
from structgen.eval.pairs.zorro import Zorro
from structgen.stages.evaluation import evaluate

PAIRS = [
    ("The otter swims.", "The otter swim."),
    ("It is hot.", "It are hot, in the lake; here."),
    ('"Some kettles" are cold.', '"Some kettles" is.'),
]


def table(header=("good", "bad"), rows=PAIRS, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([header, *rows])
    return text.getvalue()


def read(path, kind=OwnPairs, subtasks=None):
    request = Request("pairs" if kind is OwnPairs else "zorro", path, subtasks)
    subtasks = kind.__new__(kind).read(kind.locate(request), request)
    return {name: [(pair.good, pair.bad) for pair in pairs] for name, pairs in subtasks.items()}


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_every_suite_scores_a_pair_as_blimp_does(family, request, write_lines, saved_items):
    model, rows = (
        request.getfixturevalue(family),
        [{"sentence_good": g, "sentence_bad": b} for g, b in PAIRS],
    )
    folder = write_lines("a.jsonl", rows).parent
    (folder / "a.csv").write_text(table())
    (folder / "a.txt").write_text("".join(f"{bad}\n{good}\n" for good, bad in PAIRS))
    outcomes = []
    for suite, name, lines in [
        ("blimp", "a.jsonl", [1, 2, 3]),
        ("pairs", "a.csv", [2, 3, 4]),
        ("zorro", "a.txt", [1, 3, 5]),
    ]:
        results = evaluate(model, suite=suite, data=folder / name, out=folder / suite)
        items = saved_items(folder / suite, "a")
        assert ([item.pop("line") for item in items], results["data_name"]) == (lines, "a")
        outcomes.append((results["accuracy"], results["subtasks"], items))
    assert outcomes[0] == outcomes[1] == outcomes[2]


FORMS = {
    "a.csv": table(),
    "a.CSV": "\ufeff" + table(("Sentence_Good ", " BAD sentence"), delimiter=";"),
    "a.csv.gz": "My pairs, good and bad\n,\nsep=|\n" + table(delimiter="|") + "|\n\n",
    "a.txt": table(("grammatical", "ungrammatical"), delimiter="\t", lineterminator="\r"),
    "a.tsv": "".join(f"{good}\t{bad}\n" for good, bad in [("good", "bad"), *PAIRS]),
    "a.r": table(("", "bad", "good", "note"), [(1, b, g) for g, b in PAIRS], quoting=csv.QUOTE_ALL),
    "a.padded": table(rows=[(f" {good} ", bad, "") for good, bad in PAIRS]),
    "a.joined": table(rows=PAIRS[:1]) + "\ufeff" + table(("GOOD", "Bad"), PAIRS[1:]),
    "a.na": table(("good", "bad", "subtask"), [(*pair, "NA") for pair in PAIRS]),
    "a.jsonl": "\n\n".join(json.dumps({"id": 1, "Good": g, "Bad": f"{b} "}) for g, b in PAIRS),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_reads_alike_however_it_was_saved(name, tmp_path):
    content = FORMS[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert read(tmp_path / name) == {"a": PAIRS}


SENTENCES = st.text("ab ,;|\t\n\"'é{", min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_whatever_a_spreadsheet_writes_comes_back(tmp_path_factory, pairs, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(table(rows=pairs, delimiter=delimiter))
    assert read(path) == {"written": pairs}


def test_files_and_a_column_name_subtasks(gpt2, cli, tmp_path):
    rows = [(*pair, name) for pair, name in zip(PAIRS, ("Near", "NA", "near"), strict=True)]
    (tmp_path / "a.csv").write_text(table(("good", "bad", "subtask"), rows))
    (tmp_path / "b.tsv").write_text(FORMS["a.tsv"])
    (tmp_path / "notes.md").write_text("Mine.")
    assert read(tmp_path) == {"Near": PAIRS[::2], "a": PAIRS[1:2], "b": PAIRS}
    command = ("evaluate", gpt2, "--suite", "pairs", "--data", tmp_path)
    whole, part = cli(*command, "--json").json, cli(*command, "--subtasks", "near", "--json").json
    assert whole["partial"] is False
    assert whole["total"] == 6
    assert part["missing"] == ["a", "b"]
    assert "do not compare" not in cli(*command).out
    (tmp_path / "near.csv").write_text(table())
    assert "near.csv:2: the subtask 'Near' is also in" in cli(*command).err


def test_a_context_is_read_as_ewoks_is(gpt2, write_lines, saved_items):
    row = {"Context1": "A kettle is on the stove.", "Target1": "It is hot.", "Target2": "It swims."}
    folder = write_lines("ewok/a.jsonl", [row]).parents[1]
    (folder / "a.csv").write_text(table(("context", "good", "bad"), [row.values()]))
    evaluate(gpt2, suite="ewok", data=folder / "ewok", out=folder / "theirs")
    evaluate(gpt2, suite="pairs", data=folder / "a.csv", out=folder / "ours")
    assert saved_items(folder / "ours", "a") == [
        saved_items(folder / "theirs", "a")[0] | {"line": 2}
    ]


@pytest.mark.parametrize(
    ("kind", "name", "text", "message"),
    [
        (OwnPairs, "a.csv", "It swims.,It swim.\n", "a.csv:1: no header says which column"),
        (OwnPairs, "a.csv", "good,bad\n", "no pairs below its header"),
        (OwnPairs, "a.csv", "\n", "has no items"),
        (OwnPairs, "a.csv", "good,bad\na,b\nYes, a,b\n", "a.csv:3: has 3 cells"),
        (OwnPairs, "a.csv", "good,bad,note\na,b,\nYes, a,b,\n", "a.csv:3: 'Yes, a' may be"),
        (OwnPairs, "a.csv", "good,bad\na,b\nbad,good\n", "a.csv:3: is a second header"),
        (OwnPairs, "a.csv", "good,bad\na\n", "a.csv:2: has 1 cell"),
        (OwnPairs, "a.csv", "good,bad\na,\n", "a.csv:2: bad is ''"),
        (OwnPairs, "a.csv", 'good,bad\n"a,b\nc,d\n', "a.csv:2: broken quotes"),
        (OwnPairs, "a.csv", "good,bad,sentence_bad\na,b,c\n", "a.csv:1: has both 'bad' and"),
        (OwnPairs, "a.jsonl", '{"good": "a", "other": "b"}', "a.jsonl:1: lacks a good or a bad"),
        (OwnPairs, "a.jsonl", '{"good": "a", "bad": 1}', "a.jsonl:1: bad is 1"),
        (OwnPairs, "a.pickle", "", "is a pickle"),
        (Zorro, "a.txt", "title\nit swim .\nit swims .\n", "has 3 sentences"),
        (Zorro, "a.txt", "a\tb\nc\td\n", "a.txt:1: is JSON or a table. Use --suite pairs"),
        (Zorro, "a.txt", " \n", "has no items"),
    ],
)
def test_a_file_that_cannot_be_read_for_sure_is_refused(kind, name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, kind)


def test_zorro_is_found_in_its_repository_and_pooled_by_phenomenon(gpt2, tmp_path):
    home = tmp_path / "sentences/babyberta"
    home.mkdir(parents=True)
    for name in ("filler-gap-wh_question_object", "Filler-Gap-wh_question_subject", "README", "b"):
        (home / f"{name}.txt").write_bytes("it swim .\r\nit swims .\r\n\r\n".encode("utf-8-sig"))
    results = evaluate(gpt2, suite="zorro", data=tmp_path)
    assert {n: (p["total"], p["partial"]) for n, p in results["phenomena"].items()} == {
        "filler-gap": (2, False)
    }
    assert (len(results["missing"]), results["extra"], results["data_name"]) == (21, ["b"], None)


def test_the_published_zorro_is_the_whole_suite(real_data):
    pairs = read(real_data / "zorro", Zorro)
    assert (sorted(pairs), len(zorro.SUITE.phenomena)) == (sorted(zorro.SUITE.subtasks), 13)
    assert sum(map(len, pairs.values())) == zorro.SUITE.items
    assert pairs["irregular-verb"][0][0].split()[1] == "chose"
