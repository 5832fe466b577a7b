"""What would mislead is marked on the cell, or called by its own name."""

import csv
import dataclasses
import json

import pytest

from structgen import files
from structgen.cli.findings import print_findings
from structgen.eval.tasks.audit import UNCHECKED, audit, recovered
from structgen.records import RunRecord
from structgen.tasks import BUILT_IN, OUTPUT_METRICS, Example, to_json_line

CHILDES = {"architecture": "t5-small-nl8", "pretraining": "childes"}
GERMAN = [
    Example("quest", "der Hund , der las , hat geruht .", "hat der Hund , der las , geruht ?")
]
IN_PLACE = [Example("quest", "neko ga neru .", "neko ga neru ka ?")]
AUDIT = {"withheld": {}, "contaminated": {}, "data_name": None}


def write(path, examples):
    files.write_text(path, "".join(map(to_json_line, examples)))


def as_released(lab, name, train, gen, test=None):
    """Gives a run the files by which one without an audit is checked."""
    record = files.read_record(lab.root / name / "run.json", 1)
    for split, examples in {"train": train, "test": test or gen[-1:], "gen": gen}.items():
        write(lab.root.parent / "mine" / f"{split}.jsonl", examples)
        write(lab.root / name / "predictions" / f"{split}.jsonl", examples)
        record["data"][split] = {"examples": len(examples), "available": len(examples)}
        record["data"][split]["fingerprint"] = files.digest(list(map(to_json_line, examples)))
        record["sources"][split] = f"mine/{split}.jsonl"
    lab.amend(name, "run.json", **record)
    results = files.read_record(lab.root / name / "results.json", 1)
    del results["scoring_version"]
    for point in (*results["checkpoints"], results["mean"]):
        point["gen"] = {
            m: share for m, share in point["gen"].items() if m not in OUTPUT_METRICS[1:]
        }
    files.write_record(lab.root / name / "results.json", results, 1)
    return record


@pytest.mark.parametrize("mark", ["contaminated", "unfinished pre-training", "undersized corpus"])
def test_a_mark_is_in_every_form(lab, drawn, capsys, mark):
    first = lab.pretrain("p", CHILDES)
    second = lab.pretrain("q", CHILDES | {"phase": "second"}, start=first)
    if mark == "unfinished pre-training":
        second["model"]["step"] = 4
    lab.finetune("f", 0.7, CHILDES, start=second)
    if mark == "contaminated":
        lab.amend("f", "results.json", **AUDIT | {"contaminated": {"gen": 3}})
    if mark == "undersized corpus":
        lab.stages[-1]["undersized"] = [{"corpus": "childes", "words": 9, "expected_words": 99}]
    lab.finetune("clean", 0.2, CHILDES | {"pretraining": "wikipedia"}, start=first)
    written, figures = drawn(lab.describe("genre"))

    assert [cell.marks for cell in written.finetuned()] == [[mark], []]
    assert f"0.700 {mark}" in written.text
    print_findings(written.findings)
    printed = " ".join(capsys.readouterr().out.split())
    assert f"Caution: Marked as {mark} (childes)." in printed
    assert printed.index(f"[{mark}]") > printed.index("0.700") > printed.index("Caution")
    latex = written.path("table-2-question.tex").read_text()
    assert r"0.700\textsuperscript{a}" in latex
    assert rf"\textsuperscript{{a}}\textit{{{mark}}}" in latex
    assert written.table("table-2-question")[0]["childes marks"] == mark
    assert written.table("-marks")[0]["mark"] == mark
    for name in ("cells", "runs", "curves"):
        lines = (written.folder / f"{name}.csv").read_text().splitlines()
        rows = (row for row in csv.DictReader(lines) if row["kind"] == "finetune")
        assert {(row["label.pretraining"], row["marks"]) for row in rows} == {
            ("childes", mark),
            ("wikipedia", ""),
        }
    assert all(mark in figure.warning for figure in figures.values())
    picture = figures["table-2-question"].draw()
    rings = [line for line in picture.axes[0].lines if line.get_label() == mark]
    assert [line.get_ydata()[0] for line in rings] == [0.7]


