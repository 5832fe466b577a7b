"""Experiments on edited corpora: each condition against its control, and what each corpus held."""

import dataclasses
import json
import statistics

import pytest
import scipy.stats

import structgen
from structgen import files
from structgen.conditions import Condition
from structgen.edits import write_corpus
from structgen.errors import InputError

STEPS = (500, 1000)
TARGETS = ("pp", "rc")
NONE = {"edits": "none"}
FILTER, TWIN = {"edits": "drop pp"}, {"edits": "drop pp (control)"}


class Rearing:
    """Adds conditions to a lab. Each seed's scores lie a little above those of the last."""

    def __init__(self, lab, seeds=3):
        self.lab, self.seeds = lab, range(seeds)

    def condition(self, labels, scores, *, role="edited", edits=None, control=NONE, **options):
        """`scores` has each paradigm's at the last step, or else one perplexity."""
        corpus = options.get("corpus", "wikipedia")
        name = "-".join(map(str, [corpus, *labels.values()])).replace("/", "")
        if labels == NONE:
            role, edits, control = "baseline", (), None
        condition = Condition(
            role,
            (labels["edits"],) if edits is None else edits,
            labels,
            control,
            control and NONE,
            options.get("targets", ()),
            (f"corpus/{name}.txt",),
            None,
        )
        for seed in self.seeds:
            folder = f"pretrain/{name}-{seed}"
            named = {"pretraining": corpus, **labels, "pretraining_seed": seed}
            start = self.lab.pretrain(folder, named, corpus=name, seed=seed, losses=(4.0, 3.0))
            self.lab.stages[-1]["condition"] = dataclasses.asdict(condition)
            for step in STEPS:
                if isinstance(scores, dict):
                    self._pairs(folder, start, step, scores, seed)
                else:
                    self._perplexity(folder, start, step, scores + seed, options.get("words", "w"))
        return self.lab.root / condition.corpora[0]

    def _pairs(self, folder, start, step, scores, seed):
        """Half of the way from guessing is made by the first step."""
        parts = {}
        for name, last in scores.items():
            accuracy = 0.5 + (last - 0.5) * step / STEPS[-1] + seed / 100
            parts[name] = {"accuracy": accuracy, "probability_delta": 10 * accuracy - 5, "total": 9}
        whole = {"accuracy": statistics.fmean(part["accuracy"] for part in parts.values())}
        measured = f"{folder}/measures/blimp"
        self.lab.measure(measured, start, {step: whole}, suite="blimp", subtasks=parts)

    def _perplexity(self, folder, start, step, last, words):
        measured = f"{folder}/measures/sentence-perplexity"
        scores = {step: {"perplexity": last * STEPS[-1] / step}}
        self.lab.measure(measured, start, scores, suite="sentence-perplexity")
        order = start["data"]["corpora"][0]["fingerprint"]
        text = {"items": 9, "available": 9, "fingerprint": order, "unordered": words}
        self.lab.amend(f"{measured}/{step}", "run.json", data={"text": text})


def paradigms(pp, rc=None, others=0.7):
    return {"pp": pp, "rc": pp if rc is None else rc, "a": others + 0.1, "b": others - 0.1}


def filtering(lab, unedited=(0.8, 0.8), seeds=3):
    rearing = Rearing(lab, seeds)
    rearing.condition(NONE, paradigms(*unedited))
    rearing.condition(TWIN, paradigms(0.78, others=0.69), role="control", targets=TARGETS)
    scores = paradigms(0.5, 0.7, others=0.66)
    rearing.condition(FILTER, scores, control=TWIN, targets=TARGETS)
    return lab.describe("filtering")


def column(rows, name):
    return pytest.approx([float(row[name]) for row in rows])


def test_a_filter_is_set_against_its_control_and_against_no_edit(lab, report):
    written = report(filtering(lab))
    rows = written.table("blimp-effects-accuracy")
    assert [row["paradigms"] for row in rows] == ["targeted", "others", "all"]
    assert column(rows, "score") == [0.61, 0.67, 0.64]
    assert column(rows, "control difference") == [-0.18, -0.03, -0.105]
    assert column(rows, "unedited difference") == [-0.2, -0.04, -0.12]
    rows = written.table("blimp-effects-probability_delta")
    assert column(rows, "control difference") == [-1.8, -0.3, -1.05]
    assert column(written.table("blimp-targets"), "edited") == [0.51, 0.71]
    (finding,) = written.findings
    assert finding["sentence"] == (
        "On BLiMP, targeted paradigms, accuracy is 61.0% with “drop pp”, and 79.0% with “drop pp"
        " (control)”. The difference, 18.0 percentage points, cannot be tested with 3 pre-training"
        " seeds each, and may be chance."
    )
    assert (finding["exceeds_spread"], finding["cautions"]) == (None, [])
    assert (
        "With no edits, accuracy is 81.0%. On the other paradigms, accuracy is 67.0%"
        in written.text
    )
    assert "No difference is tested (needs 4 pre-training seeds)" in written.text


