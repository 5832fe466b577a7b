"""What a finding may credit, and how many seeds it needs for that."""

import json
import re
import shlex

import pytest

from structgen import files
from structgen.tasks import to_json_line

LOW, HIGH = [0.0, 0.1, 0.05, 0.02, 0.3, 0.2], [0.9, 1.0, 0.95, 0.31, 0.8, 0.99]
SHARE = {"disambiguating": 0.05}


def seeds(lab, name, shares, labels=None, *, edit=None, **options):
    """A run for each share. `edit` changes each record and its results in place."""
    for seed, share in enumerate(shares):
        lab.finetune(f"{name}-{seed}", share, labels, seed=seed, **options)
        if edit:
            paths = [lab.root / f"{name}-{seed}" / file for file in ("run.json", "results.json")]
            stored = [files.read_record(path, 1) for path in paths]
            edit(*stored)
            for path, content in zip(paths, stored, strict=True):
                files.write_record(path, content, 1)


def pretrained(lab, name, shares, *, vocabulary="v", **options):
    """A pre-trained model for each list of `shares`, on the corpus `name` unless one is given."""
    for seed, runs in enumerate(shares):
        corpus = {"corpus": name, **options}
        start = lab.pretrain(f"{name}{seed}", seed=seed, vocabulary=vocabulary, **corpus)
        seeds(lab, f"f-{name}{seed}", runs, start=start, vocabulary=vocabulary)


def titles(finding):
    return [difference["title"] for difference in finding["comparison"]["differences"]]


def test_a_claim_gives_its_difference_interval_test_p_and_n(lab, report):
    def other_examples(record, _):
        record["data"]["train"]["fingerprint"] = "with the share"
        record["settings"]["Training"]["checkpoint_every"] = 7

    seeds(lab, "a", LOW)
    seeds(lab, "b", HIGH, controls=SHARE, edit=other_examples)
    (finding,) = report(lab.root).findings
    assert finding["exceeds_spread"] is True
    comparison = finding["comparison"]
    assert titles(finding) == ["share of disambiguating examples"]
    assert (comparison["difference"], comparison["p"]) == pytest.approx((4.28 / 6, 2 / 924))
    assert comparison["n"] == [6, 6]
    assert comparison["units"][0] == "fine-tuning seed"
    low, high = comparison["interval"]
    assert finding["sentence"].endswith(
        "0.713, exceeds the seeds' spread (exact permutation test, n = 6 fine-tuning seeds each;"
        f" 97% interval {low:.3f} to {high:.3f} and p = 0.00216, uncorrected, as the only"
        " comparison)."
    )


@pytest.mark.parametrize(
    ("low", "high", "exceeds", "words"),
    [
        ([0.0] * 2, [1.0] * 2, None, "cannot be tested with 2 fine-tuning seeds each"),
        ([0.0] * 3, [1 / 32] * 3, None, "needs 4 fine-tuning seeds in each condition"),
        ([0.0, 0.1], [1.0], None, "2 and 1 fine-tuning seeds"),
        ([0.5] * 4, [0.5] * 4, False, "0.000, does not exceed"),
        ([0.0, 0.0, 0.0, 1.0], [1.0] * 4, False, "0.750, does not exceed"),
        ([0.0] * 4, [1.0] * 4, True, "1.000, exceeds"),
    ],
)
def test_the_difference_against_the_seeds_spread(lab, report, low, high, exceeds, words):
    seeds(lab, "a", low)
    seeds(lab, "b", high, rate=0.5)
    (finding,) = report(lab.root).findings
    assert finding["exceeds_spread"] is exceeds
    assert words in f"{finding['sentence']} {finding['details']}"


