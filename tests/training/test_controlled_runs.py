import json
import shutil

import pytest

import structgen
from structgen.records import identity
from structgen.tasks import read_examples, to_json_line
from structgen.training.run_folder import RunFolder

MODEL = "t5-smoke-nl1"
OPTIONS = {"task": "question", "steps": 4, "batch_size": 8, "checkpoint_every": 2, "eval_limit": 8}
OPTIONS["gin"] = ["Training.dropout = 0.0"]


@pytest.fixture(scope="module")
def data(small_splits, tmp_path_factory):
    """The question task, and a folder's task that keeps a sentence's first two words."""
    root = tmp_path_factory.mktemp("data")
    (root / "clip").mkdir()
    sentences = [e.source.split()[::-1] for e in read_examples(small_splits / "train.tsv")]
    for name, start in (("train", 0), ("test", 20), ("gen", 40)):
        rows = (f"{' '.join(s)} clip\t{s[0]} {s[1]}\n" for s in sentences[start : start + 20])
        (root / "clip" / f"{name}.tsv").write_text("".join(rows))
    return shutil.copytree(small_splits, root / "question"), root / "clip"


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    arguments = {"data": data[0], "with_tasks": [data[1]], "disambiguating": 0.25, "out": out}
    measure = {"suite": "question", "data": data[0], "subtasks": ["gen"], "limit": 8}
    return arguments, structgen.finetune(MODEL, measure=measure, **arguments, **OPTIONS)


def test_the_results_say_what_was_trained_on_and_score_every_task(run):
    out, results = run[0]["out"], run[1]
    added = read_examples(out / "training_set/disambiguating.jsonl.gz")
    others = read_examples(out / "training_set/train.jsonl.gz")
    contents = results["training_set"]
    assert (contents["examples"], contents["disambiguating"]) == (84, 16)
    assert (len(others), len(added)) == (68, 16)
    assert results["contaminated"] == {}
    assert list(results["examples"]) == ["dev", "test", "gen", "clip.test", "clip.gen"]
    assert "main_auxiliary_accuracy" in results["mean"]["gen"]
    assert list(results["mean"]["clip.gen"]) == ["sequence_accuracy"]
    record = RunFolder(out).record()
    controls = {k: v for k, v in identity(record).items() if k.startswith("TrainingSet.")}
    assert controls == {"TrainingSet.disambiguating": 0.25, "TrainingSet.with_tasks": "clip"}
    assert record.other_tasks == ["clip"]


def test_a_measure_is_taken_at_each_checkpoint(run):
    results = run[1]
    for measured, checkpoint in zip(
        results["measures"]["question"], results["checkpoints"], strict=True
    ):
        assert measured == {"step": checkpoint["step"]} | {
            f"gen {m}": v for m, v in checkpoint["gen"].items()
        }


def test_flags_and_gin_name_the_same_run_wherever_its_tasks_lie(cli, run, data, tmp_path):
    moved = shutil.copytree(data[1], tmp_path / "clip")
    command = ["finetune", MODEL, "--task", "question", "--data", data[0], "--out", run[0]["out"]]
    command += ["--steps", 4, "--batch-size", 8, "--checkpoint-every", 2, "--eval-limit", 8]
    command += ["--gin", "Training.dropout=0.0", "--with-tasks", moved]
    assert cli(*command, "--gin", "TrainingSet.disambiguating=0.25", "--json").json == run[1]
    measure = f"question --data {data[0]} --subtasks gen --limit 8"
    shown = cli(*command, "--disambiguating", 0.25, "--measure", measure)
    assert "20 clip of clip. Of them, 16 were added to disambiguate." in shown.out, shown.err
    assert {"clip", "question"} <= set(shown.out.splitlines())
    other = cli(*command, "--disambiguating", 0.5)
    assert other.code == 2
    assert "disambiguating is 0.25 there and 0.5 here" in other.err


def test_a_later_evaluation_knows_the_examples_that_were_added(run, tmp_path):
    out = run[0]["out"]
    added = read_examples(out / "training_set/disambiguating.jsonl.gz")
    (gen := tmp_path / "gen.jsonl").write_text("".join(map(to_json_line, added[:8])))
    results = structgen.evaluate(out / "checkpoints/2", suite="question", data=gen)
    assert results["contaminated"] == {"gen": 8}


def test_another_task_that_gives_the_rule_away_is_reported(data, small_splits, tmp_path):
    leaky = shutil.copytree(data[1], tmp_path / "leaky")
    lines = (small_splits / "gen.tsv").read_text().splitlines(keepends=True)
    shutil.copytree(small_splits, splits := tmp_path / "own")
    (splits / "gen.tsv").write_text("".join(lines[:8]))
    (leaky / "train.tsv").write_text((leaky / "train.tsv").read_text() + "".join(lines[5:11]))
    out = tmp_path / "run"
    structgen.finetune(MODEL, data=splits, with_tasks=leaky, out=out, stop_after=1, **OPTIONS)
    # Three of the six are scored sentences, and are left out.
    assert json.loads((out / "results.json").read_text())["contaminated"] == {"train": 3}


def test_show_previews_the_training_set(cli, small_splits):
    command = ["finetune", MODEL, "--task", "question", "--data", small_splits, "--show", 3]
    shown = cli(*command, "--only", "copy", "--train-size", 10, "--json").json
    assert [example["input"].split()[0] for example in shown["examples"]] == ["decl:"] * 3
    assert shown["training_set"]["examples"] == 10
    assert "centre-embedded" in cli(*command, "--reweight", "copy=2").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "copy:centre"], "Unknown tag or construction"),
        (["--train-size", "1k"], "Lower train_size"),
        (["--loss", "all"], "writes only targets"),
        (["--measure", "blimpp"], "Did you mean 'blimp'"),
        (["--measure", "question --limit 0"], "at least 1"),
        (["--measure", "question --out elsewhere"], "Unknown option of a measure 'out'"),
    ],
)
def test_bad_input_writes_nothing(cli, small_splits, tmp_path, arguments, message):
    out = tmp_path / "run"
    command = ["finetune", MODEL, "--task", "question", "--data", small_splits, "--out", out]
    outcome = cli(*command, *arguments)
    assert outcome.code == 2, outcome.err
    assert message in outcome.err
    assert not out.exists()
