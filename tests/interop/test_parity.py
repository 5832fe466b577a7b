"""Our networks against transformers', on small random weights."""

import copy

import jax
import numpy as np
import optax
import pytest
import torch
from transformers.models.t5.modeling_t5 import T5Attention

from structgen.families.t5 import T5
from structgen.families.t5.network import position_buckets
from structgen.interop import weight_table
from structgen.interop.loading import load_weights

MODELS = ["t5-1.0", "t5-1.1", "gpt2", "gpt2-scaled", "llama", "llama-3", "neox", "neox-serial"]


@pytest.fixture(scope="module")
def batch():
    """Padded rows, long enough to pass the last position bucket."""
    draw = np.random.default_rng(0)
    inputs, targets = draw.integers(2, 300, (2, 3, 150), dtype=np.int32)
    mask = np.arange(150) < np.array([[150], [40], [1]])
    return {"inputs": inputs * mask, "input_mask": mask, "targets": targets}


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_gradients_agree(name, references, batch, their_logits):
    reference, model = copy.deepcopy(references[name][0]), load_weights(str(references[name][1]))
    network = model.architecture.network()

    def loss(params):
        logits = network.apply({"params": params}, batch)
        return optax.losses.softmax_cross_entropy_with_integer_labels(
            logits, batch["targets"]
        ).mean(), logits

    gradients, logits = jax.jit(jax.grad(loss, has_aux=True))(model.params)
    expected = their_logits(reference, batch)
    targets = torch.tensor(batch["targets"]).long()
    torch.nn.functional.cross_entropy(expected.transpose(1, 2), targets).backward()

    np.testing.assert_allclose(logits, expected.detach(), atol=1e-4, rtol=0)
    ours = weight_table.to_tensors(gradients, model.architecture.weight_table())
    table = model.architecture.weight_table()
    stored_as = {name: weight.theirs for weight in table for name in weight.copies}
    theirs = {stored_as.get(key, key): w.grad.numpy() for key, w in reference.named_parameters()}
    assert ours.keys() == theirs.keys()
    for key, gradient in theirs.items():
        tolerance = 1e-4 * np.abs(gradient).max()
        np.testing.assert_allclose(ours[key], gradient, atol=tolerance, rtol=0, err_msg=key)


@pytest.mark.parametrize("name", MODELS)
def test_greedy_outputs_agree_on_prompts_of_unequal_length(name, references, greedy_outputs):
    reference, folder = references[name]
    model, draw = load_weights(str(folder)), np.random.default_rng(1)
    prompts = [draw.integers(2, 300, length).tolist() for length in (9, 1, 30, 16, 2, 17, 5, 12)]
    ours, theirs = greedy_outputs(model, reference, prompts, 1, 20)
    assert ours == theirs
    assert len(set(map(tuple, ours))) > 1

    # A token that one row reaches late, taken as the end, stops the rows at different steps.
    end = max((row.index(t), t) for row in ours for t in row)[1]
    ours, theirs = greedy_outputs(model, reference, prompts, end, 20)
    assert ours == theirs
    assert len(set(map(len, ours))) > 1


@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.parametrize(("buckets", "distance"), [(32, 128), (16, 50), (64, 256), (32, 1024)])
def test_position_buckets_agree(bidirectional, buckets, distance):
    config = T5(1, 1, 1, 1, 1, 1, 1, "relu", True, buckets, distance)
    offsets = torch.arange(1100)[None, :] - torch.arange(1100)[:, None]
    expected = T5Attention._relative_position_bucket(offsets, bidirectional, buckets, distance)
    np.testing.assert_array_equal(
        position_buckets(offsets.numpy(), config, bidirectional), expected
    )
