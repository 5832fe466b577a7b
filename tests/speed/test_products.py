import jax
import numpy as np
import pytest

from structgen.models import layers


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
