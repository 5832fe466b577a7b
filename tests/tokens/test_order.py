import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from structgen.tokens.order import Order, Phase

sources = st.lists(st.tuples(st.integers(1, 40), st.floats(0.05, 20)), min_size=1, max_size=5)


@given(sources, st.integers(0, 1000))
def test_shares_match_the_rates_and_each_pass_is_a_permutation(sources, seed):
    sizes, rates = zip(*sources, strict=True)
    drawn, indices = Order(sizes, seed, [Phase(0, rates)]).locate(np.arange(2000))
    for source, size in enumerate(sizes):
        of_source = indices[drawn == source]
        assert abs(len(of_source) - 2000 * rates[source] / sum(rates)) <= len(sizes)
        passes = of_source[: len(of_source) // size * size].reshape(-1, size)
        assert (np.sort(passes) == np.arange(size)).all()


@given(sources, st.lists(st.integers(0, 499), min_size=1, max_size=20))
def test_a_position_does_not_depend_on_what_was_read_before(sources, positions):
    sizes, rates = zip(*sources, strict=True)
    whole = Order(sizes, 1, [Phase(0, rates)]).locate(np.arange(500))
    alone = Order(sizes, 1, [Phase(0, rates)]).locate(np.array(positions))
    np.testing.assert_array_equal(alone, np.array(whole)[:, positions])


def test_a_small_source_does_not_make_a_large_one_shuffle_again(monkeypatch):
    shuffled, shuffle = [], Order._shuffle

    def counting(order, source, pass_number):
        shuffled.append(source)
        return shuffle(order, source, pass_number)

    monkeypatch.setattr(Order, "_shuffle", counting)
    order = Order([1000, 3], 0, [Phase(0, [1, 1])])
    for positions in np.arange(1000).reshape(10, -1):
        order.locate(positions)
    assert shuffled.count(0) == 1


def test_without_rates_sources_are_concatenated():
    drawn, indices = Order([30, 10], seed=0).locate(np.arange(40))
    assert sorted(zip(drawn, indices, strict=True)) == [
        (source, index) for source, size in enumerate([30, 10]) for index in range(size)
    ]


def test_passes_and_seeds_shuffle_differently():
    first, second = Order([100], seed=0).locate(np.arange(200))[1].reshape(2, 100)
    other = Order([100], seed=1).locate(np.arange(100))[1]
    assert len({tuple(first), tuple(second), tuple(other), tuple(range(100))}) == 4


def test_a_curriculum_switches_at_its_position():
    order = Order([7, 9, 9], 0, [Phase(0, [1, 0, 0]), Phase(10, [0, 1, 1])])
    drawn, _ = order.locate(np.arange(30))
    assert drawn[:10].tolist() == [0] * 10
    assert np.bincount(drawn[10:]).tolist() == [0, 10, 10]
