"""What each experiment plans. Nothing here trains, and only a few tests have any data."""

import collections
import os

import jax
import pytest

import structgen
from structgen.experiments.catalogue import EXPERIMENTS
from structgen.experiments.studies.architectures import at_depth
from structgen.families.sizes import named_architecture
from structgen.models import networks

FROM_SCRATCH = {"grokking", "objectives", "data-diversity", "evidence"}


def planned(experiment, kind, corpora=None, **settings):
    summary = structgen.run(experiment, corpora=corpora, settings=settings, dry_run=True)
    return [stage for stage in summary["stages"] if stage["kind"] == kind]


def tally(stages, *labels):
    return collections.Counter(tuple(s["labels"].get(label) for label in labels) for s in stages)


@pytest.mark.parametrize("scale", ["full", "smoke"])
@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_experiment_is_planned_without_data(cli, tmp_path, experiment, scale):
    summary = cli("run", experiment, "--dry-run", "--json", f"--set=scale={scale}").json
    earlier = set()
    for stage in summary["stages"]:
        assert set(stage["needs"]) <= earlier
        earlier.add(stage["name"])
    runs = [s for s in summary["stages"] if s["kind"] in ("pretrain", "finetune", "evaluate")]
    assert len({(run["kind"], str(run["labels"])) for run in runs}) == len(runs)
    assert all(run["flops"] > 0 for run in runs if "ngram" not in run["name"])
    needs_files = scale == "full" and experiment not in {
        "quickstart",
        "architectures",
        *FROM_SCRATCH,
    }
    assert bool(summary["missing"]) == needs_files
    assert summary["scale"] == (
        "custom" if (experiment, scale) == ("quickstart", "full") else scale
    )
    assert not os.listdir(tmp_path)


def test_genre_is_the_papers_24_runs_with_5_seeds_each():
    pretraining, finetuning = planned("genre", "pretrain"), planned("genre", "finetune")
    assert tally(pretraining, "pretraining", "vocab_size") == {
        ("childes", 8192): 8,
        ("wikipedia", 8192): 8,
        ("wikipedia", 32768): 8,
    }
    assert len(planned("genre", "vocab")) == 3
    assert len(finetuning) == 120
    for run in pretraining:
        seeds = [s["arguments"]["seed"] for s in finetuning if s["needs"] == [run["name"]]]
        assert seeds == [1, 2, 3, 4, 5]
        assert (run["arguments"]["steps"], run["arguments"]["batch_size"]) == (130_000, 16)
    names = {run["architecture"] for run in pretraining}
    millions = [round(named_architecture(n, 32_128).count_parameters() / 1e6) for n in names]
    assert sorted(millions) == [23, 31, 46, 50, 75, 134, 157, 268]


def test_only_a_billion_words_get_the_large_batch():
    runs = planned("corpus-size", "pretrain")
    large = [run for run in runs if run["arguments"]["batch_size"] == 128]
    assert len(runs) == 13 * 2
    assert tally(large, "pretraining", "words") == {("wikipedia", 10**9): 2, ("c4", 10**9): 2}


def test_concatenation_has_the_rows_of_table_3(corpora):
    runs = planned("concatenation", "pretrain", corpora, vocab_sizes=8192)
    words = len(corpora["childes"].read_text().split())
    assert set(tally(runs, "pretraining", "words")) == {
        ("childes", words),
        *((name, 10**8) for name in ("wikipedia", "c4")),
        *((f"childes+{name}", 10**8 + words) for name in ("wikipedia", "c4")),
    }


def test_architectures_are_the_public_checkpoints():
    runs = {run["architecture"]: run for run in planned("architectures", "finetune")}
    assert runs["t5-base-nl4"]["arguments"]["model"] == "google/t5-efficient-base-nl4"
    shown = ("t5-base", "t5-tiny", "t5-base-el2", "t5-base-ff1000")
    assert [runs[name]["component"] for name in shown] == ["base", "size", "el", "ff"]


