"""Lines become sentences and come back byte for byte, and trees follow their sentences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.corpora.batches import as_batches
from structgen.trees import Batch, Token, Trees

PIECES = ["Owls fly.", "Do they?", "Dr. No", '"Yes!"', "no", ".", " ", "  ", "\t", "\xa0", "\u2028"]
LINES = st.lists(st.sampled_from(PIECES), min_size=1).map(" ".join).map(str.strip).filter(bool)


@st.composite
def sentences_of_tokens(draw):
    length = draw(st.integers(0, 4))
    labels, places = st.sampled_from("abc"), st.integers(0, max(0, length - 1))
    return [draw(st.builds(Token, *[labels] * 6, places, places, places)) for _ in range(length)]


@given(st.lists(LINES, min_size=1))
def test_no_byte_and_no_word_is_lost(lines):
    (batch,) = as_batches(lines)
    assert batch.lines() == lines
    assert batch.words.sum() == sum(len(line.split()) for line in lines)
    assert all(text and text == text.strip() for text in batch.texts)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Owls fly.", "Do bats?", '"They do."', "Dr. Smith does not."],
        ["you see it .", "is it here ?"],
        ["He was in a Got Milk? advertisement."],
        ["It was used by J.-H. Rosny."],
        ["Er kam am 3. Oktober.", "Sie kam auch."],
        ["The score was 3.", "October came."],
    ],
)
@pytest.mark.parametrize("space", [" ", "\t"])
def test_a_line_is_cut_only_where_a_sentence_surely_ends(sentences, space):
    (batch,) = as_batches([space.join(sentences)])
    assert batch.texts == sentences


@pytest.mark.parametrize(
    ("keep", "lines"),
    [
        ("1111", ["Owls fly.  Bats do. Cats sit.", "Dogs run."]),
        ("1101", ["Owls fly.  Bats do.", "Dogs run."]),
        ("0110", ["Bats do. Cats sit."]),
        ("0001", ["Dogs run."]),
        ("0000", []),
    ],
)
def test_selected_sentences_stay_on_their_lines(keep, lines):
    (batch,) = as_batches(["Owls fly.  Bats do. Cats sit.", "Dogs run."])
    assert batch.select(np.array(list(keep)) == "1").lines() == lines


@given(st.lists(st.tuples(sentences_of_tokens(), st.booleans())))
def test_selected_sentences_keep_their_trees(drawn):
    trees = Trees.of([tokens for tokens, _ in drawn])
    batch = Batch.of(["text"] * len(drawn), trees).select(np.array([k for _, k in drawn], bool))
    expected = [tokens for tokens, is_kept in drawn if is_kept]
    assert [list(sentence.tokens) for sentence in batch] == expected
    assert batch.unparsed == expected.count([])
    has_a = [any(token.lemma == "a" for token in tokens) for tokens in expected]
    assert batch.trees.any(batch.trees.lemma.isin({"a"})).tolist() == has_a
