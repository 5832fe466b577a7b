"""Models that have no family here, against scores that are worked out in transformers alone."""

import json
import math
import os
import shutil
import sys

import numpy as np
import peft
import pytest
import tokenizers
import torch
import transformers

import structgen
from structgen.errors import InputError
from structgen.inference.language_model import Opening
from structgen.interop import kept

PAIRS = [
    ("The heron follows those boats.", "The heron follow those boats."),
    ("Nobody was painting the river.", "Nobody were painting the river again."),
]
SENTENCES = [sentence for pair in PAIRS for sentence in pair]
_SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
_IDS = {"vocab_size": 320, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
_SIZE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, **_IDS}
_STACKS = {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 24}.items()
}
_T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_heads": 2, "num_layers": 1}
# name -> its class, its settings
MODELS = {
    "opt": ("CausalLM", _SIZE | {"ffn_dim": 24, "max_position_embeddings": 200}),
    "mamba": ("CausalLM", _IDS | {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4}),
    # Our family has no such option.
    "gpt2": ("CausalLM", _SIZE | {"scale_attn_weights": False}),
    "distilbert": ("MaskedLM", _SIZE | {"hidden_dim": 24}),
    "xlm-roberta": ("MaskedLM", _SIZE | {"intermediate_size": 24, "max_position_embeddings": 42}),
    "bart": ("Seq2SeqLM", _IDS | _STACKS | {"d_model": 16, "decoder_start_token_id": 2}),
    "mt5": ("Seq2SeqLM", _IDS | _T5 | {"decoder_start_token_id": 1}),
}
CAUSAL = ["opt", "mamba", "gpt2"]


def _tokenizer(template, **special):
    core = tokenizers.ByteLevelBPETokenizer()
    names = [*_SPECIAL.values(), "<mask>", *special.get("extra_special_tokens", ())]
    core.train_from_iterator(SENTENCES[::2] * 2, 290, special_tokens=names, show_progress=False)
    ends = [("<s>", 0), ("</s>", 2)]
    core.post_processor = tokenizers.processors.TemplateProcessing(template, None, ends)
    core = tokenizers.Tokenizer.from_str(core.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **_SPECIAL, **special)


def _random(auto, config):
    torch.manual_seed(0)
    model = getattr(transformers, f"AutoModelFor{auto}").from_config(config).eval()
    for weight in model.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    return model.requires_grad_(False)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """name -> (model, tokenizer, folder)."""
    root, models = tmp_path_factory.mktemp("foreign"), {}
    for name, (auto, settings) in MODELS.items():
        model = _random(auto, transformers.AutoConfig.for_model(name, **settings))
        if name == "mt5":
            tokenizer = _tokenizer("$A </s>", extra_special_tokens=["<extra_id_0>"])
        else:
            tokenizer = _tokenizer("$A" if name in CAUSAL else "<s> $A </s>", mask_token="<mask>")
        # Neither may reach a greedy output.
        if model.can_generate():
            model.generation_config.update(do_sample=True, no_repeat_ngram_size=1)
        model.save_pretrained(root / name)
        tokenizer.save_pretrained(root / name)
        models[name] = model, tokenizer, root / name
    return models


@pytest.fixture
def copied(made, tmp_path):
    def copy(name, **changes):
        folder = shutil.copytree(made[name][2], tmp_path / name)
        config = json.loads((folder / "config.json").read_text()) | changes
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return copy


@pytest.fixture
def pairs(tmp_path):
    (path := tmp_path / "pairs.tsv").write_text(
        "\n".join(map("\t".join, [("good", "bad"), *PAIRS]))
    )
    return path


def _nats(logits, ids):
    return logits[0].log_softmax(-1)[range(len(ids)), ids]


def _left_to_right(model, tokenizer, text):
    ids = [tokenizer.bos_token_id, *tokenizer.encode(text, add_special_tokens=False)]
    return _nats(model(torch.tensor([ids])).logits, ids[1:])


def _masked(model, tokenizer, text):
    encoded, total = tokenizer(text), 0.0
    words = encoded.word_ids()
    for at in range(1, len(words) - 1):
        ids = torch.tensor([encoded.input_ids])
        ids[0, [k for k in range(at, len(words)) if words[k] == words[at]]] = (
            tokenizer.mask_token_id
        )
        total += model(ids).logits[0, at].log_softmax(-1)[encoded.input_ids[at]].item()
    return total


