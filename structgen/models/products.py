"""Matrix products, with gradients that keep to the operands' type and to a CPU's fast kernel."""

import functools

import jax
import jax.numpy as jnp

from structgen.models import fusion

# Accelerators otherwise round float32 operands to fewer bits. It does not slow bfloat16.
PRECISION = jax.lax.Precision.HIGHEST

Pair = tuple[jax.Array, jax.Array]

_matmul = functools.partial(jnp.matmul, precision=PRECISION)
_by_rows = functools.partial(jnp.einsum, "...ik,...jk->...ij", precision=PRECISION)


@jax.custom_vjp
def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """`left @ right`, where `right` is one matrix or has the leading axes of `left`."""
    return _matmul(left, right)


def _gradients_of_product(operands: Pair, outer: jax.Array) -> Pair:
    left, right = operands
    return _by_rows(outer, right), _over_tokens(left, outer, right.ndim)


@jax.custom_vjp
def scores(left: jax.Array, right: jax.Array) -> jax.Array:
    """Like `product`, of each row of `left` with each row of `right`, and in float32."""
    return _by_rows(left, right, preferred_element_type=jnp.float32)


def _gradients_of_scores(operands: Pair, outer: jax.Array) -> Pair:
    left, right = operands
    outer = outer.astype(left.dtype)
    return _matmul(outer, right), _over_tokens(outer, left, right.ndim)


# A loop over layers keeps the products that it can see, and recomputes the scores, which are large.
product.defvjp(lambda *operands: (_matmul(*operands), operands), _gradients_of_product)
scores.defvjp(lambda *operands: (scores(*operands), operands), _gradients_of_scores)


@functools.partial(jax.jit, static_argnums=2)
def _over_tokens(left: jax.Array, right: jax.Array, rank: int) -> jax.Array:
    """`left.mT @ right`, summed over as many leading axes as leave that `rank`."""
    return jax.lax.platform_dependent(
        left,
        right,
        cpu=functools.partial(_by_transposing, rank=rank),
        default=functools.partial(_directly, rank=rank),
    )


def _directly(left: jax.Array, right: jax.Array, rank: int) -> jax.Array:
    kept, summed = range(rank - 2), range(rank - 2, left.ndim - 1)
    return jax.lax.dot_general(left, right, ((summed, summed), (kept, kept)), PRECISION)


def _by_transposing(left: jax.Array, right: jax.Array, rank: int) -> jax.Array:
    """The fast kernel needs `left` transposed in memory, or else both `right` and the result."""
    left, right = (jax.lax.collapse(array, rank - 2, -1) for array in (left, right))
    (tokens, rows), columns = left.shape[-2:], right.shape[-1]
    if tokens * rows > (tokens + rows) * columns:
        return fusion.transposed(_matmul(fusion.transposed(right), left))
    return _matmul(fusion.transposed(left), right)