def test_downloaded_checkpoints_that_are_absent_are_listed(tmp_path):
    (tmp_path / "models/t5-efficient-tiny").mkdir(parents=True)
    settings = {"checkpoints": "models", "architectures": "t5-tiny,t5-mini"}
    (missing,) = structgen.run("architectures", settings=settings, dry_run=True)["missing"]
    assert "models/t5-efficient-mini: no such folder" in missing


def test_structure_chains_two_stages_and_scores_step_1500():
    runs = planned("structure", "pretrain", controls="none,shuffled")
    first = {run["pretraining"]: run for run in runs if run["phase"] == "structure"}
    second = {run["pretraining"]: run for run in runs if run["phase"] == "language"}
    assert second.keys() - first.keys() == {"none", "babylm shuffled"}
    assert all(run["name"] in second[kind]["needs"] for kind, run in first.items())
    assert second["none"]["arguments"]["model"] == "gpt2-small"
    scores = planned("structure", "evaluate")
    assert len(scores) == 5 * 5
    assert all(score["arguments"]["model"].endswith("/checkpoints/1500") for score in scores)


def test_incomplete_suites_are_listed_with_the_settings_that_help(tmp_path):
    (tmp_path / "suites/glue_filtered").mkdir(parents=True)
    for name in ("cola.train", "cola.valid", "rte.valid"):
        (tmp_path / f"suites/glue_filtered/{name}.jsonl").write_text("{}")
    settings = {"evaluation.data": "suites", "evaluation.suites": "ewok,glue"}
    missing = structgen.run("structure", settings=settings, dry_run=True)["missing"]
    ewok, glue = (reason for reason in missing if reason.startswith(("ewok:", "glue:")))
    assert "--set evaluation.data" in ewok
    assert "rte.train.jsonl" in glue
    assert "--set glue.subtasks=cola" in glue


def test_structure_then_syntax_joins_the_studies():
    runs = planned("structure-then-syntax", "finetune", kinds="nested", pretraining_seeds="1,2")
    assert tally(runs, "pretraining") == {
        ("nested",): 20,
        ("childes",): 20,
        ("nested then childes",): 20,
        ("none",): 10,
    }


WITHOUT_TASKS = ("filtering", "impossible")


@pytest.mark.parametrize(
    "experiment", sorted(EXPERIMENTS.keys() - {"architectures", *FROM_SCRATCH, *WITHOUT_TASKS})
)
def test_any_pretraining_takes_seeds_and_controls(experiment):
    settings = {"scale": "smoke", "pretraining_seeds": "3,4", "controls": "none,shuffled"}
    runs = planned(experiment, "evaluate" if experiment == "structure" else "finetune", **settings)
    conditions = {run["pretraining"] for run in runs}
    assert "none" in conditions
    assert any(name.endswith(" shuffled") for name in conditions)
    for name in conditions - {"none"}:
        assert {run["pretraining_seed"] for run in runs if run["pretraining"] == name} == {3, 4}


@pytest.mark.parametrize("name", ["t5-tiny-el2-kv16", "t5-v1_1-small-nl1", "gpt2-smoke-ff100"])
def test_the_closed_form_counts_the_real_networks_parameters(name):
    shapes = jax.tree.leaves(networks.param_shapes(named_architecture(name, 777).network()))
    counted = structgen.describe_model(name, vocab_size=777)["parameters"]
    assert counted == sum(array.size for array in shapes)


def test_depths_have_equal_parameters():
    models = [
        named_architecture(run["architecture"], 8292)
        for run in planned("depth-at-fixed-size", "pretrain")
    ]
    assert [(m.encoder_layers, m.decoder_layers) for m in models] == [
        (depth, depth) for depth in (2, 4, 8, 16, 32)
    ]
    assert [m.model_dim for m in models] == sorted({m.model_dim for m in models}, reverse=True)
    for model in models:
        assert model.count_parameters() == pytest.approx(62.99e6, rel=0.001)
        assert 3 < model.feed_forward_dim / model.model_dim < 5.5
    with pytest.raises(structgen.InputError, match="Drop that depth"):
        at_depth("t5-smoke-nl1", 1000, 500)


