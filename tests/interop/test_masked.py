"""BERT and RoBERTa against transformers."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import structgen
from structgen.errors import InputError
from structgen.inference.language_model import TokenRow
from structgen.interop.loading import load_model, stored_architecture
from structgen.models.dropout import NO_DROPOUT
from structgen.tokens import batches

TEXTS = [
    "The heron hasn't seen those boats.",
    "The heron haven't seen those boats.",
    "Nobody follows the river, again ?",
    "A",
    " ".join(["My neighbour's goat was painting."] * 6),
]
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
SIZES |= {"num_hidden_layers": 2, "max_position_embeddings": 200, "layer_norm_eps": 1e-2}


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.pseudo_likelihood")


def in_transformers(name):
    model, faults = transformers.AutoModelForMaskedLM.from_pretrained(
        name, output_loading_info=True
    )
    assert not faults["missing_keys"]
    return model.requires_grad_(False), transformers.AutoTokenizer.from_pretrained(name)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Small random models, saved by transformers. One has RoBERTa's start token as its padding."""
    made = {}
    for name, family, padding in (
        ("bert", "Bert", 0),
        ("roberta", "Roberta", 1),
        ("odd", "Roberta", 0),
    ):
        blank = getattr(transformers, f"{family}Tokenizer")()
        tokenizer = blank.train_new_from_iterator(TEXTS, 60 if name == "bert" else 275)
        config = getattr(transformers, f"{family}Config")(vocab_size=len(tokenizer), **SIZES)
        config.pad_token_id = padding
        torch.manual_seed(0)
        model = transformers.AutoModelForMaskedLM.from_config(config)
        for key, weight in model.named_parameters():
            weight.data.normal_(mean=float(weight.ndim == 1 and key.endswith("weight")), std=0.3)
        made[name] = tmp_path_factory.mktemp(name)
        model.save_pretrained(made[name])
        tokenizer.save_pretrained(made[name])
    return made


@pytest.mark.parametrize("name", ["bert", "roberta", "odd"])
def test_each_rule_gives_the_scores_of_transformers(folders, name, benchmark):
    ours, theirs = structgen.load(folders[name]), in_transformers(folders[name])
    assert "transformers" not in repr(ours)
    expected = {s: benchmark.reference(*theirs, TEXTS, s) for s in ("pll-word", "pll", "holistic")}
    assert abs(expected["pll"] - expected["pll-word"]).max() > 0.01
    assert ours.log_probs(TEXTS) == pytest.approx(expected["pll-word"], abs=1e-3)
    for scoring in ("pll", "holistic"):
        assert ours.log_probs(TEXTS, scoring=scoring) == pytest.approx(expected[scoring], abs=1e-3)


@pytest.mark.parametrize("engine", ["structgen", "transformers"])
@pytest.mark.parametrize("template", ["[CLS] $A [SEP]", "$A"])
def test_a_text_ends_as_its_tokenizer_ends_it(folders, engine, template, tmp_path, benchmark):
    """Its end token may be another, or none."""
    folder = shutil.copytree(folders["bert"], tmp_path / "model")
    core = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    ends = [(name, core.token_to_id(name)) for name in ("[CLS]", "[SEP]")]
    core.post_processor = tokenizers.processors.TemplateProcessing(template, None, ends)
    names = {"mask_token": "[MASK]", "pad_token": "[PAD]", "eos_token": "[PAD]"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names).save_pretrained(folder)
    if engine == "transformers":
        config = json.loads((folder / "config.json").read_text()) | {"hidden_act": "relu"}
        (folder / "config.json").write_text(json.dumps(config))
    assert (ours := structgen.load(folder)).engine == engine
    for scoring in ("pll-word", "holistic"):
        expected = benchmark.reference(*in_transformers(folder), TEXTS, scoring)
        assert ours.log_probs(TEXTS, scoring=scoring) == pytest.approx(expected, abs=1e-3)


def test_a_context_is_read_and_not_scored(folders):
    model, tokenizer = in_transformers(folders["roberta"])
    ids, first = tokenizer("The heron hasn't").input_ids, len(tokenizer("The heron").input_ids) - 1
    places = torch.arange(first, len(ids) - 1)
    rows = torch.tensor([ids] * len(places))
    rows[range(len(places)), places] = tokenizer.mask_token_id
    scores = model(rows).logits.log_softmax(-1)[range(len(places)), places, ids[first:-1]]
    ours = structgen.load(folders["roberta"]).log_probs(
        "hasn't", context="The heron", scoring="pll"
    )
    assert ours == pytest.approx([scores.sum().item()], abs=1e-4)


