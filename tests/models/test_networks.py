"""Properties of the networks by themselves. tests/interop compares them with transformers."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util

from structgen.families.sizes import named_architecture
from structgen.interop.starting_point import transfer_embeddings
from structgen.models.dropout import Dropout
from structgen.models.networks import param_shapes, random_params
from structgen.models.segments import whole_rows

# All of its dimensions differ, so that a scale taken from the wrong one shows.
T5_1_1 = dataclasses.replace(
    named_architecture("t5-smoke-nl1-nh32-kv4", 300), activation="gated-gelu", tied_output=False
)
GPT2 = named_architecture("gpt2-smoke", 300)
VANILLA = named_architecture("vanilla-smoke", 300)


@pytest.fixture(scope="module")
def params():
    return {a: jax.device_get(random_params(a.network(), 0)) for a in (T5_1_1, GPT2, VANILLA)}


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        (
            T5_1_1,
            {
                "embedding": 1,
                "output_embedding": 64**-0.5,
                "encoder/position_bias": 128**-0.5,
                "encoder/layer_0/attention/query/kernel": (128 * 4) ** -0.5,
                "decoder/layer_0/cross_attention/key/kernel": 128**-0.5,
                "decoder/layer_0/attention/value/kernel": 128**-0.5,
                "decoder/layer_0/attention/output/kernel": 128**-0.5,
                "encoder/layer_0/feed_forward/input/kernel": 64**-0.5,
                "encoder/layer_0/feed_forward/gate/kernel": 64**-0.5,
                "encoder/layer_0/feed_forward/output/kernel": 256**-0.5,
            },
        ),
        (
            GPT2,
            {
                "embedding": 0.02,
                "position_embedding": 0.02,
                "layer_0/attention/query/kernel": 0.02,
                "layer_1/attention/output/kernel": 0.01,
                "layer_1/feed_forward_output/kernel": 0.01,
            },
        ),
    ],
)
def test_initial_scales(params, architecture, expected):
    flat = traverse_util.flatten_dict(params[architecture], sep="/")
    assert {name: flat[name].std() for name in expected} == pytest.approx(expected, rel=0.07)
    assert max(array.ndim for array in flat.values()) == 2


@pytest.mark.parametrize("architecture", [T5_1_1, GPT2, VANILLA])
def test_bfloat16_is_close_to_float32_and_gives_float32_logits(params, architecture):
    ids = np.random.default_rng(0).integers(300, size=(2, 9))
    batch = {"inputs": ids, "input_mask": ids >= 0, "targets": ids}
    full, half = (
        jax.jit(architecture.network(dtype).apply)({"params": params[architecture]}, batch)
        for dtype in ("float32", "bfloat16")
    )
    assert half.dtype == jnp.float32
    assert 1e-4 < np.abs(full - half).max() < 0.1


@pytest.mark.parametrize(
    ("method", "shape"), [("__call__", (64, 50, 100)), ("of_attention", (64, 4, 50, 50))]
)
def test_dropout_masks_are_unbiased_and_independent(method, shape):
    dropout = Dropout(jnp.arange(64, dtype=jnp.uint32), 0.1).over(whole_rows(50))
    drop, ones = getattr(dropout, method), jnp.ones(shape)
    first, second = np.array(drop(ones, "one site")), np.array(drop(ones, "another"))
    assert np.unique(first) == pytest.approx([0, 1 / 0.9])
    assert (first == 0).mean() == pytest.approx(0.1, abs=0.002)
    for other in (second, *(np.roll(first, 1, axis) for axis in range(len(shape)))):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.006


@pytest.mark.parametrize("architecture", [T5_1_1, GPT2])
@pytest.mark.parametrize("how", ["sampled", "fresh"])
def test_transfer_replaces_the_token_tables_alone(params, architecture, how):
    old, larger = params[architecture], dataclasses.replace(architecture, vocab_size=2000)
    new = transfer_embeddings(old, range(3, 103), larger, how, seed=1)
    assert jax.tree.map(np.shape, new) == jax.tree.map(np.shape, param_shapes(larger.network()))
    tables = {"embedding", "output_embedding"} & old.keys()
    assert all(new[name] is old[name] for name in old.keys() - tables)
    for name in tables:
        rows = {row.tobytes(): index for index, row in enumerate(old[name])}
        sources = {rows.get(row.tobytes()) for row in new[name]}
        assert sources == (set(range(3, 103)) if how == "sampled" else {None})