def _word_by_word(model, tokenizer, text):
    is_bart, total = model.config.model_type == "bart", 0.0
    words = [f" {word}" for word in text.split()]
    if is_bart:
        words[0] = words[0].strip()
    for at, word in enumerate(words):
        blank, before = "<mask>" if is_bart else "<extra_id_0>", "".join(words[:at])
        labels = tokenizer.encode((before if is_bart else blank) + word)[:-1]
        inputs = tokenizer(before + blank + "".join(words[at + 1 :]), return_tensors="pt")
        nats = _nats(model(inputs.input_ids, labels=torch.tensor([labels])).logits, labels)
        total += nats[-len(tokenizer.tokenize(word)) :].sum().item()
    return total


def _expected(name, model, tokenizer):
    if name in CAUSAL:
        return [_left_to_right(model, tokenizer, f" {text}").sum().item() for text in SENTENCES]
    rule = _word_by_word if model.config.is_encoder_decoder else _masked
    return [rule(model, tokenizer, text) for text in SENTENCES]


def _evaluated(folder, pairs, out, **options):
    results = structgen.evaluate(folder, suite="pairs", data=pairs, out=out, **options)
    (listing,) = (out / "items").glob("*.jsonl")
    items = map(json.loads, listing.read_text().splitlines())
    return results, [item[side] for item in items for side in ("good", "bad")]


@pytest.mark.parametrize("name", MODELS)
def test_pairs_get_transformers_scores(name, made, pairs, tmp_path):
    model, tokenizer, folder = made[name]
    results, scores = _evaluated(folder, pairs, tmp_path / "scores")
    assert results["engine"] == "transformers"
    np.testing.assert_allclose(scores, _expected(name, model, tokenizer), atol=1e-3)


@pytest.mark.parametrize("name", CAUSAL)
def test_surprisal_is_transformers(name, made, cli):
    model, tokenizer, folder = made[name]
    results = cli("surprisal", folder, "The heron", "Nobody was painting", "--json").json
    assert results["engine"] == "transformers"
    for sentence in results["sentences"]:
        words = sentence["words"]
        texts = (" ".join(words[:count]) for count in range(1, len(words) + 1))
        totals = [-_left_to_right(model, tokenizer, t).sum().item() / math.log(2) for t in texts]
        np.testing.assert_allclose(np.cumsum(sentence["bits"]), totals, atol=1e-3)


def test_both_engines_agree_on_a_model_that_both_can_run(references, saved, byte_pairs, tmp_path):
    """The option is one that we lack, and that does nothing to texts as short as these."""
    (theirs := saved("llama", sliding_window=150)).joinpath("tokenizer.json").write_bytes(
        byte_pairs.stored
    )
    ours = structgen.load(references["llama"][1], vocab=theirs)
    theirs, texts = structgen.load(theirs), SENTENCES[:2]
    assert (ours.engine, theirs.engine) == ("structgen", "transformers")
    frames = [model.surprisal(texts, window=8)[["bits", "word_bits"]] for model in (ours, theirs)]
    np.testing.assert_allclose(*frames, atol=1e-3)
    np.testing.assert_allclose(*(m.states(texts)[1].vectors for m in (ours, theirs)), atol=1e-4)
    assert ours.generate(texts, max_length=5) == theirs.generate(texts, max_length=5)
    both, opening = (ours.language_model, theirs.language_model), Opening((0, 7, 9), 3)
    prompts, answers = [(5, 6), (8, 4), (3,)], [(11,), (12, 13), (14,)]
    asked = list(zip(prompts, answers, strict=True))
    scores = (np.concatenate(m.log_probabilities_after(opening, asked)) for m in both)
    np.testing.assert_allclose(*scores, atol=1e-4)
    written = [m.complete(opening, prompts, [2, 4, 3], range(0, 300, 3), (3, 8)) for m in both]
    assert written[0] == written[1]


