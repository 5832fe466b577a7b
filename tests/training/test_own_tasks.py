"""Fine-tuning on a folder of splits."""

from pathlib import Path

import pytest

import structgen
from structgen.errors import InputError
from structgen.tasks import CLASSES, OUTPUT_METRICS

SPLITS = {
    "train": ["a b . swap\tb a .", "b c . swap\tc b .", "c a . keep\tc a ."],
    "dev": ["a c . swap\tc a ."],
    "test": ["c b . swap\tb c ."],
    "gen_long": ["a b c . swap\tc b a .\tb a c .", "a b . swap\tb a .\ta b ."],
    "gen_plain": ["b b a . swap\ta b b ."],
}
OPTIONS = {"steps": 4, "checkpoint_every": 2, "batch_size": 2}
OPTIONS |= {"task": Path("question"), "gin": ["Decoding.max_length = 8"]}
MODEL = "gpt2-smoke-nl1-dm8-ff8-nh1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """It has a built-in task's name, and is another task."""
    monkeypatch.chdir(tmp_path)
    Path("question").mkdir()
    for name, lines in SPLITS.items():
        Path(f"question/swap.{name}").write_text("\n".join(lines))


def test_each_split_gets_the_metrics_that_apply_here_and_in_evaluate(caplog):
    results = structgen.finetune(MODEL, out="run", **OPTIONS)
    plain, by_rule = ["sequence_accuracy"], ["sequence_accuracy", *CLASSES, *OUTPUT_METRICS[1:]]
    last = {name: s for name, s in results["checkpoints"][-1].items() if name != "step"}
    expected = {"dev": plain, "test": plain, "gen_long": by_rule, "gen_plain": plain}
    assert {name: list(scores) for name, scores in last.items()} == expected
    assert (
        "swap.gen_long:2: the first of 1 gen_long sentences that are also in train" in caplog.text
    )
    scored = structgen.evaluate("run", suite="./question", out="scores")
    assert scored["suite"] == "question"
    assert not scored["partial"]
    for name, scores in last.items():
        assert scores.items() <= scored["subtasks"][name].items()
        saved = (f"run/predictions/{name}{end}" for end in (".jsonl", "-4.txt"))
        assert scores.items() <= structgen.score(None, *saved).items()
    with pytest.raises(InputError, match="holds a different run"):
        structgen.evaluate("run", suite="./question", out="scores", limit=1)


def test_a_run_keeps_to_its_splits_and_notices_a_changed_linear_column(caplog):
    structgen.finetune(MODEL, out="run", stop_after=2, **OPTIONS)
    Path("question/swap.gen_later").write_text(SPLITS["gen_plain"][0])
    assert "gen_later" not in structgen.finetune(MODEL, out="run", **OPTIONS)["mean"]
    assert "began without gen_later" in caplog.text
    Path("question/swap.gen_long").write_text("\n".join(SPLITS["gen_long"]) + " c")
    with pytest.raises(InputError, match=r"gen_long\.fingerprint differs"):
        structgen.finetune(MODEL, out="run", **OPTIONS)


def test_a_decoder_can_learn_its_prompts_too(cli):
    arguments = ("--task=./question", "--show=1", "--json")
    (target,), (whole,) = (
        cli("finetune", MODEL, *arguments, f"--loss={loss}").json["examples"]
        for loss in ("target", "all")
    )
    assert whole["target"].endswith(target["input"][4:] + target["target"])
    assert ":" in whole["target"]
    assert ":" not in target["target"]
    refused = cli("finetune", "t5-smoke", *arguments, "--loss=all")
    assert refused.code == 2
    assert "has an encoder" in refused.err


def test_a_missing_column_is_refused_before_anything_is_written(cli):
    Path("question/swap.dev").write_text("a c . swap\tc a .\na b . swap\n")
    outcome = cli("finetune", MODEL, "--task=./question", "--out=run")
    assert outcome.code == 2
    assert "swap.dev:2" in outcome.err
    assert not Path("run").exists()
