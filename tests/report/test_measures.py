"""Measures over steps and against settings, and the long table as a DataFrame."""

import itertools

import matplotlib.figure
import pytest
from matplotlib.collections import LineCollection
from matplotlib.colors import same_color

import structgen
from structgen import files
from structgen.reporting import plotting
from structgen.reporting.groups import attributed
from structgen.tasks import SCORING_VERSION

TREES = {500: {"score": 0.2, "f1": 0.5}, 1000: {"score": 0.6, "f1": 0.7}}


def lines(axes, label):
    """The other runs of a cell are a collection, in the colour of the first one's line."""
    labelled = [line for line in axes.lines if line.get_label().strip() == label]
    alike = (
        points
        for line, others in itertools.product(labelled, axes.collections)
        if isinstance(others, LineCollection)
        and same_color(others.get_color()[0, :3], line.get_color())
        for points in others.get_segments()
    )
    return [points.tolist() for points in (*(line.get_xydata() for line in labelled), *alike)]


@pytest.fixture
def shares(lab):
    """Runs that no plan labels, and that differ in one control."""
    for share, by_seed in {0.0: (0.0, 0.1), 0.01: (0.1, 0.9), 0.1: (0.9, 1.0)}.items():
        for seed, accuracy in enumerate(by_seed):
            name, controls = f"{share}-{seed}", share and {"disambiguating": share}
            start = lab.finetune(name, [0.0, accuracy], seed=seed, skip=1, controls=controls)
            lab.measure(f"{name}/measures/trees", start, TREES, rule={"task": "question"})
    return lab.root


def test_the_long_table_is_joined_to_each_runs_record(shares):
    table = structgen.results(shares)
    assert (
        " ".join(table.columns[:9]) == "run step evaluator split slice metric value count in_mean"
    )
    linear = table.query("metric == 'linear' and in_mean").sort_values(["disambiguating", "seed"])
    assert linear["value"].tolist() == pytest.approx([1, 0.9, 0.9, 0.1, 0.1, 0])
    assert linear["TrainingSet.disambiguating"].tolist() == [0, 0, 0.01, 0.01, 0.1, 0.1]
    assert linear["cell"].tolist() == [0, 0, 2, 2, 4, 4]
    assert set(table["Optimizer.learning_rate"]) == {0.001}
    trees = table.query("evaluator == 'tree-projection' and disambiguating == 0.1 and seed == 1")
    trees = trees.query("level == 'whole'")
    assert set(trees["run"]) == {str(shares / "0.1-1/measures/trees")}
    assert trees[["step", "metric", "value", "in_mean"]].to_numpy().tolist() == [
        [step, metric, value, step == 1000]
        for step, metrics in TREES.items()
        for metric, value in metrics.items()
    ]


def test_the_long_table_keeps_its_columns_from_labels_and_from_unfinished_runs(lab, caplog):
    lab.finetune("f", 0.5, {"step": "mine", "value": 3}, finished=False)
    assert structgen.results(lab.describe()).query("seed == 0 and metric == 'linear'").empty
    assert "1 run that did not finish" in caplog.text
    lab.finetune("g", 0.5, {"step": "mine", "value": 4})
    row = structgen.results(lab.describe()).query("metric == 'linear'").iloc[0]
    assert row[["step", "value", "label.step", "label.value"]].tolist() == [500, 0.5, "mine", 4]


@pytest.mark.parametrize("labels", [None, {"pretraining": "none"}])
@pytest.mark.parametrize(
    "controls",
    [
        {"disambiguating": 0.05},
        {"train_size": 50},
        {"only": "copy:centre-embedded"},
        {"reweight": "subject-rc=3"},
        {"with_tasks": "passivization"},
        {"as_copies": "question"},
    ],
)
def test_runs_that_differ_in_a_control_are_never_seeds_of_each_other(lab, report, controls, labels):
    for seed, in_use in enumerate((None, controls)):
        start = lab.finetune(f"f{seed}", [0.5, 0.5], labels, seed=seed, controls=in_use)
        lab.measure(f"f{seed}/measures/trees", start, TREES)
    written = report(lab.describe() if labels else lab.root)
    assert [cell["runs"] for cell in written.cells] == [1] * 4
    ((name, value),) = controls.items()
    assert [r["controls"] for r in written.table("training-sets")] == ["none", f"{name} = {value}"]


