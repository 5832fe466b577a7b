"""`word_bits`, parts, windows and flags, against transformers."""

import csv
import dataclasses
import math

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import structgen
from structgen.errors import InputError
from structgen.eval.words.word_surprisal import tokenize
from structgen.eval.writing.writer import Writer
from structgen.inference.network_models import ready_to_run
from structgen.inference.windows import windows
from structgen.interop.loading import load_model
from structgen.tokens.tokenizer_json import TokenizerVocabulary
from structgen.tokens.words import WordVocabulary

CONTEXT, SIZE = 24, 64
CORPUS = ["The otter swims, and the otters swim here.", "A kettle is hot."] * 3
TEXT = "The kettles swim, here and there."
SPECIAL = ["<s>", "</s>", "<unk>"]
# A tokenizer's model and splitter, and whether a piece opens a word.
KINDS = {
    "gpt2": (models.BPE, pre_tokenizers.ByteLevel(add_prefix_space=False), lambda p: p[0] == "Ġ"),
    "prefixed": (models.BPE, pre_tokenizers.ByteLevel(), lambda piece: piece[0] == "Ġ"),
    "metaspace": (
        lambda: models.BPE(unk_token="<unk>"),
        pre_tokenizers.Metaspace(),
        lambda piece: piece[0] == "▁",
    ),
    "wordpiece": (
        lambda: models.WordPiece(unk_token="<unk>"),
        pre_tokenizers.BertPreTokenizer(),
        lambda piece: not piece.startswith("##"),
    ),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder for each kind of tokenizer. They share one network, which is compiled once."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=SIZE, n_positions=CONTEXT, n_layer=1, n_embd=16, n_head=2, initializer_range=0.5
    )
    network, folders = transformers.GPT2LMHeadModel(config), {}
    for kind, (model, splitter, _) in KINDS.items():
        core = Tokenizer(model())
        core.pre_tokenizer = splitter
        trainer = trainers.WordPieceTrainer if kind == "wordpiece" else trainers.BpeTrainer
        core.train_from_iterator(CORPUS, trainer(vocab_size=40, special_tokens=SPECIAL))
        folders[kind] = tmp_path_factory.mktemp(kind)
        network.save_pretrained(folders[kind])
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=core, bos_token="<s>", eos_token="</s>"
        ).save_pretrained(folders[kind])
    return folders


