"""The numbers in each layout's tables, and that its figures can be drawn."""

import itertools
import math

import pytest
import scipy.stats

from structgen.tasks import BUILT_IN, Example
from structgen.tasks.english_clauses import TRANSFORM_TAG, parse

MODELS = {
    "t5-tiny": ("size", 10, 0.9),
    "t5-base-nl2": ("nl", 100, 0.2),
    "t5-base-nl4": ("nl", 200, 0.4),
    "t5-base-dm256": ("dm", 250, 0.7),
    "t5-base-el2": ("el", 280, 0.6),
    "t5-base": ("base", 300, 0.8),
}


def numbers(rows, column):
    return [float(row[column]) if row[column] else None for row in rows]


def plotted(axes):
    return [list(zip(*line.get_data(), strict=True)) for line in axes.lines]


@pytest.fixture
def architectures(lab):
    for name, (component, millions, share) in MODELS.items():
        labels = {"architecture": name, "component": component, "pretraining": "c4"}
        lab.finetune(name, share, labels, start=name, parameters=millions * 10**6)
        lab.finetune(f"{name}-none", 0.0, labels | {"pretraining": "none"})
    return lab.describe("architectures", "full")


def test_architectures(architectures, drawn):
    written, figures = drawn(architectures)
    _, sizes, shares = zip(*MODELS.values(), strict=True)
    expected, rows = scipy.stats.spearmanr(sizes, shares), written.table("correlations")
    assert numbers(rows, "Spearman correlation") == pytest.approx([expected.statistic] * 2)
    orders = [scipy.stats.spearmanr(sizes, o).statistic for o in itertools.permutations(shares)]
    p = sum(abs(rho) >= abs(expected.statistic) - 1e-9 for rho in orders) / len(orders)
    assert numbers(rows, "p") == pytest.approx([p] * 2)
    assert numbers(rows, "published correlation") == [0.51, 0.58]
    # Sequence accuracy runs from 0.1 to 0.4 while the variants of base run from 100M to 300M.
    rows = written.table("slopes")
    assert numbers(rows, "question, per 100M") == pytest.approx([0.15, 0.1, 0.5])
    assert numbers(rows, "question, rescaled") == pytest.approx([1, 2 / 3, 10 / 3])
    assert [(1e8, 0.1), (2e8, 0.2), (3e8, 0.4)] in plotted(figures["figure-4"].draw().axes[0])
    assert [(1e7, 0.9)] in plotted(figures["figure-3"].draw().axes[1])
    assert {"figure-6", "figure-7"} < figures.keys()
    assert "Section 5.3 is missing" in written.text


def test_downstream_correlations(architectures, report):
    lines = ["model,SuperGLUE,perplexity", "NL2,1,9", "NL4,3,8", "base,2,7", "large,9,1"]
    (architectures / "downstream.csv").write_text("\n".join(lines))
    written = report(architectures)
    rows = written.table("architectures-downstream")
    assert [row["score"] for row in rows] == ["SuperGLUE", "negative perplexity"]
    assert numbers(rows, "Spearman correlation") == pytest.approx([0.5, 1])
    assert numbers(rows, "published correlation") == [0.57, 0.67]
    assert rows[0]["Spearman correlation marks"] == "3 of 6 models"
    assert "left out: t5-large" in written.text


@pytest.fixture
def genre(lab):
    for corpus, size, share in [("childes", 8, 0.7), ("wikipedia", 8, 0.2), ("wikipedia", 32, 0.4)]:
        labels = {"architecture": "t5-small-nl8", "pretraining": corpus, "vocab_size": size}
        start = lab.pretrain(f"{corpus}{size}", labels, corpus=f"{corpus}{size}")
        for seed in (0, 1):
            lab.finetune(
                f"{corpus}{size}-{seed}", share + seed / 10, labels, seed=seed, start=start
            )
    return lab