def test_the_widest_of_many_gaps_must_pass_a_higher_bar(lab, report):
    seeds(lab, "a", [0.1, 0.2, 0.3, 0.35, 0.4, 0.52], rate=1)
    seeds(lab, "b", [0.5, 0.51, 0.6, 0.7, 0.8, 0.9], rate=2)
    (two,) = report(lab.root).findings
    for rate in (3, 4, 5):
        seeds(lab, str(rate), [0.5] * 6, rate=rate)
    (five,) = report(lab.root).findings
    assert two["exceeds_spread"] is True
    assert five["exceeds_spread"] is False
    assert five["comparison"]["p"] == pytest.approx(10 * two["comparison"]["p"])
    assert five["comparison"]["interval"][0] < 0 < two["comparison"]["interval"][0]
    assert "Bonferroni-corrected for 10 comparisons" in five["sentence"]


def _smaller(record, _):
    record["data"]["train"]["examples"] = 50


def _elsewhere(record, _):
    record["sources"]["train"] = "other/train.tsv"


def _halved(record, _):
    record["settings"]["Training"]["dtype"] = "bfloat16"


def _of_a_later_release(record, _):
    record["settings"]["Training"]["noise"] = 3


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"every": 900}, "steps (500 against 900)"),
        ({"rate": 0.01}, "learning rate (0.001 against 0.01)"),
        ({"layers": 3}, "layers (2+2 against 3+3)"),
        ({"vocabulary": "w"}, "vocabulary (v against w)"),
        ({"start": "hub/model"}, "pre-training (none against hub/model)"),
        ({"edit": _smaller}, "training size (100 against 50)"),
        ({"edit": _elsewhere}, "training sentences (generated train against other/train.tsv)"),
        ({"edit": _halved}, "precision (float32 against bfloat16)"),
        ({"edit": _of_a_later_release}, "noise (unset against 3)"),
    ],
)
def test_a_second_difference_is_named_and_neither_is_credited(lab, drawn, options, named):
    seeds(lab, "a", LOW, {"disambiguating": 0.0}, whole=1)
    seeds(lab, "b", HIGH, SHARE, controls=SHARE, whole=1, **options)
    written, figures = drawn(lab.describe())
    (finding,) = written.findings
    assert finding["exceeds_spread"] is None
    assert finding["comparison"]["p"] is None
    assert named in finding["sentence"]
    assert "share of disambiguating examples (0% against 5%)" in finding["sentence"]
    assert "with 5%" not in (finding["sentence"] + finding["details"]).lower()
    title = named.partition(" (")[0]
    assert title in finding["cautions"][0]
    assert f"conditions differ in {title}." in written.path("general-question.tex").read_text()
    trend = figures["question-disambiguating"]
    assert title in trend.warning
    means = [line for line in trend.draw().axes[0].lines if len(line.get_xdata()) == 2]
    assert "-" not in [line.get_linestyle() for line in means]


@pytest.mark.parametrize(
    ("checkpoints", "skips", "follows"),
    [
        (2, (0, 0), True),
        (1, (0, 0), True),
        (2, (1, 3), True),
        (2, (0, 2), False),
        (2, (1, 0), False),
    ],
)
def test_a_longer_run_has_later_checkpoints(lab, report, checkpoints, skips, follows):
    lab.finetune("a", [0.1] * checkpoints, skip=skips[0])
    lab.finetune("b", [0.9] * 4, skip=skips[1])
    named = ["steps"] if follows else ["steps", "checkpoints taken"]
    assert titles(report(lab.root).findings[0]) == named


def test_a_pair_with_one_difference_is_preferred_to_a_wider_one(lab, report):
    seeds(lab, "a", LOW)
    seeds(lab, "b", HIGH, controls=SHARE)
    seeds(lab, "c", [1.0] * 6, controls=SHARE, rate=0.5)
    (finding,) = report(lab.root).findings
    assert titles(finding) == ["share of disambiguating examples"]
    assert finding["exceeds_spread"] is True
    assert finding["comparison"]["comparisons"] == 2


def test_one_pretraining_seed_gives_no_spread_for_a_difference_in_pretraining(lab, report):
    pretrained(lab, "childes", [HIGH])
    pretrained(lab, "wikipedia", [LOW])
    (finding,) = report(lab.root).findings
    comparison = finding["comparison"]
    assert finding["exceeds_spread"] is None
    assert comparison["n"] == [1, 1]
    assert comparison["seeds_needed"] == 4
    assert "needs 4 pre-training seeds in each condition" in finding["details"]


