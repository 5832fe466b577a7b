"""Exported folders: in transformers, and back here."""

import dataclasses
import itertools
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from structgen import files
from structgen.errors import InputError
from structgen.interop.habits_read import habits_read
from structgen.interop.huggingface import write_huggingface
from structgen.interop.loading import load_model
from structgen.interop.t5x import write_t5x
from structgen.records import early_stops
from structgen.settings.bindings import read_settings
from structgen.settings.schema import Decoding
from structgen.stages.finetuning import finetune
from structgen.stages.models import export
from structgen.stages.prediction import predict
from structgen.stages.pretraining import pretrain
from structgen.tokens import batches
from structgen.tokens.vocabulary import IdVocabulary
from structgen.tokens.words import WordVocabulary


def _reload(folder, family):
    loader = {"t5": transformers.AutoModelForSeq2SeqLM, "gpt2": transformers.AutoModelForCausalLM}
    reference, report = loader[family].from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return reference.requires_grad_(False)


def _identity(model):
    return model.architecture, model.fingerprint(), model.vocabulary.fingerprint


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("t5-1.0", "unigram"),
        ("t5-1.1", "unigram"),
        ("t5-1.0", "ids with sentinels"),
        ("gpt2", "unigram"),
        ("gpt2-scaled", "byte-pair"),
        ("gpt2-scaled", "ids"),
    ],
)
def test_round_trip(name, kind, references, unigram, byte_pairs, their_logits, tmp_path):
    vocabulary = {
        "unigram": unigram,
        "byte-pair": byte_pairs,
        "ids": IdVocabulary(300),
        "ids with sentinels": IdVocabulary(197, 100),
    }[kind]
    original, folder = references[name]
    model = dataclasses.replace(load_model(folder), vocabulary=vocabulary)
    write_huggingface(model, tmp_path / "out")
    assert _identity(load_model(tmp_path / "out")) == _identity(model)

    reloaded, ids = _reload(tmp_path / "out", model.architecture.family), np.arange(2, 82)[None]
    batch = {"inputs": ids, "input_mask": ids > 0, "targets": ids}
    with torch.no_grad():
        assert their_logits(reloaded, batch).equal(their_logits(original, batch))

    prompt, options = torch.tensor(ids), {"max_new_tokens": 3, "eos_token_id": 1}
    assert reloaded.generate(prompt, **options).equal(original.generate(prompt, **options))

    reloaded.save_pretrained(tmp_path / "resaved")
    assert load_model(tmp_path / "resaved").fingerprint() == model.fingerprint()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run that started from another, so that its record holds paths at two depths."""
    folder = tmp_path_factory.mktemp("private")
    lines = (f"Heron {number} has seen {number * 7} boats." for number in range(400))
    (folder / "diary.txt").write_text("\n".join(lines))
    options = {"corpus": folder / "diary.txt", "batch_size": 2, "gin": ["Training.dropout = 0.0"]}
    pretrain("t5-smoke-nl1", out=folder / "first", steps=1, **options)
    pretrain(folder / "first", out=folder / "second", steps=2, **options)
    return folder / "second"


def test_the_card_tells_the_history_and_no_path(run, tmp_path):
    export(run, out=tmp_path / "out")
    card = huggingface_hub.ModelCard.load(tmp_path / "out/README.md")
    assert card.data.library_name == "transformers"
    assert card.text.index("random weights") < card.text.index("1 of 1") < card.text.index("2 of 2")
    for path in (tmp_path / "out").iterdir():
        assert b"private" not in path.read_bytes()
        assert b"diary" not in path.read_bytes()
    assert transformers.AutoConfig.from_pretrained(tmp_path / "out").dropout_rate == 0


@pytest.fixture(scope="module")
def paused(run):
    """A fine-tuning that stopped early, of a pre-training that did."""
    (splits := run.parent / "splits").mkdir()
    for split, noun in (("train", "heron"), ("test", "boats"), ("gen", "seen")):
        (splits / f"{split}.tsv").write_text(
            f"the {noun} has seen . quest\thas the {noun} seen ?\n"
        )
    options = {"batch_size": 2, "stop_after": 1}
    pretrain(run, out=run.parent / "third", corpus=run.parent / "diary.txt", steps=3, **options)
    options |= {"task": "question", "data": splits, "gin": ["Decoding.max_length = 40"]}
    finetune(run.parent / "third", out=run.parent / "tuned", steps=2, **options)
    return dataclasses.replace(
        load_model(run.parent / "tuned"), kept_sentences=np.array([3, 2**63], np.uint64)
    )


@pytest.mark.parametrize("first", [write_huggingface, write_t5x])
@pytest.mark.parametrize("second", [write_huggingface, write_t5x])
def test_all_that_is_known_of_a_model_survives_exports(paused, first, second, tmp_path):
    first(paused, tmp_path / "first")
    second(load_model(tmp_path / "first"), tmp_path / "second")
    back = load_model(tmp_path / "second")
    assert early_stops(back.origin) == [("pretrain", 1, 3), ("finetune", 1, 2)]
    assert (back.tags, back.trained_sentences.tolist()) == (["quest"], [3, 2**63])
    assert back.as_trained(read_settings("finetune")[Decoding]).max_length == 40
    assert habits_read(back) == habits_read(paused) != {}


def test_a_run_inherits_the_marks_of_an_export(paused, run, tmp_path):
    write_t5x(paused, tmp_path / "start")
    pretrain(
        tmp_path / "start",
        out=tmp_path / "run",
        corpus=run.parent / "diary.txt",
        steps=1,
        batch_size=2,
    )
    model = load_model(tmp_path / "run")
    assert early_stops(model.origin) == [("pretrain", 1, 3), ("finetune", 1, 2)]
    assert (model.tags) is None
    assert model.is_fine_tuned is True
    assert load_model(run).trained_sentences.size == 0


def test_a_changed_weight_in_an_export_is_refused(run, tmp_path):
    export(run, out=tmp_path)
    content = bytearray((path := tmp_path / "model.safetensors").read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="changed since structgen exported them"):
        load_model(tmp_path)
    _reload(tmp_path, "t5").save_pretrained(tmp_path / "resaved")
    assert load_model(tmp_path / "resaved").fingerprint() != load_model(run).fingerprint()


@pytest.mark.parametrize("kind", ["unigram", "byte-pair", "words"])
@pytest.mark.parametrize("name", ["t5-1.1", "gpt2", "llama", "neox"])
def test_the_plain_recipe_gives_our_outputs(name, kind, references, unigram, byte_pairs, tmp_path):
    words = WordVocabulary(["quest", "the", "heron", ".", *map("w{}".format, range(293))])
    vocabulary = {"unigram": unigram, "byte-pair": byte_pairs, "words": words}[kind]
    origin = {
        "kind": "huggingface",
        "tags": ["quest"],
        "settings": {"Decoding": {"max_length": 22, "batch_size": 8}},
    }
    model = dataclasses.replace(
        load_model(references[name][1]), vocabulary=vocabulary, origin=origin
    )
    write_huggingface(model, tmp_path)
    prompts = ["quest: the heron .", "quest: the heron . the heron the heron ."]

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    reference = _reload(tmp_path, "gpt2" if model.architecture.is_causal else "t5")
    outputs = reference.generate(**inputs)
    if model.architecture.is_causal:
        outputs = outputs[:, inputs.input_ids.shape[1] :]
    expected = predict(tmp_path, prompts, max_length=22)
    assert all(expected)
    assert tokenizer.batch_decode(outputs, skip_special_tokens=True) == expected


@pytest.mark.parametrize("name", ["t5-1.1", "gpt2"])
def test_whole_words_without_a_tag_end_with_the_end_token(name, references, tmp_path):
    model, words = load_model(references[name][1]), WordVocabulary(["jump", "twice"])
    origin = {"kind": "huggingface", "tags": [""]}
    write_huggingface(dataclasses.replace(model, vocabulary=words, origin=origin), tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.decode(tokenizer("jump twice").input_ids) == "<s> jump twice </s>"
    assert load_model(tmp_path).tags == [""]


def test_reading_an_architecture_starts_no_device(run, references, tmp_path):
    export(run, out=tmp_path / "t5x", format="t5x")
    script = (
        "import sys; from jax._src import xla_bridge; from structgen.interop import loading\n"
        "for name in sys.argv[1:]: print(loading.stored_architecture(name).count_parameters())\n"
        "for name in sys.argv[1:4]: loading.load_any_vocabulary(name)\n"
        "assert not xla_bridge.backends_are_initialized()"
    )
    names = [run, run / "checkpoints/2", tmp_path / "t5x", references["llama"][1]]
    printed = subprocess.check_output([sys.executable, "-c", script, *names], text=True)
    assert printed.split() == [str(load_model(n).architecture.count_parameters()) for n in names]


@pytest.mark.parametrize("form", ["huggingface", "t5x"])
def test_repeating_succeeds_and_another_model_is_refused(form, run, tmp_path, cli):
    options = ("--out", tmp_path / "out", "--format", form, "--json")
    first = cli("export", run, *options).json
    assert cli("export", run, *options).json == first
    refused = cli("export", run.parent / "first", *options)
    assert refused.code == 2
    assert "Choose a new" in refused.err
    assert _identity(load_model(tmp_path / "out")) == _identity(load_model(run))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t5-smoke"], "add --vocab"),
        (["t5-smoke", "--format", "hugingface"], "Did you mean 'huggingface'"),
    ],
)
def test_a_refusal_leaves_nothing(arguments, message, tmp_path, cli):
    outcome = cli("export", *arguments, "--out", tmp_path / "out")
    assert outcome.code == 2
    assert message in outcome.err
    assert not list(tmp_path.iterdir())


def test_neither_direction_needs_pytorch(run, tmp_path):
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None, tensorflow=None)\n"
        "from structgen.stages.models import export\n"
        "export(sys.argv[1], out='first'); export('first', out='second')"
    )
    subprocess.run([sys.executable, "-c", script, run], cwd=tmp_path, check=True)
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("first", "second")]
    assert weights[0] == weights[1]


def test_a_model_trained_on_childes(real_data, tmp_path, our_logits, their_logits, record_property):
    corpus = real_data / "childes/extra_eng_na.txt.gz"
    pretrain("t5-smoke", corpus=corpus, out=tmp_path / "run", steps=5, batch_size=4)
    export(tmp_path / "run", out=tmp_path / "out")
    model = load_model(tmp_path / "run")
    assert _identity(load_model(tmp_path / "out")) == _identity(model)

    lines = [line for _, line in itertools.islice(files.read_lines(corpus), 1000)]
    lines[::3] = [line.title() for line in lines[::3]]
    lines[::4] = [line.replace(" ", " <extra_id_0> ", 1) + "<extra_id_1>" for line in lines[::4]]
    ids = [[*model.vocabulary.encode_prompt(line), 1] for line in lines]
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "out")(lines).input_ids == ids

    inputs, mask = batches.pad(ids, max(map(len, ids)))
    batch = {"inputs": inputs, "input_mask": mask, "targets": inputs[:, :6].copy()}
    expected = their_logits(_reload(tmp_path / "out", "t5"), batch).numpy()
    difference = np.abs(our_logits(model, batch) - expected).max()
    record_property("largest_difference", float(difference))
    assert difference < 1e-4
