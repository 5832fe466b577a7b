"""The edit `match-length`, where lengths run out."""

import re
from collections import Counter

import pytest

from structgen import write_corpus


def lines_of(lengths):
    return [" ".join([f"w{n}"] * length) + "." for n, length in enumerate(lengths)]


@pytest.fixture
def long(save):
    """Its model has as many sentences of two words as of four."""
    save("model.txt", *lines_of([2, 4]))
    return save("long.txt", *lines_of([2] * 10 + [3] * 10 + [4] * 100 + [30] * 100))


def lengths(lines):
    return Counter(len(line.split()) for line in lines)


def test_a_size_is_drawn_from_the_whole_source(long, edit):
    assert lengths(edit(long, "match-length model.txt")) == {2: 10, 4: 10}
    assert lengths(edit(long, "match-length model.txt", options=["--words", 30])) == {2: 5, 4: 5}


def test_a_size_that_cannot_be_had_says_what_can(long, edit, refusal):
    message = refusal(long, "match-length model.txt", options=["--words", 130])
    assert "at most 60 of the corpus's 3,450 words" in message
    assert "sentences of length 2. Ask for 60 words or fewer" in message
    assert lengths(edit(long, "match-length model.txt", options=["--words", 60])) == {2: 10, 4: 10}
    looser = f"match-length model.txt {re.search(r'tolerance=[.0-9]+', message)[0]}"
    assert lengths(edit(long, looser, options=["--words", 130])) == {2: 10, 3: 10, 4: 20}
    assert "tolerance" not in refusal(long, "match-length model.txt words=4000")


def test_the_account_says_how_near_the_match_came(long):
    edit = "match-length model.txt tolerance=0.25"
    match = write_corpus([long], "a.txt", edits=edit).edits[0].lengths
    assert (match.wanted, match.achieved) == ({2: 0.5, 4: 0.5}, {2: 0.25, 3: 0.25, 4: 0.5})
    assert (match.wanted_mean, match.mean, match.share_off) == (3, 3.25, 0.25)


def test_a_sliver_is_warned_of(cli, long):
    assert "only 60 of 3,450 words" in cli("corpus", long, "--edit", "match-length model.txt").err


def test_a_length_that_the_corpus_lacks_needs_a_tolerance(save, long, edit, refusal):
    save("model.txt", *lines_of([1, 4]))
    message = refusal(long, "match-length model.txt")
    assert "at most 0 of" in message
    assert "tolerance=0.51" in message
    assert edit(long, "match-length model.txt tolerance=0.51")