def test_table_2_marks_the_choice_of_vocabulary(genre, drawn):
    written, figures = drawn(genre.describe("genre", "full"))
    (row,) = written.table("table-2-question")
    assert (float(row["childes"]), float(row["wikipedia"])) == pytest.approx((0.75, 0.45))
    assert row["wikipedia marks"] == "chosen on gen"
    assert row.get("childes marks") is None
    assert row["published childes"] == "0.73"
    assert row["published wikipedia sd"] == "0.1"
    (each,) = written.table("vocabularies")
    assert float(each["vocabulary 8"]) == pytest.approx(0.25)
    assert each["chosen on gen"] == "32"
    assert "chosen on gen" in figures["table-2-question"].warning
    assert 0.73 in [
        y for line in plotted(figures["table-2-question"].draw().axes[0]) for _, y in line
    ]


@pytest.mark.parametrize("scale", ["custom", "smoke"])
def test_published_figures_stand_apart_below_full_scale(genre, drawn, scale):
    written, figures = drawn(genre.describe("genre", scale))
    assert not any("published" in name for name in written.table("table-2-question")[0])
    assert {row["scale"] for row in written.table("table-2-question-published")} == {"published"}
    assert "not comparable" in written.path("table-2-question-published.tex").read_text()
    lines = plotted(figures["table-2-question"].draw().axes[0])
    assert 0.73 not in [y for line in lines for _, y in line]


def test_a_further_label_repeats_the_papers_table(lab, report):
    for rate, share in ((1, 0.2), (2, 0.4)):
        labels = {"architecture": "t5-tiny", "pretraining": "childes", "rate": rate}
        lab.finetune(f"f{rate}", share, labels, rate=rate)
    lab.finetune("control", 0.1, {"architecture": "t5-tiny", "pretraining": "none"})
    written = report(lab.describe("genre"))
    rows = [written.table(f"table-2-question-{number}")[0] for number in (1, 2)]
    assert numbers(rows, "childes") == [0.2, 0.4]
    assert numbers(rows, "none") == [0.1, 0.1]


def test_figure_5_breaks_at_a_missing_size(lab, drawn):
    lab.finetune("all", 0.6, {"pretraining": "childes", "words": 4_240_000})
    lab.finetune("small", 0.1, {"pretraining": "c4", "words": 10**6})
    lab.plan("finetune", "mid", {"pretraining": "c4", "words": 10**7, "task": "question"})
    lab.finetune("large", 0.5, {"pretraining": "c4", "words": 10**8})
    written, figures = drawn(lab.describe("corpus-size", "full"))
    rows = written.table("figure-5")
    assert numbers(rows, "main auxiliary accuracy") == [0.6, 0.1, None, 0.5]
    assert numbers(rows, "published main auxiliary accuracy") == [0.73, None, None, 0.67]
    (line,) = (line for line in plotted(figures["figure-5"].draw().axes[1]) if len(line) == 3)
    assert line[0] == (10**6, 0.1)
    assert math.isnan(line[1][1])
    assert line[2] == (10**8, 0.5)


def test_table_3(lab, report):
    for corpus, share in (("c4", 0.6), ("childes+c4", 0.5)):
        lab.finetune(corpus, share, {"pretraining": corpus})
        lab.finetune(f"{corpus}-p", 0.9, {"pretraining": corpus}, task="passivization")
    written = report(lab.describe("concatenation", "full"))
    rows = written.table("table-3")
    assert numbers(rows, "main auxiliary accuracy") == [0.6, 0.5]
    assert numbers(rows, "object accuracy") == [0.9, 0.9]
    assert numbers(rows, "published main auxiliary accuracy") == [0.67, 0.60]
    assert numbers(written.table("controls"), "difference") == pytest.approx([-0.1, 0])


