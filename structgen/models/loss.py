"""Cross-entropy, with a gradient that makes few passes over the logits."""

import jax
import jax.numpy as jnp


def cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """In nats, for each of the (batch, length) targets."""
    return jax.nn.logsumexp(logits, axis=-1) - _of_targets(logits, targets)


def _look_up(logits: jax.Array, targets: jax.Array) -> jax.Array:
    return jnp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0]


def _gradient(operands: tuple[jax.Array, jax.Array], outer: jax.Array) -> tuple[jax.Array, None]:
    return jax.lax.platform_dependent(*operands, outer, cpu=_scattered, default=_selected), None


def _selected(logits: jax.Array, targets: jax.Array, outer: jax.Array) -> jax.Array:
    """It fuses with the softmax's gradient, which a scatter would need whole in memory."""
    return jnp.where(targets[..., None] == jnp.arange(logits.shape[-1]), outer[..., None], 0)


def _scattered(logits: jax.Array, targets: jax.Array, outer: jax.Array) -> jax.Array:
    return jax.vjp(_look_up, logits, targets)[1](outer)[0]


_of_targets = jax.custom_vjp(_look_up)
_of_targets.defvjp(lambda *operands: (_look_up(*operands), operands), _gradient)
