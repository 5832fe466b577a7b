"""What a report says first, on the page and in the terminal."""

import collections
import re

import pytest

from structgen import files


def grid(lab, shares, label="disambiguating", **options):
    """A cell for each value of `label`, with a run for each of its shares."""
    for value, by_seed in shares.items():
        for seed, share in enumerate(by_seed):
            lab.finetune(f"{value}-{seed}", share, {label: value}, seed=seed, **options)
    return lab.describe()


@pytest.mark.parametrize("models", [["t5-tiny"], ["t5-tiny", "t5-mini"]])
def test_a_model_is_named_even_if_no_label_needs_it(lab, report, models):
    (finding,) = report(grid(lab, dict.fromkeys(models, (0.9,)), "architecture")).findings
    assert ("The model is t5-" in finding["basis"]) == (len(models) == 1)


def test_two_rules_in_plain_words_on_the_page_and_in_the_terminal(lab, cli, report, tmp_path):
    folder = grid(lab, {0.0: [0.04], 0.05: [0.9]}, whole=0.9, outputs=True, available=10_000)
    written = report(folder)
    (finding,) = written.findings
    assert finding["sentence"] == (
        "With no disambiguating examples, the model learned the linear rule."
        " With 5% disambiguating examples, it learned the hierarchical rule."
        " The difference in gen main auxiliary accuracy, 0.860, cannot be tested with 1"
        " fine-tuning seed each, and may be chance."
    )
    assert finding["details"].startswith(
        "Gen main auxiliary accuracy is 0.040 with no disambiguating examples, and 0.900 with 5%"
        " disambiguating examples (sequence accuracy: 0.036 and 0.810).\nWith no disambiguating"
        " examples: of 100 gen outputs, 4 are"
    )
    assert finding["details"].endswith(
        "\nThe two conditions differ in one thing: the label disambiguating (0% against 5%). A test"
        " needs 4 fine-tuning seeds in each condition: repeat the experiment with"
        " `--set seeds=0,1,2,3`."
    )
    assert finding["cautions"] == []
    assert finding["exceeds_spread"] is None
    answers = finding["answers"]
    assert [(answer["output"], answer["verdict"]) for answer in answers["outputs"]] == [
        (answers["linear"], "linear"),
        (answers["hierarchical"], "hierarchical"),
    ]
    outcome = cli("report", folder, "--out", tmp_path / "report")
    assert outcome.out == f"{tmp_path}/report/index.html\n"
    opening, _, rest = written.text.partition("2 runs finished")
    assert "<code>--set seeds=0,1,2,3</code>" in written.path("index.html").read_text()
    assert "`" not in written.text
    paragraphs = finding["details"].replace("`", "").split("\n")
    for shown in (opening, " ".join(outcome.err.replace("`", "").split())):
        assert all(text in shown for text in (finding["sentence"], *paragraphs))
        assert all(answers[key] in shown for key in ("input", "linear", "hierarchical"))
        assert "on the first 100 of 10,000 gen sentences" in shown
    assert re.search(r"5% disambiguating +1.000 +0.810 +0.100 +0.900 +0.100", outcome.err)
    results = opening + rest.rpartition("How to read this report")[0]
    assert not re.search("partial|Custom settings", results + outcome.err)


@pytest.mark.parametrize(
    ("shares", "options", "sentence"),
    [
        ([0.0], {}, "The model learned the linear rule."),
        ([0.9, 1.0], {"whole": 1}, "The model learned the hierarchical rule, in both runs."),
        ([0.6], {"whole": 0.2}, "The model followed neither rule consistently."),
        ([1.0], {"whole": 0.1}, "The model fronted the main auxiliary but did not reliably"),
        ([1.0], {"whole": 1, "test": 0.89}, "The model did not learn the task."),
        (
            [1.0, 0.0, 0.9, 0.1, 1.0],
            {"whole": 1},
            "In 3 of 5 seeds, the model learned the hierarchical rule. In 2, it learned the linear"
            " rule.",
        ),
    ],
)
def test_each_run_is_judged_by_itself(lab, report, shares, options, sentence):
    (finding,) = report(grid(lab, {0.0: shares}, **options)).findings
    assert finding["sentence"].startswith(sentence)


def test_the_compared_cells_differ_in_one_label(lab, report):
    shares = {("a", "c4"): 0.0, ("a", "childes"): 0.5, ("b", "c4"): 0.2, ("b", "childes"): 1.0}
    for (size, corpus), share in shares.items():
        lab.finetune(f"{size}{corpus}", share, {"architecture": size, "pretraining": corpus})
    (finding,) = report(lab.describe()).findings
    assert "0.200 with pre-training on c4, and 1.000 with pre-training on ch" in finding["details"]
    assert "both sides have b." in finding["details"]


def test_a_run_that_did_not_learn_its_task_is_flagged_first(lab, drawn):
    for width, share, test in ((1, 1.0, 0.3), (2, 0.1, 1.0), (3, 0.6, 0.95)):
        lab.finetune(f"f{width}", share, {"width": width}, test=test)
    written, figures = drawn(lab.describe())
    (finding,) = written.findings
    (caution,) = finding["cautions"]
    assert caution.startswith("1 of 3 runs did not learn the task itself (width 1): sequence")
    assert written.text.index(caution) < written.text.index(finding["sentence"])
    assert "width 1" not in finding["sentence"] + finding["details"]
    marks = [row["gen main auxiliary accuracy marks"] for row in written.table("general-question")]
    assert marks == ["task not learned", "", ""]
    lines = figures["question-width"].draw().axes[2].lines
    rings = [line.get_xydata().tolist() for line in lines if line.get_label() == marks[0]]
    assert rings == [[[1, 1.0]]]


