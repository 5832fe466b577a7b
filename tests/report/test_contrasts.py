"""The contrast that a user names with `compare`, or that a plan declares."""

import itertools
import random
import statistics

import pytest
import scipy

import structgen
from structgen import InputError
from structgen.contrasts import ContrastSpec, find_label, find_value
from structgen.eval.stored.run_sets import find_runs
from structgen.reporting.averaging import build_cells
from structgen.reporting.cells import Measure
from structgen.reporting.pairing import pair_up

LOW, HIGH = [0.0, 0.1, 0.05, 0.02, 0.3, 0.2], [0.9, 1.0, 0.95, 0.28, 0.8, 0.99]
MAIN = "gen_main_auxiliary_accuracy"


def tuned(lab, shares, labels=None, **options):
    """A run for each share."""
    for seed, share in enumerate(shares):
        lab.finetune(f"run-{len(lab.stages)}", share, labels, seed=seed, **options)


def scored(lab, scores, labels, suite="blimp", **options):
    """A pre-trained model for each score."""
    for seed, score in enumerate(scores):
        start = lab.pretrain(f"run-{len(lab.stages)}", labels, seed=seed, **options)
        lab.evaluate(f"run-{len(lab.stages)}", score, labels, start=start, suite=suite)


def contrasts(folder, by, metric=MAIN, **options):
    return structgen.compare(folder, by=by, metric=metric, **options)["contrasts"]


def reference_p(first, second):
    def gap(one, other):
        return statistics.fmean(one) - statistics.fmean(other)

    return scipy.stats.permutation_test((first, second), gap, vectorized=False).pvalue


@pytest.fixture
def grid(lab):
    """Two rates at two depths. The higher rate helps the deep model, and harms the other."""
    for rate, layers in itertools.product((0.01, 0.001), (2, 4)):
        shares = HIGH if (rate == 0.01) == (layers == 4) else LOW
        tuned(lab, shares, {"learning_rate": rate, "layers": layers}, rate=rate, layers=layers)
    return lab


def test_each_value_is_set_against_the_lowest_within_each_level_of_other_labels(grid):
    shallow, deep = contrasts(grid.describe(), "learning_rate")
    gap = statistics.fmean(HIGH) - statistics.fmean(LOW)
    for row, layers, difference in ((shallow, 2, -gap), (deep, 4, gap)):
        assert row["value"] == 0.01
        assert row["baseline"] == 0.001
        assert row["within"] == {"layers": layers}
        assert row["difference"] == pytest.approx(difference)
        assert row["interval"][0] < difference < row["interval"][1]
        assert row["p"] == pytest.approx(2 * reference_p(HIGH, LOW))
        assert row["test"] == "exact permutation test"
        assert row["unit"] == "fine-tuning seed"
        assert row["n"] == [6, 6]
        assert [way["values"] for way in row["differences"]] == [["0.01", "0.001"]]


def test_a_narrower_question_has_a_smaller_family(grid):
    options = {"baseline": "1e-2", "where": {"architecture.layers": "4"}}
    (row,) = contrasts(grid.describe(), "vary.finetune.learning_rate", **options)
    assert row["difference"] < 0
    assert row["p"] == pytest.approx(reference_p(HIGH, LOW))


def test_the_command_prints_a_table_or_what_the_function_returns(grid, cli):
    command = ("compare", grid.describe(), "--by", "layers")
    assert cli(*command, "--json").json == structgen.compare(grid.root, by="layers")
    shown = " ".join(cli(*command, "--where", "learning_rate=0.01").out.split())
    assert f"question, {MAIN}: by layers, against 2" in shown
    assert "4 0.820 0.112 +0.708 0.00433 * 6, 6" in shown
    assert "gen_sequence_accuracy" in shown
    assert "Bonferroni" in shown
    assert "Checkpoints in a run's score: 500." in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "learning-rate"], "Did you mean 'learning_rate'?"),
        (["--by", "pretrain.learning_rate"], "Unknown label 'pretrain.learning_rate'"),
        (["--by", "task"], "No two conditions differ in task"),
        (["--by", "learning_rate", "--baseline", "0.002"], "Did you mean '0.001'?"),
        (["--by", "layers", "--metric", "gen_sequence"], "'gen_sequence_accuracy'?"),
        (["--by", "layers", "--suite", "questions"], "Did you mean 'question'?"),
        (["--by", "layers", "--subtask", "a"], "has no subtasks"),
        (["--by", "layers", "--where", "rate"], "--where takes LABEL=VALUE"),
        (["--by", "layers", "--where", "layers=4"], "--where leaves no two values of layers"),
    ],
)
def test_an_unknown_name_is_refused_with_the_nearest(grid, cli, options, message):
    outcome = cli("compare", grid.describe(), *options)
    assert outcome.code == 2
    assert message in outcome.err


