"""Our vocabularies against the tokenizers that transformers makes of them, and back."""

import hashlib
import json
import string
import unicodedata

import numpy as np
import pytest
import tokenizers
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

from structgen import files
from structgen.errors import InputError
from structgen.families.sizes import named_architecture
from structgen.inference.sentence_rules import LeftToRight, WordByWord
from structgen.interop.hf_tokenizer_files import special_ids, tokenizer_files
from structgen.interop.loading import load_any_vocabulary
from structgen.interop.starting_point import NamedModel
from structgen.specs import StartSpec
from structgen.stages.models import export
from structgen.tokens.span_corruption import SpanLengths, corrupt
from structgen.tokens.tokenizer_json import TokenizerVocabulary
from structgen.tokens.unigram import train_unigram
from structgen.tokens.vocabularies import load_vocabulary
from structgen.training.run_folder import RunFolder

SPECIAL = ["</s>", "<pad>", "<unk>", "<extra_id_0>", "<extra_id_99>", "<|endoftext|>"]
WORDS = [
    "The",
    " HERON",
    "hasn't",
    " CAFÉ",
    "“home”",
    "…",
    "ﬁ",
    "ß",
    "\uff11",
    "猫",
    "🙂",
    "\xa0",
    "  ",
]
SCRIPTS = ["café", "việt", "q\u0303a", "한국", "がな", "क़िला", "йод", "a\u200db", "❤\ufe0f", "👍🏽"]
SCRIPTS.append("\u0628\u0651\u064e")  # The marks as they are typed, which NFC would swap.
texts = st.lists(st.sampled_from([*SPECIAL, *WORDS]) | st.text(string.printable[:-2], max_size=4))
texts = texts.map("".join)


@pytest.fixture(scope="module")
def exports(tmp_path_factory, unigram, byte_pairs):
    """name -> (our vocabulary, transformers' tokenizer, the ids that it appends, folder)."""
    made = {}
    for name, model, vocabulary, appended in (
        ("t5", "t5-smoke", unigram, [1]),
        ("gpt2-unigram", "gpt2-smoke", unigram, []),
        ("gpt2", "gpt2-smoke", byte_pairs, []),
    ):
        vocabulary.save((folder := tmp_path_factory.mktemp("export")) / "vocabulary")
        export(model, vocab=folder / "vocabulary", out=folder / "out")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "out")
        made[name] = vocabulary, tokenizer, appended, folder / "out"
    return made


@pytest.mark.parametrize("name", ["t5", "gpt2-unigram", "gpt2"])
@given(text=texts)
def test_ids_agree(name, exports, text):
    ours, theirs, appended, _ = exports[name]
    assert theirs(text).input_ids == ours.encode_prompt(text) + appended
    assert theirs(text, split_special_tokens=True).input_ids == ours.encode([text])[0] + appended


@pytest.fixture(scope="module")
def many_scripts(tmp_path_factory):
    ours = train_unigram([*SCRIPTS, " ".join(SCRIPTS).upper()], 300)
    folder = _write(tmp_path_factory.mktemp("scripts"), tokenizer_files(ours, None))
    (folder / "config.json").write_text('{"model_type": "t5"}')
    return ours, transformers.AutoTokenizer.from_pretrained(folder)


@given(
    words=st.lists(st.sampled_from([*SCRIPTS, " ", "\x85", "\r\n"]), max_size=4),
    case=st.sampled_from([str, str.upper]),
    form=st.sampled_from([None, "NFC", "NFD"]),
)
def test_marks_and_joiners_agree(many_scripts, words, case, form):
    ours, theirs = many_scripts
    text = case(unicodedata.normalize(form, "".join(words)) if form else "".join(words))
    assert theirs(text).input_ids == [*ours.encode_prompt(text), ours.eos_id]


@given(text=st.text())
def test_byte_pairs_agree_on_any_text(exports, text):
    ours, theirs, *_ = exports["gpt2"]
    assert theirs(text).input_ids == ours.encode_prompt(text)


@pytest.mark.parametrize("name", ["t5", "gpt2-unigram"])
def test_case_sentinels_and_decoding(name, exports):
    ours, theirs, *_ = exports[name]
    assert len(theirs) == ours.size
    assert theirs.convert_tokens_to_ids(["<extra_id_0>", "<extra_id_99>"]) == [
        ours.size - 1,
        ours.size - 100,
    ]
    ids = theirs("The Heron HASN'T seen <extra_id_0> boats ?").input_ids
    assert theirs.decode(ids, skip_special_tokens=True) == "the heron hasn't seen boats ?"


