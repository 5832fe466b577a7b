"""An n-gram model among the networks of a plan."""

from pathlib import Path

import pytest

PLAN = """
def plan(study):
    text = study.corpus("childes")
    for name in MODELS:
        models = study.pretrain(name, text, vocab_size=300)
        study.evaluate(models, "pairs", data="pairs.csv")
"""


@pytest.fixture
def run(cli, corpora):
    Path("pairs.csv").write_text("good,bad\nthe yak has slept .,the yak slept has .\n")

    def run_plan(source, *arguments):
        Path("mine.py").write_text(source)
        given = f"--corpus=childes={corpora['childes']}"
        return cli("run", "mine.py", given, "--out=out", *arguments)

    return run_plan


def test_it_is_counted_once_with_the_vocabulary_of_the_decoders(run):
    source = PLAN.replace("MODELS", "['ngram-3', 'lstm-smoke']")
    settings = ["--set=pretraining_seeds=1,2", "--set=vary.language.learning_rate=0.1,0.2"]
    stages = run(source, *settings, "--dry-run", "--json").json["stages"]
    trained = [stage for stage in stages if stage["kind"] == "pretrain"]
    assert sorted(stage["architecture"] for stage in trained) == [*["lstm-smoke"] * 4, "ngram-3"]
    assert len({stage["arguments"]["vocab"] for stage in trained}) == 1


def test_a_family_keeps_its_own_defaults_unless_they_are_set(run):
    def planned(*settings):
        source = PLAN.replace("MODELS", "['ngram-3', 'lstm-smoke', 'gpt2-smoke', 'roberta-smoke']")
        stages = run(source, *settings, "--dry-run", "--json").json["stages"]
        return {(s["kind"], s.get("architecture")): str(s["arguments"]) for s in stages}

    usual = planned()
    assert "learning_rate = 0.005" in usual["pretrain", "lstm-smoke"]
    assert "learning_rate = 0.0004" in usual["pretrain", "gpt2-smoke"]
    assert "bias_correction = False" in usual["pretrain", "roberta-smoke"]
    settings = ("language.learning_rate=0.1", "masked.steps=600", "evaluate.dtype=bfloat16")
    changed = planned(*(f"--set={setting}" for setting in settings))
    assert "learning_rate = 0.1" in changed["pretrain", "lstm-smoke"]
    assert "bias_correction = False" not in changed["pretrain", "roberta-smoke"]
    assert "bfloat16" in changed["evaluate", "lstm-smoke"]
    assert "bfloat16" not in changed["evaluate", "ngram-3"]


def test_it_runs_and_is_made_again_if_damaged(run, read):
    source = PLAN.replace("MODELS", "['ngram-3']")
    assert run(source).code == 0
    (scores,), (tables,) = Path("out/evaluate").iterdir(), Path("out").glob("pretrain/*/ngrams.npz")
    assert read(scores / "results.json")["accuracy"] == 1
    assert "counting" not in run(source).err
    tables.write_bytes(b"")
    (scores / "results.json").unlink()
    outcome = run(source)
    assert outcome.code == 0, outcome.err
    assert "counting" in outcome.err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("study.finetune(study.pretrain('ngram-2', text))", "no weights to fine-tune"),
        ("study.pretrain(study.pretrain('ngram-2', text), text)", "counted once"),
        ("study.pretrain('ngram-2', text, measure='zorro')", "measure has no effect"),
        ("study.pretrain('ngram-2', text, changes={'Training.steps': 5})", "has no effect"),
        ("study.checkpoint(study.pretrain('ngram-2', text), 5)", "takes a network"),
    ],
)
def test_training_is_refused(run, call, message):
    outcome = run(f"def plan(study):\n    text = study.corpus('childes')\n    {call}", "--dry-run")
    assert outcome.code == 2
    assert message in outcome.err
