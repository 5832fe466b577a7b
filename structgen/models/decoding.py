"""Greedy decoding with cached keys and values."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from structgen.models.networks import Network, Params


@functools.partial(jax.jit, static_argnames=("network", "eos_id", "max_length"))
def greedy_decode(
    network: Network,
    params: Params,
    inputs: jax.Array,
    input_mask: jax.Array,
    limits: jax.Array,
    eos_id: int,
    max_length: int,
) -> jax.Array:
    """(batch, max_length) ids. A row holds only `eos_id` after its first one, or its limit."""
    apply: Any = functools.partial(network.apply, {"params": params})

    def unfinished(carry: tuple[Any, ...]) -> jax.Array:
        step, _, _, _, ended = carry
        return (step < max_length) & ~ended.all()

    def extend(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        step, token, state, outputs, ended = carry
        logits, state = apply(token, state, step, method="decode_step")
        token = jnp.where(ended, eos_id, logits.argmax(axis=-1)).astype(inputs.dtype)
        ended = (token == eos_id) | (step + 1 >= limits)
        return step + 1, token, state, outputs.at[:, step].set(token), ended

    first, state = apply(inputs, input_mask, max_length, method="start_decoding")
    outputs = jnp.full((len(inputs), max_length), eos_id, inputs.dtype)
    start = (jnp.int32(0), first, state, outputs, jnp.zeros(len(inputs), bool))
    return jax.lax.while_loop(unfinished, extend, start)[3]
