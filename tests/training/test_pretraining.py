import json
import shutil
import subprocess
import sys

import filelock
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import structgen
from structgen.interop.loading import load_model
from structgen.training import pacing
from structgen.training.trainer import Trainer

MODEL = "t5-smoke-nl1"
OPTIONS = {"steps": 12, "batch_size": 4, "checkpoint_every": 5, "learning_rate": 0.05}
FLAGS = [part for name, value in OPTIONS.items() for part in (f"--{name.replace('_', '-')}", value)]


@pytest.fixture(scope="module")
def whole(small_corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    structgen.pretrain(MODEL, corpus=small_corpus, out=out, **OPTIONS)
    return out


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def checkpoints(run):
    return sorted(int(path.name) for path in (run / "checkpoints").iterdir())


def assert_same_run(run, other):
    assert metrics(run) == metrics(other)
    assert load_model(run).fingerprint() == load_model(other).fingerprint()


def test_the_run_folder(whole):
    lines = metrics(whole)
    assert [line["step"] for line in lines if "loss" in line] == list(range(1, 13))
    held_out = {line["step"]: line["held_out_loss"] for line in lines if "held_out_loss" in line}
    assert list(held_out) == checkpoints(whole) == [5, 10, 12]
    assert held_out[12] < held_out[5] < lines[0]["loss"]
    record, results = (json.loads((whole / f"{n}.json").read_text()) for n in ("run", "results"))
    assert record["format_version"] == 2
    assert record["environments"][0]["device"] == "cpu"
    assert results["tokens"] == 12 * 4 * 141
    assert results["passes"] == 12 * 4 / record["data"]["corpora"][0]["train_chunks"]
    assert "Training.steps = 12\n" in (whole / "config.gin").read_text()


def test_a_paused_and_moved_run_ends_as_an_undisturbed_one(cli, whole, small_corpus, tmp_path):
    command = ["pretrain", MODEL, "--corpus", small_corpus, *FLAGS, "--out"]
    assert "Paused at step 7" in cli(*command, tmp_path / "a", "--stop-after", 7).out
    assert "unfinished: using step 7 of 12" in cli("models", tmp_path / "a").err
    (tmp_path / "a").rename(tmp_path / "b")
    assert "from step 7" in cli(*command, tmp_path / "b").err
    assert_same_run(tmp_path / "b", whole)
    assert "already reached step 12" in cli(*command, tmp_path / "b").err


def test_a_crash_loses_only_the_steps_since_the_checkpoint(whole, small_corpus, tmp_path):
    def crash_at_step_nine(trainer, state, placed, steps):
        return original(trainer, state, placed, steps) if 9 not in steps else 1 / 0

    original = Trainer.dispatch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pacing, "_SECONDS_PER_ROUND", 0)
        patch.setattr(Trainer, "dispatch", crash_at_step_nine)
        with pytest.raises(ZeroDivisionError):
            structgen.pretrain(MODEL, corpus=small_corpus, out=tmp_path, **OPTIONS)
    with (tmp_path / "metrics.jsonl").open("a") as torn:
        torn.write('{"step": 9, "lo')
    structgen.pretrain(MODEL, corpus=small_corpus, out=tmp_path, **OPTIONS)
    assert_same_run(tmp_path, whole)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/loss")
    assert [(event.step, event.value) for event in events] == [
        (line["step"], line["loss"]) for line in metrics(whole) if "loss" in line
    ]


@pytest.mark.parametrize(
    ("poisoned", "message"), [(9, "loss is not finite at step 10"), (10, "weight")]
)
def test_divergence_keeps_the_last_good_checkpoint(
    cli, whole, small_corpus, tmp_path, monkeypatch, poisoned, message
):
    def dispatch(trainer, state, placed, steps):
        state, results = original(trainer, state, placed, steps)
        if steps.stop == poisoned:
            state.params["embedding"] *= float("nan")
        return state, results

    original = Trainer.dispatch
    monkeypatch.setattr(Trainer, "dispatch", dispatch)
    monkeypatch.setattr(pacing, "_SECONDS_PER_ROUND", 0)  # So that a dispatch ends at step 9.
    outcome = cli("pretrain", MODEL, "--corpus", small_corpus, *FLAGS, "--out", tmp_path)
    assert outcome.code == 1
    assert message in outcome.err
    assert checkpoints(tmp_path) == [5]
    assert load_model(tmp_path).fingerprint() == load_model(whole / "checkpoints/5").fingerprint()
    assert "NaN" not in (tmp_path / "metrics.jsonl").read_text()


