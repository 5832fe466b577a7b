"""Published figures stand only beside runs of the published condition."""

import pytest

OPTIMIZER = {"algorithm": "adamw", "learning_rate": 1e-4, "warmup_steps": 10_000, "decay": "linear"}
OPTIMIZER |= {"decay_until": 2_000_000, "clip_norm": 1.0, "weight_decay": 0.0}
SHAPE = {"family": "vanilla", "layers": 6, "model_dim": 512, "feed_forward_dim": 2048, "heads": 8}
SHAPE |= {"tied_output": False}
PUBLISHED_FILES = {"train": ("data/question.train", 100_000), "gen": ("data/question.gen", 10_000)}


def grokking(
    lab, scale="custom", shape=None, optimizer=None, controls=None, edition=2, splits=None
):
    """A run of Murty et al.'s protocol that stopped at step 9,000, with a tree score."""
    options = {"task": "question-do", "every": 3000, "skip": 2, "controls": controls}
    record = lab.finetune("f", [0.3, 0.1, 0.6], {"layers": 6}, **options)
    record["architecture"] = SHAPE | (shape or {})
    record["settings"]["Training"]["dropout"] = 0.1
    record["settings"]["Optimizer"] = OPTIMIZER | (optimizer or {})
    record["settings"]["Examples"] = {"loss": "all", "whole_words": True}
    marked = {"edition": edition} if edition else {}
    record["data"] |= marked
    for split, (source, size) in (splits or {}).items():
        record["sources"][split] = source
        record["data"][split] = record["data"][split] | {"available": size}
    lab.amend("f", "run.json", **record)
    trees = {step: {"tree_score": 0.5} for step in (3000, 6000, 9000)}
    lab.measure("f/measures/trees", record, trees, rule={"task": "question-do"} | marked)
    return lab.describe("grokking", scale)


def published_points(figure):
    lines = figure.draw().axes[0].lines
    return [line.get_xydata().tolist() for line in lines if "published" in line.get_label()]


@pytest.mark.parametrize("data", [{}, {"edition": None, "splits": PUBLISHED_FILES}])
def test_a_short_run_of_the_protocol_is_compared_as_far_as_it_went(lab, drawn, data):
    written, figures = drawn(grokking(lab, **data))
    rows = [row for row in written.table("murty") if row["ours"]]
    assert [(row["step"], row["published"], row["ours"]) for row in rows] == [
        ("3000", "0.33", "0.3"),
        ("6000", "0.04", "0.1"),
    ]
    assert published_points(figures["question-do-curves"]) == [[[3000, 0.33], [6000, 0.04]]]
    assert not published_points(figures["tree-projection-question-do-curves"])


@pytest.mark.parametrize(
    "change",
    [
        {"scale": "smoke"},
        {"shape": {"model_dim": 256}},
        {"shape": {"layers": 3}},
        {"optimizer": {"learning_rate": 1e-3}},
        {"controls": {"disambiguating": 0.05}},
        {"edition": None},
        {"edition": None, "scale": "full"},
        {"splits": PUBLISHED_FILES | {"gen": ("data/question.gen", 500)}},
        {"splits": PUBLISHED_FILES | {"gen": ("mine/gen.jsonl", 10_000)}, "scale": "full"},
    ],
)
def test_any_other_run_is_kept_apart_from_the_published_figures(lab, drawn, change):
    written, figures = drawn(grokking(lab, **change))
    assert {row["scale"] for row in written.table("murty-published")} == {"published"}
    assert not list(written.folder.rglob("*murty.csv"))
    assert not published_points(figures["question-do-curves"])


def test_the_table_says_why_a_run_on_the_earlier_shares_is_absent(lab, report):
    assert "other shares of constructions" in report(grokking(lab, edition=None)).text


@pytest.mark.parametrize(
    ("suite", "rule", "missing", "reason"),
    [
        ("blimp", {"name": "babylm-2024"}, [], None),
        ("blimp", {"name": "babylm-2025"}, [], "The scoring rule is babylm-2025"),
        ("blimp", {"written": "lower case"}, [], "Items were written as"),
        ("blimp", {}, ["c"], "Other items were scored"),
        ("glue", {}, [], "epoch was chosen on held-out training data"),
        ("glue", {"match_pipeline": True}, [], None),
    ],
)
def test_the_posters_score_stands_only_beside_its_own_rule(
    lab, report, suite, rule, missing, reason
):
    start = lab.pretrain("p")
    lab.evaluate("e", 0.7, {"pretraining": "nested"}, suite=suite, start=start, missing=missing)
    lab.amend("e", "run.json", rule=rule)
    written = report(lab.describe("structure", "full"))
    column = {"blimp": "published BLiMP", "glue": "published GLUE"}[suite]
    assert (column in written.table("table-1")[0]) == (reason is None)
    if reason:
        assert column in written.table("table-1-published")[0]
        assert reason in written.path("table-1-published.tex").read_text()
