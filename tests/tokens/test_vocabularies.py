import collections
import json
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.corpora import open_corpus
from structgen.errors import InputError
from structgen.tasks import Example, load_splits
from structgen.tasks.encoding import encode_examples
from structgen.tokens import training_text
from structgen.tokens.cache import TextInMemory
from structgen.tokens.vocabularies import load_vocabulary, trained_vocabulary
from structgen.tokens.vocabulary import are_few

LINES = ["the dog hasn't seen 123 dogs ."] * 500 + ["a cafe\u0301 in Łódź — 中"]


@pytest.fixture(scope="module")
def unigram():
    return trained_vocabulary([TextInMemory(LINES)], 200)


@pytest.fixture(scope="module")
def byte_pairs():
    return trained_vocabulary([TextInMemory(LINES)], 300, "byte-pair")


def test_special_ids_and_sentinels(unigram):
    assert [unigram.processor.id_to_piece(i) for i in range(3)] == ["<pad>", "</s>", "<unk>"]
    assert unigram.size == unigram.processor.get_piece_size() + 100
    assert unigram.encode_prompt("<extra_id_0><extra_id_99>") == [
        unigram.size - 1,
        unigram.size - 100,
    ]


def test_lower_cases_and_splits_digits_and_punctuation(unigram):
    (ids,) = unigram.encode(["THE Dog hasn't 123 ."])
    pieces = [unigram.processor.id_to_piece(token) for token in ids]
    assert pieces[:2] == ["▁the", "▁dog"]
    assert pieces[-8:] == ["'", "t", "▁", "1", "2", "3", "▁", "."]


@given(st.text(string.printable[:95] + "éŁódź—中"))
def test_ascii_and_the_rarest_characters_survive(unigram, text):
    assert unigram.decode(unigram.encode([text])[0]) == " ".join(text.lower().split())


@given(st.text())
def test_byte_pairs_lose_nothing(byte_pairs, text):
    assert byte_pairs.decode(byte_pairs.encode([text])[0]) == text


@pytest.mark.parametrize("text", ["<extra_id_0> </s> <pad>", "<|endoftext|>"])
def test_a_corpus_cannot_spell_a_special_token(unigram, byte_pairs, text):
    for vocabulary in (unigram, byte_pairs):
        assert vocabulary.decode(vocabulary.encode([text])[0]) == text


@given(st.lists(st.text(max_size=20) | st.just("a <|endoftext|> </s>"), max_size=4))
def test_a_few_texts_are_read_as_they_are_among_many(unigram, byte_pairs, texts):
    many = [*texts, *LINES[:50]]
    assert are_few(texts)
    assert not are_few(many)
    for encode in (unigram.encode, byte_pairs.encode, byte_pairs.encode_words):
        assert encode(texts) == encode(many)[: len(texts)]


def test_odd_ids_decode(unigram):
    (dog,) = unigram.encode(["dog"])
    assert unigram.decode([0, 2, unigram.size - 1, *dog, unigram.size + 5, 1]) == "dog"
    assert unigram.decode([]) == ""


def test_a_target_that_does_not_survive_is_refused(unigram):
    example = Example("decl", "the жук has slept .", "the жук has slept .", "gen.tsv:7")
    with pytest.raises(InputError, match=r"gen.tsv:7: .* could never be right"):
        encode_examples([example], unigram)


def test_the_command_records_the_real_size_and_never_overwrites(cli, small_corpus, tmp_path):
    first = cli("vocab", small_corpus, "--out", tmp_path / "v", "--json")
    assert f"allows only {first.json['pieces']} of the 8,192" in first.err
    record = json.loads((tmp_path / "v/vocabulary.json").read_text())
    assert record["size"] == load_vocabulary(tmp_path / "v").size == first.json["pieces"] + 100
    assert cli("vocab", small_corpus, "--out", tmp_path / "v", "--json").json == first.json
    assert cli("vocab", small_corpus, "--out", tmp_path / "v", "--size", 100).code == 2
    too_small = cli("vocab", small_corpus, "--out", tmp_path / "w", "--size", 20)
    assert too_small.code == 2
    assert "characters alone need 72" in too_small.err
    assert [path.name for path in tmp_path.iterdir()] == ["v"]


def test_a_swapped_model_file_is_noticed(unigram, tmp_path):
    unigram.save(tmp_path)
    (tmp_path / "spiece.model").write_bytes(trained_vocabulary([TextInMemory(["ab"])]).stored)
    with pytest.raises(InputError, match="damaged vocabulary"):
        load_vocabulary(tmp_path)


def test_counting_keeps_common_words_and_all_characters_within_its_bound():
    lines = ["ж"] + [f"common rare{number}" for number in range(5000)]
    counts, characters = training_text.count_words(lines, max_types=10)
    assert len(counts) == 10
    assert counts["common"] == 5000
    assert "ж" in characters


def test_the_line_sample_is_bounded_and_uniform():
    sample = list(training_text.sample_lines((f"{number:04}" for number in range(10_000)), 8000))
    assert len(sample) == 2000
    assert all(150 < n < 250 for n in collections.Counter(line[0] for line in sample).values())


def test_text_without_spaces_is_bounded_by_the_bytes_of_its_distinct_words():
    lines = [f"{number:04}" + "語" * 32 for number in range(1000)]  # Of 100 bytes each.
    counts, _ = training_text.count_words([*lines, lines[-1]], max_bytes=5000)
    assert len(counts) == 50
    assert counts[lines[-1]] == 2
    sample = list(training_text.sample_lines(lines, max_bytes=20_000))
    assert len(sample) == 200
    assert 80 < sum(line < "0500" for line in sample) < 120
    assert len(list(training_text.sample_lines(lines[:1] * 1000, max_bytes=20_000))) == 1000


def test_the_counts_of_a_large_text_keep_their_shares_and_their_rare_words():
    counts = {"the": 600_000, "yak": 399_999, "gnu": 1}
    assert training_text.scaled_down(counts, 4_000_000) == counts
    assert training_text.scaled_down(counts, 4000) == {"the": 600, "yak": 400, "gnu": 1}


def test_every_published_target_survives_the_childes_vocabulary(real_data):
    vocabulary = trained_vocabulary([open_corpus([real_data / "childes/aochildes_approx.txt.xz"])])
    assert vocabulary.size == 8292
    for task in ("question", "passivization"):
        splits = load_splits(task, real_data / "transformations")
        targets = [example.target for name in ("dev", "test", "gen") for example in splits[name]]
        assert len(targets) == 21_000
        assert [vocabulary.decode(ids) for ids in vocabulary.encode(targets)] == targets
