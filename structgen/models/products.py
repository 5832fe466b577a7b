"""The matrix product of every projection."""

import jax
import jax.numpy as jnp

# Accelerators otherwise round float32 operands to fewer bits. It does not slow bfloat16.
PRECISION = jax.lax.Precision.HIGHEST


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(left, right, precision=PRECISION)


@jax.custom_vjp
def project(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`x @ kernel`, with a gradient that is faster on a CPU."""
    return _product(x, kernel)


def _gradients(
    operands: tuple[jax.Array, jax.Array], outer: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = operands
    of_kernel = jax.lax.platform_dependent(x, outer, cpu=_over_tokens_on_cpu, default=_over_tokens)
    return _product(outer, kernel.T), of_kernel


def _over_tokens(x: jax.Array, outer: jax.Array) -> jax.Array:
    return jnp.einsum("bli,blo->io", x, outer, precision=PRECISION)


def _over_tokens_on_cpu(x: jax.Array, outer: jax.Array) -> jax.Array:
    """One operand must be transposed in memory. Left alone, XLA always takes `outer`, however wide,
    and recomputes dropout column by column as it does."""
    if x.shape[-1] > outer.shape[-1]:
        return _over_tokens_on_cpu(outer, x).T
    transposed = jax.lax.optimization_barrier(jax.lax.collapse(x, 0, -1).T)
    return _product(transposed, jax.lax.collapse(outer, 0, -1))


project.defvjp(lambda x, kernel: (_product(x, kernel), (x, kernel)), _gradients)