def reference(saved, kind, parts, window=CONTEXT):
    """`bits` and `word_bits`, with one pass of transformers for each token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved[kind])
    network = transformers.AutoModelForCausalLM.from_pretrained(saved[kind]).eval()
    ids = [tokenizer.bos_token_id, *tokenizer.encode("".join(parts))]
    openers = [token for piece, token in tokenizer.get_vocab().items() if KINDS[kind][2](piece)]

    def after(count):
        start = max(0, math.ceil((count - window) / (window // 2))) * (window // 2)
        return network(torch.tensor([ids[start:count]])).logits[0, -1].softmax(-1).tolist()

    def boundary(count):
        chances = after(count)
        if count == len(ids) or ids[count] in openers:
            return sum(chances[token] for token in {*openers, tokenizer.eos_token_id})
        return 1 - sum(chances[token] for token in openers) if count == 1 else 1

    bits, word_bits, start = [], [], 1
    for count in range(1, len(parts) + 1):
        end = 1 + len(tokenizer.encode("".join(parts[:count])))
        bits.append(-sum(math.log2(after(at)[ids[at]]) for at in range(start, end)))
        word_bits.append(bits[-1] - math.log2(boundary(end) / boundary(start)))
        start = end
    return {"bits": pytest.approx(bits, abs=1e-3), "word_bits": pytest.approx(word_bits, abs=1e-3)}


def scores(sentence):
    return {measure: sentence[measure] for measure in ("bits", "word_bits")}


def spaced(text):
    first, *others = text.split()
    return [first, *(f" {word}" for word in others)]


@pytest.mark.parametrize("kind", KINDS)
def test_word_bits_agree_with_transformers(saved, kind):
    (sentence,) = structgen.surprisal(saved[kind], TEXT)["sentences"]
    assert scores(sentence) == reference(saved, kind, spaced(TEXT))
    assert sentence["word_bits"] != pytest.approx(sentence["bits"], abs=0.05)


def test_parts_add_up_to_their_word_and_the_model_reads_the_same(saved, cli):
    whole, apart, marked = (
        cli("surprisal", saved["gpt2"], *arguments, "--json").json["sentences"][0]
        for arguments in (
            ["swims, here."],
            ["swims, here.", "--split-punctuation"],
            ["swims|, |here|.", "--boundary", "|"],
        )
    )
    assert apart == marked
    assert (apart["text"], apart["words"]) == ("swims, here.", ["swims", ",", "here", "."])
    assert scores(apart) == reference(saved, "gpt2", ["swims", ",", " here", "."])
    assert np.reshape(apart["word_bits"], (2, 2)).sum(1) == pytest.approx(whole["word_bits"])


def test_a_space_comes_first_on_request_and_never_twice(saved):
    def first(kind, **options):
        return scores(structgen.surprisal(saved[kind], "the otter", **options)["sentences"][0])

    assert first("gpt2", space_first=True) == reference(saved, "gpt2", [" the", " otter"])
    assert first("metaspace", space_first=True) == first("metaspace")


@pytest.mark.parametrize("window", [None, 7])
def test_a_long_text_is_read_in_windows(saved, window):
    story = " ".join([TEXT, *CORPUS[:3]])
    long, short = structgen.surprisal(saved["gpt2"], [story, TEXT], window=window)["sentences"]
    assert scores(long) == reference(saved, "gpt2", spaced(story), window or CONTEXT)
    assert long["word_bits"][:6] == short["word_bits"]


@given(st.integers(1, 60), st.integers(2, 12), st.sampled_from([(), (-1,)]))
def test_each_position_is_scored_once_after_half_a_window(length, size, prefix):
    scored = []
    for number, (inputs, targets, overlap) in enumerate(
        windows(tuple(range(length)), size, prefix)
    ):
        assert overlap < len(inputs) == len(targets) <= size
        assert number == 0 or (2 * overlap >= size and inputs[: len(prefix)] == prefix)
        assert targets[overlap:] == tuple((at + 1) % length for at in inputs[overlap:])
        scored += inputs[overlap:]
    assert scored == list(range(length))


def test_a_window_too_large_for_memory_is_refused_and_a_shorter_one_works(saved, monkeypatch):
    model = load_model(saved["gpt2"])
    architecture = dataclasses.replace(model.architecture, context_length=2**20)
    params = {**model.params, "position_embedding": np.zeros((2**20, 16), np.float32)}
    wide = dataclasses.replace(model, architecture=architecture, params=params)
    monkeypatch.setattr("structgen.stages.loaded_model.load_model", lambda *_, **__: wide)
    monkeypatch.setattr("os.sysconf", lambda name: 10**8 if name == "SC_PHYS_PAGES" else 1)
    with pytest.raises(InputError, match="--window 1024"):
        structgen.surprisal("wide", "swims " * 3000)
    (sentence,) = structgen.surprisal("wide", "swims " * 3000, window=1024)["sentences"]
    assert None not in sentence["bits"]


def test_whole_words_need_no_correction(saved, monkeypatch):
    model = dataclasses.replace(load_model(saved["gpt2"]), vocabulary=WordVocabulary(["yak", "."]))
    monkeypatch.setattr("structgen.stages.loaded_model.load_model", lambda *_, **__: model)
    (sentence,) = structgen.surprisal("words", "yak yak.")["sentences"]
    assert sentence["word_bits"] == sentence["bits"]


def test_sentencepiece_marks_the_first_word_too(t5):
    vocabulary = load_model(t5).vocabulary
    (text,) = tokenize(vocabulary, [["Otter", " swims", "."]], ["here"])
    opens = [token in vocabulary.word_openers for token in text.ids[1:]]
    assert np.flatnonzero(opens).tolist() == text.edges[:2].tolist()


@pytest.mark.parametrize(
    ("kind", "word", "flag"),
    [
        ("prefixed", "ötter", "lost_characters"),
        ("metaspace", "水", "unknown_token"),
        ("gpt2", "\u200b", "no_token"),
    ],
)
def test_a_word_that_the_model_cannot_read_has_no_number(saved, cli, tmp_path, kind, word, flag):
    out = tmp_path / "a.csv"
    shown = cli("surprisal", saved[kind], "The otter", f"The {word} swims {word}", "--out", out)
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert [row["flag"] for row in rows] == ["", "", "", flag, "", flag]
    assert all(bool(r["bits"]) == bool(r["word_bits"]) != bool(r["flag"]) for r in rows)
    assert f"sentence 2: {word!r} has no surprisal" in shown.err
    assert flag in shown.out


def test_both_parts_of_one_token_are_flagged():
    names = ["<|endoftext|>", " ", "a", "b", "c", "ab", "c "]
    core = Tokenizer(models.BPE({n: i for i, n in enumerate(names)}, [("a", "b"), ("c", " ")]))
    vocabulary = TokenizerVocabulary(core.to_str().encode(), {})
    (text,) = tokenize(vocabulary, [["c", " ca", "bc", "a"]], ["here"])
    assert text.flags == [None, "shared_token", "shared_token", None]


def test_texts_are_written_as_in_training_and_keep_their_spelling(saved, monkeypatch):
    lower = {"capitals": False, "spaced_stops": True}
    expected = structgen.surprisal(saved["gpt2"], "the otter swims .")["sentences"][0]["bits"]
    monkeypatch.setattr("structgen.stages.loaded_model.style_of", lambda _: lower)
    meant, written = (
        structgen.surprisal(saved["gpt2"], "The otter swims.", as_written=choice)["sentences"][0]
        for choice in (False, True)
    )
    assert (meant["text"], written["text"]) == ("the otter swims .", "The otter swims.")
    assert meant["words"] == ["The", "otter", "swims."]
    assert meant["bits"] == pytest.approx([*expected[:2], sum(expected[2:])])


def test_cleaning_leaves_each_character_in_its_own_part(saved):
    parts = ["狗", "か\u3099", "叫", "。"]
    written = Writer(ready_to_run(load_model(saved["gpt2"]))).write(parts, "here")
    assert written == ["狗", "が", "叫", "。"]


def test_a_table_comes_out_with_its_own_columns_and_order(saved, cli, tmp_path):
    lines = ["word\tzone\titem\tRT", "swims.\t2\t1\t-0.50", "A\t1\t2\t007", "The\t1\t1\t=a, b"]
    table, out = tmp_path / "stories.tok", tmp_path / "out.csv"
    table.write_text("\n".join(lines))
    assert "Words: 3." in cli("surprisal", saved["gpt2"], "--file", table, "--out", out).out
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["word", "zone", "item", "RT", "row", "bits", "word_bits", "flag"]
    assert [row[3:5] for row in rows] == [["-0.50", "1"], ["007", "2"], ["'=a, b", "3"]]
    expected = reference(saved, "gpt2", ["The", " swims."])["word_bits"]
    assert [float(rows[at][6]) for at in (2, 0)] == expected
    parts = structgen.surprisal(saved["gpt2"], file=table, split_punctuation=True)["rows"]
    assert [(row["row"], row["part"]) for row in parts][:3] == [(1, "swims"), (1, "."), (2, "A")]