def test_costs_match_a_worked_example():
    (run,) = planned("genre", "pretrain", architectures="t5-tiny", **{"wikipedia.words": ""})
    attention, feed_forward = 4 * 256 * 256, 2 * 256 * 1024
    encoder = 4 * (attention + feed_forward)
    decoder = 4 * (2 * attention + feed_forward) + 8292 * 256
    assert run["flops"] == 6 * 130_000 * 16 * (128 * encoder + 29 * decoder)
    assert run["bytes"] == 4 * (15_570_688 - (32_128 - 8292) * 256)


def test_glue_costs_only_what_its_chosen_tasks_do():
    def cost(subtasks, **settings):
        settings |= {"glue.subtasks": subtasks, "evaluation.suites": "glue", "kinds": "nested"}
        (stage,) = planned("structure", "evaluate", **settings)
        return stage["flops"]

    assert 100 * cost("CoLA") < cost("")
    assert cost("cola,rte") == cost("cola") + cost("rte")
    assert cost("mnli,mnli-mm") == cost("mnli-mm") == cost("mnli")
    assert cost("qqp", **{"evaluation.limit": 8}) == cost("wsc", **{"evaluation.limit": 8})


def test_minimal_pairs_cost_only_what_their_chosen_paradigms_do(tmp_path):
    (file := tmp_path / "pairs.py").write_text(
        "def plan(study):\n"
        "    trained = study.pretrain('gpt2-smoke', study.corpus('stories'))\n"
        "    study.evaluate(trained, 'blimp')\n"
        "    study.evaluate(trained, 'blimp', subtasks=['npi_present_1'], labels={'part': 1})\n"
    )
    whole, one = planned(file, "evaluate")
    assert whole["flops"] == 67 * one["flops"]


def test_gin_settings_reach_the_stages_and_the_narrower_wins():
    settings = {
        "finetune.Training.dropout": "0.3",
        "Training.dropout": "0",
        "pretrain.Optimizer.decay": "cosine",
        "pretrain.Training.steps": "10k",
        "T5.tied_output": "false",
        "controls": "none",
    }
    first = planned("genre", "pretrain", **settings)[0]["arguments"]
    assert first["steps"] == 10_000
    changed = {"Optimizer.decay = 'cosine'", "T5.tied_output = False", "Training.dropout = 0.0"}
    assert changed <= set(first["gin"])
    gin = {
        r["pretraining"]: r["arguments"]["gin"] for r in planned("genre", "finetune", **settings)
    }
    assert "Training.dropout = 0.3" in gin["childes"]
    assert not [binding for binding in gin["childes"] if binding.startswith("T5.")]
    assert {"Training.dropout = 0.3", "T5.tied_output = False"} <= set(gin["none"])