def test_runs_that_were_started_by_hand_are_compared_by_their_settings(lab):
    for rate, every in itertools.product((0.001, 0.01), (500, 800)):
        tuned(lab, HIGH if rate == 0.01 else LOW, rate=rate, every=every)
    rows = contrasts(lab.root, "learning_rate")
    assert [row["within"] for row in rows] == [{"steps": 500}, {"steps": 800}]
    assert all(row["exceeds_spread"] for row in rows)


def test_a_second_difference_is_named_and_nothing_is_tested(lab):
    tuned(lab, LOW, {"method": "old"})
    tuned(lab, HIGH, {"method": "new"}, rate=0.5, layers=3)
    (row,) = contrasts(lab.describe(), "method")
    assert row["baseline"] == "old"
    assert [row[key] for key in ("interval", "p", "test")] == [None, None, None]
    assert "learning rate (0.5 against 0.001) and layers" in row["remarks"][0]


def test_pre_training_is_tested_over_its_own_seeds(lab):
    for rate, shares in ((0.001, LOW), (0.01, HIGH)):
        labels = {"pretrain_learning_rate": rate, "pretraining_seed": 42}
        start = lab.pretrain(f"p{rate}", labels, seed=42, rate=rate)
        tuned(lab, shares, labels, start=start)
    (row,) = contrasts(lab.describe(), "pretrain.learning_rate")
    assert row["p"] is None
    assert row["unit"] == "pre-training seed"
    assert row["n"] == [1, 1]
    assert row["seeds_needed"] == 4
    assert "--set pretraining_seeds=42,43,44,45" in row["remarks"][0]


def test_the_control_is_the_baseline_of_every_corpus_size(lab):
    for words in (1000, 2000):
        labels = {"pretraining": "childes", "words": words}
        tuned(lab, HIGH, labels, start=lab.pretrain(f"p{words}", labels, corpus=str(words)))
    tuned(lab, LOW[:5], {"pretraining": "none"})
    rows = contrasts(lab.describe(), "pretraining")
    assert [row["baseline"] for row in rows] == ["none", "none"]
    assert [row["within"] for row in rows] == [{"words": 1000}, {"words": 2000}]
    assert rows[0]["unit"] == "pre-training seed against fine-tuning seed"
    assert rows[0]["n"] == [1, 5]


def test_another_corpus_never_stands_in_for_a_missing_baseline(lab):
    for corpus, words in (("childes", 1000), ("childes", 5000), ("wiki", 5000)):
        scored(lab, [0.5], {"pretraining": corpus, "words": words}, corpus=f"{corpus}{words}")
    result = structgen.compare(lab.describe(), by="words", baseline="1k")
    assert [row["within"] for row in result["contrasts"]] == [{"pretraining": "childes"}]
    assert result["unmatched"] == ["5k words, wiki"]


def test_scores_of_other_items_get_no_difference(lab):
    tuned(lab, LOW, {"learning_rate": 0.001})
    tuned(lab, [0.9], {"learning_rate": 0.01}, rate=0.01)
    lab.amend(lab.stages[-1]["name"], "results.json", examples={"test": 100, "gen": 40})
    (row,) = contrasts(lab.describe(), "learning_rate")
    assert row["difference"] is None
    assert "the items scored (40 against 100)" in row["remarks"][0]


