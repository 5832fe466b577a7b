import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from structgen.tokens.cache import TextInMemory, cached_tokens
from structgen.tokens.tokenizer_json import TokenizerVocabulary, train_byte_pairs
from structgen.tokens.unigram import train_unigram
from structgen.tokens.words import WordVocabulary

TEXT = ["el nino canto , la nina baila .", "L'eau = 103 fi tm ø"]


def trained(model, trainer, normalizer=None, splitter=None, **options):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitter or pre_tokenizers.Whitespace()
    special = ["</s>", "[UNK]"]
    tokenizer.train_from_iterator(
        TEXT, trainer(special_tokens=special, show_progress=False, **options)
    )
    return TokenizerVocabulary(tokenizer.to_str().encode(), {"eos": 0})


def word_pieces(normalizer=None, splitter=None, unknown="[UNK]"):
    model = models.WordPiece(unk_token=unknown)
    return trained(model, trainers.WordPieceTrainer, normalizer, splitter)


def lost(vocabulary, text):
    return "".join(text[at] for at in vocabulary.find_lost(["", text])[1])


@pytest.fixture(scope="module")
def few_bytes():
    return trained(models.BPE(), trainers.BpeTrainer, splitter=pre_tokenizers.ByteLevel())


def test_a_character_is_lost_with_any_of_its_bytes(few_bytes):
    # The first byte of ñ is that of ø, which it knows.
    assert lost(few_bytes, "el niño\tbaila 猫 ø") == "ñ猫"
    (ids,) = few_bytes.encode(["el niño"])
    assert few_bytes.count_unknown(ids, ["el niño"]) == 1


@given(st.text("elnioñøé猫 .", max_size=12))
def test_what_is_not_lost_comes_back_from_the_ids(few_bytes, text):
    (positions,), (ids,) = few_bytes.find_lost([text]), few_bytes.encode([text])
    decoded = decoders.ByteLevel().decode([few_bytes.tokenizer.id_to_token(t) for t in ids])
    kept = "".join(c for at, c in enumerate(text) if at not in positions)
    assert decoded.replace("\ufffd", "").split() == kept.split()


def test_a_letter_may_be_lost_in_one_place_of_a_word_alone():
    vocabulary = trained(models.BPE(), trainers.BpeTrainer, end_of_word_suffix="</w>")
    assert vocabulary.find_lost(["bab"]) == [[2]]


@pytest.mark.parametrize(
    ("normalizer", "text", "expected"),
    [
        (normalizers.BertNormalizer(lowercase=True), "El Niño cantó ≠", "ñó≠"),
        (normalizers.BertNormalizer(lowercase=True), "nin\u0303o", "\u0303"),
        (normalizers.BertNormalizer(lowercase=False), "El Niño\u00a0\u00ad 한국", ""),
        (normalizers.NFKC(), "10³ ﬁ™ \uff11\uff0c…", "³"),
        (normalizers.Replace(Regex(r"[^\w\s]"), ""), "la nina , baila ?", ",?"),
        (normalizers.Replace(Regex(r"\d"), "0"), "103", "13"),
        (normalizers.Replace("\u2019", "'"), "L\u2019eau", ""),
        (normalizers.Lowercase(), "İ ΟΔΟΣ Straße", ""),
    ],
)
def test_what_a_normalizer_loses(normalizer, text, expected):
    assert lost(word_pieces(normalizer), text) == expected


def test_what_the_split_into_words_loses():
    splitter = pre_tokenizers.Split(Regex(r"\w+(?:'\w+)?"), "removed", invert=True)
    assert word_pieces(splitter=splitter).find_lost(["L'eau ' baila ."]) == [[6, 14]]


@pytest.mark.parametrize("unknown", ["[UNK]", "</s>"])
def test_an_unknown_token_counts_once_even_if_it_is_the_end_token(unknown):
    vocabulary = word_pieces(unknown=unknown)
    (ids,) = vocabulary.encode(["el 猫 baila"])
    assert vocabulary.count_unknown([*ids, vocabulary.eos_id], ["el 猫 baila"]) == 1


def test_vocabularies_trained_here_lose_nothing_of_ordinary_text():
    text = "El NIÑO  cantó… ﬁ 猫 L\u2019eau"
    for vocabulary in (train_unigram(TEXT, 100), train_byte_pairs(TEXT, 300), WordVocabulary([])):
        assert lost(vocabulary, text) == ""


def test_a_token_store_counts_what_its_text_lost(few_bytes):
    store = cached_tokens(TextInMemory(["el niño", "la niña baila"]), few_bytes, end_lines=True)
    assert store.unknown_share(few_bytes.unknown_id) == 2 / (len(store.tokens) + 2)
