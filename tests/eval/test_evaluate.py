import json

import pytest

from structgen.errors import InputError
from structgen.inference.network_models import DecoderModel
from structgen.stages.evaluation import evaluate

PAIRS = [{"sentence_good": "It swims.", "sentence_bad": "It swim."}] * 2


@pytest.fixture
def data(write_lines):
    write_lines("data/causative.jsonl", PAIRS)
    return write_lines("data/transitive.jsonl", PAIRS).parent


def test_a_repeat_scores_only_what_is_missing(gpt2, data, tmp_path, monkeypatch):
    out, calls, score = tmp_path / "out", [], DecoderModel.log_probabilities

    def fail_once(self, rows):
        calls.append(rows)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return score(self, rows)

    expected = evaluate(gpt2, suite="blimp", data=data)
    monkeypatch.setattr(DecoderModel, "log_probabilities", fail_once)
    with pytest.raises(KeyboardInterrupt):
        evaluate(gpt2, suite="blimp", data=data, out=out)
    assert not (out / "results.json").exists()
    for _ in range(2):
        assert evaluate(gpt2, suite="blimp", data=data, out=out) == expected
        assert len(calls) == 3
    stored = json.loads((out / "results.json").read_text())
    assert stored.pop("environments")[0]["packages"]["jax"]
    assert stored == {"format_version": 1, **expected}


def test_other_settings_data_or_weights_are_refused(gpt2, tiny_model, data, write_lines, cli):
    out = data.parent / "out"
    command = ["--data", data, "--out", out, "--suite"]
    assert cli("evaluate", gpt2, *command, "blimp").code == 0
    before = (out / "results.json").read_bytes()
    refused = [
        cli("evaluate", gpt2, *command, "blimp-supplement"),
        cli("evaluate", gpt2, *command, "blimp", "--limit", 1),
        cli("evaluate", gpt2, *command, "blimp", "--subtasks", "causative"),
        cli("evaluate", tiny_model("gpt2", 0.4), *command, "blimp"),
    ]
    write_lines("data/causative.jsonl", [PAIRS[0], PAIRS[0] | {"sentence_bad": "It are."}])
    for outcome in [*refused, cli("evaluate", gpt2, *command, "blimp")]:
        assert outcome.code == 2
        assert "holds a different run" in outcome.err
    assert (out / "results.json").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("blim", "Did you mean 'blimp'?"),
        ("blimp --limit 0", "at least 1"),
        ("blimp --subtasks causativ", "Did you mean 'causative'?"),
        ("blimp --subtasks wh_island", "has no file for wh_island"),
        ("blimp --subtasks ,", "names nothing"),
        ("blimp --seed 0", "--seed has no effect on blimp"),
        ("blimp --dtype float16", "'float32' or 'bfloat16'"),
        ("blimp --data absent", "absent: does not exist"),
        ("ewok", "causative.jsonl:1: has no field 'Context1'"),
        ("perplexity --subtasks a", "no subtasks"),
        ("glue --length 8", "gives no task to score"),
        ("glue --epochs 0", "Classification.epochs = 0"),
        ("glue --epochs 2 --gin Classification.epochs=3", "disagree"),
        ("question", "has no test split"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, gpt2, data, cli):
    outcome = cli("evaluate", gpt2, "--data", data, "--suite", *arguments.split())
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_scoring_is_in_float32_unless_asked(gpt2, data, saved_items, devices_take):
    def score(name, **options):
        results = evaluate(gpt2, suite="blimp", data=data, out=data.parent / name, **options)
        return results["settings"], saved_items(data.parent / name, "causative")[0]["good"]

    devices_take("bfloat16")
    (usual, full), (asked, half) = score("usual"), score("asked", dtype="bfloat16")
    assert (usual["Scoring"]["dtype"], asked["Scoring"]["dtype"]) == ("float32", "bfloat16")
    assert full != half == pytest.approx(full, rel=0.02)
    with pytest.raises(InputError, match="dtype is 'bfloat16' there and 'float32' here"):
        score("asked")
