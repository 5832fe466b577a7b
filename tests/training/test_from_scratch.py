"""Training on a task alone, with a vocabulary of its whole words."""

import json
import shutil

import pytest
import torch
import transformers

import structgen
from structgen.interop.loading import load_model

LINES = [
    "the Yak doesn't eat . ask\tdoesn't the Yak eat ?",
    "my gnus do swim . ask\tdo my gnus swim ?",
    "the Yak doesn't eat . copy\tthe Yak doesn't eat .",
    "gnus swim . copy\tgnus swim .",
]
OPTIONS = {
    "steps": 60,
    "batch_size": 4,
    "learning_rate": 0.005,
    "gin": ["Training.dropout=0.0", "Optimizer.warmup_steps=0", "Decoding.max_length=8"],
}
MODELS = {"vanilla-smoke-nl1": None, "gpt2-smoke-nl1": True, "t5-smoke-nl1": True}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("task")
    for split in ("train", "test", "gen"):
        (folder / f"{split}.tsv").write_text("\n".join(LINES))
    return folder


@pytest.fixture(scope="module")
def runs(task, tmp_path_factory):
    folders = {model: tmp_path_factory.mktemp("run") for model in MODELS}
    for model, out in folders.items():
        structgen.finetune(model, task=task, out=out, whole_words=MODELS[model], **OPTIONS)
    return folders


@pytest.mark.parametrize("model", MODELS)
def test_any_family_learns_and_takes_a_prompt_in_either_form(cli, runs, task, model):
    results = json.loads((runs[model] / "results.json").read_text())
    assert results["mean"]["test"]["sequence_accuracy"] == 1
    outcome = cli("predict", runs[model], "ASK: my gnus do swim.", "my gnus do swim . ASK")
    assert (outcome.out, outcome.err) == ("do my gnus swim ?\n" * 2, "")
    refused = cli("predict", runs[model], "ask: my yak do swim .")
    assert refused.code == 2, refused.err
    assert "word 'yak'" in refused.err


@pytest.mark.parametrize(
    ("model", "loader"),
    [
        ("gpt2-smoke-nl1", transformers.AutoModelForCausalLM),
        ("t5-smoke-nl1", transformers.AutoModelForSeq2SeqLM),
    ],
)
def test_an_export_answers_in_transformers_and_comes_back(runs, tmp_path, model, loader):
    structgen.export(runs[model], out=tmp_path)
    tokenizer, theirs = (c.from_pretrained(tmp_path) for c in (transformers.AutoTokenizer, loader))
    ids = tokenizer("the Yak doesn\u2019t  eat. ask").input_ids
    output = theirs.generate(torch.tensor([ids]))[0, 0 if "t5" in model else len(ids) :]
    assert tokenizer.decode(output, skip_special_tokens=True) == "doesn't the Yak eat ?"
    with pytest.raises(Exception, match="Missing"):
        tokenizer("the yak")
    tokenizer.save_pretrained(tmp_path)
    assert (
        load_model(tmp_path).vocabulary.describe() == load_model(runs[model]).vocabulary.describe()
    )
    assert structgen.predict(tmp_path, "ask: my gnus do swim .") == ["do my gnus swim ?"]


def test_a_vanilla_model_is_not_exported(cli, runs, tmp_path):
    outcome = cli("export", runs["vanilla-smoke-nl1"], "--out", tmp_path / "out")
    assert outcome.code == 2
    assert "has no Vanilla Transformer" in outcome.err
    assert not (tmp_path / "out").exists()


def test_resuming_gives_the_same_weights(runs, task, tmp_path):
    for stop in (25, None):
        structgen.finetune("vanilla-smoke-nl1", task=task, out=tmp_path, stop_after=stop, **OPTIONS)
    assert load_model(tmp_path).fingerprint() == load_model(runs["vanilla-smoke-nl1"]).fingerprint()


@pytest.mark.parametrize(
    ("flags", "learned"),
    [([], "gnus swim . copy gnus swim . </s>"), (["--loss=target"], "gnus swim . </s>")],
)
def test_what_a_vanilla_model_learns_to_write(cli, task, flags, learned):
    shown = cli("finetune", "vanilla-smoke", "--task", task, "--show=4", "--json", *flags).json
    assert {"input": "<s> gnus swim . copy", "target": learned} in shown["examples"]


def test_new_words_are_refused_until_the_model_gets_a_new_vocabulary(cli, runs, task, tmp_path):
    other, run = shutil.copytree(task, tmp_path / "other"), runs["vanilla-smoke-nl1"]
    (other / "gen.tsv").write_text("my newts do swim . ask\tdo my newts swim ?")
    for command in (["evaluate", run, "--suite"], ["finetune", run, "--show=1", "--task"]):
        outcome = cli(*command, other)
        assert outcome.code == 2
        assert "gen.tsv:1: the model does not know" in outcome.err
    options = {"out": tmp_path / "run", "transfer": "sampled", "stop_after": 1, **OPTIONS}
    structgen.finetune(run, task=other, **options)
    assert "newts" in load_model(tmp_path / "run").vocabulary.names


def test_options_that_contradict_whole_words_are_refused(cli, task, small_corpus, tmp_path):
    structgen.train_vocabulary(small_corpus, out=tmp_path)
    for option in (f"--vocab={tmp_path}", "--vocab-size=300"):
        command = ["finetune", "vanilla-smoke", "--task", task, "--show=1", option]
        outcome = cli(*command)
        assert outcome.code == 2, outcome.err
        assert "--no-whole-words" in outcome.err
        assert cli(*command, "--no-whole-words").code == 0
