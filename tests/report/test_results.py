"""The long table, and tasks, suites, families and controls that the report has no code for."""

from pathlib import Path

import pytest

import structgen
from structgen.eval.stored.run_sets import find_runs
from structgen.tasks import SCORING_VERSION

NONE = {"pretraining": "none"}


def scores(share):
    rules = {"hierarchical": share, "linear": 1 - share, "other": 0.0}
    return {
        "dev": {"sequence_accuracy": 0.9},
        "test": {"sequence_accuracy": 1.0},
        "gen_rc": {"sequence_accuracy": share / 2, **rules},
        "gen_long_pp": {"sequence_accuracy": share / 4},
    }


def contrasts(written):
    return {(row["pre-training"], row["control"]) for row in written.table("controls")}


def test_the_long_table(lab):
    start = lab.pretrain("p", losses=(4.0, 3.0))
    lab.finetune("f", [0.2, 0.6], start=start, skip=1)
    lab.finetune("unfinished", 0.5, finished=False)
    lab.evaluate("e", 0.5, start=start)
    table = structgen.results(lab.root).iloc[:, :8]
    assert " ".join(table) == "run step evaluator split slice metric value count"
    rows = {Path(run).name: of_run.iloc[:, 1:] for run, of_run in table.groupby("run")}
    assert rows["e"].to_numpy().tolist() == [
        [1000, "blimp", "", "", "accuracy", 0.5, 100],
        [1000, "blimp", "", "a", "accuracy", 0.49, 50],
        [1000, "blimp", "", "b", "accuracy", 0.51, 50],
    ]
    assert rows["f"].query("metric == 'linear'").to_numpy().tolist() == [
        [500, "question", "gen", "", "linear", 0.8, 100],
        [1000, "question", "gen", "", "linear", 0.4, 100],
    ]
    assert rows["p"][["step", "value"]].to_numpy().tolist() == [[500, 4.0], [1000, 3.0]]
    assert "unfinished" not in rows


def test_a_structural_corpus_is_in_the_long_table(lab):
    lab.structures("structures/nested", "nested", depth=2.5)
    (row,) = structgen.results(lab.describe()).itertuples()
    assert row.kind == "structures"
    assert row.kind_setting == "nested"
    assert row.value == 2.5


def test_a_run_that_an_experiment_keeps_as_its_input_is_none_of_its_runs(lab):
    start = lab.pretrain("inputs/start")
    lab.stages.clear()
    lab.finetune("f", 0.5, start=start)
    (experiment,) = find_runs([str(lab.describe())])
    assert [run.folder.name for run in experiment.runs] == ["f"]


@pytest.fixture
def negation(lab):
    start = lab.pretrain("p")
    for seed, share in enumerate((0.6, 0.8)):
        labels = {"architecture": "t5-smoke", "pretraining": "childes"}
        lab.own_task(f"a{seed}", scores(share), labels, seed=seed, start=start)
        lab.own_task(f"b{seed}", scores(share - 0.4), labels | NONE, seed=seed)
    return lab


def test_a_users_task_has_each_gen_split_under_its_own_name(negation, drawn):
    written, figures = drawn(negation.describe())
    cell, _ = written.finetuned("gen_long_pp_sequence_accuracy")
    assert cell.labels["task"] == "negation"
    assert cell.mean == pytest.approx(0.175)
    first, _ = written.table("general-negation-gen_rc")
    assert float(first["gen_rc hierarchical"]) == pytest.approx(0.7)
    assert float(written.table("gen_rc-further")[0]["dev sequence accuracy"]) == 0.9
    assert "main auxiliary" not in written.path("negation-gen_rc.tex").read_text()
    gaps = {row["measure"]: float(row["difference"]) for row in written.table("controls")}
    assert gaps == pytest.approx(
        {"negation, gen_rc, hierarchical": 0.4, "negation, gen_long_pp, sequence accuracy": 0.1}
    )
    assert {name.removeprefix("negation-") for name in figures} == {
        *("gen_rc", "gen_rc-rules", "gen_rc-curves"),
        *("gen_long_pp", "gen_long_pp-curves"),
    }
    seeds = figures["negation-gen_long_pp"].draw().axes[1].collections[-1].get_offsets()
    assert seeds[:, 0].tolist() == pytest.approx([0.15, 0.2, 0.05, 0.1])
    assert seeds[:, 1].round().tolist() == [0, 0, 1, 1]  # A row for each cell.
    error, _ = written.table("gen_rc-errors")
    assert error["output"] == "a not y b"
    assert error["class"] == "linear"