def test_a_shuffled_concatenation_is_compared_with_its_shuffled_parts(lab, report):
    for name in ("a", "b", "a shuffled", "b shuffled", "a+b shuffled"):
        lab.finetune(name, 0.5, {"pretraining": name})
    rows = report(lab.describe()).table("controls")
    controls = [row["control"] for row in rows if row["pre-training"] == "a+b shuffled"]
    assert controls == ["a shuffled", "b shuffled"]


def test_table_2_says_how_large_its_corpora_are(lab, report):
    lab.finetune("f", 0.5, {"architecture": "t5-tiny-nl8", "pretraining": "childes", "words": 1234})
    assert "Words of pre-training text: childes 1,234." in report(lab.describe("genre")).text


def test_figure_5_keeps_a_corpus_whose_whole_size_is_unknown(lab, drawn):
    lab.finetune("sample", 0.1, {"pretraining": "childes", "words": 10**6})
    lab.finetune("whole", 0.6, {"pretraining": "childes"})
    lab.finetune("control", 0.3, {"pretraining": "none"})
    _, figures = drawn(lab.describe("corpus-size"))
    lines = plotted(figures["figure-5"].draw().axes[1])
    assert [(10**6, 0.1)] in lines
    assert [(0, 0.3), (1, 0.3)] in lines


def test_further_seeds_join_a_full_scale_experiment(new_lab, report):
    folders = []
    for seed, scale in ((1, "full"), (6, "custom")):
        lab = new_lab(scale)
        lab.finetune("f", seed / 10, {"pretraining": "childes"}, seed=seed)
        folders.append(lab.describe("genre", scale, settings={"seeds": [seed]}))
    (cell,) = report(*folders).finetuned()
    assert cell.runs == 2
    assert cell.scale == "custom"
    assert cell.mean == pytest.approx(0.35)


def test_poster(lab, drawn):
    for kind, score in (("random", 0.6), ("nested", 0.7)):
        labels = {"pretraining": kind}
        lab.structures(f"corpus-{kind}", kind, depth=score * 10, symmetry=None)
        first = lab.pretrain(kind, labels | {"phase": "structure"}, corpus=kind)
        losses = (4.0, math.log(30 / score))
        start = lab.pretrain(
            f"{kind}-2", labels | {"phase": "language"}, start=first, losses=losses
        )
        lab.evaluate(f"{kind}-blimp", score, labels, start=start)
        lab.evaluate(f"{kind}-glue", 0.5, labels, suite="glue", start=start, missing=["rte"])
    written, figures = drawn(lab.describe("structure", "full"))
    rows = written.table("table-1")
    assert numbers(rows, "BLiMP") == [0.6, 0.7]
    assert numbers(rows, "published BLiMP") == [0.633, 0.663]
    assert rows[0]["GLUE marks"] == "partial"
    rows = written.table("figure-3")
    assert numbers(rows, "perplexity") == pytest.approx([50, 300 / 7])
    assert rows[0]["published perplexity marks"] == "read off a plot"
    assert plotted(figures["figure-3"].draw().axes[0])[0][-1] == pytest.approx((1000, 50))
    assert [bar.get_width() for bar in figures["corpora"].draw().axes[0].patches] == [6, 7]
    assert numbers(written.table("controls"), "difference") == pytest.approx([0.1, 0])


def test_perplexities_under_two_vocabularies_share_no_figure(lab, drawn):
    for kind in ("random", "nested"):
        record = lab.pretrain(kind, {"pretraining": kind, "phase": "language"})
        lab.amend(kind, "run.json", vocabulary=record["vocabulary"] | {"fingerprint": kind})
    written, figures = drawn(lab.describe("structure"))
    assert {"figure-3", "figure-3-2"} <= figures.keys()
    assert [row["pre-training"] for row in written.table("figure-3-2")] == ["nested"]


