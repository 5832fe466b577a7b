"""A network with its optimizer on the devices, and their compiled steps."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from structgen.models import networks, stacking
from structgen.models.networks import Arrays, Params
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.tokens.batches import Batch, Batches, Stack, stacked
from structgen.training import sharding
from structgen.training.update import METRICS, State, Update

# A TPU's compiler is slow enough to need the loop, which on a GPU costs half as many kernels again.
_LAYERS_BY_PLATFORM = {"tpu": "looped", "gpu": "stacked"}
# The most in a block, which hide the cost of a call. One of long examples has fewer.
_BLOCK_STEPS, _BLOCK_EXAMPLES = 128, 8192
# For each array of weights, compiling takes about as long as training this many on one token.
_COMPILING_ON_CPU, _COMPILING_ON_ACCELERATOR = 3e9, 5e12


def _dispatch(
    update: Update, state: State, batches: Arrays, first: jax.Array, count: jax.Array
) -> tuple[State, Arrays]:
    """`count` steps from `first` on, with batches from `Trainer.place`. Metrics run over steps.

    Several steps share the cost of a dispatch, which on a CPU is mostly that of mapping fresh
    memory. The count is not compiled in, so it cannot change a result.
    """
    slots = batches["inputs"].shape[1]

    def advance(index: jax.Array, carry: tuple[State, Arrays]) -> tuple[State, Arrays]:
        batch = {name: array[:, (first + index) % slots] for name, array in batches.items()}
        state, metrics = update.step(carry[0], batch, first + index)
        return state, {name: carry[1][name].at[index].set(metrics[name]) for name in METRICS}

    blank = dict.fromkeys(METRICS, jnp.zeros(slots))
    return jax.lax.fori_loop(0, count, advance, (state, blank))


@functools.lru_cache(maxsize=8)
def compiled(update: Update) -> jax.stages.Wrapped:
    """Runs that differ only in seed, data or first weights share one compilation."""
    outputs = (update.shardings, sharding.replicated(update.mesh))
    return jax.jit(
        functools.partial(_dispatch, update),
        donate_argnums=0,
        out_shardings=outputs,
        compiler_options=update.compiler_options,
    )


@functools.lru_cache(maxsize=8)
def _initializer(update: Update) -> jax.stages.Wrapped:
    return jax.jit(update.optimizer.init, out_shardings=update.shardings.optimizer)


class Trainer:
    """Trains any network that maps a batch and a `Dropout` to the logits of `targets`."""

    def __init__(
        self,
        network: nn.Module,
        training: Training,
        optimizer: Optimizer,
        layout: Layout,
        devices: Sequence[jax.Device] = (),
    ) -> None:
        self.network, self.training = network, training
        self.mesh = sharding.build_mesh(layout, devices)
        self.microbatches = sharding.count_microbatches(training.batch_size, layout, self.mesh)
        self.own_rows = sharding.own_rows(training.batch_size, self.mesh)
        at_once = training.batch_size // self.mesh.shape["data"] // self.microbatches
        self.examples_per_row = math.gcd(layout.examples_per_row, at_once)
        self.steps_per_dispatch = layout.steps_per_dispatch
        fitting = min(_BLOCK_STEPS, _BLOCK_EXAMPLES // training.batch_size)
        self.steps_per_block = max(fitting, layout.steps_per_dispatch)
        update = Update(
            network,
            optimizer,
            training.steps,
            training.dropout,
            self.microbatches,
            self.mesh,
            layout.shard_parameters,
        )
        self.optimizer, self.shardings = update.optimizer, update.shardings
        usual = _LAYERS_BY_PLATFORM.get(self.mesh.devices.flat[0].platform, "separate")
        self._separate = update
        self._chosen = dataclasses.replace(update, layers=layout.layers or usual)

    def initial_state(self, params: Params) -> State:
        params = sharding.place_params(params, self.shardings.params)
        return State(params, _initializer(self._separate)(params))

    def abstract_state(self) -> State:
        """The shapes, types and shardings that a checkpoint is restored to."""
        shapes = networks.param_shapes(self.network)
        state = State(shapes, jax.eval_shape(self.optimizer.init, shapes))
        return sharding.abstract(state, self.shardings)

    def for_steps(self, state: State) -> State:
        """Consumes a state in either form, and gives it in that of `Layout.layers`."""
        return state if self._chosen.layers == "separate" else stacking.stack(state, _stacked)

    def as_stored(self, state: State) -> State:
        """The inverse of `for_steps`, which consumes its state too."""
        return stacking.unstack(state, _unstacked)

    def packed(self, batches: Batches) -> Batches:
        """With a second shape only if the run is long enough to repay its compilation."""
        is_cpu = self.mesh.devices.flat[0].platform == "cpu"
        cost = _COMPILING_ON_CPU if is_cpu else _COMPILING_ON_ACCELERATOR
        sizes = [array.size for array in jax.tree.leaves(networks.param_shapes(self.network))]
        tokens = cost * len(sizes) / sum(sizes)
        return batches.packed(self.examples_per_row, tokens / self.training.steps)

    def place(self, stack: Stack, slots: int) -> Arrays:
        """Puts this host's `own_rows` of batches from one block of steps on the devices.

        Axis 1 has a slot for each step of a block, so that any of them can make a dispatch.
        """
        sources = np.zeros(slots, int)  # The other steps' slots are never read.
        sources[stack.steps % slots] = np.arange(len(stack.steps))
        filled = {
            name: array[sources, np.arange(array.shape[1])[:, None]]
            for name, array in stack.arrays.items()
        }
        rows = self.training.batch_size // stack.arrays["dropout_seeds"][0, 0].size
        return sharding.place_batch(filled, self.mesh, rows)

    def dispatch(self, state: State, placed: Arrays, steps: range) -> tuple[State, Arrays]:
        """Makes `steps`, counted from 0, whose batches are among `placed`.

        It consumes `state`, keeps its form, and returns before the devices have finished. Each
        metric begins with a value for each step.
        """
        is_stacked = self._chosen.layers != "separate" and stacking.is_stacked(state.params)
        update = self._chosen if is_stacked else self._separate
        return compiled(update)(state, placed, steps.start, len(steps))

    def update(self, state: State, batches: Sequence[Batch], step: int) -> tuple[State, Arrays]:
        """Places and dispatches batches of one shape, from update number `step` on."""
        steps = range(step, step + len(batches))
        placed = self.place(Stack(np.array(steps), stacked(batches)), self.steps_per_block)
        return self.dispatch(state, placed, steps)

    def trace(self, batches: Arrays) -> jax.stages.Traced:
        """The program of a dispatch, for `batches` whose axis 1 runs over steps. Nothing runs."""
        state = self.abstract_state()
        if self._chosen.layers != "separate":
            state = stacking.stack(state, _abstract_stack)
        return compiled(self._chosen).trace(state, batches, 0, 1)


def _abstract_stack(*layers: Any) -> jax.ShapeDtypeStruct:
    shape, place = (len(layers), *layers[0].shape), sharding.by_layer(layers[0].sharding)
    return jax.ShapeDtypeStruct(shape, layers[0].dtype, sharding=place)


def _stacked(*layers: Any) -> jax.Array:
    """Each array is freed as it is copied, so that a state never takes twice its room."""
    stack = jax.jit(jnp.stack, out_shardings=sharding.by_layer(layers[0].sharding))(layers)
    stack.block_until_ready()
    for layer in layers:
        layer.delete()
    return stack


def _unstacked(stack: Any) -> Sequence[jax.Array]:
    place = stack.sharding.update(spec=PartitionSpec(*stack.sharding.spec[1:]))
    layers = jax.block_until_ready(jax.jit(jnp.unstack, out_shardings=place)(stack))
    stack.delete()
    return layers
