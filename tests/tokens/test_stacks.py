"""Batches made many at once, against those made singly and those that paused runs began on."""

import hashlib
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen.settings.schema import MaskedModeling, SpanCorruption
from structgen.tokens import batches, store
from structgen.tokens.masking import MaskedBatches, Masking
from structgen.tokens.order import Order, Phase
from structgen.tokens.pairs import JoinedPairBatches, PairBatches
from structgen.tokens.span_corruption import span_lengths

BATCH, SEED = 8, 3
VOCABULARY = types.SimpleNamespace(
    size=200,
    sentinels=20,
    sentinel_ids=range(199, 179, -1),
    eos_id=1,
    mask_id=4,
    prefix=(2,),
    suffix=(1,),
)
# Of the batches that were made one step at a time, before there were stacks.
DIGESTS = {
    "spans": "59e63b9591bd13b3",
    "causal": "a3bfb6d7bb0b80ae",
    "masked": "602a05e70a3d7d29",
    "pairs": "19fdc158dd214664",
    "joined": "82aecfe1cf60c731",
    "whole": "49464b1ee09688bc",
    "packed masked": "88d6612b377eca5f",
    "packed pairs": "27c9accd514a50cf",
    "packed joined": "ea579fa29a7b06e4",
    "packed whole": "2a21bf9e1a5b0e65",
}


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    def stored(count, stride, extra=30):
        sizes = [1 + n * stride % 11 + extra * (n % 37 == 0) for n in range(count)]
        lines = [5 + (n + stride * np.arange(size)) % 170 for n, size in enumerate(sizes)]
        folder = tmp_path_factory.mktemp("store")
        store.write_tokens(folder, [store.as_block(lines)], VOCABULARY.size)
        return store.TokenStore(folder)

    def mixed(kind, objective, length, group=None):
        corpora = [
            store.pack(text, range(len(text)), length, group, keeps_rest=group == 1)
            for text in (stored(90, 3), stored(15, 7))
        ]
        phases = [Phase(0, [3, 1]), Phase(20 * BATCH, [1, 2])]
        return kind(corpora, objective, Order(list(map(len, corpora)), SEED, phases), BATCH)

    spans = span_lengths(SpanCorruption(32, 0.3, 2.0))
    masking = Masking(MaskedModeling(24, 0.15, 0.1, 0.1), VOCABULARY)
    pairs = (stored(50, 3, 3), stored(50, 5, 0), SEED, BATCH)
    plain = {
        "spans": mixed(
            batches.ChunkBatches, batches.span_objective(spans, VOCABULARY), spans.chunk
        ),
        "causal": mixed(batches.ChunkBatches, batches.causal_objective, 9),
        "masked": mixed(MaskedBatches, masking, masking.chunk_length, 1),
        "pairs": PairBatches(*pairs),
        "joined": JoinedPairBatches(*pairs),
        "whole": JoinedPairBatches(*pairs, True),
    }
    packed = {f"packed {name}": stream.packed(4) for name, stream in plain.items()}
    return plain | packed


def by_step(stream, steps, rows=batches.ALL_ROWS):
    made = {
        step: {name: array[at] for name, array in stack.arrays.items()}
        for stack in stream.stacks(np.array(steps), rows)
        for at, step in enumerate(stack.steps)
    }
    return [made[step] for step in steps]


def digest(made, tokens):
    described = [[(n, a.dtype.name, a.tolist()) for n, a in sorted(b.items())] for b in made]
    return hashlib.sha256(repr((described, tokens)).encode()).hexdigest()[:16]


@pytest.mark.parametrize("name", DIGESTS)
def test_a_seeds_batches_never_change(streams, name):
    stream, steps = streams[name], [*range(40), 1_000_000]
    tokens = stream.count_tokens(np.array(steps)).tolist()
    assert digest(by_step(stream, steps), tokens) == DIGESTS[name]


@settings(max_examples=60)
@given(
    name=st.sampled_from(list(DIGESTS)),
    first=st.integers(0, 50),
    count=st.integers(1, 12),
    hosts=st.sampled_from([1, 2]),
)
def test_hosts_stacks_add_up_to_the_batches_made_singly(streams, name, first, count, hosts):
    stream, steps = streams[name], range(first, first + count)
    of_hosts = [by_step(stream, steps, rows) for rows in np.split(np.arange(BATCH), hosts)]
    for step, *parts in zip(steps, *of_hosts, strict=True):
        whole = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        np.testing.assert_equal(whole, stream.read(step))