def test_a_mean_that_starts_too_early_is_named_as_the_cause(lab, report):
    lab.finetune("f", [0.0, 0.0], test=[0.2, 1.0])
    assert report(lab.root).findings[0]["cautions"][0].endswith("take the mean from a later step.")


@pytest.mark.parametrize(("early", "is_late"), [(0.1, True), (0.8, False)])
def test_a_rule_that_comes_long_after_the_task(lab, report, early, is_late):
    lab.finetune("f", [0.4, early, 0.5, 0.9], test=[0.5, 1.0, 1.0, 1.0], skip=3)
    expected = "by step 1,000. From there to step 2,000, the mean on gen rose from 0.100 to 0.900"
    assert (expected in report(lab.root).findings[0]["details"]) == is_late


def test_a_suite_has_a_finding_too(lab, report):
    for name, score in (("nested", 0.7), ("random", 0.6)):
        lab.evaluate(
            name, score, {"pretraining": name}, start=lab.pretrain(f"p{name}", corpus=name)
        )
    (finding,) = report(lab.describe()).findings
    assert finding["sentence"] == (
        "On BLiMP, accuracy is 60.0% with pre-training on random, and 70.0% with pre-training on"
        " nested. The difference, 10.0 percentage points, cannot be tested with 1 pre-training seed"
        " each, and may"
        " be chance."
    )


@pytest.mark.parametrize(
    ("layout", "shares", "main"),
    [
        ("general", [0.0, 0.1], "question-rules"),
        ("general", [0.0, 0.1, 0.2], "question-disambiguating"),
        ("grokking", [0.0, 0.1, 0.2], "question-curves"),
    ],
)
def test_the_main_figure_comes_first_and_once(lab, report, layout, shares, main):
    grid(lab, {share: [[0.1, 0.2]] for share in shares})
    links = [
        attributes["href"] for tag, attributes in report(lab.describe(layout)).tags if tag == "a"
    ]
    assert links[0] == f"figures/{layout}-{main}.pdf"
    assert links.count(links[0]) == 1


def test_no_sentence_of_a_caption_is_repeated_on_the_page(lab, report):
    grid(lab, {0.0: [[0.1, 0.2]] * 2, 0.1: [[0.3, 0.9]] * 2}, outputs=True)
    written = report(lab.root)
    captions = re.findall(r'<p class="caption">([^<]*)', written.path("index.html").read_text())
    counts = collections.Counter(s for text in captions for s in re.findall(r"[A-Z].*?\.\s", text))
    assert len(counts) > 10
    assert max(counts.values()) == 1
    assert "mean over 2 checkpoints" in written.path("question-rules.tex").read_text()


def test_sequence_accuracy_stands_beside_every_score_on_one_word(lab, report):
    for corpus, share in (("childes", 0.8), ("none", 0.2)):
        labels = {"architecture": "t5-tiny", "pretraining": corpus}
        lab.finetune(corpus, share, labels, outputs=True)
    written = report(lab.describe("genre"))
    assert written.table("table-2-question")[0]["childes sequence"] == "0.4"
    assert "sequence 0.400" in written.path("table-2-question.tex").read_text()
    assert float(written.table("controls")[0]["difference sequence"]) == pytest.approx(0.3)
    assert written.table("question-rules")[0]["sequence accuracy"] == "0.4"
    assert written.table("constructions")[0]["sequence accuracy, on all"] == "0.4"
    assert files.read_record(written.folder / "report.json", 1)["findings"] == written.findings


def test_a_task_without_gen_is_judged_on_test(lab, report):
    lab.own_task("f", {"test": {"sequence_accuracy": 0.125}}, {"pretraining": "none"})
    written = report(lab.describe())
    (finding,) = written.findings
    assert finding["sentence"] == "Test sequence accuracy is 0.125."
    assert finding["cautions"] == []
    assert written.table("negation-test")[0]["test sequence accuracy"] == "0.125"


def test_a_setting_of_pre_training_is_named_in_words_and_a_gap_in_points(lab, report):
    for rate, score in ((0.001, 0.6), (0.01, 0.7)):
        for seed in range(4):
            start = lab.pretrain(f"p{rate}-{seed}", seed=seed, rate=rate)
            lab.evaluate(f"e{rate}-{seed}", score + seed / 500, start=start)
    (finding,) = report(lab.root).findings
    assert finding["sentence"].startswith(
        "On BLiMP, accuracy is 60.3% with pre-training learning rate set to 0.001, and 70.3% with"
        " pre-training learning rate set to 0.01. The difference, 10.0 percentage points, exceeds"
    )
    assert "interval 9.4 to 10.6 and" in finding["sentence"]


def test_the_seeds_that_do_not_count_are_explained(lab, report):
    for corpus in ("childes", "wikipedia"):
        start = lab.pretrain(corpus, corpus=corpus)
        for seed in range(5):
            lab.finetune(f"{corpus}{seed}", seed / 10, seed=seed, start=start)
    (finding,) = report(lab.root).findings
    assert "not later ones. A test needs 4 pre-training seeds" in finding["details"]


def test_conditions_a_and_b_are_named(lab, report):
    lab.finetune("a", 0.9, {"size": "large"}, layers=4, rate=0.01)
    lab.finetune("b", 0.1, {"size": "small"})
    (finding,) = report(lab.describe()).findings
    assert finding["cautions"][0].startswith("Conditions A (size small) and B (size large) differ")