@pytest.mark.parametrize("change", [{}, {"corpus": "a", "rate": 0.5}])
def test_finetuning_seeds_are_averaged_within_each_pretraining_seed(lab, report, change):
    pretrained(lab, "a", [[0.0, share] for share in (0.1, 0.2, 0.3, 0.4)])
    pretrained(lab, "b", [[0.0, share] for share in (0.5, 0.6, 0.7, 0.8)], **change)
    (finding,) = report(lab.root).findings
    assert titles(finding) == ["pre-training learning rate" if change else "pre-training"]
    assert finding["exceeds_spread"] is True
    assert finding["comparison"]["p"] == pytest.approx(2 / 70)
    assert "n = 4 pre-training seeds each" in finding["sentence"]


def test_a_corpus_with_its_own_vocabulary_is_tested_and_both_are_named(lab, report):
    pretrained(lab, "childes", [[share] for share in LOW])
    pretrained(lab, "more", [[share] for share in HIGH], vocabulary="w")
    (finding,) = report(lab.root).findings
    assert titles(finding) == ["pre-training", "vocabulary"]
    assert finding["exceeds_spread"] is True
    assert "cannot be credited to any one setting" in finding["sentence"]
    assert "vocabulary (v against w)" in finding["sentence"]


@pytest.mark.parametrize(("vocabulary", "second"), [("w", "vocabulary"), ("v", "max length")])
def test_room_for_longer_outputs_follows_from_another_vocabulary(lab, report, vocabulary, second):
    def grow(record, _):
        record["settings"]["Decoding"] = {"max_length": 119}

    pretrained(lab, "childes", [[share] for share in LOW])
    for seed, share in enumerate(HIGH):
        start = lab.pretrain(f"more{seed}", corpus="more", seed=seed, vocabulary=vocabulary)
        seeds(lab, f"f{seed}", [share], start=start, vocabulary=vocabulary, edit=grow)
    (finding,) = report(lab.root).findings
    assert titles(finding) == ["pre-training", second]
    assert finding["exceeds_spread"] is (True if second == "vocabulary" else None)


def test_an_evaluations_room_for_outputs_follows_from_its_vocabulary_too(lab, report):
    for vocabulary, length in (("v", 118), ("w", 119)):
        start = lab.pretrain(f"p{vocabulary}", vocabulary=vocabulary)
        record = lab.evaluate(vocabulary, 0.5, start=start)
        model = record["model"] | {"vocabulary": vocabulary}
        lab.amend(vocabulary, "run.json", model=model, rule={"max_length": length})
    (finding,) = report(lab.root).findings
    assert titles(finding) == ["vocabulary"]


@pytest.mark.parametrize(
    ("objective", "tokens", "is_noted"),
    [
        ("MaskedModeling", 4070, True),
        ("MaskedModeling", 650, False),
        ("CausalModeling", 4070, False),
    ],
)
def test_masked_models_that_read_unequal_amounts_in_a_step_are_noted(
    lab, report, objective, tokens, is_noted
):
    for corpus, count in (("childes", 640), ("wikipedia", tokens)):
        start = lab.pretrain(f"p-{corpus}", corpus=corpus)
        start["settings"] |= {objective: {"length": 128}, "Packing": {"held_out_share": 0.2}}
        held_out = 20 if corpus == "childes" else 0
        chunks = {"train_chunks": 100 - held_out, "held_out_chunks": held_out}
        start["data"]["corpora"][0] |= {"tokens": count, **chunks}
        lab.evaluate(corpus, count / 10_000, start=start)
    (finding,) = report(lab.root).findings
    noted = [caution for caution in finding["cautions"] if "amounts of text" in caution]
    assert len(noted) == is_noted
    assert all("6.4 (childes) and 40.7 (wikipedia)" in caution for caution in noted)


