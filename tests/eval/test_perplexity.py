import math
import statistics

import pytest
import torch
import transformers

from structgen.errors import InputError
from structgen.stages.evaluation import evaluate

LINES = ["The otter swims in the lake.", "Some kettles are hot.", "Is it cold here?"] * 7


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text("".join(f"  {line}\n\n" for line in LINES))
    return tmp_path / "text.txt"


def test_perplexity_agrees_with_transformers_and_keeps_the_last_block(gpt2, text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2)
    network = transformers.AutoModelForCausalLM.from_pretrained(gpt2)
    ids = torch.tensor([[token for line in LINES for token in tokenizer.encode(line)]])
    blocks = ids.split(40, dim=1)
    assert 1 < blocks[-1].numel() < 40
    loss = sum(network(block, labels=block).loss.item() * (block.numel() - 1) for block in blocks)
    results = evaluate(gpt2, suite="perplexity", data=text)
    assert results["tokens"] == ids.numel()
    assert results["scored_tokens"] == ids.numel() - len(blocks)
    assert results["perplexity"] == pytest.approx(math.exp(loss / results["scored_tokens"]), 1e-5)
    assert results["interval"][0] < results["perplexity"] < results["interval"][1]
    assert not results["partial"]


def test_a_last_block_of_one_token_is_counted(gpt2, tmp_path):
    (tmp_path / "text.txt").write_text("It" + " swims" * 8)
    results = evaluate(gpt2, suite="perplexity", data=tmp_path / "text.txt", length=8)
    assert (results["tokens"], results["scored_tokens"], results["interval"]) == (9, 7, None)


def test_a_constant_model_is_as_perplexed_as_its_vocabulary_is_large(tiny_model, text):
    results = evaluate(tiny_model("gpt2", 0), suite="perplexity", data=text, limit=2)
    assert results["perplexity"] == pytest.approx(results["model"]["architecture"]["vocab_size"])
    assert results["tokens"] == 80
    assert results["partial"] is True


def test_what_has_no_perplexity_is_refused(gpt2, t5, text):
    with pytest.raises(InputError, match="perplexity does not suit it"):
        evaluate(t5, suite="perplexity", data=text)
    with pytest.raises(InputError, match="context, 40 tokens"):
        evaluate(gpt2, suite="perplexity", data=text, length=41)


def test_sentence_perplexity_is_the_geometric_mean_of_those_of_transformers(gpt2, tmp_path):
    lines = ["The otter swims in the lake and the kettles are hot.", "Is it cold here?", "It is."]
    (tmp_path / "text.txt").write_text("\n".join([*lines, "It", "It" + " swims" * 40]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2)
    network = transformers.AutoModelForCausalLM.from_pretrained(gpt2)
    sentences = [torch.tensor([tokenizer.encode(line)]) for line in lines]
    each = [math.exp(network(ids, labels=ids).loss.item()) for ids in sentences]
    results = evaluate(gpt2, suite="sentence-perplexity", data=tmp_path / "text.txt")
    assert results["perplexity"] == pytest.approx(statistics.geometric_mean(each), 1e-5)
    assert results["interval"][0] < results["perplexity"] < results["interval"][1]
    assert (results["total"], results["left_out_lines"], results["partial"]) == (3, 2, False)
    assert results["caveats"][0].startswith("Left out: 2 of 5 lines")


def test_reordered_sentences_are_known_for_the_same_ones(gpt2, tmp_path):
    recorded = []
    for line in ("The otter swims in the lake.", "lake. the in swims otter The", "The otter is."):
        (tmp_path / "text.txt").write_text(line)
        results = evaluate(gpt2, suite="sentence-perplexity", data=tmp_path / "text.txt")
        recorded.append(results["data"]["text"])
    plain, reordered, other = recorded
    assert plain["fingerprint"] != reordered["fingerprint"]
    assert plain["unordered"] == reordered["unordered"] != other["unordered"]


def test_text_without_a_sentence_that_fits_is_refused(gpt2, tmp_path):
    (tmp_path / "text.txt").write_text("It swims. " * 20)
    with pytest.raises(InputError, match="a sentence on each line"):
        evaluate(gpt2, suite="sentence-perplexity", data=tmp_path / "text.txt")
    (tmp_path / "text.txt").write_text("It swims.\n" * 20)
    assert evaluate(gpt2, suite="sentence-perplexity", data=tmp_path / "text.txt")["total"] == 20
