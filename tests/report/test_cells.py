"""Which runs are averaged, and how those without results are marked."""

import shutil

import pytest

from structgen import files

CHILDES = {"architecture": "t5-smoke", "pretraining": "childes"}


def test_seeds_are_averaged_over_the_checkpoints_of_the_mean(lab, report):
    start = lab.pretrain("p", CHILDES)
    for seed, last in enumerate((0.4, 0.8)):
        lab.finetune(f"f{seed}", [0.0, 0.6, last], CHILDES, seed=seed, start=start, skip=1)
    written = report(lab.describe())
    (cell,) = written.finetuned()
    assert cell.runs == 2
    assert cell.over == "fine-tuning"
    assert cell.steps == [1000, 1500]
    assert (cell.mean, cell.sd) == pytest.approx((0.6, 0.02**0.5))
    assert "mean over 2 checkpoints (steps 1000, 1500)" in written.text


def test_runs_of_one_pretrained_model_count_as_one_seed(lab, report):
    for first, shares in enumerate([(0.1, 0.2, 0.3), (0.4, 0.6), (0.8,)]):
        labels = CHILDES | {"pretraining_seed": first}
        start = lab.pretrain(f"p{first}", labels, seed=first)
        for seed, share in enumerate(shares):
            lab.finetune(f"f{first}{seed}", share, labels, seed=seed, start=start)
    (cell,) = report(lab.describe()).finetuned()
    assert cell.runs == 6
    assert cell.over == "pre-training"
    assert (cell.mean, cell.sd) == pytest.approx((0.5, 0.3))
    assert cell.interval == [0, 1]  # Student's runs from -0.245 to 1.245.


@pytest.mark.parametrize("change", ["rate", "data", "mean", "corpus", "earlier rate", "weights"])
def test_equal_labels_do_not_join_different_runs(lab, report, change):
    starts = [lab.pretrain("p")] * 2
    options = {"rate": {"rate": 0.5}, "data": {"available": 999}, "mean": {"skip": 1}}
    if change == "weights":
        starts = ["hub/one", "hub/other"]
    elif change in ("corpus", "earlier rate"):
        starts[1] = lab.pretrain("q", **({"corpus": "c4"} if change == "corpus" else {"rate": 0.5}))
    lab.finetune("a", [0.2, 0.2], CHILDES, start=starts[0])
    lab.finetune("b", [0.8, 0.8], CHILDES, seed=1, start=starts[1], **options.get(change, {}))
    first, second = report(lab.describe("genre")).finetuned()
    assert (first.mean, second.mean) == pytest.approx((0.2, 0.8))
    assert first.labels["variant"] != second.labels["variant"]


def test_bare_runs_are_named_from_their_records(lab, report):
    lab.finetune("a", 0.2, start=lab.pretrain("p"))
    lab.finetune("b", 0.3)
    lab.finetune("c", 0.4, rate=0.5)
    named = [
        (c.labels["pretraining"], c.labels.get("variant")) for c in report(lab.root).finetuned()
    ]
    assert named == [
        ("childes", None),
        ("none", "learning_rate=0.001"),
        ("none", "learning_rate=0.5"),
    ]


def test_nothing_is_counted_twice(lab, report, tmp_path):
    for seed, share in enumerate((0.2, 0.4)):
        lab.finetune(f"f{seed}", share, CHILDES, seed=seed)
    folder = lab.describe()
    copy = shutil.copytree(folder, tmp_path / "copy")
    loose = shutil.copytree(folder / "f0", tmp_path / "loose")
    (folder / "loop").symlink_to(folder)
    written = report(folder, folder, folder / "f1", copy, loose)
    (cell,) = written.finetuned()
    assert cell.runs == 2
    assert cell.mean == pytest.approx(0.3)
    assert "Left out: 2 runs with the settings and seeds of another" in written.text


@pytest.mark.parametrize(("rate", "runs"), [(1, [2]), (2, [1, 1])])
def test_experiments_join_only_if_they_differ_in_seeds_alone(new_lab, report, rate, runs):
    folders = []
    for seed, setting in enumerate((1, rate)):
        lab = new_lab(f"e{seed}")
        lab.finetune("f", 0.5, CHILDES, seed=seed)
        folders.append(lab.describe(settings={"seeds": [seed], "rate": setting}))
    assert [cell.runs for cell in report(*folders).finetuned()] == runs


def test_half_finished_experiment(lab, report):
    def labels(name, seed=0):
        return {"pretraining": name, "task": "question", "seed": seed}

    lab.finetune("a0", 0.2, labels("a"))
    lab.finetune("a1", 0.9, labels("a"), seed=1, finished=False)
    lab.finetune("b", 0.2, labels("b"), available=10_000)
    lab.plan("finetune", "c", labels("c"), missing="No corpus c was given.")
    lab.plan("vocab", "vocab/d")
    lab.plan("finetune", "d", labels("d"), needs=["vocab/d"])
    lab.plan("finetune", "e", labels("e"))
    lab.finetune("f", 0.2, labels("f"))
    (lab.root / "f" / "results.json").write_text('{"format_version": 1, "step": 5}')
    failure = {"stage": "vocab/d", "type": "OSError", "error": "Disk full."}
    files.write_record(lab.root / "failures" / "vocab--d.json", failure, 1)
    written = report(lab.describe())
    marks = ["1 of 2 runs", "partial", "missing", "failed", "not started", "unreadable"]
    assert [cell.marks for cell in written.finetuned()] == [[mark] for mark in marks]
    assert written.finetuned()[0].mean == 0.2
    rows, marks[1] = written.table("general-question"), ""  # A sample of gen is no badge.
    assert [row["gen main auxiliary accuracy marks"] for row in rows] == marks
    assert all(mark in written.path("general-question.tex").read_text() for mark in marks)
    assert "No corpus c was given." in written.text
    assert "needs vocab/d: Disk full." in written.text


def test_experiment_without_a_plan(lab, report):
    lab.finetune("f", 0.2)
    files.write_record(lab.root / "experiment.json", {"experiment": "old", "settings": {}}, 1)
    (cell,) = report(lab.root).finetuned()
    assert cell.experiment == "old"
    assert cell.scale == "custom"
    assert cell.mean == 0.2


def test_runs_outside_the_plan_are_shown_apart(lab, report):
    lab.finetune("a", 0.2, CHILDES)
    folder = lab.describe("genre", "full")
    lab.finetune("b", 0.4, CHILDES, seed=1)
    shown = [(cell.experiment, cell.scale, cell.mean) for cell in report(folder).finetuned()]
    assert shown == [("genre", "full", 0.2), ("genre, outside its plan", "custom", 0.4)]


def test_part_of_a_smoke_test_is_a_smoke_test(lab, report):
    lab.finetune("runs/a", 0.2, CHILDES)
    lab.finetune("runs/b", 0.4, CHILDES, seed=1)
    (cell,) = report(lab.describe(scale="smoke") / "runs" / "a").finetuned()
    assert cell.scale == "smoke"
    assert cell.runs == 1
    assert cell.labels["pretraining"] == "childes"


def test_a_suite_of_another_size_is_marked(lab, report):
    lab.evaluate("e", 0.6, start=lab.pretrain("p"))
    path = lab.root / "e" / "results.json"
    files.write_record(path, files.read_record(path, 1) | {"standard_size": False}, 1)
    assert report(lab.root / "e").cells[0]["marks"] == ["nonstandard size"]