def test_enough_seeds_give_the_test_that_compare_gives(lab, report):
    written = report(filtering(lab, seeds=5))
    (contrast,) = structgen.compare(lab.root, by="edits", subtask="targeted")["contrasts"]
    assert (contrast["value"], contrast["baseline"]) == ("drop pp", "drop pp (control)")
    samples = [[mean + seed / 100 for seed in range(5)] for mean in (0.6, 0.78)]
    expected = scipy.stats.permutation_test(samples, lambda a, b: a.mean() - b.mean()).pvalue
    row = written.table("blimp-effects-accuracy")[0]
    assert contrast["p"] == float(row["control p"]) == pytest.approx(expected)
    assert written.findings[0]["exceeds_spread"] is True


def test_a_target_that_was_never_learned_is_said_to_show_nothing(lab, report):
    written = report(filtering(lab, unedited=(0.52, 0.52)))
    (caution,) = written.findings[0]["cautions"]
    assert "The unedited model has not learned the target: pp (53.0%) and rc (53.0%)." in caution
    marks = [row["control difference marks"] for row in written.table("blimp-effects-accuracy")]
    assert marks == ["target not learned", "", ""]


def test_a_finding_on_measures_counts_the_runs_that_have_not_started(lab, report):
    filtering(lab, seeds=1)
    lab.plan("pretrain", "later", {"pretraining": "wikipedia", **FILTER, "pretraining_seed": 1})
    written = report(lab.describe())
    assert written.findings[0]["cautions"] == ["This is without 1 run of the plan, and may change."]
    row = written.table("blimp-effects-accuracy")[0]
    assert row["score marks"] == "1 of 2 runs"
    assert not row.get("control score marks")


def test_one_learned_paradigm_is_not_hidden_by_the_mean(lab, report):
    written = report(filtering(lab, unedited=(0.8, 0.2)))
    (caution,) = written.findings[0]["cautions"]
    assert "has not learned part of the target: rc (21.0%)." in caution
    marks = [row["no edits marks"] for row in written.table("blimp-targets")]
    assert marks == ["", "target not learned"]


def test_compare_chooses_a_checkpoint_a_pool_and_a_baseline(lab):
    def differences(**choices):
        contrasts = structgen.compare(lab.root, by="edits", **choices)["contrasts"]
        return pytest.approx([contrast["difference"] for contrast in contrasts])

    filtering(lab)
    assert differences() == [-0.105]
    assert differences(checkpoint="last") == [-0.105]
    assert differences(subtask="targeted", checkpoint=500) == [-0.09]
    assert differences(subtask="others", metric="probability_delta") == [-0.3]
    assert differences(subtask="targeted", baseline="none") == [-0.02, -0.2]
    with pytest.raises(InputError, match=r"checkpoint.*700.*1000"):
        differences(checkpoint=700)


def test_items_say_which_paradigms_are_targeted_in_every_condition(lab):
    filtering(lab, seeds=1)
    for folder in lab.root.glob("pretrain/*/measures/blimp/1000"):
        for name in paradigms(0):
            files.write_text(folder / f"items/{name}.jsonl", json.dumps({"outcome": "correct"}))
    table = structgen.items(lab.root, checkpoints="last")
    assert table.groupby("edits", sort=False)["role"].first().tolist() == [
        "baseline",
        "control",
        "edited",
    ]
    assert sorted(table.query("targeted == 1")["subtask"]) == ["pp"] * 3 + ["rc"] * 3
    assert table["targeted"].eq(0).sum() == 6


def test_a_pool_needs_a_filter_and_a_smoke_test_stays_marked(lab):
    rearing = Rearing(lab)
    rearing.condition(NONE, paradigms(0.8))
    rearing.condition({"edits": "reverse"}, paradigms(0.6))
    lab.describe(scale="smoke")
    with pytest.raises(InputError, match="Name a subtask, or all"):
        structgen.compare(lab.root, by="edits", subtask="targeted")
    contrasts = structgen.compare(lab.root, by="edits", subtask="all", checkpoint=500)["contrasts"]
    assert [contrast["marks"][0] for contrast in contrasts] == ["SMOKE TEST: not a result"] * 4


def test_differences_are_drawn_over_checkpoints_seed_by_seed(lab, drawn):
    _, figures = drawn(filtering(lab))
    targeted, *others = figures["blimp-effects"].draw().axes
    assert len(others) == 3
    assert list(targeted.lines[1].get_ydata()) == pytest.approx([-0.09, -0.18])
    dots = targeted.collections[-1].get_offsets()[:, 1].tolist()
    assert dots == pytest.approx([-0.09] * 3 + [-0.18] * 3)
    (levels,) = figures["blimp-targets"].draw().axes
    assert [line.get_ydata()[-1] for line in levels.lines] == pytest.approx([0.61, 0.79, 0.81, 0.5])


