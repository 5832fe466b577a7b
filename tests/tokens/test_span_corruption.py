import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from structgen.errors import InputError
from structgen.settings.schema import SpanCorruption
from structgen.tokens.span_corruption import (
    SpanLengths,
    check_sentinels,
    corrupt,
    noise_mask,
    span_lengths,
)
from structgen.tokens.vocabulary import IdVocabulary

VOCABULARY = IdVocabulary(50, sentinels=400)
PAPER = SpanCorruption(128, 0.15, 3.0)
settings = st.builds(
    SpanCorruption, st.integers(3, 600), st.floats(0.01, 0.95), st.floats(1.0, 20.0)
)


@pytest.mark.parametrize(
    ("input_length", "chunk", "targets"),
    [(128, 141, 29), (512, 568, 114)],  # Mueller & Linzen's lengths, and T5's.
)
def test_published_lengths(input_length, chunk, targets):
    lengths = span_lengths(SpanCorruption(input_length, 0.15, 3.0))
    assert lengths.chunk == chunk
    assert lengths.inputs == input_length
    assert lengths.targets == targets


def test_worked_example():
    # The smallest numbers after each part's first mark the cuts: noise 1 + 2, and clean 3 + 2.
    randomness = np.array([[0.5, 0.1, 0.9, 0.5, 0.9, 0.8, 0.1, 0.7]])
    vocabulary = IdVocabulary(17, sentinels=10)
    inputs, targets = corrupt(np.arange(10, 18)[None], randomness, SpanLengths(8, 3, 2), vocabulary)
    assert inputs.tolist() == [[10, 11, 12, 29, 14, 15, 28, 1]]
    assert targets.tolist() == [[29, 13, 28, 16, 17, 1]]


@given(settings, st.integers(0, 2**32 - 1))
def test_filling_the_blanks_restores_the_chunk(settings, seed):
    lengths, rng = span_lengths(settings), np.random.default_rng(seed)
    assert settings.input_length - 1 <= lengths.inputs <= settings.input_length
    # Padding and end ids occur in the text too.
    chunks = rng.integers(0, 53, (3, lengths.chunk))
    inputs, targets = corrupt(chunks, rng.random(chunks.shape), lengths, VOCABULARY)
    assert inputs.shape[1] == lengths.inputs
    assert targets.shape[1] == lengths.targets
    for chunk, source, target in zip(chunks, inputs, targets, strict=True):
        assert source[-1] == target[-1] == 1
        spans = {}
        for token in target[:-1]:
            if token >= 53:
                span = spans[token] = []
            else:
                span.append(token)
        assert list(spans) == [VOCABULARY.size - 1 - k for k in range(lengths.spans)]
        assert all(spans.values())
        assert [t for token in source[:-1] for t in spans.get(token, [token])] == chunk.tolist()


def test_all_masks_are_equally_likely():
    masks = noise_mask(np.random.default_rng(0).random((12_000, 9)), SpanLengths(9, 4, 2))
    counts = collections.Counter(map(tuple, masks))
    assert len(counts) == 3 * 4
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_noise_covers_the_inner_positions_evenly():
    shares = noise_mask(np.random.default_rng(0).random((5000, 141)), span_lengths(PAPER)).mean(0)
    assert shares[0] == 0
    assert shares[-1] == 1
    assert np.abs(shares[12:-12] - 0.14).max() < 0.03


def test_too_few_sentinels_are_refused():
    with pytest.raises(InputError, match=r"114 spans.*100 sentinels"):
        check_sentinels(span_lengths(SpanCorruption(2048, 0.15, 3.0)), IdVocabulary(5, 100))
