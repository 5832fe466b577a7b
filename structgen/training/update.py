"""One step of training: the loss of a batch, its gradient, and the optimizer's answer."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh

from structgen.models import fusion, stacking
from structgen.models.dropout import Dropout
from structgen.models.loss import cross_entropy
from structgen.models.networks import Arrays, Params
from structgen.settings.schema import Optimizer
from structgen.training import optimizers, sharding

METRICS = ("loss", "learning_rate", "gradient_norm")


class State(NamedTuple):
    params: Params
    optimizer: Any


def summed_loss(network: nn.Module, params: Params, batch: Arrays, dropout: Dropout) -> jax.Array:
    """Cross-entropy in nats, summed over the targets that `target_mask` marks."""
    logits: Any = network.apply({"params": params}, batch, dropout)
    return jnp.where(batch["target_mask"], cross_entropy(logits, batch["targets"]), 0).sum()


@dataclasses.dataclass(frozen=True)
class Update:
    """All that the compiled step depends on. The seed is not part of it: batches carry that."""

    network: nn.Module
    settings: Optimizer
    steps: int
    dropout: float
    microbatches: int
    mesh: Mesh
    shard_parameters: bool
    layers: str = "separate"  # As in `Layout`.

    @functools.cached_property
    def optimizer(self) -> optax.GradientTransformation:
        return optimizers.build_optimizer(self.settings, self.steps)

    @functools.cached_property
    def shardings(self) -> State:
        where = (self.network, self.mesh, self.shard_parameters)
        optimizer = sharding.optimizer_shardings(self.optimizer, *where)
        return self._in_form(State(sharding.param_shardings(*where), optimizer))

    @property
    def compiler_options(self) -> dict[str, Any]:
        return fusion.CPU_OPTIONS if self.mesh.devices.flat[0].platform == "cpu" else {}

    def _in_form(self, places: Any) -> Any:
        return places if self.layers == "separate" else stacking.stack(places, sharding.by_layer)

    def step(self, state: State, batch: Arrays, step: jax.Array) -> tuple[State, Arrays]:
        loss, gradients = self.loss_and_gradients(state.params, batch)
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        metrics = {
            "loss": loss,
            "learning_rate": jnp.asarray(optimizers.schedule(self.settings, self.steps)(step)),
            "gradient_norm": optax.tree.norm(gradients),
        }
        return State(optax.apply_updates(state.params, updates), optimizer), metrics

    def loss_and_gradients(self, params: Params, batch: Arrays) -> tuple[jax.Array, Params]:
        """The mean is over the whole batch's targets, however many parts it is computed in."""
        targets = batch["target_mask"].sum()
        # Weights travel to the examples; unasked, the compiler may send the examples to them.
        gathered = self._in_form(sharding.param_shardings(self.network, self.mesh))
        params = jax.lax.with_sharding_constraint(params, gathered)

        @jax.value_and_grad
        def share(params: Params, part: Arrays) -> jax.Array:
            # This moves nothing forward, but keeps the gradients as whole as the weights.
            params = jax.lax.with_sharding_constraint(params, gathered)
            if self.layers == "stacked":
                params = stacking.unstack(params, jnp.unstack)
            dropout = Dropout(part["dropout_seeds"], self.dropout)
            return summed_loss(self.network, params, part, dropout) / targets

        if self.microbatches == 1:
            return share(params, batch)
        # Every n-th example makes a part, so that each device keeps the examples that it has.
        parts = jax.tree.map(
            lambda array: array.reshape(-1, self.microbatches, *array.shape[1:]).swapaxes(0, 1),
            batch,
        )
        return jax.lax.scan(
            lambda total, part: (optax.tree.add(total, share(params, part)), None),
            (jnp.zeros(()), optax.tree.zeros_like(params)),
            parts,
        )[0]
