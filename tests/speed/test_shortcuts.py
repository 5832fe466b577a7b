"""Scoring against the plainest way: one sequence at a time, with no cache."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen.families.sizes import named_architecture
from structgen.inference import batching, head
from structgen.inference.language_model import TokenRow
from structgen.inference.network_models import ready_to_run
from structgen.interop.model import Model
from structgen.models import layers, networks
from structgen.tokens import batches, prefix_trees
from structgen.tokens.vocabulary import IdVocabulary

TOKENS, LENGTH = 12, 20
SEQUENCES = st.lists(st.lists(st.integers(0, 2), max_size=LENGTH), min_size=1, max_size=60)


def lively(name, **dimensions):
    """Weights large enough for every token of the context to matter."""
    architecture = dataclasses.replace(named_architecture(name, TOKENS), **dimensions)
    rng = np.random.default_rng(0)
    params = jax.tree.map(
        lambda a: (
            rng.standard_normal(a.shape, "f4") * 0.25 if a.ndim > 1 else np.ones(a.shape, "f4")
        ),
        networks.param_shapes(architecture.network()),
    )
    runner = ready_to_run(Model(name, architecture, params, IdVocabulary(TOKENS), {}))
    return runner, jax.jit(lambda batch: runner.placed.network.apply({"params": params}, batch))


@pytest.fixture(scope="module")
def gpt2():
    return lively("gpt2-smoke-nl1")


@given(sequences=SEQUENCES, width=st.integers(LENGTH, 40))
def test_a_forest_shows_each_node_its_own_prefix_and_nothing_else(sequences, width):
    seen = []
    for forest in prefix_trees.forests(sequences, width):
        assert len(forest.ids) <= width
        prefixes = {
            tuple(sequences[i][: n + 1]) for i, p in forest.paths.items() for n in range(len(p))
        }
        assert len(forest.ids) == len(prefixes)
        for index, path in forest.paths.items():
            seen.append(index)
            assert [forest.ids[node] for node in path] == sequences[index]
            for depth, node in enumerate(path):
                assert [n for n in range(node + 1) if node < forest.ends[n]] == path[: depth + 1]
                assert forest.depths[node] == depth
    assert sorted(seen) == list(range(len(sequences)))


@given(sequences=SEQUENCES, copies=st.integers(1, 6))
def test_shared_prefixes_score_as_separate_sequences_do(gpt2, sequences, copies):
    runner, apply = gpt2
    rng = np.random.default_rng(0)
    rows = [TokenRow(ids, rng.integers(TOKENS, size=len(ids))) for ids in sequences * copies]
    for row, scores in zip(rows, runner.log_probabilities(rows), strict=True):
        logits = apply({"inputs": batches.pad([row.inputs], LENGTH)[0]})[0]
        expected = np.asarray(jax.nn.log_softmax(logits))[np.arange(len(row.inputs)), row.targets]
        np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_a_row_too_long_for_a_tree_is_scored_alike(gpt2):
    ids = np.random.default_rng(0).integers(TOKENS, size=131)
    (long,), (short,) = (
        gpt2[0].log_probabilities([TokenRow(ids[:n], ids[1 : n + 1])]) for n in (130, 128)
    )
    np.testing.assert_allclose(long[:128], short, atol=1e-4)


@pytest.mark.parametrize(("width", "piece"), [(128, 32), (90, 45), (77, 77)])
def test_the_head_in_pieces_gives_what_it_gives_whole(gpt2, width, piece, monkeypatch):
    (network, params, _), rng = gpt2[0].placed, np.random.default_rng(0)
    x = rng.standard_normal((8, width, network.config.model_dim), "f4")
    columns, targets = (rng.integers(bound, size=(8, 50)) for bound in (width, TOKENS))
    classes = np.arange(TOKENS) % [[2], [3]] == 0
    whole = jax.nn.log_softmax(network.apply({"params": params}, x, method="logits"))
    chosen = np.take_along_axis(np.asarray(whole), columns[..., None], axis=1)
    of_targets = np.take_along_axis(chosen, targets[..., None], axis=2)
    expected = np.dstack([of_targets, np.log(np.exp(chosen) @ classes.T)])

    widths, logits = [], layers.token_logits
    monkeypatch.setattr(
        layers, "token_logits", lambda *a: widths.append(a[0].shape[1]) or logits(*a)
    )
    scores = head.log_probabilities(network, params, x, columns, targets, classes)
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert widths == [piece]


@pytest.fixture(scope="module")
def t5():
    return lively("t5-smoke-nl1")


TEXT = st.lists(st.integers(0, TOKENS - 1), min_size=1, max_size=LENGTH)


@settings(max_examples=10)
@given(pairs=st.lists(st.tuples(TEXT, TEXT), min_size=8, max_size=40))
def test_packed_pairs_score_as_separate_pairs_do(t5, pairs):
    runner, apply = t5
    rows = [TokenRow(*pair) for pair in pairs + [pair[::-1] for pair in pairs]]
    for row, scores in zip(rows, runner.log_probabilities(rows), strict=True):
        (inputs, mask), (targets, _) = (batches.pad([ids], LENGTH) for ids in row[:2])
        logits = apply({"inputs": inputs, "input_mask": mask, "targets": targets})[0]
        expected = np.asarray(jax.nn.log_softmax(logits))[np.arange(len(row.targets)), row.targets]
        np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_sentences_of_any_length_in_a_loop_need_few_shapes_and_narrow_ones():
    widths = {tokens: list(batching.by_width([tokens], 1024)) for tokens in range(1, 129)}
    assert all(tokens <= width < 2 * max(tokens, 9) for tokens, (width,) in widths.items())
    assert len({width for (width,) in widths.values()}) == 4