def test_an_imported_model_is_one_unit_unless_both_sides_start_from_it(new_lab, report):
    two, one = new_lab("two"), new_lab("one")
    for lab, start, rate in ((two, "hub/other", 0.001), (one, "hub/model", 0.5)):
        seeds(lab, "a", LOW, start="hub/model")
        seeds(lab, "b", HIGH, start=start, rate=rate)
    (finding,) = report(two.root).findings
    assert finding["exceeds_spread"] is None
    assert finding["comparison"]["seeds_needed"] is None
    assert "1 imported model each" in finding["sentence"]
    (finding,) = report(one.root).findings
    assert finding["exceeds_spread"] is True
    assert "the result holds for that model" in finding["details"]


def test_finetunings_of_shared_models_are_compared_within_each(lab, report):
    for seed, level in enumerate((0.1, 0.4, 0.7)):
        start = lab.pretrain(f"p{seed}", seed=seed)
        seeds(lab, f"a{seed}", [level, level + 0.01], start=start)
        seeds(lab, f"b{seed}", [level + 0.1, level + 0.11], start=start, rate=0.5)
    (finding,) = report(lab.root).findings
    assert finding["exceeds_spread"] is True
    assert finding["comparison"]["p"] == pytest.approx(2 / 6**3)


def test_six_shared_models_with_one_finetuning_each_suffice(lab, report):
    for seed, (low, high) in enumerate(zip(LOW, HIGH, strict=True)):
        start = lab.pretrain(f"p{seed}", seed=seed)
        lab.finetune(f"a{seed}", low, start=start)
        lab.finetune(f"b{seed}", high, start=start, rate=0.5)
    assert report(lab.root).findings[0]["exceeds_spread"] is True


def test_finetunings_of_two_models_differ_in_those_too(lab, report):
    seeds(lab, "a", LOW, start=lab.pretrain("p", seed=1))
    seeds(lab, "b", HIGH, start=lab.pretrain("q", seed=2), controls=SHARE)
    (finding,) = report(lab.root).findings
    assert titles(finding)[1:] == ["pre-training seed"]
    assert finding["exceeds_spread"] is None


def _fewer(record, results):
    record["data"]["gen"] = record["data"]["gen"] | {"examples": 40}
    results["examples"]["gen"] = 40


def _partly_trained_on(_, results):
    results["left_out"] = {"gen": 3}


def _other_sentences(record, _):
    record["data"]["gen"] = record["data"]["gen"] | {"fingerprint": "other"}


def _judged_otherwise(_, results):
    results["scoring_version"] = 99


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (_fewer, "the items scored (100 against 40) and share of"),
        (_partly_trained_on, "the items scored (100 against 97) and share of"),
        (_other_sentences, "the items scored and share of"),
        (_judged_otherwise, "the scoring rule and share of"),
    ],
)
def test_runs_that_were_scored_otherwise_are_not_compared(lab, drawn, edit, named):
    seeds(lab, "a", LOW)
    seeds(lab, "b", HIGH, controls=SHARE, edit=edit)
    written, figures = drawn(lab.root)
    first, second = written.findings
    assert [(f["comparison"], f["exceeds_spread"]) for f in written.findings] == [(None, None)] * 2
    assert first["subject"] != second["subject"]
    assert named in first["cautions"][-1]
    assert not [name for name in figures if "disambiguating" in name]


def test_seeds_that_were_judged_by_two_rules_are_not_averaged(lab, report):
    seeds(lab, "a", [0.1], edit=_judged_otherwise)
    lab.finetune("b", 0.9, seed=1)
    assert [cell.mean for cell in report(lab.root).finetuned()] == [0.1, 0.9]


@pytest.mark.parametrize(("is_reversed", "findings"), [(False, 1), (True, 2)])
def test_under_two_vocabularies_the_sentences_themselves_decide(lab, report, is_reversed, findings):
    seeds(lab, "a", [0.1], outputs=True)
    seeds(lab, "b", [0.9], outputs=True, vocabulary="w", edit=_other_sentences)
    if is_reversed:
        lines = map(to_json_line, reversed(lab.splits.examples["question"]))
        files.write_text(lab.root / "b-0/predictions/gen.jsonl", "".join(lines))
    assert len(report(lab.root).findings) == findings


