"""Each newer family through the commands, from a folder that transformers saved and back to it."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, processors

import structgen
from structgen.interop.loading import load_model

FAMILIES = {"llama-3": "llama-smoke-nl1", "neox": "gpt-neox-smoke-nl1"}
# The same rotary positions, as transformers 4 states them.
OLDER_CONFIGS = {
    "llama": {"rope_theta": 77.0, "rope_scaling": {"type": "linear", "factor": 2.0}},
    "neox": {"rotary_emb_base": 77, "rotary_pct": 0.5},
}
PAIR = {"sentence_good": "The heron follows the river.", "sentence_bad": "The heron river the."}


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, references, byte_pairs, tmp_path_factory):
    """A model whose tokenizer puts a start token of its own before every text."""
    path = shutil.copytree(references[request.param][1], tmp_path_factory.mktemp("own") / "model")
    content = json.loads(byte_pairs.stored)
    last = max(content["model"]["vocab"], key=content["model"]["vocab"].get)
    content["model"]["vocab"]["<s>"] = start = content["model"]["vocab"].pop(last)
    content["model"]["merges"].pop()
    core = Tokenizer.from_str(json.dumps(content))
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", start)])
    tokens = {"bos_token": "<s>", "eos_token": "<|endoftext|>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, **tokens).save_pretrained(path)
    return path


def _theirs(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def _assert_scores_agree(ours, folder, tmp_path):
    (tmp_path / "pairs.jsonl").write_text(json.dumps(PAIR))
    pairs = tmp_path / "pairs.jsonl"
    structgen.evaluate(ours, suite="blimp", data=pairs, out=tmp_path / "scores", as_written=True)
    item = json.loads((tmp_path / "scores/items/pairs.jsonl").read_text())
    model, tokenizer = _theirs(folder)
    for side in ("good", "bad"):
        words = tokenizer.encode(" " + PAIR[f"sentence_{side}"], add_special_tokens=False)
        logits = model(torch.tensor([[tokenizer.bos_token_id, *words[:-1]]])).logits[0]
        expected = logits.log_softmax(-1)[range(len(words)), words].sum().item()
        assert item[side] == pytest.approx(expected, abs=1e-3)


def test_scores_and_greedy_output_follow_the_tokenizers_start_token(folder, tmp_path):
    _assert_scores_agree(folder, folder, tmp_path)
    model, tokenizer = _theirs(folder)
    ids = tokenizer("The heron", return_tensors="pt").input_ids
    assert ids[0, 0] == tokenizer.bos_token_id != tokenizer.eos_token_id
    new = model.generate(ids, max_new_tokens=12, do_sample=False)[0, ids.shape[1] :]
    expected = tokenizer.decode(new, skip_special_tokens=True)
    assert structgen.predict(folder, "The heron", max_length=12) == [expected] != [""]


def test_a_fine_tuned_model_exports_with_its_new_weights(folder, tmp_path):
    (task := tmp_path / "task").mkdir()
    for split, noun in {"train": "goat", "test": "heron", "gen": "river"}.items():
        (task / split).write_text(f"The {noun} follows ask\tfollows The {noun} ?")
    options = {"task": task, "gin": ["Decoding.max_length = 30"]}
    (shown,) = structgen.finetune(folder, show=1, **options)["examples"]
    assert shown["input"].startswith("<s>")
    options |= {"steps": 4, "batch_size": 2, "learning_rate": 0.01}
    results = structgen.finetune(folder, out=tmp_path / "run", **options)
    assert list(results["mean"]) == ["steps", "test", "gen"]
    structgen.export(tmp_path / "run", out=tmp_path / "exported")
    _assert_scores_agree(tmp_path / "run", tmp_path / "exported", tmp_path)
    before, trained, again = map(load_model, (folder, tmp_path / "run", tmp_path / "exported"))
    assert again.fingerprint() == trained.fingerprint() != before.fingerprint()
    assert again.architecture == before.architecture


@pytest.mark.parametrize("size", FAMILIES.values())
def test_a_size_pre_trains_and_exports(size, small_corpus, tmp_path):
    options = {"steps": 8, "batch_size": 4, "learning_rate": 0.01, "vocab_size": 300}
    out, gin = tmp_path / "run", ["CausalModeling.length = 16"]
    results = structgen.pretrain(size, corpus=small_corpus, out=out, gin=gin, **options)
    assert results["loss"] < np.log(300) - 0.5
    structgen.export(out, out=tmp_path / "exported")
    _assert_scores_agree(out, tmp_path / "exported", tmp_path)


@pytest.mark.parametrize("name", OLDER_CONFIGS)
def test_an_older_configuration_gives_its_own_logits(name, saved, references, our_logits):
    folder = saved(name, rope_parameters=None, **OLDER_CONFIGS[name])
    ids = np.arange(2, 42)[None]
    batch = {"inputs": ids, "input_mask": ids > 0, "targets": ids}
    older = transformers.AutoModelForCausalLM.from_pretrained(folder)
    expected, newer = (m(torch.tensor(ids)).logits.detach() for m in (older, references[name][0]))
    np.testing.assert_allclose(our_logits(load_model(folder), batch), expected, atol=1e-4)
    assert (expected - newer).abs().max() > 0.01
