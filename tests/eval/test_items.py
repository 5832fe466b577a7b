"""The table of items, from folders that the commands have just written."""

import csv
import gzip
import json
import re
import shutil

import pandas as pd
import pyarrow as pa
import pytest

import structgen
from structgen.errors import InputError
from structgen.reporting import item_files

PAIRS = """\
item,good,bad,verb type,frequency,code,step,note
1,The otter swims here.,The otter swim here.,motion,3.50,007,a,=1+1
2,A kettle is hot here.,A kettle are cold here.,state,-2,010,b,"one, two"
3,The otters swim in the lake.,The otters swims in the lake.,motion,NA,011,c,
3,The otters swim in the lake.,The otters swims in the lake.,motion,4,012,d,
"""


@pytest.fixture(scope="module")
def scored(gpt2, t5, tmp_path_factory):
    """Two models on a table that is then deleted."""
    home = tmp_path_factory.mktemp("items")
    (home / "mine.csv").write_text(PAIRS)
    for name, model in (("gpt2", gpt2), ("t5", t5)):
        structgen.evaluate(model, suite="pairs", data=home / "mine.csv", out=home / name)
    (home / "mine.csv").unlink()
    return home


def assert_means_are_the_scores(folder):
    means = structgen.items(folder).groupby("run")["correct"].mean()
    scores = structgen.results(folder).query("metric == 'accuracy' and level == 'whole'")
    assert means.to_dict() == pytest.approx(scores.set_index("run")["value"].to_dict())


def test_a_row_has_the_text_the_scores_and_every_column_of_a_deleted_file(scored, saved_items):
    table = structgen.items(scored / "gpt2")
    stored = saved_items(scored / "gpt2", "mine")
    assert table["good_sentence"][1] == "A kettle is hot here."
    assert table["margin"].tolist() == [item["good"] - item["bad"] for item in stored]
    assert table["correct"].tolist() == [int(item["good"] > item["bad"]) for item in stored]
    assert list(table)[-6:] == ["item", "verb type", "frequency", "code", "file_step", "note"]
    assert table["frequency"].fillna(0).tolist() == [3.5, -2, 0, 4]
    assert table["code"].tolist() == ["007", "010", "011", "012"]
    assert all(re.fullmatch(r"[a-z]\w*", name) for name in list(table)[:-6])
    assert_means_are_the_scores(scored)


def test_an_item_has_one_id_in_all_runs_and_a_repeated_one_has_another(scored):
    first, second = (rows.tolist() for _, rows in structgen.items(scored).groupby("run")["item_id"])
    assert first == second
    assert len(set(first)) == 4


@pytest.mark.parametrize(("name", "separator"), [("items.csv", ","), ("items.TSV", "\t")])
def test_text_files_have_cells_as_typed_and_no_formula(scored, cli, tmp_path, name, separator):
    assert cli("items", scored / "t5", "--out", tmp_path / name, "--json").json["rows"] == 4
    with (tmp_path / name).open(newline="") as stream:
        rows = list(csv.DictReader(stream, delimiter=separator))
    assert [row["frequency"] for row in rows] == ["3.50", "-2", "NA", "4"]
    assert [row["note"] for row in rows] == ["'=1+1", "one, two", "", ""]


def test_parquet_holds_the_dataframe(scored, tmp_path):
    table = structgen.items(scored, out=tmp_path / "items.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "items.parquet"), table)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "-3"], [1, None, -3]),
        (["TRUE", "false"], [True, False]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["12345678901234567890"], ["12345678901234567890"]),
        (["-", "1"], ["-", "1"]),
    ],
)
def test_a_column_becomes_numbers_only_if_nothing_is_lost(cells, expected):
    assert item_files.typed(pa.chunked_array([cells])).to_pylist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "items.xlsx"}, "End it in .csv"),
        ({"split": "mien"}, "Did you mean 'mine'"),
        ({"suite": "blimp"}, "Choose from: mine, pairs"),
        ({"checkpoints": "first"}, "all, last, mean"),
    ],
)
def test_what_no_run_has_is_refused(scored, options, message):
    with pytest.raises(InputError, match=message):
        structgen.items(scored, **options)


def test_a_damaged_run_is_named_and_left_out(scored, tmp_path, caplog):
    shutil.copytree(scored, tmp_path / "copy")
    (tmp_path / "copy/t5/items/mine.jsonl").write_text("")
    assert structgen.items(tmp_path / "copy")["run"].nunique() == 1
    assert "mine.jsonl is cut short" in caplog.text


def test_a_sentence_in_each_row_keeps_the_columns_of_both(gpt2, tmp_path):
    (tmp_path / "a.csv").write_text(
        "item,sentence,label,noun,rating\n1,It swims.,good,it,7\n1,It swim.,bad,it,2\n"
    )
    structgen.evaluate(gpt2, suite="pairs", data=tmp_path / "a.csv", out=tmp_path / "out")
    row = structgen.items(tmp_path / "out").iloc[0, -4:]
    assert row.to_dict() == {"item": 1, "noun": "it", "rating_good": 7, "rating_bad": 2}


