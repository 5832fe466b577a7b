"""Optimizers and learning-rate schedules."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util

from structgen.models import stacking
from structgen.models.networks import Params
from structgen.settings.schema import Optimizer


def schedule(settings: Optimizer, steps: int) -> optax.Schedule:
    """The rate of each update, counted from 0: linear warm-up, then decay until the end."""
    peak, warmup = settings.learning_rate, settings.warmup_steps
    remaining = max((settings.decay_until or steps) - warmup, 1)
    decay = {
        "linear": optax.linear_schedule(peak, 0.0, remaining),
        "cosine": optax.cosine_decay_schedule(peak, remaining),
        "inverse_sqrt": lambda count: peak * jax.lax.rsqrt(1 + jnp.abs(count) / max(warmup, 1)),
        "constant": optax.constant_schedule(peak),
    }[settings.decay]
    if not warmup:
        return decay
    return optax.join_schedules([optax.linear_schedule(0.0, peak, warmup), decay], [warmup])


def build_optimizer(settings: Optimizer, steps: int) -> optax.GradientTransformation:
    rate = schedule(settings, steps)
    if settings.algorithm == "adafactor":
        optimizer = optax.adafactor(rate)
    else:
        optimizer = optax.chain(
            _scale_by_adam(settings),
            optax.add_decayed_weights(
                settings.weight_decay,
                # As in transformers, biases and norms do not decay.
                mask=lambda params: jax.tree.map(lambda array: array.ndim > 1, params),
            ),
            optax.scale_by_learning_rate(rate),
        )
    optimizer = _layer_by_layer(optimizer)
    if settings.clip_norm is None:
        return optimizer
    return optax.chain(_clip_by_global_norm(settings.clip_norm), optimizer)


def _clip_by_global_norm(limit: float) -> optax.GradientTransformation:
    """Optax's divides each gradient, for which XLA makes a copy. A product fuses with its uses."""

    def clip(gradients: Params, _: Params | None) -> Params:
        return optax.tree.scale(limit / jnp.maximum(optax.tree.norm(gradients), limit), gradients)

    return optax.stateless(clip)


def _scale_by_adam(settings: Optimizer) -> optax.GradientTransformation:
    adam = optax.scale_by_adam(settings.beta1, settings.beta2, settings.epsilon)

    def uncorrected(gradients: Params, state: Any, params: Params) -> tuple[Params, Any]:
        state = adam.update(gradients, state, params)[1]
        scales = jax.tree.map(lambda square: jnp.sqrt(square) + settings.epsilon, state.nu)
        return jax.tree.map(jnp.divide, state.mu, scales), state

    return adam if settings.bias_correction else adam._replace(update=uncorrected)


def _layer_by_layer(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Updates stacked layers together, while `optimizer` sees the arrays of a single one.

    Adafactor would otherwise scale and clip a stack as a whole, and stacked biases would decay.
    """

    def update(gradients: Params, state: Any, params: Params) -> tuple[Params, Any]:
        if not stacking.is_stacked(params):
            return optimizer.update(gradients, state, params)
        # All layers share the counters.
        axes = _map_weights(lambda node: 0 if stacking.is_weights(node) else None, state)
        mapped = jax.vmap(optimizer.update, (0, axes, 0), (0, axes))
        stacks = sorted({stacking.stack_of(path) for path in traverse_util.flatten_dict(params)})
        parts = [
            (mapped if stack else optimizer.update)(*_within(stack, (gradients, state, params)))
            for stack in stacks
        ]
        return _map_weights(_joined, *parts)

    return optax.GradientTransformation(optimizer.init, update)


_map_weights = functools.partial(jax.tree.map, is_leaf=stacking.is_weights)


def _within(stack: stacking.Path, tree: Any) -> Any:
    def select(node: Any) -> Any:
        if not stacking.is_weights(node):
            return node
        flat = traverse_util.flatten_dict(node)
        return {path: array for path, array in flat.items() if stacking.stack_of(path) == stack}

    return _map_weights(select, tree)


def _joined(*parts: Any) -> Any:
    if not stacking.is_weights(parts[0]):
        return parts[0]
    return traverse_util.unflatten_dict(functools.reduce(operator.or_, parts))