def test_any_measure_is_drawn_against_a_control_and_over_steps_with_each_seed(shares, drawn):
    written, figures = drawn(shares)
    axes = figures["question-disambiguating"].draw().axes[2]
    assert lines(axes, "mean") == [[[0, 0.05], [0.01, 0.5], [0.1, 0.95]]]
    assert axes.collections[0].get_offsets()[:, 1].tolist() == [0, 0.1, 0.1, 0.9, 0.9, 1]
    assert [name.get_text() for name in axes.get_xticklabels()] == ["0%", "1%", "10%"]
    axes = figures["question-curves"].draw().axes[1]
    assert [line[1] for line in lines(axes, "gen main auxiliary accuracy")] == [
        [1000, 0.1],
        [1000, 0.9],
    ]
    axes = figures["tree-projection-question-curves"].draw().axes[0]
    assert lines(axes, "f1") == [[[500, 0.5], [1000, 0.7]]] * 2
    axes = figures["tree-projection-question-disambiguating"].draw().axes[1]
    assert lines(axes, "mean") == [[[0, 0.7], [0.01, 0.7], [0.1, 0.7]]]
    assert not any(cell["marks"] for cell in written.cells)
    assert sum(bool(row["f1"]) for row in written.table("curves")) == 12


def test_a_measure_in_a_runs_folder_is_not_counted_as_a_run(shares, report):
    assert "6 runs finished." in report(shares).text


def test_an_unfinished_measure_is_counted_apart_from_runs(lab, report):
    start = lab.finetune("stopped", 0.5, finished=False)
    lab.measure("stopped/measures/trees", start, TREES, rule={"task": "question"})
    assert "0 runs finished, 1 unfinished, 1 measure unfinished." in report(lab.root).text


@pytest.mark.parametrize(
    ("last", "names"), [(9000, ["500", "8,000", "9,000"]), (15_000, ["500", "8k", "9k"])]
)
def test_an_axis_writes_all_its_steps_in_one_way(last, names):
    axes = matplotlib.figure.Figure().subplots()
    axes.plot([500, last], [0, 1])
    plotting.step_axis(axes)
    assert axes.xaxis.get_major_formatter().format_ticks([500, 8000, 9000]) == names


def test_each_setting_that_sets_variants_apart_gets_a_figure(lab, drawn):
    for rate, layers, share in ((0.1, 1, 0.1), (0.2, 1, 0.2), (0.1, 3, 0.5), (0.2, 3, 0.6)):
        start = lab.finetune(f"f{rate}{layers}", share, rate=rate)
        shape = start["architecture"] | {"decoder_layers": layers}
        lab.amend(f"f{rate}{layers}", "run.json", architecture=shape)
    _, figures = drawn(lab.root)
    axes = figures["question-learning_rate"].draw().axes[2]
    assert lines(axes, "decoder layers 3") == [[[0.1, 0.5], [0.2, 0.6]]]
    axes = figures["question-decoder_layers"].draw().axes[2]
    assert lines(axes, "learning rate 0.1") == [[[1, 0.1], [3, 0.5]]]


def test_no_line_joins_cells_that_differ_in_something_else_too(lab, drawn):
    for corpus, words in (("childes", 5), ("wikipedia", 10)):
        lab.finetune(corpus, 0.5, {"pretraining": corpus, "words": words})
    assert "question-words" not in drawn(lab.describe())[1]


def test_a_measure_of_an_unfinished_run_is_unfinished(lab, report):
    for seed in (0, 1):
        start = lab.finetune(f"f{seed}", [0.5, 0.5], {"a": 1}, seed=seed, finished=not seed)
        lab.measure(f"f{seed}/measures/trees", start, TREES if not seed else {500: TREES[500]})
    cells = report(lab.describe()).cells
    assert [(c["kind"], c["marks"]) for c in cells] == [
        (kind, ["1 of 2 runs"]) for kind in ("finetune", "evaluate")
    ]
    assert cells[1]["metrics"]["score"]["mean"] == 0.6


def test_a_stage_that_scores_checkpoints_is_one_run(lab, report):
    start = lab.pretrain("p", {"a": 1}, losses=(4.0, 3.0))
    lab.plan("evaluate", "e", {"a": 1, "suite": "tree-projection"})
    lab.measure("e", start, TREES, caveats=["Ties are common."])
    written = report(lab.describe())
    _, cell = written.cells
    assert cell["runs"] == 1
    assert cell["planned"] == 1
    assert cell["steps"] == [1000]
    assert cell["marks"] == []
    assert written.text.count("Ties are common.") == 1
    assert written.path("pre-training-curves.pdf")


