"""Models of any kind in one report: their scoring rules, their engines, and others' checkpoints."""

import pytest

import structgen
from structgen import files

FOREIGN = {"family": "opt", "engine": "transformers", "kind": "causal", "layers": 2}


def scored(lab, name, accuracy, *, rule="sum", suite="blimp", architecture=None, **origin):
    """An evaluation of a model that was not trained here."""
    record = lab.evaluate(name, accuracy, suite=suite, start=lab.pretrain("template"))
    record["model"] |= {"weights": files.digest(origin), "architecture": architecture or FOREIGN}
    record["origin"] = {"kind": "huggingface", **origin}
    record["rule"] = {"scoring": f"By {rule}."} | ({} if rule == "sum" else {"scoring_name": rule})
    record["sources"]["model"] = name
    lab.amend(name, "run.json", **record)
    return lab.root / name


def test_each_rule_is_named_and_none_shares_a_cell_or_a_test(lab, report):
    folders = [
        scored(lab, f"{suite}-{rule}", accuracy, rule=rule, suite=suite, repository="a/opt")
        for suite in ("blimp", "zorro")
        for rule, accuracy in (("sum", 0.6), ("mean", 0.7))
    ]
    ours = {"family": "ngram", "order": 5}
    folders.append(scored(lab, "ngram", 0.5, architecture=ours, repository="ngram"))
    written = report(*folders)
    rows = written.table("suites-by-condition")
    assert [(row["scoring rule"], row["engine"], row["BLiMP"], row["Zorro"]) for row in rows] == [
        ("sum", "transformers", "0.6", "0.6"),
        ("sum", "structgen", "0.5", ""),
        ("mean", "transformers", "0.7", "0.7"),
    ]
    assert [cell["scoring"] for cell in written.cells] == ["sum", "mean", "sum", "mean", "sum"]
    subjects = [finding["subject"] for finding in written.findings]
    assert subjects == ["BLiMP (sum)", "BLiMP (mean)", "Zorro (sum)", "Zorro (mean)"]
    (contrast,) = structgen.compare(folders[:2], by="variant")["contrasts"]
    assert (contrast["value"], contrast["difference"]) == ("mean", None)


@pytest.mark.parametrize("hub", [True, False])
def test_other_peoples_checkpoints_are_one_curve_wherever_they_lie(lab, drawn, hub):
    for size, gain in (("small", 0.01), ("large", 0.02)):
        series = f"a/{size}" if hub else f"/trainer/{size}"
        for number, step in enumerate((0, 10, 1000, 100_000)):
            origin = {"series": series, "step": step} | ({"repository": series} if hub else {})
            scored(lab, f"all/{size}-{number}", 0.5 + gain * number, **origin)
    written, figures = drawn(lab.root / "all")
    names = [cell["labels"]["architecture"] for cell in written.cells]
    assert names == (["a/large", "a/small"] if hub else ["large", "small"])
    (axes,) = figures["blimp-curves"].draw().axes
    assert list(axes.lines[0].get_xdata()) == [0, 10, 1000, 100_000]
    assert list(axes.lines[0].get_ydata()) == pytest.approx([0.5, 0.52, 0.54, 0.56])
    assert axes.get_xscale() == "symlog"
    (contrast,) = structgen.compare(lab.root / "all", by="architecture", checkpoint=10)["contrasts"]
    assert contrast["difference"] == pytest.approx(-0.01)


def test_an_n_gram_model_has_no_seeds_and_no_steps(lab, drawn):
    for corpus, accuracy in (("childes", 0.55), ("wikipedia", 0.52)):
        labels = {"architecture": "ngram-5", "pretraining": corpus}
        start = lab.pretrain(f"ngram-{corpus}", labels, corpus=corpus)
        lab.measure(
            f"ngram-{corpus}/measures/blimp", start, {1: {"accuracy": accuracy}}, suite="blimp"
        )
        start |= {"settings": {}, "architecture": {"family": "ngram", "order": 5}}
        lab.amend(f"ngram-{corpus}", "run.json", **start)
        origin = {"name": "pretrain", "kind": "run", "step": 1, "run": start}
        lab.amend(f"ngram-{corpus}/measures/blimp/1", "run.json", origin=origin)
    start = lab.pretrain("lstm", {"architecture": "lstm", "pretraining": "childes"}, losses=(4, 3))
    start["settings"]["Optimizer"]["warmup_steps"] = 10
    lab.amend("lstm", "run.json", **start)
    curve = {500: {"accuracy": 0.5}, 1000: {"accuracy": 0.6}}
    lab.measure("lstm/measures/blimp", start, curve, suite="blimp")
    written, figures = drawn(lab.describe("learners"))
    (finding,) = written.findings
    assert "with 1 n-gram model against 1 pre-training seed" in finding["sentence"]
    assert [way["setting"] for way in finding["comparison"]["differences"]] == ["architecture"]
    assert "An n-gram model is the same with any seed" in finding["details"]
    assert "score is that of step 1,000." in finding["basis"]
    lines = figures["blimp-curves"].draw().axes[0].lines
    assert [list(line.get_ydata()) for line in lines[:3]] == [[0.55] * 2, [0.52] * 2, [0.5, 0.6]]
    assert written.table("padovani-published")[-1]["CHILDES"] == "80.3"