@pytest.mark.parametrize(
    ("change", "findings"),
    [
        ({"data": {"agreement": {"items": 2, "fingerprint": "other"}}}, 2),
        ({"data": {"islands": {"items": 2, "fingerprint": "one"}}}, 2),
        ({"rule": {"scoring": "Masked words."}}, 2),
        ({"rule": {"scoring": "Summed log-probabilities.", "name": "babylm-2025"}}, 2),
        ({"rule": {"scoring": "Summed log-probabilities.", "written": "in lower case"}}, 1),
    ],
)
def test_suites_are_compared_on_the_same_items_by_the_same_rule(lab, report, change, findings):
    for name, score in (("childes", 0.5), ("none", 0.9)):
        lab.evaluate(
            name, score, {"pretraining": name}, start=lab.pretrain(f"p{name}", corpus=name)
        )
        lab.amend(name, "run.json", data={"agreement": {"items": 2, "fingerprint": "one"}})
    lab.amend("none", "run.json", **change)
    written = report(lab.describe())
    assert len(written.findings) == findings
    together = ["50.0%" in f["sentence"] and "90.0%" in f["sentence"] for f in written.findings]
    assert any(together) == bool(list(written.folder.rglob("*controls.csv"))) == (findings == 1)


def test_the_table_of_controls_keeps_the_same_rules(lab, report):
    seeds(lab, "none", LOW[:4], {"pretraining": "none"})
    for name, models, vocabulary in (("a", 4, "v"), ("b", 1, "v"), ("c", 4, "w")):
        for seed in range(models):
            start = lab.pretrain(f"{name}{seed}", corpus=name, seed=seed, vocabulary=vocabulary)
            labels = {"pretraining": name, "pretraining_seed": seed}
            seeds(lab, f"f{name}{seed}", HIGH, labels, start=start, vocabulary=vocabulary)
    rows = report(lab.describe()).table("controls")
    assert [(row["differs in"], row["no test"]) for row in rows] == [
        ("pre-training", ""),
        ("pre-training", "needs 4 pre-training seeds"),
        ("pre-training, vocabulary", ""),
    ]
    p = pytest.approx(2 / 70)
    assert [row["p"] and float(row["p"]) for row in rows] == [p, "", p]
    assert 0 < float(rows[0]["difference low"]) < float(rows[0]["difference high"]) <= 1


def test_further_runs_by_hand_allow_a_test(lab, report):
    for count in (1, 4):
        seeds(lab, "a", LOW[:count])
        seeds(lab, "b", HIGH[:count], rate=0.5)
        (finding,) = report(lab.root).findings
        advice = "4 fine-tuning seeds in each condition: repeat `structgen finetune` with another"
        assert (advice in finding["details"]) == (count == 1)
        assert finding["exceeds_spread"] is (True if count == 4 else None)


def test_the_seeds_that_a_finding_asks_for_allow_a_test(cli, small_splits, tmp_path):
    def finding(*flags):
        changes = {"scale": "smoke", "data": small_splits, "pretrained": True, "vocab_size": 200}
        changes |= {"pretrain.steps": 1, "finetune.steps": 1, "finetune.eval_limit": 2}
        changes |= {"finetune.Decoding.max_length": 64}
        settings = [part for pair in changes.items() for part in ("--set", "{}={}".format(*pair))]
        outcome = cli("run", "quickstart", "--out", tmp_path, "--jobs", 1, *settings, *flags)
        assert outcome.code == 0, outcome.err
        return json.loads((tmp_path / "report/report.json").read_text())["findings"][0]

    first = finding()
    assert titles(first) == ["pre-training"]
    assert first["exceeds_spread"] is None
    second = finding(*shlex.split(re.search("`(.*)`", first["details"])[1]))
    assert second["comparison"]["n"] == [4, 4]
    assert second["exceeds_spread"] is not None