def test_a_held_out_loss_on_lines_that_were_trained_on_is_marked(lab, report):
    lab.pretrain("p", CHILDES)
    overlap = {"corpus": "childes", "long_lines": 40, "repeated": 9}
    lab.amend("p", "results.json", held_out_overlap=[overlap])
    written = report(lab.root)
    assert [cell["marks"] for cell in written.cells] == [["contaminated"]]
    assert "trained on 9 of 40 long held-out lines" in written.text


def test_a_classifier_with_one_answer_is_marked_before_its_score(lab, report):
    lab.evaluate("e", 0.8, CHILDES, suite="glue", start=lab.pretrain("p", CHILDES))
    lab.amend("e", "results.json", one_answer=["mrpc"])
    (finding,) = report(lab.describe()).findings
    assert finding["cautions"] == [
        "Marked as one answer. The classifier did not learn mrpc, so that score says little."
    ]


def test_a_mark_that_all_cells_have_is_given_once_in_each_place(lab, drawn, capsys):
    for corpus in ("childes", "wikipedia"):
        start, labels = lab.pretrain(corpus, corpus=corpus), {"pretraining": corpus}
        for suite in ("blimp", "glue"):
            lab.evaluate(f"{corpus}-{suite}", 0.6, labels, suite=suite, start=start, missing=["c"])
    lab.amend("childes-glue", "results.json", one_answer=["a"])
    written, figures = drawn(lab.describe())
    names = [name.get_text() for name in figures["glue"].draw().axes[0].get_yticklabels()]
    assert names == ["childes [one answer]", "wikipedia"]
    assert figures["glue"].warning == "Marked: partial (2 cells); one answer (1 cell)."
    assert written.text.count("Marked as partial in both conditions") == 2
    assert written.text.count("Marked as partial in both conditions. Only some") == 1
    assert "Every row is marked partial" in written.text
    assert written.path("general-suites.tex").read_text().count(r"\textit{partial}") == 1
    print_findings(written.findings)
    printed = capsys.readouterr().out
    assert "[one answer]" in printed
    assert "[partial]" not in printed


def test_a_sample_of_a_split_is_not_ringed_as_partial(lab, drawn):
    for share in (0.0, 0.05):
        lab.finetune(f"f{share}", 0.5, {"disambiguating": share}, available=10_000)
    _, figures = drawn(lab.describe())
    lines = figures["question-disambiguating"].draw().axes[0].lines
    assert [line.get_label().strip() for line in lines] == ["mean"]


def test_provenance_gives_the_precision_of_each_stage(lab, report):
    start = lab.pretrain("p", CHILDES)
    start["settings"]["Training"]["dtype"] = "bfloat16"
    lab.finetune("f", 0.5, CHILDES, start=start)
    assert "bfloat16 then float32" in report(lab.root / "f").text


def test_a_correlation_has_the_marks_of_its_models(lab, report):
    for size in (1, 2, 3):
        labels = {"architecture": f"m{size}", "component": "nl"}
        lab.finetune(f"f{size}", size / 10, labels, start=f"hub/m{size}", parameters=size)
    lab.amend("f2", "results.json", **AUDIT | {"contaminated": {"test": 1}})
    rows = report(lab.describe("architectures")).table("-correlations")
    assert {row["Spearman correlation marks"] for row in rows} == {"contaminated"}


