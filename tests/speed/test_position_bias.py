import jax
import numpy as np
import pytest

from structgen.families.sizes import named_architecture
from structgen.families.t5.network import position_buckets
from structgen.models import layers, networks


@pytest.mark.parametrize("stack", ["encoder", "decoder"])
@pytest.mark.parametrize("length", [1, 7, 140])
def test_the_position_bias_and_its_gradient_are_those_of_a_look_up(stack, length):
    model, rng = named_architecture("t5-smoke-nl1", 32), np.random.default_rng(0)
    params = networks.param_shapes(model.network())
    table = rng.standard_normal(params[stack]["position_bias"].shape, "f4")
    outer = rng.standard_normal((model.heads, length, length), "f4")

    def skewed(table):
        weights = {**params, stack: {**params[stack], "position_bias": table}}
        return getattr(model.network().bind({"params": weights}), stack).relative_bias(length)

    def looked_up(table):
        offsets = np.arange(length) - np.arange(length)[:, None]
        bias = table.T[:, position_buckets(offsets, model, stack == "encoder")]
        return layers.hide(layers.causal(length), bias) if stack == "decoder" else bias

    def with_gradient(function, table):
        bias, backward = jax.vjp(function, table)
        return bias, *backward(outer)

    actual, expected = (
        jax.jit(with_gradient, static_argnums=0)(f, table) for f in (skewed, looked_up)
    )
    np.testing.assert_array_equal(actual[0], expected[0])
    np.testing.assert_allclose(actual[1], expected[1], atol=1e-3)
