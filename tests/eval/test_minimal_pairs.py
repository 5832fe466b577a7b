import gzip
import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.eval import scoring_rules
from structgen.eval.suite_files import BLIMP_PHENOMENA, PAIR_SUITES
from structgen.stages.evaluation import evaluate

PAIRS = [
    {"sentence_good": good, "sentence_bad": bad}
    for good, bad in [
        ("The otter swims.", "The otter swim."),
        ("It is hot.", "It are hot in the lake on the stove."),
        ("Some kettles are cold on the stove.", "Some kettles is cold."),
        ("Is it hot?\nIt is.", "Is it hot?\nIt swim."),
    ]
]
WORLD = {
    "Context1": "A kettle is on the stove.",
    "Context2": "A kettle is in the lake.",
    "Target1": "It is hot.",
    "Target2": "It is cold.",
}


def causal_score(folder, context, text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    context = context or tokenizer.eos_token
    ids = torch.tensor([tokenizer.encode(f"{context} {text}")])
    labels = ids.clone()
    labels[:, : len(tokenizer.encode(context))] = -100
    return -network(ids, labels=labels).loss.item() * (labels >= 0).sum().item()


def masked_score(folder, context, text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    words, total = text.split(), 0
    for at, word in enumerate(words):
        masked = " ".join([*context.split(), *words[:at], "<extra_id_0>", *words[at + 1 :]])
        labels = torch.tensor([tokenizer.encode(f"<extra_id_0> {word}")[:-1]])
        logits = network(torch.tensor([tokenizer.encode(masked)]), labels=labels).logits
        total += logits.log_softmax(-1).gather(2, labels[..., None])[0, 1:].sum().item()
    return total


@pytest.mark.parametrize(("family", "reference"), [("gpt2", causal_score), ("t5", masked_score)])
def test_scores_agree_with_transformers(family, reference, request, write_lines, saved_items):
    model = request.getfixturevalue(family)
    for suite, rows, fields in [
        ("blimp", PAIRS, ("sentence_good", "sentence_bad")),
        ("ewok", [WORLD], ("Target1", "Target2")),
    ]:
        path = write_lines("mine.jsonl", rows)
        results = evaluate(model, suite=suite, data=path, out=path.parent / suite)
        expected = np.array(
            [[reference(model, row.get("Context1", ""), row[f]) for f in fields] for row in rows]
        )
        scores = [[item["good"], item["bad"]] for item in saved_items(path.parent / suite, "mine")]
        np.testing.assert_allclose(scores, expected, atol=1e-3)
        assert results["subtasks"]["mine"]["correct"] == (expected[:, 0] > expected[:, 1]).sum()


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_a_constant_model_wins_no_pair_even_a_shorter_one(family, tiny_model, write_lines):
    results = evaluate(tiny_model(family, 0), suite="blimp", data=write_lines("a.jsonl", PAIRS))
    assert (results["correct"], results["ties"], results["accuracy"]) == (0, 4, 0)
    assert results["length_baseline"] > 0


def test_the_same_tokens_tie_and_unknown_ones_are_counted(t5, write_lines):
    rows = [{"sentence_good": "It  SWIMS 水", "sentence_bad": "it swims 火"}]
    results = evaluate(t5, suite="blimp", data=write_lines("a.jsonl", rows))
    scores = results["subtasks"]["a"]
    assert (scores["correct"], scores["ties"], scores["unknown_tokens"]) == (0, 1, 2)
    assert results["unknown_token_rate"] == 2 / scores["tokens"]


def outcome(good, bad):
    rule = scoring_rules.ScoringRule("sum")
    return scoring_rules.outcome(rule.score(None, good), rule.score(None, bad))


@pytest.mark.parametrize("broken", [np.nan, -np.inf])
def test_a_score_that_is_not_finite_never_wins(broken):
    fine, other = np.array([-1.0, -2.0]), np.array([-1.0, broken])
    assert outcome(fine, other) == outcome(other, fine) == "not_finite"


@given(st.lists(st.floats(-30, 0, width=32), min_size=1), st.randoms())
def test_the_order_of_tokens_never_breaks_a_tie(scores, rng):
    shuffled = rng.sample(scores, len(scores))
    assert outcome(np.float32(scores), np.float32(shuffled)) == "tie"


def test_the_mean_is_unweighted_and_says_when_it_is_partial(gpt2, write_lines, tmp_path, cli):
    names = PAIR_SUITES["blimp-supplement"].subtasks
    for name in names:
        rows = PAIRS[2:3] * 3 if name == "hypernym" else PAIRS[1:2]
        path = write_lines(f"evaluation_data/supplement_filtered/{name}.jsonl", rows)
    command = ["evaluate", gpt2, "--suite", "blimp-supplement", "--data"]
    whole = cli(*command, path.parent, "--json")
    assert (whole.json["accuracy"], whole.json["correct"], whole.json["total"]) == (0.8, 4, 7)
    assert not whole.json["partial"]
    assert "those of BabyLM 2024 hold 5,218" in whole.err
    assert cli(*command, path.parents[1], "--json").json == whole.json
    assert "partial" not in cli(*command, tmp_path).out.lower()
    assert cli(*command, tmp_path, "--limit", 2, "--json").json["limited"] == ["hypernym"]
    chosen = cli(*command, tmp_path, "--subtasks", "Hypernym, turn_taking", "--json").json
    assert chosen["partial"] is True
    assert chosen["missing"] == list(names[1:4])
    path.rename(path.with_name("mine.jsonl"))
    table = cli(*command, tmp_path).out
    assert "mean of subtasks (partial)" in table
    assert "Missing (1): turn_taking" in table
    assert "Not of this suite (1): mine" in table


def test_paradigms_pool_into_phenomena(gpt2, write_lines, tmp_path):
    for name, row in [("ellipsis_n_bar_1", 1), ("ellipsis_n_bar_2", 2), ("causative", 1)]:
        write_lines(f"{name}.jsonl", [PAIRS[row]])
    phenomena = evaluate(gpt2, suite="blimp", data=tmp_path)["phenomena"]
    by_name = {name: (scores["accuracy"], scores["partial"]) for name, scores in phenomena.items()}
    assert by_name == {"argument_structure": (1, True), "ellipsis": (0.5, False)}
    assert (len(BLIMP_PHENOMENA), len(PAIR_SUITES["blimp"].subtasks)) == (12, 67)


def test_a_file_saved_another_way_scores_the_same(gpt2, write_lines, tmp_path):
    clean = evaluate(gpt2, suite="blimp", data=write_lines("clean/causative.jsonl", PAIRS))
    lines = (json.dumps({key.upper(): text for key, text in row.items()}) for row in PAIRS)
    content = "\r\n\r\n".join(lines).encode("utf-8-sig")
    (tmp_path / "Causative.JSONL.gz").write_bytes(gzip.compress(content))
    assert evaluate(gpt2, suite="blimp", data=tmp_path) == clean


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"sentence_good": "It swims."}, "has no field 'sentence_bad'"),
        (PAIRS[0] | {"sentence_bad": None}, "sentence_bad is None"),
        (PAIRS[0] | {"sentence_good": " "}, "sentence_good is ' '"),
        (PAIRS[0] | {"sentence_good": "\ud800"}, "sentence_good holds half"),
        (PAIRS[0] | {"sentence_bad": "swim " * 40 + "swim"}, "a text has 42 tokens.* room for 41"),
    ],
)
def test_a_bad_line_is_located_before_anything_is_written(row, message, gpt2, write_lines):
    path = write_lines("a.jsonl", [PAIRS[0], row])
    with pytest.raises(InputError, match=f"a.jsonl:2: {message}"):
        evaluate(gpt2, suite="blimp", data=path, out=path.parent / "out")
    assert not (path.parent / "out").exists()


def test_a_sentence_may_fill_the_context(gpt2, write_lines, saved_items, tmp_path):
    text = "swim " * 39 + "swim"
    path = write_lines("a.jsonl", [PAIRS[0] | {"sentence_bad": text}])
    evaluate(gpt2, suite="blimp", data=path, out=tmp_path / "out")
    (item,) = saved_items(tmp_path / "out", "a")
    assert (item["bad_tokens"], item["outcome"]) == (40, "correct")