@pytest.fixture(scope="module")
def resaved(exports, tmp_path_factory):
    """As transformers 5 saves a tokenizer: with no spiece.model."""
    exports["t5"][1].save_pretrained(folder := tmp_path_factory.mktemp("resaved"))
    (folder / "spiece.model").unlink(missing_ok=True)
    return load_any_vocabulary(folder)


@given(text=texts | st.text())
def test_tokenizer_json_alone_gives_the_same_ids(resaved, unigram, text):
    assert (resaved.kind, resaved.size) == ("unigram", unigram.size)
    assert resaved.encode_prompt(text) == unigram.encode_prompt(text)


def test_vocab_json_and_merges_alone_give_the_same_ids(byte_pairs, tmp_path):
    tokenizers.Tokenizer.from_buffer(byte_pairs.stored).model.save(str(tmp_path))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"[PAD]": byte_pairs.size}))
    text = "The heron's  café<|endoftext|>"
    expected = [*byte_pairs.encode_prompt(text), byte_pairs.size]
    assert load_any_vocabulary(tmp_path).encode_prompt(text + "[PAD]") == expected


def test_spiece_model_alone_has_t5s_sentinels(unigram, tmp_path):
    (tmp_path / "spiece.model").write_bytes(unigram.stored)
    assert load_any_vocabulary(tmp_path).fingerprint == unigram.fingerprint


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("added_tokens.json", '{"<extra_id_0>": 150}', "id 150 is '<extra_id_0>', and should be"),
        ("added_tokens.json", '{"<mask>": 9000}', "id 9000 is '<mask>', and is past the last"),
        ("tokenizer_config.json", '{"do_lower_case": true}', "do_lower_case = true"),
        ("tokenizer_config.json", '{"extra_ids": -1}', "extra_ids = -1"),
        ("tokenizer.json", '{"model": {"vocab": [["a", 0]]}}', "no start or end token"),
        ("tokenizer.json", '{"model": 3}', "damaged"),
        ("spiece.model", "not a model", "damaged"),
        ("spiece.model", "", "cannot use its tokenizer"),
    ],
)
def test_a_tokenizer_with_another_layout_is_refused(file_name, content, message, unigram, tmp_path):
    (tmp_path / "spiece.model").write_bytes(unigram.stored)
    (tmp_path / file_name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_any_vocabulary(tmp_path)


def test_sentinels_among_the_pieces_are_refused(unigram, tmp_path):
    model = ModelProto.FromString(unigram.stored)
    model.pieces.add(piece="▁<extra_id_0>")
    (tmp_path / "spiece.model").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="sentinels are among its pieces"):
        load_any_vocabulary(tmp_path)


END = "<|endoftext|>"
SENTENCES = ["the heron hasn't seen 12 boats .", "has the heron seen a boat ?", "The Heron, again"]
SENTINELS = [f"<extra_id_{number}>" for number in range(3)]
LETTERS = ["▁", "▁the", "▁heron", "▁a", *string.ascii_letters, *string.digits, *".,?'<>/_"]
S_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
T5_TOKENS = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}


def _with(tokenizer, added=(), start=None, **steps):
    for stage, step in steps.items():
        setattr(tokenizer, stage, step)
    tokenizer.add_tokens(list(added))
    if start:
        special = [(start, tokenizer.token_to_id(start))]
        tokenizer.post_processor = processors.TemplateProcessing(f"{start} $A", None, special)
    return tokenizer


def _trained(model, trainer, **steps):
    tokenizer = _with(tokenizers.Tokenizer(model), **steps)
    tokenizer.train_from_iterator(SENTENCES, trainer)
    return tokenizer


def _byte_level(*special):
    alphabet = splitters.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=list(special), initial_alphabet=alphabet)
    splitter = splitters.ByteLevel(add_prefix_space=False)
    return _trained(models.BPE(), trainer, pre_tokenizer=splitter, decoder=decoders.ByteLevel())


def _byte_fallback():
    """As Llama 2 was published: a normalizer marks the words, and one more at the start."""
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("▁", "a"), ("▁", "▁")]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    pieces += [*string.ascii_lowercase, *map("".join, merges)]
    ids = {piece: token for token, piece in enumerate(pieces)}
    tokenizer = tokenizers.Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(pieces[:3])
    marks = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
    return _with(tokenizer, start="<s>", normalizer=marks, decoder=decoder)


