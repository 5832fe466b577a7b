"""A network with its optimizer, on the devices."""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import numpy as np

from structgen.models import networks
from structgen.models.networks import Arrays, Params
from structgen.settings.schema import Layout, Optimizer, Training
from structgen.tokens.batches import Batch, Batches
from structgen.training import sharding
from structgen.training.update import State, Update, compiled


class Trainer:
    """Trains any network that maps a batch and a `Dropout` to the logits of `targets`."""

    def __init__(
        self, network: nn.Module, training: Training, optimizer: Optimizer, layout: Layout
    ) -> None:
        self.network, self.training = network, training
        self.mesh = sharding.build_mesh(layout)
        self.microbatches = sharding.count_microbatches(training.batch_size, layout, self.mesh)
        self.own_rows = sharding.own_rows(training.batch_size, self.mesh)
        at_once = training.batch_size // self.mesh.shape["data"] // self.microbatches
        self.examples_per_row = math.gcd(layout.examples_per_row, at_once)
        self.steps_per_dispatch = layout.steps_per_dispatch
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
        self.compiled_update = compiled(update)

    def initial_state(self, params: Params) -> State:
        params = sharding.place_params(params, self.shardings.params)
        initialize = jax.jit(self.optimizer.init, out_shardings=self.shardings.optimizer)
        return State(params, initialize(params))

    def abstract_state(self) -> State:
        """The shapes, types and shardings that a checkpoint is restored to."""
        shapes = networks.param_shapes(self.network)
        return jax.tree.map(
            lambda array, place: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=place),
            State(shapes, jax.eval_shape(self.optimizer.init, shapes)),
            self.shardings,
        )

    def read(self, stream: Batches, steps: range) -> list[Batch]:
        """This host's rows for the first of `steps`, and for those that can share its dispatch."""
        found: list[Batch] = []
        for step in steps[: self.steps_per_dispatch]:
            batch = stream.read(step, self.own_rows)
            if found and any(batch[name].shape != found[0][name].shape for name in batch):
                break
            found.append(batch)
        return found

    def update(self, state: State, batches: Sequence[Batch], step: int) -> tuple[State, Arrays]:
        """Updates from number `step`, counted from 0, on batches or this host's `own_rows` of them.

        It consumes `state`, and returns before the devices have finished. Each metric begins with a
        value for each batch.
        """
        filled = [*batches, *[batches[-1]] * (self.steps_per_dispatch - len(batches))]
        stacked = {name: np.stack([batch[name] for batch in filled], axis=1) for name in filled[0]}
        rows = self.training.batch_size // batches[0]["dropout_seeds"][0].size
        placed = sharding.place_batch(stacked, self.mesh, rows)
        return self.compiled_update(state, placed, step, len(batches))
