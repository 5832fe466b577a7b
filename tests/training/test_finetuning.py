import json
import shutil
import statistics

import pytest

import structgen
from structgen.interop.loading import load_model
from structgen.tasks import read_examples

MODEL = "t5-smoke-nl1"
OPTIONS = {
    "task": "question",
    "steps": 150,
    "batch_size": 8,
    "checkpoint_every": 60,
    "learning_rate": 0.005,
    "gin": ["Training.dropout = 0.0"],
}


@pytest.fixture(scope="module")
def splits(small_splits, tmp_path_factory):
    """Eight examples to learn by heart, and to be tested on, so that success takes few steps."""
    folder = shutil.copytree(small_splits, tmp_path_factory.mktemp("data") / "splits")
    rows = (folder / "train.tsv").read_text().splitlines(keepends=True)[:8]
    for name, copies in (("train", 100), ("test", 1)):
        (folder / f"{name}.tsv").write_text("".join(rows * copies))
    return folder


@pytest.fixture(scope="module")
def run(splits, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return out, structgen.finetune(MODEL, data=splits, out=out, eval_limit=8, **OPTIONS)


def test_every_checkpoint_is_scored_from_its_saved_predictions(run, splits, tmp_path):
    out, results = run
    assert [checkpoint["step"] for checkpoint in results["checkpoints"]] == [60, 120, 150]
    assert results["checkpoints"][-1]["test"]["sequence_accuracy"] == 1
    assert results["partial"]
    gold = tmp_path / "gen.tsv"
    gold.write_text("".join((splits / "gen.tsv").read_text().splitlines(keepends=True)[:8]))
    kept = read_examples(out / "predictions/gen.jsonl")
    assert kept == read_examples(gold)
    for checkpoint in results["checkpoints"]:
        stem = out / "predictions" / f"gen-{checkpoint['step']}"
        assert structgen.score("question", gold, f"{stem}.txt") == {
            "examples": 8,
            **checkpoint["gen"],
        }
        classes = stem.with_suffix(".classes.txt").read_text().split()
        assert classes.count("linear") / 8 == checkpoint["gen"]["linear"]


def test_the_mean_can_drop_early_checkpoints_without_training_again(run, splits):
    out, results = run
    again = structgen.finetune(
        MODEL, data=splits, out=out, eval_limit=8, mean_from_step=100, **OPTIONS
    )
    for mean, steps in ((results["mean"], [60, 120, 150]), (again["mean"], [120, 150])):
        assert mean["steps"] == steps
        for split in ("test", "gen"):
            scores = [c[split] for c in results["checkpoints"] if c["step"] in steps]
            assert mean[split] == {m: statistics.fmean(s[m] for s in scores) for m in scores[0]}


def test_resuming_gives_the_same_results_and_weights(run, splits, tmp_path):
    options = {"data": splits, "out": tmp_path, "eval_limit": 8, **OPTIONS}
    assert not structgen.finetune(MODEL, stop_after=70, **options)["finished"]
    assert structgen.finetune(MODEL, **options) == run[1]
    assert load_model(tmp_path).fingerprint() == load_model(run[0]).fingerprint()


def test_predict(cli, run, splits):
    examples = read_examples(splits / "test.tsv")
    outcome = cli("predict", run[0], *(example.prompt.upper() for example in examples))
    assert outcome.out.splitlines() == [example.target for example in examples]
    assert "there is room for 1,024" in cli("predict", run[0], "yak " * 2000).err
    assert cli("predict", run[0], " ").code == 2


def test_a_run_starts_from_the_weights_of_the_model_that_it_is_given(run, splits, tmp_path):
    structgen.finetune(run[0], data=splits, out=tmp_path, eval_limit=8, stop_after=1, **OPTIONS)
    assert json.loads((tmp_path / "metrics.jsonl").read_text())["loss"] < 0.1
    assert json.loads((tmp_path / "run.json").read_text())["model"]["step"] == 150


def test_a_decoder_alone_learns_the_task_and_so_does_its_export(splits, tmp_path):
    options = OPTIONS | {"checkpoint_every": 150, "learning_rate": 0.003}
    results = structgen.finetune(
        "gpt2-smoke-nl1", data=splits, out=tmp_path / "run", eval_limit=8, **options
    )
    assert results["mean"]["test"]["sequence_accuracy"] == 1
    assert results["contaminated"]["test"] == 8
    example = structgen.load_splits("question", splits)["test"][0]
    for form in ("without its card", "without its notes"):
        structgen.export(tmp_path / "run", out=(folder := tmp_path / form))
        if form == "without its card":
            (folder / "README.md").unlink()
        if form == "without its notes":
            config = json.loads((folder / "config.json").read_text())
            del config["structgen"]
            (folder / "config.json").write_text(json.dumps(config))
        assert structgen.predict(folder, example.prompt) == [example.target]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gin", "Examples.max_input_length=5"], "train.tsv:1: the input has"),
        (["--gin", "Examples.max_target_length=5"], "train.tsv:1: the target has"),
        (["--gin", "Decoding.max_length=5"], "raise Decoding.max_length"),
        (["--eval-limit", 0], "at least 1"),
        (["--task", "questions"], "Did you mean 'question'"),
        (["--vocab-size", 100], "brings its own vocabulary"),
    ],
)
def test_bad_input_writes_nothing(cli, run, splits, tmp_path, arguments, message):
    out = tmp_path / "run"
    outcome = cli(
        "finetune", run[0], "--task", "question", "--data", splits, "--out", out, *arguments
    )
    assert outcome.code == 2, outcome.err
    assert message in outcome.err
    assert not out.exists()


def test_only_a_built_in_task_goes_on_without_a_dev_that_is_too_long(cli, run, splits, tmp_path):
    folder = shutil.copytree(splits, tmp_path / "mine")
    (folder / "dev.tsv").write_text("the yak " * 600 + "has slept . decl\tthe yak has slept .\n")
    built_in = cli("finetune", run[0], "--task", "question", "--data", folder, "--show", 1)
    assert built_in.code == 0, built_in.err
    assert "without dev" in built_in.err
    of_the_user = cli("finetune", run[0], "--task", folder, "--show", 1)
    assert of_the_user.code == 2, of_the_user.err
    assert "dev.tsv:1: the input has" in of_the_user.err


def test_another_vocabulary_needs_a_stated_transfer(cli, run, splits, small_corpus, tmp_path):
    structgen.train_vocabulary(small_corpus, out=tmp_path)
    command = ["finetune", run[0], "--task", "question", "--data", splits, "--vocab", tmp_path]
    assert "trained with another vocabulary" in cli(*command, "--show", 1).err
    assert cli(*command, "--show", 1, "--transfer", "sampled").code == 0