@pytest.mark.parametrize(
    "layout", ["architectures", "genre", "corpus-size", "concatenation", "structure", "new"]
)
def test_every_layout_before_anything_has_run(lab, drawn, layout):
    labels = {"architecture": "t5-base-nl2", "component": "nl", "pretraining": "childes"}
    lab.plan("structures", "s", {"pretraining": "nested"})
    lab.plan("pretrain", "p", labels | {"phase": "language"})
    lab.plan("finetune", "f", labels | {"task": "question"})
    lab.plan("evaluate", "e", labels | {"suite": "blimp"})
    written, figures = drawn(lab.describe(layout, "full"))
    assert "0 runs finished, 4 not started" in written.text
    assert not figures


def test_differences_from_controls(lab, report):
    shares = {"childes": [0.6, 0.7, 0.9], "none": [0.1, 0.2], "childes shuffled": [0.3]}
    for name, by_seed in shares.items():
        start = None if name == "none" else lab.pretrain(name, corpus=name)
        for seed, share in enumerate(by_seed):
            lab.finetune(f"{name}{seed}", share, {"pretraining": name}, seed=seed, start=start)
    lab.finetune("tuned otherwise", 0.0, {"pretraining": "none"}, rate=0.5)
    rows = report(lab.describe()).table("controls")
    assert numbers(rows, "difference") == pytest.approx([0.58333, 0.43333, 0.15], abs=1e-5)
    assert rows[0]["n"] == "1 pre-training seed against 2 fine-tuning seeds"
    assert rows[0]["no test"] == "needs 4 fine-tuning and pre-training seeds"


def test_general_figures(lab, drawn, bar_widths):
    for layers, share in ((8, 0.75), (2, 0.25)):
        lab.finetune(
            f"f{layers}", [0.0, share], {"architecture": f"nl{layers}"}, layers=layers, skip=1
        )
    _, figures = drawn(lab.describe())
    assert [(4, 0.25), (16, 0.75)] in plotted(figures["question-depth"].draw().axes[2])
    assert [(500, 0), (1000, 0.75)] in plotted(figures["question-curves"].draw().axes[0])
    widths = bar_widths(figures["question-rules"].draw().axes[1])
    assert widths == [[0.75, 0.25], [0.25, 0.75], [0, 0]]


def test_accuracy_by_construction_and_errors(lab, report, splits):
    lab.finetune("f", [1.0, 0.2, 0.4], skip=1, outputs=True)
    written, examples = report(lab.root), splits.examples["question"]
    right = [1.0] * 20 + [0.5] * 20 + [0.0] * 60
    negative = [r for r, e in zip(right, examples, strict=True) if "n't" in e.target.split()[0]]
    (row,) = written.table("constructions")
    assert float(row["negative main auxiliary"]) == pytest.approx(sum(negative) / len(negative))
    (error,) = written.table("errors")
    assert error["class"] == "linear"
    assert error["outputs"] == "60"
    assert error["input"] in [example.source for example in examples[40:]]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("the yak who has slept hasn't read .", ["intransitive RC", "negative main auxiliary"]),
        (
            "the yak who hasn't amused my newt has read .",
            ["subject-gap RC", "affirmative main auxiliary"],
        ),
        (
            "the yak who my newt has amused hasn't read .",
            ["object-gap RC", "negative main auxiliary"],
        ),
        ("the yak by my newt amused our raven .", ["bare object"]),
        ("the yak by my newt amused our raven near the quail .", ["object with PP"]),
    ],
)
def test_constructions(source, expected):
    task = "question" if parse("question", source) else "passivization"
    example = Example(TRANSFORM_TAG[task], source, parse(task, source).transformed)
    assert BUILT_IN[task].construction(example).split(", ") == expected


def test_outputs_are_not_paired_with_a_gen_file_that_was_cut(lab, report):
    lab.finetune("f", 0.5, outputs=True)
    gen = lab.root / "f/predictions/gen.jsonl"
    gen.write_text(gen.read_text().partition("\n")[2])
    written = report(lab.root)
    assert "has 100 lines for 99 sentences" in written.text
    assert not list(written.folder.rglob("*errors*"))