def test_a_dose_is_a_curve_above_the_level_of_no_edit(lab, drawn):
    rearing = Rearing(lab, seeds=1)
    rearing.condition(NONE, paradigms(0.8))
    for share in (0.25, 0.5, 1.0):
        dose = {"edits_share": share}
        rearing.condition(TWIN | dose, paradigms(0.8), role="control", targets=TARGETS)
        rearing.condition(
            FILTER | dose, paradigms(0.8 - share / 5), control=TWIN | dose, targets=TARGETS
        )
    written, figures = drawn(lab.describe())
    rows = written.table("blimp-effects-accuracy")[::3]
    assert column(rows, "control difference") == [-0.05, -0.1, -0.2]
    twin, dropped, unedited, _ = figures["blimp-targeted-edits_share"].draw().axes[0].lines
    assert dropped.get_xydata().ravel().tolist() == pytest.approx([0.25, 0.75, 0.5, 0.7, 1, 0.6])
    assert (dropped.get_linestyle(), twin.get_ydata()[0], unedited.get_ydata()[0]) == (
        "-",
        0.8,
        0.8,
    )


def test_two_edits_and_both_are_a_square_beside_the_other_corpus(lab, report):
    rearing = Rearing(lab, seeds=1)
    rearing.condition(NONE, {"a": 0.75}, corpus="childes")
    rearing.condition(NONE, {"a": 0.55})
    rearing.condition({"edits": "short"}, {"a": 0.6})
    rearing.condition({"edits": "few"}, {"a": 0.57})
    both = {"edits": "short; few"}
    rearing.condition(both, {"a": 0.7}, edits=("short", "few"), control={"edits": "short"})
    written = report(lab.describe("simplicity"))
    rows = written.table("blimp-crossed")
    assert [row["corpus"] for row in rows][1:] == ["wikipedia, with short", "difference", "childes"]
    assert column(rows, "without few") == [0.55, 0.6, 0.05, 0.75]
    assert column(rows[:3], "difference") == [0.02, 0.1, 0.08]
    assert {row["scale"] for row in written.table("mueller-published")} == {"published"}


@pytest.mark.parametrize("words", ["w", "other words"])
def test_perplexities_compare_only_on_the_same_sentences_in_any_order(lab, drawn, words):
    rearing = Rearing(lab)
    rearing.condition(NONE, 50)
    rearing.condition({"edits": "shuffle window=3"}, 51)
    rearing.condition({"edits": "shuffle"}, 300, words=words)
    written, figures = drawn(lab.describe("impossible"))
    rows = written.table("effects-perplexity")
    assert column(rows, "control difference") == [1, 250][: 1 + (words == "w")]
    finding = written.findings[0]
    assert any("each in its own word order" in caution for caution in finding["cautions"])
    assert any("not scored alike" in caution for caution in finding["cautions"]) == (words != "w")
    if words == "w":
        assert (
            "“no edits” (51.0), “shuffle window=3” (52.0) and “shuffle” (301.0)"
            in finding["details"]
        )
        assert "Single seeds do not all keep to that order." in finding["details"]
        (axes,) = figures["sentence-perplexity-curves"].draw().axes
        assert (axes.get_yscale(), list(axes.lines[2].get_ydata())) == ("log", [602, 301])
    assert written.table("kallini-published")[0]["perplexity marks"] == "read off a plot"


def test_what_each_corpus_held_is_shown_and_its_text_stays_text(lab, report, tmp_path):
    rearing, risky = Rearing(lab, seeds=1), "=1+1 <script>x</script> cats"
    files.write_text(tmp_path / "text.txt", f"the dog runs\n{risky}\nthe cow sleeps well\n")
    write_corpus([tmp_path / "text.txt"], rearing.condition(NONE, {"a": 0.7}), edits=[])
    path = rearing.condition({"edits": "drop cats"}, {"a": 0.6})
    write_corpus([tmp_path / "text.txt"], path, edits=["drop c[a]ts"])
    rearing.condition({"edits": "reverse"}, {"a": 0.6})
    written = report(lab.describe())
    assert [(row["sentences"], row["words"]) for row in written.table("contents")] == [
        ("3", "10"),
        ("2", "7"),
    ]
    (row,) = written.table("general-edits")
    assert (row["dropped sentences"], row["dropped words"]) == ("1", "3")
    assert written.table("examples")[0]["before"] == f"'{risky}"
    assert risky in written.text
    assert "script" not in dict(written.tags)
    assert "no account of the corpus of reverse" in written.text


def test_runs_that_were_edited_by_hand_are_set_against_the_unedited_one(lab, report, tmp_path):
    files.write_text(tmp_path / "text.txt", "the dog runs\ncats sleep\n")
    edited = write_corpus([tmp_path / "text.txt"], tmp_path / "out.txt", edits=["drop c[a]ts"])
    accounts = list(map(dataclasses.asdict, edited.edits))
    for name, accuracy, edits in (("plain", 0.75, {}), ("edited", 0.5, {"edits": accounts})):
        start = lab.pretrain(name, corpus=name)
        start["sources"] = {"corpora": ["childes.txt"], **edits}
        lab.amend(name, "run.json", sources=start["sources"])
        lab.evaluate(f"{name}-blimp", accuracy, start=start)
    written = report(lab.root)
    (row,) = written.table("blimp-effects-accuracy")
    assert (row["edits"], row["control difference"]) == (accounts[0]["edit"], "-0.25")
    assert written.table("runs-edits")[0]["dropped words"] == "2"
