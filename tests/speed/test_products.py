import jax
import numpy as np
import optax
import pytest

from structgen.models import layers, loss


@pytest.mark.parametrize("widths", [(3, 5), (5, 3), (4, 4)])
def test_gradients_are_those_of_a_plain_product(widths):
    rng = np.random.default_rng(0)
    x, kernel, outer = (
        rng.standard_normal(shape, "f4") for shape in ((2, 7, widths[0]), widths, (2, 7, widths[1]))
    )
    of_x, of_kernel = jax.vjp(layers.project, x, kernel)[1](outer)
    expected = np.tensordot(x, outer, ((0, 1), (0, 1)))
    np.testing.assert_allclose(of_x, outer @ kernel.T, atol=1e-5)
    np.testing.assert_allclose(of_kernel, expected, atol=1e-5)
    # The branch that accelerators take.
    np.testing.assert_allclose(layers._over_tokens(x, outer), expected, atol=1e-5)


@pytest.mark.parametrize("branch", [loss._scattered, loss._selected])
def test_cross_entropy_is_optaxs_by_the_way_of_either_platform(branch, monkeypatch):
    monkeypatch.setattr(loss, "_scattered", branch)
    rng = np.random.default_rng(0)
    logits, outer = 30 * rng.standard_normal((3, 4, 5), "f4"), rng.standard_normal((3, 4), "f4")
    targets = rng.integers(5, size=(3, 4))

    def with_gradient(function):
        value, backward = jax.vjp(lambda x: function(x, targets), logits)
        return value, *backward(outer)

    expected = with_gradient(optax.softmax_cross_entropy_with_integer_labels)
    for actual, wanted in zip(with_gradient(loss.cross_entropy), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5)