@pytest.mark.parametrize(
    ("layout", "name", "column"),
    [
        ("genre", "table-2-negation-gen_rc", "childes"),
        ("corpus-size", "figure-5", "negation, gen_rc, hierarchical"),
        ("concatenation", "table-3", "negation, gen_rc, hierarchical"),
    ],
)
def test_a_users_task_in_the_papers_layouts(negation, report, layout, name, column):
    row = report(negation.describe(layout)).table(name)[0]
    assert float(row[column]) == pytest.approx(0.7)


@pytest.mark.parametrize("task", ["question", "runs", "../Runs: 100%"])
def test_a_users_task_takes_no_other_tables_place(lab, report, task):
    lab.finetune("built in", 0.3, NONE)
    gen = {"test": {"sequence_accuracy": 1.0}, "gen": {"sequence_accuracy": 0.125}}
    lab.own_task("own", gen, NONE, task=task)
    written = report(lab.describe())
    assert [cell.runs for cell in written.finetuned()] == [1, 1]
    tables = [path.read_text() for path in written.folder.glob("tables/*.csv")]
    assert sum(",0.125" in text for text in tables) == 1
    assert sum(text.startswith("scale,folder,seeds") for text in tables) == 1
    assert written.table("general-question")[0]["gen main auxiliary accuracy"] == "0.3"


@pytest.mark.parametrize(("second", "has_dev"), [("d", True), ("other", False), (None, False)])
def test_dev_is_averaged_only_where_every_run_has_the_same(lab, report, second, has_dev):
    lab.own_task("a", scores(0.2), NONE)
    later = {split: found for split, found in scores(0.4).items() if second or split != "dev"}
    lab.own_task("b", later, NONE, seed=1, dev=second)
    (cell,) = report(lab.describe()).finetuned("gen_rc_hierarchical")
    assert cell.runs == 2
    assert cell.mean == pytest.approx(0.3)
    assert ("dev_sequence_accuracy" in cell.metrics) == has_dev


def test_a_split_that_some_checkpoints_lack_has_no_mean(lab, report):
    lab.own_task("resumed", scores(0.2), NONE)
    before = {split: found for split, found in scores(0.2).items() if split != "dev"}
    points = [{"step": 500, **before}, {"step": 1000, **scores(0.2)}]
    lab.amend("resumed", "results.json", checkpoints=points)
    (cell,) = report(lab.describe()).cells
    assert "test_sequence_accuracy" in cell["metrics"]
    assert "dev_sequence_accuracy" not in cell["metrics"]


def test_each_category_is_in_the_page_the_files_and_the_long_table(lab, report):
    shares = {"deep": 0.25, "obj/subj": 1.0}
    gen = {f"sequence_accuracy/{name}": share for name, share in shares.items()}
    lab.own_task(
        "f", {"test": {"sequence_accuracy": 1}, "gen": {"sequence_accuracy": 0.4} | gen}, NONE
    )
    sizes = {"gen": {"deep": 4, "obj/subj": 1}}
    lab.amend("f", "results.json", scoring_version=SCORING_VERSION, category_sizes=sizes)
    written = report(lab.describe())
    assert written.findings[0]["sentence"] == "Gen sequence accuracy is 0.400."
    assert [
        (r["category"], r["items"], r["no pre-training"]) for r in written.table("categories")
    ] == [
        ("deep", "4", "0.25"),
        ("obj/subj", "1", "1.0"),
    ]
    for name in ("cells.csv", "runs.csv", "curves.csv"):
        assert "gen_sequence_accuracy_obj/subj" in (written.folder / name).read_text()
    rows = structgen.results(lab.root).query("level == 'subtask' and step == 1000")
    assert rows[["split", "slice", "metric", "value", "count"]].to_numpy().tolist() == [
        ["gen", "deep", "sequence_accuracy", 0.25, 4],
        ["gen", "obj/subj", "sequence_accuracy", 1.0, 1],
    ]


def test_a_setting_at_its_default_is_the_same_as_none(lab, report):
    for seed, decay in enumerate((None, 0.0, 0.1)):
        settings = lab.finetune(f"f{seed}", 0.5, NONE, seed=seed)["settings"]
        settings["Optimizer"] |= {} if decay is None else {"weight_decay": decay}
        lab.amend(f"f{seed}", "run.json", settings=settings)
    found = [(cell.labels["variant"], cell.runs) for cell in report(lab.describe()).finetuned()]
    assert found == [("weight_decay=0.0", 2), ("weight_decay=0.1", 1)]