@pytest.mark.parametrize("name", ["opt", "mamba", "bart", "mt5"])
def test_outputs_are_greedy_whatever_the_model_prefers(name, made):
    model, tokenizer, folder = made[name]
    expected = []
    for text in SENTENCES:
        prompt = tokenizer.encode(text)
        start = {"bart": [2, 0], "mt5": [1]}.get(name, prompt)
        ids = list(start)
        while len(ids) < len(start) + 4 and ids[len(start) :][-1:] != [tokenizer.eos_token_id]:
            read = (
                {"input_ids": ids}
                if name in CAUSAL
                else {"input_ids": prompt, "decoder_input_ids": ids}
            )
            logits = model(**{key: torch.tensor([row]) for key, row in read.items()}).logits
            ids.append(logits[0, -1].argmax().item())
        expected.append(tokenizer.decode(ids[len(start) :], skip_special_tokens=True))
    assert structgen.predict(folder, SENTENCES, max_length=4) == expected


@pytest.mark.parametrize("name", ["opt", "bart"])
def test_a_task_and_its_preference_are_scored(name, made):
    folder = made[name][2]
    assert structgen.evaluate(folder, suite="question", limit=2)["subtasks"]["gen"]["total"] == 2
    preference = structgen.evaluate(folder, suite="preference", task="question", limit=2)
    assert all(split["total"] == 2 for split in preference["subtasks"].values())


def test_an_encoder_decoders_output_is_scored_as_transformers_labels_are(made):
    model, tokenizer, folder = made["bart"]
    prompt, labels = map(tokenizer.encode, PAIRS[0])
    logits = model(torch.tensor([prompt]), labels=torch.tensor([labels])).logits
    running = structgen.load(folder).language_model
    (scores,) = running.output_log_probabilities([(tuple(prompt), tuple(labels[1:]))])
    np.testing.assert_allclose(scores, _nats(logits, labels)[1:], atol=1e-4)


def test_they_stand_in_one_report_beside_ours(made, references, pairs, tmp_path):
    names = ["opt", "distilbert", "bart"]
    for name in names:
        _evaluated(made[name][2], pairs, tmp_path / "scores" / name)
    _evaluated("gpt2-smoke", pairs, tmp_path / "scores/ours", vocab=made["opt"][2])
    structgen.report([tmp_path / "scores"], out=tmp_path / "report")
    table = structgen.results([tmp_path / "scores"])
    assert set(table["architecture"]) == {*names, "gpt2-smoke"}
    page = (tmp_path / "report/index.html").read_text()
    assert all(name in page for name in names)


def test_a_positions_offset_is_not_counted_as_room(made):
    model = structgen.load(made["xlm-roberta"][2])
    assert np.isfinite(model.log_probs("x" * 38)).all()
    with pytest.raises(InputError, match="context has room for"):
        model.log_probs("x" * 39)


@pytest.fixture
def adapter(made, tmp_path):
    base = transformers.AutoModelForCausalLM.from_pretrained(made["opt"][2])
    settings = peft.LoraConfig(r=2, target_modules=["q_proj", "fc1"], init_lora_weights=False)
    (model := peft.get_peft_model(base, settings).eval()).save_pretrained(tmp_path / "adapter")
    return model.requires_grad_(False), tmp_path / "adapter"