@pytest.mark.parametrize(
    ("change", "scale"),
    [
        ("pretrain.steps=130k", "full"),
        ("Training.dropout=0.1", "full"),
        ("Layout.microbatch_size=4", "full"),
        ("finetune.keep_checkpoints=all", "full"),
        ("seeds=6,7", "full"),
        ("controls=none", "full"),
        ("architectures=t5-small-nl8", "full"),
        ("architectures=t5-smoke", "custom"),
        ("finetune.eval_limit=100", "custom"),
        ("pretrain.Packing.end_lines=False", "custom"),
    ],
)
def test_any_change_that_bears_on_results_is_marked(cli, change, scale):
    assert cli("run", "genre", "--set", change, "--dry-run", "--json").json["scale"] == scale


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("corpus_size", "Did you mean 'corpus-size'"),
        ("genre --set seed=1", "Did you mean 'seeds'"),
        ("genre --set finetune.Training.dropot=0", "Did you mean 'finetune.Training.dropout'"),
        ("genre --set Optimiser.decay=cosine", "Did you mean 'Optimizer.decay'"),
        ("genre --set dropout=0", "Training.dropout"),
        ("genre --set finetune.Training.seed=1", "Set seeds or pretraining_seeds"),
        ("genre --set Training.dropout=2", "Training.dropout = 2"),
        ("genre --set GPT2.heads=4", "no GPT2"),
        ("genre --set scale=smok", "Did you mean 'smoke'"),
        ("genre --set controls=shuffle", "Did you mean 'shuffled'"),
        ("genre --set seeds=", "seeds is empty"),
        ("genre --set childes.words=lots", "not a positive whole count"),
        ("genre --set childes.words= --set wikipedia.words=", "plans no run"),
        ("genre --set wikipedia.format=wikipedia", "Did you mean 'wikipedia-text'"),
        ("structure --set architectures=t5-small", "trains a decoder"),
        ("genre --set pretrain.keep_checkpoints=0", "Raise pretrain.keep_checkpoints"),
        ("genre --corpus wikipeda=text.txt", "Did you mean 'wikipedia'"),
        ("genre --shard 0/2", "I from 1 to N"),
        ("genre --slurm mem=4G", "time limit"),
        ("genre --slurm time=5 --slurm nodes=2", "each stage is one task"),
        ("curriculum --set childes.share=1", "some of the 130,000 steps"),
        ("structure --set evaluation.step=1200", "saves no checkpoint"),
        ("structure --set kinds=nestd", "Did you mean 'nested'"),
        ("architectures --set controls=shuffled", "already trained"),
        ("architectures --set downstream=absent.csv", "absent.csv"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    outcome = cli("run", *arguments.split(), "--dry-run")
    assert outcome.code == 2, outcome.err
    assert message in outcome.err


def test_small_splits_are_not_full_scale_and_may_lie_under_home(cli, small_splits, monkeypatch):
    monkeypatch.setenv("HOME", str(small_splits.parent))
    summary = cli("run", "genre", f"--set=data=~/{small_splits.name}", "--dry-run", "--json").json
    assert (summary["scale"], summary["settings"]["data"]) == ("custom", str(small_splits))


@pytest.mark.parametrize("change", ["vocab_sizes=8192,32,768", "wikipedia.words=1,500"])
def test_a_comma_that_may_mark_thousands_is_refused_in_a_list(cli, change):
    outcome = cli("run", "concatenation", f"--set={change}", "--dry-run")
    assert outcome.code == 2
    assert "thousands" in outcome.err


def test_a_corpus_far_smaller_than_the_papers_is_recorded_on_all_that_depends_on_it(corpora):
    options = {"settings": {"controls": "none"}, "dry_run": True}
    assert structgen.run("genre", **options)["scale"] == "full"
    summary = structgen.run("genre", corpora={"childes": corpora["childes"]}, **options)
    words = len(corpora["childes"].read_text().split())
    small = [{"corpus": "childes", "words": words, "expected_words": 5_000_000}]
    assert summary["scale"] == "custom"
    for stage in summary["stages"]:
        assert stage["undersized"] == (small if "childes" in stage["name"] else [])


@pytest.mark.parametrize(
    ("experiment", "name", "words", "expected"),
    [
        ("corpus-size", "childes", "all", 5_000_000),
        ("corpus-size", "childes", "2k", 1_000_000),
        ("genre", "wikipedia", "all", 10_000_000),
        ("structure", "babylm", "all", 100_000_000),
    ],
)
def test_each_study_expects_its_own_sizes(corpora, experiment, name, words, expected):
    texts = planned(experiment, "corpus", {name: corpora["childes"]}, **{f"{name}.words": words})
    assert [small["expected_words"] for text in texts for small in text["undersized"]] == [expected]


def test_a_dry_run_lists_only_the_settings_that_apply(cli):
    def listed(*arguments):
        table = cli("run", *arguments, "--dry-run").out.partition("\n\n")[0]
        return {line.split()[0].partition(".")[0] for line in table.splitlines()}

    of_tasks = {"finetune", "tasks", "data", "seeds"}
    filtering, genre = listed("filtering"), listed("genre")
    assert filtering >= {"language", "pretrain", "pretraining_seeds", "filters"}
    assert filtering.isdisjoint({"structure", "masked", "glue", *of_tasks})
    assert genre >= of_tasks