def test_a_users_suite_and_a_task_scored_by_evaluate(lab, report):
    for name, bits in (("childes", 7.25), ("none", 9.0)):
        start = lab.pretrain(name, corpus=name)
        lab.evaluate(f"{name}-e", 0.5, {"pretraining": name}, suite="garden-paths", start=start)
        parts = {"np-z": {"bits": bits - 1, "total": 3}, "mv-rr": {"bits": bits + 1, "total": 4}}
        fields = {"main_metric": "bits", "bits": bits, "subtasks": parts, "interval": None}
        lab.amend(f"{name}-e", "results.json", **fields)
    lab.evaluate("task", 0.5, NONE, suite="negation", start=start)
    lab.amend("task", "run.json", rule={"scoring": "Greedy decoding.", "own_task": True})
    split = {"sequence_accuracy": 0.25, "intervals": {"sequence_accuracy": [0, 1]}, "total": 4}
    lab.amend("task", "results.json", subtasks={"gen_rc": split}, scoring_version=SCORING_VERSION)
    written = report(lab.describe())
    row, _ = written.table("general-suites")
    assert row["suite"] == "garden-paths"
    assert row["score"] == "7.25"
    assert row["items"] == "7"
    assert [row["childes"] for row in written.table("garden-paths-parts")] == ["6.25", "8.25"]
    assert [row["difference"] for row in written.table("controls")] == ["-1.75"]
    assert "725" not in written.text
    assert written.table("negation-gen_rc-evaluated")[0]["gen_rc sequence accuracy"] == "0.25"


def test_each_family_has_its_own_line_against_depth(lab, drawn):
    for layers in (1, 3):
        lab.finetune(f"t5-{layers}", layers / 10, {"architecture": f"t5-{layers}"}, layers=layers)
        lab.finetune(f"new-{layers}", layers / 5, {"architecture": f"new-{layers}"})
        lab.amend(f"new-{layers}", "run.json", architecture={"family": "new", "layers": layers})
    _, figures = drawn(lab.describe())
    lines = figures["question-depth"].draw().axes[2].lines[:2]
    assert [line.get_xydata().tolist() for line in lines] == [
        [[1, 0.2], [3, 0.6]],
        [[2, 0.1], [6, 0.3]],
    ]


def test_controls_come_from_the_plan_and_not_from_labels(lab, report):
    conditions = {
        "blank": ([], "none"),
        "real": (["a"], None),
        "scrambled": (["a"], "shuffled"),
        "real shuffled": (["b"], None),
        "none": (["c"], None),
    }
    for name, (corpora, control) in conditions.items():
        lab.finetune(name, 0.5, {"pretraining": name})
        lab.stages[-1] |= {"corpora": corpora, "control": control}
    blank = {(name, "no pre-training") for name in conditions if name != "blank"}
    assert contrasts(report(lab.describe())) == {("real", "scrambled"), *blank}


@pytest.mark.parametrize("plan_has_corpora", [False, True])
def test_controls_of_a_curriculum(lab, report, plan_has_corpora):
    rates = {
        "b": [[0, 9]],
        "a+b": [[9, 9]],
        "a mixed with b": [[1, 1]],
        "a then b": [[9, 0], [0, 9]],
    }
    for name, phases in rates.items():
        for control in (None, "shuffled") if name != "b" else (None,):
            label = f"{name} {control or ''}".strip()
            start = lab.pretrain(f"p {label}")
            corpora = [{"fingerprint": label, "train_chunks": 9}] * 2
            start["data"] = {"corpora": corpora, "phases": [{"rates": own} for own in phases]}
            start["sources"] = {"corpora": ["a.txt", "b.txt"]}
            lab.finetune(label, 0.5, {"pretraining": label}, start=start)
            if plan_has_corpora:
                lab.stages[-1] |= {
                    "corpora": ["b"] if name == "b" else ["a", "b"],
                    "control": control,
                }
    both = ("a+b", "a mixed with b")
    assert contrasts(report(lab.describe())) == {
        *((name, control) for name in (*both, "a then b") for control in ("b", f"{name} shuffled")),
        *(("a then b", name) for name in both),
        *(("a then b shuffled", f"{name} shuffled") for name in both),
    }


def test_a_corpus_is_not_taken_apart_by_its_name(lab, report):
    for name in ("c", "c+", "c shuffled"):
        lab.plan("corpus", f"corpus/{name}", {"pretraining": name})
        lab.finetune(name, 0.5, {"pretraining": name})
    assert not list(report(lab.describe()).folder.rglob("*controls*"))
