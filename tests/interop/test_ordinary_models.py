"""GPT-2s as people publish them: with any activation, and any tokenizer's files."""

import io
import json
import math
import subprocess
import sys

import numpy as np
import pytest
import sentencepiece
import tokenizers
import torch
import transformers

import structgen
from structgen.errors import InputError
from structgen.interop.loading import load_any_vocabulary

LINES = [
    f"{who} {does} by the weir." for who in ("A pike", "Two eels") for does in ("hid", "hides")
]
TEXT = "Two eels hid by the weir."
END = "<|endoftext|>"


def _save_gpt2(folder, rows, **settings):
    torch.manual_seed(0)
    size = {"n_layer": 1, "n_embd": 8, "n_head": 2, "initializer_range": 0.5}
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=rows, **size, **settings)
    )
    model.save_pretrained(folder)
    return model.eval().requires_grad_(False)


def _configure(folder, **settings):
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def _assert_scored_as(folder, model, ids):
    logits = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    expected = -logits[range(len(ids) - 1), ids[1:]].sum().item() / math.log(2)
    results = structgen.surprisal(folder, TEXT)
    assert results["engine"] == "structgen"
    assert sum(results["sentences"][0]["bits"]) == pytest.approx(expected, abs=1e-3)


def _sentencepiece(folder, file, tokenizer_class, **settings):
    stored = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES),
        model_writer=stored,
        vocab_size=40,
        hard_vocab_limit=False,
        minloglevel=2,
        **settings,
    )
    (folder / file).write_bytes(stored.getvalue())
    _configure(folder, tokenizer_class=tokenizer_class)


def _word_pieces(folder):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", "."]
    pieces += ["two", "eel", "hid", "by", "the", "weir"]
    (folder / "vocab.txt").write_text("\n".join(pieces))
    _configure(folder, tokenizer_class="BertTokenizer")


def _byte_pairs(*special):
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(LINES, 275, special_tokens=list(special), show_progress=False)
    return trained


ALBERTS = {"control_symbols": ["[CLS]", "[SEP]", "<pad>", "[MASK]"]}
FILES = {
    "albert": lambda f: _sentencepiece(f, "spiece.model", "AlbertTokenizer", **ALBERTS),
    "xlm-r": lambda f: _sentencepiece(f, "sentencepiece.bpe.model", "XLMRobertaTokenizer"),
    "llama": lambda f: _sentencepiece(f, "tokenizer.model", "LlamaTokenizer", model_type="bpe"),
    "vocab.txt": _word_pieces,
    "merges.txt": lambda f: _byte_pairs(END).save_model(str(f)),
    # These two exist only as Python code.
    "bytes": lambda f: _configure(f, tokenizer_class="ByT5Tokenizer"),
    "gpt-sw3": lambda f: _sentencepiece(
        f, "spiece.model", "GPTSw3Tokenizer", user_defined_symbols=[END, "<pad>"]
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_any_tokenizers_files_give_transformers_scores(kind, tmp_path):
    FILES[kind](tmp_path)
    model = _save_gpt2(tmp_path, 400, activation_function="gelu")
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    starts = (theirs.bos_token_id, theirs.cls_token_id, theirs.eos_token_id)
    start = next(token for token in starts if token is not None)
    _assert_scored_as(tmp_path, model, [start, *theirs.encode(TEXT, add_special_tokens=False)])


def test_a_tokenizer_without_offsets_still_gives_each_word_its_tokens(tmp_path):
    FILES["bytes"](tmp_path)
    vocabulary = load_any_vocabulary(tmp_path)
    assert vocabulary.token_starts("né, ab") == [0, 0, 0, 2, 4, 4, 4]
    assert list(map(len, vocabulary.encode_words(["né, ab"])[0])) == [3, 1, 3]
    with pytest.raises(InputError, match="exists only as Python code"):
        vocabulary.save(tmp_path / "stored")


@pytest.mark.parametrize("activation", ["relu", "silu", "gelu_pytorch_tanh"])
def test_an_activation_is_computed_here_and_exported(activation, tmp_path):
    (tokenizer := _byte_pairs(END)).save(str(tmp_path / "tokenizer.json"))
    model = _save_gpt2(tmp_path, 275, activation_function=activation)
    _assert_scored_as(tmp_path, model, ids := [0, *tokenizer.encode(TEXT).ids])
    structgen.export(tmp_path, out=tmp_path / "export")
    again = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "export").requires_grad_(
        False
    )
    np.testing.assert_allclose(*(m(torch.tensor([ids])).logits for m in (model, again)), atol=1e-4)


@pytest.mark.parametrize(("spare_rows", "is_saved_again"), [(0, False), (0, True), (45, False)])
def test_an_end_token_that_was_never_trained_is_never_used(spare_rows, is_saved_again, tmp_path):
    (tokenizer := _byte_pairs("[END]", "[START]")).save_model(str(tmp_path))
    model = _save_gpt2(tmp_path, tokenizer.get_vocab_size() + spare_rows)
    if is_saved_again:  # transformers appends its own end token.
        transformers.AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"end token, <\|endoftext\|>. Set eos_token .* bos_token"):
        structgen.load(tmp_path)
    _configure(tmp_path, bos_token="[START]", eos_token="[END]")
    _assert_scored_as(tmp_path, model, [1, *tokenizer.encode(TEXT).ids])