def _word_pieces():
    trainer = trainers.WordPieceTrainer(
        vocab_size=60, special_tokens=["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    )
    steps = {"pre_tokenizer": splitters.BertPreTokenizer(), "decoder": decoders.WordPiece()}
    return _trained(models.WordPiece(unk_token="[UNK]"), trainer, **steps)


def _words():
    trainer = trainers.WordLevelTrainer(special_tokens=["<unk>", "<s>", "</s>"])
    splitter = splitters.WhitespaceSplit()
    return _trained(models.WordLevel(unk_token="<unk>"), trainer, pre_tokenizer=splitter)


def _pieces(*pieces):
    pieces = ["<pad>", "</s>", "<unk>", *pieces]
    tokenizer = tokenizers.Tokenizer(models.Unigram([(piece, -2.0) for piece in pieces], 2))
    tokenizer.add_special_tokens([piece for piece in pieces if piece[0] + piece[-1] == "<>"])
    return _with(tokenizer, pre_tokenizer=splitters.Metaspace(), decoder=decoders.Metaspace())


def _class(name, **entries):
    return {"tokenizer_config.json": {"tokenizer_class": name, **entries}}


def _generic(**entries):
    return _class("PreTrainedTokenizerFast", **entries)


LOWER = {"normalizer": normalizers.Lowercase()}
DIGITS = splitters.Sequence([splitters.Digits(True), splitters.ByteLevel(add_prefix_space=False)])
# name -> (tokenizer.json, the files beside it, its start token, its end token)
KINDS = {
    "own start": (
        _byte_level(END, "<s>"),
        _generic(bos_token="<s>", eos_token=END),
        "<s>",
        END,
    ),
    "chat": (
        _with(_byte_level(END, "<s>", "</s>"), pre_tokenizer=DIGITS),
        _class("GPT2Tokenizer", **S_TOKENS, pad_token="</s>"),
        "<s>",
        "</s>",
    ),
    "prefix space": (
        _byte_level(END),
        _class("GPT2TokenizerFast", add_prefix_space=True),
        END,
        END,
    ),
    "neox": (
        _with(_byte_level("<s>", "</s>", END, "<|padding|>"), ["  "], start="<s>"),
        _class("GPTNeoXTokenizer", **S_TOKENS, add_bos_token=True),
        "<s>",
        "</s>",
    ),
    "llama 3": (
        _with(_byte_level("<s>", "</s>"), ["<MOT>"], start="<s>"),
        _class("LlamaTokenizerFast") | {"special_tokens_map.json": S_TOKENS},
        "<s>",
        "</s>",
    ),
    "llama 2": (_byte_fallback(), _class("LlamaTokenizer", add_bos_token=False), "<s>", "</s>"),
    "llama 2 legacy": (_byte_fallback(), _class("LlamaTokenizer", legacy=True), "<s>", "</s>"),
    "llama 2 bare": (
        _byte_fallback(),
        _class("LlamaTokenizer", add_prefix_space=False),
        "<s>",
        "</s>",
    ),
    "llama 2 as saved": (_byte_fallback(), _generic(**S_TOKENS), "<s>", "</s>"),
    "bert": (_with(_word_pieces(), ["<MOT>"]), _class("BertTokenizer"), "[CLS]", "[SEP]"),
    "cased": (_word_pieces(), _class("BertTokenizer", do_lower_case=False), "[CLS]", "[SEP]"),
    "words": (
        _words(),
        _generic(**S_TOKENS, pad_token="<pad>", do_lower_case=True)
        | {"added_tokens.json": {"<MOT>": _words().get_vocab_size()}},
        "<s>",
        "</s>",
    ),
    "no end": (_words(), _generic(bos_token="<s>"), "<s>", "<s>"),
    "by id": (
        _words(),
        {"config.json": {"model_type": "llama", "bos_token_id": 1, "eos_token_id": [2, 0]}},
        "<s>",
        "</s>",
    ),
    "sentinels first": (
        _with(_pieces(*SENTINELS, *LETTERS), **LOWER),
        _generic(**T5_TOKENS),
        "</s>",
        "</s>",
    ),
    "t5 added": (
        _with(_pieces(*LETTERS, *SENTINELS[::-1]), ["<MOT>"]),
        _class("T5Tokenizer", extra_ids=3),
        "</s>",
        "</s>",
    ),
    "t5 rebuilt": (
        _with(_pieces(*LETTERS, *SENTINELS[::-1]), **LOWER),
        _class("T5TokenizerFast", extra_ids=3),
        "</s>",
        "</s>",
    ),
    "t5 by default": (
        _with(_pieces(*LETTERS), **LOWER),
        {"config.json": {"model_type": "t5"}},
        "</s>",
        "</s>",
    ),
}
any_texts = st.lists(st.sampled_from(["<s>", "[SEP]", "<MOT>", " ", "  12", "e\u0301"]) | texts)


def _write(folder, contents):
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        is_raw = isinstance(content, bytes)
        (folder / name).write_bytes(content if is_raw else json.dumps(content).encode())
    return folder


def _save(folder, tokenizer, beside):
    return _write(folder, {"tokenizer.json": tokenizer.to_str(pretty=True).encode(), **beside})


def _load(kind, folder):
    return load_any_vocabulary(_save(folder, *KINDS[kind][:2]))


def _facts(vocabulary):
    ids = vocabulary.start_id, vocabulary.eos_id, vocabulary.unknown_id, vocabulary.prefix
    return vocabulary.describe(), ids, list(vocabulary.sentinel_ids)


@pytest.fixture(scope="module", params=KINDS)
def imported(request, tmp_path_factory):
    """Our vocabulary, and transformers' tokenizers of its folder and of its export."""
    ours = _load(request.param, folder := tmp_path_factory.mktemp("imported"))
    _write(folder / "export", tokenizer_files(ours, 64))
    both = [transformers.AutoTokenizer.from_pretrained(f) for f in (folder, folder / "export")]
    return ours, both, folder, KINDS[request.param][2:]


@settings(max_examples=20)
@given(text=any_texts.map("".join))
def test_any_tokenizer_and_its_export_give_transformers_ids(imported, text):
    ours, both, *_ = imported
    for theirs in both:
        assert ours.encode_prompt(text) == theirs.encode(text, add_special_tokens=False)


def test_special_tokens_are_transformers(imported):
    ours, (original, exported), _, (start, end) = imported
    assert [ours.start_id, ours.eos_id] == original.convert_tokens_to_ids([start, end])
    assert [exported.bos_token, exported.eos_token] == [start, end]
    assert [exported.pad_token, exported.unk_token] == [
        original.pad_token or end,
        original.unk_token,
    ]
    assert special_ids(ours, 64) == {
        f"{role}_token_id": getattr(exported, f"{role}_token_id") for role in ("bos", "eos", "pad")
    }
    ids = [*ours.prefix, *ours.encode(SENTENCES)[0]]
    for theirs in (original, exported):
        assert len(theirs) == ours.size
        assert theirs.encode(SENTENCES[0]) in (ids, [*ids, ours.eos_id])


def test_stored_and_exported_tokenizers_come_back_the_same(imported):
    ours, _, folder, _ = imported
    ours.save(folder / "stored")
    assert _facts(load_vocabulary(folder / "stored")) == _facts(ours)
    assert _facts(load_any_vocabulary(folder / "export")) == _facts(ours)
    for_encoder = load_any_vocabulary(_write(folder / "encoder", tokenizer_files(ours, None)))
    assert _facts(for_encoder) == _facts(ours)


@pytest.mark.parametrize(
    ("context", "tags", "is_ended"), [(64, None, False), (64, ["quest"], True), (None, None, True)]
)
def test_an_export_prompts_and_decodes_as_we_do(imported, context, tags, is_ended, tmp_path):
    ours, text = imported[0], "quest: the <MOT> heron hasn't seen 12 boats ."
    folder = _write(tmp_path, tokenizer_files(ours, context, tags))
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    ids = [*ours.prefix, *ours.encode_prompt(text), *([ours.eos_id] if is_ended else [])]
    assert theirs(text).input_ids == ids
    assert theirs.decode(ids, skip_special_tokens=True) == ours.decode(ids)
    assert _facts(load_any_vocabulary(folder)) == _facts(ours)


def test_a_tokenizer_that_was_changed_after_its_export_is_read_as_changed(byte_pairs, tmp_path):
    folder = _write(tmp_path, tokenizer_files(byte_pairs, 64, ["quest"]))
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    theirs.add_tokens(["<CHI>"])
    theirs.save_pretrained(folder)
    assert load_any_vocabulary(folder).encode_prompt("<CHI>") == [byte_pairs.size]


def test_text_that_a_tokenizer_cannot_read_is_named(tmp_path):
    tokenizer = tokenizers.Tokenizer(models.WordLevel({"a": 0, "'": 1, "</s>": 2}, "none"))
    tokenizer.pre_tokenizer = splitters.Whitespace()
    ours = load_any_vocabulary(_save(tmp_path, tokenizer, _generic(eos_token="</s>")))
    with pytest.raises(InputError, match="'a heron': the tokenizer lacks some of it"):
        ours.encode(["a a", "a heron"])
    assert ours.encode(["a a"]) == [[0, 0]]


def test_targets_survive_and_spell_no_special_token(imported):
    ours, (theirs, _), *_ = imported
    added = ["the <MOT> heron ."] if "<MOT>" in theirs.get_vocab() else []
    for target in SENTENCES[:2] + added:
        ids = [ours.start_id, *ours.encode([target])[0], ours.eos_id, ours.size + 3]
        assert ours.decode(ids).strip().lower() == target.lower()
    (ids,) = ours.encode([" ".join(theirs.all_special_tokens + SENTINELS)])
    assert set(ids) & {*theirs.all_special_ids, *ours.sentinel_ids} <= {ours.unknown_id}


def test_a_sentence_is_scored_as_it_stands_after_its_context(imported):
    ours, (theirs, _), *_ = imported
    rule = LeftToRight(ours, 64)
    assert rule.encode("", "the heron").context == (ours.start_id,)
    whole = [*ours.prefix, *theirs.encode("a boat . the heron", add_special_tokens=False)]
    for sentence in (r.encode("a boat .", "the heron") for r in (rule, WordByWord(ours))):
        assert list(sentence.context + sentence.tokens) == whole


def test_the_rule_names_a_start_token_or_prefix_that_changes_scores(byte_pairs, tmp_path):
    plain = LeftToRight(byte_pairs, 64).description
    assert plain == (
        "The sum of the log-probabilities of a space and the sentence, after its context or else"
        " the end-of-text token. No end token is scored, and length is not normalized."
    )
    others = [LeftToRight(_load(k, tmp_path / k), 64).description for k in ("own start", "llama 3")]
    assert len({plain, *others}) == 3


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [("sentinels first", 3, 4), ("t5 added", len(LETTERS) + 5, len(LETTERS) + 4)],
)
def test_sentinels_are_found_wherever_they_are(kind, first, second, tmp_path):
    ours = _load(kind, tmp_path)
    assert (ours.sentinels, ours.text_ids) == (3, range(ours.size))
    randomness = np.array([[0.5, 0.1, 0.9, 0.5, 0.9, 0.8, 0.1, 0.7]])
    _, targets = corrupt(np.arange(10, 18)[None], randomness, SpanLengths(8, 3, 2), ours)
    assert targets.tolist() == [[first, 13, second, 16, 17, 1]]
    rule = WordByWord(ours)
    the, heron = ours.encode_prompt("the heron")
    assert next(rule.rows(rule.encode("", "the heron")))[:2] == ((first, heron, 1), (first, the))
    blank = "the <extra_id_0> heron"
    assert ours.decode(ours.encode_prompt(blank), show_special=True) == blank


def test_only_the_end_token_changes_the_fingerprint_of_a_file(tmp_path):
    tokenizer = _byte_level(END, "<s>", "</s>", *SENTINELS)
    plain, start, end = (
        load_any_vocabulary(_save(tmp_path, tokenizer, _generic(**named)))
        for named in ({}, {"bos_token": "<s>"}, {"eos_token": "</s>"})
    )
    content = hashlib.sha256((tmp_path / "tokenizer.json").read_bytes()).hexdigest()
    assert plain.fingerprint == files.digest(["byte-pair", content, 0]) != end.fingerprint
    assert (start.describe(), start.start_id) == (plain.describe(), 1)
    plain.save(tmp_path / "stored")
    record = json.loads((tmp_path / "stored/vocabulary.json").read_text())
    assert record == {"format_version": 1, **plain.describe()}


@pytest.mark.parametrize("name", ["GPT2Tokenizer", "Qwen2Tokenizer"])
def test_steps_that_a_class_replaces_can_be_kept(name, tmp_path, caplog):
    tokenizer = _with(_byte_level(END), **LOWER)
    ours = load_any_vocabulary(_save(tmp_path, tokenizer, _class(name)))
    assert ours.encode(["HERON"]) == [
        transformers.AutoTokenizer.from_pretrained(tmp_path).encode("HERON")
    ]
    assert "set tokenizer_class to PreTrainedTokenizerFast" in caplog.text
    as_saved = load_any_vocabulary(_save(tmp_path, tokenizer, _generic()))
    assert as_saved.encode(["HERON"]) == [tokenizer.encode("heron").ids] != ours.encode(["HERON"])


def test_sentencepiece_keeps_its_start_token_and_prefix(tmp_path):
    tokenizer = _with(_pieces("<s>", *LETTERS), start="<s>")
    ours = load_any_vocabulary(_save(tmp_path, tokenizer, _generic(**S_TOKENS)))
    assert (ours.kind, ours.start_id, ours.prefix) == ("unigram", 3, (3,))
    ours.save(tmp_path / "stored")
    assert _facts(load_vocabulary(tmp_path / "stored")) == _facts(ours)
    folder = _write(tmp_path / "export", tokenizer_files(ours, 64))
    assert _facts(load_any_vocabulary(folder)) == _facts(ours)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    assert theirs.encode("the heron") == tokenizer.encode("the heron").ids


@pytest.mark.parametrize(
    ("beside", "message"),
    [
        (_generic(), "no start or end token. Set eos_token in tokenizer_config.json"),
        ({"config.json": {"model_type": "llama", "eos_token_id": 5}}, "no start or end token"),
        (_class("XLNetTokenizer", **S_TOKENS), "transformers cannot load its tokenizer"),
    ],
)
def test_what_cannot_be_matched_is_refused(beside, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_any_vocabulary(_save(tmp_path, _words(), beside))


def test_random_merges_are_refused(tmp_path):
    (tokenizer := _byte_level(END)).model.dropout = 0.1
    with pytest.raises(InputError, match="dropout makes ids random"):
        load_any_vocabulary(_save(tmp_path, tokenizer, {}))


def _with_blank_entry(tokenizer):
    """As transformers stores a line of vocab.txt that holds only U+2028."""
    spec = json.loads(tokenizer.to_str())
    spec["model"]["vocab"][""] = tokenizer.get_vocab_size()
    return tokenizers.Tokenizer.from_str(json.dumps(spec))


@pytest.mark.parametrize("kind", ["bert", "no end", "by id", "own start", "prefix space"])
@pytest.mark.parametrize("unnamed", [{}, {"mask_token": None}, {"mask_token": ""}])
def test_a_blank_entry_takes_no_role(kind, unnamed, tmp_path):
    tokenizer, beside, start, end = KINDS[kind]
    tokenizer = _with_blank_entry(_word_pieces() if kind == "bert" else tokenizer)
    settings = beside.get("tokenizer_config.json", {}) | unnamed
    ours = load_any_vocabulary(
        _save(tmp_path, tokenizer, beside | {"tokenizer_config.json": settings})
    )
    assert [ours.start_id, ours.eos_id] == list(map(tokenizer.token_to_id, (start, end)))
    assert tokenizer.token_to_id("") not in ours.roles.values()
    exported = json.loads(tokenizer_files(ours, 64)["tokenizer_config.json"])
    assert [exported["bos_token"], exported["eos_token"]] == [start, end]


def test_a_blank_name_is_no_name(tmp_path):
    tokenizer = _with_blank_entry(_word_pieces())
    beside = _generic(bos_token="", eos_token="", cls_token="[CLS]", sep_token="[SEP]")
    ours = load_any_vocabulary(_save(tmp_path, tokenizer, beside))
    assert (ours.start_id, ours.eos_id) == (2, 3)
    with pytest.raises(InputError, match="names no start or end token"):
        load_any_vocabulary(_save(tmp_path, tokenizer, _generic(eos_token="")))


def test_a_run_that_began_with_a_blank_end_token_keeps_it(tmp_path):
    tokenizer = _with_blank_entry(_word_pieces())
    today = load_any_vocabulary(_save(tmp_path / "model", tokenizer, _class("BertTokenizer")))
    blank = tokenizer.token_to_id("")
    begun = TokenizerVocabulary(today.stored, {**today.roles, "bos": blank, "eos": blank})
    begun.save((run := RunFolder(tmp_path / "run")).vocabulary)
    run.record_file.write_text('{"format_version": 1, "kind": "pretrain"}')
    source = NamedModel(StartSpec("gpt2-smoke", architecture=named_architecture("gpt2-smoke")))
    start = source.start(today, run)
    assert start.vocabulary.fingerprint == begun.fingerprint != today.fingerprint
