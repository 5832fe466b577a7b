"""Every family's texts in shared rows, up to a full context, against each text by itself."""

import functools

import jax
import numpy as np
import pytest

from structgen.inference import batching, next_tokens
from structgen.inference.language_model import Opening, TokenRow
from structgen.inference.windows import windows
from structgen.tokens import batches
from tests.speed.test_shortcuts import TOKENS, lively

DECODERS = ["gpt2", "llama", "gpt-neox", "vanilla", "lstm"]
# Wider than a shared row, and no multiple of anything that lengths are rounded to.
CONTEXT = 139


@functools.cache
def model_of(family):
    """The model, and its (tokens, vocabulary) log-probabilities for a text in a row of its own."""
    runner, apply = lively(f"{family}-smoke-nl2", context_length=CONTEXT)

    def alone(ids):
        inputs, mask = batches.pad([ids], CONTEXT)
        logits = apply({"inputs": inputs, "input_mask": mask})
        return np.asarray(jax.nn.log_softmax(logits))[0, : len(ids)]

    return runner, alone


def texts(*lengths):
    """Of few kinds of token, so that many begin alike."""
    rng = np.random.default_rng(0)
    short = rng.integers(1, 12, size=60)
    return [tuple(rng.integers(3, size=length).tolist()) for length in (*short, *lengths)]


@pytest.fixture
def _rows_are_shared(monkeypatch):
    counts, run = [], batching.run
    monkeypatch.setattr(batching, "run", lambda *a: counts.append(len(a[2])) or run(*a))
    yield
    assert 0 < sum(counts) < len(texts()) / 3


pytestmark = pytest.mark.usefixtures("_rows_are_shared")


@pytest.mark.parametrize("longest", [batching.SHARED_WIDTH, CONTEXT], ids=["trees", "packed"])
@pytest.mark.parametrize("family", DECODERS)
def test_a_decoder_scores_each_text_as_if_alone(family, longest):
    (runner, alone), rng = model_of(family), np.random.default_rng(0)
    rows = [TokenRow(ids, rng.integers(TOKENS, size=len(ids))) for ids in texts(0, longest)]
    for row, scores in zip(rows, runner.log_probabilities(rows), strict=True):
        expected = alone(row.inputs)[np.arange(len(row.inputs)), row.targets]
        np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize("family", DECODERS)
def test_answers_after_an_opening_are_scored_as_whole_texts_are(family):
    (runner, alone), opening = model_of(family), Opening((5, 9, 4), 7)
    pairs = [(ids, (7, 3)) for ids in texts(CONTEXT - 4)]
    scores = runner.log_probabilities_after(opening, pairs)
    expected = [alone((*opening.ids, *ids, 7))[[-2, -1], [7, 3]] for ids, _ in pairs]
    np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "lstm"])
def test_windows_give_the_likelihood_of_each_class_of_tokens(family):
    runner, alone = model_of(family)
    classes = np.arange(TOKENS) % [[2], [3]] == 0
    parts = [part for ids in texts(2 * CONTEXT) for part in windows(ids, CONTEXT)]
    for part, scores in next_tokens.of_windows(runner.placed, classes, CONTEXT, parts):
        every = alone(part.inputs)
        of_targets = every[np.arange(len(every)), part.targets]
        expected = np.column_stack([of_targets, np.log(np.exp(every) @ classes.T)])
        np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_masked_model_gives_at_some_places_what_it_gives_at_all(family):
    (runner, alone), rng = model_of(family), np.random.default_rng(0)
    rows = [
        TokenRow(ids, rng.integers(TOKENS, size=count), rng.integers(len(ids), size=count))
        for ids in texts(CONTEXT)
        for count in (1, 2)
    ]
    # Equal inputs are merged, so one text may have more targets than the context has places.
    rows += [TokenRow((2, 1), [target % TOKENS], [1]) for target in range(CONTEXT + 1)]
    for row, scores in zip(rows, runner.log_probabilities(rows), strict=True):
        np.testing.assert_allclose(scores, alone(row.inputs)[row.places, row.targets], atol=1e-4)
