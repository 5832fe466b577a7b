import functools

import jax
import numpy as np
import optax
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from structgen.models import fusion, loss, products

SIZES = st.sampled_from([1, 3, 8, 12, 24])


@settings(max_examples=12)
@given(SIZES, SIZES, SIZES, st.booleans(), st.booleans())
@example(24, 3, 12, False, False)
@example(24, 12, 3, False, False)
def test_gradients_are_those_of_a_plain_product(tokens, width, columns, is_batched, by_rows):
    rng, batch = np.random.default_rng(0), (2, 3)
    left, right, outer = (
        rng.standard_normal(shape, "f4")
        for shape in (
            (*batch, tokens, width),
            (*batch * is_batched, width, columns),
            (*batch, tokens, columns),
        )
    )

    def product(left, right):
        return products.scores(left, right.mT) if by_rows else products.product(left, right)

    @functools.partial(jax.jit, compiler_options=fusion.CPU_OPTIONS)
    def with_gradients(left, right, outer):
        value, backward = jax.vjp(product, left, right)
        # The last is the branch that accelerators take.
        return value, *backward(outer), products._directly(left, outer, right.ndim)

    of_right = left.mT @ outer if is_batched else (left.mT @ outer).sum(axis=(0, 1))
    expected = left @ right, outer @ right.mT, of_right, of_right
    for actual, wanted in zip(with_gradients(left, right, outer), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-4)


@pytest.mark.parametrize(("platform", "has_barriers"), [("cpu", True), ("cuda", False)])
def test_only_a_cpus_program_has_barriers(platform, has_barriers):
    gradient = jax.grad(lambda x, y: fusion.computed_once(products.product(x, y)).sum(), (0, 1))
    traced = jax.jit(gradient).trace(np.ones((2, 4, 3), "f4"), np.ones((3, 5), "f4"))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert ("optimization_barrier" in text) == has_barriers


def test_what_is_computed_once_is_not_computed_again_in_its_consumers():
    def sums(keep):
        program = jax.jit(lambda x: ((kept := keep(x + 1)) * 2, kept * 3))
        compiled = program.lower(np.ones((64, 64), "f4")).compile(fusion.CPU_OPTIONS)
        return compiled.as_text().count(" add(")

    assert sums(fusion.computed_once) == 1 < sums(lambda x: x)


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