@pytest.mark.parametrize("share", [0.0, 0.9])
def test_a_preference_that_length_can_decide_is_not_set_against_a_half(lab, report, share):
    scores = {500: {"accuracy": 0.0, "first_difference": 0.6}}
    lab.measure("e", lab.pretrain("p"), scores, suite="preference", unequal_lengths=share)
    (finding,) = report(lab.root).findings
    assert ("50% is no preference" in finding["details"]) == (share == 0)
    assert any("Read first_difference." in text for text in finding["cautions"]) == (share > 0)


def test_a_caveat_names_its_models_unless_it_holds_for_all(lab, report):
    for name, caveats in (("big", []), ("small", ["Ties are common."])):
        lab.plan("evaluate", name, {"architecture": name, "suite": "tree-projection"})
        lab.measure(name, lab.pretrain(f"p-{name}"), TREES, caveats=["It is slow.", *caveats])
    text = report(lab.describe()).text
    assert "small: Ties are common." in text
    assert text.count("It is slow.") == 1
    assert text.count(": It is slow.") == 0


def test_no_caveat_is_lost_to_a_namesake():
    assert attributed([("BLiMP", ["Ties."]), ("BLiMP", [])]) == ["BLiMP: Ties."]


@pytest.mark.parametrize(("missing", "is_partial"), [("six-way", False), ("gen_far", True)])
def test_a_measure_of_the_first_sentences_counts_them(lab, report, missing, is_partial):
    start, rule = lab.pretrain("p"), {"task": "question"}
    scores = {500: {"accuracy": 0.5}}
    lab.measure("e", start, scores, suite="preference", rule=rule, partial=True, missing=[missing])
    lab.amend("e/500", "run.json", data={"gen": {"items": 50, "available": 10_000}})
    written = report(lab.root / "e")
    assert "on the first 50 of 10,000 gen sentences" in written.text
    assert bool(written.findings[0]["cautions"]) == is_partial


def test_a_prompted_model_that_fails_is_not_told_to_train_longer(lab, report):
    failed = {"sequence_accuracy": 0.25, "object_accuracy": 0.75}
    split = failed | {"intervals": dict.fromkeys(failed), "total": 4}
    prompted = {"rule": {"task": "passivization"}, "subtasks": {"test": split, "gen": split}}
    prompted["scoring_version"] = SCORING_VERSION
    lab.measure("e", lab.pretrain("p"), {500: failed}, suite="few-shot", **prompted)
    lab.amend("e/500", "run.json", origin={"name": "gpt2", "kind": "huggingface"})
    ((caution,),) = (finding["cautions"] for finding in report(lab.root / "e").findings)
    assert caution.startswith("The run did not learn the task itself")
    assert caution.endswith("which rule it prefers.")


def test_prompted_outputs_and_a_second_tasks_are_shown_as_tasks(lab, report):
    start = lab.finetune("f", 0.5, {"a": 1})
    results = files.read_record(lab.root / "f/results.json", 1)
    (point,) = results["checkpoints"]
    gen = {"sequence_accuracy": 0.25, "object_accuracy": 0.75}
    point |= {"passivization.test": {"sequence_accuracy": 0.5}, "passivization.gen": gen}
    examples = results["examples"] | {"passivization.test": 9, "passivization.gen": 9}
    lab.amend("f", "results.json", checkpoints=[point], examples=examples)
    lab.amend("f", "run.json", data=start["data"] | {"passivization.gen": start["data"]["gen"]})
    start = files.read_record(lab.root / "f/run.json", 1)
    split = gen | {"intervals": dict.fromkeys(gen), "total": 4}
    prompted = {"suite": "few-shot", "rule": {"task": "passivization"}, "subtasks": {"gen": split}}
    prompted["scoring_version"] = SCORING_VERSION
    lab.measure("f/measures/few-shot", start, {500: gen}, **prompted)
    trained, second, few_shot = report(lab.describe()).findings
    assert trained["cautions"] == []
    assert len(second["cautions"]) == 1
    assert second["subject"] == "Passivization, trained with question formation"
    assert few_shot["subject"] == "Passivization, few-shot"
    assert few_shot["sentence"] == "Gen object accuracy is 0.750 (sequence accuracy: 0.250)."


@pytest.mark.parametrize(
    ("steps", "scale"),
    [([1, 2, 4, 8, 16, 20], "log"), ([500, 1000, 1500, 1600], "linear"), ([500], "linear")],
)
def test_checkpoints_at_growing_gaps_get_a_logarithmic_axis(steps, scale):
    _, (axes,) = plotting.panels(1, 1, 2)
    plotting.step_axis(axes, steps)
    assert axes.get_xscale() == scale