def test_an_adapter_is_laid_over_its_base(adapter, made, pairs, tmp_path):
    (model, folder), (base, tokenizer, _) = adapter, made["opt"]
    _, scores = _evaluated(folder, pairs, tmp_path / "scores")
    np.testing.assert_allclose(scores, _expected("opt", model, tokenizer), atol=1e-3)
    assert not np.allclose(scores, _expected("opt", base, tokenizer), atol=0.1)
    with pytest.raises(InputError, match="holds a different run"):
        _evaluated(made["opt"][2], pairs, tmp_path / "scores")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target_modules": ["q_proj", "fc1", "fc2"]}, "missing adapter keys"),
        ({"base_model_name_or_path": "/nowhere/at/all"}, "base_model_name_or_path cannot be used"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(changes, message, adapter):
    path = adapter[1] / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(InputError, match=message):
        structgen.load(adapter[1])


def test_a_model_on_the_hub_is_fetched_at_its_revision(hub, made):
    folder = made["opt"][2]
    hub.revisions["step5"] = {path.name: path.read_bytes() for path in folder.iterdir()}
    model = structgen.load(hub.model, step=5)
    assert (
        model.log_probs(SENTENCES).tolist() == structgen.load(folder).log_probs(SENTENCES).tolist()
    )
    assert model.language_model.origin["revision"] == hub.commit("step5")


OWN_CODE = """
import pathlib, transformers
pathlib.Path({witness!r}).touch()

class Flat(transformers.OPTForCausalLM):
    def forward(self, *arguments, **options):
        output = super().forward(*arguments, **options)
        output.logits = output.logits * 0
        return output
"""


def test_a_models_own_code_runs_only_when_asked(copied, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(
        transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "code")
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = copied("opt", auto_map={"AutoModelForCausalLM": "flat.Flat"})
    (folder / "flat.py").write_text(OWN_CODE.format(witness=str(witness := tmp_path / "ran")))
    refused = cli("surprisal", folder, "x")
    assert refused.code == 2
    assert "--trust-remote-code" in refused.err
    assert not witness.exists()
    (sentence,) = cli("surprisal", folder, "x", "--trust-remote-code", "--json").json["sentences"]
    assert sentence["bits"] == pytest.approx([math.log2(_IDS["vocab_size"])])
    assert witness.exists()


def test_pickled_weights_load_and_run_nothing(made, copied, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    model, tokenizer, _ = made["opt"]
    (folder := copied("opt")).joinpath("model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    scores = structgen.load(folder).log_probs(SENTENCES)
    np.testing.assert_allclose(scores, _expected("opt", model, tokenizer), atol=1e-3)
    torch.save({"lm_head.weight": MakesFolder()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="transformers cannot load its weights"):
        structgen.load(folder)
    assert not (tmp_path / "ran").exists()


def test_weights_that_transformers_would_invent_are_refused(made, copied):
    made["distilbert"][0].distilbert.save_pretrained(headless := copied("distilbert"))
    for folder in (headless, copied("opt", ffn_dim=25)):
        with pytest.raises(InputError, match=r"lacks \d+ of the weights"):
            structgen.load(folder)


def test_a_causal_model_that_sees_ahead_is_refused(copied):
    folder = copied("xlm-roberta", architectures=["XLMRobertaForCausalLM"])
    with pytest.raises(InputError, match=r"each token sees those after it.*set is_decoder"):
        structgen.load(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"is_decoder": True}))
    assert len(structgen.load(folder).surprisal("The heron")) == 2


def test_training_and_exporting_are_refused(made, small_corpus, tmp_path, cli):
    folder, out = made["opt"][2], f"--out={tmp_path / 'out'}"
    for command in (
        ("pretrain", "--corpus", small_corpus),
        ("finetune", "--task=question"),
        ("export",),
    ):
        refused = cli(command[0], folder, *command[1:], out)
        assert refused.code == 2
        assert '"opt", which has no family here. Such a model can be scored' in refused.err
    assert not (tmp_path / "out").exists()
    assert structgen.describe_model(folder)["parameters"] == made["opt"][0].num_parameters()


def test_a_model_that_needs_the_extra_names_it(made, monkeypatch):
    kept.forget()  # Another test has loaded it, with the extra.
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"no family here, so .* pip install ..\[transformers\]"):
        structgen.load(made["opt"][2])


PLAN = """
def plan(study):
    models = [*study.model({first!r}), *study.model({second!r})]
    study.{step}
"""


def test_a_plan_scores_them_and_does_not_train_them(made, pairs, tmp_path, cli):
    def run(step):
        folders = {"first": str(made["opt"][2]), "second": str(made["distilbert"][2])}
        (plan := tmp_path / "plan.py").write_text(PLAN.format(**folders, step=step))
        return cli("run", plan, "--out", tmp_path / "out", "--jobs=1")

    refused = run("finetune(models[:1])")
    assert refused.code == 2
    assert "can be scored, but not trained" in refused.err
    assert run(f"evaluate(models, 'pairs', data={str(pairs)!r})").code == 0
    items = structgen.items([tmp_path / "out"])
    assert set(items["architecture"]) == {"opt", "distilbert"}
