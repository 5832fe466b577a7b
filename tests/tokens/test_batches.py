import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.settings.schema import SpanCorruption
from structgen.tokens import batches, store
from structgen.tokens.order import Order
from structgen.tokens.pairs import JoinedPairBatches
from structgen.tokens.span_corruption import span_lengths
from structgen.tokens.store import pack
from structgen.tokens.vocabulary import IdVocabulary


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    def write(lines):
        folder = tmp_path_factory.mktemp("store")
        store.write_tokens(folder, [store.as_block(lines)], 1000)
        return store.TokenStore(folder)

    return write


@given(
    lines=st.lists(st.lists(st.integers(0, 999), max_size=12), max_size=40),
    length=st.integers(1, 9),
    group=st.none() | st.integers(1, 7),
    first=st.integers(0, 40),
)
def test_packing_joins_each_group_and_drops_its_remainder(stored, lines, length, group, first):
    first, expected = min(first, len(lines)), []
    for start in range(first, len(lines), group or 100):
        joined = [token for line in lines[start : start + (group or 100)] for token in line]
        expected += [joined[i : i + length] for i in range(0, len(joined) - length + 1, length)]
    chunks = pack(stored(lines), range(first, len(lines)), length, group)
    assert chunks[np.arange(len(chunks))].tolist() == expected


@pytest.fixture(scope="module")
def spans(stored):
    lengths = span_lengths(SpanCorruption(128, 0.15, 3.0))
    chunks = pack(stored([range(3, 3 + 5 * 141)]), range(1), 141, None)
    return chunks, batches.span_objective(lengths, IdVocabulary(800, 100))


def test_a_batch_is_a_function_of_seed_and_step(spans):
    def batch(seed, step):
        return batches.ChunkBatches([spans[0]], spans[1], Order([5], seed), 5).read(step)

    def rows(batch):
        return {tuple(row) for row in batch["inputs"]}

    np.testing.assert_equal(batch(0, 7), batch(0, 7))
    # Each step holds the same five chunks, so rows can differ only by their noise.
    assert not rows(batch(0, 7)) & (rows(batch(0, 8)) | rows(batch(1, 7)))
    assert len({*batch(0, 7)["dropout_seeds"], *batch(0, 8)["dropout_seeds"]}) == 10


def test_a_hosts_rows_are_those_of_the_whole_batch(spans):
    stream, rows = batches.ChunkBatches([spans[0]], spans[1], Order([5], 0), 8), np.array([2, 3, 7])
    np.testing.assert_equal(stream.read(3, rows), {k: v[rows] for k, v in stream.read(3).items()})


def test_held_out_examples_do_not_depend_on_the_batch_size(spans):
    def targets(size):
        parts = batches.held_out_batches(*spans, size)
        return np.concatenate([part["targets"][part["target_mask"]] for part in parts])

    assert len(targets(2)) == 5 * 29
    np.testing.assert_array_equal(targets(2), targets(16))


def test_a_decoder_alone_is_scored_on_the_target_only(stored):
    prompts, targets = stored([[5, 0, 1], [7, 1]]), stored([[8, 1], [9, 0, 1]])
    batch = JoinedPairBatches(prompts, targets, seed=0, batch_size=2).read(0)
    scored = {
        (tuple(inputs[mask]), tuple(targets[mask]))
        for inputs, targets, mask in zip(
            batch["inputs"], batch["targets"], batch["target_mask"], strict=True
        )
    }
    assert scored == {((1, 8), (8, 1)), ((1, 9, 0), (9, 0, 1))}
