"""Each rule gives what a few lines of transformers do, and saved scores keep to theirs."""

import dataclasses
import json

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from structgen.errors import InputError
from structgen.eval.likelihood import rule_for
from structgen.eval.pairs import pair_rules
from structgen.inference.network_models import ready_to_run
from structgen.interop.huggingface import write_huggingface
from structgen.interop.loading import load_model
from structgen.stages.evaluation import evaluate
from structgen.tokens.tokenizer_json import END_OF_TEXT, TokenizerVocabulary

# They differ in their first word alone, which one rule does not score.
GOOD, BAD = "The otter swims.", "It otter swims."
PAIR = {"sentence_good": GOOD, "sentence_bad": BAD}


@pytest.fixture(scope="module")
def reference(gpt2):
    """The log-probability of `text` after `before`, or of all but its first token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2)
    network = transformers.AutoModelForCausalLM.from_pretrained(gpt2)

    def score(before, text):
        ids = torch.tensor([tokenizer.encode(before) + tokenizer.encode(text)])
        each = network(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])
        return each[max(len(tokenizer.encode(before)) - 1, 0) :].sum().item()

    return score


@pytest.mark.parametrize(
    ("suite", "path", "chosen", "name", "before", "space"),
    [
        ("blimp", "filter-data/blimp_filtered/binding.json", None, "babylm-2023", END_OF_TEXT, " "),
        ("blimp", "blimp_filtered/causative.jsonl", None, "babylm-2024", END_OF_TEXT, " "),
        ("blimp", "full_eval/blimp_filtered/causative.jsonl", None, "babylm-2025", "", ""),
        ("blimp-supplement", "supplement_fast/hypernym.jsonl", None, "babylm-2025", "", ""),
        ("blimp", "blimp_filtered/causative.jsonl", "babylm-2026", "babylm-2025", "", ""),
        ("pairs", "mine.jsonl", None, "space", END_OF_TEXT, " "),
        ("pairs", "mine.jsonl", "no-space", "no-space", END_OF_TEXT, ""),
    ],
)
def test_files_get_their_rule(
    gpt2, reference, write_lines, saved_items, tmp_path, suite, path, chosen, name, before, space
):
    data = write_lines(path, [PAIR])
    results = evaluate(gpt2, suite=suite, data=data, rule=chosen, out=tmp_path / "out")
    (item,) = saved_items(tmp_path / "out", data.stem)
    expected = [reference(before, space + text) for text in (GOOD, BAD)]
    assert [item["good"], item["bad"]] == pytest.approx(expected, abs=1e-3)
    assert results["rule"]["name"] == name


def test_no_space_goes_before_chinese_or_a_clitic(gpt2, reference, write_lines, saved_items):
    rows = [
        {"good": "猫睡了", "bad": "Al猫了"},
        {"prefix": "猫", "good": "睡了", "bad": "了睡"},
        {"prefix": "The otter", "good": "'s hot.", "bad": "'re hot."},
        {"prefix": "The otter", "good": "swims.", "bad": "swim."},
    ]
    data = write_lines("a.jsonl", rows)
    evaluate(gpt2, suite="pairs", data=data, out=data.parent / "out")
    read = [
        (END_OF_TEXT, "Al猫了"),
        ("猫", "了睡"),
        ("The otter", "'re hot."),
        ("The otter", " swim."),
    ]
    scores = [item["bad"] for item in saved_items(data.parent / "out", "a")]
    assert scores == pytest.approx([reference(*parts) for parts in read], abs=1e-3)


def test_the_years_differ_in_what_precedes_a_sentence(gpt2):
    model = ready_to_run(load_model(gpt2))
    vocabulary, start = model.vocabulary, 7
    vocabulary.roles, vocabulary.prefix = {"bos": start}, (start,)
    read = [
        pair_rules.scorer(model, pair_rules.named(f"babylm-{year}"), is_chosen=True).encode(
            "", GOOD
        )
        for year in (2023, 2024, 2025)
    ]
    assert [sentence.context for sentence in read] == [(vocabulary.eos_id,), (start,), (start,)]
    assert list(read[2].tokens) == vocabulary.encode([GOOD])[0]


def test_a_rule_is_for_decoders(t5, write_lines):
    data = write_lines("full_eval/blimp_filtered/causative.jsonl", [PAIR])
    with pytest.raises(InputError, match="Drop --rule"):
        evaluate(t5, suite="blimp", data=data, rule="no-space")
    assert "name" not in evaluate(t5, suite="blimp", data=data)["rule"]


def test_an_evaluation_of_the_first_release_ends_under_its_own_rule(gpt2, write_lines, cli):
    starred = PAIR | {"sentence_bad": f"*{BAD}"}
    data = write_lines("full_eval/blimp_filtered/causative.jsonl", [starred])
    out, command = data.parent / "out", ("evaluate", gpt2, "--suite", "blimp", "--data", data)
    cli(*command, "--rule", "babylm-2024", "--as-written", "--out", out)
    assert "holds a different run" in cli(*command, "--out", out).err

    record, items = json.loads((out / "run.json").read_text()), (out / "items/causative.jsonl")
    winning, scored = record["rule"]["winning"].partition(" A pair also")[0], items.read_text()
    record["rule"] = {
        "scoring": rule_for(ready_to_run(load_model(gpt2))).description,
        "winning": winning,
    }
    (out / "run.json").write_text(json.dumps(record | {"format_version": 1}))
    for path in (items, out / "results.json", out / "subtasks/causative.json"):
        path.unlink()
    resumed = cli(*command, "--out", out, "--json")
    assert (resumed.json["rule"], items.read_text()) == (record["rule"], scored)
    assert "choose a new --out" in resumed.err
    assert cli(*command, "--out", data.parent / "new", "--json").json["writing"]["taken_off"]


@pytest.fixture
def lossy(gpt2, tmp_path):
    """Its tokenizer has no unknown token, and only the bytes that it was trained on."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(special_tokens=[END_OF_TEXT], show_progress=False)
    tokenizer.train_from_iterator(["le chat mange. les chats ont mange."], trainer)
    vocabulary = TokenizerVocabulary(tokenizer.to_str().encode(), {})
    write_huggingface(dataclasses.replace(load_model(gpt2), vocabulary=vocabulary), tmp_path / "m")
    return tmp_path / "m"


def test_a_lost_character_is_unknown_and_decides_no_pair(lossy, write_lines, saved_items, caplog):
    rows = [
        {"good": "le chat mange.", "bad": "le chats mange."},
        {"good": "les chats ont mangé.", "bad": "les chats ont mange."},
        {"good": "le châte mange.", "bad": "les châte mange."},
    ]
    data = write_lines("a.jsonl", rows)
    results = evaluate(lossy, suite="pairs", data=data, out=data.parent / "out")
    causes = [item.get("cause") for item in saved_items(data.parent / "out", "a")]
    assert (causes, results["ties"], results["unreadable"]) == ([None, "unreadable", None], 1, 1)
    assert results["unknown_token_rate"] == 3 / results["subtasks"]["a"]["tokens"]
    assert "a.jsonl:2: the tokenizer loses 'é' of 'mangé.'" in caplog.text
    assert "the first at a.jsonl:2" in results["caveats"][0]


def test_perplexity_counts_lost_characters(lossy, tmp_path, caplog):
    (tmp_path / "a.txt").write_text("le chat mange.\nles chats ont mangé.\n")
    results = evaluate(lossy, suite="perplexity", data=tmp_path / "a.txt")
    assert results["unknown_tokens"] == 1
    assert "line 2 of its text" in caplog.text
