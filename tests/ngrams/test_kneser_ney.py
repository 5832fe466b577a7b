"""The estimate, against an example worked by hand, the definition, and KenLM's lmplz."""

import collections
import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.ngrams import arpa
from structgen.ngrams.kneser_ney import FALLBACK, estimate

END, SIZE = 0, 6

tokens = st.integers(1, SIZE - 2)  # The last token is never seen.
corpora = st.lists(st.lists(tokens, max_size=7), min_size=1, max_size=25)
histories = st.lists(st.integers(0, SIZE - 1), min_size=1, max_size=6)
orders = st.integers(1, 5)


def counted(sentences, order, size=SIZE):
    text = np.array([token for sentence in sentences for token in (*sentence, END)], np.uint16)
    return estimate(text, order, size, END)


def after(tables, history):
    return tables.contexts(np.array(history), np.array([0]))[:, -1:]


def chances(tables, history):
    contexts = after(tables, history).repeat(tables.size, axis=1)
    return tables.probabilities(contexts, np.arange(tables.size))


def test_an_example_worked_by_hand():
    """The text is "a b" three times, "b a c" twice, "c" once and "a" once. There is also a "d".

    Bigrams: <s> a 4; a b, b </s>, c </s> 3; <s> b, b a, a c 2; <s> c, a </s> 1. So 2, 3, 3 and 1
    of them have the counts 1 to 4, Y = 2 / (2 + 2 * 3) = 1/4, and the discounts are
    1 - 2Y * 3/2 = 1/4, 2 - 3Y * 3/3 = 5/4 and 3 - 4Y * 1/3 = 8/3.

    Unigrams count the tokens that they follow: </s> 3, and a, b and c 2 each. None has 1, so they
    take the fallback, which frees 1.5 + 3 * 1 of the 9, a tenth for each of the five tokens.
    """
    a, b, c = 1, 2, 3
    tables, discounts = counted([[a, b]] * 3 + [[b, a, c]] * 2 + [[c], [a]], order=2, size=5)
    assert discounts == [(FALLBACK, False), (pytest.approx((1 / 4, 5 / 4, 8 / 3)), True)]
    unigrams = np.array([1.5, 1, 1, 1, 0]) / 9 + 0.1
    assert chances(tables, [4]) == pytest.approx(unigrams)
    freed = 1 / 4 + 5 / 4 + 8 / 3
    after_a = np.array([1 - 1 / 4, 0, 3 - 8 / 3, 2 - 5 / 4, 0]) + freed * unigrams
    assert chances(tables, [a]) == pytest.approx(after_a / 6)
    at_start = np.array([0, 4 - 8 / 3, 2 - 5 / 4, 1 - 1 / 4, 0]) + freed * unigrams
    assert chances(tables, [c, END]) == pytest.approx(at_start / 7)


@given(corpora, orders, histories, st.booleans())
def test_distributions_sum_to_one(sentences, order, history, has_ends):
    joined = np.array([1, *itertools.chain(*sentences)])
    tables, _ = counted(sentences, order) if has_ends else estimate(joined, order, SIZE, END)
    each, is_odd = chances(tables, history), np.arange(SIZE) % 2 == 1
    assert each.sum() == pytest.approx(1, abs=1e-6)
    assert each.min() > 0
    assert tables.distribution(after(tables, history)[:, 0]) == pytest.approx(each)
    of_class = tables.class_probabilities(after(tables, history), is_odd)
    assert of_class == pytest.approx([each[is_odd].sum()])


