"""The tables that go into a paper, and every subtask in every form of the results."""

import re
import shutil
import subprocess

import pytest

import structgen
from tests.report.test_behaviour import outputs, store

SUBTASKS = {"agreement-with_aux": 0.25, "agreement-simple": 0.75, "sg/pl": 0.5, "1": 0.125}
SUBTASKS["agreement"] = 0.375  # A user's own, which is named like the phenomenon.
ARTICLE = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"


@pytest.fixture
def seeds(lab):
    """Two conditions of three seeds. The second's seeds split."""
    for share, counts in {0.0: (0, 1, 2), 0.05: (8, 19, 19)}.items():
        for seed, count in enumerate(counts):
            mix = {"hierarchical": count, "garbled main": 1, "doubled": (19 - count) // 2}
            mix["linear"] = 20 - sum(mix.values())
            labels = {"architecture": "t5-smoke", "disambiguating": share}
            store(lab, f"{share}-{seed}", [outputs(mix)], seed=seed, labels=labels)
    return lab.describe()


def body(latex):
    lines = latex.partition("\\midrule\n")[2].partition("\\bottomrule")[0].splitlines()
    return [[text.strip() for text in line.removesuffix("\\\\").split("&")] for line in lines]


def test_the_main_table_has_both_rules_and_says_what_its_brackets_are(seeds, report):
    latex = report(seeds).path("general-question.tex").read_text()
    rows = body(latex)
    assert rows[2] == [r"5\%", "1.000", "0.767", "0.100", "0.817", "0.183"]
    assert len(set(zip(*rows, strict=True))) == 6
    ends = [float(end) for pair in re.findall(r"\[(.+?), (.+?)\]\}", latex) for end in pair]
    assert len(ends) == 16
    assert 0 <= min(ends) <= max(ends) <= 1
    caption = latex.partition(r"\caption")[2]
    assert "n = 3 fine-tuning seeds" in caption
    assert r"Brackets hold 95\% intervals" in caption


def test_a_column_that_repeats_another_is_named_in_the_caption(lab, report):
    for share, form in {0.0: "linear", 0.05: "hierarchical"}.items():
        store(lab, form, [outputs(form)], labels={"disambiguating": share})
    latex = report(lab.describe()).path("general-question.tex").read_text()
    assert body(latex) == [[r"0\%", "1.000", "0.000", "1.000"], [r"5\%", "1.000", "1.000", "0.000"]]
    assert "Gen main auxiliary accuracy is left out, as it equals gen sequence accuracy." in latex


def test_unequal_numbers_of_seeds_get_a_column(lab, report):
    for name, share, seed in (("a", 0.0, 0), ("b", 0.0, 1), ("c", 0.05, 0)):
        lab.finetune(name, 0.5, {"disambiguating": share}, seed=seed)
    assert [row["n"] for row in report(lab.describe()).table("general-question")] == ["2", "1"]


def test_suites_stand_side_by_side_with_one_kind_of_interval(lab, report):
    for corpus, score in (("nested", 0.7), ("random", 0.6)):
        start = lab.pretrain(corpus, corpus=corpus)
        for suite in ("blimp", "zorro"):
            lab.evaluate(
                f"{corpus}-{suite}", score, {"pretraining": corpus}, suite=suite, start=start
            )
    latex = report(lab.describe()).path("suites-by-condition.tex").read_text()
    assert body(latex)[:2] == [
        ["nested", r"70.0\%", r"70.0\%"],
        ["", *[r"{\scriptsize [68.0\%, 72.0\%]}"] * 2],
    ]
    assert "The interval is over items" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_main_table_fits_one_column_of_two_without_shrinking(seeds, report, tmp_path):
    latex = report(seeds).path("general-question.tex").read_text()
    assert r"\begin{table}" in latex
    unshrunk = re.sub(r"\\resizebox.*\{%", r"\\mbox{%", latex)
    (tmp_path / "paper.tex").write_text(f"{ARTICLE}\nText.\n{unshrunk}\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout


@pytest.mark.parametrize("during_training", [False, True])
@pytest.mark.parametrize("names", [list(SUBTASKS), ["1"]])
def test_every_subtask_is_in_the_page_the_files_and_the_results(
    lab, report, names, during_training
):
    fields = {
        "subtasks": {name: {"accuracy": SUBTASKS[name], "total": 8} for name in names},
        "phenomena": {"agreement": {"accuracy": 0.625, "total": 16}},
        "extra": names[2:],
        "data_name": None,
    }
    start = lab.pretrain("p", losses=(4.0, 3.0))
    if during_training:
        scores = {500: {"accuracy": 0.5}, 1000: {"accuracy": 0.5}}
        lab.measure("p/measures/zorro", start, scores, suite="zorro", **fields)
    else:
        lab.evaluate("e", 0.5, suite="zorro", start=start)
        lab.amend("e", "results.json", **fields)
    expected, written = {name: SUBTASKS[name] for name in names}, report(lab.root)

    table = structgen.results(lab.root).query("evaluator == 'zorro' and in_mean")
    subtasks = table.query("level == 'subtask'")
    assert dict(zip(subtasks["slice"], subtasks["value"], strict=True)) == expected
    assert table.query("level == 'phenomenon'")["value"].tolist() == [0.625]
    shown = {row["subtask"]: float(list(row.values())[3]) for row in written.table("zorro-parts")}
    assert shown == expected
    assert all(f">{name}</td>" in written.path("index.html").read_text() for name in names)
    for file in ("cells", "runs", *(["curves"] if during_training else [])):
        text = (written.folder / f"{file}.csv").read_text()
        assert all(re.search(f",accuracy: {name}[,\n]", text) for name in names)


def test_syntaxgyms_circuits_stand_beside_its_suites(lab):
    lab.evaluate("e", 0.5, suite="syntaxgym", start=lab.pretrain("p"))
    circuits = {"Agreement": {"sg_score": 0.25}}
    lab.amend("e", "results.json", circuits=circuits, sg_score=0.25, metrics=["sg_score"])
    table = structgen.results(lab.root / "e").query("level != 'whole'")
    assert table["slice"].tolist() == ["Agreement", "a", "b"]


def test_many_conditions_and_subtasks_are_spread_over_floats(lab, report):
    subtasks = {f"part {number}": {"accuracy": 0.5, "total": 2} for number in range(67)}
    for number in range(7):
        start = lab.pretrain(f"p{number}", corpus=str(number))
        lab.evaluate(f"e{number}", 0.5, {"pretraining": f"c{number}"}, start=start)
        lab.amend(f"e{number}", "results.json", subtasks=subtasks)
    latex = report(lab.describe()).path("blimp-parts.tex").read_text()
    assert latex.count(r"\toprule") == 4
    assert latex.count(r"50.0\%") == 67 * 7
