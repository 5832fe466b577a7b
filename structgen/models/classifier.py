"""A network with a classification head in place of its output layer."""

import flax.linen as nn
import jax

from structgen.models import layers
from structgen.models.architecture import Architecture
from structgen.models.decoder import INITIAL_STD
from structgen.models.dropout import NO_DROPOUT, Dropout
from structgen.models.networks import Arrays, Params


class Classifier(nn.Module):
    """A linear head without bias, on the network's summary of its input."""

    config: Architecture
    classes: int

    def setup(self) -> None:
        self.network = self.config.network()
        shape = (self.classes, self.config.model_dim)
        self.head = self.param("head", layers.normal(INITIAL_STD, None, "embed"), shape)

    def __call__(self, batch: Arrays, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """(batch, 1, classes) logits, for labels that are (batch, 1) `targets`."""
        return layers.token_logits(self.network.summary(batch, dropout), self.head)

    @nn.nowrap
    def with_new_head(self, network_params: Params, seed: int) -> Params:
        head = jax.random.normal(jax.random.key(seed), (self.classes, self.config.model_dim))
        return {"network": network_params, "head": INITIAL_STD * head}