def by_definition(sentences, order, discounts, history, token):
    lines = [("<s>", *sentence, END) for sentence in sentences]
    counts = collections.Counter(
        line[stop - n : stop]
        for line in lines
        for stop in range(2, len(line) + 1)
        for n in range(1, min(order, stop) + 1)
    )

    def adjusted(ngram):
        if len(ngram) == order or ngram[0] == "<s>":
            return counts[ngram]
        return sum(longer[1:] == ngram for longer in counts)

    read, chance = tuple("<s>" if each == END else each for each in history), 1 / SIZE
    for length in range(min(order - 1, len(read)) + 1):
        seen = np.array([adjusted((*read[len(read) - length :], each)) for each in range(SIZE)])
        taken = np.array([0, *discounts[length].amounts])[np.minimum(seen, 3)]
        if seen.any():
            chance = (seen[token] - taken[token] + taken.sum() * chance) / seen.sum()
    return chance


@given(corpora, orders, histories)
def test_it_follows_the_definition(sentences, order, history):
    tables, discounts = counted(sentences, order)
    for read in (history, [END, *sentences[0]], [*history, END, *sentences[-1][:2]]):
        expected = [by_definition(sentences, order, discounts, read, t) for t in range(SIZE)]
        assert chances(tables, read) == pytest.approx(expected, rel=1e-5)


def zipfian_sentences():
    draw, weights = random.Random(0), [rank**-1.3 for rank in range(1, 300)]
    return [draw.choices(range(1, 300), weights, k=1 + n % 9) for n in range(600)]


def test_it_equals_lmplz():
    """The numbers are from KenLM 0.3.0: `lmplz -o 3 --vocab_pad 300` on the same sentences."""
    tables, discounts = counted(zipfian_sentences(), order=3, size=300)
    expected = [
        [0.43617, 1.38278, 1.74383],
        [0.743056, 0.840231, 1.80339],
        [0.851922, 1.37744, 0.220044],
    ]
    np.testing.assert_allclose([each.amounts for each in discounts], expected, rtol=1e-5)
    words = ["</s>", *map(str, range(1, 300))]
    rows = (line.split("\t") for line in "".join(arpa.text(tables, words)).splitlines())
    listed = {row[1]: list(map(float, row[::2])) for row in rows if len(row) > 1}
    theirs = {
        "</s>": [-1.0607305, 0.0],
        "1": [-1.0133774, -0.50698847],
        "40": [-2.458729, -0.1289787],
        "<s> 2": [-0.8380517, -0.5828649],
        "1 </s>": [-0.8597855, 0.0],
        "3 1": [-0.7466101, -0.7429034],
        "<s> 1 2": [-0.8170713],
        "2 1 </s>": [-0.5308924],
        "1 1 7": [-1.5575137],
    }
    for ngram, numbers in theirs.items():
        assert listed[ngram] == pytest.approx(numbers, abs=2e-6)


def read_arpa(text):
    """A function that backs off as the format prescribes."""
    rows = [line.split("\t") for line in text.splitlines() if "\t" in line]
    declared = [int(line.partition("=")[2]) for line in text.splitlines() if line[:6] == "ngram "]
    lengths = collections.Counter(len(row[1].split()) for row in rows)
    assert declared == [lengths[n] for n in range(1, len(declared) + 1)]
    scores = {tuple(row[1].split()): float(row[0]) for row in rows}
    backoffs = {tuple(row[1].split()): float(row[2]) for row in rows if len(row) > 2}

    def score(ngram):
        return scores[ngram] if ngram in scores else backoffs.get(ngram[:-1], 0) + score(ngram[1:])

    return score


@given(corpora, orders, st.lists(st.integers(1, SIZE - 1), max_size=4), st.sampled_from([None, 2]))
def test_the_arpa_file_is_the_same_model(sentences, order, sentence, unknown_id):
    tables, _ = counted(sentences, order)
    words = arpa.spellings(["end", "a", "b", "<s>", "c d", "a"], END, unknown_id)
    assert len({*words, "<s>"}) == SIZE + 1
    score = read_arpa("".join(arpa.text(tables, words)))
    for read in (sentence, sentences[0]):
        theirs = [10 ** score(("<s>", *(words[t] for t in read), word)) for word in words]
        assert theirs == pytest.approx(chances(tables, [END, *read]), rel=1e-5)