def test_an_older_plan_shows_an_undersized_corpus_by_its_words(lab, report):
    for size, words in (("all", 43_000), ("10k", 10_000)):
        labels, corpus = CHILDES | {"words": words}, f"corpus/childes-{size}.txt"
        lab.plan("corpus", corpus, {"pretraining": "childes", "words": words})
        lab.finetune(size, 0.5, labels)
        lab.stages[-1]["needs"] = [corpus]
    written = report(lab.describe("genre", "full", settings={"childes": {"words": ["all"]}}))
    shown = [(cell.scale, cell.marks) for cell in written.finetuned()]
    assert shown == [("custom", ["undersized corpus"]), ("custom", [])]
    assert "childes has 43,000 words, and the paper's has 5,000,000." in written.text


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_run_without_an_audit_is_checked_against_its_train_file(lab, report, splits, is_moved):
    gen = splits.examples["question"]
    copies = [Example("decl", e.source.upper(), e.source) for e in gen[:2]]
    lab.finetune("f", 0.5)
    as_released(lab, "f", copies, gen)
    if is_moved:
        (lab.root.parent / "mine/train.jsonl").unlink()
    written = report(lab.root)
    assert written.finetuned()[0].marks == ["contaminated"] * (not is_moved)
    assert ("has 2 gen sentences" in written.text) != is_moved
    assert (UNCHECKED in written.text) == is_moved


def test_an_earlier_fine_tuning_contaminates_a_later_score(lab, splits):
    gen = splits.examples["question"]
    lab.finetune("f", 0.5)
    earlier = RunRecord.from_json(as_released(lab, "f", gen[:3], gen[50:]))
    scored = {"gen": [dataclasses.replace(example, place="other:1") for example in gen[2:]]}
    exposure = recovered(BUILT_IN["question"], scored, [earlier], lab.root / "f")
    audited = audit(BUILT_IN["question"], scored, exposure, "other")
    assert audited.contaminated == {"gen": 1, "train": 3}


def test_a_stored_metric_that_a_copy_passes_is_withheld(lab, report):
    lab.finetune("f", 1.0)
    as_released(lab, "f", GERMAN, IN_PLACE)
    written = report(lab.root)
    assert "gen_sequence_accuracy" in written.cells[0]["metrics"]
    assert (
        "auxiliary" not in json.dumps(written.cells) + (written.folder / "curves.csv").read_text()
    )


@pytest.mark.parametrize("layout", ["genre", "corpus-size", "concatenation", "architectures"])
def test_other_sentences_have_their_own_name_and_no_published_figures(lab, report, layout):
    labels = CHILDES | {"words": 5_000_000, "component": "nl"}
    lab.finetune("f", 0.5, labels)
    as_released(lab, "f", IN_PLACE, GERMAN)
    lab.plan("finetune", "g", labels | {"task": "question", "seed": 1})
    written = report(lab.describe(layout, "full"))
    (cell,) = written.finetuned()
    assert cell.labels["task"] == "mine"
    assert cell.marks == ["1 of 2 runs"]
    assert "question formation" not in written.text.lower()
    assert not any("published" in path.read_text() for path in written.folder.rglob("*.csv"))


def test_other_sentences_are_never_averaged_with_the_real_ones(lab, report):
    lab.finetune("german", 0.9)
    as_released(lab, "german", IN_PLACE, GERMAN)
    lab.finetune("real", 0.1, seed=1)
    cells = report(lab.root).finetuned()
    assert [(c.labels["task"], c.mean) for c in cells] == [("mine", 0.9), ("question", 0.1)]
    assert not any("variant" in cell.labels for cell in cells)


def test_a_split_with_no_sound_metric_says_so(lab, drawn):
    lab.finetune("f", [0.5, 1.0], CHILDES)
    as_released(lab, "f", IN_PLACE, [Example("quest", "my yak has read .", "has my yak read ?")])
    written, figures = drawn(lab.describe())
    assert not any(
        metric.startswith("gen") and "accuracy" in metric for metric in written.cells[0]["metrics"]
    )
    assert written.table("general-question")[0]["gen sequence accuracy marks"] == "withheld"
    assert figures["question"].draw().axes


def test_ones_own_pairs_are_not_blimp(lab, report):
    labels = {"pretraining": "nested"}
    lab.evaluate("e", 0.6, labels, start=lab.pretrain("p"), missing=["causative"])
    lab.amend("e", "results.json", extra=["a", "b"], limited=[])
    written = report(lab.describe("structure", "full"))
    assert written.cells[-1]["labels"]["suite"] == "suites"
    assert written.cells[-1]["marks"] == []
    assert "BLiMP" not in written.text
