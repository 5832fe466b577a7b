"""The loops over a text. Each is given its inputs' share of the gates, as one product made before.

Arrays are (batch, length, width). States are float32 whatever the products are in, since a cell
adds up many small changes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from structgen.families.lstm import GATES
from structgen.models import products


class State(NamedTuple):
    hidden: jax.Array
    cell: jax.Array

    @classmethod
    def blank(cls, *shape: int) -> "State":
        return cls(jnp.zeros(shape, jnp.float32), jnp.zeros(shape, jnp.float32))


def advance(state: State, from_input: jax.Array, kernel: jax.Array) -> State:
    """The state after one more token."""
    from_state = jnp.matmul(state.hidden.astype(kernel.dtype), kernel, precision=products.PRECISION)
    gates = from_input.astype(jnp.float32) + from_state
    admitted, kept, candidate, shown = jnp.split(gates, GATES, axis=-1)
    cell = jax.nn.sigmoid(kept) * state.cell + jax.nn.sigmoid(admitted) * jnp.tanh(candidate)
    return State(jax.nn.sigmoid(shown) * jnp.tanh(cell), cell)


def along_trees(from_inputs: jax.Array, kernel: jax.Array, depths: jax.Array, root: State) -> State:
    """The state after each node of trees that are listed depth first. Each starts from `root`."""
    batch, length = depths.shape
    rows = jnp.arange(batch)

    # `path[:, d]` is the state that a node at depth d follows.
    def visit(path: State, node: tuple[jax.Array, jax.Array]) -> tuple[State, State]:
        from_input, depth = node
        state = advance(jax.tree.map(lambda part: part[rows, depth], path), from_input, kernel)
        return jax.tree.map(lambda part, new: part.at[rows, depth + 1].set(new), path, state), state

    path = jax.tree.map(lambda part: jnp.broadcast_to(part, (batch, length + 1, len(kernel))), root)
    _, states = jax.lax.scan(visit, path, (from_inputs.swapaxes(0, 1), depths.T))
    return jax.tree.map(lambda part: part.swapaxes(0, 1), states)


def _along_rows(from_inputs: jax.Array, kernel: jax.Array, goes_on: jax.Array) -> jax.Array:
    """The hidden state after each token. One that `goes_on` follows the one before it."""

    def read(state: State, token: tuple[jax.Array, jax.Array]) -> tuple[State, jax.Array]:
        from_input, is_continued = token
        state = jax.tree.map(lambda part: jnp.where(is_continued[:, None], part, 0), state)
        state = advance(state, from_input, kernel)
        return state, state.hidden.astype(kernel.dtype)

    blank = State.blank(len(from_inputs), len(kernel))
    return jax.lax.scan(read, blank, (from_inputs.swapaxes(0, 1), goes_on.T))[1].swapaxes(0, 1)


def _forward(from_inputs: jax.Array, kernel: jax.Array, goes_on: jax.Array) -> tuple:
    hidden, backward = jax.vjp(lambda gates: _along_rows(gates, kernel, goes_on), from_inputs)
    return hidden, (backward, hidden, kernel, goes_on)


def _backward(saved: tuple, outer: jax.Array) -> tuple[jax.Array, jax.Array, None]:
    """The kernel's gradient is one product after the loop, which would add to it at every token."""
    backward, hidden, kernel, goes_on = saved
    (of_gates,) = backward(outer)
    before = jnp.where(goes_on[..., None], jnp.pad(hidden[:, :-1], ((0, 0), (1, 0), (0, 0))), 0)
    _, of_kernel = jax.vjp(products.product, before, kernel)[1](of_gates)
    return of_gates, of_kernel, None


along_rows = jax.custom_vjp(_along_rows)
along_rows.defvjp(_forward, _backward)
