import collections
import json
import math
import re
import shutil

import numpy as np
import pytest

import structgen
from structgen.errors import InputError
from structgen.eval import scoring_rules

PAIRS = [
    {"good": "the yak has slept .", "bad": "the yak have slept ."},
    {"good": "some newts have slept near the zebra .", "bad": "newts has ."},
]
TEXTS = [pair[side] for pair in PAIRS for side in ("good", "bad")]


@pytest.fixture
def pairs(write_lines):
    return write_lines("pairs.jsonl", PAIRS)


@pytest.fixture(scope="module")
def masked(small_corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("masked") / "run"
    options = {"steps": 40, "learning_rate": 0.01, "checkpoint_every": 20, "vocab_size": 400}
    structgen.pretrain("roberta-smoke-nl1", corpus=small_corpus, out=out, **options)
    return out


@pytest.fixture
def counted(small_corpus, tmp_path, monkeypatch):
    """A model that compiles nothing, and holds out the first tenth of `tmp_path`/corpus.txt."""
    monkeypatch.setenv("STRUCTGEN_CACHE", str(tmp_path / "cache"))
    corpus, out = shutil.copy(small_corpus, tmp_path / "corpus.txt"), tmp_path / "run"
    gin = ["Packing.held_out_share = 0.1"]
    structgen.pretrain("ngram-2", corpus=corpus, out=out, vocab_size=400, gin=gin)
    return out


def slor_by_hand(model, lines):
    vocabulary = model.language_model.vocabulary
    counts = collections.Counter(token for ids in vocabulary.encode(lines) for token in ids)
    total = counts.total() + vocabulary.size
    encoded = vocabulary.encode([f" {text}" for text in TEXTS])
    unigram = [sum(math.log((counts[token] + 1) / total) for token in ids) for ids in encoded]
    return (model.log_probs(TEXTS) - unigram) / list(map(len, encoded))


def test_each_rule_is_named_and_decides_the_items(counted, pairs, tmp_path, saved_items):
    model, lines = structgen.load(counted), (tmp_path / "corpus.txt").read_text().splitlines()
    sums = model.log_probs(TEXTS)
    lengths = [len(ids) for ids in model.language_model.vocabulary.encode([f" {t}" for t in TEXTS])]
    expected = {"sum": sums, "mean": sums / lengths, "slor": slor_by_hand(model, lines[300:])}
    rules, outcomes = set(), set()
    for name, scores in expected.items():
        results = structgen.evaluate(
            counted, suite="pairs", data=pairs, scoring=name, out=tmp_path / name
        )
        items = saved_items(tmp_path / name, "pairs")
        assert [item[side] for item in items for side in ("good", "bad")] == pytest.approx(scores)
        assert results["accuracy"] == np.mean(scores[::2] > scores[1::2])
        assert results["scoring"] == scoring_rules.name_of(results["rule"]) == name
        assert ("not normalized" in results["rule"]["scoring"]) == (name == "sum")
        rules.add(results["rule"]["scoring"])
        outcomes.add(items[1]["outcome"])
    assert (len(rules), outcomes) == (3, {"correct", "wrong"})


def test_the_default_has_one_record_and_another_rule_cannot_join_it(gpt2, t5, pairs, tmp_path):
    for model, name in ((t5, "pll-word"), (gpt2, "sum")):
        options = {"suite": "pairs", "data": pairs, "out": tmp_path / name}
        results = structgen.evaluate(model, **options)
        assert results["scoring"] == name
        assert "scoring_name" not in results["rule"]
        assert structgen.evaluate(model, scoring=name, **options) == results
    with pytest.raises(InputError, match="scoring"):
        structgen.evaluate(gpt2, scoring="mean", **options)


def test_slor_finds_the_training_text_or_asks_for_it(counted, tmp_path):
    expected = structgen.load(counted).log_probs(TEXTS, scoring="slor")
    shutil.rmtree(tmp_path / "cache")
    assert (structgen.load(counted).log_probs(TEXTS, scoring="slor") == expected).all()

    shutil.rmtree(tmp_path / "cache")
    moved = (tmp_path / "corpus.txt").rename(tmp_path / "moved.txt")
    (tmp_path / "corpus.txt").write_text("another text has taken its place .\n")
    model = structgen.load(counted)
    with pytest.raises(InputError, match=r"corpus\.txt is gone or has changed.*--unigrams"):
        model.log_probs(TEXTS, scoring="slor")
    named = model.log_probs(TEXTS, scoring="slor", unigrams=moved)
    assert named == pytest.approx(slor_by_hand(model, moved.read_text().splitlines()))


def test_slor_never_guesses_the_text_of_an_imported_model(gpt2, pairs, small_corpus, cli):
    command = ("evaluate", gpt2, "--suite", "pairs", "--data", pairs)
    refused = cli(*command, "--scoring", "slor")
    assert refused.code == 2
    assert "--unigrams CORPUS" in refused.err
    assert "Add --scoring slor" in cli(*command, "--unigrams", small_corpus).err
    assert "slor" in cli(*command, "--scoring", "slor", "--unigrams", small_corpus).out


def test_a_rule_that_does_not_suit_names_those_that_do(gpt2, t5, masked, pairs):
    cases = [(gpt2, "pll", "sum, mean, slor"), (t5, "mean", "pll-word")]
    for model, rule, suited in [*cases, (masked, "sum", "pll-word, pll, holistic")]:
        with pytest.raises(InputError, match=f"Use one of these: {suited}\\.$"):
            structgen.evaluate(model, suite="pairs", data=pairs, scoring=rule)
    with pytest.raises(InputError, match="Did you mean 'pll-word'"):
        structgen.evaluate("no/such-model", suite="pairs", data=pairs, scoring="pll_word")


def test_a_masked_model_learns_and_resumes_exactly(masked, small_corpus, tmp_path):
    results = json.loads((masked / "results.json").read_text())
    assert results["held_out"][-1]["held_out_loss"] < math.log(400) - 1
    assert results["corpora"][0]["tokens_seen"] == results["tokens"]
    options = {"steps": 40, "learning_rate": 0.01, "checkpoint_every": 20, "vocab_size": 400}
    options |= {"corpus": small_corpus, "out": tmp_path / "run"}
    structgen.pretrain("roberta-smoke-nl1", stop_after=20, **options)
    assert structgen.pretrain("roberta-smoke-nl1", **options)["loss"] == results["loss"]


@pytest.mark.parametrize("scoring", [None, "pll", "holistic"])
def test_preference_scores_outputs_as_pairs_are(masked, scoring, tmp_path, saved_items):
    options = {"task": "question", "limit": 3, "out": tmp_path / "out", "scoring": scoring}
    results = structgen.evaluate(masked, suite="preference", **options)
    assert results["scoring"] == (scoring or "pll-word")
    assert "--shots" not in " ".join(results["caveats"])
    items = saved_items(tmp_path / "out", "gen")
    expected = structgen.load(masked).log_probs([item["linear"] for item in items], scoring=scoring)
    assert [item["bad"] for item in items] == pytest.approx(expected, abs=1e-4)


def test_a_prompted_preference_is_by_sum(gpt2):
    with pytest.raises(InputError, match="Drop --scoring"):
        structgen.evaluate(
            gpt2, suite="preference", task="question", shots=0, scoring="mean", limit=1
        )


def test_a_masked_model_has_a_tree_projection(masked):
    projected = structgen.evaluate(masked, suite="tree-projection", task="question", limit=2)
    assert projected["tree_score"] > 0


def test_a_masked_model_learns_to_classify(masked, write_lines):
    lines = [{"sentence": f"{TEXTS[n % 2 * 3]} {n}", "label": n % 2} for n in range(40)]
    write_lines("glue/sst2.train.jsonl", lines[:32])
    data = write_lines("glue/sst2.valid.jsonl", lines[32:]).parent
    options = {"data": data, "vocab": masked, "batch_size": 4, "learning_rate": 0.003}
    assert structgen.evaluate("roberta-smoke-nl1", suite="glue", **options)["score"] == 1


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["question"], "These suites do suit it: pairs, .* preference and tree-projection"),
        (["few-shot", "--task", "question"], r"do suit it: .* and tree-projection\."),
        (["preference", "--task", "question", "--shots", "0"], "Drop --shots"),
        (["preference", "--task", "passivization"], "Use a task such as question"),
    ],
)
def test_a_measure_that_does_not_suit_a_masked_model(masked, cli, arguments, remedy):
    refused = cli("evaluate", masked, "--limit", 2, "--suite", *arguments)
    assert refused.code == 2
    assert re.search(remedy, " ".join(refused.err.split()))


def test_a_masked_model_needs_a_vocabulary_with_a_mask(gpt2, small_corpus, tmp_path, cli):
    command = ("pretrain", "bert-smoke", "--corpus", small_corpus, "--show", 1, "--vocab")
    assert "structgen vocab --kind masked" in " ".join(cli(*command, gpt2).err.split())
    cli("vocab", small_corpus, "--kind", "masked", "--size", 300, "--out", tmp_path / "vocab")
    assert "<mask>" in cli(*command, tmp_path / "vocab").out