@pytest.mark.parametrize(
    "options", [{"suite": "ewok"}, {"suite": "pairs", "columns": "Target1,Target2"}]
)
def test_ewoks_text_is_nowhere(gpt2, write_lines, tmp_path, options):
    texts = {"Context1": "The otter swims.", "Context2": "The otter is hot.", "ConceptA": "otter"}
    texts |= {"Target1": "Some otters swim.", "Target2": "Some otters are cold."}
    data = write_lines("a.jsonl", [texts | {"ContextDiff": "antonym", "TargetDiff": "swap"}])
    structgen.evaluate(gpt2, data=data, out=tmp_path / "out", **options)
    table = structgen.items(tmp_path / "out", out=tmp_path / "out/items.csv")
    assert table["ContextDiff"].tolist() == ["antonym"]
    for path in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        content = path.read_bytes()
        assert b"otter" not in (gzip.decompress(content) if path.suffix == ".gz" else content)


def test_syntaxgym_has_a_row_for_each_condition_and_counts_each_verdict_once(gpt2, tmp_path):
    def condition(name, *regions):
        numbered = [{"region_number": n, "content": text} for n, text in enumerate(regions, 1)]
        return {"condition_name": name, "regions": numbered}

    conditions = [condition("match", "It", "swims"), condition("mismatch", "It", "swim")]
    item = {"item_number": 5, "list": "B", "conditions": conditions}
    suite = {"predictions": ["(2;%match%) < (2;%mismatch%)"], "items": [item]}
    (tmp_path / "a.json").write_text(json.dumps(suite))
    structgen.evaluate(gpt2, suite="syntaxgym", data=tmp_path / "a.json", out=tmp_path / "out")
    table = structgen.items(tmp_path / "out")
    assert table[["condition", "sentence", "region_2", "list"]].to_numpy().tolist() == [
        ["match", "It swims", "swims", "B"],
        ["mismatch", "It swim", "swim", "B"],
    ]
    assert table["correct"].dropna().tolist() == [table["bits_2"][0] < table["bits_2"][1]]
    assert table["item_id"].nunique() == 1
    assert_means_are_the_scores(tmp_path / "out")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A fine-tuning with a measure, on a task whose folder is then deleted."""
    home = tmp_path_factory.mktemp("tuned")
    (home / "task").mkdir()
    splits = {
        "train": [f"a {noun} .,{noun} a ?,,1" for noun in "bcde"],
        "test": ["a f .,f a ?,,2", "a b .,b a ?,,3"],  # The second was trained on.
        "gen": ["a b c .,c a b ?,b a c ?,4", "a d e .,e a d ?,d a e ?,5"],
    }
    for name, rows in splits.items():
        (home / f"task/{name}.csv").write_text("\n".join(["source,target,linear,depth", *rows]))
    structgen.finetune(
        "gpt2-smoke-nl1-dm8-ff8-nh1",
        task=home / "task",
        out=home / "run",
        steps=4,
        batch_size=2,
        checkpoint_every=2,
        mean_from_step=4,
        measure="preference",
    )
    shutil.rmtree(home / "task")
    return home / "run"


def test_a_fine_tuning_gives_its_outputs_and_its_measure_at_every_checkpoint(tuned):
    table = structgen.items(tuned)
    assert table.groupby(["evaluator", "step"]).size().to_dict() == {
        ("preference", 2): 2,
        ("preference", 4): 2,
        ("task", 2): 4,
        ("task", 4): 4,
    }
    gen = table.query("in_mean").query("split == 'gen'")
    assert gen["prediction"].tolist() == (tuned / "predictions/gen-4.txt").read_text().splitlines()
    assert gen["linear_target"].tolist() == ["b a c ?", "d a e ?"]
    assert gen["depth"].tolist() == [4, 5]
    assert gen["item_id"].tolist() == table.query("subtask == 'gen'")["item_id"][:2].tolist()


def test_an_answer_that_was_trained_on_has_no_number(tuned):
    test = structgen.items(tuned, split="test", checkpoints="last")
    assert test["correct"].isna().tolist() == [False, True]
    assert test["outcome"][1] == "left_out"


@pytest.mark.parametrize(("checkpoints", "steps"), [("mean", {4}), (2, {2}), ("2,4", {2, 4})])
def test_it_can_be_narrowed(tuned, checkpoints, steps):
    table = structgen.items(tuned, checkpoints=checkpoints, suite="task", split="gen")
    assert set(table["step"]) == steps
    assert len(table) == 2 * len(steps)


def test_a_fine_tunings_stored_scores_are_its_rows(tuned):
    stored = json.loads((tuned / "results.json").read_text())
    nested = {
        (checkpoint["step"], split, metric): value
        for checkpoint in stored["checkpoints"]
        for split in ("test", "gen")
        for metric, value in checkpoint[split].items()
    }
    table = structgen.results(tuned).query("split != ''")
    rows = {(row.step, row.split, row.metric): row.value for row in table.itertuples()}
    assert rows == nested
    assert set(table.query("split == 'test'")["count"]) == {1}
    gen = structgen.items(tuned, suite="task", split="gen", checkpoints="last")
    assert gen["linear"].mean() == rows[4, "gen", "linear"]


def test_a_setting_that_no_label_shows_has_a_column(tuned, tmp_path):
    for name, rate in (("slow", 0.001), ("fast", 0.01)):
        shutil.copytree(tuned, tmp_path / name, ignore=shutil.ignore_patterns("measures"))
        record = json.loads((tmp_path / name / "run.json").read_text())
        record["settings"]["Optimizer"]["learning_rate"] = rate
        (tmp_path / name / "run.json").write_text(json.dumps(record))
    rates = structgen.items(tmp_path).groupby("run")["learning_rate"].first()
    assert rates.to_dict() == {str(tmp_path / "slow"): 0.001, str(tmp_path / "fast"): 0.01}
    assert "learning_rate" not in structgen.items(tuned)
