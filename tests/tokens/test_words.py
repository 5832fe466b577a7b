import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import DamageError, InputError
from structgen.tasks import Example, normalize
from structgen.tasks.encoding import encode_examples, word_vocabulary
from structgen.tokens.tokenizer_json import train_byte_pairs
from structgen.tokens.unigram import train_unigram
from structgen.tokens.vocabularies import load_vocabulary
from structgen.tokens.words import WordVocabulary, distinct_words

TRAIN = [Example("ask", "the yak doesn't eat .", "doesn't the yak eat ?", "train:1")]
WORDS = word_vocabulary({"train": TRAIN})


def test_a_row_is_the_start_token_source_tag_target_and_end_token():
    encoded = encode_examples(TRAIN, WORDS)
    row = WORDS.decode([*encoded.prompts[0], *encoded.targets[0]], show_special=True)
    assert row == "<s> the yak doesn't eat . ask doesn't the yak eat ? </s>"
    assert WORDS.size == 3 + 7


@given(text=st.text("ab.,?'\u2019e\u0301é-3 \t\xa0", max_size=20))
def test_any_text_comes_back_as_a_task_scores_it(text):
    vocabulary = WordVocabulary(distinct_words([text]))
    (ids,) = vocabulary.encode([text])
    assert normalize(vocabulary.decode(ids)) == normalize(text)
    assert len(vocabulary.token_starts(text)) == len(ids)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("the gnu", "the word 'gnu'. It reads only the 7 words"),
        ("The yak", "Did you mean 'the'"),
        ("yak </s>", "the word '</s>'"),
    ],
)
def test_an_unknown_word_is_an_error(text, message):
    for read in (WORDS.encode_prompt, WORDS.token_starts, lambda text: WORDS.encode([text])):
        with pytest.raises(InputError, match=message):
            read(text)
    for example in (Example("ask", text, "yak", "gen:4"), Example("ask", "yak", text, "gen:4")):
        with pytest.raises(InputError, match=f"^gen:4: .*{message}"):
            encode_examples([*TRAIN, example], WORDS)


def test_words_that_train_lacks_get_a_token_and_a_warning(caplog):
    gen = [Example("ask", "the gnu eat .", "eat the gnu ?", "gen:1", linear="eats the gnu ?")]
    vocabulary = word_vocabulary({"train": TRAIN, "gen": gen})
    assert set(vocabulary.names) - set(WORDS.names) == {"gnu", "eats"}
    assert "gen:1: 'eats' is in no training example (2 such words" in caplog.text


def test_a_special_tokens_name_is_no_word():
    with pytest.raises(InputError, match="train:2: <s> is a special token"):
        word_vocabulary({"train": [*TRAIN, Example("ask", "<s> yak", "yak", "train:2")]})


def test_it_is_stored_and_damage_shows(tmp_path):
    WORDS.save(tmp_path)
    loaded = load_vocabulary(tmp_path)
    assert loaded.names == WORDS.names
    assert loaded.prefix == (2,)
    assert loaded.start_id == 2
    (tmp_path / "words.txt").write_bytes(WORDS.stored.replace(b"yak", b"gnu"))
    with pytest.raises(DamageError):
        load_vocabulary(tmp_path)


@pytest.mark.parametrize("train", [train_unigram, train_byte_pairs, None])
def test_tokens_start_in_the_words_that_they_spell(train):
    text = " the  yäk eats, 中 ."
    vocabulary = train(["the yak"], 300) if train else WordVocabulary(distinct_words([text]))
    (ids,), starts = vocabulary.encode([text]), vocabulary.token_starts(text)
    spelt = {}
    for token, start in zip(ids, starts, strict=True):
        spelt.setdefault(len(text[: start + 1].split()), []).append(token)
    assert list(spelt) == [1, 2, 3, 4, 5]
    assert [vocabulary.decode(spelt[n]).replace(" ", "") for n in (1, 3, 5)] == [
        "the",
        "eats,",
        ".",
    ]