def test_another_run_is_never_overwritten(cli, whole, small_corpus, tmp_path):
    before = (whole / "run.json").read_text(), metrics(whole)
    shorter = tmp_path / "shorter.txt"
    shorter.write_text(small_corpus.read_text().partition("\n")[2])
    for model, corpus, extra, message in [
        (MODEL, small_corpus, ["--seed", 1], "Training.seed is 42 there and 1 here"),
        ("t5-smoke", small_corpus, [], "encoder_layers is 1 there and 2 here"),
        (MODEL, shorter, [], "data.corpora.1.fingerprint differs"),
        (whole / "checkpoints/5", small_corpus, [], "start.weights"),
    ]:
        outcome = cli("pretrain", model, "--corpus", corpus, *FLAGS, *extra, "--out", whole)
        assert outcome.code == 2, outcome.err
        assert message in outcome.err
    with filelock.FileLock(whole / ".lock"):
        outcome = cli("pretrain", MODEL, "--corpus", small_corpus, *FLAGS, "--out", whole)
    assert "another process is writing" in outcome.err
    assert "is not a run" in cli("pretrain", MODEL, "--corpus", shorter, "--out", tmp_path).err
    assert ((whole / "run.json").read_text(), metrics(whole)) == before


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (None, [], "corpus.txt"),
        (b"", [], "no text"),
        (b"fine\ncaf\xe9\n", [], "corpus.txt:2: not UTF-8"),
        (b"too short\n", [], "leave no chunk of 141"),
        (b"a\n", ["--steps", 0], "Training.steps = 0"),
        (b"a\n", ["--learning-rate", "nan"], "finite"),
        (b"a\n", ["--rates", "1,2"], "one positive number for each"),
        (b"a\n", ["--switch-step", 3], "needs a second phase"),
        (b"a\n", ["--gin", "Layout.model_parallelism=3"], "does not divide"),
        (b"a\n", ["--gin-file", "absent.gin"], "absent.gin: cannot be read"),
        (b"a\n", ["--transfer", "fresh"], "needs a trained model"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, content, arguments, message):
    corpus = tmp_path / "corpus.txt"
    if content is not None:
        corpus.write_bytes(content)
    outcome = cli("pretrain", MODEL, "--corpus", corpus, "--out", tmp_path / "run", *arguments)
    assert (outcome.code, outcome.err.count("error: ")) == (2, 1)
    assert message in outcome.err
    assert not (tmp_path / "run").exists()


def test_deleting_the_checkpoints_of_a_finished_run_loses_no_results(
    cli, whole, small_corpus, tmp_path
):
    run = shutil.copytree(whole, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    again = cli(
        "pretrain",
        MODEL,
        "--corpus",
        small_corpus,
        *FLAGS,
        "--stop-after",
        1,
        "--out",
        run,
        "--json",
    )
    assert (again.json["step"], metrics(run)) == (12, metrics(whole))


def test_text_that_would_mislead_is_pointed_out(cli, whole, small_corpus, tmp_path, monkeypatch):
    (tmp_path / "greek").write_text("the γάτα\n" * 500)
    assert (
        "lacks 25.000% of"
        in cli("pretrain", whole, "--corpus", tmp_path / "greek", "--show", 1).err
    )
    command = ["pretrain", MODEL, "--corpus", small_corpus]
    assert "is also trained on" in cli(*command, "--held-out", small_corpus, "--show", 1).err
    assert "extra argument" in cli(*command, "--show", 1, tmp_path / "greek").err
    monkeypatch.chdir(tmp_path)
    assert "~ was not expanded" in cli(*command, "--out=~/run").err


def test_a_damaged_checkpoint_is_named(cli, whole, tmp_path):
    run = shutil.copytree(whole, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/12/params/d")
    outcome = cli("predict", run, "the yak")
    assert outcome.code == 2
    assert "12/params: cannot be restored" in outcome.err


@pytest.fixture
def two_corpora(tmp_path):
    for word, count in (("yes", 2000), ("no", 6000)):
        (tmp_path / word).write_text(f"{word} {word} {word}\n" * count)
    return tmp_path / "yes", tmp_path / "no"


def shown_words(outcome):
    return ["yes" if "yes" in example["input"] else "no" for example in outcome.json["examples"]]


def test_shares_of_a_concatenation_and_of_a_mixture(cli, two_corpora):
    command = ["pretrain", MODEL, "--show", 200, "--json", "--corpus", *two_corpora]
    assert shown_words(cli(*command)).count("yes") == pytest.approx(50, abs=1)
    mixed = cli(*command, "--rates", "4,1")
    assert shown_words(mixed).count("yes") == 160
    assert "80.0% of all examples" in mixed.err


def test_a_curriculum_has_two_phases_and_one_vocabulary(cli, two_corpora):
    first, second = two_corpora
    phases = ["--corpus", first, "--then-corpus", second, "--switch-step", 3]
    outcome = cli("pretrain", MODEL, *phases, *FLAGS, "--show", 48, "--json")
    assert shown_words(outcome) == ["yes"] * 12 + ["no"] * 36


def test_training_imports_neither_tensorflow_nor_torch(small_corpus, tmp_path):
    program = f"""
import sys, structgen
structgen.pretrain({MODEL!r}, corpus=sys.argv[1], out=sys.argv[2], **{OPTIONS})
print(sorted({{"tensorflow", "seqio", "torch", "transformers", "jax"}} & sys.modules.keys()))
"""
    command = [sys.executable, "-c", program, small_corpus, tmp_path]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "['jax']\n"


# It comes last, since the compiler stays changed until the end of this file.
@pytest.mark.usefixtures("ordinary_compiler")
def test_accumulation_changes_nothing_even_with_dropout(small_corpus, tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    for out, gin in {whole: [], parts: ["Layout.microbatch_size = 1"]}.items():
        structgen.pretrain(MODEL, corpus=small_corpus, out=out, gin=gin, **OPTIONS)
    for line, expected in zip(metrics(parts), metrics(whole), strict=True):
        assert line.pop("corpus", None) == expected.pop("corpus", None)
        assert line == pytest.approx(expected, rel=1e-4)