def test_what_transformers_has_made_once_needs_it_no_more(tmp_path, monkeypatch):
    _byte_pairs(END, "<once>").save_model(str(tmp_path))
    made = load_any_vocabulary(tmp_path)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert load_any_vocabulary(tmp_path).fingerprint == made.fingerprint


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2"])
def test_the_usual_tokenizers_need_no_transformers(kind, tmp_path, monkeypatch, caplog):
    if kind == "bert":
        _word_pieces(tmp_path)
    else:
        _byte_pairs("<s>", "<pad>", "</s>", "<unk>", "<mask>", END).save_model(str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    # As on the hub, nothing names the class or the special tokens.
    _configure(tmp_path)
    theirs.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setitem(sys.modules, "transformers", None)
    ours = load_any_vocabulary(tmp_path)
    assert [*ours.prefix, *ours.encode([TEXT])[0], *ours.suffix] == theirs.encode(TEXT)
    assert ours.mask_id == theirs.mask_token_id
    assert not caplog.text


def test_settings_alone_are_no_tokenizer(tmp_path):
    _save_gpt2(tmp_path, 300)
    _configure(tmp_path, tokenizer_class="GPT2Tokenizer")
    with pytest.raises(InputError, match="brings no vocabulary"):
        structgen.load(tmp_path)


def test_a_tokenizer_is_made_quietly_without_pytorch(tmp_path):
    (tokenizer := _byte_pairs(END, "<quiet>")).save_model(str(tmp_path))
    program = (
        "import sys; sys.modules['torch'] = None\n"
        "from structgen.interop import hf_vocabulary, names\n"
        "made = hf_vocabulary.read_vocabulary(names.open_repository(sys.argv[1], 'vocabulary'))\n"
        "print(*made.encode(sys.argv[2:]))"
    )
    ended = subprocess.run(
        [sys.executable, "-c", program, tmp_path, TEXT], capture_output=True, text=True, check=True
    )
    assert (json.loads(ended.stdout), ended.stderr) == (tokenizer.encode(TEXT).ids, "")


def _letters(folder, kind, letters):
    """Tokenizers that version 0.1 stored otherwise than transformers does."""
    pieces = [END, "<unk>", "<s>", "</s>", "Ġ", "▁", *letters]
    ids, is_llama = {piece: token for token, piece in enumerate(pieces)}, kind == "llama"
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, [], byte_fallback=is_llama))
    tokenizer.add_special_tokens(pieces[:4])
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    if not is_llama:
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    if kind == "merges":
        tokenizer.model.save(str(folder))
    else:
        tokenizer.save(str(folder / "tokenizer.json"))
    _configure(folder, tokenizer_class="LlamaTokenizer" if is_llama else "GPT2Tokenizer")


# What version 0.1 recorded for each.
FINGERPRINTS = {
    "merges": "242fee4b3d48475c398c614d42c414eb97809d45b7d2ce5943c95304fb42f9d2",
    "llama": "d81b944438732ccdb0bec4ba777d9cd41385088a8f53bb23ceeb2aa3a8b8ba16",
    "lower-cased": "8c3b69df905792b1088ea6b0fdfc6688778680c7477562b9c08baccc821917d7",
}


@pytest.mark.parametrize("kind", FINGERPRINTS)
def test_an_earlier_evaluation_resumes_only_with_its_own_tokenizer(kind, tmp_path):
    _save_gpt2(model := tmp_path / "model", 12)
    _letters(model, kind, "abcA")
    (data := tmp_path / "pairs.tsv").write_text("good\tbad\nA b\tA c\n")

    def score():
        structgen.evaluate(model, suite="pairs", data=data, out=tmp_path / "out", as_written=True)
        return (tmp_path / "out/items/pairs.jsonl").read_text()

    today, record = score(), json.loads((path := tmp_path / "out/run.json").read_text())
    assert record["model"]["vocabulary"] != FINGERPRINTS[kind]
    record["model"]["vocabulary"], record["conventions"]["readers"] = FINGERPRINTS[kind], "effdfa5"
    path.write_text(json.dumps(record))
    for done in ("results.json", "subtasks/pairs.json"):
        (tmp_path / "out" / done).unlink()
    # AutoTokenizer ignores the lower-casing in a file, which 0.1 ran in GPT-2's layout.
    assert (score() == today) == (kind != "lower-cased")
    _letters(model, kind, "acbA")
    with pytest.raises(InputError, match="holds a different run"):
        score()
