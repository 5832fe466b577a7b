"""Tells XLA's CPU compiler which arrays to write to memory. Accelerators' programs are untouched.

That compiler fuses a cheap operation into each of its consumers, however many they are and in
whatever order they read. The gradient of a residual stream is then summed afresh from the top for
every layer, and column by column where it is transposed.
"""

import math

import jax
from jax.lax import optimization_barrier

# Only speed depends on these.
CPU_OPTIONS = {
    # Barriers must outlast fusion, as they do by default in JAX 0.12.1.
    "xla_disable_hlo_passes": "cse_barrier_expander",
    "xla_cpu_prefer_vector_width": 512,
    # Higher levels take longer to compile, and make the masks of packed rows ten times as slow.
    "xla_backend_optimization_level": 1,
}
_ROWS_AT_ONCE = 8


@jax.jit
def _barrier_on_cpu(x: jax.Array) -> jax.Array:
    return jax.lax.platform_dependent(x, cpu=optimization_barrier, default=lambda x: x)


@jax.custom_vjp
def computed_once(x: jax.Array) -> jax.Array:
    """`x`, which its consumers read and do not recompute. So it is with its gradient."""
    return _barrier_on_cpu(x)


computed_once.defvjp(lambda x: (_barrier_on_cpu(x), None), lambda _, x: (_barrier_on_cpu(x),))


def transposed(matrix: jax.Array) -> jax.Array:
    """For a CPU, on which two passes over whole cache lines are quicker than one that strides."""
    *batch, rows, columns = matrix.shape
    # No strip may lie on two devices, however the rows are shared out.
    height = math.gcd(rows // math.gcd(rows, jax.device_count()), _ROWS_AT_ONCE)
    strips = optimization_barrier(matrix).reshape(*batch, -1, height, columns)
    turned = optimization_barrier(strips.mT)
    return optimization_barrier(turned.swapaxes(-2, -3).reshape(*batch, columns, rows))
