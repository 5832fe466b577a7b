"""A number keeps its value in a vocabulary, and vocabularies from before that keep working."""

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from structgen.corpora import open_corpus
from structgen.interop.hf_tokenizer_files import tokenizer_files
from structgen.mixtures.held_out import training_text
from structgen.tokens import cache, unigram, vocabularies
from structgen.tokens.vocabulary import FORMAT_VERSION

NUMBERS = ["2⁸", "10⁻³", "3ⁿ", "7 cm³", "1¾", "c₆h₁₂", "④⑤", "9㎡", "2⒈"]
PROSE = ["The tank holds 28 litres , or ﬁve CAFÉ cups …"] * 200
LINES = PROSE + [f"it is {number} ." for number in NUMBERS]


@pytest.fixture(scope="module")
def sparing():
    return unigram.train_unigram(LINES, 200)


@pytest.fixture(scope="module")
def flattening():
    """As releases up to 0.1 trained it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unigram, "is_notation", lambda _: False)
        vocabulary = unigram.train_unigram(LINES, 200)
    vocabulary.requested_size = 200
    return vocabulary


@pytest.fixture(scope="module")
def exported(sparing, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    for name, content in tokenizer_files(sparing, None).items():
        (folder / name).write_bytes(content)
    return transformers.AutoTokenizer.from_pretrained(folder)


@given(st.lists(st.sampled_from([*NUMBERS, "tank", "0"]), max_size=5).map(" ".join))
def test_a_number_comes_back_here_and_from_the_export(sparing, exported, text):
    (ids,) = sparing.encode([text])
    assert sparing.decode(ids) == text
    assert sparing.count_unknown(ids, [text]) == 0
    assert exported(text).input_ids == [*ids, sparing.eos_id]


def test_all_else_is_normalized_as_ever(sparing, flattening):
    text = f"  {PROSE[0]}\t\uff11\u200b E\u0301™ "
    assert sparing.processor.normalize(text) == flattening.processor.normalize(text)


def test_a_number_that_cannot_be_kept_counts_as_unknown(sparing, flattening):
    for vocabulary in (sparing, flattening):
        (ids,) = vocabulary.encode(["2⁵"])
        assert vocabulary.count_unknown(ids, ["2⁵"]) == 1
    assert sparing.encode(["2⁵"]) != sparing.encode(["25"])


@pytest.mark.parametrize(("lines", "is_reused"), [(PROSE, True), (LINES, False)])
def test_an_earlier_entry_of_the_cache_serves_ordinary_text_alone(
    lines, is_reused, sparing, flattening, monkeypatch
):
    monkeypatch.setitem(vocabularies._TRAINERS, "unigram", lambda *_: sparing)
    text = cache.TextInMemory(lines)
    key = [FORMAT_VERSION, "unigram", 200, [text.fingerprint()]]
    cache.entry("vocabularies", key, flattening.save)
    expected = flattening if is_reused else sparing
    assert vocabularies.trained_vocabulary([text], 200).fingerprint == expected.fingerprint


def test_the_command_keeps_an_earlier_vocabulary(cli, sparing, flattening, tmp_path, monkeypatch):
    monkeypatch.setitem(vocabularies._TRAINERS, "unigram", lambda *_: sparing)
    (corpus := tmp_path / "numbers.txt").write_text("\n".join(LINES))
    trained_on = [training_text(open_corpus([corpus]), 0).fingerprint()]
    monkeypatch.setattr(flattening, "trained_on", trained_on)
    flattening.save(tmp_path / "old")
    kept = cli("vocab", corpus, "--size=200", "--out", tmp_path / "old", "--json")
    assert kept.json == flattening.describe()
    assert "choose a new --out" in kept.err
    new = cli("vocab", corpus, "--size=200", "--out", tmp_path / "new", "--json")
    assert new.json["fingerprint"] == sparing.fingerprint