def test_equal_inputs_with_other_targets_keep_their_own_scores(folders):
    rows = [
        TokenRow((2, 4, 9, 3), targets, places)
        for targets, places in [([7], [1]), ([8, 9], [1, 2])]
    ]
    logits = in_transformers(folders["bert"])[0](torch.tensor([rows[0].inputs])).logits[0]
    scored = structgen.load(folders["bert"]).language_model.log_probabilities(rows)
    for row, scores in zip(rows, scored, strict=True):
        assert scores == pytest.approx(logits.log_softmax(-1)[row.places, row.targets], abs=1e-4)


@pytest.mark.parametrize("name", ["bert", "roberta"])
def test_states_and_a_pair_of_texts_are_read_as_in_transformers(folders, name):
    model, tokenizer = in_transformers(folders[name])
    ids = tokenizer(TEXTS[0]).input_ids
    [(_, states)] = structgen.load(folders[name]).language_model.states([ids])
    expected = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
    assert states == pytest.approx(torch.cat(expected).numpy(), abs=1e-4)

    pair, stored = tokenizer(TEXTS[0], TEXTS[2], return_tensors="pt"), load_model(folders[name])
    inputs, mask = batches.pad(pair.input_ids.tolist(), 96)
    batch, network = {"inputs": inputs, "input_mask": mask}, stored.architecture.network()
    summary = network.apply({"params": stored.params}, batch, NO_DROPOUT, method="summary")
    expected = model.base_model(**pair).last_hidden_state[:, :1]
    assert np.asarray(summary) == pytest.approx(expected.numpy(), abs=1e-4)


@pytest.mark.parametrize(
    "change", [{"is_decoder": True}, {"hidden_act": "relu"}, {"tie_word_embeddings": False}]
)
def test_a_variant_is_not_taken_for_the_family(folders, tmp_path, change):
    config = shutil.copytree(folders["bert"], tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=next(iter(change))):
        stored_architecture(str(config.parent))


def _assert_export_agrees(start, corpus, folder, benchmark, **options):
    run, export, texts = folder / "run", folder / "export", TEXTS[:3]
    structgen.pretrain(start, corpus=corpus, out=run, steps=10, batch_size=4, **options)
    structgen.export(run, out=export)
    expected = benchmark.reference(*in_transformers(export), texts, "pll-word")
    assert structgen.load(run).log_probs(texts, as_written=True) == pytest.approx(
        expected, abs=0.01
    )
    assert load_model(export).fingerprint() == load_model(run).fingerprint()
    return expected


@pytest.mark.parametrize("start", ["bert", "roberta-smoke-nl1"])
def test_an_export_loads_after_ten_steps(folders, start, small_corpus, tmp_path, benchmark):
    _assert_export_agrees(folders.get(start, start), small_corpus, tmp_path, benchmark)


@pytest.fixture
def public(request, ordinary_compiler):
    try:
        return structgen.load(request.param)
    except InputError as error:
        if "cannot be fetched" not in str(error):
            raise
        pytest.skip(f"needs the Hugging Face hub: {error}")


@pytest.mark.parametrize("public", ["google-bert/bert-base-uncased"], indirect=True)
def test_bert_gives_the_published_scores(public):
    """Those of Kauf and Ivanova (2023)."""
    text = "The traveler lost the souvenir."
    assert public.log_probs(text, scoring="pll") == pytest.approx([-18.015], abs=1e-3)
    assert public.log_probs(text) == pytest.approx([-32.780], abs=1e-3)


@pytest.mark.parametrize(
    "public", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"], indirect=True
)
def test_a_public_model_agrees_before_and_after_training(
    public, real_data, small_corpus, tmp_path, benchmark
):
    name = public.language_model.name
    texts = benchmark.blimp_sentences(real_data / "babylm_eval/blimp_filtered", 3)
    expected = benchmark.reference(*in_transformers(name), texts, "pll-word")
    assert public.log_probs(texts) == pytest.approx(expected, abs=0.01)
    trained = _assert_export_agrees(name, small_corpus, tmp_path, benchmark)
    assert abs(trained - public.log_probs(TEXTS[:3])).min() > 0.01