def test_subtasks_are_one_family_and_held_out_loss_can_be_chosen(lab):
    scored(lab, LOW, {"pretrain_learning_rate": 0.001})
    scored(lab, HIGH, {"pretrain_learning_rate": 0.01}, rate=0.01, losses=(2.5,))
    folder, by = lab.describe(scale="smoke"), "pretrain_learning_rate"
    rows = contrasts(folder, by, None, suite="blimp", subtask="all")
    assert [row["metric"] for row in rows] == ["accuracy: a", "accuracy: b"]
    assert rows[0]["p"] == pytest.approx(2 * reference_p(HIGH, LOW))
    assert rows[0]["marks"] == ["SMOKE TEST: not a result"]
    (loss,) = contrasts(folder, by, "loss")
    assert loss["difference"] == pytest.approx(-0.5)


def test_a_users_data_is_chosen_by_its_name_or_its_suites(lab):
    for rate in (0.001, 0.01):
        scored(lab, [0.5], {"pretrain_learning_rate": rate}, suite="pairs", rate=rate)
        lab.amend(lab.stages[-1]["name"], "results.json", data_name="mine")
    for name in ("mine", "pairs"):
        (row,) = contrasts(lab.describe(), "pretrain_learning_rate", None, suite=name)
        assert row["suite"] == "mine"


def test_a_decoders_labels_name_their_settings(lab, report):
    for rate, losses in itertools.product((0.001, 0.01), ([3.0], [3.0, 2.0])):
        labels = {"language_learning_rate": rate, "language_steps": 500 * len(losses)}
        scored(lab, [0.5], labels, rate=rate, losses=losses)
    assert "Besides what their names say" not in report(lab.describe()).text
    for row in contrasts(lab.root, "pretrain.learning_rate", None):
        assert [way["title"] for way in row["differences"]] == ["pre-training learning rate"]
        assert not any("No baseline" in remark for remark in row["remarks"])


@pytest.mark.parametrize("sizes", [(2, 1), (3, 1), (2, 3)])
def test_few_tables_have_a_false_claim(lab, sizes):
    for step, layers in itertools.product(*map(range, sizes)):
        labels = {"learning_rate": 0.1**step, "layers": layers}
        tuned(lab, [0.5] * 5, labels, rate=0.1**step, layers=layers)
    cells, rng = build_cells(find_runs([str(lab.describe())])[0].runs), random.Random(0)
    measure, draws, claims = Measure("gen", "", "main_auxiliary_accuracy"), 200, 0
    for _ in range(draws):
        for cell in cells:  # Seeds fall into two clusters, whatever the condition.
            scores = (rng.choice([0, 0.9]) + rng.random() / 10 for _ in cell.runs)
            cell.scores[measure] = dict(zip(cell.units, scores, strict=True))
        (family,) = pair_up(cells, ContrastSpec("learning_rate", metric=MAIN)).families
        claims += any(contrast.comparison.test.exceeds_spread for contrast in family.contrasts)
    assert claims <= 0.05 * draws


def test_losses_under_two_vocabularies_are_not_compared(lab):
    for size in (100, 200):
        lab.pretrain(f"p{size}", {"vocab_size": size}, vocabulary=str(size))
    (row,) = contrasts(lab.describe(), "vocabulary.size", None)
    assert row["difference"] is None


def test_a_declared_contrast_leads_and_is_corrected_for_itself_alone(grid, report):
    tuned(grid, LOW, {"learning_rate": 0.001, "layers": 2}, task="passivization")
    searched, _ = report(grid.describe()).findings
    declared = {"by": "layers", "where": {"learning_rate": 0.01}}
    written = report(grid.describe(contrasts=[declared]))
    first, second = written.findings
    assert searched["comparison"]["comparisons"] == 4
    assert first["declared"]
    assert not second["declared"]
    assert first["comparison"]["p"] == pytest.approx(reference_p(HIGH, LOW))
    assert "The plan declared this contrast by layers, against 2." in first["details"]
    assert float(written.table("contrast-layers")[0]["difference"]) == pytest.approx(4.25 / 6)


@pytest.mark.parametrize(
    ("choice", "opening"),
    [({"subtask": "b"}, "On BLiMP, b, accuracy is 12.2%"), ({"metric": "loss"}, "On Pre-training")],
)
def test_a_declared_contrast_may_be_on_any_score(lab, report, choice, opening):
    scored(lab, LOW, {"pretrain_learning_rate": 0.001})
    scored(lab, HIGH, {"pretrain_learning_rate": 0.01}, rate=0.01)
    declared = {"by": "pretrain.learning_rate", **choice}
    first, whole = report(lab.describe(contrasts=[declared])).findings
    assert first["sentence"].startswith(opening)
    assert "with pre-training learning rate 0.01" in whole["sentence"]


def test_a_report_holds_before_its_declared_contrast_has_runs(lab, report):
    tuned(lab, LOW, {"layers": 2})
    lab.plan("finetune", "later", {"layers": 4, "task": "question", "seed": 0})
    written = report(lab.describe(contrasts=[{"by": "layers"}]))
    assert "The declared contrast by layers is not shown" in written.text
    assert not written.findings[0]["declared"]


@pytest.mark.parametrize(("warm_up", "count"), [(27, 1), (26, 1), (10, 1), (40, 2)])
def test_a_warm_up_in_proportion_to_the_steps_is_no_second_difference(lab, warm_up, count):
    for name, steps, warm in (("short", 300, 10), ("long", 800, warm_up)):
        settings = lab.finetune(name, 0.5, every=steps)["settings"]
        settings["Optimizer"]["warmup_steps"] = warm
        lab.amend(name, "run.json", settings=settings)
    (row,) = contrasts(lab.root, "steps")
    assert len(row["differences"]) == count


def test_any_varied_setting_gets_a_line_for_each_level_of_the_others(lab, drawn):
    for rate, layers in itertools.product((0.001, 0.01, 0.1), (2, 4)):
        labels = {"pretrain_learning_rate": rate, "layers": layers}
        scored(lab, [0.5], labels, rate=rate, layers=layers)
    _, figures = drawn(lab.describe())
    axes = figures["blimp-pretrain_learning_rate"].draw().axes[0]
    assert axes.get_xlabel().startswith("pre-training learning rate")
    assert [(line.get_label(), line.get_linestyle()) for line in axes.lines] == [
        (" 2 layers", "-"),
        (" 4 layers", "-"),
        ("guessing", ":"),
    ]


def test_labels_and_values_may_be_spelled_as_they_were_set():
    labels = ["learning_rate", "pretrain_learning_rate", "words"]
    assert find_label("pretrain.Optimizer.learning_rate", labels) == "pretrain_learning_rate"
    assert find_label("corpus.words", labels) == "words"
    of_edits = ["edits", "edits_count"]
    paths = ("vary.corpus.edits", "corpus.childes.edits.count", "corpus.edits_count")
    assert [find_label(path, of_edits) for path in paths] == ["edits", "edits_count", "edits_count"]
    assert find_value("words", "1.5M", [1_000_000, 1_500_000]) == 1_500_000
    assert find_value("disambiguating", "7%", [0.0, 0.07]) == 0.07
    with pytest.raises(InputError, match="Did you mean 'childes'"):
        ContrastSpec("pretraining", "childs").check([{"pretraining": "childes"}])


def test_a_control_in_a_grid_is_called_a_control(lab, report):
    for layers in (2, 4):
        for rate in (0.001, 0.01):
            labels = {"layers": layers, "pretrain_learning_rate": rate, "pretraining": "childes"}
            start = lab.pretrain(f"p{layers}-{rate}", labels, rate=rate, layers=layers)
            tuned(lab, [0.5], labels, start=start, layers=layers)
        tuned(lab, [0.1], {"layers": layers, "pretraining": "none"}, layers=layers)
    assert {"pretraining": "none"} in [row["within"] for row in contrasts(lab.describe(), "layers")]
    (finding,) = report(lab.root).findings
    assert finding["sentence"].startswith("With no pre-training, ")


PLAN = """
SETTINGS = {"tasks": ["question"], "seeds": [0], "vary.learning_rate": [0.01, 0.02]}

def plan(study):
    study.finetune(study.model("t5-smoke"))
    study.compare("learning_rates", baseline=0.02)
"""


def test_a_plans_contrast_is_checked_before_anything_runs(cli, tmp_path):
    (plan := tmp_path / "plan.py").write_text(PLAN)
    outcome = cli("run", plan, "--out", tmp_path / "out", "--set", "scale=smoke")
    assert outcome.code == 2
    assert "Did you mean 'learning_rate'?" in outcome.err
    assert not (tmp_path / "out").exists()
